"""The figure of an `UpliftEvaluation`."""

from itertools import cycle

import pandas as pd
from matplotlib.figure import Figure

from steadylift.formatting import truncate_label
from steadylift.plotting import (
    BLACK,
    BLUE,
    GREEN,
    GREY,
    ORANGE,
    PURPLE,
    RED,
    SKY_BLUE,
    add_legend_below,
    create_panels,
    format_percent_axis,
    with_book_style,
)

COLOURS = (BLUE, RED, GREEN, PURPLE, ORANGE, SKY_BLUE, BLACK)
LINE_STYLES = ("-", "--", "-.", ":")
DECILE_SPREAD = 0.6  # The width over which one decile's points are spread.


@with_book_style
def plot_evaluation(curves: pd.DataFrame, deciles: pd.DataFrame, average_effect: float) -> Figure:
    figure, (toc_panel, qini_panel, decile_panel) = create_panels(3, 1, 6.6)
    models = deciles["model"].unique()
    styles = zip(models, cycle(COLOURS), cycle(LINE_STYLES))
    for index, (model, colour, line_style) in enumerate(styles):
        label = truncate_label(str(model))
        for panel, name in [(toc_panel, "toc"), (qini_panel, "qini")]:
            curve = curves[(curves["model"] == model) & (curves["curve"] == name)]
            share = curve["share"]
            panel.plot(share, curve["estimate"], line_style, color=colour, label=label)
            panel.fill_between(share, curve["low"], curve["high"], color=colour, alpha=0.1, lw=0)
        rows = deciles[deciles["model"] == model]
        positions = rows["decile"] + DECILE_SPREAD * ((index + 0.5) / len(models) - 0.5)
        decile_panel.vlines(positions, rows["low"], rows["high"], color=colour, linewidth=1)
        decile_panel.plot(positions, rows["estimate"], "o", color=colour, markersize=3)

    toc_panel.plot([0, 1], [0, 0], color=GREY, linewidth=0.8, label="Random ranking")
    qini_panel.plot([0, 1], [0, average_effect], color=GREY, linewidth=0.8)
    decile_panel.axhline(average_effect, color=GREY, linewidth=0.8)
    toc_panel.set(title="TOC curve", ylabel="Effect above average")
    qini_panel.set(title="Qini curve", ylabel="Gain per customer")
    for panel in (toc_panel, qini_panel):
        panel.set(xlabel="Share of customers contacted", xlim=(0, 1))
        format_percent_axis(panel.xaxis)
    decile_panel.set(
        title="Effect by decile",
        xlabel="Decile of the score, highest first",
        ylabel="Average effect",
        xticks=deciles["decile"].unique(),
    )
    add_legend_below(figure, toc_panel)
    return figure
