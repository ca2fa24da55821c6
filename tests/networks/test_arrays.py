import pickle
import tracemalloc
from itertools import pairwise

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse

from potentia import InputError, Networks

FIRST = np.array([[1.0, -4.0], [2.0, 0.5]])
SECOND = np.array([[3.0], [-1.0]])
BIASES = [np.array([0.0, 1.0]), np.array([0.5])]
# Hidden unit 0 is active in rows 0 and 1, and hidden unit 1 in rows 1, 2 and 3. Both columns have deviation 1.
X = np.array([[1.0, 1.0], [-1.0, 1.0], [-1.0, -1.0], [1.0, -1.0]])
ACTIVATIONS = ["identity", "relu", "tanh", "logistic", "leaky_relu", "elu", "selu", "gelu", "gelu_tanh", "silu"]
ACTIVATIONS += ["mish", "softplus", "hardtanh"]


@pytest.fixture
def networks():
    return Networks.from_arrays([FIRST, SECOND], BIASES, "relu", input_names=["a", "b"])


def build_random_networks(sizes, activation="tanh", member_count=1, **options):
    rng = np.random.default_rng(0)
    shapes = list(pairwise(sizes))
    weights = [[rng.normal(size=shape) / np.sqrt(shape[0]) for shape in shapes] for _ in range(member_count)]
    biases = [[rng.normal(size=shape[1]) / 2 for shape in shapes] for _ in range(member_count)]
    return Networks.from_arrays(weights, biases, activation, **options)


def test_compute_outputs_matches_hand_calculation(networks):
    assert_allclose(networks.compute_outputs(X), [[[9.5], [-2.0], [-4.0], [0.5]]])


@pytest.mark.parametrize(
    ("method", "expected"),
    # Each hidden unit is active in half of the rows. Unit 1 has the larger potentiality and a negative output weight.
    [("product", [7.0, 5.5]), ("slopes", [3.5, 2.75]), ("joint", [4.0, -0.5])],
)
def test_compute_prototype_matches_hand_calculation(networks, method, expected):
    assert_allclose(networks.compute_prototype(X, method=method)["weight"], expected)


def test_compute_prototype_is_per_standard_deviation_or_per_unit_without_rows(networks):
    assert_allclose(networks.compute_prototype(X * [10, 0], method="product")["weight"], [70, 0])
    assert_allclose(networks.compute_prototype(None, method="product")["weight"], [7, 5.5])


@pytest.mark.parametrize(
    ("sizes", "activation"),
    [((3, 5, 4, 2), name) for name in ACTIVATIONS]
    + [((3, 2), "tanh"), ((3, 5, 2), "tanh"), ((3, 5, 4, 6, 3, 2), "elu")],
)
def test_slopes_prototype_matches_finite_differences(sizes, activation):
    networks = build_random_networks(sizes, activation)
    X = np.random.default_rng(1).normal(size=(50, 3)) * [1, 2, 0.5]
    shifts = 1e-7 * np.diag(X.std(axis=0))
    differences = [networks.compute_outputs(X + shift) - networks.compute_outputs(X - shift) for shift in shifts]
    expected = np.mean(differences, axis=(1, 2)) / 2e-7
    assert_allclose(networks.compute_prototype(X)["weight"], expected.T.ravel(), atol=1e-6)


def test_slopes_of_a_deep_multi_output_network_are_close_on_a_sample_of_sorted_rows():
    networks = build_random_networks((3, 4, 4, 4, 4))
    X = np.sort(np.random.default_rng(1).normal(size=(40_000, 3)), axis=0)
    parts = [networks.compute_prototype(part)["weight"] / np.tile(part.std(axis=0), 4) for part in np.split(X, 4)]
    expected = np.mean(parts, axis=0) * np.tile(X.std(axis=0), 4)
    assert_allclose(networks.compute_prototype(X)["weight"], expected, atol=0.03 * np.abs(expected).max())


def test_compute_prototype_averages_members_after_compression():
    permuted = [FIRST[:, ::-1], SECOND[::-1]]
    networks = Networks.from_arrays([[FIRST, SECOND], permuted, [FIRST, -0.5 * SECOND]], None, "identity")
    table = networks.compute_prototype(X)
    assert_allclose(table["weight"], [3.5, 2.75])
    assert_allclose(table["spread"], np.std([[7, 5.5], [7, 5.5], [-3.5, -2.75]], axis=0, ddof=1))
    assert_allclose(table["agreement"], 2 / 3)


def test_supposed_prototype_matches_pandas_despite_a_large_offset_and_a_constant():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"offset": 1e9 + rng.normal(size=70_000), "constant": 0.1, "noise": rng.normal(size=70_000)})
    y = frame["offset"] + rng.normal(size=70_000)
    table = build_random_networks((3, 2, 1)).compute_prototype(frame, y)
    assert_allclose(table["correlation"], [y.corr(frame["offset"]), 0, y.corr(frame["noise"])], atol=1e-9)
    assert table["significant"].tolist() == [True, False, False]


def test_compare_prototypes_ignores_noise_correlations_and_keeps_signs():
    rng = np.random.default_rng(0)
    X = rng.normal(size=(2000, 30))
    coefficients = np.r_[1.0, -0.5, np.full(28, 0.0)]
    y = X @ coefficients
    weights = (coefficients + 0.03)[:, np.newaxis]
    comparison = Networks.from_arrays([weights], None, "identity").compare_prototypes(X, y)
    reversed_comparison = Networks.from_arrays([-weights], None, "identity").compare_prototypes(X, y)
    assert comparison["significant_ratio_potentiality"] > 0.9
    assert comparison["similarity"] > 0.95
    assert reversed_comparison == pytest.approx(comparison | {"similarity": -comparison["similarity"]})


def test_significant_ratio_is_nan_without_a_significant_input(networks):
    assert np.isnan(networks.compare_prototypes(X, [1, 0, 0, 0])["significant_ratio_potentiality"])


def test_compute_fidelity_matches_hand_calculation(networks):
    outputs = np.array([9.5, -2, -4, 0.5])
    assert networks.compute_fidelity(X) == pytest.approx(1 - np.var(outputs - X @ [3.5, 2.75]) / outputs.var())


def test_compress_layers_preserves_the_outputs_of_linear_layers():
    networks = build_random_networks((3, 5, 4, 6, 2), ["identity", "identity", "tanh"], member_count=2)
    X = np.random.default_rng(1).normal(size=(9, 3))
    compressed = networks.compress_layers(3)
    assert [matrix.shape for matrix in compressed.get_weights(1)] == [(3, 6), (6, 2)]
    assert_allclose(compressed.compute_outputs(X), networks.compute_outputs(X))


@pytest.mark.parametrize("method", ["slopes", "product", "joint"])
def test_fully_compressed_network_equals_its_prototype(networks, method):
    compressed = networks.compress_layers(2)
    assert_allclose(compressed.compute_prototype(X, method=method)["weight"], [7, 5.5])
    assert compressed.compute_fidelity(X) == pytest.approx(1)


def test_prune_weights_keeps_the_largest_magnitudes_and_the_biases(networks):
    pruned = networks.prune_weights(3)
    assert [matrix.tolist() for matrix in pruned.get_weights(0)] == [[[0, -4], [2, 0]], [[3], [0]]]
    assert_array_equal(pruned.get_biases(0)[0], BIASES[0])
    assert_array_equal(networks.get_weights(0)[0], FIRST)


def test_prune_weights_relative_ignores_the_scale_of_a_layer():
    pruned = Networks.from_arrays([FIRST, SECOND / 100], None, "relu").prune_weights(2, relative=True)
    assert [matrix.tolist() for matrix in pruned.get_weights(0)] == [[[0, -4], [0, 0]], [[0.03], [0]]]


def test_prune_weights_keeps_the_exact_count_among_ties():
    pruned = Networks.from_arrays([np.ones((3, 3)), np.ones((3, 1))], None, "relu").prune_weights(5)
    assert sum(map(np.count_nonzero, pruned.get_weights(0))) == 5


def test_measure_layers_matches_hand_calculation(networks):
    table = networks.measure_layers()
    assert table[["member", "layer"]].to_numpy().tolist() == [[0, 0], [0, 1]]
    assert_allclose(table["potentiality"], [7.5 / 4 / 4, 4 / 3 / 2])
    assert table["entropy"][1] == pytest.approx(-0.75 * np.log(0.75) - 0.25 * np.log(0.25))


def test_networks_do_not_share_arrays_with_the_caller():
    first = FIRST.copy()
    networks = Networks.from_arrays([first, SECOND], None, "relu")
    first[:] = 0
    networks.get_weights(0)[0][:] = 0
    assert_array_equal(pickle.loads(pickle.dumps(networks)).get_weights(0)[0], FIRST)


@pytest.mark.parametrize(
    "table",
    [
        X.astype(int).tolist(),
        sparse.csr_matrix(X),
        X.reshape(4, 1, 2),
        pd.DataFrame({"b": X[:, 1], "id": "z", "a": X[:, 0]}),
    ],
    ids=["lists", "sparse", "images", "reordered frame"],
)
def test_compute_prototype_reads_each_kind_of_table(networks, table):
    assert_allclose(networks.compute_prototype(table)["weight"], [3.5, 2.75])


def test_compute_prototype_memory_is_far_below_that_of_the_hidden_activations():
    networks = build_random_networks((10, 128, 1), "relu")
    X = np.random.default_rng(0).normal(size=(100_000, 10))
    tracemalloc.start()
    networks.compute_prototype(X, X[:, 0])
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak_bytes < 100_000 * 128 * 8 / 10


@pytest.mark.parametrize(
    ("weights", "biases", "activation", "message"),
    [
        ([], None, "relu", "non-empty list"),
        (FIRST, None, "relu", "non-empty list"),
        ([FIRST, SECOND.T], None, "relu", r"weights\[1\] has shape \(1, 2\); expected 2 rows"),
        ([FIRST, SECOND[:, 0]], None, "relu", r"weights\[1\] has shape \(2,\)"),
        ([FIRST, SECOND], BIASES[:1], "relu", "biases has 1 arrays; expected 2"),
        ([FIRST, SECOND], BIASES[::-1], "relu", r"biases\[0\] has shape \(1,\)"),
        ([FIRST * np.nan, SECOND], None, "relu", "NaN"),
        ([[["a"]]], None, "relu", "real numbers"),
        ([FIRST, SECOND], None, "swish", "activation must be one of.*'swish'"),
        ([FIRST, SECOND], None, ["relu", "relu"], "activation has 2 names; expected 1"),
        ([[FIRST, SECOND], [FIRST]], None, "relu", "Member 1 has 2 inputs and 2 outputs"),
    ],
)
def test_from_arrays_rejects_invalid_arguments(weights, biases, activation, message):
    with pytest.raises(InputError, match=message):
        Networks.from_arrays(weights, biases, activation)


@pytest.mark.parametrize(
    ("method", "arguments", "message"),
    [
        ("get_weights", [1], "member must be"),
        ("compress_layers", [3], "layer_count must be"),
        ("prune_weights", [-1], "weight_count must be"),
        ("compute_outputs", [X[:, :1]], r"expected \(rows, 2\)"),
        ("compute_outputs", [X[:0]], "at least one row"),
        ("compute_outputs", [X * [1, np.nan]], "missing or infinite value in 'b'"),
        ("compute_outputs", [pd.DataFrame({"a": [1]})], "no column 'b'"),
        ("compute_outputs", [pd.DataFrame({"a": [1], "b": "z"})], "column 'b' of dtype"),
        ("compute_prototype", [None], "X is required"),
        ("compute_prototype", [X, None, "mean"], "method must be one of"),
        ("compute_prototype", [X, [1, 2]], r"y has shape \(2,\)"),
        ("compute_prototype", [X, [1, 2, np.nan, 3]], "y has missing values"),
        ("compute_prototype", [X, list("abab")], "classes="),
        ("compute_prototype", [pd.DataFrame(X, columns=["a", "b"]), pd.Series(range(4))[::-1]], "different order"),
    ],
)
def test_methods_reject_invalid_arguments(networks, method, arguments, message):
    with pytest.raises(InputError, match=message):
        getattr(networks, method)(*arguments)


@pytest.mark.parametrize("make_table", [pl.DataFrame, pa.table])
def test_compute_outputs_matches_columns_of_any_frame_library_by_name(make_table):
    networks = Networks.from_arrays([np.array([[1.0], [10.0]])], None, "identity", input_names=["a", "b"])
    table = make_table({"b": [1.0, 2.0], "a": [3.0, 4.0]})
    assert networks.compute_outputs(table)[0, :, 0].tolist() == [13, 24]
