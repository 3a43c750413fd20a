"""A tree list against the true stems."""

import numpy as np
from scipy.spatial.distance import cdist

from stemline.core.pose import Pose
from stemline.tracking.tracker import match

MATCH_M = 0.5


def score_trees(
    found_m: np.ndarray, truth_m: np.ndarray, stood_clear: np.ndarray, truth_from_found: Pose
) -> dict[str, float]:
    """Points are (N, 3), at breast height. A true stem answers for one listed tree, so doubles are not real."""
    moved = truth_from_found @ found_m
    rows, columns = match(cdist(moved[:, :2], truth_m[:, :2]), MATCH_M)
    scores = {
        "trees_listed": len(found_m),
        "trees_real": len(rows),
        "stems_clear": int(stood_clear.sum()),
        "stems_clear_listed": int(stood_clear[columns].sum()),
        "up_error_deg": float(np.degrees(np.arccos(min(truth_from_found.rotation[2, 2], 1)))),
    }
    if len(rows):
        squares = np.mean((moved[rows] - truth_m[columns]) ** 2, axis=0)
        scores |= {"position_rmse_m": float(squares[:2].sum() ** 0.5), "height_rmse_m": float(squares[2] ** 0.5)}
    return scores
