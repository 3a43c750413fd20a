"""A keyframe's depth as coloured points."""

import numpy as np

from stemline.core.frame import as_bgr
from stemline.stereo.rectify import Rectifier

SAMPLED_ROWS = 160
FURTHEST_M, LEAST_DISPARITY_PX = 15.0, 6.0  # beyond these, points smear along their rays


def points_of(image: np.ndarray, disparity: np.ndarray, rectifier: Rectifier) -> tuple[np.ndarray, np.ndarray]:
    """(N, 3) points in the frame of the left camera as shot, and their BGR colours in its `image`."""
    pinhole, pitch = rectifier.pinhole, max(len(disparity) // SAMPLED_ROWS, 1)
    least = max(pinhole.focal_px * pinhole.baseline_m / FURTHEST_M, LEAST_DISPARITY_PX)
    y, x = pitch * np.argwhere(disparity[::pitch, ::pitch] >= least).T
    points = pinhole.lift(x.astype(float), y.astype(float), disparity[y, x])
    return points @ rectifier.rectified_from_camera.rotation, as_bgr(rectifier.left(image))[y, x]


def no_points() -> tuple[np.ndarray, np.ndarray]:
    return np.zeros((0, 3)), np.zeros((0, 3), np.uint8)
