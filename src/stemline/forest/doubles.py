"""Which landmarks are one stem, and what becomes of them."""

import numpy as np

from stemline.core.compute import inlined, kernel
from stemline.forest.neighbours import Neighbours
from stemline.forest.stem_filter import GONE_KEYFRAMES, Row, drift_m, history_at

GHOST_KEYFRAMES = 2
APART_KEYFRAMES = 4  # sighted side by side this often, two are two unless their wood overlaps
SHARP_M = 0.07  # and so are two that were each placed this well
LIKE_DIAMETERS = 1.4
UNRECOGNISED_M = 0.5  # between a stem and itself on a return that closed no loop
FURTHEST_DOUBLE_M = 1.0
LIMB_SHARE = 0.8
FORK_ABOVE_M = (-0.2, 2.2)  # breast height; the axes of a fork meet somewhat below its crotch


@kernel
def find_doubles(table: np.ndarray, rows: np.ndarray, keyframe: int, walked_m: float) -> np.ndarray:
    """Pairs among `rows` that stand in one place, as far as their uncertainty can tell."""
    pairs, count, used = np.empty((len(rows), 2), np.int64), 0, np.zeros(len(rows), np.bool_)
    for i in range(len(rows)):
        for j in range(i + 1, len(rows)):
            a, b = table[rows[i]], table[rows[j]]
            if used[i] or used[j] or max(a.last_keyframe, b.last_keyframe) != keyframe:
                continue
            if _are_one(a, b, walked_m) if a.last_keyframe == keyframe else _are_one(b, a, walked_m):
                pairs[count, 0], pairs[count, 1], used[i], used[j] = rows[i], rows[j], True, True
                count += 1
    return pairs[:count]


@kernel
def _are_one(seen: Row, other: Row, walked_m: float) -> bool:
    """`seen` was sighted on this keyframe."""
    z = (seen.height + other.height) / 2
    dx = seen.line[0] + (z - seen.height) * seen.line[2] - other.line[0] - (z - other.height) * other.line[2]
    dy = seen.line[1] + (z - seen.height) * seen.line[3] - other.line[1] - (z - other.height) * other.line[3]
    unseen = seen.last_keyframe - other.last_keyframe
    wood, doubt = _wood_m(seen, other) ** 2, 9.0
    if other.seen_through >= GONE_KEYFRAMES:
        return seen.visit_views >= 2 * GONE_KEYFRAMES and dx * dx + dy * dy < wood
    known_apart = max(seen.sharpest_m, other.sharpest_m) < SHARP_M and seen.first_keyframe <= other.last_keyframe
    if unseen == 0 or known_apart or _are_seen_apart(seen, other):
        doubt = 0.0
    elif min(seen.views, other.views) < 2:
        return False
    elif unseen >= GHOST_KEYFRAMES:
        # Left behind by a better track. Its errors came from a neighbour's pixels, and exceed its covariance.
        doubt, wood = 20.0, wood + 2 * min(other.covariance[0, 0] + other.covariance[1, 1], 0.06)
        if _are_alike(seen, other) and other.visit_views == 0 and seen.first_keyframe > other.last_keyframe:
            wood += 2 * drift_m(other, walked_m) ** 2
    xx = wood + doubt * (seen.covariance[0, 0] + other.covariance[0, 0])
    yy = wood + doubt * (seen.covariance[1, 1] + other.covariance[1, 1])
    xy = doubt * (seen.covariance[0, 1] + other.covariance[0, 1])
    return dx * dx * yy - 2 * dx * dy * xy + dy * dy * xx < xx * yy - xy * xy


@kernel
def _are_seen_apart(a: Row, b: Row) -> bool:
    keyframe = max(a.last_keyframe, b.last_keyframe)
    both, together = history_at(a, keyframe) & history_at(b, keyframe), 0
    while both:
        both, together = both & (both - np.uint64(1)), together + 1
    return together >= APART_KEYFRAMES


@inlined
def _are_alike(a: Row, b: Row) -> bool:
    return 1 / LIKE_DIAMETERS < a.diameter / b.diameter < LIKE_DIAMETERS


@inlined
def _wood_m(a: Row, b: Row) -> float:
    """Two axes closer than this are in one stem."""
    return 0.4 * (a.diameter + b.diameter)


def once_each(landmarks: np.ndarray, points_m: np.ndarray, groups: np.ndarray) -> np.ndarray:
    """False for limbs and unmerged doubles. `landmarks` are oldest first; `points_m` are at breast height."""
    neighbours, found = Neighbours(FURTHEST_DOUBLE_M), []
    for newer, (x_m, y_m, _) in enumerate(points_m.tolist()):
        found += [(older, newer) for older in sorted(neighbours.near(x_m, y_m)) if groups[older] == groups[newer]]
        neighbours.add(newer, x_m, y_m)
    kept, pairs = np.ones(len(landmarks), bool), np.array(found, np.int64).reshape(-1, 2)
    _drop_doubles(np.ascontiguousarray(landmarks), np.ascontiguousarray(points_m), pairs, kept)
    return kept


@kernel
def _drop_doubles(landmarks: np.ndarray, points_m: np.ndarray, pairs: np.ndarray, kept: np.ndarray) -> None:
    for older, newer in pairs:
        a, b = landmarks[older], landmarks[newer]
        reach_m = _wood_m(a, b)
        if not _are_seen_apart(a, b):
            unrecognised = a.last_keyframe < b.first_keyframe and _are_alike(a, b)
            reach_m = max(reach_m + 1.5 * max(a.sharpest_m, b.sharpest_m), UNRECOGNISED_M * unrecognised)
        dx, dy = points_m[older, 0] - points_m[newer, 0], points_m[older, 1] - points_m[newer, 1]
        if not (kept[older] and kept[newer]):
            continue
        if _fork_high(a, b, dx, dy):
            kept[older if a.diameter < b.diameter else newer] = False
        elif np.hypot(dx, dy) < reach_m:
            gone = a.seen_through >= GONE_KEYFRAMES, b.seen_through >= GONE_KEYFRAMES
            kept[older if gone[0] > gone[1] or (gone[0] == gone[1] and 2 * a.views < b.views) else newer] = False


@kernel
def _fork_high(a: Row, b: Row, dx: float, dy: float) -> bool:
    """Whether one is a limb of the other: it is thinner, and their axes meet above breast height, not below it."""
    by_x, by_y = a.line[2] - b.line[2], a.line[3] - b.line[3]
    above_m = min(-(dx * by_x + dy * by_y) / (by_x * by_x + by_y * by_y + 1e-9), FORK_ABOVE_M[1])
    slack_m = _wood_m(a, b) + 1.5 * min(max(a.sharpest_m, b.sharpest_m), 0.2)
    thinner = min(a.diameter, b.diameter) < LIMB_SHARE * max(a.diameter, b.diameter)
    return thinner and above_m > FORK_ABOVE_M[0] and np.hypot(dx + above_m * by_x, dy + above_m * by_y) < slack_m


def fold(table: np.ndarray, pairs: list[tuple[int, int]]) -> None:
    """Give the first of each pair of rows the counts of both, and the line of the later visit, or the sharper."""
    for pair in pairs:
        both = table[list(pair)]
        vagueness = np.trace(both["covariance"][:, :2, :2], axis1=1, axis2=2)
        age_m = np.where(both["visit_views"] > 0, -np.inf, -both["walked_m"])
        one = both[np.lexsort((vagueness, age_m, both["seen_through"] > 0))[0]].copy()
        for name in ("was_at", "was_m", "was_segment", "recalled_m"):
            one[name] = both[name][np.argmin(np.where(both["was_m"] < 0, np.inf, both["was_m"]))]
        for name in ("views", "visit_views", "detections", "tall_views", "close_views"):
            one[name] = both[name].sum()
        for name in ("first_keyframe", "sharpest_m"):
            one[name] = both[name].min()
        one["last_keyframe"], one["history"] = both[np.argmax(both["last_keyframe"])][["last_keyframe", "history"]]
        table[pair[0]] = one
