"""A camera's pictures, with a folder of depth images."""

import re
from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path

import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import Frame, size_of
from stemline.core.rig import Lens, Rig
from stemline.io.background import read_ahead
from stemline.io.files import read_start
from stemline.io.images import decode_image
from stemline.io.recordings.depths import as_depth_m, depth_or_unknown, usual_step_m
from stemline.io.recordings.folders import tum_listing
from stemline.io.recordings.footage import FRAMES_AHEAD, Footage, Frames
from stemline.io.recordings.pairs import both
from stemline.io.sources import ImageFolder, Source, Warn

TUM_STEP_M = 1 / 5000
# As the makers of the TUM RGB-D benchmark publish them for its colour cameras: fx, fy, cx, cy, and the distortion.
FREIBURG = {
    "1": ((517.3, 516.5, 318.6, 255.3), (0.2624, -0.9531, -0.0054, 0.0026, 1.1633)),
    "2": ((520.9, 521.0, 325.1, 249.7), (0.2312, -0.7849, -0.0033, -0.0001, 0.9172)),
    "3": ((535.4, 539.2, 320.1, 247.6), (0.0, 0.0, 0.0, 0.0, 0.0)),
}


def with_depth(colour: Source, depth: Source) -> Footage:
    """The two must be in step."""
    if not isinstance(depth, ImageFolder):
        raise InputError(f"{depth.path} is a video, which keeps no true depth. Export the depth as 16-bit PNG files.")
    listing = tum_listing(depth.path)
    step_m = TUM_STEP_M if listing else usual_step_m(decode_image(depth.files[0]))
    size = size_of(colour.first)

    def read(file: Path) -> np.ndarray:
        return as_depth_m(decode_image(file), step_m, size, file)

    def depths_m(warn: Warn, start: int) -> Generator[np.ndarray, None, None]:
        for file in depth.files[start:]:
            yield depth_or_unknown(partial(read, file), size, warn)

    def frames(warn: Warn, start: int) -> Frames:
        with closing(read_ahead(depths_m(warn, start), FRAMES_AHEAD)) as ahead:
            for (time_s, image), depth_m in zip(colour.pictures(warn, start), ahead, strict=False):
                yield Frame(image, None, time_s, depth_m)

    read(depth.files[0])
    footage = replace(
        both(colour, depth, "TUM RGB-D" if listing else "colour and depth"), frames=frames, depth_step_m=step_m
    )
    if listing and (camera := _freiburg(listing)):
        (fx, fy, cx, cy), distortion = FREIBURG[camera]
        lens = Lens(np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]]), np.array(distortion))
        footage.own_rig = lambda: Rig.from_lens(lens, (640, 480))
        footage.own_rig_name = f"the published freiburg{camera} calibration"
    return footage


def holds_depth(source: Source, beside: Source) -> bool:
    """By its name, or by being deeper than the pictures beside it."""
    if "depth" in source.path.name.lower() and "depth" not in beside.path.name.lower():
        return True
    if not isinstance(source, ImageFolder) or "right" in source.path.name.lower():
        return False
    image = decode_image(source.files[0])
    if image.ndim == 3 or image.dtype == np.uint8:
        return False
    other = decode_image(beside.files[0]) if isinstance(beside, ImageFolder) else beside.first
    return other.ndim == 3 or other.dtype == np.uint8


def _freiburg(listing: Path) -> str | None:
    for text in (read_start(listing), listing.resolve().parent.name):
        if found := re.search(r"(?<![a-z])(?:freiburg|fr)[_ -]?([123])(?!\d)", text.lower()):
            return found[1]
    return None
