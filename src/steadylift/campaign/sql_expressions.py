"""SQL expressions that read a cell as `score` does, in both SQLite and DuckDB."""

from collections.abc import Iterable, Sequence
from functools import cache
from itertools import batched
from unicodedata import normalize

import pandas as pd

from steadylift.campaign.sql_hints import ImportHints
from steadylift.io.cells import (
    FALSE_LABELS,
    MISSING_MARKERS,
    TRUE_LABELS,
)
from steadylift.io.features import OTHER_LEVEL, Feature
from steadylift.stats.surrogate_tree import Condition

WHITESPACE = " \t\xa0\u2002\u2003\u2007\u2009\u202f\u3000"
MAX_NESTED_CALLS = 8  # SQLite's parser has a stack of 100 entries before version 3.46.


def render_number_test(condition: Condition, hints: ImportHints) -> str:
    """Return a test that is true on the upper side of a split."""
    name = condition.column.feature
    # With an exponent the threshold is a double in both databases, and not a decimal.
    threshold = repr(condition.threshold) + ("" if "e" in repr(condition.threshold) else "e0")
    if_missing = "TRUE" if condition.column.fill > condition.threshold else "FALSE"
    is_above = f"CAST({_render_bare_number(name, hints)} AS DOUBLE) > {threshold}"
    return f"(CASE WHEN {_render_is_missing(name)} THEN {if_missing} ELSE {is_above} END)"


def _render_bare_number(name: str, hints: ImportHints) -> str:
    """Remove the symbols that the customers' file has. A parenthesis marks a negative number."""
    if not hints.symbols.get(name):
        return render_column(name)
    text = f"CAST({render_column(name)} AS VARCHAR)"
    for character in hints.symbols[name]:
        text = f"REPLACE({text}, '{character}', '{'-' if character == '(' else ''}')"
    return text


def render_label_test(level: str, feature: Feature, label_table: str | None) -> str:
    """A test on NULL is never true, so a missing value goes to the lower side of the split."""
    if feature.kind == "flag":
        return render_flag_test(feature.name, TRUE_LABELS if level == "Yes" else FALSE_LABELS)
    is_level = _render_level_test(
        feature, feature.levels if level == OTHER_LEVEL else [level], label_table
    )
    negation = "NOT " if level == OTHER_LEVEL else ""
    return f"({render_text(feature.name)} <> '' AND {negation}{is_level})"


def _render_level_test(feature: Feature, levels: Sequence[str], label_table: str | None) -> str:
    text = render_text(feature.name)
    spellings = {normalize(form, level) for level in levels for form in ("NFC", "NFD")}
    spellings |= {f"{level}.0" for level in levels if level.isdigit()} - {*feature.levels}
    if feature.is_code:
        codes = sorted(spelling.lstrip("0") for spelling in spellings)
        test = f"LTRIM({text}, '0') IN ({quote_list(codes)})"
    elif label_table:
        labels = quote_list(sorted(spellings))
        test = f"{text} IN (SELECT cell FROM {label_table} WHERE LOWER(label) IN ({labels}))"
    else:
        test = f"LOWER({text}) IN ({quote_list(sorted(spellings))})"
    if digits := sorted({"0", "1"} & {*levels}):
        test += f" OR {_render_digit_test(text, digits)}"
    return f"({test})"


def render_flag_test(name: str, spellings: Sequence[str]) -> str:
    text = render_text(name)
    is_digit = _render_digit_test(text, [spelling for spelling in spellings if spelling.isdigit()])
    return f"(LOWER({text}) IN ({quote_list(spellings)}) OR {is_digit})"


def _render_digit_test(text: str, digits: Sequence[str]) -> str:
    """Match 0 or 1 written with decimals, such as 1.00."""
    return (
        f"RTRIM({text}, '0') IN ({quote_list(digit + mark for digit in digits for mark in '.,')})"
    )


def _render_is_missing(name: str) -> str:
    text = render_text(name)
    markers = quote_list(["", *MISSING_MARKERS])
    return f"{render_column(name)} IS NULL OR LOWER({text}) IN ({markers}) OR {text} LIKE '#%'"


def render_check(feature: Feature, hints: ImportHints) -> str:
    """Return a condition that is true, or raises an error if any cell would be misread.

    SQLite casts any text to a number without complaint, and DuckDB's import may turn labels into
    times or numbers. An invalid JSON path is the one error whose message both databases quote.
    """
    column = render_column(feature.name)
    text = render_text(feature.name)
    is_text = f"LOWER(SUBSTR(TYPEOF({column}), 1, 4)) IN ('text', 'varc', 'enum')"
    if feature.kind == "number":
        bare_number = _render_bare_number(feature.name, hints)
        number = f"CAST({bare_number} AS DOUBLE)"
        cases = [
            f"WHEN {_render_is_missing(feature.name)} THEN FALSE",
            f"WHEN {is_text} AND {number} <> CAST({bare_number} AS VARCHAR) THEN TRUE",
        ]
        if "," in hints.symbols.get(feature.name, ""):
            cases.append(f"WHEN {_render_has_decimal_comma(text)} THEN TRUE")
        expected = "must hold plain numbers"
        if number_range := hints.number_ranges.get(feature.name):
            bounds = f"{number_range.low:.3e} AND {number_range.high:.3e}"
            cases.append(f"WHEN {number} <> 0 AND ABS({number}) NOT BETWEEN {bounds} THEN TRUE")
            if number_range.is_integer:
                cases.append(f"WHEN {number} <> ROUND({number}) THEN TRUE")
            expected += ", without grouping, and durations in days"
        is_misread = f"CASE {' '.join(cases)} ELSE FALSE END"
    else:
        is_integer = f"LTRIM({text}, '0123456789') IN ('', '.0')"
        is_level = f"LOWER({text}) IN ({quote_list(feature.levels or [''])})"
        is_misread = f"NOT ({is_text} OR {is_integer} OR {is_level})"
        if _has_numerically_equal_levels(feature):
            is_misread = f"{column} IS NOT NULL AND NOT {is_text}"
        expected = "must be imported as text"
    message = quote_text(f"$ Column {feature.name} {expected}, but holds ")
    raise_error = f"JSON_EXTRACT('{{}}', {message} || {text})"
    return f"(SELECT COUNT({raise_error}) FROM customers WHERE {is_misread}) = 0"


def _render_has_decimal_comma(text: str) -> str:
    """Return a test for a comma that cannot be grouping thousands, as in 12,5 or 1.234,567."""
    group = "*,[0-9][0-9][0-9]"
    is_grouped = f"{text} GLOB '{group}*' AND NOT {text} GLOB '{group}[0-9]*'"
    return f"{text} LIKE '%.%,%' OR ({text} LIKE '%,%' AND NOT ({is_grouped}))"


def _has_numerically_equal_levels(feature: Feature) -> bool:
    """Test for levels such as 1.1 and 1.10, which an import as numbers would merge."""
    numbers = pd.to_numeric(pd.Series(feature.levels, dtype="str"), errors="coerce")
    return not numbers.dropna().is_unique


def add_label_table(feature: Feature, capitals: dict[str, str], lookup_tables: list[str]) -> str:
    """Append tables that lower-case each distinct cell, and return the name of the last.

    SQLite's LOWER handles only ASCII, so other capitals are replaced, a few in each table.
    """
    text = render_text(feature.name)
    table = f"labels_{len(lookup_tables)}"
    lookup_tables.append(
        f"{table} AS (SELECT DISTINCT {text} AS cell, {text} AS label FROM customers)"
    )
    for batch in batched(capitals.items(), MAX_NESTED_CALLS, strict=False):
        label = "label"
        for capital, letter in batch:
            label = f"REPLACE({label}, {quote_text(capital)}, {quote_text(letter)})"
        previous = table
        table = f"labels_{len(lookup_tables)}"
        lookup_tables.append(f"{table} AS (SELECT cell, {label} AS label FROM {previous})")
    return table


def find_capitals(feature: Feature) -> dict[str, str]:
    """Return the non-ASCII capitals whose lower case occurs in the feature's levels."""
    if not feature.levels:
        return {}
    letters = set("".join(normalize(form, "".join(feature.levels)) for form in ("NFC", "NFD")))
    return {capital: lower for capital, lower in _list_capitals().items() if set(lower) <= letters}


@cache
def _list_capitals() -> dict[str, str]:
    """Map each non-ASCII capital to the lower case that `score` gives it."""
    letters = map(chr, range(128, 0x20000))
    capitals = [letter for letter in letters if letter != letter.lower()]
    return dict(zip(capitals, pd.Series(capitals).str.lower(), strict=True))


def render_text(name: str) -> str:
    return f"TRIM(CAST({render_column(name)} AS VARCHAR), {quote_text(WHITESPACE)})"


def render_column(name: str) -> str:
    """Qualify the name, since SQLite reads an unknown unqualified column as a string."""
    return f"customers.{quote_name(name)}"


def quote_name(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def quote_text(value: str) -> str:
    return "'" + value.replace("'", "''") + "'"


def quote_list(values: Iterable[str]) -> str:
    return ", ".join(map(quote_text, values))
