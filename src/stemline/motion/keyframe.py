"""A stereo frame with depth, which later frames are aligned to."""

from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.motion.alignment import align_level, select_points
from stemline.stereo.features import match_features
from stemline.stereo.matching import disparity

CELLS_BY_LEVEL = (4000, 1500, 1000, 700, 500, 400, 300)
COARSEST_PIXELS = 2500
FEWEST_POINTS = 120
FEWEST_CORNERS = 8


class Alignment(NamedTuple):
    current_from_keyframe: Pose
    overlap: float  # share of the keyframe's points that are in view
    agreement: float  # share of those that look as they did


def smoothed(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(grey, (3, 3), 0)


def pyramid_of(grey: np.ndarray) -> list[np.ndarray]:
    levels = [smoothed(grey)]
    while levels[-1].size > COARSEST_PIXELS and len(levels) < len(CELLS_BY_LEVEL):
        levels.append(cv2.pyrDown(levels[-1]))
    return levels


class Keyframe:
    """All images are rectified and grey; `left` and `right` are kept smoothed."""

    def __init__(
        self, left: np.ndarray, right: np.ndarray, pyramid: list[np.ndarray], pinhole: Pinhole, max_disparity: int
    ) -> None:
        self.pinhole = pinhole
        self.left, self.right = pyramid[0], smoothed(right)
        self.disparity = disparity(left, right, max_disparity)
        self._points = [
            select_points(image, level, max(round((image.size / cells) ** 0.5), 1), self.disparity, self.right, pinhole)
            for level, (image, cells) in enumerate(zip(pyramid, CELLS_BY_LEVEL, strict=False))
        ]

    @property
    def is_usable(self) -> bool:
        return self._points[0].shape[1] >= FEWEST_POINTS

    def align(self, pyramid: list[np.ndarray], guess: Pose, coarsest: int | None = None) -> Alignment:
        """Coarse to fine from `guess`. A good guess can skip the levels above `coarsest`."""
        pose = guess.as_matrix()[:3]
        for level in reversed(range(len(pyramid))[: None if coarsest is None else coarsest + 1]):
            fit = align_level(self._points[level], pyramid[level], level, self.pinhole, pose, 6 + 3 * level)
        return Alignment(Pose.from_matrix(pose), *fit)

    def locate(self, pyramid: list[np.ndarray]) -> Pose | None:
        """current_from_keyframe from matched corners. Rough and slow, but it needs no guess."""
        here, there = match_features(self.left, pyramid[0], 1200)
        disparities = self.disparity[here[:, 1].astype(int), here[:, 0].astype(int)]
        known = disparities > 0.5
        if known.sum() < FEWEST_CORNERS:
            return None
        points = self.pinhole.lift(here[known, 0], here[known, 1], disparities[known])
        found, rotvec, translation, inliers = cv2.solvePnPRansac(
            points,
            there[known],
            self.pinhole.as_matrix(),
            None,
            iterationsCount=300,
            reprojectionError=4,
            flags=cv2.SOLVEPNP_AP3P,
        )
        good = found and len(inliers) >= FEWEST_CORNERS and np.isfinite([rotvec, translation]).all()
        return Pose.from_rotvec(rotvec, translation) if good else None
