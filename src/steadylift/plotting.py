"""The shared figure style: the Okabe-Ito palette, with markers as a redundant encoding."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any

lazy from matplotlib import style
lazy from matplotlib.axes import Axes
lazy from matplotlib.figure import Figure
lazy from matplotlib.ticker import FuncFormatter, MaxNLocator

from steadylift.formatting import MODEL_NAMES, format_money, format_number

BLUE = "#0072B2"
SKY_BLUE = "#56B4E9"
GREEN = "#009E73"
ORANGE = "#E69F00"
RED = "#D55E00"
PURPLE = "#CC79A7"
GREY = "#8C8C8C"
BLACK = "#222222"
DIVERGING_COLORMAP = "RdBu"  # The name of a Matplotlib colormap.
PAGE_WIDTH = 5.4  # In inches. A wider figure's labels would be illegible on a phone.

_MODEL_PALETTE = [BLACK, BLUE, GREY, RED, GREEN, SKY_BLUE, PURPLE]
MODEL_COLOURS: dict[int | str, str] = dict(zip(MODEL_NAMES, _MODEL_PALETTE, strict=True))
MODEL_MARKERS: dict[int | str, str] = dict(zip(MODEL_NAMES, "XoPsD^v", strict=True))

METHOD_COLOURS = [BLACK, BLUE, SKY_BLUE, GREEN, PURPLE, RED]
METHOD_MARKERS = "Xo^Dvs"

STYLE: dict[Any, Any] = {
    "font.size": 9,
    "text.parse_math": False,  # A user's label may contain a dollar sign.
    "axes.titlesize": 9.5,
    "axes.titleweight": "bold",
    "axes.titlelocation": "left",
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.linewidth": 0.6,
    "axes.axisbelow": True,
    "grid.color": "#E6E6E6",
    "grid.linewidth": 0.6,
    "legend.frameon": False,
    "legend.fontsize": 8.5,
    "legend.columnspacing": 1.2,
    "legend.handletextpad": 0.5,
    "lines.linewidth": 1.4,
    "lines.markersize": 4.5,
    "xtick.labelsize": 8.5,
    "ytick.labelsize": 8.5,
}


def with_book_style[**Arguments](draw: Callable[Arguments, Figure]) -> Callable[Arguments, Figure]:
    """Decorate `draw` to use `STYLE` and ignore the user's Matplotlib rcParams."""

    @wraps(draw)
    def draw_with_style(*args: Arguments.args, **kwargs: Arguments.kwargs) -> Figure:
        with style.context(["default", STYLE]), ignore_missing_glyphs():
            return draw(*args, **kwargs)

    return draw_with_style


@contextmanager
def ignore_missing_glyphs() -> Iterator[None]:
    """Suppress warnings for characters that the font lacks, which are drawn as boxes."""
    with warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing")
        yield


def create_panels(
    row_count: int, column_count: int, height: float, **subplot_options: Any
) -> tuple[Figure, list[Axes]]:
    """Return a page-wide figure, `height` inches tall, and its axes in row-major order."""
    figure = Figure((PAGE_WIDTH, height), layout="constrained")
    axes = figure.subplots(row_count, column_count, squeeze=False, **subplot_options)
    return figure, list(axes.flat)


def add_legend_below(figure: Figure, axes: Axes, column_count: int = 3, shown: bool = True) -> None:
    """Remove each panel's legend and, if `shown`, draw that of `axes` below the figure."""
    if shown:
        handles, labels = axes.get_legend_handles_labels()
        figure.legend(handles, labels, loc="outside lower center", ncols=column_count)
    for panel in figure.axes:
        legend = panel.get_legend()
        if legend is not None:
            legend.remove()


def format_percent_axis(axis: Any) -> None:
    axis.set_major_locator(MaxNLocator(5, steps=[1, 2, 2.5, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda share, _: format_number(100 * share, "g") + "%"))


def format_money_axis(axis: Any, max_interval_count: int = 5) -> None:
    axis.set_major_locator(MaxNLocator(max_interval_count, steps=[1, 2, 2.5, 4, 5, 10]))
    axis.set_major_formatter(FuncFormatter(lambda amount, _: format_money(amount)))


def label_rows(axes: Axes, labels: list[str]) -> None:
    """Label a horizontal chart's rows, from the top down."""
    axes.set_yticks(range(len(labels)), labels)
    axes.set_ylim(len(labels) - 0.5, -0.5)
    axes.tick_params(axis="y", length=0)
