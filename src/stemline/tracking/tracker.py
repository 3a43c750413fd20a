"""The one loop that keeps identities: predict, match, correct."""

from collections import defaultdict
from collections.abc import Callable, Sized
from typing import Any, NamedTuple

import numpy as np

from stemline.core.boxes import Box
from stemline.core.garbage import CollectorPause
from stemline.core.state import State
from stemline.tracking.assignment import match
from stemline.tracking.ballot import Ballot
from stemline.tracking.image import ImageTracks
from stemline.tracking.model import Prediction, TrackModel

LEDGER = np.dtype(
    [
        ("track_id", "i8"),
        ("sightings", "i8"),
        ("misses", "i8"),  # keyframes on which it was in plain view but not found
        ("misses_in_a_row", "i8"),
        ("last_keyframe", "i8"),
        ("confidence", "f8"),
        ("class_id", "i8"),  # by the vote of all its sightings
        ("class_confidence", "f8"),
    ]
)
SHOWN_SHARE = 0.25
PLAIN_VIEW_SHARE = 0.6
MISSES_UNTIL_LOST = 3
UNCONFIRMED_MISSES = 2
UNCONFIRMED_KEYFRAMES = 12
_STATES = np.array([State.TRACKED, State.LOST, State.OCCLUDED], object)


class Track(NamedTuple):
    """A thing in view. Until it is `confirmed` by several sightings it may still turn out to be nothing."""

    track_id: int
    box: Box
    state: State
    confidence: float
    confirmed: bool
    class_id: int


class Tracker:
    """Keeps the identity of whatever a detector finds.

    The `model` holds the geometry; by default things are followed in the image. `on_end` gets the rows of the
    tracks that are about to be dropped.
    """

    def __init__(
        self,
        model: TrackModel | None = None,
        min_sightings: int = 3,
        on_end: Callable[[np.ndarray], None] | None = None,
    ) -> None:
        self.model: TrackModel = model or ImageTracks()
        self.min_sightings = min_sightings
        self.ledger = np.zeros(0, LEDGER)  # row for row beside the model's tracks
        self._on_end = on_end
        self._merged: dict[int, int] = {}
        self._ballots: defaultdict[int, Ballot] = defaultdict(Ballot)
        self._next_id, self._keyframes = 1, 0

    def update(self, detections: Sized | None, motion: Any = None) -> list[Track]:
        """The tracks in view. Give None for `detections` on frames that the detector did not see."""
        self.model.move(motion)
        if detections is not None:
            self._keyframes += 1
            prediction = self.model.predict()
            matched, found = match(self.model.cost(prediction, detections), self.model.gate)
            self._correct(prediction, matched, detections, found)
            self._start(detections, found)
            self.merge(self.model.merge_doubles())
            self.end(self._given_up())
        return self._tracks(self.model.predict())

    def end(self, ending: np.ndarray) -> None:
        if ending.any():
            if self._on_end:
                self._on_end(np.flatnonzero(ending))
            for track_id in self.ledger["track_id"][ending].tolist():
                del self._ballots[track_id]
            self.set_aside(ending)

    def set_aside(self, leaving: np.ndarray) -> None:
        """Stop following some tracks without ending them. Whoever keeps their rows may `take_back` them."""
        self.ledger = self.ledger.compress(~leaving)
        self.model.keep(~leaving)

    def take_back(self, entries: np.ndarray, rows: np.ndarray) -> None:
        self.ledger = np.concatenate([self.ledger, entries])
        self.model.table = np.concatenate([self.model.table, rows])

    def merge(self, pairs: list[tuple[int, int]]) -> None:
        """Of each pair of rows, which the model has folded into the first, make one track with the older id."""
        if not pairs:
            return
        absorbed = np.zeros(len(self.ledger), bool)
        for first, second in pairs:
            kept, gone = self.ledger[first], self.ledger[second]
            older, newer = sorted((int(kept["track_id"]), int(gone["track_id"])))
            kept["track_id"] = self._merged[newer] = older
            kept["class_id"], kept["class_confidence"] = self._ballots[older].absorb(self._ballots.pop(newer))
            kept["sightings"] += gone["sightings"]
            kept["misses"] = min(kept["misses"], gone["misses"])  # one was missed whenever the other took the match
            kept["misses_in_a_row"] = min(kept["misses_in_a_row"], gone["misses_in_a_row"])
            kept["last_keyframe"] = max(kept["last_keyframe"], gone["last_keyframe"])
            absorbed[second] = True
        self.set_aside(absorbed)

    def final_id(self, track_id: int) -> int:
        """The id that a track has now. Of two tracks that turn out to be one thing, the older id stays."""
        while track_id in self._merged:
            track_id = self._merged[track_id]
        return track_id

    def forget_merges(self) -> None:
        """For a run with no end that never asks for a `final_id`."""
        self._merged.clear()

    def _correct(self, prediction: Prediction, matched: np.ndarray, detections: Any, found: np.ndarray) -> None:
        missed = prediction.visible_share >= PLAIN_VIEW_SHARE
        missed[matched] = False
        self.ledger["misses"][prediction.rows[missed]] += 1
        self.ledger["misses_in_a_row"][prediction.rows[missed]] += 1
        self.model.correct(prediction.rows[matched], detections, found)
        self._note(prediction.rows[matched], detections, found)

    def _start(self, detections: Any, found: np.ndarray) -> None:
        unmatched = np.ones(len(detections), bool)
        unmatched[found] = False
        started = self.model.start(detections, np.flatnonzero(unmatched))
        if len(started):
            entries = np.zeros(len(started), LEDGER)
            entries["track_id"] = self._next_id + np.arange(len(started))
            self._next_id += len(started)
            self.ledger = np.concatenate([self.ledger, entries])
            self._note(np.arange(-len(started), 0), detections, started)

    def _note(self, rows: np.ndarray, detections: Any, found: np.ndarray) -> None:
        entries = self.ledger.take(rows)
        entries["sightings"] += 1
        entries["misses_in_a_row"], entries["last_keyframe"] = 0, self._keyframes
        entries["confidence"] += (detections.confidence[found] - entries["confidence"]) / entries["sightings"]
        ballots = map(self._ballots.__getitem__, entries["track_id"].tolist())
        votes = detections.class_id[found].tolist(), detections.class_confidence[found].tolist()
        entries[["class_id", "class_confidence"]] = list(map(Ballot.add, ballots, *votes))
        self.ledger.put(rows, entries)

    def _given_up(self) -> np.ndarray:
        ledger = self.ledger
        doubtful = (ledger["misses_in_a_row"] >= UNCONFIRMED_MISSES) | (
            ledger["last_keyframe"] < self._keyframes - UNCONFIRMED_KEYFRAMES
        )
        unconfirmed = ledger["sightings"] < self.min_sightings
        return (unconfirmed & doubtful) | (ledger["misses_in_a_row"] > self.model.patience) | self.model.out_of_reach()

    def _tracks(self, prediction: Prediction) -> list[Track]:
        xywh = prediction.xyxy.copy()
        xywh[:, 2:] -= xywh[:, :2]
        shown = (xywh[:, 2] > 0) & (xywh[:, 3] > 0)
        entries, is_hidden = self.ledger.take(prediction.rows[shown]), prediction.visible_share[shown] < SHOWN_SHARE
        states = _STATES[np.where(is_hidden, 2, entries["misses_in_a_row"] >= MISSES_UNTIL_LOST)]
        facts = states, entries["confidence"], entries["sightings"] >= self.min_sightings, entries["class_id"]
        boxes = map(Box, *xywh[shown].T.tolist())
        with CollectorPause():
            return list(map(Track, entries["track_id"].tolist(), boxes, *(column.tolist() for column in facts)))
