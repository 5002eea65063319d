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
# # Meta-learners, and evaluating any model
#
# Paper 1's seven models predate the methods that the field now uses by default. How do those
# methods work, and how can a trial tell whether they are better? This chapter fits three
# {term}`meta-learners <meta-learner>` by hand, and then evaluates scores with confidence intervals.
# [The next chapter](12_sensitivity.ipynb) compares their revenue with the paper's models'.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - How the X-, R- and DR-learners turn the estimation of an effect into ordinary regressions.
# - How to read a TOC curve, and to test a ranking with the AUTOC.
# - Why a model that ranks well may still predict the wrong size of effect.

# %% tags=["parameters"] results=["experiment", "first_meta_run"]
seed = 0
penalty = 1.0
effect_scale = 1.0
effect_sharpness = 3.0
signal_weights = [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]
scenario = "baseline"
treated_share = 0.5
data = ""
treatment = ""
outcome = ""
control = ""
good = ""
id = ""
exclude = []
post_treatment = []
true_effect = ""
encoding = ""

# %% tags=["setup"]
from steadylift import Settings
from steadylift.book import compute, describe_trial, show
from steadylift.formatting import format_count, format_list, format_number

settings = Settings.from_notebook(globals())

# %%
show.text(describe_trial(settings))

# %% [markdown]
# ## A tiny example
#
# Four customers look alike, and half were contacted at random, so the {term}`propensity` $e$ is
# 0.5. Both of the contacted stayed, and so did one of the two controls. Subtract the mean outcome
# from each outcome $Y$, and $e$ from each treatment $T$. What is the slope of one residual on the
# other?

# %%
import numpy as np
import pandas as pd

outcome_residual = np.array([1, 1, 1, 0]) - 0.75
treatment_residual = np.array([1, 1, 0, 0]) - 0.5
print(treatment_residual @ outcome_residual / (treatment_residual @ treatment_residual))

# %% [markdown]
# It is the uplift, 1 − 0.5. The R-learner lets that slope vary with the features.
#
# ## Three meta-learners, by hand
#
# The T-learner of [chapter 3](03_models.ipynb) subtracts two models of the outcome, so it keeps
# the errors of both. A meta-learner of this chapter instead builds a noisy estimate of each
# customer's effect, and regresses that on the features $x$. The last regression models the
# {term}`CATE` $\tau(x)$ itself, so it can be regularised for the effect, which is usually much
# weaker than the outcome's own dependence on $x$.
#
# We use chapter 3's campaign and split. Every regression is a ridge regression, whose penalty is
# chosen by leave-one-out cross-validation. `cross_fit` predicts each third of the customers from
# the other two ({term}`cross-fitting`).

# %%
from sklearn.linear_model import RidgeCV
from sklearn.model_selection import StratifiedKFold
from sklearn.preprocessing import StandardScaler

from steadylift import evaluate_uplift
from steadylift.sampling import split_train_validation_test
from steadylift.stats import encode_features, fit_encoding

pilot = compute.experiment(settings)
train, _, test = split_train_validation_test(pilot.keys, settings.seed)
encoded = encode_features(pilot.features, fit_encoding(pilot.features.iloc[train])).to_numpy()
standardised = StandardScaler().fit(encoded[train]).transform(encoded)
X = standardised[train]
X_test = standardised[test]
y = 1.0 * pilot.outcome[train]
t = pilot.treatment[train]
e = pilot.propensity[train].mean()


def fit_ridge(features, target, weights=None):
    return RidgeCV(np.logspace(-1, 6, 15)).fit(features, target, weights)


def cross_fit(is_used):
    predictions = np.empty(len(y))
    for others, fold in StratifiedKFold(3, shuffle=True, random_state=0).split(X, t):
        rows = others[is_used[others]]
        predictions[fold] = fit_ridge(X[rows], y[rows]).predict(X[fold])
    return predictions


# %% [markdown]
# **The {term}`X-learner`** {cite:p}`kunzel2019` fits each arm's mean outcome, $\hat m_1$ and
# $\hat m_0$, and imputes each customer's missing {term}`potential outcome <potential outcomes>`
# from the other arm's model. It regresses $Y - \hat m_0(x)$ on $x$ among the treated, which gives
# $\hat\tau_1$, and $\hat m_1(x) - Y$ among the controls, which gives $\hat\tau_0$. Then
#
# $$\hat\tau(x) = e\, \hat\tau_0(x) + (1 - e)\, \hat\tau_1(x) ,$$
#
# so that the estimate that relies on the larger arm's outcome model gets more weight.

# %%
tau_1 = fit_ridge(X[t], y[t] - fit_ridge(X[~t], y[~t]).predict(X[t]))
tau_0 = fit_ridge(X[~t], fit_ridge(X[t], y[t]).predict(X[~t]) - y[~t])
scores = pd.DataFrame(index=pilot.keys[test])
scores["X-learner"] = e * tau_0.predict(X_test) + (1 - e) * tau_1.predict(X_test)

# %% [markdown]
# **The {term}`R-learner`** {cite:p}`nie2021` fits the mean outcome over both arms, $\hat m$, and
# minimises the *R-loss*,
#
# $$\sum_i \Big( \big(Y_i - \hat m(x_i)\big) - (T_i - e)\, \tau(x_i) \Big)^2 .$$
#
# That is a regression of $(Y - \hat m) / (T - e)$ on $x$, with weights $(T - e)^2$.

# %%
residual = y - cross_fit(np.ones(len(y), dtype=bool))
weights = (t - e) ** 2
r_model = fit_ridge(X, residual / (t - e), weights / weights.mean())
scores["R-learner"] = r_model.predict(X_test)

# %% [markdown]
# **The {term}`DR-learner`** {cite:p}`kennedy2023` regresses the doubly robust {term}`AIPW score`
# on $x$:
#
# $$\Gamma = \hat m_1 - \hat m_0 + \frac{T - e}{e (1 - e)} (Y - \hat m_T) .$$
#
# The mean of $\Gamma$ at $x$ is $\tau(x)$, even if the outcome models are wrong.

# %%
m1 = cross_fit(t)
m0 = cross_fit(~t)
aipw_scores = m1 - m0 + (t - e) / (e * (1 - e)) * (y - np.where(t, m1, m0))
scores["DR-learner"] = fit_ridge(X, aipw_scores).predict(X_test)
scores.agg(["min", "mean", "max"]).round(3)

# %% [markdown]
# Each column estimates the change in the probability of a good outcome. `get_meta_learners()`
# returns these three learners. Do they give the same scores?

# %%
_, package_scores = compute.first_meta_run(settings).to_frames("test")
package_scores = package_scores.loc[scores.index]
print("Same as the package:", np.allclose(scores, package_scores[scores.columns], atol=0.002))

# %% [markdown]
# ## Evaluating scores with intervals
#
# Chapter 3's Qini coefficient has no interval, so it cannot say whether one model is better than
# another. {cite:t}`yadlowsky2025` base one on the *targeting operator characteristic*
# ({term}`TOC`). Among the share $q$ of customers with the highest scores, it is the average effect
# minus the average among all:
#
# $$\text{TOC}(q) = \mathbb{E}[\tau(x) \mid \text{top } q] - \mathbb{E}[\tau(x)] .$$
#
# A rank-weighted average treatment effect ({term}`RATE`) summarises the curve in one number:
#
# $$\text{AUTOC} = \int_0^1 \text{TOC}(q)\, dq ,$$
#
# $$\text{Qini} = \int_0^1 q\, \text{TOC}(q)\, dq .$$
#
# Both are 0 for a random ranking. The AUTOC gives more weight to the very top. This Qini is in
# units of the outcome, where chapter 3's coefficient is a ratio. Replacing $\tau$ by the AIPW
# scores of the test customers estimates all three, and `evaluate_uplift` adds the intervals. We
# include Model 2, the T-learner, as a baseline.

# %%
scores["Model 2"] = package_scores[2]
evaluation = evaluate_uplift(pilot.take(test), scores.reset_index(drop=True).to_dict("list"))

# %%
metrics = evaluation.metrics
autoc = metrics[metrics["metric"] == "autoc"]
significant_models = autoc["model"][autoc["low"] > 0]
show.figure(
    evaluation.plot(),
    "evaluation",
    f"The AUTOC is clearly above zero for {len(significant_models)} of the {len(autoc)} models",
    f"""The {len(test):,} test customers of one run, with pointwise 95% intervals. A grey line is
    what a random ranking would give.""",
    alt="TOC curves, Qini curves and average effects by decile, for four models.",
)
metric_names = {"autoc": "AUTOC", "qini": "Qini", "calibration_slope": "Calibration slope"}
show.table(
    metrics,
    "evaluation",
    """Each model's metrics, with 95% intervals. The AUTOC and the Qini are changes in the
    probability of a good outcome.""",
    formats={"metric": metric_names.get},
)
differences = evaluation.differences.query("baseline == 'Model 2' and metric == 'autoc'")
show.table(
    differences,
    "evaluation_differences",
    "Each meta-learner's AUTOC minus Model 2's, with 95% intervals that are paired by customer.",
    ["model", "estimate", "low", "high"],
)
is_clear = (differences["low"] > 0) | (differences["high"] < 0)
slopes = metrics[metrics["metric"] == "calibration_slope"]
overconfident_models = slopes["model"][slopes["high"] < 1]
show.text(
    f"""The interval excludes zero for {format_count(is_clear.sum(), "comparison")} of
    {len(differences)}. Their half-widths are up to
    {format_number((differences["high"] - differences["estimate"]).max())}, so a test set of this
    size cannot detect a smaller difference.""",
    """The {term}`calibration slope` is the slope of the AIPW scores on a model's scores. It is 1 if
    the predicted differences between customers have the right size, and below 1 if they are too
    large. That matters when a score is compared with the break-even effect.""",
    f"Here it is clearly below 1 for {format_list(overconfident_models)}."
    if len(overconfident_models)
    else "Here it is not clearly below 1 for any model.",
)

# %% [markdown]
# ## Takeaways
#
# - A meta-learner regresses a noisy estimate of each customer's effect on the features, so the
#   effect gets a penalty of its own.
# - Evaluate on customers who played no part in the fit, and compare models by a paired interval.
# - Ranking and calibration are separate properties. Test both.
#
# ## Exercises
#
# **Exercise 1.** Four customers, in ranked order, have effects of 4, 2, 2 and 0. Compute the TOC at
# each quarter, and its mean, the AUTOC.

# %% tags=["solution"]
effects = np.array([4, 2, 2, 0])
toc = np.cumsum(effects) / np.arange(1, 5) - effects.mean()
print(toc.round(2), f"AUTOC {toc.mean():.2f}")

# %% [markdown] tags=["solution"]
# The TOC always ends at zero, because the top 100% is everyone.

# %% [markdown]
# **Exercise 2.** Double the R-learner's scores. Which of its metrics change?

# %% tags=["solution"]
r_scores = scores["R-learner"].to_numpy()
doubled = evaluate_uplift(pilot.take(test), {"original": r_scores, "doubled": 2 * r_scores})
print(doubled.metrics.pivot(index="metric", columns="model", values="estimate").round(3))

# %% [markdown] tags=["solution"]
# Only the calibration slope, which halves. The AUTOC and the Qini depend on the ranking alone.
