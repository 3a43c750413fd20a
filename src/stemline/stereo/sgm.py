"""The kernels of census semi-global matching. One pixel's costs, for every disparity, are one row of lanes."""

from typing import Any, NamedTuple

import numpy as np

from stemline.core.compute import inlined, kernel
from stemline.stereo import lanes as v

# (dy, dx) of the neighbours that a pixel is compared with, eight to a byte.
CENSUS = (
    *((-1, -1), (-1, 1), (1, -1), (1, 1), (0, -2), (0, 2), (-2, 0), (2, 0)),
    *((-2, -2), (-2, 2), (2, -2), (2, 2), (-1, -3), (1, 3), (1, -3), (-1, 3)),
)
MAX_DISPARITY_PX = 256  # a disparity is kept in one byte
PLANES = len(CENSUS) // 8
REACH = 3
STEP_PENALTY = 10
JUMP_PENALTY = 48
EDGE_JUMP_PENALTY = 14
RIVAL_MARGIN = 6
UNKNOWN = -8.0
SUPPORT_REACH = 3
SUPPORT_NEEDED = 3
SUPPORT_TOLERANCE_PX = 1.5


class Strip(NamedTuple):
    """Rows that are matched apart from the rest. Their downward paths begin at `warm_from`."""

    warm_from: int
    start: int
    stop: int


@inlined
def _census_row(padded: np.ndarray, row: int, width: int, mirror: int, planes: np.ndarray) -> None:
    """Bit k of a pixel is whether its k-th neighbour is darker. `mirror` is -1 for an image flipped left to right."""
    block, stride = v.zeros((0,)), padded.shape[1]
    for x in range(0, width, v.BLOCK):
        at = (row + REACH) * stride + REACH + x
        centre = v.load(block, padded, at)
        for plane in range(PLANES):
            bits = block
            for bit in range(8):
                dy, dx = CENSUS[8 * plane + bit]
                bits = v.add(
                    v.add(bits, bits), v.is_less(v.load(block, padded, at + dy * stride + mirror * dx), centre)
                )
            v.store(bits, planes, plane * planes.shape[1] + x)


@inlined
def _carry(path: Any, jump: int) -> Any:
    """min(L(d), L(d - 1) + P1, L(d + 1) + P1, min L + P2) - min L: what a path hands to its next pixel."""
    wall = v.filled(path, 127)
    stepped = v.add(v.minimum(v.from_below(path, wall), v.from_above(path, wall)), v.filled(path, STEP_PENALTY))
    return v.minimum(v.subtract(v.minimum(path, stepped), v.least_in_all(path)), v.filled(path, jump))


@inlined
def _jump_penalties(padded: np.ndarray, row: int, dy: int, dx: int, penalties: np.ndarray) -> None:
    """P2 between each pixel and its neighbour, lower across an edge in the image."""
    here, there = padded[row + REACH, REACH:], padded[row + REACH + dy, REACH + dx :]
    for x in range(len(penalties)):
        penalties[x] = max(JUMP_PENALTY - abs(np.int16(here[x]) - np.int16(there[x])), EDGE_JUMP_PENALTY)


@inlined
def _decide(
    totals: np.ndarray,
    best: np.ndarray,
    rivals: np.ndarray,
    seen_from_right: np.ndarray,
    limit: int,
    around: np.ndarray,
    out: np.ndarray,
) -> None:
    """Keep a winner that has no distant rival and that the right image agrees with; refine it by a V-shaped fit."""
    for x in range(len(out)):  # looking up is kept apart, so that the sums can be vectorised
        at = np.uint64(x)
        d = int(np.int64(best[at] & 255))
        around[0, at] = totals[x][np.uint64(max(d - 1, 0))]
        around[1, at] = totals[x][np.uint64(min(d + 1, limit - 1))]
        around[2, at] = seen_from_right[np.uint64(max(x - d, 0))] & 255
    for x in range(len(out)):
        at = np.uint64(x)
        d, cost = int(np.int64(best[at] & 255)), int(np.int64(best[at] >> 8))
        below, above = int(np.int64(around[0, at])) - cost, int(np.int64(around[1, at])) - cost
        answer = np.int64(around[2, at])
        close = 1 + ((d > 0) & (below < RIVAL_MARGIN)) + (above < RIVAL_MARGIN)
        sure = (rivals[at] <= close) & (abs(answer - d) <= 1) & (d <= x) & (d < limit - 1)
        refined = np.float32(d) + np.float32((below - above) * (d > 0)) / np.float32(2 * max(below, above, 1))
        out[at] = refined if sure else np.float32(UNKNOWN)


@kernel
def match_strip(
    left: np.ndarray,
    flipped_right: np.ndarray,
    blocks: tuple[int, ...],
    limit: int,
    warm_from: int,
    start: int,
    stop: int,
    out: np.ndarray,
) -> None:
    """Fill rows `start` to `stop` of `out` with the d < limit that minimises C + carries from left, right and above.

    C(x, d) is the Hamming distance between the census of left x and right x - d. A path is L = C + carry(L before).
    Both images are padded by REACH, and by BLOCK more on the right. No cost volume is kept: each row's leftward sweep
    runs in the same loop as the next row's rightward one, so that the processor overlaps their chains.
    """
    width, count, zero = out.shape[1], v.BLOCK * len(blocks), v.zeros(blocks)
    left_bits, right_bits = (
        np.zeros((PLANES, width + v.BLOCK), np.uint8),
        np.zeros((PLANES, width + count + v.BLOCK), np.uint8),
    )
    costs, totals = np.zeros((2, width, count), np.uint8), np.zeros((2, width, count), np.uint8)
    downward = np.zeros((width, count), np.uint8)
    side_jumps, down_jumps = np.zeros((2, width + 1), np.uint8), np.zeros(width, np.uint8)
    best, rivals, seen_from_right = np.zeros(width, np.uint16), np.zeros(width, np.uint16), np.zeros(width, np.uint16)
    around, unwanted = np.zeros((3, width), np.uint8), np.zeros(count, np.uint8)
    for d in range(limit, count):
        unwanted[d] = 255
    barred, no_match = v.load(zero, unwanted, 0), v.numbered(v.filled(zero, 255))

    for row in range(warm_from, stop + 1):
        new, old, source = row & 1, 1 - (row & 1), min(row, stop - 1)
        _census_row(left, source, width, 1, left_bits)
        _census_row(flipped_right, source, width, -1, right_bits)
        _jump_penalties(left, source, 0, -1, side_jumps[new])
        _jump_penalties(left, source, 1, 0, down_jumps)
        rightward, leftward, right_best = zero, zero, no_match
        for step in range(width):
            x, back = np.uint64(step), width - 1 - step
            cost = zero
            for plane in range(PLANES):
                candidates_bits = v.load(zero, right_bits, plane * right_bits.shape[1] + back)
                cost = v.add(cost, v.differing_bits(v.filled(zero, left_bits[plane, x]), candidates_bits))
            from_above = v.add(cost, v.load(zero, downward, step * count))
            v.store(_carry(from_above, down_jumps[x]), downward, step * count)
            v.store(cost, costs, (new * width + step) * count)
            v.store(v.add(from_above, rightward), totals, (new * width + step) * count)
            rightward = _carry(v.add(cost, rightward), side_jumps[new, np.uint64(step + 1)])
            if row <= start:
                continue

            x, at = np.uint64(back), (old * width + back) * count
            total = v.either(v.add(v.load(zero, totals, at), leftward), barred)
            leftward = _carry(v.add(v.load(zero, costs, at), leftward), side_jumps[old, x])
            v.store(total, totals, at)
            candidates = v.numbered(total)
            winner = v.least(candidates)
            best[x], rivals[x] = winner, v.count_less(total, v.filled(zero, (winner >> 8) + RIVAL_MARGIN))
            # Lane d holds the best match so far of right pixel x - d, so lane 0 has seen all of its candidates.
            right_best = v.minimum(v.from_above(right_best, no_match), candidates)
            seen_from_right[x] = v.first(right_best)
        if row > start:
            _decide(totals[old], best, rivals, seen_from_right, limit, around, out[row - 1])


@kernel
def drop_specks(found: np.ndarray, out: np.ndarray) -> None:
    """Copy the values that enough pixels on a ring around them agree with; the rest, and UNKNOWN, become NaN."""
    r, (height, width) = SUPPORT_REACH, found.shape
    for row in range(height):
        above, level, below, target = found[max(row - r, 0)], found[row], found[min(row + r, height - 1)], out[row]
        for x in range(r):
            for edge in (x, width - 1 - x):
                target[edge] = level[edge] if level[edge] >= 0 else np.nan
        for x in range(width - 2 * r):
            a, b, c = np.uint64(x), np.uint64(x + r), np.uint64(x + 2 * r)
            value, tolerance = level[b], np.float32(SUPPORT_TOLERANCE_PX)
            support = (
                np.int32(abs(above[a] - value) < tolerance)
                + np.int32(abs(above[b] - value) < tolerance)
                + np.int32(abs(above[c] - value) < tolerance)
                + np.int32(abs(level[a] - value) < tolerance)
                + np.int32(abs(level[c] - value) < tolerance)
                + np.int32(abs(below[a] - value) < tolerance)
                + np.int32(abs(below[b] - value) < tolerance)
                + np.int32(abs(below[c] - value) < tolerance)
            )
            target[b] = value if (support >= SUPPORT_NEEDED) & (value >= 0) else np.float32(np.nan)
