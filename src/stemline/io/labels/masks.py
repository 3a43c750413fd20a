"""Folders of images and masks."""

import csv
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import cv2
import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.frame import size_of
from stemline.io.files import numbered_lines
from stemline.io.images import SUFFIXES, decode_image
from stemline.io.labels.sets import MOST_BOXES_A_PHOTO, Folder, Label, LabelSet
from stemline.io.labels.shapes import TRACED_SIDE_PX, line_of_one, line_through, trace

KIND = "masks"
SMALLEST_SHARE = 5e-5  # of the image; less is a slip of the brush


def read(folder: Folder) -> LabelSet | None:
    masks = [path for path in folder.ending(*SUFFIXES) if folder.is_mask(path)]
    masks = [path for path in masks if "segmentationobject" not in folder.words(path)] or masks
    names, photos = _class_names(folder), []
    for path in masks:
        stem = path.stem[:-5] if path.stem.lower().endswith("_mask") and not folder.has_image(path.stem) else path.stem
        mask = _values(path)
        photo = folder.photo(stem + ".png", path, path, size_of(mask))
        photo.key = path
        for label in _labels(path, mask, names):
            photo.add(label, path)
        photos.append(photo)
    return LabelSet(KIND, photos, class_names=names) if photos else None


def regions(path: Path, names: Mapping[object, str]) -> Iterator[tuple[str | None, Box, np.ndarray]]:
    """Each connected region of a mask: its class if it has one, its box, and its pixels within that box."""
    mask = _values(path)
    for value in _shown(mask, names):
        for box, region in _parts(mask == value):
            yield names.get(value), box, region


def _parts(area: np.ndarray) -> Iterator[tuple[Box, np.ndarray]]:
    """The box of each connected part but the specks, and its pixels within that. They come as rows meet them."""
    _, numbered, stats, _ = cv2.connectedComponentsWithStatsWithAlgorithm(
        area.view(np.uint8), 8, cv2.CV_32S, cv2.CCL_WU
    )
    for number, (x, y, width, height, pixels) in enumerate(stats[1:].tolist(), 1):
        if pixels >= SMALLEST_SHARE * area.size:
            yield Box(x, y, width, height), numbered[y : y + height, x : x + width] == number


def _class_names(folder: Folder) -> dict[int, str]:
    """From CVAT's labelmap.txt (name:r,g,b::) or Roboflow's _classes.csv (value, name)."""
    names = {}
    for path in folder.files:
        for number, line in numbered_lines(path) if path.name.lower() in ("labelmap.txt", "_classes.csv") else []:
            try:
                if path.suffix.lower() == ".txt":
                    name, colour = line.split(":")[:2]
                    names[int(_packed(np.array(colour.split(","), int)[::-1]))] = name
                elif line[0].isdigit():
                    value, name = next(csv.reader([line]))
                    names[int(value)] = name.strip()
            except (OverflowError, ValueError):
                raise InputError(f"{path}, line {number} names no class and value. Mend or delete it.") from None
    return names


def _packed(bgr: np.ndarray) -> np.ndarray:
    """One number a colour. A grey keeps its level."""
    return np.where((bgr == bgr[..., :1]).all(axis=-1), bgr[..., 0], 256 + bgr @ np.array([1, 256, 65536]))


def _values(path: Path) -> np.ndarray:
    mask = decode_image(path)
    brightness = mask.max(axis=2) if mask.ndim == 3 else mask
    # Compression and soft brushes leave a fringe of other values around a plain white mask.
    if path.suffix.lower() in (".jpg", ".jpeg") or (mask.dtype == np.uint8 and _is_fringed(brightness)):
        return (brightness > brightness.max() // 2) * 255
    return _packed(mask.astype(np.int32)) if mask.ndim == 3 else mask


def _is_fringed(brightness: np.ndarray) -> bool:
    between = ((brightness > 0) & (brightness < brightness.max())).astype(np.uint8)
    return bool(between.any() and not cv2.erode(between, np.ones((5, 5), np.uint8)).any())


def _shown(mask: np.ndarray, names: Mapping[Any, str]) -> list[int]:
    return [int(value) for value in np.unique(mask) if value and names.get(int(value), "").lower() != "background"]


def _labels(path: Path, mask: np.ndarray, names: dict[int, str]) -> Iterator[Label]:
    """With class names a value is a class. Without, one value is all stems, and several are one stem each."""
    values = _shown(mask, names)
    if len(values) > MOST_BOXES_A_PHOTO:
        raise InputError(f"{path} has {len(values)} different values, so it is no mask. Save masks as PNG.")
    for value in values:
        if names and value not in names:
            raise InputError(f"{path} holds a value or colour that the set's list of classes lacks. Add it there.")
        name, area = names.get(value, "stem"), mask == value
        if names or len(values) == 1:
            yield from _trees(name, area)
        elif line := line_of_one(area):
            yield Label.of_line(name, line, size_of(mask))


def _trees(name: str, area: np.ndarray) -> Iterator[Label]:
    """The stem of each connected part, up to its first fork. A part that is more than that stem is ignored too."""
    squash = max(len(area) // TRACED_SIDE_PX, 1)
    for (x, y, width, height), part in _parts(area[::squash]):
        runs = (trace(part)[0] + [y, x, x]) * [squash, 1, 1]
        line = line_through(runs)
        if line:
            yield Label.of_line(name, line, size_of(area))
        if not line or (runs[:, 2] - runs[:, 1]).sum() < 0.8 * part.sum():
            box = (x, y * squash, x + width, min((y + height) * squash, len(area)))
            yield Label(name, box, ignored=True)
