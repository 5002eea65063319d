"""Estimating a campaign's realised profit, and comparing it with the plan's forecast."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd

from steadylift.arrays import divide_or_nan
from steadylift.campaign.forecast import CampaignPart, ProfitForecast, ScoreCorrection, Totals
from steadylift.campaign.pilot import MIN_EVENT_COUNT
from steadylift.campaign.policy import Policy
from steadylift.campaign.records import PartReview
from steadylift.campaign.storage import SUMMARY_FORMAT
from steadylift.campaign.target_files import (
    FLAG_COLUMNS,
    FORMAT_2_COLUMNS,
    MAX_CUSTOMERS,
    OPTIONAL_COLUMNS,
    get_campaign_rows,
    get_outcome_column,
    get_prices,
    list_required_columns,
    read_targets,
)
from steadylift.errors import InputError, Parameter
from steadylift.io.cells import to_text, unescape_formulas
from steadylift.io.ids import hash_clusters
from steadylift.io.sources import ReadOptions, Source
from steadylift.io.tables import read_table
from steadylift.stats.estimates import Estimate, estimate_mean, estimate_mean_difference
from steadylift.stats.surrogate_tree import get_segment_names

RARE_OUTCOME_RATE = 0.05  # A rarer outcome may be absent from a holdout because of the season.
CONSTANT_OUTCOME_SIGNIFICANCE_LEVEL = 1e-9


@dataclass(frozen=True)
class CampaignResults:
    rows: pd.DataFrame  # Those that had a probability of contact, with their net revenue.
    customer_count: int
    notices: tuple[str, ...]


def evaluate_results(policy: Policy, source: Source, options: ReadOptions) -> dict[str, Any]:
    """Return the summary of a review.

    Contact is random among the selected and among the rest, so each has its own comparison.
    """
    forecast = policy.forecast
    if forecast is None:
        raise InputError(
            f"The plan's verdict was {policy.verdict!r}, so there is no campaign to review."
        )
    results = _read_results(policy, source, options)
    rows = results.rows
    selected = rows[rows["selected"]]
    contacted = selected[selected["contact"]]
    holdout = selected[~selected["contact"]]
    if min(_count_units(contacted), _count_units(holdout)) < 2:
        unit = "clusters" if "cluster" in rows else "customers"
        raise InputError(
            t"A review needs at least two {unit} contacted and two held out. Plan with a larger "
            t"{Parameter('holdout'):name}."
        )

    if not policy.schema.outcome.is_continuous and contacted["outcome"].nunique() > 1:
        _check_holdout_outcome(holdout, forecast.rates["held_out"])

    campaign_rows = rows[rows["selected"] | rows["contact"]]
    accounts = forecast.compute_accounts(campaign_rows, results.customer_count)
    per_contact = _estimate_contact_profit(policy, selected)
    forecast_per_contact = forecast.overall.estimate_per_contact(Totals.from_rows(selected))
    error_per_contact = per_contact.subtract(forecast_per_contact)
    realised = per_contact.scale(len(contacted))
    forecast_error = error_per_contact.scale(len(contacted))
    before_holdout = per_contact.scale(len(selected))
    parts = {}
    if accounts.exploring.contact:
        pool = rows[~rows["selected"]]
        explored, explored_error = _review_exploration(policy, pool, forecast.exploration)
        parts["targeted"] = _summarise_part(accounts.targeted, realised, forecast_error)
        parts["exploring"] = _summarise_part(accounts.exploring, explored, explored_error)
        shares_clusters = "cluster" in rows
        realised = _add_estimates(realised, explored, shares_clusters)
        forecast_error = _add_estimates(forecast_error, explored_error, shares_clusters)
        before_holdout = _add_estimates(before_holdout, explored, shares_clusters)

    return {
        "format_version": SUMMARY_FORMAT,
        "verdict": choose_review_verdict(realised, forecast_error),
        "plan": policy.name,
        "notices": results.notices,
        "customers": results.customer_count,
        "contact": rows["contact"].sum(),
        "holdout": len(holdout),
        "spend": accounts.spend,
        **parts,
        "fewest_events": _count_fewest_events(selected),
        "good_outcome": str(policy.schema.outcome),
        "amount": policy.schema.outcome.is_continuous,
        "realised": realised.to_dict(),
        "promised": accounts.profit,
        "realised_per_contact": per_contact.to_dict(),
        "promised_per_contact": accounts.promised_per_contact,
        "realised_less_promised": error_per_contact.to_dict(),
        "profit_per_customer": before_holdout.scale(1 / results.customer_count).to_dict(),
        "rates": {
            "contacted": _summarise_rate(policy, contacted, forecast.rates["contacted"]),
            "held_out": _summarise_rate(policy, holdout, forecast.rates["held_out"]),
        },
        "segments": _summarise_segments(policy, forecast, selected),
    }


def choose_review_verdict(realised: Estimate, forecast_error: Estimate) -> str:
    """`forecast_error` is the realised profit minus the forecast."""
    if realised.high < 0:
        return "stop"
    if forecast_error.high < 0:
        return "plan again"
    return "keep" if realised.low > 0 else "too early to tell"


def _check_holdout_outcome(holdout: pd.DataFrame, pilot_rate: float) -> None:
    """Refuse a binary outcome that is constant in the holdout, if `pilot_rate` rules that out."""
    if holdout["outcome"].nunique() > 1:
        return
    probability = pilot_rate if holdout["outcome"].iloc[0] else 1 - pilot_rate
    if probability > 1 - RARE_OUTCOME_RATE:
        return
    p_value = max(probability, RARE_OUTCOME_RATE) ** _count_units(holdout)
    if p_value < CONSTANT_OUTCOME_SIGNIFICANCE_LEVEL:
        raise InputError(
            f"All {len(holdout):,} held-out customers have the same outcome, though "
            f"{pilot_rate:.0%} of such customers had the good one in the pilot. Record the outcome "
            "for every row, and not only for those who were contacted."
        )


def _review_exploration(
    policy: Policy, pool: pd.DataFrame, correction: ScoreCorrection
) -> tuple[Estimate, Estimate]:
    """Return the profit of the explored rows of `pool`, and its difference from the forecast."""
    explored = Totals.from_rows(pool[pool["contact"]])
    per_contact = _estimate_contact_profit(policy, pool)
    if np.isnan(per_contact.estimate):  # With too few to compare, only the cost is known.
        per_contact = Estimate(-explored.spend / explored.count, 0)
    forecast_error = per_contact.subtract(correction.estimate_per_contact(explored))
    return per_contact.scale(explored.count), forecast_error.scale(explored.count)


def _summarise_part(part: CampaignPart, realised: Estimate, forecast_error: Estimate) -> PartReview:
    return {
        "contact": part.contact,
        "spend": part.spend,
        "promised": part.profit,
        "realised": realised.to_dict(),
        "verdict": choose_review_verdict(realised, forecast_error),
    }


def _summarise_rate(policy: Policy, rows: pd.DataFrame, pilot_rate: float) -> dict[str, float]:
    sign = policy.schema.outcome.restore_sign(1)
    return _estimate_mean_outcome(rows).scale(sign).to_dict() | {"pilot": sign * pilot_rate}


def _summarise_segments(
    policy: Policy, forecast: ProfitForecast, selected: pd.DataFrame
) -> list[dict[str, Any]]:
    segments = []
    for name, leaf in zip(get_segment_names(policy.rules), policy.rules.get_leaves(), strict=True):
        rows = selected[selected["segment"] == name]
        if rows.empty:
            continue
        segments.append(
            {
                "segment": name,
                "rule": leaf.rule,
                "selected": len(rows),
                "holdout": np.sum(~rows["contact"]),
                "realised": _estimate_contact_profit(policy, rows).to_dict(),
                "promised": forecast.forecast_segment(name, rows),
            }
        )
    return segments


def _add_estimates(first: Estimate, second: Estimate, may_be_correlated: bool) -> Estimate:
    total = first.subtract(second.scale(-1))
    if may_be_correlated:
        return replace(total, standard_error=first.standard_error + second.standard_error)
    return total


def _count_units(rows: pd.DataFrame) -> int:
    return rows["cluster"].nunique() if "cluster" in rows else len(rows)


def _read_results(policy: Policy, source: Source, options: ReadOptions) -> CampaignResults:
    required_columns = list_required_columns(policy)
    reserved_names = required_columns + ([] if policy.is_format_1 else FORMAT_2_COLUMNS)
    outcome_column = get_outcome_column(policy.schema, reserved_names)
    required_columns.append(outcome_column)
    table = read_table(
        source, required_columns, MAX_CUSTOMERS, options, OPTIONAL_COLUMNS, FLAG_COLUMNS
    )
    targets, customer_count = read_targets(policy, table)
    outcome_cells = table.cells[table.find_column(outcome_column)].loc[targets.index]
    outcome = policy.schema.outcome.read(outcome_cells, table.decimal)

    rows = get_campaign_rows(policy, targets, include_controls=True)
    costs, incentives = get_prices(policy, targets)
    if "expected_cost" not in targets and policy.forecast:
        rows["spend"] += incentives * policy.forecast.rates["contacted"]
    if "cluster" in targets:
        cluster_keys = hash_clusters(unescape_formulas(to_text(targets["cluster"])))
        rows["cluster"] = pd.factorize(cluster_keys)[0]
    revenue = policy.economics.value * rows["value"] * outcome
    spend = rows["contact"] * (costs + incentives * outcome)
    rows = rows.assign(outcome=outcome, net_revenue=revenue - spend)
    return CampaignResults(rows, customer_count, table.notices)


def _estimate_contact_profit(policy: Policy, rows: pd.DataFrame) -> Estimate:
    """Return the difference in mean net revenue between the contacted `rows` and the others."""
    contact = rows["contact"].to_numpy()
    cluster = rows["cluster"].to_numpy() if "cluster" in rows else None
    difference = estimate_mean_difference(rows["net_revenue"].to_numpy(), contact, cluster)
    if np.isnan(difference.estimate) or _count_fewest_events(rows) >= MIN_EVENT_COUNT:
        return difference

    # With few events, allow for each arm having missed two more, as Agresti and Caffo do.
    event_sizes = np.ones(1)
    if policy.schema.outcome.is_continuous:
        deviations = (rows["outcome"] - rows["outcome"].mode()[0]).to_numpy()
        event_sizes = deviations[deviations != 0]
    mean_square_value = policy.economics.value**2 * np.mean(rows["value"] ** 2)
    mean_square_size = divide_or_nan(event_sizes @ event_sizes, len(event_sizes))
    weight = 1 / contact.sum() ** 2 + 1 / (~contact).sum() ** 2
    variance = difference.standard_error**2 + 2 * (mean_square_value * mean_square_size) * weight
    return replace(difference, standard_error=float(np.sqrt(variance)))


def _count_fewest_events(rows: pd.DataFrame) -> int:
    """Count the outcomes other than the mode in each arm, and return the smaller count."""
    arms = rows["outcome"].groupby(rows["contact"])
    return int(min(len(outcomes) - outcomes.value_counts().max() for _, outcomes in arms))


def _estimate_mean_outcome(rows: pd.DataFrame) -> Estimate:
    if "cluster" not in rows:
        return estimate_mean(rows["outcome"])
    cluster_means = rows.groupby("cluster")["outcome"].mean()
    return replace(estimate_mean(cluster_means), estimate=rows["outcome"].mean())
