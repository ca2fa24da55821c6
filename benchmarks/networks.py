"""The CPU time and memory of a prototype of 100,000 rows, beside a forward pass of the same `Networks`."""

import tracemalloc
from functools import partial
from itertools import pairwise

import numpy as np
from common import measure_cpu_seconds

from potentia import Networks

ROW_COUNT = 100_000
REPEAT_COUNT = 3
ARCHITECTURES = [
    ((784, 256, 256, 10), "relu"),
    ((64, 64, 64, 64, 10), "relu"),
    ((50, 128, 64, 1), "gelu"),
    ((20, 100, 1), "relu"),
    ((7, *[10] * 10, 1), "tanh"),
    ((12, 10, 10, 1), "tanh"),
]


def measure_peak_megabytes(function):
    tracemalloc.start()
    function()
    _, peak_bytes = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    return peak_bytes / 1e6


def main():
    rng = np.random.default_rng(0)
    print("| Layers | Activation | Forward pass, s | Prototype, ratio | With `y`, ratio | Peak memory, MB |")
    print("|---|---|---|---|---|---|")
    for sizes, activation in ARCHITECTURES:
        weights = [rng.normal(0, shape[0] ** -0.5, shape).astype(np.float32) for shape in pairwise(sizes)]
        networks = Networks.from_arrays(weights, None, activation)
        X = rng.standard_normal((ROW_COUNT, sizes[0]), np.float32)
        y = rng.integers(max(sizes[-1], 2), size=ROW_COUNT)
        forward_seconds = measure_cpu_seconds(networks.compute_outputs, X, repeat_count=REPEAT_COUNT)
        ratio = measure_cpu_seconds(networks.compute_prototype, X, repeat_count=REPEAT_COUNT) / forward_seconds
        ratio_with_y = (
            measure_cpu_seconds(networks.compute_prototype, X, y, repeat_count=REPEAT_COUNT) / forward_seconds
        )
        megabytes = measure_peak_megabytes(partial(networks.compute_prototype, X, y))
        cells = ["–".join(map(str, sizes)), activation, f"{forward_seconds:.3f}", f"{ratio:.1f}", f"{ratio_with_y:.1f}"]
        print(f"| {' | '.join(cells)} | {megabytes:.0f} |", flush=True)


if __name__ == "__main__":
    main()
