"""Donors are near their recipients, and are drawn in proportion to their weights."""

import numpy as np

from potentia.imputation.matching import Donors, draw_donors


def test_tied_donors_are_all_drawn_in_proportion_to_their_weights():
    donor_scores = np.repeat([0.0, 1.0], 20)
    weights = np.tile([1.0, 3.0], 20)
    scores = np.concatenate([donor_scores, np.ones(40_000)])[np.newaxis]
    matches = draw_donors(scores, Donors(np.ones(40), weights), 5, np.random.default_rng(0))
    expected = weights * donor_scores / 40
    np.testing.assert_allclose(np.bincount(matches, minlength=40) / 40_000, expected, atol=0.004)


def test_pool_size_counts_observations():
    scores = np.array([[0.0, 1.0, 2.0, *[1.1] * 200]])
    rng = np.random.default_rng(0)
    assert set(draw_donors(scores, Donors(np.ones(3), np.ones(3)), 5, rng)) == {0, 1, 2}
    assert set(draw_donors(scores, Donors(np.full(3, 5.0), np.ones(3)), 5, rng)) == {1}


def test_donors_are_near_in_every_score():
    rng = np.random.default_rng(0)
    scores = rng.random((3, 9000)) * [[1], [0.5], [1]]
    matches = draw_donors(scores, Donors(np.ones(8000), np.ones(8000)), 5, rng)
    assert np.abs(scores[:, 8000:] - scores[:, matches]).mean(axis=1).max() < 0.04
