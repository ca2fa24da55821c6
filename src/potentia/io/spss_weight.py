"""Read the weight variable that an SPSS file declares, which pyreadstat does not report."""

import re
import struct
from collections.abc import Sequence
from pathlib import Path

_HEADER_SIZE = 176
_LAYOUT_CODE_OFFSET = 64
_WEIGHT_INDEX_OFFSET = 76
_NUMERIC_TYPE = 0
_POR_PREFIX_SIZE = 4096
_POR_LINE_LENGTH = 80
# Tags of a portable file's header records.
_POR_HEADER_TAGS = b"123456"
_POR_INTEGER_TAGS = b"45"
_POR_WEIGHT_TAG = b"6"
_POR_INTEGER_PATTERN = re.compile(rb" *([0-9A-T]+)/")  # in base 30; a string starts with its length


def read_sav_weight(path: Path, numeric_names: Sequence[str]) -> str:
    """Return the name of a system file's weight variable, or "" if it has none.

    The header's index counts variable records, of which a string has one per 8 bytes and a number exactly one.
    """
    with path.open("rb") as stream:
        header = stream.read(_HEADER_SIZE)
        byte_order = "<" if header[_LAYOUT_CODE_OFFSET] else ">"
        [weight_index] = struct.unpack_from(f"{byte_order}i", header, _WEIGHT_INDEX_OFFSET)
        if weight_index <= 0:
            return ""
        numeric_count = 0
        for _ in range(weight_index):
            _, variable_type, has_label, missing_count = struct.unpack(f"{byte_order}4i16x", stream.read(32))
            numeric_count += variable_type == _NUMERIC_TYPE
            if has_label:
                [label_size] = struct.unpack(f"{byte_order}i", stream.read(4))
                stream.read(label_size + -label_size % 4)  # padded to a multiple of 4 bytes
            stream.read(8 * abs(missing_count))
    return numeric_names[numeric_count - 1] if variable_type == _NUMERIC_TYPE else ""


def read_por_weight(path: Path) -> str:
    """Return the name of a portable file's weight variable, or "" if it has none."""
    with path.open("rb") as stream:
        lines = stream.read(_POR_PREFIX_SIZE).splitlines()
    header = b"".join(line.ljust(_POR_LINE_LENGTH) for line in lines).partition(b"SPSSPORT")[2]
    # After the version and the date come the time, without a tag, and then records that start with a tag.
    _, remainder = _split_por_field(header[1:])
    _, remainder = _split_por_field(remainder)
    while (tag := remainder[:1]) and tag in _POR_HEADER_TAGS:
        value, remainder = _split_por_field(remainder[1:], is_string=tag not in _POR_INTEGER_TAGS)
        if tag == _POR_WEIGHT_TAG:
            return value.decode("latin-1")
    return ""


def _split_por_field(content: bytes, *, is_string: bool = True) -> tuple[bytes, bytes]:
    """Return the text of the first field, which is empty for an integer, and the content after it."""
    integer = _POR_INTEGER_PATTERN.match(content)
    if integer is None:
        return b"", b""
    start = integer.end()
    text_length = int(integer[1], 30) if is_string else 0
    end = start + text_length
    return content[start:end], content[end:]
