"""How the picture of one camera moves, with no depth to say why."""

from dataclasses import dataclass, field

import cv2
import numpy as np

from stemline.core.frame import Frame, FrameOrder, as_grey, size_of
from stemline.core.state import State

WORKING_SIDE_PX = 320
CONTRAST = 40
GRID_POINTS = 160
FEWEST_POINTS = 12


@dataclass(frozen=True)
class ImageStep:
    """`now_from_before` is the 2x3 similarity that most of the picture followed since the last frame."""

    time_s: float
    now_from_before: np.ndarray = field(default_factory=lambda: np.eye(2, 3))
    size: tuple[int, int] | None = None
    state: State = State.TRACKED
    wants_keyframe: bool = True


class ImageMotion:
    """Follows a grid of patches. A keyframe is due once the fastest have moved `keyframe_share` of the picture."""

    def __init__(self, keyframe_share: float = 0.012, keyframe_s: float = 1.0) -> None:
        self._keyframe_share, self._keyframe_s = keyframe_share, keyframe_s
        self._order = FrameOrder()
        self._before: np.ndarray | None = None
        self._travel, self._keyframe_time_s = np.inf, -np.inf

    def update(self, frame: Frame) -> ImageStep:
        self._order.admit(frame)
        size = size_of(frame.left)
        shrink = max(round(max(size) / WORKING_SIDE_PX), 1)
        now = cv2.resize(as_grey(frame.left), None, fx=1 / shrink, fy=1 / shrink, interpolation=cv2.INTER_AREA)
        mean, spread = np.ravel(cv2.meanStdDev(now))
        gain = CONTRAST / max(spread, 5)  # patches are compared by brightness, which exposure must not change
        now = cv2.addWeighted(now, gain, now, 0, 128 - gain * mean)
        matrix, travel = (np.eye(2, 3), 0.0) if self._before is None else _flow(self._before, now)
        self._before = now
        self._travel += travel
        due = self._travel > self._keyframe_share or frame.time_s - self._keyframe_time_s >= self._keyframe_s
        if due:
            self._travel, self._keyframe_time_s = 0.0, frame.time_s
        if matrix is None:
            return ImageStep(frame.time_s, size=size, state=State.LOST, wants_keyframe=due)
        return ImageStep(frame.time_s, matrix * [1, 1, shrink], size, State.TRACKED, due)


def _flow(before: np.ndarray, now: np.ndarray) -> tuple[np.ndarray | None, float]:
    """The common motion, and how far the fastest patches went as a share of the longer side."""
    height, width = now.shape
    pitch = np.sqrt(now.size / GRID_POINTS)
    grid = np.mgrid[pitch / 2 : width : pitch, pitch / 2 : height : pitch].reshape(2, -1).T.astype(np.float32)
    moved, found, error = cv2.calcOpticalFlowPyrLK(
        before, now, np.ascontiguousarray(grid), None, winSize=(13, 13), maxLevel=3
    )
    good = found.ravel().astype(bool) & (error.ravel() < 15)
    if good.sum() < FEWEST_POINTS:
        return None, np.inf
    matrix, _ = cv2.estimateAffinePartial2D(grid[good], moved[good], method=cv2.LMEDS)
    return matrix, float(np.percentile(np.linalg.norm(moved[good] - grid[good], axis=1), 90)) / max(width, height)
