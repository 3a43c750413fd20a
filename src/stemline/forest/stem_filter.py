"""One stem as a line in the world, and the Kalman filter that sightings correct it with.

The line is (x + sx h, y + sy h, height + h), with state (x, y, sx, sy). A sighting measures where it crosses two image
rows: the column, which is sharp, and the disparity, which is not. So walking past a stem triangulates it.
"""

from typing import Any

import numpy as np

from stemline.core.compute import inlined, kernel
from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.core.vectors import Vector, moved, turned, turned_back, vector
from stemline.forest.ground import ground_height
from stemline.forest.sightings import lifted

LANDMARK = np.dtype(
    [
        ("line", "f8", 4),
        ("covariance", "f8", (4, 4)),
        ("height", "f8"),
        ("foot", "f8"),  # along z, from `height`
        ("top", "f8"),
        ("top_views", "f8"),
        ("diameter", "f8"),  # rough: it sizes the box, and is not a measurement
        ("diameter_weight", "f8"),
        ("sharpest_m", "f8"),  # the least that the deviation of its place has been
        ("walked_m", "f8"),  # by the camera when the stem was last seen
        ("recalled_m", "f8"),  # and when it was last brought into the odometry's present frame
        ("was_at", "f8", 3),  # its point at the end of its last visit, in the odometry's frame of that time
        ("was_m", "f8"),  # that time; -inf during its first visit
        ("was_segment", "i8"),
        ("behind_foliage", "f8"),  # share, at the last keyframe
        ("views", "i8"),  # with depth
        ("detections", "i8"),  # views that came from the detector
        ("tall_views", "i8"),  # views in which depth showed wood above SHORTEST_M, or up to the image's top
        ("close_views", "i8"),  # views near enough to tell it from a neighbour on the same line of sight
        ("visit_views", "i8"),  # views since it last came back into view; 0 once that visit is over
        ("seen_through", "i8"),  # keyframes, since its last view, on which depth showed nothing in its place
        ("first_keyframe", "i8"),
        ("last_keyframe", "i8"),
        ("history", "u8"),  # bit n: whether it was sighted n keyframes before the last
        ("on_ground", "?"),  # whether `foot` comes from the ground's surface
    ],
    align=True,
)
Row = Any  # one record of a structured array, such as LANDMARK or SIGHTING
Slopes = tuple[float, float, float, float]

CLOSE_M = 10.2
CLOSE_PIXEL_M = 0.0195
SHORTEST_M = 1.5
BREAST_M = 1.3  # where stems are compared, whatever height they are listed at
DEEPEST_M = 3.0  # of a stem that a crest, a thicket or the image's edge may hide
LEAN_SD = 0.12
CROOKEDNESS_M = 0.02  # how far a real stem strays from a line
DRIFT_PER_M = 0.008
MOST_DRIFT_M = 0.3
WIDTH_SD = 0.18  # of its logarithm
GONE_KEYFRAMES = 3  # on which a stem is seen through
NO_DEPTH_COST = 5.0
FURTHER_SHARE, DOUBTED_COST = 0.15, 3.0
REVISIT_DOUBT = 4.0  # a second pass repeats the first one's errors, so the first must not sharpen it much
REPEATED_ERROR = 3  # a disparity's error lasts for about this many keyframes


def points_at(landmarks: np.ndarray, above_foot_m: float | np.ndarray = BREAST_M) -> np.ndarray:
    """(N, 3) points of the axes, that far along z above their feet."""
    line, h = landmarks["line"], landmarks["foot"] + above_foot_m
    return np.column_stack([line[:, :2] + h[:, None] * line[:, 2:], landmarks["height"] + h])


def steps_of(landmarks: np.ndarray) -> np.ndarray:
    """(N, 3) steps along the axes, for each metre of z."""
    return np.column_stack([landmarks["line"][:, 2:], np.ones(len(landmarks))])


def carried(landmarks: np.ndarray, new_from_old: Pose) -> np.ndarray:
    """The same stems in another frame, whose z is about the same."""
    moved, steps = landmarks.copy(), steps_of(landmarks) @ new_from_old.rotation.T
    anchors = new_from_old @ np.column_stack([landmarks["line"][:, :2], landmarks["height"]])
    moved["line"], moved["height"] = np.hstack([anchors[:, :2], steps[:, :2] / steps[:, 2:]]), anchors[:, 2]
    for name in ("foot", "top"):
        moved[name] *= steps[:, 2]
    turn = np.kron(np.eye(2), new_from_old.rotation[:2, :2])
    moved["covariance"] = turn @ landmarks["covariance"] @ turn.T
    return moved


@inlined
def line_in_camera(landmark: Row, world_from_camera: np.ndarray) -> tuple[Vector, Vector]:
    """The point at h = 0, and the step for each metre of h."""
    line = landmark.line
    anchor = moved((line[0], line[1], landmark.height), vector(world_from_camera[:, 3]), -1.0)
    return turned_back(world_from_camera, anchor), turned_back(world_from_camera, (line[2], line[3], 1.0))


@inlined
def height_at_row(anchor: Vector, step: Vector, pinhole: Pinhole, y: float) -> float:
    """The h at which the line crosses an image row. Rows beyond its vanishing point give a very large one."""
    v = (y - pinhole.centre_y_px) / pinhole.focal_px
    return (anchor[1] - v * anchor[2]) / max(v * step[2] - step[1], 1e-3)


@inlined
def across_px(point: Vector, size_m: float, pinhole: Pinhole) -> float:
    """How many pixels of a row an upright cylinder's radius or diameter takes up there."""
    return size_m * pinhole.focal_px * np.hypot(point[0], point[2]) / (point[2] * point[2])


@inlined
def width_px(landmark: Row, point: Vector, pinhole: Pinhole) -> float:
    return across_px(point, landmark.diameter, pinhole)


@kernel
def _observe(landmark: Row, world_from_camera: np.ndarray, pinhole: Pinhole, y: float) -> tuple[Vector, Slopes, Slopes]:
    """Where the line crosses row y, and the derivatives of its column and its disparity there by the state."""
    anchor, step = line_in_camera(landmark, world_from_camera)
    h, v = height_at_row(anchor, step, pinhole, y), (y - pinhole.centre_y_px) / pinhole.focal_px
    point = moved(anchor, step, h)
    by_x, by_y = vector(world_from_camera[0]), vector(world_from_camera[1])
    # Moving the line slides the crossing along it, back onto the row.
    across = max(v * step[2] - step[1], 1e-3)
    by_x, by_y = (
        moved(by_x, step, (by_x[1] - v * by_x[2]) / across),
        moved(by_y, step, (by_y[1] - v * by_y[2]) / across),
    )
    scale, u = pinhole.focal_px / point[2], point[0] / point[2]
    ux, uy = scale * (by_x[0] - u * by_x[2]), scale * (by_y[0] - u * by_y[2])
    dx, dy = -scale * pinhole.baseline_m / point[2] * by_x[2], -scale * pinhole.baseline_m / point[2] * by_y[2]
    return point, (ux, uy, h * ux, h * uy), (dx, dy, h * dx, h * dy)


@kernel
def _variance(covariance: np.ndarray, slopes: Slopes, drift_m: float) -> float:
    total = drift_m * drift_m * (slopes[0] ** 2 + slopes[1] ** 2)
    for i in range(4):
        for j in range(4):
            total += slopes[i] * covariance[i, j] * slopes[j]
    return total


@kernel
def _update(landmark: Row, slopes: Slopes, error: float, noise: float) -> None:
    """One scalar Kalman step. An error beyond two deviations is trusted less, as in Huber's loss."""
    covariance, gain = landmark.covariance, np.zeros(4)
    spread = _variance(covariance, slopes, 0.0) + noise
    spread *= max(abs(error) / (2 * np.sqrt(spread)), 1.0)
    for i in range(4):
        for j in range(4):
            gain[i] += covariance[i, j] * slopes[j]
    for i in range(4):
        landmark.line[i] += gain[i] * error / spread
        for j in range(4):
            covariance[i, j] -= gain[i] * gain[j] / spread


@inlined
def drift_m(landmark: Row, walked_m: float) -> float:
    """How far the odometry may have strayed since the stem was last seen."""
    return min(0.004 + DRIFT_PER_M * (walked_m - landmark.walked_m), MOST_DRIFT_M)


@inlined
def history_at(landmark: Row, keyframe: int) -> np.uint64:
    """Bit n says whether it was sighted n keyframes before `keyframe`."""
    age = keyframe - landmark.last_keyframe
    return landmark.history << np.uint64(age) if age < 64 else np.uint64(0)


@inlined
def _column_noise(sighting: Row, scale: float) -> float:
    return 0.6 + ((0.07 if sighting.whole else 0.35) * sighting.width) ** 2 + (CROOKEDNESS_M * scale) ** 2


@inlined
def _disparity_noise(sighting: Row, pinhole: Pinhole, point: Vector) -> float:
    shape_m = 1.5 * CROOKEDNESS_M + 0.1 * sighting.width * point[2] / pinhole.focal_px
    return sighting.disparity_sd**2 + (shape_m * pinhole.focal_px * pinhole.baseline_m / point[2] ** 2) ** 2


@kernel
def match_costs(
    table: np.ndarray,
    rows: np.ndarray,
    sightings: np.ndarray,
    world_from_camera: np.ndarray,
    pinhole: Pinhole,
    walked_m: float,
) -> np.ndarray:
    """Squared Mahalanobis distances in column, disparity and width; more for a landmark that is known only vaguely."""
    costs = np.full((len(rows), len(sightings)), np.inf)
    for i, row in enumerate(rows):
        landmark = table[row]
        drift = drift_m(landmark, walked_m)
        for j, sighting in enumerate(sightings):
            point, by_column, by_disparity = _observe(
                landmark, world_from_camera, pinhole, (sighting.y[0] + sighting.y[1]) / 2
            )
            if point[2] < 0.2:
                continue
            scale = pinhole.focal_px / point[2]
            noise = _column_noise(sighting, scale) + (0.12 * sighting.width) ** 2 + 1
            spread = _variance(landmark.covariance, by_column, drift) + noise
            cost = ((sighting.x[0] + sighting.x[1]) / 2 - pinhole.centre_x_px - scale * point[0]) ** 2 / spread
            if cost > 25:
                continue
            unlike = np.log((sighting.width + 2) / (width_px(landmark, point, pinhole) + 2)) / WIDTH_SD
            cost += min(unlike * unlike, 9.0 if sighting.whole else 2.0) + np.log(spread / noise) + (landmark.views < 3)
            if np.isnan(sighting.disparity[0]):
                cost += NO_DEPTH_COST + max(unlike * unlike - 9, 0.0) * sighting.whole
            else:
                error = (sighting.disparity[0] + sighting.disparity[1]) / 2 - scale * pinhole.baseline_m
                noise = 3 * _disparity_noise(sighting, pinhole, point)
                misfit = error * error / (_variance(landmark.covariance, by_disparity, drift) + noise)
                # Heavy-tailed: a stem that is partly hidden takes on some of the depth of what hides it.
                # But what lies well behind it is another stem, and one that is just coming back must fit well.
                doubted = (
                    error < -FURTHER_SHARE * scale * pinhole.baseline_m or landmark.visit_views < 2 < landmark.views
                )
                cost += DOUBTED_COST * misfit if doubted else 5 * np.log1p(misfit / 4)
            costs[i, j] = cost
    return costs


@kernel
def _begin(landmark: Row, sighting: Row, world_from_camera: np.ndarray, pinhole: Pinhole, up: np.ndarray) -> None:
    x, y = (sighting.x[0] + sighting.x[1]) / 2, (sighting.y[0] + sighting.y[1]) / 2
    seen = lifted(pinhole, x, y, (sighting.disparity[0] + sighting.disparity[1]) / 2)
    landmark.line[0], landmark.line[1], landmark.height = moved(
        vector(world_from_camera[:, 3]), turned(world_from_camera, seen), 1.0
    )
    landmark.top, landmark.foot, landmark.sharpest_m = -np.inf, np.nan, np.inf
    for axis in range(2):
        landmark.line[2 + axis] = up[axis] / max(up[2], 0.3)
        landmark.covariance[axis, axis], landmark.covariance[2 + axis, 2 + axis] = seen[2] ** 2, LEAN_SD**2


@kernel
def _correct_line(landmark: Row, sighting: Row, world_from_camera: np.ndarray, pinhole: Pinhole) -> None:
    for end in range(2):
        point, by_column, _ = _observe(landmark, world_from_camera, pinhole, sighting.y[end])
        scale = pinhole.focal_px / point[2]
        _update(
            landmark,
            by_column,
            sighting.x[end] - pinhole.centre_x_px - scale * point[0],
            2 * _column_noise(sighting, scale),
        )
    for sign in (1.0, -1.0):  # the sum of the two disparities, then their difference
        low, _, a = _observe(landmark, world_from_camera, pinhole, sighting.y[0])
        high, _, b = _observe(landmark, world_from_camera, pinhole, sighting.y[1])
        expected = pinhole.focal_px * pinhole.baseline_m * (1 / low[2] + sign / high[2])
        noise = _disparity_noise(sighting, pinhole, low)
        slopes = (a[0] + sign * b[0], a[1] + sign * b[1], a[2] + sign * b[2], a[3] + sign * b[3])
        error = sighting.disparity[0] + sign * sighting.disparity[1] - expected
        _update(landmark, slopes, error, 4 * REPEATED_ERROR * noise if sign > 0 else noise + 2 * sighting.tilt_sd**2)


@kernel
def _correct_extent(
    landmark: Row, sighting: Row, world_from_camera: np.ndarray, pinhole: Pinhole, ground: np.ndarray
) -> None:
    anchor, step = line_in_camera(landmark, world_from_camera)
    middle = moved(anchor, step, height_at_row(anchor, step, pinhole, (sighting.y[0] + sighting.y[1]) / 2))
    weight = min(sighting.width, 40.0) ** 2 * (1 if sighting.whole else 0.02) * (1 if sighting.detected else 0.3)
    diameter = sighting.width * middle[2] ** 2 / (pinhole.focal_px * np.hypot(middle[0], middle[2]))
    landmark.diameter_weight = 0.85 * landmark.diameter_weight + weight
    landmark.diameter += weight / landmark.diameter_weight * (diameter - landmark.diameter)

    top = height_at_row(anchor, step, pinhole, sighting.end_y[1])
    if sighting.top_seen:
        landmark.top_views += 1
        landmark.top = top if landmark.views == 1 else landmark.top + (top - landmark.top) / min(landmark.views, 6)
    elif top > landmark.top:
        landmark.top = top if landmark.views == 1 else landmark.top + (top - landmark.top) / min(landmark.views, 3)

    base, line = height_at_row(anchor, step, pinhole, sighting.end_y[0]), landmark.line
    h = base if np.isnan(landmark.foot) else landmark.foot
    foot = ground_height(ground, line[0] + line[2] * h, line[1] + line[3] * h) - landmark.height
    # A surface well above bark that is in plain view is a thicket's top, not the ground.
    if base - DEEPEST_M < foot < height_at_row(anchor, step, pinhole, sighting.confirmed_y[0]) + 0.4:
        landmark.foot, landmark.on_ground = foot, True
    elif not landmark.on_ground:
        landmark.foot = h + 0.3 * (base - h) if sighting.base_seen else min(h, base)
    tall = height_at_row(anchor, step, pinhole, sighting.confirmed_y[1]) > landmark.foot + SHORTEST_M
    landmark.close_views += middle[2] < max(CLOSE_M, CLOSE_PIXEL_M * pinhole.focal_px)
    landmark.tall_views += tall or sighting.confirmed_y[1] < 0.05 * sighting.end_y[0]


@kernel
def correct(
    table: np.ndarray,
    rows: np.ndarray,
    sightings: np.ndarray,
    world_from_camera: np.ndarray,
    pinhole: Pinhole,
    walked_m: float,
    keyframe: int,
    up: np.ndarray,
    ground: np.ndarray,
) -> None:
    """Correct each of `rows` by the sighting at the same place in `sightings`. A row of zeros is begun from it."""
    for index, row in enumerate(rows):
        landmark, sighting = table[row], sightings[index]
        landmark.history, landmark.last_keyframe = history_at(landmark, keyframe) | np.uint64(1), keyframe
        if np.isnan(sighting.disparity[0]):
            continue
        if landmark.views == 0:
            landmark.first_keyframe, landmark.was_m = keyframe, -np.inf
            _begin(landmark, sighting, world_from_camera, pinhole, up)
        elif landmark.visit_views == 0:
            for i in range(16):
                landmark.covariance[i // 4, i % 4] *= REVISIT_DOUBT
        for axis in range(2):
            landmark.covariance[axis, axis] += drift_m(landmark, walked_m) ** 2
            landmark.covariance[2 + axis, 2 + axis] += 0.003**2
        landmark.walked_m, landmark.seen_through = walked_m, 0
        landmark.views += 1
        landmark.visit_views += 1
        landmark.detections += sighting.detected
        _correct_line(landmark, sighting, world_from_camera, pinhole)
        _correct_extent(landmark, sighting, world_from_camera, pinhole, ground)
        h = landmark.foot + BREAST_M
        variance = _variance(landmark.covariance, (1.0, 0.0, h, 0.0), 0.0)
        variance += _variance(landmark.covariance, (0.0, 1.0, 0.0, h), 0.0)
        landmark.sharpest_m = min(landmark.sharpest_m, np.sqrt(variance))
