"""Synthetic data of a subscription business, on which to try the commands."""

import numpy as np
import pandas as pd
from scipy.special import expit


def sample_customers(n: int, seed: int, first_id: int = 1) -> pd.DataFrame:
    """Simulate a customer table, whose features are mutually independent.

    Parameters
    ----------
    n : int
        The number of customers.
    seed : int
        The seed of the random number generator.
    first_id : int, default 1
        The first of the consecutive customer IDs.

    Returns
    -------
    pandas.DataFrame of shape (n, 7)
        The columns ``customer_id``, ``months``, ``plan``, ``monthly_bill``, ``support_calls``,
        ``autopay`` and ``region``.

    Examples
    --------
    >>> sample_customers(2, seed=0, first_id=41)["customer_id"].tolist()
    ['0000041', '0000042']
    """
    rng = np.random.default_rng([0, seed])
    return pd.DataFrame(
        {
            "customer_id": [f"{number:07d}" for number in range(first_id, first_id + n)],
            "months": rng.integers(1, 73, n),
            "plan": rng.choice(["basic", "plus", "premium"], n, p=[0.45, 0.35, 0.2]),
            "monthly_bill": rng.gamma(9, 6, n).round(2),
            "support_calls": rng.poisson(1.2, n),
            "autopay": rng.choice(["yes", "no"], n),
            "region": rng.choice(["north", "south", "east", "west"], n),
        }
    )


def sample_effect(customers: pd.DataFrame) -> pd.Series:
    """Return the true conditional average treatment effect (CATE) of a call on retention.

    The effect is positive for newer customers, and largest for those without autopay. It is
    negative for customers of more than 54 months.

    Parameters
    ----------
    customers : pandas.DataFrame
        A table with the columns ``months`` and ``autopay``, as from `sample_customers`.

    Returns
    -------
    pandas.Series of shape (n_customers,)
        The reduction in each customer's churn probability.

    Examples
    --------
    >>> import pandas as pd
    >>> customers = pd.DataFrame({"months": [1, 1, 70], "autopay": ["no", "yes", "yes"]})
    >>> sample_effect(customers).round(2).tolist()
    [0.26, 0.08, -0.04]
    """
    newness = expit((26 - customers["months"]) / 4)
    pays_manually = customers["autopay"] == "no"
    return newness * (0.08 + 0.18 * pays_manually) - 0.04 * (customers["months"] > 54)


def sample_churn(
    customers: pd.DataFrame, called: pd.Series, seed: int, extra: pd.Series | float = 0
) -> pd.Series:
    """Simulate one period's churn.

    The churn probability is logistic in ``months`` and ``support_calls``. A call lowers it by
    `sample_effect`.

    Parameters
    ----------
    customers : pandas.DataFrame
        A table from `sample_customers`.
    called : pandas.Series of shape (n_customers,)
        True or 1 for each customer who was called, with the index of `customers`.
    seed : int
        The seed of the random number generator.
    extra : float or pandas.Series of shape (n_customers,), default 0
        An addition to the effect of a call.

    Returns
    -------
    pandas.Series of shape (n_customers,)
        ``"yes"`` for each customer who churned, and otherwise ``"no"``.

    Examples
    --------
    >>> customers = sample_customers(100, seed=0)
    >>> churned = sample_churn(customers, called=customers["months"] < 26, seed=0)
    >>> sorted(churned.unique())
    ['no', 'yes']
    """
    untreated_risk = expit(-0.2 - 0.02 * customers["months"] + 0.25 * customers["support_calls"])
    churn_probability = untreated_risk - called * (sample_effect(customers) + extra)
    uniform = np.random.default_rng([1, seed]).random(len(customers))
    return (uniform < churn_probability).map({True: "yes", False: "no"})


def sample_last_period(customers: pd.DataFrame, seed: int) -> pd.DataFrame:
    """Add the outcome of a simulated period without calls, which `design` needs.

    Parameters
    ----------
    customers : pandas.DataFrame
        A table from `sample_customers`.
    seed : int
        The seed of the random number generator.

    Returns
    -------
    pandas.DataFrame
        A copy of `customers`, with the column ``churned`` from `sample_churn`.

    Examples
    --------
    >>> sample_last_period(sample_customers(100, seed=0), seed=0).columns[-1]
    'churned'
    """
    called = pd.Series(0, index=customers.index)
    return customers.assign(churned=sample_churn(customers, called, seed))


def sample_pilot(n: int = 10_000, seed: int = 0) -> pd.DataFrame:
    """Simulate a randomised pilot, in which each customer is called with probability 0.5.

    Parameters
    ----------
    n : int, default 10000
        The number of customers.
    seed : int, default 0
        The seed for the features, the assignment and the outcome.

    Returns
    -------
    pandas.DataFrame of shape (n, 9)
        The columns of `sample_customers`, the arm in ``group`` (``"call"`` or ``"control"``), and
        the outcome in ``churned`` (``"yes"`` or ``"no"``).

    Examples
    --------
    >>> pilot = sample_pilot(100)
    >>> pilot.shape
    (100, 9)
    >>> sorted(pilot["group"].unique())
    ['call', 'control']
    """
    customers = sample_customers(n, seed)
    called = pd.Series(np.random.default_rng([2, seed]).random(n) < 0.5)
    return customers.assign(
        group=called.map({True: "call", False: "control"}),
        churned=sample_churn(customers, called, seed),
    )
