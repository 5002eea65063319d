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
# # Assignment: preprocessing without leakage
#
# Every statistic that preprocessing needs, even a median, is computed on the training rows alone.
# The test rows then stand for customers whom the model has never seen.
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
# Return a copy of `test` in which each NaN is replaced by the median of `train`. Both arrays may
# hold NaN.


# %% tags=["answer"]
def impute_median(train, test):
    # BEGIN SOLUTION
    return np.where(np.isnan(test), np.nanmedian(train), test)
    # END SOLUTION


# %% tags=["test"]
actual = impute_median(np.array([1, 2, np.nan, 9]), np.array([np.nan, 50]))
assert_allclose(
    actual, [2, 50], atol=1e-9, err_msg="Use the median of the training values, without their NaN."
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
train, test = hidden_rng.lognormal(size=(2, 22))
train[0] = test[5] = np.nan
assert_allclose(
    impute_median(train, test), np.nan_to_num(test, nan=sorted(train[1:])[10]), atol=1e-9
)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return `test` minus the training mean, divided by the training standard deviation (`ddof=0`).


# %% tags=["answer"]
def standardise(train, test):
    # BEGIN SOLUTION
    return (test - train.mean()) / train.std()
    # END SOLUTION


# %% tags=["test"]
actual = standardise(np.array([0.0, 4.0]), np.array([2.0, 8.0]))
assert_allclose(
    actual, [0, 3], atol=1e-9, err_msg="The training mean is 2, and so is the standard deviation."
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
from sklearn.preprocessing import StandardScaler

train, test = hidden_rng.lognormal(size=(2, 30, 1))
assert_allclose(
    standardise(train[:, 0], test[:, 0]),
    StandardScaler().fit(train).transform(test)[:, 0],
    atol=1e-9,
)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
charges = np.random.default_rng(seed).permutation(pilot.features["total_charges"].to_numpy())
train = impute_median(charges[:5000], charges[:5000])
test = standardise(train, impute_median(charges[:5000], charges[5000:]))
print(f"The standardised test rows have mean {test.mean():.3f} and deviation {test.std():.3f}")

# %% [markdown]
# ## Written question
#
# Why are those two numbers not exactly 0 and 1? Would it be better to make them so?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Says that the statistics come from the training rows, and the test rows differ by sampling
#   error.
# - Relates the printed mean to its standard error, of about 0.03.
# - Explains that using the test rows would leak information, which new customers cannot supply.
