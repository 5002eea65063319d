"""`design`, `plan`, `score` and `review`, and their results."""

import json
import logging
import os
from dataclasses import dataclass, field, replace
from itertools import chain
from pathlib import Path
from typing import Any

import pandas as pd

from steadylift.cache import hash_file
from steadylift.campaign.customers import read_customers, validate_customers
from steadylift.campaign.economics import parse_price
from steadylift.campaign.interfaces import document_options, format_plan_command
from steadylift.campaign.options import (
    DesignOptions,
    FileOptions,
    PlanOptions,
    ScoreOptions,
    make_previous_list_error,
)
from steadylift.campaign.pages import render_design_page, render_plan_page, render_review_page
from steadylift.campaign.pilot import MAX_PILOT_ROWS
from steadylift.campaign.policy import Policy
from steadylift.campaign.previous import read_previous_targets
from steadylift.campaign.recommendation import DecisionRecord
from steadylift.campaign.records import DesignSummary, PlanSummary, ReviewSummary
from steadylift.campaign.results import evaluate_results
from steadylift.campaign.scoring import score_customers
from steadylift.campaign.sentences import describe_design, describe_plan, describe_review
from steadylift.campaign.shift import check_distribution_shift
from steadylift.campaign.sql_hints import find_import_hints
from steadylift.campaign.storage import save_directory, to_json_types
from steadylift.campaign.target_files import MAX_CUSTOMERS
from steadylift.campaign.targeting import build_targets, get_holdout_ids
from steadylift.errors import InputError, Parameter
from steadylift.hashing import hash_rows
from steadylift.io.sources import ReadOptions, Source, get_path
from steadylift.io.tables import read_table
lazy from steadylift.campaign.inputs import PlanInputs, read_plan_inputs
lazy from steadylift.campaign.pilot_design import draw_pilot, read_sampling_frame
lazy from steadylift.campaign.planning import analyse_pilot, select_targets
lazy from steadylift.campaign.summary import summarise_plan

Directory = str | os.PathLike[str]
PLAN_FILES = ("report.html", "targets.csv", "segments.sql", "policy.json")
REVIEW_FILES = ("report.html",)
DESIGN_FILES = ("report.html", "pilot.csv", "assignment.csv")

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class Design:
    """The result of `design`. Printing it gives the first screen of its report.

    Attributes
    ----------
    summary : dict
        Every figure of the report, as in ``summary.json``.
    assignment : DataFrame
        The ID and ``arm`` of each customer who was drawn.
    pilot : DataFrame
        The same with their features. With the outcome added, it is what `plan` needs.
    """

    summary: DesignSummary
    assignment: pd.DataFrame
    pilot: pd.DataFrame
    inputs: list[Path] = field(default_factory=list)
    made_from: list[str] = field(default_factory=list)  # A hash of each input table.

    def save(self, folder: Directory) -> None:
        """Write the report, the summary, the assignment and the pilot.

        Parameters
        ----------
        folder : path
            The output directory.

        Raises
        ------
        InputError
            If that would replace an input, an edited file, or a pilot drawn from other data.
        """
        files = {
            "report.html": render_design_page(self.summary),
            "pilot.csv": self.pilot,
            "assignment.csv": self.assignment,
        }
        save_directory(Path(folder), files, self.summary, self.inputs, self.made_from)

    def __repr__(self) -> str:
        return "\n".join(describe_design(self.summary))


@dataclass(frozen=True, repr=False)
class Plan:
    """The result of `plan`. Printing it gives the first screen of its report.

    Attributes
    ----------
    verdict : {"target", "everyone", "nobody", "inconclusive"}
        The policy that the pilot supports.
    summary : dict
        Every figure of the report, as in ``summary.json``.
    targets : DataFrame
        A row for each customer, as in ``targets.csv``.
    sql : str
        The segments, as one SELECT.
    """

    verdict: str
    summary: PlanSummary
    targets: pd.DataFrame
    sql: str
    policy: Policy
    inputs: list[Path] = field(default_factory=list)
    made_from: list[str] = field(default_factory=list)  # A hash of each input table.

    def save(self, folder: Directory) -> None:
        """Write the report, the summary, the target list, the SQL and the policy.

        Parameters
        ----------
        folder : path
            The output directory.

        Raises
        ------
        InputError
            If that would replace an input, an edited file, or a launch made from other data.
        """
        # The report is passed around, so its copy of the SQL names no customer.
        anonymous_sql = self.policy.render_sql(["…"] if self.policy.forecast else None)
        files = {
            "report.html": render_plan_page(self.summary, anonymous_sql),
            "targets.csv": self.targets,
            "segments.sql": self.sql,
            "policy.json": json.dumps(to_json_types(self.policy.to_dict()), ensure_ascii=False),
        }
        save_directory(Path(folder), files, self.summary, self.inputs, self.made_from)

    def __repr__(self) -> str:
        return "\n".join(describe_plan(self.summary))


@dataclass(frozen=True, repr=False)
class Review:
    """The result of `review`. Printing it gives the first screen of its report.

    Attributes
    ----------
    verdict : {"keep", "plan again", "stop", "too early to tell"}
        What the realised profit supports.
    summary : dict
        Every figure of the report, as in ``summary.json``.
    """

    verdict: str
    summary: ReviewSummary
    inputs: list[Path] = field(default_factory=list)

    def save(self, folder: Directory) -> None:
        """Write the report and the summary.

        Parameters
        ----------
        folder : path
            The output directory.

        Raises
        ------
        InputError
            If that would replace an input, or a file that `review` did not write.
        """
        files = {"report.html": render_review_page(self.summary)}
        save_directory(Path(folder), files, self.summary, self.inputs, input_hashes=[])

    def __repr__(self) -> str:
        return "\n".join(describe_review(self.summary))


@document_options(DesignOptions)
def design(customers: Source, **options: Any) -> Design:
    """Size a randomised pilot, and assign its arms.

    Customers are sampled at random and matched in pairs by their predicted outcome. One of each
    pair is treated. The size comes from a power calculation against the break-even effect.

    Parameters
    ----------
    customers : path or data frame
        A row for each customer, with last period's outcome.
    **options

    Returns
    -------
    Design

    Raises
    ------
    InputError
        If an option or the table is invalid, or if no effect could pay for a contact.

    Examples
    --------
    >>> import steadylift
    >>> from steadylift.campaign import sample_customers, sample_last_period
    >>> table = sample_last_period(sample_customers(2000, seed=1), seed=1)
    >>> pilot = steadylift.design(table, outcome="churned", good="no", value=180, cost=15, size=400)
    >>> pilot.assignment["arm"].value_counts().to_dict()
    {'control': 200, 'contact': 200}
    """
    parsed = DesignOptions.parse(options)
    required_columns = [parsed.outcome, *filter(None, [parsed.id])]
    table = read_table(customers, required_columns, MAX_PILOT_ROWS, _get_read_options(parsed))
    frame = read_sampling_frame(
        table,
        outcome=parsed.outcome,
        good=parsed.good,
        id=parsed.id,
        exclude=table.find_columns(parsed.exclude),
        baseline=table.find_columns(parsed.baseline),
        eligible=parsed.eligible,
        value=parse_price("value", parsed.value, table),
        cost=parse_price("cost", parsed.cost, table),
    )
    summary, pilot = draw_pilot(frame, parsed.size, parsed.seed)
    return Design(
        summary=to_json_types(summary),
        assignment=pilot.iloc[:, :2],
        pilot=pilot,
        inputs=_list_paths(customers),
        made_from=[_hash_source(customers, table.cells)],
    )


@document_options(PlanOptions)
def plan(pilot: Source, **options: Any) -> Plan:
    """Decide from a pilot whether to run a campaign, for whom, and what it will earn.

    `SteadyUplift` estimates each offer's CATE. Its targeting policy, each offer to everyone, and
    no contact are compared by AIPW scores under repeated cross-fitting (Chernozhukov and others
    2018), so that no row evaluates a choice that it helped to make.

    Parameters
    ----------
    pilot : path or data frame
        A row for each customer, with features, the arm and the outcome.
    **options

    Returns
    -------
    Plan

    Raises
    ------
    InputError
        If an option or a table is invalid, if the arms were not assigned as declared, or if the
        forecast would rest on distribution shift.
    NoOverlapError
        If some customers have no counterpart in another arm.

    Examples
    --------
    >>> import steadylift
    >>> from steadylift.campaign import sample_pilot
    >>> result = steadylift.plan(
    ...     sample_pilot(3000), treatment="group", outcome="churned", good="no",
    ...     value=400, cost=25, workers=1,
    ... )
    >>> result.verdict
    'target'
    """
    parsed = PlanOptions.parse(options)
    inputs = read_plan_inputs(pilot, parsed)
    analysis = analyse_pilot(inputs, parsed)
    targets = select_targets(inputs, analysis, parsed)

    summary = summarise_plan(inputs, analysis, targets, parsed)
    summary["command"] = format_plan_command(pilot, parsed)
    better_baseline = DecisionRecord.from_summary(summary).kept_baseline
    policy = replace(analysis.decision.policy, better_baseline=better_baseline)
    schema = policy.schema
    hints = find_import_hints(inputs.customers.table, policy.rules, schema.features, schema.id)
    holdout_ids = get_holdout_ids(targets.table) if policy.forecast else None
    return Plan(
        verdict=policy.verdict,
        summary=to_json_types(summary),
        targets=targets.to_frame(),
        sql=policy.render_sql(holdout_ids, hints),
        policy=policy,
        inputs=_list_paths(pilot, parsed.customers, parsed.previous, *chain(*parsed.history)),
        made_from=_hash_plan_inputs(pilot, parsed, inputs),
    )


@document_options(ScoreOptions)
def score(plan: Plan | Directory, customers: Source, **options: Any) -> pd.DataFrame:
    """Apply a plan's policy to new customers, with no refitting, and draw a new holdout.

    Parameters
    ----------
    plan : Plan or path
        The result of `plan`, or the directory that it was saved in.
    customers : path or data frame
        A row for each customer, with the pilot's features.
    **options

    Returns
    -------
    DataFrame
        The columns of ``targets.csv``. Its ``attrs`` hold the list's ``contact``, ``spend`` and
        ``profit``, and under ``drift`` each column's population stability index.

    Raises
    ------
    InputError
        If an option or the table is invalid, if the forecast would rest on distribution shift, or
        if the list is expected to lose money.

    Examples
    --------
    >>> import steadylift
    >>> from steadylift.campaign import sample_customers, sample_pilot
    >>> result = steadylift.plan(
    ...     sample_pilot(3000), treatment="group", outcome="churned", good="no",
    ...     value=400, cost=25, workers=1,
    ... )
    >>> steadylift.score(result, sample_customers(500, seed=1)).attrs["customers"]
    500
    """
    parsed = ScoreOptions.parse(options)
    policy = _override_policy(load_policy(plan), parsed)
    schema = policy.schema
    previous = None
    if parsed.previous is not None:
        read_options = ReadOptions(parsed.decimal, parsed.encoding)
        previous = read_previous_targets(parsed.previous, schema, read_options)

    table = read_customers(customers, schema, _get_read_options(parsed), MAX_CUSTOMERS)
    plan_columns = pd.DataFrame(columns=list(dict.fromkeys(schema.columns)))
    accepted_columns = replace(table, cells=plan_columns).find_columns(parsed.accept_drift)
    scored = score_customers(
        policy, validate_customers(table, schema, policy.economics, accepted_columns)
    )
    del table  # It is most of the memory.
    if policy.forecast:
        check_distribution_shift(policy, policy.profiles, scored.sample, accepted_columns)
    targets = build_targets(policy, scored, previous, parsed.period)

    notices = targets.figures["notices"]
    if previous is not None:
        notices += previous.notices
    if policy.forecast and policy.better_baseline:
        notices.append(
            f"In the pilot, choosing by “{policy.better_baseline}” earned more than this plan."
        )
    for notice in notices:
        log.warning("%s", notice)
    return targets.to_frame()


@document_options(FileOptions)
def review(plan: Plan | Directory, results: Source, **options: Any) -> Review:
    """Estimate a campaign's realised profit, and compare it with the plan's forecast.

    Contact was random among the selected and among the explored, so the estimate for each is a
    difference in means.

    Parameters
    ----------
    plan : Plan or path
        The result of `plan`, or the directory that it was saved in.
    results : path or data frame
        The target list as it was issued, with the outcome added.
    **options

    Returns
    -------
    Review

    Raises
    ------
    InputError
        If the plan had no launch, or the list was edited or is another plan's.

    Examples
    --------
    >>> import steadylift
    >>> from steadylift.campaign import sample_churn, sample_customers, sample_pilot
    >>> customers = sample_customers(20_000, seed=1)
    >>> result = steadylift.plan(
    ...     sample_pilot(3000), treatment="group", outcome="churned", good="no",
    ...     value=400, cost=25, customers=customers, workers=1,
    ... )
    >>> churned = sample_churn(customers, result.targets["contact"], seed=2)
    >>> steadylift.review(result, result.targets.assign(churned=churned)).verdict
    'keep'
    """
    read_options = _get_read_options(FileOptions.parse(options))
    summary = to_json_types(evaluate_results(load_policy(plan), results, read_options))
    summary["plan_folder"] = None if isinstance(plan, Plan) else Path(plan).resolve().name
    return Review(summary["verdict"], summary, inputs=_list_paths(results))


def load_policy(plan: Plan | Directory) -> Policy:
    """Return the policy of a `Plan`, or read it from the directory of a saved one."""
    if isinstance(plan, Plan):
        return plan.policy
    if not isinstance(plan, str | os.PathLike):
        raise InputError(f"plan must be a Plan or its directory, not a {type(plan).__name__}.")
    path = Path(plan, "policy.json")
    try:
        return Policy.from_dict(json.loads(path.read_bytes()))
    except InputError:
        raise
    except (OSError, ValueError, LookupError, TypeError) as error:
        raise InputError(f"{path} is not a saved plan: {error!r}") from error


def _override_policy(policy: Policy, options: ScoreOptions) -> Policy:
    """Replace the plan's options by those that `score` was given."""
    economics = policy.economics
    if options.change_cost is not None:
        economics = replace(economics, change_cost=options.change_cost)
    elif options.previous is not None and not economics.change_cost:
        raise make_previous_list_error()
    if options.change_cost is not None and options.previous is None:
        raise make_previous_list_error()
    if options.explore is not None:
        if policy.is_format_1:
            raise InputError(
                t"A plan from version 0.1 has no forecast for {Parameter('explore'):name}. Make "
                t"the plan again."
            )
        economics = replace(economics, explore=options.explore)
    schema = replace(policy.schema, eligible=options.eligible or policy.schema.eligible)
    return replace(policy, economics=economics, schema=schema)


def _get_read_options(options: FileOptions) -> ReadOptions:
    return ReadOptions(options.decimal, options.encoding, options.sheet)


def _hash_plan_inputs(pilot: Source, options: PlanOptions, inputs: PlanInputs) -> list[str]:
    hashes = [_hash_source(pilot, inputs.trial.table.cells)]
    if options.customers is not None:
        hashes.append(_hash_source(options.customers, inputs.customers.table.cells))
    for sources, campaign in zip(options.history, inputs.history, strict=True):
        # The spaces keep these names apart from any feature's.
        rows = campaign.features.assign(**{" arm": campaign.arm, " outcome": campaign.outcome})
        hashes += [_hash_source(source, rows) for source in sources]
    return hashes


def _hash_source(source: Source, cells: pd.DataFrame) -> str:
    """Hash a file's bytes, or a data frame's `cells` in any row order."""
    path = get_path(source)
    return f"{hash_rows(cells).sum():x}" if path is None else hash_file(path)


def _list_paths(*sources: Source | None) -> list[Path]:
    return [path.resolve() for path in map(get_path, sources) if path]
