"""The figures of chapters 1 to 3: the data, the regimes and the models' scores."""

import math
from collections.abc import Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from steadylift.arrays import BoolArray, FloatArray
from steadylift.book.figures.model_style import draw_model_lines, get_model_style
from steadylift.formatting import (
    REGIME_NAMES,
    format_integer,
    format_number,
    format_percent,
    truncate_label,
)
from steadylift.papers.runs import PROPENSITY_BOUNDS, Run
from steadylift.plotting import (
    BLACK,
    BLUE,
    GREY,
    ORANGE,
    add_legend_below,
    create_panels,
    format_percent_axis,
    label_rows,
    with_book_style,
)
from steadylift.stats.power import Z_ALPHA
from steadylift.stats.ranking import compute_uplift_standard_error, observed_uplift


@with_book_style
def plot_rates_by_group(groups: pd.DataFrame, outcome: pd.Series, label: str) -> Figure:
    """Plot the mean outcome by group for each column of `groups`, with the overall mean dashed."""
    rates = {name: outcome.groupby(group).mean() for name, group in groups.items()}
    sizes = [len(rate) + 1 for rate in rates.values()]
    figure, axes = create_panels(
        len(rates), 1, 0.6 + 0.24 * sum(sizes), sharex=True, height_ratios=sizes
    )
    for panel, (title, rate) in zip(axes, rates.items(), strict=True):
        sns.barplot(
            x=rate.to_numpy(), y=range(len(rate)), orient="y", color=BLUE, saturation=1, ax=panel
        )
        label_background = {"facecolor": "white", "edgecolor": "none", "pad": 1}
        panel.bar_label(panel.containers[0], fmt=format_percent, padding=3, bbox=label_background)  # type: ignore[arg-type]
        panel.axvline(outcome.mean(), color=GREY, linestyle="--", linewidth=0.9, zorder=0)
        label_rows(panel, [truncate_label(str(level), 26) for level in rate.index])
        panel.set_title(truncate_label(str(title), 40))
        panel.margins(x=0.12)
        format_percent_axis(panel.xaxis)
    axes[-1].set_xlabel(label)
    return figure


@with_book_style
def plot_true_effects(response: pd.DataFrame, break_even: float) -> Figure:
    """Plot the true CATE against the untreated response probability, and its histogram."""
    figure, (scatter, histogram) = create_panels(1, 2, 3.1, sharey=True, width_ratios=[2, 1])
    sns.scatterplot(response, x="p0", y="effect", s=4, color=BLUE, alpha=0.25, lw=0, ax=scatter)
    scatter.set(xlabel="Probability of staying without contact, p₀", ylabel="True effect, τ")
    sns.histplot(response, y="effect", bins=40, color=BLUE, alpha=1, linewidth=0, ax=histogram)
    histogram.set(xlabel="Customers")
    limits = scatter.get_ylim()
    for panel in (scatter, histogram):
        panel.axhline(0, color=GREY, linewidth=0.8, label="No effect")
        label = f"Break-even, {format_number(break_even)}"
        panel.axhline(break_even, color=BLACK, linestyle="--", linewidth=1, label=label)
    scatter.set_ylim(limits[0], max(limits[1], min(1.05 * break_even, 1)))
    add_legend_below(figure, scatter)
    return figure


@with_book_style
def plot_propensity_overlap(propensities: Mapping[str, tuple[FloatArray, BoolArray]]) -> Figure:
    """Plot mirrored histograms of the estimated propensity, the treated above the controls."""
    figure, axes = create_panels(1, len(propensities), 3.0)
    for panel, (regime, (propensity, is_treated)) in zip(axes, propensities.items(), strict=True):
        arms = [
            ("Treated (above)", is_treated, 1, BLUE),
            ("Control (below)", ~is_treated, -1, ORANGE),
        ]
        for label, is_in_arm, sign, colour in arms:
            sns.histplot(
                x=propensity[is_in_arm],
                weights=np.full(is_in_arm.sum(), sign),
                bins=40,
                binrange=(0, 1),
                element="step",
                alpha=1,
                linewidth=0,
                color=colour,
                label=label,
                ax=panel,
            )
        for bound, label in zip(PROPENSITY_BOUNDS, ["Clipping bounds", ""], strict=True):
            panel.axvline(bound, color=BLACK, linestyle=":", linewidth=1, label=label)
        panel.yaxis.set_major_formatter(lambda count, _: format_integer(abs(count)))
        panel.set(title=REGIME_NAMES[regime], xlabel="Estimated propensity", xlim=(0, 1), ylabel="")
    axes[0].set_ylabel("Customers")
    add_legend_below(figure, axes[0])
    return figure


@with_book_style
def plot_scores_against_effects(run: Run) -> Figure:
    """Plot scores against the true CATE or, if it is unknown, observed uplift by score quintile."""
    test_set = run.test
    row_count = math.ceil(len(run.models) / 3)
    figure, axes = create_panels(row_count, 3, 0.4 + 1.6 * row_count, sharey=True)
    colours = get_model_style(run.models)["palette"].items()
    for panel, (name, colour), scores, order in zip(
        axes, colours, test_set.scores, test_set.order, strict=False
    ):
        panel.axhline(0, color=GREY, linewidth=0.8)
        if test_set.true_effect is None:
            uplifts = []
            margins = []
            for quintile in np.array_split(order[::-1], 5):
                treatment = test_set.treatment[quintile]
                outcome = test_set.outcome[quintile]
                uplifts.append(observed_uplift(treatment, outcome))
                margins.append(Z_ALPHA * compute_uplift_standard_error(treatment, outcome))
            panel.errorbar(["1", "2", "3", "4", "5"], uplifts, yerr=margins, fmt="o", color=colour)
        else:
            panel.plot(
                scores, test_set.true_effect, ".", color=colour, markersize=2.5, alpha=0.4, mew=0
            )
            panel.locator_params(nbins=3)
        panel.set_title(truncate_label(name, 21), fontsize=8.5)
    for unused_panel in axes[len(run.models) :]:
        unused_panel.remove()
    has_true_effect = test_set.true_effect is not None
    figure.supxlabel(
        "Score" if has_true_effect else "Fifth of the ranking (5 scores highest)", fontsize=9
    )
    figure.supylabel("True effect" if has_true_effect else "Observed uplift", fontsize=9)
    return figure


@with_book_style
def plot_qini_curves(curves: Mapping[str, pd.DataFrame]) -> Figure:
    figure, axes = create_panels(1, len(curves), 3.5)
    for panel, (regime, table) in zip(axes, curves.items(), strict=True):
        draw_model_lines(panel, table, markevery=0.15)
        overall_uplift = table.iloc[-1, 0]
        panel.plot(
            [0, 1],
            [0, overall_uplift],
            color=GREY,
            linestyle="--",
            linewidth=1,
            label="Random order",
        )
        panel.set(title=REGIME_NAMES[regime], xlabel="Share contacted")
        format_percent_axis(panel.xaxis)
    axes[0].set_ylabel("Extra stayers per customer, Q")
    add_legend_below(figure, axes[0])
    return figure
