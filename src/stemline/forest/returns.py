"""Where stems that look new may have been seen before, and whether their pattern says that they were."""

from typing import Any, NamedTuple

import numpy as np

from stemline.core.pose import Pose
from stemline.forest.patterns import FEWEST_PAIRS, align_maps
from stemline.forest.route import Route
from stemline.forest.stem_filter import points_at

LEAST_DRIFT_M, DRIFT_PER_M, WIDEST_M = 0.5, 0.02, 25.0
LEAST_TURN_RAD, TURN_PER_M = 0.04, 0.0008
MARGIN_M = 6.0  # of old stems beyond the bounds, to show how alike the places there are
LOST_M, LOST_RAD = 0.3, 0.05  # for each frame without odometry
MOST_COMPARED = 2000
MOST_WIDE_SEARCHES = 4
WAS = ("was_at", "was_m", "was_segment")


class Search(NamedTuple):
    """Rows of STEM with their points on the map, and how far the new ones may be out of place."""

    old: np.ndarray
    old_points: np.ndarray
    new: np.ndarray
    new_points: np.ndarray
    within_m: float
    within_rad: float


class Return(NamedTuple):
    """Stems of an earlier time, and the ids under which they were just seen again."""

    old: np.ndarray  # of STEM
    new_ids: np.ndarray
    old_from_new: Pose  # on the map


def searches_for(new: np.ndarray, known: tuple[np.ndarray, np.ndarray], route: Route, walked_m: float) -> list[Search]:
    """Near their guessed places first. All are rows of STEM; `known` is in two parts, too large to be joined often."""
    present = route.segments[-1]
    points, seen_m, numbers = (np.concatenate([part["landmark"][name] for part in known]) for name in WAS)
    points, new_points = route.on_map(points, numbers), present.map_from_world @ points_at(new["landmark"])
    groups = route.groups()[numbers]
    middle = new_points.mean(axis=0)
    off_m = np.hypot(points[:, 0] - middle[0], points[:, 1] - middle[1])
    reach_m = np.linalg.norm(new_points - middle, axis=1).max()

    def search(rows: np.ndarray, within_m: float, within_rad: float) -> Search:
        rows = np.sort(rows[np.argsort(off_m[rows], kind="stable")[:MOST_COMPARED]])
        resting = rows < len(known[0])
        old = np.concatenate([known[0][rows[resting]], known[1][rows[~resting] - len(known[0])]])
        return Search(old, points[rows], new, new_points, within_m, within_rad)

    near: list[Search] = []
    wide: list[Search] = []
    for group in np.flatnonzero(np.bincount(groups))[::-1].tolist():
        rows = np.flatnonzero((groups == group) & (off_m < reach_m + WIDEST_M))
        within_m, within_rad = drift_bounds(walked_m - seen_m[rows])
        if group != present.group:
            lost_m, lost_rad = lost_bounds(route, numbers[groups == group].max(), len(route.segments) - 1)
            within_rad += lost_rad
            within_m += lost_m + within_rad * np.linalg.norm(middle - present.map_from_start.translation)
            if len(wide) < MOST_WIDE_SEARCHES or group == 0:
                wide.append(search(np.flatnonzero(groups == group), np.inf, np.pi))
        apart_m = np.hypot(*(points[rows, axis, None] - new_points[:, axis] for axis in range(2)))
        gaps_m = apart_m.min(axis=1) - np.minimum(within_m, WIDEST_M)
        if np.count_nonzero(gaps_m < 0) >= FEWEST_PAIRS:
            bounds = min(within_m[gaps_m < 0].max(), WIDEST_M), min(within_rad[gaps_m < 0].max(), np.pi)
            near.append(search(rows[gaps_m < MARGIN_M], *bounds))
    return near + wide


def compare(search: Search) -> Return | None:
    first, second = (
        np.column_stack([points, 100 * stems["landmark"]["diameter"]])
        for stems, points in ((search.old, search.old_points), (search.new, search.new_points))
    )
    alignment = align_maps(first, second, search.within_m, search.within_rad)
    if alignment is None:
        return None
    old, new = search.old[alignment.pairs[:, 0]], search.new[alignment.pairs[:, 1]]
    return Return(old, new["entry"]["track_id"], alignment.first_from_second)


def drift_bounds(walked_m: Any) -> tuple[Any, Any]:
    """How far the odometry may have strayed and turned, over one distance or an array of them."""
    return LEAST_DRIFT_M + DRIFT_PER_M * walked_m, LEAST_TURN_RAD + TURN_PER_M * walked_m


def lost_bounds(route: Route, earlier: int, later: int) -> tuple[float, float]:
    """And how far while it was lost between two segments."""
    frames = sum(segment.lost_frames + 1 for segment in route.segments[earlier + 1 : later + 1])
    return 1 + LOST_M * frames, 0.1 + LOST_RAD * frames
