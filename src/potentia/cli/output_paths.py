"""Output files and directories. A path that cannot be written is rejected before any computation."""

import tempfile
import warnings
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from itertools import count
from pathlib import Path

from potentia.errors import InputError, PotentiaWarning
from potentia.io.atomic_write import Writer, check_replaceable, create_temporary_sibling, write_all_atomically

# Keeps a default directory name far below the file system's limit.
_MAX_LABEL_LENGTH = 60


def check_output_file(path: Path, input_paths: Iterable[Path]) -> None:
    """Raise `InputError` if `path` cannot be written, or is the same file as one of `input_paths`."""
    for input_path in input_paths:
        if path.exists() and input_path.exists() and path.samefile(input_path):
            raise InputError(f"The output {path} would replace the input {input_path}. Choose another --out.")
    try:
        check_replaceable(path)
        # A device or a pipe is written directly, so its directory need not be writable.
        if path.is_file() or not path.exists():
            with create_temporary_sibling(path):
                pass
    except OSError as error:
        raise InputError(f"Cannot write {path}: {error.strerror}. Choose another --out.") from error


def find_unused_path(stem: str, suffix: str) -> Path:
    """Return the first of `stem`, `stem`-2, `stem`-3 and so on, with `suffix`, that does not exist."""
    return next(path for path in _iter_numbered_paths(stem, suffix) if not (path.exists() or path.is_symlink()))


@contextmanager
def prepare_output_directory(
    directory: Path | None, label: str, filenames: Iterable[str], input_paths: Sequence[Path]
) -> Iterator[Path]:
    """Create `directory`, check that `filenames` can be written in it, and yield it.

    The default is a new directory potentia-`label`. If the block raises, the created directories that are still empty
    are removed.
    """
    created_directories: list[Path] = []
    try:
        try:
            if directory is None:
                directory = _create_numbered_directory(f"potentia-{label[:_MAX_LABEL_LENGTH]}")
                created_directories = [directory]
            else:
                created_directories = [path for path in (directory, *directory.parents) if not path.exists()]
                directory.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(
                f"Cannot create the directory {error.filename}: {error.strerror}. Choose another --out."
            ) from error
        for filename in filenames:
            check_output_file(directory / filename, input_paths)
        yield directory
    except BaseException:
        for path in created_directories:
            with suppress(OSError):
                path.rmdir()
        raise


def write_output_files(directory: Path, writers: Mapping[str, Writer | None]) -> Path:
    """Write all the files or none, and return the directory that holds them. A None writer deletes its file.

    If `directory` cannot be written, the results are not lost: they go to a new directory beside it, or else in the
    working directory, or else in the system's temporary directory, with a warning.
    """
    try:
        _write_files(directory, writers)
    except OSError as error:
        directory = directory.resolve()
        for parent in (directory.parent, Path.cwd(), None):
            with suppress(OSError), _create_fallback_directory(parent, directory.name) as fallback_directory:
                _write_files(fallback_directory, writers)
                message = (
                    f"Cannot write {error.filename}: {error.strerror}. It may be open in another program. Its "
                    f"directory is unchanged, and the results are in {fallback_directory}."
                )
                warnings.warn(message, PotentiaWarning, stacklevel=2)
                return fallback_directory
        raise
    return directory


def describe_written_files(directory: Path, filenames: Sequence[str]) -> str:
    """Return the message that gives the path of the first of `filenames`, the report, and lists the others."""
    report_name, *middle_names, last_name = filenames
    return f"Wrote {directory / report_name}, with {', '.join(middle_names)} and {last_name} beside it."


def _write_files(directory: Path, writers: Mapping[str, Writer | None]) -> None:
    write_all_atomically({directory / filename: writer for filename, writer in writers.items()})


@contextmanager
def _create_fallback_directory(parent: Path | None, name: str) -> Iterator[Path]:
    """Yield a new directory in `parent`, or a temporary one if that is None. Remove it if the block raises."""
    if parent is None:
        directory = Path(tempfile.mkdtemp(prefix="potentia-"))
    else:
        directory = _create_numbered_directory(str(parent / name))
    try:
        yield directory
    except BaseException:
        directory.rmdir()
        raise


def _create_numbered_directory(stem: str) -> Path:
    candidates = _iter_numbered_paths(stem)
    while True:
        path = next(candidates)
        # `mkdir` tests and creates atomically, so concurrent commands get different directories.
        with suppress(FileExistsError):
            path.mkdir()
            return path


def _iter_numbered_paths(stem: str, suffix: str = "") -> Iterator[Path]:
    yield Path(stem + suffix)
    for number in count(2):
        yield Path(f"{stem}-{number}{suffix}")
