"""Reading and validating a table of customers, for `plan`, `score` and `history` alike."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from steadylift.campaign.economics import EVERY_GROUP, CustomerEconomics, Economics
from steadylift.campaign.pilot import ROW_COLUMN, TableSchema
from steadylift.errors import InputError, Parameter
from steadylift.io.cells import to_text
from steadylift.io.roles import find_label
from steadylift.io.sources import ReadOptions, Source
from steadylift.io.tables import Table, read_table


@dataclass(frozen=True)
class CustomerData:
    """A validated customer table, with each row's value, costs, eligibility and group."""

    table: Table
    accounts: CustomerEconomics


def read_customers(
    source: Source,
    schema: TableSchema,
    options: ReadOptions,
    max_rows: int,
    extra_columns: Sequence[str] = (),
    optional_columns: Sequence[str] = (),
) -> Table:
    """Read the columns of `schema` and the `extra_columns`, under the pilot's names."""
    optional_columns = [*optional_columns, *schema.optional_columns]
    required_columns = [name for name in schema.columns if name not in optional_columns]
    required_columns += extra_columns
    table = read_table(source, required_columns, max_rows, options, [*optional_columns, ROW_COLUMN])
    present_columns = [*required_columns, *filter(table.has_column, optional_columns)]
    return select_customer_columns(table, schema, present_columns)


def select_customer_columns(table: Table, schema: TableSchema, names: Sequence[str]) -> Table:
    """Keep these columns. Without an ID, rows keep the numbers that a column `row` gives them."""
    selected = table.select_columns(names)
    if schema.id is None and ROW_COLUMN not in names and ROW_COLUMN in table.cells:
        row_numbers = to_text(table.cells[ROW_COLUMN])
        if row_numbers.is_unique and row_numbers.str.fullmatch(r"\d{1,18}").all():
            index = pd.Index(row_numbers.to_numpy(np.int64))
            return replace(selected, cells=selected.cells.set_axis(index))
    return selected


def validate_customers(
    table: Table, schema: TableSchema, economics: Economics, accepted_columns: Collection[str]
) -> CustomerData:
    """Parse the columns of money, eligibility and groups, and check the groups' labels."""
    accounts = CustomerEconomics.read(table, schema, economics)
    limited_groups = {*economics.min_group_share, *economics.max_group_share} - {EVERY_GROUP}
    if accounts.group is not None and limited_groups:
        labels = list(accounts.group.categories)
        _check_group_labels(labels, sorted(limited_groups), schema, accepted_columns)
    return CustomerData(table, accounts)


def _check_group_labels(
    labels: list[str],
    limited_groups: list[str],
    schema: TableSchema,
    accepted_columns: Collection[str],
) -> None:
    """Refuse a label that the plan has not seen: it may be a limited group's other spelling."""
    # A plan of format 2 has no labels of its own, so each limited group must be present.
    known_labels = list(schema.group_labels) or labels
    for name in limited_groups:
        if find_label(name, [*known_labels, *labels]) is None:
            raise InputError(f"A share is given for {name!r}, but the groups are {labels}.")
    new_labels = [
        label for label in labels if find_label(label, [*known_labels, *limited_groups]) is None
    ]
    if new_labels and schema.group not in accepted_columns:
        raise InputError(
            t"Column {schema.group!r} has the labels {new_labels[:5]}, which the pilot did not "
            t"have, so the limits on {limited_groups} would not apply to them. Correct the labels, "
            t"or if they are other groups, say so with {Parameter('accept_drift', schema.group)}."
        )
