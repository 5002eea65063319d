"""A target list as it was issued: its columns, and the one reader that verifies it."""

import re
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
lazy from scipy.stats import binomtest

from steadylift.arrays import BoolArray, FloatArray, IntArray
from steadylift.campaign.pilot import ROW_COLUMN, TableSchema
from steadylift.campaign.policy import Policy
from steadylift.campaign.stamps import (
    MONEY_COLUMNS,
    PRICE_COLUMNS,
    UNEDITED_LIST_ADVICE,
    Block,
    Stamp,
    require_money_size,
)
from steadylift.errors import InputError
from steadylift.hashing import hash_strings
from steadylift.io.cells import (
    normalize_name,
    parse_booleans,
    parse_numbers,
    to_labels,
    to_text,
    unescape_formulas,
)
from steadylift.io.ids import read_ids, require_unique_ids
from steadylift.io.roles import find_label, read_non_negative_column
from steadylift.io.tables import Table
from steadylift.sampling import draw_uniform
from steadylift.stats.allocation import NO_OFFER
from steadylift.stats.surrogate_tree import get_segment_names

MAX_CUSTOMERS = 50_000_000
# The columns that every list has after the ID, and those that only some have.
COMMON_COLUMNS = ["score", "offer", "selected", "holdout", "contact", "segment"]
OTHER_COLUMNS = [
    "uplift",
    "reason",
    "explore",
    "chance",
    "customer_value",
    *PRICE_COLUMNS,
    "expected_cost",
    "cluster",
    "stamp",
]
FLAG_COLUMNS = ["selected", "holdout", "contact"]
FORMAT_2_COLUMNS = ["stamp", "explore", "chance"]  # A list of format 1 lacks these.
OPTIONAL_COLUMNS = ["score", "expected_cost", *FORMAT_2_COLUMNS]


def get_outcome_column(schema: TableSchema, reserved_names: list[str]) -> str:
    """Return the outcome's name in the results. It has a suffix if it is in `reserved_names`."""
    name = schema.outcome.column
    return f"{name}_outcome" if normalize_name(name) in reserved_names else name


def get_id_column(schema: TableSchema) -> str:
    name = schema.id or ROW_COLUMN
    return f"{name}_id" if name.lower() in [*COMMON_COLUMNS, *OTHER_COLUMNS] else name


def get_campaign_rows(
    policy: Policy, targets: pd.DataFrame, include_controls: bool = False
) -> pd.DataFrame:
    """Return the selected and the explored rows, or all, with the columns of the accounts."""
    rows = targets.iloc[:, 1:]
    if not include_controls:
        rows = rows[rows["selected"].to_numpy(bool) | rows["contact"].to_numpy(bool)]
    return rows[["score", "segment", "offer"]].assign(
        selected=rows["selected"].astype(bool),
        contact=rows["contact"].astype(bool),
        spend=rows.get("expected_cost", get_prices(policy, rows)[0]),
        value=rows.get("customer_value", 1.0),
    )


def get_prices(policy: Policy, rows: pd.DataFrame) -> FloatArray:
    """Return the costs and the incentives of some rows of a list."""
    if policy.economics.price_columns:
        return rows[PRICE_COLUMNS].to_numpy().T
    prices = np.array([policy.economics.costs, policy.economics.incentives])
    return prices[:, rows["offer"].cat.codes]


@dataclass(frozen=True)
class IssuedList:
    """Every row of one or more lists, as it was read back. Each array has an entry for each row."""

    cells: pd.DataFrame
    selected: BoolArray
    contact: BoolArray
    offer: IntArray
    # The index of the row's `Block`, or −1 if it had no probability of contact.
    block: IntArray
    stamps: list[Stamp]
    stamp_index: IntArray

    @property
    def customer_count(self) -> int:
        return sum(stamp.customer_count for stamp in self.stamps) or len(self.cells)


def read_issued_list(
    table: Table, id_column: str, offers: list[str], plan: str | None = None
) -> IssuedList:
    """Read the marks of a list, and verify them against its stamps.

    With `plan`, the list must be that plan's. Otherwise it may be from any plan with these offers,
    or with some of them.
    """
    cells = table.cells
    stamp_index = np.full(len(cells), -1)
    stamps: list[Stamp] = []
    if "stamp" in cells:
        labels = to_labels(cells["stamp"])
        # Programs write the blanks between stamps as NA, NULL or 0.
        blanks = [label for label in labels.cat.categories if not re.search(r"-\d+-", label)]
        labels = labels.cat.remove_categories(blanks)
        stamp_index = labels.cat.codes.to_numpy(np.intp)
        stamps = [Stamp.parse(label) for label in labels.cat.categories]
    # A join brings in other customers with none of the list's marks.
    is_marked = cells[FLAG_COLUMNS].notna().any(axis=1).to_numpy() | (stamp_index >= 0)
    cells = cells[is_marked]
    stamp_index = stamp_index[is_marked]
    selected, contact = _read_flags(cells)
    if "stamp" in cells:
        _check_stamp_positions(selected, stamps, stamp_index)
    if other_plans := [stamp.plan for stamp in stamps if plan not in {None, stamp.plan}]:
        raise InputError(
            f"This list was issued by plan {other_plans[0]}, and not by this one, {plan}. If the "
            "directory was planned again, the earlier plan is beside it."
        )
    offer = np.where(selected | contact, read_offers(cells["offer"], offers), NO_OFFER)
    if (offer[selected | contact] == NO_OFFER).any():
        raise InputError(f"The offers in {table.title} are not among the pilot's, {offers}.")

    block = np.where(selected, 2 * stamp_index.clip(0), 2 * stamp_index + 1)
    issued = IssuedList(cells, selected, contact, offer, block, stamps, stamp_index)
    _verify_checksums(issued, id_column, any_plan=plan is None)
    if not stamps or any(stamp.exploration is None for stamp in stamps):
        return _add_unstamped_exploration(issued, table)
    if count := np.sum(contact & (block < 0)):
        raise InputError(f"{count:,} rows are marked as explored, but have no stamp.")
    return issued


def _read_flags(cells: pd.DataFrame) -> tuple[BoolArray, BoolArray]:
    selected, holdout, contact = (parse_booleans(cells[name]) for name in FLAG_COLUMNS)
    explored = parse_booleans(cells["explore"]) if "explore" in cells else np.zeros_like(contact)
    is_inconsistent = (contact != (selected & ~holdout | explored)) | (selected & explored)
    if is_inconsistent.any():
        raise InputError(
            f"In {is_inconsistent.sum():,} rows `contact` is not `selected` less `holdout`, with "
            f"any marked `explore`. {UNEDITED_LIST_ADVICE}"
        )
    return selected, contact


def _check_stamp_positions(selected: BoolArray, stamps: list[Stamp], stamp_index: IntArray) -> None:
    if count := np.sum(selected & (stamp_index < 0)):
        raise InputError(
            f"{count:,} rows are marked as selected but have no stamp, so they were added to "
            "the list after it was issued. Leave them out, or unmark them."
        )
    is_selected_only = np.array([*(stamp.exploration is None for stamp in stamps), False])
    if count := np.sum(is_selected_only[stamp_index] & ~selected):
        raise InputError(
            f"{count:,} rows of the list are no longer marked as selected. {UNEDITED_LIST_ADVICE}"
        )


def _verify_checksums(issued: IssuedList, id_column: str, any_plan: bool) -> None:
    rows = np.flatnonzero(issued.block >= 0)
    ids, keys = read_ids(unescape_formulas(to_text(issued.cells[id_column].iloc[rows])))
    if id_column != ROW_COLUMN or not issued.stamps:
        require_unique_ids(ids, keys)
    for index, stamp in enumerate(issued.stamps):
        used_offers = np.unique(issued.offer[(issued.stamp_index == index) & (issued.offer >= 0)])
        blocks = {"selected": stamp.selected, "exploration": stamp.exploration}
        for offset, (kind, expected) in enumerate(blocks.items()):
            if expected is None:
                continue
            in_block = issued.block[rows] == 2 * index + offset
            offer = issued.offer[rows][in_block]
            contact = issued.contact[rows][in_block]
            actual = Block.from_rows(keys[in_block], offer, contact)
            if actual != expected and any_plan:  # That plan may have had only the offers it used.
                offer = np.where(offer == NO_OFFER, NO_OFFER, np.searchsorted(used_offers, offer))
                actual = Block.from_rows(keys[in_block], offer, contact)
            expected.require_equal(actual, kind)


def _add_unstamped_exploration(issued: IssuedList, table: Table) -> IssuedList:
    """In format 2, exploration has no checksum. Its `chance` is the exact share explored."""
    cells = issued.cells
    if "explore" not in cells:
        return issued
    if "chance" not in cells:
        raise InputError(f"{table.title} lacks the list's column 'chance'. {UNEDITED_LIST_ADVICE}")
    if len(cells) != issued.customer_count:
        raise InputError(
            f"The list had {issued.customer_count:,} rows, but {table.title} has {len(cells):,}. "
            "Exploration is measured against the rows that were not selected. "
            f"{UNEDITED_LIST_ADVICE}"
        )
    probability = np.where(issued.block < 0, parse_numbers(cells["chance"], table.decimal), 0)
    block = issued.block.copy()
    for share in np.unique(probability[issued.block < 0]):
        pool = (issued.block < 0) & ~(probability != share)
        expected = share * pool.sum()
        if not abs(issued.contact[pool].sum() - expected) < 0.5 + 1e-6 * pool.sum():
            raise InputError(
                f"By its column 'chance', the list explored {expected:,.0f} of {pool.sum():,} "
                f"rows, but {table.title} marks {issued.contact[pool].sum():,}. "
                f"{UNEDITED_LIST_ADVICE}"
            )
        if share > 0:
            block[pool] = block.max() + 1
    return replace(issued, block=block)


def read_offers(values: pd.Series, offers: list[str]) -> IntArray:
    """Return each row's index among the offers, or NO_OFFER for any other label."""
    codes, labels = pd.factorize(values, use_na_sentinel=False)
    texts = unescape_formulas(to_text(pd.Series(labels))).fillna("?")
    indices = [find_label(label, offers) for label in texts]
    return np.array([NO_OFFER if index is None else index for index in indices])[codes]


def list_required_columns(policy: Policy) -> list[str]:
    """Return the columns that a review needs, besides the outcome."""
    names = [get_id_column(policy.schema), "offer", *FLAG_COLUMNS, "segment"]
    if policy.schema.value_column:
        names.append("customer_value")
    if policy.schema.cluster:
        names.append("cluster")
    if policy.forecast and policy.forecast.overall.uses_scores:
        names.append("score")
    if policy.economics.price_columns:
        names += PRICE_COLUMNS
    if policy.economics.spend_varies and not policy.is_format_1:
        names.append("expected_cost")
    return names


def read_targets(policy: Policy, table: Table) -> tuple[pd.DataFrame, int]:
    """Return the rows that had a probability of contact, and the size of the customer table.

    The list must be this plan's. The rows have the types of a new list.
    """
    optional = [name for name in OPTIONAL_COLUMNS if name != get_id_column(policy.schema)]
    if not policy.economics.spend_varies:
        optional.remove("expected_cost")
    if policy.is_format_1 and not table.has_column("stamp"):
        optional = [name for name in optional if name not in FORMAT_2_COLUMNS]
    table = table.select_columns(
        [*list_required_columns(policy), *filter(table.has_column, optional)]
    )
    if "stamp" not in table.cells and not policy.is_format_1:
        raise InputError(
            f"{table.title} lacks the list's column 'stamp', which shows that no row is missing. "
            "Add the outcome to the whole of the targets."
        )
    id_column = get_id_column(policy.schema)
    issued = read_issued_list(table, id_column, policy.schema.offers, policy.name)
    if not issued.selected.any():
        raise InputError(f"Nobody in {table.title} was selected.")

    in_campaign = issued.block >= 0
    rows = issued.cells[in_campaign].assign(
        selected=issued.selected[in_campaign],
        contact=issued.contact[in_campaign],
        offer=pd.Categorical.from_codes(issued.offer[in_campaign], policy.schema.offers),
    )
    rows = _parse_list_columns(policy, rows, table)
    block = issued.block[in_campaign]
    for index, stamp in enumerate(issued.stamps):
        require_money_size(rows[block == 2 * index], stamp.selected_money_size)
        if stamp.exploration is not None:
            explored_rows = rows[(block == 2 * index + 1) & rows["contact"]]
            require_money_size(explored_rows, stamp.explored_money_size)
    if not issued.stamps:
        ids = unescape_formulas(to_text(rows[id_column]))
        _check_unstamped(policy, ids, holdout=~rows["contact"].to_numpy())
    return rows, issued.customer_count


def _parse_list_columns(policy: Policy, rows: pd.DataFrame, table: Table) -> pd.DataFrame:
    names = get_segment_names(policy.rules)
    segment = to_labels(rows["segment"]).cat.rename_categories(str.upper)
    if not segment.isin(names).all():
        raise InputError(f"The segments in {table.title} are not this plan's.")
    parsed = {"segment": segment.array, "score": np.zeros(len(rows))}
    for name in rows.columns.intersection(MONEY_COLUMNS[1:]):
        parsed[name] = read_non_negative_column(rows, name, table.decimal)
    if "score" in list_required_columns(policy) or "stamp" in rows:
        if "score" not in rows:
            raise InputError(f"{table.title} lacks the list's column 'score'.")
        parsed["score"] = parse_numbers(rows["score"], table.decimal)
        if np.isnan(parsed["score"]).any():
            raise InputError(f"Column 'score' is blank in some rows. {UNEDITED_LIST_ADVICE}")
    return rows.assign(**parsed)


def _check_unstamped(policy: Policy, ids: pd.Series, holdout: BoolArray) -> None:
    """A list from 0.1 has no stamp, but its holdout was a hash of the ID alone."""
    share, seed = policy.economics.holdout, policy.economics.seed

    def count_mismatches(ids: pd.Series) -> int:
        drawn = draw_uniform(hash_strings(ids), seed, "holdout") < share
        return int(np.sum(drawn != holdout[: len(ids)]))

    if policy.schema.id:
        # A spreadsheet may have stripped leading zeros.
        width = min(range(25), key=lambda digits: count_mismatches(ids[:1_000].str.zfill(digits)))
        if count := count_mismatches(ids.str.zfill(width)):
            raise InputError(
                f"In {count:,} rows `holdout` is not as it was issued, or the list has lost its "
                f"column 'stamp'. {UNEDITED_LIST_ADVICE}"
            )
    if share and binomtest(int(holdout.sum()), len(holdout), share).pvalue < 1e-4:
        raise InputError(
            f"{holdout.mean():.1%} of the selected are held out, where the plan held out "
            f"{share:.1%}, so rows are missing or marked otherwise. {UNEDITED_LIST_ADVICE}"
        )
