"""`prepare_sample` groups duplicated rows, but not rows that collide by chance."""

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal

from potentia.data.sample import prepare_sample
from potentia.data.structure import Structure


@pytest.fixture
def rng():
    return np.random.default_rng(0)


@pytest.mark.parametrize("copy_count", [2, 5, 20])
@pytest.mark.parametrize("column_count", [1, 12])
def test_duplicates_share_a_group(rng, copy_count, column_count):
    X = rng.normal(size=(100, column_count))
    y = rng.integers(0, 2, 100)
    X[0, 0] = np.nan
    rows = rng.permutation(np.r_[np.arange(100), np.repeat(np.arange(60), copy_count - 1)])
    table = pd.DataFrame(X[rows]).assign(key=[f"k{row}" for row in range(len(rows))])
    sample = prepare_sample(table, y[rows], classify=True)
    assert sample.grouped_by == "duplicates"
    assert_array_equal(sample.design.groups, pd.factorize(rows)[0])


def test_rows_with_equal_continuous_inputs_share_a_group_regardless_of_target(rng):
    X = np.tile(rng.normal(size=(100, 4)), (2, 1))
    sample = prepare_sample(X, rng.integers(0, 2, 200), classify=True)
    assert_array_equal(sample.design.groups, np.arange(200) % 100)


def test_duplicates_among_many_binary_inputs_share_a_group(rng):
    X = rng.integers(0, 2, (300, 12))
    y = rng.integers(0, 2, 300)
    rows = np.r_[np.arange(300), np.arange(200)]
    groups = prepare_sample(X[rows], y[rows], classify=True).design.groups
    assert_array_equal(groups[300:], groups[:200])


@pytest.mark.parametrize("label_noise", [0, 0.3])
@pytest.mark.parametrize("cardinalities", [(2, 2), (3, 4, 2), (200,), (10, 10)])
def test_chance_collisions_of_discrete_inputs_are_not_grouped(rng, cardinalities, label_noise):
    X = rng.integers(0, cardinalities, (3000, len(cardinalities)))
    y = (X.sum(axis=1) % 2) ^ (rng.random(3000) < label_noise)
    sample = prepare_sample(X, y, classify=True, categorical=[0])
    assert sample.design.groups is None


def test_level_that_determines_the_other_inputs_is_not_grouped(rng):
    town = np.arange(2400) // 8
    X = pd.DataFrame({"town": town, "height": rng.normal(size=300)[town], "size": rng.normal(size=300)[town]})
    sample = prepare_sample(X, rng.normal(size=2400), classify=False, categorical=["town"])
    assert sample.design.groups is None


def test_discrete_table_repeated_twice_is_grouped_in_pairs(rng):
    X = np.tile(rng.integers(0, 4, (500, 2)), (2, 1))
    y = np.tile(rng.integers(0, 2, 500), 2)
    groups = prepare_sample(X, y, classify=True).design.groups
    assert_array_equal(np.bincount(groups), [2] * 500)
    assert len(np.unique(np.c_[groups, X, y], axis=0)) == 500


def test_continuous_target_identifies_duplicates_among_discrete_inputs(rng):
    X = rng.integers(0, 3, (500, 2))
    y = rng.normal(size=500)
    rows = np.r_[np.arange(500), np.arange(70)]
    sample = prepare_sample(X[rows], y[rows], classify=False)
    assert_array_equal(sample.design.groups, rows)


def test_target_values_that_tie_by_chance_are_no_duplicates_except_in_older_models():
    rng = np.random.default_rng(0)
    X = rng.integers(0, 2, (600, 1))
    y = rng.integers(0, 3000, 600)
    assert prepare_sample(X, y, classify=False).design.groups is None
    assert prepare_sample(X, y, classify=False, structure=Structure(groups_chance_ties=True)).grouped_by == "duplicates"
