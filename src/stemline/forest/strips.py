"""Both images of a stem near breast height, resampled along it.

The right one is resampled as if the stem were a cylinder at its expected place. Bark then looks alike in both strips
and the background does not, which tells an edge from a furrow.
"""

import numpy as np

from stemline.core.compute import inlined, kernel, quantile
from stemline.core.rig import Pinhole
from stemline.core.vectors import Vector, moved, vector
from stemline.forest.sightings import disparity_at
from stemline.forest.stem_filter import Row, across_px

BANDS, BAND_M, ROWS = 11, 0.16, 8
BAND_HEIGHTS_M = (np.arange(BANDS) - 3) * BAND_M  # above breast height; lower ones would meet the root flare
HALF_WIDTH_CELLS = 16.0  # a wider stem is sampled more coarsely
TAPER_PER_M, TAPER_SD = 0.055, 0.025  # of the diameter
LEFT, RIGHT, BEHIND = range(3)


@inlined
def _grey(image: np.ndarray, x: float, y: int) -> np.float32:
    x = min(max(x, 0.0), image.shape[1] - 1.001)
    column, row = np.uint64(x), np.uint64(y)
    here = np.float32(image[row, column])
    return here + np.float32(x - column) * (np.float32(image[row, column + np.uint64(1)]) - here)


@inlined
def _bark_disparity(point: Vector, radius: float, pinhole: Pinhole, offset_px: float) -> float:
    """Where a ray `offset_px` beside the axis meets the cylinder or, if it misses, passes nearest."""
    slope = point[0] / point[2] + offset_px / pinhole.focal_px
    square, along = 1 + slope * slope, slope * point[0] + point[2]
    inside = along * along - square * (point[0] ** 2 + point[2] ** 2 - radius * radius)
    return pinhole.focal_px * pinhole.baseline_m * square / (along - np.sqrt(max(inside, 0.0)))


@inlined
def project(point: Vector, direction: Vector, above_m: float, pinhole: Pinhole) -> tuple[float, float, float]:
    """The axis's column and row at a height, and how much larger things look there than at breast height."""
    there = moved(point, direction, above_m)
    scale = pinhole.focal_px / max(there[2], 0.05)
    return pinhole.centre_x_px + scale * there[0], pinhole.centre_y_px + scale * there[1], point[2] / there[2]


@kernel
def clear_bands(
    disparity: np.ndarray, mask: np.ndarray, pinhole: Pinhole, outline: Row, clear: np.ndarray
) -> tuple[int, float]:
    """Mark the bands that both cameras have in view with nothing in front.

    Returns how many are in view, and how much greater the matcher's disparities are than expected.
    """
    point, direction, (height, width) = vector(outline.point), vector(outline.direction), disparity.shape
    half, expected = across_px(point, outline.radius, pinhole), pinhole.focal_px * pinhole.baseline_m / point[2]
    errors, count, in_view = np.empty(BANDS * 15), 0, 0
    for band in range(BANDS):
        framed, nearer = True, 0
        for sample in range(15):
            x, y, scale = project(point, direction, BAND_HEIGHTS_M[band] + (sample // 5 - 1) / 2 * BAND_M, pinhole)
            across = 0.5 * (sample % 5 - 2) * half
            x += scale * across
            framed = framed and scale > 0 and scale * expected + 2 < x < width - 3 and 0 <= y < height - 1
            framed = framed and not (mask.size and mask[int(y), int(x)])
            error = disparity_at(disparity, x, y) - scale * _bark_disparity(point, outline.radius, pinhole, across)
            nearer += error > 1.2 + 0.08 * expected
            if framed and abs(across) < 0.7 * half and abs(error) < 1.5 + 0.06 * expected:
                errors[count] = error
                count += 1
        in_view += framed
        clear[band] = framed and nearer <= 4
    return in_view, quantile(errors[:count], 0.5) if count >= 6 else 0.0


@kernel
def strips_of(
    images: tuple[np.ndarray, np.ndarray, np.ndarray], pinhole: Pinhole, outline: Row, shift: float, clear: np.ndarray
) -> tuple[np.ndarray, float]:
    """The strips by band, row, kind and cell, with the axis in their middle; and a cell's width in pixels.

    `images` are left, right and disparity. BEHIND is how much less the disparity is than the cylinder's.
    """
    (left, right, disparity), point, direction = images, vector(outline.point), vector(outline.direction)
    half = across_px(point, outline.radius, pinhole)
    pitch = max(half / HALF_WIDTH_CELLS, 1.0)
    cells, taps = 2 * int(1.5 * half / pitch + 5), int(pitch + 0.5)
    offsets, disparities = (np.arange(cells) - (cells - 1) / 2) * pitch, np.empty(cells)
    for cell in range(cells):
        disparities[cell] = _bark_disparity(point, outline.radius, pinhole, offsets[cell])
    strips = np.zeros((BANDS, ROWS, 3, cells), np.float32)
    for band in range(BANDS):
        for row in range(ROWS * clear[band]):
            above = BAND_HEIGHTS_M[band] + ((row + 0.5) / ROWS - 0.5) * BAND_M
            x, y, scale = project(point, direction, above, pinhole)
            next_x, next_y, _ = project(point, direction, above + 0.01, pinhole)
            whole = min(max(int(y + 0.5), 0), left.shape[0] - 1)
            x += (whole - y) * (next_x - x) / min(next_y - y, -1e-6)
            taper = scale * (1 - TAPER_PER_M * above)
            for tap in range(taps):
                start = x + ((tap + 0.5) / taps - 0.5) * pitch
                for cell in range(cells):
                    at = start + taper * offsets[cell]
                    strips[band, row, LEFT, cell] += _grey(left, at, whole) / taps
                    strips[band, row, RIGHT, cell] += _grey(right, at - scale * disparities[cell] - shift, whole) / taps
            for cell in range(cells):
                found = disparity_at(disparity, x + taper * offsets[cell], whole)
                strips[band, row, BEHIND, cell] = scale * disparities[cell] + shift - found
    return strips, pitch
