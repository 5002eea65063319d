"""Paper 2, "Numerical evaluation": a Monte Carlo simulation of six campaigns under local errors.

A local error reverses the uplift at a point in feature space, its centre. Its influence decays
with distance, and vanishes at its radius. Every campaign is evaluated under the same errors.
"""

from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
lazy from scipy.stats import qmc

from steadylift.arrays import BoolArray, FloatArray
from steadylift.cache import cached
from steadylift.experiment import Experiment
from steadylift.papers.leaves import Leaves, grow_leaves, select_campaigns
from steadylift.parallel import map_parallel
from steadylift.stats.ranking import compute_uplift_standard_error

CHUNK_SIZE = 8  # Errors per chunk, so that their distance matrix fits in the CPU cache.
RADIUS_UNITS = ("all_customers", "best_leaf")


def compute_error_factor(distance: FloatArray, radius: float) -> FloatArray:
    """Compute Δ′ / Δ = 1 − 2 cos(π r / 2R) within the radius R, and 1 beyond it (eq. 1)."""
    if radius == 0:
        return np.ones_like(distance)
    # The cosine is zero at r = R, so clipping the angle gives a factor of 1 for r > R.
    return 1 - 2 * np.cos(np.clip(distance * (np.pi / 2 / radius), 0, np.pi / 2))


def compute_uplift_under_errors(
    points: FloatArray, contributions: FloatArray, centres: FloatArray, radii: Sequence[float]
) -> FloatArray:
    """Compute each campaign's mean uplift under each error, indexed [radius, error, campaign].

    `contributions[i, c]` is customer i's term in campaign c's mean uplift without an error: the
    uplift divided by the campaign's size if i is selected, and otherwise 0.
    """
    is_selected = contributions.any(axis=1)
    # Single precision is several times faster, and keeps five significant digits.
    points_32 = points[is_selected].astype(np.float32)
    contributions_32 = contributions[is_selected].astype(np.float32)
    centres_32 = centres.astype(np.float32)

    squared_point_norms = np.sum(points_32**2, axis=1)
    mean_uplift = np.empty((len(radii), len(centres), contributions.shape[1]))
    for start in range(0, len(centres), CHUNK_SIZE):
        chunk = slice(start, start + CHUNK_SIZE)
        chunk_centres = centres_32[chunk]
        squared_distance = (
            squared_point_norms
            - 2 * chunk_centres @ points_32.T
            + np.sum(chunk_centres**2, axis=1, keepdims=True)
        )
        distance = np.sqrt(np.abs(squared_distance))
        for radius_index, radius in enumerate(radii):
            factors = compute_error_factor(distance, float(radius))
            mean_uplift[radius_index, chunk] = factors @ contributions_32
    return mean_uplift


@dataclass(frozen=True)
class Simulation:
    """The settings that the simulation of one tree depends on."""

    mc_runs: int  # The number of errors.
    radii: tuple[float, ...]
    min_leaf_size: int
    error_centre: str  # The distribution of centres: "customer", "best_leaf" or "box".
    error_distance: str  # Distance is measured to the "customer" or their "leaf_centre".
    add_split_axis: str
    split_seed: int | None = None  # Of the tree's training rows. None means the errors' seed.

    def get_split_seed(self, error_seed: int) -> int:
        return error_seed if self.split_seed is None else self.split_seed


def compute_radius_units(leaves: Leaves) -> dict[str, float]:
    """Compute the mean distance to the best leaf's centroid, over all customers and its own."""
    distance = np.linalg.norm(leaves.points - leaves.centres[0], axis=1)
    return {
        "all_customers": float(distance.mean()),
        "best_leaf": float(distance[leaves.leaf == 0].mean()),
    }


def draw_error_centres(leaves: Leaves, distribution: str, count: int, seed: int) -> FloatArray:
    """Draw centres from the bounding "box", the "best_leaf", or any "customer"."""
    rng = np.random.default_rng(seed)
    points = leaves.points
    if distribution == "box":
        # Quasi-Monte Carlo points cover the box evenly, so failure counts vary little by seed.
        unit_points = qmc.Halton(points.shape[1], rng=rng).random(count)
        return points.min(axis=0) + unit_points * np.ptp(points, axis=0)
    if distribution == "best_leaf":
        points = points[leaves.leaf == 0]
    return rng.choice(points, count)


def simulate_errors(
    leaves: Leaves,
    campaigns: dict[str, BoolArray],
    simulation: Simulation,
    units: dict[str, float],
    seed: int,
) -> pd.DataFrame:
    """Compute the mean uplift for each radius unit, radius, error and campaign."""
    points = leaves.points
    contributions = _compute_contributions(leaves, campaigns)
    if simulation.error_distance == "leaf_centre":
        points = leaves.centres
        contributions = pd.DataFrame(contributions).groupby(leaves.leaf).sum().to_numpy()
    centres = draw_error_centres(leaves, simulation.error_centre, simulation.mc_runs, seed)
    radii = [unit * radius for unit in units.values() for radius in simulation.radii]
    mean_uplift = compute_uplift_under_errors(points, contributions, centres, radii)
    index = pd.MultiIndex.from_product(
        [list(units), simulation.radii, range(simulation.mc_runs), list(campaigns)],
        names=["unit", "radius", "error", "method"],
    )
    return pd.DataFrame({"uplift": mean_uplift.ravel()}, index)


def _compute_contributions(leaves: Leaves, campaigns: dict[str, BoolArray]) -> FloatArray:
    uplift = leaves.uplift[leaves.leaf]
    return np.column_stack([np.where(mask, uplift, 0) / mask.sum() for mask in campaigns.values()])


def tabulate_failures(runs: pd.DataFrame, campaigns: dict[str, BoolArray]) -> pd.DataFrame:
    """Compute Table 2. A run is a failure if the campaign's mean uplift is negative."""
    uplift = runs["uplift"]
    is_failure = uplift < 0
    runs = runs.assign(if_failure=uplift.where(is_failure), if_success=uplift.mask(is_failure))
    table = runs.groupby(["unit", "radius", "method"], sort=False).agg(
        mean_uplift=("uplift", "mean"),
        successes=("if_success", "count"),
        success_uplift=("if_success", "mean"),
        failures=("if_failure", "count"),
        failure_uplift=("if_failure", "mean"),
    )
    table = table.reset_index()
    return table.assign(campaign_size=[campaigns[method].sum() for method in table["method"]])


def average_over_radii(results: pd.DataFrame, by: list[str]) -> pd.DataFrame:
    """Average the simulation's results over the positive radii, as paper 2's Table 1 does.

    Parameters
    ----------
    results : DataFrame
        Rows of `LeafStudy.results`, with ``radius``, ``mean_uplift``, ``failures`` and
        ``failure_uplift``.
    by : list of str
        The columns to group by, such as ``["method"]``.

    Returns
    -------
    DataFrame
        One row per group: the means of ``mean_uplift`` and ``failures``, and ``failure_uplift``,
        the mean uplift of the failed runs pooled over radii.

    Examples
    --------
    >>> results = pd.DataFrame({"method": "classic", "radius": [1, 2], "mean_uplift": [2, 0]})
    >>> results = results.assign(failures=[1, 3], failure_uplift=[-1, -5])
    >>> average_over_radii(results, by=["method"]).loc["classic"].tolist()
    [1.0, 2.0, -4.0]
    """
    results = results[results["radius"] > 0]
    results = results.assign(loss=results["failures"] * results["failure_uplift"].fillna(0))
    table = results.groupby(by, sort=False)[["mean_uplift", "failures", "loss"]].mean()
    failure_uplift = table["loss"] / table["failures"]
    return table.drop(columns="loss").assign(failure_uplift=failure_uplift)


@dataclass(frozen=True)
class LeafStudy:
    """The first tree in full, and a summary of every tree under both radius units."""

    real: bool  # False if the customers are simulated.
    split: int  # The seed of the first tree's training rows.
    leaves: Leaves
    campaigns: dict[str, BoolArray]
    units: dict[str, float]
    runs: pd.DataFrame  # For the first tree: one row per unit, radius, error and method.
    results: pd.DataFrame  # One row per tree, unit, radius and method (Table 2).
    leaf_table: pd.DataFrame  # One row per tree and leaf.

    def apply_error(self, centre: ArrayLike, radius: float) -> pd.Series:
        """Return each method's mean uplift under one error. `radius` is in standard deviations."""
        contributions = _compute_contributions(self.leaves, self.campaigns)
        mean_uplift = compute_uplift_under_errors(
            self.leaves.points, contributions, centres=np.array([centre]), radii=[radius]
        )
        return pd.Series(mean_uplift[0, 0], list(self.campaigns))


@dataclass(frozen=True)
class _TreeDetails:
    leaves: Leaves
    campaigns: dict[str, BoolArray]
    runs: pd.DataFrame


@dataclass(frozen=True)
class _TreeResult:
    failure_table: pd.DataFrame
    leaf_table: pd.DataFrame
    details: _TreeDetails | None  # These are large, so a worker returns only the first tree's.


@cached
def run_leaf_study(
    experiment: Experiment, is_real: bool, simulation: Simulation, seeds: range, workers: int
) -> LeafStudy:
    """Fit a tree and simulate errors for each seed. The paper uses a single tree."""
    simulate_tree = partial(_simulate_tree, experiment, simulation, seeds[0])
    trees = map_parallel(simulate_tree, seeds, workers, "Errors")
    first_tree = trees[0].details
    assert first_tree is not None
    return LeafStudy(
        real=is_real,
        split=simulation.get_split_seed(seeds[0]),
        leaves=first_tree.leaves,
        campaigns=first_tree.campaigns,
        units=compute_radius_units(first_tree.leaves),
        runs=first_tree.runs,
        results=pd.concat([tree.failure_table for tree in trees], ignore_index=True),
        leaf_table=pd.concat([tree.leaf_table for tree in trees], ignore_index=True),
    )


def _simulate_tree(
    experiment: Experiment, simulation: Simulation, first_seed: int, seed: int
) -> _TreeResult:
    leaves = grow_leaves(experiment, simulation.min_leaf_size, simulation.get_split_seed(seed))
    campaigns = select_campaigns(leaves, simulation.add_split_axis, seed)
    runs = simulate_errors(leaves, campaigns, simulation, compute_radius_units(leaves), seed)
    return _TreeResult(
        failure_table=tabulate_failures(runs, campaigns).assign(seed=seed),
        leaf_table=_describe_leaves(leaves).assign(seed=seed),
        details=_TreeDetails(leaves, campaigns, runs) if seed == first_seed else None,
    )


def _describe_leaves(leaves: Leaves) -> pd.DataFrame:
    masks = [leaves.leaf == leaf for leaf in range(leaves.leaf_count)]
    standard_errors = [
        compute_uplift_standard_error(leaves.treatment[mask], leaves.outcome[mask])
        for mask in masks
    ]
    return pd.DataFrame(
        {
            "leaf": np.arange(leaves.leaf_count) + 1,
            "n": [mask.sum() for mask in masks],
            "conversions": [leaves.outcome[mask].sum() for mask in masks],
            "leaf_uplift": leaves.uplift,
            "leaf_uplift_se": standard_errors,
            "distance": leaves.distance_from_best,
        }
    )
