"""Codecs, from which the file's schema is composed. Each encodes a value as plain data, and validates and decodes it.

Plain data consists of JSON values and numeric arrays. The schema alone determines which objects are constructed, so a
file cannot name a class or any other code.
"""

import dataclasses
from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterable
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from potentia.storage.archive import ALLOWED_DTYPE_KINDS


class Codec(ABC):
    """Converts between one type of value and plain data."""

    @abstractmethod
    def encode(self, value: Any) -> Any:
        """Return `value` as plain data."""

    @abstractmethod
    def decode(self, data: object, path: str) -> Any:
        """Return the value that `data` encodes, or raise a `ValueError` that names `path`, its location in the file."""


def make_type_error(path: str, data: object, expected: str) -> ValueError:
    """Return the error for `data` that is not of the `expected` type."""
    actual = f"an array of {data.dtype}" if isinstance(data, np.ndarray) else type(data).__name__
    return ValueError(f"{path} is {actual}; expected {expected}")


def require_object(data: object, keys: Collection[str], path: str) -> dict[str, Any]:
    """Return `data` if it is a JSON object with exactly these `keys`, and raise `ValueError` otherwise."""
    if not isinstance(data, dict):
        raise make_type_error(path, data, "an object")
    if data.keys() != set(keys):
        raise ValueError(f"{path} has the missing or unexpected keys {sorted(data.keys() ^ set(keys))}")
    return data


class Scalar(Codec):
    """A JSON scalar of one of the given types."""

    def __init__(self, *types: type) -> None:
        self.types = types

    def encode(self, value: object) -> object:
        return value.item() if isinstance(value, np.generic) else value

    def decode(self, data: object, path: str) -> Any:
        if not isinstance(data, self.types):
            raise make_type_error(path, data, " or ".join(scalar_type.__name__ for scalar_type in self.types))
        return data


BOOLEAN = Scalar(bool)
INTEGER = Scalar(int)
NUMBER = Scalar(int, float)
STRING = Scalar(str)
ANY_SCALAR = Scalar(str, int, float, type(None))


class Choice(Scalar):
    """One of a fixed set of strings."""

    def __init__(self, *choices: str) -> None:
        super().__init__(str)
        self.choices = choices

    def decode(self, data: object, path: str) -> str:
        choice = super().decode(data, path)
        if choice not in self.choices:
            raise ValueError(f"{path} has the unknown value {choice!r}")
        return choice


@dataclass(frozen=True)
class Array(Codec):
    """A NumPy array of any shape."""

    dtype: str | None = None  # None allows any dtype of numbers, booleans or dates.

    def encode(self, value: NDArray) -> NDArray:
        return value

    def decode(self, data: object, path: str) -> NDArray:
        if not isinstance(data, np.ndarray) or data.dtype.kind not in ALLOWED_DTYPE_KINDS:
            raise make_type_error(path, data, "a numeric array")
        if self.dtype is not None and data.dtype.name != self.dtype:
            raise make_type_error(path, data, f"an array of {self.dtype}")
        return data


FLOAT32 = Array("float32")
FLOAT64 = Array("float64")
INT64 = Array("int64")


@dataclass(frozen=True)
class Nullable(Codec):
    """A value or None."""

    codec: Codec

    def encode(self, value: object) -> Any:
        return None if value is None else self.codec.encode(value)

    def decode(self, data: object, path: str) -> Any:
        return None if data is None else self.codec.decode(data, path)


@dataclass(frozen=True)
class TupleOf(Codec):
    """A tuple of any length, stored as a JSON array."""

    item_codec: Codec

    def encode(self, value: Iterable[object]) -> list[Any]:
        return [self.item_codec.encode(item) for item in value]

    def decode(self, data: object, path: str) -> tuple[Any, ...]:
        if not isinstance(data, list):
            raise make_type_error(path, data, "a list")
        return tuple(self.item_codec.decode(item, f"{path}[{index}]") for index, item in enumerate(data))


@dataclass(frozen=True)
class ItemOrTuple(Codec):
    """A single item, or a tuple of items."""

    item_codec: Codec

    def encode(self, value: object) -> Any:
        if isinstance(value, tuple):
            return TupleOf(self.item_codec).encode(value)
        return self.item_codec.encode(value)

    def decode(self, data: object, path: str) -> Any:
        if isinstance(data, list):
            return TupleOf(self.item_codec).decode(data, path)
        return self.item_codec.decode(data, path)


@dataclass(frozen=True)
class DictOf(Codec):
    """A dictionary with string keys.

    It is stored as a list of [key, value] pairs, so that user-defined keys cannot look like an array's placeholder.
    """

    value_codec: Codec

    def encode(self, value: dict[str, object]) -> list[list[Any]]:
        return [[key, self.value_codec.encode(item)] for key, item in value.items()]

    def decode(self, data: object, path: str) -> dict[str, Any]:
        if not isinstance(data, list) or not all(isinstance(pair, list) and len(pair) == 2 for pair in data):
            raise make_type_error(path, data, "a list of [key, value] pairs")
        return {STRING.decode(key, path): self.value_codec.decode(item, f"{path}[{key!r}]") for key, item in data}


class Record(Codec):
    """A dataclass, stored as a JSON object.

    Each keyword argument is a key in the file. Its value is a codec, or `(attribute, codec)` if the dataclass has
    another name for that field.
    """

    def __init__(self, constructor: Callable[..., object], /, **fields: Codec | tuple[str, Codec]) -> None:
        self.constructor = constructor
        self.fields = {key: field if isinstance(field, tuple) else (key, field) for key, field in fields.items()}
        self.attributes = {attribute for attribute, _ in self.fields.values()}

    def encode(self, value: Any) -> dict[str, Any]:
        unlisted_attributes = {field.name for field in dataclasses.fields(value) if field.init} - self.attributes
        if unlisted_attributes:
            raise TypeError(f"The model file's schema lacks {type(value).__name__}.{min(unlisted_attributes)}.")
        return {key: codec.encode(getattr(value, attribute)) for key, (attribute, codec) in self.fields.items()}

    def decode(self, data: object, path: str) -> Any:
        stored = require_object(data, self.fields, path)
        arguments = {
            attribute: codec.decode(stored[key], f"{path}.{key}") for key, (attribute, codec) in self.fields.items()
        }
        return self.constructor(**arguments)
