"""Allocation of a campaign over clusters of customers, to maximise CVaR under local errors.

The conditional value-at-risk (CVaR) is the campaign's mean uplift over the worst 5% of errors.
The baseline is paper 2's add-split campaign.
"""

from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from itertools import product

import numpy as np
import pandas as pd
from scipy import sparse
lazy from scipy.optimize import linprog
lazy from sklearn.cluster import KMeans

from steadylift.arrays import BoolArray, FloatArray, IntArray
from steadylift.cache import cached
from steadylift.papers.hillstrom import make_purchase_experiment
from steadylift.papers.leaves import Leaves, grow_leaves, select_add_split
from steadylift.papers.local_errors import (
    RADIUS_UNITS,
    Simulation,
    compute_radius_units,
    compute_uplift_under_errors,
    draw_error_centres,
    simulate_errors,
)
from steadylift.papers.real_trial import CENTRE_LABELS
from steadylift.parallel import map_parallel
from steadylift.sampling import draw_uniform

TAIL_PROBABILITY = 0.05
CLUSTERS_PER_LEAF = 24
MAX_LEAF_COUNT = 5
MAX_KMEANS_ROWS = 3_000
MAX_CLUSTER_SAMPLE_SIZE = 60
# A relative margin on the mean constraint, since the mean is slightly lower out of sample.
MEAN_MARGIN = 0.02
# Each radius unit and distribution of error centres for which the programme is solved.
OPTIMISATION_CASES = list(product(RADIUS_UNITS, ["customer", "best_leaf"]))


def compute_cvar(outcomes: FloatArray) -> float:
    """Compute the mean of the lowest 5% of `outcomes`, taking at least one value."""
    tail_size = max(1, round(TAIL_PROBABILITY * len(outcomes)))
    return float(np.sort(outcomes)[:tail_size].mean())


def maximize_cvar(outcomes: FloatArray, max_shares: FloatArray, min_mean: float) -> FloatArray:
    """Return the cluster shares that maximise CVaR, subject to a mean of at least `min_mean`.

    `outcomes[s, c]` is cluster c's uplift in scenario s, and `max_shares[c]` is the largest share
    of the campaign that it can supply. CVaR is the maximum over t of t − mean(shortfall below t)
    / 5%, which makes this a linear programme (Rockafellar and Uryasev 2000).
    """
    scenario_count, cluster_count = outcomes.shape
    scale = np.abs(outcomes).max()  # The solver's tolerances suit values near 1.
    outcomes = outcomes / scale

    # The variables are the shares, then the threshold t, then each scenario's shortfall.
    bounds: list[tuple[float | None, float | None]] = [(0, share) for share in max_shares]
    bounds.append((None, None))
    bounds.extend([(0, None)] * scenario_count)
    shortfall_weights = np.full(scenario_count, 1 / (TAIL_PROBABILITY * scenario_count))
    negative_cvar = np.r_[np.zeros(cluster_count), -1, shortfall_weights]

    # In each scenario, t − uplift − shortfall ≤ 0.
    shortfall_constraints = sparse.hstack(
        [-outcomes, np.ones((scenario_count, 1)), -sparse.eye(scenario_count)]
    )
    padding = np.zeros(1 + scenario_count)
    mean_constraint = np.r_[-outcomes.mean(axis=0), padding]
    solution = linprog(
        negative_cvar,
        A_ub=sparse.vstack([shortfall_constraints, mean_constraint[None]]),
        b_ub=np.r_[np.zeros(scenario_count), -min_mean / scale + 1e-9],
        A_eq=[np.r_[np.ones(cluster_count), padding]],
        b_eq=[1],
        bounds=bounds,
        method="highs",
    )
    if not solution.success:
        raise ValueError(
            f"No allocation satisfies max_shares and min_mean={min_mean:g}: {solution.message}"
        )
    return solution.x[:cluster_count]


def cluster_leaves(leaves: Leaves, baseline: BoolArray, seed: int) -> IntArray:
    """Return each customer's k-means cluster within the best leaves, or −1 outside them.

    Clusters are split by membership of the `baseline` campaign, so that it is a feasible solution.
    """
    clusters = np.full(len(leaves.leaf), -1)
    for leaf in np.flatnonzero(leaves.uplift > 0)[:MAX_LEAF_COUNT]:
        in_leaf = leaves.leaf == leaf
        points = leaves.points[in_leaf]
        kmeans = KMeans(CLUSTERS_PER_LEAF, n_init=1, max_iter=20, random_state=seed)
        kmeans.fit(points[:MAX_KMEANS_ROWS])
        clusters[in_leaf] = leaf * CLUSTERS_PER_LEAF + kmeans.predict(points)
    is_clustered = clusters >= 0
    split_clusters = (2 * clusters + baseline)[is_clustered]
    clusters[is_clustered] = np.unique(split_clusters, return_inverse=True)[1]
    return clusters


def sample_from_clusters(
    leaves: Leaves, clusters: IntArray, shares: FloatArray, size: int, seed: int
) -> BoolArray:
    """Select exactly `size` customers, at random within each cluster, in proportion to `shares`."""
    # Rounding the cumulative sum preserves the total.
    counts = np.diff(np.r_[0, np.cumsum(shares * size)].round()).astype(int)
    random_order = np.argsort(draw_uniform(leaves.keys, seed, "spread"))
    is_selected = np.zeros(len(clusters), bool)
    for cluster in np.flatnonzero(counts):
        rows = random_order[clusters[random_order] == cluster]
        is_selected[rows[: counts[cluster]]] = True
    return is_selected


def select_cvar_campaign(
    leaves: Leaves,
    baseline: BoolArray,
    radii: list[float],
    distribution: str,
    error_count: int,
    seed: int,
) -> BoolArray:
    """Select the campaign of highest CVaR that has the size of `baseline` and no lower mean."""
    clusters = cluster_leaves(leaves, baseline, seed)
    cluster_rows = [np.flatnonzero(clusters == cluster) for cluster in range(clusters.max() + 1)]
    centres = draw_error_centres(leaves, distribution, error_count, seed)
    outcomes = _simulate_cluster_uplifts(leaves, clusters, cluster_rows, centres, radii)

    size = int(baseline.sum())
    cluster_means = outcomes.mean(axis=0)
    max_shares = np.array([len(rows) for rows in cluster_rows]) / size
    baseline_counts = [baseline[rows].sum() for rows in cluster_rows]
    baseline_mean = cluster_means @ baseline_counts / size
    min_mean = min(
        baseline_mean + MEAN_MARGIN * abs(baseline_mean),
        _compute_max_mean(cluster_means, max_shares),
    )
    shares = maximize_cvar(outcomes, max_shares, min_mean)
    return sample_from_clusters(leaves, clusters, shares, size, seed)


def _simulate_cluster_uplifts(
    leaves: Leaves,
    clusters: IntArray,
    cluster_rows: Sequence[IntArray],
    centres: FloatArray,
    radii: list[float],
) -> FloatArray:
    """Estimate the mean uplift by [error, cluster], dividing the errors evenly among `radii`."""
    sample_rows = np.concatenate([rows[:MAX_CLUSTER_SAMPLE_SIZE] for rows in cluster_rows])
    membership = clusters[sample_rows, None] == np.arange(len(cluster_rows))
    uplift = leaves.uplift[leaves.leaf[sample_rows], None]
    contributions = uplift * membership / membership.sum(axis=0)
    points = leaves.points[sample_rows]
    centres_by_radius = np.array_split(centres, len(radii))
    return np.vstack(
        [
            compute_uplift_under_errors(points, contributions, radius_centres, [radius])[0]
            for radius_centres, radius in zip(centres_by_radius, radii, strict=True)
        ]
    )


def _compute_max_mean(cluster_means: FloatArray, max_shares: FloatArray) -> float:
    """Compute the highest feasible mean, by filling the clusters greedily."""
    order = np.argsort(-cluster_means)
    shares = np.diff(np.r_[0, np.cumsum(max_shares[order]).clip(max=1)])
    return float(cluster_means[order] @ shares)


@cached
def run_cvar_study(
    trial: pd.DataFrame | None, simulation: Simulation, seed: int, workers: int
) -> pd.DataFrame:
    """Compare the linear programme with add split, on errors that it was not optimised for.

    There is one row per radius `unit`, error distribution in optimisation (`solved_for`), error
    distribution in evaluation (`faced`) and `method`.
    """
    leaves = grow_leaves(make_purchase_experiment(trial), simulation.min_leaf_size, seed)
    evaluate_case = partial(_optimise_and_evaluate, leaves, simulation, seed)
    tables = map_parallel(evaluate_case, OPTIMISATION_CASES, workers, "Programmes")
    return pd.concat(tables, ignore_index=True).assign(real=trial is not None)


def _optimise_and_evaluate(
    leaves: Leaves, simulation: Simulation, seed: int, case: tuple[str, str]
) -> pd.DataFrame:
    unit, distribution = case
    unit_length = compute_radius_units(leaves)[unit]
    baseline = select_add_split(leaves, simulation.add_split_axis, seed)
    optimised = select_cvar_campaign(
        leaves,
        baseline,
        radii=[unit_length * radius for radius in simulation.radii],
        distribution=distribution,
        error_count=simulation.mc_runs,
        seed=seed,
    )
    campaigns = {"add_split": baseline, "programme": optimised}
    rows = []
    for test_distribution, test_label in CENTRE_LABELS.items():
        test_simulation = replace(simulation, error_centre=test_distribution)
        runs = simulate_errors(leaves, campaigns, test_simulation, {unit: unit_length}, seed + 1)
        for method, uplift in runs.groupby("method")["uplift"]:
            rows.append(
                {
                    "unit": unit,
                    "solved_for": CENTRE_LABELS[distribution],
                    "faced": test_label,
                    "method": method,
                    "mean_uplift": uplift.mean(),
                    "tail_uplift": compute_cvar(uplift.to_numpy()),
                    "campaign_size": campaigns[method].sum(),
                }
            )
    return pd.DataFrame(rows)
