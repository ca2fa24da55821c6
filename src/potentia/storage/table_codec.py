"""A codec for pandas frames, whose encoding does not depend on the version of pandas."""

from typing import Any

import numpy as np
import pandas as pd

from potentia.storage.codecs import ANY_SCALAR, Array, Choice, Codec, TupleOf, require_object

_LABEL_DTYPE = Choice("object", "str", "string", "category", "boolean", "Int64", "Float64")
_LABELS = TupleOf(ANY_SCALAR)


class _SeriesCodec(Codec):
    """A column or an index level.

    Numbers, booleans and dates are stored as an array. Other dtypes are stored as their distinct labels and a code per
    row, which is -1 for a missing value.
    """

    def encode(self, value: pd.Series | pd.Index) -> dict[str, Any]:
        name = ANY_SCALAR.encode(value.name)
        if isinstance(value.dtype, np.dtype) and value.dtype.kind != "O":
            return {"name": name, "values": value.to_numpy()}
        if isinstance(value.dtype, pd.CategoricalDtype):
            codes = value.array.codes
            labels = value.array.categories
        else:
            codes, labels = pd.factorize(value)
        return {
            "name": name,
            "dtype": value.dtype.name,
            "labels": _LABELS.encode(labels),
            "codes": codes.astype(np.int32),
        }

    def decode(self, data: object, path: str) -> pd.Series:
        if isinstance(data, dict) and "values" in data:
            stored = require_object(data, ("name", "values"), path)
            name = ANY_SCALAR.decode(stored["name"], f"{path}.name")
            return pd.Series(Array().decode(stored["values"], f"{path}.values"), name=name, copy=False)

        stored = require_object(data, ("name", "dtype", "labels", "codes"), path)
        name = ANY_SCALAR.decode(stored["name"], f"{path}.name")
        dtype = _LABEL_DTYPE.decode(stored["dtype"], f"{path}.dtype")
        labels = _LABELS.decode(stored["labels"], f"{path}.labels")
        codes = Array("int32").decode(stored["codes"], f"{path}.codes")
        if dtype == "category":
            return pd.Series(pd.Categorical.from_codes(codes, labels), name=name)
        label_by_code = np.array([*labels, None], dtype=object)  # The code -1 selects None.
        return pd.Series(label_by_code[codes], name=name, dtype=dtype)


_SERIES_TUPLE = TupleOf(_SeriesCodec())


class _TableCodec(Codec):
    """A frame, stored as its columns and the levels of its index. A default RangeIndex has no stored levels."""

    def encode(self, value: pd.DataFrame) -> dict[str, Any]:
        index = value.index
        has_default_index = index.name is None and index.equals(pd.RangeIndex(len(value)))
        if has_default_index and len(value.columns):  # Without columns, only the index records the row count.
            levels = []
        else:
            levels = [index.get_level_values(level) for level in range(index.nlevels)]
        columns = [column for _, column in value.items()]
        return {"index": _SERIES_TUPLE.encode(levels), "columns": _SERIES_TUPLE.encode(columns)}

    def decode(self, data: object, path: str) -> pd.DataFrame:
        stored = require_object(data, ("index", "columns"), path)
        columns = _SERIES_TUPLE.decode(stored["columns"], f"{path}.columns")
        frame = pd.DataFrame({column.name: column.array for column in columns}, copy=False)
        level_series = _SERIES_TUPLE.decode(stored["index"], f"{path}.index")
        levels = [pd.Index(series, dtype=series.dtype) for series in level_series]
        if len(levels) == 1:
            frame.index = levels[0]
        elif levels:
            frame.index = pd.MultiIndex.from_arrays(levels)
        return frame


TABLE = _TableCodec()
