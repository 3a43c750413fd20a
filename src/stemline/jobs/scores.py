"""Scores whatever a result and a truth have in common."""

from pathlib import Path

import numpy as np

from stemline.core.errors import InputError
from stemline.io.files import require
from stemline.io.labels.results import holds_detections
from stemline.io.sequences import holds_tracks, read_tracks, read_trajectory
from stemline.io.tables import read_columns
from stemline.scoring.tracks import score_tracks
from stemline.scoring.trajectory import pair_poses, score_trajectory
from stemline.scoring.trees import score_trees

FILE_NAMES = {
    "tracks": ("truth/tracks.txt", "tracks.txt", "gt/gt.txt", "gt.txt"),
    "trajectory": ("truth/trajectory.txt", "trajectory.txt", "poses.txt", "groundtruth.txt"),
    "trees": ("truth/trees.csv", "trees.csv"),
}
POSITION = ("x_m", "y_m", "z_m")


def score(result: Path, truth: Path, with_tracks: bool = True) -> dict[str, float]:
    """Each path is a folder, a MOTChallenge file or a trajectory. Trees are placed by the two paths' first poses."""
    ours, theirs = _contents(result), _contents(truth)
    shared = ours.keys() & theirs.keys()
    scores: dict[str, float] = {}
    if "trajectory" in shared:
        found, true = pair_poses(*read_trajectory(ours["trajectory"]), *read_trajectory(theirs["trajectory"]))
        scores |= score_trajectory(found, true)
        if "trees" in shared:
            stems = read_columns(theirs["trees"], (*POSITION, "stood_clear"))
            listed = read_columns(ours["trees"], POSITION)
            listed = listed[np.isfinite(listed).all(axis=1)]
            scores |= score_trees(listed, stems[:, :3], stems[:, 3] > 0, true[0] @ found[0].inverse())
    if "tracks" in shared and with_tracks:
        true_boxes = read_tracks(theirs["tracks"])
        if true_boxes["confidence"].any() or not scores:
            scores |= score_tracks(read_tracks(ours["tracks"]), true_boxes)
    if not scores:
        raise InputError(f"{result} and {truth} have nothing to compare. Both must hold tracks, or both a trajectory.")
    return scores


def are_detections(result: Path) -> bool:
    if require(result).is_dir():
        return not _contents(result)
    return result.suffix.lower() in (".onnx", ".zip", ".yaml") or holds_detections(result)


def _contents(path: Path) -> dict[str, Path]:
    if not require(path).is_dir():
        return {"tracks" if holds_tracks(path) else "trajectory": path}
    present = {kind: [path / name for name in names if (path / name).is_file()] for kind, names in FILE_NAMES.items()}
    return {kind: files[0] for kind, files in present.items() if files}
