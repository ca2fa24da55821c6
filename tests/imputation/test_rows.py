"""A table of counts is imputed like its expanded observations."""

import numpy as np
import pandas as pd
import pytest
from imputation.helpers import list_completed_tables, make_sample

from potentia.imputation import split_incomplete_rows

CELLS = pd.DataFrame(
    [(0, "a", 30), (0, "b", 10), (0, None, 20), (1, "a", 10), (1, "b", 30), (1, None, 20)], columns=["y", "z", "count"]
)


def make_count_sample(multiplier, imputes_missing=True):
    frequency = CELLS["count"] * multiplier
    options = {"frequency": frequency, "sample_weight": CELLS.y + 1, "imputes_missing": imputes_missing}
    return make_sample(CELLS[["z"]], CELLS.y, classify=True, **options)


@pytest.mark.parametrize("multiplier", [100, 10**8])
def test_split_keeps_observations_and_weights(multiplier):
    sample = make_count_sample(multiplier)
    split = split_incomplete_rows(sample)
    assert len(sample.y) < len(split.y) <= len(sample.y) + 20_000
    np.testing.assert_array_equal(np.bincount(split.source_rows, split.design.frequencies), CELLS["count"] * multiplier)
    np.testing.assert_array_equal(split.y, CELLS.y[split.source_rows])
    weights = split.design.weights / split.design.frequencies
    np.testing.assert_allclose(weights / weights.min(), split.y + 1)


def test_sample_that_is_not_imputed_is_not_split():
    sample = make_count_sample(100, imputes_missing=False)
    assert split_incomplete_rows(sample) is sample


def test_imputed_fractions_vary_as_in_the_expanded_table():
    sample = split_incomplete_rows(make_count_sample(100))
    is_selected = sample.source_rows == 5
    frequencies = sample.design.frequencies[is_selected]
    tables = list_completed_tables(sample, 100)
    fractions = [np.average(table.z[is_selected] == "b", weights=frequencies) for table in tables]
    assert np.mean(fractions) == pytest.approx(0.75, abs=0.005)
    # The beta-binomial variance of 2,000 observations, given 4,000.
    assert np.std(fractions) == pytest.approx(np.sqrt(0.75 * 0.25 * (1 / 2000 + 1 / 4000)), rel=0.2)
