"""A sweep's report: its plots, its best models, and the paired differences between its points."""

from base64 import b64encode
from collections import Counter
from io import BytesIO
from typing import Any

import numpy as np
import pandas as pd

from steadylift.book.figures.sensitivity import plot_parameter_response
from steadylift.campaign.pages import render_page
from steadylift.formatting import REGIME_NAMES, format_count, format_list, format_model_name
from steadylift.papers.study import get_revenues
from steadylift.papers.sweep import Sweep, compare_with_runner_up
from steadylift.settings import PARAMETERS, Settings, format_parameter
from steadylift.stats.estimates import estimate_mean

DOTS_PER_INCH = 160
STEP_COLUMNS = ["parameter", "previous", "regime", "model", "estimate", "low", "high", "runs"]


def tabulate_steps(sweep: Sweep) -> pd.DataFrame:
    """Return each model's revenue at a point minus that one step earlier, paired by seed."""
    revenues = {point: get_revenues(study) for point, study in sweep.studies.items()}
    rows = []
    for name, previous, point in sweep.iterate_steps():
        step = {"parameter": name, "previous": format_parameter(sweep.format_point(previous)[name])}
        differences = revenues[point] - revenues[previous]
        for (regime, model), values in zip(differences, differences.to_numpy().T, strict=True):
            interval = estimate_mean(values).to_dict() | {"runs": np.isfinite(values).sum()}
            rows.append(
                sweep.format_point(point) | step | {"regime": regime, "model": model} | interval
            )
    return pd.DataFrame(rows, columns=[*sweep.grid, *STEP_COLUMNS])


def render_sweep_page(
    sweep: Sweep, table: pd.DataFrame, steps: pd.DataFrame, settings: Settings
) -> str:
    sections = []
    remarks = []
    for regime, rows in table.groupby("regime", sort=False):
        best_models = _list_best_models(sweep, regime)
        title = REGIME_NAMES.get(regime, regime)
        remarks.append(f"{title}: {_describe_best_models(best_models)}")
        sections.append(
            {
                "title": title,
                "figures": _render_figures(sweep, rows),
                "best_models": best_models,
                "steps": _list_steps(sweep, steps[steps["regime"] == regime]),
            }
        )
    changed_settings = [
        f"{name} = {format_parameter(getattr(settings, name))}"
        for name, definition in PARAMETERS.items()
        if name not in {*sweep.grid, "workers", "data"}
        and getattr(settings, name) != definition.default
    ]
    title = f"A sweep of {format_list(sweep.grid)}, at {format_count(len(sweep.studies), 'point')}"
    return render_page(
        "sweep.html",
        summary={},
        headline=[title, *remarks],
        sections=sections,
        changed_settings=changed_settings,
        has_trial=bool(settings.data),
    )


def _describe_best_models(best_models: list[dict[str, Any]]) -> str:
    """Name only the models whose lead over the runner-up has an interval above zero."""
    clear_winners = [row["model"] for row in best_models if row["lead"]["low"] > 0]
    points = format_count(len(best_models), "point")
    if clear_winners:
        names = format_list(
            f"“{name}” at {count}" for name, count in Counter(clear_winners).items()
        )
        sentence = f"one model is clearly best at {len(clear_winners)} of {points}: {names}."
    else:
        sentence = "no model is clearly best at any point."
    if loss_count := sum(row["revenue"] < 0 for row in best_models):
        sentence += f" Every model loses money at {loss_count} of {points}."
    return sentence


def _describe_values(values: dict[str, Any]) -> str:
    return ", ".join(f"{name} = {format_parameter(value)}" for name, value in values.items())


def _list_best_models(sweep: Sweep, regime: str) -> list[dict[str, Any]]:
    """Return each point's best model, and the parameters whose last step changed it."""
    rows = {}
    for point, study in sweep.studies.items():
        revenues = get_revenues(study)[regime]
        model, lead = compare_with_runner_up(revenues)
        rows[point] = {
            "point": _describe_values(sweep.format_point(point)),
            "model": "none" if model is None else format_model_name(model),
            "revenue": revenues.mean().max(),
            "lead": lead.to_dict(),
            "changed_by": [],
        }
    for name, previous, point in sweep.iterate_steps():
        if rows[previous]["model"] != rows[point]["model"]:
            rows[point]["changed_by"].append(name)
    return list(rows.values())


def _list_steps(sweep: Sweep, steps: pd.DataFrame) -> list[dict[str, Any]]:
    entries = []
    for _, rows in steps.groupby([*sweep.grid, "parameter"], sort=False):
        records = rows.to_dict("records")
        values = {name: records[0][name] for name in sweep.grid}
        name = records[0]["parameter"]
        title = f"{name} from {records[0]['previous']} to {format_parameter(values.pop(name))}"
        if values:
            title += f", at {_describe_values(values)}"
        entries.append({"title": title, "rows": records})
    return entries


def _render_figures(sweep: Sweep, rows: pd.DataFrame) -> list[dict[str, str]]:
    """Plot each parameter that varies, with the others at their first values."""
    first_point = sweep.format_point(next(iter(sweep.studies)))
    figures = []
    for name, values in sweep.grid.items():
        if len(values) == 1:
            continue
        fixed_values = {other: value for other, value in first_point.items() if other != name}
        is_in_slice = rows[list(fixed_values)].eq(pd.Series(fixed_values)).all(axis="columns")
        png = BytesIO()
        figure = plot_parameter_response(rows[is_in_slice], name)
        figure.savefig(png, format="png", dpi=DOTS_PER_INCH, metadata={"Software": None})
        figures.append(
            {
                "parameter": name,
                "fixed": _describe_values(fixed_values),
                "png": b64encode(png.getvalue()).decode(),
            }
        )
    return figures
