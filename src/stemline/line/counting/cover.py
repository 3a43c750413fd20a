"""What covers the belt: known things, and patches of anything else. All of it is in the motion's small picture."""

from collections import deque
from collections.abc import Sequence
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.compute import kernel, quantile

BARE, COVERED, KNOWN, OUTSIDE = range(4)
CELL = 4
LEAST_CONTRAST = 0.12  # as a share of the belt's brightness
THING_CONTRAST = 0.17
THINNEST = 0.2  # of a part's breadth
STARK_CONTRAST = 0.3
DARKEST = 24  # grey levels added to that brightness, so that noise on a black belt is no contrast
FIXED_AFTER = 16  # keyframes on a running belt, after which what still covers a place is a rail or the bench
BARE_WEIGHT = 4  # so many of them are undone by one in which it is bare
REMEMBERED = 40
SQUARE = np.ones((3, 3), np.uint8)
PROBES = np.array([0, *(0.2 * np.exp(2j * np.pi * np.arange(4) / 4)), *(0.4 * np.exp(2j * np.pi * np.arange(8) / 8))])


class Patch(NamedTuple):
    """In pixels of the image. An `open` one touches a rail or the image's side, as an arm does."""

    point: complex
    breadth: float
    reach: float
    open: bool


class Cover:
    """Belt is what has the commonest colour of the places where things move, allowing for uneven light."""

    def __init__(self, small: np.ndarray, step_px: int, breadth_px: float) -> None:
        self._step_px, self._breadth = step_px, breadth_px / step_px
        self._before, self._travel = small, 0j
        self._covered_for = np.full(small.shape[:2], FIXED_AFTER + BARE_WEIGHT, np.int8)
        y, x = np.ogrid[-1 : 1 : len(small[::CELL]) * 1j, -1 : 1 : small[:, ::CELL].shape[1] * 1j]
        self._central = (0.03 * np.exp(-4 * (x**2 + y**2))).astype(np.float32)
        self._core = np.ones((max(round(THINNEST * self._breadth), 3),) * 2, np.uint8)
        self._colour, self._is_sure = np.zeros(3, np.float32), False
        self.intruders = np.zeros(small.shape[:2], np.uint8)
        self._busy = np.zeros_like(self._central)
        self._past: deque[tuple[complex, np.ndarray]] = deque(maxlen=REMEMBERED)
        self._labels = np.zeros(small.shape[:2], np.uint8)

    def update(self, small: np.ndarray, travel: complex, outlines: Sequence[np.ndarray], axis: complex) -> list[Patch]:
        """`outlines` are those of the things that were matched. `axis` is along the belt, or 0."""
        known = self._drawn(outlines)
        gain = _median((small[::CELL, ::CELL, 1] + 1) / (self._before[::CELL, ::CELL, 1] + 1))
        changed = contrast(small, np.float32(gain) * self._before) > LEAST_CONTRAST
        ran = not self._past or abs(travel - self._past[-1][0]) > 0.02 * max(small.shape) * self._step_px
        if changed.mean() < 0.6:  # else the light has changed
            moving = cv2.blur(changed[::CELL, ::CELL].astype(np.float32), (5, 5))
            self._busy = np.maximum((1 - 0.02 * ran) * self._busy, np.minimum(4 * moving, 1))
        smooth = cv2.blur(small, (3, 3))  # without the belt's weave
        belt = self._belt(smooth, known, gain)
        unlike, least = contrast(small, belt), LEAST_CONTRAST
        if self._is_belt.any():
            least = max(least, 2.5 * _median(unlike[::CELL, ::CELL][self._is_belt]))
        broadly_unlike = contrast(smooth, belt)
        covered = (unlike > least) & ((unlike > 2 * least) | (broadly_unlike > least)) & (known == 0)
        if not self._past:
            self._covered_for *= covered
        elif ran:
            change = covered.view(np.int8) - BARE_WEIGHT * (~covered & (known == 0)).view(np.int8)
            self._covered_for = np.clip(self._covered_for + change, 0, 2 * FIXED_AFTER)
        fixed = self._covered_for >= FIXED_AFTER
        self._labels = known + covered
        self._before, self._travel = small, travel
        if ran:
            self._past.append((travel, self._labels))
        return self._patches(covered & (changed | ~fixed), fixed, np.maximum(broadly_unlike, unlike / 2), axis)

    def shown(self, points: np.ndarray, breadths: np.ndarray) -> np.ndarray:
        """The share of each place that no unknown thing covers."""
        return (self._probe(self._labels, points, breadths) != COVERED).mean(axis=1)

    def origin(self, point: complex, breadth: float) -> complex:
        """Where a thing that is first seen now was, when it last cannot have been under cover.

        That is where its place on the belt came into view, or was last seen bare, or was when the pictures began.
        """
        origin = point
        for travel, labels in reversed(self._past):
            if labels is self._labels:
                continue
            origin = point + travel - self._travel
            probes = self._probe(labels, np.array([origin]), np.array([breadth]))[0]
            if probes[0] == OUTSIDE or (probes == COVERED).mean() < 0.2:
                break
        return origin

    def _probe(self, labels: np.ndarray, points: np.ndarray, breadths: np.ndarray) -> np.ndarray:
        probes = (points[:, None] + breadths[:, None] * PROBES) / self._step_px
        x, y = np.floor(probes.real).astype(int), np.floor(probes.imag).astype(int)
        inside = (x >= 0) & (x < labels.shape[1]) & (y >= 0) & (y < labels.shape[0])
        return np.where(inside, labels[y * inside, x * inside], OUTSIDE)

    def _drawn(self, outlines: Sequence[np.ndarray]) -> np.ndarray:
        """With a rim for their shadows and their sides."""
        known, rim = np.zeros(self._before.shape[:2], np.uint8), 2 * round(1 + 0.06 * self._breadth) + 1
        for outline in outlines:
            corners = (16 * ((outline + 0.5) / self._step_px - 0.5)).astype(np.int32)
            cv2.fillConvexPoly(known, corners, KNOWN, shift=4)
        return cv2.dilate(known, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (rim, rim)))

    def _belt(self, small: np.ndarray, known: np.ndarray, gain: float) -> np.ndarray:
        """The colour that the bare belt would have at each pixel."""
        cells, free = np.ascontiguousarray(small[::CELL, ::CELL]), known[::CELL, ::CELL] == 0
        round_parts = (cv2.dilate(known[::CELL, ::CELL], SQUARE) > 0) & free
        colour = self._colour * np.float32(gain)
        alike = (contrast(cells, np.broadcast_to(colour, cells.shape).copy()) < LEAST_CONTRAST) & free
        if round_parts.any():
            self._is_sure = alike[round_parts].mean() > 0.25
        weights = (self._busy + self._central + 2 * round_parts) * free
        if self._is_sure and alike.mean() > 0.03:  # a wide arm may outnumber the belt
            weights *= alike
        colours = cells[::2, ::2].reshape(-1, 3)
        colour = self._colour = colours[::3][kinship(colours[::3], colours, weights[::2, ::2].ravel()).argmax()]
        belt = np.broadcast_to(colour, cells.shape).copy()
        for _ in range(3):
            self._is_belt = (contrast(cells, belt) < LEAST_CONTRAST) & free
            share = (self._is_belt + np.float32(1e-3))[..., None]
            both = np.concatenate([np.where(self._is_belt[..., None], cells, colour) * share, share], axis=2)
            both = cv2.blur(cv2.blur(both, (9, 9)), (7, 7))
            belt = both[..., :-1] / both[..., -1:]
        return cv2.resize(belt, small.shape[1::-1])

    def _patches(self, loose: np.ndarray, fixed: np.ndarray, unlike: np.ndarray, axis: complex) -> list[Patch]:
        """A second pass finds what stands out from a faint patch that is nothing, such as a splice or a shadow."""
        walls = cv2.dilate(cv2.morphologyEx(fixed.view(np.uint8), cv2.MORPH_OPEN, SQUARE), SQUARE)
        walls[[0, -1]] = walls[:, [0, -1]] = 1
        steps, patches = cv2.morphologyEx(unlike, cv2.MORPH_GRADIENT, SQUARE), []
        self.intruders = np.zeros_like(walls)
        for _ in range(2):
            rejected = np.zeros_like(walls)
            for contour in self._contours(loose, walls):
                x, y = contour[:, 0].T
                rim, touches = x + 1j * y, walls[y, x] > 0
                strength = quantile(unlike[y.min() : y.max() + 1, x.min() : x.max() + 1].flatten(), 0.88)
                is_faint = strength < THING_CONTRAST * (1 + touches.any())
                is_soft = _median(steps[y, x]) < min(0.35 * strength, 0.15)
                if not is_faint and _reaches_in(rim, touches, axis, self._breadth):
                    cv2.drawContours(self.intruders, [contour], 0, 1, cv2.FILLED)
                if (
                    is_faint
                    or is_soft
                    or _is_cut(rim, touches, axis)
                    or _is_seam(rim, loose, walls, self._labels, axis)
                ):
                    cv2.drawContours(rejected, [contour], 0, 1, cv2.FILLED)
                else:
                    patches.append(self._measured(contour, bool(touches.any())))
            loose = loose & (rejected > 0) & (unlike > STARK_CONTRAST)
            if not loose.any():
                break
        return patches

    def _contours(self, loose: np.ndarray, walls: np.ndarray) -> list[np.ndarray]:
        """Of what is thick enough somewhere, without the thin lines that join it to other things."""
        solid = cv2.morphologyEx(
            cv2.morphologyEx(loose.view(np.uint8), cv2.MORPH_CLOSE, SQUARE), cv2.MORPH_OPEN, SQUARE
        )
        core = cv2.erode(solid & (1 - walls), self._core, borderValue=0)
        solid = cv2.morphologyEx(solid & cv2.dilate(core, self._core, iterations=2), cv2.MORPH_CLOSE, SQUARE)
        contours = cv2.findContours(solid, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_NONE)[0]
        return [contour for contour in contours if cv2.contourArea(contour) >= max(9, (THINNEST * self._breadth) ** 2)]

    def _measured(self, contour: np.ndarray, is_open: bool) -> Patch:
        moments = cv2.moments(cv2.convexHull(contour))
        middle = complex(moments["m10"], moments["m01"]) / moments["m00"]
        breadth, reach = np.sqrt(moments["m00"]) + 1, np.abs(contour[:, 0] @ (1, 1j) - middle).max()
        point = (middle + 0.5 + 0.5j) * self._step_px - 0.5 - 0.5j
        return Patch(point, breadth * self._step_px, reach * self._step_px, is_open)


def _median(values: np.ndarray) -> float:
    return quantile(values.flatten(), 0.5)


@kernel
def _is_cut(rim: np.ndarray, touches: np.ndarray, axis: complex) -> bool:
    """Whether a patch is not yet wholly in view, or reaches right across the belt."""
    if not touches.any():
        return False
    shares = np.empty(4)  # of its points at the front, one side, the back and the other side, those that touch
    for quarter in range(4):
        out = (rim * axis.conjugate() * 1j**quarter).real
        shares[quarter] = touches[out >= out.max() - 1].mean()
    return axis == 0 or max(shares[0], shares[2]) > 0.7 or min(shares[1], shares[3]) > 0.3


@kernel
def _reaches_in(rim: np.ndarray, touches: np.ndarray, axis: complex, width: float) -> bool:
    """Whether a patch meets a side of the belt over at least this width, as an arm does."""
    turned = rim * axis.conjugate()
    for sign in (1, -1):
        side = sign * turned.imag
        along = turned.real[touches & (side > side.max() - 4)]
        if axis != 0 and len(along) > width and along.max() - along.min() > width:
            return True
    return False


@kernel
def _is_seam(rim: np.ndarray, loose: np.ndarray, walls: np.ndarray, labels: np.ndarray, axis: complex) -> bool:
    """Whether two lines through a patch, square to the belt, meet hardly any bare belt from one side to the other."""
    middle, along = rim.mean(), (rim * axis.conjugate()).real
    inside = bare = 0
    for share in (-0.2, 0.2):
        for way in (-1j * axis, 1j * axis):
            point = middle + share * (along.max() - along.min()) * axis + 0.5 + 0.5j
            while axis != 0 and 0 <= point.real < loose.shape[1] and 0 <= point.imag < loose.shape[0]:
                y, x = int(point.imag), int(point.real)
                if walls[y, x]:
                    break
                inside, bare = inside + loose[y, x], bare + (labels[y, x] == BARE)
                point += way
    return bare < 0.35 * inside and inside > 3 * (along.max() - along.min())


@kernel
def contrast(picture: np.ndarray, ground: np.ndarray) -> np.ndarray:
    """max over channels |picture - ground| / (mean over channels of ground + DARKEST)"""
    height, width, channels = picture.shape
    result = np.empty((height, width), np.float32)
    for y in range(height):
        for x in range(width):
            largest = total = np.float32(0)
            for channel in range(channels):
                largest = max(largest, abs(picture[y, x, channel] - ground[y, x, channel]))
                total += ground[y, x, channel]
            result[y, x] = largest * channels / (total + DARKEST * channels)
    return result


@kernel
def kinship(offered: np.ndarray, colours: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each offered colour, sum of weight max(1 - (contrast with it / LEAST_CONTRAST)^2, 0) over the colours."""
    result = np.zeros(len(offered))
    for n in range(len(offered)):
        blue, green, red = offered[n, 0], offered[n, 1], offered[n, 2]
        room = LEAST_CONTRAST * ((blue + green + red) / 3 + DARKEST)
        for k in range(len(colours)):
            apart = max(abs(colours[k, 0] - blue), abs(colours[k, 1] - green), abs(colours[k, 2] - red))
            result[n] += weights[k] * max(1 - (apart / room) ** 2, 0)
    return result
