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
# # A primer: risk is not uplift
#
# This page is for a reader who knows regression and nothing about causal inference. It explains
# why "who will leave?" is the wrong question for a retention campaign, and what the right one
# needs.

# %% tags=["parameters"]
seed = 0

# %% tags=["setup"]
from steadylift import Settings
from steadylift.book import show

settings = Settings.from_notebook(globals())

# %% [markdown]
# ## Potential outcomes
#
# Contact is the *treatment*: $T = 1$ for a customer who is contacted, and $T = 0$ for a *control*,
# who is not. The *outcome* is $Y = 1$ for a customer who stays. Each customer has two
# {term}`potential outcomes`: $Y(1)$, whether they stay if we contact them, and $Y(0)$, whether they
# stay if we do not. That makes four kinds of customer.
#
# | Kind | Left alone | Contacted | Contact is |
# |:--|:--|:--|:--|
# | Persuadable | leaves | stays | worth a customer |
# | Sure thing | stays | stays | wasted |
# | Lost cause | leaves | leaves | wasted |
# | Sleeping dog | stays | leaves | harmful: it reminds them to cancel |
#
# We want the persuadables. But only one potential outcome is ever observed, so nobody's kind is
# ever seen. A contacted customer who stays may be a persuadable or a sure thing. There is no label
# to train on.
#
# ## The conditional average treatment effect
#
# What we can learn is an average over customers with the same features $x$:
#
# $$\tau(x) = \mathbb{E}\big[Y(1) - Y(0) \mid x\big] .$$
#
# This is the conditional average treatment effect ({term}`CATE`), which marketers call
# {term}`uplift`. It is the share of persuadables minus the share of sleeping dogs. A customer who
# leaves is said to *churn*. A churn-risk model estimates something else, the *risk*
# $\Pr(Y(0) = 0 \mid x)$, which is the share of persuadables plus the share of lost causes.
#
# Here are three groups whose make-up we invent.

# %%
import numpy as np
import pandas as pd

kinds = pd.DataFrame(
    [[0.05, 0.15, 0.80, 0.00], [0.25, 0.60, 0.15, 0.00], [0.02, 0.83, 0.03, 0.12]],
    index=["Moving house", "Watching prices", "Forgot they pay"],
    columns=["persuadable", "sure_thing", "lost_cause", "sleeping_dog"],
)
kinds["risk"] = kinds["persuadable"] + kinds["lost_cause"]
kinds["uplift"] = kinds["persuadable"] - kinds["sleeping_dog"]

# %%
show.table(kinds.rename_axis("group"), "kinds", "Three invented groups of customers.")

# %% [markdown]
# A churn model sends the offer to people who are moving house, and almost none of them can be kept.
# The money is with the middle group. {cite:t}`ascarza2018` found this pattern in real campaigns.
#
# ## Randomisation identifies the CATE
#
# Assign the treatment at random. The two {term}`arms <arm>`, treated and control, are then alike in
# everything but the contact, so the difference in their retention estimates the uplift. Such a
# trial, on a sample of customers, is a *pilot*.

# %%
rng = np.random.default_rng(settings.seed)
kind_index = rng.choice(4, size=20_000, p=kinds.loc["Watching prices"].iloc[:4])
stays_if_contacted = np.isin(kind_index, [0, 1])  # Persuadables and sure things.
stays_if_not = np.isin(kind_index, [1, 3])  # Sure things and sleeping dogs.

contacted = rng.random(len(kind_index)) < 0.5
stayed = np.where(contacted, stays_if_contacted, stays_if_not)
print(f"With random assignment: {stayed[contacted].mean() - stayed[~contacted].mean():.3f}")

# %% [markdown]
# That is close to this group's true uplift. Now let agents choose. They are good at their job, and
# mostly call the customers who are about to leave.

# %%
called = rng.random(len(kind_index)) < np.where(stays_if_not, 0.1, 0.8)
stayed = np.where(called, stays_if_contacted, stays_if_not)
print(f"With agents choosing: {stayed[called].mean() - stayed[~called].mean():.3f}")

# %% [markdown]
# The same offer now seems to drive people away. This is {term}`confounding`.
#
# ## Three assumptions
#
# The difference between the arms, among customers with the same features, equals the CATE:
#
# $$\tau(x) = \mathbb{E}[Y \mid T{=}1, x] - \mathbb{E}[Y \mid T{=}0, x] ,$$
#
# provided that three assumptions hold.
#
# | Assumption | Meaning | It fails when |
# |:--|:--|:--|
# | {term}`Unconfoundedness` | Given $x$, treatment is independent of the potential outcomes. | Agents choose by something that is not in the data. |
# | {term}`Overlap` | The {term}`propensity` $e(x) = \Pr(T = 1 \mid x)$ is neither 0 nor 1. | Every new customer gets the call, so none is a control. |
# | {term}`SUTVA` | A customer's outcome depends only on their own treatment, which has one version. | Customers pass a voucher on to friends in the control arm. |
#
# Randomisation guarantees the first two. The third, the stable unit treatment value assumption,
# depends on how the campaign is run. In data that were not randomised, overlap can be checked, but
# unconfoundedness cannot.
#
# ## From uplift to a decision
#
# In a linear model, uplift is the arm's main effect plus its interactions with the features. The
# interactions decide whom to contact. They are small and noisy beside main effects, which is why
# this book spends so long on uncertainty.
#
# If a customer who stays is worth $V$ and a contact costs $C$, contact those for whom
#
# $$V\, \tau(x) > C .$$
#
# ## Post-treatment variables
#
# A table of results often holds columns such as "opened the e-mail". Suppose that the e-mail does
# nothing, and that loyal customers are the ones who open it.

# %%
loyal = rng.random(len(kind_index)) < 0.5
stayed = rng.random(len(kind_index)) < np.where(loyal, 0.9, 0.5)
opened = contacted & loyal
print(f"Openers against controls: {stayed[opened].mean() - stayed[~contacted].mean():.3f}")

# %% [markdown]
# A model given that column finds a large effect, and held-out rows confirm it, because they have
# the column too. Yet it is useless: nobody has opened an e-mail that has not been sent. Every
# feature must be known *before* treatment is assigned.
#
# ## Takeaways
#
# - Target the change that contact makes, and not the risk.
# - That change can be measured for groups, never for a person, and reliably only by randomisation.
# - Contact pays when the uplift is above the cost divided by the value.
#
# ## Exercises
#
# **Exercise 1.** A customer is worth 100 and a contact costs 8. What does contacting 1,000
# customers of each group earn?

# %% tags=["solution"]
print((1000 * (100 * kinds["uplift"] - 8)).round().to_string())

# %% [markdown] tags=["solution"]
# Only the middle group pays. The riskiest loses money, although contact does help it a little.

# %% [markdown]
# **Exercise 2.** In some group, 70% stay when contacted and 60% when not. What are the smallest
# and largest shares of persuadables that fit?

# %% tags=["solution"]
print(f"From {0.7 - 0.6:.0%} to {min(0.7, 1 - 0.6):.0%}")

# %% [markdown] tags=["solution"]
# From 10% to 40%, since a persuadable is one of the 40% who leave if left alone. Each extra
# persuadable can be hidden by a sleeping dog. A trial gives their difference, and the
# difference is all that the profit depends on.
