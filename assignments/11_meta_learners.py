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
# # Assignment: the R-learner and the AUTOC
#
# The R-learner minimises $\sum_i (Y_i - m_i - (T_i - e)\, \tau(x_i))^2$. The TOC at $k$ is the mean
# effect of the $k$ highest scores, minus the mean effect of all. The AUTOC is its mean over $k = 1,
# \dots, n$.
#
# Complete each function. The cell below it tests a worked example, and the marking also calls your
# function on other data.

# %% tags=["parameters"]
seed = 0

# %%
import numpy as np
from numpy.testing import assert_allclose

from steadylift import Settings, paper_regimes
from steadylift.stats import encode_features, fit_encoding

pilot = paper_regimes(Settings())["semisynthetic"](seed)
features = encode_features(pilot.features, fit_encoding(pilot.features)).to_numpy()
features = (features - features.mean(axis=0)) / features.std(axis=0)
features = np.column_stack([np.ones(len(pilot)), features])

# %% [markdown]
# ## Task 1
#
# Return the coefficients $\beta$ that minimise the R-loss, for $\tau(x) = x \cdot \beta$.
# `np.linalg.lstsq` solves a least-squares problem.


# %% tags=["answer"]
def fit_r_learner(X, outcome_residual, treatment_residual):
    # BEGIN SOLUTION
    return np.linalg.lstsq(X * treatment_residual[:, None], outcome_residual)[0]
    # END SOLUTION


# %% tags=["test"]
actual = fit_r_learner(np.ones((4, 1)), np.array([1, 1, 1, 0]) - 0.75, np.array([1, 1, 0, 0]) - 0.5)
assert_allclose(
    actual, [0.5], atol=1e-9, err_msg="Multiply each row of X by its treatment residual."
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
from sklearn.linear_model import LinearRegression

X = hidden_rng.normal(size=(60, 3))
y_residual, t_residual = hidden_rng.normal(size=(2, 60))
reference = LinearRegression(fit_intercept=False).fit(X, y_residual / t_residual, t_residual**2)
assert_allclose(fit_r_learner(X, y_residual, t_residual), reference.coef_, atol=1e-6)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return the AUTOC. Assume that no scores are tied.


# %% tags=["answer"]
def compute_autoc(scores, effects):
    # BEGIN SOLUTION
    ranked_effects = effects[np.argsort(-scores)]
    toc = np.cumsum(ranked_effects) / np.arange(1, len(effects) + 1) - effects.mean()
    return toc.mean()
    # END SOLUTION


# %% tags=["test"]
assert_allclose(
    compute_autoc(np.array([1, 3, 2]), np.array([0, 6, 3])),
    1.5,
    atol=1e-9,
    err_msg="From the highest score down, the TOC is 3, 1.5 and 0.",
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
scores = hidden_rng.random(50)
effects = scores + hidden_rng.normal(size=50)
expected = np.mean([effects[scores >= score].mean() for score in scores]) - effects.mean()
assert_allclose(compute_autoc(scores, effects), expected, atol=1e-9)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
order = np.random.default_rng(seed).permutation(len(pilot))
test = order[5000:]
for train_size in (300, 5000):
    train = order[:train_size]
    outcome = 1.0 * pilot.outcome[train]
    slopes = fit_r_learner(features[train], outcome - outcome.mean(), pilot.treatment[train] - 0.5)
    autoc = compute_autoc(features[test] @ slopes, pilot.true_effect[test])
    print(f"{train_size:,} training rows: AUTOC {autoc:.3f}")
print(f"The oracle's is {compute_autoc(pilot.true_effect[test], pilot.true_effect[test]):.3f}")

# %% [markdown]
# ## Written question
#
# Explain the gap between each AUTOC and the oracle's. Name two changes to this R-learner that
# should narrow it.

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Quotes the values, and attributes the gap mainly to the variance of the coefficients.
# - Proposes a penalty that is tuned by cross-validation.
# - Proposes a cross-fitted model of the outcome in place of its mean, or a nonlinear effect.
