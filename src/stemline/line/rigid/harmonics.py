"""What the coarse search sees: the first three harmonics of the directions of the gradients in each cell.

Unlike a histogram's bins they turn exactly, the n-th by n times the angle, so one filter serves for every angle.
"""

import cv2
import numpy as np

from stemline.core import floats as v
from stemline.core.compute import kernel
from stemline.core.floats import LANES

CELL_PX = 3
CHANNELS = 5
_POOL = np.array([1, 3, 5, 6, 5, 3, 1], np.float32) / 24


def describe(image: np.ndarray, floor: float) -> np.ndarray:
    """(5, rows, columns): the harmonics over the mean gradient nearby, plus `floor`, which keeps flat places at 0."""
    cells = pooled_gradients(image)
    nearby = cv2.blur(cells[0], (3, 3))
    cells[0] -= nearby
    cells /= nearby + floor
    return cells


@kernel
def _gradient_row(image: np.ndarray, y: int, line: np.ndarray) -> None:
    length, slope_x, slope_y, axis_x, axis_y = line[0, 4:], line[1, 4:], line[2, 4:], line[3, 4:], line[4, 4:]
    above, left, right, below = image[y - 1, 1:], image[y], image[y, 2:], image[y + 1, 1:]
    # What rounds is in lanes: LLVM vectorises a plain loop or not by where its arrays lie, and rounds differently.
    for x in range(len(right)):
        slope_x[x], slope_y[x] = np.float32(right[x]) - np.float32(left[x]), np.float32(below[x]) - np.float32(above[x])
    for x in range(0, len(right), LANES):
        gx, gy = v.load(slope_x, x), v.load(slope_y, x)
        size = v.sqrt(gx * gx + gy * gy + 1e-6)
        v.store(size, length, x)
        v.store((gx * gx - gy * gy) / size, axis_x, x)
        v.store(2 * gx * gy / size, axis_y, x)


@kernel
def pooled_gradients(image: np.ndarray) -> np.ndarray:
    """(5, rows, columns): |g|, g and g^2 / |g| for the gradient g = gx + i gy, averaged round every third pixel."""
    (height, width), pool = image.shape, _POOL
    rows, columns = (height + CELL_PX - 1) // CELL_PX, (width + CELL_PX - 1) // CELL_PX
    sums, line = (
        np.zeros((3, CHANNELS, width + 2 * LANES), np.float32),
        np.zeros((CHANNELS, width + 2 * LANES), np.float32),
    )
    cells = np.empty((CHANNELS, rows, columns), np.float32)
    for y in range(rows * CELL_PX + 1):
        if 0 < y < height - 1:
            _gradient_row(image, y, line)
            for row in range((y - 1) // CELL_PX, y // CELL_PX + 2):
                target, source, share = sums[row % 3].reshape(-1), line.reshape(-1), pool[y - CELL_PX * row + 3]
                for i in range(len(source)):
                    target[i] += share * source[i]
        if y and y % CELL_PX == 0:
            row = y // CELL_PX - 1
            for channel in range(CHANNELS):
                summed = sums[row % 3, channel]
                for column in range(columns):
                    total = np.float32(0)
                    for k in range(7):
                        total += pool[k] * summed[np.uintp(CELL_PX * column + k)]
                    cells[channel, row, column] = total
            sums[row % 3] = 0
    return cells
