"""Detection of total and footnote rows from their values and position, without keywords."""

from contextlib import suppress

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, FloatArray, IntArray
from steadylift.errors import InputError
from steadylift.io.cells import (
    SAMPLE_SIZE,
    is_numeric_column,
    is_numeric_text,
    parse_numbers,
    to_text,
)

MIN_OUTLIER_RATIO = 1.5  # A total divided by the largest sampled value of its column.
RELATIVE_TOLERANCE = 1e-3  # Totals are often rounded.


def find_summary_rows(
    cells: pd.DataFrame, decimal: str | None, mandatory_columns: list[str]
) -> IntArray:
    """Return the positions of totals and footnotes in `cells`, which has no empty row.

    A total holds the sum of a column over the other rows, or over those since the previous total.
    A footnote is an incomplete trailing row with an unusual label that follows a total or an empty
    row, or is blank in all the `mandatory_columns`, which every customer fills.

    Raises
    ------
    InputError
        If a trailing row could be either a customer or a footnote.
    """
    is_incomplete = _find_incomplete_rows(cells)
    is_candidate = is_incomplete.copy()
    is_candidate[[0, -1]] = True
    regular_rows = np.flatnonzero(~is_candidate)
    if len(regular_rows) < 2:
        return regular_rows[:0]
    sample = cells.iloc[regular_rows[:: len(regular_rows) // SAMPLE_SIZE + 1]]
    numeric_columns = [
        name for name in cells if is_numeric_column(sample[name].drop_duplicates().dropna())
    ]

    is_total = np.zeros(len(cells), dtype=bool)
    is_outlier = np.zeros(len(cells), dtype=bool)
    candidate_rows = np.flatnonzero(is_candidate)
    for name in numeric_columns:
        outlier_rows = _find_outlier_rows(cells[name], candidate_rows, sample[name], decimal)
        if len(outlier_rows):
            is_outlier[outlier_rows] = True
            is_total[_verify_totals(_coerce_numbers(cells[name], decimal), outlier_rows)] = True

    footer_start = _find_footer_start(cells, sample, is_total, is_incomplete)
    footer_has_total = is_total[footer_start:].any()
    is_summary = is_total.copy()
    for position in range(footer_start, len(cells)):
        row = cells.iloc[position]
        if footer_has_total or _is_footnote(cells, position, footer_start, mandatory_columns):
            is_summary[position] = True
        elif (
            row.count() < len(row) / 2
            or is_outlier[position]
            or _is_mean_row(cells[numeric_columns], position, decimal)
        ):
            raise InputError(
                f"Row {row.name:,}, which starts {row.dropna().iloc[0]!r}, could be a customer or "
                "a summary of the table. Remove it, or if it is a customer, move it higher up."
            )
    return np.flatnonzero(is_summary)


def _find_incomplete_rows(cells: pd.DataFrame) -> BoolArray:
    """Mark the rows that are blank in a column that nearly every row fills."""
    max_missing_count = min(5 + len(cells) / 50, len(cells) / 3)
    is_incomplete = np.zeros(len(cells), dtype=bool)
    for _, values in cells.items():
        is_missing = values.isna().to_numpy()
        if 0 < is_missing.sum() <= max_missing_count:
            is_incomplete |= is_missing
    return is_incomplete


def _find_outlier_rows(
    values: pd.Series, candidate_rows: IntArray, sample: pd.Series, decimal: str | None
) -> IntArray:
    max_magnitude = np.nanmax(np.abs(_coerce_numbers(sample, decimal)), initial=0)
    magnitudes = np.abs(_coerce_numbers(values.iloc[candidate_rows], decimal))
    return candidate_rows[magnitudes > MIN_OUTLIER_RATIO * max_magnitude]


def _coerce_numbers(values: pd.Series, decimal: str | None) -> FloatArray:
    """Parse numbers, with NaN for invalid cells. The column's own parser reports those later."""
    numbers = np.full(len(values), np.nan)
    values = values.reset_index(drop=True)
    if values.dtype.kind == "O":
        is_number = is_numeric_text(values)
        values = values[is_number.index[is_number]]
    with suppress(InputError):
        numbers[values.index] = parse_numbers(values, decimal)
    return numbers


def _verify_totals(numbers: FloatArray, outlier_rows: IntArray) -> list[int]:
    """Return the `outlier_rows` that hold a subtotal, the grand total, or a final row count."""
    inliers = np.nan_to_num(numbers)
    inliers[outlier_rows] = 0
    cumulative_sums = np.cumsum(inliers)
    total_rows: list[int] = []
    customer_outlier_sum = 0.0  # An outlier that is not a total counts towards later totals.
    section_start_sum = 0.0
    for position in outlier_rows:
        value = numbers[position]
        preceding_sum = cumulative_sums[position] + customer_outlier_sum
        subtotal = preceding_sum - section_start_sum
        grand_total = cumulative_sums[-1] + customer_outlier_sum
        is_sum = np.isclose(value, [subtotal, grand_total], rtol=RELATIVE_TOLERANCE).any()
        customer_count = position - len(total_rows)
        is_row_count = value == customer_count and customer_count >= 0.9 * len(numbers)
        if is_sum or is_row_count:
            total_rows.append(position)
            section_start_sum = preceding_sum
        else:
            customer_outlier_sum += value
    return total_rows


def _find_footer_start(
    cells: pd.DataFrame, sample: pd.DataFrame, is_total: BoolArray, is_incomplete: BoolArray
) -> int:
    """Return the first position of the trailing totals and incomplete, unusually labelled rows."""
    position = len(cells) - 1
    while is_total[position] or (
        is_incomplete[position] and _has_unusual_label(cells.iloc[position], sample)
    ):
        position -= 1
    return position + 1


def _is_footnote(
    cells: pd.DataFrame, position: int, footer_start: int, mandatory_columns: list[str]
) -> bool:
    row = cells.iloc[position]
    if mandatory_columns and row[mandatory_columns].count() == 0:
        return True
    # Empty rows have been dropped, but the index keeps the file's row numbers.
    last_data_position = footer_start - 1
    row_number_distance = cells.index[position] - cells.index[last_data_position]
    follows_empty_row = row_number_distance > position - last_data_position
    return bool(follows_empty_row and row.count() == 1)


def _has_unusual_label(row: pd.Series, sample: pd.DataFrame) -> bool:
    """Test whether the first filled cell is text that is unlike the rest of its column."""
    name = row.first_valid_index()
    label = row[[name]]
    if not isinstance(row[name], str) or is_numeric_text(label).all():
        return False
    sample_labels = to_text(sample[name]).dropna()
    is_categorical = sample_labels.nunique() < len(sample_labels) / 2
    if is_categorical:
        return row[name].lower() not in set(sample_labels.str.lower())
    sample_patterns = _extract_character_patterns(sample_labels)
    return not _extract_character_patterns(label.astype("str")).isin(sample_patterns).all()


def _extract_character_patterns(text: pd.Series) -> pd.Series:
    """Reduce each run of letters to `a` and each run of digits to `9`: "AB-123" gives "a-9"."""
    patterns = text.str.replace(r"[^ -@\[-`{-~]+", "a", regex=True)
    return patterns.str.replace("[0-9]+", "9", regex=True)


def _is_mean_row(numeric_cells: pd.DataFrame, position: int, decimal: str | None) -> bool:
    """Test whether the row has a number, and each of its numbers is the mean of its column."""
    filled_columns = numeric_cells.loc[:, numeric_cells.iloc[position].notna()]
    columns = [_coerce_numbers(values, decimal) for _, values in filled_columns.items()]
    matches = [
        np.isclose(numbers[position], np.nanmean(numbers), rtol=RELATIVE_TOLERANCE, atol=0.005)
        for numbers in columns
        if not np.isnan(numbers[position])
    ]
    return bool(matches) and all(matches)
