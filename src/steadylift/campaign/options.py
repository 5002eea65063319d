"""The options of `design`, `plan`, `score` and `review`. Each is declared once, here.

Validation, the Python signatures, the command line and the command that a report prints are all
generated from these models. The module is quick to import, so that `--help` is.
"""

from collections.abc import Callable, Collection, Mapping
from dataclasses import dataclass
from typing import Annotated, Any, Literal, Self

from pydantic import (
    BaseModel,
    ConfigDict,
    Field,
    PlainValidator,
    ValidationError,
    ValidationInfo,
    model_validator,
)
lazy import numpy as np
lazy import pandas as pd

from steadylift.errors import InputError, Parameter, make_unknown_name_error
lazy from steadylift.campaign.economics import parse_group_shares, parse_number, parse_price


@dataclass(frozen=True)
class OptionType:
    """How an option is documented, and how it is written on the command line."""

    description: str  # Its type, as a NumPy docstring gives it.
    metavar: str
    form: Literal["single", "repeated", "labelled", "pairs", "flag"] = "single"
    is_table: bool = False


def _validate_with(parse: Callable[[str, Any], Any], allow_none: bool = False) -> PlainValidator:
    def validate(value: Any, info: ValidationInfo) -> Any:
        return None if value is None and allow_none else parse(str(info.field_name), value)

    return PlainValidator(validate)


def _make_type_error(name: str, expected: str, value: object) -> InputError:
    actual = repr(value) if np.isscalar(value) else f"a {type(value).__name__}"
    return InputError(t"{Parameter(name):name} must be {expected}, not {actual}.")


def _parse_column(name: str, value: object) -> str:
    if not isinstance(value, str | int) or isinstance(value, bool):
        raise _make_type_error(name, "a column's name", value)
    return str(value)


def _parse_columns(name: str, value: object) -> tuple[str, ...]:
    if isinstance(value, str):
        return (value,)
    if not isinstance(value, Collection) or isinstance(value, pd.Series | pd.DataFrame):
        raise _make_type_error(name, "a list of columns' names", value)
    return tuple(_parse_column(name, column) for column in value)


def _parse_label(name: str, value: object) -> object:
    if not pd.api.types.is_scalar(value):
        raise _make_type_error(name, "a single label", value)
    return value


def _parse_text(name: str, value: object) -> str:
    if not isinstance(value, str):
        raise _make_type_error(name, "text", value)
    return value


def _parse_flag(name: str, value: object) -> bool:
    if not isinstance(value, int | np.bool_):
        raise _make_type_error(name, "True or False", value)
    return bool(value)


def _parse_offer_prices(name: str, value: Any) -> object:
    if isinstance(value, Mapping):
        return {offer: parse_price(name, price) for offer, price in value.items()}
    return parse_price(name, value)


def _parse_history(name: str, value: object) -> tuple[tuple[Any, Any], ...]:
    expected = "a list of pairs: a campaign's results, and its customers"
    if not isinstance(value, tuple | list):
        raise _make_type_error(name, expected, value)
    for pair in value:
        if not isinstance(pair, tuple | list) or len(pair) != 2:
            raise _make_type_error(name, expected, pair)
    return tuple(map(tuple, value))


# These look the parser up at each call, so that declaring an option imports nothing.
_NUMBER = _validate_with(lambda name, value: parse_number(name, value))
_OPTIONAL_NUMBER = _validate_with(lambda name, value: parse_number(name, value), allow_none=True)
_PRICE = _validate_with(lambda name, value: parse_price(name, value))
_GROUP_SHARES = _validate_with(lambda name, value: parse_group_shares(name, value))

Column = Annotated[str, _validate_with(_parse_column), OptionType("str", "COL")]
OptionalColumn = Annotated[
    str | None, _validate_with(_parse_column, True), OptionType("str", "COL")
]
Columns = Annotated[
    tuple[str, ...], _validate_with(_parse_columns), OptionType("list of str", "COL", "repeated")
]
Label = Annotated[Any, _validate_with(_parse_label), OptionType("str or number", "LABEL")]
Text = Annotated[str | None, _validate_with(_parse_text, True), OptionType("str", "NAME")]
Flag = Annotated[bool, _validate_with(_parse_flag), OptionType("bool", "", "flag")]
Integer = Annotated[int, _NUMBER, OptionType("int", "N")]
Share = Annotated[float, _NUMBER, OptionType("float", "F")]
Amount = Annotated[float | None, _OPTIONAL_NUMBER, OptionType("float", "MONEY")]
Price = Annotated[float | str, _PRICE, OptionType("float or str", "MONEY")]
OfferPrices = Annotated[
    Any, _validate_with(_parse_offer_prices), OptionType("float, str or dict", "MONEY", "labelled")
]
GroupShares = Annotated[
    dict[str, float], _GROUP_SHARES, OptionType("float or dict", "F", "labelled")
]
OptionalTable = Annotated[Any, OptionType("path or data frame", "FILE", is_table=True)]
History = Annotated[
    tuple[tuple[Any, Any], ...],
    _validate_with(_parse_history),
    OptionType("list of (results, customers)", "RESULTS CUSTOMERS", "pairs", is_table=True),
]

# The descriptions of the options that several commands have.
DESCRIPTIONS = {
    "value": "What a good outcome, or a unit of a continuous one, is worth; or a column of values.",
    "good": "The good outcome; for a continuous outcome, high or low.",
    "id": "The column of customer IDs. By default, a column named like one.",
    "exclude": "Columns that are not features.",
    "baseline": "Columns recorded before assignment, which are adjusted for however predictive.",
    "eligible": "A column that is yes for those who may be contacted.",
    "previous": "Last period's target list.",
    "change_cost": "The cost of adding a customer to that list, or of dropping one.",
    "period": "Tables scored under one name share a holdout.",
    "accept_drift": "Columns whose distribution is unlike the pilot's, but correct.",
    "explore": "The share of the unselected customers to contact at random, up to 0.5.",
}


def _declare_shared(name: str, default: Any = ...) -> Any:
    return Field(default, description=DESCRIPTIONS[name])


class FileOptions(BaseModel):
    """The options of every command: how to read its tables."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    decimal: Text = Field(None, description="A point or a comma, if a file leaves it in doubt.")
    encoding: Text = Field(None, description="The encoding of text files that are not UTF-8.")
    sheet: Text = Field(None, description="The workbook's sheet, if several have the columns.")

    @classmethod
    def parse(cls, options: Mapping[str, Any]) -> Self:
        """Validate `options`, and raise `InputError` for the first that is invalid."""
        for name in options.keys() - cls.model_fields.keys():
            raise make_unknown_name_error("option", name, cls.model_fields)
        try:
            return cls.model_validate(options)
        except ValidationError as validation_error:
            error = validation_error.errors()[0]
            if error["type"] == "missing":
                raise InputError(t"{Parameter(str(error['loc'][0])):name} is required.") from None
            raise error["ctx"]["error"] from None

    @classmethod
    def list_options(cls) -> list[str]:
        """Return the command's own options, and then those that every command has."""
        return sorted(cls.model_fields, key=lambda name: name in FileOptions.model_fields)

    @classmethod
    def get_option_type(cls, name: str) -> OptionType:
        metadata = cls.model_fields[name].metadata
        return next(item for item in metadata if isinstance(item, OptionType))


class DesignOptions(FileOptions):
    outcome: Column = Field(description="The column of last period's outcome.")
    value: Price = _declare_shared("value")
    cost: Price = Field(description="The cost of a contact, or a column of costs.")
    good: Label = _declare_shared("good", None)
    size: Annotated[int | None, _OPTIONAL_NUMBER, OptionType("int", "N")] = Field(
        None, description="Customers in both arms. By default, enough for 80% power."
    )
    id: OptionalColumn = _declare_shared("id", None)
    exclude: Columns = _declare_shared("exclude", ())
    baseline: Columns = _declare_shared("baseline", ())
    eligible: OptionalColumn = _declare_shared("eligible", None)
    seed: Integer = Field(0, description="Determines the sample and the assignment.")


class PlanOptions(FileOptions):
    treatment: Column = Field(description="The column of each customer's arm.")
    outcome: Column = Field(description="The column of the outcome: binary or continuous.")
    value: Price = _declare_shared("value")
    cost: OfferPrices = Field(description="The cost of a contact, or a column; or one by offer.")
    control: Label = Field(None, description="The arm that was not contacted.")
    good: Label = _declare_shared("good", None)
    id: OptionalColumn = _declare_shared("id", None)
    exclude: Columns = _declare_shared("exclude", ())
    post_treatment: Columns = Field((), description="Columns recorded after assignment.")
    customers: OptionalTable = Field(
        None, description="The customers to choose among. By default, the pilot's."
    )
    incentive: OfferPrices = Field(
        0, description="Paid for each good outcome after a contact, or a column; or one by offer."
    )
    max_share: Share = Field(1.0, description="The largest share of customers to select.")
    budget: Amount = Field(None, description="The most to spend.")
    previous: OptionalTable = _declare_shared("previous", None)
    change_cost: Amount = _declare_shared("change_cost", None)
    holdout: Share = Field(0.1, description="The share of the selected to hold out, for review.")
    strata: OptionalColumn = Field(None, description="Groups within which arms were randomised.")
    cluster: OptionalColumn = Field(None, description="Groups that were assigned whole.")
    baseline: Columns = _declare_shared("baseline", ())
    observational: Flag = Field(False, description="The arms were not randomised.")
    paper_models: Flag = Field(False, description="Add paper 1's seven models to the report.")
    period: Label = _declare_shared("period", None)
    accept_drift: Columns = _declare_shared("accept_drift", ())
    compare: Columns = Field((), description="Columns with a current rule's list or score.")
    eligible: OptionalColumn = _declare_shared("eligible", None)
    group: OptionalColumn = Field(None, description="Report who is reached in these groups.")
    min_group_share: GroupShares = Field(
        {}, description="The least share of each group to select; or one by group."
    )
    max_group_share: GroupShares = Field(
        {}, description="The largest share of each group to select; or one by group."
    )
    explore: Share = _declare_shared("explore", 0.0)
    history: History = Field(
        (), description="Earlier campaigns' results and customer tables, the oldest first."
    )
    customers_sheet: Text = Field(None, description="The sheet of the customers' workbook.")
    seed: Integer = Field(0, description="Determines the folds, ties and holdout.")
    workers: Integer = Field(0, description="The number of processes; 0 is one for each core.")

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if (self.previous is None) != (self.change_cost is None):
            raise make_previous_list_error()
        if (self.min_group_share or self.max_group_share) and self.group is None:
            raise InputError(
                t"{Parameter('min_group_share'):name} and {Parameter('max_group_share'):name} "
                t"need {Parameter('group'):name}."
            )
        return self


class ScoreOptions(FileOptions):
    previous: OptionalTable = _declare_shared("previous", None)
    change_cost: Amount = _declare_shared("change_cost", None)
    eligible: OptionalColumn = _declare_shared("eligible", None)
    explore: Annotated[float | None, _OPTIONAL_NUMBER, OptionType("float", "F")] = _declare_shared(
        "explore", None
    )
    period: Label = _declare_shared("period", None)
    accept_drift: Columns = _declare_shared("accept_drift", ())


def make_previous_list_error() -> InputError:
    return InputError(
        t"{Parameter('previous'):name} and {Parameter('change_cost'):name} go together. Give both "
        t"or neither."
    )
