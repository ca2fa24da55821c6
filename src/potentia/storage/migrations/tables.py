"""Columns and tables in the plain form in which a model file holds them."""

from typing import Any

import numpy as np


def encode_table(columns: list[dict[str, Any]]) -> dict[str, Any]:
    return {"index": [], "columns": columns}


def encode_empty_table(text_names: tuple[str, ...], number_names: tuple[str, ...]) -> dict[str, Any]:
    text_columns = [encode_constant_column(name, "", row_count=0) for name in text_names]
    number_columns = [encode_nan_column(name, row_count=0) for name in number_names]
    return encode_table(text_columns + number_columns)


def encode_nan_column(name: str, row_count: int) -> dict[str, Any]:
    return {"name": name, "values": np.full(row_count, np.nan)}


def encode_constant_column(name: str, text: str, row_count: int) -> dict[str, Any]:
    return {"name": name, "dtype": "str", "labels": [text], "codes": np.zeros(row_count, np.int32)}
