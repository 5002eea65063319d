"""Readers for delimited text and Parquet, and the dispatch on a file's suffix."""

import csv
import io
import re
import zipfile
from collections.abc import Sequence
from itertools import compress, islice, zip_longest
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
lazy import charset_normalizer
lazy import pyarrow.csv
lazy import pyarrow.parquet

from steadylift.errors import InputError, Parameter
from steadylift.io.cells import normalize_name
from steadylift.io.sources import MAX_HEADER_ROW, WORKBOOK_SUFFIXES, ReadOptions, score_header
from steadylift.io.workbooks import read_workbook

# A few accented letters cannot identify a code page, so only the most common one is a candidate.
DEFAULT_ENCODINGS = ["utf_8", "utf_16", "cp1252"]
COMPRESSION_BY_SUFFIX = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd", ".lz4": "lz4"}
PARQUET_SUFFIXES = {".parquet", ".pq"}
SEPARATORS = ",;\t|"
MAX_COLUMNS = 1_000
SAMPLE_LENGTH = 100_000  # In characters.
BLOCK_SIZE = 2**23  # In bytes.

type RaggedRows = dict[int, list[str]]  # Rows whose cell count is not the header's, by row index.


class _Header(NamedTuple):
    names: list[str]
    separator: str
    end_offset: int  # In characters.


def read_file(
    path: Path,
    required_columns: Sequence[str],
    optional_columns: Sequence[str] | None,
    max_rows: int,
    options: ReadOptions,
) -> pd.DataFrame:
    """Return the cells below the header, with the detected format in `attrs`."""
    if not path.is_file():
        raise InputError(f"There is no file {path}.")
    suffix = path.suffix.lower()
    try:
        if suffix in WORKBOOK_SUFFIXES:
            return read_workbook(path, required_columns, options)
        if suffix in PARQUET_SUFFIXES:
            return _read_parquet(path, required_columns, optional_columns, max_rows)
        return _read_delimited_text(path, required_columns, max_rows, options)
    except InputError:
        raise
    except Exception as error:  # Each library raises its own exception types.
        raise InputError(f"Cannot read {path}: {error}") from error


def select_column_names(
    names: list[str], required_columns: Sequence[str], optional_columns: Sequence[str] | None
) -> list[str]:
    """Return the required and optional `names`, or all if `optional_columns` is None.

    All are returned if a required column is missing, so that the error can show the header. The
    first column is always returned, since it holds the label of a total or a footnote.
    """
    if optional_columns is None:
        return names
    if not set(map(normalize_name, required_columns)) <= set(map(normalize_name, names)):
        return names
    selected = set(map(normalize_name, [*names[:1], *required_columns, *optional_columns]))
    return [name for name in names if normalize_name(name) in selected]


def check_size(title: object, row_count: int, column_count: int, max_rows: int) -> None:
    if row_count > max_rows or column_count > MAX_COLUMNS:
        raise InputError(
            f"{title} exceeds the limit of {max_rows:,} rows and {MAX_COLUMNS:,} columns."
        )


def _read_parquet(
    path: Path,
    required_columns: Sequence[str],
    optional_columns: Sequence[str] | None,
    max_rows: int,
) -> pd.DataFrame:
    file = pyarrow.parquet.ParquetFile(path)
    check_size(path, file.metadata.num_rows, file.metadata.num_columns, max_rows)
    names = [name for name in file.schema_arrow.names if not name.startswith("__index_level_")]
    table = file.read(select_column_names(names, required_columns, optional_columns))
    return table.to_pandas(ignore_metadata=True, integer_object_nulls=True)


def _read_delimited_text(
    path: Path, required_columns: Sequence[str], max_rows: int, options: ReadOptions
) -> pd.DataFrame:
    text, encoding = _decode_text(path, _read_bytes(path, max_rows), options.get_codec())
    header = _find_header(text, required_columns)
    column_types = _infer_column_types(text, header)

    # The sentinel, an empty last row, is parsed as empty only if every quote is closed.
    text += "\n\n"
    body_offset = len(text[: header.end_offset].encode())
    body = pyarrow.py_buffer(text.encode())[body_offset:]
    del text  # Lowers the peak memory.

    cells, ragged_rows = _parse_body(body, header.separator, column_types)
    _check_ragged_rows(path, ragged_rows, len(column_types))
    last_cell = cells.iloc[-1, -1]
    if last_cell:
        raise InputError(f"In {path} a quote is never closed, at {last_cell[:40]!r}.")
    if ragged_rows:
        cells = _insert_ragged_rows(cells, ragged_rows)
    cells = cells[: len(cells) - 1].set_axis(header.names or [""], axis="columns")
    cells.attrs = {"separator": header.separator, "encoding": encoding}
    return cells


def _read_bytes(path: Path, max_rows: int) -> bytes:
    """Return the decompressed content of the file, or of the only file in a ZIP archive."""
    suffix = path.suffix.lower()
    if suffix == ".zip":
        with zipfile.ZipFile(path) as archive:
            names = [
                name for name in archive.namelist() if name[-1] != "/" and "__MACOSX" not in name
            ]
            if len(names) != 1:
                raise InputError(f"{path} must hold one table, but it holds {names[:5]}.")
            content = archive.read(names[0])
    else:
        content = pyarrow.input_stream(path, COMPRESSION_BY_SUFFIX.get(suffix)).read()
    row_count = content.count(b"\n") - MAX_HEADER_ROW
    check_size(path, row_count, column_count=1, max_rows=max_rows)
    return content


def _decode_text(path: Path, content: bytes, codec: str | None) -> tuple[str, str]:
    """Return the text and its encoding. Valid UTF-8 takes precedence over a declared code page."""
    if codec is None:
        candidates = DEFAULT_ENCODINGS
    elif codec.startswith("utf"):
        candidates = [codec]
    else:
        candidates = ["utf_8", codec]
    # The default threshold is tuned for prose, and would reject a table as noise.
    matches = charset_normalizer.from_bytes(content, cp_isolation=candidates, threshold=3)
    if not matches:
        raise InputError(
            t"{path} is not text in {' or '.join(candidates)}. Specify its encoding with "
            t"{Parameter('encoding')}, or save it again as UTF-8."
        )
    best_match = min(matches, key=lambda match: "utf_8" not in match.could_be_from_charset)
    encoding = "utf_8" if "utf_8" in best_match.could_be_from_charset else best_match.encoding
    return _normalize_quotes(str(best_match).removeprefix("\ufeff")), encoding


def _normalize_quotes(text: str) -> str:
    """Remove a space before each opening quote, and convert backslash escapes to doubled quotes."""
    padded_separator = re.match(r'"[^"]*"([,;]) "', text)
    if padded_separator:
        separator = padded_separator[1]
        text = text.replace(f'{separator} "', f'{separator}"')
    has_escaped_quotes = "\\" in text and re.search(r'\\"([^",;\t|\r\n]|"[,;\t|\r\n])', text)
    # In a file that doubles its quotes, as standard CSV does, a backslash is a literal.
    if has_escaped_quotes and not re.search(r'[^\\,;\t|\r\n]""', text):
        return re.sub(r'\\(["\\])', lambda escape: escape[1].replace('"', '""'), text)
    return text


def _find_header(text: str, required_columns: Sequence[str]) -> _Header:
    """Return the row and separator with the highest `score_header`, among the first rows."""
    candidates = []
    for separator in SEPARATORS:
        stream = io.StringIO(text[:SAMPLE_LENGTH], newline="")
        for row in islice(csv.reader(stream, delimiter=separator), MAX_HEADER_ROW):
            candidates.append(_Header(row, separator, stream.tell()))
    return max(
        candidates,
        key=lambda header: score_header(header.names, required_columns),
        default=_Header(names=[], separator=",", end_offset=0),
    )


def _infer_column_types(text: str, header: _Header) -> dict[str, Any]:
    """Return each column's Arrow type, by its index as a string.

    Low-cardinality columns are dictionary-encoded, which saves memory and time.
    """
    sample = text[header.end_offset : header.end_offset + SAMPLE_LENGTH]
    rows = csv.reader(io.StringIO(sample, newline=""), delimiter=header.separator)
    is_low_cardinality = [len(set(column)) < len(column) / 10 for column in zip_longest(*rows)]
    names = [str(index) for index in range(len(header.names) or 1)]
    column_types = dict.fromkeys(names, pyarrow.large_string())
    for name in compress(names, is_low_cardinality):
        column_types[name] = pyarrow.dictionary(pyarrow.int32(), pyarrow.string())
    return column_types


def _parse_body(
    body: pyarrow.Buffer, separator: str, column_types: dict[str, Any]
) -> tuple[pd.DataFrame, RaggedRows]:
    """Return the rows that have one cell per column, and the ragged rows."""
    ragged_rows: RaggedRows = {}

    def record_ragged_row(row: Any) -> str:
        row_index = (row.number or 0) - 1  # -1 if the row's number is unknown.
        ragged_rows[row_index] = next(csv.reader([row.text], delimiter=separator))
        return "skip"

    parse_options = pyarrow.csv.ParseOptions(
        delimiter=separator,
        newlines_in_values=True,
        ignore_empty_lines=False,
        invalid_row_handler=record_ragged_row,
    )
    convert_options = pyarrow.csv.ConvertOptions(column_types=column_types)
    # The multithreaded reader is faster, but does not report a ragged row's number.
    for use_threads in (True, False):
        read_options = pyarrow.csv.ReadOptions(
            use_threads=use_threads, block_size=BLOCK_SIZE, column_names=list(column_types)
        )
        cells = pyarrow.csv.read_csv(body, read_options, parse_options, convert_options).to_pandas()
        if -1 not in ragged_rows:
            break
        del ragged_rows[-1]
    return cells, ragged_rows


def _check_ragged_rows(path: Path, ragged_rows: RaggedRows, column_count: int) -> None:
    """Reject rows whose cells may be misaligned. Blank rows and blank extra cells are allowed."""
    for row in ragged_rows.values():
        unaligned_cells = row[column_count:] if len(row) > column_count else row
        if "".join(unaligned_cells).strip():
            raise InputError(
                f"In {path} the header has {column_count} cells, but the row that starts "
                f"{[cell[:40] for cell in row[:3]]} has {len(row)}. Correct that row, or remove it "
                "if it is not a customer."
            )


def _insert_ragged_rows(cells: pd.DataFrame, ragged_rows: RaggedRows) -> pd.DataFrame:
    """Insert each ragged row at its index in the file, padded or truncated to the columns."""
    row_indices = list(ragged_rows)
    cells.index = np.delete(np.arange(len(cells) + len(ragged_rows)), row_indices)
    names = list(cells)
    records = [dict(zip(names, row, strict=False)) for row in ragged_rows.values()]
    return pd.concat([cells, pd.DataFrame(records, row_indices)]).sort_index()
