"""A shallow CART surrogate that approximates a target set by rules.

Paper 1, section 3.5, and Algorithm 2, lines 1 to 5.
"""

from dataclasses import dataclass
from string import ascii_uppercase
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import NDArray
lazy from sklearn.tree import DecisionTreeClassifier

from steadylift.arrays import BoolArray, IntArray
from steadylift.stats.encoding import EncodedColumn, encode_features, fit_encoding

MIN_SEGMENT_SHARE = 0.03  # The paper's C_leaf, as a share of the customers.
MIN_IMPURITY_DECREASE = 0.002  # The paper's C_split, in Gini impurity.


@dataclass(frozen=True)
class Condition:
    """One side of a split: `column > threshold` if `above`, and its negation otherwise."""

    column: EncodedColumn
    threshold: float
    above: bool
    has_gaps: bool  # Whether the feature has missing values in the training rows.

    def evaluate(self, features: pd.DataFrame) -> BoolArray:
        """Return a mask of the rows that satisfy the condition."""
        values = encode_features(features, [self.column]).to_numpy()[:, 0]
        return (values > self.threshold) == self.above

    def __str__(self) -> str:
        name = self.column.feature.replace("_", " ")
        if self.column.level == "Yes" and not self.has_gaps:
            return f"{name} = {'Yes' if self.above else 'No'}"
        if self.column.level is not None:
            return f"{name} {'=' if self.above else '≠'} {self.column.level}"
        comparison = f"{name} {'>' if self.above else '≤'} {self.threshold:.15g}"
        includes_missing = self.has_gaps and (self.column.fill > self.threshold) == self.above
        return f"{comparison} (or missing)" if includes_missing else comparison


@dataclass(frozen=True)
class Node:
    """A node of a surrogate tree. A leaf is a segment."""

    conditions: tuple[Condition, ...]  # The path from the root.
    n: int  # The number of training rows that satisfy the conditions.
    target_rate: float  # The share of those rows that are in the target set.
    children: tuple[Node, ...]  # Empty, or the children below and above the threshold.

    @classmethod
    def from_dict(cls, fields: dict[str, Any]) -> Node:
        """Rebuild a node from the result of `dataclasses.asdict`."""
        conditions = []
        for condition_fields in fields["conditions"]:
            column = EncodedColumn(**condition_fields["column"])
            conditions.append(Condition(**condition_fields | {"column": column}))
        return cls(
            conditions=tuple(conditions),
            n=fields["n"],
            target_rate=fields["target_rate"],
            children=tuple(cls.from_dict(child) for child in fields["children"]),
        )

    @property
    def is_targeted(self) -> bool:
        """Whether most of the node's rows are in the target set, so that the rules target it."""
        return self.target_rate > 0.5

    @property
    def rule(self) -> str:
        """The conjunction of the conditions as text, without the redundant ones."""
        # A later bound on the same side of the same column is tighter, and replaces the earlier.
        tightest_by_side = {
            (condition.column, condition.above): condition for condition in self.conditions
        }
        # Equality with one level implies inequality with the feature's other levels.
        fixed_features = {
            condition.column.feature
            for condition in tightest_by_side.values()
            if condition.above and condition.column.level is not None
        }
        clauses = [
            str(condition)
            for condition in tightest_by_side.values()
            if condition.above or condition.column.feature not in fixed_features
        ]
        return " and ".join(clauses) or "everyone"

    def contains(self, features: pd.DataFrame) -> BoolArray:
        """Return a mask of the rows that satisfy all the node's conditions."""
        is_in_node = np.ones(len(features), dtype=bool)
        for condition in self.conditions:
            is_in_node &= condition.evaluate(features)
        return is_in_node

    def get_leaves(self) -> list[Node]:
        """Return the subtree's leaves, in depth-first order."""
        if not self.children:
            return [self]
        return [*child.get_leaves() for child in self.children]

    def get_targeted_nodes(self) -> list[Node]:
        """Return the smallest set of nodes that covers exactly the targeted leaves."""
        if all(leaf.is_targeted for leaf in self.get_leaves()):
            return [self]
        return [*child.get_targeted_nodes() for child in self.children]

    def get_used_features(self) -> frozenset[str]:
        """Return the names of the features in any leaf's conditions."""
        return frozenset(
            condition.column.feature for leaf in self.get_leaves() for condition in leaf.conditions
        )

    def assign_segments(self, features: pd.DataFrame) -> NDArray[np.int8]:
        """Return each row's index in `get_leaves()`."""
        if not self.children:
            return np.zeros(len(features), dtype=np.int8)
        lower_child, upper_child = self.children
        upper_segments = upper_child.assign_segments(features) + len(lower_child.get_leaves())
        is_above = upper_child.conditions[-1].evaluate(features)
        return np.where(is_above, upper_segments, lower_child.assign_segments(features))

    def select(self, features: pd.DataFrame) -> BoolArray:
        """Return the target set that the rules define: a mask of the rows in targeted leaves."""
        is_leaf_targeted = np.array([leaf.is_targeted for leaf in self.get_leaves()])
        return is_leaf_targeted[self.assign_segments(features)]


def fit_surrogate_tree(
    features: pd.DataFrame, selected: BoolArray, depth: int, offers: IntArray | None = None
) -> Node:
    """Fit a CART classifier to the mask `selected`, or to `offers` if given. Return its root."""
    columns = fit_encoding(features)
    matrix = encode_features(features, columns).to_numpy()
    classifier = DecisionTreeClassifier(
        max_depth=depth,
        min_samples_leaf=MIN_SEGMENT_SHARE,
        min_impurity_decrease=MIN_IMPURITY_DECREASE,
        random_state=0,
    )
    tree = classifier.fit(matrix, selected if offers is None else offers).tree_

    def build_node(index: int, conditions: tuple[Condition, ...], is_in_node: BoolArray) -> Node:
        is_leaf = tree.children_left[index] < 0
        return Node(
            conditions=conditions,
            n=int(is_in_node.sum()),
            target_rate=float(selected[is_in_node].mean()),
            children=() if is_leaf else build_children(index, conditions, is_in_node),
        )

    def build_children(
        index: int, conditions: tuple[Condition, ...], is_in_node: BoolArray
    ) -> tuple[Node, Node]:
        column = columns[tree.feature[index]]
        values = matrix[:, tree.feature[index]]
        # scikit-learn splits in float32, so the threshold is recomputed from the float64 values.
        is_above = values.astype(np.float32) > tree.threshold[index]
        is_in_lower = is_in_node & ~is_above
        is_in_upper = is_in_node & is_above
        threshold = _round_midpoint(
            low=float(values[is_in_lower].max()), high=float(values[is_in_upper].min())
        )
        has_missing = bool(features[column.feature].hasnans)
        lower_condition = Condition(column, threshold, above=False, has_gaps=has_missing)
        upper_condition = Condition(column, threshold, above=True, has_gaps=has_missing)
        return (
            build_node(tree.children_left[index], (*conditions, lower_condition), is_in_lower),
            build_node(tree.children_right[index], (*conditions, upper_condition), is_in_upper),
        )

    return build_node(index=0, conditions=(), is_in_node=np.ones(len(features), dtype=bool))


def _round_midpoint(low: float, high: float) -> float:
    """Round the midpoint to the fewest digits that keep it in (low, high), or else return `low`."""
    midpoint = low / 2 + high / 2
    for significant_digits in range(2, 17):
        rounded = float(f"{midpoint:.{significant_digits}g}")
        if low < rounded < high:
            return rounded
    return low


def get_segment_names(root: Node) -> list[str]:
    """Return a letter for each leaf: A, B, C and so on."""
    return list(ascii_uppercase[: len(root.get_leaves())])
