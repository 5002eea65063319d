"""Paper 1, sections 3.5 and 5.5: the representative run, and the segments of Table 5.

A surrogate decision tree describes one run's target set as rules. Features are passed as a data
frame indexed by the customers' keys.
"""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, divide_or_nan
from steadylift.errors import InputError
from steadylift.papers.runs import ScoredSample
from steadylift.papers.selection import compute_revenue
from steadylift.papers.study import Study
from steadylift.sampling import select_top_fraction
from steadylift.stats.policy_value import Prices
from steadylift.stats.ranking import compute_uplift_standard_error, observed_uplift
from steadylift.stats.surrogate_tree import Node, fit_surrogate_tree, get_segment_names

MIN_ARM_SIZE = 5  # A segment with a smaller arm gets no standard error.


@dataclass(frozen=True)
class TargetedCustomers:
    """Held-out customers, their features, and a mask of one model's target set."""

    customers: ScoredSample
    features: pd.DataFrame
    selected: BoolArray


@dataclass(frozen=True)
class Distillation:
    """The result of `distil_run`."""

    tree: Node
    segments: pd.DataFrame
    fidelity: pd.DataFrame


def find_representative_run(runs: pd.DataFrame) -> pd.Series:
    """Find the run that paper 1 distils (section 5.5).

    Among the runs won by the most frequent winner, it is the one whose test revenue is nearest
    to their median. Only the first regime in `runs` is considered.

    Parameters
    ----------
    runs : DataFrame
        `Study.runs`, or any table with ``regime``, ``model``, ``winner`` and ``test_ir``.

    Returns
    -------
    Series
        The row of `runs` for that run and its winning model.

    Raises
    ------
    InputError
        If no run has a winner.

    Examples
    --------
    >>> runs = pd.DataFrame({"seed": [0, 1, 2], "test_ir": [10, 90, 30]})
    >>> runs = runs.assign(regime="semisynthetic", model=4, winner=True)
    >>> int(find_representative_run(runs)["seed"])
    2
    """
    runs = runs[runs["regime"] == runs["regime"].iloc[0]]
    modal_winner = runs.groupby("model", sort=False)["winner"].sum().idxmax()
    wins = runs[runs["winner"] & (runs["model"] == modal_winner)]
    if wins.empty:
        raise InputError(
            "No run has a winner, because no target set contains both arms. Increase fractions."
        )
    # Rounding preserves the tie between the middle two of an even number of wins.
    distance = (wins["test_ir"] - wins["test_ir"].dropna().median()).abs().round(6)
    return wins.loc[distance.fillna(np.inf).idxmin()]


def get_targeted_customers(
    study: Study, row: pd.Series, features: pd.DataFrame, part: str = "test"
) -> TargetedCustomers:
    """Return the "test" or "validation" customers and target set for one row of `Study.runs`."""
    run = next(run for run in study.scores[row["regime"]] if run.seed == row["seed"])
    customers = run.test if part == "test" else run.validation
    order = customers.order[run.models.index(row["model"])]
    return TargetedCustomers(
        customers=customers,
        features=features.loc[customers.keys],
        selected=select_top_fraction(order, row["target_fraction"]),
    )


def describe_segments(
    targets: TargetedCustomers, segments: Mapping[str, BoolArray]
) -> pd.DataFrame:
    """Apply Algorithm 2, lines 4 to 12, adding a standard error and the true uplift if known."""
    customers = targets.customers
    true_effect = customers.true_effect
    rows = []
    for rule, in_segment in segments.items():
        treatment = customers.treatment[in_segment]
        outcome = customers.outcome[in_segment]
        standard_error = np.nan
        if min(treatment.sum(), (~treatment).sum()) >= MIN_ARM_SIZE:
            standard_error = compute_uplift_standard_error(treatment, outcome)
        rows.append(
            {
                "rule": rule,
                "n": in_segment.sum(),
                "share": in_segment.mean(),
                "targeted_n": targets.selected[in_segment].sum(),
                "target_rate": targets.selected[in_segment].mean(),
                "observed_uplift": observed_uplift(treatment, outcome),  # eq. 28
                "observed_uplift_se": standard_error,
                "true_uplift": np.nan if true_effect is None else true_effect[in_segment].mean(),
            }
        )
    return pd.DataFrame(rows)


def distil_run(
    study: Study, row: pd.Series, features: pd.DataFrame, depth: int, prices: Prices
) -> Distillation:
    """Fit a surrogate tree to one run's target set, and describe its leaves as segments.

    This is paper 1's Algorithm 2. The tree is fitted on the test customers, so its fidelity on
    the validation customers is out of sample.

    Parameters
    ----------
    study : Study
        The result of `run_study`.
    row : Series
        The row of `Study.runs` that identifies the regime, seed and model.
    features : DataFrame, shape (n_customers, n_features)
        The features that the rules may use, indexed by `Experiment.keys`.
    depth : int
        The maximum depth of the tree.
    prices : Prices
        The value of a positive outcome and the cost of a contact.

    Returns
    -------
    Distillation
        The ``tree``; ``segments``, with one row per leaf by descending observed uplift (Table 5);
        and ``fidelity``, which compares the tree's target set with the model's in the rows "test"
        and "validation".

    Examples
    --------
    >>> from steadylift import Settings, paper_regimes, run_study
    >>> settings = Settings(n_seeds=2, workers=1)
    >>> study = run_study(settings)
    >>> experiment = paper_regimes(settings)["semisynthetic"](0)
    >>> features = experiment.features.set_axis(experiment.keys)
    >>> row = find_representative_run(study.runs)
    >>> distillation = distil_run(study, row, features, depth=2, prices=Prices(180, 15))
    >>> int(distillation.segments["n"].sum())
    1408
    """
    test = get_targeted_customers(study, row, features, "test")
    validation = get_targeted_customers(study, row, features, "validation")
    tree = fit_surrogate_tree(test.features, test.selected, depth)

    leaves = tree.get_leaves()
    segments = describe_segments(test, {leaf.rule: leaf.contains(test.features) for leaf in leaves})
    segments["segment"] = get_segment_names(tree)
    segments["contacted"] = [leaf.is_targeted for leaf in leaves]
    segments = segments.sort_values("observed_uplift", ascending=False, kind="stable")

    fidelity = {
        "test": _compute_fidelity(tree, test, prices),
        "validation": _compute_fidelity(tree, validation, prices),
    }
    return Distillation(tree, segments, pd.DataFrame.from_dict(fidelity, orient="index"))


def _compute_fidelity(tree: Node, targets: TargetedCustomers, prices: Prices) -> dict[str, float]:
    """Compare the target set that the tree's rules select with the model's."""
    model_mask = targets.selected
    rules_mask = tree.select(targets.features)
    intersection_size = (model_mask & rules_mask).sum()
    union_size = (model_mask | rules_mask).sum()
    rules_revenue = 0.0
    if rules_mask.any():
        rules_revenue = compute_revenue(targets.customers, np.flatnonzero(rules_mask), prices)
    return {
        "model_n": int(model_mask.sum()),
        "rules_n": int(rules_mask.sum()),
        "agreement": (model_mask == rules_mask).mean(),
        "agreement_if_nobody": 1 - model_mask.mean(),
        "jaccard": float(divide_or_nan(intersection_size, union_size)),
        "model_ir": compute_revenue(targets.customers, np.flatnonzero(model_mask), prices),
        "rules_ir": rules_revenue,
    }
