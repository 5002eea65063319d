import numpy as np
import pandas as pd
import pytest
from sklearn.tree import DecisionTreeClassifier

from steadylift.stats.encoding import EncodedColumn
from steadylift.stats.surrogate_tree import (
    MIN_IMPURITY_DECREASE,
    MIN_SEGMENT_SHARE,
    Condition,
    Node,
    fit_surrogate_tree,
)

from samples import make_campaign_table


def make_tier_condition(level, is_equal):
    return Condition(EncodedColumn("tier", level), threshold=0.5, above=is_equal, has_gaps=False)


def format_rule(*conditions):
    return Node(conditions, n=1, target_rate=1, children=()).rule


def test_surrogate_tree_recovers_generating_rule():
    table = pd.DataFrame({"months": np.tile(np.arange(20), 3), "plan": np.repeat(list("abc"), 20)})
    selected = ((table["months"] < 8) & (table["plan"] == "b")).to_numpy()
    tree = fit_surrogate_tree(table, selected, depth=3)
    targeted_rules = [leaf.rule for leaf in tree.get_leaves() if leaf.is_targeted]
    assert targeted_rules == ["plan = b and months ≤ 7.5"]
    assert (tree.select(table) == selected).all()


def test_surrogate_tree_has_one_leaf_when_all_rows_are_selected():
    tree = fit_surrogate_tree(pd.DataFrame({"x": range(9)}), np.ones(9, dtype=bool), depth=3)
    assert [(leaf.rule, leaf.n) for leaf in tree.get_leaves()] == [("everyone", 9)]


@pytest.mark.parametrize("seed", range(4))
def test_surrogate_tree_partitions_rows_like_scikit_learn(seed):
    table = make_campaign_table(seed)
    features = table[["x", "z"]]
    selected = table["stayed"].to_numpy()
    tree = fit_surrogate_tree(features, selected, depth=4)
    membership = np.array([leaf.contains(features) for leaf in tree.get_leaves()])
    assert (membership.sum(axis=0) == 1).all()
    assert membership.sum(axis=1).tolist() == [leaf.n for leaf in tree.get_leaves()]

    classifier = DecisionTreeClassifier(
        max_depth=4, min_samples_leaf=MIN_SEGMENT_SHARE, min_impurity_decrease=MIN_IMPURITY_DECREASE
    )
    expected = classifier.fit(features, selected).predict(features)
    assert (tree.select(features) == expected).all()


def test_rule_marks_branch_with_missing_values():
    table = pd.DataFrame({"bill": [1, 2, 3, 4, 9, None]})
    tree = fit_surrogate_tree(table, (table["bill"] > 5).to_numpy(), depth=1)
    assert [leaf.rule for leaf in tree.get_leaves()] == ["bill ≤ 6.5 (or missing)", "bill > 6.5"]


def test_rule_omits_only_implied_conditions():
    not_firm = make_tier_condition("firm", is_equal=False)
    home = make_tier_condition("home", is_equal=True)
    not_home = make_tier_condition("home", is_equal=False)
    assert format_rule(not_firm, home) == "tier = home"
    assert format_rule(not_firm, not_home) == "tier ≠ firm and tier ≠ home"
