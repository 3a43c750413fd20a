"""Sets up a count from its files and options, and runs it to its end."""

import os
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from stemline.core.errors import InputError, OutputError
from stemline.core.frame import size_of
from stemline.io.addresses import is_live, without_login
from stemline.io.broker import Address
from stemline.io.count_log import CountLog
from stemline.io.files import check_result_file, digest, result_file
from stemline.io.live import LiveRecording
from stemline.io.parts import load_part
from stemline.io.picture_folder import PictureFolder
from stemline.io.recordings import camera_paths
from stemline.io.sources import Video, ignore
from stemline.io.video_writer import VideoWriter
from stemline.jobs.count_lessons import teach_on_page
from stemline.jobs.count_reporter import Reporter, Tell
from stemline.jobs.count_run import CountRun
from stemline.jobs.count_stretches import find_stretch
from stemline.jobs.count_warm_up import warm_up
from stemline.jobs.shots import ShotOptions, Shots
from stemline.line.counter import Counter
from stemline.line.events import CountSettings
from stemline.line.plane import Plane
from stemline.views.counted import CountOverlay
from stemline.views.live.counted import CountScenes
from stemline.views.live.page import LivePage


@dataclass(frozen=True)
class CountOptions:
    settings: CountSettings
    plane: Plane | None
    rate_hz: float
    started_unix_s: float | None
    status_s: float
    log: Path | None
    broker: Address | None
    pictures: Path | None
    most_pictures: int
    video: Path | None
    overwrite: bool
    shots: ShotOptions = field(default_factory=ShotOptions)
    in_use: dict[str, Any] | None = None  # the command's options, for the start event


class CountJob:
    """Everything that can be wrong with the input is raised on making one. `frames` is how many to expect.

    With a `page`, the parts whose files do not exist are first taught there.
    """

    def __init__(
        self,
        part_files: Sequence[str],
        recording: str,
        options: CountOptions,
        show: Callable[[str], object],
        tell: Tell,
        page: LivePage | None = None,
    ) -> None:
        if camera := next(filter(is_live, part_files), None):
            raise InputError(f"{without_login(camera)} is a camera, not a part. Give the parts first, and it last.")
        untaught = [Path(name) for name in dict.fromkeys(part_files) if page and not os.path.lexists(name)]
        known = {name: load_part(Path(name)) for name in part_files if Path(name) not in untaught}
        _check_outputs(recording, options, untaught)
        self._options, self._tell = options, tell
        self._doubt: str | None = None
        with ExitStack() as stack:
            log = stack.enter_context(closing(CountLog(options.log))) if options.log else None
            self._lessons = (
                teach_on_page(untaught, recording, options.rate_hz, options.shots, page, tell) if page else []
            )
            self._parts = parts = [known.get(name) or load_part(Path(name)) for name in part_files]
            shots = stack.enter_context(closing(Shots(recording, options.rate_hz, options.shots)))
            self._source = source = shots.source
            sample = source.sample.left if isinstance(source, LiveRecording) else source.first
            self.frames, self._size, self._started_unix_s = shots.count, size_of(sample), options.started_unix_s
            if options.plane:
                options.plane.check(self._size)
            setup = {
                "parts": {part.name: digest(Path(name)) for part, name in zip(parts, part_files, strict=True)},
                "settings": options.settings.model_dump(mode="json"),
                "size": list(self._size),
                "frame rates": None if source.is_timed else options.rate_hz,
                "topics": options.shots.topics or None,
                "--start or --end": [shots.first, shots.end] if shots.first or shots.end else None,
            }
            stretch = find_stretch(log, source, setup)
            if shots.live:
                warm_up(parts, options.settings, sample)
            self._shots = stack.enter_context(closing(shots.read(self._warn)))
            if not (first := next(filter(None, self._shots), None)):
                raise shots.no_frame()
            if self._started_unix_s is not None and shots.first and not isinstance(source, LiveRecording):
                self._started_unix_s += first.time_s - next(source.pictures(ignore))[0]
            self._counter = counter = Counter(parts, options.settings, deepcopy(stretch.first_memory))
            self._reporter = Reporter(show, tell, log, options.broker)
            self._run = CountRun(counter, stretch, first, bool(shots.live), self._reporter, tell)
            self._run.plane, self._run.page = options.plane, (page, CountScenes(parts)) if page else None
            if options.pictures:
                self._run.pictures = PictureFolder(options.pictures, options.most_pictures)
            self.close = stack.pop_all().close

    @property
    def has_failed(self) -> bool:
        """Whether the broker refused, or events were lost on the way to it. That has been told."""
        return self._reporter.has_failed

    @property
    def tally(self) -> dict[str, Any]:
        """The `totals` of each kind, and the numbers of `unknowns` and `doubts`."""
        return self._run.stretch.tally or {}

    def run(self, goes_on: Callable[[], bool], is_hurried: Callable[[], bool]) -> str:
        """`goes_on` is asked after each frame. Gives how the run ended, as its summary does."""
        run, fault, was_finished = self._run, None, self._run.stretch.finished
        if was_finished:
            self._tell("note", f"{self._options.log} already holds the whole of this recording. Nothing is added.")
        elif run.stretch.frames:
            self._tell("note", f"The log holds this recording up to frame {run.stretch.frames}. Catching up.")
        try:
            with self._overlay():
                run.start(self._started_unix_s, self._options.in_use, self._lessons)
                try:
                    if (was_finished and not run.draw) or run.count(self._shots, self._options.status_s, goes_on):
                        ended = "counted before" if was_finished else "finished"
                    else:
                        ended = "stopped" if isinstance(self._source, LiveRecording) else "interrupted"
                except (InputError, OSError) as error:  # of the recording, or of the overlay
                    ended, fault = "error", error
                run.end(ended, self._doubt if ended == "finished" else None)
        finally:
            self._reporter.close(is_hurried)
        if fault:
            raise fault
        return ended

    @contextmanager
    def _overlay(self) -> Iterator[None]:
        with ExitStack() as stack:
            if self._options.video:
                scratch = stack.enter_context(result_file(self._options.video, self._options.overwrite))
                writer, overlay = (
                    stack.enter_context(closing(VideoWriter(scratch, self._size))),
                    CountOverlay(self._parts, self._counter),
                )
                self._run.draw = lambda shot, view: writer.write(
                    overlay.draw(shot.image, shot.time_s, view), shot.time_s
                )
            yield

    def _warn(self, message: str) -> None:
        self._tell("warning", message)
        if isinstance(self._source, Video):
            self._doubt = "the recording is damaged or cut short"


def _check_outputs(recording: str, options: CountOptions, untaught: Sequence[Path]) -> None:
    if is_live(recording) and options.started_unix_s is not None:
        raise InputError("--started-at dates a recording. A camera's pictures take the clock's time; leave it out.")
    taken = set() if is_live(recording) else {path.resolve() for path in camera_paths(Path(recording))}
    for path in filter(None, (*untaught, options.log, options.pictures, options.video, options.shots.record)):
        if path.resolve() in taken:
            raise OutputError(f"{path} is the recording itself, or is named for two results. Choose another name.")
        taken.add(path.resolve())
    if options.video:
        if options.video.suffix.lower() != ".mp4":
            raise OutputError(f"--video writes MP4, so {options.video} must end in .mp4.")
        check_result_file(options.video, options.overwrite)
