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
# # Uplift models and ranking metrics
#
# Nobody's effect is ever observed, since each customer is either contacted or not. How, then, can a
# model learn to rank customers by their {term}`CATE`? Paper 1 compares seven models, of which six
# either subtract two predictions or transform the outcome. This chapter fits each by hand, and
# measures their rankings before any money is counted.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - How ordinary classifiers are turned into uplift models, and what each way assumes.
# - How to read a Qini curve, the Qini coefficient and Uplift@K.
# - Why unequal arms can fool you.

# %% tags=["parameters"] results=["experiment", "first_run", "main_regime", "reconstructed_runs", "runs"]
n_seeds = 50
seed = 0
base_learner = "logistic"
penalty = 1.0
tree_depth = 4
effect_scale = 1.0
effect_sharpness = 3.0
signal_weights = [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]
scenario = "baseline"
treated_share = 0.5
train_size = 0
contract_as_feature = False
empty_arm = "undefined"
uplift_ranking = "together"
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
learners = ""
workers = 0

# %% tags=["setup"]
from steadylift import Settings
from steadylift.book import (
    CALIBRATED_SETTINGS,
    compute,
    describe_departures,
    describe_trial,
    get_published_panel,
    show,
)
from steadylift.book.figures import plot_qini_curves, plot_scores_against_effects
from steadylift.formatting import describe_comparison, format_model, format_models, format_number
from steadylift.papers import (
    RECONSTRUCTED,
    Specification,
    average_qini_curves,
    compute_ranking_metrics,
)

settings = Settings.from_notebook(globals())

# %%
show.text(describe_trial(settings))

# %% [markdown]
# ## A tiny example
#
# Eight customers look alike. Three of the four who were contacted stayed, and so did two of the
# four controls. Work out the uplift. Then count the customers whose outcome $Y$ (1 if they stayed)
# equals their treatment $T$ (1 if they were contacted): treated and stayed, or untreated and left.

# %%
import numpy as np
import pandas as pd

treated = np.array([1, 1, 1, 1, 0, 0, 0, 0], dtype=bool)
stayed = np.array([1, 1, 1, 0, 1, 1, 0, 0], dtype=bool)
print("Difference in rates:", stayed[treated].mean() - stayed[~treated].mean())
print("Twice the share with Y = T, minus one:", 2 * (stayed == treated).mean() - 1)

# %% [markdown]
# The two agree. Models 2 and 3 take the first route, and Models 4 to 7 the second.
#
# ## One run, by hand
#
# We take one campaign, and split and encode it as [chapter 1](01_data.ipynb) did. `X`, `y` and `t`
# are the training customers' features, outcomes and arms.

# %%
from steadylift.papers import WeightedDiscriminant, qini_curve
from steadylift.sampling import split_train_validation_test
from steadylift.stats import encode_features, fit_encoding

pilot = compute.experiment(settings)
train, _, test = split_train_validation_test(pilot.keys, settings.seed)
encoded = encode_features(pilot.features, fit_encoding(pilot.features.iloc[train])).to_numpy()
X, y, t = encoded[train], pilot.outcome[train], pilot.treatment[train]
X_test = encoded[test]

# %% [markdown]
# Five of the models are built from one ordinary classifier: a logistic regression, with a ridge
# penalty on standardised features.

# %%
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier


def fit_logistic(features, labels, weights=None):
    classifier = LogisticRegression(alpha=settings.penalty, solver="newton-cholesky", tol=1e-7)
    pipeline = make_pipeline(StandardScaler(), classifier)
    return pipeline.fit(features, labels, logisticregression__sample_weight=weights)


def predict_probability(model, features=X_test):
    return model.predict_proba(features)[:, 1]


# %% [markdown]
# **Model 1, traditional**, predicts who was both treated and retained. It is no uplift model, and
# no churn model either: it favours customers who are likely to *stay*.
#
# $$s_1(x) = \Pr(T = 1, Y = 1 \mid x) . \tag{6}$$

# %%
scores = pd.DataFrame({1: predict_probability(fit_logistic(X, t & y))}, index=pilot.keys[test])

# %% [markdown]
# **Model 2, two models**, is known as the {term}`T-learner` {cite:p}`kunzel2019`. It fits one
# classifier to each {term}`arm`, $\hat p_t(x) = \widehat{\Pr}(Y = 1 \mid T = t, x)$ (eq. 7), and
# subtracts:
#
# $$\hat\tau_2(x) = \hat p_1(x) - \hat p_0(x) . \tag{8}$$

# %%
p1 = predict_probability(fit_logistic(X[t], y[t]))
p0 = predict_probability(fit_logistic(X[~t], y[~t]))
scores[2] = p1 - p0

# %% [markdown]
# **Model 3, treatment indicator**, is known as the {term}`S-learner`. It fits one classifier
# $\hat g$ with the arm as a feature, and asks it about both arms:
#
# $$\hat\tau_3(x) = \hat g(x, 1) - \hat g(x, 0) . \tag{9}$$

# %%
s_learner = fit_logistic(np.c_[X, t], y)
g1 = predict_probability(s_learner, np.c_[X_test, np.ones(len(X_test))])
g0 = predict_probability(s_learner, np.c_[X_test, np.zeros(len(X_test))])
scores[3] = g1 - g0
print("Share predicted to benefit:", (scores[[2, 3]] > 0).mean().round(2).to_dict())

# %% [markdown]
# Model 3 says that contact helps either everyone or nobody. It has a single coefficient for the
# arm, so every customer gets the same shift in log-odds.
#
# The other four models take the second route, which needs equal arms. Exercise 2 shows why. Where
# the {term}`propensity` $e$ is not one half, we weight the treated by $2 (1 - e)$ and the controls
# by $2 e$. These *overlap weights* {cite:p}`li2018` make the arms equal, and in a 50:50 trial they
# are all 1.

# %%
propensity = pilot.propensity[train]
weights = 2 * np.where(t, 1 - propensity, propensity)

# %% [markdown]
# **Model 4, four quadrants**, predicts which of four cells a customer falls in: treated or control
# (T, C), and stayed or left, which the paper calls responder and non-responder (R, N). Let $q$ be
# the predicted probability of a cell. The paper prints $q_\text{CR}$ in both brackets, but its
# equation 11 shows that this is meant:
#
# $$\hat\tau_4 = (q_\text{TR} + q_\text{CN}) - (q_\text{CR} + q_\text{TN}) . \tag{10}$$

# %%
quadrant = 2 * t + y
q_cn, q_cr, q_tn, q_tr = fit_logistic(X, quadrant, weights).predict_proba(X_test).T
scores[4] = (q_tr + q_cn) - (q_cr + q_tn)

# %% [markdown]
# **Models 5 to 7, transformed outcome**, merge the four cells into two, and differ only in the
# classifier. The label $Y^*$ is 1 when $Y = T$ (eq. 12), and when the arms are equal and random,
#
# $$\Pr(Y^* = 1 \mid x) = \tfrac12 \big(1 + \tau(x)\big) . \tag{13}$$

# %%
y_star = (y == t).astype(int)
tree = DecisionTreeClassifier(
    max_depth=settings.tree_depth, min_samples_leaf=50, random_state=settings.seed
)
scores[5] = 2 * predict_probability(fit_logistic(X, y_star, weights)) - 1
scores[6] = 2 * predict_probability(WeightedDiscriminant().fit(X, y_star, weights)) - 1
scores[7] = 2 * predict_probability(tree.fit(X, y_star, weights)) - 1
scores.agg(["min", "mean", "max"]).round(3)

# %% [markdown]
# Each column is a model. Those of Models 2 to 7 estimate the effect, so their means estimate the
# overall uplift, and a wide range may be either insight or noise. Model 1's is a probability.
#
# Does the package give the same scores?

# %%
run = compute.first_run(settings)
customers, expected = run.to_frames("test")
print("Same as the package:", np.allclose(scores.loc[expected.index], expected, atol=0.002))

# %% [markdown]
# ## Judging a ranking without the truth
#
# Go down the ranking. Among the first $k$ customers, let $N_t$ and $N_c$ count the treated and the
# controls, and $R_t$ and $R_c$ those of them who stayed. The {term}`Qini curve`
# {cite:p}`radcliffe2007` is the number of extra stayers so far, divided by the number of treated
# customers among all $n$:
#
# $$Q(k) = \frac{R_t(k) - R_c(k)\, N_t(k) / N_c(k)}{N_t(n)} .$$

# %%
ranked = customers.loc[expected[2].sort_values(ascending=False, kind="stable").index]
treated = ranked["treatment"].to_numpy()
stayed = ranked["outcome"].to_numpy()
k = len(ranked) // 2
n_t, n_c = treated[:k].sum(), (~treated)[:k].sum()
r_t, r_c = (stayed & treated)[:k].sum(), (stayed & ~treated)[:k].sum()
qini_at_k = (r_t - r_c * n_t / n_c) / treated.sum()
curve = qini_curve(treated, stayed)
print(f"Model 2 halfway: {qini_at_k:.4f}. A random order: {curve[-1] / 2:.4f}")
print("Same as the package:", np.isclose(qini_at_k, curve[k]))

# %%
comparison = describe_comparison(qini_at_k, curve[-1] / 2, "ahead of", "behind", "level with")
show.text(
    f"""The curve ends at the overall uplift whatever the order, and a random order heads straight
    there. Halfway down, Model 2 is {comparison} a random order."""
)

# %% [markdown]
# Three numbers summarise a ranking:
#
# - **AUQC** is the area under $Q$, against the share contacted, $k/n$.
# - **The Qini coefficient** is that area minus a random order's, divided by the same difference for
#   the best possible ranking of the observed outcomes.
# - **Uplift@K** is the treated-minus-control retention in the top $K\%$ (eq. 37).
#
# ## Every run
#
# One run has a high variance. This call repeats the fitting for every seed. The scores are cached,
# and the later chapters reuse them.

# %%
runs = compute.runs(settings)

# %%
reconstructed_runs = compute.reconstructed_runs(settings)
regime = compute.main_regime(settings)
displayed_runs = reconstructed_runs or runs
first_run = displayed_runs[regime][0]
classifier_names = {
    "logistic": "logistic regression",
    "forest": "random forest",
    "boosting": "boosted trees",
}
classifier_name = classifier_names[settings.base_learner]
model_rows = [
    (classifier_name, "Pr(T = 1, Y = 1)", "Ranks loyalty, not effect"),
    (f"{classifier_name}, twice", "p₁ − p₀", "The two fits' errors add up"),
    (classifier_name, "g(x, 1) − g(x, 0)", "May all but ignore the arm"),
    (f"{classifier_name}, four classes", "(TR + CN) − (CR + TN)", "Needs equal or weighted arms"),
    (classifier_name, "2 Pr(Y* = 1) − 1", "Needs equal or weighted arms"),
    ("linear discriminant", "2 Pr(Y* = 1) − 1", "The same, and one covariance for both classes"),
    (f"tree of depth {settings.tree_depth}", "2 Pr(Y* = 1) − 1", "The same, and its scores tie"),
]
model_rows += [("your own", None, None)] * (len(first_run.models) - len(model_rows))
catalogue = pd.DataFrame(model_rows, pd.Index(first_run.models, name="model"))
catalogue.columns = ["classifier", "score", "weakness"]
citation = "**Paper 1, Table 1.** " if reconstructed_runs else ""
show.table(catalogue, "models", f"{citation}The models.")
if reconstructed_runs:
    show.text(
        "## Comparison with the paper",
        """What we did by hand is the **corrected specification**, which this book recommends. The
        paper leaves much unsaid, and its numbers are nearer to our **reconstructed specification**.
        There, Models 1 to 4 weight their classes equally and see whether the contract is monthly,
        and Models 5 to 7 see only the services, tenure and charges. We chose those details [by
        their fit to the paper](choices.ipynb). Everything in this section is reconstructed.""",
        "Your own learners get all the features under both specifications."
        if settings.learners
        else "",
    )
if first_run.test.true_effect is None:
    title = "If a ranking works, the uplift rises from left to right"
    caption = "The observed uplift, with a 95% interval, in each fifth of each ranking"
else:
    ranks = pd.DataFrame(first_run.test.scores.T, columns=first_run.models).rank()
    true_ranks = pd.Series(first_run.test.true_effect).rank()
    correlations = ranks.loc[:, ranks.nunique() > 1].corrwith(true_ranks)
    title = f"""{format_model(correlations.idxmax())} follows the true effect best, and
    {format_model(correlations.idxmin())} worst"""
    caption = f"""The rank correlations run from {format_number(correlations.min(), ".2f")} to
    {format_number(correlations.max(), ".2f")}. No firm could draw this, since it needs the true
    effects. Scores are from the reconstructed specification"""
show.figure(
    plot_scores_against_effects(first_run),
    "scores",
    title,
    f"{caption}, for the test customers of seed {first_run.seed}.",
    alt="A small chart for each model, of the effect of contact against the model's score.",
)


def compute_mean_metrics(runs_by_regime, specification):
    metrics = compute_ranking_metrics(runs_by_regime, specification).drop(columns="seed")
    return metrics.groupby(["regime", "model"], sort=False).mean()


corrected_metrics = compute_mean_metrics(runs, settings.build(Specification))
if reconstructed_runs:
    displayed_specification = RECONSTRUCTED
    displayed_metrics = compute_mean_metrics(reconstructed_runs, RECONSTRUCTED)
    regime_suffix = " in the semisynthetic regime"
else:
    displayed_specification = settings.build(Specification)
    displayed_metrics = corrected_metrics
    regime_suffix = ""
qini = displayed_metrics.xs(regime)["qini"]
curves = {
    name: average_qini_curves(regime_runs, displayed_specification)
    for name, regime_runs in displayed_runs.items()
}
show.figure(
    plot_qini_curves(curves),
    "qini",
    f"{format_models(qini.index[qini > 0])} had a positive mean Qini coefficient{regime_suffix}",
    f"""Qini curves on the test customers, averaged over {settings.n_seeds} runs. The highest mean
    coefficient is {format_number(qini.max())}, for {format_model(qini.idxmax())}.""",
    alt="A line chart of each model's Qini curve, with a straight line for a random order.",
)
if reconstructed_runs:
    published_metrics = pd.concat(
        {name: get_published_panel(name) for name in reconstructed_runs}, names=["regime"]
    )
    show.beside(
        displayed_metrics,
        published_metrics.rename(columns={"mean_qini": "qini"}),
        "ranking_as_published",
        "The ranking measures of paper 1's Table 3, reconstructed.",
        ["qini", "uplift_at_10"],
    )
    show.text(
        describe_departures(settings, "n_seeds", "base_learner", "learners", *CALIBRATED_SETTINGS),
        f"""The proxy's curves end at {format_number(curves["proxy"].iloc[-1, 0])}, the test
        customers' mean raw difference between monthly and longer contracts. A Qini curve assumes a
        randomised trial, so there a high coefficient shows where that difference is narrow, and not
        whom a campaign would help.""",
        "## Results under the corrected specification",
        f"""Two measures change as well as the models. In the reconstruction, Uplift@10 takes the
        top tenth *of each arm*, which compares unlike customers unless the arms are random. It also
        normalises the Qini coefficient by an ideal in which everyone responds, where the corrected
        specification uses the best ranking of the observed outcomes. With these corrections, the
        highest semisynthetic coefficient belongs to
        {format_model(corrected_metrics.xs(regime)["qini"].idxmax())}.""",
    )
ranking_scope = "all customers" if settings.uplift_ranking == "together" else "each arm"
show.table(
    corrected_metrics,
    "ranking",
    f"""Ranking measures on the test customers, as means over {settings.n_seeds} runs. Uplift@K
    takes the top of {ranking_scope}. Means skip the runs in which that top lacks an arm.""",
    fold="The corrected measures" if reconstructed_runs else None,
)

# %% [markdown]
# ## Takeaways
#
# - Models 2 to 7 aim at the same quantity by different routes. Model 1 aims at something else.
# - A Qini curve judges a ranking with no knowledge of the truth, but only in a randomised trial.
# - A ranking says nothing of how far down to go. That takes prices, in
#   [the next chapter](04_selection.ipynb).
# - [Chapter 11](11_meta_learners.ipynb) has newer models, and metrics with confidence intervals.
#
# ## Exercises
#
# **Exercise 1.** Four customers are ranked in this order: treated and stayed; control and left;
# treated and left; control and stayed. Find $Q(2)$, $Q(3)$ and $Q(4)$ by hand.

# %% tags=["solution"]
treated = np.array([1, 0, 1, 0], dtype=bool)
stayed = np.array([1, 0, 0, 1], dtype=bool)
print(qini_curve(treated, stayed)[2:])

# %% [markdown] tags=["solution"]
# They are a half, a half and zero. After two customers, and after three, there is one treated
# stayer and no control stayer, out of two treated in all. The last customer cancels the gain.

# %% [markdown]
# **Exercise 2.** Contact does nothing, nine in ten customers stay, and two thirds are treated.
# Simulate 30,000 customers, and take both routes of the tiny example. Which goes wrong?

# %% tags=["solution"]
rng = np.random.default_rng(0)
treated = rng.random(30_000) < 2 / 3
stayed = rng.random(30_000) < 0.9
print(f"Difference in rates: {stayed[treated].mean() - stayed[~treated].mean():.2f}")
print(f"Transformed outcome: {2 * (stayed == treated).mean() - 1:.2f}")

# %% [markdown] tags=["solution"]
# The transformed outcome finds a large effect where there is none. Most customers are treated and
# most stay, so $Y = T$ is common for no causal reason. Without their weights, Models 4 to 7 would
# all share this fault.

# %% [markdown]
# **Exercise 3.** How many different scores does Model 7 give, and how many customers share the
# highest? Why does that matter for a target set of a fixed size?

# %% tags=["solution"]
tie_counts = scores[7].value_counts().sort_index(ascending=False)
top_count = tie_counts.iloc[0]
print(f"{len(tie_counts)} scores for {len(scores):,} customers; {top_count:,} share the highest")

# %% [markdown] tags=["solution"]
# A tree has one score for each leaf, so a target set's end nearly always falls among tied
# customers. If ties followed the order of the file, a sorted file could make a tree look clever.
# The package breaks them at random.
