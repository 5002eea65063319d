from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

from steadylift import Experiment, InputError, run_study, value_of_list

from samples import make_campaign_table, to_experiment

VALID_ARGUMENTS = {
    "features": pd.DataFrame({"x": [1, 1, 2]}),
    "treatment": [0, 1, 1],
    "outcome": [1, 0, 1],
}


def index_rows_by_key(table):
    keys = Experiment(table[["x"]], table["t"], table["y"]).keys
    return dict(zip(keys, table.itertuples(index=False), strict=True))


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"treatment": ["a", "b", "a"]}, "treatment must hold only 0 and 1"),
        ({"outcome": [1, np.nan, 0]}, "outcome must hold numbers, with none missing"),
        ({"outcome": [1, 0]}, "one value for each of the 3 rows"),
        ({"outcome": pd.Series([1, 0, 1], [2, 1, 0])}, "different indexes"),
        ({"ids": ["a", "b", "a"]}, "repeats IDs, such as 'a'"),
        ({"ids": ["a", None, "b"]}, "blank in 1 of 3"),
        ({"treatment": [1, 2, 1]}, "treatment must hold only 0 and 1"),
        ({"treatment": [0, 2, 1], "propensity": 0.5}, "treatment must hold only 0 and 1"),
        ({"propensity": 50}, "from 0 to 1"),
        ({"true_effect": [0, 0, np.nan]}, "none missing"),
        ({"features": pd.DataFrame({"x": [1, np.inf, 2]})}, "'x' holds an infinite"),
        ({"features": pd.DataFrame(np.ones((3, 2)), columns=["x", "x"])}, "two columns"),
    ],
)
def test_experiment_rejects_invalid_argument(overrides, message):
    with pytest.raises(InputError, match=message):
        Experiment(**VALID_ARGUMENTS | overrides)


def test_propensity_check_allows_for_cluster_randomisation():
    cluster = np.arange(3000) // 30
    arguments = (np.zeros((3000, 1)), cluster < 43, cluster % 2)
    assert Experiment(*arguments, propensity=0.5, cluster=cluster).treatment.sum() == 1290
    with pytest.raises(InputError, match="about 1,500 of 3,000"):
        Experiment(*arguments, propensity=0.5)
    with pytest.raises(InputError, match="about 300 of 3,000"):
        Experiment(*arguments, propensity=0.1, cluster=cluster)


def test_keys_are_unique_and_ignore_row_order_with_duplicate_rows():
    table = pd.DataFrame(np.random.default_rng(0).integers(0, 2, (200, 3)), columns=list("xty"))
    shuffled_table = table.sample(frac=1, random_state=0).reset_index(drop=True)
    rows_by_key = index_rows_by_key(table)
    assert len(rows_by_key) == 200
    assert rows_by_key == index_rows_by_key(shuffled_table)


def test_keys_ignore_column_order():
    table = make_campaign_table(0)
    reordered = Experiment(table[["plan", "z", "x"]], table["arm"], table["stayed"])
    assert np.array_equal(reordered.keys, to_experiment(table).keys)


@pytest.mark.parametrize("ids", [["007", "12", "300"], [7.0, 12.0, 300.0]])
def test_keys_ignore_id_dtype(ids):
    expected = Experiment(**VALID_ARGUMENTS, ids=[7, 12, 300]).keys
    assert np.array_equal(Experiment(**VALID_ARGUMENTS, ids=ids).keys, expected)


def test_replace_preserves_keys_and_validates_new_values():
    table = make_campaign_table(0)
    experiment = to_experiment(table)
    inverted = replace(experiment, outcome=~experiment.outcome)
    assert np.array_equal(inverted.keys, experiment.keys)
    assert inverted.outcome.tolist() == (~table["stayed"]).tolist()
    with pytest.raises(InputError, match="one value for each"):
        replace(experiment, outcome=[1, 0])


def test_assign_folds_groups_by_cluster_and_stratifies_by_arm():
    store = np.repeat(range(30), 4)
    features = pd.DataFrame({"x": range(120)})
    experiment = Experiment(features, treatment=store % 3, outcome=store, cluster=store)
    fold = pd.Series(experiment.assign_folds(seed=0))
    assert (fold.groupby(store).nunique() == 1).all()
    assert (pd.crosstab(fold, experiment.arm) == 8).all(axis=None)


@pytest.mark.parametrize(
    ("overrides", "message"),
    [
        ({"treatment": [0, 1, 2]}, "treatment must hold only 0 and 1"),
        ({"outcome": [1, 2, 1]}, "outcome must hold only 0 and 1"),
        ({"cluster": ["a", "a", "b"]}, "strata or clusters"),
        ({"stratum": ["a", "a", "b"]}, "strata or clusters"),
    ],
)
def test_paper_estimators_reject_unsupported_design(settings, overrides, message):
    experiment = Experiment(**VALID_ARGUMENTS | overrides)
    with pytest.raises(InputError, match=message):
        value_of_list(experiment, [1, 1, 1], value=180, cost=15)
    with pytest.raises(InputError, match=message):
        run_study(settings, {"custom": lambda seed: experiment})


def test_study_summary_suggests_nearest_name_for_unknown_regime(study):
    with pytest.raises(InputError, match="Did you mean 'proxy'"):
        study.summary("proxi")
