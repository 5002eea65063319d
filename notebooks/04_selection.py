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
# # Policy selection by incremental revenue
#
# How many customers should be contacted, by which model, and what will it earn? This chapter works
# paper 1's Algorithm 1 by hand for one model in one run, and then runs it for all. *Revenue* is the
# paper's word for a profit, net of the cost of contact. Money is in whatever currency `value` and
# `cost` are given in.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - How a target set is valued with the truth known, and without it.
# - How validation customers choose a target set's size and a winning model.
# - How a 0/0 can pass for a large profit.

# %% tags=["parameters"] results=["experiment", "main_regime", "reconstructed_study", "runs", "study"]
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
from steadylift.book.figures import plot_fraction_choice, plot_revenue_over_runs, plot_win_shares
from steadylift.formatting import (
    describe_comparison,
    format_count,
    format_integer,
    format_list,
    format_model,
    format_models,
    format_money,
    format_percent,
    format_points,
)
from steadylift.papers import compute_revenue_by_fraction, observed_uplift
from steadylift.stats import Prices

settings = Settings.from_notebook(globals())

# %%
show.text(describe_trial(settings))

# %% [markdown]
# ## A tiny example
#
# A {term}`target set` is the set of customers to contact. Target sets of 10, 20 and 30 customers
# would earn 60, 98 and 100. The paper's rule keeps those within 95% of the best, and of those takes
# the one that earns most for each contact. If no target set pays, it takes the smallest loss. Which
# is it here?

# %%
import numpy as np
import pandas as pd


def choose_fraction(candidates):
    revenue = candidates["revenue"].fillna(-np.inf)  # A target set with no value comes last.
    if revenue.max() <= 0:
        return revenue.idxmax()
    near_best = candidates[revenue >= 0.95 * revenue.max()]
    return (near_best["revenue"] / near_best["contacts"]).idxmax()


choose_fraction(pd.DataFrame({"contacts": [10, 20, 30], "revenue": [60, 98, 100]}, ["A", "B", "C"]))

# %% [markdown]
# Set A earns most per contact, but it is not near the best. Set C spends half as much again as
# B, for almost nothing.
#
# ## One run, by hand
#
# We start from the scores of the {term}`corrected specification`, from [the last
# chapter](03_models.ipynb). A model and a fraction $f$ define a target set $A$: the
# $\lceil f n \rceil$ customers with the highest scores (eq. 3 and 4).

# %%
regime = compute.main_regime(settings)
run = compute.runs(settings)[regime][0]


def select_top(part, model, fraction):
    customers, scores = run.to_frames(part)
    ranking = scores[model].sort_values(ascending=False, kind="stable").index
    # Rounding keeps a floating-point error in the product from adding a customer.
    target_count = int(np.ceil(round(fraction * len(ranking), 9)))
    return customers.loc[ranking[:target_count]]


# %% [markdown]
# What does contact do for a target set? A firm must estimate it, from the retention $\hat\mu_t$ of
# the target set's two arms. This is inverse propensity weighting: each customer is weighted by one
# over the probability of their own arm. The {term}`propensity` is clipped, so that no weight is
# extreme:
#
# $$\tilde e_i = \operatorname{clip}(\hat e_i,\ 0.05,\ 0.95) , \tag{19}$$
#
# $$w_i^{(1)} = \frac{T_i}{\tilde e_i}, \quad w_i^{(0)} = \frac{1-T_i}{1-\tilde e_i} , \tag{18}$$
#
# $$\hat\mu_t = \frac{\sum_{i \in A} w_i^{(t)} Y_i}{\sum_{i \in A} w_i^{(t)}} . \tag{17}$$


# %%
def estimate_uplift(targets):
    propensity = targets["propensity"].clip(0.05, 0.95)
    treated = targets["treatment"]
    weights = pd.DataFrame({1: treated / propensity, 0: ~treated / (1 - propensity)})
    retention = weights[targets["outcome"]].sum() / weights.sum()
    if settings.empty_arm == "zero":
        retention = retention.fillna(0)
    return retention[1] - retention[0]


print(f"Model 2's top 15%: {estimate_uplift(select_top('validation', 2, 0.15)):.3f}")

# %% [markdown]
# That is the estimated change in the probability of staying, for the mean customer in the target
# set. If the target set held nobody from one arm, equation 17 would be 0/0. The paper does not say
# what happens then.
#
# Each extra stayer is worth $V$, and each contact costs $C$. So the {term}`incremental revenue`
# (IR) is
#
# $$\widehat{\text{IR}} = V\, |A|\, (\hat\mu_1 - \hat\mu_0) - C\, |A| . \tag{16}$$
#
# In a simulation the true effects are known, and the paper uses them instead:
#
# $$\text{IR} = V \sum_{i \in A} \tau_i - C\, |A| . \tag{15}$$


# %%
def evaluate_targets(targets):
    uplift = targets["true_effect"].mean() if "true_effect" in targets else estimate_uplift(targets)
    revenue = len(targets) * (settings.value * uplift - settings.cost)
    return {"contacts": len(targets), "revenue": revenue}


candidates = pd.DataFrame(
    [evaluate_targets(select_top("validation", 2, fraction)) for fraction in settings.fractions],
    index=settings.fractions,
)
candidates.round()

# %% [markdown]
# These are Model 2's target sets among the *validation* customers, one for each fraction (eq. 14).
# The rule of the tiny example picks one (eq. 20), and we apply that fraction to the *test*
# customers, who had no part in the choice.

# %%
fraction = choose_fraction(candidates)
test_result = evaluate_targets(select_top("test", 2, fraction))
print(f"Contact {100 * fraction:g}%, or {test_result['contacts']:,} customers")
print(
    "Revenue:", "undefined" if np.isnan(test_result["revenue"]) else round(test_result["revenue"])
)

# %% [markdown]
# ## Every run
#
# Algorithm 1 does this for every model and seed. The uplift model with the highest *validation*
# revenue is the run's winner; Model 1 may not win. First, does the package agree with us?

# %%
study = compute.study(settings)
first_run = study.runs[(study.runs["regime"] == regime) & (study.runs["seed"] == run.seed)]
package_result = first_run.set_index("model").loc[2, ["target_fraction", "test_ir"]].astype(float)
is_close = np.allclose([fraction, test_result["revenue"]], package_result, equal_nan=True)
print("Same as the package:", is_close)

# %%
reconstructed = compute.reconstructed_study(settings)
displayed_study = reconstructed or study
for suffix, saved_study in {"": study, "_as_published": reconstructed}.items():
    if saved_study:
        show.save(saved_study.runs, f"runs{suffix}")
        show.save(saved_study.performance, f"performance{suffix}")

prices = Prices(settings.value, settings.cost)
by_fraction = pd.DataFrame(
    {
        model: compute_revenue_by_fraction(
            run.validation, model_index, settings.fractions, prices, settings.empty_arm
        )
        for model_index, model in enumerate(run.models)
    },
    index=settings.fractions,
)
show.text(
    f"""That was {settings.n_seeds} runs, with $V$ = {settings.value:,g}, $C$ = {settings.cost:,g},
    and target sets of {format_list(f"{100 * share:g}%" for share in settings.fractions)} of
    customers."""
)
show.figure(
    plot_fraction_choice(by_fraction, first_run.set_index("model")["target_fraction"]),
    "fraction_choice",
    f"""{format_models(first_run["model"][first_run["winner"]])} won the run that we worked by
    hand""",
    f"Each model's target sets in the run of seed {run.seed}. Rings mark the chosen fractions.",
    alt="A line of validation revenue against the share contacted for each model, with a ring.",
)

TABLE_3_COLUMNS = ["win_share", "mean_ir", "mean_qini", "uplift_at_10", "target_fraction"]
COLUMNS_WITH_SE = ["model", *TABLE_3_COLUMNS[:2], "mean_ir_se", *TABLE_3_COLUMNS[2:]]
summaries = {name: displayed_study.summary(name) for name in displayed_study.scores}
published_panels = {
    name: get_published_panel(name) for name in displayed_study.scores if reconstructed
}
panel = summaries[regime]
test_size = len(run.test.keys)
if reconstructed:
    show.text(
        "## Comparison with the paper: the semisynthetic regime",
        """This section and the next use our **reconstructed specification** of the paper, so
        Model 2 is not the one fitted above.""",
        describe_departures(settings, *PAPER_1_SETTINGS),
    )
    show.beside(
        panel,
        published_panels[regime],
        "panel_a_as_published",
        f"""**Paper 1, Table 3, Panel A.** The semisynthetic regime, reconstructed, as means over
        {settings.n_seeds} runs on {test_size:,} test customers. The generator was fitted to the
        revenues of Models 1, 3, 5 and 7.""",
        TABLE_3_COLUMNS,
    )
else:
    show.table(
        panel,
        "panel",
        f"""Means over {settings.n_seeds} runs, on {test_size:,} test customers. The runs share one
        trial, so the standard error is that of the trial, which more seeds would not remove. It is
        a dash where the target sets are too small to have one.""",
        COLUMNS_WITH_SE,
    )
revenue = panel["mean_ir"]
best_model = revenue.drop(1).fillna(-np.inf).idxmax()
capped_models = panel.index[np.isclose(panel["target_fraction"], max(settings.fractions))]
comparison = describe_comparison(*revenue[[best_model, 1]].round(), "above", "below", "level with")
show.text(
    f"""On average, {format_models(revenue.index[revenue > 0])} made money. The best uplift model is
    {format_model(best_model)}, with an incremental revenue of {format_money(revenue[best_model])},
    which is {comparison} the traditional model's {format_money(revenue[1])}.""",
    f"""In every run, {format_models(capped_models)} took the largest fraction on offer. For such a
    model the grid, and not the data, sets the size of the campaign."""
    if len(capped_models)
    else "",
    "The rule has no way to contact nobody, so it runs a campaign even when it expects a loss."
    if (displayed_study.runs["validation_ir"] < 0).any()
    else "",
)
if not reconstructed:
    pilot = compute.experiment(settings)
    profit_per_contact = (
        settings.value * observed_uplift(pilot.treatment, pilot.outcome) - settings.cost
    )
    significant_models = revenue.index[revenue > 1.96 * panel["mean_ir_se"]]
    best_fraction = panel.loc[best_model, "target_fraction"]
    show.text(
        f"""The revenue is more than 1.96 standard errors above zero for
        {format_models(significant_models)}."""
        if panel["mean_ir_se"].notna().any()
        else "The target sets are too small to tell whether any of this is more than luck.",
        f"""A random target set of the best model's size would earn
        {format_money(profit_per_contact * test_size * best_fraction)}, and contacting all the test
        customers {format_money(profit_per_contact * test_size)}. The best of several estimates is
        usually too high, so for a decision use [`plan`](10_your_campaign.ipynb).""",
    )
best_model_runs = displayed_study.runs.query("regime == @regime and model == @best_model")
is_profitable = best_model_runs["test_ir"] > 0
regime_suffix = " of the semisynthetic regime" if reconstructed else ""
show.figure(
    plot_revenue_over_runs(displayed_study.runs),
    "revenue",
    f"""The best uplift model made money in {is_profitable.sum()} of {len(is_profitable)}
    runs{regime_suffix}""",
    "Each dot is a run's test revenue, and each bar is a mean. Undefined values are not drawn.",
    alt="Strips of dots that show each model's test revenue over the runs.",
)
win_shares = panel["win_share"]
top_winners = win_shares.index[win_shares == win_shares.max()]
regime_prefix = "semisynthetic " if reconstructed else ""
citation = "**Paper 1, Figure 2.** " if reconstructed else ""
show.figure(
    plot_win_shares(summaries, published_panels),
    "wins",
    f"""The most wins went to {format_models(top_winners)}, with
    {format_percent(win_shares.max())} of the {regime_prefix}runs""",
    f"""{citation}How often each uplift model had the best validation revenue. A win share counts a
    narrow lead as fully as a wide one.""",
    alt="Bars of the share of runs that each uplift model won.",
)

# %%
if reconstructed:
    reproduced_row = summaries["proxy"].loc[1]
    published_row = published_panels["proxy"].loc[1]
    default_settings = Settings()
    show.text("## Comparison with the paper: the contract proxy")
    show.beside(
        summaries["proxy"],
        published_panels["proxy"],
        "panel_b_as_published",
        """**Paper 1, Table 3, Panel B.** The proxy regime, reconstructed. The specification was
        chosen by its fit to this panel.""",
        TABLE_3_COLUMNS,
    )
    contact_count = published_row["target_fraction"] * test_size
    revenue_per_contact = published_row["mean_ir"] / contact_count
    implied_uplift = (revenue_per_contact + default_settings.cost) / default_settings.value
    test_samples = [proxy_run.test for proxy_run in reconstructed.scores["proxy"]]
    control_retention = np.mean(
        [sample.outcome[~sample.treatment].mean() for sample in test_samples]
    )
    show.text(
        f"""The published {format_money(published_row["mean_ir"])} for Model 1 is hard to believe as
        an effect. On about {format_integer(contact_count)} contacts, at the paper's prices, it
        needs the treated to out-stay the controls by {format_points(implied_uplift)}. Yet
        {format_percent(control_retention)} of the controls, who are on long contracts, stay.""",
        f"""The likely cause is a 0/0. Model 1 predicts who is treated and stays, so once it sees
        the contract it targets only monthly customers. Its target set had no control customers in
        {reproduced_row["empty_arm_runs"]} of {settings.n_seeds} runs, and their retention rate is
        then 0/0. Setting it to 0 credits the campaign with every targeted customer who stays. At
        this build's prices that gives our {format_money(reproduced_row["mean_ir"])}, with a
        standard error of {format_money(reproduced_row["mean_ir_se"])}. We have not seen the
        authors' code, so this is an inference about it, and may be wrong.""",
    )

    corrected_panel_a = study.summary("semisynthetic")
    corrected_panel_b = study.summary("proxy")
    highest_revenue_model = corrected_panel_a["mean_ir"].drop(1).idxmax()
    contract_verb = "is" if settings.contract_as_feature else "is not"
    empty_arm_phrase = (
        "leaves a target set's value undefined"
        if settings.empty_arm == "undefined"
        else "counts as 0"
    )
    show.text(
        "## Results under the corrected specification",
        f"""Every model now gets the same features, and no class is reweighted. In Panel A the
        uplift model with the highest revenue is {format_model(highest_revenue_model)}, at
        {format_money(corrected_panel_a.loc[highest_revenue_model, "mean_ir"])}, and Model 4 wins
        {format_percent(corrected_panel_a.loc[4, "win_share"])} of the runs. In Panel B the contract
        {contract_verb} a feature, and an empty arm {empty_arm_phrase}. Model 1's revenue is then
        {format_money(corrected_panel_b.loc[1, "mean_ir"])}, over the
        {format_count(settings.n_seeds - corrected_panel_b.loc[1, "undefined_runs"], "run")} in
        which it is defined. [Chapter 8](08_findings.ipynb) goes from one specification to the
        other, a choice at a time.""",
    )
    show.table(
        corrected_panel_a,
        "panel_a",
        "The semisynthetic regime. SE is the standard error of the mean over runs.",
        COLUMNS_WITH_SE,
        fold="Panel A, corrected",
    )
    show.table(
        corrected_panel_b,
        "panel_b",
        """The proxy regime. The last column counts the runs whose test target set had an empty arm.
        A mean that skips such runs may rest on a handful of customers in one arm.""",
        [*COLUMNS_WITH_SE, "empty_arm_runs"],
        fold="Panel B, corrected",
    )

# %%
if not settings.data:
    show.text(
        """Chapter 8 gives the verdicts on <a
        href="08_findings.html#figure-forest-beats-traditional">claim 1</a>, <a
        href="08_findings.html#figure-forest-model-4">claim 2</a> and <a
        href="08_findings.html#figure-forest-proxy">claim 4</a>."""
    )

# %% [markdown]
# ## Takeaways
#
# - Choose on validation customers and report on test customers, or selection biases the
#   estimate upwards.
# - No firm has true effects to choose by. A simulation that uses them compares rankings, and does
#   not forecast what a firm would earn.
# - An estimate that compares two arms needs both. Count the runs in which it is undefined, and
#   never let 0/0 become a number unnoticed.
#
# ## Exercises
#
# **Exercise 1.** A target set holds two treated customers, with propensities 0.5 and 0.25, and only
# the first stayed. It also holds one control, with propensity 0.5, who stayed. Find
# $\hat\mu_1 - \hat\mu_0$ by hand. What happens without the control?

# %% tags=["solution"]
example = pd.DataFrame({"treatment": [True, True, False], "outcome": [True, False, True]})
example["propensity"] = [0.5, 0.25, 0.5]
print(f"With the control: {estimate_uplift(example):.3f}")
print(f"Without: {estimate_uplift(example[:2]):.3f}")

# %% [markdown] tags=["solution"]
# The treated weigh 2 and 4, so their retention is 2/6, and the control's is 1: the uplift is −2/3.
# Without the control it is undefined. If 0/0 is read as zero, that loss turns into a gain of 1/3.

# %% [markdown]
# **Exercise 2.** Let the fraction be any multiple of 5%. Which does Model 2 choose in this run, and
# does it earn more on the test customers?

# %% tags=["solution"]
grid = np.arange(1, 21) / 20
grid_candidates = pd.DataFrame(
    [evaluate_targets(select_top("validation", 2, fraction)) for fraction in grid], index=grid
)
grid_fraction = choose_fraction(grid_candidates)
grid_revenue = evaluate_targets(select_top("test", 2, grid_fraction))["revenue"]
original_revenue = test_result["revenue"]
print(
    f"Contact {grid_fraction:.0%}, and earn {grid_revenue:,.0f} in place of {original_revenue:,.0f}"
)

# %% tags=["solution"]
comparison = describe_comparison(grid_revenue, original_revenue, "above", "below", "the same as")
show.text(
    f"""The revenue is now {comparison} that from the book's grid. The best fraction is where the
    next customer's effect equals $C/V$, and a fixed grid can miss it on either side. But with more
    candidates, noise is more likely to decide the choice."""
)
