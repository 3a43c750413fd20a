"""A stem's cross-section from the tangents that several views lay on it.

Seen along the stem, a view is an eye and two rays, and the stem a circle: sin(half their angle) = radius / range. So
lean, tangent and axis need no separate correction. The range comes from disparity and, as the eye moves, from the
bearings and the growing angle.
"""

import math
from typing import NamedTuple

import numpy as np

from stemline.core.compute import kernel, solve_symmetric
from stemline.core.rig import Pinhole
from stemline.core.vectors import cross, dot, moved, turned, unit, vector
from stemline.forest.edges import weighted_middle
from stemline.forest.sightings import lifted
from stemline.forest.strips import TAPER_PER_M, TAPER_SD, Row
from stemline.motion.calibration import Calibration

TANGENTS = np.dtype(
    [
        ("eye", "f4", 3),  # from the visit's first
        ("rays", "f4", (2, 3)),  # of depth 1
        ("width_sd", "f4"),
        ("disparity", "f4"),  # with no offset removed
        ("disparity_sd", "f4"),
        ("point", "f4", 3),  # where breast height was taken to be
        ("above", "f4"),
    ]
)
X, Y, RADIUS, OFFSET, SCALE, FATTENING = range(6)
FATTENING_SD_PX = 0.25  # blur and shading move both edges alike in every view
OFFSET_FLOOR_PX = 0.04
BEARING_SD_PX, WOBBLE_M = 0.4, 0.006
FORM_SD = 0.01
SHARED_SHARE = 0.8
REPEATED_ERROR = 2.0  # one view's errors last for about this many keyframes


class Girth(NamedTuple):
    dbh_cm: float
    sd_cm: float


def girth_of(
    views: np.ndarray,
    direction: np.ndarray,
    point: np.ndarray,
    height_sd_m: float,
    pinhole: Pinhole,
    calibration: Calibration,
) -> Girth:
    """At `point` of a stem that runs along `direction`. NaN if the views fit no circle."""
    diameter, sd = _fit_circle(views, direction, point, pinhole.focal_px, pinhole.baseline_m, calibration)
    return Girth(100 * diameter, 100 * math.hypot(sd, diameter * FORM_SD, diameter * TAPER_PER_M * height_sd_m))


def combined(girths: list[Girth]) -> Girth | None:
    """Several visits share the rig and the stem's form, so they gain less than independent measurements would."""
    girths = [girth for girth in girths if girth.dbh_cm > 0 and girth.sd_cm > 0]
    if len(girths) <= 1:
        return girths[0] if girths else None
    values, sds = np.transpose(girths)
    mean, sd, _ = weighted_middle(np.ascontiguousarray(values), sds**2)
    return Girth(mean, max(sd, SHARED_SHARE * float(sds.min())))


@kernel
def add_tangents(
    views: np.ndarray,
    count: int,
    outline: Row,
    point: np.ndarray,
    world_from_camera: np.ndarray,
    origin: np.ndarray,
    pinhole: Pinhole,
    offset_px: float,
) -> int:
    """Put an outline after the first `count` views, and give the new count. If they are full, every other one goes."""
    if count == len(views):
        count //= 2
        for index in range(count):
            views[index] = views[2 * index + 1]
    view = views[count]
    for side in range(2):
        ray = turned(
            world_from_camera, lifted(pinhole, outline.x[side], outline.y, pinhole.focal_px * pinhole.baseline_m)
        )
        for axis in range(3):
            view.rays[side, axis] = ray[axis]
    for axis in range(3):
        view.eye[axis], view.point[axis] = world_from_camera[axis, 3] - origin[axis], point[axis] - origin[axis]
    view.width_sd, view.above = outline.width_sd, outline.above
    view.disparity, view.disparity_sd = outline.disparity + offset_px, outline.disparity_sd
    return count + 1


@kernel
def _fit_circle(
    views: np.ndarray,
    direction: np.ndarray,
    point: np.ndarray,
    focal_px: float,
    baseline_m: float,
    calibration: Calibration,
) -> tuple[float, float]:
    """The diameter and its deviation, by robust least squares. The rig's errors are unknowns with priors."""
    along, heights = vector(direction), np.empty(len(views))
    first_axis = unit(cross(along, cross(vector(views[0].rays[0].astype(np.float64)), along)))
    second_axis = cross(along, first_axis)
    flat, taper = np.empty((len(views), 7)), np.empty(len(views))
    for index, view in enumerate(views):
        eye, a, b = vector(view.eye), vector(view.rays[0]), vector(view.rays[1])
        one, other = (
            np.arctan2(dot(a, second_axis), dot(a, first_axis)),
            np.arctan2(dot(b, second_axis), dot(b, first_axis)),
        )
        middle = moved(a, b, 1.0)
        length = np.hypot(dot(middle, first_axis), dot(middle, second_axis)) / 2
        per_px = abs(_turn(one - other)) / (focal_px * np.sqrt(dot(moved(a, b, -1.0), moved(a, b, -1.0))))
        bearing, half = other + _turn(one - other) / 2, abs(_turn(one - other)) / 2
        seen = (dot(eye, first_axis), dot(eye, second_axis), bearing, half, focal_px * baseline_m * length, per_px)
        for column, value in enumerate(seen):
            flat[index, column] = value
        flat[index, 6] = flat[index, 4] / max(view.disparity - calibration.offset_px, 0.5)
        heights[index] = dot(moved(vector(view.point), vector(point), -1.0), along)
        taper[index] = 1 - TAPER_PER_M * heights[index]

    state, nearest = np.zeros(6), np.argmin(flat[:, 6])
    state[X] = flat[nearest, 0] + flat[nearest, 6] * np.cos(flat[nearest, 2])
    state[Y] = flat[nearest, 1] + flat[nearest, 6] * np.sin(flat[nearest, 2])
    state[RADIUS] = np.median(flat[:, 6] * np.sin(flat[:, 3]))
    priors = np.array(
        [
            1e3,
            1e3,
            1e3,
            np.hypot(calibration.offset_sd_px, OFFSET_FLOOR_PX),
            calibration.scale_sd + 1e-4,
            FATTENING_SD_PX,
        ]
    )
    normal, pull, slopes = np.empty((6, 6)), np.empty(6), np.empty(6)
    repeats = min(REPEATED_ERROR, len(views))
    misfit = used = above = 0.0
    for tolerance in (30.0, 10.0, 5.0, 3.0, 2.5, 2.5, 2.5):
        normal[:] = np.diag(1 / priors**2)
        pull[:] = -state / priors**2
        misfit = used = above = total = 0.0
        for index, view in enumerate(views):
            eye_x, eye_y, bearing, half, at_one_m, per_px, _ = flat[index]
            dx, dy = state[X] - (1 + state[SCALE]) * eye_x, state[Y] - (1 + state[SCALE]) * eye_y
            distance = max(np.hypot(dx, dy), 1.2 * state[RADIUS])
            dx, dy = dx / distance, dy / distance
            for kind in range(3):
                slopes[:] = 0
                if kind == 0:
                    error = _turn(bearing - np.arctan2(dy, dx))
                    sd = np.hypot(BEARING_SD_PX * per_px, WOBBLE_M / distance)
                    slopes[X], slopes[Y] = -dy / distance, dx / distance
                elif kind == 1:
                    sine = taper[index] * state[RADIUS] / distance
                    error, sd = np.sin(half - state[FATTENING] * per_px / 2) - sine, view.width_sd * per_px / 2
                    slopes[X], slopes[Y] = -sine * dx / distance, -sine * dy / distance
                    slopes[RADIUS], slopes[FATTENING] = taper[index] / distance, per_px / 2
                else:
                    error = view.disparity - calibration.offset_px - state[OFFSET] - at_one_m / distance
                    sd = np.sqrt(view.disparity_sd**2 + calibration.jitter_px**2 + (0.003 * view.disparity) ** 2)
                    slopes[X], slopes[Y] = -at_one_m * dx / distance**2, -at_one_m * dy / distance**2
                    slopes[OFFSET] = 1.0
                slopes[SCALE] = -slopes[X] * eye_x - slopes[Y] * eye_y
                weight = 1 / (repeats * sd * sd * (1 + (error / (tolerance * sd)) ** 2) ** 2)
                misfit, used = misfit + min((error / sd) ** 2, 25.0), used + 1
                if kind == 1:
                    share = weight * slopes[RADIUS] ** 2
                    above, total = above + share * (heights[index] + view.above), total + share
                for i in range(6):
                    pull[i] += weight * slopes[i] * error
                    for j in range(6):
                        normal[i, j] += weight * slopes[i] * slopes[j]
        above /= total
        if not solve_symmetric(normal.copy(), pull):
            return np.nan, np.nan
        state += pull
    pull[:] = 0
    pull[RADIUS] = 1
    solve_symmetric(normal, pull)
    variance = pull[RADIUS] * max(misfit / used, 1.0) + (state[RADIUS] * TAPER_SD * above) ** 2
    return 2 * state[RADIUS], 2 * np.sqrt(variance)


@kernel
def _turn(angle: float) -> float:
    return (angle + np.pi) % (2 * np.pi) - np.pi
