"""The small picture in which a belt is followed, and how well its patches fit another at a shift."""

from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.compute import kernel

PATCH = 8
FAINTEST = 0.55  # root mean square of a patch's detail, in grey levels


class Detail(NamedTuple):
    """A picture without its slow changes of brightness, or its finest grain.

    `scale` is 1 / the norm of the patch with that corner.
    """

    values: np.ndarray
    scale: np.ndarray

    @staticmethod
    def of(small: np.ndarray) -> "Detail":
        values = _detail(small)
        energy = cv2.boxFilter(values * values, -1, (PATCH, PATCH), anchor=(0, 0), normalize=False)
        return Detail(values, 1 / np.sqrt(energy + (0.3 * FAINTEST * PATCH) ** 2))


@kernel
def shrunk(image: np.ndarray, step: int) -> np.ndarray:
    """BGR means of an (H, W, 1 or 3) image, under a tent 2 `step` wide round the middle of each block.

    A plain mean of blocks would let a fine weave through, as a coarse one that runs the wrong way. The border is
    repeated.
    """
    height, width, channels = image.shape
    rows, reach = image.reshape(height, width * channels), step // 2
    tent, total = np.empty(step + 2 * reach, np.float32), np.float32(0)
    for k in range(len(tent)):
        tent[k] = step - abs(k - (len(tent) - 1) / 2)
        total += tent[k]
    for k in range(len(tent)):
        tent[k] /= total
    small = np.empty((height // step, width // step, 3), np.float32)
    padded = np.empty((width + 2 * reach) * channels, np.float32)
    line = padded[reach * channels : (reach + width) * channels]
    smooth = np.empty(width * channels, np.float32)
    for y in range(height // step):
        line[:] = smooth[:] = 0
        for k in range((len(tent) + 1) // 2):  # rows of one weight, in pairs
            above, below = y * step - reach + k, y * step - reach + len(tent) - 1 - k
            upper, lower = rows[max(above, 0)], rows[min(below, height - 1)]
            weight = tent[k] if above < below else tent[k] / np.float32(2)
            for i in range(len(line)):
                line[i] += weight * np.float32(np.uint16(np.uint16(upper[i]) + np.uint16(lower[i])))
        for i in range(reach * channels):
            padded[i] = line[i % channels]
            padded[(reach + width) * channels + i] = line[(width - 1) * channels + i % channels]
        for k in range(len(tent)):  # at every column, which vectorises and so is faster than at each step-th
            ahead, weight = padded[k * channels :], tent[k]
            for i in range(len(smooth)):
                smooth[i] += weight * ahead[i]
        for x in range(width // step):
            for colour in range(3):
                small[y, x, colour] = smooth[np.uint64(x * step * channels + colour * (channels // 3))]
    return small


@kernel
def _brightness(small: np.ndarray) -> np.ndarray:
    """(blue + 2 green + 3 red) / 6, in which no common pair of colours is alike."""
    grey = np.empty(small.shape[:2], np.float32)
    for y in range(small.shape[0]):
        for x in range(small.shape[1]):
            grey[y, x] = (small[y, x, 0] + 2 * small[y, x, 1] + 3 * small[y, x, 2]) / 6
    return grey


def _detail(small: np.ndarray) -> np.ndarray:
    grey = _brightness(small)
    return cv2.GaussianBlur(grey, (3, 3), 0) - cv2.blur(grey, (7, 7))


@kernel
def textured(values: np.ndarray, axis_x: float, axis_y: float) -> tuple[np.ndarray, np.ndarray]:
    """The corners (x, y) of the patches that would show a motion along the axis, and each one's contrast.

    With g a patch's gradients, those with sum (g . axis)^2 > 0.2 sum |g|^2. With an axis of 0, for every axis.
    """
    rows, columns = (values.shape[0] - 1) // PATCH, (values.shape[1] - 1) // PATCH
    corners, contrast, count = np.empty((rows * columns, 2), np.int64), np.empty(rows * columns), 0
    for top in range(0, rows * PATCH, PATCH):
        for left in range(0, columns * PATCH, PATCH):
            xx = xy = yy = energy = np.float32(0)
            for y in range(top, top + PATCH):
                row, below = values[y, left:], values[y + 1, left:]
                for x in range(PATCH):
                    across = row[x + 1] - row[x] + below[x + 1] - below[x]
                    down = below[x] - row[x] + below[x + 1] - row[x + 1]
                    xx, xy, yy = xx + across * across, xy + across * down, yy + down * down
                    energy += row[x] * row[x]
            if axis_x or axis_y:
                along = axis_x**2 * xx + 2 * axis_x * axis_y * xy + axis_y**2 * yy
            else:
                along = (xx + yy) / 2 - np.hypot((xx - yy) / 2, xy) + 0.12 * (xx + yy)
            if energy > (FAINTEST * PATCH) ** 2 and along > 0.2 * (xx + yy):
                corners[count, 0], corners[count, 1], contrast[count] = left, top, np.sqrt(energy) / PATCH
                count += 1
    return corners[:count], contrast[:count]


@kernel
def likeness(now: Detail, before: Detail, corners: np.ndarray, shifts: np.ndarray) -> np.ndarray:
    """(shifts, patches): a . b / |a| |b| for a patch a of `now` and the patch b of `before` that a shift brings there.

    Shifts are x + iy, and are rounded. NaN where b is not wholly in the picture.
    """
    height, width = now.values.shape
    first, second = now.values.reshape(-1), before.values.reshape(-1)
    result = np.full((len(shifts), len(corners)), np.nan, np.float32)
    patch = np.empty(PATCH * PATCH, np.float32)
    across, down = np.empty(len(shifts), np.int64), np.empty(len(shifts), np.int64)
    for s in range(len(shifts)):
        across[s], down[s] = np.rint(shifts[s].real), np.rint(shifts[s].imag)
    for n in range(len(corners)):
        left, top = corners[n, 0], corners[n, 1]
        for y in range(PATCH):
            for x in range(PATCH):
                patch[y * PATCH + x] = first[(top + y) * width + left + x] * now.scale[top, left]
        for s in range(len(shifts)):
            u, v = left - across[s], top - down[s]
            if 0 <= u <= width - PATCH and 0 <= v <= height - PATCH:
                total = np.float32(0)
                for y in range(PATCH):
                    start = np.uint64((v + y) * width + u)
                    for x in range(PATCH):
                        total += patch[y * PATCH + x] * second[start + np.uint64(x)]
                result[s, n] = total * before.scale[v, u]
    return result


@kernel
def inherited(record: np.ndarray, corners: np.ndarray, fits: np.ndarray, shift: complex) -> np.ndarray:
    """For each patch that fits better than 0.7, the `record` at the middle of where it came from. For the others, 0."""
    result = np.zeros(len(corners))
    for n in range(len(corners)):
        x, y = int(corners[n, 0] + PATCH / 2 - shift.real), int(corners[n, 1] + PATCH / 2 - shift.imag)
        if fits[n] > 0.7 and 0 <= x < record.shape[1] and 0 <= y < record.shape[0]:
            result[n] = record[y, x]
    return result


@kernel
def painted(shape: tuple[int, int], corners: np.ndarray, values: np.ndarray) -> np.ndarray:
    """A picture of the largest value among the patches that cover each pixel, or lie within 2 of it."""
    picture = np.zeros(shape, np.float32)
    for n in range(len(corners)):
        if values[n] > 0:
            for y in range(max(corners[n, 1] - 2, 0), min(corners[n, 1] + PATCH + 2, shape[0])):
                for x in range(max(corners[n, 0] - 2, 0), min(corners[n, 0] + PATCH + 2, shape[1])):
                    picture[y, x] = max(picture[y, x], values[n])
    return picture


@kernel
def summit(fits: np.ndarray, weights: np.ndarray) -> tuple[float, float, np.ndarray]:
    """From the fits at 3x3 shifts, x and y of the top of a parabola each way, and each patch's best fit.

    The heights are the weighted sums over the patches whose best fit is above 0.6.
    """
    best, heights = np.full(len(weights), np.nan, np.float32), np.zeros(9)
    for n in range(len(weights)):
        whole = True
        for s in range(9):
            whole &= not np.isnan(fits[s, n])
            best[n] = np.fmax(best[n], fits[s, n])
        if whole and best[n] > 0.6:
            for s in range(9):
                heights[s] += weights[n] * fits[s, n]
    x = 0.5 * (heights[5] - heights[3]) / max(2 * heights[4] - heights[3] - heights[5], 1e-9)
    y = 0.5 * (heights[7] - heights[1]) / max(2 * heights[4] - heights[1] - heights[7], 1e-9)
    return min(max(x, -0.7), 0.7), min(max(y, -0.7), 0.7), best


@kernel
def support(fits: np.ndarray, weights: np.ndarray) -> np.ndarray:
    """For each shift, the weighted share of the patches that agree with it, from 0 to 1.

    (sum w m + 0.3 k) / (sum w + k) over the fits that are known, with m = clip((fit - 0.4) / 0.5, 0, 1). k, a tenth
    of all the weight, keeps a shift that leaves few patches in the picture from winning by luck.
    """
    result, spare = np.empty(len(fits)), 0.1 * weights.sum() + 1e-9
    for s in range(len(fits)):
        agreed, total = 0.3 * spare, spare
        for n in range(len(weights)):
            if not np.isnan(fits[s, n]):
                agreed += weights[n] * min(max(2 * fits[s, n] - 0.8, 0), 1)
                total += weights[n]
        result[s] = agreed / total
    return result


def likely_shifts(now: Detail, before: Detail, corners: np.ndarray, count: int) -> np.ndarray:
    """The peaks of the correlation of some patches of `now` with all of `before`, in any direction."""
    height, width = now.values.shape
    size = (cv2.getOptimalDFTSize(height * 3 // 2), cv2.getOptimalDFTSize(width * 3 // 2))
    first, second = np.zeros((2, *size), np.float32)
    for left, top in corners.tolist():
        patch = np.s_[top : top + PATCH, left : left + PATCH]
        first[patch] = now.values[patch] * now.scale[top, left]
    second[:height, :width] = np.clip(before.values, -12, 12)  # or the brightest edge would draw every patch
    surface = cv2.idft(cv2.mulSpectrums(cv2.dft(first), cv2.dft(second), 0, conjB=True), flags=cv2.DFT_REAL_OUTPUT)
    peaks = np.flatnonzero((surface == cv2.dilate(surface, None)) & (surface > 0.3 * surface.max()))
    best = peaks[np.argsort(-surface.ravel()[peaks], kind="stable")[:count]]
    half = np.array(size[::-1]) // 2
    return ((np.stack([best % size[1], best // size[1]], axis=1) + half) % size[::-1] - half) @ (1, 1j)
