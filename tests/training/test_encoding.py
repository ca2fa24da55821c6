import numpy as np
import pandas as pd
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

from potentia import InputError
from potentia.data.sample import prepare_sample
from potentia.prediction import encoding as encoding_module
from potentia.prediction.encoding import fit_encoding

ROW_COUNT = 700
DISTRIBUTIONS = {
    "normal": lambda generator: generator.normal(50, 10, ROW_COUNT),
    "skewed": lambda generator: generator.lognormal(0, 1.5, ROW_COUNT),
    "counts": lambda generator: generator.poisson(3, ROW_COUNT).astype(float),
    "mostly zeros": lambda generator: generator.exponential(size=ROW_COUNT) * (generator.random(ROW_COUNT) < 0.3),
    "far from zero": lambda generator: 1e9 + generator.random(ROW_COUNT),
}


def make_sample(X):
    X = pd.DataFrame(X)
    return prepare_sample(X, np.random.default_rng(5).normal(size=len(X)), classify=False)


def fit_table_encoding(X, n_knots=16):
    sample = make_sample(X)
    return fit_encoding(sample.schema, sample.columns, n_knots)


def encode_columns(encoding, *columns):
    return encoding.encode_rows([np.asarray(column) for column in columns]).matrix


@pytest.mark.parametrize("n_knots", [4, 16, 64])
@pytest.mark.parametrize("distribution", DISTRIBUTIONS)
def test_encode_rows_interpolates_soft_clipped_value_between_knots(distribution, n_knots):
    x = DISTRIBUTIONS[distribution](np.random.default_rng(0))
    encoding = fit_table_encoding({"x": x}, n_knots)
    new_values = np.r_[x, np.linspace(x.min() - 5, x.max() + 5, 333), -1e300, 1e300]
    low, high, center, scale, softness = encoding.scaling[0]
    z = (np.clip(new_values, low, high) - center) / scale
    expected = np.interp(z / (1 + softness * z**4) ** 0.25, encoding.knots, np.arange(len(encoding.knots)))
    positions = encode_columns(encoding, new_values)[:, 0]
    assert_allclose(positions, expected, atol=1e-3)
    assert 0 <= positions.min() <= positions.max() <= len(encoding.knots) - 1  # The kernels assume this.


def test_fit_encoding_puts_knots_at_quantiles():
    x = DISTRIBUTIONS["skewed"](np.random.default_rng(0))
    positions = encode_columns(fit_table_encoding({"x": x}, 11), x)[:, 0]
    counts, _ = np.histogram(positions, np.arange(11))
    assert_allclose(counts, ROW_COUNT / 10, atol=5)  # Rounding moves a knot by a few rows.


def test_fit_encoding_gives_point_mass_separate_ramp_without_losing_knots():
    x = DISTRIBUTIONS["mostly zeros"](np.random.default_rng(0))
    positions = encode_columns(fit_table_encoding({"x": x}), x)[:, 0]
    assert not positions[x == 0].any()
    assert np.count_nonzero(positions[x > 0] < 1) < 5
    assert positions.max() > 14


def test_fit_encoding_without_knots_standardizes_value_and_missing_indicator():
    x = DISTRIBUTIONS["normal"](np.random.default_rng(0))
    x[::4] = np.nan
    value, indicator = encode_columns(fit_table_encoding({"x": x}, 0), x).T
    assert_allclose(value, np.nan_to_num((x - np.nanmean(x)) / np.nanstd(x)), atol=1e-6)
    assert_allclose(indicator, (np.isnan(x) - 0.25) / np.sqrt(0.25 * 0.75), atol=1e-6)


def test_fit_encoding_centers_every_feature():
    generator = np.random.default_rng(0)
    X = {
        "level": generator.choice(list("abc"), ROW_COUNT, p=[0.7, 0.2, 0.1]),
        "flag": generator.integers(2, size=ROW_COUNT),
    }
    X |= {name: draw(generator) for name, draw in DISTRIBUTIONS.items()}
    X["normal"][:50] = np.nan
    sample = make_sample(X)
    encoding = fit_table_encoding(X)
    features = reference.expand_basis(encoding.basis, encode_columns(encoding, *sample.columns))
    assert_allclose(features.mean(axis=0), 0, atol=1e-6)
    assert features.std(axis=0).min() > 0.01


def test_encode_rows_orders_levels_by_first_appearance_and_maps_unknown_to_minus_one():
    encoding = fit_table_encoding({"level": list("cab") * 10})
    assert_array_equal(encode_columns(encoding, [0, 1, 2, -1, 3])[:, 0], [1, 2, 0, -1, -1])


@pytest.mark.parametrize("n_knots", [0, 16])
@pytest.mark.parametrize("outlier_count", [1, 14, 34])
@pytest.mark.parametrize("outlier", [9999, 1e9, -np.finfo(float).max])
def test_fit_encoding_scale_is_robust_to_outliers(outlier, outlier_count, n_knots):
    x = DISTRIBUTIONS["normal"](np.random.default_rng(0))
    x[:outlier_count] = outlier
    encoding = fit_table_encoding({"x": x}, n_knots)
    linear_term = reference.expand_basis(encoding.basis, encode_columns(encoding, x))[:, 0]
    assert linear_term[outlier_count:].std() > 0.35
    assert np.abs(linear_term).max() < 15


def test_fit_encoding_keeps_column_that_varies_only_outside_subsample(monkeypatch):
    monkeypatch.setattr(encoding_module, "_MAX_FITTING_ROWS", 10)
    index = np.arange(ROW_COUNT)
    encoding = fit_table_encoding({"flag": 1.0 * (index < 5), "sparse": np.where(index < 10, index, np.nan)})
    assert sorted(encoding.sources) == [0, 1, 1]


def test_fit_encoding_gives_small_pooled_and_missing_levels_the_most_frequent_level():
    encoding = fit_table_encoding({"level": ["a"] * 10 + ["b"] * 20 + ["x", "y", None, None, None, None]})
    assert_array_equal(encode_columns(encoding, [0, 1, 2, 3])[:, 0], [0, 1, 1, 1])


@pytest.mark.parametrize(("missing_count", "slot_count"), [(4, 1), (5, 2)])
def test_fit_encoding_adds_missing_indicator_from_five_rows(missing_count, slot_count):
    x = DISTRIBUTIONS["normal"](np.random.default_rng(0))
    x[:missing_count] = np.nan
    assert len(fit_table_encoding({"x": x}).sources) == slot_count


@pytest.mark.parametrize("distribution", ["normal", "skewed", "counts", "mostly zeros"])
def test_fit_encoding_does_not_depend_on_units(distribution):
    x = DISTRIBUTIONS[distribution](np.random.default_rng(0))
    converted = 0.3048 * x + 32
    assert_allclose(
        encode_columns(fit_table_encoding({"x": converted}), converted),
        encode_columns(fit_table_encoding({"x": x}), x),
        atol=1e-3,
    )


def test_fit_encoding_clips_rare_extreme_to_shared_value():
    x = np.repeat([0.0, 1.0, 2.0, 7.0], [50, 50, 50, 4])
    shared_encoded, rare_encoded = encode_columns(fit_table_encoding({"x": x}), [2.0, 7.0])
    assert_array_equal(rare_encoded, shared_encoded)


def test_fit_encoding_counts_observations_of_a_frequency_table():
    X = pd.DataFrame({"dose": [1, 2, 4] * 4, "arm": list("aabbccddeeff")})
    sample = prepare_sample(X, np.arange(12.0), classify=False, frequency=[30] * 12, groups=np.arange(12))
    encoding = fit_encoding(sample.schema, sample.columns, 16, sample.design.frequencies)
    dose, arm = encode_columns(encoding, *sample.columns).T
    assert_allclose(dose[:3], [0, 1, 2], atol=1e-5)
    assert len(np.unique(arm)) == 6


def test_encode_rows_does_not_depend_on_chunk_size(monkeypatch):
    X = np.random.default_rng(0).normal(size=(2500, 3))
    sample = make_sample(X)
    encoding = fit_table_encoding(X)
    expected = encode_columns(encoding, *sample.columns)
    monkeypatch.setattr(encoding_module, "_VALUES_PER_CHUNK", 1)
    assert_array_equal(encode_columns(encoding, *sample.columns), expected)
    assert_array_equal(encoding.encode_rows(sample.columns, np.array([2499, 7])).matrix, expected[[2499, 7]])


def test_fit_encoding_without_usable_column_raises():
    with pytest.raises(InputError, match="No input can be used"):
        fit_table_encoding({"constant": np.ones(20), "empty": np.full(20, np.nan)})
