"""A stem's cross-section from the tangents that several views lay on it.

Seen along the stem, a view is an eye and two rays, and the stem a circle: sin(half their angle) = radius / range. So
lean, tangent and axis need no separate correction. The range comes from disparity and, as the eye moves, from the
bearings and the growing angle.
"""

import math
from typing import NamedTuple

import numpy as np

from stemline.core.compute import kernel, quantile, solve_symmetric
from stemline.core.rig import Pinhole
from stemline.core.vectors import cross, dot, moved, turned, unit, vector
from stemline.forest.sightings import lifted
from stemline.forest.stem_filter import Row
from stemline.forest.strips import TAPER_PER_M, TAPER_SD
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
FLAT = np.dtype(
    [(name, "f8") for name in ("x", "y", "bearing", "half_angle", "rad_per_px", "at_one_m", "disparity", "height")]
    + [("is_of_stem", "?")],
    align=True,
)
UNKNOWNS = 6
X, Y, RADIUS, OFFSET, SCALE, FATTENING = range(UNKNOWNS)
BEARING, WIDTH, DISPARITY = range(3)
TOLERANCES_SD = (30.0, 10.0, 5.0, 3.0, 2.5, 2.5)  # beyond which a measurement fades, round by round
STRAY_M, STRAY_PX, STRAY_SHARE = 0.1, 1.0, 0.06  # a view further off was of a neighbour that the track once followed
STILL_VIEWS, STILL_M = 6, 0.1
WORST_MISFIT = 16.0
DISPARITY_SD_SHARE = 0.003
FATTENING_SD_PX = 0.15  # blur and shading move both edges alike in every view
OFFSET_FLOOR_PX = 0.04
BEARING_SD_PX, WOBBLE_M = 0.4, 0.006
FORM_SD = 0.01  # of the diameter: bark is rough, and a camera sees one width of a stem that is not quite round
SHARED_SHARE = 0.8  # visits share the rig and the stem, so more of them lower the deviation only this far
REPEATED_ERROR = 2.0  # one view's errors last for about this many keyframes


class Girth(NamedTuple):
    dbh_cm: float
    sd_cm: float
    views: int


def girth_of(
    views: np.ndarray,
    direction: np.ndarray,
    point: np.ndarray,
    height_sd_m: float,
    pinhole: Pinhole,
    calibration: Calibration,
) -> Girth:
    """At `point` of a stem that runs along `direction`. NaN if the views fit no circle."""
    flats = np.empty(len(views), FLAT)
    _flatten(views, direction, point, pinhole, calibration.offset_px, flats)
    if not (kept := flats["is_of_stem"]).any():
        return Girth(np.nan, np.nan, 0)
    diameter, sd = _fit_circle(views[kept], flats[kept], calibration)
    sd = math.hypot(sd, diameter * FORM_SD, diameter * TAPER_PER_M * height_sd_m)
    return Girth(100 * diameter, 100 * sd, int(kept.sum()))


def combined(girths: list[Girth]) -> Girth | None:
    """The surest of several visits, with those that agree with it: a merged track may have followed something else."""
    if not (girths := [girth for girth in girths if girth.dbh_cm > 0 and girth.sd_cm > 0]):
        return None
    surest = min(girths, key=lambda girth: girth.sd_cm / girth.dbh_cm)
    agreeing = [g for g in girths if abs(g.dbh_cm - surest.dbh_cm) <= 3 * math.hypot(g.sd_cm, surest.sd_cm)]
    weight = sum(girth.sd_cm**-2 for girth in agreeing)
    mean = sum(girth.dbh_cm / girth.sd_cm**2 for girth in agreeing) / weight
    return Girth(mean, max(weight**-0.5, SHARED_SHARE * surest.sd_cm), sum(girth.views for girth in agreeing))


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
    if count >= STILL_VIEWS:  # standing still must not crowd out the other sides' views
        since = moved(
            moved(vector(world_from_camera[:, 3]), vector(origin), -1.0), vector(views[count - STILL_VIEWS].eye), -1.0
        )
        if dot(since, since) < STILL_M**2:
            return count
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
def _flatten(
    views: np.ndarray, direction: np.ndarray, point: np.ndarray, pinhole: Pinhole, offset_px: float, out: np.ndarray
) -> None:
    """Each view as seen along the stem."""
    along = vector(direction)
    first = unit(cross(along, cross(vector(views[0].rays[0].astype(np.float64)), along)))
    second = cross(along, first)
    for index, view in enumerate(views):
        flat, a, b = out[index], vector(view.rays[0]), vector(view.rays[1])
        one, other = np.arctan2(dot(a, second), dot(a, first)), np.arctan2(dot(b, second), dot(b, first))
        middle, across = moved(a, b, 1.0), moved(a, b, -1.0)
        flat.x, flat.y = dot(vector(view.eye), first), dot(vector(view.eye), second)
        flat.bearing, flat.half_angle = other + _turn(one - other) / 2, abs(_turn(one - other)) / 2
        flat.rad_per_px = 2 * flat.half_angle / (pinhole.focal_px * np.sqrt(dot(across, across)))
        flat.at_one_m = pinhole.focal_px * pinhole.baseline_m * np.hypot(dot(middle, first), dot(middle, second)) / 2
        flat.disparity = view.disparity - offset_px
        flat.height = dot(moved(vector(view.point), vector(point), -1.0), along)
        dx, dy = dot(vector(point), first) - flat.x, dot(vector(point), second) - flat.y
        distance = np.hypot(dx, dy)
        flat.is_of_stem = (
            abs(_turn(flat.bearing - np.arctan2(dy, dx))) < flat.half_angle + STRAY_M / distance
            and abs(flat.disparity - flat.at_one_m / distance) < STRAY_PX + STRAY_SHARE * flat.disparity
        )


@kernel
def _misfit(
    kind: int, view: Row, flat: Row, state: np.ndarray, jitter_px: float, slopes: np.ndarray
) -> tuple[float, float]:
    """One of a view's three measurements less what `state` predicts, and its deviation. Fills in the derivatives."""
    dx, dy = state[X] - (1 + state[SCALE]) * flat.x, state[Y] - (1 + state[SCALE]) * flat.y
    distance = max(np.hypot(dx, dy), 1.2 * state[RADIUS])
    dx, dy = dx / distance, dy / distance
    slopes[:] = 0
    if kind == BEARING:
        error = _turn(flat.bearing - np.arctan2(dy, dx))
        sd = np.hypot(BEARING_SD_PX * flat.rad_per_px, WOBBLE_M / distance)
        slopes[X], slopes[Y] = -dy / distance, dx / distance
    elif kind == WIDTH:
        slopes[RADIUS], slopes[FATTENING] = (1 - TAPER_PER_M * flat.height) / distance, flat.rad_per_px / 2
        sine = slopes[RADIUS] * state[RADIUS]
        error = np.sin(flat.half_angle - slopes[FATTENING] * state[FATTENING]) - sine
        sd = view.width_sd * flat.rad_per_px / 2
        slopes[X], slopes[Y] = -sine * dx / distance, -sine * dy / distance
    else:
        expected = flat.at_one_m / distance
        error = flat.disparity - state[OFFSET] - expected
        sd = np.sqrt(view.disparity_sd**2 + jitter_px**2 + (DISPARITY_SD_SHARE * flat.disparity) ** 2)
        slopes[X], slopes[Y], slopes[OFFSET] = -expected * dx / distance, -expected * dy / distance, 1.0
    slopes[SCALE] = -slopes[X] * flat.x - slopes[Y] * flat.y
    return error, sd


@kernel
def _first_guess(flats: np.ndarray) -> np.ndarray:
    """The median circle of the nearer views, each by its own disparity."""
    ranges = np.array([flat.at_one_m / max(flat.disparity, 0.5) for flat in flats])
    rows = np.flatnonzero(ranges <= quantile(ranges.copy(), 0.7))
    circles, state = np.empty((3, len(rows))), np.zeros(UNKNOWNS)
    for index, row in enumerate(rows):
        flat = flats[row]
        circles[X, index] = flat.x + ranges[row] * np.cos(flat.bearing)
        circles[Y, index] = flat.y + ranges[row] * np.sin(flat.bearing)
        circles[RADIUS, index] = ranges[row] * np.sin(flat.half_angle)
    for unknown in (X, Y, RADIUS):
        state[unknown] = quantile(circles[unknown], 0.5)
    return state


@kernel
def _fit_circle(views: np.ndarray, flats: np.ndarray, calibration: Calibration) -> tuple[float, float]:
    """The diameter and its deviation, by robust least squares. The rig's errors are unknowns with priors."""
    offset_sd = np.hypot(calibration.offset_sd_px, OFFSET_FLOOR_PX)
    priors = (1e3, 1e3, 1e3, offset_sd, calibration.scale_sd + 1e-4, FATTENING_SD_PX)
    state, repeats = _first_guess(flats), min(REPEATED_ERROR, len(views))
    normal, pull, slopes = np.zeros((UNKNOWNS, UNKNOWNS)), np.empty(UNKNOWNS), np.empty(UNKNOWNS)
    misfit = above = total = 0.0
    for tolerance in TOLERANCES_SD:
        normal[:] = misfit = above = total = 0.0
        for i in range(UNKNOWNS):
            normal[i, i], pull[i] = priors[i] ** -2, -state[i] / priors[i] ** 2
        for index, view in enumerate(views):
            for kind in (BEARING, WIDTH, DISPARITY):
                error, sd = _misfit(kind, view, flats[index], state, calibration.jitter_px, slopes)
                weight = 1 / (repeats * sd * sd * (1 + (error / (tolerance * sd)) ** 2) ** 2)
                misfit += min((error / sd) ** 2, WORST_MISFIT) / (3 * len(views))
                share = weight * slopes[RADIUS] ** 2
                above, total = above + share * (flats[index].height + view.above), total + share
                for i in range(UNKNOWNS):
                    pull[i] += weight * slopes[i] * error
                    for j in range(UNKNOWNS):
                        normal[i, j] += weight * slopes[i] * slopes[j]
        if not solve_symmetric(normal.copy(), pull):
            return np.nan, np.nan
        for i in range(UNKNOWNS):
            state[i], pull[i] = state[i] + pull[i], i == RADIUS
    solve_symmetric(normal, pull)
    variance = pull[RADIUS] * max(misfit, 1.0) + (state[RADIUS] * TAPER_SD * above / total) ** 2
    return 2 * state[RADIUS], 2 * np.sqrt(variance)


@kernel
def _turn(angle: float) -> float:
    return (angle + np.pi) % (2 * np.pi) - np.pi
