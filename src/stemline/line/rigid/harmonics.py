"""What the coarse search sees: the first three harmonics of the directions of the gradients in each cell.

Unlike a histogram's bins they turn exactly, the n-th by n times the angle, so one filter serves for every angle.
"""

import cv2
import numpy as np

from stemline.core.compute import kernel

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
def pooled_gradients(image: np.ndarray) -> np.ndarray:
    """(5, rows, columns): |g|, g and g^2 / |g| for the gradient g = gx + i gy, averaged round every third pixel."""
    (height, width), pool = image.shape, _POOL
    rows, columns = (height + CELL_PX - 1) // CELL_PX, (width + CELL_PX - 1) // CELL_PX
    sums, line = np.zeros((3, CHANNELS, width + 6), np.float32), np.zeros((CHANNELS, width + 6), np.float32)
    cells = np.empty((CHANNELS, rows, columns), np.float32)
    length, slope_x, slope_y, axis_x, axis_y = line[0, 4:], line[1, 4:], line[2, 4:], line[3, 4:], line[4, 4:]
    for y in range(rows * CELL_PX + 1):
        if 0 < y < height - 1:
            above, left, right, below = image[y - 1, 1:], image[y], image[y, 2:], image[y + 1, 1:]
            for x in range(width - 2):
                gx, gy = np.float32(right[x]) - np.float32(left[x]), np.float32(below[x]) - np.float32(above[x])
                size = np.sqrt(gx * gx + gy * gy + np.float32(1e-6))
                length[x], slope_x[x], slope_y[x] = size, gx, gy
                axis_x[x], axis_y[x] = (gx * gx - gy * gy) / size, np.float32(2) * gx * gy / size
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
