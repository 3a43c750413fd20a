"""Which landmarks are listed as trees, and where."""

from dataclasses import replace

import numpy as np

from stemline.core.pose import Pose
from stemline.forest.trees import Tree, named

VAGUEST_M = 0.28
LEAST_FOUND_SHARE = 0.4
PROPOSED_SIGHTINGS_FACTOR = 2


def mapped_trees(
    ledger: np.ndarray,
    landmarks: np.ndarray,
    segment: int,
    level_from_world: Pose,
    min_sightings: int,
    breast_height_m: float,
    species: tuple[str, ...],
) -> list[Tree]:
    """The landmarks that were seen often and closely enough to count."""
    line, covariance = landmarks["line"], landmarks["covariance"]
    steps = np.column_stack([line[:, 2:], np.ones(len(line))])
    h = landmarks["foot"] + breast_height_m / (steps @ level_from_world.rotation[2])
    points = level_from_world @ (np.column_stack([line[:, :2], landmarks["height"]]) + h[:, None] * steps)
    sd = np.sqrt(
        sum(covariance[:, i, i] + 2 * h * covariance[:, i, i + 2] + h * h * covariance[:, i + 2, i + 2] for i in (0, 1))
    )
    proposed = landmarks["detections"] < min_sightings
    counts = (
        (landmarks["views"] >= min_sightings * np.where(proposed, PROPOSED_SIGHTINGS_FACTOR, 1))
        & (ledger["sightings"] >= LEAST_FOUND_SHARE * (ledger["sightings"] + ledger["misses"]))
        & (2 * landmarks["tall_views"] >= landmarks["views"])  # no stump or bollard
        & (landmarks["close_views"] > 0)
        & (sd <= VAGUEST_M)
    )
    trees = []
    for row in np.flatnonzero(counts):
        doubts = {
            "seen after the odometry restarted, from a guessed pose: it may be misplaced or listed twice": segment > 0,
            "found mostly from depth, not by its looks": proposed[row],
            "ground not seen at its foot": not landmarks["on_ground"][row],
        }
        reason = "; ".join(doubt for doubt, holds in doubts.items() if holds)
        tree_id, views, confidence = ledger[["track_id", "sightings", "confidence"]][row].tolist()
        x, y, z = points[row].tolist()
        status = "unanchored" if segment else "located"
        tree = Tree(tree_id, x, y, z, None, None, views, status, reason, float(sd[row]), confidence, segment)
        tree = replace(tree, rough_dbh_cm=100 * float(landmarks["diameter"][row]))
        trees.append(named(tree, ledger[row], species))
    return trees
