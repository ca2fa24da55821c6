"""The part of a fit's result that scoring and validating new rows requires."""

from abc import ABC, abstractmethod
from dataclasses import dataclass

import pandas as pd

from potentia.data.schema import Schema
from potentia.data.target import Target
from potentia.deployment.drift import InputProfile
from potentia.deployment.prediction_intervals import IntervalModel
from potentia.diagnostics.records import Diagnostic
from potentia.engine.encoded_table import LEVEL
from potentia.prediction.predictor import Predictor


# Defined apart from `score_temporal_holdout`, so that loading a model does not import the training code.
@dataclass(frozen=True)
class TemporalHoldout:
    """Scores on the latest rows of a model that was refitted on the earlier rows."""

    column: str  # The date input that orders the rows, or "time" for that argument of `fit`.
    start: str  # The date of the first holdout row. Empty if the `time` argument orders the rows.
    training_row_count: int
    holdout_row_count: int
    table: pd.DataFrame  # Same layout as the estimator's `scores()`.
    is_worse: bool  # Whether the loss is significantly above the loss on a random holdout.

    def __post_init__(self) -> None:
        if "loss" not in self.table.columns or "potentia" not in self.table.index:
            raise ValueError("The temporal holdout's `table` must have a column 'loss' and a row 'potentia'.")


@dataclass(frozen=True, kw_only=True)
class DeploymentState(ABC):
    """Base class of `FittedState`, with the fields that this package reads."""

    schema: Schema
    target: Target
    predictor: Predictor
    profiles: tuple[InputProfile, ...]  # One per used column, or empty if the model cannot measure drift.
    intervals: IntervalModel | None
    temporal_holdout: TemporalHoldout | None

    @property
    @abstractmethod
    def training_fingerprint(self) -> str:
        """The fingerprint of the training sample, or "" if it is unknown."""

    @property
    @abstractmethod
    def training_diagnostics(self) -> tuple[Diagnostic, ...]:
        """The diagnostics of the fit, which record the target's missing-value codes."""

    def __post_init__(self) -> None:
        self._check_encoding()
        self._check_bins()
        if self.predictor.family != self.target.family:
            raise ValueError(
                f"The networks do not match the target: `predictor.family` ({self.predictor.family.name}) differs "
                f"from `target.family` ({self.target.family.name})."
            )

    def _check_encoding(self) -> None:
        """Raise `ValueError` unless each slot of the encoding reads a column of the right kind and size."""
        columns = self.schema.columns
        encoding = self.predictor.encoding
        slots = zip(encoding.sources.tolist(), encoding.kinds.tolist(), encoding.widths.tolist(), strict=True)
        for slot, (source, kind, width) in enumerate(slots):
            if not 0 <= source < len(columns):
                is_valid = False
            elif kind == LEVEL:
                is_valid = width == len(columns[source].levels)
            else:
                is_valid = columns[source].is_numeric
            if not is_valid:
                raise ValueError(f"The networks do not match the columns: slot {slot} cannot read column {source}.")

    def _check_bins(self) -> None:
        """Raise `ValueError` unless all bins refer to a column of the schema."""
        column_count = len(self.schema.columns)
        all_bins = [profile.bins for profile in self.profiles]
        if self.intervals is not None:
            all_bins += [factor.bins for factor in self.intervals.scale_factors]
        for bins in all_bins:
            if not 0 <= bins.column < column_count:
                raise ValueError(f"`bins.column` is {bins.column}; expected an index below {column_count}.")
