"""Excel and OpenDocument workbooks. A cell that is stored as a number is never parsed as text."""

from collections.abc import Sequence
from datetime import datetime, time, timedelta
from decimal import Decimal
from pathlib import Path
from typing import Any

import pandas as pd
lazy from python_calamine import CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from steadylift.errors import InputError, Parameter, make_unknown_name_error
from steadylift.io.cells import MAX_EXACT_INTEGER, SAMPLE_SIZE, infer_decimal_mark, normalize_name
from steadylift.io.sources import MAX_HEADER_ROW, ReadOptions, score_header

# Calamine returns a time-formatted duration of a day or more as an offset from this date.
DURATION_EPOCH = datetime(1899, 12, 31)


def read_workbook(
    path: Path, required_columns: Sequence[str], options: ReadOptions
) -> pd.DataFrame:
    """Return the cells below the header, with the `sheet` and the `decimal` mark in `attrs`."""
    with path.open("rb") as file, CalamineWorkbook.from_filelike(file) as workbook:
        sheets = {
            name: workbook.get_sheet_by_name(name).to_python(skip_empty_area=False)
            for name in _list_sheets(workbook, options.sheet)
        }
    sheets = {name: rows for name, rows in sheets.items() if rows}
    if not sheets:
        return pd.DataFrame()
    sheet, header_index = _find_header(path, sheets, required_columns, options)
    header, *rows = sheets[sheet][header_index:]

    decimal = options.decimal or infer_decimal_mark(_sample_text_cells(rows))
    columns = {}
    for index in range(len(header)):
        columns[index] = _convert_column([row[index] for row in rows], decimal)
    cells = pd.DataFrame(columns)
    cells.columns = _format_header(header)
    cells.attrs = {"sheet": sheet, "decimal": decimal}
    return cells


def _list_sheets(workbook: CalamineWorkbook, requested_sheet: str | None) -> list[str]:
    """Return the worksheets that match `requested_sheet`, or the visible ones if it is None."""
    worksheets = [
        sheet for sheet in workbook.sheets_metadata if sheet.typ == SheetTypeEnum.WorkSheet
    ]
    if requested_sheet is None:
        return [sheet.name for sheet in worksheets if sheet.visible == SheetVisibleEnum.Visible]
    names = [sheet.name for sheet in worksheets]
    matches = [name for name in names if normalize_name(name) == normalize_name(requested_sheet)]
    if not matches:
        raise make_unknown_name_error("sheet", requested_sheet, names)
    return matches


def _find_header(
    path: Path,
    sheets: dict[str, list[list[Any]]],
    required_columns: Sequence[str],
    options: ReadOptions,
) -> tuple[str, int]:
    """Return the sheet and the index of the row that name the most required columns."""
    scores = {
        (sheet, index): score_header(_format_header(row), required_columns)
        for sheet, rows in sheets.items()
        for index, row in enumerate(rows[:MAX_HEADER_ROW])
    }
    best_match_count = max(scores.values())[0]
    candidate_sheets = {
        sheet for (sheet, _), score in scores.items() if score[0] == best_match_count
    }
    candidate_sheets = (candidate_sheets - {options.avoided_sheet}) or candidate_sheets
    preferred_sheets = {
        sheet
        for sheet in candidate_sheets
        if normalize_name(sheet) == normalize_name(options.preferred_sheet)
    }
    candidate_sheets = preferred_sheets or candidate_sheets
    if best_match_count and len(candidate_sheets) > 1:
        raise InputError(
            t"The sheets {sorted(candidate_sheets)} of {path} all have the required columns. "
            t"Select one in the path, as in {path.name}#{min(candidate_sheets)}, or with "
            t"{Parameter('sheet')} (for plan's customers, {Parameter('customers_sheet')}); "
            t"or put all the rows on one sheet."
        )
    return max((key for key in scores if key[0] in candidate_sheets), key=scores.__getitem__)


def _format_header(row: list[Any]) -> list[str]:
    return [_format_cell(cell, ".") for cell in row]


def _sample_text_cells(rows: list[list[Any]]) -> pd.DataFrame:
    """Return the first rows, with a missing value for each cell that is not stored as text."""
    text_rows = []
    for row in rows[:SAMPLE_SIZE]:
        text_rows.append([cell if isinstance(cell, str) else None for cell in row])
    return pd.DataFrame(text_rows, dtype="str")


def _convert_column(cells: list[Any], decimal: str | None) -> pd.Series:
    """Return numbers or durations if every filled cell is one, and otherwise text."""
    values = [None if cell == "" else cell for cell in cells]
    types = {type(value) for value in values if value is not None}
    if types and types <= {int, float}:
        return pd.Series(values, dtype=float)
    is_duration = timedelta in types or {time, datetime} <= types
    if is_duration and types <= {timedelta, time, datetime}:
        return pd.Series(map(_convert_duration, values), dtype="timedelta64[us]")
    return pd.Series([_format_cell(cell, decimal) for cell in cells], dtype="str")


def _convert_duration(cell: time | datetime | timedelta | None) -> timedelta | None:
    if isinstance(cell, time):
        cell = datetime.combine(DURATION_EPOCH, cell)
    return cell - DURATION_EPOCH if isinstance(cell, datetime) else cell


def _format_cell(cell: object, decimal: str | None) -> str:
    """Format a cell so that a number round-trips with `decimal`, or with either mark if None."""
    if not isinstance(cell, float):
        return str(cell)
    if abs(cell) >= MAX_EXACT_INTEGER:  # The exponent shows that digits may have been lost.
        return f"{cell:.15E}".replace(".", decimal or ".")
    if cell.is_integer():
        return str(int(cell))
    if decimal is not None:
        return repr(cell).replace(".", decimal)
    exact_value = Decimal(repr(cell))
    exponent = int(exact_value.as_tuple().exponent)
    return f"{exact_value.scaleb(-exponent):f}e{exponent}"
