"""Finds the calibration that lies beside a recording."""

import re
from collections.abc import Iterator
from pathlib import Path

from stemline.core.errors import InputError
from stemline.io.calibrations.formats import BARE, LARGEST_WITHOUT_MAPS_MB, OPENCV, Format, format_of, text_of

USUAL_SUFFIXES = (".yml", ".yaml", ".xml")
SUFFIXES = (*USUAL_SUFFIXES, ".conf", ".json", ".ini", ".txt")
USUAL_NAMES = re.compile(r"rig(?!ht)|calib|stereo|intrinsic|extrinsic", re.IGNORECASE)
BARE_NAMES = re.compile(r"calib|intrinsic|cam|^k$", re.IGNORECASE)
KITTI_NAMES = ("calib.txt", "calib_cam_to_cam.txt")
MOST_FILES = 30  # more of one kind are labels or notes on each frame


def find_calibration(left: Path, has_partner: bool) -> list[Path]:
    """The calibration beside a recording whose left (or only) video or folder is `left`; empty if there is none."""
    left = left.resolve()
    folder = left if left.is_dir() and not has_partner else left.parent
    return next(filter(None, _candidates(left, folder)), [])


def _candidates(left: Path, folder: Path) -> Iterator[list[Path]]:
    """Sets of files, the likeliest first."""
    stems = {left.stem.lower(), left.stem.lower().replace("left", "right")}
    own = [path for path in _files(left.parent) if path.stem.lower() in stems]
    yield [path for path in own if path.suffix.lower() in USUAL_SUFFIXES] or _calibrations(own)
    files = _files(folder)
    for name in KITTI_NAMES:
        yield [path for path in files if path.name.lower() == name]
    yield [path for path in _files(folder.parent) if path.name.lower() == KITTI_NAMES[1]]
    named = [path for path in files if path.suffix.lower() in USUAL_SUFFIXES and USUAL_NAMES.search(path.stem)]
    is_in_parts = set(map(_format, named[:MOST_FILES])) == {OPENCV, None}  # a size or unit may have a file of its own
    yield named if is_in_parts else _calibrations(named)
    yield _euroc_sensors(left, folder)
    # Under any other name, unless that is another recording's.
    taken = {path.stem for path in _listing(folder) if path.suffix.lower() not in SUFFIXES}
    free = [path for path in files if path.stem not in taken or re.search("left|right", path.stem.lower())]
    for suffixes in (USUAL_SUFFIXES, *((suffix,) for suffix in SUFFIXES if suffix not in USUAL_SUFFIXES)):
        kind = [path for path in free if path.suffix.lower() in suffixes]
        kind = [path for path in kind if len(kind) <= MOST_FILES or USUAL_NAMES.search(path.stem)]
        yield _calibrations([path for path in kind if path.stat().st_size < LARGEST_WITHOUT_MAPS_MB * 2**20])
    yield named  # damaged, which the user should hear


def _euroc_sensors(left: Path, folder: Path) -> list[Path]:
    """`left` may be the sequence, its mav0, a camera's folder, or the images in that."""
    for root in (folder / "mav0", folder, *(above.parent for above in (left, left.parent) if above.name == "cam0")):
        sensors = [root / camera / "sensor.yaml" for camera in ("cam0", "cam1")]
        if sensors[0].is_file():
            return [path for path in sensors if path.is_file()]
    return []


def _listing(folder: Path) -> list[Path]:
    try:
        return [path for path in folder.iterdir() if not path.name.startswith(".")]
    except OSError:  # a folder above the recording need not be ours to list
        return []


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in _listing(folder) if path.suffix.lower() in SUFFIXES and path.is_file())


def _calibrations(paths: list[Path]) -> list[Path]:
    """Those that are one. Bare numbers could be anything, so they count only under a telling name."""
    formats = {path: _format(path) for path in paths[:MOST_FILES]}
    return [path for path, known in formats.items() if known and (known is not BARE or BARE_NAMES.search(path.stem))]


def _format(path: Path) -> Format | None:
    try:
        return format_of(text_of(path))
    except (InputError, OSError):
        return None
