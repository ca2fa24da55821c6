"""The schema of the fit's metadata."""

from potentia.fitted import Run
from potentia.storage.codecs import BOOLEAN, INTEGER, NUMBER, STRING, Choice, DictOf, Nullable, Record, TupleOf
from potentia.storage.schema.common import DIAGNOSTIC

RUN = Record(
    Run,
    rows=INTEGER,
    observations=INTEGER,
    events=Nullable(INTEGER),
    groups=Nullable(INTEGER),
    grouped_by=Nullable(Choice("groups", "duplicates", "identifier", "time")),
    strata=Nullable(INTEGER),
    weighted=BOOLEAN,
    fingerprint=STRING,
    seed=INTEGER,
    rule=Nullable(STRING),
    rule_settings=DictOf(STRING),
    recipes=DictOf(INTEGER),
    monotone=DictOf(INTEGER),
    members=INTEGER,
    validation_fractions=TupleOf(NUMBER),
    hidden_layer_sizes=TupleOf(INTEGER),
    activations=TupleOf(STRING),
    epochs=INTEGER,
    notes=("diagnostics", TupleOf(DIAGNOSTIC)),
    versions=DictOf(STRING),
    group_column=STRING,
    fixed_effects=DictOf(INTEGER),
    missing=Choice("impute", "indicator"),
    imputations=Nullable(INTEGER),
    has_entry=BOOLEAN,
    has_unit_root=BOOLEAN,
    groups_chance_ties=BOOLEAN,
)
