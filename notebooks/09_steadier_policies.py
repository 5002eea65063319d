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
# # A lower-variance learner, and more stable policies
#
# Can a model earn more and also select a more stable {term}`target set`? Paper 1 treats the two as
# a trade-off, but estimation noise harms both, so a learner with lower variance should improve
# both. This chapter builds one, SteadyUplift, and tests it against tuned learners from the field.
# It then gives three ways to make a policy more stable.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - Why Bayesian model averaging has a lower variance than selecting one model.
# - How to build SteadyUplift, and where it loses.
# - How to measure selection frequency, put a price on turnover, and guard against the worst case.

# %% tags=["parameters", "telco"] results=["cvar_study", "steady_differences", "steady_study", "two_periods"]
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
mc_runs = 1000
radii = [0.0, 1.0, 1.125, 1.25, 1.375, 1.5, 1.75, 2.0]
min_leaf_size = 4800
add_split_axis = "feature"
learners = ""
workers = 0

# %% tags=["setup"]
from functools import partial

from steadylift import Settings
from steadylift.book import compute, load_benchmark, show
from steadylift.book.figures import (
    plot_basis_functions,
    plot_forest,
    plot_peer_comparison,
    plot_revenue_against_stability,
    plot_selection_stability,
)
from steadylift.formatting import (
    format_count,
    format_interval,
    format_list,
    format_method_name,
    format_model,
    format_money,
    format_number,
    format_percent,
    format_points,
)
from steadylift.papers import CHURN_RISK
from steadylift.stats import estimate_mean

settings = Settings.from_notebook(globals())
LEARNER_NAME = compute.STEADY

# %% [markdown]
# ## A tiny example
#
# The effect might step up by 0.2 at a tenure of 12 months, or at 24, or not at all. After the
# pilot, the odds of these three are 5 to 4 to 1. What effect should we expect at 6, 18 and 30
# months?

# %%
import numpy as np
import pandas as pd

posterior = np.array([5, 4, 1]) / 10
for tenure in (6, 18, 30):
    effects = [0.2 * (tenure > 12), 0.2 * (tenure > 24), 0]
    print(f"{tenure} months: {posterior @ effects:.2f}")

# %% [markdown]
# A tree would cut at 12, and in the next pilot perhaps at 24, changing every customer in between.
# The average moves only a little. SteadyUplift takes such an average over thousands of candidate
# models.
#
# ## The model
#
# SteadyUplift is a Bayesian {term}`R-learner` {cite:p}`nie2021`. Let $m(x) = \mathbb{E}[Y \mid x]$
# be the mean outcome over both arms, and $e$ the {term}`propensity`. Then
#
# $$Y - m(x) = (T - e)\, \tau(x) + \varepsilon ,$$
#
# where $\varepsilon$ is noise with mean zero. So the {term}`CATE` $\tau(x)$ is a regression
# coefficient, for any ratio of arms. We model it as a *sum of single effects* (SuSiE), after
# {cite:t}`wang2020`:
#
# $$\tau(x) = \bar\tau + \sum_{l=1}^{L} \beta_l\, \phi_{j_l}(x) ,$$
#
# $$\beta_l \sim N(0, \omega_l^2) .$$
#
# Here $\bar\tau$ is the average effect. Each of the $L$ single effects picks one *term* $\phi_j$
# from a dictionary, or none, and has a small, medium or large prior scale $\omega_l$. A term is a
# *basis function* of one feature, or a product of two. Categories and missing values have
# indicators. There are basis functions of $m(x)$ too, for effects that follow risk.

# %%
from steadylift import SteadyUplift, change_curve, paper_regimes, revise_list

experiment = paper_regimes(settings)["semisynthetic"](settings.seed)

# %%
show.figure(
    partial(plot_basis_functions, experiment.features["tenure"]),
    "shapes",
    "Four families of basis functions describe an effect along one feature",
    "The dictionary for tenure. One function of each family is highlighted.",
    alt="Four small charts of lines, hinges, bumps and steps against tenure.",
)

# %% [markdown]
# ## The posterior of one single effect
#
# Suppose that the effect is the average plus *one* term, with a coefficient drawn from a normal
# prior of standard deviation $\omega$. Let $r_i$ be customer $i$'s residual, $Y_i - m(x_i)$,
# divided by the noise's standard deviation, and centre each term. Term $j$ has the score statistic
# $s_j = \sum_i \phi_j(x_i)(T_i - e)\, r_i$, and the information
# $d_j = e(1-e) \sum_i \phi_j(x_i)^2$. Then the coefficient's posterior variance and mean, and the
# Bayes factor for the term against none, are
#
# $$v_j = \frac{1}{1/\omega^2 + d_j}, \quad b_j = v_j s_j ,$$
#
# $$\text{BF}_j = \frac{\sqrt{v_j}}{\omega}\, e^{\,s_j b_j / 2} .$$
#
# Multiply by each term's prior, in which simple terms get more, and normalise together with "no
# term". That gives a posterior probability $\alpha_j$, and the estimate
# $\sum_j \alpha_j b_j \phi_j(x)$. Here is the whole idea, with steps as the dictionary and a true
# step of 0.2 at 0.6.

# %%
rng = np.random.default_rng(0)
x = rng.random(1_000)
treated = rng.random(1_000) < 0.5
y = rng.random(1_000) < 0.4 + 0.2 * treated * (x > 0.6)

thresholds = np.arange(1, 10) / 10
prior_sd = 0.2
basis = (x > thresholds[:, None]) - (1 - thresholds[:, None])
score = basis @ ((treated - 0.5) * (y - y.mean()) / y.std())
variance = 1 / (1 / prior_sd**2 + 0.25 * (basis**2).sum(axis=1))
bayes_factor = np.sqrt(variance) / prior_sd * np.exp(score**2 * variance / 2)
odds = bayes_factor / len(thresholds)
alpha = pd.Series(odds / (1 + odds.sum()), index=thresholds)
alpha.round(2).rename_axis("cut").to_frame("alpha")

# %% [markdown]
# Most of the weight falls on cuts near the true step, and no single cut has to be chosen.
#
# ## The algorithm
#
# 1. **Fit the baseline** $m(x)$ by additive ridge regression, ignoring the arm. Weight each
#    customer by the inverse of their outcome's estimated variance.
# 2. **For a continuous outcome, look for strong effects.** Run forward stepwise regression on
#    products of basis functions (MARS), after {cite:t}`friedman1991`, with an exponential index
#    $e^{x \cdot \beta}$ among the candidates. If kernel ridge regression in a learnt metric
#    {cite:p}`radhakrishnan2024` predicts held-out customers better, use that in the baseline too.
#    Cross-fit the stepwise model in five folds. Then weight its baseline and its effect by how much
#    they lower the held-out *R-loss*, which is the squared error of the model's first equation. An
#    effect that the held-out customers do not confirm gets no weight. Where {term}`overlap` is
#    poor, shrink it towards the average. The later steps fit the remainder.
# 3. **Screen the dictionary.** Score every term from sums within bins, and keep the best few
#    hundred.
# 4. **Test for an effect that is linear in $m(x)$.** If there clearly is one, keep it outside the
#    single effects, so that a feature's term must explain something that risk does not.
# 5. **Run Gibbs sampling.** For each single effect in turn, subtract the others, compute $\alpha$
#    on the residual, and draw a term and its coefficient. A term may act on the baseline, on the
#    effect, on both, or on the treated arm alone. The last two let the pooled outcome, which is
#    less noisy than a difference, help to find it. One more single effect may hold a smooth surface
#    over two features.
# 6. **Average** the draws of several chains. With no evidence, every score stays near $\bar\tau$.
#    For a continuous outcome, the draws in which the effect is constant get extra prior weight.
#    For a binary outcome, clip the scores to the range from −1 to 1.
#
# In the source, `r_learner.py` runs these steps. `strong_effects.py` and `smooth_baseline.py` are
# step 2, `screening.py` is step 3, and `susie.py` is step 5. `hyperparameters.py` lists every
# constant, with its origin.

# %%
model = SteadyUplift().fit(experiment.features, experiment.outcome, experiment.treatment)

# %%
show.table(
    model.terms_.head(6),
    "steady_terms",
    f"""The likeliest terms in the semisynthetic pilot of seed {settings.seed}. The weight is a
    term's α, summed over the single effects, and the coefficient is its α times b. Similar terms
    share their weight, so read them as a description.""",
)

# %% [markdown]
# Why does one customer score highest? `contributions` splits a score into a common start and a part
# for each feature, which add up to it.

# %%
contributions = model.contributions(experiment.features)
top_contributions = contributions.loc[contributions.sum(axis=1).idxmax()]
largest_terms = top_contributions.abs().nlargest(4).index
print(f"Score {top_contributions.sum():.3f}:", top_contributions[largest_terms].round(3).to_dict())

# %% [markdown]
# These are the four largest parts. They describe the model, and do not say that changing a feature
# would change the effect.
#
# ## Comparison with paper 1's models and tuned baselines
#
# We give SteadyUplift the same runs, fractions and prices as the seven models, under the corrected
# specification. Those models are not tuned, so beating them proves little. The *tuned baselines*
# are Models 2 and 4 with a cross-validated penalty, and the X-, R- and DR-learners of
# [chapter 11](11_meta_learners.ipynb). A model of churn risk joins them too, because that is what
# most firms use.

# %%
study = compute.steady_study(settings)
performance = study.summary("semisynthetic")
revenue = study.runs.groupby("model", sort=False)["test_ir"]
show.save(performance, "steady_performance")
learner_revenue = revenue.get_group(LEARNER_NAME).to_numpy()
differences = {
    label: estimate_mean(learner_revenue - values.to_numpy())
    for label, values in revenue
    if label != LEARNER_NAME
}
best_model = performance["mean_ir"].loc[range(1, 8)].idxmax()
best_tuned = performance["mean_ir"].loc[compute.TUNED_BASELINES].idxmax()


def describe_difference(label):
    if differences[label].low > 0:
        return "more than"
    return "less than" if differences[label].high < 0 else "about as much as"


shown_models = [label for label in performance.index if label not in (1, 3, 7)]
show.figure(
    plot_revenue_against_stability(performance.loc[shown_models]),
    "steady_tradeoff",
    f"""SteadyUplift earns {describe_difference(best_tuned)} the best tuned baseline, and
    {describe_difference(CHURN_RISK)} a churn-risk model""",
    f"""Chapter 5's plot in the {settings.scenario.replace("_", " ")} scenario, without Models 1, 3
    and 7. “About as much” means that the paired 95% interval includes zero.""",
    alt="A scatter plot of the models, with mean revenue upwards and Jaccard to the right.",
)
comparison = performance[["mean_ir", "target_jaccard"]].assign(
    steady_minus_model={
        label: format_interval(difference.to_dict()) for label, difference in differences.items()
    }
)
show.table(
    comparison.rename(columns={"steady_minus_model": "SteadyUplift’s revenue minus the model’s"}),
    "steady_comparison",
    f"""Means over {settings.n_seeds} runs, in which each model chooses its own fraction. The
    differences are paired, with 95% intervals.""",
)
show.text(
    f"""SteadyUplift earns {describe_difference(best_model)} {format_model(best_model)}, the best of
    the paper's seven, and {describe_difference(best_tuned)} {format_model(best_tuned)}, the best
    tuned baseline. Its Jaccard index is
    {format_number(performance.loc[LEARNER_NAME, "target_jaccard"], ".2f")}, and the highest among
    the tuned baselines is
    {format_number(performance.loc[compute.TUNED_BASELINES, "target_jaccard"].max(), ".2f")}.""",
    "At these prices every model loses money, so these results compare losses."
    if performance["mean_ir"].max() <= 0
    else "",
    "The result may depend on the scenario, so we try those of [chapter 8](08_findings.ipynb).",
)
scenario_differences = compute.steady_differences(settings)
show.save(scenario_differences, "steady_differences")
risk_differences = scenario_differences[scenario_differences["baseline"] == CHURN_RISK]
tuned_rows = scenario_differences[scenario_differences["baseline"].isin(compute.TUNED_BASELINES)]
tuned_differences = tuned_rows.loc[tuned_rows.groupby("case", sort=False)["estimate"].idxmin()]


def count_results(cases):
    return f"ahead in {(cases['low'] > 0).sum()} and behind in {(cases['high'] < 0).sum()}"


show.figure(
    partial(
        plot_forest,
        {"Minus the best tuned": tuned_differences, "Minus churn risk": risk_differences},
        "SteadyUplift’s true revenue minus a baseline’s",
    ),
    "steady_against_risk",
    f"""Of {len(risk_differences)} scenarios, SteadyUplift is {count_results(tuned_differences)}
    against the best tuned baseline, and {count_results(risk_differences)} against churn risk""",
    f"""Paired differences between target sets of {format_percent(max(settings.fractions))}, with
    95% intervals. The scenario above has {risk_differences["runs"].max()} runs, and each other has
    {risk_differences["runs"].min()}. “Ahead” and “behind” mean that the interval excludes zero.""",
    alt="Two forest plots of a difference in revenue, with a row for each simulated scenario.",
)

# %% [markdown]
# ## Against other learners
#
# One scenario proves little, so there are four more kinds of test. We call the competitors *peers*:
#
# - The tuned baselines above, and Models 2 and 4 untuned. The “Ridge” learners are chapter 11's.
# - A churn-risk model, listed as “Risk list”.
# - An X-learner on boosted trees {cite:p}`kunzel2019`, a lasso R-learner and a causal forest, each
#   tuned by cross-validation.
# - A Bayesian causal forest {cite:p}`hahn2020`. It is slow, so it runs only on the stress test and
#   the public benchmarks.
#
# These are the tests. *Error* is the root mean squared error of the CATE on new customers.
#
# - **The stress test** has ten designs with a continuous outcome: the four of {cite:t}`nie2021`,
#   the targeted selection of {cite:t}`hahn2020`, and five of ours. The learner was developed on
#   other seeds, sizes and noise levels of the same designs. None of these instances was used for
#   tuning, so they are the best evidence here. Half of them had scored an earlier version, whose
#   losses showed which designs needed work.
# - **Simulated campaigns** have weak effects on a binary outcome. {term}`Regret` is the share of
#   the attainable gain over random targeting that a target set misses. The {term}`Jaccard distance`
#   is between target sets from independent pilots. The learner was tuned on other campaigns, but
#   these were scored several times, and decided which components were deleted. We wrote them, so
#   they share our idea of what effects look like.
# - **Two public benchmarks** have strong simulated effects on a continuous outcome: the 2016
#   Atlantic Causal Inference Conference competition (ACIC) of {cite:t}`dorie2019`, and the Infant
#   Health and Development Program (IHDP) of {cite:t}`hill2011`. We use their published treatment
#   assignments, which are confounded, and also reassign treatment at random, 50:50.
# - **Real trials** are Hillstrom's, a promotion at Starbucks, an insurer's campaign and a mailing
#   to voters. They have no truth, so a target set is valued by {term}`AIPW scores <AIPW score>`.
#
# Each simulated campaign takes real covariates, and simulates the treatment and the outcome.
# `benchmarks/campaigns.py` has the formulas.
#
# | Campaign | Covariates | Pilot size | The true effect |
# |:--|:--|--:|:--|
# | smooth | Telco | 6,000 | Linear in charges and tenure |
# | sparse | Insurance | 7,000 | A logistic curve in age alone |
# | threshold | Hillstrom | 12,000 | Steps in past spending and recency |
# | interaction | Starbucks | 10,000 | Nonzero only where two conditions both hold |
# | non-monotone | Telco | 6,000 | U-shaped in charges |
# | tied to risk | Voting | 12,000 | Linear in the control response rate |
# | rare | Hillstrom | 40,000 | A relative increase of an outcome of about 1% |
# | unequal arms | Voting | 20,000 | A trend and a step, with 12% treated |
# | useless columns | Hillstrom | 12,000 | A trend and a step, beside 50 columns of noise |
# | irregular baseline | Hillstrom | 12,000 | Two steps, on an oscillating baseline |
# | ring | Starbucks | 12,000 | A ring in the plane of two features |
# | twisted | Telco | 6,000 | A sine wave in a sum of two features |
# | dense | Telco | 6,000 | Small equal parts from seven binary features |

# %%
benchmark = load_benchmark()
results = benchmark.campaigns
public_results = benchmark.public
trials = benchmark.trials
ratios = benchmark.compute_ratios()
versions = format_list(f"{name} {number}" for name, number in benchmark.versions.items())
show.text(
    f"""These results are saved, and do not follow this book's parameters. They come from
    `{benchmark.command}` and `benchmarks/stress.py`, with {versions}. Each of the
    {results["campaign"].nunique()} campaigns has {benchmark.pilots} pilots, and target sets hold
    {format_percent(benchmark.share)} of customers. One more campaign is left out, because the
    learner was changed after it missed that one."""
)
show.table(
    ratios,
    "peers",
    """SteadyUplift's loss divided by that of the peer which is best on average, with a 95% interval
    over campaigns or instances. Below 1 is better. Errors are compared by their geometric means.
    The churn-risk model is left out of the Jaccard distance, since it is stable even when
    wrong.""",
    formats=dict.fromkeys(["ratio", "low", "high"], show.decimals(2)),
)
show.text(
    f"""Each public benchmark has {public_results["instance"].nunique()} instances here. All were
    seen while the learner was developed, so those ratios are optimistic. IHDP's outcome is
    exponential in one arm, which suits step 2 exactly."""
)
stress_ratios = benchmark.compute_stress_ratios()
show.table(
    stress_ratios.drop(columns="ratio_to_median"),
    "stress_test",
    f"""The stress test: SteadyUplift's error divided by that of each design's best peer, as a
    geometric mean over {benchmark.stress["seed"].nunique()} instances, and its range over them.""",
    formats=dict.fromkeys(["ratio", "smallest", "largest"], show.decimals(2)),
)
lost_designs = stress_ratios.index[stress_ratios["ratio"] > 1]
show.text(
    f"""No one peer is best on every design, so this comparison is harder. SteadyUplift has the
    lowest error on {len(stress_ratios) - len(lost_designs)} of the {len(stress_ratios)} designs.
    **It loses on** {format_list(f"“{design}”" for design in lost_designs)}. Where the true effect
    is nearly linear or constant, a linear learner has less to estimate. On no instance is its error
    more than {stress_ratios["ratio_to_median"].max():.2f} times the median peer's."""
)
best_peer = ratios.loc["Simulated campaigns: regret", "best_peer"]
regret = results.pivot(index="campaign", columns="learner", values="regret")
win_count = (regret[LEARNER_NAME] < regret[best_peer]).sum()
show.figure(
    partial(plot_peer_comparison, results, LEARNER_NAME, best_peer),
    "peers",
    f"""SteadyUplift has less regret than “{best_peer}” in {win_count} of {len(regret)}
    campaigns""",
    "That peer has the lowest mean regret. Lower is better in both panels.",
    alt="Two dot plots of regret and Jaccard distance by campaign, for SteadyUplift and its peers.",
)
min_peer_regret = regret.drop(columns=LEARNER_NAME).min(axis=1)
excess_regret = (regret[LEARNER_NAME] - min_peer_regret).sort_values(ascending=False)
lost_campaigns = excess_regret.index[excess_regret >= 0.01]
losses = pd.DataFrame(
    {
        "SteadyUplift’s regret": regret[LEARNER_NAME],
        "best_peer": regret.idxmin(axis=1),
        "Its regret": min_peer_regret,
    }
)
show.table(
    losses.loc[lost_campaigns],
    "lost_campaigns",
    f"""**Where it loses.** In {len(lost_campaigns)} of the {len(regret)} campaigns, some peer's
    regret is lower by 0.01 or more.""",
    formats=dict.fromkeys(["SteadyUplift’s regret", "Its regret"], show.decimals(2)),
)
peer_results = trials[trials["learner"] != LEARNER_NAME]
best_peer_rows = peer_results.groupby("trial", sort=False)["estimate"].idxmax()
best_peer_results = peer_results.loc[best_peer_rows].set_index("trial")
trial_summary = trials[trials["learner"] == LEARNER_NAME].set_index("trial")[["estimate"]]
trial_summary = trial_summary.join(
    best_peer_results[["learner", "lead_estimate", "lead_low", "lead_high"]]
)
show.table(
    trial_summary.set_axis(["uplift", "best_peer", "difference", "low", "high"], axis="columns"),
    "real_trials",
    f"""Real trials, cut to {benchmark.most_rows:,} customers and halved {benchmark.splits} times:
    the held-out uplift among SteadyUplift's target set, and its difference from that trial's best
    peer, with a 95% interval.""",
)
show.text(
    f"""Of its {len(peer_results)} comparisons with a peer on a real trial, it is significantly
    ahead in {(peer_results["lead_low"] > 0).sum()} and significantly behind in
    {(peer_results["lead_high"] < 0).sum()}. Taken a split at a time, it is significantly behind in
    {peer_results["splits_behind"].sum()} of {len(peer_results) * benchmark.splits}. Its point
    estimate is below the best peer's on {(trial_summary["lead_estimate"] < 0).sum()} of the
    {len(trial_summary)} trials, so they give no evidence that it is better than a tuned peer."""
)

# %% [markdown]
# ## Stability selection, and a price on turnover
#
# **Which customers are selected reliably?** `selection_frequency` refits on random halves of the
# pilot, and counts how often each customer is chosen. Those who nearly always are form a stable
# core. The rest are near the threshold, where one customer is about as good as another.
#
# **Is a new target set worth the turnover?** Say that adding or dropping a customer costs
# $\lambda$. A customer with an expected gain $g$ who was in the last target set stays if
# $g > -\lambda$. One who was not joins if $g > \lambda$. Under a cap, rank by the gain so adjusted.
# Here a second pilot brings a second target set.

# %%
periods = compute.two_periods(settings)
MAX_SHARE = compute.STEADY_SHARE
gains = settings.value * periods[["last_score", "score", "true_effect"]] - settings.cost
no_targets = np.zeros(len(periods))
previous_targets = revise_list(gains["last_score"], no_targets, change_cost=0, max_share=MAX_SHARE)
curve = change_curve(gains["score"], previous_targets, max_share=MAX_SHARE)

# %%
revised_targets = [
    revise_list(gains["score"], previous_targets, change_cost, MAX_SHARE)
    for change_cost in curve["change_cost"]
]
curve["true_profit"] = [gains["true_effect"][targets].sum() for targets in revised_targets]
show.save(curve, "change_curve")
top_customers = periods["score"].nlargest(int(MAX_SHARE * len(periods))).index
selection_frequencies = periods["frequency"].loc[top_customers]
core_share = (selection_frequencies >= 0.8).mean()
show.figure(
    plot_selection_stability(selection_frequencies, curve, gains[previous_targets].sum()),
    "core_and_change",
    f"{format_percent(core_share)} of the top {format_percent(MAX_SHARE)} are selected reliably",
    f"""Left: how often refits choose the top {format_percent(MAX_SHARE)} of customers. Right: what
    the best target set gains over the last one, for each amount of change.""",
    alt="A histogram of selection frequency, and a curve of profit against customers changed.",
)
unpenalised = curve.iloc[0]
expected_gain = curve["profit"] - gains["score"][previous_targets].sum()
efficient = curve[expected_gain >= 0.8 * expected_gain.max()].iloc[-1]
true_gain = unpenalised["true_profit"] - gains["true_effect"][previous_targets].sum()
show.text(
    f"""{format_percent(core_share)} of the top customers are chosen in at least four refits of
    five.""",
    f"""With no cost of change, {format_count(unpenalised["changed"], "customer")} would join or
    leave the target set. The new scores predict a gain of {format_money(expected_gain.iloc[0])}
    from that, and the true gain is {format_money(true_gain)}. The prediction is optimistic, because
    it ignores the first pilot. A change cost of {format_money(efficient["change_cost"])} keeps four
    fifths of the predicted gain, with {format_count(efficient["changed"], "change")}."""
    if unpenalised["changed"]
    else "The two target sets are the same, or both empty, so there is no change to price.",
)

# %% [markdown]
# ## Maximising the worst-case uplift
#
# Add split is one guess at a well-spread campaign. We can instead solve for it. Cut the best leaves
# into clusters of similar customers, simulate $S$ errors $s$, and let $u_{sc}$ be cluster $c$'s
# uplift under each. Choose the campaign's shares $w_c$ to maximise the mean of its worst 5% of
# outcomes, the conditional value at risk ({term}`CVaR`) of {cite:t}`rockafellar2000`:
#
# $$\max_{w,\, q}\ q - \frac{1}{0.05\, S} \sum_s \Big(q - \sum_c u_{sc} w_c\Big)^+ .$$
#
# At the optimum $q$ is the 5% quantile of the campaign's uplift, and $(z)^+ = \max(z, 0)$. This is
# a linear programme. We hold it to add split's size, and to a mean no lower than add split's. Then
# we judge both on fresh errors, including kinds that it was not solved for.

# %%
cvar_results = compute.cvar_study(settings)
caption_prefix = "" if cvar_results["real"].all() else "**Simulated customers, not Hillstrom's.** "
results_by_method = cvar_results.pivot(index=["unit", "solved_for", "faced"], columns="method")
table = pd.DataFrame(
    {
        f"{heading}, {format_method_name(method).lower()}": results_by_method[metric, method]
        for metric, heading in {"mean_uplift": "Mean", "tail_uplift": "Worst 5%"}.items()
        for method in ("add_split", "programme")
    }
)
show.table(
    table,
    "simulated_spreading" if caption_prefix else "spreading",
    f"""{caption_prefix}Uplift under fresh errors, over the radii above zero, by where the errors
    were assumed to strike and where they did.""",
    formats=dict.fromkeys(table, lambda uplift: format_number(uplift, ".4f")),
)
mean_uplift = results_by_method["mean_uplift"].astype(float)
tail_uplift = results_by_method["tail_uplift"].astype(float)
is_matching_error = table.index.get_level_values("solved_for") == table.index.get_level_values(
    "faced"
)
has_better_tail = tail_uplift["programme"] > tail_uplift["add_split"]
has_lower_mean = mean_uplift["programme"] < mean_uplift["add_split"] - 0.00005
positive_tails = tail_uplift[is_matching_error].query("add_split > 0")
ratios = format_list(
    f"{ratio:.1f}" for ratio in positive_tails["programme"] / positive_tails["add_split"]
)
show.text(
    f"""{caption_prefix}Where errors strike as assumed, the programme has the better worst 5% in
    {has_better_tail[is_matching_error].sum()} of {is_matching_error.sum()} cases, and a lower mean
    in {has_lower_mean[is_matching_error].sum()}.""",
    f"""In those cases, where add split's worst 5% is positive, the programme's is {ratios} times as
    large."""
    if len(positive_tails)
    else "",
    f"""Under errors that it was not solved for, it gains nothing on the worst 5% in
    {(~has_better_tail[~is_matching_error]).sum()} of {(~is_matching_error).sum()} cases, and has a
    lower mean in {has_lower_mean[~is_matching_error].sum()}. It insures against the errors that you
    name, and takes the leaves' noisy uplifts for the truth.""",
)

# %% [markdown]
# ## Takeaways
#
# - Revenue and stability need not be a trade-off. Averaging over the models that the data allow
#   lowers the variance that harms both.
# - Judge a learner against tuned baselines. No learner here is best on every problem.
# - Turnover near the threshold matters least, and a price on change removes it first.
# - An optimiser is only as good as its scenarios. Test it on others.
#
# ## Exercises
#
# **Exercise 1.** Shuffle the arms, so that there is no effect to find, and fit again. How widely
# do the scores spread now?

# %% tags=["solution"]
shuffled_treatment = np.random.default_rng(0).permutation(experiment.treatment)
null_model = SteadyUplift().fit(experiment.features, experiment.outcome, shuffled_treatment)
score_std = model.predict(experiment.features).std()
null_score_std = null_model.predict(experiment.features).std()
print(f"Standard deviation with real arms {score_std:.3f}, and shuffled {null_score_std:.3f}")

# %% tags=["solution"]
show.text(
    f"""With shuffled arms the scores spread {format_number(null_score_std / score_std, ".2f")}
    times as widely. With no evidence the prior pulls every score towards the average. That is what
    lets a score be set against the break-even effect."""
)

# %% [markdown]
# **Exercise 2.** Are the scores calibrated? Group the customers in `periods` into fifths by score,
# and compare each fifth's mean score with its true effect.

# %% tags=["solution"]
quintile = pd.qcut(periods["score"].rank(method="first"), 5, labels=range(1, 6))
by_quintile = periods.groupby(quintile)[["score", "true_effect"]].mean()
print(by_quintile.round(3))

# %% tags=["solution"]
error = by_quintile["score"] - by_quintile["true_effect"]
show.text(
    f"""The scores are within {format_points(error.abs().max())} of the truth in every fifth. In the
    top fifth they {"overstate" if error.iloc[-1] > 0 else "understate"} it. Selection bias raises
    the highest scores, and shrinkage lowers them. In one pilot either may dominate."""
)

# %% [markdown]
# **Exercise 3.** Four customers have gains of 5, 1, −1 and −5, and only the last two were on the
# last target set. Who is in the best target set if a change costs 2?

# %% tags=["solution"]
print(revise_list([5, 1, -1, -5], previous=[0, 0, 1, 1], change_cost=2))

# %% [markdown] tags=["solution"]
# The first and the third. Adding the second would gain 1, and dropping the third would save 1, and
# neither is worth a change that costs 2.
