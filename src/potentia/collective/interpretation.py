"""The part of the fitted state that Kamimura's tables and figures are computed from."""

import math
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd
from numpy.typing import NDArray

from potentia.collective.history import REQUIRED_COLUMNS, find_optimal_steps
from potentia.collective.inputs import PrototypeInputs, count_slot_inputs
from potentia.collective.snapshots import Snapshots
from potentia.prediction.predictor import Predictor

# A model file keeps the weights of every step up to this size, and otherwise those of about this many steps.
_MAX_FULL_SNAPSHOT_BYTES = 2_000_000
_SAVED_STEP_COUNT = 20


@dataclass(frozen=True)
class CollectiveInterpretation:
    """The prototype's ingredients, the history of the measures and, optionally, the weights of each step."""

    inputs: PrototypeInputs
    supposed: NDArray[np.float64]  # (inputs, indices) correlations with the target
    slopes: NDArray[np.float32]  # (members, first hidden layer, indices)
    fidelity: float
    history: pd.DataFrame
    snapshots: Snapshots | None

    @property
    def weight_steps(self) -> NDArray[np.int64]:
        """The steps whose weights are available. A model file keeps only some of a long history's steps."""
        if self.snapshots is None:
            return np.unique(self.history["step"])
        return np.unique(self.snapshots.steps)

    def matches(self, predictor: Predictor) -> bool:
        """Return whether all shapes agree with those of `predictor`."""
        inputs = self.inputs
        index_count = predictor.family.reported_index_count
        input_count = int(count_slot_inputs(predictor.encoding).sum())
        return (
            inputs.means.shape == inputs.deviations.shape == (len(inputs.labels),) == (input_count,)
            and inputs.loadings.shape == predictor.encoding.knots.shape
            and self.supposed.shape == (input_count, index_count)
            and self.slopes.shape == (predictor.member_count, predictor.layers[0].shape[2], index_count)
            and set(REQUIRED_COLUMNS) <= set(self.history.columns)
            and (self.snapshots is None or self.snapshots.matches(predictor))
        )

    def subsample_snapshots(self) -> CollectiveInterpretation:
        """Return what a model file keeps: the whole history, and the weights of evenly spaced and optimal steps."""
        snapshots = self.snapshots
        if snapshots is None or len(snapshots.steps) < len(self.history):
            return self
        if sum(layer.nbytes for layer in snapshots.layers) <= _MAX_FULL_SNAPSHOT_BYTES:
            return self
        steps = self.weight_steps.tolist()
        stride = math.ceil(len(steps) / _SAVED_STEP_COUNT)
        saved_steps = [steps[0], *steps[stride - 1 :: stride], *find_optimal_steps(self.history)]
        return replace(self, snapshots=snapshots.select_steps(saved_steps))
