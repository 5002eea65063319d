"""Step 1, read: parse an analyst's table into an `Experiment` and its schema."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from steadylift.arrays import FloatArray, HashArray, IntArray
from steadylift.errors import InputError, Parameter
from steadylift.experiment import Experiment
from steadylift.formatting import format_count
from steadylift.hashing import hash_rows
from steadylift.io.cells import normalize_name, to_labels
from steadylift.io.features import Feature, find_id_column, infer_features, read_features
from steadylift.io.ids import disambiguate_duplicate_hashes, hash_clusters, hash_ids
from steadylift.io.roles import Outcome, read_arms, read_non_negative_column
from steadylift.io.tables import Table
from steadylift.sampling import FOLD_COUNT

MAX_PILOT_ROWS = 5_000_000
MIN_ARM_SIZE = 15
MIN_EVENT_COUNT = 20
# Two of the reasons in `PilotMetadata.left_out`.
EXCLUDED = "you excluded it"
POST_TREATMENT = "it was recorded after assignment"
ROW_COLUMN = "row"  # Replaces the ID in output files, if the input has none.


@dataclass(frozen=True)
class TableSchema:
    """The pilot's columns and their roles, by which other tables are parsed."""

    features: list[Feature]
    outcome: Outcome
    arms: list[str]  # The control first.
    id: str | None
    value_column: str | None
    cluster: str | None = None
    eligible: str | None = None
    group: str | None = None
    price_columns: Sequence[str] = ()
    strata: str | None = None
    group_labels: Sequence[str] = ()  # Those in the pilot and in the plan's customer table.

    @property
    def offers(self) -> list[str]:
        return self.arms[1:]

    @property
    def columns(self) -> list[str]:
        """The columns to read from a customer table, once for each role."""
        role_columns = [self.id, self.value_column, self.cluster, self.eligible, self.group]
        feature_names = [feature.name for feature in self.features]
        return [*feature_names, *filter(None, role_columns), *self.price_columns]

    @property
    def optional_columns(self) -> list[str]:
        """The strata, if they are only a feature: later customers may be in no pilot stratum."""
        names = [feature.name for feature in self.features if feature.name == self.strata]
        return [name for name in names if self.columns.count(name) == 1]


@dataclass(frozen=True)
class PilotMetadata:
    """Information about the pilot's file that the `Experiment` does not hold."""

    schema: TableSchema
    left_out: dict[str, str]  # For each column that is not a feature, the reason.
    rows: IntArray  # Each customer's row index in the file.
    arms_set_aside: dict[str, str]  # For each offer that cannot be evaluated, the reason.


@dataclass(frozen=True)
class _ColumnRoles:
    """The columns that the arguments of `read_pilot` name, as the file spells them."""

    treatment: str
    outcome: str
    id: str | None
    value: str | None
    strata: str | None
    cluster: str | None
    post_treatment: Sequence[str]
    exclude: Sequence[str]
    group: str | None
    compare: Sequence[str]
    eligible: str | None  # None if only the customer tables have the column.


@dataclass(frozen=True)
class _PilotRows:
    """The parsed columns of a pilot, in the file's row order."""

    features: pd.DataFrame
    arm: IntArray
    outcome: FloatArray
    value: FloatArray
    stratum: np.ndarray  # Zeros, without strata.
    cluster: np.ndarray  # Zeros, without clusters.


def read_pilot(
    file: Table,
    treatment: str,
    outcome: str,
    *,
    control: object | None = None,
    good: object | None = None,
    id: str | None = None,
    value_column: str | None = None,
    strata: str | None = None,
    cluster: str | None = None,
    exclude: Sequence[str] = (),
    post_treatment: Sequence[str] = (),
    eligible: str | None = None,
    group: str | None = None,
    compare: Sequence[str] = (),
) -> tuple[Experiment, PilotMetadata]:
    """Parse `file` as a pilot. Rows are sorted by key, so the file's order affects no result."""
    table = file.cells
    roles = _ColumnRoles(
        treatment=file.find_column(treatment),
        outcome=file.find_column(outcome),
        id=_find_optional_column(file, id),
        value=_find_optional_column(file, value_column),
        strata=_find_optional_column(file, strata),
        cluster=_find_optional_column(file, cluster),
        post_treatment=file.find_columns(post_treatment),
        exclude=file.find_columns(exclude),
        group=group and file.find_column(group),
        compare=file.find_columns(compare),
        eligible=file.find_column(eligible) if eligible and file.has_column(eligible) else None,
    )
    auxiliary_columns = _find_auxiliary_columns(table, roles)
    _check_roles(roles)

    arm, arm_labels = read_arms(table[roles.treatment], control)
    outcome_schema = Outcome.infer(table[roles.outcome], good)
    outcome_values = outcome_schema.read(table[roles.outcome], file.decimal)

    non_features = [roles.treatment, roles.outcome, roles.cluster, *auxiliary_columns]
    non_features += [*roles.exclude, *roles.post_treatment]
    candidates = table.drop(columns=non_features, errors="ignore")
    roles = replace(roles, id=roles.id or find_id_column(candidates))
    features, unusable_columns = _select_features(candidates, roles, file.decimal)

    rows = _PilotRows(
        features=read_features(features, table, file.decimal),
        arm=arm,
        outcome=outcome_values,
        value=read_non_negative_column(table, roles.value, file.decimal),
        stratum=(
            to_labels(table[roles.strata]).cat.codes.to_numpy()
            if roles.strata
            else np.zeros(len(arm))
        ),
        cluster=hash_clusters(table[roles.cluster]) if roles.cluster else np.zeros(len(arm)),
    )
    keys = hash_ids(table[roles.id]) if roles.id else _hash_content(rows, table, auxiliary_columns)

    small_arms = _find_small_arms(arm, outcome_values, rows.cluster if roles.cluster else None)
    kept_arms = [index for index in range(len(arm_labels)) if index not in small_arms]
    pilot, row_indices = _build_experiment(rows, keys, kept_arms, is_clustered=bool(roles.cluster))
    schema = TableSchema(
        features=features,
        outcome=outcome_schema,
        arms=[arm_labels[index] for index in kept_arms],
        id=roles.id,
        value_column=roles.value,
        cluster=roles.cluster,
        eligible=roles.eligible or eligible,
        group=roles.group,
        strata=roles.strata,
    )
    _check_arm_sizes(pilot, schema.arms, roles)
    return pilot, PilotMetadata(
        schema=schema,
        left_out=_describe_non_features(roles, unusable_columns, auxiliary_columns),
        rows=row_indices,
        arms_set_aside={arm_labels[index]: reason for index, reason in small_arms.items()},
    )


def count_events(arm: IntArray, outcome: FloatArray) -> IntArray:
    """Count in each arm the rarer binary outcome, or continuous outcomes other than the mode."""
    event_counts = np.bincount(arm, outcome != pd.Series(outcome).mode()[0]).astype(np.intp)
    if np.isin(outcome, [0, 1]).all():
        return np.minimum(event_counts, np.bincount(arm) - event_counts)
    return event_counts


def make_shared_column_error(first_parameter: str, second_parameter: str, name: str) -> InputError:
    return InputError(
        t"{Parameter(first_parameter):name} and {Parameter(second_parameter):name} both name "
        t"column {name!r}. They must be different columns."
    )


def _find_optional_column(file: Table, name: str | None) -> str | None:
    return file.find_column(name) if name else None


def _find_auxiliary_columns(table: pd.DataFrame, roles: _ColumnRoles) -> dict[str, str]:
    """Return the columns of baseline policies, eligibility and row numbers, each with its role."""
    columns = dict.fromkeys(roles.compare, "it is a baseline policy")
    if roles.eligible:
        columns[roles.eligible] = "it says who is eligible"
    has_row_numbers = ROW_COLUMN in table and table[ROW_COLUMN].is_unique
    if has_row_numbers and ROW_COLUMN not in (roles.id, roles.treatment, roles.outcome):
        columns[ROW_COLUMN] = "it numbers the rows"
    return columns


def _check_roles(roles: _ColumnRoles) -> None:
    """Raise `InputError` if two parameters that are incompatible name the same column."""
    pre_treatment_roles = [
        ("value", roles.value),
        ("strata", roles.strata),
        ("cluster", roles.cluster),
        ("group", roles.group),
        ("eligible", roles.eligible),
        *(("compare", name) for name in roles.compare),
    ]
    exclusive_roles = [("treatment", roles.treatment), ("outcome", roles.outcome)]
    all_roles = [*exclusive_roles, ("id", roles.id), *pre_treatment_roles]
    for parameter, name in exclusive_roles:
        for other_parameter, other_name in all_roles:
            if other_name == name and other_parameter != parameter:
                raise make_shared_column_error(parameter, other_parameter, name)
    for parameter, column in pre_treatment_roles:
        if column in roles.post_treatment and column != ROW_COLUMN:
            raise InputError(
                t"Column {column!r} is declared post-treatment, but {Parameter(parameter):name} "
                t"needs it to precede assignment."
            )


def _select_features(
    candidates: pd.DataFrame, roles: _ColumnRoles, decimal: str | None
) -> tuple[list[Feature], dict[str, str]]:
    """Return the features, and the reason why each other candidate is unusable."""
    # Sorted by name, so that the file's column order affects no result.
    names = sorted(set(candidates) - {roles.id}, key=lambda name: (normalize_name(name), name))
    features, unusable_columns = infer_features(candidates[names], decimal)
    if not features and {*unusable_columns, *roles.exclude} - {roles.strata}:
        raise InputError("No column is left to use as a feature.")
    return features, unusable_columns


def _describe_non_features(
    roles: _ColumnRoles, unusable_columns: dict[str, str], auxiliary_columns: dict[str, str]
) -> dict[str, str]:
    """Return the reason why each column is not a feature. A later reason replaces an earlier."""
    reasons = dict(unusable_columns)
    if roles.id:
        reasons[roles.id] = "it is the ID"
    if roles.cluster:
        reasons[roles.cluster] = "it names the clusters"
    reasons |= auxiliary_columns
    reasons |= {name: EXCLUDED for name in roles.exclude if name != roles.cluster}
    reasons |= dict.fromkeys(roles.post_treatment, POST_TREATMENT)
    for name in (roles.treatment, roles.outcome):  # Excluding these has no effect.
        reasons.pop(name, None)
    return reasons


def _hash_content(
    rows: _PilotRows, table: pd.DataFrame, auxiliary_columns: dict[str, str]
) -> HashArray:
    """Return keys for rows without an ID: hashes of the features, made unique by other columns."""
    tie_breakers = [rows.stratum, rows.cluster, rows.arm, rows.outcome, rows.value]
    if auxiliary_columns:
        tie_breakers.insert(0, hash_rows(table[list(auxiliary_columns)]))
    return disambiguate_duplicate_hashes(hash_rows(rows.features), *tie_breakers)


def _find_small_arms(
    arm: IntArray, outcome: FloatArray, cluster: np.ndarray | None
) -> dict[int, str]:
    """Return the offers with too little data, and why, provided that another offer has enough."""
    if arm.max() == 1:
        return {}
    sizes = np.bincount(arm)
    event_counts = count_events(arm, outcome)
    reasons = {}
    for offer in range(1, len(sizes)):
        if event_counts[offer] < MIN_EVENT_COUNT:
            customers = format_count(int(sizes[offer]), "customer")
            events = format_count(int(event_counts[offer]), "event")
            reasons[offer] = f"it has {customers} and {events}, and needs {MIN_EVENT_COUNT} events"
        elif cluster is not None:
            cluster_count = len(np.unique(cluster[arm == offer]))
            if cluster_count < FOLD_COUNT:
                clusters = format_count(cluster_count, "cluster")
                reasons[offer] = f"it has {clusters}, and needs {FOLD_COUNT}"
    return reasons if len(reasons) < len(sizes) - 1 else {}


def _build_experiment(
    rows: _PilotRows, keys: HashArray, kept_arms: list[int], is_clustered: bool
) -> tuple[Experiment, IntArray]:
    """Return the rows of `kept_arms`, sorted by key, and their indices in the file."""
    order = np.argsort(keys)
    order = order[np.isin(rows.arm[order], kept_arms)]
    pilot = Experiment(
        rows.features.iloc[order].reset_index(drop=True),
        np.searchsorted(kept_arms, rows.arm[order]),
        rows.outcome[order],
        stratum=rows.stratum[order],
        cluster=rows.cluster[order] if is_clustered else None,
        keys=keys[order],
    )
    return pilot, order


def _check_arm_sizes(pilot: Experiment, arm_labels: list[str], roles: _ColumnRoles) -> None:
    def check_counts(counts: IntArray, min_count: int, unit_name: str) -> None:
        for label, count in zip(arm_labels, counts, strict=True):
            if count < min_count:
                raise InputError(f"Arm {label!r} has {count} {unit_name}, and needs {min_count}.")

    check_counts(np.bincount(pilot.arm), MIN_ARM_SIZE, f"customers in {roles.treatment!r}")
    if roles.cluster:
        cluster_arm = pilot.arm[pilot.get_assignment_units()[0]]
        cluster_counts = np.bincount(cluster_arm, minlength=len(arm_labels))
        check_counts(cluster_counts, FOLD_COUNT, f"clusters in {roles.cluster!r}")
