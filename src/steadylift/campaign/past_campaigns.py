"""Reading the campaigns of `history`, with the checks of `review` and of a pilot."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadylift.arrays import FloatArray, IntArray
from steadylift.campaign.baseline_policies import read_baseline_policies
from steadylift.campaign.customers import CustomerData, read_customers, validate_customers
from steadylift.campaign.economics import Economics
from steadylift.campaign.history import Period
from steadylift.campaign.pilot import MAX_PILOT_ROWS, TableSchema
from steadylift.campaign.target_files import (
    COMMON_COLUMNS,
    FLAG_COLUMNS,
    FORMAT_2_COLUMNS,
    IssuedList,
    get_id_column,
    get_outcome_column,
    read_issued_list,
)
from steadylift.errors import InputError, Parameter
from steadylift.io.cells import to_text, unescape_formulas
from steadylift.io.features import read_features
from steadylift.io.ids import hash_clusters, hash_ids
from steadylift.io.sources import ReadOptions, Source
from steadylift.io.tables import Table, read_table
from steadylift.stats.balance import find_arm_predictors

BALANCE_SAMPLE_SIZE = 50_000


@dataclass(frozen=True)
class CampaignSources:
    """The two tables of an earlier campaign, and how to read each."""

    results: Source
    results_options: ReadOptions
    customers: Source
    customers_options: ReadOptions


def read_history(
    sources: Sequence[CampaignSources],
    schema: TableSchema,
    economics: Economics,
    pilot_baselines: pd.DataFrame,
    accepted_columns: Collection[str],
) -> tuple[list[Period], list[str]]:
    """Return each campaign, and the notices from reading its files."""
    if sources and schema.id is None:
        raise InputError(
            t"{Parameter('history'):name} matches customers by their ID, so it needs "
            t"{Parameter('id'):name}."
        )
    periods = []
    notices: list[str] = []
    for source in sources:
        results = _read_results(source.results, schema, source.results_options)
        customer_table = read_customers(
            source.customers,
            schema,
            source.customers_options,
            MAX_PILOT_ROWS,
            extra_columns=list(pilot_baselines),
            optional_columns=[schema.eligible] if schema.eligible else [],
        )
        customers = validate_customers(customer_table, schema, economics, accepted_columns)
        period = _join_campaign(results, customers, schema, pilot_baselines)
        _check_balance(period, schema, economics)
        periods.append(period)
        notices += [*results.notices, *customer_table.notices]
    if len(set(map(_compute_fingerprint, periods))) < len(periods):
        raise InputError(t"{Parameter('history'):name} has the same campaign twice.")
    return periods, notices


def _compute_fingerprint(period: Period) -> int:
    marks = 1 + period.arm + 16 * (period.outcome != 0)
    return int(np.sum(period.customers * marks.astype(np.uint64)))


def _read_results(source: Source, schema: TableSchema, options: ReadOptions) -> Table:
    """Read a list with its outcome, which becomes the last column."""
    id_column = get_id_column(schema)
    outcome_column = get_outcome_column(schema, [id_column, *COMMON_COLUMNS, *FORMAT_2_COLUMNS])
    names = [id_column, "offer", *FLAG_COLUMNS]
    table = read_table(
        source, [*names, outcome_column], MAX_PILOT_ROWS, options, FORMAT_2_COLUMNS, FLAG_COLUMNS
    )
    names += filter(table.has_column, FORMAT_2_COLUMNS)
    return table.select_columns([*names, outcome_column])


def _join_campaign(
    results: Table, customers: CustomerData, schema: TableSchema, pilot_baselines: pd.DataFrame
) -> Period:
    table = customers.table
    issued = read_issued_list(results, get_id_column(schema), schema.offers)
    if len(issued.cells) != issued.customer_count:
        raise InputError(
            f"The list had {issued.customer_count:,} customers, but {results.title} has "
            f"{len(issued.cells):,}. Give the whole list as it was issued, with the outcome added."
        )
    arm = issued.contact * (issued.offer + 1)
    propensity = _compute_propensity(issued, arm, len(schema.arms))
    is_randomised = propensity.max(axis=1) < 1
    if not is_randomised.any():
        raise InputError(
            f"Nobody in {results.title} was held out or explored, so it cannot show what "
            "contact does."
        )
    outcome = np.zeros(len(arm))
    outcome[is_randomised] = schema.outcome.read(
        issued.cells.iloc[is_randomised, -1], results.decimal
    )

    ids = issued.cells[get_id_column(schema)]
    keys = hash_ids(unescape_formulas(to_text(ids)))
    rows = pd.Index(hash_ids(table.cells[schema.id])).get_indexer(keys)
    if (rows < 0).any():
        raise InputError(
            f"{np.sum(rows < 0):,} customers in {results.title} are not in {table.title}, such as "
            f"{ids[rows < 0].iloc[0]!r}. Give them as they stood when the list was made."
        )
    baselines = read_baseline_policies(table, list(pilot_baselines)).iloc[rows]
    if not baselines.dtypes.equals(pilot_baselines.dtypes):
        raise InputError(
            f"A baseline policy is a list in one of the pilot and {table.title}, and a score in "
            "the other."
        )
    cells = table.cells.iloc[rows]
    return Period(
        features=read_features(schema.features, cells, table.decimal),
        arm=arm,
        outcome=outcome,
        propensity=propensity,
        customers=keys,
        cluster=hash_clusters(cells[schema.cluster]) if schema.cluster else keys,
        accounts=customers.accounts.take(rows),
        baseline_policies=baselines,
        title=table.title,
    )


def _compute_propensity(issued: IssuedList, arm: IntArray, arm_count: int) -> FloatArray:
    """Return each row's probability of each arm, from the verified counts in its block."""
    propensity = np.zeros((len(arm), arm_count))
    propensity[issued.block < 0, 0] = 1
    for block in np.unique(issued.block[issued.block >= 0]):
        rows = np.flatnonzero(issued.block == block)
        shares = np.bincount(arm[rows], minlength=arm_count) / len(rows)
        if issued.selected[rows[0]]:  # Each had only their own offer.
            propensity[rows, 0] = shares[0]
            propensity[rows, issued.offer[rows] + 1] = shares[1:].sum()
        else:
            propensity[rows] = shares
    return propensity


def _check_balance(period: Period, schema: TableSchema, economics: Economics) -> None:
    """Refuse columns that predict contact where it was random, as later records would."""
    rows = np.flatnonzero(period.propensity.max(axis=1) < 1)
    rows = rows[np.argsort(period.customers[rows])[:BALANCE_SAMPLE_SIZE]]
    columns = period.accounts.get_columns(schema, economics) | dict(period.features.items())
    table = pd.DataFrame({name: values.iloc[rows].array for name, values in columns.items()})
    stratum = pd.factorize(period.propensity[rows, 0])[0]
    cluster = pd.factorize(period.cluster[rows])[0] if schema.cluster else None
    if predictors := find_arm_predictors(table, np.sign(period.arm[rows]), stratum, cluster):
        raise InputError(
            f"In {period.title}, the columns {predictors} predict who was contacted, though that "
            "was random. Give the customers as they stood when the list was made."
        )
