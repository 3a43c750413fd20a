"""Moving probes onto an image, and saying how well each then agrees.

A pose is two complex numbers: the part's point p = x + i y lies at centre + turn p.
"""

import math

import numpy as np

from stemline.core import floats as v
from stemline.core.compute import inlined, kernel, solve_symmetric
from stemline.core.floats import LANES
from stemline.line.probes import Probes
from stemline.line.pyramid import Pyramid, level_for, sample

UNLIKE, ALIKE = 0.5, 0.9  # the correlations at which a probe earns nothing, and all
LINED_UP = 0.55, 0.85
FADED, PRESENT = 0.12, 0.35  # likewise for its contrast, as a share of what the part's other edges lead one to expect
DIMMEST = 0.12  # of the taught contrast: dimmer edges than this are judged as if the light were this good
FLIPPED_CREDIT = 0.5  # relief that is turned to the lamp swaps its light and dark sides
SETTLED_PITCHES = 0.02
# Rows of what is known of each probe.
AGREEMENT, PRESENCE, CORRELATION, STRENGTH = range(4)


def align(probes: Probes, scene: Pyramid, poses: np.ndarray, steps: int, hopeless: float = 0.0) -> np.ndarray:
    """Improve complex (N, 2) `poses` in place. Gives (N, 4, probes): what is known of each.

    A pose that scores under `hopeless` is left as it is.
    """
    scale = float(np.abs(poses[:, 1]).mean()) if len(poses) else 1.0
    level = max(level_for(probes.pitch_px) + round(math.log2(scale)), 0)
    return _align_all(probes, scene[level], 2.0**level, poses, steps, hopeless)


@kernel
def _align_all(
    probes: Probes, image: np.ndarray, shrink: float, poses: np.ndarray, steps: int, hopeless: float
) -> np.ndarray:
    count = len(probes.centres)
    verdicts, pulls = np.zeros((len(poses), 4, count), np.float32), np.empty((count, 2), np.float32)
    values, reach = np.empty((4, probes.points.shape[1]), np.float32), 1e-6
    for centre in probes.centres:
        reach = max(reach, abs(centre))
    for i in range(len(poses)):
        centre, turn = poses[i, 0], poses[i, 1]
        for step in range(steps + 1):
            sample(image, probes.points, centre / shrink, turn / shrink, values)
            if _compare(probes, values, verdicts[i], pulls) < hopeless * min(0.5 + 0.25 * step, 1) or step == steps:
                break
            shift, twist = _step(probes, verdicts[i], pulls, reach)
            centre, turn = centre + turn * shift, turn * (1 + twist)
            if abs(shift) + reach * abs(twist) < SETTLED_PITCHES * probes.pitch_px:
                break
        poses[i, 0], poses[i, 1] = centre, turn
    return verdicts


@inlined
def _ramp(value: float, low: float, high: float) -> float:
    return min(max((value - low) / (high - low), 0.0), 1.0)


@kernel
def _compare(probes: Probes, values: np.ndarray, verdict: np.ndarray, pulls: np.ndarray) -> float:
    """The score: the weighted mean of the probes' agreement.

    With x a patch less its mean and t the probe's look, correlation = x . t / |x|. Strength is |x| over the probe's
    contrast times the gain that the agreeing probes share. pulls = (x . dt/dx, x . dt/dy) / x . t.
    """
    count, _, samples = probes.looks.shape
    found, taught = 0.0, 1e-9
    for i in range(count):
        total = squares = along = by_x = by_y = v.filled(0)
        first = values[0, i * samples]  # taken off, or float32 would lose a faint patch's spread
        for at in range(0, samples, LANES):
            seen, look = v.load(values, i * samples + at) - first, 3 * i * samples + at
            total, squares, along = total + seen, squares + seen * seen, along + seen * v.load(probes.looks, look)
            by_x += seen * v.load(probes.looks, look + samples)
            by_y += seen * v.load(probes.looks, look + 2 * samples)
        length = math.sqrt(max(v.total(squares) - v.total(total) ** 2 / samples, 0.0) + 0.1 * samples)
        correlation = v.total(along) / length
        gain = length * max(correlation, 0.6)
        pulls[i, 0], pulls[i, 1] = v.total(by_x) / gain, v.total(by_y) / gain
        verdict[CORRELATION, i], verdict[STRENGTH, i] = correlation, length / probes.contrast[i]
        bent = (v.total(by_x) ** 2 + v.total(by_y) ** 2) / (probes.stiffness[i, 0] + probes.stiffness[i, 2] + 1e-9)
        verdict[PRESENCE, i] = _ramp(math.sqrt(correlation**2 + bent / length**2), *LINED_UP)
        vote = probes.weights[i] * _ramp(correlation, UNLIKE, ALIKE)
        found, taught = found + vote * length, taught + vote * probes.contrast[i]
    shared_gain, score = max(found / taught, DIMMEST), 0.0
    for i in range(count):
        verdict[STRENGTH, i] /= shared_gain
        shown, alike = _ramp(verdict[STRENGTH, i], FADED, PRESENT), _ramp(verdict[CORRELATION, i], UNLIKE, ALIKE)
        verdict[PRESENCE, i] = shown * max(verdict[PRESENCE, i], alike)
        verdict[AGREEMENT, i] = max(shown * alike, FLIPPED_CREDIT * verdict[PRESENCE, i])
        score += probes.weights[i] * verdict[AGREEMENT, i]
    return score


@kernel
def _step(probes: Probes, verdict: np.ndarray, pulls: np.ndarray, reach: float) -> tuple[complex, complex]:
    """One of Gauss and Newton: the d(p) = shift + twist p that minimises sum w |x / (x . t) - t + grad(t) d|^2."""
    normal, step = np.zeros((4, 4)), np.zeros(4)
    for i in range(len(probes.centres)):
        xx, xy, yy = probes.stiffness[i, 0], probes.stiffness[i, 1], probes.stiffness[i, 2]
        weight = probes.weights[i] * _ramp(verdict[CORRELATION, i], 0.1, 0.9) * _ramp(verdict[STRENGTH, i], 0.05, 0.6)
        if weight > 0:
            # An edge that lies far off may be another thing's.
            weight /= 1 + (pulls[i, 0] ** 2 + pulls[i, 1] ** 2) / ((xx + yy) * probes.pitch_px + 1e-6) ** 2
            x, y = probes.centres[i].real / reach, probes.centres[i].imag / reach
            across, down = (1.0, 0.0, x, -y), (0.0, 1.0, y, x)
            for j in range(4):
                step[j] -= weight * (across[j] * pulls[i, 0] + down[j] * pulls[i, 1])
                first, second = weight * (across[j] * xx + down[j] * xy), weight * (across[j] * xy + down[j] * yy)
                for k in range(4):
                    normal[j, k] += first * across[k] + second * down[k]
    damping = 0.004 * (normal[0, 0] + normal[1, 1])  # a round part leaves its angle open
    for j in range(4):
        normal[j, j] += damping
    if not solve_symmetric(normal, step):
        return 0j, 0j
    shift, twist = complex(step[0], step[1]), complex(step[2], step[3])
    shortened = min(2 * probes.pitch_px / (abs(shift) + abs(twist) + 1e-9), 1.0)
    return shift * shortened, twist * (shortened / reach)
