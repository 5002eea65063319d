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
# # Assignment: rules that imitate a target set
#
# A surrogate tree describes a target set by rules. It chooses each split to minimise the Gini
# impurity, $2p(1-p)$, where $p$ is the targeted share of a side.
#
# Complete each function. The cell below it tests a worked example, and the marking also calls your
# function on other data.

# %% tags=["parameters"]
seed = 0

# %%
import numpy as np
from numpy.testing import assert_allclose

from steadylift import Settings, paper_regimes

pilot = paper_regimes(Settings())["semisynthetic"](seed)

# %% [markdown]
# ## Task 1
#
# Return the impurity of a split: the mean of its two sides' impurities, weighted by their sizes.
# Both arguments are boolean masks, and neither side is empty.


# %% tags=["answer"]
def compute_split_impurity(is_targeted, is_left):
    # BEGIN SOLUTION
    impurity = 0
    for side in (is_left, ~is_left):
        share = is_targeted[side].mean()
        impurity += side.mean() * 2 * share * (1 - share)
    return impurity
    # END SOLUTION


# %% tags=["test"]
actual = compute_split_impurity(np.array([True, True, True, False]), np.arange(4) < 2)
assert_allclose(
    actual, 0.25, atol=1e-9, err_msg="The sides have impurities of 0 and 0.5, and equal sizes."
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
is_targeted, is_left = hidden_rng.random((2, 150)) < 0.3
fitted = np.polyval(np.polyfit(1.0 * is_left, 1.0 * is_targeted, 1), 1.0 * is_left)
assert_allclose(
    compute_split_impurity(is_targeted, is_left),
    2 * np.mean((is_targeted - fitted) ** 2),
    atol=1e-9,
)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return a boolean mask of the customers whom the rules contact: everyone in a segment of which more
# than half is targeted. `segment` holds an integer for each customer.


# %% tags=["answer"]
def apply_rules(segment, is_targeted):
    # BEGIN SOLUTION
    is_contacted = np.zeros(len(segment), dtype=bool)
    for label in np.unique(segment):
        is_contacted[segment == label] = is_targeted[segment == label].mean() > 0.5
    return is_contacted
    # END SOLUTION


# %% tags=["test"]
actual = apply_rules(np.array([0, 0, 0, 1, 1]), np.array([True, True, False, True, False]))
assert list(actual) == [True, True, True, False, False], "Exactly half is not more than half."
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
segment = hidden_rng.integers(8, size=120)
is_targeted = hidden_rng.random(120) < segment / 7
votes = np.bincount(segment, np.where(is_targeted, 1, -1))
assert list(apply_rules(segment, is_targeted)) == list(votes[segment] > 0)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
scores = pilot.true_effect + np.random.default_rng(seed).normal(0, 0.05, len(pilot))
is_targeted = scores > np.quantile(scores, 0.85)
is_new = pilot.features["tenure"].to_numpy() <= 12
has_fibre = (pilot.features["internet_service"] == "Fiber optic").to_numpy()
for name, split in {"tenure": is_new, "fibre": has_fibre}.items():
    print(f"Impurity of the split on {name}: {compute_split_impurity(is_targeted, split):.3f}")
by_rules = apply_rules(2 * is_new + has_fibre, is_targeted)
print(f"The model targets {is_targeted.sum()}, and the rules {by_rules.sum()}")
print(f"They agree on {np.mean(by_rules == is_targeted):.0%} of customers")

# %% [markdown]
# ## Written question
#
# Does that agreement show that the rules can replace the model? What else would you report?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Notes that contacting nobody would already agree on 85% of customers.
# - Compares the two printed sizes.
# - Asks for the rules' own profit, or their Jaccard index with the model, on held-out customers.
