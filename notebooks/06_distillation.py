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
# # Distilling a policy into rules
#
# A manager cannot read a column of scores. Can a few rules say who is in the {term}`target set`?
# Paper 1 fits a small *surrogate tree* to one run's target set (Algorithm 2), and reports its
# leaves as segments. This chapter grows that tree, and asks how faithful its rules are.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - How a surrogate tree turns any model's target set into rules.
# - Why a high rate of agreement does not make the rules the target set.
# - How little a small segment's observed uplift can be trusted.

# %% tags=["parameters"] results=["experiment", "main_regime", "reconstructed_study", "study"]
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
rule_depth = 3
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
    apply_published_segments,
    compute,
    describe_departures,
    describe_trial,
    get_published_segments,
    get_published_table,
    show,
)
from steadylift.book.figures import plot_rule_tree, plot_segment_uplifts
from steadylift.formatting import (
    escape_markdown,
    format_count,
    format_list,
    format_model,
    format_money,
    format_number,
    format_points,
)
from steadylift.papers import find_representative_run

settings = Settings.from_notebook(globals())

# %%
show.text(describe_trial(settings))

# %% [markdown]
# ## A tiny example
#
# Ten customers have tenures of 1 to 10 months, and a model targets those with 1, 2 and 4. Find the
# single cut that best separates the targeted from the rest. Is the rule's target set as large as
# the model's?

# %%
import numpy as np
import pandas as pd
from sklearn.tree import DecisionTreeClassifier, export_text

example = pd.DataFrame({"tenure": np.arange(1, 11)})
stump = DecisionTreeClassifier(max_depth=1).fit(example, example["tenure"].isin([1, 2, 4]))
print(export_text(stump, feature_names=["tenure"], class_names=["leave alone", "contact"]))

# %% [markdown]
# The rule is right about nine customers in ten, and yet its target set is a third larger than the
# model's.
#
# ## Algorithm 2, by hand
#
# **1. Pick a run.** Take the model that won most often. Of the runs that it won, take the one
# nearest their median test revenue. This is the *representative run*. On the paper's own data, this
# chapter uses the {term}`reconstructed specification` throughout, apart from its last section.

# %%
study = compute.reconstructed_study(settings) or compute.study(settings)
regime = compute.main_regime(settings)
results = study.runs[study.runs["regime"] == regime]
model = results.groupby("model", sort=False)["winner"].sum().idxmax()
winning_runs = results[results["winner"] & (results["model"] == model)]
distance = (winning_runs["test_ir"] - winning_runs["test_ir"].dropna().median()).abs().round(6)
representative = winning_runs.loc[distance.fillna(np.inf).idxmin()]
print(f"Model {model}, seed {representative['seed']}: {representative['targeted_n']:,} targeted")

# %% [markdown]
# **2. Label its test customers:** 1 if in the target set, and 0 if not.

# %%
from steadylift.papers import distil_run
from steadylift.stats import Prices, encode_features, fit_encoding

pilot = compute.experiment(settings)
features = pilot.features.set_axis(pilot.keys)
run = study.scores[regime][representative["seed"] - settings.seed]
customers = run.to_frames("test")[0].loc[run.test.keys]
customers["targeted"] = run.select_targets(model, representative["target_fraction"])
test_features = features.loc[customers.index]
X = encode_features(test_features, fit_encoding(test_features))

# %% [markdown]
# **3. Fit a shallow tree to those labels.** It learns the target set, and never sees an outcome.
# Each split is the one that most lowers the Gini impurity, $2\,p\,(1 - p)$, where $p$ is the share
# that is targeted. A leaf must hold 3% of the customers.

# %%
tree_options = {"min_samples_leaf": 0.03, "min_impurity_decrease": 0.002, "random_state": 0}
tree = DecisionTreeClassifier(max_depth=settings.rule_depth, **tree_options)
tree.fit(X.to_numpy(), customers["targeted"])
print(export_text(tree, feature_names=list(X), show_weights=True, decimals=4))

# %% [markdown]
# Read it from the top down. An indicator above 0.5 means "yes". The weights count a leaf's
# customers who are not targeted, and those who are.
#
# **4. Describe each leaf** $\ell$ by its size, by the share of it that is in the target set (the
# *target rate*), and by its observed uplift, which is the difference between its arms' retention:
#
# $$\hat U_\ell = \hat p_{\ell,1} - \hat p_{\ell,0} . \tag{28}$$

# %%
customers["leaf"] = tree.apply(X.to_numpy())
leaves = customers.groupby("leaf").agg(n=("targeted", "size"), target_rate=("targeted", "mean"))
retention = customers.groupby(["leaf", "treatment"])["outcome"].mean().unstack()
leaves["observed_uplift"] = retention[True] - retention[False]
leaves.round(3)

# %% [markdown]
# A target rate near 0 or 1 means that the rule describes the target set well there. The package
# does the same, and writes each leaf's rule in words.

# %%
prices = Prices(settings.value, settings.cost)
distilled = distil_run(study, representative, features, settings.rule_depth, prices)
package_leaves = distilled.segments.sort_index()[list(leaves)]
print("Same as the package:", np.allclose(leaves, package_leaves, equal_nan=True))

# %%
has_published_results = not settings.data
break_even = settings.cost / settings.value
segments = distilled.segments
used_features = sorted(
    escape_markdown(name.replace("_", " ")) for name in distilled.tree.get_used_features()
)
targeted_segment_count = sum(leaf.is_targeted for leaf in distilled.tree.get_leaves())
TABLE_5_COLUMNS = ["n", "share", "targeted_n", "target_rate", "observed_uplift"]
show.text("## The segments")
if has_published_results:
    published_leaves = get_published_table("Paper 1, Table 5").droplevel("group")
    rules = pd.Series(get_published_segments())
    rules = rules.replace({"_": " ", "'": "", "==": "=", "!=": "≠", ">=": "≥"}, regex=True)
    reproduced_leaves = (
        apply_published_segments(study, representative).set_index("leaf").assign(rule=rules)
    )
    show.text(describe_departures(settings, *PAPER_1_SETTINGS))
    show.beside(
        reproduced_leaves,
        published_leaves.rename_axis("leaf"),
        "published_segments",
        """**Paper 1, Table 5.** The paper's own leaves, under its numbers, applied to our
        representative run.""",
        ["rule", *TABLE_5_COLUMNS],
    )
    reproduced_leaves = reproduced_leaves.assign(
        published=published_leaves["observed_uplift"], segment="Leaf " + reproduced_leaves.index
    )
    is_profitable = reproduced_leaves["true_uplift"] > break_even
    profitable_segments = reproduced_leaves["segment"][is_profitable].str.lower()
    show.figure(
        plot_segment_uplifts(reproduced_leaves, break_even),
        "published_segment_uplift",
        f"Among the paper's segments, contact truly pays in {format_list(profitable_segments)}"
        if len(profitable_segments)
        else "Contact pays in none of the paper's segments",
        """**Paper 1, Figure 5.** Each leaf's observed uplift. We add an interval and, since the
        regime is simulated, the truth.""",
        alt="For each published leaf: our uplift with an interval, the truth, and the paper's.",
    )
    shared_features = [
        name for name in ("internet service", "tenure", "payment method") if name in used_features
    ]
    shared_text = "all" if len(shared_features) == 3 else format_list(shared_features)
    tenure_thresholds = {
        f"{condition.threshold:g}"
        for leaf in distilled.tree.get_leaves()
        for condition in leaf.conditions
        if condition.column.feature == "tenure"
    }
    threshold_sentence = ""
    if tenure_thresholds:
        sorted_thresholds = sorted(tenure_thresholds, key=float)
        threshold_sentence = f" It cuts tenure at {format_list(sorted_thresholds)} months."
    show.text(
        """The order of these segments is no discovery about Telco. The generator rewards fibre,
        short tenure and electronic checks, in the paper and in this book.""",
        f"""We letter the segments of our own tree. It uses {format_list(used_features)}. Of the
        paper's three features (internet service, tenure and payment method), it uses
        {shared_text}.{threshold_sentence}""",
    )
show.figure(
    plot_rule_tree(distilled.tree, segments),
    "rule_tree",
    f"The rules contact {targeted_segment_count} of {format_count(len(segments), 'segment')}",
    f"""The tree of {format_model(model)}, whose features are: {format_list(used_features)}. Where
    most of a segment is in the target set, it is filled in blue, and the rules contact all of
    it.""",
    alt=f"A tree that sorts the test customers into {format_count(len(segments), 'segment')}.",
)
show.table(
    segments,
    "segments_as_published" if has_published_results else "segments",
    "The tree's segments, by falling observed uplift.",
    ["segment", "rule", *TABLE_5_COLUMNS],
)
margin = 1.96 * segments["observed_uplift_se"]
is_significant = segments["observed_uplift"] - margin > break_even
significant_segments = segments["segment"][is_significant]
show.figure(
    plot_segment_uplifts(segments, break_even),
    "segment_uplift",
    f"The uplift is clearly above break-even in segment {format_list(significant_segments)}"
    if len(significant_segments)
    else "No segment's uplift is clearly above break-even",
    f"""The intervals reach up to {format_points(margin.max())} either side, and a segment with
    under five customers in an arm gets none. A test set describes a
    target set far better than it can prove that a segment responds.""",
    alt="For each segment, its observed uplift with an interval, and a line at break-even.",
)

# %% [markdown]
# ## Are the rules the target set?
#
# Suppose that the firm contacts every segment in which most customers were targeted. That is a
# second target set, with a size and a revenue of its own.

# %%
rule_targets = tree.predict(X.to_numpy())
model_targets = customers["targeted"].to_numpy()
print(f"The rules target {rule_targets.sum():,} and the model {model_targets.sum():,}")
print(f"They agree on {(rule_targets == model_targets).mean():.1%} of customers")
print(f"Contacting nobody would agree on {1 - model_targets.mean():.1%}")

# %% [markdown]
# Judge the rules against that last line, and not against zero. Judge them, too, on customers to
# whom the tree was not fitted. The table does so for every model's target set in this run.

# %%
same_run = results[results["seed"] == representative["seed"]]
fidelity_by_model = {
    row["model"]: distil_run(study, row, features, settings.rule_depth, prices).fidelity
    for _, row in same_run.iterrows()
}
fidelity = pd.DataFrame(table.loc["validation"] for table in fidelity_by_model.values())
fidelity = fidelity.set_axis(pd.Index(list(fidelity_by_model), name="model"))
show.table(
    fidelity,
    "fidelity",
    "Each model's target set beside its rules' target set, on the validation customers.",
    ["model", "model_n", "rules_n", "jaccard", "model_ir", "rules_ir"],
)
model_fidelity = fidelity.loc[model]
show.text(
    f"""For {format_model(model)}, the two target sets have a Jaccard of
    {format_number(model_fidelity["jaccard"], ".2f")}. The rules earn
    {format_money(model_fidelity["rules_ir"])}, and the model
    {format_money(model_fidelity["model_ir"])}."""
)
if has_published_results:
    corrected_study = compute.study(settings)
    corrected_run = find_representative_run(corrected_study.runs)
    corrected_rules = distil_run(
        corrected_study, corrected_run, features, settings.rule_depth, prices
    )
    used_features = sorted(
        name.replace("_", " ") for name in corrected_rules.tree.get_used_features()
    )
    show.text(
        "## Results under the corrected specification",
        f"""The algorithm is the same, but the target set may be another model's. With the
        corrections, the most frequent winner is {format_model(corrected_run["model"])}, and the
        features in its rules are: {format_list(used_features)}.""",
    )
    show.table(
        corrected_rules.segments,
        "segments",
        f"The segments of seed {corrected_run['seed']}, by falling observed uplift.",
        ["segment", "rule", *TABLE_5_COLUMNS],
        fold="The corrected segments",
    )

# %%
if not settings.data:
    show.text(
        """Chapter 8 tests the paper's segment (<a
        href="08_findings.html#figure-forest-segment">claim 5</a>), and whether <a
        href="08_findings.html#table-rules-stability">a new pilot would give the same rules</a>."""
    )

# %% [markdown]
# ## Takeaways
#
# - A surrogate tree explains a target set. It does not estimate effects.
# - Rules make a target set of their own. Report its size and its profit, not only its agreement
#   with the model.
# - Segments describe the data on which they were found, simulated or not.
#
# ## Exercises
#
# **Exercise 1.** Do deeper trees imitate the target set better? Grow depths 1 to 4, and find the
# Jaccard between the rules' target set and the model's.

# %% tags=["solution"]
jaccard = {}
for depth in range(1, 5):
    surrogate = DecisionTreeClassifier(max_depth=depth, **tree_options)
    surrogate_targets = surrogate.fit(X.to_numpy(), model_targets).predict(X.to_numpy())
    intersection = surrogate_targets & model_targets
    union = surrogate_targets | model_targets
    jaccard[depth] = intersection.sum() / union.sum()
    print(f"Depth {depth}: {surrogate.get_n_leaves()} leaves, Jaccard {jaccard[depth]:.2f}")

# %% tags=["solution"]
show.text(
    f"The best Jaccard is first reached at depth {max(jaccard, key=jaccard.get)}."
    if any(jaccard.values())
    else "No depth helps here.",
    """A tree in which no segment is mostly targeted contacts nobody, and scores 0. These are
    in-sample values, which favour deeper trees.""",
)

# %% [markdown]
# **Exercise 2.** Suppose that retention is near 70%, in two equal arms. How many customers does a
# segment need for its uplift to be known within 5 points, at 95% confidence? How many segments have
# that many?

# %% tags=["solution"]
required_size = 2 * 0.7 * 0.3 / 0.5 * (1.96 / 0.05) ** 2
large_segment_count = (leaves["n"] >= required_size).sum()
print(f"About {required_size:,.0f} customers: {large_segment_count} of {len(leaves)} segments")

# %% [markdown] tags=["solution"]
# Each arm has $n/2$ customers, so the variance of the difference is
# $2 \times 0.7 \times 0.3 / (n/2)$. That asks for about 1,300 customers. In a smaller segment, a
# difference of 5 points could well be noise.
