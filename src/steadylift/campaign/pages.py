"""Each command's report, as a self-contained page. The templates escape every value."""

import re
from base64 import b64encode
from collections.abc import Callable
from decimal import Decimal
from functools import partial
from importlib.metadata import version
from io import BytesIO
from typing import Any

import pandas as pd
lazy from jinja2 import Environment, PackageLoader, StrictUndefined
lazy from markupsafe import Markup
lazy from matplotlib.figure import Figure

from steadylift.campaign.drift import describe_drift
from steadylift.campaign.interfaces import format_plan_command
from steadylift.campaign.options import PlanOptions
from steadylift.campaign.recommendation import Action, DecisionRecord
from steadylift.campaign.records import DesignSummary, PlanSummary, ReviewSummary
from steadylift.campaign.sentences import (
    describe_baseline,
    describe_design,
    describe_review,
    format_offer,
    get_plan_title,
    list_plan_facts,
    list_plan_remarks,
)
from steadylift.formatting import (
    format_integer,
    format_interval,
    format_model_name,
    format_money,
    format_number,
    format_percent,
)
from steadylift.plotting import (
    BLACK,
    BLUE,
    GREY,
    add_legend_below,
    create_panels,
    format_money_axis,
    format_percent_axis,
    with_book_style,
)


def format_price(amount: float | str) -> str:
    """Format a price in full, with thousands separators and no exponent."""
    if isinstance(amount, str):
        return f"each customer’s “{amount}”"
    return f"{Decimal(f'{amount:.12g}'):,f}"


def render_design_page(summary: DesignSummary) -> str:
    options = {name: summary[name] for name in ("outcome", "good", "id")} | summary["terms"]
    options |= {"treatment": "arm", "customers": "customers.csv"}
    command = format_plan_command("results.csv", PlanOptions.parse(options))
    return render_page(
        "design.html", summary=summary, headline=describe_design(summary), command=command
    )


def render_plan_page(summary: PlanSummary, sql: str) -> str:
    png = BytesIO()
    figure = plot_profit_by_size(summary)
    figure.set_figwidth(4.6)  # Small enough for its labels to be read on a phone.
    figure.savefig(png, format="png", dpi=220, metadata={"Software": None})
    record = DecisionRecord.from_summary(summary)
    variables = {
        "record": record,
        "is_positive": record.action == Action.LAUNCH,
        "sql": sql,
        "figure": b64encode(png.getvalue()).decode(),
        "drift": describe_drift(summary["drift"]),
        "describe_baseline": partial(describe_baseline, summary),
        "format_offer": partial(format_offer, summary),
    }
    headline = [get_plan_title(summary), *list_plan_remarks(summary)]
    return render_page(
        "plan.html", summary=summary, headline=headline, facts=list_plan_facts(summary), **variables
    )


def render_review_page(summary: ReviewSummary) -> str:
    is_positive = summary["verdict"] == "keep"
    return render_page(
        "review.html", summary=summary, headline=describe_review(summary), is_positive=is_positive
    )


def render_page(template: str, **variables: Any) -> str:
    loader = PackageLoader("steadylift")
    environment = Environment(
        loader=loader, autoescape=True, undefined=StrictUndefined, trim_blocks=True
    )
    formatters: dict[str, Callable[[Any], str]] = {
        "money": format_money,
        "price": format_price,
        "integer": format_integer,
        "percent": format_percent,
        "number": format_number,
        "model": format_model_name,
    }
    for name, formatter in formatters.items():
        environment.filters[name] = partial(_format_optional, formatter)
    environment.filters |= {
        "interval": format_interval,
        "nowrap": _prevent_line_break,
        "command": _format_command,
    }
    defaults = {"version": version("steadylift"), "facts": {}, "is_positive": False}
    return environment.get_template(template).render(defaults | variables)


def _format_optional(formatter: Callable[[Any], str], value: object) -> str:
    return "–" if value is None else formatter(value)


def _format_command(command: str) -> Markup:
    """Mark up a command, so that a line breaks only between its options."""
    options = re.split(" (?=--)", command)
    return Markup(" ").join(Markup("<span>{}</span>").format(option) for option in options)


def _prevent_line_break(cell: object) -> Markup:
    """Mark up an interval, so that in a narrow cell it moves to the next line whole."""
    estimate, bracket, interval = str(cell).partition(" (")
    if not bracket:
        return Markup.escape(cell)
    return Markup("<span>{} <small>({}</small></span>").format(estimate, interval)


@with_book_style
def plot_profit_by_size(summary: PlanSummary) -> Figure:
    """Plot the cross-fitted profit against the share of the pilot that is contacted.

    Parameters
    ----------
    summary : dict
        A plan's summary.

    Returns
    -------
    Figure
    """
    curve = pd.DataFrame(summary["profit_by_size"]).set_index("share") * 1_000
    figure, (panel,) = create_panels(1, 1, 3.2)
    panel.axhline(0, color=GREY, linewidth=0.8)
    panel.plot(curve["estimate"], color=BLUE, label="Estimate")
    band = curve.index, curve["low"], curve["high"]
    panel.fill_between(*band, color=BLUE, alpha=0.15, linewidth=0, label="95% band")
    if summary["verdict"] == "target":
        share = summary["pilot"]["share"]
        panel.axvline(
            share,
            color=BLACK,
            linestyle="--",
            linewidth=1,
            label="Where the list ends",
            clip_on=False,
        )
    panel.set(
        xlabel="Share of the pilot contacted, best first",
        ylabel="Profit per 1,000 in the pilot",
        xlim=(0, 1),
    )
    format_percent_axis(panel.xaxis)
    format_money_axis(panel.yaxis)
    add_legend_below(figure, panel)
    return figure
