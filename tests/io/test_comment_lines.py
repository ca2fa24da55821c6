"""Comment lines in text files are skipped, but column names and values may start with a comment marker."""

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from potentia.data.sample import prepare_sample
from potentia.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")

TABLE = pd.DataFrame({"town": ["Bern", "Oslo", "Rome"] * 10, "x": np.arange(30) / 4, "y": np.arange(30) % 7})


@pytest.mark.parametrize("separator", [",", "\t", ";", " "])
@pytest.mark.parametrize("marker", ["#", "# ", "## ", "// ", "% ", "! ", "* ", "-- "])
@pytest.mark.parametrize(
    "comments",
    [
        ["source, year, licence"],
        ["town x y", "town,x,y", "1,2,3"],
        ['size,"5', 'unit\t"in', ""],
        [f"key {index}, value, more; text" for index in range(300)],
    ],
    ids=["commas", "like a table", "quotes", "long"],
)
def test_comments_above_header_are_skipped(read_text, separator, marker, comments):
    preamble = "".join(f"{marker}{comment}\n" for comment in comments)
    assert_frame_equal(read_text(preamble + TABLE.to_csv(index=False, sep=separator)), TABLE)


def test_comments_below_title_are_skipped(read_text):
    assert_frame_equal(read_text("Report\n# source, year, licence\n" + TABLE.to_csv(index=False)), TABLE)


def test_comments_above_header_get_no_prediction(read_text):
    schema = prepare_sample(TABLE[["x", "y"]], range(30), classify=False).schema
    assert len(read_text("# columns: town,x,y\n" + TABLE.to_csv(index=False), schema=schema)) == 30


@pytest.mark.parametrize("name", ["#", "#town", "# of town", "% change"])
@pytest.mark.parametrize("preamble", ["", "## made by hand, today, here\n"])
def test_header_may_start_with_comment_marker(read_text, name, preamble):
    expected = TABLE.rename(columns={"town": name})
    assert_frame_equal(read_text(preamble + expected.to_csv(index=False)), expected)


@pytest.mark.parametrize("last_value", ["#000", "red"])
def test_values_may_start_with_comment_marker(read_text, last_value):
    assert read_text(f"#color,x\n#fff,1\n#abc,2\n{last_value},3\n")["#color"].tolist() == ["#fff", "#abc", last_value]


def test_ambiguous_comment_requires_header_option(read_text):
    content = "# name,town\nAnn,Bern\nBob,Oslo\n"
    with pytest.raises(InputError, match=r"Line 1 .*--header"):
        read_text(content)
    assert len(read_text(content, header=1)) == 2
    assert len(read_text(content, header=2)) == 1


@pytest.mark.parametrize("index", [1, 12, 31])
@pytest.mark.parametrize("comment", ["# recalibrated", "# checked, fine"])
def test_comments_below_header_are_skipped(read_text, index, comment):
    lines = TABLE.to_csv(index=False).splitlines()
    lines.insert(index, comment)
    assert_frame_equal(read_text("\n".join(lines)), TABLE)


NUMERIC_LINES = ["x,y,z", *(f"{index},{index % 7},{index / 2}" for index in range(40))]


def test_comment_without_space_in_numeric_column_is_skipped(read_text):
    lines = [*NUMERIC_LINES[:20], "#recalibrated", *NUMERIC_LINES[20:]]
    assert read_text("\n".join(lines))["x"].tolist() == list(range(40))


def test_commented_out_row_is_rejected_with_its_line(read_text):
    lines = [*NUMERIC_LINES[:20], "# 0,40,10.0", *NUMERIC_LINES[20:]]
    with pytest.raises(InputError, match=r"line 21 .*'#'"):
        read_text("\n".join(lines))


@pytest.mark.parametrize("error_value", ["#N/A", "#DIV/0!", "#NAME?", "####"])
def test_spreadsheet_error_value_is_no_comment(read_text, error_value):
    lines = [*NUMERIC_LINES[:20], f"{error_value},40,10.0", *NUMERIC_LINES[20:]]
    assert len(read_text("\n".join(lines))) == 41
