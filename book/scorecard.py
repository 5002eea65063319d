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
# # Scorecard
#
# Every number in the papers' tables stands here beside ours, from the
# {term}`reconstructed specification`. No code by the authors was found, so this is a reproduction
# from the text, and **that specification was itself [chosen by its fit](choices.ipynb)**. A match
# shows that a specification exists which gives the number. A difference does not show that the
# paper is wrong.

# %% tags=["parameters", "telco"] results=["scorecard"]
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
mc_runs = 1000
radii = [0.0, 1.0, 1.125, 1.25, 1.375, 1.5, 1.75, 2.0]
min_leaf_size = 4800
add_split_axis = "feature"
workers = 0

# %% tags=["setup"]
from steadylift import Settings
from steadylift.book import (
    compute,
    compute_mean_errors,
    count_verdicts,
    format_scorecard,
    select_headline_numbers,
    show,
)
from steadylift.book.figures import plot_published_against_reproduced
from steadylift.formatting import format_list, format_number
from steadylift.io import DOWNLOAD_INSTRUCTIONS

settings = Settings.from_notebook(globals())

# %%
scorecard = compute.scorecard(settings)
show.save(scorecard, "scorecard")
changed_parameters = settings.list_deviations()
verdict_counts = scorecard["verdict"].value_counts()
result_counts = verdict_counts.reindex(["matches", "too noisy to tell", "differs"], fill_value=0)
show.text(
    f"""**These are not the papers' parameters, so no verdict is given.** This build changes
    {format_list(f"`{name}`" for name in changed_parameters)}. Our numbers are listed beside the
    published ones."""
    if changed_parameters
    else "",
    f"**Hillstrom's file was not available, so paper 2 is not run.** {DOWNLOAD_INSTRUCTIONS}"
    if "not run" in verdict_counts
    else "",
)
show.figure(
    plot_published_against_reproduced(scorecard),
    "scorecard",
    "Our numbers against the published ones, with no verdict"
    if changed_parameters
    else f"""Of {result_counts.sum()} results, {result_counts["matches"]} match,
    {result_counts["differs"]} differ, and {result_counts["too noisy to tell"]} are too noisy to
    tell""",
    "The main quantities. A perfect reproduction would lie on the diagonals.",
    alt="Six scatter plots of our number against the published one, each with its diagonal.",
)

# %% [markdown]
# ## The numbers that the arguments rest on

# %%
TEXT_FORMATS = dict.fromkeys(["published", "ours", "spread"], str)
ARGUMENTS = {
    "Paper 1": "Model 4 earns most, Models 5 and 6 are more stable, and the proxy reverses it all",
    "Paper 2": "add split fails less often and less badly than classic, for a little uplift",
}
for paper, argument in ARGUMENTS.items():
    rows = format_scorecard(select_headline_numbers(scorecard, paper))
    name = "headlines_" + paper.lower().replace(" ", "_")
    show.table(
        rows.drop(columns="spread"),
        name,
        f"**{paper}** argues that {argument}.",
        formats=TEXT_FORMATS,
    )
errors = compute_mean_errors(scorecard)
show.save(errors, "distances")
show.table(
    errors.map(lambda error: format_number(error, ",.0f" if error > 5 else ".3f")),
    "distances_rounded",
    "Mean absolute error against the published values, over the models or the radii and methods.",
    formats=dict.fromkeys(errors, str),
)

# %% [markdown]
# ## Explanations
#
# | Published result | Explanation |
# |:--|:--|
# | Model 1's revenue in the proxy regime | It matches only if a 0/0 is set to 0. See [chapter 4](04_selection.ipynb). |
# | Model 4's revenue and win share | They depend on details that the paper does not state, which [chapter 8](08_findings.ipynb) adds one at a time. |
# | The stability of Models 5 and 6 (Y-Star) | It needs those models to see fewer features. See [chapter 5](05_stability.ipynb). |
# | Model 2's revenue, and Model 4's stability | They depend on the unpublished generator. See [what we tried](choices.ipynb). |
# | Paper 2's failure counts | They need errors that are centred anywhere in the features' bounding box. See [chapter 7](07_leaf_selection.ipynb). |
#
# ## The rule
#
# The tolerances say how near a reader would want a number to be, and take no account of its noise.
#
# | Quantity | A match is within |
# |:--|:--|
# | Revenue | 10% |
# | Qini, Uplift@10, a segment's uplift | 0.02 |
# | Jaccard, win share, target rate | 0.05 |
# | Agreement, fraction | 0.01 |
# | Paper 2's uplifts | 10%, or 0.0005 |
# | Paper 2's failures | 10%, or 5 in 1,000 |
#
# The first verdict that applies is given. Only the last three count as results.
#
# 1. **Not run**: the number needs Hillstrom's file, and the build did not have it.
# 2. **Not compared**: a parameter differs from one that the papers state.
# 3. **Fitted**: it was used to set the generator or to choose paper 2's split.
# 4. **Input**: it describes the data, or is true by definition.
# 5. **Repeat**: it follows from other numbers, as successes follow from failures.
# 6. **Zero**: both are zero, or nearly, which most specifications would give.
# 7. **Matches**: ours is within the tolerance.
# 8. **Too noisy to tell**: it is not, but two runs of the same experiment could differ by as much.
#    That is two standard errors of their difference, or $2\sqrt2$ *spreads*. The spread is our
#    standard error, or for Table 5, which is of one run, the standard deviation over runs.
# 9. **Differs**: anything else, an undefined value included.

# %%
show.table(
    count_verdicts(scorecard),
    "scorecard_tally",
    "How many of each table's numbers got each verdict.",
)
panel_b_match_count = scorecard[scorecard["group"] == "proxy"]["verdict"].eq("matches").sum()
show.text(
    f"""Of the matches, {panel_b_match_count} are in Panel B, by which the specification of paper 1
    was chosen, and paper 2's rest on a distribution of errors that was chosen likewise. They are
    weaker evidence than a prediction would be."""
    if not changed_parameters
    else ""
)

# %% [markdown]
# ## Every number
#
# [The page of choices](choices.ipynb) says what we tried on those that differ.

# %%
for source, rows in scorecard.groupby("source", sort=False):
    show.table(
        format_scorecard(rows),
        "scorecard_" + source.lower().replace(",", "").replace(" ", "_"),
        f"Each number of {source.replace('Paper', 'paper')}.",
        formats=TEXT_FORMATS,
        fold=f"{source}: {len(rows)} numbers",
    )
