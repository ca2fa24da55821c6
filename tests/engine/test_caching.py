"""Tests of a small kernel whose compile cache is damaged or on a full disk."""

import errno
import runpy

import numba
import numpy as np
import pytest
from numba.core.caching import IndexDataCacheFile

SOURCE = """
from potentia.engine.compiling import kernel

@kernel
def multiply(value):
    return value * 1234.5
"""
CORRUPTIONS = {
    "empty": lambda content: b"",
    "truncated": lambda content: content[: len(content) // 2],
    "zeroed": lambda content: bytes(len(content)),
    "garbage": lambda content: np.random.default_rng(0).bytes(len(content)),
}


@pytest.fixture
def call_kernel(tmp_path, monkeypatch):
    """Call a new dispatcher, as a new process would. Return the result and whether the cache supplied the code."""
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("NUMBA_CACHE_DIR", str(tmp_path / "cache"))
    path = tmp_path / "small_kernel.py"
    path.write_text(SOURCE)

    def call_multiply(value=2.0):
        multiply = runpy.run_path(path, run_name=__name__)["multiply"]
        return multiply(value), bool(multiply.stats.cache_hits)

    return call_multiply


def raise_disk_full(*_):
    raise OSError(errno.ENOSPC, "No space left on device")


@pytest.mark.parametrize("suffix", ["nbi", "nbc"])
@pytest.mark.parametrize("corruption", CORRUPTIONS)
def test_kernel_rewrites_damaged_cache_file(call_kernel, tmp_path, suffix, corruption):
    call_kernel()
    [path] = tmp_path.rglob(f"*.{suffix}")
    path.write_bytes(CORRUPTIONS[corruption](path.read_bytes()))
    assert call_kernel() == (2469, False)
    assert call_kernel() == (2469, True)


def test_kernel_rejects_changed_object_code_that_unpickles(call_kernel, tmp_path):
    call_kernel()
    [path] = tmp_path.rglob("*.nbc")
    content = path.read_bytes()
    path.write_bytes(content.replace(np.float64(1234.5).tobytes(), np.float64(7).tobytes()).replace(b"ELF", b"XXX"))
    assert path.read_bytes() != content
    assert call_kernel() == (2469, False)
    assert call_kernel() == (2469, True)


def test_kernel_runs_with_damaged_index_on_full_disk(call_kernel, tmp_path, monkeypatch):
    call_kernel()
    [path] = tmp_path.rglob("*.nbi")
    path.write_bytes(b"")
    monkeypatch.setattr(IndexDataCacheFile, "_open_for_write", raise_disk_full)
    assert call_kernel() == (2469, False)


def test_kernel_ignores_other_signature_after_failed_data_write(call_kernel, tmp_path, monkeypatch):
    call_kernel(2)
    [path] = tmp_path.rglob("*.nbi")
    path.unlink()
    with monkeypatch.context() as patch:
        patch.setattr(IndexDataCacheFile, "_save_data", raise_disk_full)
        assert call_kernel(0.5) == (617.25, False)
    assert call_kernel(0.5) == (617.25, False)
    assert call_kernel(0.5) == (617.25, True)
