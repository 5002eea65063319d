"""Interactive bar charts. Every frame is precomputed, and a script only chooses which to show."""

from collections.abc import Mapping, Sequence
from html import escape
from itertools import product
from typing import NamedTuple

import pandas as pd

from steadylift.formatting import format_model_name, format_money, format_number
from steadylift.papers.scenarios import ORACLE_POLICY, find_best_policies
from steadylift.plotting import BLUE, GREY, RED

ZERO_POSITION = 25  # As a percentage of a bar's width.
# A frame's key is the index of each control's option.
SHOW_FRAME_SCRIPT = (
    "const key = [...this.querySelectorAll('input, select')].map(control => control.value).join();"
    "this.querySelectorAll('.frame').forEach(frame => frame.hidden = frame.dataset.key != key)"
)
STYLE = """<style>
.widget {border: 1px solid #8884; border-radius: 6px; margin: 1rem 0; padding: 0.8rem}
.widget :is(label, input, select) {display: block; margin-bottom: 0.4rem; width: 100%}
.widget .bar {align-items: center; display: grid; font-size: 0.85rem; gap: 0.5rem;
  grid-template-columns: minmax(6rem, 28%) 1fr 7.5rem}
.widget .bar > :last-child {font-variant-numeric: tabular-nums; text-align: right}
</style>"""


class _Bar(NamedTuple):
    label: str
    length: float  # Relative to the longest bar of any frame.
    text: str
    is_best: bool
    colour: str = BLUE


def render_price_slider(sweep: pd.DataFrame, value: float, cost: float) -> str:
    """Return HTML with a bar chart for each cost-value ratio, and a slider that shows one."""
    best_policies = find_best_policies(sweep)
    initial_index = int(abs(best_policies.index - cost / value).argmin())
    max_profit = sweep["profit"].max() or 1.0
    frames = {}
    for index, (ratio, rows) in enumerate(sweep.groupby("ratio")):
        bars = [
            _Bar(
                label=row.policy,
                length=row.profit / max_profit,
                text=f"{format_money(row.profit * value)} ({row.share:.0%})",
                is_best=row.policy == best_policies[ratio],
                colour=GREY if row.policy == ORACLE_POLICY else BLUE,
            )
            for row in rows.itertuples()
        ]
        note = ", the book’s own" if index == initial_index else ""
        heading = (
            f"At a cost of {ratio * value:,.6g}{note}, which is {100 * ratio:.3g}% of the value, "
            f"the best policy is <b>{escape(best_policies[ratio])}</b>."
        )
        frames[str(index)] = _render_frame(heading, bars)
    slider = (
        f'<label>Cost of a contact<input type="range" min="0" max="{len(frames) - 1}" '
        f'value="{initial_index}" autocomplete="off"></label>'
    )
    legend = "Profit for each 1,000 customers, and the share contacted."
    return _render_widget("price-slider", slider, frames, str(initial_index), legend)


def render_variant_explorer(summary: pd.DataFrame, cost: float) -> str:
    """Return HTML with a bar chart of the models for each variant and cost, and two menus."""
    variants = list(summary["variant"].unique())
    costs = list(summary["cost"].unique())
    max_revenue = summary["mean_ir"].abs().max() or 1.0
    groups = summary.groupby(["variant", "cost"])
    frames = {}
    for variant_index, cost_index in product(range(len(variants)), range(len(costs))):
        rows = groups.get_group((variants[variant_index], costs[cost_index]))
        bars = [
            _Bar(
                label=format_model_name(row.model),
                length=row.mean_ir / max_revenue,
                text=f"{format_money(row.mean_ir)} ({format_number(row.target_jaccard, '.2f')})",
                is_best=row.mean_ir == rows["mean_ir"].max(),
            )
            for row in rows.itertuples()
        ]
        heading = f"{escape(variants[variant_index])}, at a cost of {costs[cost_index]:,g}."
        frames[f"{variant_index},{cost_index}"] = _render_frame(heading, bars)
    menus = _render_menu("Variant", variants, 0)
    menus += _render_menu("Cost of a contact", [f"{cost:,g}" for cost in costs], costs.index(cost))
    legend = "Mean revenue, and the Jaccard index in brackets."
    return _render_widget("variant-explorer", menus, frames, f"0,{costs.index(cost)}", legend)


def _render_menu(label: str, options: Sequence[str], initial_index: int) -> str:
    items = [
        f'<option value="{index}"{" selected" if index == initial_index else ""}>'
        f"{escape(option)}</option>"
        for index, option in enumerate(options)
    ]
    return f'<label>{label}<select autocomplete="off">{"".join(items)}</select></label>'


def _render_widget(
    name: str, controls: str, frames: Mapping[str, str], initial_key: str, legend: str
) -> str:
    elements = []
    for key, frame in frames.items():
        hidden = "" if key == initial_key else " hidden"
        elements.append(f'<div data-key="{key}" class="frame"{hidden}>{frame}</div>')
    return (
        f'{STYLE}<div class="widget {name}" oninput="{SHOW_FRAME_SCRIPT}">{controls}'
        f'<div aria-live="polite">{"".join(elements)}</div>'
        f'<small><span class="legend">{legend}</span> Orange is a loss, and a large one runs off '
        "the scale.</small></div>"
    )


def _render_frame(heading: str, bars: Sequence[_Bar]) -> str:
    return f"<p>{heading}</p>{''.join(map(_render_bar, bars))}"


def _render_bar(bar: _Bar) -> str:
    width = (100 - ZERO_POSITION) * min(abs(bar.length), 1)
    offset: float = ZERO_POSITION
    colour = bar.colour
    if bar.length < 0:
        width = min(width, ZERO_POSITION)
        offset = ZERO_POSITION - width
        colour = RED
    label = f"<b>{escape(bar.label)}</b>" if bar.is_best else escape(bar.label)
    return (
        f'<div class="bar"><span>{label}</span>'
        f'<div><div style="height:0.9rem;margin-left:{offset:.1f}%;width:{width:.1f}%;'
        f'min-width:1px;background:{colour}"></div></div><span>{bar.text}</span></div>'
    )
