"""Calibrations, as stemline and other tools write them."""

from collections.abc import Iterable, Sequence
from os import PathLike
from pathlib import Path

from stemline.core.errors import RigError
from stemline.core.rig import Rig
from stemline.io.calibrations.fields import Request
from stemline.io.calibrations.finding import find_calibration
from stemline.io.calibrations.formats import FORMATS, KITTI, OPENCV, Format, format_of, text_of
from stemline.io.calibrations.opencv import save_rig
from stemline.io.calibrations.ros import rig_from_camera_infos

__all__ = ["describe", "find_calibration", "load_rig", "rig_from_camera_infos", "save_rig"]


def load_rig(
    *paths: str | PathLike[str],
    unit: str | None = None,
    cameras: tuple[int, int] = (0, 1),
    size: tuple[int, int] | None = None,
) -> Rig:
    """Read a calibration from one file, from several that hold its parts, or from the folder that holds those.

    `unit` is that of the baseline where the file states none: m, cm, mm or in. `cameras` picks a pair from KITTI's,
    Kalibr's or an OAK's. With the images' (width, height) as `size`, the rig is the one for such images.
    """
    texts = _texts(paths)
    try:
        rig = _common_format(texts.values()).read(Request(texts, unit, cameras, size))
        return rig.for_size(size) if size and rig.size else rig
    except RigError as error:
        raise RigError(f"{', '.join(map(str, texts))}: {error}") from None


def describe(paths: Sequence[str | PathLike[str]]) -> str:
    """The name of the files' format. A RigError if they have none."""
    return _common_format(_texts(paths).values()).name


def _texts(names: Sequence[str | PathLike[str]]) -> dict[Path, str]:
    paths = [Path(name) for name in names]
    if not paths:
        raise RigError("No calibration file was given.")
    if len(paths) == 1 and paths[0].is_dir() and not (paths := find_calibration(paths[0], False)):
        raise RigError(f"The folder {names[0]} holds no calibration. Name the file itself.")
    return {path: text_of(path) for path in paths}


def _common_format(texts: Iterable[str]) -> Format:
    found = set(map(format_of, texts))
    if found in ({OPENCV, None}, {KITTI, None}):  # these come with companions: a size, a lidar's place
        found.remove(None)
    if None in found:
        names = ", ".join(known.name for known in FORMATS)
        raise RigError(f"This is no calibration of a known format ({names}). Check the file.")
    first, *others = (known for known in FORMATS if known in found)
    if others:
        raise RigError(f"These are two calibrations, {first.name}'s and {others[0].name}'s. Give only one (--rig).")
    return first
