"""A JSON document that may contain NumPy arrays, stored in an .npz file.

All arrays of one dtype are concatenated into one member of the archive, in document order. A model of 5,000 columns has
tens of thousands of small arrays, and reading one member per array would take seconds.
"""

import io
import json
import math
import zipfile
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

DOCUMENT_MEMBER = "model.json"
#: The dtype kinds that a file may contain: booleans, signed and unsigned integers, floats and dates.
ALLOWED_DTYPE_KINDS = "biufM"


def pack_document(document: dict[str, Any]) -> dict[str, bytes]:
    """Return the content of each member of the archive, by name."""
    arrays_by_dtype: dict[str, list[NDArray]] = defaultdict(list)

    def extract_array(array: NDArray) -> dict[str, object]:
        """Collect `array`, and return the placeholder that represents it in the JSON text."""
        arrays_by_dtype[array.dtype.name].append(array.ravel())
        return {"array": array.dtype.name, "shape": array.shape}

    members = {DOCUMENT_MEMBER: json.dumps(document, default=extract_array, separators=(",", ":")).encode()}
    for dtype_name, arrays in arrays_by_dtype.items():
        stream = io.BytesIO()
        np.lib.format.write_array(stream, np.concatenate(arrays), version=(1, 0), allow_pickle=False)
        members[f"{dtype_name}.npy"] = stream.getvalue()
    return members


def unpack_document(members: dict[str, bytes]) -> dict[str, Any]:
    """Return the document, with each placeholder replaced by its array."""
    unread_by_dtype = {
        name.removesuffix(".npy"): _parse_npy(content) for name, content in members.items() if name != DOCUMENT_MEMBER
    }

    def restore_array(node: dict[str, Any]) -> dict[str, Any] | NDArray:
        if node.keys() != {"array", "shape"}:
            return node
        dtype_name = node["array"]
        shape = node["shape"]
        unread = unread_by_dtype[dtype_name]
        is_valid_shape = all(type(length) is int and length >= 0 for length in shape)
        if not is_valid_shape or math.prod(shape) > len(unread):
            raise ValueError(f"an array's shape does not fit the {len(unread):,} unread {dtype_name} values: {shape}")
        size = math.prod(shape)
        unread_by_dtype[dtype_name] = unread[size:]
        # `astype` copies, so the array is writable, aligned and in native byte order, as compiled code requires.
        return unread[:size].astype(unread.dtype.newbyteorder("=")).reshape(shape)

    document = json.loads(members[DOCUMENT_MEMBER], object_hook=restore_array)
    for dtype_name, unread in unread_by_dtype.items():
        if len(unread):
            raise ValueError(f"{dtype_name}.npy has {len(unread):,} values that belong to no array")
    return document


def write_members(path: Path, members: dict[str, bytes]) -> None:
    """Write `members` to a zip archive at `path`."""
    with zipfile.ZipFile(path, "w") as zip_file:
        for name, content in members.items():
            # Weights hardly compress.
            compression = zipfile.ZIP_STORED if name.startswith("float") else zipfile.ZIP_DEFLATED
            # A new ZipInfo has a fixed timestamp, so the same model always gives the same bytes.
            zip_file.writestr(zipfile.ZipInfo(name), content, compression, compresslevel=1)


def read_member(zip_file: zipfile.ZipFile, name: str) -> bytes:
    """Return the content of one member, decompressing no more than the size that the archive's directory declares."""
    info = zip_file.getinfo(name)
    # For the other methods, `zipfile` does not limit the size to which one chunk decompresses.
    if info.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise ValueError(f"{name} is compressed by an unknown method; expected stored or deflated")
    with zip_file.open(info) as stream:
        return stream.read(info.file_size)


def _parse_npy(content: bytes) -> NDArray:
    """Return a flat view of an .npy file's values. Unlike `numpy.load`, it does not trust the shape in the header."""
    stream = io.BytesIO(content)
    np.lib.format.read_magic(stream)
    _, _, dtype = np.lib.format.read_array_header_1_0(stream)
    if dtype.kind not in ALLOWED_DTYPE_KINDS:
        raise ValueError(f"an array holds something other than numbers: its dtype is {dtype}")
    return np.frombuffer(content, dtype, offset=stream.tell())
