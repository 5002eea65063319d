"""Every parameter of the book: its default, its domain and its meaning.

`steadylift --help` imports this module, so it must not import NumPy or pandas.
"""

from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, Self

from steadylift.domains import (
    COLUMN,
    LABEL,
    Boolean,
    Choice,
    ColumnList,
    Domain,
    Number,
    NumberList,
    Text,
    parse_parameter,
)
from steadylift.errors import InputError, make_unknown_name_error

MAX_SEED = 4 * 10**9
MIN_TRAIN_SIZE = 100
PDF_VARIABLE = "STEADYLIFT_VECTOR_FIGURES"  # Set in the kernels of a build with `--pdf`.
BUILD_VARIABLE = "STEADYLIFT_BUILD"  # The environment variable that holds a build's unique ID.


def _define_setting(default: Any, domain: Domain, meaning: str, *, is_stated: bool = False) -> Any:
    """Return a field of `Settings`. `is_stated` marks a default that one of the papers states."""
    metadata = {"domain": domain, "meaning": meaning, "stated": is_stated}
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, init=False)
class Settings:
    """The validated, immutable parameters of a study or a book.

    Parameters
    ----------
    **parameters : object
        Values by name, as Python objects or as the strings that the command line passes. An omitted
        parameter takes its default. The command `steadylift parameters` lists every name, default
        and domain.

    Raises
    ------
    InputError
        If a name is unknown, or a value is outside its domain.

    Examples
    --------
    >>> settings = Settings(value=240, fractions="0.2, 0.1")
    >>> settings.value, settings.cost, settings.fractions
    (240.0, 15.0, (0.1, 0.2))
    """

    value: float = _define_setting(
        180.0,
        Number(0, 10**9, excludes_low=True),
        "What one more retained customer is worth.",
        is_stated=True,
    )
    cost: float = _define_setting(
        15.0, Number(0, 10**9), "What contacting one customer costs.", is_stated=True
    )
    fractions: tuple[float, ...] = _define_setting(
        (0.03, 0.05, 0.07, 0.09, 0.12, 0.15),
        NumberList(Number(0, 1, excludes_low=True)),
        "The shares of customers that a target set may hold.",
        is_stated=True,
    )
    n_seeds: int = _define_setting(
        50,
        Number(2, 2_000, is_integer=True),
        "How many runs each regime gets. The pilots and repeats of later chapters grow with it.",
        is_stated=True,
    )
    seed: int = _define_setting(
        0,
        Number(0, MAX_SEED, is_integer=True),
        "The first seed. Runs and trees use seed, seed + 1, and so on.",
    )
    base_learner: str = _define_setting(
        "logistic",
        Choice(("logistic", "forest", "boosting")),
        "The classifier inside Models 1 to 5.",
        is_stated=True,
    )
    penalty: float = _define_setting(
        1.0, Number(0.001, 10**6), "The ridge penalty of the logistic base learner (1 / C)."
    )
    tree_depth: int = _define_setting(
        4, Number(1, 12, is_integer=True), "The depth of Model 7's tree."
    )
    effect_scale: float = _define_setting(
        1.0, Number(0, 3), "Multiplies the simulated effect; 1 is the paper's equation 31."
    )
    effect_sharpness: float = _define_setting(
        3.0, Number(0.1, 50), "How abruptly the generator's three soft components switch on."
    )
    signal_weights: tuple[float, ...] = _define_setting(
        (1.0,) * 9,
        NumberList(Number(0, 100), length=9),
        "Weights in the uplift signal: month-to-month, fibre, electronic check, paperless, "
        "one year, two years, tech support, online security, tenure.",
    )
    scenario: str = _define_setting(
        "baseline",
        Choice(("baseline", "weak", "half_aligned", "unaligned", "opposed")),
        "Which of chapter 8's scenarios the semisynthetic regime simulates.",
    )
    treated_share: float = _define_setting(
        0.5,
        Number(0.05, 0.95),
        "The probability of treatment in the semisynthetic regime.",
        is_stated=True,
    )
    train_size: int = _define_setting(
        0,
        Number(0, 10**6, is_integer=True),
        "The number of training rows in each run, at least 100; 0 is the paper's 64% of customers.",
        is_stated=True,
    )
    contract_as_feature: bool = _define_setting(
        False,
        Boolean(),
        "Whether models see the contract in the proxy regime, where it is the arm.",
    )
    empty_arm: str = _define_setting(
        "undefined",
        Choice(("undefined", "zero")),
        "The response rate of an arm that has nobody in the target set.",
    )
    uplift_ranking: str = _define_setting(
        "together",
        Choice(("together", "by_arm")),
        "Whether Uplift@K takes the top of all customers, or the top of each arm.",
    )
    rule_depth: int = _define_setting(
        3, Number(1, 4, is_integer=True), "The depth of the tree of rules."
    )
    mc_runs: int = _define_setting(
        1_000,
        Number(1, 100_000, is_integer=True),
        "Errors simulated at each radius.",
        is_stated=True,
    )
    radii: tuple[float, ...] = _define_setting(
        (0.0, 1.0, 1.125, 1.25, 1.375, 1.5, 1.75, 2.0),
        NumberList(Number(0, 10)),
        "The radii of the errors, in the unit that radius_unit sets.",
        is_stated=True,
    )
    min_leaf_size: int = _define_setting(
        4_800,
        Number(500, 10_000, is_integer=True),
        "The fewest training customers in a leaf, for each 64,000 in the trial.",
        is_stated=True,
    )
    n_trees: int = _define_setting(
        6,
        Number(1, 200, is_integer=True),
        "How many splits of the trial get a tree and a simulation.",
    )
    radius_unit: str = _define_setting(
        "all_customers",
        Choice(("all_customers", "best_leaf")),
        "Whose mean distance to the best leaf's centre is a radius of 1.",
    )
    error_centre: str = _define_setting(
        "customer",
        Choice(("customer", "best_leaf", "box")),
        "Where an error strikes: at any customer, at one in the best leaf, or anywhere in the "
        "box that holds them all.",
    )
    error_distance: str = _define_setting(
        "customer",
        Choice(("customer", "leaf_centre")),
        "Whether an error's distance runs to the customer, or to the centre of their leaf.",
    )
    add_split_axis: str = _define_setting(
        "feature",
        Choice(("feature", "centres")),
        "Whether add split halves a leaf along one feature, or along the line between centres.",
    )
    purchase_value: float = _define_setting(
        35.0,
        Number(0, 10**9, excludes_low=True),
        "The profit on a purchase in Hillstrom's trial. Assumed: about 30% of the mean spend.",
    )
    email_cost: float = _define_setting(
        0.1, Number(0, 10**9), "What an e-mail costs in Hillstrom's trial. Assumed."
    )
    call_value: float = _define_setting(
        180.0,
        Number(0, 10**9, excludes_low=True),
        "What a retained customer is worth in chapter 10.",
    )
    call_cost: float = _define_setting(15.0, Number(0, 10**9), "What a call costs in chapter 10.")
    data: str = _define_setting(
        "", Text("a file's path"), "Your own trial, for the book to run on."
    )
    treatment: str = _define_setting(
        "", COLUMN, "The column of data that gives each customer's arm."
    )
    outcome: str = _define_setting("", COLUMN, "The column of data that gives a binary outcome.")
    control: str = _define_setting(
        "", LABEL, "The arm that was not contacted, unless it is called control."
    )
    good: str = _define_setting(
        "", LABEL, "The good outcome, unless the column has a name such as stayed."
    )
    id: str = _define_setting("", COLUMN, "The column of data that gives the customer's ID.")
    exclude: tuple[str, ...] = _define_setting(
        (), ColumnList(), "Columns of data that are not features."
    )
    post_treatment: tuple[str, ...] = _define_setting(
        (), ColumnList(), "Columns of data that were recorded after assignment."
    )
    true_effect: str = _define_setting(
        "",
        COLUMN,
        "The column of simulated data with each true effect on the good outcome's probability.",
    )
    encoding: str = _define_setting(
        "", Text("an encoding's name"), "That of data, if it is not UTF-8."
    )
    learners: str = _define_setting(
        "", Text("module:function"), "A function of yours that returns more learners, by name."
    )
    workers: int = _define_setting(
        0,
        Number(0, 512, is_integer=True),
        "Processes to use; 0 is one a core. It changes no result.",
    )

    def __init__(self, /, **parameters: Any) -> None:
        for name in parameters:
            if name not in PARAMETERS:
                raise make_unknown_name_error("parameter", name, PARAMETERS)
        for name, definition in PARAMETERS.items():
            raw_value = parameters.get(name, definition.default)
            value = parse_parameter(name, definition.metadata["domain"], raw_value)
            object.__setattr__(self, name, value)
        train_size = vars(self)["train_size"]
        if 0 < train_size < MIN_TRAIN_SIZE:
            raise InputError(
                f"train_size must be 0, or at least {MIN_TRAIN_SIZE}, not {train_size}."
            )

    @classmethod
    def from_notebook(cls, variables: Mapping[str, Any]) -> Self:
        """Create settings from the notebook variables that are named after parameters.

        Parameters
        ----------
        variables : mapping of str to object
            The notebook's `globals()`. Other names are ignored, as is a table or an array that has
            the name of a text parameter, such as `data` or `outcome`.

        Returns
        -------
        Settings
            The notebook's values, with defaults for the remaining parameters.

        Raises
        ------
        InputError
            If a value is outside its domain.

        Examples
        --------
        >>> Settings.from_notebook({"cost": 10, "unrelated": "text"}).cost
        10.0
        """
        parameters = {name: variables[name] for name in PARAMETERS if name in variables}
        for name in parameters.keys() & USER_INPUT_PARAMETERS:
            try:
                PARAMETERS[name].metadata["domain"].parse(parameters[name])
            except TypeError:
                del parameters[name]
        return cls(**parameters)

    @property
    def seeds(self) -> range:
        """The seed of each run."""
        return range(self.seed, self.seed + self.n_seeds)

    def build[Record](self, record_type: type[Record]) -> Record:
        """Instantiate a dataclass or named tuple from the settings named after its fields."""
        names = [name for name in record_type.__annotations__ if name in PARAMETERS]
        return record_type(**{name: getattr(self, name) for name in names})

    def as_dict(self) -> dict[str, Any]:
        """Return every setting, in types that YAML and papermill can serialise.

        Returns
        -------
        dict of str to object
            The values by name, with tuples converted to lists.

        Examples
        --------
        >>> Settings(fractions=(0.1, 0.2)).as_dict()["fractions"]
        [0.1, 0.2]
        """
        values = {}
        for name in PARAMETERS:
            value = getattr(self, name)
            values[name] = list(value) if isinstance(value, tuple) else value
        return values

    def list_deviations(self, *names: str) -> list[str]:
        """Return the settings, among `names` or else all, that differ from the papers' values."""
        return [
            name
            for name in names or PARAMETERS
            if PARAMETERS[name].metadata["stated"]
            and getattr(self, name) != PARAMETERS[name].default
        ]


PARAMETERS = {parameter.name: parameter for parameter in fields(Settings)}
TRIAL_OPTIONS = (
    "treatment",
    "outcome",
    "control",
    "good",
    "id",
    "exclude",
    "post_treatment",
    "true_effect",
    "encoding",
)
USER_INPUT_PARAMETERS = ("data", *TRIAL_OPTIONS, "learners")
# Those that define the semisynthetic regime, and paper 1's models.
GENERATOR_PARAMETERS = (
    "effect_scale",
    "effect_sharpness",
    "signal_weights",
    "scenario",
    "treated_share",
)
MODEL_PARAMETERS = ("base_learner", "penalty", "tree_depth")
# No fitted model or simulation depends on these.
PRICE_PARAMETERS = (
    "value",
    "cost",
    "fractions",
    "purchase_value",
    "email_cost",
    "call_value",
    "call_cost",
)


def check_settings(settings: object) -> Settings:
    if not isinstance(settings, Settings):
        raise InputError(
            "settings must be a Settings, such as Settings(cost=10), not a "
            f"{type(settings).__name__}."
        )
    return settings


def format_parameter(value: Any) -> str:
    """Format a setting's value as the command-line argument that follows `-p NAME`."""
    if isinstance(value, tuple):
        return ",".join(map(format_parameter, value)) or '""'
    if isinstance(value, str):
        return value or '""'
    if isinstance(value, float):
        return f"{value:.12g}"
    return str(value).lower()
