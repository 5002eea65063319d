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
# # Two experimental regimes
#
# How can we test ways of choosing whom to contact, on data in which nobody was contacted? Paper 1
# has two answers, which it calls {term}`regimes <regime>`. One simulates a randomised campaign on
# the real customers. The other keeps the real outcomes, and pretends that a month-to-month contract
# was the campaign.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - How a semisynthetic experiment makes every customer's true effect known.
# - What a propensity is, and how to see whether two arms overlap.
# - Why the two regimes deserve very different amounts of trust.

# %% tags=["parameters", "telco"]
value = 180.0
cost = 15.0
seed = 0
effect_scale = 1.0
effect_sharpness = 3.0
signal_weights = [1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0, 1.0]
scenario = "baseline"
treated_share = 0.5
contract_as_feature = False

# %% tags=["setup"]
from functools import partial

from steadylift import Settings
from steadylift.book import show
from steadylift.book.figures import plot_propensity_overlap, plot_true_effects
from steadylift.formatting import format_number, format_percent, format_points
from steadylift.papers import PROPENSITY_BOUNDS, TREATED_BOUNDS

settings = Settings.from_notebook(globals())

# %% [markdown]
# ## A tiny example
#
# Each customer has two probabilities of staying: $p_0$ if left alone, and $p_1$ if contacted. The
# effect of contact, or {term}`CATE`, is the difference,
#
# $$\tau(x) = p_1(x) - p_0(x) . \tag{34}$$
#
# Say that a customer who stays is worth 100, and a contact costs 10. Which of these three should
# be contacted?

# %%
import numpy as np
import pandas as pd

from steadylift import paper_regimes
from steadylift.papers import estimate_propensity, observed_uplift
from steadylift.stats import encode_features, fit_encoding

example = pd.DataFrame({"p0": [0.2, 0.6, 0.9], "p1": [0.25, 0.8, 0.8]}, index=["A", "B", "C"])
example["effect"] = example["p1"] - example["p0"]
example["profit"] = 100 * example["effect"] - 10
example

# %% [markdown]
# Only B. Customer A is the likeliest to leave but barely responds, and contact pushes C away. In
# general a contact pays when $\tau$ is above the {term}`break-even` effect: the cost $C$ of a
# contact divided by the value $V$ of a customer who stays.
#
# ## The semisynthetic regime
#
# The covariates are real, and all else is drawn afresh in each run. The treatment $T_i$ is 1 if
# customer $i$ is contacted, and is assigned at random. The outcome $Y_i$ is 1 if they stay, and is
# drawn with the probability for their {term}`arm`:
#
# $$T_i \sim \text{Bernoulli}(0.5), \tag{29}$$
#
# $$Y_i \sim \text{Bernoulli}\big(p_{T_i}(x_i)\big) . \tag{33}$$
#
# Left alone, a customer stays with a logistic probability, where $\sigma$ is the logistic
# function:
#
# $$p_0(x) = \sigma\big(\eta_0(x)\big) . \tag{30}$$
#
# Contact adds an increment, and the sum is kept within bounds:
#
# $$
# \begin{aligned} \delta = {} & 0.18 s_\text{pers} + 0.10 u \cr & - 0.08 s_\text{risk} - 0.12
# s_\text{dog} , \end{aligned} \tag{31}
# $$
#
# $$p_1 = \operatorname{clip}(p_0 + \delta,\ 0.01,\ 0.95) . \tag{32}$$
#
# Equations 29 to 33 are the data-generating process, or {term}`generator`. The paper gives these
# weights, and describes the ingredients only in words. We fill them in by three rules:
#
# - **The baseline** $\eta_0$ is a logistic regression of Telco's real retention on the traits that
#   the paper names, recalibrated by a *shift* and a *slope*.
# - **The signal** $u$ is a standardised sum of nine traits, with the paper's signs. It rises with
#   a month-to-month contract, fibre, electronic checks and paperless bills. It falls with each
#   longer contract, tech support, online security and tenure. The parameter `signal_weights` sets
#   their weights, which by default are equal.
# - **Each soft component** is a smooth step, $s = \sigma\big(k\,(z - z_0)\big)$, where $z$ is a
#   standardised profile, $z_0$ a *threshold*, and $k$ is `effect_sharpness`. The persuadable
#   profile adds up a monthly contract, fibre, electronic checks and short tenure. The high-risk
#   profile is $-\eta_0$, and the sleeping-dog profile is $\eta_0$.
#
# The shift, the slope and the three thresholds are **fitted to six published numbers**, which
# [the page of choices](choices.ipynb) names. Those six never count as reproduced.

# %%
semisynthetic = paper_regimes(settings)["semisynthetic"]
response = semisynthetic.get_response()
break_even = settings.cost / settings.value
effect = response["effect"]

# %%
show.figure(
    plot_true_effects(response, break_even),
    "true_effects",
    f"Contact pays for {format_percent((effect > break_even).mean())} of these customers",
    """Every customer's true effect, against their probability of staying anyway, and as a
    histogram. The paper describes this generator (section 4.1.1) but does not draw it.""",
    alt="""A scatter plot of true effect against baseline retention, beside a histogram of the
    effect, with a line at zero.""",
)
is_capped = response["p0"] > TREATED_BOUNDS[1]
show.text(
    f"This build treats {format_percent(settings.treated_share)} of customers, and not half."
    if settings.treated_share != 0.5
    else "",
    f"This build simulates chapter 8's scenario “{settings.scenario.replace('_', ' ')}”."
    if settings.scenario != "baseline"
    else "",
    f"This build multiplies the increment by {settings.effect_scale:g}."
    if settings.effect_scale != 1
    else "",
    f"""In percentage points, the effects run from {format_points(effect.min())} to
    {format_points(effect.max())}, and average {format_points(effect.mean())}. At a value of
    {settings.value:,g} and a cost of {settings.cost:,g}, break-even is {format_points(break_even)}.
    Contact pays for {format_percent((effect > break_even).mean())} of customers, and does harm to
    {format_percent((effect < 0).mean())}.""",
    f"""Without contact, {format_percent(response["p0"].mean())} of these customers stay. For
    {format_percent(is_capped.mean())} of them $p_0$ exceeds the upper bound in equation 32, so
    their effect is necessarily negative. The correlation between the effect and the risk of leaving
    is {format_number(effect.corr(1 - response["p0"]), ".2f")}: the nearer that is to 1, the better
    an ordinary churn model would do here. The paper means its effect not to follow risk, but the
    traits that it says raise the effect are those that raise churn in Telco. So [chapter
    8](08_findings.ipynb) tries other scenarios too.""",
)

# %% [markdown]
# ## The contract proxy
#
# The second regime simulates nothing. The outcome is real retention, and
#
# $$T_i = \mathbb{1}\{\text{contract}_i = \text{monthly}\} . \tag{35}$$
#
# Customers chose this "treatment" themselves. The usual adjustment compares customers who were
# equally likely to be treated. That probability, $e(x) = \Pr(T = 1 \mid x)$, is the
# {term}`propensity`. The comparison assumes {term}`unconfoundedness`, and needs {term}`overlap`: at
# every propensity there must be customers of both arms. We estimate the propensity in both regimes,
# to see what good and bad overlap look like.

# %%
experiments = {name: regime(settings.seed) for name, regime in paper_regimes(settings).items()}
propensities = {}
for name, experiment in experiments.items():
    X = encode_features(experiment.features, fit_encoding(experiment.features)).to_numpy()
    all_rows = np.arange(len(experiment))
    propensities[name] = estimate_propensity(X, experiment.treatment, train_rows=all_rows)

# %%
propensities_and_arms = {
    name: (propensities[name], experiment.treatment) for name, experiment in experiments.items()
}
show.figure(
    partial(plot_propensity_overlap, propensities_and_arms),
    "overlap",
    "Random assignment gives overlap, and a chosen contract does not",
    """Estimated propensities by arm. A comparison needs customers both above and below the axis.
    The paper warns of poor overlap (section 3.3) but does not draw it.""",
    alt="""Mirrored histograms. In the semisynthetic regime both arms sit near one half. In the
    proxy regime the treated pile up near one and the controls near zero.""",
)
min_propensity, max_propensity = PROPENSITY_BOUNDS
regimes = pd.DataFrame(
    {
        "regime": name,
        "treated_share": experiment.treatment.mean(),
        "treated_retention": experiment.outcome[experiment.treatment].mean(),
        "control_retention": experiment.outcome[~experiment.treatment].mean(),
        "observed_uplift": observed_uplift(experiment.treatment, experiment.outcome),
        "true_uplift": np.nan if experiment.true_effect is None else experiment.true_effect.mean(),
        "extreme_propensities": np.mean(
            (propensities[name] < min_propensity) | (propensities[name] > max_propensity)
        ),
    }
    for name, experiment in experiments.items()
).set_index("regime")
show.table(
    regimes,
    "regimes",
    f"""The two regimes of paper 1's section 4.1, at seed {settings.seed}. The last column is the
    share with a propensity below {min_propensity} or above {max_propensity}. The proxy's true
    uplift is unknown.""",
)
show.text(
    f"""In the proxy regime {format_percent(regimes.loc["proxy", "extreme_propensities"])} of
    customers have an arm that is all but certain, so they have almost nobody to be compared
    with.""",
    """That is because the contract is among the features in this build, and it *is* the
    treatment."""
    if settings.contract_as_feature
    else """That is with the contract left out of the features. Left in, it would give the arm
    away for everyone. The published numbers suggest that the authors left it in, as
    [chapter 4](04_selection.ipynb) shows.""",
)

# %% [markdown]
# ## Takeaways
#
# - The semisynthetic regime has a known truth, but it is a truth that we wrote. A model that wins
#   here has won in one simulated scenario.
# - The proxy regime has real outcomes, but no random assignment and poor overlap. Nor is a monthly
#   contract something that one could send to a customer.
# - Plot the propensities before you estimate anything from data that were not randomised.
#
# ## Exercises
#
# **Exercise 1.** The treated-minus-control difference estimates the mean effect. Use the
# probabilities in `response` to simulate 500 campaigns. Is the estimate centred on the truth, and
# what is its standard error?

# %% tags=["solution"]
rng = np.random.default_rng(0)
estimates = []
for _ in range(500):
    treated = rng.random(len(response)) < 0.5
    stayed = rng.random(len(response)) < np.where(treated, response["p1"], response["p0"])
    estimates.append(observed_uplift(treated, stayed))
print(f"Truth {effect.mean():.4f}, mean estimate {np.mean(estimates):.4f}")
print(f"Standard deviation over campaigns {np.std(estimates, ddof=1):.4f}")

# %% [markdown] tags=["solution"]
# The mean estimate is close to the truth, and yet one campaign strays by the standard deviation
# shown. Randomising removes bias, not noise. This is the error with every customer counted. Within
# a segment a tenth as large, it is about three times as great.

# %% [markdown]
# **Exercise 2.** In `experiments["proxy"]`, compare the arms' retention among customers of similar
# tenure. How much of the raw difference is left, and is it the effect of the contract?

# %% tags=["solution"]
proxy = experiments["proxy"]
tenure_band = pd.cut(proxy.features["tenure"], [-1, 6, 12, 24, 48, 72])
by_band_and_arm = pd.Series(proxy.outcome, tenure_band.index).groupby(
    [tenure_band, proxy.treatment]
)
rates = by_band_and_arm.mean().unstack()
stratified_difference = (
    (rates[True] - rates[False]) * tenure_band.value_counts(normalize=True)
).sum()
print(f"Raw difference: {observed_uplift(proxy.treatment, proxy.outcome):.3f}")
print(f"Within bands of tenure: {stratified_difference:.3f}")

# %% [markdown] tags=["solution"]
# Most of the difference is left, but it is still no causal effect. Tenure is one of many
# differences between the groups, and it is itself partly a result of the contract.
