"""Finds the calibration that lies beside a recording."""

import re
from collections.abc import Iterator
from pathlib import Path

from stemline.core.errors import InputError
from stemline.io.calibrations.formats import BARE, OPENCV, Format, format_of, text_of

SUFFIXES = (".yml", ".yaml", ".xml")
OTHER_SUFFIXES = (".conf", ".json", ".ini", ".txt")
USUAL_NAMES = re.compile(r"rig(?!ht)|calib|stereo|intrinsic|extrinsic", re.IGNORECASE)
BARE_NAMES = re.compile(r"calib|intrinsic|cam|^k$", re.IGNORECASE)
KITTI_NAMES = ("calib.txt", "calib_cam_to_cam.txt")
MOST_FILES = 30  # more of one kind are labels or per-frame notes


def find_calibration(left: Path, has_partner: bool) -> list[Path]:
    """The calibration beside a recording whose left (or only) video or folder is `left`; empty if there is none."""
    left = left.resolve()
    folder = left if left.is_dir() and not has_partner else left.parent
    return next(filter(None, _candidates(left, folder)), [])


def _candidates(left: Path, folder: Path) -> Iterator[list[Path]]:
    """Sets of files, the likeliest first."""
    files = _files(folder)
    yield [path for path in _files(left.parent) if path.stem == left.stem and path.suffix.lower() in SUFFIXES]
    for name in KITTI_NAMES:
        yield [path for path in files if path.name.lower() == name]
    yield [path for path in _files(folder.parent) if path.name.lower() == KITTI_NAMES[1]]
    yield _euroc_sensors(left, folder)
    named = [path for path in files if path.suffix.lower() in SUFFIXES and USUAL_NAMES.search(path.stem)]
    formats = set(map(_format, named[:MOST_FILES]))
    yield named if formats == {OPENCV, None} else _calibrations(named)  # a size or unit may have a file of its own
    for suffixes in (SUFFIXES, *((suffix,) for suffix in OTHER_SUFFIXES)):
        of_kind = [path for path in files if path.suffix.lower() in suffixes]
        yield _calibrations([path for path in of_kind if len(of_kind) <= MOST_FILES or USUAL_NAMES.search(path.stem)])
    yield named  # damaged, which the user should hear


def _euroc_sensors(left: Path, folder: Path) -> list[Path]:
    """`left` may be the sequence, its mav0, a camera's folder, or the images in that."""
    for root in (folder / "mav0", folder, *(above.parent for above in (left, left.parent) if above.name == "cam0")):
        sensors = [root / camera / "sensor.yaml" for camera in ("cam0", "cam1")]
        if sensors[0].is_file():
            return [path for path in sensors if path.is_file()]
    return []


def _files(folder: Path) -> list[Path]:
    try:
        paths = [path for path in folder.iterdir() if path.suffix.lower() in SUFFIXES + OTHER_SUFFIXES]
    except OSError:  # a folder above the recording need not be ours to list
        return []
    return sorted(path for path in paths if path.is_file() and not path.name.startswith("."))


def _calibrations(paths: list[Path]) -> list[Path]:
    """Those that are one. Bare numbers could be anything, so they count only under a telling name."""
    formats = {path: _format(path) for path in paths[:MOST_FILES]}
    return [path for path, known in formats.items() if known and (known is not BARE or BARE_NAMES.search(path.stem))]


def _format(path: Path) -> Format | None:
    try:
        return format_of(text_of(path))
    except (InputError, OSError):
        return None
