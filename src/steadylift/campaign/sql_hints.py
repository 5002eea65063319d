"""What a customer file shows about how a database could misread it."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np
import pandas as pd

from steadylift.io.cells import (
    is_missing_marker,
    parse_numbers,
    to_text,
)
from steadylift.io.features import Feature
from steadylift.io.tables import Table
from steadylift.stats.surrogate_tree import Node

# These can be removed from a number whose decimal mark is a point.
REMOVABLE_SYMBOLS = set(",$€£%()")


@dataclass(frozen=True)
class NumberRange:
    """The magnitudes that a column's nonzero values have when it is read correctly."""

    low: float
    high: float
    is_integer: bool


@dataclass(frozen=True)
class ImportHints:
    """What the customers' file shows about how a database could misread it."""

    number_ranges: Mapping[str, NumberRange] = field(default_factory=dict)
    symbols: Mapping[str, str] = field(default_factory=dict)  # Such as $ and a grouping comma.
    exact_ids: bool = False  # Some IDs differ only in leading or trailing zeros.


def find_import_hints(
    table: Table, root: Node, features: Sequence[Feature], id: str | None
) -> ImportHints:
    """Find columns that a database would import as other numbers: durations, or 1.856 for 1856."""
    ranges = {}
    symbols = {}
    for feature in features:
        if feature.kind != "number" or feature.name not in root.get_used_features():
            continue
        values = table.cells[feature.name]
        if values.dtype.kind == "m" or (values.dtype.kind == "O" and table.decimal != "."):
            magnitudes = np.abs(parse_numbers(values.drop_duplicates(), table.decimal))
            magnitudes = magnitudes[magnitudes > 0]
            if len(magnitudes):
                ranges[feature.name] = NumberRange(
                    low=magnitudes.min() / 10,
                    high=magnitudes.max() * 10,
                    is_integer=bool(np.all(magnitudes % 1 == 0)),
                )
        elif values.dtype.kind == "O":
            symbols[feature.name] = _find_removable_symbols(values)
    exact_ids = False
    if id is not None and table.cells[id].dtype.kind == "O":
        ids = to_text(table.cells[id])
        has_point = ids.str.contains(".", regex=False)
        if has_point.any() or ids.str.len().nunique() > 1:
            exact_ids = not normalize_ids(ids).is_unique
    return ImportHints(ranges, symbols, exact_ids)


def _find_removable_symbols(values: pd.Series) -> str:
    text = to_text(values.drop_duplicates()).dropna()
    non_numeric = text[~is_missing_marker(text)].str.replace(r"[-+.\deE]", "", regex=True)
    return "".join(sorted(set("".join(non_numeric.unique())) & REMOVABLE_SYMBOLS))


def normalize_ids(ids: pd.Series) -> pd.Series:
    """Normalise IDs as the query does, so that 007, 7 and 7.00 are equal."""
    has_point = ids.str.contains(".", regex=False)
    return ids.str.rstrip("0").where(has_point, ids + ".").str.lstrip("0")
