"""The types of the summaries that `design`, `plan` and `review` return and store as JSON.

Users read a summary as a dictionary, so these are `TypedDict`s, and their keys are a stored format.
Each declares the keys that Python code reads. The campaign reference describes all of them.
"""

from typing import Any, NotRequired, TypedDict

type Interval = dict[str, float]  # With the keys estimate, low and high.


class BaselineComparison(TypedDict):
    """The plan's profit minus a baseline policy's, per pilot customer."""

    estimate: float
    low: float
    high: float
    share: float  # Of the pilot that the baseline targets.
    size: str  # How that share was set: the "same" as the plan's, a "top" fifth, or its "own".
    profit: Interval  # The baseline's.
    within_caps: bool


class PolicyForecast(TypedDict):
    """An alternative policy's profit per customer."""

    estimate: float
    low: float
    high: float
    customers: int
    spend: float


class PartForecast(TypedDict):
    """The contacts among the selected customers, or those made to explore."""

    contact: int
    spend: float
    profit: Interval


class TargetFigures(TypedDict):
    """The counts and the forecast of a target list, which are also its `attrs`."""

    drift: dict[str, float]
    notices: list[str]
    customers: int
    selected: int
    holdout: int
    contact: int
    contact_by_offer: dict[str, int]
    spend: float
    profit: Interval
    targeted: NotRequired[PartForecast]
    exploring: NotRequired[PartForecast]


class RuleSummary(TypedDict):
    rule: str
    selected: int
    customers: int


class PilotSummary(TypedDict):
    rows: int
    control: str
    good_outcome: str
    amount: bool  # Whether the outcome is continuous.
    fewest_events: int
    features: list[str]
    arms_set_aside: dict[str, str]
    share: float


class RequiredPilotBasis(TypedDict):
    """The policy whose estimate determines `pilot_needed`."""

    policy: str
    offer: str | None
    is_lower_bound: bool


class PlanSummary(TargetFigures):
    verdict: str
    marginal: bool
    observational: bool
    adjusted_for_drift: bool
    terms: dict[str, Any]  # The fields of `Economics`.
    pilot: PilotSummary
    everyone: dict[str, PolicyForecast]
    lead_over: dict[str, BaselineComparison]
    whom: list[RuleSummary]
    decisive_features: list[str]
    possible_confounders: list[str]
    profit_by_size: list[dict[str, float]]
    history: NotRequired[list[dict[str, float]]]
    eligible: NotRequired[int]
    pilot_needed: NotRequired[int]
    pilot_needed_for: NotRequired[RequiredPilotBasis]
    too_few_events: NotRequired[bool]
    command: str
    list: PolicyForecast  # Last, because it hides the builtin from later annotations.


class PartReview(TypedDict):
    verdict: str
    contact: int
    spend: float
    promised: Interval
    realised: Interval


class ReviewSummary(PartReview):
    plan: str
    plan_folder: str | None
    notices: list[str]
    targeted: NotRequired[PartReview]
    exploring: NotRequired[PartReview]


class ArmSummary(TypedDict):
    arm: str
    n: int
    predicted: float
    last_period: float


class DesignSummary(TypedDict):
    size: int
    size_needed: int | None
    customers: int
    spend: float
    arms: list[ArmSummary]
    outcome: str
    good: str | None
    good_outcome: str
    amount: bool
    id: str | None
    terms: dict[str, Any]  # Options to pass to `plan`.
    power: float
    detectable_effect: float
    break_even: float
    effect_for_a_go: float
    greatest_effect: float | None
    expected_events: float
    few_events: bool
    notices: list[str]
