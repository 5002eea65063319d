"""Paper 2, "Methodology": the tree, and six methods of selecting a campaign from its leaves.

A campaign is a Boolean mask of the customers to contact.
"""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
from scipy.spatial.distance import cdist
lazy from sklearn.tree import DecisionTreeClassifier

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray
from steadylift.errors import InputError
from steadylift.experiment import Experiment
from steadylift.sampling import compute_target_size, rank_descending, split_train_test
from steadylift.stats.ranking import observed_uplift

# The seed of the split whose tree is most similar to the paper's, from `scripts/calibrate.py`.
RECONSTRUCTED_SPLIT_SEED = 527


@dataclass(frozen=True)
class Leaves:
    """Customers grouped into leaves, which are numbered from 0 by descending uplift."""

    names: list[str]  # Of the features.
    points: FloatArray  # The features as z-scores, shape (n_customers, n_features).
    keys: HashArray
    treatment: BoolArray
    outcome: BoolArray
    leaf: IntArray  # Each customer's leaf number.
    uplift: FloatArray  # Shape (n_leaves,).

    @property
    def leaf_count(self) -> int:
        return len(self.uplift)

    @cached_property
    def centres(self) -> FloatArray:
        """The centroid of each leaf, shape (n_leaves, n_features)."""
        return np.array(
            [self.points[self.leaf == leaf].mean(axis=0) for leaf in range(self.leaf_count)]
        )

    @property
    def distance_from_best(self) -> FloatArray:
        """The Euclidean distance from each leaf's centroid to that of leaf 0."""
        return np.linalg.norm(self.centres - self.centres[0], axis=1)


def grow_leaves(
    experiment: Experiment, min_leaf_size: int, seed: int, holdout: Experiment | None = None
) -> Leaves:
    """Fit a tree to the outcome on 80% of the customers, and rank its leaves by uplift on all.

    With a `holdout`, the leaves keep that ranking, but contain the holdout's customers and
    uplifts. This is honest estimation, which removes the selection bias of the best leaf.
    """
    experiment = experiment.take(np.argsort(experiment.keys))
    features = experiment.features.to_numpy(dtype=float)
    mean = features.mean(axis=0)
    scale = np.where(np.ptp(features, axis=0), features.std(axis=0), 1)
    train_rows, _ = split_train_test(experiment.keys, seed, "tree")
    tree = DecisionTreeClassifier(min_samples_leaf=min_leaf_size, random_state=seed)
    tree.fit(features[train_rows], experiment.outcome[train_rows])

    row_nodes = tree.apply(features)
    leaf_nodes = np.unique(row_nodes)
    uplift = _compute_node_uplifts(experiment, row_nodes, leaf_nodes)
    ranked_nodes = leaf_nodes[np.argsort(-uplift, kind="stable")]

    sample = experiment if holdout is None else holdout.take(np.argsort(holdout.keys))
    sample_features = sample.features.to_numpy(dtype=float)
    sample_nodes = tree.apply(sample_features)
    return Leaves(
        names=list(sample.features),
        points=(sample_features - mean) / scale,
        keys=sample.keys,
        treatment=sample.treatment,
        outcome=sample.outcome,
        leaf=pd.Index(ranked_nodes).get_indexer(sample_nodes),
        uplift=_compute_node_uplifts(sample, sample_nodes, ranked_nodes),
    )


def _compute_node_uplifts(sample: Experiment, row_nodes: IntArray, nodes: IntArray) -> FloatArray:
    uplifts = []
    for node in nodes:
        in_node = row_nodes == node
        uplifts.append(observed_uplift(sample.treatment[in_node], sample.outcome[in_node]))  # eq. 2
    return np.array(uplifts)


def select_campaigns(leaves: Leaves, add_split_axis: str, seed: int) -> dict[str, BoolArray]:
    """Return each method's campaign.

    The candidate leaves are the best three, and any other with positive uplift.
    """
    if leaves.leaf_count == 1:
        raise InputError(f"The tree of seed {seed} has only one leaf. Lower min_leaf_size.")
    best_three = list(range(min(3, leaves.leaf_count)))
    candidate_count = max(len(best_three), int((leaves.uplift > 0).sum()))
    distance = leaves.distance_from_best[1:candidate_count]
    uplift_loss = leaves.uplift[0] - leaves.uplift[1:candidate_count]
    farthest_leaf = 1 + int(np.argmax(distance))
    tradeoff_leaf = 1 + int(np.argmin(uplift_loss / distance))  # eq. 4
    return {
        "classic": _sample_from_leaves(leaves, [0], seed),  # eq. 3
        "best_2": _sample_from_leaves(leaves, [0, 1], seed),
        "best_3": _sample_from_leaves(leaves, best_three, seed),
        "max_dist": _sample_from_leaves(leaves, [0, farthest_leaf], seed),
        "tradeoff": _sample_from_leaves(leaves, [0, tradeoff_leaf], seed),
        "add_split": select_add_split(leaves, add_split_axis, seed),
    }


def select_add_split(leaves: Leaves, axis: str, seed: int) -> BoolArray:
    """Halve the two best leaves, and select the two halves whose centroids are farthest apart.

    With `axis` "feature", a leaf is halved along any one feature. Otherwise it is halved along
    the line between the two leaves' centroids.
    """
    if axis == "feature":
        directions = np.eye(leaves.points.shape[1])
    else:
        directions = np.diff(leaves.centres[:2], axis=0)
    projections = np.vstack([directions, -directions]) @ leaves.points.T

    def halve_leaf(leaf: int) -> list[BoolArray]:
        return [_select_top_in_leaf(leaves, leaf, scores, 0.5, seed) for scores in projections]

    best_halves = halve_leaf(0)
    second_halves = halve_leaf(1)
    distances = cdist(
        [leaves.points[half].mean(axis=0) for half in best_halves],
        [leaves.points[half].mean(axis=0) for half in second_halves],
    )
    best_index, second_index = np.unravel_index(distances.argmax(), distances.shape)
    return best_halves[best_index] | second_halves[second_index]


def _sample_from_leaves(leaves: Leaves, leaf_numbers: list[int], seed: int) -> BoolArray:
    """Select a random 1/k of the customers in each of k leaves."""
    tied_scores = np.zeros(len(leaves.leaf))
    fraction = 1 / len(leaf_numbers)
    masks = [
        _select_top_in_leaf(leaves, leaf, tied_scores, fraction, seed) for leaf in leaf_numbers
    ]
    return np.any(masks, axis=0)


def _select_top_in_leaf(
    leaves: Leaves, leaf: int, scores: FloatArray, fraction: float, seed: int
) -> BoolArray:
    """Select the `fraction` of one leaf's customers with the highest scores; ties are random."""
    rows = np.flatnonzero(leaves.leaf == leaf)
    ranked_rows = rows[rank_descending(scores[rows], leaves.keys[rows], seed)]
    is_selected = np.zeros(len(scores), dtype=bool)
    is_selected[ranked_rows[: compute_target_size(fraction, len(rows))]] = True
    return is_selected
