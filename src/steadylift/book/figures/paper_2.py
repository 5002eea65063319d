"""The figures of chapter 7: paper 2's leaves, local errors and simulation."""

import math

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from scipy.spatial.distance import cdist

from steadylift.formatting import (
    RADIUS_UNIT_NAMES,
    format_method_name,
    format_number,
    truncate_label,
)
from steadylift.papers.leaves import Leaves
from steadylift.papers.local_errors import LeafStudy, compute_error_factor
from steadylift.plotting import (
    BLACK,
    DIVERGING_COLORMAP,
    GREY,
    METHOD_COLOURS,
    METHOD_MARKERS,
    PAGE_WIDTH,
    RED,
    add_legend_below,
    create_panels,
    format_percent_axis,
    label_rows,
    with_book_style,
)

MAX_PLOTTED_CUSTOMERS = 12_000
MAX_PLOTTED_LEAVES = 10
MAX_PLOTTED_FEATURES = 7


def _mark_if_simulated(figure: Figure, is_real_data: bool) -> Figure:
    """Label simulated data in the image itself, which may be copied without its caption."""
    if not is_real_data:
        figure.suptitle("Simulated customers, not Hillstrom’s", color=RED, fontweight="bold")
    return figure


@with_book_style
def plot_leaves_and_error(study: LeafStudy, radius: float) -> Figure:
    """Plot the leaves' centres, and two campaigns under an error at the best leaf's centre."""
    leaves = study.leaves
    figure = Figure((PAGE_WIDTH, 6.4), layout="constrained")
    grid = figure.add_gridspec(2, 1, height_ratios=[1, 1.1])
    upper_figure = figure.add_subfigure(grid[0])
    lower_figure = figure.add_subfigure(grid[1])
    _draw_centres(upper_figure.subplots(), leaves)

    x, y = cdist(leaves.centres[:2], leaves.points)  # Distances from the two best leaves.
    error_factor = compute_error_factor(x, radius)
    uplift_under_error = leaves.uplift[leaves.leaf] * error_factor
    # The rows are in hash order, so the first ones are a random sample.
    is_sampled = np.arange(len(x)) < MAX_PLOTTED_CUSTOMERS
    axes = lower_figure.subplots(1, 2, sharex=True, sharey=True)
    for panel, method in zip(axes, ["classic", "add_split"], strict=True):
        is_targeted = study.campaigns[method]
        is_highlighted = is_targeted & is_sampled
        sns.scatterplot(
            x=x[is_sampled], y=y[is_sampled], s=2, color="#DDDDDD", linewidth=0, ax=panel
        )
        points = panel.scatter(
            x[is_highlighted],
            y[is_highlighted],
            s=7,
            c=error_factor[is_highlighted],
            cmap=DIVERGING_COLORMAP,
            vmin=-1,
            vmax=1,
            edgecolors=BLACK,
            linewidths=0.08,
        )
        panel.axvline(radius, color=BLACK, linestyle="--", linewidth=1)
        mean_uplift = format_number(uplift_under_error[is_targeted].mean(), ".4f")
        panel.set(xlim=(0, np.quantile(x, 0.998)), ylim=(0, np.quantile(y, 0.998)))
        panel.set_title(f"{format_method_name(method)}: {mean_uplift}")
        panel.set_xlabel("Distance from leaf 1")
    axes[0].set_ylabel("Distance from leaf 2")
    lower_figure.colorbar(points, ax=axes, label="Factor on the uplift, Δ′ / Δ", pad=0.02)
    return _mark_if_simulated(figure, study.real)


def _draw_centres(panel: Axes, leaves: Leaves) -> None:
    centres = pd.DataFrame(leaves.centres, columns=leaves.names).head(MAX_PLOTTED_LEAVES)
    centres = centres[centres.std().nlargest(MAX_PLOTTED_FEATURES).index].T
    centres.index = [truncate_label(name.replace("_", " "), 36) for name in centres.index]
    centres.columns += 1
    labels = centres.map(format_number, spec=".1f")
    sns.heatmap(
        centres,
        annot=labels,
        fmt="",
        yticklabels=True,
        cmap="PuOr",
        vmin=-2.5,
        vmax=2.5,
        cbar=False,
        ax=panel,
    )
    panel.set(title="The leaves’ centres, as z-scores", xlabel="Leaf, from the best down")
    panel.tick_params(length=0, labelrotation=0)


@with_book_style
def plot_uplift_boxes(study: LeafStudy, unit: str) -> Figure:
    """Plot the distribution of each campaign's uplift under errors, with a panel per radius."""
    runs = study.runs.loc[unit].reset_index()
    by_radius = runs.groupby("radius")
    column_count = min(3, len(by_radius))
    row_count = math.ceil(len(by_radius) / column_count)
    figure, axes = create_panels(
        row_count, column_count, 0.6 + 1.8 * row_count, sharex=True, sharey=True
    )
    for panel, (radius, radius_runs) in zip(axes, by_radius, strict=False):
        samples = [uplift for _, uplift in radius_runs.groupby("method", sort=False)["uplift"]]
        # Seaborn's boxplot passes an option that raises a warning in matplotlib 3.11.
        boxes = panel.boxplot(
            samples,
            positions=range(len(samples)),
            orientation="horizontal",
            whis=(0, 100),
            widths=0.6,
            patch_artist=True,
            manage_ticks=False,
            medianprops={"color": BLACK, "linewidth": 1.2},
        )
        for box, colour in zip(boxes["boxes"], METHOD_COLOURS, strict=True):
            box.set(facecolor=(colour, 0.45), linewidth=0.6)
        panel.axvline(0, color=GREY, linestyle="--", linewidth=0.9)
        panel.set_title(f"Radius {radius:g}")
        panel.locator_params(axis="x", nbins=2)
        panel.tick_params(axis="x", labelsize=8, labelbottom=True)
        label_rows(panel, [format_method_name(method) for method in study.campaigns])
    for unused_panel in axes[len(by_radius) :]:
        unused_panel.remove()
    figure.supxlabel("Mean uplift of the selected customers", fontsize=9)
    return _mark_if_simulated(figure, study.real)


@with_book_style
def plot_failure_rates(study: LeafStudy) -> Figure:
    """Plot the mean failure rate over trees, and classic's range, for both units of radius."""
    results = study.results
    results = results.assign(
        rate=results["failures"] / (results["failures"] + results["successes"])
    )
    if results["radius"].nunique() > 2:
        results = results[results["radius"] > 0]
    figure, axes = create_panels(1, 2, 3.3)
    for panel, (unit, rows) in zip(axes, results.groupby("unit", sort=False), strict=True):
        classic = rows[rows["method"] == "classic"].groupby("radius")["rate"].agg(["min", "max"])
        panel.fill_between(
            classic.index,
            classic["min"],
            classic["max"],
            color="#E4E4E4",
            label="Classic’s range over trees",
        )
        names = rows["method"].map(format_method_name)
        sns.lineplot(
            rows,
            x="radius",
            y="rate",
            hue=names,
            style=names,
            errorbar=None,
            palette=METHOD_COLOURS,
            markers=list(METHOD_MARKERS),
            dashes=False,
            ax=panel,
        )
        panel.set(title=f"Unit from {RADIUS_UNIT_NAMES[unit].lower()}", xlabel="Radius", ylabel="")
        y_max = max(0.01, panel.get_ylim()[1] if rows["rate"].any() else 0)
        panel.set_ylim(-0.03 * y_max, y_max)
        format_percent_axis(panel.yaxis)
    axes[0].set_ylabel("Campaigns that fail")
    add_legend_below(figure, axes[0])
    return _mark_if_simulated(figure, study.real)
