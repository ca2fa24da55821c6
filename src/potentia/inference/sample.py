"""The rows that the inference works on: all of a sample's, or a weighted subsample of a large one."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from potentia import parallel
from potentia.data.design import Design, renumber_labels
from potentia.data.sample import Sample
from potentia.families import Family
from potentia.inference import config

# A set of rows is drawn whole if sets have at most this mean size. Larger ones would leave too few in the subsample.
_MAX_DRAWN_SET_SIZE = 50


@dataclass(frozen=True)
class InferenceSample:
    """Some rows of `source`, with their design and their completed inputs."""

    source: Sample
    #: The rows of `source`, in ascending order.
    rows: NDArray[np.intp] | slice
    #: The design of `rows`. Its weights undo `inclusion_probabilities`.
    design: Design
    #: The columns of `source` with imputed values. Without imputation, they are `source.columns`.
    completed_columns: tuple[NDArray, ...]
    #: Each row's probability of being in the subsample, or None if this is not a subsample.
    inclusion_probabilities: NDArray[np.float64] | None = None

    @classmethod
    def from_sample(cls, source: Sample) -> InferenceSample:
        return cls(source, slice(None), source.design, source.columns)

    def __len__(self) -> int:
        return self.design.row_count

    @property
    def family(self) -> Family:
        return self.source.target.family

    @property
    def is_subsample(self) -> bool:
        return self.inclusion_probabilities is not None

    @cached_property
    def row_indices(self) -> NDArray[np.intp]:
        return np.arange(len(self.source.y))[self.rows]

    @cached_property
    def y(self) -> NDArray:
        return self.source.y[self.rows]

    @cached_property
    def exposure(self) -> NDArray[np.float64]:
        """The exposure of a rate, which divides its variance. It is 1 without one."""
        if self.source.exposure is None:
            return np.ones(len(self))
        return self.source.exposure[self.rows]

    @cached_property
    def weights(self) -> NDArray[np.float64]:
        """The rows' weights in a log likelihood. They sum to the observations of `source`, times their exposure."""
        total = float(self.source.design.observation_count)
        if self.source.exposure is not None:
            total = self.source.design.row_frequencies @ self.source.exposure
        return self.design.row_weights * (total / len(self))

    @cached_property
    def effective_row_count(self) -> float:
        """Kish's effective sample size of the weights."""
        weights = self.design.row_weights
        return float(weights.sum() ** 2 / (np.square(weights) / self.design.row_frequencies).sum())

    @cached_property
    def event_counts(self) -> NDArray[np.float64] | None:
        """Each row's number of events, or None if the family has no events."""
        if self.source.follow_up is not None:
            return self.design.row_frequencies * (self.source.follow_up.cause[self.rows] == 1)
        if self.source.event_count is None:
            return None
        return self.design.row_frequencies * self.exposure * self.y

    def get_observed(self, column: int) -> NDArray:
        """Return an input's values as they were observed: float64 with NaN, or level codes."""
        return self._take_column(self.source.columns, column)

    def get_completed(self, column: int) -> NDArray:
        """Return an input's values with the imputed ones filled in."""
        return self._take_column(self.completed_columns, column)

    def get_both_versions(self, column: int) -> tuple[NDArray, NDArray]:
        """Return an input's observed and completed values."""
        observed = self.get_observed(column)
        is_complete = self.completed_columns[column] is self.source.columns[column]
        return observed, observed if is_complete else self.get_completed(column)

    def get_unpooled_codes(self, column: int) -> NDArray[np.int32]:
        """Return a category's original levels as consecutive labels, with each rare level separate."""
        codes = self.source.unpooled_codes.get(column, self.source.columns[column])
        return renumber_labels(codes[self.rows])

    def take(self, positions: NDArray[np.integer]) -> InferenceSample:
        """Return the rows at `positions` of this sample, with their weights unchanged."""
        return InferenceSample(
            self.source, self.row_indices[positions], self.design.take(positions), self.completed_columns
        )

    def slice_inputs(self, rows: slice) -> InferenceSample:
        """Return a slice of a whole sample, without its design. It serves only to evaluate terms."""
        row_count = len(range(len(self))[rows])
        return InferenceSample(self.source, rows, Design(row_count), self.completed_columns)

    def expand_to_all_rows(self) -> InferenceSample:
        return InferenceSample(self.source, slice(None), self.source.design, self.completed_columns)

    def draw_positions(self, max_count: int) -> NDArray[np.intp] | slice:
        """Return at most `max_count` random positions, for a quantity that may be approximate."""
        if len(self) <= max_count:
            return slice(None)
        return np.sort(np.random.default_rng(0).choice(len(self), max_count, replace=False))

    def map_parallel[Item, Result](self, function: Callable[[Item], Result], items: Iterable[Item]) -> Iterator[Result]:
        """Map a function that processes all rows, in threads if the rows are enough."""
        return parallel.map_parallel(function, items, len(self) * self.family.output_count)

    def draw_subsample(self, max_row_count: int) -> InferenceSample:
        """Return about `max_row_count` rows of a whole sample, with weights that undo their unequal probabilities.

        Events, rare levels and extreme values are thinned last, and small clusters and fixed effects are drawn whole.
        The draw does not depend on `random_state`, so that the seed does not move a classical estimate.
        """
        if len(self) <= max_row_count:
            return self
        priorities = self._compute_priorities()
        set_labels = self._find_small_sets()
        set_priorities = np.zeros(set_labels.max() + 1)
        np.maximum.at(set_priorities, set_labels, priorities)
        set_probabilities = _scale_to_expected_size(set_priorities, np.bincount(set_labels), max_row_count)
        is_drawn = np.random.default_rng(0).random(len(set_probabilities)) < set_probabilities

        rows = np.flatnonzero(is_drawn[set_labels])
        probabilities = set_probabilities[set_labels[rows]]
        design = self.design.take(rows, 1 / probabilities)
        return replace(self, rows=rows, design=design, inclusion_probabilities=probabilities)

    def _take_column(self, columns: tuple[NDArray, ...], column: int) -> NDArray:
        dtype = np.float64 if self.source.schema.columns[column].is_numeric else np.intp
        return columns[column][self.rows].astype(dtype, copy=False)

    def _compute_priorities(self) -> NDArray[np.float64]:
        """Return each row's largest squared z-score, which approximates its leverage, relative to an ordinary one."""

        def score_input(column: int) -> NDArray:
            if self.source.schema.columns[column].is_numeric:
                return _square_z_scores(self.source.columns[column])
            return _invert_frequencies(self.source.columns[column])

        used_columns = [index for index, column in enumerate(self.source.schema.columns) if column.is_used]
        scores = np.zeros(len(self))
        for input_scores in self.map_parallel(score_input, used_columns):
            np.fmax(scores, input_scores, out=scores)
        if self.family.has_classes:
            outcome_scores = _invert_frequencies(self.y)
        elif self.event_counts is not None:
            outcome_scores = _invert_frequencies((self.event_counts > 0).astype(np.intp))
        else:
            outcome_scores = np.maximum(_square_z_scores(self.y) / config.MAX_Z_SCORE**2, 1)
        return np.maximum(scores / config.MAX_Z_SCORE**2, outcome_scores / outcome_scores.min())

    def _find_small_sets(self) -> NDArray[np.integer]:
        """Return the labels of the clusters or of the fixed effects if they are small, and else one label per row."""
        candidates = [self.get_unpooled_codes(column) for column in self.source.unpooled_codes]
        if self.design.groups is not None:
            candidates.append(self.design.groups)
        small_sets = [
            labels for labels in candidates if np.square(np.bincount(labels)).sum() <= _MAX_DRAWN_SET_SIZE * len(self)
        ]
        return min(small_sets, key=np.max, default=np.arange(len(self)))


def _square_z_scores(values: NDArray) -> NDArray:
    """Return the squared z-scores. Like the range, they are NaN only where `values` is."""
    low = np.fmin.reduce(values)
    # Squares in the column's own units could overflow.
    scaled = (values - low) / ((np.fmax.reduce(values) - low) or 1)
    observed = scaled[~np.isnan(scaled)] if np.isnan(scaled.sum()) else scaled
    scaled -= observed.mean()
    scaled /= observed.std() or 1
    return np.square(scaled, out=scaled)


def _invert_frequencies(codes: NDArray[np.integer]) -> NDArray[np.float64]:
    """Return one over the relative frequency of each row's code."""
    return (len(codes) / np.maximum(np.bincount(codes), 1))[codes]


def _scale_to_expected_size(priorities: NDArray, sizes: NDArray, row_count: int) -> NDArray[np.float64]:
    """Return probabilities, proportional to `priorities` up to 1, with which sets of `sizes` give `row_count` rows."""
    factor = row_count / (priorities @ sizes)
    # The factor increases toward its fixed point, and a few percent too few rows do no harm.
    for _ in range(5):
        factor *= row_count / (np.minimum(factor * priorities, 1) @ sizes)
    return np.minimum(factor * priorities, 1)
