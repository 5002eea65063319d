import pandas as pd
import pytest

from steadylift import paper_regimes
from steadylift.papers.distillation import (
    distil_run,
    find_representative_run,
    get_targeted_customers,
)


def test_representative_run_is_median_win_of_modal_winner():
    runs = pd.DataFrame(
        [(0, 4, True, 10), (1, 4, True, 90), (2, 4, True, 30), (3, 2, True, 31), (3, 4, False, 50)],
        columns=["seed", "model", "winner", "test_ir"],
    )
    assert find_representative_run(runs.assign(regime="semisynthetic"))["seed"] == 2


def test_distil_run_segments_sum_to_run_totals(study, settings):
    experiment = paper_regimes(settings)["semisynthetic"](0)
    run = find_representative_run(study.runs)
    features = experiment.features.set_axis(experiment.keys)
    distilled = distil_run(study, run, features, 3, (settings.value, settings.cost))
    segments = distilled.segments
    fidelity = distilled.fidelity.loc["test"]
    assert (segments["n"].sum(), segments["targeted_n"].sum()) == (1408, run["targeted_n"])
    assert fidelity["model_ir"] == pytest.approx(run["test_ir"])
    assert fidelity["agreement_if_nobody"] == pytest.approx(1 - run["targeted_n"] / 1408)
    assert segments["observed_uplift"].is_monotonic_decreasing
    contacted = segments[segments["contacted"]]
    assert fidelity["rules_n"] == contacted["n"].sum()
    intersection_size = contacted["targeted_n"].sum()
    union_size = fidelity["rules_n"] + fidelity["model_n"] - intersection_size
    assert fidelity["jaccard"] == pytest.approx(intersection_size / union_size)
    assert fidelity["agreement"] == pytest.approx(1 - (union_size - intersection_size) / 1408)
    assert fidelity["rules_ir"] == pytest.approx(
        (contacted["n"] * (180 * contacted["true_uplift"] - 15)).sum()
    )

    targets = get_targeted_customers(study, run, features)
    leaf = distilled.tree.get_leaves()[0]
    in_leaf = leaf.contains(targets.features)
    rates = pd.Series(targets.customers.outcome[in_leaf]).groupby(
        targets.customers.treatment[in_leaf]
    )
    observed = segments.set_index("rule").loc[leaf.rule, "observed_uplift"]
    assert observed == pytest.approx(rates.mean()[True] - rates.mean()[False])
