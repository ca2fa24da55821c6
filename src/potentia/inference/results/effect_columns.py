"""An input's estimates as the effects that a user reads: one per contrast and outcome, in the user's units."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.estimability import Estimability, StatusArray, has_estimate, has_interval, has_test
from potentia.inference.sample import InferenceSample
from potentia.inference.terms.base import InputTerms
from potentia.inference.variance.estimate import Estimate, compute_p_value


@dataclass(frozen=True)
class ContrastEstimates:
    """Arrays of shape (n_contrasts, n_outcomes)."""

    raw_values: NDArray[np.float64]
    raw_std_errors: NDArray[np.float64]
    df: NDArray[np.float64]
    status: StatusArray

    @property
    def values(self) -> NDArray[np.float64]:
        return np.where(has_estimate(self.status), self.raw_values, np.nan)

    @property
    def std_errors(self) -> NDArray[np.float64]:
        return np.where(has_interval(self.status), self.raw_std_errors, np.nan)

    @property
    def p_values(self) -> NDArray[np.float64]:
        return np.where(has_test(self.status), compute_p_value(self.raw_values, self.raw_std_errors, self.df), np.nan)


class ContrastCounts(NamedTuple):
    """The observations and the events on each side of each contrast. NaN where they are too few or do not apply."""

    rows: NDArray[np.float64]
    events: NDArray[np.float64]
    reference_rows: NDArray[np.float64]
    reference_events: NDArray[np.float64]


def arrange_by_contrast(
    terms: InputTerms, outcome_count: int, by_term: Estimate | None, by_level: Estimate | None, is_linear: bool = False
) -> ContrastEstimates:
    """Collect each contrast from the estimate of the main terms, or the linear ones, or from the absorbed levels."""
    shape = (len(terms.contrasts), outcome_count)
    arrays = (
        np.full(shape, np.nan),
        np.full(shape, np.nan),
        np.ones(shape),
        np.full(shape, Estimability.NOT_IDENTIFIED),
    )

    def copy_from(estimate: Estimate | None, positions: Sequence[int | None]) -> None:
        rows = [row for row, position in enumerate(positions) if position is not None]
        terms = [position for position in positions if position is not None]
        if estimate is not None:
            sources = (estimate.values, np.sqrt(np.maximum(estimate.variances, 0)), estimate.df, estimate.status)
            for array, source in zip(arrays, sources, strict=True):
                array[rows] = source.reshape(outcome_count, -1).T[terms]

    copy_from(by_level, [contrast.code if contrast.term is None else None for contrast in terms.contrasts])
    copy_from(by_term, [contrast.linear_term if is_linear else contrast.term for contrast in terms.contrasts])
    values, std_errors, df, status = arrays
    multipliers = [[contrast.linear_multiplier if is_linear else contrast.multiplier] for contrast in terms.contrasts]
    status = np.maximum(status, [[contrast.status] for contrast in terms.contrasts])
    return ContrastEstimates(values * multipliers, std_errors * multipliers, df, status)


def arrange_network_effects(terms: InputTerms, by_term: NDArray | None, effects: ContrastEstimates) -> NDArray:
    """Return the networks' own effects where `effects` has one, and the networks see the level."""
    values = np.full(effects.status.shape, np.nan)
    hidden_levels = set(terms.hidden_levels.tolist())
    for row, contrast in enumerate(terms.contrasts):
        if by_term is not None and contrast.term is not None and contrast.code not in hidden_levels:
            values[row] = by_term[:, contrast.term] * contrast.multiplier
    return np.where(has_estimate(effects.status), values, np.nan)


def count_by_contrast(sample: InferenceSample, terms: InputTerms) -> ContrastCounts:
    codes = np.zeros(1, np.intp)
    rows = np.array([float(sample.design.observation_count)])
    events = np.full(terms.code_count, np.nan)
    if terms.code_count > 1:
        codes = terms.assign_codes(sample.get_observed(terms.index))
        rows = np.bincount(codes, sample.design.row_frequencies, terms.code_count)
        if sample.event_counts is not None:
            events = np.bincount(codes, sample.event_counts, terms.code_count).round()
    is_private = rows < config.MIN_ROWS
    if 0 < rows[is_private].sum() < config.MIN_ROWS and not is_private.all():
        # The total less the other levels would reveal these few rows' events, so the next smallest level joins them.
        events[np.argmin(np.where(is_private, np.inf, rows))] = np.nan
    rows[is_private] = events[is_private] = np.nan

    compared = [contrast.code for contrast in terms.contrasts]
    reference = 0 if terms.has_slope else terms.column.reference
    has_sides = np.where([contrast.is_slope for contrast in terms.contrasts], np.nan, 1)
    return ContrastCounts(
        rows[compared], has_sides * events[compared], has_sides * rows[reference], has_sides * events[reference]
    )
