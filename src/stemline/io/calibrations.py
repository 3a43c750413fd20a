"""Finds calibration files, and hands them to the reader of their format."""

import re
from os import PathLike
from pathlib import Path

from stemline.core.errors import RigError
from stemline.core.rig import Rig
from stemline.io import kitti_calibration, opencv_calibration
from stemline.io.files import read_text

LARGEST_MB = 100  # some tools save their rectification maps too
OPENCV_SUFFIXES = (".yml", ".yaml", ".xml")
OPENCV_NAMES = re.compile(r"rig|calib|stereo|intrinsic|extrinsic", re.IGNORECASE)


def load_rig(
    *paths: str | PathLike[str],
    unit: str | None = None,
    cameras: tuple[int, int] = (0, 1),
    size: tuple[int, int] | None = None,
) -> Rig:
    """Read a KITTI or OpenCV stereo calibration from one file, or from several that hold its parts.

    `unit` is that of an OpenCV file's T: m, cm, mm or in. For KITTI, `cameras` is (0, 1) for the grey pair and (2, 3)
    for the colour pair, and the images' (width, height) as `size` picks the unrectified calibration where they are.
    """
    if not paths:
        raise RigError("No calibration file was given.")
    texts = [read_text(Path(path), LARGEST_MB) for path in paths]
    try:
        if kitti_calibration.recognises(texts[0]):
            return kitti_calibration.read("\n".join(texts), cameras, size)
        return opencv_calibration.read(texts, unit)
    except RigError as error:
        raise RigError(f"{', '.join(map(str, paths))}: {error}") from None


def find_calibration(left: Path, has_partner: bool) -> list[Path]:
    """The calibration beside a recording whose left (or only) video or folder is `left`; empty if there is none."""
    left = left.resolve()
    if own := [path for suffix in OPENCV_SUFFIXES if (path := left.with_suffix(suffix)).is_file()]:
        return own
    folder = left if left.is_dir() and not has_partner else left.parent
    for path in (folder / "calib.txt", folder / "calib_cam_to_cam.txt", folder.parent / "calib_cam_to_cam.txt"):
        if path.is_file():
            return [path]
    return [
        path
        for path in sorted(folder.iterdir())
        if path.suffix.lower() in OPENCV_SUFFIXES and OPENCV_NAMES.search(path.stem) and not path.name.startswith(".")
    ]
