"""The schema of the input encoding and the networks."""

from potentia.prediction.encoding import Encoding
from potentia.prediction.predictor import Predictor
from potentia.storage.codecs import FLOAT32, FLOAT64, INT64, NUMBER, STRING, Record, TupleOf
from potentia.storage.schema.common import FAMILY

ENCODING = Record(
    Encoding,
    sources=INT64,
    kinds=INT64,
    widths=INT64,
    low=FLOAT64,
    high=FLOAT64,
    centre=("center", FLOAT64),
    scale=FLOAT64,
    softness=FLOAT64,
    knots=FLOAT32,
    gain=FLOAT32,
    share=("row_fractions", FLOAT32),
)
PREDICTOR = Record(
    Predictor,
    encoding=ENCODING,
    layers=TupleOf(FLOAT32),
    activations=TupleOf(STRING),
    family=FAMILY,
    offset=NUMBER,
    scale=NUMBER,
)
