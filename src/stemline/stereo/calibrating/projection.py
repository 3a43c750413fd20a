"""How far each corner lies from where the cameras would put it, and how that changes with every unknown."""

import math

import numpy as np

from stemline.core.compute import inlined, kernel

LENS = 9  # fx, fy, cx, cy, and OpenCV's k1, k2, p1, p2, k3, or a fisheye's k1 to k4
SHARED = 2 * LENS + 6  # both lenses, and the right camera's turn and shift
UNKNOWNS = SHARED + 6  # and one board's turn and shift


@inlined
def _pinhole(
    lens: np.ndarray, x: float, y: float, z: float, slopes: np.ndarray, by_point: np.ndarray
) -> tuple[float, float]:
    k1, k2, p1, p2, k3 = lens[4], lens[5], lens[6], lens[7], lens[8]
    a, b = x / z, y / z
    r2 = a * a + b * b
    radial, growth = 1 + r2 * (k1 + r2 * (k2 + r2 * k3)), 2 * k1 + r2 * (4 * k2 + 6 * r2 * k3)
    for row, c in enumerate((a, b)):
        slopes[row, 4], slopes[row, 5], slopes[row, 8] = c * r2, c * r2 * r2, c * r2 * r2 * r2
    slopes[0, 6], slopes[0, 7], slopes[1, 6], slopes[1, 7] = 2 * a * b, r2 + 2 * a * a, r2 + 2 * b * b, 2 * a * b
    aa, bb = radial + growth * a * a + 2 * p1 * b + 6 * p2 * a, radial + growth * b * b + 6 * p1 * b + 2 * p2 * a
    ab = growth * a * b + 2 * p1 * a + 2 * p2 * b
    by_point[0, 0], by_point[0, 1], by_point[0, 2] = aa / z, ab / z, -(aa * a + ab * b) / z
    by_point[1, 0], by_point[1, 1], by_point[1, 2] = ab / z, bb / z, -(ab * a + bb * b) / z
    return a * radial + p1 * slopes[0, 6] + p2 * slopes[0, 7], b * radial + p1 * slopes[1, 6] + p2 * slopes[1, 7]


@inlined
def _fisheye(
    lens: np.ndarray, x: float, y: float, z: float, slopes: np.ndarray, by_point: np.ndarray
) -> tuple[float, float]:
    r = math.sqrt(x * x + y * y) + 1e-12
    a, b, angle = x / r, y / r, math.atan2(r, z)
    bent, growth, power = angle, 1.0, 1.0
    for k in range(4):
        power *= angle * angle
        bent, growth = bent + lens[4 + k] * power * angle, growth + (2 * k + 3) * lens[4 + k] * power
        slopes[0, 4 + k], slopes[1, 4 + k] = a * power * angle, b * power * angle
    growth /= r * r + z * z
    extra = growth * z - bent / r
    by_point[0, 0], by_point[0, 1], by_point[0, 2] = bent / r + extra * a * a, extra * a * b, -growth * x
    by_point[1, 0], by_point[1, 1], by_point[1, 2] = extra * a * b, bent / r + extra * b * b, -growth * y
    return a * bent, b * bent


@inlined
def _by_pose(by_point: np.ndarray, turned: np.ndarray, slopes: np.ndarray, first: int) -> None:
    for row in range(2):
        for axis in range(3):
            j, k = (axis + 1) % 3, (axis + 2) % 3
            slopes[row, first + axis] = turned[j] * by_point[row, k] - turned[k] * by_point[row, j]
            slopes[row, first + 3 + axis] = by_point[row, axis]


@kernel
def linearise(
    lenses: np.ndarray, is_fisheye: bool, poses: np.ndarray, shots: np.ndarray, points: np.ndarray, scale_px: float
) -> tuple[np.ndarray, np.ndarray]:
    """Each corner's miss e, and for each view sum w [J e]^T [J e], with Cauchy's weight w = 1 / (1 + |e|^2 / scale^2).

    `poses` are (3, 4): each view's board to the left camera, and last the left camera to the right. A row of `shots`
    holds a view, a camera and the end of its rows in `points`, which hold column, row, x and y. J is the slope of e in
    the UNKNOWNS, where a pose's turn t changes R to exp(t) R.
    """
    misses, sums, rig = np.empty((len(points), 2)), np.zeros((len(poses) - 1, UNKNOWNS + 1, UNKNOWNS + 1)), poses[-1]
    turned, across, by_point, by_left = np.empty(3), np.empty(3), np.empty((2, 3)), np.empty((2, 3))
    slopes, start = np.zeros((2, LENS + 13)), 0  # the lens, the board, the miss, the rig
    for view, camera, end in shots:
        lens, pose, used = lenses[camera], poses[view], LENS + 7 + 6 * camera
        rows = np.empty((used, 2 * (end - start)))
        for n in range(start, end):
            for k in range(3):
                turned[k] = pose[k, 0] * points[n, 0] + pose[k, 1] * points[n, 1]
            x, y, z = turned[0] + pose[0, 3], turned[1] + pose[1, 3], turned[2] + pose[2, 3]
            if camera:
                for k in range(3):
                    across[k] = rig[k, 0] * x + rig[k, 1] * y + rig[k, 2] * z
                x, y, z = across[0] + rig[0, 3], across[1] + rig[1, 3], across[2] + rig[2, 3]
            flat = (
                _fisheye(lens, x, y, z, slopes, by_point) if is_fisheye else _pinhole(lens, x, y, z, slopes, by_point)
            )
            for row in range(2):
                misses[n, row] = lens[row] * flat[row] + lens[2 + row] - points[n, 2 + row]
                slopes[row, row], slopes[row, 2 + row] = flat[row] / lens[row], 1 / lens[row]
                slopes[row, LENS + 6] = misses[n, row] / lens[row]
                for k in range(3):
                    carried = by_point[row, 0] * rig[0, k] + by_point[row, 1] * rig[1, k] + by_point[row, 2] * rig[2, k]
                    by_left[row, k] = carried if camera else by_point[row, k]
            _by_pose(by_left, turned, slopes, LENS)
            if camera:
                _by_pose(by_point, across, slopes, LENS + 7)
            root = 1 / math.sqrt(1 + (misses[n, 0] ** 2 + misses[n, 1] ** 2) / scale_px**2)
            for row in range(2):
                for k in range(used):
                    rows[k, 2 * (n - start) + row] = root * lens[row] * slopes[row, k]
        for i in range(used):
            for j in range(i + 1):
                total = 0.0
                for n in range(rows.shape[1]):
                    total += rows[i, n] * rows[j, n]
                first, second = _unknown(i, camera), _unknown(j, camera)
                sums[view, first, second] += total
                sums[view, second, first] = sums[view, first, second]
        start = end
    return misses, sums


@inlined
def _unknown(slope: int, camera: int) -> int:
    if slope < LENS:
        return camera * LENS + slope
    return SHARED + slope - LENS if slope < LENS + 7 else LENS + slope - 7
