"""How likely each cell of a stem's strips is to be its edge.

Side light, furrows and stems behind give stronger gradients than the edge often has, so a network of 834 weights
weighs several cues. training/edges.py fits it.
"""

from functools import cache
from importlib.resources import files
from typing import NamedTuple

import numpy as np

from stemline.core.compute import kernel
from stemline.forest.strips import BANDS, BEHIND, LEFT, RIGHT, ROWS

CUES, REACH, HIDDEN = 7, 3, 16
QUIET = 9.0  # squared grey levels of gradient that are no more than noise


class Weights(NamedTuple):
    """One convolution along the cells, then two sums of its outputs: for an edge here, and for bark here."""

    first: np.ndarray  # (HIDDEN, CUES, 2 REACH + 1)
    first_bias: np.ndarray
    second: np.ndarray  # (2, HIDDEN)
    second_bias: np.ndarray


@cache
def shipped_weights() -> Weights:
    with (files("stemline.forest") / "edges.npz").open("rb") as file:
        return Weights(**np.load(file))


@kernel
def cues_of(strips: np.ndarray, half: float, clear: np.ndarray) -> np.ndarray:
    """By cue, side (left, right), band, and gap between cells from the axis outward, with REACH zeros at both ends.

    `half` is the edges' expected distance from the axis, in cells.
    """
    cells = strips.shape[3]
    middle, rim = cells // 2 - 1, int(cells / 2 - 0.6 * half)
    cues, sums = np.zeros((CUES, 2, BANDS, middle + 2 * REACH), np.float32), np.empty((5, cells - 1), np.float32)
    for band in range(BANDS):
        if not clear[band]:
            continue
        sums[:] = 0
        for row in range(ROWS):
            left, right, behind = strips[band, row, LEFT], strips[band, row, RIGHT], strips[band, row, BEHIND]
            offset = np.float32(0)
            for cell in range(rim, cells - rim):
                offset += (left[cell] - right[cell]) / np.float32(cells - 2 * rim)
            for cell in range(cells - 1):
                a, b = left[cell + 1] - left[cell], right[cell + 1] - right[cell]
                unlike = (left[cell] + left[cell + 1] - right[cell] - right[cell + 1]) / np.float32(2) - offset
                gap = (behind[cell] + behind[cell + 1]) / np.float32(2)
                sums[0, cell] += a * b
                sums[1, cell] += a * a + b * b
                sums[2, cell] += a + b
                sums[3, cell] += unlike * unlike
                sums[4, cell] += min(max(gap, np.float32(-1)), np.float32(1.5)) if gap == gap else np.float32(0.5)
        usual = sums[3, rim : cells - rim - 1].mean() / ROWS
        for side in range(2):
            for out in range(middle):
                cell = middle + (2 * side - 1) * out
                shared, energy, slope = sums[0, cell] / ROWS, sums[1, cell] / ROWS, sums[2, cell] / (2 * ROWS)
                values = (
                    np.log1p(max(shared, 0.0) / QUIET),
                    np.log1p(slope * slope / 2),  # of what runs along the stem
                    (4 * shared - energy) / (energy + 2 * QUIET),
                    np.log1p(max(energy - 2 * shared, 0.0) / (2 * QUIET)),
                    np.log((sums[3, cell] / ROWS + 4) / (usual + 4)),
                    sums[4, cell] / ROWS,
                    (out - half) / (0.25 * half + 1.5),
                )
                for cue, value in enumerate(values):
                    cues[cue, side, band, REACH + out] = value
    return cues


@kernel
def edge_scores(cues: np.ndarray, weights: Weights) -> np.ndarray:
    """By side, band and gap: log softmax over the gaps of edge(gap) + the sum of bark(g) for g up to that gap."""
    line = cues.reshape(CUES, -1)  # one long convolution is much faster than many short ones
    count, gaps = line.shape[1] - 2 * REACH, cues.shape[3] - 2 * REACH
    outputs, hidden = np.zeros((2, line.shape[1]), np.float32), np.empty(count, np.float32)
    for unit in range(HIDDEN):
        hidden[:] = weights.first_bias[unit]
        for cue in range(CUES):
            for tap in range(2 * REACH + 1):
                weight, shifted = weights.first[unit, cue, tap], line[cue, tap:]
                for index in range(count):
                    hidden[index] += weight * shifted[index]
        for kind in range(2):
            weight = weights.second[kind, unit]
            for index in range(count):
                outputs[kind, index] += weight * max(hidden[index], np.float32(0))
    scores = np.empty((2, BANDS, gaps))
    for side in range(2):
        for band in range(BANDS):
            start, bark, best, total = (side * BANDS + band) * cues.shape[3], 0.0, -np.inf, 0.0
            for gap in range(gaps):
                bark += outputs[1, start + gap] + weights.second_bias[1]
                scores[side, band, gap] = outputs[0, start + gap] + bark
                best = max(best, scores[side, band, gap])
            for gap in range(gaps):
                total += np.exp(scores[side, band, gap] - best)
            for gap in range(gaps):
                scores[side, band, gap] -= best + np.log(total)
    return scores
