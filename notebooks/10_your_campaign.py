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
# # Planning your own campaign
#
# Should we run the campaign, for whom, and what will it earn? This chapter takes a pilot through
# `design`, `plan`, `score` and `review`, and then on to the next campaign. The business is
# invented, so we can check each answer against the truth. [The reference page](campaigns.md) lists
# every option.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - What a pilot must record, and how large it must be.
# - How a verdict is reached, and why "no" and "not yet" are different.
# - How a holdout turns a forecast into a measurement.
# - How to beat today's rule, keep to real limits, and go on learning.

# %% tags=["parameters"]
seed = 0
call_value = 180.0
call_cost = 15.0

# %% tags=["setup"]
from steadylift import Settings
from steadylift.book import show
from steadylift.campaign import (
    describe_baseline,
    describe_design,
    describe_drift,
    describe_plan,
    describe_review,
    plot_profit_by_size,
    sample_effect,
)
from steadylift.formatting import (
    format_integer,
    format_interval,
    format_money,
    format_percent,
    format_points,
)

settings = Settings.from_notebook(globals())

# %% [markdown]
# ## A tiny example
#
# A stayer is worth 100 and a call costs 5. Of 400 customers who were called, 320 stayed, and so
# did 288 of 400 controls. Does calling everyone pay?

# %%
import numpy as np
import pandas as pd

treated_rate = 320 / 400
control_rate = 288 / 400
variance = treated_rate * (1 - treated_rate) / 400 + control_rate * (1 - control_rate) / 400
profit_per_call = 100 * (treated_rate - control_rate) - 5
margin_of_error = 1.96 * 100 * np.sqrt(variance)
print(f"Profit for each call: {profit_per_call:.1f} ± {margin_of_error:.1f}")

# %% [markdown]
# The call clearly *works*, and yet we cannot tell whether it *pays*. A pilot must be large enough
# to tell the effect from break-even, not only from zero.
#
# ## Designing a pilot
#
# **Columns.** Give each customer one row, with an ID, the arm, the outcome, and features as they
# stood *before* assignment. Assign the arms at random, from the same customers whom the campaign
# would cover. Keep everyone who was drawn, even if the call went unanswered: the campaign will have
# such calls too.
#
# **Randomisation.** Record how it was made. If the share contacted differed between enrolment
# batches, pass the batch as `strata`. If whole stores were drawn, pass the store as `cluster`:
# twenty stores are twenty randomised units, however many customers they hold. `plan` stops if it
# finds either undeclared.
#
# **Value** is the *margin* that one more good outcome brings, over a horizon that you believe. It
# is not revenue. If it differs much between customers, give it as a column.
#
# **Cost** is what one more contact costs. A discount that goes to everyone who stays is an
# *incentive*, and has its own option, because the sure things collect it too.
#
# **Size.** With equal arms and a retention near $p$, telling an effect from break-even when they
# differ by $d$ takes about
#
# $$n = 4\, p (1 - p) \left(\frac{1.96 + 0.84}{d}\right)^2$$
#
# customers, for 80% power. That is for a group named in advance. If a fifth of the
# base responds, the pilot needs five times as many, and more again to find them.

# %%
effect_margins = np.array([0.01, 0.02, 0.05, 0.1])
sizes = pd.DataFrame(
    {
        f"{retention:.0%} stay": 4 * retention * (1 - retention) * (2.8 / effect_margins) ** 2
        for retention in (0.5, 0.7, 0.9)
    },
    index=pd.Index(
        [format_points(margin) for margin in effect_margins], name="distance_from_break_even"
    ),
)
show.table(
    sizes,
    "pilot_sizes",
    "Customers needed, in both arms together.",
    formats=dict.fromkeys(sizes, format_integer),
)

# %% [markdown]
# `design` does this sum for your own customers, from last period's outcome, and draws the pilot. It
# pairs customers by their predicted risk and treats one of each pair at random, so the arms are
# balanced. The outcome is churn, so we say that "no" is the good one.

# %%
import steadylift
from steadylift.campaign import sample_churn, sample_customers, sample_last_period, sample_pilot

customers = sample_customers(40_000, settings.seed + 1, first_id=10_001)
last_period = sample_last_period(customers, settings.seed)
options = {
    "outcome": "churned",
    "good": "no",
    "seed": settings.seed,
    "value": settings.call_value,
    "cost": settings.call_cost,
}
try:
    draw = steadylift.design(last_period, **options)
except steadylift.InputError as error:  # At some prices no pilot can be profitable.
    draw = None
    print(error)

# %%
if draw:
    title, *sentences = describe_design(draw.summary)
    show.quote(f"**{title}.**", *sentences)

# %% [markdown]
# That size is for the average effect, which decides whether to call everyone. We also want to learn
# *whom* to call, so we would pass a larger `size`. `draw.save("draw")` writes the assignment, and
# the table that `plan` will need.
#
# ## Plan
#
# Here are the results of a larger pilot. `months` is a customer's tenure. Today the firm calls
# those who ring support often, so we record that rule in a column, and name it as a baseline.

# %%
pilot = sample_pilot(seed=settings.seed)
pilot["called_today"] = pilot["support_calls"] >= 2
print(f"{len(pilot):,} customers")
pilot[["months", "autopay", "called_today", "group", "churned"]].head(3)

# %%
options |= {"treatment": "group", "compare": ["called_today"], "workers": 1}
plan = steadylift.plan(pilot, **options, customers=customers)

# %%
summary = plan.summary
title, *sentences = describe_plan(summary)
show.quote(f"**{title}.**", *sentences)

# %% [markdown]
# `plan` first checks the pilot. It then splits the customers into five folds, and for each fold
# learns a target list from the other four. So every list is valued on customers who had no part in
# making it. Three policies are valued by [doubly robust estimates](08_findings.ipynb): the list,
# the offer to everyone, and the most promising fifth. The first rule that applies gives the
# verdict:
#
# 1. **Inconclusive**, if an arm has too few events to trust an interval.
# 2. **Target**, if the list clearly pays, and clearly beats any offer that pays when given to
#    everyone.
# 3. **Everyone**, if an offer to everyone clearly pays.
# 4. **Nobody**, if everyone and even the best fifth would clearly lose.
# 5. **Inconclusive** otherwise, with the size of pilot that should settle it.
#
# A pilot that only just passes has usually been lucky, so its forecast is corrected for selection
# bias. Exercise 3 shows why.

# %%
show.figure(
    plot_profit_by_size(summary),
    "campaign_profit",
    "A profit is significantly positive where the whole band is above zero",
    "The pilot's out-of-fold profit against the size of the list, as the plan's report draws it.",
    alt="A curve of profit against the share of customers contacted, with a 95% band.",
)
segments = pd.DataFrame(summary["segments"])[["segment", "rule", "customers", "selected"]]
show.table(segments, "campaign_segments", "The plan's segments. `plan.sql` gives them as SQL.")
true_gain = settings.call_value * sample_effect(customers) - settings.call_cost
is_launched = summary["selected"] > 0
show.text(
    f"""Since the business is invented, we can check. Its contacts would truly earn
    {format_money(true_gain[plan.targets["contact"] == 1].sum())}, where the plan forecast
    {format_interval(summary["profit"])}."""
    if is_launched
    else "Without a launch, nobody is marked for contact.",
    f"""Calling everyone would earn {format_money(true_gain.sum())}, and an oracle
    {format_money(true_gain.clip(lower=0).sum())}. `plan.save("plan")` writes the list, the rules,
    the policy and a page for a manager.""",
)

# %% [markdown]
# ## Does it beat what we do today?
#
# A list that pays may still be no better than the present rule. Both are valued on the same rows,
# so customers who are on both lists, or on neither, add no noise to the difference. A list of those
# most likely to leave is always among the baselines.

# %%
show.text(*(describe_baseline(summary, baseline) for baseline in summary["lead_over"]))

# %% [markdown]
# ## Reasons for each customer
#
# Each row of the list has a `score`, which here is the expected profit of a contact, and the
# expected `uplift`, which is what chapter 9 called the score. It also names the features that raise
# the uplift most. Those come from [chapter 9's contributions](09_steadier_policies.ipynb). They
# describe the model, and are not causes.

# %%
plan.targets.nlargest(3, "score")[["customer_id", "score", "uplift", "reason"]].round(2)

# %% [markdown]
# ## Costs and constraints
#
# Calls to some customers take longer, and some customers have opted out. With costs that differ, a
# budget should go by profit *for each unit spent*. Here is what that is worth, by the plan's
# scores.


# %%
def add_cost_and_consent(table):
    contact_cost = settings.call_cost * (0.5 + 0.4 * table["support_calls"])
    return table.assign(call_cost=contact_cost, consent=table["customer_id"].str[-1] != "0")


costs = add_cost_and_consent(customers)["call_cost"]
profit = settings.call_value * plan.targets["uplift"] - costs
profit = profit[profit > 0]
budget = costs[profit.index].sum() / 2
for rule, priority in {"By profit": profit, "By profit for the money": profit / costs}.items():
    ranking = priority[profit.index].sort_values(ascending=False).index
    is_within_budget = costs[ranking].cumsum() <= budget
    print(f"{rule}: {profit[ranking][is_within_budget].sum():,.0f}")

# %% [markdown]
# `plan` does this when `cost` names a column and there is a `budget`. It can also hold each group
# to a share, and an integer programme then settles the customers near the threshold. The same
# constraints apply inside the folds, so the estimate is of the list that you will use. We put these
# on the last plan below.

# %%
constraints = {
    "cost": "call_cost",
    "eligible": "consent",
    "group": "region",
    "min_group_share": {"north": 0.5},
}

# %% [markdown]
# ## Score
#
# Next quarter there are new customers, and the base has grown older. `score` applies the saved
# policy with no refitting, and compares the new file with the pilot by the population stability
# index, which is 0 for no change and large above 0.25. It draws a new holdout, because the last
# one's remaining customers are subject to survivorship bias.

# %%
next_customers = sample_customers(40_000, settings.seed + 2, first_id=100_001)
next_customers["months"] += 8
targets = steadylift.score(plan, next_customers)
targets[targets["selected"] == 1].drop(columns="stamp").head(3)

# %%
show.text(
    f"""It selects {targets["selected"].sum():,} customers, and holds out
    {targets["holdout"].sum():,} of them. {describe_drift(targets.attrs["drift"])}"""
)

# %% [markdown]
# ## Review
#
# The holdout is a random part of the selected customers, who are left alone. It makes the campaign
# a trial of itself. We run the campaign twice: once as planned, and once in a scenario where the
# call has stopped working. Each selected row carries a checksum, `stamp`, by which `review` sees
# whether rows have been dropped or marked otherwise.

# %%
reviews = {}
if targets["selected"].any():
    for case, effect_multiplier in {"As planned": 1, "The call stops working": 0}.items():
        churned = sample_churn(
            next_customers, effect_multiplier * targets["contact"], settings.seed + 3
        )
        reviews[case] = steadylift.review(plan, targets.assign(churned=churned))

# %%
for case, review in reviews.items():
    title, *sentences = describe_review(review.summary)
    show.quote(f"*{case}.* **{title}.** {' '.join(sentences)}")
if reviews:
    power = summary["holdout_power"]
    show.text(
        f"""The plan said beforehand that its holdout could detect a profit of
        {format_money(power["detectable_per_contact"])} for each contact, against the
        {format_money(power["promised_per_contact"])} that it expected. Look at those two figures
        before a campaign starts: a holdout chosen by habit is often too small to show anything."""
    )
else:
    show.text("At these prices the plan selects nobody, so there is no campaign to review.")

# %% [markdown]
# ## Keep learning
#
# A list that calls only the best never learns about the rest. `explore` also calls a share of the
# others at random, and the list records each customer's propensity. With the holdout, that makes
# the whole campaign a trial, which `history` adds to the pilot. Suppose that the call has begun to
# work on everyone in the west.

# %%
customer_subset = add_cost_and_consent(customers[:10_000])
extra_effect = 0.2 * (customer_subset["region"] == "west")
explored = steadylift.score(plan, customer_subset, explore=0.2, eligible="consent")
if explored["contact"].any():
    churned = sample_churn(
        customer_subset, explored["contact"], settings.seed + 4, extra=extra_effect
    )
    history = [(explored.assign(churned=churned), customer_subset)]
    revised_options = options | constraints | {"compare": [], "exclude": ["called_today"]}
    revised = steadylift.plan(
        add_cost_and_consent(pilot), **revised_options, customers=customer_subset, history=history
    )

# %%
if explored["contact"].any():
    current_effect = sample_effect(customer_subset) + extra_effect
    current_gain = settings.call_value * current_effect - customer_subset["call_cost"]
    attainable_gain = current_gain[customer_subset["consent"]].clip(lower=0).sum()
    was_selected = explored["selected"] == 1
    is_selected = revised.targets["selected"] == 1
    in_west = extra_effect > 0
    show.text(
        f"""The pilot's list holds {format_percent(was_selected[in_west].mean())} of the west, and
        the revised one {format_percent(is_selected[in_west].mean())}. At each customer's own cost
        they would truly earn {format_money(current_gain[was_selected].sum())} and
        {format_money(current_gain[is_selected].sum())}, of an attainable
        {format_money(attainable_gain)}. The random calls were expected to earn
        {format_interval(explored.attrs["exploring"]["profit"])}: that is the price of finding
        out.""",
        f"""The pilot's rows now have a weight of
        {format_percent(revised.summary["history"][0]["weight"])}. A period counts for less the more
        clearly its effect differs from later ones.""",
    )
    groups = pd.DataFrame(revised.summary["groups"]).set_index("group").drop(columns="contact")
    show.table(
        groups,
        "campaign_groups",
        f"""Whom the revised list reaches. Guaranteeing a place to half of the north costs about
        {format_money(revised.summary.get("price_of_limits", 0))} in profit.""",
        formats={"share": format_percent},
    )
else:
    show.text("Without a launch there is no campaign to learn from.")

# %% [markdown]
# ## Takeaways
#
# - Size a pilot by its distance from break-even, and record only what was known beforehand.
# - A launch needs an interval above zero, on customers who did not choose the list.
# - Keep a holdout, and check first that it can answer your question.
# - Set the list against today's rule, and spend a little on those whom it passes over.
#
# ## Exercises
#
# **Exercise 1.** Someone adds a column, `answered`, for customers who picked up the phone. What
# does `plan` do?

# %% tags=["solution"]
answered = (pilot["group"] == "call") & (pilot["support_calls"] > 0)
try:
    steadylift.plan(pilot.assign(answered=answered), **options)
except steadylift.InputError as error:
    print(str(error).split(". ")[0])

# %% [markdown] tags=["solution"]
# It stops. Only the treated can answer, so the column predicts the arm. Nothing known before random
# assignment can do that.

# %% [markdown]
# **Exercise 2.** A stayer is worth 100, and gets a voucher of 20 if they were contacted. Contact
# itself is free. Two groups both have an uplift of 0.1; left alone, 20% of the first stay, and 80%
# of the second. Which should be contacted?

# %% tags=["solution"]
for baseline_retention in (0.2, 0.8):
    profit_per_contact = 100 * 0.1 - 20 * (baseline_retention + 0.1)
    print(f"{baseline_retention:.0%} stay anyway: {profit_per_contact:.0f} a contact")

# %% [markdown] tags=["solution"]
# Only the first, since in the second most vouchers go to customers who would have stayed.
# With an incentive, uplift alone no longer ranks customers. Pass `incentive=20`, and `plan` allows
# for it.

# %% [markdown]
# **Exercise 3.** A call truly earns 3, and a pilot measures that with a standard error of 3. How
# often does the pilot pass, and what does it then report on average?

# %% tags=["solution"]
estimates = np.random.default_rng(0).normal(3, 3, 100_000)
passed = estimates[estimates > 1.96 * 3]
print(f"{len(passed) / len(estimates):.0%} pass, and they report {passed.mean():.1f}")

# %% [markdown] tags=["solution"]
# About one in six passes. A pilot passes only if it measures about twice the truth, or more. The
# estimate is unbiased over all pilots, but not over those that pass, and only those lead to a
# campaign. So `plan` forecasts the true profit that is likeliest *given* that the pilot passed.
