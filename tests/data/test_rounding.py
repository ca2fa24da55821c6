"""The rounding of stored locations."""

import numpy as np
import pytest
from numpy.testing import assert_array_equal

from potentia.data.privacy import (
    compute_private_bounds,
    is_nearly_constant,
    round_locations,
    sort_extremes,
    sort_observations,
)

pytestmark = pytest.mark.filterwarnings("error")

DISTRIBUTIONS = {
    "skewed": lambda generator: generator.lognormal(10, 2, 300).round(2),
    "consecutive": lambda generator: np.arange(1990.0, 2020),
    "counts": lambda generator: generator.negative_binomial(1, 0.1, 200),
    "mostly zeros": lambda generator: np.append(np.zeros(90), generator.exponential(size=12)),
    "far from zero": lambda generator: 1e9 + generator.random(50),
    "tiny": lambda generator: 1e-280 * generator.normal(size=50),
    "huge": lambda generator: 1e307 * generator.normal(size=50),
}


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_rounding_keeps_shared_values_and_returns_no_rare_value(distribution, seed):
    values = DISTRIBUTIONS[distribution](np.random.default_rng(seed))
    distinct, counts = np.unique(values, return_counts=True)
    ordered = sort_observations(values)
    rounded = round_locations(ordered, distinct)
    low, high = compute_private_bounds(ordered)
    assert_array_equal(rounded[counts >= 5], distinct[counts >= 5])
    assert not np.isin([*rounded, low, high], distinct[counts < 5]).any()
    assert low <= values.min() <= rounded.min() <= rounded.max() <= values.max() <= high


def test_round_locations_moves_by_under_five_rows():
    ordered = sort_observations(DISTRIBUTIONS["skewed"](np.random.default_rng(0)))
    ranks = np.searchsorted(ordered, round_locations(ordered, ordered))
    assert np.abs(ranks - np.arange(len(ordered))).max() < 5


def test_round_locations_returns_nan_for_under_five_rows():
    assert np.isnan(round_locations(np.arange(4.0), [1, 2])).all()


def test_compute_private_bounds_hides_the_digits_of_an_outlier():
    bulk = np.linspace(20_000, 90_000, 100)
    assert {compute_private_bounds(np.append(bulk, outlier))[1] for outlier in (5_432_100.5, 9_876_543.21)} == {1e7}


def test_is_nearly_constant_counts_observations():
    flag = np.array([0.0, 1.0, np.nan])
    assert is_nearly_constant(sort_observations(flag, np.array([100, 4, 100])))
    assert not is_nearly_constant(sort_observations(flag, np.array([100, 5, 100])))


@pytest.mark.parametrize("row_count", [3, 12, 20, 21, 300])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_sort_extremes_gives_the_same_results_as_a_full_sort(distribution, row_count):
    generator = np.random.default_rng(0)
    values = generator.choice(DISTRIBUTIONS[distribution](generator), row_count).astype(float)
    values[1::50] = np.nan
    original = values.copy()
    extremes = sort_extremes(values)
    ordered = sort_observations(values)
    assert_array_equal(extremes[:10], ordered[:10])
    assert_array_equal(extremes[-10:], ordered[-10:])
    assert is_nearly_constant(extremes) == is_nearly_constant(ordered)
    assert compute_private_bounds(extremes) == compute_private_bounds(ordered)
    assert_array_equal(values, original)
