"""The data of one experiment, and the validation of array inputs."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike, NDArray

from steadylift.arrays import BoolArray, FloatArray, HashArray, IntArray
from steadylift.errors import InputError
from steadylift.io.cells import parse_feature
from steadylift.io.ids import hash_features, hash_ids
from steadylift.io.tables import to_data_frame
from steadylift.sampling import assign_folds

MAX_MAGNITUDE = 1e100  # Its square does not overflow float64.


@dataclass(frozen=True, eq=False, init=False)
class Experiment:
    """The features, treatment and outcome of one campaign, with one row per customer.

    `run_study` and `value_of_list` require two arms, a binary outcome, and no strata or clusters.

    Parameters
    ----------
    features : DataFrame or array-like of shape (n_customers, n_features)
        Pre-treatment covariates. Numbers, text and missing values are all accepted.
    treatment : array-like of shape (n_customers,)
        0 for control and 1 for treated; 2, 3 and so on for further offers.
    outcome : array-like of shape (n_customers,)
        1 for the good outcome, such as retention, and 0 otherwise; or a continuous outcome.
    true_effect : float or array-like of shape (n_customers,), optional
        The true CATE, p1(x) − p0(x), where a simulation makes it known.
    propensity : float or array-like of shape (n_customers,), optional
        The probability of treatment, where a design with two arms fixes it. By default, it is
        estimated.
    ids : array-like of shape (n_customers,), optional
        Unique IDs that identify customers across runs. By default, a hash of the features does.
    stratum : array-like of shape (n_customers,), optional
        The group within which each customer's arm was randomised.
    cluster : array-like of shape (n_customers,), optional
        The group that was randomised as one unit, such as a store.
    keys : ndarray of uint64, shape (n_customers,), optional
        The hashes of the IDs, as `dataclasses.replace` passes them. Ignored if `ids` is given.

    Raises
    ------
    InputError
        If an argument has the wrong shape, pandas index or values, or if `propensity` is
        inconsistent with the number of treated customers.

    Examples
    --------
    >>> import pandas as pd
    >>> features = pd.DataFrame({"tenure": [3, 40, 12], "plan": ["basic", "plus", None]})
    >>> experiment = Experiment(features, treatment=[0, 1, 1], outcome=[0, 1, 0], propensity=0.5)
    >>> len(experiment)
    3
    >>> experiment.treatment.tolist()
    [False, True, True]
    """

    features: pd.DataFrame
    treatment: NDArray[Any]  # Boolean for two arms, and integer for more.
    outcome: NDArray[Any]  # Boolean for a binary outcome, and float for a continuous one.
    true_effect: FloatArray | None
    propensity: FloatArray | None
    stratum: IntArray
    cluster: IntArray | None
    keys: HashArray

    def __init__(
        self,
        features: pd.DataFrame,
        treatment: ArrayLike,
        outcome: ArrayLike,
        true_effect: ArrayLike | None = None,
        propensity: ArrayLike | None = None,
        ids: ArrayLike | None = None,
        *,
        stratum: ArrayLike | None = None,
        cluster: ArrayLike | None = None,
        keys: HashArray | None = None,
    ) -> None:
        features = check_features(features, treatment, outcome, true_effect, propensity, ids)
        _parse_features_in_place(features)
        treatment = _check_treatment(treatment, features)
        outcome = _check_outcome(outcome, features)
        if ids is not None:
            keys = hash_ids(pd.Series(_check_column("ids", ids, features), name="ids"))
        elif keys is None:
            keys = hash_features(features, treatment, outcome)
        if true_effect is not None:
            max_effect = 1 if outcome.dtype == bool else MAX_MAGNITUDE
            true_effect = check_numbers(
                "true_effect", true_effect, features, low=-max_effect, high=max_effect
            )
        if cluster is not None:
            cluster = _encode_groups("cluster", cluster, features)
        if propensity is not None:
            is_treated = check_binary("treatment", treatment, features)
            propensity = check_propensity(propensity, is_treated, features, cluster)
        if stratum is None:
            stratum = np.zeros(len(features))
        stratum = _encode_groups("stratum", stratum, features)
        # The dataclass is frozen, so its fields are set through the instance dictionary.
        vars(self).update(
            features=features,
            treatment=treatment,
            outcome=outcome,
            true_effect=true_effect,
            propensity=propensity,
            stratum=stratum,
            cluster=cluster,
            keys=_check_column("keys", keys, features),
        )

    def __len__(self) -> int:
        return len(self.features)

    @property
    def arm(self) -> IntArray:
        """The treatment as integers, with 0 for the control."""
        return self.treatment.astype(np.intp, copy=False)

    def take(self, rows: IntArray) -> Experiment:
        """Return the customers at the row indices `rows`, without repeating the validation."""
        subset = object.__new__(Experiment)
        for name, values in vars(self).items():
            vars(subset)[name] = None if values is None else values.take(rows)
        return subset

    def get_assignment_units(self) -> tuple[IntArray, IntArray]:
        """Return the first row of each randomisation unit, and each row's unit index.

        A unit is a cluster, or a customer if there are no clusters.
        """
        if self.cluster is None:
            return np.arange(len(self)), np.arange(len(self))
        _, first_rows, unit_indices = np.unique(
            self.cluster, return_index=True, return_inverse=True
        )
        return first_rows, unit_indices

    def assign_folds(self, seed: int) -> IntArray:
        """Return each customer's fold. Folds are stratified by arm, and never split a cluster."""
        first_rows, unit_indices = self.get_assignment_units()
        unit_folds = assign_folds(self.keys[first_rows], seed, self.arm[first_rows])
        return unit_folds[unit_indices]

    def require_two_arm_binary_design(self, function_name: str) -> None:
        """Raise `InputError` unless the design is one that the papers' estimators support.

        They need two arms, a binary outcome, and no strata or clusters.
        """
        check_binary(f"For {function_name}, treatment", self.treatment, self.features)
        check_binary(f"For {function_name}, outcome", self.outcome, self.features)
        if self.cluster is not None or self.stratum.any():
            raise InputError(f"{function_name} does not support strata or clusters. Use plan.")


def check_features(features: Any, *columns: object) -> pd.DataFrame:
    """Convert `features` to a non-empty DataFrame with unique string column names.

    If `features` has no pandas index, it takes that of the first Series of the same length in
    `columns`, which are the other per-row arguments.
    """
    table = to_data_frame(features).rename(columns=str).infer_objects()
    if not isinstance(features, pd.DataFrame | pd.Series):
        for column in columns:
            if isinstance(column, pd.Series) and len(column) == len(table):
                table.index = column.index
                break
    # scikit-learn's estimator checks match the wording of the next two messages.
    if table.empty:
        empty_axis = "feature(s)" if len(table) else "sample(s)"
        raise InputError(
            f"features is empty: it has 0 {empty_axis} (shape={table.shape}) while a minimum of 1 "
            "is required."
        )
    if any(dtype.kind == "c" for dtype in table.dtypes):
        raise InputError("Complex data not supported: give each feature as real numbers.")
    if table.columns.has_duplicates:
        duplicate_name = table.columns[table.columns.duplicated()][0]
        raise InputError(f"features has two columns named {duplicate_name!r}. Rename or drop one.")
    return table


def check_binary(name: str, values: ArrayLike, features: pd.DataFrame) -> BoolArray:
    """Convert the argument `name`, a 0 or 1 for each row of `features`, to a boolean array."""
    column = pd.Series(_check_column(name, values, features))
    if column.dtype == bool:
        return column.to_numpy()
    invalid_values = column[~column.isin([0, 1, False, True])]
    if len(invalid_values):
        examples = invalid_values.drop_duplicates().head(3).tolist()
        raise InputError(f"{name} must hold only 0 and 1, but it holds {examples}.")
    return column.to_numpy(dtype=bool)


def check_numbers(
    name: str, values: ArrayLike, features: pd.DataFrame, low: float, high: float
) -> FloatArray:
    """Convert the argument `name` to a float in [low, high] per row. A scalar is broadcast."""
    if np.ndim(values) == 0:
        values = np.full(len(features), values)
    numbers = pd.to_numeric(_check_column(name, values, features), errors="coerce").astype(float)
    is_in_range = (low <= numbers) & (numbers <= high)
    if not is_in_range.all():
        range_text = f" from {low} to {high}" if high == 1 else ""
        raise InputError(
            f"{name} must hold numbers{range_text}, with none missing. The first invalid value is "
            f"at index {np.argmin(is_in_range):,}."
        )
    return numbers


def check_propensity(
    values: ArrayLike,
    is_treated: BoolArray,
    features: pd.DataFrame,
    cluster: IntArray | None = None,
) -> FloatArray:
    """Convert `values` to propensities, and check their calibration against `is_treated`.

    The number of treated customers is checked overall, then above and below the mean propensity.
    """
    propensity = check_numbers("propensity", values, features, low=0, high=1)
    unit = np.arange(len(features)) if cluster is None else cluster
    is_above_mean = propensity > propensity.mean()
    for rows in (np.ones_like(is_above_mean), is_above_mean, ~is_above_mean):
        _check_treated_count(propensity[rows], is_treated[rows], unit[rows])
    return propensity


def _check_treated_count(propensity: FloatArray, is_treated: BoolArray, unit: IntArray) -> None:
    """Reject a count that is off by over five standard deviations and 5% of the smaller arm."""
    customer_count = len(propensity)
    expected_count = propensity.sum()
    treated_count = is_treated.sum()
    # The customers of one randomisation unit are treated together, so their deviations add.
    unit_deviations = np.bincount(unit, np.sqrt(propensity * (1 - propensity)))
    sampling_tolerance = 5 * np.linalg.norm(unit_deviations) + 1
    relative_tolerance = min(expected_count, customer_count - expected_count) / 20
    if abs(treated_count - expected_count) > max(sampling_tolerance, relative_tolerance):
        raise InputError(
            f"By the propensity, about {expected_count:,.0f} of {customer_count:,} customers were "
            f"treated, but {treated_count:,} were. Pass the design's treatment probabilities as "
            "propensity, or omit it."
        )


def _check_column(name: str, values: ArrayLike, features: pd.DataFrame) -> NDArray[Any]:
    """Convert the argument `name` to a one-dimensional array that is aligned with `features`."""
    array = np.asarray(values)
    if array.shape != (len(features),):
        raise InputError(
            f"{name} needs one value for each of the {len(features):,} rows, "
            f"but its shape is {array.shape}."
        )
    # With different indexes, it is ambiguous whether to align by position or by label.
    if isinstance(values, pd.Series) and not values.index.equals(features.index):
        raise InputError(
            f"{name} and features have different indexes. Align them, or pass "
            f"{name}.to_numpy() to match rows by position."
        )
    return array


def _parse_features_in_place(features: pd.DataFrame) -> None:
    for name, values in features.items():
        features[name] = parse_feature(values)
    for name, values in features.select_dtypes("floating").items():
        if np.isinf(values).any():
            raise InputError(
                f"Feature {name!r} holds an infinite value. Replace it with a finite number or NaN."
            )


def _check_treatment(treatment: ArrayLike, features: pd.DataFrame) -> NDArray[Any]:
    """Return integers if there are three or more arms numbered from 0, and booleans otherwise."""
    column = pd.Series(_check_column("treatment", treatment, features))
    if column.dtype != bool:
        arms = column.unique().tolist()
        if len(arms) > 2 and set(arms) == set(range(len(arms))):
            return column.to_numpy(dtype=np.intp)
    return check_binary("treatment", treatment, features)


def _check_outcome(outcome: ArrayLike, features: pd.DataFrame) -> NDArray[Any]:
    """Return booleans if every value is 0 or 1, and floats otherwise."""
    column = _check_column("outcome", outcome, features)  # Rejects a scalar.
    numbers = check_numbers("outcome", column, features, low=-MAX_MAGNITUDE, high=MAX_MAGNITUDE)
    is_binary = np.isin(numbers, [0, 1]).all()
    return numbers > 0 if is_binary else numbers


def _encode_groups(name: str, labels: ArrayLike, features: pd.DataFrame) -> IntArray:
    """Number the groups in the order of their labels. Missing labels form one group."""
    column = _check_column(name, labels, features)
    codes, _ = pd.factorize(column, sort=True, use_na_sentinel=False)
    return codes
