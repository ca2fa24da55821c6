"""Tables that R's write.table writes, and whitespace-separated tables."""

import csv
import io

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from potentia.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")

TABLE = pd.DataFrame(
    {
        "home town": ["New York, NY", "Oslo, NO", "Rome; Lazio, IT"] * 4,
        "x": [np.nan, *np.arange(11) * 12.25 - 30],
        "y": [*np.arange(11) % 5, np.nan],
    }
)
NUMBERS = pd.DataFrame({"x": np.arange(12) * 12.25 - 30, "y": np.arange(12) % 5, "z": np.arange(12) ** 3})
ROW_NAMES = {
    "sequential": [str(index) for index in range(1, 13)],
    "subset": [str(7 * index % 31) for index in range(1, 13)],
    "resampled": [f"{index // 2}.{index % 2 + 1}" for index in range(12)],
    "text": [f"Mazda RX{index}" for index in range(12)],
}


def format_as_r_table(table, row_names, separator=" "):
    """Return what write.table writes: quoted text, NA, and no header cell above the row names."""
    text = table.set_axis(row_names).to_csv(sep=separator, index_label=False, quoting=csv.QUOTE_NONNUMERIC, na_rep="NA")
    return text.replace('"NA"', "NA")


@pytest.mark.parametrize("separator", [" ", "\t", ","])
@pytest.mark.parametrize("row_names", ROW_NAMES)
@pytest.mark.parametrize("table", [TABLE, NUMBERS], ids=["mixed", "numbers"])
def test_r_table_is_read_without_row_names(read_text, table, row_names, separator):
    assert_frame_equal(read_text(format_as_r_table(table, ROW_NAMES[row_names], separator)), table)


@pytest.mark.parametrize(
    "table",
    [NUMBERS[["x"]], TABLE[["home town"]], pd.DataFrame({"a": list("abcdefghijkl"), "b": list("mnopqrstuvwx")})],
    ids=["one number", "one text", "distinct texts"],
)
def test_narrow_r_table_is_read(read_text, table):
    assert_frame_equal(read_text(format_as_r_table(table, ROW_NAMES["text"])), table)


@pytest.mark.parametrize(
    "content",
    [
        NUMBERS.to_csv(sep=" ", index=False),
        NUMBERS.to_csv(sep=" ", index=False, quoting=csv.QUOTE_NONNUMERIC),
        NUMBERS.to_csv(sep=" ", index=False, decimal=","),
        NUMBERS.to_csv(sep=" ", index=False).replace("\n", " \r\n"),
        NUMBERS.set_axis(range(1, 13)).to_csv(sep=" ", index_label=False),
        NUMBERS.to_string(index=False),
        NUMBERS.to_string(),
        NUMBERS.to_csv(sep="\t", index=False).replace("5\t", "5\t\t"),
        "Results\n" + NUMBERS.to_string(index=False),
    ],
    ids=["single", "quoted", "decimal comma", "trailing", "unquoted row names", "aligned", "index", "tabs", "title"],
)
def test_whitespace_separated_table_is_read(read_text, content):
    assert_frame_equal(read_text(content), NUMBERS)


def test_quoted_commas_do_not_separate_cells(read_text):
    assert_frame_equal(read_text(TABLE.iloc[:, ::-1].to_csv(sep=" ", index=False, na_rep="NA")), TABLE.iloc[:, ::-1])


@pytest.mark.parametrize("separator", [" ", "\t"])
def test_r_backslash_escapes_are_read(read_text, separator):
    content = '"x"|"y"\n"1"|"disk 5\\""|2\n"2"|"ok"|4\n"3"|"a \\"b\\" c"|6\n'.replace("|", separator)
    assert read_text(content).to_dict("list") == {"x": ['disk 5"', "ok", 'a "b" c'], "y": [2, 4, 6]}


@pytest.mark.parametrize("separator", [",", "\t"])
def test_backslashes_are_kept_where_quotes_are_doubled(read_text, separator):
    expected = pd.DataFrame({"json": ['{"a": "x\\"y"}', "C:\\data\\"], "y": [1, 2]})
    assert_frame_equal(read_text(expected.to_csv(sep=separator, index=False, quoting=csv.QUOTE_ALL)), expected)


def test_unquoted_text_columns_are_read(read_text):
    assert read_text("name town sex\nAnn Bern f\nBob Oslo m\n")["town"].tolist() == ["Bern", "Oslo"]


def test_numpy_savetxt_header_is_read(read_text):
    buffer = io.StringIO()
    np.savetxt(buffer, NUMBERS, header="x y z")
    assert_frame_equal(read_text(buffer.getvalue()), NUMBERS)


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ("x  y  z\n1  2  3\n4     6\n7  8  9\n", 3),
        ("x y z\n" + "1 2 3\n" * 60_000 + "4 6\n", 60_002),
        ("town     x\nOslo     1\nNew York 2\nRome     3\n", 3),
        ("body mass  age\n70  31\n80  45\n", 2),
        ("x y\na 1 2\nb 3 4\nc 5 6\n", 2),
        ('"t" "a" "b"\n"1" 2024-01-02 10:00:00 "u" "v"\n"2" 2024-01-03 11:00:00 "w" "x"\n', 2),
    ],
    ids=[
        "empty cell",
        "empty cell below inspected top",
        "space in cell",
        "space in name",
        "unquoted text row names",
        "R times",
    ],
)
def test_ambiguous_whitespace_table_is_rejected(read_text, content, line):
    with pytest.raises(InputError, match=f"Line {line} .*--separator"):
        read_text(content)


@pytest.mark.parametrize(
    "content",
    [
        "full name\nAnn Lee\nBob Ray\n",
        "address\n12 Main St\n4 High St\n",
        "birth date\n1 March 2001\n2 May 1999\n",
        "net pay\n1 200\n13 400\n",
    ],
)
def test_single_column_with_spaces_is_not_split(read_text, content):
    assert read_text(content).shape == (2, 1)


@pytest.mark.parametrize("content", ["a,b\nx,1,5\ny,2,5\nz,3,5\n", "a\tb\n7\t1\t5\n3\t2\t5\n9\t3\t5\n"])
def test_extra_cell_in_every_row_is_not_read_as_row_names(read_text, content):
    with pytest.raises(InputError, match="Line 2 has 3 cells"):
        read_text(content)
