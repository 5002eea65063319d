"""The user's trial and learners, which the parameters `data` and `learners` name."""

import inspect
import os
import pkgutil
import re
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from importlib import invalidate_caches
from pathlib import Path
from typing import Any

import cloudpickle
import numpy as np
import pandas as pd

from steadylift.cache import cached, compute_cache_key, load_or_compute
from steadylift.errors import InputError, Parameter
from steadylift.experiment import Experiment
from steadylift.formatting import escape_markdown, format_list
from steadylift.io.cells import parse_numbers
from steadylift.papers.regimes import Regime
from steadylift.papers.runs import Run, score_runs
from steadylift.papers.study import Study
from steadylift.settings import (
    BUILD_VARIABLE,
    MODEL_PARAMETERS,
    PARAMETERS,
    TRIAL_OPTIONS,
    Settings,
)
from steadylift.stats.aipw import compute_aipw_scores
from steadylift.stats.encoding import encode_features, fit_encoding
from steadylift.stats.estimates import estimate_mean
from steadylift.stats.learners import Label, Learner, check_learners
from steadylift.stats.policy_value import MIN_ARM_SIZE
from steadylift.stats.ranking import compute_uplift_standard_error
lazy from steadylift.campaign.checks import check_pilot
lazy from steadylift.campaign.pilot import TableSchema, read_pilot
lazy from steadylift.io.sources import ReadOptions
lazy from steadylift.io.tables import read_table

MIN_ROWS = 500
MAX_ROWS = 500_000
TRIAL_REGIME = "trial"
REQUIRED_OPTIONS = ("treatment", "outcome")
MAX_GROUPS_PER_FEATURE = 8
MIN_GROUP_SIZE = 30
MAX_LEARNER_NAME_LENGTH = 30
MAX_EFFECT_Z_SCORE = 4


@dataclass(frozen=True)
class UserTrial:
    """A regime in which every run has the same customers, treatments and outcomes."""

    experiment: Experiment
    schema: TableSchema
    left_out: dict[str, str]  # The reason that each unused column is not a feature.
    notices: list[str]

    def __call__(self, seed: int) -> Experiment:
        return self.experiment

    def to_numeric(self) -> Experiment:
        features = self.experiment.features
        return replace(self.experiment, features=encode_features(features, fit_encoding(features)))


def read_trial(settings: Settings) -> UserTrial | None:
    """Read and validate `settings.data` as `plan` does. Return None if `data` is not set."""
    options = {name: getattr(settings, name) for name in TRIAL_OPTIONS if getattr(settings, name)}
    if not settings.data:
        if options:
            raise InputError(f"{format_list(options)} can be set only with data, a trial's file.")
        return None
    for name in ("scenario", "treated_share"):
        if getattr(settings, name) != PARAMETERS[name].default:
            raise InputError(f"{name} changes only the paper's simulation, so omit it with data.")
    missing_options = [name for name in REQUIRED_OPTIONS if name not in options]
    if missing_options:
        raise InputError(f"With data, also set {format_list(missing_options)} to a column's name.")
    path = Path(settings.data).expanduser()
    if not path.is_file():
        raise InputError(f"data is {settings.data!r}, but there is no such file in {Path.cwd()}.")
    try:
        return _read_trial_file(path, path.name, options)
    except InputError as error:
        raise type(error)(_format_error_for_book(error)) from error


def _format_error_for_book(error: InputError) -> str:
    """Spell the book's parameters as `-p name`, and refer the user to `plan` for any other."""
    unsupported_flags: list[str] = []

    def format_parameter(parameter: Parameter) -> str:
        option = parameter.format_as_option()
        flag = Parameter(parameter.name).format_as_option()
        if parameter.name in TRIAL_OPTIONS:
            return f"-p {parameter.name}{option.removeprefix(flag)}"
        if flag not in unsupported_flags:
            unsupported_flags.append(flag)
        return option

    message = error.format_message(format_parameter)
    if unsupported_flags:
        flags = " or ".join(unsupported_flags)
        message += f" The book has no {flags}: use steadylift plan for that."
    return message


@cached
def _read_trial_file(path: Path, file_name: str, options: dict[str, Any]) -> UserTrial:
    """Read a trial. `file_name` is part of the cache key, which hashes `path` by content alone."""
    roles = dict(options)
    read_options = ReadOptions(encoding=roles.pop("encoding", None))
    effect_column = roles.pop("true_effect", None)
    required_columns = [roles[name] for name in REQUIRED_OPTIONS]
    role_columns = [*required_columns, *filter(None, [roles.get("id"), effect_column])]
    table = read_table(
        path, role_columns, MAX_ROWS, read_options, mandatory_columns=required_columns
    )
    roles["exclude"] = table.find_columns(roles.get("exclude", ()))
    if effect_column:  # No learner may see it.
        effect_column = table.find_column(effect_column)
        roles["post_treatment"] = [*roles.get("post_treatment", ()), effect_column]
    pilot, metadata = read_pilot(table, **roles)
    if metadata.schema.outcome.is_continuous:
        raise InputError(
            f"Column {metadata.schema.outcome.column!r} is a continuous outcome, and the papers' "
            "models need a binary one. Choose another column, or use steadylift plan."
        )
    if len(pilot) < MIN_ROWS:
        raise InputError(f"{path} has {len(pilot)} customers, and the book needs {MIN_ROWS}.")

    checks = check_pilot(pilot, metadata, table.cells, observational=False, baseline=(), seed=0)
    # The book reports estimates and makes no decision, so only a large imbalance is an error.
    for confounder in checks.confounders:
        if confounder.exceeds_margin:
            raise confounder.make_error()

    is_treated = pilot.arm > 0  # Several offers are pooled, as paper 2 pools its two.
    propensity = np.full(len(pilot), is_treated.mean())
    arm_notices = [
        f"The arm “{arm}” was set aside: {reason}."
        for arm, reason in metadata.arms_set_aside.items()
    ]
    experiment = replace(pilot, treatment=is_treated, propensity=propensity)
    left_out = metadata.left_out
    if effect_column:
        effects = parse_numbers(table.cells[effect_column], table.decimal)[metadata.rows]
        experiment = replace(experiment, true_effect=effects)
        _check_true_effects(experiment, effect_column, str(metadata.schema.outcome))
        left_out = left_out | {effect_column: "it is the true effect"}
    return UserTrial(
        experiment=experiment,
        schema=metadata.schema,
        left_out=left_out,
        notices=[*table.notices, *arm_notices],
    )


def _check_true_effects(experiment: Experiment, column: str, good_outcome: str) -> None:
    """Refuse effects that the trial contradicts, as it would if their sign or unit were wrong."""
    true_effect = np.asarray(experiment.true_effect)
    errors = compute_aipw_scores(experiment).effect - true_effect
    for weights in (np.ones(len(errors)), true_effect):
        error = estimate_mean(weights * errors)
        if abs(error.estimate) > MAX_EFFECT_Z_SCORE * error.standard_error:
            raise InputError(
                f"The outcomes contradict column {column!r}. true_effect must be the change that "
                f"treatment makes to the probability of the good outcome, {good_outcome}. Check "
                "its sign and its unit."
            )


def describe_trial(settings: Settings) -> str:
    """Return a paragraph that maps a chapter's terms to the user's trial, or "" without one."""
    trial = read_trial(settings)
    if trial is None:
        return ""
    control, *offers = (f"“{escape_markdown(arm)}”" for arm in trial.schema.arms)
    pooling_note = " together" if len(offers) > 1 else ""
    return f"""**This page runs on {escape_markdown(Path(settings.data).name)},** with its
    {len(trial.experiment):,} customers. The treated are {format_list(offers)}{pooling_note}, and
    the controls are {control}. Where the text says that a customer stays, read
    “{escape_markdown(str(trial.schema.outcome))}”. Retention is the rate of that outcome, and churn
    is its absence. {escape_markdown(" ".join(trial.notices))}"""


def find_informative_groups(experiment: Experiment, count: int = 4) -> pd.DataFrame:
    """Return the `count` binned features with the largest between-group variance of the outcome."""
    groups = {}
    for name, values in experiment.features.items():
        labels = _label_groups(values)
        commonest = labels.value_counts().head(MAX_GROUPS_PER_FEATURE)
        is_in_large_group = labels.isin(commonest[commonest >= MIN_GROUP_SIZE].index)
        sorted_index = values[is_in_large_group].sort_values().index
        categories = labels[is_in_large_group].loc[sorted_index].unique().tolist()
        if len(categories) > 1:
            retained_labels = labels.astype(object).where(is_in_large_group)
            groups[name] = retained_labels.astype(pd.CategoricalDtype(categories))
    table = pd.DataFrame(groups)
    outcome = pd.Series(experiment.outcome)
    variances = {
        name: outcome.groupby(group).transform("mean").var() for name, group in table.items()
    }
    return table[pd.Series(variances, dtype=float).nlargest(count).index]


def _label_groups(values: pd.Series) -> pd.Series:
    """Label each value with itself, or with its quartile's range if the feature is continuous."""
    if values.dtype.kind != "f":
        return values.map(str, "ignore")
    if values.nunique() <= MAX_GROUPS_PER_FEATURE:
        return values.map("{:g}".format, "ignore")
    quartiles = values.groupby(values.rank(pct=True) // 0.250001)
    lower_bounds = quartiles.transform("min").map("{:.5g}".format)
    upper_bounds = quartiles.transform("max").map("{:.5g}".format)
    return (lower_bounds + " to " + upper_bounds).where(values.notna())


def compute_revenue_errors(study: Study, value: float) -> list[float]:
    """Return the standard error of each model's mean revenue, from the trial's sampling variance.

    The runs share their customers, so the variance between runs would understate it. Instead, each
    customer's influence on the mean is summed over the target sets that hold them. The result is
    NaN if the smaller arm of a model's target sets has fewer than `MIN_ARM_SIZE` rows on average.
    """
    standard_errors = []
    for model, rows in study.runs.groupby("model", sort=False):
        influences = [
            _compute_influence(run, model, row.target_fraction)
            for run, row in zip(study.scores[TRIAL_REGIME], rows.itertuples(), strict=True)
            if not row.empty_arm
        ]
        if rows[["treated_n", "control_n"]].min(axis=1).mean() < MIN_ARM_SIZE:
            standard_errors.append(np.nan)
        else:
            influence = pd.concat(influences).groupby(level=0, sort=False).sum() / len(influences)
            standard_errors.append(value * float(np.linalg.norm(influence)))
    return standard_errors


def _compute_influence(run: Run, model: Label, fraction: float) -> pd.Series:
    """Return each targeted customer's influence on a run's incremental outcomes, by ID hash."""
    targets = run.select_targets(model, fraction)
    treatment = run.test.treatment[targets]
    outcome = pd.Series(run.test.outcome[targets])
    by_arm = outcome.groupby(treatment)
    smoothed_rate = (by_arm.transform("sum") + 1) / (by_arm.transform("size") + 2)
    signed_propensity = np.where(treatment, treatment.mean(), treatment.mean() - 1)
    influence = (outcome - smoothed_rate) / signed_propensity
    # Scale to the target set's standard error, which stays wide however few its customers.
    standard_error = len(treatment) * compute_uplift_standard_error(treatment, outcome.to_numpy())
    scaled_influence = influence * standard_error / np.linalg.norm(influence)
    return scaled_influence.set_axis(run.test.keys[targets])


def score_user_learners(settings: Settings, regime: Regime) -> list[Run]:
    return fit_user_learners(score_runs, settings, regime, settings.seeds)


def fit_user_learners[Result](
    fit_runs: Callable[[Regime, dict[Label, Learner], range, int, int], Result],
    settings: Settings,
    regime: Regime,
    seeds: range,
) -> Result:
    """Call `score_runs` or `run_pilots` with the user's learners.

    The cache cannot detect an edit to them, so it serves only one build.
    """

    model_parameters = {name: getattr(settings, name) for name in MODEL_PARAMETERS}

    def fit_learners() -> Result:
        learners = load_learners(settings.learners, **model_parameters)
        return fit_runs(regime, learners, seeds, settings.workers, settings.train_size)

    build_id = os.environ.get(BUILD_VARIABLE)
    if not build_id:
        return fit_learners()
    arguments = (settings.learners, model_parameters, regime, seeds, settings.train_size)
    return load_or_compute(compute_cache_key(build_id, fit_runs.__name__, arguments), fit_learners)


def load_learners(reference: str, **model_parameters: Any) -> dict[Label, Learner]:
    """Call the function that `reference` names as `module:function`, and validate its learners.

    The module is imported afresh, from the working directory if it is there. If the function has a
    parameter named `settings`, it receives `Settings(**model_parameters)`.
    """
    module_name, _, function_name = reference.partition(":")
    module_name = module_name.removesuffix(".py")
    qualified_name = f"{module_name}:{function_name}"
    if not re.fullmatch(r"[\w.]+:[\w.]+", qualified_name):
        raise InputError(f"learners must be written as module:function, not {reference!r}.")

    working_directory = str(Path.cwd())
    invalidate_caches()
    sys.path.insert(0, working_directory)
    if getattr(sys.modules.get(module_name), "_holds_learners", False):
        del sys.modules[module_name]
    try:
        make_learners = pkgutil.resolve_name(qualified_name)
        if "settings" in inspect.signature(make_learners).parameters:
            learners = make_learners(settings=Settings(**model_parameters))
        else:
            learners = make_learners()
    except Exception as error:
        raise InputError(f"Cannot get learners from {reference}. {error!r}") from error
    finally:
        sys.path.remove(working_directory)
        if working_directory not in sys.path:
            sys.path.append(working_directory)  # Last, so that it shadows no library.
    if module_name != "__main__" and not module_name.startswith("steadylift"):
        module = sys.modules[module_name]
        vars(module)["_holds_learners"] = True
        cloudpickle.register_pickle_by_value(module)  # A worker may have imported an older version.

    _check_learner_names(learners, reference)
    check_learners(learners)
    return dict(learners)


def _check_learner_names(learners: object, reference: str) -> None:
    if not isinstance(learners, Mapping) or not learners:
        raise InputError(f"{reference} must return a dictionary of learners, by name.")
    for name in learners:
        is_word = isinstance(name, str) and not name.isdigit()
        if not is_word or not 0 < len(name) <= MAX_LEARNER_NAME_LENGTH:
            raise InputError(
                f"{reference} names a learner {name!r}. Use a word, of up to "
                f"{MAX_LEARNER_NAME_LENGTH} characters: the numbers are the paper's models, which "
                "are always included."
            )
