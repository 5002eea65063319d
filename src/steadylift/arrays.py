"""Type aliases for NumPy arrays, and array arithmetic."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

FloatArray = NDArray[np.float64]
IntArray = NDArray[np.signedinteger]
BoolArray = NDArray[np.bool_]
HashArray = NDArray[np.uint64]


def divide_or_nan(numerator: ArrayLike, denominator: ArrayLike) -> FloatArray:
    """Divide elementwise without a warning: 0/0 is NaN, and any other x/0 is infinite."""
    with np.errstate(invalid="ignore", divide="ignore"):
        return np.divide(np.asarray(numerator), np.asarray(denominator))
