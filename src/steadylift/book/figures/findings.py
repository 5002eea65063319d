"""The figures of chapters 8 and 9 and the scorecard: intervals and SteadyUplift."""

from collections.abc import Mapping

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.figure import Figure

from steadylift.formatting import format_model_name, format_number
from steadylift.learner.basis import fit_bins, make_main_effect_basis
from steadylift.papers.claims import REPRODUCTION
from steadylift.plotting import (
    BLACK,
    BLUE,
    GREY,
    MODEL_COLOURS,
    MODEL_MARKERS,
    ORANGE,
    RED,
    add_legend_below,
    create_panels,
    format_money_axis,
    format_percent_axis,
    label_rows,
    with_book_style,
)

LINE_STYLES = [(BLUE, "-"), (RED, "-."), (GREY, "--"), (BLACK, ":")]


@with_book_style
def plot_forest(tables: Mapping[str, pd.DataFrame], label: str, scale: float = 1) -> Figure:
    """Plot a panel per table and an interval per case, multiplied by `scale`.

    A point is filled if its interval excludes 0. The reconstruction has a shaded row.
    """
    case_names = list(next(iter(tables.values()))["case"])
    figure, axes = create_panels(1, len(tables), 1.0 + 0.27 * len(case_names), sharey=True)
    for panel, (title, cases) in zip(axes, tables.items(), strict=True):
        panel.axvline(0, color=GREY, linewidth=0.8)
        for row, case in enumerate(cases.itertuples()):
            if case.case == REPRODUCTION:
                panel.axhspan(row - 0.5, row + 0.5, color="#EEEEEE", zorder=0)
            if np.isnan(case.estimate):
                panel.text(0, row, " no estimate", va="center", fontstyle="italic")
                continue
            colour = BLUE if case.low > 0 else RED if case.high < 0 else GREY
            fill = "white" if colour == GREY else colour
            panel.plot([scale * case.low, scale * case.high], [row, row], color=colour)
            panel.plot(scale * case.estimate, row, "o", color=colour, markerfacecolor=fill)
        panel.set_title(title)
        format_money_axis(panel.xaxis, max_interval_count=6 // len(tables))
        label_rows(panel, case_names)
    figure.supxlabel(label, fontsize=9)
    return figure


@with_book_style
def plot_specification_steps(steps: pd.DataFrame, published: Mapping[str, pd.DataFrame]) -> Figure:
    """Plot a row for each step between the specifications, and last the published numbers."""
    published_rows = pd.concat(published, names=["regime"]).reset_index().assign(step="The paper")
    table = pd.concat([steps, published_rows])
    names = [*steps["step"].unique(), "The paper"]
    contents = {
        "Panel A: who wins": ("semisynthetic", "win_share", [2, 4, 5], format_percent_axis),
        "Panel A: Jaccard": ("semisynthetic", "target_jaccard", [2, 4, 5], format_percent_axis),
        "Panel B: revenue": ("proxy", "mean_ir", [1], format_money_axis),
        "Panel B: Uplift@10": ("proxy", "uplift_at_10", [1], format_percent_axis),
    }
    figure, axes = create_panels(2, 2, 5.0, sharey=True)
    for panel, (title, content) in zip(axes, contents.items(), strict=True):
        regime, measure, models, format_axis = content
        panel.axhspan(len(names) - 1.5, len(names), color="#EEEEEE")
        panel.axvline(0, color=GREY, linewidth=0.8)
        for model in models:
            values = table[(table["regime"] == regime) & (table["model"] == model)][measure]
            panel.plot(
                values,
                range(len(names)),
                label=format_model_name(model),
                color=MODEL_COLOURS[model],
                marker=MODEL_MARKERS[model],
            )
            for row in np.flatnonzero(values.isna()).tolist():
                panel.text(0, row, " undefined", va="center", fontstyle="italic")
        panel.set_title(title)
        format_axis(panel.xaxis)
        panel.locator_params(axis="x", nbins=3)
        label_rows(panel, names)
    axes[0].plot([], [], color=BLACK, marker=MODEL_MARKERS[1], label=format_model_name(1))
    add_legend_below(figure, axes[0])
    return figure


@with_book_style
def plot_published_against_reproduced(scorecard: pd.DataFrame) -> Figure:
    """Plot reproduced against published numbers. An exact reproduction lies on the diagonal."""
    scorecard = scorecard[scorecard["verdict"].ne("repeat") & scorecard["ours"].notna()]
    measure = scorecard["measure"]
    regime = scorecard["group"]
    masks = {
        "Panel A: revenue": (measure == "mean_ir") & (regime == "semisynthetic"),
        "Panel B: revenue": (measure == "mean_ir") & (regime == "proxy"),
        "Win share": (measure == "win_share") & (scorecard["item"] != "1"),
        "Target Jaccard": measure == "target_jaccard",
        "Qini, Uplift@10": measure.isin(["mean_qini", "uplift_at_10"]),
        "Paper 2: failures": measure == "failures",
    }
    verdict_styles = {
        "matches": (BLUE, "o"),
        "too noisy to tell": (ORANGE, "s"),
        "differs": (RED, "X"),
        "fitted": (BLACK, "D"),
        "not judged": (GREY, "."),
    }
    verdicts = scorecard["verdict"].where(scorecard["verdict"].isin(verdict_styles), "not judged")
    figure, axes = create_panels(2, 3, 4.2)
    for panel, (title, mask) in zip(axes, masks.items(), strict=True):
        panel.axline((0, 0), slope=1, color=GREY, linewidth=0.8, zorder=0)
        for name, (colour, marker) in verdict_styles.items():
            points = scorecard[mask & (verdicts == name)]
            panel.plot(points["published"], points["ours"], marker, color=colour, label=name)
        panel.set_title(title, fontsize=8.5)
        panel.locator_params(nbins=3)
        for axis in (panel.xaxis, panel.yaxis):
            axis.set_major_formatter(_format_thousands)
    figure.supxlabel("Published", fontsize=9)
    figure.supylabel("Ours", fontsize=9)
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside upper center", ncols=5, handlelength=0.8
    )
    return figure


def _format_thousands(value: float, _position: float) -> str:
    if abs(value) > 999:
        return format_number(value / 1000, "g") + "k"
    return format_number(value, "g")


@with_book_style
def plot_banded_curves(cases: Mapping[str, Mapping[str, pd.DataFrame]]) -> Figure:
    """Plot each case's Qini and uplift curves, with confidence bands on the first two curves."""
    figure, axes = create_panels(len(cases), 2, 0.6 + 2.3 * len(cases), sharex=True)
    measures = {"qini": "Qini", "uplift": "uplift"}
    cells = [(case, measure) for case in cases for measure in measures]
    for panel, (case, measure) in zip(axes, cells, strict=True):
        for index, (name, curve) in enumerate(cases[case].items()):
            colour, line_style = LINE_STYLES[index]
            min_share = 0.06 if measure == "uplift" else 0
            points = curve[curve.index >= min_share]
            estimate = points[measure]
            margin = points[f"{measure}_margin"]
            panel.plot(estimate, color=colour, linestyle=line_style, label=name)
            if index < 2:
                panel.fill_between(
                    points.index,
                    estimate - margin,
                    estimate + margin,
                    color=colour,
                    alpha=0.13,
                    linewidth=0,
                )
        panel.set_title(f"{case}: {measures[measure]}")
        format_percent_axis(panel.xaxis)
        panel.set_ylabel("Gain per customer" if measure == "qini" else "Gain per contact")
    for panel in axes[-2:]:
        panel.set_xlabel("Share contacted")
    add_legend_below(figure, axes[0])
    return figure


@with_book_style
def plot_basis_functions(values: pd.Series) -> Figure:
    """Plot SteadyUplift's main-effect basis for one feature, with a panel for each family."""
    bins = fit_bins(values)
    sorted_values = values.sort_values()
    codes = bins.encode(sorted_values)
    basis = make_main_effect_basis(0, bins, codes)
    families = list(dict.fromkeys(function.family for function in basis))
    figure, axes = create_panels(1, len(families), 2.0)
    for panel, family in zip(axes, families, strict=True):
        members = [function for function in basis if function.family == family]
        for function in members:
            panel.plot(
                sorted_values.to_numpy(), function.table[codes], color="#CCCCCC", linewidth=0.7
            )
        panel.plot(sorted_values.to_numpy(), members[len(members) // 4].table[codes], color=BLUE)
        panel.set(
            title=f"{len(members)} {family}s", yticks=[], xlabel=str(values.name).capitalize()
        )
    return figure


@with_book_style
def plot_peer_comparison(campaigns: pd.DataFrame, ours: str, baseline: str) -> Figure:
    """Plot regret and target-set turnover by campaign, for two learners and the other peers."""
    figure, axes = create_panels(1, 2, 4.4, sharey=True)
    names = list(campaigns["campaign"].unique())
    titles = {"regret": "Regret", "churn": "Jaccard distance"}
    for panel, (measure, title) in zip(axes, titles.items(), strict=True):
        table = campaigns.pivot(index="campaign", columns="learner", values=measure).loc[names]
        rows = np.arange(len(names))
        peers = table.drop(columns=[ours, baseline])
        peer_rows = np.repeat(rows, peers.shape[1])
        panel.plot(
            peers.to_numpy().ravel(), peer_rows, "|", color=GREY, markersize=8, label="Other peers"
        )
        panel.hlines(rows, table[ours], table[baseline], color="#CCCCCC", zorder=0)
        panel.plot(table[baseline], rows, "s", color=RED, label=baseline)
        panel.plot(table[ours], rows, "o", color=BLUE, label=ours)
        panel.set(title=title, xlim=(-0.03, 1.1))  # A risk ranking can be far worse than random.
        label_rows(panel, [name.capitalize() for name in names])
    add_legend_below(figure, axes[0])
    return figure


@with_book_style
def plot_selection_stability(
    frequency: pd.Series, curve: pd.DataFrame, unchanged: pd.Series
) -> Figure:
    """Plot selection frequencies, and extra profit against the number of customers changed.

    `unchanged` has the previous target set's profit, by `score` and by `true_effect`.
    """
    figure, (histogram_panel, profit_panel) = create_panels(1, 2, 2.9)
    sns.histplot(
        x=frequency,
        bins=21,
        binrange=(-0.025, 1.025),
        color=BLUE,
        alpha=1,
        lw=0,
        shrink=0.85,
        ax=histogram_panel,
    )
    histogram_panel.set(
        title="Selection frequency",
        xlabel="Refits that target the customer",
        ylabel="Targeted customers",
    )
    format_percent_axis(histogram_panel.xaxis)
    expected_gain = curve["profit"] - unchanged["score"]
    true_gain = curve["true_profit"] - unchanged["true_effect"]
    gains = pd.DataFrame({"True": true_gain, "Expected": expected_gain}).set_axis(curve["changed"])
    sns.lineplot(gains, palette=[ORANGE, BLACK], ax=profit_panel)
    profit_panel.set(title="What change buys", xlabel="Customers changed", ylabel="Extra profit")
    format_money_axis(profit_panel.yaxis)
    return figure
