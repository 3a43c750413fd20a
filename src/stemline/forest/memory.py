"""Remembers the stems that the camera has left behind, and knows them again when it returns.

The tracker follows only stems of the last stretch, so its work does not grow with the map. The camera's frame is never
corrected. Remembered stems are instead carried into it as they come near, by the old stems that were just seen again.
"""

from typing import NamedTuple

import numpy as np

from stemline.core.pose import Pose
from stemline.forest.doubles import fold
from stemline.forest.landmarks import Landmarks
from stemline.forest.listing import STEM, is_stem
from stemline.forest.patterns import FEWEST_PAIRS, fit_level_pose
from stemline.forest.returns import Return, Search, compare, searches_for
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
EAGER_TRIES = 6
MOST_LAST_SEARCHES = 4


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
        return next(filter(None, map(compare, searches[:MOST_LAST_SEARCHES])), None)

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
            if found := compare(search):
                self._tries = 0
                return found
        self._pause = min(self._tries // EAGER_TRIES, 6) + len(search.old) // 150
        return None

    def _searches(self) -> list[Search]:
        landmarks, table = self._landmarks, self._landmarks.table
        recent = table["walked_m"] >= landmarks.walked_m - RECENT_M
        new = self.followed(recent & (table["sharpest_m"] < PATTERN_VAGUEST_M) & ~_has_returned(table))
        new = new[is_stem(new, 2)]
        if len(new) < FEWEST_PAIRS:
            return []
        stale = self.followed(~recent)
        known = (self._resting.all, stale[is_stem(stale, self._min_sightings)])
        return searches_for(new, known, self._route, landmarks.walked_m)

    def _close_loop(self, found: Return) -> None:
        was, table, segments = found.old["landmark"], self._landmarks.table, self._route.segments
        old_ids = found.old["entry"]["track_id"]
        # The other old stems of that time are as far out of place. They come back as the pairs say.
        alongside = np.abs(table["was_m"][:, None] - was["was_m"]).min(axis=1) < SPAN_M
        self._rest(alongside & (table["walked_m"] < self._landmarks.walked_m - RECENT_M))
        present_from_map = (found.old_from_new @ segments[-1].map_from_world).inverse()
        for number in np.unique(found.old["segment"]):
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
