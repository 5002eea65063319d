"""The figures of chapter 12 and of a sweep: results against a parameter."""

import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from steadylift.book.figures.model_style import get_model_style
from steadylift.formatting import format_model_name, truncate_label
from steadylift.papers.scenarios import COST_VALUE_RATIOS
from steadylift.plotting import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    add_legend_below,
    create_panels,
    format_money_axis,
    with_book_style,
)
from steadylift.stats.power import Z_ALPHA

POLICY_COLOURS = [GREY, PURPLE, ORANGE, BLUE, GREEN, BLACK]
MIN_LOG_SCALE_RATIO = 50  # Of the largest value of a parameter to the smallest.


@with_book_style
def plot_profit_by_price(sweep: pd.DataFrame, value: float, cost: float) -> Figure:
    """Plot each policy's profit against the ratio of cost to value."""
    figure, (panel,) = create_panels(1, 1, 3.6)
    sns.lineplot(
        sweep,
        x="ratio",
        y=value * sweep["profit"],
        hue="policy",
        style="policy",
        palette=POLICY_COLOURS,
        estimator=None,
        ax=panel,
    )
    max_profit = value * max(sweep["profit"].max(), 1)
    panel.axvline(cost / value, color=GREY, linewidth=5, alpha=0.3, label="This build’s prices")
    panel.set(xlabel="Cost / value", ylabel="Profit for each 1,000 customers")
    panel.set(
        xlim=(0, max(COST_VALUE_RATIOS[-1], 1.03 * cost / value)),
        ylim=(-0.35 * max_profit, 1.05 * max_profit),
    )
    format_money_axis(panel.yaxis)
    add_legend_below(figure, panel)
    return figure


@with_book_style
def plot_parameter_response(table: pd.DataFrame, parameter: str) -> Figure:
    """Plot each model's revenue, with its 95% interval, and Jaccard index against `parameter`."""
    figure, (revenue_panel, jaccard_panel) = create_panels(2, 1, 5.2, sharex=True)
    values = table[parameter]
    # A train_size of 0 stands for the default, so it has no position on a numeric axis.
    is_numeric = values.dtype.kind in "if" and not (parameter == "train_size" and 0 in set(values))
    table = table.sort_values(parameter, kind="stable") if is_numeric else table
    positions = table[parameter] if is_numeric else values.astype(str).map(truncate_label)
    style = get_model_style(table["model"].unique())
    for model, rows in table.groupby("model", sort=False):
        name = format_model_name(model)
        line_style = {"color": style["palette"][name], "marker": style["markers"][name]}
        x = positions[rows.index]
        margin = Z_ALPHA * rows["mean_ir_se"]
        revenue_panel.errorbar(x, rows["mean_ir"], margin, elinewidth=0.8, **line_style)
        jaccard_panel.plot(x, rows["target_jaccard"], label=name, **line_style)
    if is_numeric and 0 < MIN_LOG_SCALE_RATIO * values.min() < values.max():
        jaccard_panel.set_xscale("log")
        jaccard_panel.xaxis.set_major_formatter("{x:,g}")
    revenue_panel.set_ylabel("Mean revenue")
    format_money_axis(revenue_panel.yaxis)
    jaccard_panel.set(xlabel=parameter, ylabel="Jaccard index", ylim=(0, 1.03))
    add_legend_below(figure, jaccard_panel)
    return figure
