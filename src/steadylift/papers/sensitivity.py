"""Paper 1's conclusions in variants of its study, each of which changes one thing."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import compress

import pandas as pd

from steadylift.cache import cached
from steadylift.papers.claims import TOP_MODELS, compute_smallest_difference
from steadylift.papers.metrics import compute_ranking_metrics
from steadylift.papers.runs import Run
from steadylift.papers.specifications import CORRECTED
from steadylift.papers.study import (
    get_revenues,
    join_performance_and_stability,
    summarise_at_prices,
)
from steadylift.stats.estimates import Estimate, estimate_mean
from steadylift.stats.learners import Label
from steadylift.stats.policy_value import Prices


@dataclass(frozen=True)
class Sensitivity:
    """Each variant's results. All variants have the same seeds, and so the same test customers."""

    summary: pd.DataFrame  # A row per variant, cost and model: its performance and stability.
    revenues: dict[tuple[str, float], pd.DataFrame]  # By variant and cost: seeds by models.
    uplift_models: dict[str, list[Label]]  # By variant, the models that estimate uplift.

    def compare_with_traditional(self, variant: str, cost: float) -> Estimate:
        """Estimate the mean revenue of `TOP_MODELS` minus that of Model 1 (claim 1)."""
        revenues = self.revenues[variant, cost]
        return estimate_mean(revenues[TOP_MODELS].mean(axis="columns") - revenues[1])

    def compare_model_4(self, variant: str, cost: float) -> Estimate:
        """Estimate Model 4's revenue minus the best other uplift model's (claim 2b)."""
        baselines = [model for model in self.uplift_models[variant] if model != 4]
        return compute_smallest_difference(self.revenues[variant, cost], 4, baselines)

    def find_best_model(self, variant: str, cost: float, measure: str) -> Label | None:
        """Return the uplift model with the highest `measure`, or None if none has a value."""
        summary = self.summary
        rows = summary[(summary["variant"] == variant) & (summary["cost"] == cost)]
        values = rows.set_index("model")[measure].loc[self.uplift_models[variant]].dropna()
        return None if values.empty else values.idxmax()


def evaluate_variants(
    runs_by_variant: Mapping[str, list[Run]],
    fractions: tuple[float, ...],
    price_list: Sequence[Prices],
) -> Sensitivity:
    runs = dict(runs_by_variant)  # Each variant is summarised as a regime of its own.
    summaries = []
    revenues = {}
    metrics = cached(compute_ranking_metrics)(runs, CORRECTED)  # Independent of prices.
    studies = summarise_at_prices(runs, fractions, price_list, ranking_metrics=metrics)
    for prices, study in zip(price_list, studies, strict=True):
        summary = join_performance_and_stability(study)
        summaries.append(summary.rename(columns={"regime": "variant"}).assign(cost=prices.cost))
        study_revenues = get_revenues(study)
        for variant in runs:
            revenues[variant, prices.cost] = study_revenues[variant]
    uplift_models = {
        variant: list(compress(first_run.models, first_run.estimates_uplift))
        for variant, (first_run, *_) in runs.items()
    }
    return Sensitivity(pd.concat(summaries, ignore_index=True), revenues, uplift_models)
