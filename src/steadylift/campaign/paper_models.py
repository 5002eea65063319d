"""Paper 1's seven models, evaluated on a pilot for the `paper_models` option."""

from dataclasses import replace
from typing import Any

import numpy as np

from steadylift.campaign.evaluation import PolicyEvaluator
from steadylift.campaign.pilot import TableSchema
from steadylift.errors import InputError, Parameter
from steadylift.papers.study import run_study
from steadylift.settings import Settings

RUN_COUNT = 20
REPORTED_COLUMNS = ["win_share", "mean_ir", "mean_qini", "target_fraction", "target_jaccard", "sar"]


def evaluate_paper_models(
    evaluator: PolicyEvaluator, schema: TableSchema, workers: int
) -> list[dict[str, Any]]:
    """Run Paper 1's procedure on the pilot, with the paper's models, estimator and grid."""
    pilot = evaluator.pilot
    economics = evaluator.economics
    has_varying_prices = schema.value_column or economics.spend_varies
    if (
        pilot.cluster is not None
        or len(schema.offers) > 1
        or schema.outcome.is_continuous
        or has_varying_prices
    ):
        raise InputError(
            t"{Parameter('paper_models'):name} needs two arms, a yes/no outcome, one value and "
            t"cost for all, and no incentive, clusters or history."
        )
    experiment = replace(
        pilot,
        propensity=evaluator.aipw_scores.propensity[:, 1],
        stratum=np.zeros_like(pilot.stratum),
    )
    prices = {"value": economics.value, "cost": economics.costs[0]}
    settings = Settings(**prices, n_seeds=RUN_COUNT, seed=economics.seed, workers=workers)
    summary = run_study(settings, {"pilot": lambda _: experiment}).summary("pilot")
    return summary[REPORTED_COLUMNS].reset_index().to_dict("records")
