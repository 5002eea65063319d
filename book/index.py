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
# # Steadylift
#
# **Uplift modelling for customer retention: a replication of [two papers](bibliography.md), and a
# guide to using their methods.**

# %% tags=["parameters"] results=["findings", "main_regime", "scorecard", "sensitivity", "study"]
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
mc_runs = 1000
radii = [0.0, 1.0, 1.125, 1.25, 1.375, 1.5, 1.75, 2.0]
min_leaf_size = 4800
n_trees = 6
radius_unit = "all_customers"
add_split_axis = "feature"
purchase_value = 35.0
email_cost = 0.1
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
from functools import partial

from steadylift import Settings
from steadylift.book import (
    compute,
    describe_departures,
    describe_regularisation,
    describe_trial,
    format_abstract,
    show,
    tabulate_claims,
    tabulate_paper_locations,
)
from steadylift.book.figures import plot_forest
from steadylift.formatting import format_model, format_money, format_number, format_percent
from steadylift.papers import REPRODUCTION

settings = Settings.from_notebook(globals())

# %%
if settings.data:
    panel = compute.study(settings).summary(compute.main_regime(settings))
    revenue = panel["mean_ir"].drop(1).fillna(-float("inf"))
    jaccard = panel["target_jaccard"]
    best_model = revenue.idxmax()
    most_stable = jaccard.drop(1).idxmax()
    margin = 1.96 * panel.loc[best_model, "mean_ir_se"]
    uncertainty = (
        f"± {format_money(margin)} at 95% confidence" if margin > 0 else "too few for an interval"
    )
    show.text(
        "## Abstract",
        describe_trial(settings).replace("This page", "This book"),
        f"""At a value of {settings.value:,g} and a cost of {settings.cost:,g}, the uplift model
        with the highest revenue is {format_model(best_model)}. It earns
        {format_money(revenue[best_model])} on a held-out fifth of the customers ({uncertainty}).
        Its target set is capped at {format_percent(max(settings.fractions))} of customers, so
        contacting everyone may earn more: [chapter 4](04_selection.ipynb) makes that comparison.
        The Jaccard index of its target sets between runs, which is 1 if they are identical, is
        {format_number(jaccard[best_model], ".2f")}. The most stable uplift model is
        {format_model(most_stable)}, with {format_number(jaccard[most_stable], ".2f")}.""",
        """[Chapter 1](01_data.ipynb) describes the file, and chapters [3](03_models.ipynb) to
        [7](07_leaf_selection.ipynb) run both papers' methods on it. [Chapter
        11](11_meta_learners.ipynb) evaluates newer ones. Chapters 2, 8, 9 and 12 and the scorecard
        need paper 1's own data, and are omitted.""",
    )
else:
    tests = compute.findings(settings).tests
    scorecard = compute.scorecard(settings)
    sensitivity = compute.sensitivity(settings)
    regularisation = describe_regularisation(sensitivity, settings.cost, is_brief=True)
    abstract = format_abstract(tests, scorecard, regularisation)
    has_profit = sensitivity.revenues[compute.REFERENCE_VARIANT, settings.cost].mean().max() > 0
    show.text(
        "## Abstract",
        describe_departures(settings),
        "" if has_profit else "At these prices every model loses money, so we compare losses.",
        *abstract,
    )
    scenario_tests = tests[tests["case"] != REPRODUCTION]
    differences = {
        "Minus the traditional model": scenario_tests.query("test == 'beats_traditional'"),
        "Minus a churn-risk model": scenario_tests.query("test == 'beats_risk'"),
    }
    show.figure(
        partial(
            plot_forest, differences, "Difference in true revenue, in the currency of the prices"
        ),
        "key_result",
        "What uplift models gain depends on what they are compared with, and on the scenario",
        """The mean revenue of four uplift models minus that of another model, with 95% intervals.
        The traditional model is paper 1's, and targets likely stayers. A churn-risk model targets
        likely leavers. In the first two scenarios, contact helps most those at most risk. In the
        other three, that link is weakened, removed and reversed.""",
        alt="Two forest plots of a difference in revenue, with a row for each simulated scenario.",
    )
    show.text(
        "## The papers' claims",
        """*Replication* tests a claim on our reconstruction of the authors' experiment.
        *Robustness* tests it with corrected methods, in several cases: simulated scenarios for
        paper 1, and for paper 2, several ways in which the effect may later change. A campaign
        *fails* if its mean uplift is negative. [Chapter 8](08_findings.ipynb) has the evidence, and
        [the scorecard](scorecard.ipynb) lists every published number beside ours.""",
    )
    show.table(
        tabulate_claims(tests),
        "claims",
        """A case is undecided if its 95% interval includes zero. Add split, paper 2's method,
        contacts two distant halves of the two best segments.""",
    )

# %% [markdown]
# ## How to read this book
#
# 1. **New to uplift?** Start with [the primer](primer.ipynb), which needs only regression and
#    confidence intervals. [The glossary](glossary.md) defines the main terms and symbols.
# 2. **To learn the papers' methods,** read chapters [1](01_data.ipynb) to
#    [7](07_leaf_selection.ipynb). Each works an example by hand.
# 3. **To run a campaign,** read [chapter 10](10_your_campaign.ipynb), which takes a pilot to a
#    decision.
# 4. **For today's methods,** read chapters [9](09_steadier_policies.ipynb) and
#    [11](11_meta_learners.ipynb).
# 5. **To change the assumptions,** start with [the sensitivity analysis](12_sensitivity.ipynb).
#    [The manual](manual.md) shows how to rebuild the book for your prices, trial or learner.

# %%
if settings.data:
    show.text(
        """Chapters 9 and 12 are omitted from this build. To read them, build the book without
        `data`."""
    )
else:
    show.text("## Where to find the papers' tables and figures")
    show.table(
        tabulate_paper_locations(),
        "contents",
        "Each is shown beside the published values.",
        markdown=["item"],
    )
