"""Live cameras as a recording, of which each frame is the newest that there is."""

import math
import threading
import time
import weakref
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from os import PathLike
from pathlib import Path
from typing import Any, Literal, NamedTuple

import numpy as np

from stemline.core.errors import InputError, RigError
from stemline.core.frame import Frame, size_of, size_text
from stemline.core.rig import Rig
from stemline.io.addresses import is_live, without_login
from stemline.io.calibrations import load_rig
from stemline.io.cameras import Camera, Picture
from stemline.io.newest import POLL_S, Newest
from stemline.io.recorder import TICKS_PER_S, Recorder, check_record
from stemline.io.recordings.halves import SIDE_BY_SIDE, SINGLE, TOP_BOTTOM, split, tell_layout
from stemline.io.recordings.spans import Mark, parse_mark
from stemline.io.sources import Warn, ignore

FIRST_PICTURE_S = 20.0  # a stream may have keyframes ten seconds apart
GIVE_UP_S = 60.0
LATE_S = 0.5  # for which a frame from before the end is waited for
OVERDUE_INTERVALS = 1.2
PARTNERS = 4
PARTNER_INTERVALS = 0.6
LAYOUT_PICTURES = 30
MOST_OUTAGES_LISTED = 1000
TWO_CAMERAS = "two cameras"


@dataclass(frozen=True)
class LiveOptions:
    """`size` is that of a device's whole picture. The run ends when no frame has come for `give_up_s`.

    `warn` is told of an outage while it lasts, from another thread.
    """

    size: tuple[int, int] | None = None
    rate_hz: float | None = None
    give_up_s: float | None = None
    warn: Warn = ignore


class _View(NamedTuple):
    """One picture of each camera. `picture` is the first camera's."""

    picture: Picture
    images: list[np.ndarray]
    apart_s: float


class _Feed:
    """One camera or two, while they are being read."""

    def __init__(self, cameras: Sequence[Camera]) -> None:
        self._cameras, self.closed = cameras, threading.Event()
        weakref.finalize(self, self.closed.set)
        self._newest = [Newest(camera.pictures(self.closed), PARTNERS) for camera in cameras]
        self._taken = [-1 for _ in cameras]

    def take(self) -> _View | None:
        """None if nothing new comes within a moment."""
        if not (first := self._freshest()):
            return None
        self._taken[0], pictures = first[0], [first[1]]
        if len(self._newest) == 2:
            if not (partner := self._partner(first[1].due_s)):
                return None
            pictures.append(partner)
        images = [image for picture in pictures if (image := picture.image()) is not None]
        apart_s = abs(pictures[-1].due_s - pictures[0].due_s)
        return _View(pictures[0], images, apart_s) if len(images) == len(pictures) else None

    def wait(self) -> _View:
        deadline_s = time.monotonic() + FIRST_PICTURE_S
        while not (view := self.take()):
            if time.monotonic() > deadline_s:
                silent = min(self._cameras, key=lambda camera: camera.arrivals)
                raise silent.no_picture(f"none came in {FIRST_PICTURE_S:g} s")
        return view

    def close(self) -> None:
        self.closed.set()
        for newest in self._newest:
            newest.close()

    def _freshest(self) -> tuple[int, Picture] | None:
        """A picture that lies ready but is overdue has others close behind it: the caller kept the decoder waiting."""
        asked_s, interval_s = time.monotonic(), self._cameras[0].interval_s

        def is_fresh(_: int, picture: Picture) -> bool:
            return time.monotonic() - picture.due_s < OVERDUE_INTERVALS * interval_s

        first = self._newest[0].after(self._taken[0])
        if first and first[1].arrived_s < asked_s and not is_fresh(*first):
            self._newest[0].once(is_fresh, min(2 * interval_s, POLL_S))
            return self._newest[0].after(self._taken[0])
        return first

    def _partner(self, due_s: float) -> Picture | None:
        interval_s = self._cameras[1].interval_s
        recent = self._newest[1].once(lambda _, picture: picture.due_s > due_s - interval_s / 2)
        fresh = [(abs(picture.due_s - due_s), number, picture) for number, picture in recent if number > self._taken[1]]
        if not fresh or min(fresh)[0] > PARTNER_INTERVALS * interval_s:
            return None
        _, self._taken[1], partner = min(fresh)
        return partner


class LiveRecording:
    """What `Recording` is to files. Time counts from the first frame that is taken, in whole milliseconds.

    `sample` is a frame from before the run, to compile and to check on. `taken` and `dropped` count the frames that
    were and were not given out, and `arrived_s` is when the last one came, by `time.monotonic`. `faults` are the
    warnings that were told as they happened.
    """

    is_live = is_timed = True
    has_depth, frame_count, first_frame = False, None, 0

    def __init__(
        self, cameras: Sequence[Camera], layout: str | None, has_rig: bool, swap: bool, options: LiveOptions
    ) -> None:
        self.rig: Rig | None = None
        self.rig_files: list[Path] = []
        self.record: Path | None = None
        self.end: int | float | None = None  # in frames, or in seconds
        self.paths = [camera.name for camera in cameras]
        self.taken, self.dropped, self.arrived_s = 0, 0, 0.0
        self.cameras, self._swap, self._options, self._feed = cameras, swap, options, _Feed(cameras)
        self._zero_s, self._waiting_s, self._apart_s = math.inf, 0.0, 0.0
        self._recorder: Recorder | None = None
        self.faults: list[str] = []
        try:
            view = self._feed.wait()
            self.shot_sizes = [size_of(image) for image in view.images]
            images = (self._feed.wait().images[0] if later else view.images[0] for later in range(LAYOUT_PICTURES))
            self.layout = TWO_CAMERAS if len(cameras) == 2 else layout or tell_layout(images, has_rig)
            self.sample = self._swapped(self._as_shot(view, 0.0))
        except BaseException:
            self.close()
            raise
        self.is_stereo, self.size = self.sample.right is not None, size_of(self.sample.left)

    def __iter__(self) -> Iterator[Frame]:
        return self.frames()

    def frames(self, skip: int = 0, stopped: Callable[[], bool] = lambda: False) -> Generator[Frame, None, None]:
        """Until the end that was set, until the camera is given up, or until `stopped` says so."""
        if skip:
            raise InputError("A camera's frames do not come again. Record the run, and resume on the recording.")
        with closing(self.watch()) as frames:
            for frame in frames:
                if frame:
                    yield frame
                elif stopped():
                    return

    def watch(self) -> Generator[Frame | None, None, None]:
        """The frames, and None whenever none came for a moment. The cameras are closed after it."""
        if self.record:
            self._recorder = Recorder(self.record, self.rig, self._fault)
        if self._feed.closed.is_set():
            self._feed = _Feed(self.cameras)
        first: Picture | None = None
        self.taken, tick, asked_s = 0, -1, time.monotonic()
        try:
            while not (isinstance(self.end, int) and self.taken >= self.end):
                if not (view := self._feed.take()):
                    self._waiting_s = time.monotonic() - asked_s
                    if self._has_waited_enough():
                        return
                    yield None
                    continue
                first, self._waiting_s = first or view.picture, 0.0
                self._zero_s, self.arrived_s = first.arrived_s, view.picture.arrived_s
                tick = max(round((view.picture.time_s - first.time_s) * TICKS_PER_S), tick + 1)
                if isinstance(self.end, float) and tick / TICKS_PER_S >= self.end:
                    return
                frame = self._as_shot(view, tick / TICKS_PER_S)
                self.dropped, self.taken = view.picture.number - first.number - self.taken, self.taken + 1
                self._apart_s += (view.apart_s - self._apart_s) / self.taken
                if self._recorder:
                    self._recorder.add(frame)
                yield self._swapped(frame)
                asked_s = time.monotonic()
        finally:
            self.close()
            if self._recorder:
                self._recorder.close()

    def close(self) -> None:
        self._feed.close()

    @property
    def warnings(self) -> list[str]:
        """Drops and outages are summed up once the run is over."""
        has_losses = self._feed.closed.is_set() and (self.dropped or self.outages())
        return [self.summary(), *self.faults] if has_losses else [*self.faults]

    def outages(self) -> list[dict[str, Any]]:
        """Each camera's times without pictures since the first frame, the one that still lasts included."""
        found = [(camera.name, *outage) for camera in self.cameras for outage in camera.outages]
        if self._waiting_s > 1 and self.taken:
            found.append((" or ".join(dict.fromkeys(self.paths)), self.arrived_s, self._waiting_s))
        return [
            {"camera": name, "time_s": round(since_s - self._zero_s, 3), "duration_s": round(duration_s, 3)}
            for name, since_s, duration_s in sorted(found, key=lambda outage: outage[1])
            if since_s >= self._zero_s
        ]

    def summary(self) -> str:
        text = f"{self.taken} of the camera's frames were taken, and {self.dropped} dropped to keep up with it."
        if outages := self.outages():
            text += f" Outages: {len(outages)}, of {sum(outage['duration_s'] for outage in outages):.1f} s in all."
        return text

    def describe(self) -> dict[str, Any]:
        return {
            "recording": self.paths,
            "layout": self.layout,
            "image_size": list(self.size),
            "has_times": True,
            "swapped": self._swap and self.is_stereo,
            "rig_files": [str(path) for path in self.rig_files],
            "live": {
                "frames": self.taken,
                "dropped_frames": self.dropped,
                "outages": self.outages()[:MOST_OUTAGES_LISTED],
                "pairs_apart_ms": round(1000 * self._apart_s, 1) if self.layout == TWO_CAMERAS else None,
                "record": self.record and str(self.record),
                "recorded_frames": self._recorder and self._recorder.frames,
            },
        }

    def _has_waited_enough(self) -> bool:
        give_up_s = self._options.give_up_s or GIVE_UP_S
        if self._waiting_s > give_up_s:
            self._fault(f"No frame came for {give_up_s:g} s, so the run ended. To wait longer, raise --give-up-s.")
            return True
        return isinstance(self.end, float) and time.monotonic() - self._zero_s > self.end + LATE_S

    def _as_shot(self, view: _View, time_s: float) -> Frame:
        for name, image, size in zip(self.paths, view.images, self.shot_sizes, strict=True):
            if size_of(image) != size:
                raise InputError(
                    f"The camera {name} now sends {size_text(size_of(image))} pictures, not {size_text(size)}. "
                    "Set it back, and start again."
                )
        if self.layout == SINGLE:
            return Frame(view.images[0], None, time_s)
        left, right = view.images if self.layout == TWO_CAMERAS else split(view.images[0], self.layout)
        return Frame(left, right, time_s)

    def _swapped(self, frame: Frame) -> Frame:
        return Frame(frame.right, frame.left, frame.time_s) if self._swap and frame.right is not None else frame

    def _fault(self, warning: str) -> None:
        self.faults.append(warning)
        self._options.warn(warning)


def open_live(
    name: str,
    right: str | PathLike[str] | None = None,
    *,
    rig: Rig | Sequence[str | PathLike[str]] | Literal[False] | None = None,
    rig_unit: str | None = None,
    swap: bool = False,
    layout: str | None = None,
    start: Mark = None,
    end: Mark = None,
    record: str | PathLike[str] | None = None,
    options: LiveOptions | None = None,
) -> LiveRecording:
    """Open a camera, or a left and a right one, and wait for the first picture; docs/inputs.md has the details."""
    names, options = [name] if right is None else [name, str(right)], options or LiveOptions()
    if not all(map(is_live, names)):
        raise InputError(f"{' and '.join(map(without_login, names))} are a camera and a file. Give two of one kind.")
    if len(set(names)) < len(names):
        raise InputError(f"{without_login(name)} is given for both cameras. Give the right camera's own address.")
    if parse_mark(start, "--start"):
        raise InputError("A camera begins when the command does. Leave --start out, or use it on a recording.")
    last = parse_mark(end, "--end")
    if last is not None and last <= 0:
        raise InputError("--end must lie after the start. Give a number of frames, or a time such as 30s.")
    if record is not None:
        check_record(Path(record))
    rig_files = [] if isinstance(rig, Rig) else [Path(file) for file in rig or ()]
    stated = rig if isinstance(rig, Rig) else _stated_rig(rig_files, rig_unit)
    sizes = [options.size] if options.size else _calibrated_sizes(stated, SINGLE if right else layout)
    cameras = [Camera(one, sizes, options.rate_hz, options.warn) for one in names]
    live = LiveRecording(cameras, layout, bool(rig), swap, options)
    live.end, live.record, live.rig_files = last, None if record is None else Path(record), rig_files
    try:
        if options.size and cameras[0].is_device and live.shot_sizes[0] != options.size:
            raise InputError(
                f"The camera {cameras[0].name} has no {size_text(options.size)} mode: it gives "
                f"{size_text(live.shot_sizes[0])}. `v4l2-ctl --list-formats-ext` lists its modes."
            )
        if rig and not live.is_stereo:
            raise InputError(
                f"A calibration was given, but {cameras[0].name} ({size_text(live.size)}) shows one camera's "
                "view. Give the right camera too, or --layout, or for a device its --camera-size."
            )
        if found := load_rig(*rig_files, unit=rig_unit, size=live.size) if rig_files else stated:
            found.require_pair()
            live.rig = found.for_size(live.size) if found.size else found
    except BaseException:
        live.close()
        raise
    return live


def _stated_rig(files: list[Path], unit: str | None) -> Rig | None:
    with suppress(RigError):  # a file for several sizes needs the pictures first
        return load_rig(*files, unit=unit)
    return None


def _calibrated_sizes(rig: Rig | None, layout: str | None) -> list[tuple[int, int]]:
    """What to ask of a device: a stereo camera starts in some small mode, or with one lens."""
    if not (rig and rig.size):
        return []
    width, height = rig.size
    sizes = {SIDE_BY_SIDE: (2 * width, height), TOP_BOTTOM: (width, 2 * height), SINGLE: rig.size}
    return [sizes[one] for one in ([layout] if layout else [SIDE_BY_SIDE, TOP_BOTTOM])]
