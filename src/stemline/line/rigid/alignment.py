"""Moving probes onto an image, and saying how well each then agrees.

A pose is two complex numbers: the part's point p = x + i y lies at centre + turn p.
"""

from typing import Any

import numpy as np

from stemline.core import floats as v
from stemline.core.arrays import read_only
from stemline.core.compute import inlined, kernel, solve_symmetric
from stemline.core.floats import LANES
from stemline.line.rigid.probes import CONTRAST, FACTS, WEIGHT, XX, XY, YY, Probes, X, Y
from stemline.line.rigid.pyramid import Pyramid, level_for, sample

UNLIKE, ALIKE = 0.5, 0.9  # the correlations at which a probe earns nothing, and all
ASKEW, LINED_UP = 0.55, 0.85  # likewise for its presence
FADED, SHOWN = 0.12, 0.35  # and for its strength
DIMMEST = 0.12  # of the taught contrast: dimmer edges than this are judged as if the light were this good
PRESENCE_CREDIT = 0.5  # relief that is turned to the lamp swaps its light and dark sides
SETTLED_PITCHES = 0.05
# The rows of a verdict.
AGREEMENT, PRESENCE, CORRELATION, STRENGTH = range(4)


def align(probes: Probes, scene: Pyramid, poses: np.ndarray, steps: int, hopeless: float = 0.0) -> np.ndarray:
    """Improve complex (N, 2) `poses` in place, and give their (N, 4, probes) verdicts.

    A pose that scores under `hopeless` is left as it is.
    """
    levels = np.maximum(level_for(probes.pitch_px) + np.rint(np.log2(np.abs(poses[:, 1]))), 0)
    verdicts = np.empty((len(poses), 4, len(probes.blocks) * LANES), np.float32)
    for level in set(levels.tolist()):
        view, rows = (read_only(scene[int(level)]), 2.0**level), np.flatnonzero(levels == level)
        _align_all(
            (probes.points, probes.blocks, float(probes.pitch_px)), view, poses, verdicts, rows, steps, float(hopeless)
        )
    return verdicts[..., : len(probes.centres)]


@kernel
def _align_all(
    probes: tuple[np.ndarray, np.ndarray, float],
    view: tuple[np.ndarray, float],
    poses: np.ndarray,
    verdicts: np.ndarray,
    rows: np.ndarray,
    steps: int,
    hopeless: float,
) -> None:
    (points, blocks, pitch_px), (image, shrink) = probes, view
    pulls = np.empty((2, verdicts.shape[2]), np.float32)
    values, reach = np.empty((4, points.shape[1]), np.float32), 1.0
    for block in range(len(blocks)):
        for lane in range(LANES):
            reach = max(reach, abs(blocks[block, X - FACTS, lane]), abs(blocks[block, Y - FACTS, lane]))
    for i in rows:
        centre, turn = poses[i, 0], poses[i, 1]
        for step in range(steps + 1):
            sample(image, points, centre / shrink, turn / shrink, values)
            if _compare(blocks, values, verdicts[i], pulls) < hopeless * min(0.6 + 0.2 * step, 1) or step == steps:
                break
            shift, twist = _step(blocks, verdicts[i], pulls, pitch_px, reach)
            centre, turn = centre + turn * shift, turn * (1 + twist)
            if abs(shift) + reach * abs(twist) < SETTLED_PITCHES * pitch_px:
                break
        poses[i, 0], poses[i, 1] = centre, turn


@inlined
def _ramp(value: Any, low: float, high: float) -> Any:
    return v.minimum(v.maximum((value - low) * (1 / (high - low)), 0), 1)


@inlined
def _fact(blocks: np.ndarray, block: int, fact: int) -> Any:
    return v.load(blocks, ((block + 1) * blocks.shape[1] - FACTS + fact) * LANES)


@kernel
def _compare(blocks: np.ndarray, values: np.ndarray, verdict: np.ndarray, pulls: np.ndarray) -> float:
    """The score: the weighted mean of the probes' agreement.

    With x a patch less its mean and t the probe's look, correlation = x . t / |x|. Strength is |x| over the probe's
    contrast times the gain that the agreeing probes share. Presence asks only for an edge that runs the same way,
    though it be shifted or have its bright side swapped. pulls = (x . dt/dx, x . dt/dy) / x . t.
    """
    samples, row = (blocks.shape[1] - FACTS) // 3, verdict.shape[1]
    found = taught = score = v.filled(0)
    for block in range(len(blocks)):
        total = squares = along = by_x = by_y = v.filled(0)
        at, start, looks = block * LANES, block * samples * LANES, block * blocks.shape[1] * LANES
        first = v.load(values, start)  # taken off, or float32 would lose a faint patch's spread
        for k in range(samples):
            seen, look = v.load(values, start + k * LANES) - first, looks + 3 * k * LANES
            total, squares, along = total + seen, squares + seen * seen, along + seen * v.load(blocks, look)
            by_x, by_y = by_x + seen * v.load(blocks, look + LANES), by_y + seen * v.load(blocks, look + 2 * LANES)
        length = v.sqrt(v.maximum(squares - total * total * (1 / samples), 0) + 0.1 * samples)
        correlation, contrast = along / length, _fact(blocks, block, CONTRAST) + 1e-6
        gain = length * v.maximum(correlation, 0.6)
        v.store(by_x / gain, pulls, at)
        v.store(by_y / gain, pulls, row + at)
        shifted = (by_x * by_x + by_y * by_y) / (_fact(blocks, block, XX) + _fact(blocks, block, YY) + 1e-9)
        v.store(v.sqrt(along * along + shifted) / length, verdict, PRESENCE * row + at)
        v.store(correlation, verdict, CORRELATION * row + at)
        v.store(length / contrast, verdict, STRENGTH * row + at)
        vote = _fact(blocks, block, WEIGHT) * _ramp(correlation, UNLIKE, ALIKE)
        found, taught = found + vote * length, taught + vote * contrast
    shared_gain = max(v.total(found) / (v.total(taught) + 1e-9), DIMMEST)
    for block in range(len(blocks)):
        at = block * LANES
        strength = v.load(verdict, STRENGTH * row + at) * (1 / shared_gain)
        shown, alike = _ramp(strength, FADED, SHOWN), _ramp(v.load(verdict, CORRELATION * row + at), UNLIKE, ALIKE)
        presence = shown * v.maximum(_ramp(v.load(verdict, PRESENCE * row + at), ASKEW, LINED_UP), alike)
        agreement = v.maximum(shown * alike, presence * PRESENCE_CREDIT)
        v.store(strength, verdict, STRENGTH * row + at)
        v.store(presence, verdict, PRESENCE * row + at)
        v.store(agreement, verdict, AGREEMENT * row + at)
        score += _fact(blocks, block, WEIGHT) * agreement
    return v.total(score)


@kernel
def _step(
    blocks: np.ndarray, verdict: np.ndarray, pulls: np.ndarray, pitch_px: float, reach: float
) -> tuple[complex, complex]:
    """One of Gauss and Newton: the d(p) = shift + twist p that minimises sum w |x / (x . t) - t + grad(t) d|^2."""
    sums, row = np.zeros((4, 5, LANES), np.float32), verdict.shape[1]
    for block in range(len(blocks)):
        at = block * LANES
        xx, xy, yy = _fact(blocks, block, XX), _fact(blocks, block, XY), _fact(blocks, block, YY)
        x, y = _fact(blocks, block, X) * (1 / reach), _fact(blocks, block, Y) * (1 / reach)
        pull_x, pull_y, stiffness = v.load(pulls, at), v.load(pulls, row + at), (xx + yy) * pitch_px + 1e-6
        weight = _fact(blocks, block, WEIGHT) * _ramp(v.load(verdict, CORRELATION * row + at), 0.1, 0.9)
        weight *= _ramp(v.load(verdict, STRENGTH * row + at), 0.05, 0.6)
        # An edge that lies far off may be another thing's.
        weight = weight / (1 + (pull_x * pull_x + pull_y * pull_y) / (stiffness * stiffness))
        _add_equation(sums, 0, xx * weight, xy * weight, pull_x * weight, x, y)
        _add_equation(sums, 1, xy * weight, yy * weight, pull_y * weight, x, y)
        x_weight, y_weight = x * weight, y * weight
        _add_equation(
            sums,
            2,
            xx * x_weight + xy * y_weight,
            xy * x_weight + yy * y_weight,
            pull_x * x_weight + pull_y * y_weight,
            x,
            y,
        )
        _add_equation(
            sums,
            3,
            xy * x_weight - xx * y_weight,
            yy * x_weight - xy * y_weight,
            pull_y * x_weight - pull_x * y_weight,
            x,
            y,
        )
    normal, step = np.empty((4, 4)), np.empty(4)
    for j in range(4):
        step[j] = -v.total(v.load(sums, (5 * j + 4) * LANES))
        for k in range(4):
            normal[j, k] = v.total(v.load(sums, (5 * j + k) * LANES))
    damping = 0.004 * (normal[0, 0] + normal[1, 1])  # a round part leaves its angle open
    for j in range(4):
        normal[j, j] += damping
    if not solve_symmetric(normal, step):
        return 0j, 0j
    shift, twist = complex(step[0], step[1]), complex(step[2], step[3])
    shortened = min(2 * pitch_px / (abs(shift) + abs(twist) + 1e-9), 1.0)
    return shift * shortened, twist * (shortened / max(reach, 4 * pitch_px))


@inlined
def _add_equation(sums: np.ndarray, equation: int, across: Any, down: Any, pull: Any, x: Any, y: Any) -> None:
    at = 5 * equation * LANES
    for term in (across, down, across * x + down * y, down * x - across * y, pull):
        v.store(v.load(sums, at) + term, sums, at)
        at += LANES
