"""Direct image alignment on SE(3): the kernels.

A keyframe is a few thousand high-gradient pixels with known inverse depth. Alignment finds the motion that makes the
current image, sampled where they land, look like them.
"""

import numpy as np

from stemline.core.compute import inlined, kernel, quantile, solve_symmetric
from stemline.core.rig import Pinhole
from stemline.core.vectors import moved, turned, turned_back, vector
from stemline.stereo.subpixel import refine_disparity

# Rows of a level's (FIELDS, N) points. The last six are d(brightness) / d(translation, rotation).
RAY_X, RAY_Y, INVERSE_DEPTH, BRIGHTNESS, GRADIENT, SLOPE_X, SLOPE_Y, JACOBIAN = range(8)
FIELDS = JACOBIAN + 6

FAINTEST_GRADIENT = 1.5  # grey levels per pixel
GRADIENT_KNEE = 6.0  # above this, a full-size residual comes from position more than from noise
AGREEMENT_PX = 0.6
BURNT_OUT = 250
UNJUDGED = -1.0
FEWEST_POINTS = 30
OFFSET = 9  # of the ten unknowns of `align_with_faults`: translation, rotation, skew and this
SCALE_SAMPLES = 160


@kernel
def select_points(
    image: np.ndarray, level: int, cell: int, disparity: np.ndarray, right: np.ndarray, pinhole: Pinhole
) -> np.ndarray:
    """The steepest pixel in each cell of one pyramid level, away from jumps in depth.

    `disparity` and `right` are at full size. Level 0 decides the accuracy, so its disparities are refined.
    """
    height, width = image.shape
    shrink = 1 << level
    focal, centre_x, centre_y = pinhole.focal_px / shrink, pinhole.centre_x_px / shrink, pinhole.centre_y_px / shrink
    margin, stride, around = 3 if level == 0 else 1, 2 if cell > 6 else 1, 3 if level == 0 else 2
    points = np.empty((FIELDS, (height // cell + 1) * (width // cell + 1)), np.float32)
    count = 0
    for top in range(margin, height - margin - cell, cell):
        for left in range(margin, width - margin - cell, cell):
            best = 0
            for y in range(top, top + cell, stride):
                row, known = np.uint64(y), np.uint64(y * shrink)
                for x in range(left, left + cell, stride):
                    column = np.uint64(x)
                    dx = np.int64(image[row, np.uint64(x + 1)]) - np.int64(image[row, np.uint64(x - 1)])
                    dy = np.int64(image[np.uint64(y + 1), column]) - np.int64(image[np.uint64(y - 1), column])
                    usable = disparity[known, np.uint64(x * shrink)] >= 0
                    best = max(best, ((dx * dx + dy * dy) * usable << 32) + (y << 16) + x)
            steepness, y, x = np.sqrt(best >> 32) / 2, (best >> 16) & 0xFFFF, best & 0xFFFF
            if steepness < FAINTEST_GRADIENT or image[y, x] >= BURNT_OUT:
                continue
            full_x, full_y = x * shrink, y * shrink
            d = float(disparity[full_y, full_x])
            across = abs(disparity[full_y, full_x - around] - disparity[full_y, full_x + around])
            down = abs(disparity[full_y - around, full_x] - disparity[full_y + around, full_x])
            if not (across < 1.2 and down < 1.2 + 0.05 * d):
                continue
            if level == 0:
                d = refine_disparity(image, right, x, y, 3, 1, d)
                if np.isnan(d):
                    continue
            gx = focal * (float(image[y, x + 1]) - float(image[y, x - 1])) / 2
            gy = focal * (float(image[y + 1, x]) - float(image[y - 1, x])) / 2
            u, v, inverse = (x - centre_x) / focal, (y - centre_y) / focal, d / (pinhole.focal_px * pinhole.baseline_m)
            gz = -(gx * u + gy * v)
            values = (u, v, inverse, float(image[y, x]), steepness, gx, gy, gx * inverse, gy * inverse, gz * inverse)
            for field, value in enumerate((*values, gz * v - gy, gx - gz * u, gy * u - gx * v)):
                points[field, count] = value
            count += 1
    return points[:, :count].copy()


@inlined
def _sample(
    points: np.ndarray, image: np.ndarray, level: int, pinhole: Pinhole, pose: np.ndarray, seen: np.ndarray
) -> None:
    """The image's brightness where each point lands, or -1 outside it and where it is burnt out."""
    height, width = image.shape
    shrink = 1 << level
    focal, centre_x, centre_y = pinhole.focal_px / shrink, pinhole.centre_x_px / shrink, pinhole.centre_y_px / shrink
    (a, b, c, d), (e, f, g, h), (i, j, k, m) = pose[0], pose[1], pose[2]
    for point in range(len(seen)):
        u, v, inverse = points[RAY_X, point], points[RAY_Y, point], points[INVERSE_DEPTH, point]
        scale = focal / (i * u + j * v + k + m * inverse)
        x, y = (
            (a * u + b * v + c + d * inverse) * scale + centre_x,
            (e * u + f * v + g + h * inverse) * scale + centre_y,
        )
        if scale > 0 and 0 <= x < width - 1 and 0 <= y < height - 1:
            column, row, one = np.uint64(np.int64(x)), np.uint64(np.int64(y)), np.uint64(1)
            right, down = x - np.int64(x), y - np.int64(y)
            upper = image[row, column] * (1 - right) + image[row, column + one] * right
            lower = image[row + one, column] * (1 - right) + image[row + one, column + one] * right
            value = upper + down * (lower - upper)
            seen[point] = value if value < BURNT_OUT else -1
        else:
            seen[point] = -1


@kernel
def _exposure(brightness: np.ndarray, seen: np.ndarray, weights: np.ndarray) -> tuple[float, float]:
    """The gain and offset that give `seen` the keyframe's mean and spread.

    A least-squares gain would shrink toward zero while the images are still out of line.
    """
    total = first = second = first_squared = second_squared = np.float32(0)
    for i in range(len(seen)):
        weight = weights[i] * np.float32(seen[i] >= 0)
        total += weight
        first += weight * brightness[i]
        second += weight * seen[i]
        first_squared += weight * brightness[i] * brightness[i]
        second_squared += weight * seen[i] * seen[i]
    total += np.float32(1e-9)
    spread, other = first_squared - first * first / total, second_squared - second * second / total
    gain = min(max(np.sqrt(max(float(spread), 0.0) / max(float(other), 1e-6)), 0.1), 10.0)
    return gain, float((first - gain * second) / total)


@kernel
def _median_gain(brightness: np.ndarray, seen: np.ndarray, scratch: np.ndarray) -> tuple[float, float]:
    """A first exposure, for before any point is trusted: a dark stem that has come in front would skew a mean."""
    taken = 0
    for i in range(0, len(seen), max(len(seen) // SCALE_SAMPLES, 1)):
        scratch[taken] = (brightness[i] + 1) / (seen[i] + 1)
        taken += seen[i] >= 0
    return quantile(scratch[:taken], 0.5) if taken else 1.0, 0.0


@kernel
def _inner(first: np.ndarray, second: np.ndarray, weights: np.ndarray) -> float:
    total = np.float32(0)
    for i in range(len(weights)):
        total += first[i] * second[i] * weights[i]
    return float(total)


@kernel
def _normal_equations(
    slopes: np.ndarray, residuals: np.ndarray, weights: np.ndarray, hessian: np.ndarray, pull: np.ndarray
) -> None:
    for row in range(len(pull)):
        pull[row] = _inner(slopes[row], residuals, weights)
        for column in range(row + 1):
            hessian[row, column] = hessian[column, row] = _inner(slopes[row], slopes[column], weights)
        hessian[row, row] += 1.0  # holds a direction that nothing in view constrains, as with only far things


@kernel
def _undo(pose: np.ndarray, step: np.ndarray) -> None:
    """pose <- pose @ step^-1, for a small step of (translation, rotation). Cayley's formula keeps it a rotation."""
    x, y, z = step[3] / 2, step[4] / 2, step[5] / 2
    scale = 2 / (1 + x * x + y * y + z * z)
    for row in pose:
        a, b, c = row[0], row[1], row[2]
        p, q, r = y * c - z * b, z * a - x * c, x * b - y * a
        row[0], row[1], row[2] = (
            a + scale * (p + y * r - z * q),
            b + scale * (q + z * p - x * r),
            c + scale * (r + x * q - y * p),
        )
        row[3] -= row[0] * step[0] + row[1] * step[1] + row[2] * step[2]


@kernel
def _compare(
    points: np.ndarray, level: int, seen: np.ndarray, trust: np.ndarray, residuals: np.ndarray, weights: np.ndarray
) -> int:
    """Fill in each point's residual and weight, and renew its `trust`. Returns how many are in view.

    The weight is Geman and McClure's, at the residuals' own scale, so that what moves is outvoted.
    """
    count, brightness, gradient = len(seen), points[BRIGHTNESS], points[GRADIENT]
    first = count == 0 or trust[0] == UNJUDGED
    knee, one = np.float32(max(GRADIENT_KNEE / (1 << level), 1.5) ** 2), np.float32(1)
    gain, offset = _median_gain(brightness, seen, weights) if first else _exposure(brightness, seen, trust)
    in_view = taken = 0
    for i in range(count):
        residuals[i] = np.float32(gain) * seen[i] + np.float32(offset) - brightness[i]
        in_view += seen[i] >= 0
    for i in range(0, count, max(count // SCALE_SAMPLES, 1)):
        weights[taken] = residuals[i] ** 2 / (gradient[i] ** 2 + knee)
        taken += seen[i] >= 0
    if taken == 0:
        return 0
    scale = np.float32(1 / (16 * quantile(weights[:taken], 0.4) + 1e-3))
    for i in range(count):
        precision = one / (gradient[i] * gradient[i] + knee)
        doubt = one + scale * precision * residuals[i] * residuals[i]
        trust[i] = one / (doubt * doubt)
        weights[i] = precision * trust[i] * np.float32(seen[i] >= 0)
    return in_view


@kernel
def align_level(
    points: np.ndarray, image: np.ndarray, level: int, pinhole: Pinhole, pose: np.ndarray, stiffness: float
) -> None:
    """Improve the 3x4 `pose` (current from keyframe) by inverse compositional Gauss-Newton on

        sum rho((gain image(project(pose p)) + offset - brightness(p)) / hypot(gradient(p), knee))

    plus `stiffness` times the square of how far the camera is moved.
    """
    count = points.shape[1]
    seen, residuals = np.empty(count, np.float32), np.empty(count, np.float32)
    trust, weights = np.full(count, UNJUDGED, np.float32), np.empty(count, np.float32)
    hessian, step, pull = np.empty((6, 6)), np.empty(6), np.empty(6)
    shifted = np.zeros(3)
    for _ in range(6 + 3 * level):
        _sample(points, image, level, pinhole, pose, seen)
        in_view = _compare(points, level, seen, trust, residuals, weights)
        if in_view < FEWEST_POINTS:
            return
        _normal_equations(points[JACOBIAN:], residuals, weights, hessian, step)
        for row in range(3):
            hessian[row, row] += stiffness
            step[row] -= stiffness * shifted[row]
        for row in range(6):
            pull[row] = step[row]
        if not solve_symmetric(hessian, step):
            return
        _undo(pose, step)
        for row in range(3):
            shifted[row] += step[row]
        moved_px_squared = 0.0
        for row in range(6):
            moved_px_squared += pull[row] * step[row] / in_view
        if moved_px_squared < (2e-5 if level == 0 else 3e-4):
            return


@kernel
def align_with_faults(
    points: np.ndarray, image: np.ndarray, level: int, pinhole: Pinhole, pose: np.ndarray, faults: np.ndarray
) -> float:
    """`align_level` with four more unknowns, `faults`. Returns the last one's standard deviation.

    The first three turn each ray (u, v, 1) by v times their rotation vector, as a rolling shutter does between two
    frames. The last is an offset o that makes each disparity too large by o (1 + u^2), as a yaw between the cameras
    does. Moving forward, far things then zoom less than their disparities promise.
    """
    count, per_px = points.shape[1], np.float32(1 / (pinhole.focal_px * pinhole.baseline_m))
    seen, residuals = np.empty(count, np.float32), np.empty(count, np.float32)
    trust, weights = np.full(count, UNJUDGED, np.float32), np.empty(count, np.float32)
    mended, slopes = np.empty((3, count), np.float32), np.empty((OFFSET + 1, count), np.float32)
    hessian, step, unit = np.empty((OFFSET + 1, OFFSET + 1)), np.empty(OFFSET + 1), np.empty(OFFSET + 1)
    deviation, one, baseline = np.inf, np.float32(1), np.float32(pinhole.baseline_m)
    for _ in range(8):
        a, b, c, offset = np.float32(faults[0]), np.float32(faults[1]), np.float32(faults[2]), np.float32(faults[3])
        x, y, z = turned_back(pose, vector(pose[:, 3]))
        for i in range(count):
            u, v, gx, gy = points[RAY_X, i], points[RAY_Y, i], points[SLOPE_X, i], points[SLOPE_Y, i]
            nearer = per_px * (one + (u - baseline * points[INVERSE_DEPTH, i]) ** 2)
            inverse, gz, tilt = points[INVERSE_DEPTH, i] - offset * nearer, -(gx * u + gy * v), b * u - a * v
            mended[RAY_X, i], mended[RAY_Y, i] = u + v * (b - c * v + tilt * u), v + v * (c * u - a + tilt * v)
            mended[INVERSE_DEPTH, i] = inverse
            slopes[0, i], slopes[1, i], slopes[2, i] = gx * inverse, gy * inverse, gz * inverse
            slopes[OFFSET, i] = -nearer * (gx * x + gy * y + gz * z) / max(1 + z * inverse, 0.2)
        for axis in range(3):
            for i in range(count):
                slopes[3 + axis, i] = points[JACOBIAN + 3 + axis, i]
                slopes[6 + axis, i] = points[JACOBIAN + 3 + axis, i] * points[RAY_Y, i]
        _sample(mended, image, level, pinhole, pose, seen)
        in_view = _compare(points, level, seen, trust, residuals, weights)
        if in_view < FEWEST_POINTS:
            return np.inf
        _normal_equations(slopes, residuals, weights, hessian, step)
        unit[:] = 0
        unit[OFFSET] = 1
        if not (solve_symmetric(hessian.copy(), unit) and solve_symmetric(hessian, step)):
            return np.inf
        _undo(pose, step)
        for fault in range(4):
            faults[fault] -= step[6 + fault]
        deviation = np.sqrt(unit[OFFSET] * _inner(residuals, residuals, weights) / in_view)
        if _ and abs(step[OFFSET]) < deviation / 2:
            break
    return deviation


@inlined
def _block(points: np.ndarray, point: int, pinhole: Pinhole, block_px: int) -> tuple[int, int]:
    x = points[RAY_X, point] * pinhole.focal_px + pinhole.centre_x_px
    y = points[RAY_Y, point] * pinhole.focal_px + pinhole.centre_y_px
    return int(y / block_px), int(x / block_px)


@kernel
def block_votes(
    points: np.ndarray,
    image: np.ndarray,
    level: int,
    disparity: np.ndarray,
    pinhole: Pinhole,
    pose: np.ndarray,
    block_px: int,
) -> np.ndarray:
    """For each block of the keyframe: how many of one level's points are in view under `pose`, and how many agree.

    Where the image's `disparity` is given (it may be empty), points that something nearer hides are not in view.
    """
    count = points.shape[1]
    seen, residuals = np.empty(count, np.float32), np.empty(count, np.float32)
    trust, weights = np.full(count, UNJUDGED, np.float32), np.empty(count, np.float32)
    _sample(points, image, level, pinhole, pose, seen)
    for point in range(count if disparity.size else 0):
        if seen[point] >= 0:
            ray = (float(points[RAY_X, point]), float(points[RAY_Y, point]), 1.0)
            x, y, z = moved(turned(pose, ray), vector(pose[:, 3]), points[INVERSE_DEPTH, point])
            scale = pinhole.focal_px / z
            there = disparity[int(y * scale + pinhole.centre_y_px), int(x * scale + pinhole.centre_x_px)]
            if there > 1.2 * scale * pinhole.baseline_m * points[INVERSE_DEPTH, point] + 1:
                seen[point] = -1
    for _ in range(3):  # the exposure settles as trust moves off what disagrees
        _compare(points, level, seen, trust, residuals, weights)
    votes = np.zeros(
        ((image.shape[0] << level) // block_px + 1, (image.shape[1] << level) // block_px + 1, 2), np.float32
    )
    for point in range(count):
        if seen[point] >= 0:
            row, column = _block(points, point, pinhole, block_px)
            votes[row, column, 0] += 1
            votes[row, column, 1] += abs(residuals[point]) < AGREEMENT_PX * points[GRADIENT, point]
    return votes


@kernel
def points_in(points: np.ndarray, blocks: np.ndarray, pinhole: Pinhole, block_px: int) -> np.ndarray:
    """The points that lie in the blocks marked True."""
    chosen, count = np.empty(points.shape[1], np.int64), 0
    for point in range(points.shape[1]):
        chosen[count] = point
        count += blocks[_block(points, point, pinhole, block_px)]
    kept = np.empty((FIELDS, count), np.float32)
    for field in range(FIELDS):
        for point in range(count):
            kept[field, point] = points[field, chosen[point]]
    return kept
