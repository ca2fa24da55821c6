"""Dialects, options and errors of delimited text files."""

import csv
import gzip

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from potentia.data.sample import prepare_sample
from potentia.diagnostics.messages import format_diagnostic
from potentia.errors import InputError
from potentia.io.files import read_table

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")

ROW_COUNT = 24
TABLE = pd.DataFrame(
    {
        "town": ["Zürich", "Besançon", "Ørsted, Nord"] * 8,
        "age": np.arange(20, 20 + ROW_COUNT),
        "income": [np.nan, *(1000.25 + 517.5 * np.arange(ROW_COUNT - 1))],
        "visits": 990 + 7 * np.arange(ROW_COUNT),
        "seen": pd.date_range("2024-01-05", periods=ROW_COUNT, unit="us"),
        "education": ["None", "Some"] * 12,
        "smoker": ["yes", "yes", "no"] * 8,
    }
)


def format_csv(frame=TABLE, **options):
    return frame.to_csv(**{"index": False, "lineterminator": "\n", **options})


def format_columns(separator=",", decimal=".", **formatters):
    """Return `TABLE` as CSV, with the cells of each named column passed through its formatter."""
    columns = {name: TABLE[name].map(formatter, na_action="ignore") for name, formatter in formatters.items()}
    return format_csv(TABLE.assign(**columns), sep=separator, decimal=decimal)


def insert_line(index, text):
    """Return `TABLE` as CSV, with the line `text` inserted at `index`."""
    lines = format_csv().splitlines()
    return "\n".join([*lines[:index], text, *lines[index:]]) + "\n"


EQUIVALENT_FILES = {
    "clean": format_csv(),
    "semicolons": format_csv(sep=";"),
    "tabs": format_csv(sep="\t"),
    "pipes": format_csv(sep="|"),
    "decimal commas": format_csv(sep=";", decimal=","),
    "quoted decimal commas": format_csv(decimal=","),
    "thousands": format_columns(income="{:,}".format, visits="{:,}".format),
    "thousands with points": format_columns(";", ",", visits=lambda count: f"{count:,}".replace(",", ".")),
    "currency and percent signs": format_columns(income="${:,.2f}".format, age="{} %".format),
    "declared separator": "sep=;\n" + format_csv(sep=";"),
    "byte-order mark": format_csv().encode("utf-8-sig"),
    "UTF-16": format_csv(sep="\t").encode("utf-16"),
    "Windows-1252": format_csv().encode("cp1252"),
    "CRLF": format_csv(lineterminator="\r\n"),
    "CR": format_csv(lineterminator="\r"),
    "gzip": gzip.compress(format_csv().encode("cp1252"), mtime=0),
    "title": "Survey of towns, 2024\n\n" + format_csv(),
    "padded title": "Survey;;;;;;\nExported;2024-05-01;;;;;\n;;;;;;\n" + format_csv(sep=";"),
    "blank rows": insert_line(5, "\n   ") + "\n\n",
    "rows of separators": insert_line(5, ",,,,,,") + ",,,,,,\n",
    "trailing separators": format_csv().replace("\n", ",\n"),
    "one trailing separator": format_csv()[:-1] + ",,\n",
    "index": format_csv(index=True),
    "row names of R": format_csv(TABLE.set_axis(range(1, ROW_COUNT + 1)), index=True)[1:],
    "spaces": format_csv(sep=";").replace(";", " ; "),
    "quotes after spaces": format_csv(sep="|", quoting=csv.QUOTE_ALL).replace("|", ", "),
    "mixed case": format_csv().replace("yes", "Yes", 2).replace("yes", "YES", 1),
    "day first": format_csv(date_format="%d.%m.%Y"),
    "month first": format_csv(date_format="%m/%d/%y"),
    "month names": format_csv(date_format="%b %d, %Y"),
    "NA": format_csv(na_rep="NA"),
    "n/a": format_csv(na_rep="n/a"),
    "point": format_csv(na_rep="."),
    "refused": format_csv(na_rep="refused"),
    "units": insert_line(1, ",years,EUR,-,,,"),
    "one unit": insert_line(1, ",,$,,,,"),
    "dashes for units": insert_line(1, ",-,-,-,,,"),
    "repeated header": insert_line(9, ",".join(TABLE)),
    "total and source": format_csv() + "Total,756,153950.75,25692,,,\n\nSource: our own survey\n",
}


@pytest.mark.parametrize("variant", EQUIVALENT_FILES)
def test_read_table_reads_equivalent_files_as_same_table(read_text, variant):
    assert_frame_equal(read_text(EQUIVALENT_FILES[variant]), TABLE)


@pytest.mark.parametrize(
    ("content", "options", "message"),
    [
        ("a,b,a\n1,2,3\n", {}, "2 columns named 'a'"),
        (insert_line(1, "x,1,2,3,4,5,6,7"), {}, "Line 2 has 8 cells, but the header has 7"),
        ("Title\n\n" + insert_line(7, "x,1,2,3,4,5,6,7"), {}, "Line 10 has 8 cells"),
        ("a,b\n" + "1,2\n" * 80_000 + "1,2,3\n", {}, "Line 80002 has 3 cells"),
        ("a,b,\n" + "1,2,\n" * 80_000 + "1,2,3\n", {}, "Line 80002 has 3 cells"),
        ('a,b,c\n1,2,x\n1,2,"y\n3,4,z\n5,6,z\n', {}, "quotation mark .* line 3"),
        ('a,b,c,d\n1,2,"x,0\n3,4,y,0\n5,6,"z,0\n', {}, "quotation mark .* line 2"),
        ("a;b\n1,234;x\n2,500;y\n", {}, "'a' has '1,234'.*--decimal"),
        ("a\tb\n1.234\tx\n987\ty\n", {}, "'a' has '1.234'.*--decimal"),
        ("a,b\n01/02/2024,x\n03/04/2024,y\n", {}, "'a' has '01/02/2024'.*--date-order"),
        ('a,b\n1.234,"1,2"\n2.345,3\n', {}, "'b' has '1,2' in line 2.*--decimal.*--categorical"),
        ("a;b\n" + "999;x\n" * 300 + "1.000;y\n", {}, "'a' has '1.000'.*--decimal"),
        ("a,b\n$5,x\n€6,y\n", {}, "mixes units"),
        ("a,b\n5%,x\n0.06,y\n", {}, "mixes units"),
        ("5.1,3.5,4.4,x\n4.9,3.0,1.4,y\n", {}, "column names.*--header"),
        ("", {}, "empty"),
        (format_csv().encode("utf-16-le"), {}, "--encoding"),
        (format_csv().encode("cp1252"), {"encoding": "utf-8"}, "--encoding"),
        (gzip.compress(format_csv().encode(), mtime=0)[:-30], {}, "damaged"),
        (b"PK\x03\x04 and no more", {}, "spreadsheet"),
        (format_csv(), {"encoding": "utf-9"}, "no encoding 'utf-9'"),
        (format_csv(), {"separator": "::"}, "one ASCII character"),
        (format_csv(), {"sheet": 2}, "no sheets"),
        (format_csv(), {"drop": ["incme"]}, "Did you mean 'income'"),
    ],
    ids=lambda value: value if isinstance(value, str) and len(value) < 50 else "",
)
def test_read_table_error_names_cause(read_text, content, options, message):
    with pytest.raises(InputError, match=message):
        read_text(content, **options)


@pytest.mark.parametrize(("name", "separator"), [("table.csv", ","), ("table.tsv", "\t"), ("table.txt", " ")])
@pytest.mark.parametrize("compression_suffix", ["", ".gz"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_read_table_reads_documented_text_formats(tmp_path, name, separator, compression_suffix, encoding):
    path = tmp_path / (name + compression_suffix)
    TABLE.to_csv(path, sep=separator, encoding=encoding, index=False, na_rep="NA")
    assert path.read_bytes().startswith(b"\x1f\x8b") == bool(compression_suffix)
    assert_frame_equal(read_table(path), TABLE)


@pytest.mark.parametrize("encoding", ["shift_jis", "cp1251", "utf-16-be", "utf-32"])
def test_read_table_uses_given_encoding(tmp_path, encoding):
    expected = TABLE.assign(town=["Омск", "Тула"] * 12)
    expected.to_csv(tmp_path / "table.csv", encoding=encoding, index=False)
    assert_frame_equal(read_table(tmp_path / "table.csv", encoding=encoding), expected)


def test_read_table_error_names_missing_file(tmp_path):
    with pytest.raises(InputError, match=r"absent\.csv"):
        read_table(tmp_path / "absent.csv")


@pytest.mark.parametrize(
    ("content", "options", "expected"),
    [
        ("a;b\n1,234;x\n2,500;y\n", {"decimal": ","}, [1.234, 2.5]),
        ("a;b\n1,234;x\n2,500;y\n", {"decimal": "."}, [1234, 2500]),
        ("a;b\n1,234;0,5\n2,500;1\n", {}, [1.234, 2.5]),
        ("a,b\n01/02/2024,x\n", {"date_order": "mdy"}, [pd.Timestamp("2024-01-02")]),
        ("a,b\n01/02/2024,25/12/2024\n", {}, [pd.Timestamp("2024-02-01")]),
        ("a,b\n1,01/02/2024\n", {"drop": "b"}, [1]),
        ("a,b\n01,x\n10,y\n", {}, ["01", "10"]),
        ("a,b\n01,x\n10,y\n", {"numeric": ["a"]}, [1, 10]),
        ("a,b\n1.10,x\n1.1,y\n", {"categorical": ["a"]}, ["1.10", "1.1"]),
        ("a,b\n12345678901234567891,x\n12345678901234567892,y\n", {}, ["12345678901234567891", "12345678901234567892"]),
        ("a,b\nNA,1\nDE,2\nFR,3\nUS,4\n", {}, ["NA", "DE", "FR", "US"]),
        ("a,b\nTRUE,1\nfalse,2\n", {}, [True, False]),
        ('a,b\n"x\ny",1\nz,2\n', {}, ["x\ny", "z"]),
        ("a,2019,2020,2021\nx,1,2,3\n", {}, ["x"]),
        ("a,,c\nx,y,z\nx,v,w\n", {}, ["x", "x"]),
        ("made,today\na,b\n1,2\n", {"header": 2}, [1]),
        ("Wave,3\n\na,b\n1,2\n3,4\n", {}, [1, 3]),
        ("a,b\r\r\nx,y\r\r\nz,w\r\r\n", {}, ["x", "z"]),
        ("a,b\nPartial,x\nNone,y\nTotal,x\n", {}, ["Partial", "None", "Total"]),
        ("a,b\n1,x,\n2,y,\n3,z,\n4,x,\n", {}, [1, 2, 3, 4]),
        ('a,b\n"Dear Ann, Bob,\nthanks, again",1\n', {}, ["Dear Ann, Bob,\nthanks, again"]),
        ("a b\n1 2\n", {"separator": " "}, [1]),
        ("a\n1\n2\n", {}, [1, 2]),
        ("a,b\n", {}, []),
        ("a,b\n年齢,1\n".encode("shift_jis"), {"encoding": "shift_jis"}, ["年齢"]),
    ],
)
def test_read_table_resolves_column_from_options_and_other_columns(read_text, content, options, expected):
    assert read_text(content, **options)["a"].tolist() == expected


def test_read_table_handles_irregular_cells_below_inspected_top(read_text):
    frame = read_text(("a,b,c\n" + "1.5,north,7\n" * 100_000 + 'refused,Orléans,"1,200",\n').encode("cp1252"))
    assert frame.shape == (100_001, 3)
    assert_array_equal(frame["a"][-2:], [1.5, np.nan])
    assert frame.iloc[-1, 1:].tolist() == ["Orléans", 1200]


def test_read_table_reads_thousands_of_columns(read_text):
    expected = pd.DataFrame(np.arange(36_000).reshape(12, 3000)).add_prefix("gene ")
    assert_array_equal(read_text(format_csv(expected)), expected)


def test_read_table_reads_identifiers_and_timestamps_of_long_file(read_text):
    indices = np.arange(100_100)
    timestamps = pd.to_datetime(indices * 61, unit="s").as_unit("us")
    expected = pd.DataFrame({"key": [f"k{index}" for index in indices], "time": timestamps, "x": indices})
    content_with_empty_row = format_csv(expected).replace("\nk7,", "\n,,\nk7,")
    assert_frame_equal(read_text(content_with_empty_row), expected)


def test_prepare_sample_reports_file_diagnostics_and_line_numbers(read_text):
    frame = read_text("Title\n" + format_csv(na_rep="refused").replace(",31,", ",3100,").replace("yes", "YES", 1))
    y = frame.pop("smoker")
    sample = prepare_sample(frame, y, classify=True)
    assert "'refused'" in format_diagnostic(sample.schema.columns[2].diagnostics[0])
    assert "1 line above the header" in format_diagnostic(sample.diagnostics[0])
    assert "'smoker': 1 cell joined" in format_diagnostic(sample.diagnostics[1])
    assert "'age' has a value in line 14 of the file" in format_diagnostic(sample.warnings[0])


def test_read_table_with_schema_types_columns_as_in_training(read_text):
    lines = [f"{'01' if row % 2 else 'x'};{row},5;{row + 1}/02/2024" for row in range(20)]
    training_frame = read_text("\n".join(["ward;dose;seen", *lines]))
    schema = prepare_sample(training_frame, [0, 0, 1, 1] * 5, classify=True).schema

    frame = read_text("id;seen;dose;ward\n007;03/02/2024;1,250;01\n", schema=schema)
    assert frame.iloc[0].tolist() == ["007", pd.Timestamp("2024-02-03"), 1.25, "01"]
    assert [values[0] for values in schema.read_columns(frame)] == [0, 1.25, 19756]
    assert len(read_text("seen,dose,ward\n,1,x\n,,\n\n,2,x\n,,\n", schema=schema)) == 4

    unparseable_frame = read_text("seen,dose,ward\n,high,x\n", schema=schema)
    _, diagnostics = schema.read_columns_with_diagnostics(unparseable_frame)
    message = format_diagnostic(diagnostics[0])
    assert "'dose': 1 cell with no number like the others counted as missing, first in line 2" in message
