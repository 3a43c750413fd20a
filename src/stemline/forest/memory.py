"""Remembers the stems that the camera has left behind, and knows them again when it returns.

The tracker follows only stems of the last stretch, so its work does not grow with the map. The camera's frame is never
corrected. Remembered stems are instead carried into it as they come near, by the old stems that were just seen again.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.spatial.distance import cdist

from stemline.core.pose import Pose
from stemline.forest.doubles import fold
from stemline.forest.landmarks import Landmarks
from stemline.forest.listing import STEM, is_stem
from stemline.forest.patterns import FEWEST_PAIRS, align_maps, fit_level_pose
from stemline.forest.route import Route
from stemline.forest.stem_filter import carried, points_at
from stemline.tracking.tracker import Tracker

EVERY_KEYFRAMES = 4
# Metres of walking since a stem was seen:
VISIT_M = 8.0  # its visit is over
RECENT_M = 20.0  # it counts as an old stem, which a new one may turn out to be
FOLLOWED_M = 60.0  # drift may exceed half the gap to its neighbour, so only a pattern can find it again
SPAN_M = 30.0  # stems seen this close together share a frame
RECALLED_AS_M = 15.0  # a recalled stem's place is as doubtful as after this much
EARLY_M = 3.0  # before it is in reach
FEWEST_TIES = 3
TIE_SLACK_M = 0.3
PATTERN_VAGUEST_M = 0.6
LEAST_DRIFT_M, DRIFT_PER_M, WIDEST_M = 0.5, 0.02, 25.0
LEAST_TURN_RAD, TURN_PER_M = 0.04, 0.0008
MARGIN_M = 6.0  # of old stems beyond the bounds, to show how alike the places there are
LOST_M, LOST_RAD = 0.3, 0.05  # for each frame without odometry
EAGER_TRIES = 6
MOST_LAST_SEARCHES = 4
MOST_COMPARED = 2000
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


class LastView(NamedTuple):
    """What a segment's last keyframe showed, as rows of STEM without ids, and from where."""

    stems: np.ndarray
    eye_m: np.ndarray


class Rows:
    """A table that grows in constant time a row, and whose order does not matter."""

    def __init__(self, dtype: np.dtype) -> None:
        self._room, self._count = np.zeros(64, dtype), 0

    @property
    def all(self) -> np.ndarray:
        return self._room[: self._count]

    def add(self, rows: np.ndarray) -> None:
        if self._count + len(rows) > len(self._room):
            self._room = np.concatenate([self.all, np.zeros(self._count + len(rows), self._room.dtype)])
        self._room[self._count : self._count + len(rows)] = rows
        self._count += len(rows)

    def take(self, rows: np.ndarray) -> np.ndarray:
        taken, end = self._room[rows], self._count
        self._count -= len(rows)
        self._room[np.sort(rows[rows < self._count])] = self._room[np.setdiff1d(np.arange(self._count, end), rows)]
        return taken


class Memory:
    """With `recalls` false it only keeps the stems whose tracks have ended."""

    def __init__(self, landmarks: Landmarks, route: Route, min_sightings: int, recalls: bool) -> None:
        self.tracker = Tracker(landmarks, min_sightings, self._keep)
        self._landmarks, self._route, self._min_sightings, self._recalls = landmarks, route, min_sightings, recalls
        self._visits, self._resting = Rows(STEM), Rows(STEM)
        self._last_views: list[LastView] = []
        self._tries = self._pause = 0

    def followed(self, rows: np.ndarray | slice = slice(None)) -> np.ndarray:
        entries = self.tracker.ledger[rows]
        stems = np.empty(len(entries), STEM)
        stems["entry"], stems["landmark"] = entries, self._landmarks.table[rows]
        stems["segment"] = len(self._route.segments) - 1
        return stems

    def stems(self) -> np.ndarray:
        return np.concatenate([self._resting.all, self.followed()])

    def visits(self) -> np.ndarray:
        """Each stem as it was known at the end of each pass by it, in the odometry's frame of that time."""
        return np.concatenate([self._visits.all, self.followed(self._landmarks.table["visit_views"] > 0)])

    def last_views(self) -> list[LastView]:
        return [*self._last_views, self._last_view()]

    def update(self, eye_m: np.ndarray) -> None:
        """After a keyframe, which was taken there."""
        landmarks = self._landmarks
        if landmarks.keyframes % EVERY_KEYFRAMES:
            return
        self._end_visits(landmarks.table["walked_m"] < landmarks.walked_m - VISIT_M)
        if self._recalls:
            self._rest(_framed_m(landmarks.table) < landmarks.walked_m - FOLLOWED_M)
            self._pause -= 1
            if self._pause < 0 and (found := self._try_recognising()):
                self._close_loop(found)
            self._recall(eye_m)

    def leave_segment(self) -> None:
        self._last_views.append(self._last_view())
        self._rest(np.ones(len(self.tracker.ledger), bool))
        self._tries = self._pause = 0

    def recognise(self) -> Return | None:
        """Look once more, at everything that a search may cover, and change nothing."""
        searches = self._searches() if self._recalls else []
        return next(filter(None, map(self._compare, searches[:MOST_LAST_SEARCHES])), None)

    def _last_view(self) -> LastView:
        landmarks, eye_m = self._landmarks.last_view()
        stems = np.zeros(len(landmarks), STEM)
        stems["landmark"], stems["segment"] = landmarks, len(self._route.segments) - 1
        return LastView(stems, eye_m)

    def _try_recognising(self) -> Return | None:
        """One search at a time, and the longer it takes the less often, so that frames cost the same on any map."""
        searches = self._searches()
        if not searches:
            self._tries = 0
            return None
        self._tries += 1
        chosen = searches if self._tries < EAGER_TRIES else [searches[self._tries % len(searches)]]
        for search in chosen[:2]:
            if found := self._compare(search):
                self._tries = 0
                return found
        self._pause = min(self._tries // EAGER_TRIES, 6) + len(search.old) // 150
        return None

    def _searches(self) -> list[Search]:
        """Where the stems that are new may have been seen before: near their guessed places first."""
        landmarks, segments = self._landmarks, self._route.segments
        table, present = landmarks.table, segments[-1]
        recent = table["walked_m"] >= landmarks.walked_m - RECENT_M
        new = self.followed(recent & (table["sharpest_m"] < PATTERN_VAGUEST_M) & ~_has_returned(table))
        new = new[is_stem(new, 2)]
        if len(new) < FEWEST_PAIRS:
            return []
        stale = self.followed(~recent)
        known = (self._resting.all, stale[is_stem(stale, self._min_sightings)])
        points, seen_m, numbers = (np.concatenate([part["landmark"][name] for part in known]) for name in WAS)
        points, new_points = self._route.on_map(points, numbers), present.map_from_world @ points_at(new["landmark"])
        groups = self._route.groups()[numbers]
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
        for group in np.unique(groups)[::-1].tolist():
            rows = np.flatnonzero((groups == group) & (off_m < reach_m + WIDEST_M))
            within_m, within_rad = drift_bounds(landmarks.walked_m - seen_m[rows])
            if group != present.group:
                lost_m, lost_rad = lost_bounds(self._route, numbers[groups == group].max(), len(segments) - 1)
                within_rad += lost_rad
                within_m += lost_m + within_rad * np.linalg.norm(middle - present.map_from_start.translation)
                if len(wide) < MOST_LAST_SEARCHES or group == 0:
                    wide.append(search(np.flatnonzero(groups == group), np.inf, np.pi))
            gaps_m = cdist(points[rows, :2], new_points[:, :2]).min(axis=1) - np.minimum(within_m, WIDEST_M)
            if np.count_nonzero(gaps_m < 0) >= FEWEST_PAIRS:
                bounds = min(within_m[gaps_m < 0].max(), WIDEST_M), min(within_rad[gaps_m < 0].max(), np.pi)
                near.append(search(rows[gaps_m < MARGIN_M], *bounds))
        return near + wide

    def _compare(self, search: Search) -> Return | None:
        first, second = (
            np.column_stack([points, 100 * stems["landmark"]["diameter"]])
            for stems, points in ((search.old, search.old_points), (search.new, search.new_points))
        )
        alignment = align_maps(first, second, search.within_m, search.within_rad)
        if alignment is None:
            return None
        old, new = search.old[alignment.pairs[:, 0]], search.new[alignment.pairs[:, 1]]
        return Return(old, new["entry"]["track_id"], alignment.first_from_second)

    def _close_loop(self, found: Return) -> None:
        was, table, segments = found.old["landmark"], self._landmarks.table, self._route.segments
        old_ids = found.old["entry"]["track_id"]
        # The other old stems of that time are as far out of place. They come back as the pairs say.
        alongside = np.abs(table["was_m"][:, None] - was["was_m"]).min(axis=1) < SPAN_M
        self._rest(alongside & (table["walked_m"] < self._landmarks.walked_m - RECENT_M))
        present_from_map = (found.old_from_new @ segments[-1].map_from_world).inverse()
        resting = self._resting.all
        for number in np.unique(resting["segment"][np.isin(resting["entry"]["track_id"], old_ids)]):
            resting = self._resting.all
            rows = np.flatnonzero(np.isin(resting["entry"]["track_id"], old_ids) & (resting["segment"] == number))
            self._bring_back(rows, present_from_map @ segments[number].map_from_world)
        self._route.join(int(was["was_segment"][0]), -1, found.old_from_new)
        row_of = {track_id: row for row, track_id in enumerate(self.tracker.ledger["track_id"].tolist())}
        pairs = [(row_of[old], row_of[new]) for old, new in zip(old_ids.tolist(), found.new_ids.tolist(), strict=True)]
        fold(self._landmarks.table, pairs)
        self.tracker.merge(pairs)

    def _recall(self, eye_m: np.ndarray) -> None:
        """Carry the resting stems that are near into the present frame, as the stems that have returned were moved."""
        table, segments, reach_m = self._landmarks.table, self._route.segments, self._landmarks.reach_m + EARLY_M
        sharp = table["covariance"][:, 0, 0] + table["covariance"][:, 1, 1] < TIE_SLACK_M**2
        ties = table[_has_returned(table) & (table["visit_views"] >= 3) & sharp]
        while len(ties) >= FEWEST_TIES:
            number, then_m = ties["was_segment"][0], ties["was_m"][0]
            together = (ties["was_segment"] == number) & (np.abs(ties["was_m"] - then_m) < SPAN_M)
            some, ties = ties[together], ties[~together]
            now, then = segments[-1].level @ points_at(some), segments[number].level @ some["was_at"]
            move = _agreed_move(now, then)
            if move is None:
                continue
            present_from_old = segments[-1].level.inverse() @ move @ segments[number].level
            place = (number, float(np.median(some["was_m"])), present_from_old.inverse() @ eye_m, reach_m)
            table = self._landmarks.table
            away = (table["walked_m"] < self._landmarks.walked_m - RECENT_M) & (table["recalled_m"] <= table["was_m"])
            self._rest(away & _were_near(table, *place))
            self._bring_back(np.flatnonzero(_were_near(self._resting.all["landmark"], *place)), present_from_old)

    def _bring_back(self, rows: np.ndarray, present_from_old: Pose) -> None:
        if len(rows):
            stems, walked_m = self._resting.take(rows), self._landmarks.walked_m
            landmarks = carried(stems["landmark"], present_from_old)
            landmarks["recalled_m"], landmarks["walked_m"] = walked_m, walked_m - RECALLED_AS_M
            self.tracker.take_back(stems["entry"], landmarks)

    def _end_visits(self, ending: np.ndarray) -> None:
        table = self._landmarks.table
        rows = np.flatnonzero(ending & (table["visit_views"] > 0))
        self._visits.add(self.followed(rows))
        table["visit_views"][rows] = 0
        self._note_places(rows)

    def _note_places(self, rows: np.ndarray) -> None:
        table = self._landmarks.table
        table["was_at"][rows], table["was_m"][rows] = points_at(table[rows]), _framed_m(table[rows])
        table["was_segment"][rows] = len(self._route.segments) - 1

    def _rest(self, leaving: np.ndarray) -> None:
        if leaving.any():
            real = is_stem(self.followed(), self._min_sightings)
            self._keep(np.flatnonzero(leaving & real))
            self.tracker.set_aside(leaving & real)
            self.tracker.end(leaving[~(leaving & real)])

    def _keep(self, rows: np.ndarray) -> None:
        rows = rows[is_stem(self.followed(rows), self._min_sightings)]
        if len(rows):
            self._end_visits(np.isin(np.arange(len(self.tracker.ledger)), rows))
            self._note_places(rows)
            self._resting.add(self.followed(rows))


def drift_bounds(walked_m: Any) -> tuple[Any, Any]:
    """How far the odometry may have strayed and turned, over one distance or an array of them."""
    return LEAST_DRIFT_M + DRIFT_PER_M * walked_m, LEAST_TURN_RAD + TURN_PER_M * walked_m


def lost_bounds(route: Route, earlier: int, later: int) -> tuple[float, float]:
    """And how far while it was lost between two segments."""
    frames = sum(segment.lost_frames + 1 for segment in route.segments[earlier + 1 : later + 1])
    return 1 + LOST_M * frames, 0.1 + LOST_RAD * frames


def _framed_m(landmarks: np.ndarray) -> np.ndarray:
    """How far the camera had walked when its frame was the one that each landmark is in."""
    return np.maximum(landmarks["walked_m"], landmarks["recalled_m"])


def _were_near(landmarks: np.ndarray, segment: int, walked_m: float, point_m: np.ndarray, reach_m: float) -> np.ndarray:
    near = np.abs(landmarks["was_m"] - walked_m) < SPAN_M
    rows = np.flatnonzero(near)
    off_m = np.linalg.norm(landmarks["was_at"][rows] - point_m, axis=1)
    near[rows] = (off_m < reach_m) & (landmarks["was_segment"][rows] == segment)
    return near


def _has_returned(landmarks: np.ndarray) -> np.ndarray:
    return (landmarks["was_m"] >= 0) & ((landmarks["visit_views"] > 0) | (landmarks["recalled_m"] > 0))


def _agreed_move(now_m: np.ndarray, then_m: np.ndarray) -> Pose | None:
    """The level pose that takes most of `then_m` to `now_m`, leaving out the worst one at a time."""
    for _ in range(min(len(now_m) - FEWEST_TIES, len(now_m) // 3) + 1):
        move = fit_level_pose(now_m, then_m)
        misses_m = np.linalg.norm((move @ then_m - now_m)[:, :2], axis=1)
        if misses_m.max() < TIE_SLACK_M:
            return move
        now_m, then_m = (np.delete(points, np.argmax(misses_m), axis=0) for points in (now_m, then_m))
    return None
