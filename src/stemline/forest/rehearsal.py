"""Runs every kernel that a survey may need, so that none is compiled or loaded while a camera's frames go by."""

from collections.abc import Callable
from functools import cache
from typing import Any

import cv2
import numpy as np

from stemline.core.boxes import Detections
from stemline.core.frame import Frame
from stemline.core.rig import Pinhole, Rig
from stemline.detector import layout
from stemline.detector.decode import contrasts, decode
from stemline.forest.ground import Ground
from stemline.forest.settings import Method, SurveySettings
from stemline.stereo.matching import RANGES_PX, disparity
from stemline.stereo.mend import step_back
from stemline.stereo.rectify import Rectifier
from stemline.stereo.twin import Twin, view_from_right

SIZE, FOCAL_PX = (200, 150), 160.0
PINHOLE = Pinhole(FOCAL_PX, (SIZE[0] - 1) / 2, (SIZE[1] - 1) / 2, 0.4)
STEPS, STEP_M = 6, 0.35
WALL_M, STEM_M, STEM_WIDTH_M = 9.0, 6.0, 0.6


class _Scene:
    """A camera that nears one stem before a wall, and the detector that knows where it is."""

    def __init__(self) -> None:
        noise = np.random.default_rng(0).integers(0, 256, (38, 50), np.uint8)
        self._texture, self._half_px = cv2.resize(noise, SIZE, interpolation=cv2.INTER_CUBIC), 0.0

    def frame(self, step: int, is_stereo: bool) -> Frame:
        wall_m, stem_m = WALL_M - step * STEP_M, STEM_M - step * STEP_M
        self._half_px = FOCAL_PX * STEM_WIDTH_M / 2 / stem_m
        on_stem = np.abs(np.indices(SIZE[::-1])[1] - PINHOLE.centre_x_px) < self._half_px
        left = np.where(on_stem, self._zoomed(STEM_M / stem_m) // 3, 100 + self._zoomed(WALL_M / wall_m) // 2)
        shifts_px = PINHOLE.depth_m(np.where(on_stem, stem_m, wall_m)).astype(np.float32)  # its own inverse
        return Frame(left, view_from_right(left, shifts_px) if is_stereo else None, step / 5)

    def detect(self, image: np.ndarray) -> Detections:
        x_px = PINHOLE.centre_x_px
        return Detections(np.array([[x_px - 2 * self._half_px, 0, x_px + 2 * self._half_px, 0.8 * SIZE[1]]]))

    def _zoomed(self, zoom: float) -> np.ndarray:
        return cv2.warpAffine(self._texture, cv2.getRotationMatrix2D(PINHOLE[1:3], 0, zoom), SIZE)


@cache
def rehearse(start: Callable[..., Any], is_stereo: bool, method: Method) -> None:
    """On a made-up walk, which `start` begins from a rig, settings and a detector. What it never meets follows."""
    scene, rig = _Scene(), Rig.from_pinhole(*PINHOLE, SIZE)
    walk = start(rig if is_stereo else None, SurveySettings(method=method), scene)
    for step in range(STEPS):
        walk.update(scene.frame(step, is_stereo))
    contrasts(decode(np.full((layout.CHANNELS, 1, 1), -9, np.float32)), np.zeros((1, 1, 3), np.uint8))
    if is_stereo:
        image = np.zeros((32, 32), np.uint8)
        for range_px in RANGES_PX:
            found = disparity(image, image, range_px)
        step_back(image, found, 0.0, 0.0, PINHOLE)
        Twin(Rectifier(rig, SIZE)).disparity(found)
        Ground().height_m(0.0, 0.0)
