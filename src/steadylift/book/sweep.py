"""`run_sweep` and the command `sweep`: a grid of studies, on Telco or on a user's inputs."""

import logging
import os
import sys
import uuid
from collections.abc import Iterable, Iterator, Mapping
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import pandas as pd

from steadylift.book.user_inputs import TRIAL_REGIME, load_learners, read_trial, score_user_learners
from steadylift.cache import cached, compute_cache_key, get_cache_directory
from steadylift.errors import InputError
from steadylift.papers.regimes import Regime
from steadylift.papers.runs import Runs, join_by_seed, prepare_run, score_runs
from steadylift.papers.study import check_regimes_and_learners, paper_learners, paper_regimes
from steadylift.papers.sweep import (
    REGIME_PARAMETERS,
    Grid,
    Sweep,
    evaluate_points,
    expand_grid,
    parse_grid,
)
from steadylift.settings import BUILD_VARIABLE, MODEL_PARAMETERS, Settings, check_settings
from steadylift.stats.learners import Label, Learner
lazy from steadylift.book.sweep_report import render_sweep_page, tabulate_steps
lazy from steadylift.campaign.storage import check_output_directory, save_directory

SWEEP_FILES = ("sweep.csv", "differences.csv", "report.html")
SUMMARY_FORMAT = 1

log = logging.getLogger(__name__)


def run_sweep(
    grid: Mapping[str, Iterable[Any]],
    settings: Settings | None = None,
    regimes: Mapping[str, Regime] | None = None,
    learners: Mapping[Label, Learner] | None = None,
) -> pd.DataFrame:
    """Run `run_study` at every combination of the parameter values in `grid`.

    Points that differ only in prices share their fits. Unless `regimes` or `learners` is given,
    the fits of paper 1's models are cached on disk, so an interrupted sweep resumes.

    Parameters
    ----------
    grid : mapping of str to list
        The values of each parameter to vary. It may have up to 1,000 points, which may need up to
        10,000 runs of each regime.
    settings : Settings, optional
        The other parameters. As in the book, `data` names a trial to use in place of Telco, and
        `learners` a function whose learners join the paper's.
    regimes : mapping of str to callable, optional
        Functions from a seed to an `Experiment`, in place of the paper's regimes.
    learners : mapping of str or int to learner, optional
        Learners by name, in place of the paper's.

    Returns
    -------
    DataFrame
        One row per grid point, regime and model. The columns are the grid's parameters, and then
        those of `Study.performance` and `Study.stability`.

    Raises
    ------
    InputError
        Before any fitting, if a name or a value is invalid, the grid is too large, or one of its
        parameters can have no effect on these regimes and learners.

    Examples
    --------
    >>> table = run_sweep({"cost": [5, 15]}, Settings(n_seeds=2, workers=1))
    >>> len(table), table.columns[:3].tolist()
    (28, ['cost', 'regime', 'model'])
    """
    settings = Settings() if settings is None else check_settings(settings)
    return compute_sweep(parse_grid(grid), settings, regimes, learners).to_frame()


def compute_sweep(
    grid: Grid,
    settings: Settings,
    regimes: Mapping[str, Regime] | None = None,
    learners: Mapping[Label, Learner] | None = None,
) -> Sweep:
    points = expand_grid(grid, settings)
    # The cache key cannot detect a change to a caller's code.
    score_regime = cached(score_runs) if regimes is None and learners is None else score_runs
    if regimes is None and (trial := read_trial(settings)):
        regimes = {TRIAL_REGIME: trial}
    _check_inputs(grid, points, regimes, learners)

    def score_point(point: Settings) -> Runs:
        scores = {}
        for name, regime in (regimes or paper_regimes(point)).items():
            models = learners or paper_learners(point)
            scores[name] = score_regime(
                regime, models, point.seeds, point.workers, point.train_size
            )
            if point.learners and learners is None:
                scores[name] = join_by_seed(scores[name], score_user_learners(point, regime))
        return scores

    studies = evaluate_points(points, score_point)
    return Sweep(
        grid, {tuple(getattr(point, name) for name in grid): studies[point] for point in points}
    )


def _check_inputs(
    grid: Grid,
    points: list[Settings],
    regimes: Mapping[str, Regime] | None,
    learners: Mapping[Label, Learner] | None,
) -> None:
    first_point = points[0]
    check_regimes_and_learners(
        paper_regimes(first_point) if regimes is None else regimes,
        paper_learners(first_point) if learners is None else learners,
    )
    if first_point.learners and learners is None:
        load_learners(first_point.learners)
    for name in grid:
        if regimes is not None and name in REGIME_PARAMETERS:
            raise InputError(f"{name} changes only the paper's regimes, and not your own data.")
        if learners is not None and name in MODEL_PARAMETERS:
            raise InputError(
                f"{name} changes only the paper's models, which learners replaces. To add learners "
                "to those models, name a function that returns them in Settings(learners=...)."
            )
    if max_train_size := max(point.train_size for point in points):
        for regime in (regimes or {}).values():
            prepare_run(regime, first_point.seed, max_train_size)


def write_sweep(grid: Mapping[str, list[str]], settings: Settings, output_directory: Path) -> Path:
    """Run a sweep, write its tables and its report, and return the report's path."""
    parsed_grid = parse_grid(grid)
    input_paths = [Path(settings.data).expanduser()] if settings.data else []
    check_output_directory(output_directory, SWEEP_FILES, input_paths, input_hashes=[])
    with _keep_user_fits_until_finished(settings, output_directory):
        sweep = compute_sweep(parsed_grid, settings)
        table = sweep.to_frame()
        steps = tabulate_steps(sweep)
        files = {
            "sweep.csv": table.astype({"model": "str"}),
            "differences.csv": steps.astype({"model": "str"}),
            "report.html": render_sweep_page(sweep, table, steps, settings),
        }
        summary = {
            "format_version": SUMMARY_FORMAT,
            "grid": parsed_grid,
            "parameters": {
                name: value for name, value in settings.as_dict().items() if name not in parsed_grid
            },
        }
        save_directory(output_directory, files, summary, input_paths, input_hashes=[])
    return output_directory / "report.html"


@contextmanager
def _keep_user_fits_until_finished(settings: Settings, output_directory: Path) -> Iterator[None]:
    """Cache the fits of the user's learners until this sweep ends, or their module is edited."""
    if not settings.learners:
        yield
        return
    load_learners(settings.learners)
    module = sys.modules[settings.learners.partition(":")[0].removesuffix(".py")]
    key = compute_cache_key(str(output_directory.resolve()), Path(str(module.__file__)))
    id_path = get_cache_directory() / "unfinished_sweeps" / key
    if id_path.exists():
        log.info("Resuming an interrupted sweep")
    else:
        id_path.parent.mkdir(parents=True, exist_ok=True)
        id_path.write_text(uuid.uuid4().hex)
    os.environ[BUILD_VARIABLE] = id_path.read_text()
    try:
        yield
    finally:
        del os.environ[BUILD_VARIABLE]
    id_path.unlink(missing_ok=True)
