"""Small patches on a part's edges. Each is compared by itself, so that light and cover matter only where they are."""

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stemline.core import floats as v
from stemline.core.compute import kernel
from stemline.core.floats import LANES
from stemline.line.rigid.edges import Edges
from stemline.line.rigid.pyramid import read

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

    @cached_property
    def central_weights(self) -> np.ndarray:
        """Lower toward the rim, where a loose box takes in a part's neighbours."""
        offsets = self.centres - self.weights @ self.centres
        points = np.column_stack([offsets.real, offsets.imag])
        spread = (self.weights * points.T) @ points + self.pitch_px**2 * np.eye(2)
        return self.weights / (1 + np.vecdot(points, np.linalg.solve(spread, points.T).T) ** 2)

    def with_flats(self, centres: np.ndarray, flat_contrast: float) -> "Probes":
        """With more probes that match nothing, and whose strength is measured against `flat_contrast`."""
        normals, weights, looks = (
            np.concatenate([own, np.zeros((len(centres), *own.shape[1:]), own.dtype)])
            for own in (self.normals, self.weights, self.looks)
        )
        contrast = np.append(self.contrast, np.full(len(centres), flat_contrast))
        return Probes(np.append(self.centres, centres), normals, weights, contrast, looks, self.pitch_px)


def _grids(centres: np.ndarray, side: int, pitch_px: float) -> np.ndarray:
    line = (np.arange(side) - (side - 1) / 2) * pitch_px
    return centres[:, None] + (line + 1j * line[:, None]).ravel()


def _in_lanes(rows: np.ndarray) -> np.ndarray:
    return np.pad(rows, ((0, -len(rows) % LANES), (0, 0))).reshape(-1, LANES, rows.shape[1]).transpose(0, 2, 1)


def place_probes(edges: Edges, centre: complex, side: int, spacing: float, most: int) -> Probes:
    """Up to `most` probes of `side` samples squared, at least `spacing` samples apart, on the strongest edges."""
    (height, width), step, rows, columns = edges.image.shape, edges.pitch_px / edges.shrink, edges.rows, edges.columns
    # A patch must lie within the picture, and clear of the blur that its unknown surroundings would add.
    room = np.minimum.reduce([rows, columns, height - 1 - rows, width - 1 - columns])
    usable, radius = np.flatnonzero(room >= (side - 1) / 2 * step + (0.9 if edges.shrink > 1 else 0.5)), spacing * step
    while len(kept := usable[_spread_out(rows[usable], columns[usable], (height, width), radius)]) > most:
        radius *= max(np.sqrt(len(kept) / most), 1.1)
    looks, contrast = _looks(edges.image, _grids(edges.places[kept], side, edges.pitch_px) / edges.shrink)
    looks[:, 1:] /= edges.shrink
    # Strong edges count for more, but a glint must not outvote the outline.
    weights = edges.trusted[kept] * np.minimum(contrast, np.percentile(contrast, 70) if len(kept) else 0)
    weights = (weights / max(weights.sum(), 1e-9)).astype(np.float32)
    return Probes(edges.places[kept] - centre, edges.normals[kept], weights, contrast, looks, edges.pitch_px)


@kernel
def _spread_out(rows: np.ndarray, columns: np.ndarray, shape: tuple[int, int], radius: float) -> np.ndarray:
    """Which points have no kept point before them within `radius`."""
    taken, kept, reach = np.zeros(shape, np.bool_), np.zeros(len(rows), np.bool_), int(radius)
    for i in range(len(rows)):
        if not taken[rows[i], columns[i]]:
            kept[i] = True
            for row in range(max(rows[i] - reach, 0), min(rows[i] + reach + 1, shape[0])):
                for column in range(max(columns[i] - reach, 0), min(columns[i] + reach + 1, shape[1])):
                    if (row - rows[i]) ** 2 + (column - columns[i]) ** 2 < radius**2:
                        taken[row, column] = True
    return kept


def _looks(image: np.ndarray, grids: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    def patches(shift: complex) -> np.ndarray:
        found = read(image, grids + shift)
        return found - found.mean(axis=1, keepdims=True)

    look = patches(0j)
    contrast = np.maximum(np.linalg.norm(look, axis=1), 1e-3)
    look /= contrast[:, None]
    changes = [(patches(way) - patches(-way)) / (1.5 * contrast[:, None]) for way in (0.75, 0.75j)]
    return np.stack([look, *(change - look * np.vecdot(change, look)[:, None] for change in changes)], axis=1), contrast
