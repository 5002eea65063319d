"""Reading every table that `plan` is given. Nothing is fitted until all of them are valid."""

from dataclasses import dataclass, replace
from itertools import chain

import pandas as pd

from steadylift.campaign.baseline_policies import read_baseline_policies
from steadylift.campaign.constraints import check_share_bounds
from steadylift.campaign.customers import (
    CustomerData,
    read_customers,
    select_customer_columns,
    validate_customers,
)
from steadylift.campaign.economics import CustomerEconomics, Economics
from steadylift.campaign.history import Period
from steadylift.campaign.options import PlanOptions
from steadylift.campaign.past_campaigns import CampaignSources, read_history
from steadylift.campaign.pilot import MAX_PILOT_ROWS, PilotMetadata, TableSchema, read_pilot
from steadylift.campaign.previous import PreviousTargets, read_previous_targets
from steadylift.campaign.target_files import MAX_CUSTOMERS
from steadylift.errors import InputError, Parameter
from steadylift.experiment import Experiment
from steadylift.io.sources import ReadOptions, Source, get_path, is_workbook
from steadylift.io.tables import Table, read_table


@dataclass(frozen=True)
class TrialData:
    """A pilot. Everything but `table` has its rows in the order of `experiment`."""

    table: Table
    experiment: Experiment
    metadata: PilotMetadata
    accounts: CustomerEconomics
    baseline_policies: pd.DataFrame
    baseline_columns: list[str]


@dataclass(frozen=True)
class PlanInputs:
    trial: TrialData
    customers: CustomerData
    history: list[Period]
    previous: PreviousTargets | None
    schema: TableSchema
    economics: Economics
    accepted_columns: list[str]  # Those whose distribution may differ from the pilot's.
    notices: list[str]


def read_plan_inputs(pilot: Source, options: PlanOptions) -> PlanInputs:
    """Read the pilot, the customers, any earlier campaigns, and any previous target list."""
    table = _read_pilot_table(pilot, options)
    accepted_columns = table.find_columns(options.accept_drift)
    experiment, metadata = _parse_pilot(table, options)
    economics = _build_economics(options, metadata, table)
    schema = replace(metadata.schema, price_columns=economics.price_columns)

    if options.customers is None:
        customer_table = select_customer_columns(table, schema, schema.columns)
    else:
        read_options = _get_read_options(options, options.customers, options.customers_sheet)
        customer_table = read_customers(options.customers, schema, read_options, MAX_CUSTOMERS)
        absent = [name for name in schema.optional_columns if not customer_table.has_column(name)]
        if absent:
            experiment, metadata = _parse_pilot(table, options, absent)
            schema = replace(metadata.schema, price_columns=economics.price_columns)

    baseline_policies = read_baseline_policies(table, table.find_columns(options.compare))
    trial = TrialData(
        table=table,
        experiment=experiment,
        metadata=metadata,
        accounts=CustomerEconomics.read(table, schema, economics).take(metadata.rows),
        baseline_policies=baseline_policies.iloc[metadata.rows],
        baseline_columns=table.find_columns(options.baseline),
    )
    schema = _add_group_labels(schema, trial.accounts)
    customers = validate_customers(customer_table, schema, economics, accepted_columns)
    check_share_bounds(customers.accounts, economics)
    schema = _add_group_labels(schema, customers.accounts)

    history, history_notices = read_history(
        _list_history_sources(pilot, table, options),
        schema=schema,
        economics=economics,
        pilot_baselines=trial.baseline_policies,
        accepted_columns=accepted_columns,
    )
    notices = [*table.notices, *customer_table.notices, *history_notices]
    previous = None
    if options.previous is not None:
        read_options = ReadOptions(options.decimal, options.encoding)
        previous = read_previous_targets(options.previous, schema, read_options)
        notices += previous.notices
    return PlanInputs(
        trial=trial,
        customers=customers,
        history=history,
        previous=previous,
        schema=schema,
        economics=economics,
        accepted_columns=accepted_columns,
        notices=list(dict.fromkeys(notices)),
    )


def _get_value_column(options: PlanOptions) -> str | None:
    return options.value if isinstance(options.value, str) else None


def _has_history_workbook(options: PlanOptions) -> bool:
    return any(map(is_workbook, chain(*options.history)))


def _get_read_options(options: PlanOptions, source: Source, sheet: str | None) -> ReadOptions:
    if _has_history_workbook(options) and not is_workbook(source):
        sheet = None  # It is meant for the history.
    return ReadOptions(options.decimal, options.encoding, sheet)


def _read_pilot_table(pilot: Source, options: PlanOptions) -> Table:
    has_customer_workbook = options.customers is not None or _has_history_workbook(options)
    if options.customers_sheet is not None and not has_customer_workbook:
        raise InputError(
            t"{Parameter('customers_sheet'):name} needs {Parameter('customers'):name}."
        )
    mandatory_columns = [options.treatment, options.outcome]
    other_roles = [options.id, _get_value_column(options), options.strata, options.cluster]
    return read_table(
        pilot,
        [*mandatory_columns, *filter(None, other_roles)],
        MAX_PILOT_ROWS,
        _get_read_options(options, pilot, options.sheet),
        mandatory_columns=mandatory_columns,
    )


def _parse_pilot(
    table: Table, options: PlanOptions, absent_columns: list[str] | None = None
) -> tuple[Experiment, PilotMetadata]:
    """`absent_columns` cannot be features, because the customer table lacks them."""
    absent_columns = absent_columns or []
    experiment, metadata = read_pilot(
        table,
        options.treatment,
        options.outcome,
        control=options.control,
        good=options.good,
        id=options.id,
        value_column=_get_value_column(options),
        strata=options.strata,
        cluster=options.cluster,
        exclude=[*table.find_columns(options.exclude), *absent_columns],
        post_treatment=options.post_treatment,
        eligible=options.eligible,
        group=options.group,
        compare=options.compare,
    )
    left_out = metadata.left_out | dict.fromkeys(absent_columns, "the customers' file lacks it")
    return experiment, replace(metadata, left_out=left_out)


def _build_economics(options: PlanOptions, metadata: PilotMetadata, table: Table) -> Economics:
    economics = Economics(
        value=1.0 if isinstance(options.value, str) else options.value,
        costs=[],
        incentives=[],
        max_share=options.max_share,
        budget=options.budget,
        change_cost=options.change_cost or 0.0,
        holdout=options.holdout,
        seed=options.seed,
        explore=options.explore,
        min_group_share=options.min_group_share,
        max_group_share=options.max_group_share,
    ).with_prices(options.cost, options.incentive, metadata, table)
    post_treatment_columns = [
        table.find_column(options.treatment),
        metadata.schema.outcome.column,
        *table.find_columns(options.post_treatment),
    ]
    for name in economics.price_columns:
        if name in post_treatment_columns:
            raise InputError(f"A cost must be known before the contact, so it cannot be {name!r}.")
    return economics


def _add_group_labels(schema: TableSchema, accounts: CustomerEconomics) -> TableSchema:
    if accounts.group is None:
        return schema
    return replace(schema, group_labels=sorted({*schema.group_labels, *accounts.group.categories}))


def _list_history_sources(
    pilot: Source, pilot_table: Table, options: PlanOptions
) -> list[CampaignSources]:
    def choose_options(source: Source, named_sheet: str | None) -> ReadOptions:
        """Among a workbook's sheets, never take the pilot's; in a file of its own, go by name."""
        read_options = ReadOptions(options.decimal, options.encoding)
        if _is_same_file(source, pilot):
            return replace(read_options, avoided_sheet=pilot_table.sheet)
        if _is_same_file(source, options.customers):
            return read_options
        return replace(read_options, preferred_sheet=named_sheet)

    return [
        CampaignSources(
            results=results,
            results_options=choose_options(results, options.sheet),
            customers=customers,
            customers_options=choose_options(customers, options.customers_sheet),
        )
        for results, customers in options.history
    ]


def _is_same_file(first: Source, second: Source) -> bool:
    first_path = get_path(first)
    second_path = get_path(second)
    if first_path is None or second_path is None:
        return False
    return first_path.resolve() == second_path.resolve()
