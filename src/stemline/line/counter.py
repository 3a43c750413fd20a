"""Counting the parts that a belt carries across a gate."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import Frame, size_of
from stemline.core.state import State
from stemline.line.counting.cover import Cover
from stemline.line.counting.doubts import Doubts
from stemline.line.counting.gate import HEADINGS, Gate, check_gate, length_px
from stemline.line.counting.kinds import Kinds
from stemline.line.counting.looks import Looks
from stemline.line.counting.memory import Memory
from stemline.line.counting.tally import Tally
from stemline.line.events import CountSettings, CountView, Event, PartTrack, Segment
from stemline.line.finder import Finder
from stemline.line.match import Match
from stemline.line.part import Part
from stemline.motion.belt import BeltMotion
from stemline.tracking.belt import BeltTracks, Sightings
from stemline.tracking.tracker import Tracker

KEYFRAME_VIEWS = 1 / 11
KEYFRAME_BREADTHS = 2.5
KEYFRAME_S = 0.5
LOST_KEYFRAME_S = 0.06
REMEMBERED_BREADTHS = 0.4


class Counter:
    """Counts each part once as its centre crosses the gate. `memory` is that of a Counter that this one replaces."""

    def __init__(
        self, parts: Part | Sequence[Part], settings: CountSettings | None = None, memory: dict[str, Any] | None = None
    ) -> None:
        self.settings = settings = settings or CountSettings()
        self._finder = Finder([parts] if isinstance(parts, Part) else parts)
        self._kinds = Kinds(self._finder.parts)
        self._looks = Looks(self._kinds)
        self._memory = Memory.read(memory)
        self._heading = HEADINGS[settings.direction] if settings.direction else 0j  # forward along the belt
        self._motion = BeltMotion(self._kinds.breadth_px, self._heading, settings.speed_px_s)
        self._doubts = Doubts(settings, self._motion)
        self._tally = Tally(self._kinds)
        self._tracks = BeltTracks((0, 0))
        self._tracker = Tracker(self._tracks, min_sightings=1)
        self._gate: Gate | None = None
        self._set_gate, self._wake_travel = settings.gate, 0j
        self._load = 0  # the riders in view at the last keyframe
        self._frame: Frame | None = None
        self._keyframe_s, self._keyframe_travel = -np.inf, 0j

    @property
    def totals(self) -> dict[str, int]:
        """The net count of each kind."""
        return dict(self._tally.totals)

    @property
    def unknowns(self) -> int:
        return self._tally.unknowns

    def update(self, frame: Frame | np.ndarray | tuple[np.ndarray, float], time_s: float | None = None) -> CountView:
        """Give a Frame, or an image and its time in seconds."""
        frame = _as_frame(frame, time_s)
        step = self._motion.update(frame, self._load > 0)
        if first := self._frame is None:
            self._begin(frame)
        self._frame = frame
        self._tracks.move(step.moved_px)
        self._carry_wake()
        doubts = list(self._doubts.of_step(step, self._view_px() - 2 * self._kinds.reach_px, self._load))
        if self._wants_keyframe(frame.time_s, step.state):
            self._look(frame)
        else:
            self._check_at_gate(frame.left)
        if first:
            self._recall()
            self._doubts.note_even_row(self._discs(~self._tracks.table["vague"]))
        doubts += self._aim()
        events = [Event("doubt", frame.time_s, reason=reason) for reason in doubts] + self._crossings(last=False)
        state, velocity = State.LOST if step.state == State.LOST else State.TRACKED, self._motion.velocity_px_s
        return CountView(events, self._in_view(), state, self._segment(), (velocity.real, velocity.imag))

    def move_gate(self, segment: Segment) -> None:
        """From the next frame on. What is counted stays so, and what the gate jumps over on its way back is counted."""
        if self._frame is None:
            raise InputError("A gate can be moved only after the first frame. Give it in the CountSettings.")
        settings, size = self._with_gate(segment), self._tracks.size
        check_gate(settings, size)
        gate = Gate.across(self._heading, size, settings.gate) if self._heading else None
        if self._heading and not gate:
            raise InputError("That gate lies along the belt. Lay it across.")
        if gate and self._gate:
            gate = gate._replace(wake=(*self._gate.wake, self._gate._replace(wake=())))
        self.settings, self._gate, self._wake_travel = settings, gate, self._tracks.travel

    def finish(self) -> list[Event]:
        """Decide what is still open: parts that have only just crossed, or are hidden, or lie just behind the gate."""
        if self._frame is None:
            return []
        if self._keyframe_s < self._frame.time_s:
            self._look(self._frame)
        self._aim(last=True)
        return self._crossings(last=True)

    def memory(self) -> dict[str, Any]:
        """Plain values, with which a new Counter keeps the direction and does not count the part on the gate again."""
        if self._frame is None:
            return self._memory.model_dump(mode="json")
        table, points, names, near = self._tracks.table, self._tracks.points(), self._kinds.names, []
        if self._gate:
            classes, by_gate = self._tracker.ledger["class_id"], np.abs(self._gate.past_px(points)) < table["reach"]
            for row in np.flatnonzero(by_gate & (classes < len(names))).tolist():
                x, y = round(points[row].real, 1), round(points[row].imag, 1)
                near.append((names[classes[row]], x, y, bool(table["side"][row] > 0)))
        heading = (self._heading.real, self._heading.imag) if self._tally.has_begun else None
        owed = dict(zip(names, self._tally.owed, strict=False))
        memory = Memory(size=self._tracks.size, heading=heading, owed=owed, near=near)
        if self.settings.gate and self.settings.gate != self._set_gate:
            memory.moved = self._set_gate, self.settings.gate
        memory.wake = [one.as_segment() for one in self._gate.wake] if self._gate else []
        return memory.model_dump(mode="json")

    def _begin(self, frame: Frame) -> None:
        size = self._tracks.size = size_of(frame.left)
        self._cover = Cover(self._motion.small, self._motion.step_px, self._kinds.breadth_px)
        if self._memory.size != size:  # of another camera
            self._memory = Memory()
        if self._memory.moved and self._memory.moved[0] == self._set_gate:
            self.settings = self._with_gate(self._memory.moved[1])
        check_gate(self.settings, size)
        heading = complex(*self._memory.heading or (0, 0))
        if heading and (not self._heading or (heading / self._heading).real > 0.5):
            self._heading = self._heading or heading / abs(heading)
            self._tally.owed[:-1] = [self._memory.owed.get(name, 0) for name in self._kinds.names]
            self._tally.has_begun = Gate.across(self._heading, size, self.settings.gate) is not None
        if self._heading:
            self._gate = Gate.across(self._heading, size, self.settings.gate)
        if self._gate and self._tally.has_begun:
            wake = (Gate.across(self._heading, size, one) for one in self._memory.wake if one[:2] != one[2:])
            self._gate = self._gate._replace(wake=tuple(filter(None, wake)))

    def _with_gate(self, segment: Segment) -> CountSettings:
        return CountSettings(**self.settings.model_dump() | {"gate": segment})

    def _carry_wake(self) -> None:
        """Only as the belt gains new ground, so that a part which runs back through it is taken off the count."""
        if self._gate and self._gate.wake:
            step = self._tracks.travel - self._wake_travel
            if (step / self._heading).real > 0:
                self._gate = self._gate.with_wake_carried(step, self._tracks.size)
                self._wake_travel = self._tracks.travel

    def _recall(self) -> None:
        """Put the parts by the gate on the side that they were left on."""
        table, names = self._tracks.table, self._kinds.names
        for name, x, y, counted in self._memory.near if self._tally.has_begun else ():
            if name in names and len(table):
                apart = np.abs(table["point"] - complex(x, y)) / table["breadth"]
                apart[table["class_id"] != names.index(name)] = np.inf
                if apart.min() < REMEMBERED_BREADTHS:
                    track = table[apart.argmin()]
                    track["side"], track["told"] = (1, names.index(name)) if counted else (-1, -1)
                    track["moves"] = True

    def _view_px(self) -> float:
        return length_px(self._heading, self._tracks.size) if self._heading else min(self._tracks.size)

    def _wants_keyframe(self, time_s: float, state: State) -> bool:
        apart_px = min(KEYFRAME_VIEWS * self._view_px(), KEYFRAME_BREADTHS * self._kinds.breadth_px)
        ran_px, waited_s = abs(self._tracks.travel - self._keyframe_travel), time_s - self._keyframe_s
        # A belt that seems to have stopped may be hidden by an arm that has.
        is_late = min(waited_s, KEYFRAME_S) * self._motion.cruise_px_s > 2 * apart_px
        return ran_px > apart_px or is_late or waited_s >= (LOST_KEYFRAME_S if state == State.LOST else KEYFRAME_S)

    def _look(self, frame: Frame) -> None:
        """Search the whole picture, for parts and for anything else."""
        tracks, kinds, cover = self._tracks, self._kinds, self._cover
        matches, impostors = self._finder.look(frame.left)
        seen = kinds.of_matches(matches, impostors)
        tracks.reconcile(seen, self._doubts.leeway_px)
        self._doubts.leeway_px *= not len(seen)
        axis = self._motion.axis if self._motion.is_settled else self._heading
        patches = cover.update(self._motion.small, tracks.travel, kinds.outlines(matches + impostors), axis)
        tracks.table["shown"] = cover.shown(tracks.points(), tracks.table["breadth"])
        self._tracker.update(Sightings(np.concatenate([seen, kinds.of_patches(patches, self._view_px(), seen)])))
        self._tracker.forget_merges()
        for row in np.flatnonzero(np.isnan(tracks.table["origin"])):
            track = tracks.table[row]
            track["origin"] = cover.origin(track["point"], track["breadth"])
        riding = tracks.table["rides"] & (tracks.table["missed"] == 0) & (tracks.outside_px(tracks.points()) < 0)
        self._motion.vouch(self._discs(riding & (tracks.table["unseen"] == 0)), cover.intruders)
        self._load = int(riding.sum())
        if self._looks.learn(frame.left, tracks.table, seen):
            self._finder = Finder(self._looks.parts)
        self._keyframe_s, self._keyframe_travel = frame.time_s, tracks.travel

    def _check_at_gate(self, image: np.ndarray) -> None:
        """Look, with no search, for the parts that should have crossed by now."""
        if not self._gate:
            return
        tracks, ledger, points = self._tracks, self._tracker.ledger, self._tracks.points()
        due = self._tally.due(tracks, self._gate, points)
        if not due.any():
            return
        due &= (ledger["class_id"] < len(self._kinds.names)) & (tracks.table["unseen"] < 2)
        rows = np.flatnonzero(due & (tracks.outside_px(points) < 0))
        expected = [self._kinds.match(tracks.table[n], complex(points[n]), ledger["class_id"][n]) for n in rows]
        found = self._finder.check(image, expected) if expected else []
        tracks.note(rows[[match is not None for match in found]], self._kinds.of_matches([m for m in found if m]))

    def _aim(self, last: bool = False) -> list[str]:
        """Forward is the way that things are first seen to ride, until one has crossed. Gives any doubts."""
        if self._tally.has_begun and self._motion.is_settled:
            return []
        table, size = self._tracks.table, self._tracks.size
        riders = table[table["rides"] | (last & ~table["vague"])]
        ways = riders["point"] - riders["first_point"]
        went, is_clear = complex(ways.sum()), np.abs(ways).max(initial=0) > 2 * self._kinds.breadth_px
        if abs(went) <= 2 * len(riders):
            return []
        if self._tally.has_begun:
            if abs(went) > 2 * self._kinds.breadth_px:  # a known speed is taken to be forward
                self._motion.settle(went / abs(went) * (1 if (went / self._heading).real > 0 else -1))
            return []
        if not self.settings.direction:
            self._heading, gate = went / abs(went), Gate.across(went, size, self.settings.gate)
            if gate != (self._gate and self._gate._replace(wake=())):
                self._gate, table["side"] = gate, 0
        return list(self._doubts.of_heading(went, self._segment(), size)) if is_clear else []

    def _segment(self) -> Segment | None:
        return self._gate.as_segment() if self._gate else self.settings.gate

    def _crossings(self, last: bool) -> list[Event]:
        if not (self._gate and self._frame):
            return []
        return self._tally.crossings(self._tracker, self._gate, self._frame.left, self._frame.time_s, last)

    def _discs(self, chosen: np.ndarray) -> np.ndarray:
        """(N, 3) x, y and radius of some tracks."""
        points = self._tracks.points()
        return np.array([points.real, points.imag, self._tracks.table["reach"]]).T[chosen]

    def _in_view(self) -> list[PartTrack]:
        table, ledger, points = self._tracks.table, self._tracker.ledger, self._tracks.points()
        names, states = self._kinds.names, (State.TRACKED, State.OCCLUDED)
        rows = (ledger["class_id"] < len(names)) & (table["missed"] < 2) & (self._tracks.outside_px(points) < 0)
        columns = [ledger["track_id"], ledger["class_id"], points, table["angle_deg"], table["scale"]]
        columns += [table["confidence"], table["unseen"] > 0, (table["side"] > 0) & (table["told"] >= 0)]
        return [
            PartTrack(track_id, Match._make((at.real, at.imag, *pose, names[kind])), states[hidden], counted)
            for track_id, kind, at, *pose, hidden, counted in zip(*(c[rows].tolist() for c in columns), strict=True)
        ]


def _as_frame(frame: Frame | np.ndarray | tuple[np.ndarray, float], time_s: float | None) -> Frame:
    if isinstance(frame, Frame):
        return frame
    if isinstance(frame, tuple):
        frame, time_s = frame[:2]
    if time_s is None:
        raise InputError("A counter needs each image's time. Give a Frame, or the image and its time in seconds.")
    return Frame(frame, None, time_s)
