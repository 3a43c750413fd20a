"""Image files."""

import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import MIN_SIDE_PX, check_image
from stemline.io.files import require

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp"}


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


def decode_image(path: Path) -> np.ndarray:
    """Grey or BGR, as deep as it was saved, turned as its EXIF data says."""
    if require(path).is_dir():
        raise InputError(f"{path} is a folder. Name an image in it.")
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR | cv2.IMREAD_ANYDEPTH)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path} is damaged, or is not an image. Save it as PNG or JPEG.")
    return image


def read_image(path: Path, least_side_px: int = MIN_SIDE_PX) -> np.ndarray:
    """uint8, grey or BGR."""
    image = decode_image(path)
    if image.dtype == np.uint16:
        # Cameras of 10, 12 and 14 bits leave the top bits empty.
        bits = next(bits for bits in (8, 10, 12, 14, 16) if int(image.max()) < 2**bits)
        image = (image >> (bits - 8)).astype(np.uint8)
    try:
        check_image(image, least_side_px=least_side_px)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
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
