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
# # Assignment: IPW and the choice of a target set
#
# Inverse propensity weighting (IPW) estimates each arm's rate as a weighted mean. The weight is
# $1/e$ for the treated and $1/(1-e)$ for controls, where $e$ is the propensity.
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
# Return the treated customers' weighted mean outcome minus the controls'. The arguments are NumPy
# arrays, and `treated` is boolean.


# %% tags=["answer"]
def estimate_ipw_uplift(treated, stayed, propensity):
    # BEGIN SOLUTION
    treated_rate = np.average(stayed[treated], weights=1 / propensity[treated])
    control_rate = np.average(stayed[~treated], weights=1 / (1 - propensity[~treated]))
    return treated_rate - control_rate
    # END SOLUTION


# %% tags=["test"]
treated = np.array([True, True, False, False])
actual = estimate_ipw_uplift(treated, np.array([1, 0, 1, 0]), np.array([0.25, 0.5, 0.5, 0.75]))
assert_allclose(
    actual, 4 / 6 - 2 / 6, atol=1e-9, err_msg="The weights are 4 and 2, and then 2 and 4."
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
propensity = hidden_rng.uniform(0.1, 0.9, 200)
treated = hidden_rng.random(200) < propensity
stayed = 1.0 * (hidden_rng.random(200) < propensity)
weights = np.where(treated, propensity, 1 - propensity) ** -0.5
assert_allclose(
    estimate_ipw_uplift(treated, stayed, propensity),
    np.polyfit(1.0 * treated, stayed, 1, w=weights)[0],
    atol=1e-9,
)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return the index of the target set that chapter 4's rule chooses. Among those within 95% of the
# highest revenue, it has the highest revenue per contact. Assume that some revenue is positive.


# %% tags=["answer"]
def choose_target_set(revenues, sizes):
    # BEGIN SOLUTION
    is_near_best = revenues >= 0.95 * revenues.max()
    return np.where(is_near_best, revenues / sizes, -np.inf).argmax()
    # END SOLUTION


# %% tags=["test"]
assert_allclose(
    choose_target_set(np.array([60, 98, 100]), np.array([10, 20, 30])),
    1,
    atol=1e-9,
    err_msg="Only the last two are within 95% of the best.",
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
sizes = np.arange(10, 70, 10)
for revenues in hidden_rng.uniform(80, 100, (30, 6)):
    eligible = [index for index in range(6) if revenues[index] / max(revenues) >= 0.95]
    expected = eligible[np.argmin(sizes[eligible] / revenues[eligible])]
    assert choose_target_set(revenues, sizes) == expected
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
order = np.argsort(pilot.features["tenure"].to_numpy(), kind="stable")
for size in (200, 400, 800):
    rows = order[:size]
    uplift = estimate_ipw_uplift(pilot.treatment[rows], pilot.outcome[rows], pilot.propensity[rows])
    estimate = size * (value * uplift - cost)
    truth = np.sum(value * pilot.true_effect[rows] - cost)
    print(f"The {size} newest customers: estimated revenue {estimate:,.0f}, true {truth:,.0f}")

# %% [markdown]
# ## Written question
#
# How far are your estimates from the truth? Suppose that you choose the size with the highest
# estimate. Over many pilots, why would that estimate overstate its revenue, whatever it does in
# yours? What happens to an estimate if its target set has no controls?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Quotes an estimate beside the truth, to show the sampling error.
# - Explains that choosing the best of several estimates biases it upwards, so a test set is
#   needed.
# - Says that the control rate is then 0/0, and that setting it to 0 invents a profit.
