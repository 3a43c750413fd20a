"""Matches to a small fraction of a pixel, from the images themselves."""

import cv2
import numpy as np

from stemline.core.compute import inlined, kernel

LEAST_LIKENESS = 0.8
ONE = np.uint64(1)


def smoothed(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(grey, (3, 3), 0)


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


def refine_matches(
    left: np.ndarray, right: np.ndarray, left_px: np.ndarray, right_px: np.ndarray, reach_px: int
) -> tuple[np.ndarray, np.ndarray]:
    """(N, 2) `right_px` made exact along both axes, and their variances: infinite where a match does not hold."""
    whole_px = np.rint(left_px).astype(float, order="C")
    found_px, variance = np.ascontiguousarray(right_px + (whole_px - left_px)), np.full(left_px.shape, np.inf)
    _follow_patches(left, right, whole_px, found_px, reach_px, variance)
    return found_px - (whole_px - left_px), variance


@kernel
def _follow_patches(
    left: np.ndarray, right: np.ndarray, left_px: np.ndarray, right_px: np.ndarray, reach: int, variance: np.ndarray
) -> None:
    """Lucas and Kanade's steps on sum (gain right(p + shift) + offset - left(p))^2, for each point's patch.

    OpenCV's takes gradients of the whole image, and knows no gain.
    """
    (height, width), side = left.shape, 2 * reach + 1
    count = side * side
    patch, seen = np.empty((3, count), np.float32), np.empty(count, np.float32)
    for point in range(len(left_px)):
        if not (reach < left_px[point, 0] < width - reach - 1 and reach < left_px[point, 1] < height - reach - 1):
            continue
        first, top = int(left_px[point, 0]) - reach, int(left_px[point, 1]) - reach
        for row in range(side):
            for column in range(side):
                y, x, at = np.uint64(top + row), np.uint64(first + column), np.uint64(row * side + column)
                patch[0, at] = left[y, x]
                patch[1, at] = (np.float32(left[y, x + ONE]) - np.float32(left[y, x - ONE])) / 2
                patch[2, at] = (np.float32(left[y + ONE, x]) - np.float32(left[y - ONE, x])) / 2
        look, across, down = _centred(patch[0]), _centred(patch[1]), _centred(patch[2])
        contrast, xx, xy, yy = _dot(look, look), _dot(across, across), _dot(across, down), _dot(down, down)
        determinant = xx * yy - xy * xy
        for _ in range(6 if determinant > count * (xx + yy) / 4 else 0):
            x_px, y_px = right_px[point, 0] - reach, right_px[point, 1] - reach
            if not (0 <= x_px < width - side and 0 <= y_px < height - side):
                break
            _sample_patch(right, x_px, y_px, side, seen)
            _centred(seen)
            gain = np.sqrt(contrast / (_dot(seen, seen) + 1e-3))
            pull_x, pull_y = gain * _dot(seen, across) - _dot(look, across), gain * _dot(seen, down) - _dot(look, down)
            step_x, step_y = (yy * pull_x - xy * pull_y) / determinant, (xx * pull_y - xy * pull_x) / determinant
            right_px[point, 0] -= step_x
            right_px[point, 1] -= step_y
            if abs(step_x) + abs(step_y) < 0.05:
                likeness = gain * _dot(seen, look) / contrast
                if likeness > LEAST_LIKENESS:
                    noise = 2 * contrast * (1 - likeness) / count + 1
                    variance[point, 0], variance[point, 1] = noise * yy / determinant, noise * xx / determinant
                break


@inlined
def _sample_patch(image: np.ndarray, x_px: float, y_px: float, side: int, out: np.ndarray) -> None:
    first, top = int(x_px), int(y_px)
    across, down = np.float32(x_px - first), np.float32(y_px - top)
    for row in range(side):
        for column in range(side):
            y, x = np.uint64(top + row), np.uint64(first + column)
            a, b = np.float32(image[y, x]), np.float32(image[y, x + ONE])
            c, d = np.float32(image[y + ONE, x]), np.float32(image[y + ONE, x + ONE])
            upper = a + across * (b - a)
            out[np.uint64(row * side + column)] = upper + down * (c + across * (d - c) - upper)


@inlined
def _centred(values: np.ndarray) -> np.ndarray:
    total = np.float32(0)
    for i in range(len(values)):
        total += values[i]
    mean = total / np.float32(len(values))
    for i in range(len(values)):
        values[i] -= mean
    return values


@inlined
def _dot(first: np.ndarray, second: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(first)):
        total += first[i] * second[i]
    return float(total)
