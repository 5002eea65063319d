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
# # Assignment: model averaging and turnover
#
# Bayesian model averaging weights each candidate model by its posterior probability, which is
# proportional to its prior times its Bayes factor. A cost of change makes a target set more stable
# in another way.
#
# Complete each function. The cell below it tests a worked example, and the marking also calls your
# function on other data.

# %% tags=["parameters"]
seed = 0

# %%
import numpy as np
from numpy.testing import assert_allclose

# %% [markdown]
# ## Task 1
#
# Return each customer's posterior mean effect. `effects` has a row for each model, and a column for
# each customer.


# %% tags=["answer"]
def average_models(effects, priors, bayes_factors):
    # BEGIN SOLUTION
    odds = priors * bayes_factors
    return odds @ effects / odds.sum()
    # END SOLUTION


# %% tags=["test"]
actual = average_models(np.array([[0.2, 0.2], [0, 0.2]]), np.array([0.5, 0.5]), np.array([3, 1]))
assert_allclose(
    actual, [0.15, 0.2], atol=1e-9, err_msg="The posterior probabilities are 3/4 and 1/4."
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
effects = hidden_rng.normal(size=(5, 9))
priors, factors = hidden_rng.random((2, 5))
assert_allclose(
    average_models(effects, priors, factors), np.average(effects, 0, priors * factors), atol=1e-9
)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return a boolean mask of the new target set. Adding or dropping a customer costs `change_cost`,
# and contacting one earns their entry of `gains`.


# %% tags=["answer"]
def revise_targets(gains, was_targeted, change_cost):
    # BEGIN SOLUTION
    return gains > np.where(was_targeted, -change_cost, change_cost)
    # END SOLUTION


# %% tags=["test"]
actual = revise_targets(np.array([5, 1, -1, -5]), np.array([False, False, True, True]), 2)
assert list(actual) == [True, False, True, False], "A change must gain more than it costs."
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
gains = hidden_rng.normal(size=90)
was_targeted = hidden_rng.random(90) < 0.5
expected = gains - 0.7 * ~was_targeted > -0.7 * was_targeted
assert list(revise_targets(gains, was_targeted, 0.7)) == list(expected)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
rng = np.random.default_rng(seed)
true_gain = rng.normal(0, 10, 2000)
last_gain, new_gain = true_gain + rng.normal(0, 8, (2, 2000))
for change_cost in (0, 4, 30):
    targets = revise_targets(new_gain, last_gain > 0, change_cost)
    change_count = np.sum(targets != (last_gain > 0))
    print(
        f"Cost {change_cost}: {change_count} changes, true profit {true_gain[targets].sum():,.0f}"
    )

# %% [markdown]
# ## Written question
#
# Compare the true profits. Why can a moderate cost of change raise the profit, although it forbids
# some changes that the new scores favour?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Quotes the changes and the profits.
# - Explains that the last target set holds information that the new scores lack.
# - Says that the changes prevented are near the threshold, where they are mostly noise.
