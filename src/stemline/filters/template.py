"""A running mean of the object's close-up, which sets its size, aspect and angle, and says how like it a place is."""

import math
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core import floats as v
from stemline.core.compute import kernel, solve_symmetric
from stemline.core.floats import LANES
from stemline.core.frame import size_of
from stemline.filters.colours import LIKELIHOOD, RED_GREEN, YELLOW_BLUE, describe
from stemline.filters.features import CELL_PX, patch_side
from stemline.filters.patches import Cutter, Place, shares_inside

OBJECT_CELLS = 12.0
PATCH_SIDES = 1.3
# For across, down, size, aspect and angle: the share of Gauss-Newton's step that is taken at a fair likeness, and the
# longest step. A poor likeness gives a poor step, and unchecked those add up.
GAINS, FAIR_LIKENESS = (0.7, 0.7, 0.8, 0.5, 0.8), 0.7
LONGEST_STEPS = 0.1, 0.1, 0.05, 0.05, 0.1
# A round or plain object leaves aspect and angle open, so they are damped, and drawn back to the first frame's.
DAMPING = 0.0, 0.0, 0.0, 0.2, 0.1
ASPECT_RETURN, ANGLE_RETURN = 0.02, 0.1
LESSONS_A_WEIGHING = 8
# By block and lane. Gradients count as they differ from their mean, and hue as it is. Grey changes with the light.
_CENTRED = np.zeros((2, LANES), np.float32)
_CENTRED[0], _CENTRED[1, :8] = 1, 1
_USED = _CENTRED.copy()
_USED[1, [RED_GREEN, YELLOW_BLUE]] = 1


class Fit(NamedTuple):
    """Likenesses are from -1 to 1: to the running mean, and to the first frame."""

    place: Place
    likeness: float
    first_likeness: float


class Template:
    def __init__(self, cutter: Cutter, histograms: np.ndarray, image: np.ndarray, place: Place) -> None:
        self._cutter, self._histograms, self._aspect = cutter, histograms, place.width / place.height
        self._object_cells = across, down = OBJECT_CELLS * self._aspect**0.5, OBJECT_CELLS / self._aspect**0.5
        columns, rows = (round(side * PATCH_SIDES) + 2 for side in self._object_cells)
        self._object_px, self._size = (across * CELL_PX, down * CELL_PX), (patch_side(columns), patch_side(rows))
        y, x = np.arange(rows)[:, None] - (rows - 1) / 2, np.arange(columns) - (columns - 1) / 2
        self._taper = np.sqrt(np.abs(np.cos(np.pi * y / (rows - 1)) * np.cos(np.pi * x / (columns - 1))), dtype="f")
        self._middle = np.clip(1 - 2 * np.hypot(y / down, x / across), 0, 0.3).astype(np.float32)
        self._likeness_weights, self._align_weights = self._middle, self._taper
        self._cells, self._mean, self._first = (v.zeros(2, rows, columns, LANES) for _ in range(3))
        self._seen, self._lessons = np.zeros_like(self._middle), 0
        self.compare(image, place)
        self.learn(1.0)
        self._first[:] = self._mean

    def compare(self, image: np.ndarray, place: Place, is_rough: bool = False) -> Fit:
        """How like the object `place` is, and a place that fits better. A rough place is unlike for being rough."""
        seen = (
            self._cutter.cut(image, place, self._object_px, self._size),
            self._object_cells,
            tuple(place),
            size_of(image),
        )
        model = self._histograms, self._mean, self._first, self._seen, self._likeness_weights, self._align_weights
        likeness, first_likeness, steps, self._inside = _compare(*seen, *model, self._cells)
        step = steps.tolist()
        step[0], step[1] = step[0] / self._object_cells[0], step[1] / self._object_cells[1]
        trust = 1 if is_rough else min(max(likeness, 0) / FAIR_LIKENESS, 1.2) ** 2
        limited = zip(step, GAINS, LONGEST_STEPS, strict=True)
        across, down, size, aspect, angle = (min(max(each * gain * trust, -most), most) for each, gain, most in limited)
        aspect -= ASPECT_RETURN / 2 * math.log(place.width / place.height / self._aspect)
        angle -= 0 if is_rough else ANGLE_RETURN * (1 - likeness) * math.sin(place.angle)
        width, height = place.width * math.exp(size + aspect), place.height * math.exp(size - aspect)
        x, y, *_ = place.moved(across, down)
        return Fit(Place(x, y, width, height, math.remainder(place.angle + angle, math.tau)), likeness, first_likeness)

    def last_look(self) -> np.ndarray:
        return self._cells.copy()

    def likeness_to(self, look: np.ndarray) -> float:
        """Of what was last compared."""
        return correlation(look, self._cells, self._likeness_weights, self._inside * self._seen)

    def learn(self, rate: float) -> None:
        """From what was last compared. Cells in the object's colours count most, as the rest may be background."""
        _blend_inside(self._mean, self._cells, self._inside, self._seen, rate)
        if self._lessons % LESSONS_A_WEIGHING == 0:
            colours = cv2.blur(np.ascontiguousarray(self._mean[1, ..., LIKELIHOOD]), (3, 3))
            colours /= max(colours.max(), 1e-6)
            self._likeness_weights, self._align_weights = self._middle * colours**2, self._taper * colours
        self._lessons += 1


@kernel
def _compare(
    patch: np.ndarray,
    object_cells: tuple[float, float],
    place: tuple[float, ...],
    size: tuple[int, int],
    histograms: np.ndarray,
    mean: np.ndarray,
    first: np.ndarray,
    seen: np.ndarray,
    likeness_weights: np.ndarray,
    align_weights: np.ndarray,
    cells: np.ndarray,
) -> tuple[float, float, np.ndarray, np.ndarray]:
    describe(patch, histograms, cells)
    inside = shares_inside(seen.shape, object_cells, place, size)
    comparable = np.empty(seen.shape, np.float32)
    for i in range(seen.size):
        comparable.flat[i] = inside.flat[i] * seen.flat[i]
    likeness = correlation(mean, cells, likeness_weights, comparable)
    first_likeness = correlation(first, cells, likeness_weights, comparable)
    return likeness, first_likeness, align(mean, cells, align_weights, comparable), inside


@kernel
def correlation(first: np.ndarray, second: np.ndarray, weights: np.ndarray, inside: np.ndarray) -> float:
    """sum w a b / sqrt(sum w a^2 sum w b^2), with w = weights inside, and the gradients less their weighted means."""
    used, centred = _USED, _CENTRED
    shared = own = other = v.filled(0)
    for block in range(2):
        gains = v.load(used, block * LANES)
        weight, a_sum, b_sum = 1e-6, v.filled(0), v.filled(0)
        for i in range(weights.size):
            at, w = (block * weights.size + i) * LANES, weights.flat[i] * inside.flat[i]
            if w > 0:
                a, b = v.load(first, at) * gains, v.load(second, at) * gains
                weight, a_sum, b_sum = weight + w, a_sum + a * w, b_sum + b * w
                shared, own, other = shared + a * b * w, own + a * a * w, other + b * b * w
        share = v.load(centred, block * LANES) * (1 / weight)
        shared, own, other = shared - a_sum * b_sum * share, own - a_sum * a_sum * share, other - b_sum * b_sum * share
    return v.total(shared) / math.sqrt(max(v.total(own), 1e-3) * max(v.total(other), 1e-3))


@kernel
def align(mean: np.ndarray, cells: np.ndarray, weights: np.ndarray, inside: np.ndarray) -> np.ndarray:
    """One step of Lucas and Kanade: the p that minimises sum w |mean - cells - grad(mean) d(p)|^2.

    At (x, y) cells from the middle, d = (p0 + (p2 + p3) x - p4 y, p1 + (p2 - p3) y + p4 x).
    """
    _, rows, columns, _ = mean.shape
    normal, step, used = np.zeros((5, 5)), np.zeros(5), _USED
    for row in range(1, rows - 1):
        for column in range(1, columns - 1):
            xx = yy = xy = error_x = error_y = v.filled(0)
            for block in range(2):
                at = ((block * rows + row) * columns + column) * LANES
                gains = v.load(used, block * LANES)
                slope_x = (v.load(mean, at + LANES) - v.load(mean, at - LANES)) * gains * 0.5
                slope_y = (v.load(mean, at + columns * LANES) - v.load(mean, at - columns * LANES)) * gains * 0.5
                error = (v.load(mean, at) - v.load(cells, at)) * gains
                xx, yy, xy = xx + slope_x * slope_x, yy + slope_y * slope_y, xy + slope_x * slope_y
                error_x, error_y = error_x + slope_x * error, error_y + slope_y * error
            w, x, y = weights[row, column] * inside[row, column], column - (columns - 1) / 2, row - (rows - 1) / 2
            a, b, c, e, f = (
                w * v.total(xx),
                w * v.total(yy),
                w * v.total(xy),
                w * v.total(error_x),
                w * v.total(error_y),
            )
            across, down = (1.0, 0.0, x, x, -y), (0.0, 1.0, y, -y, x)
            for i in range(5):
                step[i] += across[i] * e + down[i] * f
                for j in range(i + 1):
                    normal[i, j] += across[i] * (a * across[j] + c * down[j]) + down[i] * (c * across[j] + b * down[j])
    size_weight = normal[2, 2]
    for i in range(5):
        normal[i, i] += DAMPING[i] * size_weight + 1e-3
        for j in range(i):
            normal[j, i] = normal[i, j]
    return step if solve_symmetric(normal, step) else np.zeros(5)


@kernel
def _blend_inside(mean: np.ndarray, cells: np.ndarray, inside: np.ndarray, seen: np.ndarray, rate: float) -> None:
    """A cell that is further within the image than it has ever been is taken as it is."""
    for i in range(inside.size):
        share = 1.0 if inside.flat[i] > seen.flat[i] or seen.flat[i] == 0 else rate * inside.flat[i]
        seen.flat[i] = max(seen.flat[i], inside.flat[i])
        for at in (i * LANES, (inside.size + i) * LANES):
            v.store(v.load(mean, at) + (v.load(cells, at) - v.load(mean, at)) * share, mean, at)
