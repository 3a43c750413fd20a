"""Image files."""

import re
from pathlib import Path

import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import check_image
from stemline.io.files import require

SUFFIXES = {".png", ".jpg", ".jpeg", ".bmp", ".tif", ".tiff", ".pgm", ".ppm", ".webp"}


def list_images(folder: Path) -> list[Path]:
    """In natural order, so that 9.png comes before 10.png. Hidden files are left out."""
    paths = [path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES and not path.name.startswith(".")]
    return sorted(paths, key=natural_order)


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


def read_image(path: Path) -> np.ndarray:
    """uint8, grey or BGR."""
    image = decode_image(path)
    if image.dtype == np.uint16:
        # Cameras of 10, 12 and 14 bits leave the top bits empty.
        bits = next(bits for bits in (8, 10, 12, 14, 16) if int(image.max()) < 2**bits)
        image = (image >> (bits - 8)).astype(np.uint8)
    try:
        check_image(image)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return image


def write_image(path: Path, image: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
