"""Definitions that every reader shares: table sources, read options and header scoring."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

lazy from charset_normalizer.utils import iana_name

from steadylift.errors import InputError, Parameter
from steadylift.io.cells import normalize_name

type Source = Any  # A path, or any library's data frame.
WORKBOOK_SUFFIXES = {".xlsx", ".xlsm", ".xls", ".xlsb", ".ods"}
MAX_HEADER_ROW = 30


@dataclass(frozen=True)
class ReadOptions:
    """The user's declarations about a file's format. The reader infers any that is None."""

    decimal: str | None = None
    encoding: str | None = None
    sheet: str | None = None
    # These two only break ties among sheets that all have the required columns.
    preferred_sheet: str | None = None
    avoided_sheet: str | None = None

    def __post_init__(self) -> None:
        if self.decimal not in {None, ".", ","}:
            raise InputError(
                t"{Parameter('decimal'):name} must be a point or a comma, not {self.decimal!r}."
            )
        self.get_codec()  # Validates `encoding`.

    def get_codec(self) -> str | None:
        """Return the canonical name of `encoding`."""
        if self.encoding is None:
            return None
        try:
            return iana_name(self.encoding.strip().lower().removesuffix("-sig"))
        except ValueError:
            raise InputError(
                t"{Parameter('encoding'):name} must name a text encoding, such as utf-8 or "
                t"windows-1250, not {self.encoding!r}."
            ) from None


def get_path(source: Source) -> Path | None:
    """Return the file that `source` names, or None for a data frame."""
    if not isinstance(source, str | os.PathLike):
        return None
    path, _ = split_source(source)
    return path


def is_workbook(source: Source) -> bool:
    path = get_path(source)
    return path is not None and path.suffix.lower() in WORKBOOK_SUFFIXES


def split_source(source: str | os.PathLike[str]) -> tuple[Path, str | None]:
    """Split `book.xlsx#Sheet` into the workbook and the sheet. Any other path has no sheet."""
    suffix_pattern = "|".join(map(re.escape, WORKBOOK_SUFFIXES))
    match = re.fullmatch(f"(.+(?i:{suffix_pattern}))#(.+)", os.fspath(source))
    if match is None or Path(source).exists():
        return Path(source), None
    return Path(match[1]), match[2]


def score_header(row: list[str], required_columns: Sequence[str]) -> tuple[int, int]:
    """Return a sort key: the counts of required columns and of cells with letters in `row`."""
    matches = set(map(normalize_name, required_columns)) & set(map(normalize_name, row))
    text_cell_count = sum(any(map(str.isalpha, cell)) for cell in row)
    return len(matches), text_cell_count
