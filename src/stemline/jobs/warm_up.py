"""Compiles a survey's kernels before a live camera's frames begin to matter."""

import cv2
import numpy as np

from stemline.core.boxes import Detections
from stemline.core.frame import Frame
from stemline.core.rig import Pinhole, Rig
from stemline.forest.ground import Ground
from stemline.forest.survey import Survey
from stemline.stereo.matching import disparity, disparity_range
from stemline.stereo.twin import view_from_right

SIZE, FOCAL_PX = (320, 240), 260.0
STEPS, STEP_M = 8, 0.35
WALL_M, STEM_M, STEM_WIDTH_M = 9.0, 6.0, 0.4


class _Scene:
    """A camera that nears one stem before a wall, and the detector that knows where it is."""

    def __init__(self, pinhole: Pinhole) -> None:
        noise = np.random.default_rng(0).integers(0, 256, (60, 80), np.uint8)
        self._pinhole, self._texture = pinhole, cv2.resize(noise, SIZE, interpolation=cv2.INTER_CUBIC)
        self._half_px = 0.0

    def frame(self, step: int, is_stereo: bool) -> Frame:
        wall_m, stem_m = WALL_M - step * STEP_M, STEM_M - step * STEP_M
        self._half_px = FOCAL_PX * STEM_WIDTH_M / 2 / stem_m
        on_stem = np.abs(np.indices(SIZE[::-1])[1] - self._pinhole.centre_x_px) < self._half_px
        left = np.where(on_stem, self._zoomed(STEM_M / stem_m) // 3, 100 + self._zoomed(WALL_M / wall_m) // 2)
        shifts_px = self._pinhole.depth_m(np.where(on_stem, stem_m, wall_m)).astype(np.float32)  # its own inverse
        return Frame(left, view_from_right(left, shifts_px) if is_stereo else None, step / 5)

    def detect(self, image: np.ndarray) -> Detections:
        x_px = self._pinhole.centre_x_px
        return Detections(np.array([[x_px - 2 * self._half_px, 0, x_px + 2 * self._half_px, 0.8 * SIZE[1]]]))

    def _zoomed(self, zoom: float) -> np.ndarray:
        return cv2.warpAffine(self._texture, cv2.getRotationMatrix2D(self._pinhole[1:3], 0, zoom), SIZE)


def warm_up(survey: Survey, rig: Rig | None, size: tuple[int, int]) -> None:
    """On a made-up walk, since the camera may show nothing yet. `survey` is left as it is."""
    settings, pinhole = survey.settings, Pinhole(FOCAL_PX, (SIZE[0] - 1) / 2, (SIZE[1] - 1) / 2, 0.25)
    scene = _Scene(pinhole)
    rehearsal = Survey(rig and Rig.from_pinhole(*pinhole, SIZE), settings, scene)
    for step in range(STEPS):
        rehearsal.update(frame := scene.frame(step, rig is not None))
    image = cv2.resize(frame.left, size)
    survey.detector.detect(image)
    if rig:
        disparity(image, image, disparity_range(rig.rectification(size).pinhole, settings.nearest_m), settings.device)
        Ground().height_m(0.0, 0.0)  # the scene has no ground to ask about
