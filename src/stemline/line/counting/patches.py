"""Which of the patches that are not belt may be things: not arms, seams, stains or shadows."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.compute import quantile

# Contrast is a share of the belt's brightness, and sizes are shares of a part's breadth.
THING_CONTRAST = 0.17
STARK_CONTRAST = 0.3
SMALL = 0.45
THINNEST = 0.2
ARM_VIEWS = 0.07  # the least width of an arm, where parts are wider
SQUARE = np.ones((3, 3), np.uint8)
QUARTERS = np.array([1, 1j, -1, -1j])


class Patch(NamedTuple):
    """In pixels of the image. An `open` one touches a rail or the image's side, as an arm does."""

    point: complex
    breadth: float
    reach: float
    open: bool


class Patches:
    """Those of one small picture, in which parts are `breadth` wide and the belt runs along `axis`, if that is not 0.

    `unlike` is each pixel's contrast with the belt. `intruders` marks what reaches over the belt from a side.
    """

    def __init__(self, unlike: np.ndarray, fixed: np.ndarray, bare: np.ndarray, breadth: float, axis: complex) -> None:
        self._unlike, self._bare, self._breadth, self._axis = unlike, bare, breadth, axis
        self._steps = cv2.morphologyEx(unlike, cv2.MORPH_GRADIENT, SQUARE)
        self._walls = cv2.dilate(cv2.morphologyEx(fixed.view(np.uint8), cv2.MORPH_OPEN, SQUARE), SQUARE)
        self._walls[[0, -1]] = self._walls[:, [0, -1]] = 1
        self.intruders = np.zeros_like(self._walls)

    def among(self, loose: np.ndarray, moved: np.ndarray, step_px: int) -> list[Patch]:
        """A second pass finds what stands out from a faint patch that is nothing, such as a splice or a shadow.

        `moved` marks the pixels that have changed as they would at the edge of a thing that rides.
        """
        patches = []
        for _ in range(2):
            rejected = np.zeros_like(self._walls)
            for contour in self._contours(loose):
                if patch := self._judged(contour, loose, moved, step_px):
                    patches.append(patch)
                else:
                    cv2.drawContours(rejected, [contour], 0, 1, cv2.FILLED)
            loose = loose & (rejected > 0) & (self._unlike > STARK_CONTRAST)
            if not loose.any():
                break
        return patches

    def _contours(self, loose: np.ndarray) -> list[np.ndarray]:
        """Of what is thick enough somewhere, without the thin lines that join it to other things."""
        thinnest = max(round(THINNEST * self._breadth), 3)
        block, solid = np.ones((thinnest, thinnest), np.uint8), loose.view(np.uint8)
        for operation in (cv2.MORPH_CLOSE, cv2.MORPH_OPEN):
            solid = cv2.morphologyEx(solid, operation, SQUARE)
        core = cv2.erode(solid & (1 - self._walls), block, borderValue=0)
        solid = cv2.morphologyEx(solid & cv2.dilate(core, block, iterations=2), cv2.MORPH_CLOSE, SQUARE)
        contours = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        return [contour for contour in contours if cv2.contourArea(contour) >= thinnest**2]

    def _judged(self, contour: np.ndarray, loose: np.ndarray, moved: np.ndarray, step_px: int) -> Patch | None:
        x, y = contour[:, 0].T
        rim, touches = x + 1j * y, self._walls[y, x] > 0
        is_open, is_small = bool(touches.any()), cv2.contourArea(contour) < (SMALL * self._breadth) ** 2
        strength = quantile(self._unlike[y.min() : y.max() + 1, x.min() : x.max() + 1].flatten(), 0.88)
        if strength < (STARK_CONTRAST if is_open or is_small else THING_CONTRAST):
            return None
        if _reaches_in(rim, touches, self._axis, min(self._breadth, ARM_VIEWS * max(loose.shape))):
            cv2.drawContours(self.intruders, [contour], 0, 1, cv2.FILLED)
        if quantile(self._steps[y, x], 0.5) < min(0.35 * strength, 0.15) or moved[y, x].mean() < 0.2:  # soft, or still
            return None
        if _is_cut(rim, touches, self._axis) or _is_seam(rim, loose, self._walls, self._bare, self._axis):
            return None
        moments = cv2.moments(cv2.convexHull(contour))
        middle = complex(moments["m10"], moments["m01"]) / moments["m00"]
        breadth, reach = np.sqrt(moments["m00"]) + 1, np.abs(rim - middle).max()
        return Patch((middle + 0.5 + 0.5j) * step_px - 0.5 - 0.5j, breadth * step_px, reach * step_px, is_open)


def _is_cut(rim: np.ndarray, touches: np.ndarray, axis: complex) -> bool:
    """Whether a patch is not yet wholly in view, or reaches right across the belt."""
    if not touches.any():
        return False
    out = (rim * axis.conjugate() * QUARTERS[:, None]).real
    is_outmost = out >= out.max(axis=1, keepdims=True) - 1
    front, side, back, other_side = ((is_outmost & touches).sum(axis=1) / is_outmost.sum(axis=1)).tolist()
    return axis == 0 or max(front, back) > 0.7 or min(side, other_side) > 0.3


def _reaches_in(rim: np.ndarray, touches: np.ndarray, axis: complex, width: float) -> bool:
    """Whether a patch meets a side of the belt over at least this width, as an arm does."""
    if not axis or np.count_nonzero(touches) <= width:
        return False
    turned = rim * axis.conjugate()
    meetings = (turned.real[touches & (side > side.max() - 4)] for side in (turned.imag, -turned.imag))
    return any(len(along) > width and np.ptp(along) > width for along in meetings)


def _is_seam(rim: np.ndarray, loose: np.ndarray, walls: np.ndarray, bare: np.ndarray, axis: complex) -> bool:
    """Whether two lines through a patch, square to the belt, meet hardly any bare belt from one side to the other."""
    if not axis:
        return False
    (height, width), length = loose.shape, np.ptp((rim * axis.conjugate()).real)
    starts = rim.mean() + (0.5 + 0.5j) + length * axis * np.array([-0.2, 0.2])
    rays = starts[:, None, None] + axis * QUARTERS[1::2, None] * np.arange(math.hypot(width, height))
    at = rays.imag.clip(0, height - 1).astype(int), rays.real.clip(0, width - 1).astype(int)
    is_before_wall = np.logical_and.accumulate(walls[at] == 0, axis=2)  # the picture's edge is one
    inside, outside = (np.count_nonzero(marks[at] & is_before_wall) for marks in (loose, bare))
    return bool(outside < 0.35 * inside and inside > 3 * length)
