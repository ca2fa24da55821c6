"""The schema of the input columns and the target."""

from potentia.data.schema import Column, Schema
from potentia.data.target import Target
from potentia.storage.codecs import BOOLEAN, INTEGER, NUMBER, STRING, Choice, Nullable, Record, TupleOf
from potentia.storage.schema.common import DIAGNOSTIC, FAMILY

COLUMN = Record(
    Column,
    name=STRING,
    kind=Choice("numeric", "date", "category", "constant", "empty", "identifier"),
    levels=TupleOf(STRING),
    reference=INTEGER,
    missing=("missing_count", INTEGER),
    notes=("diagnostics", TupleOf(DIAGNOSTIC)),
    low=NUMBER,
    high=NUMBER,
    pooled=("pooled_checksums", TupleOf(INTEGER)),
    notation=STRING,
    was=("source_kind", Nullable(Choice("number", "date"))),
    rows=("row_count", INTEGER),
    unit=STRING,
    codes=TupleOf(TupleOf(STRING)),
    missing_ranges=TupleOf(TupleOf(NUMBER)),
    pooled_rows=INTEGER,
)
SCHEMA = Record(Schema, columns=TupleOf(COLUMN), named=("has_names", BOOLEAN))
TARGET = Record(
    Target,
    name=STRING,
    family=FAMILY,
    labels=TupleOf(STRING),
    positive=INTEGER,
    dtype=STRING,
    exposure=STRING,
    event=STRING,
    event_label=STRING,
    censored_labels=TupleOf(STRING),
    entry=STRING,
)
