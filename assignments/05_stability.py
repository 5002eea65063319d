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
# # Assignment: the overlap of target sets
#
# The Jaccard index is the size of two sets' intersection, divided by that of their union. Cohen's
# kappa corrects for chance. For sets of sizes $a$ and $b$ among $n$ customers, with $c$ in both,
#
# $$\kappa = \frac{c - ab/n}{(a + b)/2 - ab/n} .$$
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
# Return the Jaccard index of two boolean masks.


# %% tags=["answer"]
def compute_jaccard(first, second):
    # BEGIN SOLUTION
    return np.sum(first & second) / np.sum(first | second)
    # END SOLUTION


# %% tags=["test"]
first = np.array([True, True, False, False])
second = np.array([True, False, True, False])
assert_allclose(
    compute_jaccard(first, second),
    1 / 3,
    atol=1e-9,
    err_msg="One customer is in both sets, and three are in either.",
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
from sklearn.metrics import jaccard_score

first, second = hidden_rng.random((2, 300)) < [[0.3], [0.6]]
assert_allclose(compute_jaccard(first, second), jaccard_score(first, second), atol=1e-9)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return Cohen's kappa for two boolean masks.


# %% tags=["answer"]
def compute_kappa(first, second):
    # BEGIN SOLUTION
    expected_count = first.sum() * second.sum() / len(first)
    mean_size = (first.sum() + second.sum()) / 2
    return (np.sum(first & second) - expected_count) / (mean_size - expected_count)
    # END SOLUTION


# %% tags=["test"]
first = np.array([True, True, False, False])
second = np.array([True, False, False, False])
assert_allclose(
    compute_kappa(first, second), 0.5, atol=1e-9, err_msg="Here a = 2, b = 1, c = 1 and n = 4."
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
from sklearn.metrics import cohen_kappa_score

draws = hidden_rng.random((2, 300))
first = draws[0] < 0.3
second = draws.sum(axis=0) < 1
assert_allclose(compute_kappa(first, second), cohen_kappa_score(first, second), atol=1e-9)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
scores = pilot.true_effect + np.random.default_rng(seed).normal(0, 0.15, (2, len(pilot)))
for share in (0.05, 0.5, 0.9):
    first, second = scores > np.quantile(scores, 1 - share, axis=1, keepdims=True)
    jaccard = compute_jaccard(first, second)
    print(f"Top {share:.0%}: Jaccard {jaccard:.2f}, kappa {compute_kappa(first, second):.2f}")

# %% [markdown]
# ## Written question
#
# The same two noisy rankings gave all three rows. Why do the measures disagree about the largest
# target set, and which would you use to compare models?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Notes that the Jaccard index rises with the share, and quotes the values.
# - Explains that large sets overlap by chance, which kappa removes.
# - Chooses kappa, or the Jaccard index at one fixed size.
