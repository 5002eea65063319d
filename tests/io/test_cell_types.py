"""Totals, typed workbook cells, IDs and encodings."""

import gzip
from datetime import time, timedelta

import numpy as np
import openpyxl
import pandas as pd
import pytest
from openpyxl.chart import BarChart

from steadylift import InputError, review, score
from steadylift.io.cells import parse_numbers
from steadylift.io.features import infer_features
from steadylift.io.ids import read_ids
from steadylift.io.sources import ReadOptions
from steadylift.io.tables import read_table

from trials import add_outcome, make_customers, make_trial, run_plan

RNG = np.random.default_rng(0)
CUSTOMERS = make_customers(RNG, 200).assign(
    bill=RNG.gamma(9, 6, 200).round(2), tier=RNG.choice(["gold", "tin"], 200), calls=3
)
CSV = CUSTOMERS.to_csv(index=False, lineterminator="\n")


def round_trip_csv(tmp_path, text, encoding="utf-8", **options):
    (tmp_path / "table.csv").write_bytes(text.encode(encoding))
    return read_table(tmp_path / "table.csv", ["customer_id"], 999, ReadOptions(**options))


def round_trip_workbook(tmp_path, rows):
    workbook = openpyxl.Workbook()
    for row in rows:
        workbook.active.append(row)
    workbook.create_chartsheet("Chart", 0).add_chart(BarChart())
    workbook.save(tmp_path / "table.xlsx")
    return read_table(tmp_path / "table.xlsx", rows[0], 999)


@pytest.mark.parametrize("position", [0, 50, 199])
@pytest.mark.parametrize("name", ["Total Fitness Ltd", "Suma Patel", "Total", "Average"])
def test_read_table_keeps_customer_named_like_total(name, position):
    customers = CUSTOMERS.astype({"age": float})
    customers.loc[position, ["customer_id", "age"]] = [name, np.nan]
    table = read_table(customers, [], 999)
    assert len(table.cells) == 200
    assert table.notices == ()


@pytest.mark.parametrize("label", ["Total", "Yhteensä", "合計", ""])
def test_read_table_drops_and_reports_total_with_any_label(tmp_path, label):
    total = f"{label},,{CUSTOMERS['bill'].sum():.0f},,\n"
    header, _, body = CSV.partition("\n")
    for text in (CSV + total, f"{header}\n{total}{body}", f"{CSV}{total}From the CRM,,,,\n"):
        table = round_trip_csv(tmp_path, text)
        assert table.cells["customer_id"].tolist() == CUSTOMERS["customer_id"].tolist()
        assert "of totals or notes from table.csv" in table.notices[0]


@pytest.mark.parametrize("row", ["Exported on Monday,,,,", "Total,9000,99999,,"])
def test_read_table_raises_for_ambiguous_last_row(tmp_path, row):
    with pytest.raises(InputError, match=r"Row 201, .* could be a customer or a summary"):
        round_trip_csv(tmp_path, f"{CSV}{row}\n")


def test_read_table_keeps_row_blank_only_in_required_columns():
    table = pd.DataFrame({"age": [30, None, 50], "name": ["a", "b", "c"]})
    assert len(read_table(table, ["age"], 99, optional_columns=[]).cells) == 3


@pytest.mark.parametrize("text", ["0,50", "0.50", "1,234"])
def test_typed_numbers_ignore_the_decimal_mark_of_text_cells(tmp_path, text):
    rows = [["usage", "mixed", "rate"], [1.856, 1.856, text], [2.125, "n/a", text], [3, 2, text]]
    table = round_trip_workbook(tmp_path, rows)
    assert parse_numbers(table.cells["usage"], table.decimal).tolist() == [1.856, 2.125, 3]
    mixed = parse_numbers(table.cells["mixed"], table.decimal)
    assert mixed == pytest.approx([1.856, np.nan, 2], nan_ok=True)


@pytest.mark.parametrize("six_hours", [timedelta(hours=6), time(6)])
def test_workbook_durations_parse_as_days(tmp_path, six_hours):
    table = round_trip_workbook(tmp_path, [["wait"], [six_hours], [timedelta(hours=36)]])
    assert parse_numbers(table.cells["wait"], table.decimal).tolist() == [0.25, 1.5]


def test_clock_times_are_numeric_at_high_cardinality(tmp_path):
    rows = [[time(minute=seconds // 60, second=seconds % 60)] for seconds in range(0, 7 * 99, 7)]
    table = round_trip_workbook(tmp_path, [["wait"], *rows])
    features, _ = infer_features(table.cells, table.decimal)
    assert features[0].kind == "number"
    assert parse_numbers(table.cells["wait"], table.decimal)[1] == pytest.approx(7 / 86_400)


def test_read_table_accepts_upper_case_compression_suffix(tmp_path):
    (tmp_path / "TABLE.CSV.GZ").write_bytes(gzip.compress(CSV.encode()))
    assert len(read_table(tmp_path / "TABLE.CSV.GZ", [], 999).cells) == 200


def test_read_ids_raises_for_inexact_floating_point_ids(tmp_path):
    assert read_ids(pd.Series(np.float32([1_000_001, 7])))[0].tolist() == ["1000001", "7"]
    long_id = 4_111_111_111_111_111
    for ids in (
        pd.Series(np.float32([20_000_001])),
        pd.Series(["4.11111E+15"]),
        round_trip_workbook(tmp_path, [["id"], [long_id]]).cells["id"],
        round_trip_workbook(tmp_path, [["id"], [long_id], ["C7"]]).cells["id"],
    ):
        with pytest.raises(InputError, match="too many digits"):
            read_ids(ids)


def test_infer_features_distinguishes_initials_from_booleans():
    table = pd.DataFrame({"grade": ["F", "N", "T"] * 9, "paid": ["T", "F", "t"] * 9})
    grade, paid = infer_features(table, ".")[0]
    assert grade.levels == ["f", "n", "t"]
    assert paid.kind == "flag"


@pytest.mark.parametrize(
    ("encoding", "name"), [("windows-1250", "Łódź"), ("cp1251", "Казань"), ("CP1254", "Şişli")]
)
def test_read_table_uses_declared_encoding_and_reports_non_utf_8(tmp_path, encoding, name):
    text = CSV.replace("gold", name)
    undeclared_table = round_trip_csv(tmp_path, text, encoding)
    assert "read as Windows-1252. If its letters look wrong" in undeclared_table.notices[0]
    options = ReadOptions(encoding=encoding)
    table = read_table(tmp_path / "table.csv", [], 999, options)
    assert set(table.cells["tier"]) == {name, "tin"}
    assert table.notices[0].endswith(f"read as Windows-{encoding[-4:]}.")
    (tmp_path / "table.csv").write_bytes(text.encode())
    assert set(read_table(tmp_path / "table.csv", [], 999, options).cells["tier"]) == {name, "tin"}


def test_read_table_reports_or_rejects_truncated_utf_8(tmp_path):
    path = tmp_path / "table.csv"
    path.write_bytes(CSV.replace("gold", "Zürich").encode().replace("ürich".encode(), b"\xc3", 1))
    assert "is not valid UTF-8" in read_table(path, [], 999).notices[0]
    with pytest.raises(InputError, match="is not text in utf_8"):
        read_table(path, [], 999, ReadOptions(encoding="UTF-8"))
    with pytest.raises(InputError, match=r"^encoding must name"):
        ReadOptions(encoding="klingon")


def test_accented_offer_round_trips_through_cp1252(tmp_path, caplog):
    customers = make_customers(RNG, 1500)
    result = run_plan(make_trial(RNG, customers).replace("offer", "Rückruf"))
    result.save(tmp_path / "plan")
    content = (tmp_path / "plan/targets.csv").read_bytes()
    # Without a byte order mark, Excel assumes the system code page.
    assert content.startswith(b"\xef\xbb\xbfcustomer_id,")
    results = add_outcome(RNG, pd.read_csv(tmp_path / "plan/targets.csv"), customers)
    results.to_csv(tmp_path / "results.csv", index=False, sep=";", decimal=",", encoding="cp1252")
    review_result = review(tmp_path / "plan", tmp_path / "results.csv")
    assert review_result.summary["contact"] == result.summary["contact"]
    assert "read as Windows-1252" in repr(review_result)
    customers.assign(note="é").to_csv(tmp_path / "base.csv", index=False, encoding="cp1252")
    assert score(result, tmp_path / "base.csv").attrs["notices"][0] in caplog.text
