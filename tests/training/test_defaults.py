"""Tests that the default method's budgets of epochs and members are sufficient."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import expit

from potentia import PotentialityClassifier, PotentialityRegressor
from potentia.data.sample import prepare_sample
from potentia.prediction.encoding import fit_encoding
from potentia.training import defaults, train
from potentia.training.progress import Progress

FAST_OPTIONS = {"interpret": False, "random_state": 0}


def test_frequency_table_is_fitted_as_accurately_as_expanded_table():
    generator = np.random.default_rng(0)
    grid = pd.MultiIndex.from_product([range(5), range(5), range(10)]).to_frame(index=False, name=list("abc"))
    true_probabilities = expit(np.sin(grid["a"] * grid["b"]) + (grid["c"] % 3 - 1) * (grid["a"] - 2) / 3)
    events = generator.binomial(200, true_probabilities)
    X = pd.concat([grid, grid])
    y = np.repeat([1, 0], len(grid))
    counts = np.r_[events, 200 - events]
    expanded_rows = np.repeat(np.arange(len(y)), counts)

    def compute_rmse(X, y, frequency=None):
        model = PotentialityClassifier(**FAST_OPTIONS).fit(X, y, frequency=frequency)
        return np.sqrt(np.mean((model.predict_proba(grid)[:, 1] - true_probabilities) ** 2))

    aggregated_rmse = compute_rmse(X, y, frequency=counts)
    assert aggregated_rmse < 1.25 * compute_rmse(X.iloc[expanded_rows], y[expanded_rows])
    assert aggregated_rmse < np.sqrt(np.mean((events / 200 - true_probabilities) ** 2))


def test_low_noise_target_gets_more_epochs():
    generator = np.random.default_rng(0)
    X = generator.normal(size=(1000, 3))
    noise = generator.normal(size=1000)
    signal = np.sin(2 * X[:, 0]) * X[:, 1]
    low_noise_model = PotentialityRegressor(**FAST_OPTIONS).fit(X, signal + 0.02 * noise)
    high_noise_model = PotentialityRegressor(**FAST_OPTIONS).fit(X, signal + 3 * noise)
    assert low_noise_model.n_iter_ > 2 * high_noise_model.n_iter_


def test_pure_interaction_is_found_among_noise_inputs():
    X = np.random.default_rng(0).normal(size=(1000, 40))
    model = PotentialityClassifier(**FAST_OPTIONS).fit(X, X[:, 7] * X[:, 21] > 0)
    assert model.feature_importances_[[7, 21]].sum() > 0.7


@pytest.mark.parametrize(
    ("large_table_size", "noise_scale", "expected_count"), [(1000, 5, 5), (1000, 0, 10), (1001, 5, 10), (1001, 0, 20)]
)
def test_member_count_is_doubled_only_if_loss_improves(monkeypatch, large_table_size, noise_scale, expected_count):
    monkeypatch.setattr(defaults, "_LARGE_TABLE_SIZE", large_table_size)
    X = np.random.default_rng(0).normal(size=(1000, 4))
    sample = prepare_sample(X[:, :3], X[:, 0] * X[:, 1] + noise_scale * X[:, 3], classify=False)
    parameters = PotentialityRegressor().get_params()
    base = defaults.build_base_config(parameters, sample)
    encoding = fit_encoding(sample.schema, sample.columns, base.n_knots)
    configs = defaults.build_candidate_configs(parameters, base, sample.design, encoding.feature_offsets)
    training = train.train_ensemble(sample, encoding, configs, 0, 1, Progress())
    assert training.predictor.member_count == len(training.configs) == len(training.traces) == expected_count
    assert np.isfinite(training.out_of_fold_raw).all()
    assert 0 < training.out_of_fold_excess_loss.mean() < 0.05 * sample.y.var()
    redrawn_splits = train.draw_sample_splits(sample, training.configs[0].validation_fractions, 0)
    np.testing.assert_array_equal(redrawn_splits.validation, training.splits.validation)
