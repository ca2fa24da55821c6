import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose

from potentia.papers import step_series

STEPS = np.arange(1, 1001)


def make_series(*peaks):
    """Return a noisy series with a Gaussian peak for each (center, width)."""
    values = np.random.default_rng(0).normal(0.2, 0.02, len(STEPS))
    for center, width in peaks:
        values += 0.6 * np.exp(-(((STEPS - center) / width) ** 2))
    return pd.Series(values, STEPS)


def test_find_peak_steps_finds_wide_peaks_in_noise():
    series = make_series((159, 20), (440, 20), (717, 40))
    assert_allclose(step_series.find_peak_steps(series), [159, 440, 717], atol=10)


def test_find_peak_steps_ignores_narrow_spikes():
    assert step_series.find_peak_steps(make_series((4, 4), (300, 0.5), (600, 7))) == []


@pytest.mark.parametrize(("dip", "expected_count"), [(0.001, 1), (0.09, 1), (0.11, 2), (0.5, 2)])
def test_find_peak_steps_separates_equal_maxima_only_by_a_prominent_minimum(dip, expected_count):
    values = np.repeat([0.2, 0.8, 0.8 - dip, 0.8, 0.2], [400, 40, 40, 40, 480])
    assert len(step_series.find_peak_steps(pd.Series(values, STEPS))) == expected_count


def test_find_peak_steps_reports_a_noisy_peak_once():
    # The moving median of noise has equal maxima a few steps apart on many of these seeds.
    for seed in range(50):
        noise = np.random.default_rng(seed).normal(0, 0.02, len(STEPS))
        values = 0.2 + 0.6 * np.exp(-(((STEPS - 597) / 60) ** 2)) + noise
        assert len(step_series.find_peak_steps(pd.Series(values, STEPS))) == 1


@pytest.mark.parametrize("values", [np.linspace(1, 0, 500), np.linspace(0, 1, 500), np.full(500, 0.5), [0.5], [np.nan]])
def test_find_peak_steps_finds_none_in_a_monotonic_series(values):
    assert step_series.find_peak_steps(pd.Series(values)) == []


def test_find_peak_steps_ignores_masked_steps():
    series = make_series((159, 20), (717, 20)).where(STEPS < 500)
    assert_allclose(step_series.find_peak_steps(series), [159], atol=10)


@pytest.mark.parametrize(("mask", "expected"), [([], 0), ([0, 0], 0), ([1, 1, 0, 1], 2), ([1, 0, 1, 1, 1], 3)])
def test_count_longest_run_counts_consecutive_true_entries(mask, expected):
    assert step_series.count_longest_run(pd.Series(mask, dtype=bool)) == expected
