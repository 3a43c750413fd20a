"""A check of a rig's scale: how high above the ground it says that it is carried."""

import numpy as np

from stemline.core.errors import RigError
from stemline.motion.keyframe import Keyframe

PLAUSIBLE_M = (0.22, 8.0)
LEAST_GROUND_SHARE = 0.15
KEYFRAMES = 6
BLOCK_ROWS, BLOCK_COLUMNS = 6, 8  # of the image's lower half


def eye_height_m(keyframe: Keyframe) -> float:
    """Roughly; NaN if the bottom of the image shows no ground.

    A plane that passes h from the camera gains baseline / h of disparity a row, whatever the scale is.
    """
    span = len(keyframe.disparity) // (2 * BLOCK_ROWS)
    disparities = _block_medians(keyframe.disparity[-BLOCK_ROWS * span :])
    gains = np.diff(disparities, axis=0) / span
    above, below = gains[:-1], gains[1:]
    ground = (np.minimum(above, below) > 0.3 / span) & (np.abs(above - below) < 0.4 * (above + below))
    ground &= disparities[1:-1] < above * (keyframe.pinhole.focal_px + len(keyframe.disparity) / 2)  # no leaning wall
    if ground.mean() < LEAST_GROUND_SHARE:
        return np.nan
    return keyframe.pinhole.baseline_m / float(np.median((above + below)[ground] / 2))


def _block_medians(disparity: np.ndarray) -> np.ndarray:
    """Grass and leaves make single pixels rough, and leave holes. NaN for a block that has no depth at all."""
    blocks = disparity[:, : disparity.shape[1] // BLOCK_COLUMNS * BLOCK_COLUMNS]
    blocks = blocks.reshape(BLOCK_ROWS, len(blocks) // BLOCK_ROWS, BLOCK_COLUMNS, -1)[..., ::4].swapaxes(1, 2)
    ordered = np.sort(blocks.reshape(BLOCK_ROWS, BLOCK_COLUMNS, -1))
    return np.take_along_axis(ordered, np.isfinite(ordered).sum(axis=2, keepdims=True) // 2, axis=2)[..., 0]


def are_absurd(heights_m: list[float]) -> bool:
    return max(heights_m) < PLAUSIBLE_M[0] or min(heights_m) > PLAUSIBLE_M[1]


def wrong_scale(height_m: float, baseline_m: float) -> RigError:
    return RigError(
        f"By this calibration the camera is {height_m:.3g} m above the ground, so its scale is wrong, and every "
        f"diameter would be. It has the cameras {100 * baseline_m:.3g} cm apart: measure that, and check the "
        "calibration's unit (--rig-unit) and the size of the squares that it was made with."
    )


class ScaleCheck:
    """Judges by the first keyframes that show the ground from a moving camera: one at rest may lie on the ground."""

    def __init__(self) -> None:
        self.is_wrong = False
        self._heights_m: list[float] = []
        self._last_position: np.ndarray | None = None

    def add(self, keyframe: Keyframe, position: np.ndarray) -> None:
        baseline_m, last, self._last_position = keyframe.pinhole.baseline_m, self._last_position, position
        if len(self._heights_m) < KEYFRAMES and last is not None and np.linalg.norm(position - last) > baseline_m / 3:
            self._heights_m += [height for height in [eye_height_m(keyframe)] if height > 0]
        if len(self._heights_m) == KEYFRAMES:
            self.is_wrong = are_absurd(self._heights_m)
        if self.is_wrong:
            raise wrong_scale(float(np.median(self._heights_m)), baseline_m)
