"""Input that exceeds a limit is rejected before it is processed, which a low memory limit verifies."""

import multiprocessing
import sys
import zipfile
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from installed import TIMEOUT_SECONDS

from potentia import InputError, PotentialityClassifier, PotentialityRegressor, limits, load, read_table

pytestmark = [
    pytest.mark.skipif(sys.platform != "linux", reason="Only Linux enforces a limit on the address space."),
    pytest.mark.filterwarnings("ignore:.*multi-threaded, use of fork"),
]

MEMORY_BUDGET_BYTES = 300_000_000


def run_with_memory_limit(action):
    """Return the exception that `action` raises in a forked process that may grow by `MEMORY_BUDGET_BYTES`."""
    import resource

    receiver, sender = multiprocessing.Pipe(duplex=False)

    def run_in_child():
        page_count = int(Path("/proc/self/statm").read_text().split()[0])
        max_bytes = page_count * resource.getpagesize() + MEMORY_BUDGET_BYTES
        resource.setrlimit(resource.RLIMIT_AS, (max_bytes, max_bytes))
        with pytest.raises(Exception) as exception_info:
            action()
        sender.send(exception_info.value)

    child = multiprocessing.get_context("fork").Process(target=run_in_child)
    child.start()
    child.join(TIMEOUT_SECONDS)
    child.kill()
    assert child.exitcode == 0
    return receiver.recv()


def assert_exceeds_limit(action, limit):
    error = run_with_memory_limit(action)
    assert isinstance(error, InputError) and f"the limit is {limit:,}" in str(error)


def test_memory_limit_is_enforced():
    assert isinstance(run_with_memory_limit(lambda: np.ones(100_000_000)), MemoryError)


def test_fit_rejects_too_many_columns():
    X = np.broadcast_to(1.0, (100_000, limits.MAX_COLUMNS + 1))
    assert_exceeds_limit(lambda: PotentialityRegressor().fit(X, np.arange(len(X))), limits.MAX_COLUMNS)


def test_read_table_rejects_too_many_columns(tmp_path):
    names = [f"c{index}" for index in range(20 * limits.MAX_COLUMNS)]
    (tmp_path / "wide.csv").write_text(",".join(names) + ("\n" + ",".join("1" * len(names))) * 20)
    assert_exceeds_limit(lambda: read_table(tmp_path / "wide.csv"), limits.MAX_COLUMNS)


def test_fit_rejects_too_many_classes():
    row_indices = np.arange(400_000)
    assert_exceeds_limit(
        lambda: PotentialityClassifier().fit(row_indices[:, np.newaxis], row_indices // 20), limits.MAX_CLASSES
    )


def test_fit_rejects_too_many_levels():
    row_indices = np.arange(40 * (limits.MAX_LEVELS + 1))
    X = pd.DataFrame({"town": pd.Categorical(row_indices // 40)})
    assert_exceeds_limit(lambda: PotentialityRegressor().fit(X, row_indices % 7), limits.MAX_LEVELS)


def test_load_rejects_oversized_uncompressed_model(tmp_path):
    with zipfile.ZipFile(tmp_path / "model.npz", "w") as archive:
        archive.writestr("format.json", '{"format": "potentia model", "version": 1}')
        archive.writestr("float32.npy", b"")
        archive.getinfo("float32.npy").file_size = limits.MAX_MODEL_BYTES
    assert_exceeds_limit(lambda: load(tmp_path / "model.npz"), limits.MAX_MODEL_BYTES)
