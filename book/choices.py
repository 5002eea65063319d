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
# # Choices and parameters
#
# The papers leave many details unsaid, so the book has two specifications. The *corrected* one is
# what we recommend. The *reconstructed* one is our best guess at what the authors did, and **was
# chosen by its fit to their numbers**. “Published” always means the authors' own numbers. This page
# gives every choice. Where one could change a conclusion it is a parameter, and [the
# manual](manual.md) shows how to set it.

# %% tags=["parameters"]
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
error_centre = "customer"
error_distance = "customer"
add_split_axis = "feature"
purchase_value = 35.0
email_cost = 0.1
call_value = 180.0
call_cost = 15.0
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
import pandas as pd

from steadylift import Settings
from steadylift.book import show
from steadylift.settings import PARAMETERS, format_parameter

settings = Settings.from_notebook(globals())

# %% [markdown]
# ## Where the specifications differ
#
# | Choice | Reconstructed | Corrected, and why |
# |:--|:--|:--|
# | Features of Models 5 to 7 | Only Table 2's groups of services and of tenure and expenditure | All of them, so that a comparison is of methods |
# | Class weights in Models 1 to 4 | Balanced | None. Weights distort probabilities, so a score is no longer an uplift |
# | The contract | A month-to-month flag, in both regimes | A three-level feature, excluded in the proxy regime |
# | An arm with nobody in it | Its retention is 0 | The value is undefined |
# | Uplift@K | The top of each arm | The top of all customers, who are the ones contacted |
# | Unequal arms | No correction | Overlap weights in Models 4 to 7, and inverse propensity weights in the Qini curve and Uplift@K |
# | The Qini coefficient's scale | An ideal in which everyone responds | The ranking that hindsight would give |
# | Paper 2's errors | Anywhere in the box that holds the customers | On a customer, so that every error is a test |
# | Paper 2's split | The one whose tree is most like the paper's | The book's seed, and further trees |
#
# The parameters `contract_as_feature`, `empty_arm`, `uplift_ranking`, `radius_unit`, `error_centre`
# and `error_distance` change only the corrected specification.
#
# ## What was fitted
#
# `python scripts/calibrate.py` repeats each of these, on seeds that the book does not use.
#
# - **The specification of paper 1** was settled on Panel B, which has no unknown generator. For the
#   features of Models 5 to 7 we tried all 31 sets of Table 2's groups. Adding the household fits
#   Panel B as well, and we took the smaller set. We had seen Panel A while exploring, so it is not
#   a blind test.
# - **The generator** has five coefficients fitted to six numbers of Panel A: the revenues of Models
#   1, 3, 5 and 7, and the target Jaccards of Models 1 and 7. Nothing about Models 2, 4 and 6 or the
#   wins is among them. The fit keeps the generator's control retention near Telco's, and both
#   specifications use it. **The generator was calibrated twice.** The first set of six targets
#   included three of Table 5's uplifts, which come from one run and are too noisy to fit, so it was
#   replaced. That first fit left the Jaccards further from the paper's, and Model 2's revenue
#   nearer.
# - **Paper 2's split** is the one of 1,000 that has nine positive leaves and the nearest campaign
#   sizes. No error was simulated to choose it.
#
# ## What we tried, and what is unexplained
#
# These fitted Panel B no better: one-against-rest and one-against-one for Model 4; other penalties;
# only Table 2's key variables; ordinal codes for categories; and other depths and leaf sizes for
# Model 7. For paper 2, we tried errors on customers and in the best leaf, distances to the leaves'
# centres, and other orders of the categories.
#
# A lower and flatter baseline than the fitted one comes nearer to Panel A's revenues and Qini
# coefficients, Model 2's above all. We do not use it, because choosing it would fit those numbers
# too. No generator that we tried makes Model 4 as stable as the paper's.
#
# No specification that we found gives the persuadable Jaccards of Model 7 in Panel A and of Models
# 2 and 4 in Panel B, or Model 1's Qini and Model 3's Uplift@10 in Panel B. Table 5's target set
# holds 211 customers, where rounding up gives 212.
#
# ## Paper 1
#
# These hold in both specifications, unless the first table says otherwise.
#
# | Left open | The default, and why | Parameter |
# |:--|:--|:--|
# | The baseline's coefficients | A logistic regression of real retention on the traits that the paper names. Its level and its spread are fitted. | |
# | The uplift signal's weights | Equal, since only their signs are given. | `signal_weights` |
# | The three soft components | The same logistic step for each, at a fitted threshold. [The chapter](02_regimes.ipynb) gives the profiles. | `effect_sharpness` |
# | The size of the effect | Equation 31 as printed. | `effect_scale` |
# | The seeds | Consecutive, from the first. To get runs that share nothing with a build's, add `n_seeds` to its seed. | `seed` |
# | Stratifying the splits | None: the paper says only that they are random. | |
# | Missing total charges | The median of the training rows, so that test rows have no influence. | |
# | Coding the covariates | An indicator for each level, or one for a yes/no. "No internet service" and "No phone service" count as "No". | |
# | Regularisation | scikit-learn's default ridge penalty, on standardised columns. | `penalty` |
# | Model 7's tree | Shallow, with leaves of at least 50 customers, so that a leaf's rate means something. | `tree_depth` |
# | Ties at the cut | Exactly $\lceil fn \rceil$ customers, with ties broken by a hash of the customer and the run's seed. Equation 3 takes every tied customer, which lets a tree overshoot its budget. | |
# | The propensity model | Logistic, on the models' own features, fitted on the training and validation rows. | |
# | A target set with an empty arm | Its value is undefined. It is counted, left out of means, and never chosen over a target set with a value. If no fraction has a value, the model takes the smallest and cannot win. | `empty_arm` |
# | The floor of 3% on the fraction | Not applied. The paper's grid meets it anyway, and a grid that you give is used whole. | `fractions` |
# | Equal validation revenues | The smaller target set within a model; a seeded draw between models. | |
# | The representative run | The median is over the runs that the model won. Ties go to the lower model number, then the lower seed. | |
# | The surrogate tree | Fitted on the test customers, as Table 5's counts imply. A leaf holds at least 3% of them, and a split must lower the Gini impurity by 0.002. | `rule_depth` |
#
# ## Paper 2
#
# | Left open | The default, and why | Parameter |
# |:--|:--|:--|
# | The seven features | Recency, history, men's, women's, newbie, zip code and channel: all that were known before the e-mail, without the banded copy of history. | |
# | Coding the two categories | Ordinal codes, which keep seven features: rural, suburban, urban; and phone, multichannel, web. | |
# | The two e-mails | Pooled, as the paper's two thirds implies. | |
# | The tree | CART with Gini impurity, limited only by the leaf size. | |
# | Fewer than three positive leaves | The methods use the three best all the same. | |
# | The unit of radius | The mean distance of all customers, which is the literal reading. The chapter shows both. | `radius_unit` |
# | Where an error is centred | There is one in each run. In the box, a Halton sequence spreads them evenly, so that the counts owe little to the seed. | `error_centre` |
# | What the distance runs to | The customer, as equation 1 is worded. | `error_distance` |
# | Errors at different radii | The same centres at every radius and for every method, which sharpens comparisons. | |
# | The random halves and thirds | Exact shares, drawn once for each tree, since the paper's campaign sizes do not vary between runs. | |
# | How add split halves a leaf | At the median of one feature, as a tree would. It tries every feature in both leaves, and keeps the halves whose centres are farthest apart. | `add_split_axis` |
#
# ## Misprints
#
# | Where | We read it as |
# |:--|:--|
# | Paper 1, equation 10 | The first bracket is $q_\text{TR} + q_\text{CN}$, as equation 11 requires. |
# | Paper 2, equation 1 | The bracket is $1 - 2\cos(\pi r / 2R)$. |
# | Paper 2, equation 4 | The leaf that attains the minimum, among those other than the best. |
#
# ## The parameters of this build

# %%
parameters = pd.DataFrame(
    {
        "parameter": f"`{name}`",
        "value": format_parameter(getattr(settings, name)).replace(",", ", "),
        "default": format_parameter(parameter.default).replace(",", ", "),
        "meaning": f"{parameter.metadata['meaning']} Allowed: {parameter.metadata['domain']}.",
        "from_the_papers": parameter.metadata["stated"],
    }
    for name, parameter in PARAMETERS.items()
)
show.table(
    parameters,
    "parameters",
    "Every parameter. The last column says whether a paper states the default.",
    markdown=["parameter"],
)
