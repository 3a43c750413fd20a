"""Finding the things of a family: a coarse filter proposes poses everywhere, and a fine one settles and scores each."""

import math
from collections.abc import Iterator
from functools import lru_cache, partial
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core import floats as v
from stemline.core.compute import kernel
from stemline.core.cores import share
from stemline.core.floats import LANES
from stemline.core.frame import as_bgr, size_of
from stemline.filters.features import CELL_PX, gradient_cells, patch_side
from stemline.filters.patches import Cutter, Place
from stemline.filters.peaks import highest, vertex
from stemline.filters.search import score_patterns

FLOOR = 1e4  # energy of a group of cells under which gradients count as noise
COARSER = 1.5
TIP_STEP_CELLS = 2.0  # between one angle and the next, at the coarse filter's corner
SCALE_STEP_SHARE = 0.8  # the step between scales, beside that between angles
MOST_STEPS = 3
PROPOSED_SHARE, KEPT_SHARE = 0.6, 0.7  # of the least score: what a proposal needs, and then its first fine score
LEAST_PROPOSED = 0.2  # lower summits are everywhere
LEAST_INSIDE = 0.72
MOST_OVERLAP = 0.35
TILE_CELLS = 256  # bounds the memory that a large image takes


def describe(patch: np.ndarray) -> np.ndarray:
    """(rows, columns, 16): the normalised histograms of gradient directions in a patch whose sides are `patch_side`."""
    rows, columns = ((side - 2) // CELL_PX - 1 for side in patch.shape[:2])
    cells = np.empty((2, rows, columns, LANES), np.float32)
    gradient_cells(as_bgr(patch), FLOOR, cells)
    return cells[0]


def resized(image: np.ndarray, zoom: float) -> np.ndarray:
    """Point p goes to zoom p exactly, where pixel i covers i to i + 1."""
    if zoom == 1:
        return image
    return cv2.resize(image, None, fx=zoom, fy=zoom, interpolation=cv2.INTER_AREA if zoom < 1 else cv2.INTER_LINEAR)


@kernel
def correlate(cells: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """scores[p] = sum_q weights[q] . cells[p + q], wherever the weights lie wholly within the cells."""
    rows, columns, _ = weights.shape
    scores = np.empty((cells.shape[0] - rows + 1, cells.shape[1] - columns + 1), np.float32)
    for top in range(scores.shape[0]):
        for left in range(scores.shape[1]):
            total = v.filled(0)
            for row in range(rows):
                at, along = ((top + row) * cells.shape[1] + left) * LANES, v.filled(0)
                for column in range(columns):
                    along += v.load(weights, (row * columns + column) * LANES) * v.load(cells, at + column * LANES)
                total += along
            scores[top, left] = v.total(total)
    return scores


def turned(weights: np.ndarray, angle: float) -> tuple[np.ndarray, np.ndarray]:
    """The cells, counted from the middle one, and the weights of a filter that is turned clockwise by `angle`."""
    from scipy import ndimage  # slow to load, and no rigid part needs it

    rows, columns, _ = weights.shape
    span = np.arange(-max(rows, columns), max(rows, columns) + 1)
    source = (span + 1j * span[:, None]) * np.exp(-1j * angle) + complex(columns - 1, rows - 1) / 2
    inside = (abs(source.real - (columns - 1) / 2) < columns / 2) & (abs(source.imag - (rows - 1) / 2) < rows / 2)
    at = source.imag[inside, None], source.real[inside, None], np.arange(LANES) - angle / math.tau * LANES
    values = ndimage.map_coordinates(weights, np.broadcast_arrays(*at), mode="grid-wrap")
    return np.argwhere(inside) + span[0], values - values.mean(axis=0)


class Pose(NamedTuple):
    """As a `Place` has it: pixel i covers i to i + 1, and the angle is clockwise, in radians."""

    x: float
    y: float
    angle: float
    log_scale: float
    response: float = 0.0


class Sweep:
    """Two filters of (rows, columns, 16), for things of `size_px`. A fine cell's side is `cell_px` of their pixels."""

    def __init__(self, coarse: np.ndarray, fine: np.ndarray, size_px: tuple[float, float], cell_px: float) -> None:
        self.coarse, self.fine, self.size_px, self.cell_px = coarse, fine, size_px, cell_px
        self._reach = math.ceil(math.hypot(*coarse.shape[:2]) / 2)
        self._step = min(TIP_STEP_CELLS * 2 / math.hypot(*coarse.shape[:2]), math.tau / 16)
        self._bank = lru_cache(4)(partial(_turned_bank, coarse, self._reach, self._step))

    def find(self, image: np.ndarray, most_turn: float, scales: tuple[float, float], least: float) -> np.ndarray:
        """(N, 5) of poses with a response of at least `least`, the best first."""
        (low, high), (width, height) = map(math.log, scales), size_of(image)
        count, found = max(math.ceil((high - low) / (SCALE_STEP_SHARE * self._step)), 1), []

        def search(tile: tuple[float, int, int, int]) -> None:
            level, left, top, side = tile
            zoom = CELL_PX / (self.cell_px * math.exp(level))
            beyond = math.ceil((self._reach + 2) * COARSER * CELL_PX / zoom)
            x0, y0 = max(left - beyond, 0), max(top - beyond, 0)
            small = resized(image[y0 : top + side + beyond, x0 : left + side + beyond], zoom)
            for x, y, angle in self._proposals(small, most_turn, max(PROPOSED_SHARE * least, LEAST_PROPOSED)):
                # Tiles share a seam, since each may place a thing on it in the other.
                if (
                    max(abs(x0 + x / zoom - left - side / 2), abs(y0 + y / zoom - top - side / 2))
                    < side / 2 + beyond / 4
                ):
                    pose = self.settle(small, Pose(x, y, angle, 0.0), most_turn, (low - level, high - level), least)
                    if pose.response >= least:
                        found.append((x0 + pose.x / zoom, y0 + pose.y / zoom, pose[2], level + pose[3], pose[4]))

        tiles = []
        for level in (low + (index + 0.5) / count * (high - low) for index in range(count)):
            cell_px = self.cell_px * math.exp(level)
            side = math.ceil(TILE_CELLS * cell_px)
            if min(width, height) >= cell_px:
                tiles += [(level, x, y, side) for x in range(0, width, side) for y in range(0, height, side)]
        share(search, tiles)
        return self._apart(sorted(found, key=lambda pose: (-pose[4], pose)), (width, height))

    def look(self, image: np.ndarray, pose: Pose) -> Pose:
        """The top of the fine response within a cell of a pose, in an image whose cells are `CELL_PX` at scale 1."""
        side, (rows, columns, _) = CELL_PX * math.exp(pose.log_scale), self.fine.shape
        cell, size = Place(pose.x, pose.y, side, side, pose.angle), (patch_side(columns + 2), patch_side(rows + 2))
        scores = correlate(describe(Cutter(image).cut(image, cell, (CELL_PX, CELL_PX), size)), self.fine)
        across, down, response = highest(scores, 1.0, 1.0, 2.0)
        x, y, *_ = cell.moved(across - 1, down - 1)
        return Pose(x, y, pose.angle, pose.log_scale, response)

    def _proposals(self, image: np.ndarray, most_turn: float, least: float) -> Iterator[tuple[float, float, float]]:
        """x, y and angle wherever the coarse response is above that of the poses round it."""
        (angles, *bank), coarse, rim = self._bank(most_turn), resized(image, 1 / COARSER), CELL_PX // 2 + 1
        below, beside = (rim + -side % CELL_PX for side in coarse.shape[:2])
        cells = describe(cv2.copyMakeBorder(coarse, rim, below, rim, beside, cv2.BORDER_REPLICATE))
        scores = np.ascontiguousarray(score_patterns(cells, self._reach, *bank))
        for turn, row, column in summits(scores, least, most_turn == math.pi):
            x, y, _ = highest(scores[turn], float(column), float(row), 0.5)
            yield (x + 0.5) * CELL_PX * COARSER, (y + 0.5) * CELL_PX * COARSER, float(angles[turn])

    def settle(self, image: np.ndarray, pose: Pose, turn: float, growth: tuple[float, float], least: float) -> Pose:
        """The top of the fine response near a proposal, unless that is plainly too low."""
        pose = self.look(image, pose)
        if pose.response < KEPT_SHARE * least:
            return pose
        pose, turn = self.look(image, pose), turn if turn < math.pi else math.inf
        pose = self._climb(image, pose, "angle", (-turn, turn))
        return self._climb(image, pose, "log_scale", growth)

    def _climb(self, image: np.ndarray, best: Pose, field: str, limits: tuple[float, float]) -> Pose:
        """Step along one field while the response rises, and end at the top of a parabola."""
        if limits[0] == limits[1]:
            return best

        def stepped(pose: Pose, steps: float) -> Pose:
            value = min(max(getattr(pose, field) + steps * self._step / 3, limits[0]), limits[1])
            return self.look(image, pose._replace(**{field: value}))

        before, after = stepped(best, -1), stepped(best, 1)
        for _ in range(MOST_STEPS):
            if before.response > max(best.response, after.response):
                before, best, after = stepped(before, -1), before, best
            elif after.response > best.response:
                before, best, after = best, after, stepped(after, 1)
        top = stepped(best, vertex(before.response, best.response, after.response)[0])
        return top._replace(response=max(top.response, best.response))

    def _apart(self, ranked: list[tuple[float, ...]], size: tuple[int, int]) -> np.ndarray:
        """Those that lie in the image, and do not overlap a better one."""
        poses, whole = np.reshape(ranked, (-1, 5)), ((size[0] / 2, size[1] / 2), size, 0)
        sizes = np.exp(poses[:, 3:4]) * self.size_px
        areas, radii = sizes.prod(axis=1), np.hypot(*sizes.T) / 2
        boxes = [(pose[:2], sides, math.degrees(pose[2])) for pose, sides in zip(ranked, sizes.tolist(), strict=True)]
        kept = np.zeros(len(poses), bool)
        for i, box in enumerate(boxes):
            near = np.flatnonzero(kept[:i] & (np.hypot(*(poses[:i, :2] - poses[i, :2]).T) < radii[:i] + radii[i]))
            kept[i] = _shared(box, whole) >= LEAST_INSIDE * areas[i] and all(
                _shared(box, boxes[j]) <= MOST_OVERLAP * min(areas[i], areas[j]) for j in near
            )
        return poses[kept]


def _turned_bank(weights: np.ndarray, reach: int, step: float, most_turn: float) -> tuple[np.ndarray, ...]:
    """The angles that are tried, of which one is 0, and a filter at each as `score_patterns` takes it."""
    count = math.ceil(2 * most_turn / step) | 1
    angles = (np.arange(count) - count // 2) * 2 * most_turn / count
    offsets, values = zip(*(turned(weights, angle) for angle in angles), strict=True)
    starts = np.cumsum([0, *map(len, offsets)])
    cells = np.ascontiguousarray(np.concatenate(offsets) + reach)
    return angles, cells, np.concatenate(values, out=v.zeros(starts[-1], LANES)), starts


def _shared(first: tuple, second: tuple) -> float:
    """The area that two of OpenCV's rotated rectangles have in common."""
    return cv2.intersectConvexConvex(cv2.boxPoints(first), cv2.boxPoints(second))[0]


@kernel
def summits(scores: np.ndarray, least: float, round_about: bool) -> list[tuple[int, int, int]]:
    """The indices of the scores above `least` that none of the 26 round them exceeds. The first axis may be a ring."""
    poses, rows, columns = scores.shape
    found = []
    for pose in range(poses):
        for row in range(rows):
            for column in range(columns):
                score = scores[pose, row, column]
                if score <= least:
                    continue
                top = score
                for other in range(pose - 1, pose + 2):
                    if round_about or 0 <= other < poses:
                        for y in range(max(row - 1, 0), min(row + 2, rows)):
                            for x in range(max(column - 1, 0), min(column + 2, columns)):
                                top = max(top, scores[other % poses, y, x])
                if top == score:
                    found.append((pose, row, column))
    return found
