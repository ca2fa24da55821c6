"""How much each input matters to the ensemble, by permutation."""

import numpy as np
from numpy.typing import NDArray

from potentia import parallel
from potentia.data.sample import Sample
from potentia.inference.models.outcome_model import OutOfFoldNetworks
from potentia.training.train import TrainingResult

# Small tables are permuted several times over, and large ones are subsampled.
_MIN_ROWS = 4096
_MAX_ROWS = 8192
_MAX_CELLS = 400_000
# The part of the expected loss that counts without the held-out rows' confirmation. It steadies weak inputs' order.
_UNCONFIRMED_WEIGHT = 0.25
_PERMUTATION_STREAM = 3


def compute_importances(sample: Sample, training: TrainingResult, seed: int) -> NDArray[np.float64]:
    """Return each column's fraction of the root of the loss that permuting it adds.

    The *expected* loss is the one that follows if the members' predictions are the truth. Held-out rows confirm all of
    it for a real input and none for a noise input, however many levels or knots that has.
    """
    generator = np.random.default_rng([seed, _PERMUTATION_STREAM])
    family = sample.target.family
    used_columns = np.unique(training.predictor.encoding.sources).tolist()
    rows = generator.permutation(np.flatnonzero(training.splits.validation.any(axis=0)))
    rows = np.resize(rows, np.clip(_MAX_CELLS // len(used_columns), min(len(rows), _MIN_ROWS), _MAX_ROWS))
    permuted_rows = generator.permutation(rows)
    networks = OutOfFoldNetworks(training.predictor, training.splits, sample.columns, rows)
    y = sample.y[rows]
    weights = np.ones(len(rows)) if sample.design.weights is None else sample.design.weights[rows]
    raw_prediction = networks.predict_out_of_fold({})
    gradient = family.compute_gradient(raw_prediction, y)
    loss = weights @ family.compute_losses(raw_prediction, y)

    def compute_importance(column: int) -> float:
        permuted = networks.predict_out_of_fold({column: sample.columns[column][permuted_rows]})
        curvature = (weights @ ((permuted - raw_prediction) * (family.compute_gradient(permuted, y) - gradient))).sum()
        expected_loss = max(curvature / 2, 0)
        confirmed_loss = np.clip(weights @ family.compute_losses(permuted, y) - loss, 0, expected_loss)
        return np.sqrt(confirmed_loss + _UNCONFIRMED_WEIGHT * expected_loss)

    importances = np.zeros(len(sample.columns))
    importances[used_columns] = list(parallel.map_parallel(compute_importance, used_columns, raw_prediction.size))
    return importances / (importances.sum() or 1)
