"""One camera's numbered pictures, from a stretch of a recording or live: what `follow` and `count` work on."""

import time
from collections.abc import Generator
from contextlib import closing
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stemline.core.errors import InputError
from stemline.io.addresses import is_live
from stemline.io.background import read_ahead
from stemline.io.live import LiveOptions, LiveRecording, open_live
from stemline.io.recordings import FRAMES_AHEAD, open_camera
from stemline.io.recordings.halves import SINGLE
from stemline.io.recordings.spans import frame_span
from stemline.io.sources import Source, Warn


class Shot(NamedTuple):
    """`arrived_s` is by `time.monotonic`. A live camera's frames are numbered without the `dropped` ones so far."""

    frame: int
    time_s: float
    image: np.ndarray
    arrived_s: float
    dropped: int = 0


@dataclass(frozen=True)
class ShotOptions:
    start: str | None = None
    end: str | None = None
    topics: list[str] | None = None
    record: Path | None = None
    live: LiveOptions = field(default_factory=LiveOptions)


class Shots:
    """`first` and `end` bound a recording's frames, and `count` is how many to expect, where that is known."""

    def __init__(self, name: str, rate_hz: float, options: ShotOptions) -> None:
        self.source: Source | LiveRecording
        self.first, self.end, self.count = 0, None, None
        start, end, record = options.start, options.end, options.record
        if is_live(name):
            self.source = open_live(name, layout=SINGLE, start=start, end=end, record=record, options=options.live)
            self.name = self.source.paths[0]
            return
        self.source = open_camera(Path(name), rate_hz, options.topics)
        if record:
            raise InputError(f"{name} is a recording already. Leave --record out.")
        self.name, (self.first, self.end) = str(self.source.path), frame_span(self.source, start, end)
        if stated := self.source.count:
            self.count = min(self.end or stated, stated) - self.first

    @property
    def live(self) -> LiveRecording | None:
        return self.source if isinstance(self.source, LiveRecording) else None

    def read(self, warn: Warn) -> Generator[Shot | None, None, None]:
        """None whenever a camera has given no picture for a moment."""
        if isinstance(source := self.source, LiveRecording):
            with closing(source.watch()) as frames:
                for frame in frames:
                    number, arrived_s = source.taken - 1, source.arrived_s
                    yield Shot(number, frame.time_s, frame.left, arrived_s, source.dropped) if frame else None
            return
        with closing(read_ahead(source.pictures(warn, self.first), FRAMES_AHEAD)) as pictures:
            wanted = islice(pictures, self.end and self.end - self.first)
            for number, (time_s, image) in enumerate(wanted, self.first):
                yield Shot(number, time_s, image, time.monotonic())

    def no_frame(self) -> InputError:
        if isinstance(self.source, LiveRecording):
            return InputError(f"The camera {self.name} stopped before the run began. Check it, and start again.")
        count = self.source.count
        last = f", at frame {count - 1}" if count and count <= self.first else ""
        return InputError(
            f"{self.name} ends before frame {self.first}{last}. Frames count from 0; give a lower --start."
        )

    def close(self) -> None:
        if self.live:
            self.live.close()
