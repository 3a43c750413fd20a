"""Image files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import MAX_SIDE_PX, MIN_SIDE_PX, check_image, size_text
from stemline.io.files import require, require_file
from stemline.io.image_headers import stated_size

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp"}
LARGEST_MB = 2000
# What marks the left and the right camera's file, where one folder holds both.
SIDES = (("left", "right"), (r"(?<![a-z])l(?![a-z])", r"(?<![a-z])r(?![a-z])"), (r"cam_?0(?!\d)", r"cam_?1(?!\d)"))


def list_images(folder: Path, suffixes: set[str] = SUFFIXES) -> list[Path]:
    """In natural order, so that 9.png comes before 10.png. Hidden files are left out."""
    paths = [path for path in folder.iterdir() if path.suffix.lower() in suffixes and not path.name.startswith(".")]
    return sorted(paths, key=natural_order)


def find_images(paths: Iterable[Path], suffixes: set[str] = SUFFIXES) -> list[Path]:
    """Each folder's images in its place."""
    images = []
    for path in paths:
        found = list_images(path, suffixes) if path.is_dir() else [path]
        if not found:
            raise InputError(f"{path} holds no images. Check the path.")
        images += found
    return images


def distinct_stems(images: Sequence[Path]) -> list[str]:
    """To name results after, where images in several folders may be namesakes."""
    names: dict[str, str] = {}
    for number, image in enumerate(images, 1):
        name = image.stem
        while name.lower() in names:
            name = f"{number}-{name}"
        names[name.lower()] = name
    return list(names.values())


def natural_order(path: Path) -> tuple[str, str]:
    return re.sub(r"\d+", lambda m: m[0].zfill(24), path.stem.lower()), path.name


def pair_sides(files: Sequence[Path], sides: Iterable[tuple[str, str]] = SIDES) -> list[tuple[Path, Path]]:
    """left01 with right01, and the like. Files without a partner are left out, and so are all if most have none."""
    for marks in sides:
        lefts, rights = (
            {re.sub(mark, "*", file.stem.lower()): file for file in files if re.search(mark, file.stem.lower())}
            for mark in marks
        )
        pairs = [(file, rights[name]) for name, file in lefts.items() if name in rights]
        if 4 * len(pairs) > len(files):
            return pairs
    return []


def check_stated_size(name: object, size: tuple[int, int]) -> None:
    if max(size) > MAX_SIDE_PX:
        raise InputError(
            f"{name} says that it is {size_text(size)}; a side may be {MAX_SIDE_PX} px at most. Resize it."
        )


def decode_image(path: Path, grey: bool = False) -> np.ndarray:
    """Grey or BGR, as deep as it was saved, turned as its EXIF data says."""
    if require(path).is_dir():
        raise InputError(f"{path} is a folder. Name an image in it.")
    return decode_bytes(require_file(path, LARGEST_MB).read_bytes(), path, grey)


def decode_bytes(content: bytes, name: object, grey: bool = False) -> np.ndarray:
    check_stated_size(name, stated_size(content))
    colours = cv2.IMREAD_GRAYSCALE if grey else cv2.IMREAD_ANYCOLOR
    try:
        image = cv2.imdecode(np.frombuffer(content, np.uint8), colours | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{name} is damaged, or is not an image. Save it as PNG or JPEG.")
    return image


def read_image(path: Path, least_side_px: int = MIN_SIDE_PX, grey: bool = False) -> np.ndarray:
    """uint8, grey or BGR. Asking for `grey` is quicker."""
    return as_picture(decode_image(path, grey), path, least_side_px)


def as_picture(image: np.ndarray, name: object, least_side_px: int = MIN_SIDE_PX) -> np.ndarray:
    if image.dtype == np.uint16:
        # Cameras of 10, 12 and 14 bits leave the top bits empty.
        bits = next(bits for bits in (8, 10, 12, 14, 16) if int(image.max()) < 2**bits)
        image = (image >> (bits - 8)).astype(np.uint8)
    try:
        check_image(image, least_side_px=least_side_px)
    except InputError as error:
        raise InputError(f"{name}: {error}") from None
    return image


def read_opacity(path: Path) -> np.ndarray | None:
    """Where an image is more opaque than not, turned as `decode_image` turns it. None if it is so everywhere."""
    shown = decode_image(path)
    stored = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_UNCHANGED)
    if stored is None or stored.shape[2:] != (4,) or stored[..., 3].min() > stored[..., 3].max() / 2:
        return None
    # OpenCV gives either the alpha or the EXIF turn, so the turn is the one that makes the colours agree.
    ways = (np.rot90(side, turns) for side in (stored, stored[::-1]) for turns in range(4))
    upright = next((way for way in ways if np.array_equal(way[..., 0], np.atleast_3d(shown)[..., 0])), stored)
    return upright[..., 3] > stored[..., 3].max() / 2


def write_image(path: Path, image: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
