"""The stamp on a target list: counts and checksums by which any later edit is detected."""

import re
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, HashArray, IntArray
from steadylift.errors import InputError
from steadylift.hashing import hash_integers

PRICE_COLUMNS = ["customer_cost", "customer_incentive"]
MONEY_COLUMNS = ["score", "customer_value", *PRICE_COLUMNS, "expected_cost"]
MONEY_SIZE_MODULUS = 1000
UNEDITED_LIST_ADVICE = (
    "Keep every row as the plan wrote them, even for customers who were not reached: only then is "
    "the comparison random."
)


@dataclass(frozen=True)
class Block:
    """Rows among which contact was assigned at random: the selected, or the exploration pool."""

    contact_count: int
    control_count: int
    checksum: int  # Of each row's ID, offer and arm, in any order.

    @property
    def row_count(self) -> int:
        return self.contact_count + self.control_count

    @classmethod
    def from_rows(cls, keys: HashArray, offer: IntArray, contact: BoolArray) -> Self:
        marks = hash_integers(2 * offer.astype(np.int64) + ~contact + 1)
        checksum = int(hash_integers(keys ^ marks).sum()) % 10**9
        return cls(int(contact.sum()), int(np.sum(~contact)), checksum)

    def require_equal(self, actual: Block, kind: str) -> None:
        """Raise an `InputError` that says how the `kind` rows differ from those issued."""
        if actual == self:
            return
        extra_count = actual.row_count - self.row_count
        counts = (
            f"Of its {kind} rows, the list had {self.contact_count:,} to contact and "
            f"{self.control_count:,} to leave alone, but the results have "
            f"{actual.contact_count:,} and {actual.control_count:,}."
        )
        if extra_count < 0:
            cause = f"{-extra_count:,} {kind} rows are missing. {counts}"
        elif extra_count > 0:
            cause = f"{extra_count:,} rows have been added. {counts}"
        elif actual.control_count != self.control_count:
            cause = f"Some rows are marked otherwise than they were issued. {counts}"
        else:
            cause = (
                f"The counts are right, but the IDs, offers or marks of some {kind} rows are not "
                "those that were issued. A spreadsheet may have rounded long IDs, or sorted one "
                "column alone."
            )
        raise InputError(f"{cause} {UNEDITED_LIST_ADVICE}")


@dataclass(frozen=True)
class Stamp:
    """Every row that has a probability of contact carries this, as text."""

    plan: str
    customer_count: int
    selected: Block
    selected_money_size: int
    exploration: Block | None = None  # A list of format 2 has none, even if it explored.
    explored_money_size: int = 0

    def __str__(self) -> str:
        """It starts with a letter, so that no spreadsheet takes it for a number or a date."""
        parts = [self.plan, self.customer_count, *astuple(self.selected), self.selected_money_size]
        if self.exploration is not None:
            parts += [*astuple(self.exploration), self.explored_money_size]
        return "p" + "-".join(map(str, parts))

    @classmethod
    def parse(cls, text: str) -> Self:
        match = re.fullmatch(r"p(\w{6})((?:-\d+){5}|(?:-\d+){9})", text.lower())
        if match is None:
            raise InputError(
                f"{text!r} in column 'stamp' is not a list's stamp. {UNEDITED_LIST_ADVICE}"
            )
        numbers = [int(number) for number in match[2].split("-")[1:]]
        has_exploration = len(numbers) > 5
        return cls(
            plan=match[1],
            customer_count=numbers[0],
            selected=Block(*numbers[1:4]),
            selected_money_size=numbers[4],
            exploration=Block(*numbers[5:8]) if has_exploration else None,
            explored_money_size=numbers[8] if has_exploration else 0,
        )


def compute_money_size(rows: pd.DataFrame) -> int:
    """Summarise the size of the columns of money in steps of 1%, which rounding does not change."""
    means = rows[rows.columns.intersection(MONEY_COLUMNS)].abs().mean().fillna(0)
    return round(100 * np.log(means.clip(lower=1e-6)).sum()) % MONEY_SIZE_MODULUS


def require_money_size(rows: pd.DataFrame, expected_size: int) -> None:
    """Raise `InputError` unless the money in `rows` is within one step of `expected_size`."""
    if (compute_money_size(rows) - expected_size + 1) % MONEY_SIZE_MODULUS > 2:
        raise InputError(
            f"Some of the columns {MONEY_COLUMNS} no longer hold the numbers that were issued. A "
            f"spreadsheet may have lost their decimal points. {UNEDITED_LIST_ADVICE}"
        )
