"""Paper 1, section 3.4 and Algorithm 1, lines 17 to 25: the overlap of target sets between runs."""

from collections.abc import Sequence

import numpy as np
import pandas as pd

from steadylift.arrays import IntArray
from steadylift.papers.runs import Run
from steadylift.stats.overlap import (
    Overlap,
    TestSets,
    average_over_pairs,
    compute_overlap_of_rows,
)


def tabulate_stability(
    runs: list[Run], test_sets: TestSets, policies: pd.DataFrame
) -> list[dict[str, float]]:
    """Compute one regime's rows of Table 4, for the target sets in `tabulate_policies`' table."""
    target_sizes = policies["targeted_n"].to_numpy().reshape(len(runs), -1)
    persuadable_sizes = policies["persuadable_n"].to_numpy().reshape(len(runs), -1)
    rows = []
    for model_index in range(len(runs[0].models)):
        orders = [run.test.order[model_index] for run in runs]
        targets = _compare_top_rows(test_sets, orders, target_sizes[:, model_index])  # eq. 22
        persuadables = targets  # eq. 23
        if not np.array_equal(persuadable_sizes[:, model_index], target_sizes[:, model_index]):
            persuadables = _compare_top_rows(test_sets, orders, persuadable_sizes[:, model_index])
        pairwise_metrics = {
            "target_jaccard": targets.jaccard,  # eq. 24
            "persuadable_jaccard": persuadables.jaccard,  # eq. 25
            "target_agreement": targets.agreement,  # eq. 26
            "corrected_overlap": targets.kappa,  # Not in the paper.
        }
        row = {}
        for name, matrix in pairwise_metrics.items():
            row[name], row[f"{name}_se"] = average_over_pairs(matrix)
        rows.append(row)
    return rows


def _compare_top_rows(test_sets: TestSets, orders: Sequence[IntArray], sizes: IntArray) -> Overlap:
    top_rows = [order[:size] for order, size in zip(orders, sizes, strict=True)]
    return compute_overlap_of_rows(test_sets, top_rows)
