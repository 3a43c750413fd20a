"""A grey image at halving sizes. Pixel i of level n lies on pixel i 2^n of the image."""

import math

import cv2
import numpy as np

from stemline.core.arrays import read_only
from stemline.core.compute import kernel
from stemline.core.frame import as_grey, size_of


class Pyramid:
    def __init__(self, image: np.ndarray) -> None:
        self.size, self._levels = size_of(image), [as_grey(image)]

    def __getitem__(self, level: int) -> np.ndarray:
        while len(self._levels) <= level:
            self._levels.append(cv2.pyrDown(self._levels[-1]))
        return self._levels[level]

    def shrunk(self, step_px: float) -> tuple[np.ndarray, float]:
        """The image with `step_px` between pixels, and the x and y on which its first pixel lies."""
        level = level_for(step_px)
        ratio = step_px / 2**level
        return cv2.resize(self[level], None, fx=1 / ratio, fy=1 / ratio), (ratio - 1) / 2 * 2**level


def level_for(step_px: float) -> int:
    """The smallest level that still has a pixel for each step."""
    return max(math.floor(math.log2(step_px) + 1e-6), 0)


def read(image: np.ndarray, places: np.ndarray) -> np.ndarray:
    """The image at an array of places x + i y."""
    values = np.empty((4, places.size), np.float32)
    sample(read_only(image), np.array([places.real.ravel(), places.imag.ravel()], np.float32), 0j, 1 + 0j, values)
    return values[0].reshape(places.shape)


@kernel
def sample(image: np.ndarray, points: np.ndarray, origin: complex, turn: complex, values: np.ndarray) -> None:
    """values[0, i] = the image at origin + turn (points[0, i] + i points[1, i]), bilinearly. The edge repeats outward.

    `values` is float32 (4, N), and the other rows are scratch. In three passes, so that two of them are vectorised.
    """
    (height, width), flat, count = image.shape, image.reshape(-1), points.shape[1]
    x, y, across, down = points[0], points[1], values[0], values[1]
    upper, lower = values[2].view(np.uint32), values[3].view(np.uint32)
    x0, y0, cos, sin = np.float32(origin.real), np.float32(origin.imag), np.float32(turn.real), np.float32(turn.imag)
    right, bottom, zero = np.float32(width - 1.002), np.float32(height - 1.002), np.float32(0)
    for i in range(count):
        u, v = x0 + cos * x[i] - sin * y[i], y0 + sin * x[i] + cos * y[i]
        u, v = min(u if u > zero else zero, right), min(v if v > zero else zero, bottom)
        column, row = np.int32(u), np.int32(v)
        across[i], down[i], upper[i] = u - np.float32(column), v - np.float32(row), row * width + column
    if min(width, height) < 2:
        across[:count] = 0
        return
    one, stride = np.uintp(1), np.uintp(width)
    for i in range(count):
        at = np.uintp(upper[i])
        upper[i] = flat[at] | flat[at + one] << 8
        lower[i] = flat[at + stride] | flat[at + stride + one] << 8
    for i in range(count):
        a, b = np.float32(np.int32(upper[i] & 255)), np.float32(np.int32(upper[i] >> 8))
        c, d = np.float32(np.int32(lower[i] & 255)), np.float32(np.int32(lower[i] >> 8))
        above, below = a + (b - a) * across[i], c + (d - c) * across[i]
        across[i] = above + (below - above) * down[i]
