"""Median imputation and one-hot encoding of features (Paper 1, sections 4.1 and 4.3).

Every statistic, including a median, is fitted on the training rows alone.
"""

from dataclasses import dataclass
from itertools import compress
from typing import Any

import numpy as np
import pandas as pd

from steadylift.arrays import IntArray
from steadylift.errors import InputError

MAX_LEVELS = 200


@dataclass(frozen=True)
class EncodedColumn:
    """One column of the design matrix: a numeric feature, or the indicator of one level."""

    feature: str
    level: str | None = None  # None for a numeric feature.
    fill: float = 0.0  # The value imputed where a numeric feature is missing.

    @property
    def name(self) -> str:
        return self.feature if self.level is None else f"{self.feature} = {self.level}"


def fit_encoding(train: pd.DataFrame) -> list[EncodedColumn]:
    """Fit a numeric encoding of the features on the training rows.

    A numeric feature keeps its units, and its median is imputed for missing values. A categorical
    feature is one-hot encoded (Paper 1, section 4.3). If it has two levels and no missing values,
    only the second level gets an indicator.

    Parameters
    ----------
    train : DataFrame of shape (n_customers, n_features)
        The features of the training rows.

    Returns
    -------
    list of EncodedColumn
        The columns of the design matrix, to pass to `encode_features`.

    Raises
    ------
    InputError
        If a categorical feature has more than 200 levels.

    Examples
    --------
    >>> import pandas as pd
    >>> train = pd.DataFrame({"bill": [10, 30, None], "plan": ["basic", "plus", "basic"]})
    >>> [column.name for column in fit_encoding(train)]
    ['bill', 'plan = plus']
    """
    columns = []
    for feature, values in train.items():
        if pd.api.types.is_numeric_dtype(values):
            columns.append(_fit_numeric_column(feature, values))
        else:
            columns.extend(_fit_indicator_columns(feature, values))
    return columns


def _fit_numeric_column(feature: str, values: pd.Series) -> EncodedColumn:
    numbers = values.to_numpy(dtype=float, na_value=np.nan)
    non_missing = numbers[~np.isnan(numbers)]
    median = float(np.median(non_missing)) if len(non_missing) else 0.0
    return EncodedColumn(feature, fill=median)


def _fit_indicator_columns(feature: str, values: pd.Series) -> list[EncodedColumn]:
    codes, categories = _factorize_column(values)
    missing_count, *category_counts = np.bincount(codes + 1, minlength=len(categories) + 1)
    levels = sorted(compress(categories, category_counts), key=str)
    if len(levels) > MAX_LEVELS:
        raise InputError(
            f"Feature {feature!r} has {len(levels):,} different values, and the limit is "
            f"{MAX_LEVELS}. Convert it to numbers, group its values, or exclude it."
        )
    if len(levels) == 2 and not missing_count:
        levels = levels[1:]  # The first level's indicator is redundant.
    return [EncodedColumn(feature, level) for level in levels]


def encode_features(features: pd.DataFrame, columns: list[EncodedColumn]) -> pd.DataFrame:
    """Transform features into a numeric design matrix.

    A missing numeric value takes the training median. A missing level, or one that the training
    rows lack, sets no indicator.

    Parameters
    ----------
    features : DataFrame of shape (n_customers, n_features)
        The features to encode.
    columns : list of EncodedColumn
        The encoding that `fit_encoding` returned.

    Returns
    -------
    DataFrame of float, shape (n_customers, len(columns))
        The design matrix, with a default index.

    Raises
    ------
    KeyError
        If `features` lacks a feature that `columns` names.

    Examples
    --------
    >>> import pandas as pd
    >>> train = pd.DataFrame({"bill": [10, 30], "plan": ["basic", "plus"]})
    >>> test = pd.DataFrame({"bill": [None, 5], "plan": ["plus", "max"]})
    >>> encode_features(test, fit_encoding(train))
       bill  plan = plus
    0  20.0          1.0
    1   5.0          0.0
    """
    matrix = np.zeros((len(features), len(columns)), order="F")
    categorical_features = {column.feature for column in columns if column.level is not None}
    factorized = {feature: _factorize_column(features[feature]) for feature in categorical_features}
    for index, column in enumerate(columns):
        if column.level is None:
            matrix[:, index] = features[column.feature].to_numpy(dtype=float, na_value=column.fill)
            continue
        codes, categories = factorized[column.feature]
        if column.level in categories:
            matrix[:, index] = codes == categories.index(column.level)
    # pandas and scikit-learn are faster with column names of dtype object than of dtype str.
    names = pd.Index([column.name for column in columns], dtype=object)
    return pd.DataFrame(matrix, columns=names, copy=False)


def _factorize_column(values: pd.Series) -> tuple[IntArray, list[Any]]:
    """Return each row's category index, which is −1 for a missing value, and the categories."""
    if isinstance(values.array, pd.Categorical):
        return values.array.codes.astype(np.intp), values.array.categories.tolist()
    codes, categories = values.factorize()
    return codes, categories.tolist()
