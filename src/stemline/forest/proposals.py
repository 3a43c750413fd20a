"""Finds upright stems in a disparity map alone, for those that the detector misses."""

import numpy as np

from stemline.core.boxes import Detections
from stemline.core.compute import kernel
from stemline.core.frame import size_of
from stemline.core.rig import Pinhole
from stemline.detector.network import Findings

ROWS = 48
REACH_M = 10.0
DIAMETER_RANGE_M = (0.09, 1.3)
SHORTEST_M = 1.7
FATTENING_PX = 1.5  # matching spreads a near thing over its background
CONFIDENCE = 0.5
MOST_BUILT = 0.25  # of its length; less than for a detection, since nothing else speaks for it
MOST_CHAINS = 512
# A chain of runs, one a row: its last run, then sums for a line through their middles.
X, WIDTH, DISPARITY, LAST, FIRST, COUNT, SUM_Y, SUM_YY, SUM_X, SUM_XY, SUM_XX, SUM_WIDTH, SUM_WIDTH_2 = range(13)


def with_proposals(findings: Findings, disparity: np.ndarray, pinhole: Pinhole) -> Detections:
    """The stems found, followed by the upright things that none of them covers and that do not look built."""
    detections = findings.stems
    stems = _propose(disparity, pinhole, detections.axis_px, detections.width_px)
    if not len(stems):
        return detections
    axes, confidence = stems[:, 1:].reshape(-1, 2, 2), np.full(len(stems), CONFIDENCE)
    proposed = Detections.from_stems(axes, stems[:, 0], confidence, size_of(disparity))
    proposed.class_confidence[:] = 0
    return detections + proposed[findings.built_shares(axes, size_of(disparity)) < MOST_BUILT]


@kernel
def _runs(row: np.ndarray, pinhole: Pinhole, out: np.ndarray) -> int:
    """Stretches of one depth, as wide as a stem, with nothing as near on either side: (x, width, disparity)."""
    least = max(pinhole.focal_px * pinhole.baseline_m / REACH_M, 3.5)
    count, x = 0, 0
    while x < len(row):
        start, last, total, known = x, x, row[x], 1
        x += 1
        if not total >= least:
            continue
        while x < len(row) and x - last <= 3:
            if not np.isnan(row[x]):
                if abs(row[x] - total / known) > 0.75 + 0.04 * total / known:
                    break
                last, total, known = x, total + row[x], known + 1
            x += 1
        x = last + 1
        d, width = total / known, last - start + 1 - FATTENING_PX
        if start < d + 5 or last + 4 >= len(row) or row[start - 4] > d - 0.8 or row[last + 4] > d - 0.8:
            continue
        if width >= 4 and DIAMETER_RANGE_M[0] < width * pinhole.baseline_m / d < DIAMETER_RANGE_M[1]:
            out[count, X], out[count, WIDTH], out[count, DISPARITY] = (start + last) / 2, width, d
            count += 1
    return count


@kernel
def _chains(disparity: np.ndarray, pinhole: Pinhole, pitch: int) -> np.ndarray:
    chains, runs, count = np.zeros((MOST_CHAINS, 13)), np.empty((disparity.shape[1], 3)), 0
    for y in range(pitch // 2, disparity.shape[0], pitch):
        for run in runs[: _runs(disparity[y], pinhole, runs)]:
            home = -1
            for index in range(count):
                chain = chains[index]
                if (
                    0 < y - chain[LAST] <= 4 * pitch
                    and abs(run[X] - chain[X]) < 0.25 * chain[WIDTH] + 1 + 0.12 * (y - chain[LAST])
                    and abs(run[DISPARITY] - chain[DISPARITY]) < 0.7 + 0.03 * chain[DISPARITY]
                    and abs(run[WIDTH] - chain[WIDTH]) < 0.3 * chain[WIDTH] + 3
                ):
                    home = index
                    break
            if home < 0:
                if count == MOST_CHAINS:
                    continue
                home, count = count, count + 1
                chains[home, FIRST], chains[home, WIDTH] = y, run[WIDTH]
            chain, x, width = chains[home], run[X], run[WIDTH]
            chain[X], chain[WIDTH], chain[DISPARITY], chain[LAST] = x, (chain[WIDTH] + width) / 2, run[DISPARITY], y
            for field, value in enumerate((1.0, float(y), float(y * y), x, x * y, x * x, width, width * width)):
                chain[COUNT + field] += value
    return chains[:count]


@kernel
def _propose(disparity: np.ndarray, pinhole: Pinhole, known_axes: np.ndarray, known_widths: np.ndarray) -> np.ndarray:
    """(N, 5) rows of width, base x, base y, top x and top y: the chains that are long, straight and even."""
    pitch = max(disparity.shape[0] // ROWS, 1)
    stems, count = np.empty((MOST_CHAINS, 5)), 0
    for chain in _chains(disparity, pinhole, pitch):
        runs, length = chain[COUNT], chain[LAST] - chain[FIRST] + pitch
        tall = length * pinhole.baseline_m / chain[DISPARITY] > SHORTEST_M or length > 0.6 * disparity.shape[0]
        if runs < 8 or runs < 0.55 * length / pitch or not tall:
            continue
        x, y, width = chain[SUM_X] / runs, chain[SUM_Y] / runs, chain[SUM_WIDTH] / runs
        together = chain[SUM_XY] / runs - x * y
        lean = together / (chain[SUM_YY] / runs - y * y)
        crooked = chain[SUM_XX] / runs - x * x - lean * together > (0.1 * width + 0.8) ** 2
        uneven = chain[SUM_WIDTH_2] / runs - width * width > (0.15 * width + 1.5) ** 2
        taken = False
        for index in range(len(known_widths)):
            (base_x, base_y), (top_x, top_y) = known_axes[index, 0], known_axes[index, 1]
            known_x = top_x + (base_x - top_x) * (y - top_y) / max(base_y - top_y, 1.0)
            taken |= abs(known_x - x) < (known_widths[index] + width) / 2
        if not (crooked or uneven or taken or abs(lean) > 0.4):
            base, top = chain[LAST] + pitch / 2, chain[FIRST] - pitch / 2
            for field, value in enumerate((width, x + lean * (base - y), base, x + lean * (top - y), top)):
                stems[count, field] = value
            count += 1
    return stems[:count]
