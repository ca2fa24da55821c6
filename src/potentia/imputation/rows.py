"""Select rows of a sample, and split the incomplete ones that stand for many observations."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.imputation.chain import list_imputed_columns
from potentia.imputation.predictors import find_missing_rows

# Beyond this number, observations share draws. Rubin's rules stay valid, but the intervals are wider than necessary.
_MAX_ADDED_ROWS = 20_000


def split_incomplete_rows(sample: Sample) -> Sample:
    """Return the same observations, with each incomplete row that has a frequency divided into smaller rows.

    One draw for a row of frequency f has f times the variance of f independent draws.
    """
    frequencies = sample.design.frequencies
    if frequencies is None or not sample.imputes_missing:
        return sample
    is_incomplete = np.zeros(len(frequencies), bool)
    for index in list_imputed_columns(sample):
        is_incomplete |= find_missing_rows(sample, index)
    added_counts = (frequencies - 1) * is_incomplete
    if not added_counts.any():
        return sample
    added_counts *= min(_MAX_ADDED_ROWS / added_counts.sum(), 1)
    part_counts = added_counts.astype(np.intp) + 1

    rows = np.repeat(np.arange(len(frequencies)), part_counts)
    part_indices = np.arange(len(rows)) - np.searchsorted(rows, rows)
    quotients, remainders = np.divmod(frequencies[rows], part_counts[rows])
    return take_rows(sample, rows, quotients + (part_indices < remainders))


def take_rows(sample: Sample, rows: NDArray[np.intp], frequencies: NDArray[np.float64]) -> Sample:
    """Return `rows` of `sample`, with new `frequencies` and unchanged weights per observation."""

    def take_optional(values: NDArray | None) -> NDArray | None:
        return None if values is None else values[rows]

    design = sample.design.take(rows, frequencies / sample.design.row_frequencies[rows])
    return replace(
        sample,
        columns=tuple(values[rows] for values in sample.columns),
        y=sample.y[rows],
        design=replace(design, frequencies=frequencies),
        source_rows=take_optional(sample.source_rows),
        time=take_optional(sample.time),
        exposure=take_optional(sample.exposure),
        raw_targets=tuple(values[rows] for values in sample.raw_targets),
        unpooled_codes={index: codes[rows] for index, codes in sample.unpooled_codes.items()},
        other_imputations=tuple(take_rows(other, rows, frequencies) for other in sample.other_imputations),
        follow_up=sample.follow_up and sample.follow_up.take(rows),
    )
