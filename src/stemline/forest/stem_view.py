"""Where the mapped stems lie in the current image, what hides them, and which of them are one stem."""

import numpy as np

from stemline.core.compute import kernel
from stemline.core.rig import Pinhole
from stemline.core.vectors import moved
from stemline.forest.sightings import disparity_at
from stemline.forest.stem_filter import drift_m, height_at_row, line_in_camera, width_px

BASE_X, BASE_Y, TOP_X, TOP_Y, WIDTH, BASE_DISPARITY, TOP_DISPARITY, SLACK = range(8)
NEAREST_M = 0.25
SAMPLED_ROWS = 12
GHOST_KEYFRAMES = 2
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
    table: np.ndarray, rows: np.ndarray, outlines: np.ndarray, solid: np.ndarray, width: int, disparity: np.ndarray
) -> np.ndarray:
    """The share of each outline that is inside the image and behind neither a `solid` stem nor foliage.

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
            hidden = not 0 <= x < width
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
def find_doubles(table: np.ndarray, rows: np.ndarray, keyframe: int) -> np.ndarray:
    """(older, newer) pairs among `rows` that stand in one place, as far as their uncertainty can tell."""
    pairs, count, used = np.empty((len(rows), 2), np.int64), 0, np.zeros(len(rows), np.bool_)
    for i in range(len(rows)):
        for j in range(i + 1, len(rows)):
            a, b = table[rows[i]], table[rows[j]]
            if used[i] or used[j] or max(a.last_keyframe, b.last_keyframe) != keyframe:
                continue
            h = b.height - a.height
            dx, dy = a.line[0] + h * a.line[2] - b.line[0], a.line[1] + h * a.line[3] - b.line[1]
            # Two that were just seen side by side are one only if their wood overlaps.
            doubt = 0.0 if a.last_keyframe == b.last_keyframe else 9.0
            wood = (0.4 * (a.diameter + b.diameter)) ** 2
            unseen = a if a.last_keyframe < keyframe else b
            if keyframe - unseen.last_keyframe >= GHOST_KEYFRAMES:
                # Left behind by a better track. Its errors came from a neighbour's pixels, and exceed its covariance.
                doubt, wood = 20.0, wood + 2 * min(unseen.covariance[0, 0] + unseen.covariance[1, 1], 0.06)
            xx = wood + doubt * (a.covariance[0, 0] + b.covariance[0, 0])
            yy = wood + doubt * (a.covariance[1, 1] + b.covariance[1, 1])
            xy = doubt * (a.covariance[0, 1] + b.covariance[0, 1])
            settled = min(a.views, b.views) >= 2 or doubt == 0
            if settled and dx * dx * yy - 2 * dx * dy * xy + dy * dy * xx < xx * yy - xy * xy:
                pairs[count, 0], pairs[count, 1], used[i], used[j] = rows[i], rows[j], True, True
                count += 1
    return pairs[:count]
