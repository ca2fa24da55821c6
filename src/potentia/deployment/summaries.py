"""The summaries that a fit stores for new rows: each input's distribution, and the prediction intervals."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from potentia.data.sample import Sample
from potentia.deployment.bins import Bins
from potentia.deployment.drift import InputProfile
from potentia.deployment.interval_fitting import BinnedInput, fit_ensemble_intervals
from potentia.deployment.prediction_intervals import IntervalModel
from potentia.deployment.subsampling import build_sampling_design, draw_subsample
from potentia.training.train import TrainingResult


def fit_deployment_summaries(
    sample: Sample, training: TrainingResult
) -> tuple[tuple[InputProfile, ...], IntervalModel | None]:
    """Return the profile of each used input and, for a numeric target, the interval model."""
    rows = draw_subsample(len(sample.y))
    binned_inputs = _bin_inputs(sample, rows)

    design = build_sampling_design(sample, rows)
    if sample.grouped_by == "duplicates":
        design = replace(design, groups=None)  # Rows with identical inputs were still sampled independently.
    profiles = tuple(InputProfile.from_bins(bins, bin_indices, design) for bins, bin_indices in binned_inputs)

    if not sample.target.family.is_quantity:
        return profiles, None
    return profiles, fit_ensemble_intervals(sample, training, rows, binned_inputs)


def _bin_inputs(sample: Sample, rows: NDArray[np.intp]) -> list[BinnedInput]:
    """Return the bins of each used input, with the bin index of each of `rows`."""
    binned_inputs: list[BinnedInput] = []
    for column_index, column in enumerate(sample.schema.columns):
        if column.is_used:
            values = sample.columns[column_index][rows]
            bins = Bins.from_values(column_index, column, values)
            binned_inputs.append((bins, bins.assign_bins(values).astype(np.int8)))
    return binned_inputs
