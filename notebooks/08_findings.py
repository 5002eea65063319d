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
# # Replication and robustness
#
# Which of the papers' findings hold? Neither paper gives confidence intervals. This chapter puts
# each of their claims to a test that it could fail, and then asks some questions of our own. The
# verdicts are computed from the results. [Chapter 12](12_sensitivity.ipynb) varies the prices, the
# regularisation and the size of the trial.

# %% tags=["parameters", "telco"] results=["correlation_with_risk", "findings", "scenarios", "specification_steps", "user_scenarios"]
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
rule_depth = 3
mc_runs = 1000
radii = [0.0, 1.0, 1.125, 1.25, 1.375, 1.5, 1.75, 2.0]
min_leaf_size = 4800
n_trees = 6
radius_unit = "all_customers"
add_split_axis = "feature"
purchase_value = 35.0
email_cost = 0.1
learners = ""
workers = 0

# %% tags=["setup"]
from functools import partial

from steadylift import Settings
from steadylift.book import (
    CLAIMS,
    compute,
    describe_departures,
    describe_verdict,
    get_published_panel,
    show,
    tabulate_claims,
    tabulate_evidence,
    tabulate_verdicts,
)
from steadylift.book.figures import (
    plot_banded_curves,
    plot_forest,
    plot_specification_steps,
)
from steadylift.formatting import (
    escape_markdown,
    format_list,
    format_money,
    format_number,
    format_percent,
    format_points,
)
from steadylift.papers import CHURN_RISK, REPRODUCTION, SCENARIOS
from steadylift.sampling import rank_descending
from steadylift.stats import compute_gain_curves

settings = Settings.from_notebook(globals())

# %%
findings = compute.findings(settings)
tests = findings.tests
verdicts = tabulate_verdicts(tests)
show.save(verdicts, "findings")
show.save(tests, "evidence")
numbered_verdicts = verdicts.assign(claim=verdicts["number"] + ". " + verdicts["claim"])
show.text(describe_departures(settings))
show.table(
    tabulate_claims(tests),
    "verdicts",
    "The papers' claims. Each has a forest plot below.",
)


def select_cases(test, include_reproduction=False):
    cases = tests[tests["test"] == test]
    return cases if include_reproduction else cases[cases["case"] != REPRODUCTION]


def format_supported_count(test):
    cases = select_cases(test)
    return f"{(cases['low'] > 0).sum()} of {len(cases)}"


def show_forest_plot(name):
    claim = CLAIMS[name]
    cases = select_cases(name, include_reproduction=True)
    if name == "model_4_wins":  # A t interval may exceed the range of a difference of shares.
        cases = cases.assign(low=cases["low"].clip(-1, 1), high=cases["high"].clip(-1, 1))
    is_rate = claim.formatter is format_points
    label = f"{claim.quantity}, in percentage points" if is_rate else claim.quantity
    source = f"{claim.source}. " if claim.source else ""
    if cases["estimate"].isna().all():
        return
    other_cases = select_cases(name)
    title = f"{'Claim' if claim.source else 'A positive answer to question'} {claim.number}"
    if len(other_cases):
        title += f" is supported in {format_supported_count(name)} corrected cases"
    else:
        title += " is tested only on the reconstruction"
    show.figure(
        partial(plot_forest, {"": cases}, label, scale=100 if is_rate else 1),
        f"forest_{name}",
        title,
        f"""{source}Estimates with 95% intervals. Blue is supported, orange contradicted, and a
        hollow point undecided.""",
        alt=f"A forest plot with a row for each case. Its axis is: {label}.",
    )


def show_verdicts(*names, has_figure=False):
    for name in names:
        if not has_figure and (tests["test"] == name).any():
            show_forest_plot(name)
        show.text(describe_verdict(tests, name))
    show.table(
        tabulate_evidence(tests, names),
        f"evidence_{names[0]}",
        "Each case's estimate, with its 95% interval.",
        fold="The intervals behind " + ("this verdict" if len(names) == 1 else "these verdicts"),
    )


# %% [markdown]
# Each claim says that some quantity is above zero. A case *supports* the claim if the quantity's
# 95% interval is above zero, *contradicts* it if the interval is below zero, and is otherwise
# *undecided*. Every claim is tested in two ways.
#
# - **Replication** uses the {term}`reconstructed specification`: our best guess at what the authors
#   did. It is the shaded row of each plot. A failure here may be the fault of our guess.
# - **Robustness** uses the {term}`corrected specification`, in several {term}`scenarios <scenario>`
#   or under several kinds of error. A failure here limits the finding, and need not mean an error:
#   paper 1 calls its own rankings conditional (section 5.5). Claim 4 is the exception, since we
#   trace it to a 0/0.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - How to value any target set from a trial, with an interval, and when to refuse.
# - How to compare models fairly: paired, at equal size, on one population.
# - Which of the papers' advice survives, and which came from the way it was measured.

# %% [markdown]
# ## From the corrected to the reconstructed specification
#
# Chapters 3 to 6 showed paper 1 under both specifications. Here we start from the corrected one
# and add the authors' likely [choices](choices.ipynb) one at a time, each on top of the last.

# %%
steps = compute.specification_steps(settings)
show.save(steps, "readings")
by_step = steps.set_index(["regime", "model", "step"]).sort_index(
    level=[0, 1], sort_remaining=False
)
win_share = by_step.loc[("semisynthetic", 4), "win_share"]
profit = by_step.loc[("proxy", 1), "mean_ir"]
other_models = steps.query("regime == 'semisynthetic' and model != 4")
best_other_win_share = other_models.groupby("step")["win_share"].max()


def find_largest_step(values):
    """Return the name of the specification step that raises `values` most."""
    return escape_markdown(values.fillna(0).diff().idxmax())


win_share_step = find_largest_step(win_share - best_other_win_share[win_share.index])
profit_step = find_largest_step(profit)
published_panels = {name: get_published_panel(name) for name in steps["regime"].unique()}
show.figure(
    partial(plot_specification_steps, steps, published_panels),
    "readings",
    f"""“{win_share_step}” most raises Model 4's win share against its best competitor's, and
    “{profit_step}” Model 1's revenue""",
    "At the paper's prices. Read each panel from the top down: the grey row is the paper's.",
    alt="Four charts with a row for each choice, in which our numbers move towards the paper's.",
)
show.text(
    f"""At the paper's prices, Model 4 wins {format_percent(win_share.iloc[0])} of the runs under
    the corrected specification, and under the reconstructed one
    {format_percent(win_share.iloc[-1])}. Model 1's revenue in Panel B goes from
    {format_money(profit.iloc[0])} to {format_money(profit.iloc[-1])}. That last figure needs two
    choices together: seeing the contract empties one arm of the target set, and the zero turns that
    into money."""
)

# %% [markdown]
# ## A tiny example
#
# Half of the customers were contacted at random. A model expects one of them to stay with
# probability 0.8 if contacted, and 0.7 if not. She was contacted, and stayed. Start from the
# model's estimate of her effect. Then add its residual for her, divided by the probability of her
# arm.

# %%
m1 = 0.8  # Predicted retention if treated.
m0 = 0.7  # Predicted retention if not.
stayed = 1
propensity = 0.5
aipw_score = m1 - m0 + (stayed - m1) / propensity
print(f"AIPW score: {aipw_score:.1f}")

# %% [markdown]
# That is a very noisy estimate of one customer's effect. But had she left, the result would have
# been well below zero, and over many customers such errors cancel.
#
# ## Three measures
#
# **The value of a target set.** The example is the augmented inverse propensity weighted
# ({term}`AIPW <AIPW score>`) score, also called the doubly robust score {cite:p}`chernozhukov2018`:
#
# $$\Gamma = \hat m_1 - \hat m_0 + \frac{T - e}{e (1 - e)} (Y - \hat m_T) .$$
#
# Its mean is the true effect if either the outcome model $\hat m$ or the propensity $e$ is right.
# In a trial $e$ is known, whatever the ratio of the arms, so $\hat m$ only has to lower the noise.
# The models are {term}`cross-fitted <cross-fitting>`: each fifth of the customers uses models
# fitted to the rest. A policy $\pi$, which is 1 for a customer who is contacted, then earns, for
# each customer in the base,
#
# $$\widehat{\text{profit}} = \frac1n \sum_i \pi_i\, (V\, \Gamma_i - C) ,$$
#
# which is a plain mean, with a plain standard error. Here it values the policy of contacting all
# new customers.

# %%
from dataclasses import replace

import numpy as np
import pandas as pd

from steadylift import Experiment, paper_regimes, value_of_list
from steadylift.papers import BASELINE_SCENARIO
from steadylift.stats import average_over_pairs, compute_aipw_scores, estimate_mean

simulated = paper_regimes(replace(settings, scenario="baseline"))["semisynthetic"](settings.seed)
is_new = simulated.features["tenure"] <= 6
profit_estimate = value_of_list(simulated, is_new, settings.value, settings.cost)
true_profit = np.mean(is_new * (settings.value * simulated.true_effect - settings.cost))
print(
    f"From {profit_estimate.low:.2f} to {profit_estimate.high:.2f}; the truth is {true_profit:.2f}"
)

# %% [markdown]
# That is a 95% interval for the profit from each customer in the base. Where the arms do not
# overlap, `value_of_list` gives none, as claim 4 will show.
#
# **Overlap beyond chance.** Two random target sets of a share $f$ have a Jaccard near
# $f / (2 - f)$, so larger target sets look more stable by chance alone. The kappa of
# {cite:t}`cohen1960` removes that. For target sets of sizes $a$ and $b$ among $n$ customers, with
# $c$ on both,
#
# $$\kappa = \frac{c - ab/n}{(a + b)/2 - ab/n} ,$$
#
# which is 0 for random target sets of any size, and 1 for identical ones.
#
# **One population, many pilots.** A firm's question is whether a *new pilot* would give the same
# target set for the *same customers*. So we set a fifth of Telco aside, run independent pilots on
# the rest, and judge every target set on that fifth by its true effects. Since a result may be an
# accident of one generator, we do so in several scenarios. They differ in how far the effect
# follows churn risk, which paper 1 says that it should not do mechanically (4.1.1).

# %%
scenarios = compute.scenarios(settings)
baseline_pilots = scenarios[BASELINE_SCENARIO]
revenue = {model: baseline_pilots.compute_revenues(model) for model in (2, 4)}
jaccard, _ = average_over_pairs(baseline_pilots.compute_overlap(2).jaccard)
print(f"Model 2 earns {estimate_mean(revenue[2]).estimate:,.0f}, with a Jaccard of {jaccard:.2f}")

# %%
population = baseline_pilots.true_effect_runs[0].test
correlation = compute.correlation_with_risk(settings)
break_even = settings.cost / settings.value
scenario_table = pd.DataFrame(
    {
        "scenario": name,
        "difference": SCENARIOS[name],
        "pilots": len(results.true_effect_runs),
        "correlation_with_risk": correlation[name],
        "share_that_pays": np.mean(results.true_effect_runs[0].test.true_effect > break_even),
    }
    for name, results in scenarios.items()
)
max_fraction_text = f"{100 * max(settings.fractions):g}%"
show.table(
    scenario_table,
    "scenarios",
    f"""The simulated scenarios. Their pilots are all judged on the same {len(population.keys):,}
    customers, with target sets of {max_fraction_text} unless we say otherwise. Intervals show the
    variation between pilots.""",
    formats={"correlation_with_risk": show.decimals(2), "share_that_pays": format_percent},
)

# %% [markdown]
# ## The papers' claims
#
# ### 1. Uplift models against the traditional model
#
# We compare Model 1 with the mean of Models 2, 4, 5 and 6, the four best in the paper. Every
# model sees the same pilots, so we subtract within a pilot. That removes the noise that they share.
# In the reconstruction each model chooses its own fraction, and in the scenarios all use the
# largest, so the sizes of those differences are not comparable. Revenues are totals over the test
# customers, in the currency of the prices.

# %% tags=["layout"]
show_verdicts("beats_traditional")

# %% [markdown]
# ### 2. Model 4 against the other uplift models
#
# It must beat each of the other five, so we report the smallest of its five differences. A negative
# one has a Bonferroni correction for five comparisons. Each model takes its own chosen fraction.

# %% tags=["layout"]
show_verdicts("model_4_wins", "model_4")

# %% [markdown]
# ### 3. Revenue against stability
#
# If one must be traded for the other, then among Models 2, 4, 5 and 6 the one with the highest
# revenue should not also be the most stable. We compare target sets of one size on the fixed
# population.

# %%
stability = pd.DataFrame(
    {
        "model": model,
        "mean_ir": baseline_pilots.compute_revenues(model).mean(),
        "target_jaccard": average_over_pairs(baseline_pilots.compute_overlap(model).jaccard)[0],
        "corrected_overlap": average_over_pairs(baseline_pilots.compute_overlap(model).kappa)[0],
    }
    for model in baseline_pilots.true_effect_runs[0].models
)
show.table(
    stability.assign(sar=stability["mean_ir"] * stability["target_jaccard"]),
    "fixed_population",
    f"Target sets of {max_fraction_text} from independent pilots in the baseline scenario.",
)
show_verdicts("trade_off", "sar_reverses")
trade_off_cases = select_cases("trade_off")
unprofitable_cases = list(trade_off_cases["case"][trade_off_cases["estimate"].isna()])
show.text(
    f"""Where no model's target set of this size makes money there is nothing to trade, and the case
    is not applicable: {format_list(unprofitable_cases)}."""
    if unprofitable_cases
    else "",
    """Noise in the scores both misranks customers and reshuffles them. Reducing it should help
    revenue and stability together. A real trade-off needs a model that is stable because it is
    biased.""",
)

# %% [markdown]
# ### 4. The traditional model in the proxy regime
#
# [Chapter 4](04_selection.ipynb) traced the published figure to a 0/0. Here we ask the doubly
# robust estimator about every target set. It gives no estimate if, for more than 2% of a target
# set, the probability of one arm is below a tenth of that arm's overall share; or if an arm has
# fewer than five customers.

# %%
proxy = findings.proxy
refusals = proxy.groupby("model").agg(
    target_sets=("refused", "size"),
    refused=("refused", "sum"),
    share_without_overlap=("out_of_reach", "mean"),
)
show.table(
    refusals,
    "refusals",
    "Panel B's target sets under the corrected specification, put to that estimator.",
)
show_verdicts("proxy")
show.text(
    """That verdict uses the paper's own estimator, with an empty arm left undefined. It concerns
    only the published advantage, and not what a campaign would earn.""",
    f"""The doubly robust estimator refused {proxy["refused"].sum()} of {len(proxy)} target sets. A
    refusal is a finding: these data cannot say what such a target set would earn, in either
    direction.""",
)

# %% [markdown]
# ### 5. The selected model targets most of one segment
#
# The paper offers its segments as a description of one target set. So we ask only whether our
# winner targets most of its leaf 7: new fibre customers who pay by electronic check.

# %% tags=["layout"]
show_verdicts("segment")

# %% [markdown]
# ### 6. Add split against the classic campaign
#
# We grow more trees, and try three distributions for an error's centre: on any customer, on one in
# the best leaf, or anywhere in the features' bounding box. Distance is measured from that centre to
# each customer, or to the centre of their leaf. A row's label gives these two choices.

# %%
leaf_checks = findings.leaves
if leaf_checks.empty:
    show.text("Hillstrom's file was not available, so this test is not run.")
else:
    show.save(leaf_checks, "leaf_checks")
    show.text(
        f"""The differences are paired over {leaf_checks["seed"].nunique()} trees, and averaged over
        the radii above zero. All trees come from the same customers, so the intervals show the
        variation between splits, and not between trials."""
    )
show_verdicts("add_split")

# %% [markdown]
# ## Our own questions
#
# The papers make no claim about these, so no answer here counts for or against them. They are what
# a firm would want to know before following the method.

# %%
show.table(
    numbered_verdicts[numbered_verdicts["source"] == ""].rename(
        columns={"claim": "question", "verdict": "answer", "robustness": "evidence"}
    ),
    "questions",
    "Each question is tested in several cases, under the corrected specification.",
    ["question", "answer", "evidence"],
)

# %% [markdown]
# ### A. Do uplift models beat a churn model?
#
# Model 1 targets the customers most likely to *stay*, which no retention team would do. A fair
# baseline targets those most likely to leave, by a model of the control arm.

# %%
show.figure(
    partial(
        plot_forest,
        {
            "Against Model 1": select_cases("beats_traditional"),
            "Against churn risk": select_cases("beats_risk"),
        },
        "Difference in true revenue of Models 2, 4, 5 and 6",
    ),
    "baselines",
    f"""Uplift models clearly beat Model 1 in {format_supported_count("beats_traditional")}
    scenarios, and churn risk in {format_supported_count("beats_risk")}""",
    f"""Paired differences between target sets of {max_fraction_text} of the population, with 95%
    intervals.""",
    alt="Two panels of intervals, with a row for each simulated scenario.",
)
show_verdicts("beats_risk", has_figure=True)

# %% [markdown]
# Risk is easier to learn than effect, since it is a level and not a difference. So where the two
# go together, a churn model can beat an uplift model even though it aims at the wrong thing. Only
# a trial can tell a firm which scenario it is in.
#
# The curves below make the same comparison as a firm would have to, from AIPW scores.


# %%
def compute_curves(run, aipw_scores):
    rankings = dict(zip(run.models, run.test.order, strict=True))
    curves = {
        "Model 2": compute_gain_curves(aipw_scores, rankings[2]),
        CHURN_RISK: compute_gain_curves(aipw_scores, rankings[CHURN_RISK]),
    }
    curves["Random"] = compute_gain_curves(
        np.full(len(aipw_scores), aipw_scores.mean()), rankings[2]
    )
    effects = run.test.true_effect
    if effects is not None:
        oracle_ranking = rank_descending(effects, run.test.keys, run.seed)
        curves["Oracle"] = compute_gain_curves(effects, oracle_ranking)
    return curves


population_rows = pd.Index(simulated.keys).get_indexer(population.keys)
population_scores = compute_aipw_scores(simulated).effect[population_rows]
curves_by_dataset = {
    "Telco": compute_curves(baseline_pilots.true_effect_runs[0], population_scores)
}
trial_fold = compute.first_trial_fold(settings, "Women’s, visits")
if trial_fold:
    curves_by_dataset["Hillstrom"] = compute_curves(*trial_fold)
show.figure(
    partial(plot_banded_curves, curves_by_dataset),
    "bands",
    "Curves that are estimated from one pilot have wide confidence bands",
    """Qini and uplift curves from one pilot, with pointwise 95% bands. Telco is the baseline
    scenario, and its oracle is drawn from the true effects. The other curves are estimates, so
    sampling error can put them above it. The uplift curve is the mean effect among those
    contacted."""
    + (" Hillstrom is the women's e-mail and site visits, in one fold." if trial_fold else ""),
    alt="Line charts of gain against the share contacted, with shaded bands around two rankings.",
)

# %% [markdown]
# ### B and C. What do the true effects and the cap contribute?
#
# Panel A picks the fraction and the winner by true effects. A firm must pick by estimates from its
# validation customers. And the grid caps the target set, however many customers would pay.

# %%
revenue_by_selection = findings.scenarios.filter(like="capped")
revenue_by_selection.columns = [
    "Truth, grid",
    "Estimates, grid",
    "Truth, any size",
    "Estimates, any size",
]
show.table(
    revenue_by_selection.rename_axis("scenario"),
    "choosing",
    f"""The winner's mean true revenue, by how it was chosen. The grid stops at {max_fraction_text}.
    The first column is the paper's procedure.""",
    formats=dict.fromkeys(revenue_by_selection, format_money),
)
uncapped_gain_count = (
    revenue_by_selection["Truth, any size"] > revenue_by_selection["Truth, grid"]
).sum()
oracle_revenue, estimated_revenue, uncapped_revenue, _ = revenue_by_selection.loc[BASELINE_SCENARIO]
show.text(
    f"""In the baseline scenario, choosing by estimates keeps
    {format_percent(estimated_revenue / oracle_revenue)} of the paper's revenue. With the truth
    known, a target set of any size would earn {uncapped_revenue / oracle_revenue:.2f} times what
    the grid allows. Removing the cap raises the mean revenue in {uncapped_gain_count} of the
    {len(revenue_by_selection)} scenarios."""
    if min(oracle_revenue, estimated_revenue) > 0
    else """In the baseline scenario the procedure loses money when it chooses by estimates or by
    true effects, so the ratio of the two means nothing."""
)
show_verdicts("truth_not_needed", "cap_is_cheap")

# %% [markdown]
# ### D. Would a new pilot give the same segments?
#
# We distil the most frequent winner's target set in every pilot, and compare the target sets that
# the rules make. We call rules stable if their kappa exceeds 0.75. That threshold is our own
# choice, so the table gives the figures too.

# %%
show.table(
    findings.scenarios.rename(columns={"list_overlap": "model_overlap"}),
    "rules_stability",
    f"""Overlap beyond chance between pilots, for the model's target sets of {max_fraction_text} and
    for their rules. The last column counts the different sets of features among a scenario's trees.
    Overlap is undefined where no tree contacts anybody.""",
    ["scenario", "model", "model_overlap", "rules_overlap", "feature_sets"],
)
show_verdicts("segments_stable")

# %% [markdown]
# ### E and F. Does the procedure work on a real trial?
#
# We run Algorithm 1 on Hillstrom, one e-mail at a time so that the arms are equal. Each fifth of
# the customers is the test set in turn, and the whole is repeated. The winner's target set is then
# valued by AIPW scores. Purchases are rare, so we also try site visits, each worth its
# share of a purchase.

# %%
trial_results = findings.real_trial
if trial_results.empty:
    show.text("Hillstrom's file was not available, so this test is not run.")
else:
    titles = {"nobody": "Over nobody", "random": "Over random", "everyone": "Over everyone"}
    show.save(trial_results, "real_trial")
    show.figure(
        partial(
            plot_forest,
            {
                title: trial_results[trial_results["against"] == baseline]
                for baseline, title in titles.items()
            },
            "The target set’s extra profit for each 1,000 customers",
        ),
        "real_trial",
        f"""The target set clearly beats a random one in
        {format_supported_count("trial_beats_random")} cases, and e-mailing everyone in
        {format_supported_count("trial_beats_everyone")}""",
        f"""Paper 1's procedure on Hillstrom, with 95% intervals. We assume that a purchase is worth
        {settings.purchase_value:g} and that an e-mail costs {settings.email_cost:g}. The random
        target set has the procedure's size, on average
        {format_percent(trial_results["share"].mean())}.""",
        alt="Three panels of intervals, with a row for each e-mail and outcome.",
    )
show_verdicts("trial_beats_random", "trial_beats_everyone", has_figure=True)

# %% [markdown]
# The procedure never asks whether everyone, or nobody, should be contacted. Those two policies
# need no model, and any target set should be made to beat them.
#
# ### G. Does add split help when the leaves' effects are honest?
#
# The best leaf's uplift is subject to selection bias. With *honest* effects, half of the customers
# choose and rank the leaves, and the other half measure them.

# %%
if not leaf_checks.empty:
    best_uplift = leaf_checks.groupby("honest")["best_uplift"].mean()
    show.text(
        f"""The best leaf's uplift averages {best_uplift[False]:.4f} on the customers who chose it,
        and {best_uplift[True]:.4f} when other customers measure it."""
    )
show_verdicts("add_split_honest")

# %%
user_results = compute.user_scenarios(settings)
if not user_results.empty:
    show.text("## Your learners")
    show.table(
        user_results,
        "user_scenarios",
        f"""Your learners on the same pilots, with target sets of {max_fraction_text}. The
        differences in true revenue are paired, with 95% intervals.""",
    )

# %% [markdown]
# ## Two sources of optimism
#
# **No effect at all.** Here contact does nothing for anybody. A model still finds "persuadables",
# because half of its errors are positive.
#
# **The best of many.** Try twenty target sets on the same pilot, keep the best, and its estimate is
# too high. This is the winner's curse.

# %%
rng = np.random.default_rng(settings.seed)
noise = pd.DataFrame(rng.normal(size=(5_000, 20)))
treated, stayed = rng.random((2, 5_000)) < 0.5
aipw_scores = compute_aipw_scores(Experiment(noise, treated, stayed, propensity=0.5)).effect

slopes = np.linalg.lstsq(noise, aipw_scores)[0]
print(f"Predicted to benefit: {np.mean(noise @ slopes > 0):.0%}")
max_estimate = max(aipw_scores[noise[column] > 1].mean() for column in noise)
print(f"Uplift of the best of 20 target sets: {max_estimate:.3f}; the truth is 0")

# %% [markdown]
# The remedy for both is the same. No customer may judge a choice that they helped to make, and
# "nobody" must be among the choices.
#
# ## Takeaways
#
# - Compare a target set with real baselines: churn risk, everyone and nobody.
# - Put an interval on a difference before explaining it, and try more than one scenario before
#   believing it.
# - An estimate should include all the choosing. When the arms do not overlap, give no estimate.
#
# ## Exercises
#
# **Exercise 1.** In the tiny example, find the AIPW score had she left. If her true probability of
# staying when contacted is 0.9, and the model is right about the other arm, what is its
# expectation over both arms?

# %% tags=["solution"]
score_if_stayed = 0.1 + (1 - 0.8) / 0.5
score_if_left = 0.1 + (0 - 0.8) / 0.5
mean_if_treated = 0.9 * score_if_stayed + 0.1 * score_if_left
mean_if_control = 0.1
expectation = (mean_if_treated + mean_if_control) / 2
print(f"Had she left: {score_if_left:.1f}; expectation: {expectation:.1f}")

# %% [markdown] tags=["solution"]
# The expectation is the true effect, $0.9 - 0.7$, although the model was wrong. The known
# propensity repaired it.

# %% [markdown]
# **Exercise 2.** In the baseline scenario, compare Models 2 and 4 with and without pairing. How
# much narrower is the paired interval?

# %% tags=["solution"]
paired_margin = estimate_mean(revenue[2] - revenue[4]).margin
unpaired_margin = np.hypot(estimate_mean(revenue[2]).margin, estimate_mean(revenue[4]).margin)
print(f"Paired ±{paired_margin:,.0f}, unpaired ±{unpaired_margin:,.0f}")

# %% tags=["solution"]
show.text(
    f"""The paired interval is {format_number(paired_margin / unpaired_margin, ".2f")} times as
    wide. Pairing helps as far as a lucky pilot is lucky for both models."""
)

# %% [markdown]
# **Exercise 3.** Two target sets among 1,000 customers have 30 each, with 15 on both. Two others
# have 500 each, with 250 on both. Find the Jaccard and the kappa of each pair. Which pair is more
# stable?

# %% tags=["solution"]
for size, shared_count in [(30, 15), (500, 250)]:
    expected_shared_count = size * size / 1000
    kappa = (shared_count - expected_shared_count) / (size - expected_shared_count)
    jaccard = shared_count / (2 * size - shared_count)
    print(f"Target sets of {size}: Jaccard {jaccard:.2f}, kappa {kappa:.2f}")

# %% [markdown] tags=["solution"]
# The small pair. The Jaccards are equal, but the large target sets share just what chance would
# give them, so their kappa is zero.
