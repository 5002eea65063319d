"""Step 2, check: were the arms assigned at random, row by row, after the features were recorded?

Every check is a statistical test or relies on the user's declaration. None is skipped or applied
because of a column's name, except that a row counter may be sorted by arm.
"""

import re
import warnings
from collections.abc import Collection
from dataclasses import dataclass
from string.templatelib import Template

import numpy as np
import pandas as pd

from steadylift.campaign.adjustment import select_covariates
from steadylift.campaign.confounding import Confounder, measure_confounding
from steadylift.campaign.pilot import EXCLUDED, POST_TREATMENT, PilotMetadata
from steadylift.errors import InputError, NoOverlapError, Parameter
from steadylift.experiment import Experiment
from steadylift.hashing import hash_rows
from steadylift.io.cells import is_date_column, normalize_name, to_text
from steadylift.io.features import NO_FEATURE
from steadylift.stats.aipw import MAX_NON_OVERLAP_SHARE, AIPWScores, compute_aipw_scores
from steadylift.stats.balance import (
    SIGNIFICANCE_LEVEL,
    ClusteringTest,
    compute_agreement,
    compute_imbalance_p_value,
    find_arm_predictors,
    find_outcome_copies,
    measure_clustering,
)

ROW_COUNTER_PATTERN = r"index|row(_?(no|num|number|index))?|unnamed:?_\d+"
MIN_REPEAT_AGREEMENT = 0.95
MIN_ROWS_PER_STRATUM = 20
MAX_SMALL_GROUP_SIZE = 50  # The largest mean size of groups that may be one customer's rows.


@dataclass(frozen=True)
class CheckedPilot:
    scores: AIPWScores
    unadjusted_features: list[str]  # Too close to the outcome for the estimate to adjust for.
    confounders: list[Confounder]


def check_pilot(
    pilot: Experiment,
    metadata: PilotMetadata,
    cells: pd.DataFrame,
    observational: bool,
    baseline: Collection[str],
    seed: int,
) -> CheckedPilot:
    """Run every check, and compute the AIPW scores. `cells` has all the columns of the file."""
    adjusted_columns, excluded_predictors = check_assignment(
        pilot, metadata, cells, observational, baseline
    )
    features = pilot.features.join(adjusted_columns)
    covariates, unadjusted = select_covariates(pilot, features, baseline, observational)
    scores = compute_aipw_scores(pilot, seed, covariates, is_randomised=not observational)
    if observational:
        _check_overlap(pilot, features, scores)
    confounders = [
        measure_confounding(name, ranks, pilot, scores)
        for name, ranks in excluded_predictors.items()
    ]
    return CheckedPilot(scores, unadjusted, [*filter(None, confounders)])


def check_assignment(
    pilot: Experiment,
    metadata: PilotMetadata,
    cells: pd.DataFrame,
    observational: bool,
    baseline: Collection[str],
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Raise `InputError` if assignment was not as declared. Excluded columns are tested too.

    Returns
    -------
    adjusted_columns : DataFrame
        What an observational estimate must adjust for, besides the features.
    excluded_predictors : DataFrame
        The ranks of the excluded columns that predict the arm.
    """
    schema = metadata.schema
    names = [name for name in pilot.features if name != NO_FEATURE]
    names += [
        name
        for name, reason in metadata.left_out.items()
        if name != schema.cluster and reason != POST_TREATMENT
    ]
    columns = cells[names].iloc[metadata.rows].reset_index(drop=True)
    if not observational:
        _check_strata(pilot, metadata, cells)
    _check_cluster_column(pilot, metadata)
    copies = find_outcome_copies(
        pilot.features.drop(columns=baseline, errors="ignore"), pilot.outcome
    )
    unused = _rank_unused_columns(pilot, metadata, columns)

    if schema.id in columns and columns[schema.id].dtype == "str":  # As in s7-100234.
        prefixes = columns[schema.id].str.replace(r"[^-_/:. ]*$", "", regex=True)
        columns[f"the start of {schema.id}"] = prefixes
    grouped = _find_grouped_columns(pilot, columns)
    _check_undeclared_clusters(pilot, metadata, columns, grouped, copies)

    def find_predictors(tested: pd.DataFrame) -> list[str]:
        predictors = find_arm_predictors(tested, pilot.arm, pilot.stratum, pilot.cluster)
        return predictors + [name for name in grouped if name in tested and name not in predictors]

    # A column that decides who is selected must precede assignment, even if it is no feature.
    excluded = [name for name in unused if metadata.left_out[name] == EXCLUDED]
    excluded = [name for name in excluded if name != schema.group]
    tested = unused.drop(columns=excluded)
    if not observational:
        tested = pd.concat([pilot.features, tested], axis="columns")
    predictors = find_predictors(tested)

    message = describe_outcome_copies(copies, Parameter("post_treatment")) if copies else None
    imbalanced = [name for name in predictors if name not in copies]
    if imbalanced and not observational:
        imbalance = _describe_imbalance(pilot, columns, imbalanced)
        message = imbalance if message is None else t"{message}\n{imbalance}"
    if message is not None:
        raise InputError(message)
    adjusted_columns = unused[predictors]
    if observational and pilot.stratum.any():
        adjusted_columns["the strata"] = pd.Categorical(pilot.stratum.astype(str))
    return adjusted_columns, unused[find_predictors(unused[excluded])]


def check_prices(prices: dict[str, pd.Series], pilot: Experiment, observational: bool) -> None:
    """Raise `InputError` if a value or cost column depends on the arm, as realised costs do."""
    offers = range(1, pilot.arm.max() + 1)
    for name, amounts in prices.items():
        means = amounts.groupby(pilot.arm).mean()
        depends_on_arm = means[0] == 0 and np.mean(amounts[pilot.arm > 0] > 0) > 0.25
        if not observational:
            ranks = amounts.rank(pct=True).to_numpy()
            p_values = [
                compute_imbalance_p_value(ranks, pilot.arm, offer, pilot.stratum, pilot.cluster)
                for offer in offers
            ]
            depends_on_arm |= min(p_values) * len(offers) * len(prices) < SIGNIFICANCE_LEVEL
        if depends_on_arm:
            raise InputError(
                t"Column {name!r} holds a value or a cost, but depends on the arm: its mean is "
                t"{means[0]:,.4g} among the controls and {amounts[pilot.arm > 0].mean():,.4g} "
                t"among the contacted. Give what applied to every customer before assignment, "
                t"contacted or not, or give one number. If the share contacted was set by group, "
                t"name the group with {Parameter('strata')}."
            )


def describe_outcome_copies(names: list[str], exclusion_parameter: Parameter) -> Template:
    return (
        t"These columns nearly copy the outcome: {_format_names(names)}. If one was known before "
        t"the period, as last year's spend is, say so with {Parameter('baseline')}. Otherwise "
        t"leave it out, with {exclusion_parameter}."
    )


def _check_overlap(pilot: Experiment, features: pd.DataFrame, scores: AIPWScores) -> None:
    non_overlap_share = 1 - scores.has_overlap.mean()
    if non_overlap_share > MAX_NON_OVERLAP_SHARE:
        predictors = find_arm_predictors(features, pilot.arm, np.zeros_like(pilot.arm))
        raise NoOverlapError(
            f"The arms do not overlap: {non_overlap_share:.0%} of customers were all but certain "
            "to get the arm they got, so nobody like them is in another. The columns that predict "
            f"the arm are {predictors}. Keep to customers who could have had any arm, or run a "
            "randomised pilot."
        )


def _check_strata(pilot: Experiment, metadata: PilotMetadata, cells: pd.DataFrame) -> None:
    counts = pd.crosstab(pilot.stratum, pilot.arm)
    incomplete = counts[(counts == 0).any(axis="columns")]
    if incomplete.empty:
        return
    stratum = incomplete.index[0]
    row = metadata.rows[np.argmax(pilot.stratum == stratum)]
    label = to_text(cells[metadata.schema.strata].iloc[[row]]).fillna("(blank)").iloc[0]
    arm = metadata.schema.arms[incomplete.iloc[0].argmin()]
    raise NoOverlapError(
        t"Stratum {metadata.schema.strata}={label!r} has none of its {incomplete.iloc[0].sum():,} "
        t"rows in arm {arm!r}; {len(incomplete):,} of {len(counts):,} strata lack an arm. Remove "
        t"those rows, or merge strata that had the same shares. If whole groups were assigned at "
        t"random, name the column with {Parameter('cluster')} instead."
    )


def _check_cluster_column(pilot: Experiment, metadata: PilotMetadata) -> None:
    if pilot.cluster is None:
        return
    clustering = measure_clustering(pd.Series(pilot.cluster), pilot.arm, pilot.stratum)
    if clustering.log_evidence > -np.log(SIGNIFICANCE_LEVEL) and clustering.agreement < 0.5:
        raise InputError(
            t"The groups of {metadata.schema.cluster!r} hold both arms, in different shares, so "
            t"they were not drawn whole. Name the column with {Parameter('strata')} instead of "
            t"{Parameter('cluster')}."
        )


def _find_grouped_columns(pilot: Experiment, columns: pd.DataFrame) -> dict[str, ClusteringTest]:
    """Return the columns within whose values the arms were not assigned independently."""
    groupings = {name: _measure_grouping(pilot, values) for name, values in columns.items()}
    threshold = np.log((len(groupings) + 1) / SIGNIFICANCE_LEVEL)
    return {name: test for name, test in groupings.items() if test.log_evidence > threshold}


def _measure_grouping(pilot: Experiment, values: pd.Series) -> ClusteringTest:
    units = pilot.get_assignment_units()[0]
    return measure_clustering(values.iloc[units], pilot.arm[units], pilot.stratum[units])


def _check_undeclared_clusters(
    pilot: Experiment,
    metadata: PilotMetadata,
    columns: pd.DataFrame,
    grouped: dict[str, ClusteringTest],
    outcome_copy_names: list[str],
) -> None:
    """Raise `InputError` for undeclared clusters, or duplicates if they share an outcome too."""
    cluster_names = [name for name, test in grouped.items() if test.is_cluster_randomised]
    cluster_names.sort(key=lambda name: grouped[name].groups)
    for name in reversed(cluster_names):
        has_small_groups = columns[name].nunique() >= len(columns) / MAX_SMALL_GROUP_SIZE
        if has_small_groups and _has_shared_outcome(columns[name], pilot):
            raise _make_repeat_error(repr(name))
    row_hashes = pd.Series(hash_rows(pilot.features))
    row_test = _measure_grouping(pilot, row_hashes)
    are_rows_grouped = row_test.log_evidence > np.log((columns.shape[1] + 1) / SIGNIFICANCE_LEVEL)
    # A feature that copies the outcome would make any equal rows look like repeats.
    may_repeat = are_rows_grouped and row_test.is_cluster_randomised and not outcome_copy_names
    if may_repeat and _has_shared_outcome(row_hashes, pilot):
        raise _make_repeat_error("features")
    if cluster_names:
        is_column = cluster_names[0] in pilot.features or cluster_names[0] in metadata.left_out
        if is_column:
            remedy = t"use {Parameter('cluster', cluster_names[0])}"
        else:
            remedy = t"give them a column, for {Parameter('cluster')}"
        raise NoOverlapError(
            t"Rows that share a value of {_format_names(cluster_names)} share an arm too, so "
            t"customers were not assigned one by one. If whole stores or households were assigned "
            t"at random, {remedy}. If the column decided the arm, no effect can be measured. If it "
            t"only records the contact, use {Parameter('post_treatment')}."
        )
    if are_rows_grouped and not grouped and row_test.groups > len(pilot) / MAX_SMALL_GROUP_SIZE:
        raise InputError(
            t"Rows with the same features share an arm far more often than chance allows. Give "
            t"each customer one row; or if whole groups were drawn, add their column and "
            t"{Parameter('cluster')}."
        )


def _has_shared_outcome(values: pd.Series, pilot: Experiment) -> bool:
    return compute_agreement(values, pilot.outcome) > MIN_REPEAT_AGREEMENT


def _make_repeat_error(shared_columns: str) -> InputError:
    return InputError(
        f"Customers are repeated: rows with the same {shared_columns} have the same arm and "
        "outcome, far more often than chance allows. Give each customer one row; a join may have "
        "repeated them."
    )


def _rank_unused_columns(
    pilot: Experiment, metadata: PilotMetadata, columns: pd.DataFrame
) -> pd.DataFrame:
    """Return the ranks of the columns that are not features, and could mark a batch."""
    ranks = {}
    for name in columns.columns.difference(pilot.features.columns, sort=False):
        if name == metadata.schema.id and pilot.cluster is not None:
            continue
        rank = _rank_values(columns[name])
        if metadata.left_out[name] != EXCLUDED:
            rank_ranges = rank.groupby(pilot.arm).agg(["min", "max"])
            is_sorted_by_arm = rank_ranges["min"].max() > rank_ranges["max"].min()
            if is_sorted_by_arm and re.fullmatch(ROW_COUNTER_PATTERN, normalize_name(name)):
                continue
            if rank.hasnans and _has_structural_missingness(rank, pilot):
                continue
        ranks[name] = rank
    return pd.DataFrame(ranks, index=columns.index)


def _rank_values(values: pd.Series) -> pd.Series:
    if values.dtype.kind != "O":
        return values.rank().astype(float)
    codes, distinct = pd.factorize(values)
    text = to_text(pd.Series(distinct))
    if is_date_column(text):
        with warnings.catch_warnings(action="ignore"):  # That the format was guessed.
            parsed_dates = [
                pd.to_datetime(text, errors="coerce", dayfirst=day_first, utc=True)
                for day_first in (False, True)
            ]
        order = max(parsed_dates, key=pd.Series.count)
    else:
        order = text.str[:40].str.rjust(40)  # So that C9 comes before C10.
    return pd.Series(np.r_[order.rank(na_option="bottom"), np.nan][codes])


def _has_structural_missingness(rank: pd.Series, pilot: Experiment) -> bool:
    """Test whether the arm or outcome determines missingness, as for a contact or churn date."""
    is_missing = rank.isna().to_numpy()
    is_missing_in_one_arm = (np.bincount(pilot.arm, ~is_missing) == 0).any()
    indicator = pd.DataFrame({"missing": is_missing.astype(float)})
    return bool(is_missing_in_one_arm or find_outcome_copies(indicator, pilot.outcome))


def _describe_imbalance(pilot: Experiment, columns: pd.DataFrame, names: list[str]) -> Template:
    names = sorted(names, key=lambda name: (name in pilot.features, columns[name].nunique()))
    first = names[0]
    arms_by_value = pd.Series(pilot.arm > 0).groupby(columns[first], dropna=False).nunique()
    has_few_values = len(arms_by_value) <= len(columns) / MIN_ROWS_PER_STRATUM
    if has_few_values and arms_by_value.max() == 1:
        return (
            t"Column {first!r} determines the arm. If it only restates the arm or records the "
            t"contact, use {Parameter('post_treatment', first)}. If it decided the arm, no effect "
            t"can be measured."
        )
    if has_few_values:
        strata = t"{Parameter('strata', first)}"
    else:
        strata = t"{Parameter('strata')}, on a column that names the group"
    return (
        t"These columns predict the arm: {_format_names(names)}. In a randomised pilot none "
        t"should. If the share contacted differed between batches or groups, use {strata}. If a "
        t"column was recorded after assignment, use {Parameter('post_treatment')}. If contact was "
        t"not assigned at random, give what decided it as features, and use "
        t"{Parameter('observational', True)}."
    )


def _format_names(names: list[str]) -> str:
    return ", ".join(map(repr, names))
