"""The members' weights at recorded steps."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from potentia.errors import InputError
from potentia.prediction.predictor import Predictor


@dataclass(frozen=True)
class Snapshots:
    """One entry per member and step, sorted in that order."""

    members: NDArray[np.int64]
    steps: NDArray[np.int64]
    layers: tuple[NDArray[np.float32], ...]  # Each has shape (n_entries, 1 + fan_in, fan_out).
    slopes: NDArray[np.float32]  # (entries, first hidden layer, indices)

    @classmethod
    def concatenate(cls, parts: Sequence[Snapshots]) -> Snapshots:
        return cls(
            np.concatenate([part.members for part in parts]),
            np.concatenate([part.steps for part in parts]),
            tuple(map(np.concatenate, zip(*(part.layers for part in parts), strict=True))),
            np.concatenate([part.slopes for part in parts]),
        )

    def matches(self, predictor: Predictor) -> bool:
        """Return whether all shapes agree with those of `predictor`."""
        entry_count = self.steps.size
        shapes = [(entry_count, *layer.shape[1:]) for layer in predictor.layers]
        return (
            self.members.shape == self.steps.shape == (entry_count,)
            and self.slopes.shape == (entry_count, shapes[0][2], predictor.family.reported_index_count)
            and np.array_equal(np.unique(self.members), np.arange(predictor.member_count))
            and [layer.shape for layer in self.layers] == shapes
        )

    def find_entries(self, step: int) -> NDArray[np.intp]:
        """Return the index of each member's entry for `step`. A member that had stopped keeps its last entry."""
        recorded_steps = np.unique(self.steps)
        if isinstance(step, bool) or step not in recorded_steps.tolist():
            raise InputError(
                f"Step {step!r} was not recorded. history() lists the steps that were, from {recorded_steps[0]} to "
                f"{recorded_steps[-1]}."
            )
        member_count = self.members[-1] + 1
        entry_counts = np.bincount(self.members[self.steps <= step], minlength=member_count)
        return np.searchsorted(self.members, np.arange(member_count)) + np.maximum(entry_counts - 1, 0)

    def select_steps(self, steps: Iterable[int]) -> Snapshots:
        """Keep `steps`, and the other steps that `find_entries` needs to give the same weights as before."""
        is_last = np.diff(self.members, append=-1) != 0
        entries = [self.find_entries(step) for step in {*steps, *self.steps[is_last].tolist()}]
        is_selected = np.isin(self.steps, self.steps[np.concatenate(entries)])
        layers = tuple(layer[is_selected] for layer in self.layers)
        return Snapshots(self.members[is_selected], self.steps[is_selected], layers, self.slopes[is_selected])
