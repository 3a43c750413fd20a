"""Disparity at one place to a small fraction of a pixel, from the images themselves."""

import numpy as np

from stemline.core.compute import kernel


@kernel
def refine_disparity(
    left: np.ndarray, right: np.ndarray, x: int, y: int, reach_x: int, reach_y: int, guess: float
) -> float:
    """The d near `guess` that minimises sum (left(p) - right(p - d) - offset)^2 over a window; NaN if there is none.

    Matching costs pull disparities toward whole pixels, which would bias every range by a few percent.
    """
    height, width = left.shape
    if not (reach_y <= y < height - reach_y and guess + 2.5 < x - reach_x and x + reach_x < width - 3):
        return np.nan
    count = (2 * reach_x + 1) * (2 * reach_y + 1)
    d = guess
    for _ in range(4):
        whole = int(np.floor(d))
        part = np.float32(d - whole)
        slopes = errors = slopes_squared = products = np.float32(0)
        for row in range(y - reach_y, y + reach_y + 1):
            at, other = np.uint64(row), np.uint64(x - reach_x - whole)
            before = np.float32(right[at, other - np.uint64(1)])
            for column in range(x - reach_x, x + reach_x + 1):
                here = np.float32(right[at, np.uint64(column - whole)])
                slope = np.float32(left[at, np.uint64(column + 1)]) - np.float32(left[at, np.uint64(column - 1)])
                error = here + part * (before - here) - np.float32(left[at, np.uint64(column)])
                before = here
                slopes += slope
                errors += error
                slopes_squared += slope * slope
                products += slope * error
        contrast = slopes_squared - slopes * slopes / count
        if contrast < 3 * count:
            return np.nan
        step = 2 * (products - slopes * errors / count) / contrast
        d += float(step)
        if abs(d - guess) > 1.2:
            return np.nan
        if abs(step) < 0.06:
            break
    return d
