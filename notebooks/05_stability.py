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
# # Stability of the target set
#
# If a model is refitted on another sample, does it select the same customers? Paper 1 argues that
# the stability of the {term}`target set` matters as much as revenue, and that one must be traded
# for the other. This chapter measures it: by hand for two runs, and then for all.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - How to compare two target sets that were drawn from different customers.
# - Why high agreement can hide target sets that have little in common.
# - What stability-adjusted revenue rewards, and where it misleads.

# %% tags=["parameters"] results=["main_regime", "reconstructed_study", "study"]
value = 180.0
cost = 15.0
fractions = [0.03, 0.05, 0.07, 0.09, 0.12, 0.15]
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
    PAPER_1_SETTINGS,
    compute,
    describe_departures,
    describe_trial,
    get_published_panel,
    show,
)
from steadylift.book.figures import (
    plot_profile_heatmap,
    plot_revenue_against_stability,
    plot_risk_and_return,
)
from steadylift.formatting import (
    format_count,
    format_model,
    format_models,
    format_money,
    format_number,
    format_percent,
)

settings = Settings.from_notebook(globals())

# %%
show.text(describe_trial(settings))

# %% [markdown]
# ## A tiny example
#
# One run tests customers 1 to 6, and targets 1, 2 and 3. Another tests 2 to 7, and targets 3, 4 and
# 7. Only 2 to 6 were tested by both, so only they count. How many of them are in both target sets,
# and how many on either?

# %%
shared = {1, 2, 3, 4, 5, 6} & {2, 3, 4, 5, 6, 7}
targets_a = {1, 2, 3} & shared
targets_b = {3, 4, 7} & shared
print("In both:", targets_a & targets_b, "In either:", targets_a | targets_b)

# %% [markdown]
# One customer in three is common to the target sets. Yet the runs decide alike for three customers
# in five, because both leave 5 and 6 alone.
#
# ## Two runs, by hand
#
# We take Model 2's target sets under the {term}`corrected specification`, in the first two runs of
# [the last chapter](04_selection.ipynb), each at the fraction that its run chose. A row is a test
# customer, known by their key.

# %%
import numpy as np
import pandas as pd

study = compute.study(settings)
regime = compute.main_regime(settings)
runs = study.scores[regime][:2]
results_by_seed = study.runs.query("regime == @regime and model == 2").set_index("seed")


def get_decisions(run):
    _, scores = run.to_frames("test")
    ranks = scores[2].rank(ascending=False, method="first")
    targeted = ranks <= results_by_seed["targeted_n"][run.seed]
    return pd.DataFrame({"targeted": targeted, "persuadable": targeted & (scores[2] > 0)})


decisions_a = get_decisions(runs[0])
decisions_b = get_decisions(runs[1])

# %% [markdown]
# The runs are compared on the customers whom both tested:
#
# $$D_{ab} = D_\text{test}^{a} \cap D_\text{test}^{b} . \tag{21}$$

# %%
decisions_a, decisions_b = decisions_a.align(decisions_b, join="inner")
pd.crosstab(
    decisions_a["targeted"].rename("Targeted in run a"),
    decisions_b["targeted"].rename("Targeted in run b"),
)

# %% [markdown]
# Each test set is a fifth of the customers, so only a twenty-fifth are left. Let $T_a$ be those of
# them in run $a$'s target set (eq. 22). The *target Jaccard* is their {term}`Jaccard index`,
#
# $$J_T = \frac{|T_a \cap T_b|}{|T_a \cup T_b|} . \tag{24}$$
#
# The *persuadable Jaccard*, $J_P$, is the same ratio for the targeted customers whose predicted
# uplift is positive (eq. 23 and 25).

# %%
jaccard = (decisions_a & decisions_b).sum() / (decisions_a | decisions_b).sum()
print(jaccard.round(3).to_dict())

# %% [markdown]
# A Jaccard is 1 for identical target sets and 0 for target sets with nobody in common. The two
# Jaccards differ only if a target set holds customers whom the model does not expect to help. For
# two empty sets it is undefined.
#
# *Agreement* also gives credit for customers whom both runs leave alone. With $\pi$ as the
# decision to contact,
#
# $$G_T = \frac{1}{|D_{ab}|} \sum_{i \in D_{ab}} \mathbb{1}\{\pi_i^a = \pi_i^b\} . \tag{26}$$

# %%
agreement = (decisions_a["targeted"] == decisions_b["targeted"]).mean()
print(f"Agreement: {agreement:.3f}")

# %% [markdown]
# It is never below the Jaccard, since it counts the table's top left cell as well. The package
# finds all pairs of runs at once, from a product of matrices. Does it agree with us on this pair?

# %%
from steadylift.stats import compute_pairwise_overlap, index_test_sets

test_sets = index_test_sets([run.test.keys for run in runs])
target_fractions = results_by_seed["target_fraction"]
target_masks = [run.select_targets(2, target_fractions[run.seed]) for run in runs]
overlap = compute_pairwise_overlap(test_sets, target_masks)
package_result = [overlap.jaccard[0, 1], overlap.agreement[0, 1]]
is_close = np.allclose([jaccard["targeted"], agreement], package_result, equal_nan=True)
print("Same as the package:", is_close)

# %% [markdown]
# ## Every pair of runs
#
# Each measure is averaged over all pairs. The paper then folds revenue and stability into one
# number, stability-adjusted revenue ({term}`SAR`):
#
# $$\text{SAR} = \overline{\text{IR}} \times \overline{J_T} . \tag{27}$$

# %%
summary = study.summary(regime)
sar = summary["mean_ir"] * summary["target_jaccard"]

# %%
uplift_jaccard = summary["target_jaccard"].drop(1).dropna()
if len(uplift_jaccard):
    show.text(
        f"""**The answer.** Under the corrected specification, the uplift models' Jaccard indices
        range from {format_number(uplift_jaccard.min(), ".2f")} to
        {format_number(uplift_jaccard.max(), ".2f")}. So of the customers whom either of two runs
        targets, both runs target {format_percent(uplift_jaccard.max())} at best."""
    )
reconstructed = compute.reconstructed_study(settings)
displayed_study = reconstructed or study
summaries = {name: displayed_study.summary(name) for name in displayed_study.scores}
published_panels = {
    name: get_published_panel(name) for name in displayed_study.scores if reconstructed
}
TABLE_4_COLUMNS = ["target_jaccard", "persuadable_jaccard", "target_agreement"]
pair_count_text = format_count(settings.n_seeds * (settings.n_seeds - 1) // 2, "pair")


def show_corrected_table(fold=None):
    show.table(
        study.stability,
        "stability",
        f"""Stability over {pair_count_text} of runs. The standard error is a jackknife over runs.
        Overlap beyond chance is 0 for random target sets of any size. A dash is undefined.""",
        [
            "regime",
            "model",
            TABLE_4_COLUMNS[0],
            "target_jaccard_se",
            "corrected_overlap",
            *TABLE_4_COLUMNS[1:],
        ],
        fold=fold,
    )


def format_citation(number):
    return f"**Paper 1, Figure {number}.** " if reconstructed else ""


if reconstructed:
    show.text(
        "## Comparison with the paper",
        "This section and the next use our **reconstructed specification** of the paper.",
        describe_departures(settings, *PAPER_1_SETTINGS),
    )
    show.beside(
        reconstructed.stability.set_index(["regime", "model"]),
        pd.concat(published_panels, names=["regime"]),
        "stability_as_published",
        f"""**Paper 1, Table 4.** Stability over {pair_count_text} of runs, reconstructed. The
        generator was fitted to the semisynthetic target Jaccards of Models 1 and 7. A dash is
        undefined.""",
        TABLE_4_COLUMNS,
    )
else:
    show_corrected_table()
panel = summaries[regime]
mean_jaccard = panel["target_jaccard"].fillna(0)
revenue = panel["mean_ir"].fillna(-np.inf)
most_stable = mean_jaccard.idxmax()
least_stable = mean_jaccard.idxmin()
highest_revenue = revenue.idxmax()
regime_suffix = " in the semisynthetic regime" if reconstructed else ""
show.text(
    f"""The most stable target sets{regime_suffix} are those of {format_model(most_stable)}, with a
    Jaccard of {format_number(mean_jaccard[most_stable], ".2f")}. Read agreement with care:
    {format_model(least_stable)} has the lowest Jaccard,
    {format_number(mean_jaccard[least_stable], ".2f")}, and an agreement of
    {format_number(panel.loc[least_stable, "target_agreement"], ".2f")}.""",
    f"""The target sets average from {format_percent(panel["target_fraction"].min())} to
    {format_percent(panel["target_fraction"].max())} of the customers, and larger sets overlap more
    by chance."""
    if np.ptp(panel["target_fraction"]) >= 0.01
    else "",
    """Each semisynthetic run draws new arms and outcomes, like a new pilot. The proxy's runs only
    split the same data again, so they share most of their training customers, which stabilises
    their target sets."""
    if reconstructed
    else """These runs split one trial again and again, so they share most of their training
    customers. A new pilot would change the target sets more.""",
    "## Revenue against stability",
)
if revenue.max() <= 0:
    title = "No model makes money at these prices, so there is no revenue to trade"
elif highest_revenue == most_stable:
    title = f"{format_model(highest_revenue)} has the highest revenue and is also the most stable"
else:
    title = f"""{format_model(highest_revenue)} has the highest revenue. {format_model(most_stable)}
    is the most stable, and its revenue is lower by
    {format_money(revenue[highest_revenue] - revenue[most_stable])}"""
show.figure(
    plot_revenue_against_stability(panel, published_panels.get(regime)),
    "tradeoff",
    title,
    f"""{format_citation(3)}Revenue against stability{regime_suffix}. Vertical bars are one standard
    deviation over runs, and horizontal bars one standard error.""",
    alt="A scatter plot of the models, with mean revenue upwards and Jaccard to the right.",
)
highest_sar = panel["sar"].fillna(-np.inf).idxmax()
if not revenue.max() > 0:
    title = f"SAR ranks no model, because none makes money{regime_suffix}"
elif highest_sar == highest_revenue:
    title = f"SAR leaves {format_model(highest_revenue)} in first place{regime_suffix}"
else:
    title = f"""SAR moves first place from {format_model(highest_revenue)} to
    {format_model(highest_sar)}{regime_suffix}"""
show.figure(
    plot_risk_and_return(summaries, published_panels),
    "risk_return",
    title,
    f"""{format_citation(4)}Mean test revenue beside stability-adjusted revenue. SAR means little
    for a model that loses money: the more erratic its target set, the smaller its loss appears.""",
    alt="Bar charts of each model's mean revenue and of its SAR.",
)
metrics = panel[["mean_ir", "mean_qini", "uplift_at_10", "target_jaccard", "sar"]]
if not revenue.max() > 0:
    metrics = metrics.drop(columns="sar")
best_by_metric = set(metrics.dropna(axis=1, how="all").idxmax())
leading_models = [model for model in panel.index if model in best_by_metric]
show.figure(
    plot_profile_heatmap(summaries, published_panels),
    "profile",
    f"The measures are led by {format_models(leading_models)}{regime_suffix}",
    f"""{format_citation(1)}Each measure is a z-score across the models. Blue is better than the
    other models, which need not mean good. A dash is undefined.""",
    alt="Heatmaps of the models by five measures, with the z-score printed in each cell.",
)
if reconstructed:
    show.text(
        "## Results under the corrected specification",
        f"""In the reconstruction, Models 5 to 7 see fewer features than the rest, and a model with
        less to learn has less to get wrong. With the same features for all, Model 5's semisynthetic
        Jaccard goes from {format_number(mean_jaccard[5], ".2f")} to
        {format_number(summary.loc[5, "target_jaccard"], ".2f")}. The highest revenue is then that
        of {format_model(summary["mean_ir"].idxmax())}, the most stable is
        {format_model(summary["target_jaccard"].fillna(0).idxmax())}, and SAR prefers
        {format_model(sar.idxmax()) if sar.max() > 0 else "no model"}. Small differences may be
        noise: see the standard errors.""",
    )
    show_corrected_table(fold="Stability, corrected")

# %%
if not settings.data:
    show.text(
        """Chapter 8 gives the verdict on <a href="08_findings.html#table-fixed-population">the
        trade-off</a>."""
    )

# %% [markdown]
# ## Takeaways
#
# - Report the Jaccard rather than agreement, and compare it only between target sets of the same
#   size.
# - Stability is no virtue by itself. A target set chosen alphabetically never changes.
# - SAR is a product of money and overlap, with no price behind it. Use it as a description, and
#   only for models that make money.
#
# ## Exercises
#
# **Exercise 1.** Two target sets are drawn at random, each with a share $f$ of customers. Show that
# their Jaccard is about $f / (2 - f)$, and their agreement $f^2 + (1 - f)^2$. Check it for
# $f = 0.15$.

# %% tags=["solution"]
targets_a, targets_b = np.random.default_rng(0).random((2, 100_000)) < 0.15
random_jaccard = (targets_a & targets_b).sum() / (targets_a | targets_b).sum()
random_agreement = (targets_a == targets_b).mean()
print(f"Jaccard {random_jaccard:.2f}, formula {0.15 / 1.85:.2f}")
print(f"Agreement {random_agreement:.2f}, formula {0.15**2 + 0.85**2:.2f}")

# %% [markdown] tags=["solution"]
# A customer is in both target sets with probability $f^2$, and on either with probability
# $2f - f^2$. So target sets that know nothing still agree about three customers in four, while
# their Jaccard stays low.

# %% [markdown]
# **Exercise 2.** In each of the two runs, target the 15% of test customers with the smallest keys.
# What is the Jaccard of a model that knows nothing but that?

# %% tags=["solution"]
masks_by_key = [run.test.keys <= np.quantile(run.test.keys, 0.15) for run in runs]
print(f"Jaccard {compute_pairwise_overlap(test_sets, masks_by_key).jaccard[0, 1]:.2f}")

# %% [markdown] tags=["solution"]
# It is far above chance. The same customers come first in every run, so ignorance looks like
# stability. That is why ties are broken at random, with each run's own seed.
