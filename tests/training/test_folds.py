import numpy as np
import pytest
from numpy.testing import assert_array_equal

from potentia import InputError
from potentia.data.sample import prepare_sample
from potentia.data.splits import draw_validation


def draw_masks(y, member_count=10, fraction=0.2, groups=None, seed=0, classify=True):
    """Return the validation masks, of shape (n_members, n_rows)."""
    sample = prepare_sample(np.random.default_rng(0).normal(size=(len(y), 2)), y, classify=classify, groups=groups)
    return draw_validation(
        sample.target.family, sample.y, sample.design, member_count, fraction, np.random.SeedSequence(seed)
    )


def make_labels(*counts):
    """Return shuffled class indices, with `counts[k]` rows of class k."""
    return np.random.default_rng(1).permutation(np.repeat(np.arange(len(counts)), counts))


def test_draw_validation_rotates_through_new_folds_in_each_round():
    held_out = draw_masks(make_labels(60, 43), member_count=12)
    assert set(held_out.sum(axis=1)) == {20, 21}
    assert (held_out[:5].sum(axis=0) == 1).all()
    assert (held_out[5:10].sum(axis=0) == 1).all()
    assert len(np.unique(held_out, axis=0)) == 12


@pytest.mark.parametrize(("fraction", "expected_count"), [(0.3, 30), (0.75, 75), (0.0003, 1), (0.999, 99)])
def test_draw_validation_with_other_fraction_draws_distinct_nonempty_splits(fraction, expected_count):
    held_out = draw_masks(make_labels(50, 50), fraction=fraction)
    assert (held_out.sum(axis=1) == expected_count).all()
    assert len(np.unique(held_out, axis=0)) > 7


@pytest.mark.parametrize("fraction", [0.2, 0.3])
def test_draw_validation_stratifies_by_class(fraction):
    y = make_labels(170, 20, 10, 3)
    counts = draw_masks(y, 40, fraction) @ np.eye(4)[y]
    assert np.abs(counts - fraction * np.bincount(y)).max() < 1.01


def test_draw_validation_stratifies_numeric_target():
    y = np.random.default_rng(0).lognormal(size=400)
    for mask in draw_masks(y, classify=False):
        assert np.abs(np.histogram(y[mask], np.quantile(y, [0, 0.25, 0.5, 0.75, 1]))[0] - 20).max() <= 1


@pytest.mark.parametrize("fraction", [0.2, 0.3])
@pytest.mark.parametrize("group_count", [2, 3, 40])
def test_draw_validation_does_not_split_groups(fraction, group_count):
    groups = np.random.default_rng(2).integers(group_count, size=200)
    for mask in draw_masks(make_labels(120, 80), fraction=fraction, groups=groups):
        assert 0 < mask.sum() < 200
        assert not set(groups[mask]) & set(groups[~mask])


@pytest.mark.parametrize("groups", [None, np.arange(43) // 2])
def test_draw_validation_never_holds_out_singleton_class(groups):
    y = make_labels(20, 22, 1)
    held_out = draw_masks(y, groups=groups)
    assert not held_out[:, y == 2].any()
    assert held_out.any(axis=0).sum() >= 41


def test_draw_validation_keeps_one_training_row_of_two_row_class():
    y = make_labels(30, 2)
    assert draw_masks(y, member_count=200)[:, y == 1].sum(axis=1).max() == 1


def test_draw_validation_without_valid_split_raises():
    with pytest.raises(InputError, match="Too few groups or rows per class"):
        draw_masks(np.r_[0, np.ones(19, int)], groups=np.arange(20) // 10)


def test_draw_validation_depends_on_seed_but_not_on_labels_or_member_count():
    y = make_labels(30, 20, 10)
    assert_array_equal(draw_masks(2 - y), draw_masks(y))
    assert_array_equal(draw_masks(y, member_count=3), draw_masks(y)[:3])
    assert (draw_masks(y, seed=1) != draw_masks(y)).any()
