"""The rows that an estimate is about, and whether they overlap with every arm."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from potentia.data.design import Design
from potentia.inference import config
from potentia.inference.treatment.arms import Arm

#: The ATE, the ATT and the ATO.
POPULATIONS = ("all", "treated", "overlap")


@dataclass(frozen=True)
class Population:
    among: str
    arms: Sequence[Arm]  # Those that are compared, the reference first.
    is_step: bool
    members: NDArray[np.bool_]  # The eligible rows of one subgroup.
    design: Design

    @cached_property
    def fractions(self) -> NDArray[np.float64]:
        """Each row's part of the population."""
        weights = self.design.row_weights * self.members
        if self.among == "treated":
            weights = weights * self.arms[-1].members
        elif self.among == "overlap" and not self.is_step:  # Li, Morgan and Zaslavsky (2018)
            weights = weights / sum(1 / arm.propensity for arm in self.arms)
        return weights / (weights.sum() or 1)

    @property
    def exists(self) -> bool:
        """There are treated rows only where one arm is compared with the reference, and some rows have its value."""
        is_pair = len(self.arms) == 2 and not self.is_step
        return self.among != "treated" or (is_pair and self.count(self.arms[-1].members) >= config.MIN_ROWS)

    @property
    def lacks_overlap(self) -> NDArray[np.bool_]:
        return np.logical_or.reduce([arm.lacks_overlap for arm in self.arms])

    @property
    def has_overlap(self) -> bool:
        """An overlap-weighted slope moves no row anywhere, and so always has it."""
        is_slope = self.is_step and self.among == "overlap"
        return is_slope or bool(self.fractions @ self.lacks_overlap <= config.MAX_NO_OVERLAP_FRACTION)

    def list_alternatives(self) -> tuple[str, ...]:
        """Return the values of `among` that have overlap."""
        others = (replace(self, among=among) for among in POPULATIONS)
        return tuple(other.among for other in others if other.exists and other.has_overlap)

    def count(self, rows: NDArray[np.bool_]) -> int:
        return int(self.design.row_frequencies @ rows)
