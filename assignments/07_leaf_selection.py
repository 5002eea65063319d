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
# # Assignment: campaigns under local errors
#
# Suppose that an error reverses the uplift $\Delta$ at its centre, and fades linearly with the
# distance $r$, up to a radius $R$:
#
# $$\Delta' = \Delta \, (2 \min(r / R, 1) - 1) .$$
#
# This is a simplified form of chapter 7's error. A campaign fails if its mean uplift is negative.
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
# Return each customer's uplift after the error.


# %% tags=["answer"]
def apply_error(uplift, distance, radius):
    # BEGIN SOLUTION
    return uplift * (2 * np.minimum(distance / radius, 1) - 1)
    # END SOLUTION


# %% tags=["test"]
assert_allclose(
    apply_error(np.full(3, 0.1), np.array([0, 1, 5]), 2),
    [-0.1, 0, 0.1],
    atol=1e-9,
    err_msg="It is reversed at the centre, and unchanged outside.",
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
uplift, distance = hidden_rng.random((2, 40))
assert_allclose(
    apply_error(uplift, distance, 0.6), uplift * np.interp(distance, [0, 0.6], [-1, 1]), atol=1e-9
)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return the share of errors under which a campaign fails. `uplifts` has a row for each error and a
# column for each customer, and `is_contacted` is a mask of the columns.


# %% tags=["answer"]
def compute_failure_rate(uplifts, is_contacted):
    # BEGIN SOLUTION
    return np.mean(uplifts[:, is_contacted].mean(axis=1) < 0)
    # END SOLUTION


# %% tags=["test"]
uplifts = np.array([[1, -2, 9], [2, -1, -9], [1, 1, -9], [3, 0, 0]])
assert_allclose(
    compute_failure_rate(uplifts, np.array([True, True, False])),
    0.25,
    atol=1e-9,
    err_msg="Only the first error makes it fail.",
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
uplifts = hidden_rng.normal(0.2, 1, (97, 12))
is_contacted = np.arange(12) % 3 == 0
assert_allclose(
    compute_failure_rate(uplifts, is_contacted), np.mean(uplifts @ is_contacted < 0), atol=1e-9
)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
rng = np.random.default_rng(seed)
position = np.sort(rng.uniform(0, 10, 300))
uplift = 0.1 - 0.005 * position
uplifts = np.array(
    [apply_error(uplift, np.abs(position - centre), 3) for centre in rng.uniform(0, 10, 500)]
)
rank = np.arange(300)
for name, mask in {"Best 60": rank < 60, "Two distant groups of 30": rank % 270 < 30}.items():
    failure_rate = compute_failure_rate(uplifts, mask)
    print(f"{name}: uplift {uplift[mask].mean():.3f} with no error; fails in {failure_rate:.0%}")

# %% [markdown]
# ## Written question
#
# What does spreading the campaign gain, and what does it cost? How would a much larger radius
# change your answer?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Quotes the two failure rates.
# - Quotes the uplift that is given up when there is no error.
# - Explains that an error wider than the distance between the groups reaches both.
