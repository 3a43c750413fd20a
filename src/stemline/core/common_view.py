"""The ideal view that two real cameras both fill."""

from collections.abc import Sequence

import cv2
import numpy as np

from stemline.core.errors import RigError
from stemline.core.lens import FisheyeLens, Lens, camera_matrix
from stemline.core.pose import Pose

WIDEST_VIEW_DEG = 100  # along the longer side; a wider pinhole spends its pixels on the stretched rim
UNSEEN_SHARE = 0.01  # of a side, by which OpenCV's coarse crop may overshoot
_STEPS = np.linspace(0, 1, 25)
_RIM = np.concatenate([np.column_stack([2 * _STEPS - 1, np.full(len(_STEPS), side)]) for side in (-1, 1)])
_SPOKES = _STEPS[:, None, None] * np.concatenate([_RIM, _RIM[:, ::-1]])  # from a square's middle out to its rim

_Cameras = Sequence[tuple[Lens, np.ndarray]]  # each with the rotation from its frame to the ideal one


def common_view(left: Lens, right: Lens, right_from_left: Pose, size: tuple[int, int]) -> tuple[np.ndarray, ...]:
    """The ideal camera's matrix, and the rotations from the left and the right camera's frame to its own."""
    is_fisheye = isinstance(left, FisheyeLens) or isinstance(right, FisheyeLens)
    terms = [np.zeros(5) if is_fisheye else lens.distortion for lens in (left, right)]
    motion = right_from_left.rotation, right_from_left.translation.reshape(3, 1)
    from_left, from_right, projection, *_ = cv2.stereoRectify(
        left.matrix, terms[0], right.matrix, terms[1], size, *motion, alpha=0
    )
    cameras, matrix = ((left, from_left), (right, from_right)), projection[:, :3]
    # OpenCV crops by undistorting the image's rim, which fails where a wide lens's polynomial turns back.
    if is_fisheye or not _is_seen(matrix, cameras, size, UNSEEN_SHARE):
        matrix = _widest_view(cameras, size)
    return matrix, from_left, from_right


def _widest_view(cameras: _Cameras, size: tuple[int, int]) -> np.ndarray:
    """Aimed where the images' middles look, and narrowed until it is all seen."""
    middle = (np.array(size) - 1) / 2
    aim = np.sum([turn @ lens.rays(middle[None])[0] for lens, turn in cameras], axis=0)
    shortest_px = max(size) / 2 / np.tan(np.radians(WIDEST_VIEW_DEG / 2))
    for focal_px in shortest_px * 1.01 ** np.arange(300):
        matrix = camera_matrix(focal_px, focal_px, *(middle - focal_px * aim[:2] / aim[2]))
        if _is_seen(matrix, cameras, size, 0):
            return matrix
    raise RigError("The calibration leaves the two cameras no common view. Calibrate again.")


def _is_seen(matrix: np.ndarray, cameras: _Cameras, size: tuple[int, int], spare_share: float) -> bool:
    """Whether every ideal pixel lies in both images, and no lens folds the view back on itself."""
    if not (np.isfinite(matrix).all() and matrix[0, 0] > 0):
        return False
    middle = (np.array(size) - 1) / 2
    flat = ((1 + _SPOKES) * middle - matrix[:2, 2]).reshape(-1, 2) / matrix[0, 0]
    for lens, turn in cameras:
        spokes = lens.pixels(np.column_stack([flat, np.ones(len(flat))]) @ turn).reshape(_SPOKES.shape)
        if not (np.abs(spokes - middle) <= middle * (1 + 2 * spare_share)).all():
            return False
        if not (np.diff(np.linalg.norm(spokes - spokes[0], axis=2), axis=0) > 0).all():
            return False
    return True
