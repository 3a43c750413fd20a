"""Tells what kind of thing a path holds, without reading much of it."""

from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stemline.core.errors import InputError
from stemline.io.addresses import is_live
from stemline.io.calibrations import describe, find_calibration
from stemline.io.calibrations.finding import SUFFIXES as RIG_SUFFIXES
from stemline.io.count_log import APPLICATION_ID
from stemline.io.files import folded, read_start, require
from stemline.io.images import SUFFIXES as IMAGE_SUFFIXES
from stemline.io.images import list_images
from stemline.io.labels.lines import COLUMNS as LINE_COLUMNS
from stemline.io.recordings import camera_paths
from stemline.io.recordings.bag_files import bag_parts
from stemline.io.tables import WORKBOOKS
from stemline.jobs.survey_folder import RUN_FILE

RECORDING, SHOT, RIG, LABELS, SETTINGS = "recording", "shot", "rig", "label set", "settings"
MODEL, PART, TREES, SURVEY, LOG = "model", "part", "tree list", "survey", "count log"
BY_SUFFIX = {".onnx": MODEL, ".part": PART, ".db": LOG, ".zip": LABELS, ".toml": SETTINGS, ".csv": TREES, ".tsv": TREES}
BY_SUFFIX |= dict.fromkeys(WORKBOOKS, TREES) | dict.fromkeys(IMAGE_SUFFIXES, SHOT) | dict.fromkeys(RIG_SUFFIXES, RIG)
SHOT_NAMES = (("left", "right"), ("im0", "im1"))
LABEL_WORDS = ('"annotations"', '"images"', '"categories"', '"licenses"', "names:", *LINE_COLUMNS)


def kind_of(names: Sequence[str]) -> str:
    if any(map(is_live, names)):
        return RECORDING
    if not all(names):
        raise InputError("The path is empty. Name a recording, a calibration, a label set, a model or a part.")
    paths = [require(Path(name)) for name in names]
    if len(paths) == 2 and paths[0].is_dir():
        return RECORDING
    kinds = {_of_folder(path) if path.is_dir() else _of_file(path) for path in paths}
    if len(paths) > 1 and kinds != {RIG} and not (len(paths) == 2 and kinds in ({RECORDING}, {SHOT})):
        raise InputError(
            "Several paths must be a left and a right camera, or the files of one calibration. "
            "Inspect other things one at a time, and give a recording's calibration with --rig."
        )
    return kinds.pop()


def shot_in(folder: Path) -> list[Path]:
    """The left and right image of a folder that holds one shot, or nothing."""
    images = {image.stem.lower(): image for image in list_images(folder)}
    return next(([images[left], images[right]] for left, right in SHOT_NAMES if {left, right} <= images.keys()), [])


def _of_file(path: Path) -> str:
    if not path.is_file():
        raise InputError(f"{path} is a pipe or a device. Name a file or a folder.")
    with path.open("rb") as file:
        start = file.read(72)
    if start.startswith(b"stemline part "):
        return PART
    if start[68:] == APPLICATION_ID.to_bytes(4):
        return LOG
    kind = BY_SUFFIX.get(path.suffix.lower(), RECORDING)
    if bag_parts(path):
        return RECORDING
    if kind in (RIG, RECORDING, SETTINGS):
        with suppress(InputError):
            return describe([path]) and RIG
    if kind in (RIG, TREES) and _names_labels(path):
        return LABELS
    return TREES if path.suffix.lower() == ".txt" and "dbh" in read_start(path).lower() else kind


def _of_folder(folder: Path) -> str:
    if (folder / RUN_FILE).is_file():
        return SURVEY
    try:
        if camera_paths(folder) != [folder] or bag_parts(folder):
            return RECORDING
    except InputError:  # it is laid out as a recording, but wrongly
        return RECORDING
    if shot_in(folder):
        return SHOT
    entries = [path for path in folder.iterdir() if not path.name.startswith((".", "__MACOSX"))]
    if images := {folded(image.stem) for image in list_images(folder)}:
        has_labels = any(_is_label_of(path, images) for path in entries)
        return LABELS if has_labels else RECORDING
    inner = [path for path in entries if path.is_dir()]
    if [path.name.lower() for path in inner] == ["data"]:  # one camera of KITTI's or EuRoC's
        return RECORDING
    if find_calibration(folder, False):
        return RIG
    return LABELS if inner else RECORDING


def _is_label_of(path: Path, images: set[str]) -> bool:
    stem, suffix = folded(path.stem), path.suffix.lower()
    if suffix in (".txt", ".xml"):
        return stem in images
    if suffix in (".json", ".csv", ".yaml"):
        return stem not in images and path.is_file() and _names_labels(path)
    return stem.endswith("_mask") or (stem in ("labels", "annotations", "masks") and path.is_dir())


def _names_labels(path: Path) -> bool:
    start = read_start(path).lower()
    return any(word in start for word in LABEL_WORDS)
