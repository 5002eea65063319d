import csv
import datetime
import gzip
import zipfile
from decimal import Decimal
from itertools import product

import numpy as np
import pandas as pd
import polars as pl
import pytest

from steadylift import InputError
from steadylift.campaign.pilot import read_pilot
from steadylift.campaign.sample import sample_pilot
from steadylift.io.cells import parse_numbers
from steadylift.io.features import OTHER_LEVEL, Feature, infer_features
from steadylift.io.roles import Outcome
from steadylift.io.sources import ReadOptions
from steadylift.io.tables import read_table

TABLE = sample_pilot(300)
TABLE["monthly_bill"] = (TABLE["monthly_bill"] * 30).round(2)
TABLE.loc[3, "monthly_bill"] = np.nan
ROLE_COLUMNS = ["group", "churned"]


def read_experiment(source, **options):
    table = read_table(
        source, ROLE_COLUMNS, 10**6, ReadOptions(**options), mandatory_columns=ROLE_COLUMNS
    )
    experiment, _ = read_pilot(table, "group", "churned", good="no")
    return experiment


def format_csv(table=TABLE, lineterminator="\n", **options):
    return table.to_csv(index=False, lineterminator=lineterminator, **options)


def format_bills(template):
    return TABLE.assign(monthly_bill=TABLE["monthly_bill"].map(template.format, na_action="ignore"))


def pad_and_upper_case(table):
    table = table.copy()
    for name in table.select_dtypes("str"):
        table[name] = " " + table[name].str.upper()
    return table.rename(columns=str.upper)


def assert_matches_reference(experiment):
    expected = read_experiment(TABLE)
    pd.testing.assert_frame_equal(experiment.features.rename(columns=str.lower), expected.features)
    for name in ("arm", "outcome", "keys"):
        assert np.array_equal(getattr(experiment, name), getattr(expected, name))


CSV = format_csv()
SUBTOTAL_ROW = f"Subtotal,{TABLE['months'][:99].sum()},,,,,,,"
FOOTER = "Total customers,300,,,,,,,\nAverage,3,,5,,,,,\nSource: CRM,,,,,,,,\n"
TITLES = ["Spring pilot\n", "Pilot, spring, 2026\n\n", "a;b\tc\n", '"Two\nlines"\n']
CSV_VARIANTS = {
    "tabs": format_csv(sep="\t"),
    "german locale": "\ufeff" + format_csv(sep=";", decimal=",", lineterminator="\r\n"),
    "title": "Pilot results\n\n" + CSV,
    "padded title": "Pilot, March,,,,,,,\n,,,,,,,,\n" + CSV + ",,,,,,,,\n\n",
    "whitespace lines": CSV.replace("\n", "\n   \n", 2),
    "padded upper case": format_csv(pad_and_upper_case(TABLE)),
    "thousands separators": format_csv(format_bills("${:,.2f}")),
    "mixed line endings": CSV.replace("\n", "\r\n", 50).replace("\n0000200", "\r0000200"),
    "line break in header": CSV.replace("support_calls", '"support_calls\n"'),
    "trailing separator": CSV.replace("\n0000009", ",\n0000009"),
    "total": CSV + "Total,9000,,123456.5,,,,,\n\n",
    "subtotal and footer": CSV.replace("\n0000100", f"\n{SUBTOTAL_ROW}\n0000100") + FOOTER,
    "spaces before quotes": format_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "reversed columns": format_csv(TABLE[TABLE.columns[::-1]]),
    "index column": TABLE.set_axis(TABLE.index * 17).to_csv(),
    "currency codes": format_csv(format_bills("{:.2f} EUR")),
    "spreadsheet error": format_csv(na_rep="#DIV/0!"),
    "database null": format_csv(na_rep="\\N"),
    "durations": format_csv(TABLE.assign(months=pd.to_timedelta(TABLE["months"], "D"))),
    "booleans": format_csv(TABLE.replace({"yes": "TRUE", "no": "False"}), na_rep="N/A"),
} | {
    f"title {title!r}, separator {separator!r}": title + format_csv(sep=separator)
    for title, separator in product(TITLES, ",;\t|")
}


@pytest.mark.parametrize("variant", CSV_VARIANTS)
def test_read_table_returns_same_experiment_for_csv_variants(tmp_path, variant):
    path = tmp_path / "p[1].csv"
    path.write_bytes(CSV_VARIANTS[variant].encode())
    assert_matches_reference(read_experiment(path))


def test_labels_match_across_unicode_normal_forms():
    composed = "caf\u00e9"
    decomposed = "cafe\u0301"
    table = TABLE.replace({"call": composed, "north": composed})
    table[:100] = table[:100].replace({composed: decomposed})
    experiment = read_experiment(table)
    assert np.array_equal(experiment.arm, read_experiment(TABLE).arm)
    assert list(experiment.features["region"].cat.categories) == [
        composed,
        "east",
        "south",
        "west",
        OTHER_LEVEL,
    ]
    saved_feature = Feature("region", "text", [decomposed])
    assert saved_feature.read(pd.Series([composed, decomposed]), ".").tolist() == [
        decomposed,
        decomposed,
    ]
    outcomes = pd.Series([composed, "tea", decomposed])
    assert Outcome("drink", decomposed, "tea").read(outcomes, ".").tolist() == [1, 0, 1]


def test_read_table_reads_excel_and_parquet(tmp_path):
    TABLE.to_excel(tmp_path / "p.xlsx", index=False, startrow=2)
    TABLE.to_parquet(tmp_path / "p.parquet")
    assert_matches_reference(read_experiment(tmp_path / "p.xlsx"))
    assert_matches_reference(read_experiment(tmp_path / "p.parquet"))


def test_ambiguous_number_raises_without_decimal_option(tmp_path):
    table = TABLE.assign(monthly_bill=[f"{1 + index % 9}.{100 + index}" for index in range(300)])
    (tmp_path / "p.csv").write_text(format_csv(table, sep=";"))
    with pytest.raises(InputError, match=r"'1\.100' in column 'monthly_bill'.*decimal="):
        read_experiment(tmp_path / "p.csv")
    assert read_experiment(tmp_path / "p.csv", decimal=",").features["monthly_bill"].min() == 1100


@pytest.mark.parametrize(
    ("content", "message"),
    [
        (b"", "no rows"),
        (
            CSV.replace("0000007,", "0000007,,").encode(),
            "9 cells, but the row that starts .'0000007.*has 10",
        ),
        (bytes(range(256)) * 9, "not text"),
        (CSV.replace(",no\n", ',"no\n', 1).encode(), "quote is never closed"),
        (
            format_csv(
                TABLE.assign(monthly_bill=["5 USD", *map("{} €".format, range(299))])
            ).encode(),
            "mixes currencies",
        ),
        (format_csv(TABLE.assign(monthly_bill=["oops", *range(299)])).encode(), "'oops' in column"),
        (
            format_csv(TABLE.rename(columns={"plan": "months"})).encode(),
            "two columns named 'months'",
        ),
    ],
    ids=[
        "empty",
        "ragged",
        "binary",
        "open quote",
        "currencies",
        "invalid number",
        "duplicate column",
    ],
)
def test_read_table_raises_for_malformed_file(tmp_path, content, message):
    (tmp_path / "p.csv").write_bytes(content)
    with pytest.raises(InputError, match=message):
        read_experiment(tmp_path / "p.csv")


def test_read_table_raises_above_max_rows(tmp_path):
    (tmp_path / "p.csv").write_text(CSV)
    with pytest.raises(InputError, match="limit of 100 rows"):
        read_table(tmp_path / "p.csv", [], 100)


@pytest.mark.parametrize(
    ("file_name", "column"),
    [("Telco_customer_churn.xlsx", "Total Charges"), ("Telco_bin2_semicolon.csv", "TotalCharges")],
)
def test_read_table_reads_third_party_telco_exports(data_directory, file_name, column):
    table = read_table(data_directory / "as-saved" / file_name, [], 10_000)
    features, _ = infer_features(table.cells, table.decimal)
    kinds = {feature.name: feature.kind for feature in features}
    assert len(table.cells) == 7043
    assert kinds[table.find_column(column)] == "number"


@pytest.mark.parametrize(
    ("text", "expected_row"),
    [
        ("a;b\n" + "1,5;2,5\n" * 50, ["1,5", "2,5"]),
        ("a\tb\n" + "x, y, z\t1\n" * 50, ["x, y, z", "1"]),
        ("a,b\n'x,1\ny',2\n", ["y'", "2"]),
        ("a,b\n" + "x,1\n" * 30_000 + '"q,r",2\n', ["q,r", "2"]),
    ],
    ids=["decimal commas", "commas in text", "apostrophes", "late quote"],
)
def test_separator_detection_ignores_punctuation_in_cells(tmp_path, text, expected_row):
    (tmp_path / "p.csv").write_text(text)
    assert read_table(tmp_path / "p.csv", ["a", "b"], 10**6).cells.iloc[-1].tolist() == expected_row


@pytest.mark.parametrize(
    ("encoding", "name"),
    [
        *((encoding, "Besançon") for encoding in ("cp1252", "utf-16", "utf-8-sig")),
        *(("cp1252", name) for name in ("Zürich", "Århus", "São Paulo", "España", "Tromsø")),
        *(("utf-8", name) for name in ("Казань", "−5", "€5", "½")),
    ],
)
def test_read_table_detects_encoding(tmp_path, encoding, name):
    table = TABLE.replace({"north": name})
    (tmp_path / "p.csv").write_bytes(format_csv(table, sep=";", decimal=",").encode(encoding))
    pd.testing.assert_frame_equal(
        read_experiment(tmp_path / "p.csv").features, read_experiment(table).features
    )


def test_read_table_reads_gzip_and_single_file_zip(tmp_path):
    (tmp_path / "p.csv.gz").write_bytes(gzip.compress(CSV.encode()))
    assert_matches_reference(read_experiment(tmp_path / "p.csv.gz"))
    with zipfile.ZipFile(tmp_path / "p.zip", "w") as archive:
        archive.writestr("export/pilot.csv", CSV)
        archive.writestr("__MACOSX/export/._pilot.csv", "")
    assert_matches_reference(read_experiment(tmp_path / "p.zip"))
    with zipfile.ZipFile(tmp_path / "p.zip", "a") as archive:
        archive.writestr("more.csv", CSV)
    with pytest.raises(InputError, match="must hold one table"):
        read_experiment(tmp_path / "p.zip")


@pytest.mark.parametrize(
    ("raw_cell", "expected"),
    [
        (r'"27\" screen, black"', '27" screen, black'),
        (r'''"{""a"": ""\""hi\"", ok""}"''', r'{"a": "\"hi\", ok"}'),
        (r'"TV \"x\""', 'TV "x"'),
        (r'"C:\new\"', "C:\\new\\"),
    ],
)
def test_backslash_escapes_quote_only_in_nonstandard_csv(tmp_path, raw_cell, expected):
    (tmp_path / "p.csv").write_text(f"a,b\n{raw_cell},1\n")
    assert read_table(tmp_path / "p.csv", ["a"], 99).cells.to_numpy().tolist() == [[expected, "1"]]


def test_row_numbers_count_dropped_empty_rows(tmp_path):
    (tmp_path / "p.csv").write_text('Title\na,b\n1,x\n\n3,"y\ny"\n  \n,\n6,z,\n7,w\n')
    cells = read_table(tmp_path / "p.csv", ["a", "b"], 99).cells
    assert cells["a"].to_dict() == {1: "1", 3: "3", 6: "6", 7: "7"}


def test_read_table_keeps_rows_with_category_named_total():
    table = pd.DataFrame({"plan": ["Total", "Basic", "Total"], "bill": [1, 2, 3]})
    assert len(read_table(table, [], 99).cells) == 3
    unbilled = pd.DataFrame({"plan": ["Total", "Basic"] * 20, "bill": [None, 2] * 20})
    assert len(read_table(unbilled, [], 99).cells) == 40


def test_read_table_selects_sheet_with_required_columns(tmp_path):
    def write_workbook(**sheets):
        with pd.ExcelWriter(tmp_path / "p.xlsx") as writer:
            for name, table in sheets.items():
                table.to_excel(writer, sheet_name=name, index=False)
                writer.sheets[name].sheet_state = "hidden" if name == "old" else "visible"
        return tmp_path / "p.xlsx"

    cover = pd.DataFrame({"Notes": ["See the next sheet."]})
    assert_matches_reference(
        read_experiment(write_workbook(cover=cover, old=TABLE[:100], pilot=TABLE))
    )
    with pytest.raises(InputError, match=r"\['north', 'south'\].*sheet="):
        read_experiment(write_workbook(north=TABLE[:100], south=TABLE))
    assert_matches_reference(read_experiment(tmp_path / "p.xlsx", sheet="South"))
    with pytest.raises(InputError, match="Did you mean 'south'"):
        read_experiment(tmp_path / "p.xlsx", sheet="suoth")
    with pytest.raises(InputError, match="not a workbook"):
        read_experiment(TABLE, sheet="south")


@pytest.mark.parametrize(
    ("cells", "expected"),
    [
        (["(1,650.88)", "12.50", "3.5-"], [-1650.88, 12.5, -3.5]),
        (["EUR 12,50", "1.000,25 EUR", "#REF!"], [12.5, 1000.25, np.nan]),
        (["4.282", "1.204.000", "950"], [4282, 1_204_000, 950]),
        (["6,84,400.5 inr", "#SPILL!", "n.a."], [684_400.5, np.nan, np.nan]),
        (["HK$1.5", "HK$ 2", "<NA>"], [1.5, 2, np.nan]),
        (["4.282", "0.5", "950"], [4.282, 0.5, 950]),
    ],
)
def test_parse_numbers_reads_accounting_formats(tmp_path, cells, expected):
    (tmp_path / "p.tsv").write_text("a\tb\n" + "".join(f"{cell}\tx\n" for cell in cells))
    table = read_table(tmp_path / "p.tsv", ["a", "b"], 99)
    assert parse_numbers(table.cells["a"], table.decimal) == pytest.approx(expected, nan_ok=True)


@pytest.mark.parametrize("separator", ";\t|")
def test_parse_numbers_raises_for_ambiguous_point(tmp_path, separator):
    (tmp_path / "p.csv").write_text(f"a{separator}b\n4.282{separator}x\n950{separator}y\n")
    table = read_table(tmp_path / "p.csv", ["a", "b"], 99)
    with pytest.raises(InputError, match=r"'4\.282'.*decimal="):
        parse_numbers(table.cells["a"], table.decimal)


def test_infer_features_detects_postcodes_and_integer_dates():
    table = pd.DataFrame({"zip": [1234, 80331] * 10, "area": ["01234", "80331"] * 10})
    table = table.assign(sent=[20240131, 20240201] * 10, start_date=[45322, 45400] * 10)
    features, exclusion_reasons = infer_features(table, ".")
    assert [(feature.name, feature.kind) for feature in features] == [
        ("zip", "text"),
        ("area", "text"),
    ]
    assert set(exclusion_reasons) == {"sent", "start_date"}
    assert features[1].read(pd.Series([1234, 80331]), ".").tolist() == ["01234", "80331"]


def test_read_table_converts_parquet_decimals_dates_and_bytes(tmp_path):
    table = TABLE.assign(
        customer_id=[Decimal(f"{number}.000000000") for number in range(1, 301)],
        monthly_bill=TABLE["monthly_bill"].map(
            lambda bill: Decimal(f"{bill:.2f}"), na_action="ignore"
        ),
        joined=[datetime.date(2020, 1, 1 + index % 28) for index in range(300)],
    )
    table.set_axis(np.arange(300) % 7 * 3).to_parquet(tmp_path / "p.parquet")
    assert_matches_reference(read_experiment(tmp_path / "p.parquet"))
    assert_matches_reference(read_experiment(table))
    assert_matches_reference(
        read_experiment(pd.read_parquet(tmp_path / "p.parquet", dtype_backend="pyarrow"))
    )
    ids = {"long": [Decimal(10**20 + 1)], "binary": [b"\xff\x01"], "letters": [b"C7"]}
    pd.DataFrame(ids).to_parquet(tmp_path / "p.parquet")
    cells = read_table(tmp_path / "p.parquet", [], 9).cells
    assert cells.loc[1].tolist() == ["100000000000000000001", "ff01", "C7"]
    assert read_table(pd.DataFrame({"id": [10**20 + 1]}), [], 9).cells["id"][1] == cells["long"][1]


def test_read_table_accepts_polars_and_arrow_frames():
    assert_matches_reference(read_experiment(pl.from_pandas(TABLE)))
    assert_matches_reference(read_experiment(pl.from_pandas(TABLE).lazy()))
    assert_matches_reference(read_experiment(pl.from_pandas(TABLE).to_arrow()))
    with pytest.raises(InputError, match="not a table"):
        read_experiment(7)


def test_keys_ignore_leading_zeros_unless_ids_collide():
    assert_matches_reference(read_experiment(TABLE.astype({"customer_id": int})))
    colliding_ids = TABLE.replace({"0000002": "1"})
    assert len(set(read_experiment(colliding_ids).keys)) == 300


@pytest.mark.parametrize("cells", [["4.280", "950"], ["4.282 €", "1.204 €"]])
def test_thousands_point_stays_ambiguous_beside_decimal_column(tmp_path, cells):
    (tmp_path / "p.csv").write_text("a,app\n" + "".join(f"{cell},2.1\n" for cell in cells))
    table = read_table(tmp_path / "p.csv", ["a"], 99)
    assert parse_numbers(table.cells["app"], table.decimal).tolist() == [2.1, 2.1]
    with pytest.raises(InputError, match="decimal="):
        parse_numbers(table.cells["a"], table.decimal)


def test_infer_features_keeps_numbers_with_code_or_date_token_in_name():
    names = ["days_since_promo_code", "zip_median_income", "spend_to_date", "store_id"]
    table = pd.DataFrame(dict.fromkeys(names, 30_000 + np.arange(300) % 40))
    features, _ = infer_features(table, ".")
    assert [feature.kind for feature in features] == ["number", "number", "number", "text"]


def test_read_table_converts_named_index_to_columns():
    assert_matches_reference(read_experiment(TABLE.set_index(["customer_id", "region"])))
