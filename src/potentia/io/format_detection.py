"""Detect a file's format from its first bytes, since suffixes are unreliable: some programs name text files .xls."""

import re
from pathlib import Path

from potentia.errors import InputError

_FORMAT_BY_SIGNATURE = {
    b"PK\x03\x04": "excel",
    b"\xd0\xcf\x11\xe0": "excel",
    b"PAR1": "parquet",
    b"$FL2": "sav",
    b"$FL3": "sav",
    b"<stata_dta>": "dta",
    b"HEADER RECORD*******LIB": "xport",
    bytes(12) + b"\xc2\xea\x81\x60": "sas7bdat",
}
_SAS_CPORT_SIGNATURE = b"**COMPRESSED** **COMPRESSED**"
_CONTROL_BYTE_PATTERN = re.compile(rb"[\x00-\x08]")
_PREFIX_SIZE = 4096


def detect_format(path: Path) -> str:
    """Return "text", "excel", "parquet", or the suffix of one of pyreadstat's `read_` functions."""
    if path.exists() and not path.is_file():
        raise InputError(f"{str(path)!r} is a directory or a pipe. Give the path of a regular file.")
    with path.open("rb") as stream:
        prefix = stream.read(_PREFIX_SIZE)
    suffix = path.suffix.lower()
    if prefix.startswith(_SAS_CPORT_SIGNATURE):
        raise InputError("The file was written by SAS's PROC CPORT. Export it with the XPORT engine or as .sas7bdat.")
    if suffix == ".por":
        return "por"
    # A column may be named like a signature, but only a binary header has these control characters.
    if not _CONTROL_BYTE_PATTERN.search(prefix):
        return "text"
    for signature, file_format in _FORMAT_BY_SIGNATURE.items():
        if prefix.startswith(signature):
            return file_format
    # Files of Stata 12 and earlier have no signature.
    return "dta" if suffix == ".dta" else "text"
