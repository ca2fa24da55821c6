from dataclasses import replace
from unittest.mock import Mock

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from potentia import JointInformation, Neutralized, PotentialityRegressor
from potentia.data.design import Design
from potentia.data.sample import prepare_sample
from potentia.families import Gaussian
from potentia.inference.models.outcome_model import OutOfFoldNetworks
from potentia.prediction.encoding import fit_encoding
from potentia.training import learner
from potentia.training.defaults import build_base_config
from potentia.training.progress import Progress
from potentia.training.train import train_ensemble

# The config fields that the default method adds to plain training.
DEFAULT_METHOD_OVERRIDES = {
    "starts_from_constant": True,
    "anneals_learning_rate": True,
    "ema_decay": 0.7,
    "ramp_gain": 0.3,
    "check_interval": 2,
}
parametrize_overrides = pytest.mark.parametrize("overrides", [{}, DEFAULT_METHOD_OVERRIDES], ids=["plain", "default"])


def draw_sample(row_count=240, classify=False, seed=0):
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(
        {"level": generator.choice(list("abc"), row_count), "constant": 1, "x": generator.normal(size=row_count)}
    )
    y = 100 + 10 * (X["x"] ** 2 + (X["level"] == "a") + generator.normal(size=row_count))
    X.loc[::9, "x"] = np.nan
    if classify:
        y = np.digitize(y, [105, 115])
    return prepare_sample(X, y, classify=classify)


def run_training(sample, rule=None, overrides=None, **options):
    """Train with one config. `options` are estimator parameters, and `overrides` are fields of the config."""
    estimator = PotentialityRegressor(rule, **{"n_estimators": 10, "max_iter": 10} | options)
    config = replace(build_base_config(estimator.get_params(deep=False), sample), **overrides or {})
    encoding = fit_encoding(sample.schema, sample.columns, config.n_knots)
    return train_ensemble(sample, encoding, [config], 0, 1, Progress(), recorded_steps=1000)


def predict_members(training, columns):
    """Return every member's raw prediction, of shape (n_members, n_rows, n_outputs)."""
    predictor = training.predictor
    predictions = []
    for index, activation in enumerate(predictor.activations):
        layers = tuple(layer[[index]] for layer in predictor.layers)
        predictions.append(replace(predictor, layers=layers, activations=(activation,)).predict_raw(columns))
    return np.array(predictions)


def predict_out_of_fold(training, columns):
    """Return each row's mean raw prediction over the final members that held it out."""
    masks = training.splits.validation
    return np.einsum("mr,mro->ro", masks / masks.sum(axis=0), predict_members(training, columns))


@parametrize_overrides
@pytest.mark.parametrize("classify", [False, True])
def test_raw_and_out_of_fold_predictions_are_means_of_members(classify, overrides):
    sample = draw_sample(classify=classify)
    training = run_training(sample, overrides=overrides, early_stopping=False)
    member_mean = predict_members(training, sample.columns).mean(axis=0)
    assert_allclose(training.predictor.predict_raw(sample.columns), member_mean)
    assert_allclose(training.out_of_fold_raw, predict_out_of_fold(training, sample.columns), atol=1e-4)


def test_out_of_fold_raw_is_nan_for_rows_never_held_out():
    training = run_training(draw_sample(), n_estimators=2)
    assert_array_equal(np.isnan(training.out_of_fold_raw[:, 0]), ~training.splits.validation.any(axis=0))
    assert not training.out_of_fold_excess_loss.any()


def test_excess_loss_estimates_gain_of_full_ensemble_on_test_rows():
    training = run_training(draw_sample(2000), max_iter=1, early_stopping=False)
    test_sample = draw_sample(2000, seed=1)
    predictions = predict_members(training, test_sample.columns)
    # Ten members on five folds hold each row out twice.
    pair_means = [(predictions[first] + predictions[second]) / 2 for first in range(10) for second in range(first)]
    pair_loss = np.mean([Gaussian().compute_losses(prediction, test_sample.y) for prediction in pair_means])
    ensemble_loss = Gaussian().compute_losses(predictions.mean(axis=0), test_sample.y).mean()
    assert training.out_of_fold_excess_loss.mean() == pytest.approx(pair_loss - ensemble_loss, rel=0.3)


@pytest.mark.parametrize("classify", [False, True])
@pytest.mark.parametrize("changed_columns", [(), (0,), (1,), (2,), (2, 1, 0)])
def test_held_out_prediction_with_changed_columns_matches_full_prediction(classify, changed_columns):
    sample = draw_sample(classify=classify)
    rows = np.array([*range(100, 0, -1), 5, 5])
    training = run_training(sample, max_iter=2)
    columns = list(sample.columns)
    for index in changed_columns:
        columns[index] = columns[index][::-1]
    held_out = OutOfFoldNetworks(training.predictor, training.splits, sample.columns, rows)
    actual = held_out.predict_out_of_fold({index: columns[index][rows] for index in changed_columns})
    assert_allclose(actual, predict_out_of_fold(training, columns)[rows], atol=1e-4)


@pytest.mark.parametrize("rule", [None, Neutralized(), JointInformation(steps=3)], ids=repr)
def test_early_stopping_restores_checkpoint_with_lowest_validation_loss(rule):
    sample = draw_sample()
    training = run_training(sample, rule, n_estimators=3, max_iter=60, learning_rate_init=0.02)
    predictions = predict_members(training, sample.columns)[..., 0]
    for prediction, mask, trace in zip(predictions, training.splits.validation, training.traces, strict=True):
        validation_loss = np.mean((prediction - sample.y)[mask] ** 2) / sample.y.var()
        assert validation_loss == pytest.approx(min(trace.losses), rel=1e-4)
    assert any(trace.losses[-1] > min(trace.losses) for trace in training.traces)


def test_plain_training_stops_before_max_iter_only_with_early_stopping():
    options = {"n_estimators": 2, "max_iter": 101, "learning_rate_init": 0.02}
    assert run_training(draw_sample(), **options).epochs < 101
    assert run_training(draw_sample(), early_stopping=False, **options).epochs == 101


def test_member_does_not_train_on_its_validation_rows():
    options = {"n_estimators": 1, "early_stopping": False}
    sample = draw_sample(classify=True)
    sample = replace(sample, y=np.sort(sample.y), design=Design(240, np.linspace(0.5, 1.5, 240)))
    before = run_training(sample, **options)
    # Changing the validation rows' targets would change the stratified folds, so this changes their weights.
    weights = np.where(before.splits.validation[0], 99, sample.design.weights)
    after = run_training(replace(sample, design=Design(240, weights)), **options)
    assert_array_equal(after.predictor.predict_raw(sample.columns), before.predictor.predict_raw(sample.columns))


@parametrize_overrides
def test_weights_do_not_depend_on_updates_per_kernel_call(monkeypatch, overrides):
    expected = run_training(draw_sample(), overrides=overrides, n_estimators=1)
    monkeypatch.setattr(learner, "_MULTIPLICATIONS_PER_CALL", 1)
    actual = run_training(draw_sample(), overrides=overrides, n_estimators=1)
    assert_array_equal(actual.predictor.layers[0], expected.predictor.layers[0])


def test_out_of_fold_raw_covers_unmonitored_validation_rows(monkeypatch):
    monkeypatch.setattr(learner, "_MAX_MONITORED_ROWS", 20)
    sample = draw_sample()
    training = run_training(sample, early_stopping=False)
    assert_allclose(training.out_of_fold_raw, predict_out_of_fold(training, sample.columns), atol=1e-4)


def test_rule_with_zero_strength_equals_plain_training():
    expected = run_training(draw_sample(), None, early_stopping=False)
    actual = run_training(draw_sample(), Neutralized(gamma_diachronic=0), early_stopping=False)
    assert_array_equal(actual.predictor.layers[0], expected.predictor.layers[0])


def test_out_of_fold_raw_lacks_optimistic_bias_of_early_stopping():
    sample = replace(draw_sample(60), y=np.random.default_rng(1).normal(size=60))
    training = run_training(sample, Neutralized(), max_iter=40, learning_rate_init=0.05, batch_size=8)
    biased_loss = Gaussian().compute_losses(predict_out_of_fold(training, sample.columns), sample.y).mean()
    unbiased_loss = Gaussian().compute_losses(training.out_of_fold_raw, sample.y).mean()
    assert biased_loss < 0.95 * unbiased_loss


def test_validation_halves_do_not_split_groups(monkeypatch):
    validator_spy = Mock(wraps=learner.Validator)
    monkeypatch.setattr(learner, "Validator", validator_spy)
    groups = np.random.default_rng(0).permutation(240).astype(np.int32) // 4
    training = run_training(replace(draw_sample(), design=Design(240, groups=groups)), n_estimators=1, max_iter=1)
    validation_groups = groups[training.splits.validation[0]]
    _, _, is_first_half, _ = validator_spy.call_args.args
    assert is_first_half.mean() == 0.5
    assert set(validation_groups[is_first_half]).isdisjoint(validation_groups[~is_first_half])
