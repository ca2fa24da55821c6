"""Mixed cell types, merged cells, times and dates in a sheet."""

import datetime

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from potentia.errors import InputError, PotentiaWarning
from potentia.io.files import read_table


def test_read_table_keeps_value_of_numeric_cell_among_text_with_decimal_commas(tmp_path):
    path = tmp_path / "book.xlsx"
    pd.DataFrame({"a": [1.234, "2,5", "n/a", 7], "b": 1}).to_excel(path, index=False)
    assert_array_equal(read_table(path)["a"], [1.234, 2.5, np.nan, 7])


def test_read_table_fills_merged_cells(read_xlsx):
    rows = [("A trial",), ("diet", "gain"), ("A", 1), (None, 2), ("B", 3), (None, 4), (None, 5)]
    table = read_xlsx(rows, merged_ranges=["A1:B1", "A3:A4", "A5:A6"])
    assert table["diet"].fillna("").tolist() == ["A", "A", "B", "B", ""]


def test_read_table_converts_times_and_durations_to_days(read_xlsx):
    rows = [("time", "duration", "duration_as_time"), (0.25, 0.5, 0.5), (0.75, 1.25, 1.25), (None, 2, 2)]
    table = read_xlsx(rows, number_formats=["h:mm", "[h]:mm", "h:mm"])
    assert_array_equal(table.T, [[0.25, 0.75, np.nan], [0.5, 1.25, 2], [0.5, 1.25, 2]])


def test_read_table_requires_date_order_if_day_and_month_may_be_swapped(read_xlsx):
    rows = [("seen", "x"), (datetime.date(2024, 3, 1), 1), ("13/01/2024", 2), ("14/01/2024", 3)]
    with pytest.raises(InputError, match=r"'seen'.*swapped.*--date-order"):
        read_xlsx(rows)
    with pytest.warns(PotentiaWarning, match="1 date cell among dates typed as text"):
        table = read_xlsx(rows, date_order="dmy")
    assert table["seen"].dt.day.tolist() == [1, 13, 14]
