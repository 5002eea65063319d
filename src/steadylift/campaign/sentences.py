"""The first screen of each report, which the terminal also prints: a title, facts and remarks."""

import math
from collections.abc import Mapping
from typing import Any

from steadylift.campaign.drift import MODERATE_PSI, describe_drift
from steadylift.campaign.pilot import MIN_EVENT_COUNT
from steadylift.campaign.policy import LAUNCH_VERDICTS
from steadylift.campaign.recommendation import Action, DecisionRecord, classify_forecast
from steadylift.campaign.records import (
    DesignSummary,
    PartForecast,
    PlanSummary,
    ReviewSummary,
    TargetFigures,
)
from steadylift.formatting import (
    format_count,
    format_interval,
    format_list,
    format_money,
    format_percent,
    format_points,
)
from steadylift.io.cells import TRUE_LABELS
lazy from steadylift.campaign.baseline_policies import RISK_BASELINE_NAME

MAX_QUOTED_RULES = 2
MAX_STABLE_WEIGHT = 1 / 3  # An unchanged effect gets a lower weight in under 1% of histories.


def format_offer(summary: PlanSummary, offer: str) -> str:
    """A label such as 1 or yes means nothing in a sentence."""
    is_generic = len(summary["everyone"]) == 1 and offer.lower() in TRUE_LABELS
    return "the offer" if is_generic else f"“{offer}”"


def describe_plan(summary: PlanSummary) -> list[str]:
    """Return the first screen of a plan's report: its title, and then sentences.

    Parameters
    ----------
    summary : dict
        The summary of a `Plan`.

    Returns
    -------
    list of str
    """
    facts = [f"{name}: {text}" for name, text in list_plan_facts(summary).items()]
    return [get_plan_title(summary), *facts, *list_plan_remarks(summary)]


def get_plan_title(summary: PlanSummary) -> str:
    record = DecisionRecord.from_summary(summary)
    offers = list(summary["contact_by_offer"])
    offer = format_offer(summary, offers[0]) if len(offers) == 1 else "an offer"
    reach = f"{summary['contact']:,} of {summary['customers']:,} customers"
    return {
        Action.LAUNCH: f"Go: give {offer} to {reach}",
        Action.UNPROVEN_PROFIT: f"Not shown to pay: giving {offer} to {reach}",
        Action.EXPECTED_LOSS: f"Expected to lose money: giving {offer} to {reach}",
        Action.NO_CUSTOMERS: f"Contact none of these {summary['customers']:,} customers",
        Action.KEEP_BASELINE: f"Keep choosing by “{record.kept_baseline}”",
        Action.NO_LAUNCH: "No go: contact nobody",
        Action.LARGER_PILOT: "No go yet: the pilot cannot tell",
    }[record.action]


def list_plan_facts(summary: PlanSummary) -> dict[str, str]:
    """Whom, how many, the cost and the profit, of a list that is not superseded by a baseline."""
    record = DecisionRecord.from_summary(summary)
    if not record.is_launch or record.action == Action.KEEP_BASELINE:
        return {}
    facts = {"Whom": _describe_targets(summary)} | list_campaign_facts(summary)
    if features := summary["decisive_features"]:
        facts["Rests on"] = (
            f"Mainly {format_list(features)}. This holds only if the pilot recorded "
            f"{'it' if len(features) == 1 else 'them'} before anyone was contacted, which the data "
            "cannot show."
        )
    return facts


def _describe_targets(summary: PlanSummary) -> str:
    selected = summary["selected"]
    groups = summary["whom"][:MAX_QUOTED_RULES]
    covered = sum(group["selected"] for group in groups)
    explored = summary["exploring"]["contact"] if "exploring" in summary else 0
    if not selected:
        whom = "Nobody is selected."
    elif summary["verdict"] == "everyone":
        whom = "Everyone who is eligible." if "eligible" in summary else "Everyone."
        if selected < summary.get("eligible", summary["customers"]):
            whom = "Anyone: the cap is filled at random."
    elif covered >= selected / 2 and groups[0]["rule"] != "everyone":
        share = "All" if covered == selected else f"{100 * covered // selected}%"
        subject = f"the {selected:,} selected" if explored else "them"
        whom = f"{share} of {subject} have {'; or '.join(group['rule'] for group in groups)}."
        matching = sum(group["customers"] for group in groups)
        if covered < 0.8 * matching:
            whom += f" The list takes {covered:,} of the {matching:,} such customers."
    else:
        whom = "Those with the best scores."
    if explored:
        whom += f" Another {explored:,} are drawn at random from the rest, to explore."
    return whom


def list_campaign_facts(figures: TargetFigures) -> dict[str, str]:
    """The counts, the cost and the profit of the whole campaign, for `plan` and `score`."""
    count = f"{figures['contact']:,} to contact"
    if len(figures["contact_by_offer"]) > 1:
        by_offer = figures["contact_by_offer"].items()
        count += f": {format_list(f'{size:,} with “{offer}”' for offer, size in by_offer)}"
    count += "."
    if figures["holdout"]:
        count += f" Another {figures['holdout']:,} are held out, to measure the result."
    facts = {
        "How many": count,
        "Cost": f"{format_money(figures['spend'])}.",
        "Profit": f"{format_interval(figures['profit'])} after that cost, with its 95% interval.",
    }
    if exploring := _get_exploration(figures):
        facts["Of that, exploring"] = (
            f"{exploring['contact']:,} contacts, which cost {format_money(exploring['spend'])} and "
            f"earn {format_interval(exploring['profit'])}. The selected customers alone earn "
            f"{format_interval(figures['targeted']['profit'])}."
        )
    return facts


def _get_exploration(figures: TargetFigures) -> PartForecast | None:
    exploring = figures.get("exploring")
    return exploring if exploring and exploring["contact"] else None


def list_plan_remarks(summary: PlanSummary) -> list[str]:
    record = DecisionRecord.from_summary(summary)
    pilot = summary["pilot"]
    return [
        *_explain_action(summary, record),
        *(describe_baseline(summary, name) for name in record.compared_baselines),
        *_list_caveats(summary, record),
        *summary["notices"],
        f"The control is “{pilot['control']}”, and the good outcome is {pilot['good_outcome']}.",
    ]


def describe_baseline(summary: PlanSummary, name: str) -> str:
    """Compare a launch with a baseline policy. Without a launch, say whether the baseline pays.

    Parameters
    ----------
    summary : dict
        The summary of a `Plan`.
    name : str
        A key of ``summary["lead_over"]``.

    Returns
    -------
    str
    """
    comparison = summary["lead_over"][name]
    baseline = f"choosing by “{name}”"
    if name == RISK_BASELINE_NAME:
        is_continuous = summary["pilot"]["amount"]
        baseline = (
            "a list of the worst predicted outcomes" if is_continuous else "a churn-risk list"
        )
    if comparison["size"] == "top":
        baseline += f" (its top {format_percent(comparison['share'])})"
    elif name == RISK_BASELINE_NAME:
        baseline += " of the same size"
    limits = "" if comparison["within_caps"] else " That rule does not keep to your limits."

    if summary["verdict"] not in LAUNCH_VERDICTS:
        profit = comparison["profit"]
        result = _describe_sign(profit, "pays", "loses money", "is not shown to pay")
        earnings = f"it earns {format_interval(profit, 1_000)} for every 1,000 customers"
        return f"{baseline[0].upper()}{baseline[1:]} {result}: {earnings}.{limits}"
    subject = "The list" if summary["verdict"] == "target" else "This plan"
    if comparison["low"] == comparison["high"] == 0:
        return f"{subject} is the same as {baseline}."
    result = _describe_sign(comparison, "beats", "loses to", "cannot be told from")
    difference = f"{format_interval(comparison, 1_000)} for every 1,000 customers"
    return f"{subject} {result} {baseline}. The difference in profit is {difference}.{limits}"


def _describe_sign(interval: Mapping[str, Any], positive: str, negative: str, unknown: str) -> str:
    if interval["low"] is None:
        return unknown
    return positive if interval["low"] > 0 else negative if interval["high"] < 0 else unknown


def _explain_action(summary: PlanSummary, record: DecisionRecord) -> list[str]:
    match record.action:
        case Action.KEEP_BASELINE if record.is_launch:
            return [
                f"That rule earns more than this plan, whose {summary['contact']:,} contacts would "
                f"cost {format_money(summary['spend'])} and earn "
                f"{format_interval(summary['profit'])}. Do not replace it with the list in "
                "targets.csv."
            ]
        case Action.KEEP_BASELINE:
            return ["The pilot supports that rule, and shows no new list that should replace it."]
        case Action.NO_LAUNCH if summary["verdict"] == "inconclusive":
            profit = format_interval(summary["list"], summary["customers"])
            return [
                "The groups' minimum shares add customers who cost more than they earn. With them "
                f"the list loses money: {profit}. Lower --min-group-share."
            ]
        case Action.NO_LAUNCH:
            return [
                "Contacting everyone would lose money, and so would the fifth that the model ranks "
                "highest."
            ]
        case Action.NO_CUSTOMERS:
            return ["The campaign pays on some of the pilot's customers, but none here qualifies."]
        case Action.LARGER_PILOT:
            return _explain_larger_pilot(summary, record)
        case Action.LAUNCH if summary["verdict"] == "everyone":
            return ["The model's own list was not shown to do better."]
    return _explain_forecast(summary)


def _explain_forecast(figures: TargetFigures) -> list[str]:
    """Say why a list that passed on the pilot is not shown to pay as a whole campaign."""
    action = classify_forecast(figures["profit"])
    if action == Action.LAUNCH:
        return []
    if not (_get_exploration(figures) and figures["targeted"]["profit"]["low"] > 0):
        return ["The offer pays on the pilot's customers, but is not shown to pay on these."]
    amount = "more than" if action == Action.EXPECTED_LOSS else "perhaps all that"
    return [
        f"The selected customers pay, but exploring costs {amount} they earn. Lower --explore, "
        "unless what it teaches is worth that."
    ]


def _explain_larger_pilot(summary: PlanSummary, record: DecisionRecord) -> list[str]:
    pilot = summary["pilot"]
    size = f"{summary['pilot_needed']:,} customers"
    actual_size = f"This one had {pilot['rows']:,}."
    if not record.shows_estimates:
        return [
            f"An arm has only {format_count(pilot['fewest_events'], 'event')}, too few to trust "
            f"any estimate. A pilot needs at least {size} to have enough. {actual_size}"
        ]
    lines = []
    basis = summary["pilot_needed_for"]
    if basis["offer"] is not None:
        profit = format_interval(summary["everyone"][basis["offer"]], summary["customers"])
        lines.append(
            f"Giving {format_offer(summary, basis['offer'])} to everyone is unproven. Its profit, "
            f"with a 95% interval, is {profit}."
        )
    elif basis["policy"] == "list" and summary["list"]["customers"]:
        profit = format_interval(summary["list"], summary["customers"])
        lines.append(
            f"The best list, of {summary['list']['customers']:,} customers, is unproven. Its "
            f"profit, with a 95% interval, is {profit}."
        )
    else:
        lines.append("No policy is shown to pay, but a small group of customers still might.")
    if basis["is_lower_bound"]:
        lines.append(f"That is so near zero that settling it would take over {size}. {actual_size}")
    else:
        lines.append(
            f"A pilot of about {size} should settle it, if that is near the truth. {actual_size}"
        )
    return lines


def _list_caveats(summary: PlanSummary, record: DecisionRecord) -> list[str]:
    lines = []
    if record.is_launch and summary["marginal"]:
        lines.append(
            "The pilot's evidence is marginal. Estimates that only just pass are too high on "
            "average, so the profit has been marked down."
        )
    if max(summary["drift"].values()) >= MODERATE_PSI:
        lines.append(describe_drift(summary["drift"]))
    if record.is_launch and summary["adjusted_for_drift"]:
        lines.append(
            "These customers score differently from the pilot's. The profit assumes that they "
            "respond as the pilot's customers with the same features did."
        )
    lines += [
        f"The arm “{name}” was set aside: {reason}."
        for name, reason in summary["pilot"]["arms_set_aside"].items()
    ]
    if record.shows_estimates:
        lines += [
            f"The excluded column “{name}” predicts the arm. The verdict is the same either way, "
            "but if that column precedes assignment the figures are biased: use --strata."
            for name in summary["possible_confounders"]
        ]
    if not summary["pilot"]["features"]:
        lines.append(
            "The pilot has no features, so nobody can be singled out. Add some, to target."
        )
    if "history" in summary and summary["history"][0]["weight"] < MAX_STABLE_WEIGHT:
        lines.append("The effect has moved since the pilot, so newer periods count for more.")
    if summary["terms"]["explore"] and summary["verdict"] not in LAUNCH_VERDICTS:
        lines.append("This plan contacts nobody to explore. A new pilot does that better.")
    if summary["observational"]:
        lines.append(
            "The pilot was not randomised. The verdict rests on the columns holding all that "
            "decided who was contacted, and nothing recorded afterwards. Neither can be checked."
        )
    return lines


def describe_targets(figures: TargetFigures) -> list[str]:
    lines = [
        f"Selected {figures['selected']:,} of {figures['customers']:,} customers, with "
        f"{figures['holdout']:,} held out."
    ]
    if figures["contact"]:
        lines += [f"{name}: {text}" for name, text in list_campaign_facts(figures).items()]
        lines += _explain_forecast(figures)
    return [*lines, describe_drift(figures["drift"])]


def describe_review(summary: ReviewSummary) -> list[str]:
    """Return the first screen of a review's report: its title, and then sentences.

    Parameters
    ----------
    summary : dict
        The summary of a `Review`.

    Returns
    -------
    list of str
    """
    title, reason = {
        "keep": ("Keep the campaign", "It made money, and is not clearly below its forecast."),
        "plan again": (
            "Plan again",
            "It is clearly below its forecast, though not shown to lose.",
        ),
        "stop": ("Stop the campaign", "It clearly lost money."),
        "too early to tell": (
            "Too early to tell",
            "More customers, or a larger holdout, would settle it.",
        ),
    }[summary["verdict"]]
    directory = f", in the directory “{summary['plan_folder']}”," if summary["plan_folder"] else ""
    forecast = format_interval(summary["promised"])
    lines = [
        f"Compared with the holdout, its {summary['contact']:,} contacts earned "
        f"{format_interval(summary['realised'])}, with the 95% interval in brackets.",
        f"For this list, plan {summary['plan']}{directory} forecast {forecast}, "
        f"after a cost of {format_money(summary['spend'])}.",
    ]
    exploring = summary.get("exploring")
    if exploring and exploring["contact"]:
        targeted = summary["targeted"]
        lines.append(
            f"Of that, {exploring['contact']:,} contacts to explore cost "
            f"{format_money(exploring['spend'])} and earned "
            f"{format_interval(exploring['realised'])}. The {targeted['contact']:,} selected "
            f"contacts earned {format_interval(targeted['realised'])}."
        )
        if targeted["verdict"] == "keep" and summary["verdict"] != "keep":
            lines.append("The selected customers alone paid, so keep the list and explore less.")
            if summary["verdict"] == "stop":
                title = "Stop exploring"
                reason = "With exploration, the campaign clearly lost money."
            elif summary["verdict"] == "too early to tell":
                reason = "With exploration, the campaign is not shown to pay."
    return [title, reason, *lines, *summary["notices"]]


def describe_design(summary: DesignSummary) -> list[str]:
    """Return the first screen of a design's report: its title, and then sentences.

    Parameters
    ----------
    summary : dict
        The summary of a `Design`.

    Returns
    -------
    list of str
    """

    def format_effect(effect: float) -> str:
        if summary["amount"]:
            return format_money(effect)
        return format_points(effect).replace("points", "percentage points")

    size = summary["size"]
    contact = summary["arms"][1]["n"]
    lines = [
        f"A pilot of {size:,} of {summary['customers']:,} customers",
        f"Contact {contact:,} of them, at a cost of {format_money(summary['spend'])}, and leave "
        f"{size - contact:,} alone. The good outcome is {summary['good_outcome']}.",
        f"It has an {summary['power']:.0%} chance of detecting an effect of "
        f"{format_effect(summary['detectable_effect'])}. A contact breaks even at "
        f"{format_effect(summary['break_even'])}, and the same chance of showing that it pays "
        f"needs {format_effect(summary['effect_for_a_go'])}.",
    ]
    if (summary["size_needed"] or 0) > size:
        lines.append(
            f"To tell break-even from twice that would take about {summary['size_needed']:,} "
            "customers, so this pilot may well be inconclusive."
        )
    if summary["few_events"]:
        lines.append(
            f"Each arm can expect about {math.floor(summary['expected_events'])} customers with "
            f"the less common outcome, and a verdict needs {MIN_EVENT_COUNT}."
        )
    greatest_effect = summary["greatest_effect"]
    if greatest_effect is not None and greatest_effect < summary["effect_for_a_go"]:
        remedy = "Draw a larger pilot, or draw"
        if greatest_effect <= summary["break_even"] or size == summary["customers"]:
            remedy = "Draw"
        lines.append(
            f"Only {format_percent(greatest_effect)} of customers have the bad outcome, so no "
            f"offer can have an effect above {format_effect(greatest_effect)}. {remedy} from "
            "those at risk, with --eligible."
        )
    return [*lines, *summary["notices"]]
