"""The entry point for every input table: a file, any library's data frame, or an array."""

import os
from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
lazy import narwhals

from steadylift.errors import InputError, make_unknown_name_error
from steadylift.formatting import format_count
from steadylift.io.cells import SAMPLE_SIZE, infer_decimal_mark, normalize_column, normalize_name
from steadylift.io.formats import check_size, read_file, select_column_names
from steadylift.io.sources import ReadOptions, Source, is_workbook, split_source
from steadylift.io.totals import find_summary_rows

MAX_LISTED_COLUMNS = 40
DATA_FRAME_TITLE = "the data frame"


@dataclass(frozen=True)
class Table:
    """A table's cells, indexed by row number from 1 below the header.

    Text is not converted to numbers, so an ID keeps its leading zeros.
    """

    title: str  # Names the source in error messages.
    cells: pd.DataFrame
    decimal: str | None  # The decimal mark, or None if it is ambiguous.
    notices: tuple[str, ...] = ()  # What the reader assumed or dropped. Every command reports them.
    sheet: str | None = None

    def has_column(self, name: str) -> bool:
        return normalize_name(name) in map(normalize_name, self.cells)

    def find_column(self, name: str) -> str:
        """Return the column that matches `name` exactly, or else uniquely when normalized."""
        columns = list(self.cells)
        matches = [column for column in columns if normalize_name(column) == normalize_name(name)]
        if name in matches:
            return name
        if len(matches) == 1:
            return matches[0]
        header = ", ".join(map(repr, columns[:MAX_LISTED_COLUMNS]))
        if len(columns) > MAX_LISTED_COLUMNS:
            header += ", …"
        error = make_unknown_name_error("column", name, columns)
        raise InputError(t"{error} The header found in {self.title} is: {header}.")

    def find_columns(self, names: Sequence[str]) -> list[str]:
        """Apply `find_column` to one name or several. A name may be a comma-separated list."""
        if isinstance(names, str):
            names = [names]
        columns_with_commas = {normalize_name(column) for column in self.cells if "," in column}
        split_names = []
        for name in names:
            if normalize_name(name) in columns_with_commas:
                split_names.append(name)
            else:
                split_names.extend(name.split(","))
        return [self.find_column(name.strip()) for name in split_names]

    def select_columns(self, names: Sequence[str]) -> Table:
        """Return a table of these columns, renamed to their spelling in `names`."""
        columns = {name: self.cells[self.find_column(name)] for name in names}
        return replace(self, cells=pd.DataFrame(columns))


def to_data_frame(table: Any) -> pd.DataFrame:
    """Convert an array, a sparse matrix or any data frame that Narwhals supports to pandas."""
    if hasattr(table, "toarray"):  # SciPy's sparse matrices.
        table = table.toarray()
    elif not isinstance(table, pd.DataFrame):
        frame = narwhals.from_native(table, pass_through=True)
        if frame is not table:
            table = frame.lazy().collect().to_pandas()
    try:
        return pd.DataFrame(table)
    except (TypeError, ValueError) as error:
        raise InputError(f"This {type(table).__name__} is not a table: {error}") from error


def read_table(
    source: Source,
    required_columns: Sequence[str],
    max_rows: int,
    options: ReadOptions | None = None,
    optional_columns: Sequence[str] | None = None,
    mandatory_columns: Sequence[str] = (),
) -> Table:
    """Read a table, strip its cells, and drop its empty rows, totals and footnotes.

    Parameters
    ----------
    source : path or data frame
        A path may name a workbook's sheet, as in ``book.xlsx#Sheet``.
    required_columns : sequence of str
        The header is the row that names the most of these. A missing one is reported later, by
        `Table.find_column`.
    max_rows : int
        The largest number of rows to accept.
    options : ReadOptions, optional
        The decimal mark, encoding and sheet. By default they are inferred.
    optional_columns : sequence of str, optional
        If given, columns that are neither required nor optional may be dropped.
    mandatory_columns : sequence of str
        Columns that every customer fills. A trailing row that is blank in all of them is a
        footnote.

    Raises
    ------
    InputError
        If the source is unreadable, empty or too large.
    """
    options = options or ReadOptions()
    path = None
    title = DATA_FRAME_TITLE
    if isinstance(source, str | os.PathLike):
        path, sheet = split_source(source)
        options = replace(options, sheet=sheet or options.sheet)
        title = os.fspath(source)
    if options.sheet is not None and not is_workbook(source):
        raise InputError(f"Sheet {options.sheet!r} is specified, but {title} is not a workbook.")

    if path is None:
        raw_cells = to_data_frame(source)
        metadata = {}
    else:
        raw_cells = read_file(path, required_columns, optional_columns, max_rows, options)
        metadata = raw_cells.attrs
    # Text files and workbooks may have empty rows, so their rows are counted at the end.
    row_count = 0 if metadata else len(raw_cells)
    check_size(title, row_count, raw_cells.shape[1], max_rows)

    cells = _normalize_cells(_normalize_axes(raw_cells, title), required_columns, optional_columns)
    if cells.empty:
        raise InputError(f"There are no rows in {title}.")
    decimal = options.decimal or metadata.get("decimal")
    if decimal is None and not is_workbook(source):
        is_point_ambiguous = metadata.get("separator", ",") != ","
        decimal = infer_decimal_mark(cells.head(SAMPLE_SIZE), is_point_ambiguous)

    notices = []
    short_title = title if path is None else path.name  # Reports contain no directory names.
    encoding = metadata.get("encoding", "utf_8")
    if encoding != "utf_8":
        notices.append(_describe_encoding(short_title, encoding, bool(options.encoding)))
    mandatory_keys = set(map(normalize_name, mandatory_columns))
    mandatory_names = [name for name in cells if normalize_name(name) in mandatory_keys]
    summary_rows = cells.index[find_summary_rows(cells, decimal, mandatory_names)]
    if len(summary_rows):
        cells = cells.drop(summary_rows)
        notices.append(
            f"Dropped {format_count(len(summary_rows), 'row')} of totals or notes from "
            f"{short_title}, starting at row {summary_rows[0]:,} below the header."
        )
    check_size(title, len(cells), cells.shape[1], max_rows)
    return Table(title, cells, decimal, notices=tuple(notices), sheet=metadata.get("sheet"))


def _describe_encoding(title: str, encoding: str, is_declared: bool) -> str:
    name = encoding.replace("cp125", "Windows-125").replace("utf_", "UTF-")
    notice = f"{title} is not valid UTF-8, and was read as {name}."
    return notice if is_declared else f"{notice} If its letters look wrong, set --encoding."


def _normalize_axes(raw_cells: pd.DataFrame, title: str) -> pd.DataFrame:
    """Turn named index levels into columns, clean the column names, and number rows from 1."""
    index_names = [name for name in raw_cells.index.names if name and name not in raw_cells]
    raw_cells = raw_cells.reset_index(index_names)
    names = [" ".join(str(name).strip().splitlines()) for name in raw_cells]
    names = [name or f"unnamed {index + 1}" for index, name in enumerate(names)]
    duplicate_names = [name for name in names if names.count(name) > 1]
    if duplicate_names:
        raise InputError(f"{title} has two columns named {duplicate_names[0]!r}. Rename one.")
    raw_cells = raw_cells.set_axis(names, axis="columns")
    raw_cells.index = range(1, len(raw_cells) + 1)
    raw_cells.attrs = {}
    return raw_cells


def _normalize_cells(
    raw_cells: pd.DataFrame,
    required_columns: Sequence[str],
    optional_columns: Sequence[str] | None,
) -> pd.DataFrame:
    """Select the columns, normalize their values, and drop the empty rows."""
    cells = raw_cells[select_column_names(list(raw_cells), required_columns, optional_columns)]
    for name in cells:
        cells[name] = normalize_column(cells[name])
    is_filled = cells.notna().any(axis="columns").to_numpy(copy=True)
    # A customer may be blank in every selected column, so the other columns count too.
    for name in raw_cells.columns.difference(cells.columns):
        is_filled[~is_filled] = normalize_column(raw_cells[name][~is_filled]).notna()
    # Trailing empty rows are common, and a slice drops them without a copy.
    row_count = np.count_nonzero(is_filled)
    return cells[:row_count] if is_filled[:row_count].all() else cells[is_filled]
