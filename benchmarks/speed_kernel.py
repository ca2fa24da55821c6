"""The same Adam epochs in potentia and in jitted JAX, in CPU time on one core.

    python benchmarks/speed_kernel.py [--shape 0 1 2 3] [--seconds 0.5]

Each trains ten tanh networks in float32, in batches of 64, on a binary target. An epoch's time is the difference
between a long run and a run of one epoch, which excludes setup and compilation. potentia also validates on a
further quarter as many rows. NumPy's rate is its maximum on square float32 matrices.
Pinning the process to a core needs Linux.
"""

import os
from itertools import pairwise

import numpy as np
from common import (
    compute_geometric_mean,
    create_estimator,
    create_parser,
    fit_quietly,
    measure_cpu_seconds,
    print_header,
    print_row,
)
from threadpoolctl import threadpool_limits

MEMBER_COUNT = 10
BATCH_SIZE = 64
LEARNING_RATE = 1e-3
# The number of training rows, and the widths of the input and the hidden layers.
SHAPES = [(704, (19, 10)), (704, (7, *[10] * 10)), (8192, (48, 32, 32)), (8192, (128, 64, 64))]


def initialize_layers(widths):
    """Return each layer's weights (n_members, fan_in, fan_out) and biases (n_members, 1, fan_out)."""
    rng = np.random.default_rng(0)
    layers = []
    for fan_in, fan_out in pairwise([*widths, 1]):
        weights = rng.standard_normal((MEMBER_COUNT, fan_in, fan_out), np.float32) / fan_in**0.5
        biases = np.zeros((MEMBER_COUNT, 1, fan_out), np.float32)
        layers.append((weights, biases))
    return layers


def iter_epoch_batches(row_count, epoch_count):
    """Yield each epoch's shuffled row indices, of shape (n_members, n_batches, batch_size)."""
    rng = np.random.default_rng(0)
    row_indices = np.tile(np.arange(row_count, dtype=np.int32), (MEMBER_COUNT, 1))
    for _ in range(epoch_count):
        yield rng.permuted(row_indices, axis=1).reshape(MEMBER_COUNT, -1, BATCH_SIZE)


def create_potentia_trainer(X, y, widths):
    """Return a function that trains for a number of epochs, on 80% of the rows."""

    def train_epochs(epoch_count):
        model = create_estimator(
            "binary",
            potentiality=None,
            hidden_layer_sizes=widths[1:],
            activation="tanh",
            n_knots=0,
            n_estimators=MEMBER_COUNT,
            max_iter=epoch_count,
            batch_size=BATCH_SIZE,
            learning_rate_init=LEARNING_RATE,
            early_stopping=False,
            validation_fraction=0.2,
        )
        fit_quietly(model, X, y)
        assert model.n_iter_ == epoch_count

    return train_epochs


def create_jax_trainer(X, y, widths, row_count):
    """Return a function that trains for a number of epochs, on the first `row_count` rows."""
    import jax
    import jax.numpy as jnp

    X = jnp.asarray(X)
    y = jnp.asarray(y, jnp.float32)
    initial_layers = initialize_layers(widths)

    def compute_logits(layers, values):
        for depth, (weights, biases) in enumerate(layers):
            if depth > 0:
                values = jnp.tanh(values)
            values = values @ weights + biases
        return values[..., 0]

    @jax.grad
    def compute_gradients(layers, batch):
        logits = compute_logits(layers, X[batch])
        return (jnp.logaddexp(0, logits) - y[batch] * logits).mean()

    def apply_adam_step(state, batch):
        layers, first_moments, second_moments = state
        gradients = compute_gradients(layers, batch)
        first_moments = jax.tree.map(lambda m, g: m + 0.1 * (g - m), first_moments, gradients)
        second_moments = jax.tree.map(lambda v, g: v + 0.01 * (g * g - v), second_moments, gradients)
        updates = jax.tree.map(lambda m, v: LEARNING_RATE * m / (jnp.sqrt(v) + 1e-8), first_moments, second_moments)
        layers = jax.tree.map(jnp.subtract, layers, updates)
        return (layers, first_moments, second_moments), None

    @jax.jit
    @jax.vmap
    def run_epoch(state, batches):
        state, _ = jax.lax.scan(apply_adam_step, state, batches)
        return state

    def train_epochs(epoch_count):
        zero_moments = jax.tree.map(np.zeros_like, initial_layers)
        state = jax.device_put((initial_layers, zero_moments, zero_moments))
        for batches in iter_epoch_batches(row_count, epoch_count):
            state = run_epoch(state, batches)
        jax.block_until_ready(state)

    return train_epochs


def measure_epoch_seconds(train_epochs, min_seconds):
    """Return the CPU seconds of one epoch, from a run that is at least `min_seconds` longer than a run of one epoch."""
    short_seconds = measure_cpu_seconds(train_epochs, 1, repeat_count=3)
    extra_epoch_count = 2
    while True:
        long_seconds = measure_cpu_seconds(train_epochs, 1 + extra_epoch_count)
        if long_seconds - short_seconds >= min_seconds:
            break
        extra_epoch_count *= 2
    long_seconds = min(long_seconds, measure_cpu_seconds(train_epochs, 1 + extra_epoch_count, repeat_count=2))
    return (long_seconds - short_seconds) / extra_epoch_count


def measure_numpy_flop_rate():
    """Return the maximum floating-point operations per second of `np.matmul`, over three matrix sizes."""
    rates = []
    for size in (512, 1024, 1536):
        left, right, product = np.random.default_rng(0).random((3, size, size), np.float32)
        rates.append(2 * size**3 / measure_cpu_seconds(np.matmul, left, right, product, repeat_count=10))
    return max(rates)


def count_epoch_flops(row_count, widths):
    """Count three products per layer, at two operations per weight. The first layer passes no gradient back."""
    weight_counts = [fan_in * fan_out for fan_in, fan_out in pairwise([*widths, 1])]
    return MEMBER_COUNT * row_count * (4 * weight_counts[0] + 6 * sum(weight_counts[1:]))


def main():
    parser = create_parser(__doc__)
    parser.add_argument("--shape", nargs="+", type=int, choices=range(len(SHAPES)), default=range(len(SHAPES)))
    parser.add_argument("--seconds", type=float, default=0.5, help="the minimum duration of a timed run")
    arguments = parser.parse_args()
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    threadpool_limits(1)
    numpy_gigaflops = measure_numpy_flop_rate() / 1e9
    print(f"NumPy multiplies matrices at {numpy_gigaflops:.0f} GFLOP/s. JAX's column is its time over potentia's.")
    print_header("Rows", "Layers", "GFLOP/s", "JAX")
    ratios = []
    for shape_index in arguments.shape:
        row_count, widths = SHAPES[shape_index]
        X = np.random.default_rng(0).standard_normal((row_count + row_count // 4, widths[0]), np.float32)
        y = (X[:, 0] * X[:, 1] > 0).astype(int)
        potentia_seconds = measure_epoch_seconds(create_potentia_trainer(X, y, widths), arguments.seconds)
        jax_seconds = measure_epoch_seconds(create_jax_trainer(X, y, widths, row_count), arguments.seconds)
        ratios.append(jax_seconds / potentia_seconds)
        gigaflops = count_epoch_flops(row_count, widths) / potentia_seconds / 1e9
        architecture = "–".join(map(str, [*widths, 1]))
        print_row(f"{row_count:,}", architecture, gigaflops, ratios[-1], float_format=".1f")
    print_row("Geometric mean", "", "", compute_geometric_mean(ratios), float_format=".1f")


if __name__ == "__main__":
    main()
