"""Atomic file replacement: a reader sees either the previous or the new content, never a partial file."""

import errno
import os
import platform
import re
import secrets
import shutil
import zlib
from collections.abc import Callable, Iterator, Mapping
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path
from typing import NamedTuple

#: Writes one file's content to the path that it receives.
Writer = Callable[[Path], object]


class _Replacement(NamedTuple):
    path: Path
    new_file: Path | None  # None if `path` is to be removed.
    backup_file: Path | None  # None if `path` does not exist yet.


@contextmanager
def write_atomically(path: str | os.PathLike[str]) -> Iterator[Path]:
    """Yield a temporary path to write to, and move it to `path` if the block ends without an exception.

    The temporary file has the suffix of `path`. A symbolic link is followed, a replaced file keeps its permissions,
    and an `OSError` names `path` instead of the temporary file.
    """
    destination = Path(path).expanduser()
    check_replaceable(destination)
    if _is_stream(destination):
        yield destination
        return
    with create_temporary_sibling(destination) as temporary_path, _rewrite_error_filename(destination, temporary_path):
        yield temporary_path
        _sync_to_disk(temporary_path, os.O_WRONLY)
        _replace_file(temporary_path, destination)


def write_all_atomically(writers: Mapping[Path, Writer | None]) -> None:
    """Replace either all of the files or none. A path whose writer is None is removed."""
    with ExitStack() as temporary_files, ExitStack() as rollback:
        replacements = []
        for path, writer in writers.items():
            check_replaceable(path)
            if writer and _is_stream(path):
                writer(path)
                continue
            new_file = None
            if writer:
                new_file = temporary_files.enter_context(_write_temporary_file(path, writer))
            backup_file = None
            if path.is_file():
                backup_file = temporary_files.enter_context(_write_temporary_file(path, partial(shutil.copy2, path)))
            replacements.append(_Replacement(path, new_file, backup_file))

        # A replacement can still fail: Windows cannot replace a file that another program has open.
        for path, new_file, backup_file in replacements:
            with _rewrite_error_filename(path, new_file):
                _replace_file(new_file, path)
            rollback.callback(_replace_file, backup_file, path)
        rollback.pop_all()


def check_replaceable(path: Path) -> None:
    """Raise the `OSError` that opening `path` for writing would raise. A rename ignores a file's write protection."""
    if path.is_dir():
        raise IsADirectoryError(errno.EISDIR, os.strerror(errno.EISDIR), str(path))
    if path.exists() and not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, os.strerror(errno.EACCES), str(path))


@contextmanager
def create_temporary_sibling(path: Path) -> Iterator[Path]:
    """Yield an empty temporary file in the directory of `path`, and remove it afterward.

    `tempfile` is not used, because on Windows it can loop in a directory that is not writable.
    """
    resolved_path = path.resolve()
    host_prefix = f".potentia-{zlib.crc32(os.fsencode(platform.node())):08x}-"
    _remove_orphaned_files(resolved_path.parent, host_prefix)
    temporary_path = resolved_path.with_name(f"{host_prefix}{os.getpid()}-{secrets.token_hex(6)}{path.suffix:.20}")
    with _rewrite_error_filename(path, temporary_path):
        temporary_path.touch(exist_ok=False)
    try:
        # `path` may not exist yet, and some file systems have no permissions.
        with suppress(OSError):
            shutil.copymode(resolved_path, temporary_path)
        yield temporary_path
    finally:
        temporary_path.unlink(missing_ok=True)


def _remove_orphaned_files(directory: Path, host_prefix: str) -> None:
    """Remove the temporary files of killed processes. Only this host's are examined, since a process ID is local."""
    if os.name != "posix":  # On Windows, `os.kill` has no signal that only probes.
        return
    for path in directory.glob(f"{host_prefix}*"):
        match = re.match(r"(?P<pid>\d{1,9})-[0-9a-f]{12}", path.name.removeprefix(host_prefix))
        if match is None:
            continue
        with suppress(OSError):  # The process or the file belongs to another user.
            try:
                os.kill(int(match["pid"]), 0)
            except ProcessLookupError:
                path.unlink()


@contextmanager
def _write_temporary_file(path: Path, writer: Writer) -> Iterator[Path]:
    """Yield a temporary sibling of `path` that `writer` has filled."""
    with create_temporary_sibling(path) as temporary_path:
        with _rewrite_error_filename(path, temporary_path):
            writer(temporary_path)
            _sync_to_disk(temporary_path, os.O_WRONLY)
        yield temporary_path


@contextmanager
def _rewrite_error_filename(path: Path, temporary_path: Path | None) -> Iterator[None]:
    """Make an `OSError` name `path` if it names `temporary_path` or no file."""
    try:
        yield
    except OSError as error:
        if error.errno is not None and error.filename in (None, temporary_path, str(temporary_path)):
            error.filename = str(path)
        raise


def _is_stream(path: Path) -> bool:
    """Return whether `path` is a device or a pipe, such as /dev/stdout, which must be written directly."""
    return path.exists() and not path.is_file()


def _replace_file(source: Path | None, destination: Path) -> None:
    """Rename `source` to `destination`, or remove `destination` if `source` is None."""
    if source is None:
        destination.unlink(missing_ok=True)
        return
    resolved_path = source.replace(destination.resolve())
    # The rename has succeeded, and Windows and some file systems cannot sync a directory.
    with suppress(OSError):
        _sync_to_disk(resolved_path.parent, os.O_RDONLY)


def _sync_to_disk(path: Path, open_flags: int) -> None:
    """Call fsync on a file or a directory, so that a power failure cannot leave an empty file at the destination."""
    descriptor = os.open(path, open_flags)
    try:
        os.fsync(descriptor)
    except OSError as error:
        is_unsupported = error.errno in (errno.EINVAL, errno.ENOTSUP, errno.ENOSYS)
        if not is_unsupported:
            raise
    finally:
        os.close(descriptor)
