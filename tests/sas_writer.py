"""Write a minimal .sas7bdat file, since no library does: 32-bit, little-endian, one page each of metadata and rows."""

import struct

MAGIC = bytes(12) + bytes.fromhex("c2ea8160b31411cfbd92080009c7318c181f1011")
HEADER_SIZE = 1024
PAGE_SIZE = 8192
CELL_SIZE = 8


def write_sas7bdat(frame, path, formats=None):
    """Write numeric columns as doubles and other columns as strings of 8 bytes. `formats` maps names to SAS formats."""
    is_numeric = [frame[name].dtype.kind in "iuf" for name in frame]
    metadata_page = build_metadata_page(build_subheaders(frame, is_numeric, formats or {}))
    rows = b""
    for row in frame.itertuples(index=False):
        for value, numeric in zip(row, is_numeric, strict=True):
            rows += struct.pack("<d", value) if numeric else value.encode().ljust(CELL_SIZE)
    data_page = struct.pack("<16xHHH2x", 0x100, len(frame), 0) + rows
    path.write_bytes(build_header() + metadata_page + data_page.ljust(PAGE_SIZE, b"\0"))


def build_header():
    header = bytearray(HEADER_SIZE)
    header[:32] = MAGIC
    header[32:40] = b"\x22\x22\x00\x22\x22\x01\x02\x31"  # 32-bit, little-endian, Unix
    header[70] = 20  # UTF-8
    header[84:164] = b"SAS FILE" + b"TABLE".ljust(64) + b"DATA    "
    struct.pack_into("<3i", header, 196, HEADER_SIZE, PAGE_SIZE, 2)
    header[216:224] = b"9.0401M0"
    return bytes(header)


def build_subheaders(frame, is_numeric, formats):
    """Return the subheaders of the row size, the column count, the text pool and the columns' properties."""
    column_count = frame.shape[1]
    text_pool = bytearray(28)

    def add_text(value):
        """Append `value` to the pool, padded to a multiple of 4 bytes, and return its packed offset and length."""
        reference = struct.pack("<3H", 0, len(text_pool), len(value))
        text_pool.extend(value.encode().ljust(len(value) + -len(value) % 4))
        return reference

    name_references = [add_text(name) + bytes(2) for name in frame]
    format_references = [add_text(formats.get(name, "")) for name in frame]
    text_pool.extend(bytes(8))
    struct.pack_into("<H", text_pool, 0, len(text_pool) - 8)

    row_size_subheader = bytearray(b"\xf7" * 4 + bytes(476))
    struct.pack_into("<2i8xi", row_size_subheader, 20, CELL_SIZE * column_count, len(frame), column_count)
    attributes = [
        struct.pack("<iiHBx", CELL_SIZE * index, CELL_SIZE, 0, 1 if numeric else 2)
        for index, numeric in enumerate(is_numeric)
    ]
    return [
        bytes(row_size_subheader),
        b"\xf6" * 4 + struct.pack("<i4x", column_count),
        b"\xfd\xff\xff\xff" + bytes(text_pool),
        build_list_subheader(b"\xff\xff\xff\xff", name_references),
        build_list_subheader(b"\xfc\xff\xff\xff", attributes),
        *(b"\xfe\xfb\xff\xff" + bytes(30) + reference + bytes(12) for reference in format_references),
    ]


def build_list_subheader(signature, entries):
    body = b"".join(entries)
    return signature + struct.pack("<H6x", len(body) + 8) + body + bytes(8)


def build_metadata_page(subheaders):
    """Return a page with the pointers after its header, and the subheaders stored backward from its end."""
    page = bytearray(PAGE_SIZE)
    struct.pack_into("<3H", page, 16, 0, len(subheaders), len(subheaders))
    offset = PAGE_SIZE
    for index, subheader in enumerate(subheaders):
        offset -= len(subheader)
        page[offset : offset + len(subheader)] = subheader
        struct.pack_into("<2i", page, 24 + 12 * index, offset, len(subheader))
    return bytes(page)
