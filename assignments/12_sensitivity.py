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
# # Assignment: paired comparisons over a grid
#
# A sweep keeps the seeds fixed across its grid, so that two points can be compared run by run.
#
# Complete each function. The cell below it tests a worked example, and the marking also calls your
# function on other data.

# %% tags=["parameters"]
seed = 0

# %%
import numpy as np
from numpy.testing import assert_allclose

from steadylift import Settings, paper_learners, paper_regimes, run_study

# %% [markdown]
# ## Task 1
#
# Return the mean of `second` minus `first`, and its standard error (`ddof=1`). Entries with the
# same index share a seed.


# %% tags=["answer"]
def estimate_paired_difference(first, second):
    # BEGIN SOLUTION
    differences = second - first
    return differences.mean(), differences.std(ddof=1) / np.sqrt(len(differences))
    # END SOLUTION


# %% tags=["test"]
assert_allclose(
    estimate_paired_difference(np.array([10, 50]), np.array([11, 53])),
    [2, 1],
    atol=1e-9,
    err_msg="The differences are 1 and 3.",
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
from scipy.stats import sem

first = hidden_rng.normal(0, 9, 25)
second = first + hidden_rng.normal(-2, 1, 25)
assert_allclose(
    estimate_paired_difference(first, second),
    [second.mean() - first.mean(), sem(first - second)],
    atol=1e-9,
)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return, for each cost, the highest profit among some policies and contacting nobody. A policy's
# profit is `value` times its entry of `gains`, minus the cost times its entry of `sizes`.


# %% tags=["answer"]
def compute_best_profits(gains, sizes, value, costs):
    # BEGIN SOLUTION
    profits = value * gains - np.outer(costs, sizes)
    return profits.max(axis=1).clip(0)
    # END SOLUTION


# %% tags=["test"]
actual = compute_best_profits(np.array([2, 3]), np.array([10, 30]), 100, np.array([1, 10, 25]))
assert_allclose(
    actual, [270, 100, 0], atol=1e-9, err_msg="At a high cost, contacting nobody earns 0."
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
gains = hidden_rng.uniform(1, 5, 6)
sizes = hidden_rng.integers(10, 60, 6)
costs = np.arange(0, 60, 4)
expected = [max(0, *(90 * gains - cost * sizes)) for cost in costs]
assert_allclose(compute_best_profits(gains, sizes, 90, costs), expected, atol=1e-9)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
revenues = []
for penalty in (1, 1000):
    settings = Settings(penalty=penalty, seed=seed, n_seeds=10, workers=1)
    regimes = {"semisynthetic": paper_regimes(settings)["semisynthetic"]}
    study = run_study(settings, regimes, learners={2: paper_learners(settings)[2]})
    revenues.append(study.runs["test_ir"].to_numpy())
difference, standard_error = estimate_paired_difference(*revenues)
print(f"A penalty of 1,000 adds {difference:,.0f}, with a standard error of {standard_error:,.0f}")

# %% [markdown]
# ## Written question
#
# Is Model 2 better with the larger penalty? What follows for a paper that compares models at their
# default penalty?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Decides by the paired interval, and quotes it.
# - Says that an untuned comparison confounds the model family with its regularisation.
# - Notes that the penalty should be tuned on the training rows, not chosen by this test revenue.
