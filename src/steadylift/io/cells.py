"""Type inference and parsing for one column: labels, booleans, numbers, dates and durations.

A `decimal` parameter is the file's decimal mark: ".", "," or None if the mark is ambiguous.
"""

import re
from collections.abc import Iterable, Sequence
from contextlib import suppress
from unicodedata import normalize

import numpy as np
import pandas as pd
lazy import pyarrow

from steadylift.arrays import BoolArray, FloatArray
from steadylift.errors import InputError, Parameter

MAX_LEVELS = 60
MAX_EXACT_INTEGER = 10**15  # A spreadsheet keeps 15 significant digits.
# Types are inferred from a sample of a column's values.
SAMPLE_SIZE = 5_000
DATE_SAMPLE_SIZE = 2_000
DURATION_SAMPLE_SIZE = 100
MIN_MATCH_SHARE = 0.9  # A column has a type if more than this share of its sample matches it.

TRUE_LABELS = ("yes", "y", "true", "t", "1")
FALSE_LABELS = ("no", "n", "false", "f", "0")
BOOLEAN_LABELS = (*TRUE_LABELS, *FALSE_LABELS)
# In a numeric column these are missing values, but beside yes and no they may be a third level.
AMBIGUOUS_MISSING_MARKERS = ["none", "-", "?", "unknown", "missing"]
MISSING_MARKERS = ["na", "n/a", "n.a.", "<na>", "nan", "null", "\\n", *AMBIGUOUS_MISSING_MARKERS]
SPREADSHEET_ERROR_PATTERN = r"#[^\W\d_][^ ]*"  # Such as #DIV/0! and #N/A.

_CURRENCY_CODES = (
    "EUR|USD|GBP|CHF|JPY|CNY|INR|BRL|MXN|ZAR|PLN|CZK|HUF|CAD|AUD|NZD|SEK|NOK|DKK|TRY|AED|SGD"
    "|KRW|HKD|ILS|THB|IDR|RON|RUB|UAH|SAR|MYR|PHP|TWD|ARS|CLP|COP|EGP|NGN|VND"
)
CURRENCY_PATTERN = rf"[A-Z]{{0,2}}\$|[€£¥₹₩₽₺₪฿]|kr\.?|Rs\.?|zł|Kč|lei|Ft|(?i:{_CURRENCY_CODES})"
# Currencies, the percent sign, and the spaces and apostrophes that separate thousands.
NON_NUMERIC_PATTERN = CURRENCY_PATTERN + "|[%'’ \N{NO-BREAK SPACE}\N{NARROW NO-BREAK SPACE}]"
# MARK is the decimal mark and GROUP is the thousands separator. Indian grouping has two digits.
_NUMBER_TEMPLATE = (
    r"[-+]?((\d+|[1-9]\d{0,2}(GROUP\d\d)*(GROUP\d{3})+)(MARK\d*)?|MARK\d+)([eE][-+]?\d+)?"
)
THOUSANDS_SEPARATORS = {".": ",", ",": "."}  # By decimal mark.
NUMBER_PATTERNS = {
    mark: _NUMBER_TEMPLATE.replace("MARK", f"[{mark}]").replace("GROUP", f"[{separator}]")
    for mark, separator in THOUSANDS_SEPARATORS.items()
}

DURATION_PATTERN = r"-?\d+ days?(,? \+?[\d:.]+)?"
CLOCK_TIME_PATTERN = r"\d+:[0-5]\d:[0-5]\d(\.\d+)?"
_MONTH_PATTERN = (
    "(jan(uary)?|feb(ruary)?|mar(ch)?|apr(il)?|may|june?|july?|aug(ust)?|sep(t|tember)?"
    "|oct(ober)?|nov(ember)?|dec(ember)?)"
)
DATE_PATTERN = (
    r"((19|20)\d\d(0[1-9]|1[0-2])([0-2]\d|3[01])(\d{6})?"  # 20240131
    r"|\d{4}[-/.]\d\d?[-/.]\d\d?"  # 2024-01-31
    r"|\d\d?[-/.]\d\d?[-/.](\d\d|\d{4})"  # 31/01/2024
    rf"|\d\d?[-. ]*{_MONTH_PATTERN}[-., ]*\d+"  # 31 jan 2024
    rf"|{_MONTH_PATTERN}[-. ]*\d+(,? \d{{4}})?)"  # jan 31, 2024
    r"([t ].*)?"  # An optional time.
)
# A spreadsheet evaluates a cell with this prefix as a formula. Signed numbers do not match.
FORMULA_PATTERN = r"'*([=@\t\r]|[-+].*[^\d.])"


# Normalization


def convert_to_numpy_dtype(values: pd.Series) -> pd.Series:
    """Convert boxed numbers, dates and durations to NumPy dtypes, and bytes to text."""
    if values.dtype.kind in "mM" and isinstance(values.dtype, pd.ArrowDtype):
        values = values.astype(object).mask(values.isna(), None)
    if values.dtype.kind in "biufmM":
        return values
    match pd.api.types.infer_dtype(values):
        case "decimal" | "integer" | "floating" | "mixed-integer-float" as inferred_type:
            numbers = values.astype(object).fillna(np.nan).astype(float)
            is_exact = inferred_type in {"decimal", "integer"}
            if is_exact and numbers.abs().between(MAX_EXACT_INTEGER, 10**38).any():
                # Integers this long are IDs, which would lose digits as floats.
                return values.map(lambda number: str(int(number)), na_action="ignore")
            return numbers
        case "date" | "datetime":
            return pd.to_datetime(values, utc=True).dt.tz_localize(None)
        case "period":
            return values.dt.to_timestamp()
        case "timedelta":
            return pd.to_timedelta(values)
        case "bytes":
            is_ascii = all(re.fullmatch(rb"[ -~]*", cell) for cell in values.dropna())
            return values.map(bytes.decode if is_ascii else bytes.hex, na_action="ignore")
    return values


def to_text(values: pd.Series) -> pd.Series:
    """Convert to stripped strings, with blanks as missing values. A whole float has no ".0"."""
    if values.dtype.kind == "f":
        if values.dtype.itemsize < 8 and (values.dropna() % 1 == 0).all():
            values = values.astype(float)  # float32 prints a million with an exponent.
        values = values.astype("str").str.removesuffix(".0")
    text = values.astype("str").str.strip()
    return text.mask(text == "")


def to_labels(values: pd.Series) -> pd.Series:
    """Convert to a categorical of lower-case NFC text, with sorted levels and a default index."""
    codes, distinct = pd.factorize(values)
    text = to_text(pd.Series(distinct)).str.lower().str.normalize("NFC")
    text = text.str.replace(r"^([01])[.,]0*$", r"\1", regex=True)
    level_codes, levels = pd.factorize(text, sort=True)
    # The appended -1 maps a missing value, whose code is -1, to itself.
    labels = pd.Categorical.from_codes(np.r_[level_codes, -1][codes], levels)
    return pd.Series(labels, name=values.name)


def normalize_column(values: pd.Series) -> pd.Series:
    """Keep numbers, dates and durations typed, and convert other values or levels to text."""
    if isinstance(values.dtype, pd.CategoricalDtype):
        categories = convert_to_numpy_dtype(pd.Series(values.cat.categories))
        level_codes, levels = pd.factorize(to_text(categories))
        codes = np.r_[level_codes, -1].astype(values.cat.codes.dtype)[values.cat.codes]
        return pd.Series(pd.Categorical.from_codes(codes, levels), values.index)
    values = convert_to_numpy_dtype(values)
    return values if values.dtype.kind in "biufmM" else to_text(values)


def normalize_labels(labels: Iterable[str], is_flag: bool | None = None) -> list[str]:
    """Return each label's canonical form, which ignores case, padding and Unicode normal form.

    If `is_flag`, which is inferred by default, every boolean label becomes "yes" or "no".
    """
    keys = [normalize("NFC", label.strip().lower()) for label in labels]
    if is_flag is None:
        is_flag = has_boolean_labels(keys)
    if not is_flag:
        return keys
    booleans = dict.fromkeys(TRUE_LABELS, "yes") | dict.fromkeys(FALSE_LABELS, "no")
    return [booleans.get(key, key) for key in keys]


def normalize_name(name: object) -> str:
    """Return a column name's canonical form: case-folded NFC, with `_` for whitespace."""
    return normalize("NFC", "_".join(str(name).split()).casefold())


def has_name_token(name: str, pattern: str) -> bool:
    """Test whether any word of a snake_case, camelCase or spaced `name` matches `pattern`."""
    tokens = re.findall(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", name)
    return any(re.fullmatch(pattern, token.lower()) for token in tokens)


def escape_formulas(values: pd.Series) -> pd.Series:
    """Prefix an apostrophe to each cell that a spreadsheet would evaluate (CSV injection)."""
    is_formula = values.str.match(FORMULA_PATTERN)
    return values.mask(is_formula, "'" + values) if is_formula.any() else values


def unescape_formulas(values: pd.Series) -> pd.Series:
    """Invert `escape_formulas`."""
    return values.mask(values.str.match("'" + FORMULA_PATTERN), values.str[1:])


# Missing values


def is_missing_marker(text: pd.Series) -> pd.Series:
    return text.str.lower().isin(MISSING_MARKERS) | text.str.fullmatch(SPREADSHEET_ERROR_PATTERN)


def require_non_null(values: pd.Series) -> pd.Series:
    """Return `values`, or raise InputError if any is missing."""
    if values.hasnans:
        raise InputError(
            f"Column {values.name!r} is blank in {values.isna().sum():,} of {len(values):,} rows. "
            "Remove totals and notes, but fill in customers: dropping them could bias the result."
        )
    return values


def _mask_missing_markers(values: pd.Series) -> pd.Series:
    if values.dtype.kind == "m":
        return values
    text = to_text(values)
    return text.mask(is_missing_marker(text))


# Type inference


def is_numeric_column(distinct: pd.Series) -> bool:
    """Test whether a column with these distinct values is numeric.

    With at most `MAX_LEVELS` values, one non-numeric value such as "5+" makes the column
    categorical. With more, such a value is an invalid cell of a numeric column.
    """
    if distinct.dtype.kind != "O":
        return distinct.dtype.kind in "biufm"
    numeric_share = is_numeric_text(distinct.head(SAMPLE_SIZE)).mean()
    if len(distinct) > MAX_LEVELS:
        return bool(numeric_share > MIN_MATCH_SHARE)
    return bool(
        numeric_share == 1 and not to_text(distinct).str.fullmatch(CLOCK_TIME_PATTERN).any()
    )


def is_numeric_text(values: pd.Series) -> pd.Series:
    """Test whether each non-missing cell is a duration, or a number with either decimal mark."""
    text = _strip_number_formatting(values).dropna()
    is_number = text.str.fullmatch(NUMBER_PATTERNS["."]) | text.str.fullmatch(NUMBER_PATTERNS[","])
    return is_number | _is_duration_column(values)


def is_digit_column(distinct: pd.Series) -> bool:
    """Test whether nearly all of these distinct values are strings of digits."""
    text = to_text(distinct.head(SAMPLE_SIZE))
    return bool(text.str.fullmatch(r"\d+").mean() > MIN_MATCH_SHARE)


def has_leading_zeros(distinct: pd.Series) -> bool:
    """Test for zero-padded digits such as 01234, which are a code and not a quantity."""
    if not is_digit_column(distinct):
        return False
    return bool(to_text(distinct.head(SAMPLE_SIZE)).str.fullmatch(r"0\d{3,}").any())


def is_boolean_column(labels: pd.Series) -> bool:
    return has_boolean_labels(labels.cat.categories.tolist())


def has_boolean_labels(labels: Sequence[str]) -> bool:
    """Test whether these lower-case labels are all boolean, apart from missing-value markers."""
    levels = {label for label in labels if not _is_unambiguously_missing(label)}
    # T and F may be the initials of categories, so they are boolean only beside true and false.
    if levels & {"t", "f"}:
        return levels <= {"t", "f", "true", "false"}
    return bool(levels) and levels <= set(BOOLEAN_LABELS)


def _is_unambiguously_missing(label: str) -> bool:
    if label in AMBIGUOUS_MISSING_MARKERS:
        return False
    if label == "" or label in MISSING_MARKERS:
        return True
    return bool(re.fullmatch(SPREADSHEET_ERROR_PATTERN, label))


def is_date_column(values: pd.Series) -> bool:
    if values.dtype.kind == "M":
        return True
    text = to_text(values.dropna().head(DATE_SAMPLE_SIZE)).str.lower()
    return bool(text.str.fullmatch(DATE_PATTERN).mean() > MIN_MATCH_SHARE)


def _is_iso_date_column(distinct: pd.Series) -> bool:
    text = to_text(distinct).dropna()
    return bool(text[~is_missing_marker(text)].str.match(r"\d{4}-\d\d-\d\d").mean() == 1)


def _is_duration_column(values: pd.Series) -> bool:
    if values.dtype.kind == "m":
        return True
    text = _mask_missing_markers(values.dropna().head(DURATION_SAMPLE_SIZE)).dropna()
    return bool(len(text) and text.str.fullmatch(f"{DURATION_PATTERN}|{CLOCK_TIME_PATTERN}").all())


def infer_decimal_mark(sample: pd.DataFrame, is_point_ambiguous: bool = False) -> str | None:
    """Infer the decimal mark by a majority vote of the numeric text columns, or return None.

    A column votes for a mark if one of its values is valid only with that mark. Without a
    majority, 1,234 is ambiguous, and 1.234 is ambiguous only if `is_point_ambiguous`.
    """
    point_votes = 0
    comma_votes = 0
    has_commas = False
    has_thousands_points = False
    for _, values in sample.select_dtypes(include=["str", "category"]).items():
        text = to_text(values.drop_duplicates()).dropna()
        stripped = _strip_number_formatting(text).dropna()
        matches_point = stripped.str.fullmatch(NUMBER_PATTERNS["."])
        matches_comma = stripped.str.fullmatch(NUMBER_PATTERNS[","])
        if (matches_point | matches_comma).mean() > MIN_MATCH_SHARE:
            if (matches_point & ~matches_comma).any():
                point_votes += 1
            if (matches_comma & ~matches_point).any():
                comma_votes += 1
            if matches_comma.all() and _is_point_thousands_separator(text, stripped):
                has_thousands_points = True
            if stripped.str.contains(",", regex=False).any():
                has_commas = True

    if comma_votes > point_votes:
        return ","
    if has_thousands_points:
        return None
    if point_votes > comma_votes:
        return "."
    return None if is_point_ambiguous or has_commas else "."


def _is_point_thousands_separator(text: pd.Series, stripped: pd.Series) -> bool:
    """Test for evidence that the point in values such as 4.280 separates thousands."""
    # A program that pads the decimal 4.280 with a zero would also pad 950.
    if stripped.str.contains(r"\.\d\d0$").any() and stripped.str.isdigit().any():
        return True
    # A price does not have three decimals.
    has_point = stripped.str.contains(".", regex=False).any()
    return bool(has_point and text.str.contains(CURRENCY_PATTERN).any())


# Parsing


def parse_feature(values: pd.Series) -> pd.Series:
    """Parse a feature as numbers, or as labels with one spelling each, by the rules of `plan`.

    Dates become days since 1970. A categorical column with few levels stays categorical.
    """
    values = convert_to_numpy_dtype(values)
    if values.dtype.kind != "O":
        return parse_quantity(values)
    is_categorical = isinstance(values.dtype, pd.CategoricalDtype)
    if is_categorical and len(values.cat.categories) <= MAX_LEVELS + 1:
        return _merge_spellings(values)
    distinct = values.drop_duplicates().dropna().head(SAMPLE_SIZE)
    is_date = len(distinct) > MAX_LEVELS and _is_iso_date_column(distinct)
    if is_date or (is_numeric_column(distinct) and not has_leading_zeros(distinct)):
        return parse_quantity(values)
    return _merge_spellings(values)


def _merge_spellings(values: pd.Series) -> pd.Series:
    """Replace each label by its most frequent spelling, and blank text by a missing value."""
    codes, distinct = pd.factorize(values)
    keys = normalize_labels(map(str, distinct))
    if len(set(keys) - {""}) == len(keys):
        return values
    spellings = pd.DataFrame({"key": keys, "label": np.asarray(distinct, dtype=object)})
    spellings["count"] = np.bincount(codes + 1)[1:]
    spellings["text"] = spellings["label"].astype("str")
    ranked = spellings.sort_values(["count", "text"], ascending=False)
    spelling_by_key = ranked[ranked["key"] != ""].groupby("key")["text"].first()
    merged = np.array([*spellings["key"].map(spelling_by_key), None], dtype=object)[codes]
    return pd.Series(merged, values.index, name=values.name, dtype="category")


def parse_quantity(values: pd.Series) -> pd.Series:
    """Parse numbers, dates or durations of any dtype as numbers. The unit of time is the day."""
    values = convert_to_numpy_dtype(values)
    if values.dtype.kind == "O":
        distinct = to_text(values.drop_duplicates().head(SAMPLE_SIZE))
        if not _is_iso_date_column(distinct):
            numbers = parse_numbers(values, infer_decimal_mark(distinct.to_frame()))
            return pd.Series(numbers, values.index, name=values.name)
        values = pd.to_datetime(to_text(values), errors="coerce", format="ISO8601", utc=True)
    if values.dtype.kind == "M":
        values = values - pd.Timestamp(0, tz=values.dt.tz)
    return values / pd.Timedelta(days=1) if values.dtype.kind == "m" else values


def parse_booleans(values: pd.Series) -> BoolArray:
    labels = to_labels(values)
    invalid = values[~labels.isin(BOOLEAN_LABELS).to_numpy()]
    if len(invalid):
        raise InputError(f"Column {values.name!r} must hold yes or no, not {invalid.iloc[0]!r}.")
    return labels.isin(TRUE_LABELS).to_numpy()


def parse_numbers(values: pd.Series, decimal: str | None) -> FloatArray:
    """Parse finite numbers, or durations as days. A missing value becomes NaN."""
    numbers = _parse_floats(values, decimal)
    if np.isinf(numbers).any():
        raise InputError(
            f"Column {values.name!r} holds an infinite number. Correct it, or leave the cell empty."
        )
    return numbers


def _parse_floats(values: pd.Series, decimal: str | None) -> FloatArray:
    if values.dtype.kind in "biuf":
        return values.to_numpy(dtype=float, na_value=np.nan)
    if isinstance(values.dtype, pd.CategoricalDtype):
        codes, distinct = pd.factorize(values)
        numbers = _parse_floats(pd.Series(distinct, name=values.name).astype("str"), decimal)
        return np.r_[numbers, np.nan][codes]
    if decimal == ".":
        with suppress(ValueError):  # The fast path, for unformatted numbers.
            return _cast_to_float(values.astype("str"))
    if _is_duration_column(values):
        durations = pd.to_timedelta(_mask_missing_markers(values), errors="coerce")
        return (durations / pd.Timedelta(days=1)).to_numpy(dtype=float, na_value=np.nan)

    stripped = _strip_number_formatting(values)
    mark = _resolve_decimal_mark(values, stripped, decimal)
    _require_one_currency(to_text(values).dropna())
    ungrouped = stripped.str.replace(THOUSANDS_SEPARATORS[mark], "", regex=False)
    return _cast_to_float(ungrouped.str.replace(",", ".", regex=False))


def _resolve_decimal_mark(values: pd.Series, stripped: pd.Series, decimal: str | None) -> str:
    """Return the mark with which every cell parses. Raise InputError if none or both do."""
    invalid_by_mark = {
        mark: stripped.notna() & ~stripped.str.fullmatch(NUMBER_PATTERNS[mark])
        for mark in decimal or NUMBER_PATTERNS
    }
    best_mark = min(invalid_by_mark, key=lambda mark: invalid_by_mark[mark].sum())
    is_invalid = invalid_by_mark[best_mark]
    if len(invalid_by_mark) == 2 and not any(mask.any() for mask in invalid_by_mark.values()):
        # Both marks are valid, so any cell that contains one is ambiguous.
        is_invalid = stripped.str.contains("[.,]")
    if not is_invalid.any():
        return best_mark

    first_invalid = values[is_invalid].head(1)
    problem = f"Cannot read {first_invalid.iloc[0]!r} in column {values.name!r} as a number."
    if is_numeric_text(first_invalid).all():
        raise InputError(t"{problem} Specify the decimal mark with {Parameter('decimal')}.")
    raise InputError(f"{problem} Correct it, or leave the cell empty.")


def _strip_number_formatting(values: pd.Series) -> pd.Series:
    """Remove currencies, percent signs and spaces, and write a negative sign as a leading "-"."""
    text = _mask_missing_markers(to_text(values))
    text = text.str.replace(NON_NUMERIC_PATTERN, "", regex=True)
    text = text.str.replace("−", "-", regex=False)
    # Accounting formats write -5 as (5) or as 5-.
    return text.str.replace(r"^\((.+)\)$|^([\d.,]+)-$", r"-\1\2", regex=True)


def _require_one_currency(text: pd.Series) -> None:
    prices = text[text.str.contains(CURRENCY_PATTERN)]
    currencies = prices.str.replace(f".*?({CURRENCY_PATTERN}).*", r"\1", regex=True).unique()
    if len(currencies) > 1:
        raise InputError(
            f"Column {text.name!r} mixes currencies: {', '.join(currencies)}. Convert them to one."
        )


def _cast_to_float(text: pd.Series) -> FloatArray:
    return pyarrow.array(text).cast("float64").to_numpy(zero_copy_only=False)
