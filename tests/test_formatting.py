from math import nan

import pytest

from steadylift.formatting import (
    describe_comparison,
    format_models,
    format_money,
    format_number,
    format_percent,
    format_points,
)


@pytest.mark.parametrize(
    ("format_value", "value", "expected"),
    [
        (format_number, -0.25, "−0.250"),
        (format_number, -0.0001, "0.000"),
        (format_money, -28_244.4, "−28,244"),
        (format_money, 12.34, "12"),
        (format_money, 0.1234, "0.123"),
        (format_percent, 0.025, "2.5%"),
        (format_percent, 0.157, "16%"),
        (format_percent, 0.996, "100%"),
        (format_percent, 1.5, "150%"),
        (format_percent, nan, "undefined"),
        (format_points, -0.083, "−8.3 points"),
        (format_models, [], "no model"),
        (format_models, [4], "Model 4"),
        (format_models, [2, 4, 5], "Models 2, 4 and 5"),
    ],
)
def test_formatter_returns_expected_text(format_value, value, expected):
    assert format_value(value) == expected


@pytest.mark.parametrize(
    ("first", "expected"), [(3, "above"), (-3, "below"), (2, "at"), (nan, "not comparable with")]
)
def test_describe_comparison_relates_first_to_second(first, expected):
    assert describe_comparison(first, 2, more="above", less="below", same="at") == expected
