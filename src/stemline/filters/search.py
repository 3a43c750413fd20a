"""Looking for a lost object all over the frame, coarsely and at any angle, by how it last looked."""

import math
from collections.abc import Iterator
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core import floats as v
from stemline.core.boxes import Box
from stemline.core.compute import kernel
from stemline.core.floats import LANES
from stemline.core.frame import size_of
from stemline.filters.colours import describe
from stemline.filters.features import CELL_PX, patch_side
from stemline.filters.patches import Cutter, Place
from stemline.filters.peaks import highest

OBJECT_CELLS = 6.0
LARGER = 1.4
# (angle, scale) of each pattern. A turned or scaled one has to match a little better than the first.
POSES = [(turn * math.tau / 12, 1.0) for turn in range(12)] + [(0.0, 1 / LARGER), (0.0, LARGER)]
TURNED_SHARE, SCALED_SHARE = 0.95, 0.75
PATTERN_SIDES = 1.2
BLUR_CELLS = 0.6
LEAST_SCORE = 0.4  # where the object in its snapshot scores 1
TILE_CELLS = 128
SNAPSHOT_SIDE_PX, SNAPSHOT_MOST_PX = 24, 512
# A large snapshot is renewed less often, so that their cost a frame does not grow with the image.
FRAMES_A_SNAPSHOT, SNAPSHOT_PX_A_FRAME = 10, 5000
_ABREAST = 4  # places that are scored at once


class Snapshot(NamedTuple):
    """A small copy of a frame's `region`, which is all of it or as much as fits round the object at `place`."""

    image: np.ndarray
    region: Place
    place: Place

    @staticmethod
    def take(cutter: Cutter, image: np.ndarray, place: Place) -> "Snapshot":
        (width, height), step = size_of(image), place.side / SNAPSHOT_SIDE_PX
        size = min(math.ceil(width / step), SNAPSHOT_MOST_PX), min(math.ceil(height / step), SNAPSHOT_MOST_PX)
        across, down = size[0] * step, size[1] * step
        x, y = max(min(place.x, width - across / 2), across / 2), max(min(place.y, height - down / 2), down / 2)
        region = Place(x, y, across, down)
        return Snapshot(cutter.cut(image, region, size, size), region, place)

    @property
    def lasts_frames(self) -> float:
        return max(FRAMES_A_SNAPSHOT, math.prod(size_of(self.image)) / SNAPSHOT_PX_A_FRAME)

    @property
    def own(self) -> Place:
        """The object's place in the copy."""
        (across, down), (width, height) = self.region.way_to(self.place), size_of(self.image)
        x, y, shrink = (across + 0.5) * width, (down + 0.5) * height, width / self.region.width
        return Place(x, y, self.place.width * shrink, self.place.height * shrink, self.place.angle)


class Candidate(NamedTuple):
    score: float
    place: Place


class Scan(NamedTuple):
    """The score of every cell of a `region`, in its best pose, for an object like the one at `own`."""

    scores: np.ndarray
    poses: np.ndarray
    region: Place
    own: Place

    def candidates(self) -> Iterator[Candidate]:
        """The best first."""
        scores, (rows, columns), cell_px = self.scores, self.scores.shape, self.own.side / OBJECT_CELLS
        tops = np.argwhere((scores >= LEAST_SCORE) & (scores == cv2.dilate(scores, np.ones((5, 5), np.uint8))))
        for row, column in tops[np.argsort(-scores[*tops.T], kind="stable")].tolist():
            across, down, score = highest(scores, float(column), float(row), 0.5)
            x, y, *_ = self.region.shifted(complex(across - (columns - 1) / 2, down - (rows - 1) / 2) * cell_px)
            angle, scale = POSES[self.poses[:, row, column].argmax()]
            yield Candidate(score, Place(x, y, self.own.width * scale, self.own.height * scale, self.own.angle + angle))

    def score_at(self, place: Place) -> float:
        (rows, columns), step = self.scores.shape, self.region.step_to(place) * OBJECT_CELLS / self.own.side
        return highest(self.scores, step.real + (columns - 1) / 2, step.imag + (rows - 1) / 2, 1.0)[2]


class Search:
    def __init__(self, cutter: Cutter, histograms: np.ndarray, snapshot: Snapshot, size: tuple[int, int]) -> None:
        self._cutter, self._histograms, self._snapshot = cutter, histograms, snapshot
        diagonal_sides = math.hypot(snapshot.place.width, snapshot.place.height) / snapshot.place.side
        self._reach = math.ceil(LARGER * diagonal_sides * OBJECT_CELLS / 2)
        patterns = [self._pattern(*pose) for pose in POSES]
        self._starts = np.cumsum([0] + [len(offsets) for offsets, _ in patterns])
        offsets, self._weights = (np.concatenate(parts) for parts in zip(*patterns, strict=True))
        self._offsets = np.ascontiguousarray(offsets)
        tiles = _tiles(size, TILE_CELLS / OBJECT_CELLS * snapshot.place.side, diagonal_sides * snapshot.place.side)
        self.tiles = sorted(tiles, key=snapshot.place.sides_from)

    def scan(self, image: np.ndarray, region: Place) -> Scan:
        return self._scan(self._describe(image, region, self._snapshot.place.side / OBJECT_CELLS), region)

    def scan_snapshot(self) -> Scan:
        image, region, _ = self._snapshot
        whole = Place.of(Box(0, 0, *size_of(image)))
        return self._scan(self._describe(image, whole, SNAPSHOT_SIDE_PX / OBJECT_CELLS), region)

    def _scan(self, cells: np.ndarray, region: Place) -> Scan:
        poses = score_patterns(cells, self._reach, self._offsets, self._weights, self._starts)
        return Scan(poses.max(axis=0), poses, region, self._snapshot.place)

    def _pattern(self, angle: float, scale: float) -> tuple[np.ndarray, np.ndarray]:
        """The rows and columns of the cells that the object covers in that pose, and weights that score it 1."""
        own, count, cell_px = self._snapshot.own, 2 * self._reach + 1, SNAPSHOT_SIDE_PX / OBJECT_CELLS / scale
        window = Place(own.x, own.y, count * cell_px, count * cell_px, -angle)
        cells = self._describe(self._snapshot.image, window, cell_px)
        apart = (np.arange(count) - self._reach) * cell_px
        unturned = (apart + 1j * apart[:, None]) * np.exp(-1j * (own.angle + angle))
        sides_out = ((unturned.real / own.width) ** 4 + (unturned.imag / own.height) ** 4) ** 0.25
        covered = sides_out < PATTERN_SIDES / 2
        taper = np.minimum(PATTERN_SIDES / 2 - sides_out[covered], 0.2)
        # Blurred, so that an object that lies between the cells scores nearly as well.
        smooth = cv2.GaussianBlur(cells, (3, 3), BLUR_CELLS)[covered]
        weights = (smooth - np.average(smooth, 0, taper)) * taper[:, None]
        share = 1 if (angle, scale) == POSES[0] else TURNED_SHARE if scale == 1 else SCALED_SHARE
        return np.argwhere(covered), (weights * share / max(np.vdot(weights, cells[covered]), 1e-3)).astype(np.float32)

    def _describe(self, image: np.ndarray, region: Place, cell_px: float) -> np.ndarray:
        """Orientations and colours. A gradient's sign is left out, as shading turns it round when a part is turned."""
        columns, rows = max(round(region.width / cell_px), 1), max(round(region.height / cell_px), 1)
        cell, cells = region._replace(width=cell_px, height=cell_px), v.zeros(2, rows, columns, LANES)
        patch = self._cutter.cut(image, cell, (CELL_PX, CELL_PX), (patch_side(columns), patch_side(rows)))
        describe(patch, self._histograms, cells)
        return cells[1]


def _tiles(size: tuple[int, int], side_px: float, overlap_px: float) -> Iterator[Place]:
    """Regions that cover an image, and overlap so that one of them holds all of the object."""
    columns, rows = (max(math.ceil((side - overlap_px) / (side_px - overlap_px)), 1) for side in size)
    across, down = (size[0] - overlap_px) / columns, (size[1] - overlap_px) / rows
    for row in range(rows):
        for column in range(columns):
            yield Place.of(Box(column * across, row * down, across + overlap_px, down + overlap_px))


@kernel
def score_patterns(
    cells: np.ndarray, reach: int, offsets: np.ndarray, weights: np.ndarray, starts: np.ndarray
) -> np.ndarray:
    """scores[k, p] = sum_i weights[i] . cells[p + offsets[i] - reach], for i from starts[k] up to starts[k + 1]."""
    rows, columns, _ = cells.shape
    stride = (columns + 2 * reach + _ABREAST) * LANES
    padded = v.aligned((rows + 2 * reach) * stride)
    for row in range(rows):
        for column in range(columns):
            at = (row + reach) * stride + (column + reach) * LANES
            v.store(v.load(cells, (row * columns + column) * LANES), padded, at)
    scores = np.empty((len(starts) - 1, rows, columns + _ABREAST), np.float32)
    for row in range(rows):
        for column in range(0, columns, _ABREAST):
            for k in range(len(starts) - 1):
                a = b = c = d = v.filled(0)
                for i in range(starts[k], starts[k + 1]):
                    at = (row + offsets[i, 0]) * stride + (column + offsets[i, 1]) * LANES
                    weight = v.load(weights, i * LANES)
                    a, b = a + weight * v.load(padded, at), b + weight * v.load(padded, at + LANES)
                    c, d = c + weight * v.load(padded, at + 2 * LANES), d + weight * v.load(padded, at + 3 * LANES)
                scores[k, row, column], scores[k, row, column + 1] = v.total(a), v.total(b)
                scores[k, row, column + 2], scores[k, row, column + 3] = v.total(c), v.total(d)
    return scores[:, :, :columns]
