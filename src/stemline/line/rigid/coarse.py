"""The first pass over an image: a DBCF, about ten cells across, tried at every place and angle."""

import math

import cv2
import numpy as np

from stemline.core import floats as v
from stemline.core.compute import kernel
from stemline.core.floats import LANES
from stemline.filters.peaks import vertex
from stemline.line.rigid.harmonics import CELL_PX, CHANNELS, describe
from stemline.line.rigid.pyramid import Pyramid

TAPS = 160  # of a filter's weights, only the largest are used
TURN_CELLS = 1.25  # how far its typical weight moves from one angle to the next
_ABREAST = 4 * LANES


def turned(weights: np.ndarray, angle: float) -> np.ndarray:
    """A square (5, rows, columns) filter for the part turned by exp(i angle)."""
    side = weights.shape[1]
    matrix = cv2.getRotationMatrix2D((side // 2, side // 2), -math.degrees(angle), 1)
    size, x, y, axis_x, axis_y = (
        cv2.warpAffine(plane, matrix, (side, side), flags=cv2.INTER_CUBIC) for plane in weights
    )
    slope, axis = (x + 1j * y) * np.exp(1j * angle), (axis_x + 1j * axis_y) * np.exp(2j * angle)
    return np.array([size, slope.real, slope.imag, axis.real, axis.imag], np.float32)


def angle_step(weights: np.ndarray) -> float:
    offsets, energy = np.arange(weights.shape[1]) - weights.shape[1] // 2, (weights**2).sum(axis=0) + 1e-12
    return TURN_CELLS / max(math.sqrt(np.average(offsets**2 + offsets[:, None] ** 2, weights=energy)), 3)


class Bank:
    """A filter at the angles from -`most_turn` to `most_turn`, each scaled so that `own`, turned alike, scores 1."""

    def __init__(self, weights: np.ndarray, own: np.ndarray, most_turn: float) -> None:
        self.reach, widest = weights.shape[1] // 2, angle_step(weights)
        self._is_round = most_turn + widest / 2 >= math.pi
        if self._is_round:
            count = 4 * math.ceil(math.pi / 2 / widest)
            self._step, first = math.tau / count, 0
        else:
            count = 2 * math.ceil(most_turn / widest) + 1
            self._step, first = widest, -(count // 2)
        self._angles = (np.arange(-1, count + 1) + first) * self._step  # one more at each end, to compare with
        self._taps = np.empty((count + 2, min(TAPS, weights.size), 3), np.int64)
        self._weights = np.empty(self._taps.shape[:2], np.float32)
        for i, angle in enumerate(self._angles):
            flat = turned(weights, angle).ravel()
            kept = np.sort(np.argsort(-np.abs(flat), kind="stable")[:TAPS])
            self._taps[i] = np.column_stack(np.unravel_index(kept, weights.shape))
            self._weights[i] = flat[kept] / max(flat[kept] @ turned(own, angle).ravel()[kept], 1e-6)

    def scan(self, scene: Pyramid, cell_px: float, floor: float, least: float) -> tuple[np.ndarray, ...]:
        """The peaks of the response that reach `least`: their heights, places x + i y, and turns of length 1."""
        image, origin = scene.shrunk(cell_px / CELL_PX)
        found = _peaks(describe(image, floor), self.reach, self._taps, self._weights, self._is_round, least)
        height, x, y, index = found.T
        return height, (x + 1j * y) * cell_px + origin * (1 + 1j), np.exp(1j * (self._angles[0] + index * self._step))


@kernel
def respond_sparsely(padded: np.ndarray, offsets: np.ndarray, weights: np.ndarray, response: np.ndarray) -> None:
    """response[p] = sum_i weights[i] padded[p + offsets[i]], on flat arrays, 64 places at a time."""
    for start in range(0, len(response), _ABREAST):
        a = b = c = d = v.filled(0)
        for i in range(len(offsets)):
            at, weight = start + offsets[i], weights[i]
            a, b = a + v.load(padded, at) * weight, b + v.load(padded, at + LANES) * weight
            c, d = c + v.load(padded, at + 2 * LANES) * weight, d + v.load(padded, at + 3 * LANES) * weight
        v.store(a, response, start)
        v.store(b, response, start + LANES)
        v.store(c, response, start + 2 * LANES)
        v.store(d, response, start + 3 * LANES)


@kernel
def _peaks(
    cells: np.ndarray, reach: int, taps: np.ndarray, weights: np.ndarray, is_round: bool, least: float
) -> np.ndarray:
    """Rows of height, column, row and angle's index, for the tops among their neighbours in all three."""
    _, rows, columns = cells.shape
    # The zeros after one row are those before the next. A response has a border of one place, which holds no peak.
    stride, margin = columns + reach + 2, reach + 1
    plane, length = (rows + 2 * margin + 1) * stride + _ABREAST, -(-(rows + 2) * stride // _ABREAST) * _ABREAST
    padded, responses = np.zeros(CHANNELS * plane, np.float32), np.empty((3, length), np.float32)
    for channel in range(CHANNELS):
        for row in range(rows):
            target = padded[channel * plane + (row + margin) * stride + margin :]
            for column in range(columns):
                target[column] = cells[channel, row, column]
    offsets, found = np.empty(taps.shape[1], np.int64), [(0.0, 0.0, 0.0, 0.0) for _ in range(0)]
    for index in range(len(taps)):
        for i in range(len(offsets)):
            offsets[i] = taps[index, i, 0] * plane + taps[index, i, 1] * stride + taps[index, i, 2]
        respond_sparsely(padded, offsets, weights[index], responses[index % 3])
        before, now, after = responses[(index + 1) % 3], responses[(index + 2) % 3], responses[index % 3]
        for row in range(1, rows + 1 if index >= 2 else 0):
            for at in range(row * stride + 1, row * stride + columns + 1):
                top = now[np.uintp(at)]
                if top < least or not _is_top(now, at, stride):
                    continue
                if (top < before[at] and (is_round or index > 2)) or (
                    top < after[at] and (is_round or index < len(taps) - 1)
                ):
                    continue
                across, rise_x = vertex(now[at - 1], top, now[at + 1])
                down, rise_y = vertex(now[at - stride], top, now[at + stride])
                turn, rise = vertex(before[at], top, after[at])
                found.append((top + rise_x + rise_y + rise, at % stride - 1 + across, row - 1 + down, index - 1 + turn))
    peaks = np.empty((len(found), 4))
    for i, peak in enumerate(found):
        for j in range(4):
            peaks[i, j] = peak[j]
    return peaks


@kernel
def _is_top(response: np.ndarray, at: int, stride: int) -> bool:
    for step in (1, stride - 1, stride, stride + 1):
        if response[at] <= response[at - step] or response[at] < response[at + step]:
            return False
    return True
