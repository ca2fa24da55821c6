"""The schema of the input profiles, the prediction intervals and the temporal holdout."""

from potentia.deployment.bins import Bins
from potentia.deployment.drift import InputProfile
from potentia.deployment.prediction_intervals import IntervalModel, ScaleFactor
from potentia.deployment.state import TemporalHoldout
from potentia.storage.codecs import BOOLEAN, FLOAT64, INTEGER, NUMBER, STRING, Record, TupleOf
from potentia.storage.table_codec import TABLE

BINS = Record(Bins, column=INTEGER, is_numeric=BOOLEAN, cuts=("edges", FLOAT64))
INPUT_PROFILE = Record(InputProfile, bins=BINS, shares=("fractions", FLOAT64), size=("effective_size", NUMBER))
SCALE_FACTOR = Record(ScaleFactor, bins=BINS, multiples=("multipliers", FLOAT64))
INTERVAL_MODEL = Record(
    IntervalModel,
    heights=("scale_knots", FLOAT64),
    sizes=("scales", FLOAT64),
    factors=("scale_factors", TupleOf(SCALE_FACTOR)),
    bands=("band_knots", FLOAT64),
    quantiles=FLOAT64,
    zero_heights=("zero_knots", FLOAT64),
    zeros=("zero_fractions", FLOAT64),
    max_fractions=FLOAT64,
    highest_level=("max_level", NUMBER),
    is_whole=("is_integer", BOOLEAN),
    is_signed=BOOLEAN,
    is_stationary=BOOLEAN,
)
TEMPORAL_HOLDOUT = Record(
    TemporalHoldout,
    column=STRING,
    start=STRING,
    earlier_rows=("training_row_count", INTEGER),
    later_rows=("holdout_row_count", INTEGER),
    table=TABLE,
    is_worse=BOOLEAN,
)
