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
# # Assignment: sizing a pilot and reviewing a campaign
#
# With equal arms and a rate near $p$, a pilot has 80% power to detect an effect $d$ at the 5% level
# if it has
#
# $$n = 4 p (1 - p) (2.8 / d)^2$$
#
# customers in all. A holdout later measures what the campaign earned.
#
# Complete each function. The cell below it tests a worked example, and the marking also calls your
# function on other data.

# %% tags=["parameters"]
call_value = 180.0
call_cost = 15.0
seed = 0

# %%
import numpy as np
from numpy.testing import assert_allclose

# %% [markdown]
# ## Task 1
#
# Return $n$, rounded up.


# %% tags=["answer"]
def compute_pilot_size(rate, effect):
    # BEGIN SOLUTION
    return int(np.ceil(4 * rate * (1 - rate) * (2.8 / effect) ** 2))
    # END SOLUTION


# %% tags=["test"]
assert_allclose(
    compute_pilot_size(0.5, 0.09), 968, atol=1e-9, err_msg="The formula gives 967.9. Round it up."
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
for rate, effect in hidden_rng.uniform(0.02, 0.4, (10, 2)):
    size = compute_pilot_size(rate, effect)
    variance = 4 * rate * (1 - rate)
    assert variance / size <= (effect / 2.8) ** 2 < variance / (size - 1)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return the campaign's total profit: the number of contacts, times the profit per contact against
# the holdout. Among the selected customers, those who were not contacted are the holdout.


# %% tags=["answer"]
def estimate_realised_profit(contacted, stayed, value, cost):
    # BEGIN SOLUTION
    uplift = stayed[contacted].mean() - stayed[~contacted].mean()
    return contacted.sum() * (value * uplift - cost)
    # END SOLUTION


# %% tags=["test"]
actual = estimate_realised_profit(np.arange(6) < 4, np.array([1, 1, 1, 0, 1, 0]), 100, 10)
assert_allclose(actual, 60, atol=1e-9, err_msg="Four contacts each earn 100 * 0.25 - 10.")
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
contacted = hidden_rng.random(200) < 0.8
stayed = hidden_rng.random(200) < 0.4 + 0.3 * contacted
extra_stayers = np.sum(stayed[contacted] - stayed[~contacted].mean())
assert_allclose(
    estimate_realised_profit(contacted, stayed, 70, 6),
    70 * extra_stayers - 6 * contacted.sum(),
    atol=1e-6,
)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
rng = np.random.default_rng(seed)
effect = 1.5 * call_cost / call_value
margin = effect - call_cost / call_value
size = compute_pilot_size(0.6, margin or 0.01)
print(f"To tell the effect from break-even takes {size:,} customers")
contacted = np.arange(1000) >= 100
profits = [
    estimate_realised_profit(
        contacted, rng.random(1000) < 0.6 + effect * contacted, call_value, call_cost
    )
    for _ in range(200)
]
print(f"With 100 of 1,000 held out, {np.mean(np.less(profits, 0)):.0%} of reviews show a loss")

# %% [markdown]
# ## Written question
#
# The campaign is truly profitable. Why do some reviews show a loss, and what would you change?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Quotes the share, and attributes it to the holdout's sampling error.
# - Compares the size of this campaign with the size that was printed.
# - Proposes a larger holdout or pooling periods, and names its cost in lost profit or time.
