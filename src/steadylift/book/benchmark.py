"""The saved results of `quality.py` and `stress.py`, so that the book needs no peer library."""

import json
from dataclasses import dataclass
from importlib.resources import files
from typing import Any

import numpy as np
import pandas as pd

from steadylift.stats.estimates import Estimate, estimate_by_jackknife, estimate_mean

STEADY_UPLIFT = "SteadyUplift"
EXCLUDED_CAMPAIGN = "crossed"  # Not held out: the learner was changed after it failed on this one.


@dataclass(frozen=True)
class Benchmark:
    """The contents of `benchmark.json`, whose keys are the field names, and of `stress.json`."""

    command: str
    versions: dict[str, str]
    share: float  # The fraction of customers in a target set.
    pilots: int  # The number of pilots of each simulated campaign.
    splits: int  # The number of train-test splits of each real trial.
    most_rows: int  # The maximum number of rows taken from a real trial.
    campaigns: pd.DataFrame
    public: pd.DataFrame
    trials: pd.DataFrame
    stress: pd.DataFrame

    def compute_ratios(self) -> pd.DataFrame:
        """Return SteadyUplift's mean loss divided by the best peer's, with a row for each test."""
        by_learner = self.campaigns.pivot(index="campaign", columns="learner")
        # A risk ranking is stable even when it is wrong, so it is no baseline for turnover.
        distances = by_learner["churn"].drop(columns="Risk list")
        ratios = {
            "Simulated campaigns: regret": _compare_means(by_learner["regret"]),
            "Simulated campaigns: Jaccard distance": _compare_means(distances),
        }
        for (name, arms), rows in self.public.groupby(["benchmark", "arms"]):
            errors = rows.pivot(index="instance", columns="learner", values="error")
            ratios[f"{name}, {arms} arms: error"] = _compare_geometric_means(errors)
        errors = self.stress.pivot(index=["design", "seed"], columns="learner", values="error")
        ratios["Stress test: error"] = _compare_geometric_means(errors)
        return pd.DataFrame.from_dict(ratios, orient="index").rename_axis("test")

    def compute_stress_ratios(self) -> pd.DataFrame:
        """Return the ratio for each stress design, and its range over that design's instances."""
        rows = {}
        for design, results in self.stress.groupby("design", sort=False):
            errors = results.pivot(index="seed", columns="learner", values="error")
            comparison = _compare_geometric_means(errors)
            ratios = errors[STEADY_UPLIFT] / errors[comparison["best_peer"]]
            median_errors = errors.drop(columns=STEADY_UPLIFT).median(axis=1)
            rows[design] = {
                "best_peer": comparison["best_peer"],
                "ratio": comparison["ratio"],
                "smallest": ratios.min(),
                "largest": ratios.max(),
                "ratio_to_median": (errors[STEADY_UPLIFT] / median_errors).max(),
            }
        return pd.DataFrame.from_dict(rows, orient="index").rename_axis("design")


def load_benchmark() -> Benchmark:
    directory = files("steadylift.book")
    saved = json.loads((directory / "benchmark.json").read_bytes())
    tables = {name: pd.DataFrame(saved[name]) for name in ("campaigns", "public", "trials")}
    tables["stress"] = pd.DataFrame(json.loads((directory / "stress.json").read_bytes()))
    campaigns = tables["campaigns"]
    tables["campaigns"] = campaigns[campaigns["campaign"] != EXCLUDED_CAMPAIGN]
    return Benchmark(**saved | tables)


def _compare_means(losses: pd.DataFrame) -> dict[str, Any]:
    """Return the ratio of mean losses, with a jackknife interval over rows on the log scale."""
    best_peer = losses.drop(columns=STEADY_UPLIFT).mean().idxmin()
    steady_losses = losses[STEADY_UPLIFT].to_numpy()
    peer_losses = losses[best_peer].to_numpy()
    log_ratio = estimate_by_jackknife(
        lambda rows: np.log(steady_losses[rows].mean() / peer_losses[rows].mean()), len(losses)
    )
    return _describe_comparison(losses, str(best_peer), log_ratio)


def _compare_geometric_means(errors: pd.DataFrame) -> dict[str, Any]:
    """Return the ratio of geometric means, in which no row counts more for its larger scale."""
    log_errors = errors.apply(np.log)
    best_peer = log_errors.drop(columns=STEADY_UPLIFT).mean().idxmin()
    log_ratio = estimate_mean(log_errors[STEADY_UPLIFT] - log_errors[best_peer])
    return _describe_comparison(errors, str(best_peer), log_ratio)


def _describe_comparison(losses: pd.DataFrame, peer: str, log_ratio: Estimate) -> dict[str, Any]:
    ratio, low, high = np.exp([log_ratio.estimate, log_ratio.low, log_ratio.high])
    win_count = (losses[STEADY_UPLIFT] < losses[peer]).sum()
    return {
        "best_peer": peer,
        "ratio": ratio,
        "low": low,
        "high": high,
        "cases_won": f"{win_count} of {len(losses)}",
    }
