"""Codecs that several parts of the file use: diagnostics and families."""

import dataclasses
from typing import Any

from potentia.diagnostics.messages import FORMATTER_BY_KIND
from potentia.diagnostics.records import Diagnostic
from potentia.families import FAMILIES, Family
from potentia.storage.codecs import (
    ANY_SCALAR,
    NUMBER,
    STRING,
    Choice,
    Codec,
    DictOf,
    ItemOrTuple,
    Record,
    TupleOf,
    require_object,
)

DIAGNOSTIC = Record(
    Diagnostic,
    kind=Choice(*FORMATTER_BY_KIND),  # A kind without a message would otherwise fail later, in a report.
    severity=Choice("note", "warning"),
    columns=TupleOf(STRING),
    facts=DictOf(ItemOrTuple(ANY_SCALAR)),
)

_FAMILY_PARAMETERS = TupleOf(ItemOrTuple(NUMBER))


class _FamilyCodec(Codec):
    """A family, stored as its key in `FAMILIES` and the values of its dataclass fields, in their order."""

    def encode(self, value: Family) -> dict[str, Any]:
        return {"name": value.name, "parameters": _FAMILY_PARAMETERS.encode(dataclasses.astuple(value))}

    def decode(self, data: object, path: str) -> Family:
        stored = require_object(data, ("name", "parameters"), path)
        name = Choice(*FAMILIES).decode(stored["name"], f"{path}.name")
        parameters = _FAMILY_PARAMETERS.decode(stored["parameters"], f"{path}.parameters")
        return FAMILIES[name](*parameters)


FAMILY = _FamilyCodec()
