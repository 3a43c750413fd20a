"""Which landmarks are listed as trees."""

from dataclasses import replace

import numpy as np

from stemline.forest.stem_filter import GONE_KEYFRAMES, LANDMARK, points_at, steps_of
from stemline.forest.trees import Tree, named
from stemline.tracking.tracker import LEDGER

STEM = np.dtype([("entry", LEDGER), ("landmark", LANDMARK), ("segment", "i8")], align=True)
VAGUEST_M = 0.5
LEAST_FOUND_SHARE = 0.4
PROPOSED_SIGHTINGS_FACTOR = 2
ESTABLISHED_VIEWS = 4
ESTABLISHED_M = 0.16


def is_established(landmarks: np.ndarray) -> np.ndarray:
    """Seen so often and placed so sharply that an empty place means that the stem has gone, not that it never was."""
    return (landmarks["detections"] >= ESTABLISHED_VIEWS) & (landmarks["sharpest_m"] < ESTABLISHED_M)


def is_removed(landmarks: np.ndarray) -> np.ndarray:
    return landmarks["seen_through"] >= GONE_KEYFRAMES


def is_stem(stems: np.ndarray, min_sightings: int) -> np.ndarray:
    """Found again and again where it should be, and no stump or bollard."""
    entries, landmarks = stems["entry"], stems["landmark"]
    proposed = landmarks["detections"] < min_sightings
    misses = entries["misses"] - entries["misses_in_a_row"] * is_established(landmarks)
    return (
        (landmarks["views"] >= min_sightings * np.where(proposed, PROPOSED_SIGHTINGS_FACTOR, 1))
        & (entries["sightings"] >= LEAST_FOUND_SHARE * (entries["sightings"] + misses))
        & (2 * landmarks["tall_views"] >= landmarks["views"])
    )


def is_listed(stems: np.ndarray, min_sightings: int) -> np.ndarray:
    landmarks = stems["landmark"]
    return is_stem(stems, min_sightings) & (landmarks["close_views"] > 0) & (landmarks["sharpest_m"] <= VAGUEST_M)


def breast_points(landmarks: np.ndarray, up: np.ndarray, breast_height_m: float) -> np.ndarray:
    """In the landmarks' own frame, as `up` is."""
    return points_at(landmarks, breast_height_m / (steps_of(landmarks) * up).sum(axis=1))


def as_trees(
    stems: np.ndarray, points_m: np.ndarray, anchored: np.ndarray, min_sightings: int, species: tuple[str, ...]
) -> list[Tree]:
    landmarks, trees = stems["landmark"], []
    facts = landmarks[["detections", "on_ground", "sharpest_m", "diameter"]]
    columns = (points_m, anchored, is_removed(landmarks), stems["segment"], facts)
    for entry, point, is_anchored, removed, segment, landmark in zip(
        stems["entry"], *(column.tolist() for column in columns), strict=True
    ):
        detections, on_ground, sd_m, diameter_m = landmark
        guessed = not is_anchored
        doubts = {
            "gone: the place where it stood was later seen empty": removed,
            "seen after the odometry restarted, from a guessed pose: it may be misplaced or listed twice": guessed,
            "found mostly from depth, not by its looks": detections < min_sightings,
            "ground not seen at its foot": not on_ground,
        }
        reason = "; ".join(doubt for doubt, holds in doubts.items() if holds)
        status = "removed" if removed else "located" if is_anchored else "unanchored"
        tree_id, views, confidence = entry[["track_id", "sightings", "confidence"]].tolist()
        x, y, z = point
        tree = Tree(tree_id, x, y, z, None, None, views, status, reason, sd_m, confidence, segment)
        trees.append(named(replace(tree, rough_dbh_cm=100 * diameter_m), entry, species))
    return trees
