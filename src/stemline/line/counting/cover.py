"""What covers the belt: known things, and patches of anything else. All of it is in the motion's small picture."""

from collections import deque
from collections.abc import Sequence

import cv2
import numpy as np

from stemline.core.compute import kernel, quantile
from stemline.line.counting.patches import SQUARE, Patch, Patches

BARE, COVERED, KNOWN, OUTSIDE = range(4)
CELL = 4
LEAST_CONTRAST = 0.12  # as a share of the belt's brightness
DARKEST = 24  # grey levels added to that brightness, so that noise on a black belt is no contrast
FIXED_AFTER = 16  # keyframes on a running belt, after which what still covers a place is a rail or the bench
BARE_WEIGHT = 4  # so many of them are undone by one in which it is bare
REMEMBERED = 48  # keyframes
RAN_VIEWS = 0.04
MOST_OFFERED = 640  # colours, of which one is taken for the belt's
PROBES = np.concatenate(
    [0.16 * ring * np.exp(2j * np.pi * np.linspace(0, 1, 5 * ring + 1, False)) for ring in range(4)]
)


class Cover:
    """Belt is what has the commonest colour of the places where things move, allowing for uneven light."""

    def __init__(self, small: np.ndarray, step_px: int, breadth_px: float) -> None:
        self._step_px, self._breadth = step_px, breadth_px / step_px
        self._before, self._travel = small, 0j
        self._covered_for = np.full(small.shape[:2], FIXED_AFTER + BARE_WEIGHT, np.int8)
        y, x = np.ogrid[-1 : 1 : len(small[::CELL]) * 1j, -1 : 1 : small[:, ::CELL].shape[1] * 1j]
        self._central = (0.03 * np.exp(-4 * (x**2 + y**2))).astype(np.float32)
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
        ran = not self._past or abs(travel - self._past[-1][0]) > RAN_VIEWS * max(small.shape) * self._step_px
        if changed.mean() < 0.6:  # else the light has changed
            moving = cv2.blur(changed[::CELL, ::CELL].astype(np.float32), (5, 5))
            self._busy = np.maximum((1 - 0.02 * ran) * self._busy, np.minimum(4 * moving, 1))
        smooth = cv2.blur(small, (3, 3))  # without the belt's weave
        belt, is_belt = self._belt(smooth, known, gain)
        unlike, least = contrast(small, belt), LEAST_CONTRAST
        if is_belt.any():
            least = max(least, 2.5 * _median(unlike[::CELL, ::CELL][is_belt]))
        broadly_unlike = contrast(smooth, belt)
        covered = (unlike > least) & ((unlike > 2 * least) | (broadly_unlike > least)) & (known == 0)
        if not self._past:
            self._covered_for *= covered
        elif ran:
            change = covered.view(np.int8) - BARE_WEIGHT * (~covered & (known == 0)).view(np.int8)
            self._covered_for = np.clip(self._covered_for + change, 0, 2 * FIXED_AFTER)
        fixed = self._covered_for >= FIXED_AFTER
        self._labels = known + covered
        moved = changed | (abs(travel - self._travel) < 3 * self._step_px)
        self._before, self._travel = small, travel
        if ran:
            self._past.append((travel, self._labels))
        patches = Patches(np.maximum(broadly_unlike, unlike / 2), fixed, self._labels == BARE, self._breadth, axis)
        self.intruders = patches.intruders
        return patches.among(covered & (changed | ~fixed), moved, self._step_px)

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
            if probes[0] == OUTSIDE or (probes == COVERED).mean() < 0.1:  # a part of the belt's colour shows little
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

    def _belt(self, small: np.ndarray, known: np.ndarray, gain: float) -> tuple[np.ndarray, np.ndarray]:
        """The colour that the bare belt would have at each pixel, and the cells that have it."""
        cells, free = np.ascontiguousarray(small[::CELL, ::CELL]), known[::CELL, ::CELL] == 0
        round_parts = (cv2.dilate(known[::CELL, ::CELL], SQUARE) > 0) & free
        colour = self._colour * np.float32(gain)
        alike = (contrast(cells, np.broadcast_to(colour, cells.shape).copy()) < LEAST_CONTRAST) & free
        if round_parts.any():
            self._is_sure = alike[round_parts].mean() > 0.25
        weights = (self._busy + self._central + 2 * round_parts) * free
        if self._is_sure and alike.mean() > 0.03:  # a wide arm may outnumber the belt
            weights *= alike
        colours = cells[::2, ::2].copy().reshape(-1, 3)
        offered = colours[:: max(len(colours) // MOST_OFFERED, 3)].copy()
        colour = self._colour = offered[kinship(offered, colours, weights[::2, ::2].ravel()).argmax()]
        belt = np.broadcast_to(colour, cells.shape).copy()
        for _ in range(3):
            is_belt = (contrast(cells, belt) < LEAST_CONTRAST) & free
            share = (is_belt + np.float32(1e-3))[..., None]
            both = np.concatenate([np.where(is_belt[..., None], cells, colour) * share, share], axis=2)
            both = cv2.blur(cv2.blur(both, (9, 9)), (7, 7))
            belt = both[..., :-1] / both[..., -1:]
        return cv2.resize(belt, small.shape[1::-1]), is_belt


def _median(values: np.ndarray) -> float:
    return quantile(values.flatten(), 0.5)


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
