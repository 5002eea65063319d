"""Ridge and logistic regression on standardised features."""

from typing import Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from sklearn.linear_model import LogisticRegression
lazy from sklearn.linear_model import Ridge
lazy from sklearn.pipeline import Pipeline, make_pipeline
lazy from sklearn.preprocessing import StandardScaler

from steadylift.arrays import FloatArray
from steadylift.errors import InputError

# float32 is faster than float64. It is accurate enough if the solver's tolerance is loose and the
# penalty, relative to the number of rows, keeps the problem well conditioned.
MIN_FLOAT32_TOLERANCE = 1e-6
MAX_FLOAT32_ROWS_PER_PENALTY = 10_000


def make_ridge(penalty: float) -> Pipeline:
    """Return an unfitted ridge regression on standardised features."""
    return make_pipeline(StandardScaler(), Ridge(penalty, copy_X=False))


def make_logistic(penalty: float = 1.0, tolerance: float = 1e-7) -> LogisticRegression:
    """Return an unfitted logistic regression with an L2 `penalty` on standardised features."""
    return StandardisedLogistic(alpha=penalty, solver="newton-cholesky", tol=tolerance)


class StandardisedLogistic(LogisticRegression):
    """Logistic regression whose L2 penalty acts on standardised features.

    It is equivalent to a pipeline with a `StandardScaler`, whose input validation would add a third
    to each of a study's hundreds of small fits. The coefficients are in the original units.
    """

    def fit(self, X: ArrayLike, y: ArrayLike, sample_weight: FloatArray | None = None) -> Self:
        X = to_float_array(X)
        mean = X.mean(axis=0)
        # An infinite scale gives a constant feature a coefficient of zero.
        scale = np.where(np.ptp(X, axis=0) > 0, X.std(axis=0), np.inf)
        is_float32_accurate = (
            self.tol > MIN_FLOAT32_TOLERANCE and len(X) < MAX_FLOAT32_ROWS_PER_PENALTY * self.alpha
        )
        dtype = np.float32 if is_float32_accurate else np.float64
        super().fit(((X - mean) / scale).astype(dtype), y, sample_weight)
        self.coef_: FloatArray = self.coef_ / scale
        self.intercept_: FloatArray = self.intercept_ - self.coef_ @ mean
        return self


def to_float_array(X: ArrayLike) -> FloatArray:
    """Convert `X` to float64, or raise `InputError` if it has a non-numeric value."""
    try:
        return X.to_numpy(float) if isinstance(X, pd.DataFrame) else np.asarray(X, float)
    except (TypeError, ValueError) as error:
        raise InputError(
            f"The paper's models take numbers, so encode any text in X: {error}."
        ) from error
