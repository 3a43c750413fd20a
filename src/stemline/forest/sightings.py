"""Gives each detected stem its depth, read from its own pixels, and drops what depth shows to be no stem."""

from dataclasses import dataclass

import numpy as np

from stemline.core.boxes import Detections
from stemline.core.compute import inlined, kernel, quantile
from stemline.core.rig import Pinhole
from stemline.core.vectors import Vector, dot, moved, unit, vector
from stemline.motion.keyframe import Keyframe
from stemline.stereo.subpixel import refine_disparity

SIGHTING = np.dtype(
    [
        ("x", "f8", 2),  # two points on the axis, the lower first
        ("y", "f8", 2),
        ("disparity", "f8", 2),  # of the axis, not the bark; NaN where only the bearing is known
        ("disparity_sd", "f8"),
        ("tilt_sd", "f8"),  # of the difference between the two disparities
        ("width", "f8"),
        ("end_y", "f8", 2),  # base and top
        ("base_seen", "?"),  # False where the stem may go on
        ("top_seen", "?"),
        ("confirmed_y", "f8", 2),  # the lowest and highest rows at which depth confirms the stem
        ("whole", "?"),  # False where the image's side cuts it
        ("detected", "?"),  # False where depth alone proposed it
        ("plausible", "?"),
    ],
    align=True,
)
ROWS = 28
FEWEST_ROWS = 6
DIAMETER_RANGE_M = (0.035, 2.5)
SHORTEST_M = 0.7
MOST_LEAN_RAD = 0.6
DISPARITY_FLOOR_PX = 0.05
BACKGROUND_LEAK = 0.7  # px of disparity, times the width in px


@dataclass(frozen=True)
class Sightings:
    """Detections in the rectified left image, each with a row of SIGHTING."""

    table: np.ndarray
    xyxy: np.ndarray
    confidence: np.ndarray
    class_id: np.ndarray
    class_confidence: np.ndarray

    def __len__(self) -> int:
        return len(self.table)

    @staticmethod
    def of(detections: Detections, keyframe: Keyframe, up: np.ndarray, up_sd: float, detected: int) -> "Sightings":
        """`up` is in the camera's frame. The first `detected` rows come from the detector, the rest from depth."""
        table = np.zeros(len(detections), SIGHTING)
        images = (keyframe.disparity, keyframe.left, keyframe.right)
        _sight(detections.axis_px, detections.width_px, detected, *images, keyframe.pinhole, up, up_sd, table)
        columns = (table, detections.xyxy, detections.confidence, detections.class_id, detections.class_confidence)
        return Sightings(*(column[table["plausible"]] for column in columns))


@inlined
def lifted(pinhole: Pinhole, x: float, y: float, disparity: float) -> Vector:
    scale = pinhole.baseline_m / disparity
    return (x - pinhole.centre_x_px) * scale, (y - pinhole.centre_y_px) * scale, pinhole.focal_px * scale


@inlined
def disparity_at(disparity: np.ndarray, x: float, y: float) -> float:
    inside = 0 <= x <= disparity.shape[1] - 1 and 0 <= y <= disparity.shape[0] - 1
    return float(disparity[int(y + 0.5), int(x + 0.5)]) if inside else np.nan


@kernel
def _fit_rows(ys: np.ndarray, values: np.ndarray, tolerance: float, line: np.ndarray) -> tuple[int, float, float]:
    """Refit `line` (y, value there, slope) to the values within `tolerance` of it; a straight stem's lie on one.

    Returns their count, the spread of their rows, and their scatter.
    """
    count, spread, scatter = 0, 0.0, 0.0
    for _ in range(4):
        count, sum_y, sum_error, sum_yy, sum_product, sum_squares = 0, 0.0, 0.0, 0.0, 0.0, 0.0
        for row in range(len(ys)):
            y = ys[row] - line[0]
            error = values[row] - line[1] - line[2] * y
            if abs(error) < tolerance:
                count += 1
                sum_y, sum_error, sum_yy = sum_y + y, sum_error + error, sum_yy + y * y
                sum_product, sum_squares = sum_product + y * error, sum_squares + error * error
        if count < 3:
            return 0, 0.0, 0.0
        middle, mean = sum_y / count, sum_error / count
        variance = max(sum_yy / count - middle * middle, 1.0)
        line[0], line[1] = line[0] + middle, line[1] + line[2] * middle + mean
        line[2] += (sum_product / count - middle * mean) / variance
        spread, scatter = np.sqrt(variance), np.sqrt(sum_squares / count)
    return count, spread, scatter


@kernel
def _densest(values: np.ndarray) -> float:
    """The value with the most others near it."""
    best, most = np.nan, 0
    for value in values:
        near = 0
        for other in values:
            near += abs(other - value) < 0.4 + 0.03 * value
        if near > most:
            best, most = value, near
    return best


@kernel
def _is_flush(disparity: np.ndarray, xs: np.ndarray, ys: np.ndarray, values: np.ndarray, width: float) -> bool:
    """Whether it is a stripe on a surface: on most rows, both sides are as near as it is."""
    flush = known = 0
    for row in range(len(ys)):
        if not np.isnan(values[row]):
            aside = 0.75 * width + 6
            left, right = (
                disparity_at(disparity, xs[row] - aside, ys[row]),
                disparity_at(disparity, xs[row] + aside, ys[row]),
            )
            known += 1
            flush += abs(left - values[row]) < 0.5 and abs(right - values[row]) < 0.5
    return flush > 0.7 * known


@kernel
def _sight(
    axes: np.ndarray,
    widths: np.ndarray,
    detected: int,
    disparity: np.ndarray,
    left: np.ndarray,
    right: np.ndarray,
    pinhole: Pinhole,
    up: np.ndarray,
    up_sd: float,
    out: np.ndarray,
) -> None:
    image_height, image_width = disparity.shape
    xs, ys, values, across, line = np.empty(ROWS), np.empty(ROWS), np.empty(ROWS), np.empty(5), np.empty(3)
    for index in range(len(out)):
        sighting, width = out[index], max(widths[index], 1.0)
        (base_x, base_y), (top_x, top_y) = axes[index, 0], axes[index, 1]
        lean = (base_x - top_x) / max(base_y - top_y, 1.0)
        top, base = max(top_y, 0.0), min(base_y, image_height - 1.0)
        for row in range(ROWS):
            ys[row] = np.floor(top + (base - top) * (row + 0.5) / ROWS)
            xs[row] = top_x + lean * (ys[row] - top_y)
            known = 0
            for column in range(5):
                across[known] = disparity_at(disparity, xs[row] + 0.14 * width * (column - 2), ys[row])
                known += across[known] > 0
            values[row] = quantile(across[:known], 0.5) if known >= 2 else np.nan

        line[0], line[1], line[2] = (top + base) / 2, _densest(values), 0.0
        tolerance = 0.45 + 0.025 * line[1]
        count, spread, scatter = _fit_rows(ys, values, tolerance, line)
        has_depth = count >= FEWEST_ROWS + 2 and line[1] > 1
        sighting.plausible = base - top > 8
        sighting.disparity[:] = np.nan
        if has_depth:
            # A thin stem's matches come from its outline, which lies at the axis; a thick one's from its front.
            reach = int(min(width / 2 + 1, max(0.3 * width, 5), 12))
            coarse = values.copy()
            sighting.confirmed_y[1] = base
            for row in range(ROWS):
                guess = line[1] + line[2] * (ys[row] - line[0])
                if abs(values[row] - guess) < tolerance:
                    sighting.confirmed_y[0], sighting.confirmed_y[1] = ys[row], min(ys[row], sighting.confirmed_y[1])
                    values[row] = refine_disparity(left, right, int(xs[row] + 0.5), int(ys[row]), reach, 2, guess)
                else:
                    values[row] = coarse[row] = np.nan
            fine = line.copy()
            fine_count, fine_spread, fine_scatter = _fit_rows(ys, values, 0.9 * tolerance, fine)
            floor = 6 * DISPARITY_FLOOR_PX
            if fine_count >= FEWEST_ROWS:
                line, count, spread, scatter, floor = fine, fine_count, fine_spread, fine_scatter, DISPARITY_FLOOR_PX
            squared_secant = 1 + ((top_x + lean * (line[0] - top_y) - pinhole.centre_x_px) / pinhole.focal_px) ** 2
            behind = (0.5 + 0.4 * min(width / 16, 1.0)) * width / (2 * pinhole.focal_px * squared_secant)
            sighting.disparity[0] = (line[1] + line[2] * spread) / (1 + behind)
            sighting.disparity[1] = (line[1] - line[2] * spread) / (1 + behind)
            # What lies behind a thin stem leaks into its window, alike on every row, so rows do not average it out.
            floor += BACKGROUND_LEAK / width
            sighting.disparity_sd = np.sqrt(floor * floor + 0.5 * scatter * scatter)
            sighting.tilt_sd = np.sqrt(floor * floor + 8 * scatter * scatter / count)
            has_depth = min(sighting.disparity[0], sighting.disparity[1]) > 0.5
            # Only near the camera does the metre behind a stem show as a step in disparity.
            if line[1] ** 2 > 0.7 * pinhole.focal_px * pinhole.baseline_m and _is_flush(
                disparity, xs, ys, coarse, width
            ):
                sighting.plausible = False
        if not has_depth:
            line[0], spread = (top + base) / 2, 0.29 * (base - top)
            sighting.disparity[:] = np.nan

        sighting.y[0], sighting.y[1] = line[0] + spread, line[0] - spread
        for end in range(2):
            sighting.x[end] = top_x + lean * (sighting.y[end] - top_y)
        sighting.width, sighting.detected = width, index < detected
        sighting.end_y[0], sighting.end_y[1] = base, top
        sighting.base_seen = sighting.detected and base < 0.985 * image_height
        sighting.top_seen = sighting.detected and top > 0.015 * image_height
        sighting.whole = 0.5 * width < (sighting.x[0] + sighting.x[1]) / 2 < image_width - 0.5 * width
        if not has_depth:
            sighting.plausible &= sighting.detected
            continue
        low = lifted(pinhole, sighting.x[0], sighting.y[0], sighting.disparity[0])
        span = moved(lifted(pinhole, sighting.x[1], sighting.y[1], sighting.disparity[1]), low, -1.0)
        metres_per_px = pinhole.baseline_m / line[1]
        doubt = 3 * sighting.tilt_sd / line[1] * pinhole.focal_px / (2 * spread) + 2 * up_sd
        sighting.plausible &= (
            DIAMETER_RANGE_M[0] < width * metres_per_px < DIAMETER_RANGE_M[1]
            and ((base - top) * metres_per_px > SHORTEST_M or base - top > 0.6 * image_height)
            and dot(unit(span), vector(up)) > np.cos(min(MOST_LEAN_RAD + doubt, np.pi))
        )
