"""The colour and marker of each model, and charts with a line or a bar for each."""

from collections.abc import Callable, Iterable
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
import seaborn as sns
from matplotlib.axes import Axes

from steadylift.formatting import (
    MODEL_NAMES,
    format_model_name,
)
from steadylift.plotting import (
    BLUE,
    MODEL_COLOURS,
    MODEL_MARKERS,
    ORANGE,
)
from steadylift.stats.learners import Label

SPARE_COLOURS = [
    ORANGE,
    "#7B3294",
    "#8C510A",
    "#01665E",
    "#C51B7D",
    "#4D9221",
    "#253494",
    "#B2182B",
]


def get_model_style(labels: Iterable[Label]) -> dict[str, Any]:
    """Return seaborn's `palette` and `markers` arguments, keyed by the models' display names."""
    spare_styles = cycle(zip(SPARE_COLOURS, "h*<>pd8H", strict=True))
    palette = {}
    markers = {}
    for label in labels:
        if label in MODEL_NAMES:
            colour = MODEL_COLOURS[label]
            marker = MODEL_MARKERS[label]
        else:
            colour, marker = next(spare_styles)
        name = format_model_name(label)
        palette[name] = colour
        markers[name] = marker
    return {"palette": palette, "markers": markers}


def draw_model_bars(
    panel: Axes,
    values: pd.Series,
    published_values: pd.Series | None,
    formatter: Callable[[float], str],
) -> None:
    """Draw a labelled bar for each model, and under it a bar for the published value, if any."""
    columns = {"Ours": values}
    if published_values is not None:
        columns["Published"] = published_values
    table = pd.DataFrame(columns, index=values.index)
    table = table.rename(index=format_model_name).rename_axis("model").astype(float)
    bars = table.fillna(0).reset_index().melt("model", var_name="source")
    colours = {"Ours": BLUE, "Published": "#BBBBBB"}
    sns.barplot(bars, x="value", y="model", hue="source", palette=colours, saturation=1, ax=panel)
    for container, (_, column) in zip(panel.containers, table.items(), strict=True):
        labels = ["" if np.isnan(value) else formatter(value) for value in column]
        panel.bar_label(container, labels, padding=3, fontsize=8)  # type: ignore[arg-type]
    panel.set(xlabel="", ylabel="")
    panel.tick_params(axis="y", length=0)


def draw_model_lines(panel: Axes, curves: pd.DataFrame, **options: Any) -> None:
    """Draw a line for each column of `curves`, which is named by a model's label."""
    sns.lineplot(
        curves.rename(columns=format_model_name),
        dashes=False,
        linewidth=1.1,
        markeredgewidth=0,
        estimator=None,
        ax=panel,
        **get_model_style(curves.columns),
        **options,
    )
