import numpy as np
import pytest
import reference

from potentia.engine.encoded_table import EncodedTable
from potentia.engine.layout import allocate_workspace
from potentia.engine.network import AdamOptimizer, Basis, Network, build_layout


class NetworkCase:
    """A random table and a random network. `network` is the engine's form of it, and `layers` the reference's."""

    def __init__(self, dense_count, knot_counts, level_counts, layer_sizes, activation, loss, row_count=150):
        self.generator = np.random.default_rng(0)
        self.activation = activation
        self.loss = loss
        self.row_count = row_count
        self.basis = self._draw_basis(dense_count, knot_counts, level_counts)
        self.encoded = EncodedTable.allocate_empty(row_count, len(self.basis.widths))
        self.encoded.matrix[:] = self.draw_slot_values()
        self.layout = build_layout(self.basis, layer_sizes, activation, loss)
        fan_ins = [self.basis.widths.sum(), *layer_sizes[:-1]]
        self.layers = [self._draw_layer(fan_in, fan_out) for fan_in, fan_out in zip(fan_ins, layer_sizes, strict=True)]
        self.network = Network(self.layout).set_layers(self.layers)
        self.workspace = allocate_workspace(self.layout)
        targets = self.generator.integers(max(layer_sizes[-1], 2), size=row_count)
        if loss == "squared":
            targets = self.generator.normal(size=row_count)
        self.targets = targets.astype(np.float32)
        self.weights = self.generator.exponential(size=row_count).astype(np.float32)

    def _draw_basis(self, dense_count, knot_counts, level_counts):
        widths = np.array([1] * dense_count + [*knot_counts, *level_counts], np.int64)
        numeric_count = dense_count + len(knot_counts)
        knots = self.generator.normal(size=widths.sum())
        gain = self.generator.uniform(0.3, 1, widths.sum())
        first_features = np.cumsum(widths) - widths
        gain[first_features[dense_count:numeric_count]] = 0  # A linear term has no ramp.
        row_fractions = np.concatenate([self.generator.dirichlet(np.ones(width)) for width in widths])
        return Basis(dense_count, numeric_count, widths, *np.array([knots, gain, row_fractions], np.float32))

    def _draw_layer(self, fan_in, fan_out):
        """Return a float64 matrix whose values are exact in float32."""
        layer = self.generator.normal(size=(1 + fan_in, fan_out)) * 1.3 / np.sqrt(1 + fan_in)
        return layer.astype(np.float32).astype(float)

    def draw_slot_values(self):
        values = np.empty((self.row_count, len(self.basis.widths)), np.float32)
        for slot, width in enumerate(self.basis.widths):
            if slot < self.basis.dense_count:
                values[:, slot] = self.generator.normal(size=self.row_count)
            elif slot < self.basis.numeric_count:
                # Clipping puts some values exactly on the first and on the last knot.
                values[:, slot] = np.clip(self.generator.uniform(-0.1, 1.1, self.row_count), 0, 1) * (width - 1)
            else:
                values[:, slot] = self.generator.integers(width, size=self.row_count)
        return values

    def draw_rows(self, count):
        return self.generator.permutation(self.row_count)[:count].astype(np.int32)

    def expand_features(self, rows):
        return reference.expand_basis(self.basis, self.encoded.matrix[rows])

    def compute_outputs(self, rows):
        return self.network.compute_outputs(self.workspace, self.encoded, rows)

    def compute_preactivations(self, rows):
        return self.network.compute_preactivations(self.workspace, self.encoded, rows)

    def compute_reference_gradients(self, rows, row_weights, penalty=0, constants=()):
        features = self.expand_features(rows)
        return reference.compute_gradients(
            self.layers, self.activation, self.loss, features, self.targets[rows], row_weights, penalty, constants
        )

    def create_optimizer(self, rows, batch_size, is_weighted=True, swap_count=0):
        """Return an optimizer for a new network with the current `layers`."""
        network = Network(self.layout).set_layers(self.layers)
        weights = self.weights if is_weighted else None
        return AdamOptimizer(
            network, self.encoded, self.targets, weights, rows, batch_size=batch_size, seed=1, swap_count=swap_count
        )


# The arguments of NetworkCase: dense_count, knot_counts, level_counts, layer_sizes, activation, loss.
CASES = {
    "smallest": (1, (), (), (1, 1), "tanh", "squared"),
    "dense": (7, (), (), (10, 1), "tanh", "logistic"),
    "knots": (0, (3, 17, 64), (), (32, 32, 1), "relu", "squared"),
    "levels": (0, (), (2, 41), (5, 3), "logistic", "softmax"),
    "mixed": (3, (5, 9), (4, 2), (13, 7, 1), "relu", "logistic"),
    "wide layers": (2, (6,), (3,), (33, 70, 4), "tanh", "softmax"),
    "many slots": (35, (4,) * 19, (3,) * 11, (65, 1), "logistic", "squared"),
    "unpadded slots": (32, (8,) * 16, (2,) * 16, (64, 1), "identity", "logistic"),
    "unpadded layers": (5, (4,), (), (32, 96, 32), "relu", "softmax"),
    "many classes": (4, (7,), (), (9, 37), "identity", "softmax"),
    "ten layers": (7, (), (3,), (10,) * 10 + (1,), "tanh", "logistic"),
    "ten unequal layers": (1, (3,), (), (31, 17, 12, 11, 34, 8, 19, 6, 23, 14, 3), "relu", "softmax"),
}


@pytest.fixture(params=CASES)
def case(request):
    return NetworkCase(*CASES[request.param])


@pytest.fixture
def mixed_case():
    return NetworkCase(*CASES["mixed"])


@pytest.fixture
def make_case():
    return NetworkCase
