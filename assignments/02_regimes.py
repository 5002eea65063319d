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
# # Assignment: simulation and overlap
#
# A semisynthetic trial adds a known increment $\delta$ to each probability of staying, $p_1 =
# \operatorname{clip}(p_0 + \delta, 0.01, 0.95)$. Observational data instead need overlap:
# propensities that are not near 0 or 1.
#
# Complete each function. The cell below it tests a worked example, and the marking also calls your
# function on other data.

# %% tags=["parameters"]
seed = 0

# %%
import numpy as np
from numpy.testing import assert_allclose

from steadylift import Settings, paper_regimes
from steadylift.papers import estimate_propensity
from steadylift.stats import encode_features, fit_encoding

# %% [markdown]
# ## Task 1
#
# Return each customer's true effect, $p_1 - p_0$.


# %% tags=["answer"]
def compute_true_effect(p0, increment):
    # BEGIN SOLUTION
    return np.clip(p0 + increment, 0.01, 0.95) - p0
    # END SOLUTION


# %% tags=["test"]
actual = compute_true_effect(np.array([0.5, 0.98]), np.array([0.1, 0.1]))
assert_allclose(actual, [0.1, -0.03], atol=1e-9, err_msg="Clip p1 before you subtract p0.")
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
p0 = hidden_rng.random(60)
increment = hidden_rng.normal(0, 0.4, 60)
expected = [min(max(d, 0.01 - p), 0.95 - p) for p, d in zip(p0, increment, strict=True)]
assert_allclose(compute_true_effect(p0, increment), expected, atol=1e-9)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return the share of customers whose propensity is below `bound`, or above `1 - bound`.


# %% tags=["answer"]
def compute_extreme_share(propensity, bound):
    # BEGIN SOLUTION
    return np.mean((propensity < bound) | (propensity > 1 - bound))
    # END SOLUTION


# %% tags=["test"]
assert_allclose(
    compute_extreme_share(np.array([0.01, 0.5, 0.9, 0.99]), 0.05),
    0.5,
    atol=1e-9,
    err_msg="Count both tails.",
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
propensity = hidden_rng.beta(0.5, 0.8, 301)
assert_allclose(
    compute_extreme_share(propensity, 0.1), np.mean(np.abs(propensity - 0.5) > 0.4), atol=1e-9
)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
rows = np.random.default_rng(seed).permutation(7043)[:3000]
for name, regime in paper_regimes(Settings()).items():
    experiment = regime(seed)
    encoded = encode_features(experiment.features, fit_encoding(experiment.features))
    propensity = estimate_propensity(encoded.to_numpy(), experiment.treatment, rows)
    print(f"{name}: {compute_extreme_share(propensity, 0.05):.1%} have an extreme propensity")

# %% [markdown]
# ## Written question
#
# In which regime can the effect of the treatment be estimated for every customer? Would good
# overlap be enough in the other?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Names the semisynthetic regime, and quotes both shares.
# - Explains that a customer with an extreme propensity has almost no counterpart in the other
#   arm.
# - Says that the proxy also needs unconfoundedness, which the data cannot confirm.
