"""Where a stem's two edges lie near breast height in one stereo pair, and its disparity there."""

import numpy as np

from stemline.core.compute import kernel, quantile
from stemline.core.rig import Pinhole
from stemline.core.vectors import vector
from stemline.forest.edge_scores import QUIET, Weights, cues_of, edge_scores, shipped_weights
from stemline.forest.stem_filter import Row, across_px
from stemline.forest.strips import (
    BAND_HEIGHTS_M,
    BAND_M,
    BANDS,
    BEHIND,
    LEFT,
    RIGHT,
    ROWS,
    TAPER_SD,
    clear_bands,
    project,
    strips_of,
)
from stemline.motion.keyframe import Keyframe

OUTLINE = np.dtype(
    [
        ("point", "f8", 3),  # given: the axis at breast height, in the rectified left camera's frame
        ("direction", "f8", 3),  # given: up the stem, of length 1
        ("radius", "f8"),  # given, roughly
        ("fault", "i8"),  # an index into FAULTS; 0 where the rest is valid
        ("x", "f8", 2),  # the left and right edge, carried to breast height by a usual taper
        ("y", "f8"),
        ("width_sd", "f8"),
        ("disparity", "f8"),  # of the axis
        ("disparity_sd", "f8"),
        ("above", "f8"),  # how far above breast height the edges were found, on average
    ],
    align=True,
)
# Later ones came nearer to a measurement.
FAULTS = (
    "",
    "too far away for this rig",
    "breast height was never in view of both cameras",
    "hidden near breast height",
    "its edges do not show against the background",
)
TOO_FAR, OUT_OF_VIEW, HIDDEN, NO_EDGES = range(1, 5)

FEWEST_BANDS = 3
THINNEST_PX, LEAST_DISPARITY_PX = 3.5, 2.5
STEP_SD_CELLS, WIDEST_STEP = 0.5, 6  # of an edge from one band to the next
BEND_SD = 0.05  # of its slope, since stems are crooked
TRIES, SURPRISE_SHARE = 3, 0.2
FLANK_CELLS, NEARER_PX, NEARER_SHARE = 4, 0.3, 0.02
SHARED_DOUBT = 0.05  # an edge that is vague in one band tends to be misplaced alike in the next
Images = tuple[np.ndarray, np.ndarray, np.ndarray]  # left, right, disparity


def outlines_in(keyframe: Keyframe, outlines: np.ndarray) -> None:
    """Fill in each outline from what is given in it."""
    images = (keyframe.sharp_left, keyframe.sharp_right, keyframe.disparity)
    _fit_all(outlines, images, keyframe.mask, keyframe.pinhole, shipped_weights())


@kernel
def _trace(scores: np.ndarray, clear: np.ndarray, cell_m: float) -> tuple[np.ndarray, np.ndarray]:
    """The likeliest smooth edge through the bands (Viterbi): its place between cells in each, and the variance."""
    gaps, bend_cost = scores.shape[1], 0.5 / (STEP_SD_CELLS**2 + (BEND_SD * BAND_M / cell_m) ** 2)
    worth, came_from = np.zeros((BANDS + 1, gaps)), np.zeros((BANDS, gaps), np.int64)
    for band in range(BANDS):
        for gap in range(gaps):
            best = -np.inf
            for before in range(max(gap - WIDEST_STEP, 0), min(gap + WIDEST_STEP + 1, gaps)):
                if worth[band, before] - bend_cost * (before - gap) ** 2 > best:
                    best, came_from[band, gap] = worth[band, before] - bend_cost * (before - gap) ** 2, before
            worth[band + 1, gap] = best + clear[band] * max(scores[band, gap], -6.0)  # a twig can hide it in a band
    places, variances, gap = np.full(BANDS, np.nan), np.zeros(BANDS), 0
    for other in range(gaps):
        gap = other if worth[BANDS, other] > worth[BANDS, gap] else gap
    for band in range(BANDS - 1, -1, -1):
        near = moment = spread = 0.0
        for other in range(gaps):
            chance = np.exp(scores[band, other])
            spread += chance * min((other - gap) ** 2, 25)
            if abs(other - gap) <= 1:
                near, moment = near + chance, moment + chance * (other - gap)
        if clear[band] and near > 0.15:
            places[band], variances[band] = gap + moment / near, spread - (moment / near) ** 2 * near
        gap = came_from[band, gap]
    return places, variances


@kernel
def _is_flanked(rows: np.ndarray, left: float, right: float, nearer_px: float) -> bool:
    """Whether something nearer lies just outside an edge, which may then be that thing's edge and not the stem's."""
    cells = rows.shape[2]
    for first in (int(cells / 2 - left) - 1 - FLANK_CELLS, int(cells / 2 + right) + 1):
        nearer = 0
        for row in range(ROWS):
            for cell in range(max(first, 0), min(first + FLANK_CELLS, cells)):
                nearer += rows[row, BEHIND, cell] < -nearer_px
        if 2 * nearer > ROWS * FLANK_CELLS:
            return True
    return False


@kernel
def _weighted_middle(values: np.ndarray, variances: np.ndarray) -> tuple[float, float, np.ndarray]:
    """A mean that forgets outliers, its deviation by the values' own scatter, and the weights that gave it."""
    known, count = np.empty(len(values)), 0
    for value in values:
        known[count] = value
        count += not np.isnan(value)
    middle, weights, scatter, total = quantile(known[:count], 0.5), np.zeros(len(values)), 0.0, 0.0
    for _ in range(4):
        total = pull = squares = 0.0
        for index, value in enumerate(values):
            if not np.isnan(value):
                misfit = (value - middle) ** 2 / variances[index]
                weights[index] = 1 / (variances[index] * (1 + misfit / 3) ** 2)
                total, pull = total + weights[index], pull + weights[index] * (value - middle)
                squares += min(misfit, 16.0)
        middle, scatter = middle + pull / total, (squares + 1) / count
    for index in range(len(values)):
        weights[index] /= total
    return middle, np.sqrt(scatter / total), weights


@kernel
def _bark_shift(strips: np.ndarray, bands: np.ndarray, half: float) -> tuple[float, float]:
    """How many cells further left the right strip's bark lies, and the deviation of that (Lucas and Kanade)."""
    cells = strips.shape[3]
    first, last = int(cells / 2 - half + 0.5), cells - int(cells / 2 - half + 0.5)
    shifts, variances, shown = np.empty(BANDS), np.empty(BANDS), 0
    for band in range(BANDS):
        pull = contrast = 0.0
        for row in range(ROWS * bands[band]):
            left, right = strips[band, row, LEFT], strips[band, row, RIGHT]
            slopes = errors = squares = products = 0.0
            for cell in range(first, last):
                slope = (left[cell + 1] + right[cell + 1] - left[cell - 1] - right[cell - 1]) / 4
                error = right[cell] - left[cell]
                slopes, errors = slopes + slope, errors + error
                squares, products = squares + slope * slope, products + slope * error
            pull += products - slopes * errors / (last - first)
            contrast += squares - slopes * slopes / (last - first)
        if contrast > 0:
            shifts[shown], variances[shown] = pull / contrast, 0.08**2 + 2 * QUIET / contrast
            shown += 1
    if not shown:
        return 0.0, np.inf
    shift, sd, _ = _weighted_middle(shifts[:shown], variances[:shown])
    return shift, sd


@kernel
def _fit_edges(
    images: Images, pinhole: Pinhole, outline: Row, shift: float, clear: np.ndarray, weights: Weights
) -> None:
    """Move `outline` onto the edges, and keep in `clear` the bands that show both."""
    strips, pitch = strips_of(images, pinhole, outline, shift, clear)
    point = vector(outline.point)
    half = across_px(point, outline.radius, pinhole) / pitch
    scores = edge_scores(cues_of(strips, half, clear), weights)
    cell_m = pitch * point[2] / pinhole.focal_px
    left, left_variance = _trace(scores[0], clear, cell_m)
    right, right_variance = _trace(scores[1], clear, cell_m)
    nearer_px = NEARER_PX + NEARER_SHARE * pinhole.focal_px * pinhole.baseline_m / point[2]
    widths, variances, traced, kept = np.empty(BANDS), np.empty(BANDS), 0, 0
    for band in range(BANDS):
        is_traced = not np.isnan(left[band] + right[band])
        clear[band] = is_traced and not _is_flanked(strips[band], left[band], right[band], nearer_px)
        widths[band] = left[band] + right[band] if clear[band] else np.nan
        form = (2 * half) ** 2 * (0.01**2 + (TAPER_SD * BAND_HEIGHTS_M[band]) ** 2)
        variances[band] = 0.5 * (left_variance[band] + right_variance[band]) + form
        traced, kept = traced + is_traced, kept + clear[band]
    if kept < max(FEWEST_BANDS, traced / 3):
        outline.fault = HIDDEN if traced >= FEWEST_BANDS else NO_EDGES
        return
    width, width_sd, shares = _weighted_middle(widths, variances)
    middle = vagueness = outline.above = 0.0
    for band in range(BANDS):
        if clear[band]:
            middle += shares[band] * (right[band] - left[band]) / 2
            vagueness += shares[band] * (left_variance[band] + right_variance[band])
            outline.above += shares[band] * BAND_HEIGHTS_M[band]
    x, outline.y, _ = project(point, point, 0.0, pinhole)
    outline.x[0], outline.x[1] = x + (middle - width / 2) * pitch, x + (middle + width / 2) * pitch
    outline.width_sd = pitch * np.sqrt(width_sd**2 + SHARED_DOUBT * vagueness**2)
    outline.radius *= width / (2 * half)
    outline.point[0] += middle * cell_m
    outline.fault = NO_EDGES * (width * pitch < THINNEST_PX)


@kernel
def _fit_all(outlines: np.ndarray, images: Images, mask: np.ndarray, pinhole: Pinhole, weights: Weights) -> None:
    clear = np.zeros(BANDS, np.bool_)
    for outline in outlines:
        depth = outline.point[2]
        expected = pinhole.focal_px * pinhole.baseline_m / depth
        if not depth > 2 * outline.radius + 0.2:
            outline.fault = OUT_OF_VIEW
            continue
        if expected < LEAST_DISPARITY_PX or 2 * outline.radius * pinhole.focal_px / depth < THINNEST_PX:
            outline.fault = TOO_FAR
            continue
        for _ in range(TRIES):  # the expected place pulls on the edges, so a surprise is looked at afresh
            in_view, shift = clear_bands(images[2], mask, pinhole, outline, clear)
            if clear.sum() < FEWEST_BANDS:
                outline.fault = HIDDEN if in_view >= FEWEST_BANDS else OUT_OF_VIEW
                break
            x, radius = outline.point[0], outline.radius
            _fit_edges(images, pinhole, outline, shift, clear, weights)
            if outline.fault or abs(outline.point[0] - x) + abs(outline.radius - radius) < SURPRISE_SHARE * radius:
                break
        if outline.fault:
            continue
        for _ in range(2):
            strips, pitch = strips_of(images, pinhole, outline, shift, clear)
            half = across_px(vector(outline.point), outline.radius, pinhole) / pitch
            further, sd = _bark_shift(strips, clear, max(half - 1.5, 2.5))
            shift += further * pitch
        outline.disparity, outline.disparity_sd = expected + shift, min(sd * pitch, 1.0)
