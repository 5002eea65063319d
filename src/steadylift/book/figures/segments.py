"""The figures of chapter 6: the surrogate tree and its segments."""

from itertools import count

import pandas as pd
from matplotlib.figure import Figure

from steadylift.formatting import (
    format_percent,
    truncate_label,
)
from steadylift.plotting import (
    BLACK,
    BLUE,
    GREY,
    RED,
    add_legend_below,
    create_panels,
    format_percent_axis,
    label_rows,
    with_book_style,
)
from steadylift.stats.power import Z_ALPHA
from steadylift.stats.surrogate_tree import Node

BOX_STYLE = {"boxstyle": "round,pad=0.35", "linewidth": 0.7, "edgecolor": GREY}


@with_book_style
def plot_rule_tree(root: Node, segments: pd.DataFrame) -> Figure:
    """Plot the surrogate tree as an indented outline, with a row for each node."""
    letters = segments.set_index("rule")["segment"]
    row_count = 2 * len(root.get_leaves()) - 1
    figure, (panel,) = create_panels(1, 1, 0.2 + 0.3 * row_count)
    row_counter = count()

    def draw_subtree(node: Node) -> int:
        """Draw a node and its descendants, and return the node's row."""
        depth = len(node.conditions)
        row = next(row_counter)
        condition = str(node.conditions[-1]) if node.conditions else "all test customers"
        box = BOX_STYLE | {"facecolor": "white"}
        panel.text(depth, row, truncate_label(condition, 40), va="center", fontsize=8.5, bbox=box)
        for child in node.children:
            child_row = draw_subtree(child)
            panel.plot(
                [depth + 0.3, depth + 0.3, depth + 1],
                [row, child_row, child_row],
                color=GREY,
                lw=0.8,
            )
        if not node.children:
            panel.plot([depth, 19], [row, row], ":", color=GREY, linewidth=0.8)
            panel.text(
                20,
                row,
                f"{letters[node.rule]}: {node.target_rate:.0%} of {node.n:,} targeted",
                ha="right",
                va="center",
                fontsize=8.5,
                color="white" if node.is_targeted else BLACK,
                bbox=BOX_STYLE | {"facecolor": BLUE if node.is_targeted else "#EEEEEE"},
            )
        return row

    draw_subtree(root)
    panel.set(xlim=(-0.2, 20.2), ylim=(row_count - 0.5, -0.5))
    panel.set_axis_off()
    return figure


@with_book_style
def plot_segment_uplifts(segments: pd.DataFrame, break_even: float) -> Figure:
    """Plot each segment's observed uplift, with the true and published values where known."""
    figure, (panel,) = create_panels(1, 1, 1.3 + 0.3 * len(segments))
    rows = range(len(segments))
    observed = segments["observed_uplift"]
    margin = Z_ALPHA * segments["observed_uplift_se"]
    panel.errorbar(observed, rows, xerr=margin, fmt="o", color=BLUE, label="Observed, 95% interval")
    if segments["true_uplift"].notna().any():
        panel.plot(segments["true_uplift"], rows, "X", color=RED, markersize=7, label="True")
    if "published" in segments:
        panel.plot(segments["published"], rows, "D", color=BLACK, mfc="white", label="Published")
    panel.axvline(0, color=GREY, linewidth=0.8)
    limits = panel.get_xlim()
    label = f"Break-even, {format_percent(break_even)}"
    panel.axvline(break_even, color=BLACK, linestyle="--", linewidth=1, label=label)
    panel.set(xlim=limits, xlabel="Uplift")
    label_rows(panel, list(segments["segment"]))
    format_percent_axis(panel.xaxis)
    add_legend_below(figure, panel, 2)
    return figure
