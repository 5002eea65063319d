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
# # Diversified leaf selection
#
# Suppose that the estimates were right, and then something changed: a competitor's offer, say, that
# turns one kind of customer against being contacted. A campaign aimed at a single segment could
# fail as a whole. Paper 2 {cite:p}`oechsle2022` asks whether spreading it over distant segments is
# worth the uplift given up. This chapter applies one such {term}`local error` by hand, and then
# runs the paper's simulation.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - How a local error is modelled, and why it hurts a concentrated campaign most.
# - Six ways to choose a campaign from the leaves of a tree.
# - How much a simulation's result can hang on one unstated detail.

# %% tags=["parameters"] results=["leaf_customers", "leaf_study", "reconstructed_leaf_study"]
seed = 0
mc_runs = 1000
radii = [0.0, 1.0, 1.125, 1.25, 1.375, 1.5, 1.75, 2.0]
min_leaf_size = 4800
n_trees = 6
radius_unit = "all_customers"
error_centre = "customer"
error_distance = "customer"
add_split_axis = "feature"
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
workers = 0

# %% tags=["setup"]
from steadylift import Settings
from steadylift.book import compute, describe_departures, describe_trial, get_published_table, show
from steadylift.book.figures import plot_failure_rates, plot_leaves_and_error, plot_uplift_boxes
from steadylift.formatting import (
    describe_comparison,
    format_count,
    format_method_name,
    format_number,
    format_percent,
)
from steadylift.io import DOWNLOAD_INSTRUCTIONS
from steadylift.papers import average_over_radii

settings = Settings.from_notebook(globals())

# %%
reconstructed = compute.reconstructed_leaf_study(settings)
corrected = compute.leaf_study(settings)
# Without the real file, every caption and every saved table says so.
caption_prefix = "" if corrected.real else "**Simulated customers, not Hillstrom's.** "
alt_prefix = caption_prefix.replace("*", "")
table_prefix = "" if corrected.real else "simulated_"
has_published_results = reconstructed is not None and reconstructed.real
show.text(
    describe_trial(settings),
    ""
    if corrected.real
    else f"""**Hillstrom's file was not available, so this page teaches the method on simulated
    customers.** No number on it says anything about his trial, and the paper's claims are not
    run. {DOWNLOAD_INSTRUCTIONS}""",
    """The paper uses Kevin Hillstrom's [trial of 2008](bibliography.md), in which a shop e-mailed a
    random two thirds of its customers. It treats a purchase in the next two weeks as retention. The
    features are the months since the last purchase (recency), last year's spending (history),
    whether the customer bought men's or women's goods, whether they are new (newbie), where they
    live, and how they shop."""
    if reconstructed
    else "",
)

# %% [markdown]
# ## A tiny example
#
# An error has a centre and a radius $R$. A customer at a distance $r \le R$ from the centre has
# their uplift $\Delta$ changed to
#
# $$\Delta' = \Delta \left(1 - 2 \cos \frac{\pi r}{2R}\right) , \tag{1}$$
#
# and customers beyond the radius are untouched. With $R = 3$, what happens at distances of 0, 2, 3
# and 5?

# %%
import numpy as np
import pandas as pd


def compute_error_factor(distance, radius):
    return np.where(distance <= radius, 1 - 2 * np.cos(np.pi * distance / (2 * radius)), 1)


factors = compute_error_factor(np.array([0, 2, 3, 5]), radius=3)
print(*(f"{factor:z.2f}" for factor in factors))

# %% [markdown]
# At the centre the uplift is reversed, and two thirds of the way out it is wiped out. Now take two
# distant leaves with uplifts of 0.010 and 0.008, and an error that reverses one of them.
# Everything on the first leaf can end at $-0.010$. Half on each can end no lower than $-0.001$.
#
# ## One tree and one error, by hand
#
# The paper fits a tree to the outcome on 80% of the customers, without the arm. `study` holds the
# package's results, which we use for now only to take the same 80%.

# %%
from sklearn.tree import DecisionTreeClassifier

from steadylift.sampling import draw_uniform, split_train_test

study = compute.reconstructed_leaf_study(settings) or compute.leaf_study(settings)
trial = compute.leaf_customers(settings)
X = trial.features.to_numpy(dtype=float)
min_samples_leaf = compute.leaf_size(settings, trial)
train, _ = split_train_test(trial.keys, study.split, "tree")
tree = DecisionTreeClassifier(min_samples_leaf=min_samples_leaf, random_state=study.split)
leaf = pd.Series(tree.fit(X[train], trial.outcome[train]).apply(X), name="leaf")

# %% [markdown]
# A leaf's uplift is the rate among its treated customers minus the rate among its controls:
#
# $$\Delta_i = \hat p_{i,1} - \hat p_{i,0} . \tag{2}$$

# %%
rates = pd.Series(trial.outcome).groupby([leaf, trial.treatment]).mean().unstack()
uplift = (rates[True] - rates[False]).sort_values(ascending=False, kind="stable")
print(uplift.round(4).tolist())

# %% [markdown]
# These are noisy estimates, but the simulation takes them for the truth. The *classic* campaign
# contacts all of the best leaf (eq. 3). *Best 2* contacts a random half of the two best.

# %%
draws_by_leaf = pd.Series(draw_uniform(trial.keys, settings.seed, "ties")).groupby(leaf)
in_random_half = draws_by_leaf.rank() - 1 < draws_by_leaf.transform("size") / 2
campaigns = {
    "classic": leaf == uplift.index[0],
    "best_2": leaf.isin(uplift.index[:2]) & in_random_half,
}

# %% [markdown]
# Distances are between standardised features. A radius of 1 is the customers' mean distance from
# the best leaf's centre. We centre the error there, and apply equation 1 to each customer.

# %%
from sklearn.preprocessing import StandardScaler

points = StandardScaler().fit_transform(X)
centre = points[campaigns["classic"]].mean(axis=0)
radius_scale = np.linalg.norm(points - centre, axis=1).mean()


def apply_error(centre, radius):
    distance = np.linalg.norm(points - centre, axis=1)
    perturbed_uplift = leaf.map(uplift) * compute_error_factor(distance, radius)
    return pd.Series({name: perturbed_uplift[mask].mean() for name, mask in campaigns.items()})


uplift_under_error = apply_error(centre, radius=radius_scale)
print(uplift_under_error.round(4).to_dict())
package_uplift = study.apply_error(centre, radius_scale)[:2]
print("Same as the package:", np.allclose(uplift_under_error, package_uplift, atol=1e-5))

# %%
comparison = describe_comparison(*uplift_under_error, "above", "below", "level with")
show.text(
    f"""With no error, classic's mean uplift is {format_number(uplift.iloc[0], ".4f")}. Under this
    one it is {format_number(uplift_under_error["classic"], ".4f")}, which is {comparison} best 2's.
    A campaign *fails* when its mean uplift is below zero: it did more harm than good."""
)

# %% [markdown]
# ## Six campaigns
#
# Each contacts about one leaf's worth of customers. Besides classic and best 2, there are four.
#
# - **Best 3** takes a random third of the three best leaves.
# - **Max dist** takes half of the best leaf, $b$, and half of the farthest leaf that has a positive
#   uplift.
# - **Tradeoff** takes half of the best leaf, and half of the leaf that gives up least uplift for
#   its distance $d_{bi}$. The paper prints a minimum, but the leaf that attains it is meant:
#
# $$t = \operatorname*{arg\,min}_{i \ne b} \frac{\Delta_b - \Delta_i}{d_{bi}} . \tag{4}$$
#
# - **Add split** cuts each of the two best leaves in half, and takes the two halves that lie
#   farthest apart.

# %%
leaves = study.leaf_table.query("seed == @settings.seed").drop(columns="seed")
positive_leaf_count = (leaves["leaf_uplift"] > 0).sum()
uplift_difference = leaves["leaf_uplift"].iloc[0] - leaves["leaf_uplift"].iloc[1]
show.table(
    leaves.rename(columns={"conversions": "stayed"}),
    f"{table_prefix}leaves",
    f"""{caption_prefix}The leaves, from the best down. Each has at least {min_samples_leaf:,}
    training customers. Distance is between the leaves' centres.""",
)
show.text(
    f"""The tree has {len(leaves)} leaves, of which {positive_leaf_count} have a positive uplift.
    The best leads the second by {format_number(uplift_difference, ".4f")}, and that difference has
    a standard error of {format_number(np.hypot(*leaves["leaf_uplift_se"].iloc[:2]), ".4f")}. The
    best of several noisy estimates is usually too high.""",
    """The methods use up to three leaves whatever their uplift, so some of these campaigns
    contact customers who do not respond."""
    if positive_leaf_count < 3
    else "",
    """The paper does not give its split. We chose this one among a thousand, before any
    simulation, because its tree has the paper's number of positive leaves and the nearest sizes."""
    if has_published_results
    else "",
)
unit_name = "all_customers" if reconstructed else settings.radius_unit
positive_radii = [radius for radius in settings.radii if radius > 0]
plotted_radius = positive_radii[len(positive_radii) // 2]
absolute_radius = plotted_radius * study.units[unit_name]
plotted_uplift = study.apply_error(centre, absolute_radius)
comparison = describe_comparison(
    plotted_uplift["add_split"], plotted_uplift["classic"], "above", "below", "level with"
)
show.figure(
    plot_leaves_and_error(study, absolute_radius),
    "leaves",
    f"Under an error at the best leaf's centre, add split's uplift is {comparison} classic's",
    f"""{caption_prefix}Above: the best leaves, and what sets them apart. Below: a sample of
    customers, with those of two campaigns in colour, and each campaign's mean uplift. An error of
    radius {plotted_radius:g} reaches everyone left of the dashed line.""",
    alt=f"""{alt_prefix}A heatmap of the leaves' centres, above two scatter plots of
    the customers of classic and add split, coloured by how an error changes their uplift.""",
)

# %% [markdown]
# ## The simulation
#
# Each run places one error at random, and records every campaign's mean uplift, as `apply_error`
# did.

# %%
ERROR_CENTRE_DESCRIPTIONS = {
    "customer": "on a random customer",
    "best_leaf": "on a random customer of the best leaf",
    "box": """anywhere in the *box*: each feature is drawn evenly between its smallest and largest
    value, so that many errors fall where there are no customers""",
}


def format_citation(item):
    return f"**Paper 2, {item}.** " if has_published_results else caption_prefix


def summarise_first_tree(leaf_study, unit):
    """Return the first tree's results by radius, and their means over the radii."""
    results = leaf_study.results.query("unit == @unit and seed == @settings.seed")
    return results.drop(columns=["unit", "seed"]), average_over_radii(results, by=["method"])


def describe_failures(summary):
    classic, add_split = summary["failures"][["classic", "add_split"]]
    if 0 < abs(add_split - classic) < 0.03 * classic:
        phrase = "about as often as"
    else:
        phrase = describe_comparison(
            add_split, classic, "more often than", "less often than", "as often as"
        )
    counts = f"{add_split:.1f} times in {settings.mc_runs:,} against {classic:.1f}"
    return f"add split fails {phrase} classic: {counts}"


def show_corrected_tables(fold):
    results, summary = summarise_first_tree(corrected, settings.radius_unit)
    show.table(summary, f"{table_prefix}leaf_summary", caption_prefix + SUMMARY_CAPTION, fold=fold)
    name = "leaf_selection" if corrected.real else "simulated_by_radius"
    show.table(
        results, name, caption_prefix + RESULTS_CAPTION, fold="The results, radius by radius"
    )


SUMMARY_CAPTION = f"""Means over the radii above zero. Failures are out of {settings.mc_runs:,}, and
the last column pools all failed runs."""
RESULTS_CAPTION = "Every radius and method. A dash means that there was no such run."
results, summary = summarise_first_tree(study, unit_name)
show.text(
    f"""There are {format_count(settings.mc_runs, "run")} at each of
    {format_count(len(settings.radii), "radius", "radii")}, with the error centred
    {ERROR_CENTRE_DESCRIPTIONS["box" if reconstructed else settings.error_centre]}.""",
    """The paper does not say where errors are centred. Of the three distributions that we tried,
    this one comes nearest to its counts, so it is our **reconstructed specification**."""
    if has_published_results
    else "",
    describe_departures(settings, "mc_runs", "radii", "min_leaf_size")
    if has_published_results
    else "",
)
show.figure(
    plot_uplift_boxes(study, unit_name),
    "uplift_boxes",
    f"On this tree {describe_failures(summary)}",
    f"""{format_citation("Figure 1")}Mean uplift over the runs, by method and radius. Bars hold the
    middle half, whiskers reach the extremes, and a run left of the dashed line failed.""",
    alt=f"{alt_prefix}Box plots of six methods' mean uplift, a panel for each radius.",
)
if has_published_results:
    table_1 = get_published_table("Paper 2, Table 1").droplevel("group").rename_axis("method")
    table_2 = get_published_table("Paper 2, Table 2").rename(index=float, level="group")
    results = results.set_index(["radius", "method"])
    show.beside(
        summary,
        table_1,
        "leaf_summary_as_published",
        format_citation("Table 1") + SUMMARY_CAPTION,
        list(summary),
    )
    show.beside(
        results,
        table_2.rename_axis(results.index.names),
        "leaf_selection_as_published",
        format_citation("Table 2") + RESULTS_CAPTION,
        list(results),
        fold="Paper 2, Table 2: the reconstructed results, radius by radius",
    )
if reconstructed:
    _, corrected_summary = summarise_first_tree(corrected, settings.radius_unit)
    failures = corrected_summary["failures"].drop("add_split")
    show.text(
        "## Results under the corrected specification",
        f"""An error that reaches no customer is no test. So we centre each error
        {ERROR_CENTRE_DESCRIPTIONS[settings.error_centre]}, and take the book's own seed for the
        tree. Then {describe_failures(corrected_summary)}. Of the other four ways to spread a
        campaign, {(failures > failures["classic"]).sum()} fail more often than classic.""",
    )
show_corrected_tables(fold="The corrected means" if reconstructed else None)

# %% [markdown]
# ## Other trees, and another unit
#
# The paper's unit of radius is the mean distance "per customer" to the best leaf's centre. That
# could mean all customers, or the best leaf's own. The paper also uses a single tree, and another
# split of the data grows a different one. We try both units on several trees.

# %%
tree_means = average_over_radii(corrected.results, by=["unit", "seed", "method"])
by_tree = tree_means["failures"].unstack(sort=False)
fewer_failure_counts = (by_tree["add_split"] < by_tree["classic"]).groupby("unit").sum()
more_failure_counts = (by_tree["add_split"] > by_tree["classic"]).groupby("unit").sum()
max_radius = max(settings.radii)
tree_count_text = format_count(settings.n_trees, "tree")
classic_results = corrected.results.query("radius == @max_radius and method == 'classic'")
failure_rate = classic_results.groupby("unit")["failures"].mean() / settings.mc_runs
show.figure(
    plot_failure_rates(corrected),
    "failure_rates",
    f"""On average over {tree_count_text}, classic fails in
    {format_percent(failure_rate["all_customers"])} of runs at a radius of {max_radius:g} with one
    unit, and in {format_percent(failure_rate["best_leaf"])} with the other""",
    f"""{caption_prefix}Failures under the two interpretations of the unit. Each panel has its own
    vertical scale.""",
    alt=f"{alt_prefix}Two line charts of each method's failure rate by radius.",
)
show.text(
    f"""Counting even the smallest lead, with the unit from all customers add split fails less often
    than classic on {fewer_failure_counts["all_customers"]} of {tree_count_text}, and more often on
    {more_failure_counts["all_customers"]}. With the unit from the best leaf, those counts are
    {fewer_failure_counts["best_leaf"]} and {more_failure_counts["best_leaf"]}."""
)
show.table(
    by_tree.sort_index().rename(columns=format_method_name),
    f"{table_prefix}leaf_failures_by_tree",
    f"{caption_prefix}Failures out of {settings.mc_runs:,}, averaged over the radii above zero.",
    formats={format_method_name(method): "{:.1f}".format for method in by_tree},
    fold="Each unit and tree",
)

# %%
if not settings.data:
    show.text(
        """Chapter 8 gives the verdict on <a href="08_findings.html#table-evidence-add-split">add
        split</a>."""
    )

# %% [markdown]
# ## Takeaways
#
# - Spreading a campaign gives up uplift when there is no error. Whether it reduces failures depends
#   on the tree and on the errors.
# - It helps only against errors that are small beside the distance between the chosen customers. A
#   wide enough error covers them all.
# - The number of failures is a property of the simulated errors. It is no forecast of how often
#   real campaigns fail.
#
# ## Exercises
#
# **Exercise 1.** How much mean uplift does diversification cost? With no error, find how much of
# classic's mean uplift best 2 gives up. Would add split give up more?

# %% tags=["solution"]
classic = leaf.map(uplift)[campaigns["classic"]].mean()
best_2 = leaf.map(uplift)[campaigns["best_2"]].mean()
print(f"Classic {classic:.4f}, best 2 {best_2:.4f}: a premium of {classic - best_2:.4f}")

# %% [markdown] tags=["solution"]
# The premium is the difference between the two best leaves, times the second's share of the
# campaign. Add split pays the same, since it takes half of the same two leaves. They differ only in
# *which* half.

# %% [markdown]
# **Exercise 2.** Counting failures ignores how bad they are. Centre errors of radius 1.5 on 40
# random customers. Which of the two campaigns has the milder worst run?

# %% tags=["solution"]
error_centres = np.random.default_rng(0).choice(points, 40)
error_results = pd.DataFrame([apply_error(point, 1.5 * radius_scale) for point in error_centres])
worst_uplift = error_results.min()
print(worst_uplift.round(4).to_dict())

# %% tags=["solution"]
show.text(
    f"""{format_method_name(worst_uplift.idxmax())} has the milder worst run. A method can fail
    often and mildly, or seldom and badly. Which is worse depends on what a failure costs the
    firm."""
)
