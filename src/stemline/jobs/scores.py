"""Scores whatever a result and a truth have in common."""

from pathlib import Path

import numpy as np

from stemline.core.errors import InputError
from stemline.core.pose import Pose
from stemline.forest.patterns import fit_level_pose
from stemline.forest.stand import covers
from stemline.forest.stand_table import totals
from stemline.forest.tree_list import basal_area_m2
from stemline.io.files import require
from stemline.io.labels.results import holds_detections
from stemline.io.sequences import holds_tracks, read_tracks, read_trajectory
from stemline.io.tables import read_columns
from stemline.jobs.stand import open_inventory
from stemline.scoring.tracks import score_tracks
from stemline.scoring.trajectory import pair_poses, score_trajectory
from stemline.scoring.trees import pair_along_path, score_measured, score_trees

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
            scores |= _score_survey(ours["trees"], theirs["trees"], found, true)
    if "tracks" in shared and with_tracks:
        true_boxes = read_tracks(theirs["tracks"])
        if true_boxes["confidence"].any() or not scores:
            scores |= score_tracks(read_tracks(ours["tracks"]), true_boxes)
    if not scores:
        raise InputError(f"{result} and {truth} have nothing to compare. Both must hold tracks, or both a trajectory.")
    return scores


def _score_survey(ours: Path, theirs: Path, found: list[Pose], true: list[Pose]) -> dict[str, float]:
    """Stems under the survey's minimum diameter are not looked for."""
    inventory = open_inventory(ours)
    stems = read_columns(theirs, (*POSITION, "dbh_cm", "stood_clear"))
    truth_m, true_dbh_cm, counts = stems[:, :3], stems[:, 3], stems[:, 3] >= inventory.min_dbh_cm
    clear, found_m = (stems[:, 4] > 0) & counts, read_columns(ours, POSITION)
    listed = np.isfinite(found_m).all(axis=1) & ~inventory.file.trees.removed
    trees, found_m = inventory.file.trees[listed], found_m[listed]
    rows, columns = pairs = pair_along_path(found_m, truth_m, found, true)
    scores = score_trees(found_m, truth_m, clear, true[0] @ found[0].inverse(), pairs)
    scores |= score_measured(trees.untaped_dbh_cm, trees.dbh_sd_cm, true_dbh_cm, clear, pairs)
    if (seen := inventory.area.seen) is not None and seen.area >= 1 and scores["trees_measured_real"]:
        inside = counts & covers(seen, fit_level_pose(found_m[rows], truth_m[columns]) @ truth_m)
        basal = totals(inventory.stand())[0].basal_area_m2_ha
        true_basal = float(basal_area_m2(true_dbh_cm[inside]).sum() * 1e4 / seen.area)
        scores |= {"seen_area_m2": seen.area, "basal_area_m2_ha": basal, "true_basal_area_m2_ha": true_basal}
        if true_basal:
            scores["basal_area_error_percent"] = 100 * (basal / true_basal - 1)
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
