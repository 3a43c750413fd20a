"""Which crossings of the gate are counts, which are reversals, and which are unknown things."""

from collections.abc import Iterator

import cv2
import numpy as np

from stemline.line.counting.gate import Gate
from stemline.line.counting.kinds import Kinds
from stemline.line.events import Event
from stemline.tracking.belt import SAME_PLACE, BeltTracks
from stemline.tracking.tracker import Tracker

RETURN_BREADTHS = 0.25  # so far behind the gate a part has gone back; less is jitter
CLEARLY_BETTER = 0.2  # in score
SURE_VOTE = 0.5
PICTURE_SIDE_PX = 192


class Tally:
    """Each track is before the gate or past it, and every change of side is reported.

    What went back and has not yet come forward is `owed`. That holds for any length of reversal with no memory of
    the things themselves: one that is first seen past the gate can only go back, and the next to cross pay the debt.
    """

    def __init__(self, kinds: Kinds) -> None:
        self._kinds = kinds
        self.totals = dict.fromkeys(kinds.names, 0)
        self.unknowns = 0
        self.owed = [0] * (len(kinds.names) + 1)  # the last is for all that are no part
        self.has_begun = False

    def due(self, tracks: BeltTracks, gate: Gate, points: np.ndarray) -> np.ndarray:
        """Which tracks would be on the other side of the gate at these points."""
        table = tracks.table
        if not table["side"].all():
            unplaced = table["side"] == 0
            table["side"][unplaced] = np.where(gate.past_px(table["origin"][unplaced]) > 0, 1, -1)
        side = table["side"]
        return side * gate.past_px(points) < -RETURN_BREADTHS * table["breadth"] * (side > 0)

    def crossings(self, tracker: Tracker, gate: Gate, image: np.ndarray, time_s: float, last: bool) -> list[Event]:
        """A part crosses when it is seen on the other side, or when its last chance to be seen there has gone."""
        tracks, ledger, kinds = tracker.model, tracker.ledger, len(self._kinds.names)
        assert isinstance(tracks, BeltTracks)
        table, points = tracks.table, tracks.points()
        due = self.due(tracks, gate, points)
        is_part, told = ledger["class_id"] < kinds, table["told"]
        if last:
            due |= (table["side"] > 0) & (told >= 0) & (gate.past_px(points) < -1)
        recognised = is_part & (told >= kinds) & (table["side"] > 0)  # as a part, after it crossed as unknown
        if not (due.any() or recognised.any()):
            return []
        is_real = (told >= 0) & (told < kinds) | self._kinds.are_convincing(ledger["class_id"], table)
        recognised &= is_real
        table["side"][recognised], table["told"][recognised] = -1, -1
        glimpsed = ~table["lagged"] & (ledger["class_confidence"] > 0.9)  # too briefly to be seen moving, but well
        seen = self.due(tracks, gate, table["point"]) & (table["moves"] | (glimpsed & last))
        present = (table["missed"] == 0) & (table["rides"] | (glimpsed & tracks.has_run))
        leaving = present & (last | (tracks.outside_px(points) > 0))
        riding = (
            table["rides"]
            & (ledger["sightings"] > 2 * ledger["misses"] * table["vague"])
            & ((table["unseen"] == 0) | leaving)
        )
        rows = np.flatnonzero(
            (due | recognised) & np.where(is_part, np.where(is_real, seen | leaving, leaving & riding), riding)
        )
        classes = ledger["class_id"] + kinds * (is_part & ~is_real)  # what leaves unproven is an impostor
        events: list[Event] = []
        for row in rows[np.argsort(table["side"][rows] * gate.past_px(points[rows]), kind="stable")].tolist():
            if not _stands_in(table, ledger, points, row):
                events += self._cross(tracker, row, int(classes[row]), complex(points[row]), gate, image, time_s)
        return events

    def _cross(
        self, tracker: Tracker, row: int, class_id: int, point: complex, gate: Gate, image: np.ndarray, time_s: float
    ) -> Iterator[Event]:
        table, kinds = tracker.model.table, len(self._kinds.names)
        track, entry = table[row], tracker.ledger[row]
        change = track["side"] = -int(track["side"])
        went = complex(track["point"] - track["first_point"])
        if not gate.spans(point, went if abs((went / gate.forward).real) > track["breadth"] else gate.forward):
            return
        self.has_begun, known = True, track["told"] >= 0
        class_id = int(track["told"]) if known else class_id
        debt = min(class_id, kinds)
        if self._is_told_already(table, row, class_id):
            return
        waiting = (np.minimum(table["told"], kinds) == debt) & (table["side"] < 0) & (table["unseen"] == 0)
        again = change < 0 or self.owed[debt] > (0 if known else waiting.sum())
        self.owed[debt] -= change * again
        track["told"] = class_id
        event = Event("count", time_s, track_id=int(entry["track_id"]), x_px=point.real, y_px=point.imag)
        if not track["vague"]:
            event = event._replace(angle_deg=float(track["angle_deg"]), score=float(track["confidence"]))
        if debt < kinds:
            self.totals[self._kinds.names[class_id]] += change
            reason = self._doubt(track, entry, class_id, gate)
            yield event._replace(
                event="reversal" if again else "count",
                part=self._kinds.names[class_id],
                change=change,
                reason=reason,
                doubtful=bool(reason),
                picture=_picture(image, point, track["reach"]) if reason else None,
            )
        elif not again:
            self.unknowns += 1
            reason = self._kinds.reason(class_id, track)
            yield event._replace(event="unknown", reason=reason, picture=_picture(image, point, track["reach"]))

    def _is_told_already(self, table: np.ndarray, row: int, class_id: int) -> bool:
        """One thing can come to have two tracks, when it is partly hidden, or seen in pieces or with its neighbour."""
        places, kinds = table["point"] - table["travel"], len(self._kinds.names)
        room = np.where(np.minimum(table["told"], class_id) < kinds, SAME_PLACE, 0.8)
        near = np.abs(places - places[row]) < room * np.maximum(table["breadth"], table["breadth"][row])
        near &= (table["told"] >= 0) & (table["side"] == table["side"][row]) & (np.arange(len(table)) != row)
        if class_id < kinds:  # an unknown thing may yet turn out to be a part
            near &= (table["told"] < kinds) & (table["missed"] < 2)
        return bool(near.any())

    def _doubt(self, track: np.void, entry: np.void, class_id: int, gate: Gate) -> str | None:
        if track["unseen"] and track["side"] * gate.past_px(track["point"]) <= 0:
            return "not seen after it reached the gate"
        if self._kinds.is_marginal(class_id, track["best_confidence"]):
            return "a marginal score"
        return "not always taken for this kind" if entry["class_confidence"] < SURE_VOTE else None


def _stands_in(table: np.ndarray, ledger: np.ndarray, points: np.ndarray, row: int) -> bool:
    """Whether a track may be a poor fit to what still shows of a covered part that was seen much better."""
    is_near = np.abs(points - points[row]) < table["reach"]
    is_better = table["best_confidence"] > table["best_confidence"][row] + CLEARLY_BETTER
    is_seen_apart = (ledger["last_keyframe"] != ledger["last_keyframe"][row]) & (table["missed"] == 0)
    return not table["vague"][row] and bool((is_near & is_better & is_seen_apart).any())


def _picture(image: np.ndarray, point: complex, reach_px: float) -> np.ndarray:
    """Round the point, or as near to it as the image goes."""
    side = int(min(2.6 * reach_px + 8, *image.shape[:2]))
    left = int(np.clip(point.real - side / 2, 0, image.shape[1] - side))
    top = int(np.clip(point.imag - side / 2, 0, image.shape[0] - side))
    crop = image[top : top + side, left : left + side]
    return cv2.resize(crop, (min(side, PICTURE_SIDE_PX),) * 2, interpolation=cv2.INTER_AREA)
