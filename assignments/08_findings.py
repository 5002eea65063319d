# ---
# jupyter:
#   jupytext:
#     text_representation:
#       extension: .py
#       format_name: percent
#   kernelspec:
#     display_name: Python 3
#     language: python
#     name: python3
# ---

# %% [markdown]
# # Assignment: AIPW scores and the value of a policy
#
# With outcome models $m_1$ and $m_0$ and a propensity $e$, the augmented inverse propensity
# weighted (AIPW) score is
#
# $$\Gamma = m_1 - m_0 + \frac{T - e}{e (1 - e)} (Y - m_T) .$$
#
# Complete each function. The cell below it tests a worked example, and the marking also calls your
# function on other data.

# %% tags=["parameters"]
value = 180.0
cost = 15.0
seed = 0

# %%
import numpy as np
from numpy.testing import assert_allclose

from steadylift import Settings, paper_regimes

pilot = paper_regimes(Settings())["semisynthetic"](seed)

# %% [markdown]
# ## Task 1
#
# Return each customer's AIPW score.


# %% tags=["answer"]
def compute_aipw(treated, stayed, m1, m0, propensity):
    # BEGIN SOLUTION
    residual = stayed - np.where(treated, m1, m0)
    return m1 - m0 + (treated - propensity) / (propensity * (1 - propensity)) * residual
    # END SOLUTION


# %% tags=["test"]
actual = compute_aipw(np.array([True, False]), np.array([1, 1]), 0.8, 0.7, 0.5)
assert_allclose(actual, [0.5, -0.5], atol=1e-9, err_msg="A control's residual is subtracted.")
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
m1, m0, e = hidden_rng.uniform(0.1, 0.9, (3, 50))
treated = hidden_rng.random(50) < e
stayed = hidden_rng.integers(2, size=50)
expected = (m1 + treated * (stayed - m1) / e) - (m0 + ~treated * (stayed - m0) / (1 - e))
assert_allclose(compute_aipw(treated, stayed, m1, m0, e), expected, atol=1e-9)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# A customer's profit is `value` times their score minus `cost` if they are contacted, and otherwise
# 0. Return its mean over all customers, and that mean's standard error (`ddof=1`).


# %% tags=["answer"]
def estimate_policy_value(scores, is_contacted, value, cost):
    # BEGIN SOLUTION
    profit = is_contacted * (value * scores - cost)
    return profit.mean(), profit.std(ddof=1) / np.sqrt(len(profit))
    # END SOLUTION


# %% tags=["test"]
actual = estimate_policy_value(np.array([0.5, 0.9]), np.array([True, False]), 100, 10)
assert_allclose(actual, [20, 20], atol=1e-9, err_msg="The profits are 40 and 0. Average over both.")
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
from scipy.stats import sem

scores = hidden_rng.normal(0.3, 1, 80)
is_contacted = hidden_rng.random(80) < 0.4
profit = np.where(is_contacted, 50 * scores - 4, 0)
assert_allclose(
    estimate_policy_value(scores, is_contacted, 50, 4), [profit.mean(), sem(profit)], atol=1e-9
)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
is_new = pilot.features["tenure"].to_numpy() <= 12
for prediction in (0, 0.5):
    scores = compute_aipw(pilot.treatment, pilot.outcome, prediction, prediction, 0.5)
    profit, standard_error = estimate_policy_value(scores, is_new, value, cost)
    print(
        f"Outcome models of {prediction}: profit {profit:.2f}, standard error {standard_error:.2f}"
    )

# %% [markdown]
# ## Written question
#
# Both outcome models are constants, and so wrong. Are the estimates biased? Would you launch this
# campaign?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Says that both are unbiased, because the propensity is known.
# - Explains that the better outcome model lowers the standard error.
# - Decides by whether the 95% interval, of about two standard errors, is above zero.
