"""Where the mapped stems lie in the current image, what hides them, and which of them are not there."""

import numpy as np

from stemline.core.compute import kernel
from stemline.core.rig import Pinhole
from stemline.core.vectors import moved
from stemline.forest.sightings import disparity_at
from stemline.forest.stem_filter import drift_m, height_at_row, line_in_camera, width_px

BASE_X, BASE_Y, TOP_X, TOP_Y, WIDTH, BASE_DISPARITY, TOP_DISPARITY, SLACK = range(8)
NEAREST_M = 0.25
SAMPLED_ROWS = 12
PROBED_M = (1.0, 2.4)  # above the foot: over a stump, under the crown
THINNEST_PROBED_PX = 7
UNSEEN_TOP_M = 3.0  # how much further a stem is drawn when its top has never been in view


@kernel
def project(
    table: np.ndarray,
    world_from_camera: np.ndarray,
    pinhole: Pinhole,
    width: int,
    height: int,
    reach_m: float,
    walked_m: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The rows of the landmarks that are in or near the view, and their outlines between the image's top and bottom."""
    rows, outlines, count = np.empty(len(table), np.int64), np.empty((len(table), 8)), 0
    for row in range(len(table)):
        landmark, outline = table[row], outlines[count]
        anchor, step = line_in_camera(landmark, world_from_camera)
        if not -2 < anchor[2] < 1.3 * reach_m:
            continue
        low = max(landmark.foot, height_at_row(anchor, step, pinhole, height))
        top = landmark.top + (UNSEEN_TOP_M if landmark.top_views == 0 and landmark.detections > 0 else 0.0)
        high = min(top, height_at_row(anchor, step, pinhole, 0.0))
        if not low < high:
            continue
        ends = (moved(anchor, step, low), moved(anchor, step, high))
        if min(ends[0][2], ends[1][2]) < NEAREST_M:
            continue
        for end, point in enumerate(ends):
            scale = pinhole.focal_px / point[2]
            outline[2 * end], outline[2 * end + 1] = (
                pinhole.centre_x_px + scale * point[0],
                pinhole.centre_y_px + scale * point[1],
            )
            outline[BASE_DISPARITY + end] = scale * pinhole.baseline_m
        middle = moved(anchor, step, (low + high) / 2)
        outline[WIDTH] = width_px(landmark, middle, pinhole)
        outline[SLACK] = outline[WIDTH] + 3 * drift_m(landmark, walked_m) * pinhole.focal_px / middle[2]
        left, right = min(outline[BASE_X], outline[TOP_X]), max(outline[BASE_X], outline[TOP_X])
        if right + outline[SLACK] > 0 and left - outline[SLACK] < width:
            rows[count] = row
            count += 1
    return rows[:count], outlines[:count]


@kernel
def visible_shares(
    table: np.ndarray,
    rows: np.ndarray,
    outlines: np.ndarray,
    solid: np.ndarray,
    width: int,
    disparity: np.ndarray,
    mask: np.ndarray,
) -> np.ndarray:
    """The share of each outline that is inside the image, and not behind a `solid` stem, foliage or the `mask`.

    Stems are known on every frame. Foliage is known from `disparity` on keyframes (on others it is empty), and is
    taken to hide as much until the next.
    """
    shares, covers = np.zeros(len(rows)), np.empty(len(rows), np.int64)
    for i, stem in enumerate(outlines):
        count = 0
        for j, other in enumerate(outlines):
            gap = max(min(stem[BASE_X], stem[TOP_X]), min(other[BASE_X], other[TOP_X])) - min(
                max(stem[BASE_X], stem[TOP_X]), max(other[BASE_X], other[TOP_X])
            )
            nearer = other[BASE_DISPARITY] + other[TOP_DISPARITY] > stem[BASE_DISPARITY] + stem[TOP_DISPARITY]
            if solid[j] and nearer and gap < (stem[WIDTH] + other[WIDTH]) / 2:
                covers[count] = j
                count += 1
        free = screened = 0
        for sample in range(5 * SAMPLED_ROWS):
            along = (sample // 5 + 0.5) / SAMPLED_ROWS
            x = stem[BASE_X] + along * (stem[TOP_X] - stem[BASE_X]) + 0.2 * (sample % 5 - 2) * stem[WIDTH]
            y = stem[BASE_Y] + along * (stem[TOP_Y] - stem[BASE_Y])
            hidden = not 0 <= x < width or (mask.size > 0 and mask[min(max(int(y), 0), len(mask) - 1), int(x)])
            for j in covers[:count]:
                other = outlines[j]
                up = (other[BASE_Y] - y) / (other[BASE_Y] - other[TOP_Y])
                hidden |= up >= 0 and abs(other[BASE_X] + up * (other[TOP_X] - other[BASE_X]) - x) < other[WIDTH] / 2
            if not hidden:
                own = stem[BASE_DISPARITY] + along * (stem[TOP_DISPARITY] - stem[BASE_DISPARITY])
                free += 1
                screened += disparity_at(disparity, x, y) > 1.12 * own + 0.8
        if disparity.size and free > 2 * SAMPLED_ROWS:
            table[rows[i]].behind_foliage = screened / free
        shares[i] = free / (5 * SAMPLED_ROWS) * (1 - table[rows[i]].behind_foliage)
    return shares


@kernel
def seen_through(
    table: np.ndarray,
    rows: np.ndarray,
    world_from_camera: np.ndarray,
    pinhole: Pinhole,
    disparity: np.ndarray,
    walked_m: float,
) -> np.ndarray:
    """Whether depth shows only things behind each stem, with no room for it anywhere that drift may have put it.

    A pixel without depth leaves room, so darkness, glare and a mask prove nothing.
    """
    through = np.zeros(len(rows), np.bool_)
    at_one_px = pinhole.focal_px * pinhole.baseline_m
    for index, row in enumerate(rows):
        landmark = table[row]
        anchor, step = line_in_camera(landmark, world_from_camera)
        slack_m = 0.1 + 2 * landmark.sharpest_m + drift_m(landmark, walked_m)
        tried = empty = 0
        for above_m in np.linspace(PROBED_M[0], PROBED_M[1], SAMPLED_ROWS):
            point = moved(anchor, step, landmark.foot + above_m)
            scale, width = pinhole.focal_px / point[2], width_px(landmark, point, pinhole)
            x, y = pinhole.centre_x_px + scale * point[0], pinhole.centre_y_px + scale * point[1]
            if point[2] < 1 or width < THINNEST_PROBED_PX or not 0 <= y < len(disparity):
                continue
            behind = min(at_one_px / (point[2] + slack_m + 0.7), at_one_px / point[2] - 1.0)
            run = longest = 0
            for column in range(int(x - width / 2 - slack_m * scale), int(x + width / 2 + slack_m * scale) + 1):
                run = 0 if disparity_at(disparity, column, y) < behind else run + 1
                longest = max(longest, run)
            tried += 1
            empty += longest < 0.5 * width
            if tried - empty > SAMPLED_ROWS // 3:
                break
        through[index] = empty >= max(SAMPLED_ROWS // 3, 2 * (tried - empty))
    return through
