"""The domains of parameters: the values that each accepts, and how they are parsed.

The command line and papermill pass strings, so each domain parses strings as well as Python values.
A domain's `parse` raises `ValueError` or `TypeError`, and its `__str__` describes the valid values.
"""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from os import PathLike
from typing import Any

from steadylift.errors import InputError, Parameter

MAX_LIST_LENGTH = 100
TRUE_STRINGS = ("true", "yes", "on", "1")
FALSE_STRINGS = ("false", "no", "off", "0")


@dataclass(frozen=True)
class Number:
    """A number from `low` to `high`, inclusive."""

    low: float
    high: float
    is_integer: bool = False
    excludes_low: bool = False  # Whether `low` itself is excluded.

    def parse(self, raw_value: Any) -> float:
        number = float(str(raw_value))  # Converting through str rejects True and False.
        satisfies_low = number > self.low if self.excludes_low else number >= self.low
        if not (satisfies_low and number <= self.high):
            raise ValueError(raw_value)
        if not self.is_integer:
            return number
        if not number.is_integer():
            raise ValueError(raw_value)
        return int(number)

    def __str__(self) -> str:
        noun = "a whole number" if self.is_integer else "a number"
        lower_bound = f"above {self.low:,} and up" if self.excludes_low else f"from {self.low:,}"
        return f"{noun} {lower_bound} to {self.high:,}"


@dataclass(frozen=True)
class NumberList:
    """Numbers that are not all zero. Without a fixed `length`, they are sorted and deduplicated."""

    item_domain: Number
    length: int | None = None

    def parse(self, raw_value: Any) -> tuple[float, ...]:
        if isinstance(raw_value, str):
            items: Iterable[Any] = raw_value.strip(" []()").replace(",", " ").split()
        elif isinstance(raw_value, Iterable):
            items = raw_value
        else:
            items = [raw_value]
        numbers = [self.item_domain.parse(item) for item in items]
        if not any(numbers) or len(numbers) > MAX_LIST_LENGTH:
            raise ValueError(raw_value)
        if self.length is None:
            return tuple(sorted(set(numbers)))
        if len(numbers) != self.length:
            raise ValueError(raw_value)
        return tuple(numbers)

    def __str__(self) -> str:
        length = self.length or f"1 to {MAX_LIST_LENGTH}"
        description = f"a list of {length} values, each {self.item_domain}"
        return description if self.item_domain.excludes_low else f"{description}, not all 0"


@dataclass(frozen=True)
class Choice:
    """One of the lower-case strings in `options`. Parsing ignores case and separators."""

    options: tuple[str, ...]

    def parse(self, raw_value: Any) -> str:
        index = self.options.index(re.sub("[ -]", "_", str(raw_value).strip().lower()))
        return self.options[index]

    def __str__(self) -> str:
        return f"one of {', '.join(self.options)}"


@dataclass(frozen=True)
class Boolean:
    """A bool, or one of `TRUE_STRINGS` and `FALSE_STRINGS`."""

    def parse(self, raw_value: Any) -> bool:
        return Choice(TRUE_STRINGS + FALSE_STRINGS).parse(raw_value) in TRUE_STRINGS

    def __str__(self) -> str:
        return "true or false"


@dataclass(frozen=True)
class Text:
    """A string, which papermill may have converted to a number. An empty string means unset."""

    description: str

    def parse(self, raw_value: Any) -> str:
        if raw_value is None:
            return ""
        if not isinstance(raw_value, str | int | float | PathLike):
            raise TypeError(raw_value)
        return str(raw_value).strip()

    def __str__(self) -> str:
        return self.description


COLUMN = Text("a column's name")
LABEL = Text("a label in the file")


@dataclass(frozen=True)
class ColumnList:
    """One column name or several. Empty names are dropped."""

    def parse(self, raw_value: Any) -> tuple[str, ...]:
        items = raw_value if isinstance(raw_value, list | tuple) else [raw_value]
        names = [COLUMN.parse(item) for item in items]
        return tuple(name for name in names if name)

    def __str__(self) -> str:
        return "columns' names, separated by commas"


type Domain = Number | NumberList | Choice | Boolean | Text | ColumnList


def parse_parameter(name: str, domain: Domain, raw_value: Any) -> Any:
    """Parse `raw_value`, or raise an `InputError` that names the parameter and its domain."""
    try:
        return domain.parse(raw_value)
    except TypeError, ValueError:
        raise InputError(t"{Parameter(name):name} must be {domain}, not {raw_value!r}.") from None
