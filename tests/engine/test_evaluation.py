import re
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal

from potentia.engine.encoded_table import EncodedTable
from potentia.engine.network import Network, build_layout

TOLERANCE = {"rtol": 1e-4, "atol": 5e-5}


@pytest.fixture
def case(case):
    """The shared cases, with unknown categories in every seventh row."""
    case.encoded.matrix[::7, case.basis.numeric_count :] = -1
    return case


@pytest.mark.parametrize("row_count", [1, 31, 33, 64, 65, 150])
def test_outputs_and_preactivations_match_reference(case, row_count):
    rows = case.draw_rows(row_count)
    expected = reference.run_forward_pass(case.layers, case.activation, case.expand_features(rows))
    assert_allclose(case.compute_outputs(rows), expected[-1], **TOLERANCE)
    preactivations = case.compute_preactivations(rows)
    padding = preactivations.shape[1] - expected[0].shape[1]
    assert_allclose(preactivations, np.pad(expected[0], [(0, 0), (0, padding)]), **TOLERANCE)


def test_outputs_do_not_depend_on_other_rows(case):
    rows = case.draw_rows(150)
    expected = case.compute_outputs(rows)
    for subset in (slice(149, 150), slice(3, 70), slice(None, None, -1)):
        assert_array_equal(case.compute_outputs(rows[subset].copy()), expected[subset])


def test_input_gradients_and_slot_contributions_match_reference(case):
    rows = case.draw_rows(101)
    unit_count = case.layers[0].shape[1]
    features = case.expand_features(rows)
    output_weights = case.generator.normal(size=(101, case.layers[-1].shape[1]))
    preactivations = reference.run_forward_pass(case.layers, case.activation, features)
    expected = reference.run_backward_pass(case.layers, case.activation, preactivations, output_weights)[0]
    gradients = case.network.compute_input_gradients(case.workspace, case.compute_preactivations(rows), output_weights)
    assert_allclose(gradients[:, :unit_count], expected, **TOLERANCE)
    assert not gradients[:, unit_count:].any()

    contributions = np.ones((101, case.encoded.slot_count), np.float32)
    case.network.add_slot_contributions(case.workspace, case.encoded, rows, gradients, contributions)
    feature_contributions = features * (expected @ case.layers[0][1:].T)
    first_features = np.cumsum(case.basis.widths) - case.basis.widths
    assert_allclose(contributions - 1, np.add.reduceat(feature_contributions, first_features, axis=1), **TOLERANCE)


@pytest.mark.parametrize("slot_range", [slice(0), slice(1), slice(-1, None), slice(None, None, -1)])
def test_add_changed_outputs_matches_reference(case, slot_range):
    rows = case.draw_rows(101)
    slots = np.arange(case.encoded.slot_count)[slot_range].copy()
    new_values = case.draw_slot_values()
    new_values[::5, case.basis.numeric_count :] = -1
    changed_table = case.encoded.matrix.copy()
    changed_table[:, slots] = new_values[:, slots]
    changed_features = reference.expand_basis(case.basis, changed_table[rows])
    outputs = np.ones((case.row_count, case.layers[-1].shape[1]))
    expected = outputs.copy()
    expected[rows] += reference.run_forward_pass(case.layers, case.activation, changed_features)[-1]

    values = np.ascontiguousarray([case.encoded.matrix[:, slots], changed_table[:, slots]])
    case.network.add_changed_outputs(case.workspace, case.compute_preactivations(rows), rows, slots, values, outputs)
    assert_allclose(outputs, expected, **TOLERANCE)


@pytest.mark.parametrize("activation", reference.ACTIVATIONS)
def test_activation_is_accurate_over_whole_range_and_propagates_nan(make_case, activation):
    x = np.r_[np.linspace(-20, 20, 4001), -1e30, 1e30, np.nan].astype(np.float32)
    case = make_case(1, (), (), (1, 1), activation, "squared", row_count=len(x))
    case.encoded.matrix[:, 0] = x
    identity_layer = np.array([[0], [1]])
    case.network.set_layers([identity_layer, identity_layer])
    outputs = case.compute_outputs(np.arange(len(x), dtype=np.int32))
    assert_allclose(outputs[:, 0], reference.ACTIVATIONS[activation].function(x.astype(float)), rtol=0, atol=1e-5)


def test_diverged_network_does_not_corrupt_shared_workspace(case):
    rows = case.draw_rows(5)
    expected = case.compute_outputs(rows)
    diverged = Network(case.layout).set_layers([layer * np.nan for layer in case.layers])
    assert np.isnan(diverged.compute_outputs(case.workspace, case.encoded, case.draw_rows(150))).all()
    assert_array_equal(case.compute_outputs(rows), expected)


def assert_raises_value_error(message):
    return pytest.raises(ValueError, match=re.escape(message))


def test_network_rejects_mismatched_shapes(mixed_case):
    network = mixed_case.network
    workspace = mixed_case.workspace
    encoded = mixed_case.encoded
    rows = mixed_case.draw_rows(5)
    preactivations = mixed_case.compute_preactivations(rows)
    with assert_raises_value_error("`encoded` has 2 slots; expected 7."):
        network.compute_outputs(workspace, EncodedTable.allocate_empty(150, 2), rows)
    with assert_raises_value_error("`outputs` has shape (4, 1); expected (5, 1)."):
        network.add_outputs(workspace, encoded, rows, np.zeros((4, 1)))
    with assert_raises_value_error("`contributions` has shape (5, 2); expected (5, 7)."):
        network.add_slot_contributions(workspace, encoded, rows, preactivations, np.zeros((5, 2), np.float32))
    with assert_raises_value_error("`values` has shape (2, 150, 1); expected (2, 150, 2)."):
        values = np.zeros((2, 150, 1))
        network.add_changed_outputs(workspace, preactivations, rows, np.arange(2), values, np.zeros((150, 1)))


def test_optimizer_rejects_empty_rows(mixed_case):
    with assert_raises_value_error("`rows` is empty"):
        mixed_case.create_optimizer(mixed_case.draw_rows(0), 8)


def test_basis_rejects_inconsistent_fields(mixed_case):
    basis = mixed_case.basis
    with assert_raises_value_error("`knots` has shape (22,); expected (23,)."):
        replace(basis, knots=basis.knots[1:])
    with assert_raises_value_error("`widths` of the dense slots is [1 1 1 5]"):
        replace(basis, dense_count=4)


def test_build_layout_rejects_table_too_large_for_int32_offsets(mixed_case):
    with assert_raises_value_error(f"`layer_sizes[0]` is {2**30}"):
        build_layout(mixed_case.basis, [2**30, 1], "relu", "logistic")


def test_import_compiles_and_loads_no_kernel():
    script = """
import gc
import potentia.estimators
from numba.core.dispatcher import Dispatcher

dispatchers = [item for item in gc.get_objects() if Dispatcher in type(item).__mro__ and "potentia" in item.__module__]
print(len(dispatchers), sum(len(dispatcher.signatures) for dispatcher in dispatchers))
"""
    stdout = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout
    dispatcher_count, signature_count = map(int, stdout.split())
    assert dispatcher_count > 10
    assert signature_count == 0
