"""Text formatting of numbers, lists and names, for sentences that are generated from results."""

import math
import re
from collections.abc import Iterable, Mapping
from typing import Any

MODEL_NAMES = {
    1: "Traditional",
    2: "Two models",
    3: "Treatment indicator",
    4: "Four quadrants",
    5: "Y* base learner",
    6: "Y* discriminant",
    7: "Y* tree",
}
REGIME_NAMES = {"semisynthetic": "Semisynthetic", "proxy": "Contract proxy", "trial": "Your trial"}
RADIUS_UNIT_NAMES = {"all_customers": "All customers", "best_leaf": "Best leaf"}


def format_number(value: float, spec: str = ".3f") -> str:
    """Format with a Unicode minus sign and no negative zero. NaN is "undefined"."""
    if math.isnan(value):
        return "undefined"
    return format(float(value), f"z{spec}").replace("-", "−")


def format_integer(value: float) -> str:
    return format_number(value, ",.0f")


def format_money(value: float) -> str:
    """Format in whole units, or with three significant digits below 10."""
    return format_integer(value) if abs(value) >= 10 else format_number(value, ".3g")


def format_interval(estimate: Mapping[str, Any] | None, scale: float = 1) -> str:
    """Format an amount of money, with its interval in brackets.

    Parameters
    ----------
    estimate : dict or None
        With the keys ``estimate``, ``low`` and ``high``, as in a summary.
    scale : float, default=1
        A factor for all three.

    Returns
    -------
    str

    Examples
    --------
    >>> format_interval({"estimate": 1.5, "low": 0.2, "high": 2.8}, scale=1000)
    '1,500 (200 to 2,800)'
    """
    if not estimate or estimate["low"] is None or math.isnan(estimate["low"]):
        return "too few to say"
    point, low, high = (format_money(scale * estimate[end]) for end in ("estimate", "low", "high"))
    return f"{point} ({low} to {high})"


def format_percent(share: float) -> str:
    """Format as a whole percentage, or with two significant digits below 10%, as in 2.5%."""
    if math.isnan(share):
        return "undefined"
    spec = ".2g" if abs(share) < 0.0995 else ",.0f"
    return format_number(100 * share, spec) + "%"


def format_points(uplift: float) -> str:
    """Format in percentage points, with one decimal, or two significant digits below 0.095."""
    points = 100 * uplift
    decimal_count = 1
    if 1e-6 < abs(points) < 0.095:
        decimal_count = 1 - math.floor(math.log10(abs(points)))
    return format_number(points, f",.{decimal_count}f") + " points"


def format_count(count: float, noun: str, plural: str | None = None) -> str:
    """Format as "1 row" or "2 rows". The default `plural` appends "s" to `noun`."""
    if count != 1:
        noun = plural or f"{noun}s"
    return f"{format_integer(count)} {noun}"


def format_list(items: Iterable[object]) -> str:
    """Join as "a", "a and b" or "a, b and c". An empty list is "none"."""
    words = [str(item) for item in items]
    if not words:
        return "none"
    if len(words) == 1:
        return words[0]
    return f"{', '.join(words[:-1])} and {words[-1]}"


def format_models(labels: Iterable[object]) -> str:
    """Format as Markdown: "Model 4", "Models 2 and 4", "Model 2 and “mine”" or "no model"."""
    labels = list(labels)
    if not labels:
        return "no model"
    names = [f"“{escape_markdown(label)}”" for label in labels if isinstance(label, str)]
    numbers = [str(label) for label in labels if not isinstance(label, str)]
    if numbers:
        noun = "Models" if len(numbers) > 1 else "Model"
        numbers[0] = f"{noun} {numbers[0]}"
    return format_list([*numbers, *names])


def format_model(label: object) -> str:
    return format_models([label])


def escape_markdown(text: str) -> str:
    """Collapse whitespace, and escape Markdown syntax and automatic links."""
    return re.sub(r"([\\`*_{}\[\]<>|$&~]|:(?=/)|(?<=www)\.|@)", r"\\\1", " ".join(text.split()))


def truncate_label(text: str, max_length: int = 24) -> str:
    """Truncate to `max_length` characters. The end is kept, since it may hold a threshold."""
    if len(text) <= max_length:
        return text
    suffix_length = max_length // 3
    return text[: max_length - suffix_length - 1] + "…" + text[-suffix_length:]


def format_model_name(label: int | str) -> str:
    return label if isinstance(label, str) else f"{label} {MODEL_NAMES[label]}"


def format_method_name(method: str) -> str:
    return method.replace("_", " ").capitalize()


def describe_comparison(first: float, second: float, more: str, less: str, same: str) -> str:
    """Return `more`, `less` or `same`, as `first` is above, below or close to `second`."""
    if math.isnan(first) or math.isnan(second):
        return "not comparable with"
    if math.isclose(first, second):
        return same
    return more if first > second else less
