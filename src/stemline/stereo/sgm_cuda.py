"""The matcher of sgm.py as CUDA kernels, which give the same disparities to the last bit.

A pixel's feature is its census in the low 16 bits and its grey level above them. The right image's features begin
`count` columns left of the image, where `count` is the number of disparities that the paths run over.
"""

from functools import cache, partial
from typing import Any

import numpy as np
from numba import cuda

from stemline.core.kernel_cache import cached
from stemline.stereo.lanes import BLOCK
from stemline.stereo.sgm import (
    CENSUS,
    EDGE_JUMP_PENALTY,
    JUMP_PENALTY,
    MAX_DISPARITY_PX,
    RIVAL_MARGIN,
    STEP_PENALTY,
    SUPPORT_NEEDED,
    SUPPORT_REACH,
    SUPPORT_TOLERANCE_PX,
    UNKNOWN,
)

WARP, EVERY_LANE = 32, 0xFFFFFFFF
RIGHTWARD, LEFTWARD, DOWNWARD = range(3)
NO_MATCH = 0xFFFF
THREADS = 128  # in a block that has one for each pixel
MOST_WORDS = MAX_DISPARITY_PX // 8
OFFERS = THREADS + MAX_DISPARITY_PX  # the right image's pixels that such a block can match

Array = Any  # on the GPU
i32, u32, u64, f32 = np.int32, np.uint32, np.uint64, np.float32
kernel, inlined = partial(cached, cuda.jit), cuda.jit(device=True)


@inlined
def _clamped(value: int, start: int, stop: int) -> int:
    return min(max(value, start), stop - 1)


@kernel
def describe(pair: Array, count: int, features: Array, seen_from_right: Array) -> None:
    """One thread a feature. It also clears `seen_from_right`."""
    column, row, side = cuda.grid(3)
    _, height, width = pair.shape
    if column >= count + width:
        return
    x = column - count
    centre, bits = pair[side, row, max(x, 0)], 0
    if x >= -(-width % BLOCK):  # as far past the edge as the CPU's last block reaches
        for dy, dx in CENSUS:
            bits = 2 * bits + int(pair[side, _clamped(row + dy, 0, height), _clamped(x + dx, 0, width)] < centre)
    features[(side * height + row) * (count + width) + column] = i32(centre) << 16 | bits
    seen_from_right[row, max(x, 0)] = NO_MATCH


@cache
def sweeper(count: int) -> Any:
    """The kernel that walks every path, one to a warp. Each lane keeps some neighbouring disparities in registers.

    `lines` has a row a path: its direction, first pixel, length, and the steps that only warm it up. `shares` gets what
    each direction adds to a pixel's totals, a byte a disparity and a word a lane. Both it and `features` are flat, as
    working out addresses would cost more than the matching.
    """
    own = count // WARP

    @kernel
    def sweep(features: Array, lines: Array, height: int, width: int, shares: Array) -> None:
        line, lane = lines[cuda.blockIdx.x], cuda.threadIdx.x
        direction, row, x, steps, warm_up = line[0], line[1], line[2], line[3], line[4]
        dy, dx = int(direction == DOWNWARD), int(direction == RIGHTWARD) - int(direction == LEFTWARD)
        left = row * (count + width) + count + x
        right = left + height * (count + width) - own * lane
        target = ((direction * height + row) * width + x) * WARP + lane
        costs, path = cuda.local.array(own, np.int32), cuda.local.array(own, np.int32)
        here = features[left]
        for k in range(own):
            costs[k], path[k] = _distance(here, features[right - k]), 0
        for step in range(steps):
            share, least = u64(0), i32(255)
            for k in range(own):
                share |= u64(u32(path[k] + dy * costs[k])) << u64(8 * k)
                path[k] += costs[k]
                least = min(least, path[k])
            if step >= warm_up:
                shares[u64(target)] = share

            # The next pixel is asked for first, so that it arrives while the lanes confer.
            stride = dy * (count + width) + dx
            left, right, target = left + stride, right + stride, target + (dy * width + dx) * WARP
            there = features[u64(left)]
            for k in range(own):
                costs[k] = features[u64(right - k)]
            # The first and last disparity stand in for their own missing neighbour: that step is never the least.
            below = cuda.shfl_up_sync(EVERY_LANE, path[own - 1], 1)
            beyond = cuda.shfl_down_sync(EVERY_LANE, path[0], 1)
            below, beyond = path[0] if lane == 0 else below, path[own - 1] if lane == WARP - 1 else beyond
            for level in range(5):
                least = min(least, cuda.shfl_xor_sync(EVERY_LANE, least, i32(1 << level)))
            edge = abs(i32((here >> 16) - (there >> 16)))
            jump = max(i32(JUMP_PENALTY - edge), i32(EDGE_JUMP_PENALTY))
            for k in range(own):
                above = path[k + 1] if k + 1 < own else beyond
                stepped, below = i32(min(below, above) + STEP_PENALTY), path[k]
                path[k] = min(i32(min(below, stepped) - least), jump)
                costs[k] = _distance(there, costs[k])
            here = there

    return sweep


@inlined
def _distance(feature: int, other: int) -> int:
    return cuda.popc(i32((feature ^ other) & 0xFFFF))


@inlined
def _byte(word: Any, index: int) -> Any:
    return i32(word >> u64(8 * index) & u64(255))


@inlined
def _add_up(shares: Array, row: int, x: int, totals: Array) -> None:
    """Eight disparities to a word, whose bytes add without carrying, as no total reaches 256."""
    for block in range(0, shares.shape[3], BLOCK // 8):  # read together, these words cost one trip to memory
        for k in range(BLOCK // 8):
            word = u64(block + k)
            totals[word] = shares[0, row, x, word] + shares[1, row, x, word] + shares[2, row, x, word]


@kernel
def choose(shares: Array, limit: int, seen_from_right: Array, winners: Array, refined: Array) -> None:
    """One thread a pixel. A block gathers its best matches of the right image's pixels before it hands them on."""
    (x, row), thread, width = cuda.grid(2), cuda.threadIdx.x, shares.shape[2]
    offers, best = cuda.shared.array(OFFERS, np.int32), i32(NO_MATCH)
    totals = cuda.local.array(MOST_WORDS, np.uint64)
    if x < width:
        _add_up(shares, row, x, totals)
    for at in range(thread, THREADS + limit, THREADS):
        offers[at] = NO_MATCH
    cuda.syncthreads()
    for word in range((limit + 7) // 8 if x < width else 0):
        eight = totals[word]
        for k in range(8):
            d = 8 * word + k
            if d < limit:
                candidate = i32(_byte(eight, k) << 8 | d)
                best = min(best, candidate)
                cuda.atomic.min(offers, u64(thread + limit - d), candidate)
    cuda.syncthreads()
    for at in range(thread, THREADS + limit, THREADS):
        right_x = x - thread - limit + at
        if 0 <= right_x < width:
            cuda.atomic.min(seen_from_right, (row, right_x), offers[at])
    if x < width:
        winners[row, x], refined[row, x] = best & 255, _refine(totals, x, best & 255, best >> 8, limit)


@inlined
def _refine(totals: Array, x: int, d: int, cost: int, limit: int) -> Any:
    """The V-shaped fit about a winner, or UNKNOWN if it has a distant rival."""
    rivals, lower, higher = 0, max(d - 1, 0), min(d + 1, limit - 1)
    for word in range((limit + 7) // 8):
        eight = totals[word]
        for k in range(8):
            rivals += int((8 * word + k < limit) & (_byte(eight, k) < i32(cost + RIVAL_MARGIN)))
    below = _byte(totals[lower // 8], lower % 8) - cost
    above = _byte(totals[higher // 8], higher % 8) - cost
    close = 1 + int(d > 0 and below < RIVAL_MARGIN) + int(above < RIVAL_MARGIN)
    if rivals > close or d > x or d >= limit - 1:
        return f32(UNKNOWN)
    return f32(d) + f32(below - above if d > 0 else 0) / f32(2 * max(below, above, 1))


@inlined
def _sorted(a: float, b: float, c: float) -> tuple[float, float, float]:
    return min(a, b, c), max(min(a, b), min(max(a, b), c)), max(a, b, c)


@kernel
def check(seen_from_right: Array, winners: Array, refined: Array, strips: Array, medians: Array) -> None:
    """The 3x3 median of the values that the right image agrees with. `strips` holds each row's start and stop."""
    x, row = cuda.grid(2)
    width = refined.shape[1]
    if x >= width:
        return
    found = cuda.local.array(3, np.float32)
    lows, middles, highs = (
        cuda.local.array(3, np.float32),
        cuda.local.array(3, np.float32),
        cuda.local.array(3, np.float32),
    )
    for i in range(3):
        y = _clamped(row + i - 1, strips[row, 0], strips[row, 1])
        for j in range(3):
            at = _clamped(x + j - 1, 0, width)
            d = winners[y, at]
            found[j] = refined[y, at] if abs((seen_from_right[y, max(at - d, 0)] & 255) - d) <= 1 else f32(UNKNOWN)
        lows[i], middles[i], highs[i] = _sorted(found[0], found[1], found[2])
    middle = _sorted(middles[0], middles[1], middles[2])[1]
    medians[row, x] = _sorted(max(lows[0], lows[1], lows[2]), middle, min(highs[0], highs[1], highs[2]))[1]


@kernel
def drop_specks(medians: Array, strips: Array, out: Array) -> None:
    x, row = cuda.grid(2)
    r, width = SUPPORT_REACH, out.shape[1]
    if x >= width:
        return
    value, support = medians[row, x], SUPPORT_NEEDED
    if r <= x < width - r:
        support = -1  # the pixel itself is one of the nine
        for k in range(9):
            y = _clamped(row + r * (k // 3 - 1), strips[row, 0], strips[row, 1])
            support += int(abs(medians[y, x + r * (k % 3 - 1)] - value) < SUPPORT_TOLERANCE_PX)
    out[row, x] = value if support >= SUPPORT_NEEDED and value >= 0 else f32(np.nan)
