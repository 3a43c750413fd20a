"""A small turn of the right camera that its calibration does not know of: how it is measured, and undone."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.compute import kernel, quantile, solve_symmetric
from stemline.core.frame import size_of
from stemline.core.rig import Pinhole

ROWS_IN_LINE_PX = 0.05  # less than this is not worth the blur of a warp
FINEST_MATCH_PX = 0.04
USUAL_FAULT_PX, USUAL_CHANGE_PX = 10.0, 0.7  # these hold a term that the matches leave open
SIDE_RMS, HEIGHT_RMS = 0.35, 0.25  # of u and v over a usual image
MEDIAN_TO_SD = 1.48
EDGE_REACH_PX = 2


class Mend(NamedTuple):
    """Where the right image shows what belongs on the ray (u, v, 1), in pixels and to first order:

    x: -offset - yaw u^2 + pitch u v - roll v
    y: row - yaw u v + pitch v^2 + roll u + stretch v

    A camera that has turned has yaw = offset and pitch = row. One whose sensor or lens has slid has neither.
    """

    offset_px: float = 0.0
    row_px: float = 0.0
    roll_px: float = 0.0
    stretch_px: float = 0.0
    yaw_px: float = 0.0
    pitch_px: float = 0.0

    @staticmethod
    def of(offset_px: float, rows_px: np.ndarray, slid_x_px: float, slid_y_px: float) -> Mend:
        """`rows_px` are left out if they hardly move anything. What has not slid has turned."""
        row, roll, stretch = rows_px.tolist() if row_shift_px(rows_px) > ROWS_IN_LINE_PX else (0.0, 0.0, 0.0)
        return Mend(offset_px, row, roll, stretch, offset_px - _part(slid_x_px, offset_px), row - _part(slid_y_px, row))

    @property
    def rows_px(self) -> np.ndarray:
        return np.array([self.row_px, self.roll_px, self.stretch_px])

    def apply(self, right: np.ndarray, pinhole: Pinhole) -> np.ndarray:
        if not any(self):
            return right
        offset, row, roll, stretch, yaw, pitch = (value / pinhole.focal_px for value in self)
        turn, matrix = np.array([[1, -roll, -offset], [roll, 1 + stretch, row], [yaw, -pitch, 1]]), pinhole.as_matrix()
        flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
        warp = matrix @ turn @ np.linalg.inv(matrix)
        return cv2.warpPerspective(right, warp, size_of(right), flags=flags, borderMode=cv2.BORDER_REPLICATE)


def row_shift_px(rows_px: np.ndarray) -> float:
    """How far (row, roll, stretch) move a typical pixel."""
    row, roll, stretch = rows_px.tolist()
    return float((row**2 + (SIDE_RMS * roll) ** 2 + (HEIGHT_RMS * stretch) ** 2) ** 0.5)


def _part(value: float, whole: float) -> float:
    """All of `whole` or none, whichever `value` is nearer: it is too rough to say more."""
    return whole if abs(value - whole) < abs(value) else 0.0


class RowFit(NamedTuple):
    """What the rows of some matches say, in the terms of `Mend`."""

    rows_px: np.ndarray  # row, roll and stretch, if the camera has turned
    slid_y_px: float  # row - pitch
    yaw_px: float
    ahead_share: float  # how far the right camera stood ahead of the left, in baselines
    disparity_px: float  # the mean, at which the stretch holds
    scatter_px: float  # the median miss
    doubt_px: float  # of `rows_px`, at a typical pixel. Large when the matches crowd one part of the image


def fit_rows(left_px: np.ndarray, right_px: np.ndarray, variance: np.ndarray, pinhole: Pinhole) -> RowFit:
    """From (N, 2) rectified matches, and the (N,) variances of their rows. A camera ahead sees near things zoomed."""
    u, v = ((right_px - pinhole[1:3]) / pinhole.focal_px).T
    disparity_px, bend = left_px[:, 0] - right_px[:, 0], v * v
    mean_px = float(disparity_px.mean())
    terms = np.array([1 + bend, u, v, bend.mean() - bend, -u * v, v * (disparity_px - mean_px)])
    found, deviations, scatter_px = robust_fit(terms, right_px[:, 1] - left_px[:, 1], variance, USUAL_CHANGE_PX)
    slid_px, yaw_px, ahead_share = found[3:].tolist()
    return RowFit(found[:3], slid_px, yaw_px, ahead_share, mean_px, scatter_px, row_shift_px(deviations[:3]))


def mend_rows(left_px: np.ndarray, right_px: np.ndarray, variance: np.ndarray, pinhole: Pinhole) -> Mend:
    """What lines up one pair's matches. Unlike `fit_rows`, it explains nothing away that the mend cannot undo."""
    fit = fit_rows(left_px, right_px, variance, pinhole)
    has_slid = _part(fit.slid_y_px, float(fit.rows_px[0])) != 0
    u, v = ((right_px - pinhole[1:3]) / pinhole.focal_px).T
    terms = np.array([1 + v * v * (not has_slid), u, v])
    rows_px, deviations, _ = robust_fit(terms, right_px[:, 1] - left_px[:, 1], variance, USUAL_FAULT_PX)
    is_real = row_shift_px(rows_px) > 2 * row_shift_px(deviations)
    return Mend.of(0.0, rows_px, 0.0, float(rows_px[0]) * has_slid) if is_real else Mend()


@kernel
def robust_fit(
    terms: np.ndarray, values_px: np.ndarray, variance: np.ndarray, usual_px: float
) -> tuple[np.ndarray, np.ndarray, float]:
    """The c that makes c @ terms fit the values under Geman and McClure's loss, its deviations, and the median miss.

    It starts from the values' median, so the first term should be near 1. The others are held within about `usual_px`.
    """
    size, count = terms.shape
    found, misses, sizes = np.zeros(size), values_px.copy(), np.empty(count)
    found[0] = quantile(misses, 0.5)
    for _ in range(8):
        for i in range(count):
            misses[i] = values_px[i]
            for term in range(size):
                misses[i] -= found[term] * terms[term, i]
            sizes[i] = misses[i] ** 2 / (variance[i] + FINEST_MATCH_PX**2)
        scale = quantile(sizes, 0.5) + 0.01
        hessian, pull = np.zeros((size, size)), np.zeros(size)
        for i in range(count):
            spread = scale * (variance[i] + FINEST_MATCH_PX**2)
            weight = 1 / (spread * (1 + misses[i] ** 2 / (16 * spread)) ** 2)
            for term in range(size):
                pull[term] += weight * terms[term, i] * values_px[i]
                for other in range(size):
                    hessian[term, other] += weight * terms[term, i] * terms[other, i]
        for term in range(1, size):
            hessian[term, term] += 1 / usual_px**2
        if solve_symmetric(hessian.copy(), pull):
            found = pull
    for i in range(count):
        sizes[i] = abs(misses[i])
    deviations = np.empty(size)
    for term in range(size):
        unit = np.zeros(size)
        unit[term] = 1
        solve_symmetric(hessian.copy(), unit)
        deviations[term] = MEDIAN_TO_SD * np.sqrt(unit[term])
    return found, deviations, quantile(sizes, 0.5)


@kernel
def step_back(right: np.ndarray, disparity: np.ndarray, aside: float, ahead: float, pinhole: Pinhole) -> np.ndarray:
    """The right image as from the camera's own place, which it had left by `aside` and `ahead` baselines.

    That moved a point of disparity d by (ahead u - aside) d along its row. `disparity` is corrected in place, and edges
    move with their nearer side.
    """
    height, width = right.shape
    result, nearest, per_px = right.copy(), np.empty(width, np.float32), ahead / pinhole.focal_px
    for y in range(height):
        nearest[:] = -1
        for x in range(width):
            if disparity[y, x] >= 0:
                disparity[y, x] /= 1 + aside - per_px * (x - disparity[y, x] - pinhole.centre_x_px)
                lands = int(x - disparity[y, x])
                for column in range(max(lands - EDGE_REACH_PX, 0), min(lands + EDGE_REACH_PX + 2, width)):
                    nearest[column] = max(nearest[column], disparity[y, x])
        last = 0.0
        for x in range(width):
            last = nearest[x] if nearest[x] >= 0 else last
            source = min(max(x + (per_px * (x - pinhole.centre_x_px) - aside) * last, 0), width - 1.001)
            before, after = float(right[y, int(source)]), float(right[y, int(source) + 1])
            result[y, x] = before + (source - int(source)) * (after - before) + 0.5
    return result
