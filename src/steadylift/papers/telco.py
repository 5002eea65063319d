"""Paper 1, section 4.1: IBM's Telco customer churn sample. `NOTICE.md` gives the credit."""

from functools import cache
from importlib.resources import files

import pandas as pd

from steadylift.arrays import HashArray
from steadylift.io.ids import hash_ids

NUMERIC_COLUMNS = ["tenure", "monthly_charges", "total_charges"]
REDUNDANT_LEVELS = ["No internet service", "No phone service"]


def read_raw_telco() -> pd.DataFrame:
    """Read the embedded file, indexed by the customer's row number in IBM's original."""
    with (files("steadylift.papers") / "telco.csv.gz").open("rb") as file:
        return pd.read_csv(file, compression="gzip", index_col="customer")


def load_telco() -> pd.DataFrame:
    """Return the covariates and the outcome `retained`, which is the complement of churn.

    `REDUNDANT_LEVELS` become "No", because two other columns hold the same information. Missing
    total charges stay missing, so that each run imputes them from its own training rows.
    """
    return _load_shared_telco().copy()


@cache
def _load_shared_telco() -> pd.DataFrame:
    raw = read_raw_telco()
    categorical_columns = raw.columns.difference([*NUMERIC_COLUMNS, "churn"])
    covariates = raw.drop(columns="churn").replace(REDUNDANT_LEVELS, "No")
    covariates = covariates.astype(dict.fromkeys(categorical_columns, "category"))
    return covariates.assign(retained=raw["churn"] == "No")


def is_month_to_month(telco: pd.DataFrame) -> pd.Series:
    return telco["contract"] == "Month-to-month"


def select_covariates(telco: pd.DataFrame, contract_flag: bool) -> pd.DataFrame:
    """Drop the outcome. With `contract_flag`, `contract` is binary, as Table 2's "ContractBin"."""
    features = telco.drop(columns="retained")
    if contract_flag:
        return features.assign(contract=is_month_to_month(features))
    return features


def get_telco_features(keys: HashArray) -> pd.DataFrame:
    """Return the covariates of the customers whose hashed IDs are `keys`, in that order."""
    features = load_telco().drop(columns="retained")
    rows = pd.Index(hash_ids(features.index)).get_indexer(keys)
    return features.iloc[rows]


def count_telco_customers() -> dict[str, int]:
    """Compute the counts of paper 1's Table 2 from the embedded Telco data.

    Returns
    -------
    dict of str to int
        The number of ``records`` and ``covariates``; the customers who ``stayed`` or ``churned``;
        and those on a ``month_to_month`` or a ``long_term`` contract. As in Table 2, the contract
        is not counted among the covariates.

    Examples
    --------
    >>> count_telco_customers()["records"]
    7043
    """
    telco = load_telco()
    is_monthly = is_month_to_month(telco)
    return {
        "records": len(telco),
        "covariates": len(telco.columns.drop(["retained", "contract"])),
        "stayed": int(telco["retained"].sum()),
        "churned": int((~telco["retained"]).sum()),
        "month_to_month": int(is_monthly.sum()),
        "long_term": int((~is_monthly).sum()),
    }
