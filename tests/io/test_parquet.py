"""Categories, indexes and long identifiers in Parquet files."""

from decimal import Decimal

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from numpy.testing import assert_array_equal
from pandas.testing import assert_frame_equal

from potentia.data.column_data import to_column_data
from potentia.io.files import read_table


def test_read_table_keeps_categories_and_named_index(tmp_path):
    path = tmp_path / "table.parquet"
    expected = pd.DataFrame({"person": [7, 9, 8], "grade": pd.Categorical(["low", "high", "low"], ["low", "high"])})
    expected.set_index("person").to_parquet(path)
    assert_frame_equal(read_table(path), expected)


def test_read_table_keeps_long_integer_identifiers_distinct_when_one_is_null(tmp_path):
    path = tmp_path / "table.parquet"
    identifiers = [2**60 + index for index in range(20)]
    pq.write_table(pa.table({"key": [*identifiers, None], "count": [*range(20), None]}), path)
    table = read_table(path)
    assert table["key"].tolist()[:-1] == list(map(str, identifiers))
    assert_array_equal(table["count"], [*range(20), np.nan])


@pytest.mark.parametrize("first_identifier", [10**17, 10**30])
@pytest.mark.parametrize("trailing_nulls", [[], [None]])
def test_long_decimal_identifiers_stay_distinct(tmp_path, first_identifier, trailing_nulls):
    path = tmp_path / "table.parquet"
    expected = [first_identifier + index for index in range(60)]
    decimals = [Decimal(f"{identifier}.00") for identifier in expected] + trailing_nulls
    arrow_array = pa.array(decimals, pa.decimal128(38, 2))
    pq.write_table(pa.table({"key": arrow_array}), path)
    assert list(map(int, read_table(path)["key"].dropna())) == expected
    for column in (np.array(decimals), pl.Series(arrow_array), pd.arrays.ArrowExtensionArray(arrow_array)):
        assert list(map(int, to_column_data(column).to_categorical().labels)) == expected


def test_to_column_data_converts_fractional_decimals_to_numbers():
    decimals = np.array([Decimal("1.25"), None, Decimal(3)])
    assert_array_equal(to_column_data(decimals).values, [1.25, np.nan, 3])
