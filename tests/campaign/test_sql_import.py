"""A seeded property test: after each engine's own CSV import, the SQL agrees with `score`."""

import csv
import io
import shutil
import sqlite3
import subprocess
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

from steadylift import score
from steadylift.campaign.sql import render_segments_sql
from steadylift.campaign.sql_hints import find_import_hints
from steadylift.io.features import infer_features, read_features
from steadylift.io.tables import read_table
from steadylift.stats.surrogate_tree import fit_surrogate_tree, get_segment_names

from trials import make_customers, make_trial, run_plan

ROW_COUNT = 300
AMOUNTS = np.random.default_rng(0).integers(-900, 4000, 40)
# The cells of a column, and whether every engine must read them without an error.
COLUMNS = {
    "plain": ([f"{amount / 8}" for amount in AMOUNTS] + ["", "n/a", "unknown"], True),
    "grouped": ([f"${abs(amount):,}.00" for amount in AMOUNTS], True),
    "brackets": ([f"({-amount})" if amount < 0 else f"{amount}" for amount in AMOUNTS], True),
    "trailing minus": ([f"{-amount}-" if amount < 0 else f"{amount}" for amount in AMOUNTS], False),
    "decimal comma": ([f"{amount},5" for amount in AMOUNTS], False),
    "grouping point": ([f"{abs(amount):,}".replace(",", ".") for amount in AMOUNTS], False),
    "days": ([f"{abs(amount)} days" for amount in AMOUNTS], False),
    "flag": (["1.00", "0.00", ""], True),
    "words": (["Yes", "NO", " y", "false"], True),
    "initials": (["F", "N", "T"], True),
    "times": (["09:00", "12:30", "17:00"], False),
    "full width": (["プランＡ", "プランａ", "プランＢ", "プランＣ"], True),
    "cyrillic": (
        ["Съешь ещё этих мягких французских булок", "ДА ВЫПЕЙ ЖЕ ЧАЮ", "да выпей же чаю", "Щи"],
        True,
    ),
    "codes": (["01234", "1234", "80331", "00501"], True),
    "padded": (["\N{IDEOGRAPHIC SPACE}gold", "gold\N{NO-BREAK SPACE}", "tin", "it's"], True),
}


class QueryError(Exception):
    """The database engine rejected the query."""


def query_sqlite_shell(path, sql):
    if shutil.which("sqlite3") is None:
        pytest.skip("The sqlite3 shell is not installed.")
    script = f".import --csv {path.name} customers\n.mode csv\n.headers on\n{sql}"
    result = subprocess.run(
        ["sqlite3", "-bail"], input=script, cwd=path.parent, capture_output=True, encoding="utf-8"
    )
    if result.returncode:
        raise QueryError(result.stderr)
    return pd.read_csv(io.StringIO(result.stdout))


def query_sqlite_module(path, sql):
    with closing(sqlite3.connect(":memory:")) as database, path.open(encoding="utf-8") as file:
        pd.DataFrame(csv.DictReader(file)).to_sql("customers", database, index=False)
        try:
            return pd.read_sql(sql, database)
        except pd.errors.DatabaseError as error:
            raise QueryError(error.__cause__) from error


def query_duckdb(path, sql):
    with duckdb.connect() as database:
        reader = "read_parquet" if path.suffix == ".parquet" else "read_csv"
        database.execute(f"CREATE TABLE customers AS FROM {reader}(?)", [str(path)])
        try:
            return database.sql(sql).df()
        except duckdb.Error as error:
            raise QueryError(error) from error


ENGINES = [query_sqlite_shell, query_sqlite_module, query_duckdb]


def draw_target_set(features, random):
    """Return an arbitrary Boolean mask that depends on every column of `features`."""
    code_sum = 0
    for _, values in features.items():
        if values.dtype.kind == "f":
            code_sum = code_sum + (values > values.median())
        else:
            code_sum = code_sum + (random.integers(2) + values.cat.codes)
    return (features.iloc[:, 0].notna() & (code_sum % 3 == 1)).to_numpy()


def build_query(path, random, decimal=None):
    """Return the SQL of a random tree over the file's columns, and each row's segment."""
    table = read_table(path, ["id"], 10**6)
    table = type(table)(table.title, table.cells, decimal or table.decimal)
    features = infer_features(table.cells.drop(columns="id"), table.decimal)[0]
    parsed = read_features(features, table.cells, table.decimal)
    root = fit_surrogate_tree(parsed, draw_target_set(parsed, random), depth=3)
    assert root.children
    hints = find_import_hints(table, root, features, "id")
    features_by_name = {feature.name: feature for feature in features}
    sql = render_segments_sql(root, features_by_name, "id", [], hints=hints)
    return sql, np.array(get_segment_names(root))[root.assign_segments(parsed)].tolist()


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("kind", COLUMNS)
def test_sql_matches_score_or_raises(tmp_path, kind, engine):
    random = np.random.default_rng(list(COLUMNS).index(kind))
    readable_kinds = [name for name, (_, is_readable) in COLUMNS.items() if is_readable]
    decimal = "," if kind in {"decimal comma", "grouping point"} else None
    if decimal:
        readable_kinds = readable_kinds[2:]  # The first two kinds have a decimal point.
    path = tmp_path / "customers.csv"
    for extra_column_count in (0, 1, 2):
        kinds = [kind, *random.choice(readable_kinds, extra_column_count)]
        table = pd.DataFrame({name: random.choice(COLUMNS[name][0], ROW_COUNT) for name in kinds})
        table.assign(id=range(ROW_COUNT)).to_csv(path, index=False)
        sql, expected = build_query(path, random, decimal)
        try:
            segments = engine(path, sql)["segment"].tolist()
        except QueryError as error:
            assert not COLUMNS[kind][1], error
            assert "parser stack" not in str(error)
        else:
            assert segments == expected


def test_parquet_duration_raises(tmp_path):
    random = np.random.default_rng(0)
    table = pd.DataFrame(
        {"id": range(99), "wait": pd.to_timedelta(random.integers(1, 30, 99), "D")}
    )
    path = tmp_path / "customers.parquet"
    table.to_parquet(path)
    with pytest.raises(QueryError, match="wait must hold plain numbers"):
        query_duckdb(path, build_query(path, random)[0])


@pytest.mark.parametrize("engine", ENGINES)
def test_plan_query_matches_score_on_formatted_numbers(tmp_path, engine):
    random = np.random.default_rng(0)
    spend = random.integers(100, 3000, 1500)
    customers = make_customers(random, 1500).assign(spend=[f"{amount:,}.00" for amount in spend])
    customers["customer_id"] = [f"A{index // 2}.1{'0' * (index % 2)}" for index in range(1500)]
    path = tmp_path / "customers.csv"
    customers.to_csv(path, index=False)
    result = run_plan(make_trial(random, customers, 0.39 * (spend > 1800)), cost=20, customers=path)
    rows = engine(path, result.sql)
    targets = score(result, path)
    assert rows["segment"].tolist() == targets["segment"].tolist()
    assert rows["contact"].tolist() == (rows["ticked"] & ~targets["holdout"]).tolist()
    assert np.mean(rows["ticked"] == targets["selected"]) > 0.95
