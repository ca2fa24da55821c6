"""Writing and reading a model file. A file that cannot be used raises `InputError`."""

import json
import os
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO

from potentia import limits
from potentia.errors import InputError
from potentia.fitted import FittedState
from potentia.io.atomic_write import write_atomically
from potentia.storage import archive
from potentia.storage.migrations import migrate_state
from potentia.storage.parameters import decode_parameters, encode_parameters
from potentia.storage.schema import FITTED_STATE, FORMAT_VERSION

_FORMAT_NAME = "potentia model"
_HEADER_MEMBER = "format.json"
_ZIP_SIGNATURE = b"PK"
# Parsed JSON takes up to about this multiple of the size of its text.
_JSON_MEMORY_FACTOR = 32


def write_model(path: str | os.PathLike[str], parameters: dict[str, Any], fitted: FittedState) -> None:
    """Write an estimator's `parameters` and its fitted state to `path`, atomically."""
    state = FITTED_STATE.encode(fitted)
    # Validate now, while the model is still in memory, instead of writing a file that cannot be loaded.
    FITTED_STATE.decode(state, "fitted")
    header = {"format": _FORMAT_NAME, "version": FORMAT_VERSION}
    members = {_HEADER_MEMBER: json.dumps(header).encode()}
    members |= archive.pack_document({"parameters": encode_parameters(parameters), "fitted": state})
    _check_member_sizes({name: len(content) for name, content in members.items()}, "The model")
    with write_atomically(path) as temporary_path:
        archive.write_members(temporary_path, members)


def read_model(path: str | os.PathLike[str]) -> tuple[dict[str, Any], FittedState]:
    """Return the estimator's parameters and its fitted state. An older file lacks the parameters added since."""
    encoded_parameters, fitted = _read_file(Path(path).expanduser())
    with _translate_corruption_errors(Path(path)):
        return decode_parameters(encoded_parameters), fitted


def read_fitted_state(path: str | os.PathLike[str]) -> FittedState:
    """Return only the fitted state. Unlike `read_model`, this never imports scikit-learn."""
    _, fitted = _read_file(Path(path).expanduser())
    return fitted


def _read_file(path: Path) -> tuple[dict[str, object], FittedState]:
    """Return the still encoded parameters, and the fitted state."""
    if not path.exists():
        raise InputError(f"There is no model file {path}. Check the path.")
    with path.open("rb") as stream:
        version, members = _read_archive(stream, path)
    with _translate_corruption_errors(path):
        document = archive.unpack_document(members)
        state = migrate_state(document["fitted"], version)
        return document["parameters"], FITTED_STATE.decode(state, "fitted")


def _read_archive(stream: BinaryIO, path: Path) -> tuple[int, dict[str, bytes]]:
    """Return the format version and all members except the header. Sizes are checked before any decompression."""
    # A file of under two bytes that starts like a zip archive is reported as a truncated model.
    if not _ZIP_SIGNATURE.startswith(stream.read(len(_ZIP_SIGNATURE))):
        raise _make_not_a_model_error(path)
    with _translate_corruption_errors(path):
        zip_file = zipfile.ZipFile(stream)
    sizes = {info.filename: info.file_size for info in zip_file.infolist()}
    if _HEADER_MEMBER not in sizes:
        raise _make_not_a_model_error(path)
    _check_member_sizes(sizes, str(path))

    version = _read_format_version(zip_file, path)
    with _translate_corruption_errors(path):
        members = {name: archive.read_member(zip_file, name) for name in sizes if name != _HEADER_MEMBER}
    return version, members


def _read_format_version(zip_file: zipfile.ZipFile, path: Path) -> int:
    """Return the version in the header, or raise `InputError` if this release cannot read it."""
    with _translate_corruption_errors(path):
        header = json.loads(archive.read_member(zip_file, _HEADER_MEMBER))
    if not isinstance(header, dict) or header.get("format") != _FORMAT_NAME:
        raise _make_not_a_model_error(path)
    version = header.get("version")
    if type(version) is not int or version < 1:
        raise _make_not_a_model_error(path)
    if version > FORMAT_VERSION:
        raise InputError(
            f"{path} is in a newer format ({version}) than this potentia reads ({FORMAT_VERSION}). Upgrade potentia."
        )
    return version


def _check_member_sizes(sizes: dict[str, int], subject: str) -> None:
    """Raise `InputError` if loading members of these uncompressed `sizes` would exceed `MAX_MODEL_BYTES`."""
    remedy = "Fit a smaller model."
    limits.check_limit(limits.MAX_MODEL_BYTES, sum(sizes.values()), subject, "bytes when unpacked", remedy)
    json_size = sizes.get(_HEADER_MEMBER, 0) + sizes.get(archive.DOCUMENT_MEMBER, 0)
    limits.check_limit(limits.MAX_MODEL_BYTES // _JSON_MEMORY_FACTOR, json_size, subject, "bytes of JSON", remedy)


def _make_not_a_model_error(path: Path) -> InputError:
    return InputError(f"{path} is not a potentia model. Pass a file that `potentia fit` or `save` wrote.")


@contextmanager
def _translate_corruption_errors(path: Path) -> Iterator[None]:
    """Raise any exception except `MemoryError` as an `InputError` that reports `path` as damaged."""
    try:
        yield
    except MemoryError:
        raise
    except Exception as error:
        # zipfile, zlib, json, NumPy and pandas each raise their own exception types for corrupt bytes.
        detail = str(error).rstrip(".") if type(error) is ValueError else f"{type(error).__name__}: {error}"
        raise InputError(
            f"{path} is damaged or incomplete ({detail:.200}). Copy it from its source again, or fit the model again."
        ) from error
