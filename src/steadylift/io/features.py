"""The feature schema: inferred from a pilot's columns, and applied to any later table."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from unicodedata import normalize

import numpy as np
import pandas as pd

from steadylift.arrays import FloatArray, IntArray
from steadylift.errors import InputError, Parameter
from steadylift.io.cells import (
    DATE_SAMPLE_SIZE,
    FALSE_LABELS,
    MAX_LEVELS,
    TRUE_LABELS,
    has_leading_zeros,
    has_name_token,
    is_boolean_column,
    is_date_column,
    is_digit_column,
    is_numeric_column,
    normalize_name,
    parse_numbers,
    to_labels,
    to_text,
)

MIN_LEVEL_SIZE = 5
OTHER_LEVEL = "(other)"
NO_FEATURE = "(no feature)"

# These match one word of a column name.
ID_TOKEN_PATTERN = "(customer|cust|user|client|account|row)?(id|uuid|guid)"
SERIAL_NUMBER_TOKEN_PATTERN = "no|number|key|index|unnamed"
# This matches a whole name.
CUSTOMER_ID_NAME_PATTERN = (
    r"(?i)(customer|cust|user|client|account|member|subscriber)?[\W_]?(id|uuid|guid)"
)
# These match a whole name after `normalize_name`.
CODE_NAME_PATTERN = (
    r"(\w+_)?((zip|post|postal|pin|area)_?code|zip|plz|postleitzahl|postnummer|cep|cp|id)"
)
DATE_NAME_PATTERN = r"(date|datum|fecha)(_\w+)?|\w+(?<!_to)_(date|datum)"
# A spreadsheet stores a date as the number of days since 1900.
SERIAL_DATE_PATTERN = r"[2-5]\d{4}([.,]\d+)?"


@dataclass(frozen=True)
class Feature:
    """The name, type and levels of one feature column. The fields are stored in a saved plan."""

    name: str
    kind: str  # "number", "flag" or "text"
    levels: Sequence[str] = ()

    @property
    def is_code(self) -> bool:
        """Whether the levels are digits, such as postcodes, and distinct without leading zeros."""
        unpadded_levels = {level.lstrip("0") for level in self.levels}
        return "".join(self.levels).isdigit() and len(unpadded_levels) == len(self.levels)

    def read(self, values: pd.Series, decimal: str | None) -> pd.Series:
        """Parse `values` as floats or as a categorical. An unknown level is `OTHER_LEVEL`."""
        if self.kind == "number":
            return pd.Series(parse_numbers(values, decimal))
        labels = to_labels(values)
        observed = labels.cat.categories
        if self.kind == "flag":
            levels = ["No", "Yes"]
            conditions = [observed.isin(TRUE_LABELS), observed.isin(FALSE_LABELS)]
            level_codes = np.select(conditions, [1, 0], default=-1)
        else:
            levels = [*self.levels, OTHER_LEVEL]
            level_codes = self._encode_labels(observed)
        codes = np.r_[level_codes, -1][labels.cat.codes]
        return pd.Series(pd.Categorical.from_codes(codes, levels))

    def _encode_labels(self, labels: Sequence[str]) -> IntArray:
        """Return each label's index in `levels`, or `len(levels)` for an unknown label."""
        # The levels of a saved plan may be in any Unicode normal form.
        code_by_level = {normalize("NFC", level): code for code, level in enumerate(self.levels)}
        # A column of digits gains ".0" when a program stores it as floating point.
        labels = [
            label if label in code_by_level else re.sub(r"^(\d+)\.0$", r"\1", label)
            for label in labels
        ]
        if self.is_code:
            code_by_level = {level.lstrip("0"): code for level, code in code_by_level.items()}
            labels = [label.lstrip("0") for label in labels]
        return np.array([code_by_level.get(label, len(self.levels)) for label in labels], dtype=int)


def infer_features(
    table: pd.DataFrame, decimal: str | None
) -> tuple[list[Feature], dict[str, str]]:
    """Return the features, and the reason for excluding each other column, by its name."""
    features = []
    exclusion_reasons = {}
    for name, values in table.items():
        feature_or_reason = _infer_feature(name, values, decimal)
        if isinstance(feature_or_reason, Feature):
            features.append(feature_or_reason)
        else:
            exclusion_reasons[name] = feature_or_reason
    return features, exclusion_reasons


def read_features(
    features: Sequence[Feature], table: pd.DataFrame, decimal: str | None
) -> pd.DataFrame:
    """Parse each feature's column. Without features, return one constant column."""
    if not features:
        return pd.DataFrame({NO_FEATURE: np.zeros(len(table))})
    # Callers have checked that only the strata column can be absent.
    missing_column = pd.Series(np.nan, table.index)
    return pd.DataFrame(
        {
            feature.name: feature.read(table.get(feature.name, missing_column), decimal)
            for feature in features
        }
    )


def find_id_column(table: pd.DataFrame) -> str | None:
    """Return the column that is named like a customer ID, even if a join duplicated its values."""
    distinct_counts = {
        name: values.nunique()
        for name, values in table.items()
        if has_name_token(name, ID_TOKEN_PATTERN)
    }
    unique_columns = [name for name, count in distinct_counts.items() if count == len(table)]
    if len(unique_columns) > 1:
        raise InputError(
            t"Say which of {unique_columns} is the customer's ID, with {Parameter('id')}."
        )
    candidates = [
        name
        for name, count in distinct_counts.items()
        if re.fullmatch(CUSTOMER_ID_NAME_PATTERN, name) and count > MAX_LEVELS
    ]
    if not candidates:
        candidates = [name for name, count in distinct_counts.items() if count > len(table) / 2]
    return max(candidates, key=distinct_counts.__getitem__, default=None)


def _infer_feature(name: str, values: pd.Series, decimal: str | None) -> Feature | str:
    """Return the column's feature, or the reason for excluding it, which reports print."""
    distinct = values.drop_duplicates().dropna()
    if len(distinct) + values.hasnans < 2:
        return "it never varies"
    if _is_named_id(name, values):
        return "it looks like an ID"
    if _has_dates(name, distinct):
        return "it holds dates; give days before the campaign as a number instead"

    is_low_cardinality = len(distinct) <= MAX_LEVELS
    if is_low_cardinality and is_boolean_column(to_labels(distinct)):
        return Feature(name, "flag")
    if is_numeric_column(distinct) and not _is_code(name, distinct):
        if _is_serial_number(name, parse_numbers(values, decimal), len(distinct)):
            return "it looks like an ID"
        return Feature(name, "number")

    counts = to_labels(values).value_counts(sort=False).sort_values(ascending=False, kind="stable")
    if not is_low_cardinality and len(counts) > counts.sum() / 2:
        return "nearly every value differs, as in an ID, a name or free text"
    frequent_levels = counts[counts >= MIN_LEVEL_SIZE].head(MAX_LEVELS).index
    return Feature(name, "text", sorted(set(frequent_levels) - {OTHER_LEVEL}))


def _is_named_id(name: str, values: pd.Series) -> bool:
    """Test for an ID's name and high cardinality: `store_id` with 12 values is categorical."""
    return has_name_token(name, ID_TOKEN_PATTERN) and values.nunique() > len(values) / 2


def _is_serial_number(name: str, numbers: FloatArray, distinct_count: int) -> bool:
    """Test for over 200 unique integers that fill a narrow range or are named like a key."""
    if not (distinct_count == len(numbers) > 200 and (numbers % 1 == 0).all()):
        return False
    is_dense = bool(np.ptp(numbers) < 3 * len(numbers))
    return is_dense or has_name_token(name, SERIAL_NUMBER_TOKEN_PATTERN)


def _has_dates(name: str, values: pd.Series) -> bool:
    """Test for dates in any format, or for spreadsheet serial dates in a column named as a date."""
    if is_date_column(values):
        return True
    if not re.fullmatch(DATE_NAME_PATTERN, normalize_name(name)):
        return False
    sample = to_text(values.dropna().head(DATE_SAMPLE_SIZE))
    return bool(sample.str.fullmatch(SERIAL_DATE_PATTERN).all())


def _is_code(name: str, distinct: pd.Series) -> bool:
    """Test for digits that are nominal, such as postcodes, and not a quantity."""
    if has_leading_zeros(distinct):
        return True
    if len(distinct) <= MAX_LEVELS and is_digit_column(distinct):
        spellings = to_text(distinct).drop_duplicates()
        if not spellings.str.lstrip("0").is_unique:  # Such as 01 beside 1.
            return True
    return bool(re.fullmatch(CODE_NAME_PATTERN, normalize_name(name))) and is_digit_column(distinct)
