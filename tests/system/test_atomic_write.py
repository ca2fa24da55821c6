"""A write that fails in any way leaves the existing file intact."""

import errno
import os
import platform
import signal
import stat
import subprocess
import sys

import pytest
from installed import FIT_EXAMPLE_ARGUMENTS, run_installed_command

from potentia.io.atomic_write import write_all_atomically, write_atomically

resource = pytest.importorskip("resource", reason="These tests use POSIX signals, limits and permissions.")


@pytest.fixture
def existing_file(tmp_path):
    (tmp_path / "report.html").write_text("existing")
    return tmp_path / "report.html"


def read_all_files(directory):
    """Return the sorted contents of the files in `directory`, hidden ones included."""
    return sorted(path.read_text() for path in directory.iterdir())


def write_file(path, text="new"):
    with write_atomically(path) as temporary:
        temporary.write_text(text)


def test_interrupted_write_keeps_existing_file_and_removes_temporary_file(existing_file):
    with pytest.raises(KeyboardInterrupt), write_atomically(existing_file) as temporary:
        temporary.write_text("partial")
        raise KeyboardInterrupt
    assert read_all_files(existing_file.parent) == ["existing"]


@pytest.mark.parametrize("signal_name", ["SIGKILL", "SIGTERM"])
def test_killed_write_keeps_existing_file_and_next_write_removes_temporary_file(existing_file, signal_name):
    script = """
import os, signal, sys
from potentia.io.atomic_write import write_atomically
with write_atomically(sys.argv[1]) as temporary:
    temporary.write_text("partial")
    os.kill(os.getpid(), signal.Signals[sys.argv[2]])
"""
    process = subprocess.run([sys.executable, "-c", script, existing_file, signal_name])
    assert process.returncode == -signal.Signals[signal_name]
    assert read_all_files(existing_file.parent) == ["existing", "partial"]
    write_file(existing_file)
    assert read_all_files(existing_file.parent) == ["new"]


def test_write_keeps_temporary_file_of_running_process(existing_file):
    with write_atomically(existing_file) as temporary:
        temporary.write_text("first")
        write_file(existing_file, "second")
    assert existing_file.read_text() == "first"


def test_write_keeps_temporary_file_of_other_host(existing_file, monkeypatch):
    def raise_no_such_process(*_):
        raise ProcessLookupError

    with write_atomically(existing_file) as temporary:
        monkeypatch.setattr(platform, "node", lambda: "other-host")
        monkeypatch.setattr(os, "kill", raise_no_such_process)
        write_file(existing_file)
        assert temporary.exists()


def test_fit_keeps_existing_outputs_when_disk_is_full(existing_file):
    def limit_file_size():
        resource.setrlimit(resource.RLIMIT_FSIZE, (20_000, 20_000))

    result = run_installed_command(
        *FIT_EXAMPLE_ARGUMENTS, "--max-iter", "3", "--out", existing_file.parent, preexec_fn=limit_file_size
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1].startswith(f"Error: Cannot write {existing_file}")
    assert read_all_files(existing_file.parent) == ["existing"]


def test_write_all_rolls_back_when_interrupted_between_files(existing_file, monkeypatch):
    original_replace = type(existing_file).replace

    def replace_or_interrupt(source, destination):
        if destination.name == "last.csv":
            raise KeyboardInterrupt
        return original_replace(source, destination)

    monkeypatch.setattr(type(existing_file), "replace", replace_or_interrupt)
    existing_file.with_name("stale.csv").write_text("existing")
    writers = {existing_file: write_file, existing_file.with_name("stale.csv"): None}
    new_file_writers = {existing_file.with_name("new.csv"): write_file, existing_file.with_name("last.csv"): write_file}
    with pytest.raises(KeyboardInterrupt):
        write_all_atomically(writers | new_file_writers)
    assert read_all_files(existing_file.parent) == ["existing"] * 2
    write_all_atomically(writers)
    assert read_all_files(existing_file.parent) == ["new"]


def test_write_succeeds_when_directory_fsync_fails(existing_file, monkeypatch):
    def raise_for_directory(descriptor):
        if stat.S_ISDIR(os.fstat(descriptor).st_mode):
            raise OSError(errno.EIO, "Input/output error")

    monkeypatch.setattr(os, "fsync", raise_for_directory)
    write_file(existing_file)
    assert existing_file.read_text() == "new"


def test_write_gives_new_file_default_permissions(existing_file):
    write_file(existing_file.with_name("new.html"))
    assert existing_file.with_name("new.html").stat().st_mode == existing_file.stat().st_mode


def test_write_keeps_permissions_on_temporary_and_final_file(existing_file):
    existing_file.chmod(0o600)
    with write_atomically(existing_file) as temporary:
        assert stat.S_IMODE(temporary.stat().st_mode) == 0o600
    assert stat.S_IMODE(existing_file.stat().st_mode) == 0o600


def test_write_rejects_read_only_file(existing_file, monkeypatch):
    existing_file.chmod(0o444)
    if os.geteuid() == 0:  # Root may write anything.
        monkeypatch.setattr(os, "access", lambda *_: False)
    with pytest.raises(PermissionError):
        write_file(existing_file)
    assert existing_file.read_text() == "existing"


def test_write_follows_symbolic_link(existing_file):
    link = existing_file.with_name("latest.html")
    link.symlink_to(existing_file)
    write_file(link)
    assert link.is_symlink() and existing_file.read_text() == "new"


def test_write_does_not_replace_named_pipe(tmp_path):
    os.mkfifo(tmp_path / "pipe")
    with os.fdopen(os.open(tmp_path / "pipe", os.O_RDONLY | os.O_NONBLOCK)) as reader:
        write_file(tmp_path / "pipe")
        assert reader.read() == "new"
    assert (tmp_path / "pipe").is_fifo()


def test_write_error_names_destination_path(tmp_path):
    with pytest.raises(FileNotFoundError, match=r"absent/model\.npz"):
        write_file(tmp_path / "absent" / "model.npz")


def test_write_accepts_filename_of_maximum_length(tmp_path):
    write_file(tmp_path / ("x." + "y" * 253))
    assert read_all_files(tmp_path) == ["new"]
