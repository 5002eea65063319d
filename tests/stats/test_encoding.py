import pandas as pd
import pytest

from steadylift import InputError
from steadylift.stats.encoding import encode_features, fit_encoding


@pytest.mark.parametrize("text_dtype", ["str", "string", "object", "category"])
def test_encode_features_uses_training_median_and_levels(text_dtype):
    dtypes = {"bill": "Int64", "plan": text_dtype}
    train = pd.DataFrame({"bill": [1, 2, 9, None], "plan": ["b", "a", None, "a"]}).astype(dtypes)
    test = pd.DataFrame({"bill": [None, 50, 3], "plan": ["c", "b", None]}).astype(dtypes)
    assert encode_features(test, fit_encoding(train)).to_dict("list") == {
        "bill": [2, 50, 3],
        "plan = a": [0, 0, 0],
        "plan = b": [0, 1, 0],
    }


def test_fit_encoding_rejects_high_cardinality_feature():
    train = pd.DataFrame({"name": [f"n{index}" for index in range(500)]})
    with pytest.raises(InputError, match="'name' has 500 different values"):
        fit_encoding(train)
