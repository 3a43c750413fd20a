"""The size that an image file claims, read before any of it is decoded."""

import re
import struct
from contextlib import suppress

JPEG_FRAME_MARKERS = set(range(0xC0, 0xD0)) - {0xC4, 0xC8, 0xCC}
TIFF_WIDTH, TIFF_HEIGHT, TIFF_SHORT = 256, 257, 3


def stated_size(content: bytes) -> tuple[int, int]:
    """(0, 0) where the header does not tell. WebP cannot hold a side of over 16,384 px."""
    with suppress(struct.error, LookupError):
        if content.startswith(b"\x89PNG"):
            return struct.unpack_from(">II", content, 16)
        if content.startswith(b"\xff\xd8"):
            return _jpeg_size(content)
        if content.startswith(b"BM") and content[14] >= 40:
            width, height = struct.unpack_from("<ii", content, 18)
            return abs(width), abs(height)
        if content.startswith((b"II*\0", b"MM\0*")):
            return _tiff_size(content, "<" if content.startswith(b"II") else ">")
        if sides := re.match(rb"P[1-6Ff]\s+(\d{1,18})\s+(\d{1,18})", re.sub(rb"#.*", b"", content[:4096])):
            return int(sides[1]), int(sides[2])
    return 0, 0


def _jpeg_size(content: bytes) -> tuple[int, int]:
    at = 2
    while content[at + 1] not in JPEG_FRAME_MARKERS:
        at += 1 if content[at] != 0xFF or content[at + 1] == 0xFF else 2 + int.from_bytes(content[at + 2 : at + 4])
    height, width = struct.unpack_from(">HH", content, at + 5)
    return width, height


def _tiff_size(content: bytes, order: str) -> tuple[int, int]:
    (start,) = struct.unpack_from(f"{order}I", content, 4)
    (count,) = struct.unpack_from(f"{order}H", content, start)
    values = {}
    for at in range(start + 2, start + 2 + 12 * count, 12):
        tag, kind = struct.unpack_from(f"{order}HH", content, at)
        (values[tag],) = struct.unpack_from(order + ("H" if kind == TIFF_SHORT else "I"), content, at + 8)
    return values[TIFF_WIDTH], values[TIFF_HEIGHT]
