from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from potentia import PotentialityRegressor
from potentia.data.sample import prepare_sample
from potentia.engine.layout import allocate_workspace
from potentia.engine.network import Network, build_layout
from potentia.prediction.encoding import fit_encoding
from potentia.training import defaults, pruning
from potentia.training.progress import Progress
from potentia.training.train import train_ensemble

INFORMATIVE_COLUMNS = ["x0", "x1", "flag", "level"]


def draw_table(row_count=800, seed=0):
    """Return 24 inputs, and a target that depends on `INFORMATIVE_COLUMNS`, which have every kind of slot."""
    generator = np.random.default_rng(seed)
    X = pd.DataFrame(generator.normal(size=(row_count, 20))).add_prefix("x")
    for name in ("flag", "noise_flag"):
        X[name] = generator.integers(2, size=row_count)
    for name in ("noise_level", "level"):
        X[name] = generator.choice(list("abc"), row_count)
    mean = X["x0"] * (1 + 2 * X["flag"]) + 2 * np.sin(2 * X["x1"]) + 2 * (X["level"] == "a")
    return X, mean + generator.normal(size=row_count) / 2


def build_configs(sample, **options):
    """Return the encoding, and the candidate configs by name."""
    parameters = PotentialityRegressor(**options).get_params(deep=False)
    base = defaults.build_base_config(parameters, sample)
    encoding = fit_encoding(sample.schema, sample.columns, base.n_knots)
    configs = defaults.build_candidate_configs(parameters, base, sample.design, encoding.feature_offsets)
    return encoding, {config.name: config for config in configs}


def train_pruned_members(sample, **options):
    """Train two members that keep four slots and their last checkpoint."""
    encoding, configs = build_configs(sample, n_estimators=2, early_stopping=False, **options)
    config = replace(configs["flexible"], kept_slot_count=4, kept_slot_candidates=(), max_epochs=0)
    return train_ensemble(sample, encoding, [config], 0, 1, Progress(), recorded_steps=8)


def get_used_columns(predictor, member, X):
    encoding = predictor.encoding
    feature_sources = encoding.sources.repeat(encoding.widths)
    is_used = predictor.layers[0][member, 1:].any(axis=1)
    return set(X.columns[feature_sources[is_used]])


def create_random_network(layer_sizes, activation):
    """Return a network with normal weights, and the table that it reads."""
    sample = prepare_sample(*draw_table(200), classify=False)
    encoding = fit_encoding(sample.schema, sample.columns, 8)
    network = Network(build_layout(encoding.basis, layer_sizes, activation, sample.target.family.engine_loss))
    generator = np.random.default_rng(0)
    network.set_layers([generator.normal(size=layer.shape) for layer in network.layers])
    return network, encoding.encode_rows(sample.columns)


def compute_outputs(network, encoded):
    rows = np.arange(encoded.row_count, dtype=np.int32)
    return network.compute_outputs(allocate_workspace(network.layout), encoded, rows)


def test_restricted_network_equals_full_network_with_zero_weights():
    network, encoded = create_random_network([5, 3, 2], "tanh")
    slot_mask = np.arange(encoded.slot_count) % 2 == 1
    layout, parameter_mask = pruning.restrict_layout(network.layout, slot_mask)
    restricted_network = Network(layout).set_parameters(network.parameters[parameter_mask])
    network.layers[0][1:][~slot_mask.repeat(np.diff(network.layout.row_offsets))] = 0
    network.refresh_table()
    outputs = compute_outputs(restricted_network, pruning.restrict_table(encoded, slot_mask))
    assert_allclose(outputs, compute_outputs(network, encoded), atol=1e-4)


def test_saliency_in_linear_network_is_weighted_mean_squared_change_from_removing_slot():
    network, encoded = create_random_network([5, 1], "identity")
    rows = np.arange(encoded.row_count, dtype=np.int32)
    weights = 1.0 + rows % 7
    saliencies = pruning.compute_saliencies(network, encoded, rows, weights, np.random.default_rng(0))
    offsets = network.layout.row_offsets
    for slot, saliency in enumerate(saliencies):
        outputs = compute_outputs(network, encoded)
        network.layers[0][offsets[slot] : offsets[slot + 1]] = 0
        network.refresh_table()
        changes = outputs - compute_outputs(network, encoded)
        assert saliency == pytest.approx(np.average(changes[:, 0] ** 2, weights=weights), rel=1e-3)


def test_pruned_members_keep_informative_inputs_and_reproduce_out_of_fold_predictions():
    X, y = draw_table()
    sample = prepare_sample(X, y, classify=False)
    training = train_pruned_members(sample)
    predictor = training.predictor
    for member, mask in enumerate(training.splits.validation):
        assert get_used_columns(predictor, member, X) == set(INFORMATIVE_COLUMNS)
        network = predictor.networks[member]
        assert_allclose(training.traces[member].parameters[-1], network.parameters, atol=1e-6)
        outputs = compute_outputs(network, predictor.encoding.encode_rows(sample.columns))
        assert_allclose(predictor.to_raw_prediction(outputs[mask]), training.out_of_fold_raw[mask], atol=1e-4)


def test_pruning_does_not_select_input_that_matters_only_in_validation_rows():
    X, y = draw_table()
    sample = prepare_sample(X, y, classify=False)
    mask = train_pruned_members(sample).splits.validation[0]
    # In the held-out rows, x9 gets the ranks of the target. Its distribution, and so the encoding, stays the same.
    X.loc[mask, "x9"] = X.loc[mask, "x9"].sort_values().to_numpy()[y[mask].argsort().argsort()]
    training = train_pruned_members(prepare_sample(X, y, classify=False))
    assert_array_equal(training.splits.validation[0], mask)
    assert get_used_columns(training.predictor, 0, X) == set(INFORMATIVE_COLUMNS)


def test_pruned_members_satisfy_monotonic_constraint():
    X, y = draw_table()
    sample = prepare_sample(X, y, classify=False)
    predictor = train_pruned_members(sample, monotonic_cst={"x1": 1}).predictor
    shifted_columns = list(sample.columns)
    shifted_columns[1] = shifted_columns[1] + 0.5
    changes = predictor.predict_raw(shifted_columns) - predictor.predict_raw(sample.columns)
    assert changes.min() > -1e-4
    assert changes.max() > 0.5


@pytest.mark.parametrize(("column_count", "expected_candidates"), [(19, ()), (21, (7,)), (24, (8, 4))])
def test_default_configs_are_pruned_only_by_selection(column_count, expected_candidates):
    X, y = draw_table()
    _, configs = build_configs(prepare_sample(X.iloc[:, :column_count], y, classify=False))
    assert configs["flexible"].kept_slot_candidates == expected_candidates
    assert all(config.kept_slot_count is None for config in configs.values())


def test_pruning_lowers_test_error_among_noise_inputs(monkeypatch):
    X, y = draw_table()
    X_test, y_test = draw_table(seed=1)

    def compute_test_error():
        model = PotentialityRegressor(n_estimators=5, interpret=False, random_state=0).fit(X, y)
        return np.mean((model.predict(X_test) - y_test) ** 2)

    pruned_error = compute_test_error()
    monkeypatch.setattr(defaults, "_MAX_PRUNED_TABLE_VALUES", 0)
    assert pruned_error < 0.95 * compute_test_error()
