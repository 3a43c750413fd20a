"""A survey's photos.zip: each tree's best photo, and the lines that belong on it."""

import json
import zlib
from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple
from zipfile import BadZipFile, ZipFile, ZipInfo

from pydantic import FiniteFloat, TypeAdapter

from stemline.core.errors import InputError
from stemline.io.files import MALFORMED

FORMAT_VERSION = 1
PHOTOS_FILE, INDEX = "photos.zip", "photos.json"
LARGEST_MB = 2000  # unpacked

Point = tuple[FiniteFloat, FiniteFloat]


class Portrait(NamedTuple):
    """Pixels count from the middle of the first one, and `frame` from 1, as in tracks.txt."""

    jpeg: bytes
    size_px: tuple[int, int]
    left_edge_px: list[Point] | None
    right_edge_px: list[Point] | None
    breast_px: Point
    frame: int
    distance_m: FiniteFloat


def write_portraits(folder: Path, portraits: Iterable[tuple[str, Portrait]]) -> None:
    """By tree id. The same photos give the same bytes."""
    index = {}
    with ZipFile(folder / PHOTOS_FILE, "w") as archive:
        for number, (tree_id, portrait) in enumerate(portraits):
            name = f"{tree_id}.jpg" if tree_id.isdecimal() else f"photo-{number}.jpg"
            archive.writestr(ZipInfo(name), portrait.jpeg)
            index[tree_id] = {"file": name} | dict(zip(Portrait._fields[1:], portrait[1:], strict=True))
        archive.writestr(ZipInfo(INDEX), json.dumps({"format_version": FORMAT_VERSION, "trees": index}))


def read_portraits(folder: Path) -> dict[str, Portrait]:
    """By tree id. Empty for a survey that has none."""
    if not (path := folder / PHOTOS_FILE).exists():
        return {}
    try:
        with ZipFile(path) as archive:
            if sum(entry.file_size for entry in archive.infolist()) > LARGEST_MB * 2**20:
                raise ValueError(path)
            index = json.loads(archive.read(INDEX))
            if index["format_version"] <= FORMAT_VERSION:
                held = {
                    tree_id: {"jpeg": archive.read(rest.pop("file")), **rest}
                    for tree_id, rest in index["trees"].items()
                }
                return TypeAdapter(dict[str, Portrait]).validate_python(held)
    except (*MALFORMED, BadZipFile, EOFError, OSError, RuntimeError, zlib.error):
        raise InputError(f"{path} is damaged, or is not stemline's. Restore it, or move it away.") from None
    raise InputError(f"{path} was written by a newer stemline. Upgrade to read it.")
