"""What `stemline score` was given, told without loading any of the scorers."""

import re
from pathlib import Path

from stemline.core.errors import InputError
from stemline.io.files import read_start, require
from stemline.io.followed import holds_followed
from stemline.io.otb import holds_truth
from stemline.io.sequences import holds_tracks
from stemline.io.tables import WORKBOOKS

FILE_NAMES = {
    "tracks": ("truth/tracks.txt", "tracks.txt", "gt/gt.txt", "gt.txt"),
    "trajectory": ("truth/trajectory.txt", "trajectory.txt", "poses.txt", "groundtruth.txt"),
    "trees": ("truth/trees.csv", "trees.csv"),
}


def are_followed(result: Path, truth: Path) -> bool:
    if holds_followed(truth):
        raise InputError(f"{truth} is a result of `stemline follow`. Give the result first, and then the truth.")
    return holds_followed(require(result)) or holds_truth(require(truth))


def are_tree_lists(found: Path, taped: Path) -> bool:
    found = found / FILE_NAMES["trees"][-1] if require(found).is_dir() else found
    return found.is_file() and require(taped).is_file() and _has_header(found) and _has_header(taped)


def are_detections(result: Path) -> bool:
    """A file of them begins as JSON does, which tracks and trajectories never do."""
    if require(result).is_dir():
        return not walk_files(result)
    return result.suffix.lower() in (".onnx", ".zip", ".yaml") or read_start(result).startswith(("{", "["))


def walk_files(path: Path) -> dict[str, Path]:
    """By the keys of FILE_NAMES, those that a folder holds, or the one that a file is."""
    if not require(path).is_dir():
        return {"tracks" if holds_tracks(path) else "trajectory": path}
    present = {kind: [path / name for name in names if (path / name).is_file()] for kind, names in FILE_NAMES.items()}
    return {kind: files[0] for kind, files in present.items() if files}


def _has_header(path: Path) -> bool:
    """Tracks and trajectories hold only numbers and # comments."""
    if path.suffix.lower() not in (".csv", ".tsv", ".txt"):
        return path.suffix.lower() in WORKBOOKS
    with path.open("rb") as file:
        lines = file.read(4096).replace(b"\0", b"").splitlines()
    return any(re.search(rb"[A-Za-z]{2}|[Dd]", line) for line in lines if not re.match(rb"\W*# ", line))
