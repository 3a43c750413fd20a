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
    return sorted(paths, key=lambda path: (re.sub(r"\d+", lambda m: m[0].zfill(24), path.stem.lower()), path.name))


def read_image(path: Path) -> np.ndarray:
    """uint8, grey or BGR as it was saved, turned as its EXIF data says."""
    if require(path).is_dir():
        raise InputError(f"{path} is a folder. Name an image in it.")
    try:
        image = cv2.imdecode(np.fromfile(path, np.uint8), cv2.IMREAD_ANYCOLOR)
    except cv2.error:
        image = None
    if image is None:
        raise InputError(f"{path} is damaged, or is not an image. Save it as PNG or JPEG.")
    try:
        check_image(image)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    return image


def write_image(path: Path, image: np.ndarray) -> None:
    path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
