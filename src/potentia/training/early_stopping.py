"""A member's validation loss, and out-of-fold outputs without the optimistic bias of early stopping."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.families import Family

# The reference loss is based on several times as many rows as one member holds out, so it has the larger weight.
_REFERENCE_WEIGHT = 0.75


class ValidationLoss(NamedTuple):
    """The result of one check. Both losses are infinite if the member has diverged."""

    raw: float  # The weighted mean loss on the member's validation rows.
    smoothed: float  # Its weighted average with the reference loss, if there is one. Early stopping uses this.


class Validator:
    """Tracks a member's outputs on its validation rows during training.

    Predictions are optimistically biased on the rows that selected the checkpoint. So each half of the rows also
    selects a checkpoint for the other half, and `out_of_fold_outputs` holds every row's outputs at the checkpoint that
    the other half selected. It is None until a check has had a finite loss.
    """

    def __init__(self, y: NDArray, weights: NDArray | None, is_first_half: NDArray[np.bool_], family: Family) -> None:
        self._y = y
        self._family = family
        self._half_masks = np.array([is_first_half, ~is_first_half])
        row_weights = np.ones(len(y)) if weights is None else weights
        self._normalized_weights = row_weights / row_weights.sum()
        self._best_half_losses = [np.inf, np.inf]
        self.out_of_fold_outputs: NDArray[np.float64] | None = None

    def compute_loss_terms(self, outputs: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return each row's term of the weighted mean loss."""
        return self._normalized_weights * self._family.compute_losses(outputs, self._y)

    def record_outputs(self, outputs: NDArray[np.float64], reference_loss: float | None = None) -> ValidationLoss:
        """Return the loss of `outputs`, and update `out_of_fold_outputs` if a half's loss is its best so far.

        `reference_loss` is the mean loss of earlier members at the same check.
        """
        half_losses = np.einsum("hr,r->h", self._half_masks, self.compute_loss_terms(outputs)).tolist()
        raw_loss = sum(half_losses)
        if not np.isfinite(raw_loss):
            return ValidationLoss(np.inf, np.inf)
        if reference_loss is not None:
            reference_term = _REFERENCE_WEIGHT * reference_loss / 2
            half_losses = [(1 - _REFERENCE_WEIGHT) * loss + reference_term for loss in half_losses]
        if self.out_of_fold_outputs is None:
            self.out_of_fold_outputs = outputs.copy()
        for half, loss in enumerate(half_losses):
            if loss <= self._best_half_losses[half]:
                self._best_half_losses[half] = loss
                is_other_half = self._half_masks[1 - half]
                np.copyto(self.out_of_fold_outputs, outputs, where=is_other_half[:, np.newaxis])
        return ValidationLoss(raw_loss, sum(half_losses))
