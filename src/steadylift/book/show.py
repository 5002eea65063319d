"""The functions with which a notebook displays text, tables and figures.

The output is ordinary Markdown or PNG, which JupyterLab displays. Its metadata tells `render` how
to caption and save it.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from io import BytesIO
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy from IPython.display import display
lazy from matplotlib import rc_context
lazy from matplotlib.backends.backend_agg import FigureCanvasAgg
lazy from matplotlib.collections import PathCollection
lazy from matplotlib.figure import Figure

from steadylift.cache import cached
from steadylift.formatting import (
    RADIUS_UNIT_NAMES,
    REGIME_NAMES,
    escape_markdown,
    format_integer,
    format_method_name,
    format_model_name,
    format_money,
    format_number,
)
from steadylift.io.cells import escape_formulas
from steadylift.plotting import ignore_missing_glyphs
from steadylift.settings import PDF_VARIABLE

DOTS_PER_INCH = 200
FIGURE_WIDTH_PIXELS = 620
MAX_VECTOR_POINTS = 500  # In a PDF, a denser scatter layer is rasterised.
MAX_UNWRAPPED_LENGTH = 22
MISSING_CELL = "–"
# Paper 2 prints these without trailing zeros, so padding them would overstate their precision.
UNPADDED_COLUMNS = {"mean_uplift", "success_uplift", "failure_uplift"}

type FigureSource = Figure | partial[Figure]
type Formatter = Callable[[Any], str]


class ColumnStyle(NamedTuple):
    heading: str
    formatter: Formatter


def decimals(count: int) -> Formatter:
    """Return a formatter with `count` decimal places."""
    return partial(format_number, spec=f",.{count}f")


def _format_mean_count(count: float) -> str:
    return format_number(round(count, 1), ",.7g")


COLUMN_STYLES = {
    "regime": ColumnStyle("Regime", REGIME_NAMES.__getitem__),
    "model": ColumnStyle("Model", format_model_name),
    "method": ColumnStyle("Method", format_method_name),
    "unit": ColumnStyle("Unit of radius", RADIUS_UNIT_NAMES.__getitem__),
    "win_share": ColumnStyle("Win share", decimals(2)),
    "mean_ir": ColumnStyle("Mean IR", format_money),
    "mean_ir_se": ColumnStyle("SE of IR", format_money),
    "validation_ir": ColumnStyle("Validation IR", format_money),
    "test_ir": ColumnStyle("Test IR", format_money),
    "model_ir": ColumnStyle("Model’s IR", format_money),
    "rules_ir": ColumnStyle("Rules’ IR", format_money),
    "target_agreement": ColumnStyle("Agreement", format_number),
    "sar": ColumnStyle("SAR", format_money),
    "mean_qini": ColumnStyle("Qini", format_number),
    "auqc": ColumnStyle("AUQC", format_number),
    "uplift_at_10": ColumnStyle("Uplift@10", format_number),
    "uplift_at_20": ColumnStyle("Uplift@20", format_number),
    "uplift_at_30": ColumnStyle("Uplift@30", format_number),
    "target_fraction": ColumnStyle("Fraction", format_number),
    "target_jaccard": ColumnStyle("Target Jaccard", format_number),
    "target_jaccard_se": ColumnStyle("SE", format_number),
    "corrected_overlap": ColumnStyle("Overlap beyond chance", format_number),
    "persuadable_jaccard": ColumnStyle("Persuadable Jaccard", format_number),
    "n": ColumnStyle("Customers", format_integer),
    "targeted_n": ColumnStyle("Targeted", format_integer),
    "treated_n": ColumnStyle("Treated", format_integer),
    "control_n": ColumnStyle("Controls", format_integer),
    "model_n": ColumnStyle("Model’s targets", format_integer),
    "rules_n": ColumnStyle("Rules’ targets", format_integer),
    "radius": ColumnStyle("Radius", "{:g}".format),
    "leaf_uplift": ColumnStyle("Uplift", decimals(4)),
    "leaf_uplift_se": ColumnStyle("SE of uplift", decimals(4)),
    "mean_uplift": ColumnStyle("Mean uplift", decimals(4)),
    "success_uplift": ColumnStyle("Uplift in successes", decimals(4)),
    "failure_uplift": ColumnStyle("Uplift in failures", decimals(4)),
    "failures": ColumnStyle("Failures", _format_mean_count),
    "distance": ColumnStyle("Distance from best", decimals(2)),
    "seed": ColumnStyle("Seed", str),
    "successes": ColumnStyle("Successes", format_integer),
    "campaign_size": ColumnStyle("Campaign size", format_integer),
}


def text(*paragraphs: str) -> None:
    """Display computed prose. Each argument is a paragraph, and empty ones are dropped."""
    lines = [_collapse_whitespace(paragraph) for paragraph in paragraphs if paragraph]
    _display_output({"text/markdown": "\n\n".join(lines)}, kind="text")


def quote(*paragraphs: str) -> None:
    """Display a command's output as a block quotation, apart from the surrounding prose."""
    lines = [f"> {_collapse_whitespace(paragraph)}" for paragraph in paragraphs]
    _display_output({"text/markdown": "\n>\n".join(lines)}, kind="text")


def table(
    frame: pd.DataFrame,
    name: str,
    caption: str,
    columns: Sequence[str] | None = None,
    *,
    formats: Mapping[str, Formatter] | None = None,
    markdown: Sequence[str] = (),
    fold: str | None = None,
) -> None:
    """Display `columns` of a table. The build saves all of its columns as `name.csv`.

    `formats` overrides the formatters of columns, and `markdown` names columns that are not
    escaped. With `fold`, the table is inside a dropdown that has this title.
    """
    frame = _flatten_index(frame)
    body = format_markdown_table(frame[list(columns or frame)], formats or {}, markdown)
    _display_table(frame, name=name, caption=caption, body=body, fold=fold)


def beside(
    reproduced: pd.DataFrame,
    published: pd.DataFrame,
    name: str,
    caption: str,
    columns: Sequence[str],
    *,
    fold: str | None = None,
) -> None:
    """Display a table with the published number under each value, in the paper's row order."""
    shared_rows = published.index.intersection(reproduced.index, sort=False)
    extra_rows = reproduced.index.drop(published.index, errors="ignore")
    row_order = shared_rows.append(extra_rows)
    reproduced = reproduced.loc[row_order.set_names(reproduced.index.names)]
    published = published.reindex(row_order)

    cells = _flatten_index(reproduced[[]])
    saved_table = _flatten_index(reproduced)
    for column in columns:
        formatter = _get_formatter(column, reproduced[column])
        cells[column] = [
            MISSING_CELL if pd.isna(value) else escape_markdown(formatter(value))
            for value in reproduced[column]
        ]
        if column in published:
            if column in UNPADDED_COLUMNS:
                formatter = partial(format_number, spec="g")
            cells[column] += [
                f"<br><small>({formatter(value)})</small>" if pd.notna(value) else ""
                for value in published[column]
            ]
            saved_table[f"published_{column}"] = list(published[column])
    body = format_markdown_table(
        cells,
        formats=dict.fromkeys(columns, str),
        markdown_columns=columns,
        right_aligned=[column for column in columns if _is_numeric(reproduced[column])],
    )
    caption = f"{caption} The published numbers are in brackets."
    _display_table(saved_table, name=name, caption=caption, body=body, fold=fold)


def save(frame: pd.DataFrame, name: str) -> None:
    """Have the build save a table as `name.csv`, without displaying it."""
    csv = _format_csv(_flatten_index(frame))
    _display_output({"text/markdown": ""}, kind="file", name=name, csv=csv)


def figure(source: FigureSource, name: str, title: str, caption: str, alt: str) -> None:
    """Display a figure. `title` states its conclusion, and `alt` is its alternative text.

    If `source` is a `partial` of one of the package's functions, the image is cached.
    """
    render_images = cached(_render_images) if isinstance(source, partial) else _render_images
    images = render_images(source, DOTS_PER_INCH, include_pdf=bool(os.environ.get(PDF_VARIABLE)))
    title = _collapse_whitespace(title)
    title = title[0].upper() + title[1:]
    caption = _collapse_whitespace(caption)
    alt = _collapse_whitespace(alt)
    _display_output({"text/markdown": f"**{title}**"}, kind="caption")
    _display_output(
        {**images, "text/plain": alt},
        {"image/png": {"width": FIGURE_WIDTH_PIXELS}},
        kind="figure",
        name=name,
        title=title,
        caption=caption,
        alt=alt,
    )
    _display_output({"text/markdown": caption}, kind="caption")


def widget(html: str) -> None:
    """Display HTML that needs no kernel and no network."""
    _display_output({"text/html": html}, kind="widget")


def format_heading(column: str) -> str:
    if column in COLUMN_STYLES:
        return COLUMN_STYLES[column].heading
    heading = column.replace("_", " ")
    return heading[:1].upper() + heading[1:]


def format_markdown_table(
    frame: pd.DataFrame,
    formats: Mapping[str, Formatter],
    markdown_columns: Sequence[str] = (),
    right_aligned: Sequence[str] | None = None,
) -> str:
    """Return a Markdown table, with text escaped except in `markdown_columns`.

    Numeric columns are aligned right, as are `right_aligned` (by default, those in `formats`).
    """
    if right_aligned is None:
        right_aligned = list(formats)
    cells = {}
    alignments = []
    for column, values in frame.items():
        formatter = formats.get(column) or _get_formatter(column, values)
        texts = [MISSING_CELL if pd.isna(value) else formatter(value) for value in values]
        if column not in markdown_columns:
            texts = [_prevent_wrapping(escape_markdown(cell)) for cell in texts]
        cells[column] = texts
        is_right_aligned = (_is_numeric(values) or column in right_aligned) and column != "model"
        alignments.append("--:" if is_right_aligned else ":--")
    headings = [escape_markdown(format_heading(column)) for column in cells]
    rows = [headings, alignments, *zip(*cells.values(), strict=True)]
    return "\n".join(f"| {' | '.join(row)} |" for row in rows)


def _display_output(
    mime_bundle: dict[str, Any], mime_metadata: dict[str, Any] | None = None, /, **metadata: Any
) -> None:
    display(mime_bundle, raw=True, metadata={"steadylift": metadata, **(mime_metadata or {})})


def _display_table(
    saved_table: pd.DataFrame, *, name: str, caption: str, body: str, fold: str | None
) -> None:
    caption = _collapse_whitespace(caption)
    _display_output(
        {"text/markdown": f"{caption}\n\n{body}"},
        kind="table",
        name=name,
        caption=caption,
        body=body,
        fold=fold,
        csv=_format_csv(saved_table),
    )


def _render_images(source: FigureSource, dpi: int, include_pdf: bool) -> dict[str, bytes]:
    """Return the figure's files, by MIME type."""
    plot = source() if isinstance(source, partial) else source

    def save_figure(file_format: str, metadata: dict[str, None]) -> bytes:
        buffer = BytesIO()
        plot.savefig(buffer, format=file_format, dpi=dpi, metadata=metadata)
        return buffer.getvalue()

    # Font type 42 is TrueType, which journals require.
    with ignore_missing_glyphs(), rc_context({"pdf.fonttype": 42}):
        # Text is measured once, if the layout and the PNG share a renderer and a resolution.
        plot.set_dpi(dpi)
        FigureCanvasAgg(plot)
        # With a layout engine attached, `savefig` would draw the figure twice.
        if layout_engine := plot.get_layout_engine():
            layout_engine.execute(plot)
            plot.set_layout_engine(None)
        images = {"image/png": save_figure("png", {"Software": None})}
        if include_pdf:
            for layer in plot.findobj(PathCollection):
                layer.set_rasterized(np.size(layer.get_offsets(), 0) > MAX_VECTOR_POINTS)
            images["application/pdf"] = save_figure("pdf", {"CreationDate": None})
    return images


def _format_csv(frame: pd.DataFrame) -> str:
    for name in frame.select_dtypes(["object", "str"]):
        frame = frame.assign(**{name: escape_formulas(frame[name].astype("str"))})
    return frame.to_csv(index=False, float_format="%.10g", lineterminator="\n")


def _flatten_index(frame: pd.DataFrame) -> pd.DataFrame:
    """Turn a named index into columns, and drop an unnamed one."""
    return frame.reset_index(drop=not any(frame.index.names))


def _collapse_whitespace(paragraph: str) -> str:
    return " ".join(paragraph.split())


def _prevent_wrapping(cell: str) -> str:
    """Keep a short cell on one line."""
    return cell.replace(" ", "\N{NO-BREAK SPACE}") if len(cell) <= MAX_UNWRAPPED_LENGTH else cell


def _is_numeric(values: pd.Series) -> bool:
    return values.dtype.kind in "iuf"


def _format_boolean(value: bool) -> str:
    return "yes" if value else "no"


def _get_formatter(column: str, values: pd.Series) -> Formatter:
    if column in COLUMN_STYLES:
        return COLUMN_STYLES[column].formatter
    match values.dtype.kind:
        case "i" | "u":
            return format_integer
        case "f":
            return format_number
        case "b":
            return _format_boolean
        case _:
            return str
