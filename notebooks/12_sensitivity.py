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
# # Sensitivity analysis
#
# Paper 1 compares its models at one price, one penalty, one sample size and equal arms, and asks
# for other settings to be tried (sections 6.5 and 6.6). Which of its conclusions survive? This
# chapter repeats the semisynthetic study with one change at a time, under the
# {term}`corrected specification`.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - How to run a study over a grid of parameters, and compare its points by paired differences.
# - How much regularisation matters, beside the choice of model.
# - How the best policy depends on the price of a contact.

# %% tags=["parameters", "telco"] results=["scenarios", "sensitivity"]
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
learners = ""
workers = 0

# %% tags=["setup"]
from functools import partial

import pandas as pd

import steadylift
from steadylift.book import compute, describe_regularisation, show
from steadylift.book.figures import (
    plot_forest,
    plot_parameter_response,
    plot_profit_by_price,
    render_price_slider,
    render_variant_explorer,
)
from steadylift.formatting import (
    format_count,
    format_model_name,
    format_percent,
)
from steadylift.papers import BASELINE_SCENARIO, find_best_policies, sweep_prices

settings = steadylift.Settings.from_notebook(globals())

# %% [markdown]
# ## A tiny sweep
#
# A {term}`sweep` runs the whole study at every combination of some parameters' values. This one
# has two runs at each of three costs. The models are fitted once, because no fit depends on a
# price.

# %%
from steadylift import Settings, run_sweep

tiny_sweep = run_sweep({"cost": [5, 15, 30]}, Settings(n_seeds=2, workers=1))
model_2 = tiny_sweep.query("regime == 'semisynthetic' and model == 2")
model_2[["cost", "mean_ir", "target_fraction", "target_jaccard"]].round(2)

# %% [markdown]
# `mean_ir` is Model 2's mean {term}`incremental revenue`, and `target_jaccard` is the
# {term}`Jaccard index` between its runs' target sets. [The manual](manual.md#sweep-parameters)
# shows how to run a sweep of your own.
#
# ## Which conclusions survive
#
# Each *variant* below changes one thing, and keeps the seeds and the test customers:
#
# - **The price:** the cost of a contact.
# - **The regularisation:** the ridge penalty of the logistic regression inside Models 1 to 5.
# - **The base learner:** gradient-boosted trees in place of that regression.
# - **The training size.** Above Telco's size, customers are repeated with new simulated outcomes.
# - **The allocation:** the share of the trial that is treated.
# - **The learner family:** the paper's models compete with [the
#   meta-learners](11_meta_learners.ipynb), with [SteadyUplift](09_steadier_policies.ipynb), and
#   with Models 2 and 4 under a penalty that is tuned by cross-validation.
#
# In each, we retest two claims of [chapter 8](08_findings.ipynb): that uplift models earn more than
# the traditional model (claim 1), and that Model 4 earns most (claim 2b).

# %%
sensitivity = compute.sensitivity(settings)
summary = sensitivity.summary
show.save(summary, "sensitivity")
reference = compute.REFERENCE_VARIANT
points = {variant: (variant, settings.cost) for variant in summary["variant"].unique()}
other_costs = [other for other in summary["cost"].unique() if other != settings.cost]
points = (
    {reference: points[reference]}
    | {f"Cost {other:,g}": (reference, other) for other in other_costs}
    | points
)
run_count = len(sensitivity.revenues[reference, settings.cost])


def tabulate_claim(compare):
    return pd.DataFrame(
        {"case": name, **compare(*point).to_dict()} for name, point in points.items()
    )


claim_1 = tabulate_claim(sensitivity.compare_with_traditional)
claim_2b = tabulate_claim(sensitivity.compare_model_4)
show.save(pd.concat({"1": claim_1, "2b": claim_2b}, names=["claim", "row"]), "sensitivity_claims")
show.figure(
    partial(
        plot_forest,
        {"Claim 1": claim_1, "Claim 2b": claim_2b},
        "Difference in true revenue on the test customers",
    ),
    "sensitivity_claims",
    f"""Claim 1 is supported in {(claim_1["low"] > 0).sum()} of {len(points)} variants. Claim 2b is
    supported in {(claim_2b["low"] > 0).sum()}, and contradicted in
    {(claim_2b["high"] < 0).sum()}""",
    f"""Paired differences over {run_count} runs, with 95% intervals. Left: the mean of Models 2, 4,
    5 and 6 minus Model 1. Right: Model 4 minus the best other uplift model, as in chapter 8.""",
    alt="Two forest plots of a difference in revenue, with a row for each variant of the study.",
)
best_models = pd.DataFrame(
    {
        "variant": name,
        "highest_revenue": sensitivity.find_best_model(*point, "mean_ir"),
        "most_stable": sensitivity.find_best_model(*point, "target_jaccard"),
    }
    for name, point in points.items()
)
show.table(
    best_models,
    "sensitivity_best_models",
    """The uplift model with the highest mean revenue in each variant, and the one with the highest
    Jaccard index. Models that are close may swap ranks by chance.""",
    formats=dict.fromkeys(["highest_revenue", "most_stable"], format_model_name),
)
same_count = (best_models["highest_revenue"] == best_models["most_stable"]).sum()
show.text(
    f"""The highest revenue goes to
    {format_count(best_models["highest_revenue"].nunique(), "model")} across the variants. Paper 1
    finds that the model with the highest revenue is not the most stable (claim 3a). Here one model
    is both in {same_count} of {len(points)} variants.""",
)
show.widget(render_variant_explorer(summary, settings.cost))

# %% [markdown]
# ## Regularisation against the choice of model
#
# The paper compares model families, and does not say that it tuned any. An effect is a small
# difference between two noisy rates, so it may need far more shrinkage than a model of the outcome.

# %%
is_penalty_variant = summary["variant"].str.startswith("Penalty")
by_penalty = summary[is_penalty_variant & (summary["cost"] == settings.cost)]
by_penalty = by_penalty[by_penalty["model"].isin([2, 4, 5, 6])]
penalties = by_penalty["variant"].str.replace(r"\D", "", regex=True).astype(float)
show.figure(
    partial(plot_parameter_response, by_penalty.assign(penalty=penalties), "penalty"),
    "penalty",
    "Revenue and stability against the ridge penalty",
    f"""Means over {run_count} runs, with 95% intervals for the revenue. Model 6 has no penalty, so
    its line is flat.""",
    alt="Line charts of revenue and of the Jaccard index against the penalty, for four models.",
)
show.text(describe_regularisation(sensitivity, settings.cost))

# %% [markdown]
# ## The best policy depends on the price
#
# Only the ratio of cost to value matters. Here we use chapter 8's pilots in the baseline
# {term}`scenario`. Each policy chooses its size from estimates, as a firm must, and may contact
# nobody. The exception is the paper's grid of fractions, which always contacts somebody.

# %%
price_sweep = sweep_prices(compute.scenarios(settings)[BASELINE_SCENARIO])
show.save(price_sweep, "price_sweep")
best_policy = find_best_policies(price_sweep)
price_index = abs(best_policy.index - settings.cost / settings.value).argmin()
show.figure(
    plot_profit_by_price(price_sweep, settings.value, settings.cost),
    "prices",
    f"At this book's prices, the best policy is “{best_policy.iloc[price_index]}”",
    """True profit in the baseline scenario, as a mean over pilots. The oracle knows every effect,
    and is an upper bound rather than a policy. Large losses run off the scale, which may hide the
    whole line of “Everyone”.""",
    alt="Six lines of profit against the ratio of cost to value.",
)
show.widget(render_price_slider(price_sweep, settings.value, settings.cost))
no_contact_ratios = best_policy.index[best_policy == "Nobody"]
show.text(
    f"""Contacting nobody is first the best policy when a contact costs
    {format_percent(no_contact_ratios[0])} of a customer's value. Policies that are close may swap
    ranks by chance."""
    if len(no_contact_ratios)
    else "Some target set beats contacting nobody at every ratio shown.",
    """The best policy here need not be the winner of chapter 8's question A. There, every target
    set had the same size, so only the top of a ranking mattered. Here each target set grows for as
    long as it seems to pay, which rewards a ranking that is also right further down.""",
)

# %% [markdown]
# ## Takeaways
#
# - A ranking of models holds at the settings under which it was made. Sweep them before you
#   generalise.
# - Tune every model's regularisation before comparing model families.
# - Keep the seeds fixed across a grid, so that its points can be compared in pairs.
#
# ## Exercises
#
# **Exercise 1.** In the tiny sweep, how much revenue does Model 2 lose when the cost rises from 5
# to 15? Predict it from the number of customers that it contacts, out of 1,408.

# %% tags=["solution"]
by_cost = model_2.set_index("cost")
loss = by_cost.loc[5, "mean_ir"] - by_cost.loc[15, "mean_ir"]
predicted_loss = 10 * 1_408 * by_cost.loc[5, "target_fraction"]
print(f"Loss {loss:,.0f}; predicted {predicted_loss:,.0f}")

# %% [markdown] tags=["solution"]
# Each contact costs 10 more. The prediction is exact, apart from rounding, unless the higher cost
# makes a run choose another fraction.

# %% [markdown]
# **Exercise 2.** A grid has 4 penalties and 10 costs, with 50 seeds. How many times must each model
# be fitted in one regime?

# %% [markdown] tags=["solution"]
# 200 times: once for each penalty and seed. The costs reuse those fits.
