"""The schema of the prototype network and the training history."""

from potentia.collective.inputs import PrototypeInputs
from potentia.collective.interpretation import CollectiveInterpretation
from potentia.collective.snapshots import Snapshots
from potentia.storage.codecs import FLOAT32, FLOAT64, INT64, NUMBER, STRING, Nullable, Record, TupleOf
from potentia.storage.table_codec import TABLE


class _CollectiveRecord(Record):
    """Stores only a subsample of the weight snapshots, which limits the size of the file."""

    def encode(self, value: CollectiveInterpretation) -> dict[str, object]:
        return super().encode(value.subsample_snapshots())


COLLECTIVE = _CollectiveRecord(
    CollectiveInterpretation,
    inputs=Record(PrototypeInputs, labels=TupleOf(STRING), means=FLOAT64, deviations=FLOAT64, loadings=FLOAT64),
    supposed=FLOAT64,
    slopes=FLOAT32,
    fidelity=NUMBER,
    history=TABLE,
    snapshots=Nullable(Record(Snapshots, members=INT64, steps=INT64, layers=TupleOf(FLOAT32), slopes=FLOAT32)),
)
