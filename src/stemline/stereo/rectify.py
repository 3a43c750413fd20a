"""Turns frames as shot into rectified ones, and rectified pixels back into the user's."""

from __future__ import annotations

from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.boxes import clip_boxes
from stemline.core.errors import InputError, RigError
from stemline.core.frame import as_grey, size_of
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.stereo.features import match_features, match_grid
from stemline.stereo.matching import disparity
from stemline.stereo.mend import Mend, mend_rows, row_shift_px
from stemline.stereo.subpixel import refine_matches, smoothed

FEWEST_MATCHES = 20
ALIGNED_ROWS_PX = 1.0
UNUSED_CALIBRATION = (
    "The frames line up without this calibration. That is right for a camera's own rectified output, such as a ZED's. "
    "Otherwise the rig belongs to another camera, and every length is wrong."
)

_Matches = tuple[np.ndarray, np.ndarray, np.ndarray]  # left and right pixels, and the variances of their rows


class _Fit(NamedTuple):
    """How well matched corners suit one reading of a pair."""

    row_error_px: float
    behind_share: float  # with a negative disparity, which nothing real has
    is_reversed: bool  # most are, and further than the rest are positive: a turned camera would not do that

    @staticmethod
    def of(left_px: np.ndarray, right_px: np.ndarray) -> _Fit:
        shift = left_px - right_px
        behind_share = float(np.mean(shift[:, 0] < -0.5))
        is_reversed = behind_share > 0.5 and bool(np.percentile(shift[:, 0], [10, 95]).sum() < 0)
        return _Fit(float(np.percentile(np.abs(shift[:, 1]), 65)), behind_share, is_reversed)

    @property
    def is_in_line(self) -> bool:
        return self.row_error_px <= ALIGNED_ROWS_PX

    def clearly_beats(self, other: _Fit) -> bool:
        return self.behind_share < 0.25 and self.row_error_px < min(ALIGNED_ROWS_PX, 0.6 * other.row_error_px)


class Rectifier:
    """For one rig and image size. `already_rectified` frames are left alone."""

    def __init__(self, rig: Rig, size: tuple[int, int], already_rectified: bool = False) -> None:
        self.size = size
        self.mend = Mend()
        self._is_all_near = True
        self.rig = rig = rig.for_size(size)
        self.pinhole, *self._turns = rig.rectification(size)
        self.remaps = not (already_rectified or rig.is_rectified)
        if self.remaps:
            lenses = zip((rig.left, rig.right), self._turns, strict=True)
            self._maps = [lens.maps(turn, self.pinhole.as_matrix(), size) for lens, turn in lenses]
        elif rig.is_fisheye and not rig.stated:
            raise RigError(
                "The frames are already rectified, but the calibration is of the raw fisheye lenses and does not state "
                "the rectified focal length. Give the raw frames, or the calibration of the rectified ones."
            )
        else:
            self.pinhole = rig.stated or self.pinhole
        self.doffs_px = 0.0 if self.remaps else rig.doffs_px  # added to disparities, so that 0 lies at infinity
        self.rectified_from_camera = Pose(self._turns[0], np.zeros(3)) if self.remaps else Pose.identity()

    @staticmethod
    def for_pair(rig: Rig, left: np.ndarray, right: np.ndarray) -> Rectifier | None:
        """Judge from a pair whether the camera has already rectified it, line up its rows, and refuse swapped cameras.

        None if the pair shows too little to tell.
        """
        rectifier = Rectifier(rig.require_pair(), size_of(left))
        left, right = as_grey(left), as_grey(right)
        left_px, right_px, _ = corners = rectifier._in_view(refined_matches(left, right, *match_features(left, right)))
        if len(left_px) < FEWEST_MATCHES:
            return None
        as_shot, doffs = _Fit.of(left_px, right_px), (rectifier.rig.doffs_px, 0)
        fit, as_given = rectifier._fit(left_px, right_px), _Fit.of(left_px, right_px - doffs)
        # Rectifying a fisheye magnifies its rim, and the rows' noise with it: only a real misfit counts.
        if rectifier.remaps and as_given.clearly_beats(fit) and not (rig.is_fisheye and fit.is_in_line):
            rectifier, fit = Rectifier(rig, size_of(left), already_rectified=True), as_given
        swapped = (rectifier._fit(right_px, left_px), _Fit.of(right_px, left_px - doffs))
        if fit.is_reversed or (not fit.is_in_line and any(other.clearly_beats(fit) for other in swapped)):
            raise InputError(
                "The cameras seem swapped: things lie further right in the right image than in the left. "
                "Exchange left and right; `stemline survey` has --swap for that."
            )
        rectifier._is_all_near = as_shot.behind_share < 0.05
        rectifier.mend = rectifier._mend_from(left, right, corners)
        return rectifier

    @property
    def may_be_anothers(self) -> bool:
        """Whether the calibration has a distortion that the frames lack, and says nothing of rectified ones."""
        return self.rig.left.distorts and not (self.remaps or self.rig.stated)

    @property
    def warnings(self) -> list[str]:
        shift_px = row_shift_px(self.mend.rows_px)
        out_of_line = (
            f"The cameras' rows are {shift_px:.1f} px out of line after rectification. They were lined up "
            "from the images, but a calibration that far off can also misjudge depth. Calibrate again."
        )
        return [UNUSED_CALIBRATION] * self.may_be_anothers + [out_of_line] * (shift_px > ALIGNED_ROWS_PX)

    def mend_for(self, left: np.ndarray, right: np.ndarray) -> Mend | None:
        """What lines up the rows of another pair as shot, in grey. None if it shows too little."""
        corners = self._in_view(refined_matches(left, right, *match_features(left, right)))
        return self._mend_from(left, right, corners) if len(corners[0]) >= FEWEST_MATCHES else None

    def left(self, image: np.ndarray) -> np.ndarray:
        return self._remap(image, 0)

    def right(self, image: np.ndarray) -> np.ndarray:
        return self.mend.apply(self.right_as_calibrated(image), self.pinhole)

    def right_as_calibrated(self, image: np.ndarray) -> np.ndarray:
        return self._remap(image, 1)

    def match(self, left: np.ndarray, right: np.ndarray, max_disparity: int, device: str = "cpu") -> np.ndarray:
        """The rectified disparities of a pair as shot."""
        left, right = self.left(as_grey(left)), as_grey(right)
        # A doffs that spares a scene's empty distance also spares the matcher that much of its range.
        if self.doffs_px > 0 and self._is_all_near:
            return disparity(left, self.mend.apply(right, self.pinhole), max_disparity, device) + self.doffs_px
        return disparity(left, self.right(right), max_disparity, device)

    def rectified_pixels(self, pixels: np.ndarray, side: int = 0) -> np.ndarray:
        """Where (N, 2) pixels of the left (0) or right (1) image lie once rectified."""
        if not self.remaps or not len(pixels):
            return pixels - (self.doffs_px, 0) if side else pixels
        rays = (self.rig.left, self.rig.right)[side].rays(pixels) @ self._turns[side].T
        return np.stack(self.pinhole.project(rays)[:2], axis=1)

    def pixels_as_shot(self, pixels: np.ndarray) -> np.ndarray:
        """Where (N, 2) rectified pixels lie in the left image as it was given."""
        if not self.remaps:
            return pixels
        return self.rig.left.pixels(
            self.pinhole.lift(pixels[:, 0], pixels[:, 1], np.ones(len(pixels))) @ self._turns[0]
        )

    def boxes_as_shot(self, xyxy: np.ndarray) -> np.ndarray:
        """Rectified boxes in the left image as it was given."""
        if not self.remaps or not len(xyxy):
            return xyxy
        # The middles of the sides, not the corners: a slight roll would fatten a tall thin box.
        x, y = (xyxy[:, 0] + xyxy[:, 2]) / 2, (xyxy[:, 1] + xyxy[:, 3]) / 2
        columns, rows = np.stack([xyxy[:, 0], x, xyxy[:, 2], x], 1), np.stack([y, xyxy[:, 1], y, xyxy[:, 3]], 1)
        middles = self.pixels_as_shot(np.column_stack([columns.ravel(), rows.ravel()]))
        sides = middles.reshape(-1, 4, 2)[:, [0, 1, 2, 3], [0, 1, 0, 1]]
        # What the rectified image's top or bottom cuts runs on to the edge of the user's.
        sides[xyxy[:, 1] <= 0, 1] = 0
        sides[xyxy[:, 3] >= self.size[1], 3] = self.size[1]
        return clip_boxes(sides, self.size)

    def depth_as_shot(self, found: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Rectified disparities moved to the pixels of the left image as given, and their depths along its axis."""
        stretch: np.ndarray | float = 1.0
        if self.remaps:
            pixels = np.indices(self.size[::-1])[::-1].reshape(2, -1).T
            rays = (self.rig.left.rays(pixels) @ self._turns[0].T).reshape(*found.shape, 3).astype(np.float32)
            x, y, _ = self.pinhole.project(rays)
            found, stretch = cv2.remap(found, x, y, cv2.INTER_NEAREST, borderValue=np.nan), rays[..., 2]
        with np.errstate(divide="ignore"):
            return found - self.doffs_px, self.pinhole.depth_m(found) / stretch

    def _remap(self, image: np.ndarray, side: int) -> np.ndarray:
        if side and self.doffs_px:
            shift = np.array([[1, 0, -self.doffs_px], [0, 1, 0]])
            return cv2.warpAffine(image, shift, self.size, borderMode=cv2.BORDER_REPLICATE)
        if not self.remaps:
            return image
        return cv2.remap(image, *self._maps[side], cv2.INTER_LINEAR, borderMode=cv2.BORDER_REPLICATE)

    def _mend_from(self, left: np.ndarray, right: np.ndarray, corners: _Matches) -> Mend:
        everywhere = self._in_view(refined_matches(left, right, *match_grid(left, right, *corners[:2])))
        left_px, right_px, variance = everywhere if len(everywhere[0]) >= 3 * FEWEST_MATCHES else corners
        return mend_rows(self.rectified_pixels(left_px, 0), self.rectified_pixels(right_px, 1), variance, self.pinhole)

    def _in_view(self, matches: _Matches) -> _Matches:
        """A fisheye sees far past the rectified view, where a pixel's error grows without bound."""
        if not self.rig.is_fisheye:
            return matches
        inside = (np.abs(self.rectified_pixels(matches[0]) / self.size - 0.5) < 0.5).all(axis=1)
        return matches[0][inside], matches[1][inside], matches[2][inside]

    def _fit(self, left_px: np.ndarray, right_px: np.ndarray) -> _Fit:
        return _Fit.of(self.rectified_pixels(left_px, 0), self.rectified_pixels(right_px, 1))


def refined_matches(left: np.ndarray, right: np.ndarray, left_px: np.ndarray, rough_px: np.ndarray) -> _Matches:
    """The matches that hold, to a fraction of a pixel."""
    right_px, variance = refine_matches(smoothed(left), smoothed(right), left_px, rough_px, reach_px=6)
    good = np.isfinite(variance[:, 1]) & (np.abs(right_px - rough_px).max(axis=1) < 4)
    return left_px[good].astype(float), right_px[good], variance[good, 1]
