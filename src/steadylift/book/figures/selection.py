"""The figures of chapters 4 and 5: the models' revenue and stability."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure

from steadylift.book.figures.model_style import draw_model_bars, draw_model_lines, get_model_style
from steadylift.formatting import (
    REGIME_NAMES,
    format_model_name,
    format_money,
    format_number,
    format_percent,
)
from steadylift.plotting import (
    BLACK,
    DIVERGING_COLORMAP,
    GREY,
    MODEL_COLOURS,
    MODEL_MARKERS,
    add_legend_below,
    create_panels,
    format_money_axis,
    format_percent_axis,
    label_rows,
    with_book_style,
)

type SummariesByRegime = Mapping[str, pd.DataFrame]  # Each is indexed by model.
MAX_Z_SCORE = 2.5  # The end of the colour scale.
PROFILE_HEADINGS = {
    "mean_ir": "IR",
    "mean_qini": "Qini",
    "uplift_at_10": "Uplift\n@10",
    "target_jaccard": "Jac-\ncard",
    "sar": "SAR",
}


@with_book_style
def plot_fraction_choice(revenues: pd.DataFrame, chosen: pd.Series) -> Figure:
    """Plot validation revenue by fraction (the rows of `revenues`) and model (its columns)."""
    figure, (panel,) = create_panels(1, 1, 3.4)
    panel.axhline(0, color=GREY, linewidth=0.8)
    draw_model_lines(panel, revenues)
    chosen_revenues = [revenues[model][fraction] for model, fraction in chosen.items()]
    panel.scatter(
        chosen, chosen_revenues, s=120, facecolors="none", edgecolors=BLACK, label="Chosen"
    )
    panel.set(xlabel="Share of customers contacted", ylabel="Validation IR")
    format_percent_axis(panel.xaxis)
    format_money_axis(panel.yaxis)
    add_legend_below(figure, panel)
    return figure


@with_book_style
def plot_revenue_over_runs(runs: pd.DataFrame) -> Figure:
    """Plot each model's test revenue in every run, and its mean."""
    colours = get_model_style(runs["model"].unique())["palette"]
    figure, axes = create_panels(
        1, runs["regime"].nunique(), 0.8 + 0.33 * len(colours), sharey=True
    )
    for panel, (regime, rows) in zip(axes, runs.groupby("regime", sort=False), strict=True):
        panel.axvline(0, color=GREY, linewidth=0.8)
        revenues = rows.groupby("model", sort=False)["test_ir"]
        for row, ((_, revenue), colour) in enumerate(zip(revenues, colours.values(), strict=True)):
            # Evenly spaced, because the jitter of seaborn's strip plot cannot be seeded.
            positions = row + np.linspace(-0.25, 0.25, len(revenue))
            panel.plot(revenue, positions, "o", color=colour, markersize=3, alpha=0.6, mew=0)
            panel.plot([revenue.mean()] * 2, [row - 0.38, row + 0.38], color=BLACK)
        panel.set(title=REGIME_NAMES[regime], xlabel="Test IR")
        format_money_axis(panel.xaxis, 3)
        label_rows(panel, list(colours))
    return figure


@with_book_style
def plot_win_shares(summaries: SummariesByRegime, published: SummariesByRegime) -> Figure:
    height = 0.6 + 0.38 * max(map(len, summaries.values()))
    figure, axes = create_panels(1, len(summaries), height, sharex=True, sharey=True)
    for panel, (regime, summary) in zip(axes, summaries.items(), strict=True):
        published_values = published[regime]["win_share"] if published else None
        draw_model_bars(panel, summary["win_share"].drop(1), published_values, format_percent)
        panel.set(title=REGIME_NAMES[regime], xlabel="Share of runs won")
        panel.margins(x=0.25)
        format_percent_axis(panel.xaxis)
    add_legend_below(figure, axes[0], shown=bool(published))
    return figure


@with_book_style
def plot_profile_heatmap(summaries: SummariesByRegime, published: SummariesByRegime) -> Figure:
    """Plot each model's metrics as z-scores across the models."""
    tables_by_title = {REGIME_NAMES[regime]: table for regime, table in summaries.items()}
    tables_by_title |= {
        f"{REGIME_NAMES[regime]}, paper": table for regime, table in published.items()
    }
    row_count = len(tables_by_title) // len(summaries)
    models = next(iter(summaries.values())).index
    figure, axes = create_panels(
        row_count, len(summaries), (0.8 + 0.26 * len(models)) * row_count, sharey=True
    )
    for panel, (title, summary) in zip(axes, tables_by_title.items(), strict=True):
        table = summary.reindex(models)[list(PROFILE_HEADINGS)].rename(
            index=format_model_name, columns=PROFILE_HEADINGS
        )
        z_scores = (table - table.mean()) / table.std(ddof=0)
        _draw_z_scores(panel, z_scores)
        panel.set_title(title)
    return figure


def _draw_z_scores(panel: Axes, z_scores: pd.DataFrame) -> None:
    """Draw an annotated heatmap. Seaborn's would redraw the whole figure for each panel."""
    rows = range(len(z_scores))
    columns = range(len(z_scores.columns))
    limits: dict[str, Any] = {"vmin": -MAX_Z_SCORE, "vmax": MAX_Z_SCORE}
    panel.pcolormesh(columns, rows, z_scores.fillna(0), cmap=DIVERGING_COLORMAP, **limits)
    for (row, column), z_score in np.ndenumerate(z_scores):
        label = "–" if np.isnan(z_score) else format_number(z_score, ".1f")
        colour = "white" if abs(z_score) > MAX_Z_SCORE / 2 else BLACK
        panel.text(column, row, label, color=colour, ha="center", va="center", in_layout=False)
    label_rows(panel, list(z_scores.index))
    panel.set_xticks(columns, list(z_scores.columns))
    panel.tick_params(length=0, labelsize=8)
    panel.spines[:].set_visible(False)


@with_book_style
def plot_revenue_against_stability(
    summary: pd.DataFrame, published: pd.DataFrame | None = None
) -> Figure:
    """Plot each model's mean revenue against its Jaccard index, joined to the published point."""
    figure, (panel,) = create_panels(1, 1, 3.9)
    panel.axhline(0, color=GREY, linewidth=0.8)
    jaccard = summary["target_jaccard"]
    revenue = summary["mean_ir"]
    names = list(summary.index.map(format_model_name))
    panel.errorbar(
        jaccard,
        revenue,
        yerr=summary["sd_ir"],
        xerr=summary["target_jaccard_se"],
        fmt="none",
        color=GREY,
        lw=1,
        zorder=1,
    )
    sns.scatterplot(
        x=jaccard.to_numpy(),
        y=revenue.to_numpy(),
        hue=names,
        style=names,
        s=70,
        zorder=3,
        ax=panel,
        **get_model_style(summary.index),
    )
    if published is not None:
        for model, row in published.iterrows():
            panel.plot(
                [jaccard[model], row["target_jaccard"]],
                [revenue[model], row["mean_ir"]],
                ":",
                color=MODEL_COLOURS[model],
                lw=0.8,
            )
            panel.plot(
                row["target_jaccard"],
                row["mean_ir"],
                marker=MODEL_MARKERS[model],
                markersize=7,
                linestyle="none",
                color=MODEL_COLOURS[model],
                mfc="white",
            )
        panel.plot([], [], "o", color=GREY, mfc="white", label="Published")
    panel.set(xlabel="Target Jaccard (further right is more stable)", ylabel="Mean test IR")
    panel.set_xlim(left=0)
    panel.grid()
    format_money_axis(panel.yaxis)
    add_legend_below(figure, panel)
    return figure


@with_book_style
def plot_risk_and_return(summaries: SummariesByRegime, published: SummariesByRegime) -> Figure:
    """Plot each model's mean revenue beside its stability-adjusted revenue (SAR)."""
    height = 0.3 + sum(0.6 + 0.33 * len(summary) for summary in summaries.values())
    figure, axes = create_panels(len(summaries), 2, height, sharex="row", sharey=True)
    measures = {"mean_ir": "IR", "sar": "SAR"}
    cells = [(regime, measure) for regime in summaries for measure in measures]
    for panel, (regime, measure) in zip(axes, cells, strict=True):
        published_values = published[regime][measure] if published else None
        draw_model_bars(panel, summaries[regime][measure], published_values, format_money)
        panel.axvline(0, color=BLACK, linewidth=0.6)
        panel.use_sticky_edges = False
        panel.margins(x=0.8)
        panel.set_title(f"{REGIME_NAMES[regime]}: {measures[measure]}")
        format_money_axis(panel.xaxis, 3)
    add_legend_below(figure, axes[0], shown=bool(published))
    return figure
