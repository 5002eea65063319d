"""The profit forecast: the models' scores for a list, corrected by what the pilot measured."""

from dataclasses import asdict, dataclass, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from steadylift.arrays import IntArray
from steadylift.campaign.constraints import ScoredCustomers
from steadylift.campaign.records import Interval
from steadylift.stats.allocation import NO_OFFER
from steadylift.stats.estimates import Estimate, correct_selection_bias


@dataclass(frozen=True)
class Totals:
    """Sums over some customers. Each is summed in sorted order, so row order changes no digit."""

    count: int
    score: float
    spend: float
    value: float

    @classmethod
    def from_offers(cls, offers: IntArray, customers: ScoredCustomers) -> Self:
        rows = np.flatnonzero(offers != NO_OFFER)
        return cls(
            count=len(rows),
            score=_sum_sorted(customers.gain[rows, offers[rows]]),
            spend=_sum_sorted(customers.spend[rows, offers[rows]]),
            value=_sum_sorted(customers.accounts.value[rows]),
        )

    @classmethod
    def from_rows(cls, rows: pd.DataFrame) -> Self:
        return cls(
            count=len(rows),
            score=_sum_sorted(rows["score"]),
            spend=_sum_sorted(rows["spend"]),
            value=_sum_sorted(rows["value"]),
        )


@dataclass(frozen=True)
class ScoreCorrection:
    """The correction in: profit = Σ score + correction × Σ value, over any target set.

    On the pilot's customers that gives the cross-fitted estimate. On others it follows their
    scores and values.
    """

    estimate: float
    low: float
    high: float
    standard_error: float
    uses_scores: bool = True  # If not, it is the whole profit of a contact.

    @classmethod
    def from_estimate(
        cls, profit: Estimate, customer_count: int, targets: Totals, is_launch: bool = False
    ) -> Self:
        """Derive it from the `profit` per pilot customer of these `targets`.

        If the estimate had to be significant to be used (`is_launch`), selection bias is removed.
        """
        total = profit.scale(customer_count)
        interval = correct_selection_bias(total) if is_launch else total.to_dict()
        value = targets.value or np.inf
        return cls(
            estimate=(interval["estimate"] - targets.score) / value,
            low=(interval["low"] - targets.score) / value,
            high=(interval["high"] - targets.score) / value,
            standard_error=total.standard_error / value,
        )

    def forecast_profit(self, targets: Totals, divisor: float = 1) -> Interval:
        score = targets.score if self.uses_scores else 0
        value = targets.value if self.uses_scores else targets.count
        corrections = {"estimate": self.estimate, "low": self.low, "high": self.high}
        return {
            name: (score + correction * value) / (divisor or 1)
            for name, correction in corrections.items()
        }

    def estimate_per_contact(self, targets: Totals) -> Estimate:
        mean_value = targets.value / targets.count if self.uses_scores else 1
        profit = self.forecast_profit(targets, targets.count)
        return Estimate(profit["estimate"], self.standard_error * mean_value)

    def with_error(self, error: Estimate) -> Self:
        """Return the same correction, with the standard error and the margin of `error`."""
        return replace(
            self,
            low=self.estimate - error.margin,
            high=self.estimate + error.margin,
            standard_error=error.standard_error,
        )


@dataclass(frozen=True)
class CampaignPart:
    """The contacts among the selected, or those made to explore."""

    contact: int
    spend: float
    profit: Interval


@dataclass(frozen=True)
class CampaignAccounts:
    """The forecast for a whole campaign. Its fields are keys of `summary.json`."""

    spend: float
    profit: Interval
    promised_per_contact: Interval  # Among the selected.
    outlay_per_customer: float  # This and the next are as if nobody were held out.
    profit_per_customer: Interval
    targeted: CampaignPart
    exploring: CampaignPart

    def to_dict(self, include_parts: bool) -> dict[str, Any]:
        fields = asdict(self)
        if not include_parts:
            del fields["targeted"], fields["exploring"]
        return fields


@dataclass(frozen=True)
class ProfitForecast:
    """What `review` compares a campaign with. The field names are keys of `policy.json`."""

    overall: ScoreCorrection
    segments: dict[str, ScoreCorrection | None]  # None where the pilot selected too few to say.
    rates: dict[str, float]  # The pilot's mean outcome among the selected, contacted or not.
    others: ScoreCorrection | None = None  # For the unselected. Format 1 has none.

    @property
    def exploration(self) -> ScoreCorrection:
        return self.others or self.overall

    def compute_accounts(self, rows: pd.DataFrame, customer_count: int) -> CampaignAccounts:
        """Forecast a campaign. Every command and page shows these figures.

        `rows` are the selected and the explored customers, as `get_campaign_rows` returns them.
        """
        selected = Totals.from_rows(rows[rows["selected"]])
        contacted = Totals.from_rows(rows[rows["selected"] & rows["contact"]])
        explored = Totals.from_rows(rows[~rows["selected"]])
        per_contact = self.overall.forecast_profit(selected, selected.count)
        targeted_profit = {name: end * contacted.count for name, end in per_contact.items()}
        exploration_profit = self.exploration.forecast_profit(explored)
        before_holdout = add_intervals(self.overall.forecast_profit(selected), exploration_profit)
        return CampaignAccounts(
            spend=contacted.spend + explored.spend,
            profit=add_intervals(targeted_profit, exploration_profit),
            promised_per_contact=per_contact,
            outlay_per_customer=(selected.spend + explored.spend) / customer_count,
            profit_per_customer={
                name: end / customer_count for name, end in before_holdout.items()
            },
            targeted=CampaignPart(contacted.count, contacted.spend, targeted_profit),
            exploring=CampaignPart(explored.count, explored.spend, exploration_profit),
        )

    def forecast_segment(self, name: str, rows: pd.DataFrame) -> Interval | None:
        """Return the profit of one contact among these rows of a segment."""
        correction = self.segments[name]
        if correction is None or rows.empty:
            return None
        return correction.forecast_profit(Totals.from_rows(rows), len(rows))

    @classmethod
    def from_format_1(cls, stored: dict[str, Any], median_value: float | None) -> Self:
        """Migrate format 1, which forecast one profit for any contact.

        That cannot suit customers of other values, so with a value column the scores replace it.
        """

        def convert(interval: Interval) -> ScoreCorrection:
            standard_error = (interval["high"] - interval["low"]) / 2 / Estimate(0, 1).margin
            if median_value:
                error = Estimate(0, standard_error).scale(1 / median_value)
                return ScoreCorrection(0, 0, 0, 0).with_error(error)
            return ScoreCorrection(
                estimate=interval["estimate"],
                low=interval["low"],
                high=interval["high"],
                standard_error=standard_error,
                uses_scores=False,
            )

        overall = Estimate(stored["per_contact"], stored["standard_error"]).to_dict()
        segments = {
            name: convert(interval) if interval else None
            for name, interval in stored["segments"].items()
        }
        return cls(convert(overall), segments, stored["rates"])


def add_intervals(first: Interval, second: Interval) -> Interval:
    """Add two independent estimates. Each side's margin is added in quadrature."""
    if not any(second.values()):
        return first
    total = first["estimate"] + second["estimate"]
    below = np.hypot(first["low"] - first["estimate"], second["low"] - second["estimate"])
    above = np.hypot(first["high"] - first["estimate"], second["high"] - second["estimate"])
    return {"estimate": total, "low": total - float(below), "high": total + float(above)}


def _sum_sorted(values: np.ndarray | pd.Series) -> float:
    return float(np.sort(values).sum())
