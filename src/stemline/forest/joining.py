"""Two maps of one stand as one."""

import numpy as np
from scipy.spatial import KDTree

from stemline.core.pose import Pose

BEND_NEIGHBOURS, BEND_REACH_M = 12, 8.0
LIKE_SCALES, PAIR_SD_M = 0.025, 0.1
SHARED_ERROR = 0.5  # the correlation of two walks' diameter errors: the rig and the stem's shape are often the same


class Bend:
    """Carries (N, 3) points of a second map into the first: by the pose, and then as far as nearby pairs still differ.

    Each walk drifts in its own way, so no one pose suits the whole of a long overlap.
    """

    def __init__(self, first_from_second: Pose, first_m: np.ndarray, second_m: np.ndarray) -> None:
        self.pose, self._pairs = first_from_second, KDTree(second_m[:, :2])
        self._misses_m = np.nan_to_num(first_m - self.pose @ np.nan_to_num(second_m)) * np.isfinite(second_m)

    @property
    def rms_m(self) -> float:
        """Of the pairs in plan, by the pose alone."""
        return float(np.sqrt(np.mean(np.sum(self._misses_m[:, :2] ** 2, axis=1))))

    def __call__(self, points_m: np.ndarray) -> np.ndarray:
        known = np.nan_to_num(points_m)
        distances_m, near = self._pairs.query(known[:, :2], min(BEND_NEIGHBOURS, self._pairs.n))
        weights = (distances_m**2 + BEND_REACH_M**2)[..., None] ** -2
        moved = self.pose @ known + np.sum(weights * self._misses_m[near], axis=1) / weights.sum(axis=1)
        return np.where(np.isnan(points_m), np.nan, moved)


def scale_mismatch(first_m: np.ndarray, second_m: np.ndarray) -> float | None:
    """How many times larger the second map is, by (N, 2) paired points; None if drift and noise explain it."""
    ours, theirs = (np.linalg.norm(points - points.mean(axis=0)) for points in (first_m, second_m))
    return float(theirs / ours) if abs(theirs - ours) > LIKE_SCALES * ours + 3 * PAIR_SD_M else None


def fuse(values: np.ndarray, sds: np.ndarray, correlation: float = 0) -> tuple[np.ndarray, np.ndarray]:
    """The mean by inverse variance of (2, N) values, either of which may be NaN, and its deviation.

    Two that differ by over three deviations get half their difference as the deviation.
    """
    known = np.isfinite(values)
    sds = np.where(known, np.maximum(sds, 1e-3), 1)
    with np.errstate(invalid="ignore"):
        weights = known / sds**2 / np.sum(known / sds**2, axis=0)
    parts, gap = weights * sds, np.abs(values[0] - values[1])
    sd = np.sqrt(np.sum(parts**2, axis=0) + 2 * correlation * parts[0] * parts[1])
    return np.sum(weights * np.nan_to_num(values), axis=0), np.where(gap > 3 * np.hypot(*sds), gap / 2, sd)
