"""The schema of the current model file format, with one module for each part of the fitted state.

The keywords are the keys in the file, which stay the same when an attribute is renamed. docs/model-file.md explains how
to add a field.
"""

from potentia.fitted import FittedState
from potentia.storage.codecs import FLOAT64, Nullable, Record, TupleOf
from potentia.storage.schema import collective, columns, deployment, findings, labels, predictor, run

FORMAT_VERSION = 3

FITTED_STATE = Record(
    FittedState,
    schema=columns.SCHEMA,
    target=columns.TARGET,
    predictor=predictor.PREDICTOR,
    importances=FLOAT64,
    collective=Nullable(collective.COLLECTIVE),
    findings=Nullable(findings.FINDINGS),
    run=run.RUN,
    labels=labels.LABELS,
    profiles=TupleOf(deployment.INPUT_PROFILE),
    intervals=Nullable(deployment.INTERVAL_MODEL),
    later=("temporal_holdout", Nullable(deployment.TEMPORAL_HOLDOUT)),
)
