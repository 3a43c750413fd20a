"""A stereo frame with depth, which later frames are aligned to."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.compute import quantile
from stemline.core.frame import MIN_SIDE_PX
from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.motion.alignment import (
    INVERSE_DEPTH,
    RAY_X,
    RAY_Y,
    align_level,
    align_with_faults,
    block_votes,
    points_in,
    select_points,
)
from stemline.motion.mask import Mask
from stemline.motion.settings import KeyframeSettings
from stemline.stereo.features import match_features
from stemline.stereo.matching import disparity, disparity_range
from stemline.stereo.mend import step_back
from stemline.stereo.subpixel import smoothed

CELLS_BY_LEVEL = (4000, 1500, 1000, 700, 500, 400, 300)
COARSEST_PIXELS = 2500
FEWEST_POINTS = 120
FEWEST_CORNERS = 8
NO_DISPARITY = np.zeros((0, 0), np.float32)
NO_MASK = np.zeros((0, 0), bool)
BLOCKS = 300
BLOCK_AGREEMENT = 0.55
LEAST_STILL_SHARE = 0.35
LEAST_OVERLAP = 0.15
STIFFNESS = 1e5
MOST_SETTLING_ROUNDS, AT_REST = 12, 1e-4
BLURRED_LEVEL = 2
UNMATCHED_SHARE = 0.4


class Alignment(NamedTuple):
    current_from_keyframe: Pose
    overlap: float  # share of the keyframe's points that are in view
    agreement: float  # share of their area that looks as it did
    disagreeing: np.ndarray  # the other blocks of that area


class Faults(NamedTuple):
    """A motion from a keyframe, and what of the rig had to be allowed for: see `align_with_faults`."""

    current_from_keyframe: Pose
    skew_px: float
    offset_px: float  # by which the keyframe's disparities are too large
    offset_sd_px: float


class RightView(NamedTuple):
    sharp: np.ndarray
    smooth: np.ndarray
    aside_share: float = 0.0  # how far right of its place the camera stood, for shooting late, in baselines
    ahead_share: float = 0.0  # and how far ahead
    disparity: np.ndarray | None = None  # where it is known without matching


def pyramid_of(grey: np.ndarray) -> list[np.ndarray]:
    levels = [smoothed(grey)]
    while len(levels) < 2 or (levels[-1].size > COARSEST_PIXELS and len(levels) < len(CELLS_BY_LEVEL)):
        levels.append(cv2.pyrDown(levels[-1]))
    return levels


def _unmatched_share(found: np.ndarray, mask: np.ndarray) -> float:
    """Of the bottom third of the view, where near things are."""
    bottom = np.s_[-len(found) // 3 :: 4, ::4]
    return float(np.mean(np.isnan(found[bottom]) & ~mask[bottom] if mask.size else np.isnan(found[bottom])))


def _matched(
    left: np.ndarray, right: np.ndarray, pinhole: Pinhole, settings: KeyframeSettings, mask: np.ndarray
) -> np.ndarray:
    """What finds no match may be too near, and at half the size the same range reaches twice as near."""
    range_px = disparity_range(pinhole, settings.nearest_m)
    found = disparity(left, right, range_px, settings.device)
    if _unmatched_share(found, mask) > UNMATCHED_SHARE and min(left.shape) >= 2 * MIN_SIDE_PX:
        rough = 2 * disparity(cv2.pyrDown(left), cv2.pyrDown(right), range_px, settings.device)
        rough = rough.repeat(2, 0).repeat(2, 1)[: len(left), : left.shape[1]]
        np.copyto(found, rough, where=rough > range_px - 2)
    return found


class Keyframe:
    """All images are rectified and grey; `left` and `right` are smoothed, `sharp_left` and `sharp_right` are not.

    `offset_px` is the rig's disparity offset as it was known, and removed, when the keyframe was made. `mask` is True
    on the machine's own parts, where `disparity` is NaN.
    """

    def __init__(
        self,
        left: np.ndarray,
        right: RightView,
        pyramid: list[np.ndarray],
        pinhole: Pinhole,
        settings: KeyframeSettings,
        mask: Mask | None,
        offset_px: float,
    ) -> None:
        self.pinhole, self._block_px = pinhole, max(round((left.size / BLOCKS) ** 0.5), 4)
        self.left, self._small, self.offset_px = pyramid[0], pyramid[-2], offset_px
        self.sharp_left, self.sharp_right, self.right = left, right.sharp, right.smooth
        self.mask, known = mask.rectified if mask else NO_MASK, right.disparity
        self.disparity = _matched(left, right.sharp, pinhole, settings, self.mask) if known is None else known
        if right.aside_share or right.ahead_share:
            self.sharp_right = step_back(right.sharp, self.disparity, right.aside_share, right.ahead_share, pinhole)
            self.right = smoothed(self.sharp_right)
        if mask:
            np.putmask(self.disparity, mask.rectified, np.nan)
        self._points = [
            select_points(image, level, max(round((image.size / cells) ** 0.5), 1), self.disparity, self.right, pinhole)
            for level, (image, cells) in enumerate(zip(pyramid, CELLS_BY_LEVEL, strict=False))
        ]
        if mask:
            for level, points in enumerate(self._points):
                x, y = points[[RAY_X, RAY_Y]] * pinhole.focal_px + [[pinhole.centre_x_px], [pinhole.centre_y_px]]
                self._points[level] = np.ascontiguousarray(points[:, ~mask.touches(level, x, y)])

    @property
    def is_usable(self) -> bool:
        return self._points[0].shape[1] >= FEWEST_POINTS

    @property
    def foreground_m(self) -> float:
        """A quarter of the points are nearer than this. 0 if what fills the bottom of the view is too near to match."""
        if _unmatched_share(self.disparity, self.mask) > 2 / 3:
            return 0.0
        return 1 / max(quantile(self._points[0][INVERSE_DEPTH, ::8].astype(float), 0.75), 1e-6)

    def align(
        self,
        pyramid: list[np.ndarray],
        guess: Pose,
        coarsest: int | None = None,
        steady: bool = False,
        blocks: np.ndarray | None = None,
    ) -> Alignment:
        """Coarse to fine from `guess`, on the points in `blocks`. A good guess can skip the levels above `coarsest`.

        `steady` holds the coarse levels near the guessed position: they cannot tell a vehicle's motion from our own.
        """
        points = self._points if blocks is None else self._points_in(blocks)
        pose = guess.as_matrix()[:3]
        for level in reversed(range(len(points) if coarsest is None else min(coarsest + 1, len(points)))):
            stiffness = STIFFNESS if steady and level >= 2 else 0.0
            align_level(points[level], pyramid[level], level, self.pinhole, pose, stiffness)
        return self._judge(pyramid[0], Pose.from_matrix(pose))

    def settle(self, pyramid: list[np.ndarray], guess: Pose) -> Alignment:
        """Aligned at full size until it rests. Over a long step the usual few rounds stop short."""
        pose = guess.as_matrix()[:3]
        align_level(self._points[0], pyramid[0], 0, self.pinhole, pose, 0.0)
        for _ in range(MOST_SETTLING_ROUNDS):
            before = pose.copy()
            align_level(self._points[0], pyramid[0], 0, self.pinhole, pose, 0.0)
            if np.abs(pose - before).max() < AT_REST:
                break
        return self._judge(pyramid[0], Pose.from_matrix(pose))

    def through_blur(self, pyramid: list[np.ndarray], guess: Pose) -> Alignment:
        """Aligned and judged at a quarter of the size, where a blurred frame looks like a sharp one."""
        pose, finest = guess.as_matrix()[:3], min(BLURRED_LEVEL, len(pyramid) - 1)
        for level in reversed(range(finest, len(pyramid))):
            align_level(self._points[level], pyramid[level], level, self.pinhole, pose, STIFFNESS)
        return self._judge(pyramid[finest], Pose.from_matrix(pose), level=finest)

    def find_faults(self, pyramid: list[np.ndarray], guess: Faults, coarsest: int) -> Faults:
        pose, found = guess.current_from_keyframe.as_matrix()[:3], np.array([0, 0, 0, guess.offset_px])
        for level in reversed(range(min(coarsest + 1, len(pyramid)))):
            sd_px = align_with_faults(self._points[level], pyramid[level], level, self.pinhole, pose, found)
        return Faults(Pose.from_matrix(pose), math.hypot(*found[:3]) * self.pinhole.focal_px, float(found[3]), sd_px)

    def probes(self, blocks: np.ndarray, faults: Faults, count: int) -> tuple[np.ndarray, np.ndarray]:
        """Where the two cameras of a faultless rig would now see about `count` points in `blocks`: (N, 2) each."""
        pinhole, pose = self.pinhole, faults.current_from_keyframe
        points = points_in(self._points[0], blocks, pinhole, self._block_px)
        u, v, inverse = points[[RAY_X, RAY_Y, INVERSE_DEPTH], :: max(points.shape[1] // count, 1)].astype(float)
        inverse -= (
            faults.offset_px * (1 + (u - pinhole.baseline_m * inverse) ** 2) / (pinhole.focal_px * pinhole.baseline_m)
        )
        x, y, per_inverse = pinhole.project((pose.as_matrix()[:3] @ [u, v, np.ones(len(u)), inverse]).T)
        return np.array([x, y]).T, np.array([x - per_inverse * inverse, y]).T

    def drop_moving(self, earlier: "Keyframe", earlier_from_keyframe: Pose) -> None:
        """Forget the regions that were elsewhere in an earlier keyframe, unless they are most of the view."""
        verdict = self._judge(earlier.left, earlier_from_keyframe, earlier.disparity)
        if LEAST_STILL_SHARE < verdict.agreement < 1:
            still = self._points_in(~verdict.disagreeing)
            self._points = still if still[0].shape[1] > 2 * FEWEST_POINTS else self._points

    def turn_toward(self, pyramid: list[np.ndarray], guess: Pose) -> Pose:
        """`guess`, turned so that the middle of the keyframe falls where it looks most alike. For a sudden pan."""
        height, width = self._small.shape
        top, left = height // 4, width // 3
        likeness = cv2.matchTemplate(
            pyramid[-2], self._small[top : height - top, left : width - left], cv2.TM_CCOEFF_NORMED
        )
        x, y = (np.array(cv2.minMaxLoc(likeness)[3]) - [left, top]) * 2 ** (len(pyramid) - 2) / self.pinhole.focal_px
        turn = Pose.from_rotvec([-np.arctan(y), np.arctan(x), 0])
        return turn @ Pose(np.eye(3), guess.rotation.T @ guess.translation)

    def locate(self, pyramid: list[np.ndarray], blocks: np.ndarray | None = None) -> Pose | None:
        """current_from_keyframe from matched corners. Rough and slow, but it needs no guess."""
        images = [self.left, pyramid[0]]
        if blocks is not None:
            wanted = blocks.repeat(self._block_px, 0).repeat(self._block_px, 1)[: len(self.left), : self.left.shape[1]]
            images = [np.where(wanted, image, 128).astype(np.uint8) for image in images]
        here, there = match_features(images[0], images[1])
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
        if not (found and len(inliers) >= FEWEST_CORNERS and np.isfinite([rotvec, translation]).all()):
            return None
        held = (points[inliers[:, 0]], there[known][inliers[:, 0]], self.pinhole.as_matrix(), None)
        return Pose.from_rotvec(*cv2.solvePnPRefineLM(*held, rotvec, translation))

    def _judge(
        self, image: np.ndarray, image_from_keyframe: Pose, its_disparity: np.ndarray = NO_DISPARITY, level: int = 0
    ) -> Alignment:
        """By area, not by points: a well textured vehicle can hold most points, but seldom most of the view."""
        pose = image_from_keyframe.as_matrix()[:3]
        votes = block_votes(self._points[level], image, level, its_disparity, self.pinhole, pose, self._block_px)
        around = cv2.GaussianBlur(votes, (3, 3), 0)
        disagreeing, judged = around[..., 1] < BLOCK_AGREEMENT * around[..., 0], votes[..., 0] > 0
        overlap = float(votes[..., 0].sum()) / max(self._points[level].shape[1], 1)
        agreement = (
            np.count_nonzero(judged & ~disagreeing) / np.count_nonzero(judged) if overlap > LEAST_OVERLAP else 0.0
        )
        return Alignment(image_from_keyframe, overlap, agreement, disagreeing)

    def _points_in(self, blocks: np.ndarray) -> list[np.ndarray]:
        return [points_in(points, blocks, self.pinhole, self._block_px) for points in self._points]
