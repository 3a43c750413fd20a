"""A tree list against the true stems."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import min_weight_full_bipartite_matching
from scipy.spatial import KDTree

from stemline.core.pose import Pose
from stemline.forest.patterns import fit_level_pose

MATCH_M = 0.5
UNLIKE_CM, UNLIKE_M = 10, 0.2  # diameters that differ by this much, or more, weigh as such a distance
AHEAD_M = np.array([0, 0, 5.0])  # where a camera sees stems best

Pairs = tuple[np.ndarray, np.ndarray]  # rows of the found trees, and of the true stems that they are


def pair_stems(
    found_m: np.ndarray,
    truth_m: np.ndarray,
    within_m: float = MATCH_M,
    dbh_cm: tuple[np.ndarray, np.ndarray] | None = None,
) -> Pairs:
    """The cheapest one-to-one pairing in plan. A true stem answers for one listed tree, so doubles stay unpaired.

    The two lists' `dbh_cm` settle which is which among stems too close for their positions to, as in a fork.
    """
    if not len(found_m) or not len(truth_m):
        return np.zeros(0, int), np.zeros(0, int)
    near = KDTree(found_m[:, :2]).sparse_distance_matrix(KDTree(truth_m[:, :2]), within_m, output_type="ndarray")
    if dbh_cm:
        near["v"] += UNLIKE_M * np.fmin(np.abs(dbh_cm[0][near["i"]] - dbh_cm[1][near["j"]]) / UNLIKE_CM, 1)
    costs = sparse.coo_array((1 + near["v"], (near["i"], near["j"])), (len(found_m), len(truth_m)))  # 0 is no edge
    unpaired = (1 + within_m + UNLIKE_M) * sparse.eye_array(len(found_m))
    rows, columns = min_weight_full_bipartite_matching(sparse.hstack([costs, unpaired], format="csr"))
    return rows[columns < len(truth_m)], columns[columns < len(truth_m)]


def pair_along_path(found_m: np.ndarray, truth_m: np.ndarray, found: Sequence[Pose], true: Sequence[Pose]) -> Pairs:
    """Each tree is placed from the camera that faced it, so that drift counts as an error and not as a false tree."""
    _, facing = KDTree([pose @ AHEAD_M for pose in found]).query(found_m)
    placed = [true[frame] @ (found[frame].inverse() @ point) for frame, point in zip(facing, found_m, strict=True)]
    return pair_stems(np.reshape(placed, (-1, 3)), truth_m)


def pair_with_tape(found_m: np.ndarray, taped_m: np.ndarray, dbh_cm: tuple[np.ndarray, np.ndarray]) -> Pairs:
    """In one frame. The reach follows how well the two maps agree, from 0.5 to 1.5 m."""
    rows, columns = pair_stems(found_m, taped_m, 1.0)
    typical_m = np.median(np.linalg.norm((found_m[rows] - taped_m[columns])[:, :2], axis=1)) if len(rows) else 0
    return pair_stems(found_m, taped_m, float(np.clip(3.5 * typical_m, MATCH_M, 1.5)), dbh_cm)


def score_trees(
    found_m: np.ndarray,
    truth_m: np.ndarray,
    stood_clear: np.ndarray,
    truth_from_found: Pose,
    pairs: Pairs | None = None,
) -> dict[str, float]:
    """Points are (N, 3), at breast height."""
    moved = truth_from_found @ found_m
    rows, columns = pairs or pair_stems(moved, truth_m)
    scores = {
        "trees_listed": len(found_m),
        "trees_real": len(rows),
        "stems_clear": int(stood_clear.sum()),
        "stems_clear_listed": int(stood_clear[columns].sum()),
        "up_error_deg": float(np.degrees(np.arccos(min(truth_from_found.rotation[2, 2], 1)))),
    }
    if len(rows):
        fitted = fit_level_pose(truth_m[columns], found_m[rows]) @ found_m[rows]
        scores |= {
            "position_rmse_m": rms((moved[rows] - truth_m[columns])[:, :2]),
            "position_fit_rmse_m": rms((fitted - truth_m[columns])[:, :2]),
            "height_rmse_m": rms((moved[rows] - truth_m[columns])[:, 2]),
        }
    return scores


def score_measured(
    dbh_cm: np.ndarray, dbh_sd_cm: np.ndarray, true_dbh_cm: np.ndarray, stood_clear: np.ndarray, pairs: Pairs
) -> dict[str, float]:
    """Diameters are NaN where not measured. Errors are of the stems that stood clear."""
    rows, columns = (side[np.isfinite(dbh_cm[pairs[0]])] for side in pairs)
    clear = stood_clear[columns]
    return {
        "trees_measured": int(np.isfinite(dbh_cm).sum()),
        "trees_measured_real": len(rows),
        "stems_clear_measured": int(clear.sum()),
        **score_diameters(dbh_cm[rows[clear]] - true_dbh_cm[columns[clear]], dbh_sd_cm[rows[clear]]),
    }


def score_diameters(errors_cm: np.ndarray, sd_cm: np.ndarray) -> dict[str, float]:
    if not len(errors_cm):
        return {}
    scores = {
        "dbh_bias_cm": float(errors_cm.mean()),
        "dbh_rmse_cm": rms(errors_cm),
        "dbh_mae_cm": float(np.abs(errors_cm).mean()),
    }
    if (stated := np.isfinite(sd_cm)).any():
        scores["dbh_within_2sd"] = float(np.mean(np.abs(errors_cm[stated]) <= 2 * sd_cm[stated]))
        scores["dbh_sd_median_cm"] = float(np.median(sd_cm[stated]))
    return scores


def rms(errors: np.ndarray) -> float:
    """Of numbers, or of the lengths of rows."""
    return float(np.sqrt(np.sum(errors**2) / len(errors)))
