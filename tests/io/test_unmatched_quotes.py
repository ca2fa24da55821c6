"""Quoted multiline cells are read, and an unmatched quotation mark is rejected with its line number."""

import csv
import io

import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from potentia.errors import InputError

pytestmark = pytest.mark.filterwarnings("ignore::potentia.PotentiaWarning")

MULTILINE_CELLS = [
    "one\ntwo",
    "12 Main St\nSpringfield, IL",
    "Dear Ann, Bob,\n\nthanks, again\nEve",
    'a "b",\n"c"',
    "Flat 1\n12 Main St\nLeeds, UK",
    "1. eat\n2. sleep\n",
]


def make_rows(row_count, column_count, text_index):
    """Return a header and rows with text in the column `text_index` and numbers in the others."""
    rows = [[f"c{index}" for index in range(column_count)]]
    for row_index in range(row_count):
        row = [str(row_index % 11 + 0.5)] * column_count
        row[text_index] = "ok"
        rows.append(row)
    return rows


def join_rows(rows, separator):
    return "".join(separator.join(row) + "\n" for row in rows)


@pytest.mark.parametrize("separator", ["\t", ",", ";"])
@pytest.mark.parametrize(("column_count", "text_index"), [(1, 0), (2, 0), (2, 1), (3, 1), (6, 5)])
@pytest.mark.parametrize("distance", [1, 100])
@pytest.mark.parametrize("cells", [('"Fine', 'disk of 5"'), ('"', '"'), ('"Fine', '"Yes" she said')])
def test_unmatched_quote_is_rejected_with_its_line(read_text, separator, column_count, text_index, distance, cells):
    rows = make_rows(200, column_count, text_index)
    rows[20][text_index] = cells[0]
    rows[20 + distance][text_index] = cells[1]
    with pytest.raises(InputError, match=r"quotation mark .* line 21 "):
        read_text(join_rows(rows, separator))


@pytest.mark.parametrize("closing_cell", ['5"', "ok"])
@pytest.mark.parametrize("distance", [2, 20_000])
def test_unmatched_quote_below_inspected_top_is_rejected_with_its_line(read_text, closing_cell, distance):
    rows = make_rows(60_000, 3, 0)
    rows[35_000][0] = '"Fine'
    rows[35_000 + distance][0] = closing_cell
    with pytest.raises(InputError, match=r"(?i)line 35001 "):
        read_text(join_rows(rows, "\t"))


@pytest.mark.parametrize(
    ("content", "line"),
    [
        ('"note\tx\nok\t1\n5"\t2\nok\t3\nno\t4\n', 1),
        ('a,b\nx,u\n"y,v\nx,u\nz",v\n', 3),
        ('a,b,c,d\nx,1,2,u\n"y,1\nx,2\nx,3\nz",4,2,u\n', 3),
        ('a,b,c\nx,1,u\n"y,2,u\n\nx,3,v"\nx,4,u\n', 3),
        ('a,b\r\n1,"one\r\ntwo"\r\n2,"x\r\n3,y"\r\n', 4),
    ],
    ids=["in header", "text only", "short rows", "closed in another column", "below a multiline cell"],
)
def test_unmatched_quote_in_irregular_file_is_rejected(read_text, content, line):
    with pytest.raises(InputError, match=f"quotation mark .* line {line} "):
        read_text(content)


@pytest.mark.parametrize("separator", ["\t", ",", " "])
@pytest.mark.parametrize(("column_count", "text_index"), [(2, 0), (2, 1), (3, 1), (3, 2), (6, 0)])
def test_quoted_multiline_cells_are_read(read_text, separator, column_count, text_index):
    rows = make_rows(30, column_count, text_index)
    for row, cell in zip(rows[3:], MULTILINE_CELLS, strict=False):
        row[text_index] = cell
    buffer = io.StringIO()
    csv.writer(buffer, delimiter=separator, lineterminator="\n").writerows(rows)
    table = read_text(buffer.getvalue())
    assert table.iloc[:, text_index].tolist() == [row[text_index].strip() for row in rows[1:]]


def test_prose_that_resembles_rows_by_chance_is_read(read_text):
    texts = [f"remark {index}\ncontinued" for index in range(40)] + ["well, yes\nthanks"]
    expected = pd.DataFrame({"text": texts, "label": "good"})
    assert_frame_equal(read_text(expected.to_csv(index=False)), expected)
    with pytest.raises(InputError, match=r"quotation mark .* line 84 "):
        read_text(expected.to_csv(index=False) + '"so,bad\n' + "ok,good\n" * 5 + '5",bad\n')


def test_unmatched_quote_in_column_with_some_numbers_is_rejected(read_text):
    with pytest.raises(InputError, match=r"quotation mark .* line 10 "):
        read_text("size\tx\n" + "12\t1\nlarge\t2\n" * 4 + '"small\t3\nlarge\t4\nwide"\t5\n')


def test_quote_inside_cell_is_kept(read_text):
    assert read_text('a\tb\n5" disk\t1\nsay "hi"\t2\n3"\t3\n')["a"].tolist() == ['5" disk', 'say "hi"', '3"']
