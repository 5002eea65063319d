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
# # Assignment: the T-learner and the Qini curve
#
# The T-learner subtracts two models of the outcome, one for each arm. The Qini curve evaluates a
# ranking. With $N$ customers and $R$ stayers among the first $k$, treated ($t$) or control ($c$),
# the gain is
#
# $$R_t - R_c N_t / N_c .$$
#
# Complete each function. The cell below it tests a worked example, and the marking also calls your
# function on other data.

# %% tags=["parameters"]
seed = 0

# %%
import numpy as np
from numpy.testing import assert_allclose
from sklearn.linear_model import LogisticRegression

from steadylift import Settings, paper_regimes
from steadylift.stats import encode_features, fit_encoding

pilot = paper_regimes(Settings())["semisynthetic"](seed)
features = encode_features(pilot.features, fit_encoding(pilot.features)).to_numpy()
features = (features - features.mean(axis=0)) / features.std(axis=0)

# %% [markdown]
# ## Task 1
#
# Fit `LogisticRegression()` to each arm, and return the predicted uplift for `X_new`.


# %% tags=["answer"]
def predict_t_learner(X, stayed, treated, X_new):
    # BEGIN SOLUTION
    treated_model = LogisticRegression().fit(X[treated], stayed[treated])
    control_model = LogisticRegression().fit(X[~treated], stayed[~treated])
    return treated_model.predict_proba(X_new)[:, 1] - control_model.predict_proba(X_new)[:, 1]
    # END SOLUTION


# %% tags=["test"]
treated = np.arange(8) < 4
stayed = np.array([1, 1, 1, 0, 1, 1, 0, 0])
actual = predict_t_learner(np.zeros((8, 1)), stayed, treated, np.zeros((1, 1)))
assert_allclose(actual, [0.25], atol=0.01, err_msg="With a constant feature, it is 3/4 minus 2/4.")
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(101)
X = hidden_rng.normal(size=(200, 2))
treated = hidden_rng.random(200) < 0.3
stayed = hidden_rng.logistic(size=200) < X[:, 0] + treated * X[:, 1]
models = [LogisticRegression().fit(X[rows], stayed[rows]) for rows in (treated, ~treated)]
p1, p0 = (model.predict_proba(X[:20])[:, 1] for model in models)
assert_allclose(predict_t_learner(X, stayed, treated, X[:20]), p1 - p0, atol=0.01)
# END HIDDEN TESTS

# %% [markdown]
# ## Task 2
#
# Return the gain among the `k` customers with the highest scores. Assume that they include both
# arms, and that no scores are tied.


# %% tags=["answer"]
def compute_qini_gain(scores, treated, stayed, k):
    # BEGIN SOLUTION
    top = np.argsort(-scores)[:k]
    treated_outcomes = stayed[top][treated[top]]
    control_outcomes = stayed[top][~treated[top]]
    return treated_outcomes.sum() - control_outcomes.mean() * len(treated_outcomes)
    # END SOLUTION


# %% tags=["test"]
treated = np.array([False, True, False, True, False])
stayed = np.array([True, True, False, True, True])
assert_allclose(
    compute_qini_gain(np.arange(5.0), treated, stayed, 4),
    1,
    atol=1e-9,
    err_msg="The top four are the last four: 2 - 1 * 2 / 2.",
)
# BEGIN HIDDEN TESTS
hidden_rng = np.random.default_rng(102)
scores = hidden_rng.random(200)
treated = hidden_rng.random(200) < 0.3
stayed = hidden_rng.random(200) < 0.3 + 0.5 * scores * treated
top = scores > np.sort(scores)[-81]
slope = np.polyfit(1.0 * treated[top], 1.0 * stayed[top], 1)[0]
assert_allclose(
    compute_qini_gain(scores, treated, stayed, 80), slope * treated[top].sum(), atol=1e-9
)
# END HIDDEN TESTS

# %% [markdown]
# ## Your data

# %%
is_train = np.random.default_rng(seed).random(len(pilot)) < 0.5
scores = predict_t_learner(
    features[is_train], pilot.outcome[is_train], pilot.treatment[is_train], features
)
for name, rows in {"Training": is_train, "Test": ~is_train}.items():
    gain = compute_qini_gain(scores[rows], pilot.treatment[rows], pilot.outcome[rows], 700)
    print(f"{name} rows: a gain of {gain:.1f} among the top 700")

# %% [markdown]
# ## Written question
#
# Which of the two gains would you report, and what does it count?

# %% [markdown] tags=["written"]
# Marking guide, with one mark for each point:
#
# - Chooses the test gain, and quotes it.
# - Explains that the training gain is optimistic on average, although one split may not show it.
# - Says that it counts the extra stayers among the treated customers of the top 700.
