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
# # Data and preprocessing
#
# Who leaves, and does knowing that tell us whom to call? Paper 1 {cite:p}`pacella2026`
# builds its whole study on one table of customers. This chapter prepares such a table, and
# shows what a table of outcomes cannot tell us.

# %% [markdown] tags=["box"]
# **What you will learn**
#
# - What the data hold, and how they become numbers that a model can use.
# - Why preparation is learnt from the training rows alone.
# - Why a churn rate is not the effect of anything.

# %% tags=["parameters"] results=["customers"]
seed = 0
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

# %% tags=["setup"]
from steadylift import Settings
from steadylift.book import (
    compute,
    describe_trial,
    find_informative_groups,
    get_published_table,
    read_trial,
    show,
)
from steadylift.book.figures import plot_rates_by_group
from steadylift.formatting import (
    escape_markdown,
    format_count,
    format_list,
    format_percent,
    format_points,
)
from steadylift.papers import count_telco_customers

settings = Settings.from_notebook(globals())

# %%
trial = read_trial(settings)
show.text(describe_trial(settings))

# %% [markdown]
# ## A tiny example
#
# Three customers are for training and a fourth is for testing. The fourth has no recorded bill,
# and a contract that training never saw. Before you read the output, decide what numbers should
# stand for that customer.

# %%
import numpy as np
import pandas as pd

from steadylift.sampling import split_train_validation_test
from steadylift.stats import encode_features, fit_encoding

training = pd.DataFrame({"bill": [20, 30, 100], "contract": ["monthly", "one year", "two years"]})
testing = pd.DataFrame({"bill": [np.nan], "contract": ["lifetime"]})
encode_features(testing, fit_encoding(training))

# %% [markdown]
# The missing bill takes the median of the *training* bills, and the new contract sets no indicator.
# Nothing about the test customer has influenced the encoding, so that customer can judge a model
# fairly.
#
# ## The table
#
# The outcome throughout is coded so that more is better. For paper 1's customers, it is retention:
#
# $$Y_i = 1 - \text{churn}_i .$$
#
# In every chapter, `settings` holds the page's parameters, and `compute` fetches what follows
# from them.

# %%
customers = compute.customers(settings)
features = customers.features
stayed = customers.outcome
print(f"{len(features):,} customers, of whom {stayed.mean():.1%} stayed")

# %%
if trial:
    arms = pd.Series(stayed).groupby(customers.treatment).agg(n="size", stayed="sum", rate="mean")
    arms = arms.rename(index={False: "Control", True: "Treated"}).rename_axis("arm")
    show.table(arms, "arms", "The two arms.", formats={"rate": format_percent})
    reasons = [f"{escape_markdown(name)} ({reason})" for name, reason in trial.left_out.items()]
    show.text(
        f"""The file passed the checks of `steadylift plan`: no feature predicts the arm or copies
        the outcome. The treated stayed at a rate {format_points(abs(arms["rate"].diff().iloc[1]))}
        {"above" if arms["rate"].is_monotonic_increasing else "below"} the controls'.""",
        f"These columns are not features: {format_list(reasons)}." if reasons else "",
    )
else:
    labels = {
        "records": "Customers",
        "covariates": "Covariates, besides the contract",
        "stayed": "Stayed",
        "churned": "Churned",
        "month_to_month": "Month-to-month contract",
        "long_term": "One-year or two-year contract",
    }
    published_counts = get_published_table("Paper 1, Table 2").iloc[0].astype(int)
    profile = pd.DataFrame(
        {"item": labels, "ours": count_telco_customers(), "paper": published_counts},
        index=list(labels),
    )
    show.text(
        "Telco is a sample that IBM publishes, about a fictional company. The package has a copy."
    )
    show.table(profile, "telco_profile", "**Paper 1, Table 2.** The Telco data in brief.")
    show.text(
        f"""Of these {len(profile)} counts, {(profile["ours"] == profile["paper"]).sum()} are the
        paper's. The covariates describe the household, the services taken, the way of paying, and
        tenure and spending."""
    )
is_numeric = features.dtypes.map(pd.api.types.is_numeric_dtype)
feature_summary = pd.DataFrame(
    {
        "kind": is_numeric.map({True: "number", False: "text"}),
        "values": features.nunique(),
        "missing": features.isna().sum(),
    }
)
show.table(
    feature_summary.rename_axis("feature"),
    "features",
    "Each feature, with its counts of distinct and of missing values.",
    fold="The features",
)

# %% [markdown]
# ## Preparing it
#
# Every run of the study splits the customers afresh into three parts that do not overlap. Models
# are fitted on the first, choices are made on the second, and results are reported on the third:
#
# $$D = D_\text{train} \cup D_\text{val} \cup D_\text{test} . \tag{36}$$
#
# Equations in this book carry the numbers that they have in the papers. A customer's part is
# decided by their *key*, a hash of their ID, and by the run's seed. So sorting the file changes
# nothing.

# %%
train, validation, test = split_train_validation_test(customers.keys, settings.seed)
encoded_features = encode_features(features, fit_encoding(features.iloc[train]))

# %%
rows_by_part = {"Training": train, "Validation": validation, "Test": test}
split = pd.DataFrame(
    {
        "part": name,
        "n": len(rows),
        "share": len(rows) / len(features),
        "retention": stayed[rows].mean(),
    }
    for name, rows in rows_by_part.items()
)
show.table(split, "split", f"The split of seed {settings.seed}.")
missing_counts = features.isna().sum().loc[lambda count: count > 0]
encoding_summary = (
    f"The features become {format_count(encoded_features.shape[1], 'numeric column')}."
)
if not missing_counts.empty:
    encoding_summary += f""" They have {format_count(missing_counts.sum(), "missing value")}, in
    {format_count(len(missing_counts), "feature")}. A missing number takes the median of the
    training rows."""
show.text(
    encoding_summary,
    ""
    if trial
    else """The missing values are the total charges of customers who have not yet been billed. Zero
    would be nearer the truth, but we keep to the paper.""",
)

# %% [markdown]
# ## The outcome by customer group

# %%
if not trial:
    tenure_labels = ["0–12", "13–24", "25–48", "49+"]
    groups = pd.DataFrame(
        {
            "Contract": features["contract"],
            "Tenure, in months": pd.cut(
                features["tenure"], [-1, 12, 24, 48, 99], labels=tenure_labels
            ),
            "Internet service": features["internet_service"],
            "Payment method": features["payment_method"].str.removesuffix(" (automatic)"),
        }
    )
    churned = pd.Series(~stayed, features.index)
    is_monthly = customers.treatment
    show.figure(
        plot_rates_by_group(groups, churned, "Share of customers who churned"),
        "churn",
        "Churn is high with monthly contracts, short tenure, fibre and electronic checks",
        f"""Churn in groups of customers. The dashed line is the overall rate,
        {format_percent(churned.mean())}.""",
        alt="""Four bar charts of the churn rate. It is highest on month-to-month contracts, in the
        first year, with fibre, and with electronic checks.""",
    )
    show.text(
        f"""Month-to-month customers churn at {format_percent(churned[is_monthly].mean())}, and the
        rest at {format_percent(churned[~is_monthly].mean())}. It is tempting to conclude that
        moving people to long contracts would keep them. But customers chose their contracts, and
        those on long ones have been with the company for
        {features["tenure"][~is_monthly].mean():.0f} months on average, against
        {features["tenure"][is_monthly].mean():.0f}. The difference mixes what a contract does with
        who signs one."""
    )
elif not (groups := find_informative_groups(customers)).empty:
    top_feature = escape_markdown(groups.columns[0])
    rates = pd.Series(stayed).groupby(groups.iloc[:, 0]).mean()
    show.figure(
        plot_rates_by_group(groups, pd.Series(stayed), "Share with the good outcome"),
        "churn",
        f"The rate of the good outcome, by {top_feature} and other features",
        """The features along which the outcome varies most, over both arms. The dashed line is
        the overall rate.""",
        alt="Bar charts of the share of customers with the good outcome, in groups of customers.",
    )
    show.text(
        f"""Across the groups of {top_feature}, the rate runs from {format_percent(rates.min())} to
        {format_percent(rates.max())}. That says who stays, and not whom contact would change."""
    )

# %% [markdown]
# ## Takeaways
#
# - Where churn differs between groups that are easy to name, {term}`risk` can be predicted.
# - To learn who would *respond* to a campaign, some customers must have been contacted at random.
#   In paper 1's data nobody was, so the paper has to [simulate a campaign](02_regimes.ipynb).
# - Whatever is learnt from data, even a median, is learnt from the training rows.
#
# ## Exercises
#
# **Exercise 1.** How far does the test customers' retention stray from split to split? Find its
# standard deviation over 100 seeds, and compare it with $\sqrt{p(1-p)/n}$.

# %% tags=["solution"]
splits = [split_train_validation_test(customers.keys, run_seed) for run_seed in range(100)]
empirical_std = np.std([stayed[test_rows].mean() for _, _, test_rows in splits])
formula_std = np.sqrt(stayed.mean() * (1 - stayed.mean()) / len(test))
ratio = empirical_std / formula_std
print(f"Over splits {empirical_std:.4f}, formula {formula_std:.4f}, ratio {ratio:.2f}")

# %% [markdown] tags=["solution"]
# The expected ratio is $\sqrt{0.8} \approx 0.89$, because each test set is a fifth of the same
# customers. With 100 seeds, its standard error is about 0.06. Repeated splitting shows the variance
# between splits. It never shows the sampling variance, from having these customers rather than
# others.

# %% [markdown]
# **Exercise 2.** Shuffle the customers' keys and split them again with the same seed. Are the same
# customers in the test set?

# %% tags=["solution"]
shuffled_keys = np.random.default_rng(1).permutation(customers.keys)
_, _, shuffled_test = split_train_validation_test(shuffled_keys, settings.seed)
print(set(shuffled_keys[shuffled_test]) == set(customers.keys[test]))

# %% [markdown] tags=["solution"]
# Yes. A split by row number would have failed this check, and two analysts with the same data and
# seed would have had different results.
