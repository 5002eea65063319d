"""The generated SQL assigns the same segments as the surrogate tree, in SQLite and DuckDB."""

import sqlite3
from contextlib import closing

import duckdb
import numpy as np
import pandas as pd
import pytest

from steadylift.campaign.sql import render_segments_sql
from steadylift.campaign.sql_hints import ImportHints
from steadylift.io.features import Feature, infer_features, read_features
from steadylift.stats.surrogate_tree import fit_surrogate_tree, get_segment_names

TABLE = pd.DataFrame({"id": [f"{index:03d}" for index in range(20)], "tier": ["gold", "tin"] * 10})
IS_GOLD = (TABLE["tier"] == "gold").to_numpy()


def query_sqlite(sql, table):
    with closing(sqlite3.connect(":memory:")) as database:
        table.to_sql("customers", database, index=False)
        return pd.read_sql(sql, database)


def query_duckdb(sql, table):
    return duckdb.connect().register("customers", table).sql(sql).df()


parametrize_engines = pytest.mark.parametrize("run_query", [query_sqlite, query_duckdb])


def build_query(table, selected, id_column="id", holdout_ids=()):
    """Fit a surrogate tree to `selected`, and return its SQL."""
    features = infer_features(table.drop(columns="id"), ".")[0]
    tree = fit_surrogate_tree(read_features(features, table, "."), selected, 3)
    features_by_name = {feature.name: feature for feature in features}
    return render_segments_sql(tree, features_by_name, id_column, holdout_ids)


def make_table_with_special_characters(random, amounts):
    """Return a table whose column names and labels need quoting or Unicode normalisation."""
    labels = ["it's; --", " Été", "ÉTÉ", "E\u0301te\u0301", None, "rare"]
    return pd.DataFrame(
        {
            'the "bill"': random.choice([*amounts, np.nan], 900),
            "o'plan": random.choice(labels, 900),
            "select": random.choice(["Yes", "no", "Y", None], 900),
            "id": range(900),
        }
    )


@parametrize_engines
@pytest.mark.parametrize("seed", range(6))
@pytest.mark.parametrize("is_text", [False, True])
def test_sql_segments_match_surrogate_tree(run_query, seed, is_text):
    random = np.random.default_rng(seed)
    pilot = make_table_with_special_characters(random, [0.1, 0.2, 0.4, 1e-7, 3e20])
    customers = make_table_with_special_characters(
        random, [0.1, 0.15, 0.3, 0.1 + 0.2, 0.05, 1.5e20]
    )
    customers = customers.replace({"rare": "unseen"})
    features = infer_features(pilot.drop(columns="id"), ".")[0]
    pilot_features = read_features(features, pilot, ".")
    customer_features = read_features(features, customers, ".")

    # Select each distinct combination of feature values with probability 0.5.
    combinations = pilot_features.groupby(list(pilot_features), dropna=False, observed=True)
    selected = (random.random(combinations.ngroups) < 0.5)[combinations.ngroup().to_numpy()]
    tree = fit_surrogate_tree(pilot_features, selected, depth=4)
    expected = np.array(get_segment_names(tree))[tree.assign_segments(customer_features)].tolist()

    sql = render_segments_sql(tree, {feature.name: feature for feature in features}, "id", [])
    table = customers.astype("str").fillna("") if is_text else customers
    assert run_query(sql, table)["segment"].tolist() == expected


@parametrize_engines
@pytest.mark.parametrize(
    "city", ["İzmir", "ΑΘΗΝΑΣ", "GROẞ", "\N{ANGSTROM SIGN}re", "Bern\t", "01234"]
)
def test_sql_normalises_categories_like_score(run_query, city):
    table = pd.DataFrame({"id": range(30), "city": [city, "80331", "99999"] * 10})
    sql = build_query(table, (table["city"] == city).to_numpy())
    assert run_query(sql, table)["ticked"].tolist() == [1, 0, 0] * 10


@pytest.mark.parametrize("column", ["id", "tier"])
def test_sqlite_raises_on_missing_column(column):
    sql = build_query(TABLE, IS_GOLD)
    with pytest.raises(Exception, match="no such column"):
        query_sqlite(sql, TABLE.rename(columns={column: "other"}))


@parametrize_engines
def test_sql_excludes_holdout_from_contacts(run_query):
    sql = build_query(TABLE, IS_GOLD, holdout_ids=["000", "004"])
    for table in (TABLE, TABLE.astype({"id": int}), TABLE.astype({"id": float})):
        rows = run_query(sql, table)
        assert list(rows) == ["id", "segment", "ticked", "contact"]
        assert rows["ticked"].tolist() == [1, 0] * 10
        assert rows["contact"].tolist() == [0, 0, 1, 0, 0, 0] + [1, 0] * 7
    assert run_query(sql, TABLE.assign(id="x" + TABLE["id"]))["contact"].isna().all()

    sql_without_holdout = build_query(TABLE, IS_GOLD, holdout_ids=None)
    assert not run_query(sql_without_holdout, TABLE)["contact"].any()
    sql_without_id = build_query(TABLE, IS_GOLD, id_column=None)
    assert list(run_query(sql_without_id, TABLE)) == ["id", "tier", "segment", "ticked"]


def render_split_query(feature, values, hints=None):
    """Return the SQL of a tree that separates the two `values` of `feature`."""
    table = pd.DataFrame({feature.name: values * 10})
    selected = np.tile([True, False], 10)
    tree = fit_surrogate_tree(read_features([feature], table, "."), selected, 1)
    return render_segments_sql(tree, {feature.name: feature}, "id", [], hints=hints)


@parametrize_engines
@pytest.mark.parametrize("cell", ["12,5", "1.234,567", "1,2345"])
def test_sql_raises_on_a_decimal_comma_among_grouping_commas(run_query, cell):
    hints = ImportHints(symbols={"bill": ","})
    sql = render_split_query(Feature("bill", "number"), [10, 2000], hints)
    grouped = pd.DataFrame({"id": ["a", "b"], "bill": ["12.5", "1,234,567.5"]})
    assert run_query(sql, grouped)["ticked"].tolist() == [1, 0]
    with pytest.raises(Exception, match="must hold plain numbers"):
        run_query(sql, grouped.replace({"12.5": cell}))


@parametrize_engines
def test_sql_raises_if_numerically_equal_labels_were_imported_as_numbers(run_query):
    labels = ["1.1", "1.10"]
    sql = render_split_query(Feature("version", "text", labels), labels)
    table = pd.DataFrame({"id": ["a", "b"], "version": labels})
    assert run_query(sql, table)["ticked"].tolist() == [1, 0]
    with pytest.raises(Exception, match="must be imported as text"):
        run_query(sql, table.astype({"version": float}))


def test_digits_that_differ_only_by_a_leading_zero_are_categories():
    [feature], _ = infer_features(pd.DataFrame({"tariff": ["01", "1", "2"] * 10}), ".")
    assert feature == Feature("tariff", "text", ["01", "1", "2"])
