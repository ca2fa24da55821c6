"""The original codes of pooled or excluded levels, for which the inference adjusts."""

import numpy as np
import pandas as pd
from numpy.testing import assert_array_equal

from potentia.data.file_metadata import get_file_metadata
from potentia.data.inputs import read_columns
from potentia.data.row_selection import RowSelection
from potentia.data.table_view import to_table_view


def test_read_columns_keeps_unpooled_codes_only_for_levels_that_repeat():
    table = pd.DataFrame(
        {
            "large": ["a", "b"] * 100,
            "clinic": ["city"] * 100 + [f"village {row // 2}" for row in range(98)] + [None] * 2,
            "twins": [f"pair {row // 2}" for row in range(200)],
            "name": [f"person {max(row, 1)}" for row in range(200)],
            "ward": np.arange(200) // 4,
        }
    )
    view = to_table_view(table)
    inputs = read_columns(RowSelection(view), None, ["ward"], None, get_file_metadata(table))
    assert list(inputs.unpooled_codes) == [1, 2, 4]
    for position, codes in inputs.unpooled_codes.items():
        assert codes.dtype == np.int32
        assert_array_equal(np.unique(codes), np.arange(codes.max() + 1))
        assert_array_equal(pd.factorize(codes)[0], pd.factorize(table.iloc[:, position], use_na_sentinel=False)[0])
