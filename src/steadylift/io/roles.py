"""Parsers for the columns that have a role: the treatment, the outcome and the customer value."""

import re
from dataclasses import dataclass
from typing import Self
from unicodedata import normalize

import numpy as np
import pandas as pd

from steadylift.arrays import FloatArray, IntArray
from steadylift.errors import InputError, Parameter
from steadylift.io.cells import (
    BOOLEAN_LABELS,
    FALSE_LABELS,
    TRUE_LABELS,
    is_boolean_column,
    is_numeric_text,
    normalize_name,
    parse_numbers,
    require_non_null,
    to_labels,
    to_text,
)

MAX_OFFERS = 10
SAMPLE_SIZE = 1_000
BOOLEAN_LEVELS = ["no", "yes"]
DIRECTIONS = ["high", "low"]

# In a column with this whole name, 1 or yes means treated. Any other name requires `control`.
TREATMENT_NAME_PATTERN = (
    r"((is|was|got|received)_)?"
    r"(t|w|treat|treated|treatment|arm|group|variant|offer|offered|contact|contacted|call|called"
    r"|e?mail|e?mailed|promo|promotion|exposed)"
    r"(_(flag|group|arm))?"
)
# In a column with this whole name, 1, yes or a high value is good. Any other requires `good`.
GOOD_OUTCOME_NAME_PATTERN = (
    r"stayed|retained|retention|renewed|renewal|bought|purchased?|converted|conversion|responded"
    r"|response|visit|visited|success|spend|revenue|sales|profit|margin"
)


def read_arms(values: pd.Series, control: object | None) -> tuple[IntArray, list[str]]:
    """Return each row's arm index, with the control as 0, and the arms' names as in the file."""
    labels = _read_labels(values)
    levels = list(labels.cat.categories)
    if not 2 <= len(levels) <= MAX_OFFERS + 1:
        raise InputError(
            f"Column {values.name!r} has {len(levels):,} different values. A pilot needs a "
            f"control and from 1 to {MAX_OFFERS} offers."
        )
    names = [_find_modal_spelling(values[(labels == level).to_numpy()]) for level in levels]
    control_index = _find_control_index(control, levels, names, values.name)
    offer_indices = [index for index in range(len(levels)) if index != control_index]
    order = [control_index, *offer_indices]
    return np.argsort(order)[labels.cat.codes], [names[index] for index in order]


def _find_modal_spelling(values: pd.Series) -> str:
    spelling = to_text(values.head(SAMPLE_SIZE)).mode()[0]
    return spelling.removesuffix(".0") if spelling in {"0.0", "1.0"} else spelling


def _find_control_index(
    control: object | None, levels: list[str], names: list[str], column: object
) -> int:
    if control is not None:
        return _require_label(control, levels, names=names, parameter="control", column=column)
    if "control" in levels:
        return levels.index("control")
    if levels == BOOLEAN_LEVELS and re.fullmatch(TREATMENT_NAME_PATTERN, normalize_name(column)):
        return 0
    raise InputError(
        t"Say which of {names} in {column!r} is the control, with {Parameter('control')}."
    )


@dataclass(frozen=True)
class Outcome:
    """The outcome column, and the encoding in which a higher value is better.

    The fields are stored in a saved plan.
    """

    column: str
    good: str  # A label of a binary outcome, or "high" or "low" for a continuous outcome.
    bad: str | None  # None for a continuous outcome.

    @property
    def is_continuous(self) -> bool:
        return self.bad is None

    @classmethod
    def infer(cls, values: pd.Series, good: object | None) -> Self:
        """Infer whether the outcome is binary or continuous, and resolve `good` or its default."""
        column = str(values.name)
        levels = list(_read_labels(values).cat.categories)
        if len(levels) < 2:
            raise InputError(f"Column {column!r} never varies, so there is nothing to learn.")
        is_continuous = _is_continuous_outcome(column, levels, good)

        is_ordered = is_continuous or levels == BOOLEAN_LEVELS
        has_default = is_ordered and re.fullmatch(GOOD_OUTCOME_NAME_PATTERN, normalize_name(column))
        if good is None and not has_default:
            choices = DIRECTIONS if is_continuous else sorted(to_text(values).unique())[:4]
            raise InputError(
                t"Say which value of {column!r} is the good one ({' or '.join(choices)}), with "
                t"{Parameter('good')}."
            )

        if is_continuous:
            index = _require_label(
                good or "high", DIRECTIONS, names=DIRECTIONS, parameter="good", column=column
            )
            return cls(column, good=DIRECTIONS[index], bad=None)
        if good is None:
            return cls(column, good="yes", bad="no")
        index = _require_label(good, levels, names=levels, parameter="good", column=column)
        return cls(column, good=levels[index], bad=levels[1 - index])

    def read(self, values: pd.Series, decimal: str | None) -> FloatArray:
        """Encode a binary outcome as 1 if good, and negate a continuous one if low is good."""
        if self.is_continuous:
            numbers = parse_numbers(require_non_null(values), decimal)
            require_non_null(pd.Series(numbers, name=values.name))  # Markers such as "n/a".
            return numbers if self.good == "high" else -numbers
        labels = _read_labels(values)
        # The labels of a saved plan may be in any Unicode normal form.
        good_label = normalize("NFC", str(self.good))
        bad_label = normalize("NFC", str(self.bad))
        unknown_labels = sorted(set(labels.cat.categories) - {good_label, bad_label})
        if unknown_labels:
            raise InputError(
                f"Column {values.name!r} must hold {self.good} or {self.bad}, not "
                f"{unknown_labels[:3]}."
            )
        return (labels == good_label).to_numpy(dtype=float)

    def restore_sign(self, mean: float) -> float:
        """Invert the negation that `read` applies to a continuous outcome if low is good."""
        return -mean if self.is_continuous and self.good == "low" else mean

    def __str__(self) -> str:
        if self.is_continuous:
            return f"{self.good}er {self.column}"
        return f"{self.column} = {self.good}"


def _is_continuous_outcome(column: str, levels: list[str], good: object | None) -> bool:
    """Test for a continuous outcome. Raise InputError if it is not binary either."""
    if not is_numeric_text(pd.Series(levels[:SAMPLE_SIZE])).all():
        if len(levels) > 2:
            non_numeric = [
                level for level in levels if not is_numeric_text(pd.Series([level])).all()
            ]
            raise InputError(
                f"Column {column!r} must hold two labels or only numbers, but it has "
                f"{non_numeric[:6]}."
            )
        return False
    if len(levels) > 2 or str(good).lower() in DIRECTIONS:
        return True
    return good is None and levels[0] == "0"  # The two values are 0 and a fixed price.


def read_non_negative_column(
    table: pd.DataFrame, column: str | None, decimal: str | None
) -> FloatArray:
    """Return the non-negative numbers in `column`, or ones if `column` is None."""
    if column is None:
        return np.ones(len(table))
    values = pd.Series(parse_numbers(table[column], decimal), name=column)
    numbers = require_non_null(values).to_numpy()
    if (numbers < 0).any():
        raise InputError(f"Column {column!r} holds a negative value, {numbers.min():g}.")
    return numbers


def find_label(value: object, labels: list[str]) -> int | None:
    """Return the index of `value` in `labels`, ignoring case and the spelling of a boolean."""
    query = to_labels(pd.Series([value]))[0]
    normalized_labels = list(to_labels(pd.Series(labels)))
    # An exact match takes precedence over a boolean synonym.
    synonym_groups = [group for group in (TRUE_LABELS, FALSE_LABELS) if query in group]
    for spellings in [(query,), *synonym_groups]:
        for index, label in enumerate(normalized_labels):
            if label in spellings:
                return index
    return None


def _require_label(
    value: object, levels: list[str], *, names: list[str], parameter: str, column: object
) -> int:
    """Return the index of `value` in `levels`, or raise an InputError that lists `names`."""
    index = find_label(value, levels)
    if index is None:
        raise InputError(
            t"{Parameter(parameter):name} is {value!r}, but for {column!r} it must be one of "
            t"{names}."
        )
    return index


def _read_labels(values: pd.Series) -> pd.Series:
    """Return non-null labels. In a boolean column, every spelling becomes "yes" or "no"."""
    labels = to_labels(require_non_null(values))
    if is_boolean_column(labels) and labels.isin(BOOLEAN_LABELS).all():
        return to_labels(labels.isin(TRUE_LABELS).map({True: "yes", False: "no"}))
    return labels
