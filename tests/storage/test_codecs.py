from dataclasses import dataclass

import numpy as np
import pandas as pd
import pytest
from pandas.testing import assert_frame_equal

from potentia.diagnostics.records import make_warning
from potentia.families import Multinomial
from potentia.storage import archive
from potentia.storage.codecs import (
    ANY_SCALAR,
    FLOAT32,
    INTEGER,
    NUMBER,
    STRING,
    Array,
    Choice,
    DictOf,
    Nullable,
    Record,
    TupleOf,
)
from potentia.storage.schema.common import DIAGNOSTIC, FAMILY
from potentia.storage.table_codec import TABLE


@dataclass(frozen=True)
class Point:
    kind: str
    coordinates: tuple[float, ...] = ()


POINT = Record(Point, kind=Choice("a", "b"), xy=("coordinates", TupleOf(NUMBER)))


def encode_and_decode(value, codec):
    members = archive.pack_document({"value": codec.encode(value)})
    return codec.decode(archive.unpack_document(members)["value"], "value")


@pytest.mark.parametrize(
    ("value", "codec"),
    [
        ((Point("b", (1, 0.1)), None), TupleOf(Nullable(POINT))),
        ({"array": "float32", "shape": "\ud800 年"}, DictOf(STRING)),
        ((True, 1, 1.0, "1", None), TupleOf(ANY_SCALAR)),
        ((float("inf"), 5e-324, 2**70), TupleOf(NUMBER)),
        ((make_warning("wild_values", "age", array=3, shape=("a", "b")),), TupleOf(DIAGNOSTIC)),
        (Multinomial(4), FAMILY),
    ],
)
def test_codec_round_trip_preserves_values_and_types(value, codec):
    assert repr(encode_and_decode(value, codec)) == repr(value)


def test_record_encodes_with_file_keys():
    assert POINT.encode(Point("a", (2,))) == {"kind": "a", "xy": [2]}


def test_record_rejects_field_missing_from_schema():
    with pytest.raises(TypeError, match=r"lacks Point\.coordinates"):
        Record(Point, kind=STRING).encode(Point("a", (2,)))


def test_decoded_arrays_are_contiguous_writable_and_native():
    matrix = np.arange(12, dtype=np.float32).reshape(3, 4)
    arrays = (matrix.T, matrix[:, ::2], np.zeros((0, 3), np.float32), matrix > 4, np.arange(3, dtype=">i4"))
    for original, decoded in zip(arrays, encode_and_decode(arrays, TupleOf(Array())), strict=True):
        np.testing.assert_array_equal(decoded, original)
        assert decoded.dtype == original.dtype.newbyteorder("=")
        assert decoded.flags.c_contiguous
        assert decoded.flags.writeable
        assert decoded.flags.aligned


FRAME = pd.DataFrame(
    {
        "text": ["b", None, "a"],
        "number": [0.1, np.nan, np.inf],
        "flag": [True, False, True],
        "date": np.array(["2020-01-02", "NaT", "1969-12-31"], "datetime64[s]"),
        "level": pd.Categorical(["z", None, "a"], ["z", "m", "a"]),
        "nullable": pd.array([1, None, 3], "Int64"),
        "mixed": pd.Series(["a", 0.5, None], dtype=object),
    }
)


@pytest.mark.parametrize(
    "frame", [FRAME, FRAME[:0], FRAME[1:], FRAME.set_index("text"), FRAME.set_index(["text", "flag"])]
)
def test_table_round_trip_preserves_frame(frame):
    assert_frame_equal(encode_and_decode(frame, TABLE), frame, check_exact=True)


@pytest.mark.parametrize(
    ("data", "codec"),
    [
        ("1", INTEGER),
        (1.5, INTEGER),
        (None, STRING),
        ("ab", TupleOf(STRING)),
        ([["a"]], DictOf(STRING)),
        (np.zeros(2), FLOAT32),
        ([0.0], Array()),
        (np.array([print]), Array()),
        (np.zeros(2), Choice("a")),
        ({"kind": "c", "xy": [1, 2]}, POINT),
        ({"kind": "a"}, Nullable(POINT)),
        ({"kind": "a", "xy": [1, 2], "more": 3}, POINT),
        ({"name": "cauchy", "parameters": []}, FAMILY),
        ({"index": [], "columns": [{"name": "a"}]}, TABLE),
    ],
)
def test_decode_rejects_data_of_wrong_type(data, codec):
    with pytest.raises(
        ValueError, match=r"^root\S* (is .*; expected |has the unknown value |has the missing or unexpected keys )"
    ):
        codec.decode(data, "root")
