"""The schema of the findings."""

from potentia.inference.findings import Findings, Methods
from potentia.storage.codecs import BOOLEAN, INTEGER, STRING, Choice, Nullable, Record, TupleOf
from potentia.storage.schema.common import DIAGNOSTIC
from potentia.storage.table_codec import TABLE

_METHODS = Record(
    Methods,
    uses_networks=BOOLEAN,
    imputation_count=INTEGER,
    imputed_inputs=TupleOf(STRING),
    is_conditional=BOOLEAN,
    staggered_inputs=TupleOf(STRING),
)

FINDINGS = Record(
    Findings,
    estimand=Choice("overlap", "shift"),
    outcomes=TupleOf(STRING),
    effect_table=TABLE,
    link_table=TABLE,
    input_table=TABLE,
    curve_table=TABLE,
    pair_table=TABLE,
    grid_table=TABLE,
    set_table=TABLE,
    score_table=TABLE,
    calibration_table=TABLE,
    survival_table=TABLE,
    skill=Choice("beyond regression", "as regression", "none"),
    methods=Nullable(_METHODS),
    notes=("diagnostics", TupleOf(DIAGNOSTIC)),
)
