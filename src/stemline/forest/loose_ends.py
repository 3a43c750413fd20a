"""Ties the end of each segment to the map, where no pattern did: across a break, or back to where a loop began."""

import numpy as np

from stemline.forest.memory import FEWEST_TIES, FOLLOWED_M, LastView
from stemline.forest.resection import resect
from stemline.forest.returns import drift_bounds, lost_bounds
from stemline.forest.route import Route
from stemline.forest.stem_filter import points_at

WIDEST_M = 10.0
SIGHT_M = 25.0
VAGUEST_M = 0.3
RANGE_SD_SHARE = 0.6  # the filter allows for an error that many views repeat
MOST_GROUPS = 3


def tie_loose_ends(route: Route, visits: np.ndarray, last_views: list[LastView]) -> np.ndarray:
    """Join the groups of segments that last views link, and give the visits that those views make to mapped stems."""
    visits = visits[visits["landmark"]["sharpest_m"] < VAGUEST_M]
    ids, walked_m, made = visits["entry"]["track_id"], visits["landmark"]["walked_m"], [visits[:0]]
    own_points = points_at(visits["landmark"])
    for view in last_views:
        if not len(view.stems):
            continue
        number, now_m = int(view.stems["segment"][0]), float(view.stems["landmark"]["walked_m"][0])
        eye_m = route.segments[number].map_from_world @ view.eye_m
        off_m = np.linalg.norm((route.on_map(own_points, visits["segment"]) - eye_m)[:, :2], axis=1)
        groups, near = route.groups()[visits["segment"]], off_m < SIGHT_M + WIDEST_M
        own, long_ago = groups == route.segments[number].group, walked_m < now_m - FOLLOWED_M
        choices = [near & (groups == group) for group in np.unique(groups[near & ~own])[:MOST_GROUPS]]
        if len(np.intersect1d(ids[own & long_ago], ids[own & ~long_ago & (walked_m <= now_m)])) < FEWEST_TIES:
            choices.append(near & own & long_ago & (off_m < SIGHT_M))
        for chosen in choices:
            rows = np.flatnonzero(chosen)
            made.append(_tie(route, view, visits[rows[np.unique(ids[rows], return_index=True)[1]]]))
    return np.concatenate(made)


def _tie(route: Route, view: LastView, mapped: np.ndarray) -> np.ndarray:
    if not len(mapped):
        return mapped
    seen, number = view.stems["landmark"], int(view.stems["segment"][0])
    segment, points = route.segments[number], route.on_map(points_at(mapped["landmark"]), mapped["segment"])
    eye_m = segment.map_from_world @ view.eye_m
    nearest = mapped[np.argmin(np.linalg.norm(points - eye_m, axis=1))]
    other, since_m = int(nearest["segment"]), abs(seen["walked_m"][0] - nearest["landmark"]["walked_m"])
    within_m, within_rad = drift_bounds(since_m)
    if route.segments[other].group != segment.group:
        lost_m, lost_rad = lost_bounds(route, min(other, number), max(other, number))
        within_m, within_rad = within_m + lost_m + lost_rad * since_m * (other < number), within_rad + lost_rad

    range_sds_m = RANGE_SD_SHARE * np.sqrt(seen["covariance"][:, 0, 0] + seen["covariance"][:, 1, 1])
    shown = np.column_stack([segment.map_from_world @ points_at(seen), 100 * seen["diameter"], range_sds_m + 0.1])
    known = np.column_stack([points, 100 * mapped["landmark"]["diameter"]])
    alignment = resect(known, shown, eye_m, min(within_m, WIDEST_M), min(within_rad, np.pi))
    if alignment is None:
        return mapped[:0]
    route.join(other, number, alignment.first_from_second)
    made = view.stems[alignment.pairs[:, 1]]
    made["entry"] = mapped["entry"][alignment.pairs[:, 0]]
    return made
