"""Small patches on a part's edges. Each is compared by itself, so that light and cover matter only where they are."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core import floats as v
from stemline.core.compute import kernel
from stemline.core.floats import LANES
from stemline.line.pyramid import Pyramid, level_for, read

FAINTEST_SHARE = 0.12  # of the part's strong edges
ABOVE_BACKGROUND = 2.5
BOX_ALONE_SHARE = 0.9  # a box that takes more of its picture has no surroundings to speak of
FAINTEST_GREYS = 1.0  # a step between samples


# What follows a block's patches in `Probes.blocks`.
FACTS = 7
X, Y, WEIGHT, CONTRAST, XX, XY, YY = range(FACTS)


@dataclass(frozen=True, eq=False)
class Probes:
    """Square grids of samples `pitch_px` apart, with their `centres` at x + i y from the part's.

    `looks` is (N, 3, samples): the patch at zero mean and unit length, and how that changes with x and with y.
    `contrast` is the length that the patch had. The weights sum to 1.
    """

    centres: np.ndarray
    normals: np.ndarray
    weights: np.ndarray
    contrast: np.ndarray
    looks: np.ndarray
    pitch_px: float

    @cached_property
    def points(self) -> np.ndarray:
        """x and y of every sample, in the order of `blocks`."""
        spots = _in_lanes(_grids(self.centres, math.isqrt(self.looks.shape[2]), self.pitch_px)).ravel()
        return np.array([spots.real, spots.imag], np.float32)

    @cached_property
    def blocks(self) -> np.ndarray:
        """(blocks, rows, 16), with a probe in each lane: its looks sample by sample, and then its FACTS."""
        by_x, by_y = self.looks[:, 1], self.looks[:, 2]
        stiffness = np.vecdot(by_x, by_x), np.vecdot(by_x, by_y), np.vecdot(by_y, by_y)
        looks = self.looks.transpose(0, 2, 1).reshape(len(self.looks), 3 * self.looks.shape[2])
        table = _in_lanes(
            np.column_stack([looks, self.centres.real, self.centres.imag, self.weights, self.contrast, *stiffness])
        )
        blocks = v.zeros(*table.shape)
        blocks[:] = table
        return blocks

    def with_flats(self, centres: np.ndarray) -> "Probes":
        """With more probes that match nothing, and whose strength is measured against a typical edge."""
        normals, weights, looks = (
            np.concatenate([own, np.zeros((len(centres), *own.shape[1:]), own.dtype)])
            for own in (self.normals, self.weights, self.looks)
        )
        contrast = np.append(self.contrast, np.full(len(centres), self.weights @ self.contrast))
        return Probes(np.append(self.centres, centres), normals, weights, contrast, looks, self.pitch_px)


def _grids(centres: np.ndarray, side: int, pitch_px: float) -> np.ndarray:
    line = (np.arange(side) - (side - 1) / 2) * pitch_px
    return centres[:, None] + (line + 1j * line[:, None]).ravel()


def _in_lanes(rows: np.ndarray) -> np.ndarray:
    return np.pad(rows, ((0, -len(rows) % LANES), (0, 0))).reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1)


class Edges(NamedTuple):
    """The pixels of one pyramid level that lie on a part's edges, the strongest first."""

    image: np.ndarray
    pitch_px: float
    rows: np.ndarray
    columns: np.ndarray
    normals: np.ndarray
    trusted: np.ndarray

    @staticmethod
    def find(picture: Pyramid, trust: np.ndarray, pitch_px: float) -> "Edges":
        """`trust` is 0 off the part, and up to 255 where its edges are most reliable."""
        level = level_for(pitch_px)
        image, shrink, step = picture[level], 2**level, pitch_px / 2**level
        smooth = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.6 * step)
        slope_x, slope_y = (cv2.Sobel(smooth, -1, dx, 1 - dx, scale=step / 8) for dx in (1, 0))
        strength, trusted = cv2.magnitude(slope_x, slope_y), trust[::shrink, ::shrink] / np.float32(255)
        clear = (trusted > 0) & (strength > _faintest(strength, trusted > 0))
        rows, columns = np.nonzero(clear & _ridges(strength, slope_x, slope_y))
        kept = _on_the_part(rows, columns, smooth, strength, trusted > 0)
        rows, columns = rows[kept], columns[kept]
        order = np.argsort(-strength[rows, columns] * trusted[rows, columns], kind="stable")
        at = rows[order], columns[order]
        return Edges(image, pitch_px, *at, (slope_x[at] + 1j * slope_y[at]) / strength[at], trusted[at])

    @property
    def shrink(self) -> int:
        return int(2 ** level_for(self.pitch_px))

    @property
    def places(self) -> np.ndarray:
        return (self.columns + 1j * self.rows) * self.shrink

    def probes(self, centre: complex, side: int, spacing: float, most: int) -> Probes:
        """Up to `most` probes of `side` samples squared, at least `spacing` samples apart."""
        (height, width), step = self.image.shape, self.pitch_px / self.shrink
        # A patch must lie within the picture, and clear of the blur that its unknown surroundings would add.
        room = np.minimum.reduce([self.rows, self.columns, height - 1 - self.rows, width - 1 - self.columns])
        usable, radius = (
            np.flatnonzero(room >= (side - 1) / 2 * step + (0.9 if self.shrink > 1 else 0.5)),
            spacing * step,
        )
        while len(kept := usable[_spread_out(self.rows[usable], self.columns[usable], (height, width), radius)]) > most:
            radius *= max(np.sqrt(len(kept) / most), 1.1)
        centres = self.places[kept] - centre
        return _read(
            self.image, self.shrink, centre, centres, self.normals[kept], self.trusted[kept], self.pitch_px, side
        )


def _faintest(strength: np.ndarray, on_part: np.ndarray) -> float:
    """Weaker edges are taken for noise, or for the grain of what the part lies on."""
    if not on_part.any():
        return np.inf
    middling, strong = np.percentile(strength[on_part], [50, 97])
    rim = cv2.morphologyEx(on_part.astype(np.uint8), cv2.MORPH_ERODE, np.ones((3, 3)), borderValue=0) == 0
    background = min(np.median(strength[rim]), middling)
    return max(FAINTEST_SHARE * strong, min(ABOVE_BACKGROUND * background, 0.45 * strong), FAINTEST_GREYS)


def _on_the_part(
    rows: np.ndarray, columns: np.ndarray, smooth: np.ndarray, strength: np.ndarray, in_box: np.ndarray
) -> np.ndarray:
    """Which edges are strong, or lie amid strong ones. The rest are shadows, and marks like those round the box."""
    if not len(rows) or in_box.mean() > BOX_ALONE_SHARE:
        return np.ones(len(rows), bool)
    own, outside = strength[rows, columns], ~in_box
    strong, marks = np.percentile(own, 90), np.percentile(strength[outside], 99)
    is_strong = own >= np.clip(1.2 * marks, 0.3 * strong, 0.7 * strong)
    hull = cv2.convexHull(np.column_stack([columns, rows])[is_strong].astype(np.int32))
    is_amid = cv2.fillConvexPoly(np.zeros(strength.shape, np.uint8), hull, 1)[rows, columns] > 0
    is_seen_through = (own < min(1.5 * marks, 0.35 * strong)) & (
        np.abs(smooth[rows, columns] - np.median(smooth[outside])) < 0.7 * strong
    )
    return is_strong | (is_amid & ~is_seen_through)


def surroundings(in_box: np.ndarray) -> np.ndarray:
    """What lies outside the box or, where that is next to nothing, the picture's rim."""
    rim = np.pad(np.zeros(np.maximum(np.subtract(in_box.shape, 2), 0), bool), 1, constant_values=True)
    return ~in_box if in_box.mean() <= BOX_ALONE_SHARE else rim[: in_box.shape[0], : in_box.shape[1]]


def _ridges(strength: np.ndarray, slope_x: np.ndarray, slope_y: np.ndarray) -> np.ndarray:
    """Where an edge is no weaker than on either side of it."""
    padded = np.pad(strength, 1, "edge")
    level = (strength >= padded[1:-1, :-2]) & (strength >= padded[1:-1, 2:])
    upright = (strength >= padded[:-2, 1:-1]) & (strength >= padded[2:, 1:-1])
    return np.where(np.abs(slope_x) > np.abs(slope_y), level, upright)


@kernel
def _spread_out(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], radius: float) -> np.ndarray:
    """The indices of the points that have no kept point before them within `radius`."""
    taken, kept, reach = np.zeros(shape, np.bool_), np.zeros(len(rows), np.bool_), int(radius)
    for i in range(len(rows)):
        if not taken[rows[i], columns[i]]:
            kept[i] = True
            for row in range(max(rows[i] - reach, 0), min(rows[i] + reach + 1, shape[0])):
                for column in range(max(columns[i] - reach, 0), min(columns[i] + reach + 1, shape[1])):
                    if (row - rows[i]) ** 2 + (column - columns[i]) ** 2 < radius**2:
                        taken[row, column] = True
    return np.flatnonzero(kept)


def _read(
    image: np.ndarray,
    shrink: int,
    centre: complex,
    centres: np.ndarray,
    normals: np.ndarray,
    trusted: np.ndarray,
    pitch_px: float,
    side: int,
) -> Probes:
    spots = centre + _grids(centres, side, pitch_px)

    def patches(shift: complex) -> np.ndarray:
        found = read(image, spots / shrink + shift)
        return found - found.mean(axis=1, keepdims=True)

    look = patches(0j)
    contrast = np.maximum(np.linalg.norm(look, axis=1), 1e-3)
    look /= contrast[:, None]
    changes = [(patches(way) - patches(-way)) / (1.5 * shrink * contrast[:, None]) for way in (0.75 + 0j, 0.75j)]
    by_x, by_y = (change - look * np.vecdot(change, look)[:, None] for change in changes)
    # Strong edges count for more, but a glint must not outvote the outline.
    weights = trusted * np.minimum(contrast, np.percentile(contrast, 70) if len(contrast) else 0)
    weights = (weights / max(weights.sum(), 1e-9)).astype(np.float32)
    looks = np.stack([look, by_x, by_y], axis=1)
    return Probes(centres, normals, weights, contrast, looks, pitch_px)
