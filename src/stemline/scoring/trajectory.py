"""How far an estimated path strays."""

from collections.abc import Sequence

import numpy as np

from stemline.core.errors import InputError
from stemline.core.pose import Pose

SHORTEST_PATH_M = 0.05


def score_trajectory(found: Sequence[Pose], truth: Sequence[Pose]) -> dict[str, float]:
    """Drift is the mean position error over every stretch of a third of the path, as a share of the stretch.

    A camera that stood still has an error but no drift.
    """
    steps = np.linalg.norm(np.diff([pose.translation for pose in truth], axis=0), axis=1)
    along = np.concatenate([[0], np.cumsum(steps)])

    def error_m(start: int, end: int) -> float:
        moves = [(poses[start].inverse() @ poses[end]).translation for poses in (found, truth)]
        return float(np.linalg.norm(moves[0] - moves[1]))

    scores = {"path_m": float(along[-1]), "end_error_m": error_m(0, -1)}
    if along[-1] >= SHORTEST_PATH_M:
        ends = np.searchsorted(along, along + along[-1] / 3)
        shares = [
            error_m(start, end) / (along[end] - along[start]) for start, end in enumerate(ends) if end < len(along)
        ]
        scores["drift_percent"] = 100 * float(np.mean(shares))
    return scores


def pair_poses(
    found_s: np.ndarray | None, found: list[Pose], truth_s: np.ndarray | None, truth: list[Pose]
) -> tuple[list[Pose], list[Pose]]:
    """By time where both have times, and otherwise row by row."""
    if found_s is None or truth_s is None:
        if len(found) != len(truth):
            raise InputError(f"The trajectories have {len(found)} and {len(truth)} rows, and no times to pair them by.")
        return found, truth
    order = np.argsort(truth_s)
    nearest = order[np.rint(np.interp(found_s, truth_s[order], np.arange(len(order)))).astype(int)]
    close = np.flatnonzero(np.abs(truth_s[nearest] - found_s) <= 0.02)
    if len(close) < max(len(found) / 2, 1):
        raise InputError("Most of the result's times are not in the truth. Both must be of one recording, in seconds.")
    return [found[row] for row in close], [truth[row] for row in nearest[close]]
