"""Whether the data support an estimate, an interval and a test. Every table and test uses this one decision."""

from enum import IntEnum

import numpy as np
from numpy.typing import NDArray

from potentia.inference import config
from potentia.inference.sample import InferenceSample

type StatusArray = NDArray[np.integer]


class Estimability(IntEnum):
    """The reasons in ascending order of what they withhold, so that the maximum of two is the one that applies."""

    OK = 0
    # No interval.
    TOO_MANY_TERMS = 1
    # No test either.
    TOO_FEW_EVENTS = 2
    TOO_FEW_CLUSTERS = 3
    UNIT_ROOT = 4
    # No estimate either.
    OUT_OF_RANGE = 5
    NO_OVERLAP = 6
    NOT_IDENTIFIED = 7
    COLLINEAR = 8
    TOO_FEW_ROWS = 9
    EXCLUDED = 10


_LABELS = np.array([member.name.lower().replace("_", " ") for member in Estimability], object)


def has_interval(status: StatusArray) -> NDArray[np.bool_]:
    return status == Estimability.OK


def has_test(status: StatusArray) -> NDArray[np.bool_]:
    return status <= Estimability.TOO_MANY_TERMS


def has_estimate(status: StatusArray) -> NDArray[np.bool_]:
    return status <= Estimability.UNIT_ROOT


def format_status(status: StatusArray) -> NDArray[np.object_]:
    """Return the values of the tables' `status` column, such as "too few rows"."""
    return _LABELS[status]


def flag(condition: NDArray[np.bool_] | np.bool_ | bool, reason: Estimability) -> StatusArray:
    """Return `reason` where `condition` holds, and OK elsewhere."""
    return np.where(condition, int(reason), int(Estimability.OK))


def assess_design(sample: InferenceSample, has_too_many_terms: bool) -> Estimability:
    """Return what limits every estimate from `sample`."""
    if sample.source.has_unit_root:
        return Estimability.UNIT_ROOT
    if min(sample.design.cluster_count, sample.effective_row_count) < config.MIN_CLUSTERS:
        return Estimability.TOO_FEW_CLUSTERS
    if has_too_many_terms:
        return Estimability.TOO_MANY_TERMS
    return Estimability.OK


def assess_outcomes(sample: InferenceSample) -> StatusArray:
    """Return, for each column of the response, whether it has enough events, and for a class also enough other rows."""
    source = sample.source
    outcome_count = len(source.target.outcomes)
    if sample.family.has_classes:
        class_sizes = np.bincount(source.y, source.design.frequencies, sample.family.class_count)[-outcome_count:]
        event_counts = np.minimum(class_sizes, source.design.observation_count - class_sizes)
    else:
        event_count = source.event_count
        event_counts = np.full(outcome_count, np.inf if event_count is None else event_count)
    return flag(event_counts < config.MIN_ROWS, Estimability.TOO_FEW_EVENTS)


def assess_levels(sample: InferenceSample, codes: NDArray[np.integer], level_count: int) -> StatusArray:
    """Return, for each level of `codes`, whether it has enough observations and clusters to be compared."""
    design = sample.design
    observation_counts = np.bincount(codes, design.frequencies, level_count)
    cluster_counts = observation_counts
    if design.groups is not None:
        cells = np.unique(design.groups * np.int64(level_count) + codes)
        cluster_counts = np.bincount(cells % level_count, minlength=level_count)
    return np.maximum(
        flag(observation_counts < config.MIN_ROWS, Estimability.TOO_FEW_ROWS),
        flag(cluster_counts < config.MIN_CLUSTERS_PER_LEVEL, Estimability.TOO_FEW_CLUSTERS),
    )
