"""A target list by segment: the leaves of the surrogate tree, with their counts and forecasts."""

from operator import itemgetter
from typing import Any

import pandas as pd

from steadylift.campaign.decision import Decision
from steadylift.campaign.forecast import ProfitForecast, ScoreCorrection, Totals
from steadylift.campaign.records import Interval, RuleSummary
from steadylift.campaign.sensitivity import compute_reversed_profit
from steadylift.campaign.target_files import get_campaign_rows
from steadylift.campaign.targeting import TargetList
from steadylift.stats.allocation import NO_OFFER
from steadylift.stats.surrogate_tree import Node, get_segment_names


def summarise_segments(decision: Decision, targets: TargetList) -> list[dict[str, Any]]:
    """Return the entries of `segments` in `summary.json`."""
    policy = decision.policy
    campaign_rows = get_campaign_rows(policy, targets.table)
    sizes = targets.table["segment"].value_counts()
    names = get_segment_names(policy.rules)
    segments = []
    for index, leaf in enumerate(policy.rules.get_leaves()):
        name = names[index]
        offer = decision.segment_offers[index]
        rows = campaign_rows[campaign_rows["segment"] == name]
        selected = rows[rows["selected"]]
        count_by_offer = selected["offer"].value_counts(sort=False)
        segment = {
            "segment": name,
            "rule": leaf.rule,
            "rules_contact": leaf.is_targeted,
            "offer": None if offer == NO_OFFER else policy.schema.offers[offer],
            "customers": sizes[name],
            "selected": len(selected),
            "explored": len(rows) - len(selected),
            "contact": rows["contact"].sum(),
            "selected_by_offer": count_by_offer[count_by_offer > 0].to_dict(),
            "profit_per_contact": None,
            "if_reversed": None,
        }
        if policy.forecast:
            segment["profit_per_contact"] = policy.forecast.forecast_segment(name, selected)
            segment |= _forecast_reversal(policy.forecast, rows, targets.figures)
        segments.append(segment)
    return segments


def summarise_target_rules(rules: Node, segments: list[dict[str, Any]]) -> list[RuleSummary]:
    """Return the rules that hold the selected, merged where possible, the largest first."""
    segment_by_leaf = dict(zip(rules.get_leaves(), segments, strict=True))

    def count_rows(node: Node, key: str) -> int:
        return sum(segment_by_leaf[leaf][key] for leaf in node.get_leaves())

    nodes = rules.get_targeted_nodes()
    # Under a tight cap, the list takes only a minority of the segment that holds it.
    if sum(count_rows(node, "selected") for node in nodes) < count_rows(rules, "selected") / 2:
        nodes += [leaf for leaf in segment_by_leaf if not leaf.is_targeted]
    entries: list[RuleSummary] = [
        {
            "rule": node.rule,
            "selected": count_rows(node, "selected"),
            "customers": count_rows(node, "customers"),
        }
        for node in nodes
        if count_rows(node, "selected")
    ]
    return sorted(entries, key=itemgetter("selected"), reverse=True)


def _forecast_reversal(
    forecast: ProfitForecast, rows: pd.DataFrame, figures: dict[str, Any]
) -> dict[str, Interval]:
    """Forecast the profit, per customer and in total, if the effect on `rows` changes sign."""
    selected_revenue = _compute_revenue(forecast.overall, rows[rows["selected"]])
    explored_revenue = _compute_revenue(forecast.exploration, rows[~rows["selected"]])
    revenue_per_customer = (selected_revenue + explored_revenue) / figures["customers"]
    contacted_share = 1 - figures["holdout"] / (figures["selected"] or 1)
    revenue = contacted_share * selected_revenue + explored_revenue
    return {
        "if_reversed": compute_reversed_profit(
            figures["profit_per_customer"], revenue_per_customer
        ),
        "profit_if_reversed": compute_reversed_profit(figures["profit"], revenue),
    }


def _compute_revenue(correction: ScoreCorrection, rows: pd.DataFrame) -> float:
    totals = Totals.from_rows(rows)
    return correction.forecast_profit(totals)["estimate"] + totals.spend
