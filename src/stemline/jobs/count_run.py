"""The loop of a count: pictures in, events out.

A recording that is taken up again is counted from its first frame, in silence up to the last frame that its log holds.
The Counter is then exactly as it was, so no part is lost or counted twice at the seam. For that the log keeps
the frames at which the gate was moved.
"""

import math
import time
from collections.abc import Callable, Iterator, Sequence
from importlib.metadata import version
from typing import Any

from stemline.core.errors import InputError
from stemline.core.frame import Frame, size_of
from stemline.io.count_log import Stretch
from stemline.io.count_totals import NOT_RUNNING, SEAMLESS_S
from stemline.io.picture_folder import PictureFolder
from stemline.jobs.count_reporter import Reporter, Tell, time_text
from stemline.jobs.shots import Shot
from stemline.line.camera_watch import CameraWatch, Notice
from stemline.line.counter import Counter
from stemline.line.events import CountView, Event
from stemline.line.plane import Plane
from stemline.views.live.counted import CountScenes
from stemline.views.live.page import LivePage

HEARTBEAT_S = 1.0  # how stale the log's word of the last picture may be
GATHER_S = 0.1  # a recording runs far ahead of the clock, and would wait on the disk at every part
LONGEST_LEAP_VIEWS = 0.25  # the Counter misses parts that it sees only two or three times
LEAP_DOUBTS_APART_S = 10.0
DECIMALS = {"x_px": 2, "y_px": 2, "angle_deg": 2, "score": 3}


class Pace:
    """The rate of frames, and how long each took from its arrival, since the last status."""

    def __init__(self) -> None:
        self.since_s, self._frames, self._sum_s, self._worst_s = time.monotonic(), 0, 0.0, 0.0

    def add(self, latency_s: float) -> None:
        self._frames, self._sum_s = self._frames + 1, self._sum_s + latency_s
        self._worst_s = max(self._worst_s, latency_s)

    def figures(self) -> dict[str, float]:
        return {
            "frames_per_s": round(self._frames / max(time.monotonic() - self.since_s, 1e-6), 1),
            "latency_ms": round(1000 * self._sum_s / max(self._frames, 1), 2),
            "max_latency_ms": round(1000 * self._worst_s, 2),
        }


class CountRun:
    """Counts the `first` shot at once, so that what is wrong with the setup shows before anything is reported."""

    def __init__(
        self, counter: Counter, stretch: Stretch, first: Shot, is_live: bool, reporter: Reporter, tell: Tell
    ) -> None:
        self.plane: Plane | None = None
        self.pictures: PictureFolder | None = None
        self.draw: Callable[[Shot, CountView], None] | None = None
        self.page: tuple[LivePage, CountScenes] | None = None
        self.stretch, self._counter, self._is_live, self._reporter, self._tell = (
            stretch,
            counter,
            is_live,
            reporter,
            tell,
        )
        self._shot, self._view = first, counter.update(Frame(first.image, None, first.time_s))
        self._watch, self._pace, self._whole_pace = CameraWatch(), Pace(), Pace()
        self._logged_frames, self._now_s, self._flushed_s = stretch.frames, first.time_s, 0.0
        self._replayed = dict.fromkeys(stretch.setup["parts"], 0)
        self._tally = stretch.tally = stretch.tally or {
            "totals": dict(self._replayed), "unknowns": 0, "doubts": 0, "missed_s": 0.0
        }  # fmt: skip
        self._first_frame, self._leapt_s = first.frame, -math.inf
        self._zero_unix_s = 0.0  # when time_s was 0
        self._is_short_of_room = False
        self._logged_gates = list(stretch.setup.get("gates", ()))

    def start(self, started_unix_s: float | None, options: dict[str, Any] | None, lessons: Sequence[dict]) -> None:
        stretch, log = self.stretch, self._reporter.log
        before = log.last_stretch() if log and stretch.number is None else None
        if stretch.number is None:
            if started_unix_s is None:
                started_unix_s = time.time() - (time.monotonic() - self._shot.arrived_s)
            stretch.start_unix_s = stretch.seen_unix_s = stretch.end_unix_s = started_unix_s
        elif started_unix_s not in (None, stretch.start_unix_s):
            self._tell("warning", f"The log dates this recording {time_text(stretch.start_unix_s)}, and keeps to that.")
        self._zero_unix_s = stretch.start_unix_s - self._now_s
        self._add(
            "start",
            self._now_s,
            stemline=version("stemline"),
            source=stretch.source,
            parts=list(stretch.setup["parts"]),
            settings=stretch.setup["settings"],
            options=options,
            logged_frames=self._frames_done(),
        )
        for lesson in lessons:
            self._add("taught", self._now_s, **lesson)
        gate = self._counter.settings.gate
        if gate and list(gate) != stretch.setup["settings"]["gate"] and not self._logged_frames:
            self._tell("note", "The gate stays where it was last dragged to. Another --gate overrules that.")
            self._add("gate", self._now_s, frame=self._shot.frame, gate=gate)
        if before and stretch.start_unix_s - before.seen_unix_s > SEAMLESS_S:
            self._add_gap(NOT_RUNNING, before.seen_unix_s - self._zero_unix_s, self._now_s)
        self._take(self._shot, self._view)
        self._flush()

    def count(self, shots: Iterator[Shot | None], status_s: float, goes_on: Callable[[], bool]) -> bool:
        """Whether the pictures came to their end."""
        for shot in shots:
            self._move_gate(self._shot.frame + 1)
            if shot:
                try:
                    view = self._counter.update(Frame(shot.image, None, shot.time_s))
                except InputError as error:
                    raise InputError(f"{self.stretch.source}, frame {shot.frame}: {error}") from None
                self._take(shot, view)
            else:
                self._now_s = self._shot.time_s + time.monotonic() - self._shot.arrived_s
                self._notice(self._watch.wait(self._now_s))
            now_s = time.monotonic()
            if now_s - self._pace.since_s >= status_s:
                self._add("status", self._now_s, state=self._state(), **self._figures(self._pace))
                self._pace = Pace()
            due_s = (0 if self._is_live else GATHER_S) if self._reporter.pending else HEARTBEAT_S
            if now_s - self._flushed_s >= due_s or (self._reporter.pending and not self._reporter.log):
                self._flush()
            if shot:
                latency_s = time.monotonic() - shot.arrived_s
                self._pace.add(latency_s)
                self._whole_pace.add(latency_s)
            if shot and self.page and shot.frame >= self._logged_frames:
                self.page[0].keep_pace(shot.time_s)
            if not goes_on():
                return False
        return True

    def end(self, ended: str, doubt: str | None = None) -> None:
        """What is still undecided stays so in a recording that its log will take up again."""
        stretch = self.stretch
        if not stretch.finished and (ended == "finished" or self._is_live or not self._reporter.log):
            for event in self._counter.finish():
                self._report(event)
            self._notice(self._watch.finish(self._now_s))
            if doubt:
                self._report(Event("doubt", self._now_s, reason=doubt))
            stretch.finished = True
            self._show()
        is_cut_off = ended not in ("finished", "stopped", "counted before")
        incomplete = is_cut_off or bool(self._tally["doubts"] or self._tally["missed_s"])
        self._add("summary", self._now_s, ended=ended, incomplete=incomplete, **self._figures(self._whole_pace))
        self._flush("stopped")

    def _take(self, shot: Shot, view: CountView) -> None:
        has_leapt = self._has_leapt(shot, view)
        self._shot, self._view, self._now_s = shot, view, shot.time_s
        if self._is_live:  # a camera's clock drifts from the wall's
            self._zero_unix_s = time.time() - (time.monotonic() - shot.arrived_s) - shot.time_s
        notices = self._watch.update(shot.frame + shot.dropped, shot.time_s, shot.image)
        if shot.frame >= self._logged_frames:
            if shot.frame == self._logged_frames and self._replayed != self._tally["totals"]:
                self._report(
                    Event("doubt", shot.time_s, reason="the frames before now count otherwise than the log says")
                )
            self._notice(notices)
            if has_leapt and shot.time_s - self._leapt_s > LEAP_DOUBTS_APART_S:
                self._leapt_s = shot.time_s
                self._report(Event("doubt", shot.time_s, reason="the belt ran far while frames were dropped"))
            for event in view.events:
                self._report(event)
            self.stretch.frames = shot.frame + 1
        else:
            for event in view.events:
                if event.change and event.part:
                    self._replayed[event.part] += event.change
        if self.draw:
            self.draw(shot, view)
        self._show()

    def _show(self) -> None:
        if self.page:
            (page, scenes), shot = self.page, self._shot
            page.show(shot.frame, shot.image, scenes.scene(shot.time_s, self._view, self._tally, self._watch.fault))

    def _move_gate(self, frame: int) -> None:
        """Before this frame: as the log says, and as the page asks."""
        while self._logged_gates and self._logged_gates[0][0] <= frame:
            self._counter.move_gate(self._logged_gates.pop(0)[1])
        for wish in self.page[0].wishes("gate") if self.page else ():
            x1, y1, x2, y2 = map(round, wish.points)
            try:
                if frame < self._logged_frames:
                    raise InputError(f"The log has this recording counted up to frame {self._logged_frames}. Wait.")
                self._counter.move_gate(gate := (x1, y1, x2, y2))
            except InputError as error:
                wish.refuse(str(error))
                continue
            if not self._is_live:
                self.stretch.setup.setdefault("gates", []).append([frame, gate])
            self._add("gate", self._now_s, frame=frame, gate=gate)
            wish.grant(f"The gate is now at {x1},{y1},{x2},{y2}.")

    def _has_leapt(self, shot: Shot, view: CountView) -> bool:
        step_s, sides_px = shot.time_s - self._shot.time_s, size_of(shot.image)
        return shot.dropped > self._shot.dropped and any(
            abs(speed_px_s) * step_s > LONGEST_LEAP_VIEWS * side_px
            for one in (self._view, view)
            for speed_px_s, side_px in zip(one.belt_px_s, sides_px, strict=True)
        )

    def _report(self, event: Event) -> None:
        fields: dict[str, Any] = event._asdict()
        kind, time_s, picture = fields.pop("event"), fields.pop("time_s"), fields.pop("picture")
        for name, decimals in DECIMALS.items():
            fields[name] = None if fields[name] is None else round(float(fields[name]), decimals)
        if event.change and event.part:
            self._tally["totals"][event.part] += event.change
            fields["total"] = self._tally["totals"][event.part]
        elif kind in ("unknown", "doubt"):
            self._tally[f"{kind}s"] += 1
        if self.plane and event.x_px is not None and event.y_px is not None:
            fields |= self.plane.describe(event.x_px, event.y_px, event.angle_deg or 0.0)
            if event.angle_deg is None:
                fields["belt_angle_deg"] = None
        if self.pictures and picture is not None:
            try:
                fields["picture"] = self.pictures.save(picture, kind, self._zero_unix_s + time_s).name
                self._is_short_of_room = False
            except OSError as error:
                if not self._is_short_of_room:
                    self._tell("warning", f"Pictures cannot be saved in {self.pictures.path}: {error.strerror}.")
                self._is_short_of_room = True
        self._add(kind, time_s, frame=self._shot.frame, **fields)
        if self.page:
            self.page[1].note(event, time.strftime("%H:%M:%S", time.localtime(self._zero_unix_s + time_s)))

    def _notice(self, notices: list[Notice]) -> None:
        for fault, since_s, until_s in notices:
            if until_s is None:
                self._add(fault, since_s)
            else:
                self._tally["missed_s"] = round(self._tally["missed_s"] + until_s - since_s, 3)
                self._add_gap(fault, since_s, until_s)

    def _add_gap(self, reason: str, since_s: float, until_s: float) -> None:
        since = time_text(self._zero_unix_s + since_s)
        self._add("gap", until_s, reason=reason, since=since, duration_s=round(until_s - since_s, 3))

    def _add(self, event: str, time_s: float, **fields: Any) -> None:
        self._reporter.add(event, self._zero_unix_s + time_s, time_s=round(time_s, 4), **fields)

    def _frames_done(self) -> int:
        return max(self.stretch.frames - self._first_frame, 0)

    def _state(self) -> str:
        return self._watch.fault or "counting"

    def _figures(self, pace: Pace) -> dict[str, Any]:
        return {
            **self._tally,
            "frames": self._frames_done(),
            "dropped_frames": self._watch.dropped,
            **pace.figures(),
            "belt_px_s": [round(float(speed), 1) for speed in self._view.belt_px_s],
            **self._reporter.broker_status(),
        }

    def _flush(self, state: str | None = None) -> None:
        stretch = self.stretch
        if self._reporter.log and self._shot.frame + 1 >= self._logged_frames:
            if self._is_live:  # the clock may be set back, and totals cover only the stretches
                stretch.start_unix_s = min(self._zero_unix_s + self._now_s, stretch.start_unix_s)
            stretch.end_unix_s = max(self._zero_unix_s + self._now_s, stretch.end_unix_s)
            stretch.seen_unix_s = self._zero_unix_s + self._watch.seen_s if self._watch.fault else stretch.end_unix_s
            stretch.memory = self._counter.memory()
        self._reporter.flush(stretch, state or self._state())
        self._flushed_s = time.monotonic()
