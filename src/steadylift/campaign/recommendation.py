"""The decision record of a plan, from which every sentence of its report is derived."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Self

from steadylift.campaign.policy import LAUNCH_VERDICTS
from steadylift.campaign.records import PlanSummary
lazy from steadylift.campaign.baseline_policies import RISK_BASELINE_NAME


class Action(StrEnum):
    """What the report recommends. `summary.json` holds it as `recommendation`."""

    LAUNCH = "launch"
    UNPROVEN_PROFIT = "unproven profit"  # The pilot passed, but this campaign's interval does not.
    EXPECTED_LOSS = "expected loss"
    NO_CUSTOMERS = "no customer qualifies"
    KEEP_BASELINE = "keep the current rule"
    NO_LAUNCH = "no launch"
    LARGER_PILOT = "larger pilot"


@dataclass(frozen=True)
class DecisionRecord:
    action: Action
    is_launch: bool  # The target list has contacts, whatever is recommended.
    shows_estimates: bool
    kept_baseline: str | None  # The user's rule that is recommended in place of this plan.
    compared_baselines: list[str]  # Those that the first screen reports.

    @classmethod
    def from_summary(cls, summary: PlanSummary) -> Self:
        is_launch = (
            summary["verdict"] in LAUNCH_VERDICTS and summary["contact"] + summary["holdout"] > 0
        )
        shows_estimates = not summary.get("too_few_events", False)
        comparisons = summary["lead_over"] if shows_estimates else {}
        user_baselines = {
            name: comparison
            for name, comparison in comparisons.items()
            if name != RISK_BASELINE_NAME
        }
        better_baselines = {
            name: comparison["profit"]["estimate"]
            for name, comparison in user_baselines.items()
            if comparison["profit"]["low"] > 0
            and comparison["within_caps"]
            and (comparison["high"] < 0 or summary["verdict"] not in LAUNCH_VERDICTS)
        }
        kept_baseline = max(better_baselines, key=better_baselines.__getitem__, default=None)
        compared = list(user_baselines)
        if is_launch and comparisons[RISK_BASELINE_NAME]["high"] < 0:
            compared.append(RISK_BASELINE_NAME)
        action = Action.KEEP_BASELINE if kept_baseline else _choose_action(summary, is_launch)
        return cls(action, is_launch, shows_estimates, kept_baseline, compared)


def _choose_action(summary: PlanSummary, is_launch: bool) -> Action:
    if summary["verdict"] == "nobody":
        return Action.NO_LAUNCH
    if summary["verdict"] == "inconclusive":
        return Action.NO_LAUNCH if _is_loss_forced(summary) else Action.LARGER_PILOT
    return classify_forecast(summary["profit"]) if is_launch else Action.NO_CUSTOMERS


def _is_loss_forced(summary: PlanSummary) -> bool:
    """Return whether the list that meets the groups' minimum shares is shown to lose money."""
    if summary.get("too_few_events") or not summary["terms"].get("min_group_share"):
        return False
    return summary["list"]["high"] < 0


def classify_forecast(profit: dict[str, float]) -> Action:
    if profit["estimate"] < 0:
        return Action.EXPECTED_LOSS
    return Action.LAUNCH if profit["low"] > 0 else Action.UNPROVEN_PROFIT
