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
# # Assignment: risk and uplift
#
# In a randomised trial, the uplift is the treated customers' rate of the good outcome minus the
# controls'. A contact pays if the value times the uplift exceeds its cost.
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
# Return the uplift, from the boolean arrays `treated` and `stayed`.


# %% tags=["answer"]
def estimate_uplift(treated, stayed):
    # BEGIN SOLUTION
    return stayed[treated].mean() - stayed[~treated].mean()
    # END SOLUTION


# %% tags=["test"]
treated = np.array([True, True, True, True, False, False])
stayed = np.array([True, True, True, False, True, False])
assert_allclose(
    estimate_uplift(treated, stayed),
    0.25,
    atol=1e-9,
    err_msg="Subtract the controls' rate, 1/2, from 3/4.",
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
treated = hidden_rng.random(200) < 0.3
stayed = hidden_rng.random(200) < 0.7 - 0.3 * treated
assert_allclose(
    estimate_uplift(treated, stayed), np.polyfit(1.0 * treated, 1.0 * stayed, 1)[0], atol=1e-9
)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return each customer's expected profit from a contact. `p0` and `p1` are arrays of the
# probabilities of staying without it and with it.


# %% tags=["answer"]
def compute_profit(p0, p1, value, cost):
    # BEGIN SOLUTION
    return value * (p1 - p0) - cost
    # END SOLUTION


# %% tags=["test"]
actual = compute_profit(np.array([0.2, 0.6]), np.array([0.25, 0.8]), 100, 10)
assert_allclose(
    actual, [-5, 10], atol=1e-9, err_msg="Multiply the uplift by the value, then subtract the cost."
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
p0, p1 = hidden_rng.random((2, 30))
assert_allclose(compute_profit(p0, p1, 70, 3), (70 * p1 - 3) - 70 * p0, atol=1e-9)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
tenure = pilot.features["tenure"].to_numpy()
for name, rows in {"New": tenure <= 12, "Established": tenure > 12}.items():
    uplift = estimate_uplift(pilot.treatment[rows], pilot.outcome[rows])
    p0 = pilot.outcome[rows & ~pilot.treatment].mean()
    profit = compute_profit(p0, p0 + uplift, value, cost)
    print(f"{name}: risk {1 - p0:.2f}, uplift {uplift:.3f}, profit {profit:.1f}")

# %% [markdown]
# ## Written question
#
# Which group would you contact? Would a churn-risk model make the same choice, and must it always?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Chooses by the sign of the printed profit, and quotes it.
# - Compares that choice with the ranking by risk.
# - Explains that risk includes customers who leave whatever is done, so the two can differ.
