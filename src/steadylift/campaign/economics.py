"""A campaign's prices and constraints, and each customer's value and costs."""

import math
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import Any, Self

import numpy as np
import pandas as pd

from steadylift.arrays import BoolArray, FloatArray, IntArray
from steadylift.campaign.pilot import PilotMetadata, TableSchema
from steadylift.domains import Number, parse_parameter
from steadylift.errors import InputError, Parameter
from steadylift.io.cells import parse_booleans, to_labels
from steadylift.io.roles import find_label, read_non_negative_column
from steadylift.io.tables import Table
from steadylift.learner.terms import EffectModel
from steadylift.settings import PARAMETERS

type Price = float | str  # A number, or the name of a column with one for each customer.
ByOffer = Price | Mapping[str, Price]
ByGroup = float | Mapping[str, float]

MONEY = Number(0, 10**15)
RANGES: dict[str, Number] = {
    "value": Number(0, 10**15, excludes_low=True),
    "cost": MONEY,
    "incentive": MONEY,
    "budget": Number(0, 10**15, excludes_low=True),
    "change_cost": MONEY,
    "max_share": Number(0, 1, excludes_low=True),
    "min_group_share": Number(0, 1),
    "max_group_share": Number(0, 1),
    "holdout": Number(0, 0.9),
    "explore": Number(0, 0.5),
    "size": Number(30, 5_000_000, is_integer=True),
    "seed": PARAMETERS["seed"].metadata["domain"],
    "workers": PARAMETERS["workers"].metadata["domain"],
}
MAX_GROUPS = 100
EVERY_GROUP = ""  # The key of the default share, in a dictionary of shares by group.
MISSING_GROUP_LABEL = "(blank)"


@dataclass(frozen=True)
class Economics:
    """A campaign's prices and constraints. The field names are keys in `policy.json`."""

    value: float  # Multiplies each customer's own value, where a column gives one.
    costs: list[Price]  # For each offer.
    incentives: list[Price]  # Paid to each contacted customer whose outcome is good.
    max_share: float
    budget: float | None
    change_cost: float
    holdout: float
    seed: int
    explore: float = 0.0
    # Bounds on the share of each group that is targeted, by the group's label.
    min_group_share: dict[str, float] = field(default_factory=dict)
    max_group_share: dict[str, float] = field(default_factory=dict)

    def with_prices(
        self, cost: ByOffer, incentive: ByOffer, metadata: PilotMetadata, file: Table
    ) -> Self:
        """Return a copy with a cost and an incentive for each offer that the pilot has."""
        costs = _parse_offer_prices("cost", cost, metadata, file)
        incentives = _parse_offer_prices("incentive", incentive, metadata, file, is_optional=True)
        outcome = metadata.schema.outcome
        if any(incentives) and outcome.is_continuous:
            raise InputError(
                t"An incentive is paid on success, so it needs a yes/no outcome, but "
                t"{outcome.column!r} is continuous. Omit {Parameter('incentive'):name}."
            )
        return replace(self, costs=costs, incentives=incentives)

    @property
    def price_columns(self) -> list[str]:
        prices = [*self.costs, *self.incentives]
        return list(dict.fromkeys(price for price in prices if isinstance(price, str)))

    @property
    def spend_varies(self) -> bool:
        return any(self.incentives) or bool(self.price_columns)

    @property
    def limits_groups(self) -> bool:
        return bool(self.min_group_share or self.max_group_share)

    def compute_gain(
        self, accounts: CustomerEconomics, effect: FloatArray, success_probability: FloatArray
    ) -> FloatArray:
        """Return value × effect − cost − incentive × success probability, for each offer.

        The incentive is also paid to customers who would have succeeded without the offer.
        """
        revenue = self.value * accounts.value[:, None] * effect
        return revenue - accounts.compute_spend(success_probability)

    def scale_budget(self, share: float) -> float:
        """Return the budget for a `share` of the customers, or infinity if there is no budget."""
        return math.inf if self.budget is None else self.budget * share


@dataclass(frozen=True)
class CustomerEconomics:
    """Arrays with a row for each customer. `cost` and `incentive` have a column for each offer."""

    value: FloatArray  # All ones, if there is no value column.
    cost: FloatArray
    incentive: FloatArray
    eligible: BoolArray
    group: pd.Categorical | None = None

    @classmethod
    def read(cls, file: Table, schema: TableSchema, economics: Economics) -> Self:
        """Parse the columns from `file`. If it has no eligibility column, every row is eligible."""
        eligible = np.ones(len(file.cells), bool)
        if schema.eligible and file.has_column(schema.eligible):
            eligible = parse_booleans(file.cells[file.find_column(schema.eligible)])
        group = None
        if schema.group:
            group = _read_groups(file.cells[file.find_column(schema.group)])
        return cls(
            value=_read_prices(file, [schema.value_column or 1.0])[:, 0],
            cost=_read_prices(file, economics.costs),
            incentive=_read_prices(file, economics.incentives),
            eligible=eligible,
            group=group,
        )

    @classmethod
    def concatenate(cls, parts: Sequence[CustomerEconomics]) -> Self:
        groups = [part.group for part in parts if part.group is not None]
        return cls(
            value=np.concatenate([part.value for part in parts]),
            cost=np.concatenate([part.cost for part in parts]),
            incentive=np.concatenate([part.incentive for part in parts]),
            eligible=np.concatenate([part.eligible for part in parts]),
            group=pd.api.types.union_categoricals(groups) if groups else None,
        )

    def take(self, rows: IntArray | slice) -> CustomerEconomics:
        return CustomerEconomics(
            value=self.value[rows],
            cost=self.cost[rows],
            incentive=self.incentive[rows],
            eligible=self.eligible[rows],
            group=None if self.group is None else self.group[rows],
        )

    def get_columns(self, schema: TableSchema, economics: Economics) -> dict[str, pd.Series]:
        """Return each column of values, costs or incentives, by its name in the file."""
        prices = [schema.value_column, *economics.costs, *economics.incentives]
        amounts = [self.value, *self.cost.T, *self.incentive.T]
        return {
            name: pd.Series(column, copy=False)
            for name, column in zip(prices, amounts, strict=True)
            if isinstance(name, str)
        }

    def replace_column(
        self, name: str, values: pd.Series, schema: TableSchema, economics: Economics
    ) -> Self:
        """Return a copy with `values` in every array that was read from the column `name`."""
        amounts = values.to_numpy()
        is_cost = [price == name for price in economics.costs]
        is_incentive = [price == name for price in economics.incentives]
        return replace(
            self,
            value=amounts if name == schema.value_column else self.value,
            cost=np.where(is_cost, amounts[:, None], self.cost),
            incentive=np.where(is_incentive, amounts[:, None], self.incentive),
        )

    def compute_spend(self, success_probability: FloatArray) -> FloatArray:
        """Return the expected spend on each customer under each offer."""
        return self.cost + self.incentive * success_probability


def predict_offers(
    models: list[EffectModel], features: pd.DataFrame
) -> tuple[FloatArray, FloatArray]:
    """Return the CATE and the expected treated outcome, each of shape (n_customers, n_offers)."""
    predictions = np.array([model.predict(features) for model in models])
    effect, treated_outcome = predictions.transpose(1, 2, 0)
    return effect, treated_outcome


def compute_gain_and_spend(
    economics: Economics,
    accounts: CustomerEconomics,
    effect: FloatArray,
    treated_outcome: FloatArray,
) -> tuple[FloatArray, FloatArray]:
    """Return the expected profit and spend for each customer and offer."""
    success_probability = treated_outcome.clip(0, 1)
    gain = economics.compute_gain(accounts, effect, success_probability)
    return gain, accounts.compute_spend(success_probability)


def parse_number(name: str, argument: object) -> Any:
    """Validate `argument` against the range of the parameter `name`."""
    return parse_parameter(name, RANGES[name], argument)


def parse_price(name: str, price: Price, file: Table | None = None) -> Price:
    """Return a validated number, or a column name if `price` is non-numeric text."""
    if isinstance(price, str):
        with suppress(ValueError):
            price = float(price)
    if not isinstance(price, str):
        return parse_number(name, price)
    if file is None:
        return price
    try:
        return file.find_column(price)
    except InputError as error:
        raise InputError(t"{name} must be {RANGES[name]}, or a column. {error}") from None


def parse_group_shares(name: str, shares: ByGroup | None) -> dict[str, float]:
    """Return the shares by group label. A single number is stored under `EVERY_GROUP`."""
    if shares is None:
        return {}
    share_by_label = shares if isinstance(shares, Mapping) else {EVERY_GROUP: shares}
    return {str(label): parse_number(name, share) for label, share in share_by_label.items()}


def _parse_offer_prices(
    name: str, prices: ByOffer, metadata: PilotMetadata, file: Table, is_optional: bool = False
) -> list[Price]:
    """Return a price for each offer. If `is_optional`, an offer that `prices` omits gets 0."""
    offers = metadata.schema.offers
    if not isinstance(prices, Mapping):
        return [parse_price(name, prices, file)] * len(offers)
    dropped_offers = list(metadata.arms_set_aside)
    price_by_index: dict[int, Price] = {}
    for label, price in prices.items():
        if dropped_offers and find_label(label, dropped_offers) is not None:
            continue
        index = find_label(label, offers)
        if index is None or index in price_by_index:
            raise InputError(
                t"{Parameter(name):name} has an unknown or repeated offer, {label!r}. Give one for "
                t"each of {offers}."
            )
        price_by_index[index] = parse_price(name, price, file)
    missing_offers = [offer for index, offer in enumerate(offers) if index not in price_by_index]
    if missing_offers and not is_optional:
        raise InputError(f"No {name} is given for {missing_offers}.")
    return [price_by_index.get(index, 0.0) for index in range(len(offers))]


def _read_prices(file: Table, prices: list[Price]) -> FloatArray:
    """Return a read-only array of shape (n_rows, n_prices). Constants are broadcast, not copied."""
    columns = [
        read_non_negative_column(file.cells, file.find_column(price), file.decimal)
        if isinstance(price, str)
        else [price]
        for price in prices
    ]
    stacked = np.column_stack(np.broadcast_arrays(*columns))
    return np.broadcast_to(stacked, (len(file.cells), len(prices)))


def _read_groups(values: pd.Series) -> pd.Categorical:
    groups = to_labels(values).array
    if len(groups.categories) > MAX_GROUPS:
        raise InputError(
            t"Column {values.name!r} has {len(groups.categories):,} different values, and "
            t"{Parameter('group'):name} takes up to {MAX_GROUPS}."
        )
    if groups.isna().any():
        categories = groups.categories.union([MISSING_GROUP_LABEL])
        groups = groups.set_categories(categories).fillna(MISSING_GROUP_LABEL)
    return groups
