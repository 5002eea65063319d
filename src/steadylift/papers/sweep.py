"""Paper 1's study over a grid of parameters, as its sections 6.5 and 6.6 ask for."""

import math
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import islice, pairwise, product
from typing import Any

import numpy as np
import pandas as pd
from tqdm import tqdm

from steadylift.domains import parse_parameter
from steadylift.errors import InputError, make_unknown_name_error
from steadylift.papers.runs import Runs
from steadylift.papers.specifications import Specification
from steadylift.papers.study import Study, join_performance_and_stability, summarise_at_prices
from steadylift.settings import (
    GENERATOR_PARAMETERS,
    MODEL_PARAMETERS,
    PARAMETERS,
    Settings,
    format_parameter,
)
from steadylift.stats.estimates import Estimate, estimate_mean
from steadylift.stats.policy_value import Prices

MAX_POINT_COUNT = 1_000
MAX_RUN_COUNT = 10_000  # Summed over the grid points that need fits of their own.
REGIME_PARAMETERS = (*GENERATOR_PARAMETERS, "contract_as_feature")
FIT_PARAMETERS = (*REGIME_PARAMETERS, *MODEL_PARAMETERS, "train_size", "n_seeds", "seed")
GRID_PARAMETERS = ("value", "cost", "fractions", "empty_arm", "uplift_ranking", *FIT_PARAMETERS)

type Grid = dict[str, list[Any]]


@dataclass(frozen=True)
class Sweep:
    """The study at each grid point. The studies hold no scores."""

    grid: Grid
    studies: dict[tuple[Any, ...], Study]  # By the point's values, in the order of `grid`.

    def format_point(self, point: tuple[Any, ...]) -> dict[str, Any]:
        """Return a point's values by name, with a list of numbers as text."""
        return {
            name: format_parameter(value) if isinstance(value, tuple) else value
            for name, value in zip(self.grid, point, strict=True)
        }

    def to_frame(self) -> pd.DataFrame:
        """Return one row per point, regime and model, with its performance and stability."""
        tables = []
        for point, study in self.studies.items():
            results = join_performance_and_stability(study)
            values = pd.DataFrame(self.format_point(point), index=results.index)
            tables.append(values.join(results))
        return pd.concat(tables, ignore_index=True)

    def iterate_steps(self) -> Iterator[tuple[str, tuple[Any, ...], tuple[Any, ...]]]:
        """Yield a parameter's name, and two points that differ only by one step in it."""
        for index, (name, values) in enumerate(self.grid.items()):
            previous_values = {value: previous for previous, value in pairwise(values)}
            for point in self.studies:
                if point[index] in previous_values:
                    previous = previous_values[point[index]]
                    yield name, (*point[:index], previous, *point[index + 1 :]), point


def parse_grid(grid: Mapping[str, Iterable[Any]]) -> Grid:
    """Validate each name and value, drop repeated values, and refuse an oversized grid."""
    if not isinstance(grid, Mapping) or not grid:
        raise InputError("grid must be a dictionary of lists, such as {'cost': [5, 15]}.")
    parsed = {}
    for name, values in grid.items():
        if name not in PARAMETERS:
            raise make_unknown_name_error("parameter", str(name), GRID_PARAMETERS)
        if name not in GRID_PARAMETERS:
            raise InputError(
                f"A grid cannot vary {name}. It can vary {', '.join(GRID_PARAMETERS)}."
            )
        if isinstance(values, str) or not isinstance(values, Iterable):
            raise InputError(f"The grid's {name} must be a list of values, not {values!r}.")
        domain = PARAMETERS[name].metadata["domain"]
        first_values = list(islice(values, MAX_POINT_COUNT + 1))
        if not 1 <= len(first_values) <= MAX_POINT_COUNT:
            raise InputError(f"The grid's {name} must have 1 to {MAX_POINT_COUNT:,} values.")
        parsed_values = [parse_parameter(name, domain, value) for value in first_values]
        parsed[name] = list(dict.fromkeys(parsed_values))
    point_count = math.prod(map(len, parsed.values()))
    if point_count > MAX_POINT_COUNT:
        raise InputError(
            f"The grid has {point_count:,} points, and the limit is {MAX_POINT_COUNT:,}. Use fewer "
            "values, or several sweeps."
        )
    return parsed


def expand_grid(grid: Grid, settings: Settings) -> list[Settings]:
    """Return the settings at each point. The last parameter of `grid` varies fastest."""
    points = [
        replace(settings, **dict(zip(grid, values, strict=True)))
        for values in product(*grid.values())
    ]
    run_count = sum(group[0].n_seeds for group in _group_points(points, FIT_PARAMETERS))
    if run_count > MAX_RUN_COUNT:
        raise InputError(
            f"The grid needs {run_count:,} runs of each regime, and the limit is "
            f"{MAX_RUN_COUNT:,}. Lower n_seeds, or use fewer values."
        )
    return points


def evaluate_points(
    points: Sequence[Settings], score_point: Callable[[Settings], Runs]
) -> dict[Settings, Study]:
    """Return the study at each point. Points that differ only in prices share their fits."""
    studies = {}
    with tqdm(desc="Sweep", total=len(points), leave=False, delay=1, unit="point") as progress:
        for fit_group in _group_points(points, FIT_PARAMETERS):
            scores = score_point(fit_group[0])
            for group in _group_points(fit_group, ("fractions", "empty_arm", "uplift_ranking")):
                price_list = [point.build(Prices) for point in group]
                specification = group[0].build(Specification)
                results = summarise_at_prices(scores, group[0].fractions, price_list, specification)
                for point, study in zip(group, results, strict=True):
                    studies[point] = replace(study, scores={})
                    progress.update()
    return {point: studies[point] for point in points}


def _group_points(points: Sequence[Settings], names: Sequence[str]) -> list[list[Settings]]:
    groups = defaultdict(list)
    for point in points:
        groups[tuple(getattr(point, name) for name in names)].append(point)
    return list(groups.values())


def compare_with_runner_up(revenues: pd.DataFrame) -> tuple[Any, Estimate]:
    """Return the column with the highest mean, and its paired difference from the next."""
    ranking = revenues.mean().dropna().sort_values(ascending=False, kind="stable").index
    if len(ranking) < 2:
        return next(iter(ranking), None), Estimate(np.nan, np.nan)
    return ranking[0], estimate_mean(revenues[ranking[0]] - revenues[ranking[1]])
