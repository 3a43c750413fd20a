"""Follows objects through a recording or a live camera's frames, into rows and an overlay."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from pathlib import Path
from typing import NamedTuple

import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError, OutputError
from stemline.core.frame import size_of
from stemline.core.state import State
from stemline.filters.appearance import FRAMES_A_LESSON
from stemline.filters.confined import LESSONS_A_SUB_FILTER
from stemline.filters.follower import Follower
from stemline.io.addresses import is_live
from stemline.io.files import check_result_file, result_file
from stemline.io.followed import FORMATS, HEADERS, format_row
from stemline.io.recordings import camera_paths
from stemline.io.sources import Warn
from stemline.io.video_writer import VideoWriter
from stemline.jobs.shots import Shots
from stemline.views.followed import draw_followed


class Moment(NamedTuple):
    frame: int
    time_s: float
    image: np.ndarray
    objects: Sequence[tuple[Box, float, State]]  # with confidence


def follow_objects(
    shots: Shots, boxes: Sequence[Box], method: str, distance: str, warn: Warn
) -> Generator[Moment | None, None, None]:
    """From the first shot, in which the objects are at `boxes`. None while a camera gives no picture."""

    def begin(image: np.ndarray) -> list[Follower]:
        return [Follower(image, box, method=method, distance=distance) for box in boxes]

    if shots.live:
        _rehearse(begin(shots.live.sample.left), shots.live.sample.left)
    followers: list[Follower] = []
    with closing(shots.read(warn)) as read:
        for shot in read:
            if not shot:
                yield None
            elif not followers:
                followers = begin(shot.image)
                yield Moment(shot.frame, shot.time_s, shot.image, [(box, 1.0, State.TRACKED) for box in boxes])
            else:
                try:
                    objects = Follower.update_all(followers, shot.image)
                except InputError as error:
                    raise InputError(f"{shots.name}, frame {shot.frame}: {error}") from None
                yield Moment(shot.frame, shot.time_s, shot.image, objects)
    if not followers:
        raise shots.no_frame()


def _rehearse(followers: list[Follower], image: np.ndarray) -> None:
    """Loses the objects and finds them again, so that no kernel is compiled or loaded while the camera runs on."""
    turned, moved = np.ascontiguousarray(image[::-1, ::-1]), np.roll(image, image.shape[1] // 3, axis=1)
    for view in [image] * (FRAMES_A_LESSON * LESSONS_A_SUB_FILTER + 1) + [turned] * 3 + [moved] * 3 + [image] * 3:
        Follower.update_all(followers, view)


def check_outputs(recording: str, out: Path | None, kind: str | None, video: Path | None, overwrite: bool) -> str:
    """Gives the format of the rows."""
    inputs = [] if is_live(recording) else camera_paths(Path(recording))
    for path in filter(None, (out, video)):
        if path.exists() and any(map(path.samefile, inputs)):
            raise OutputError(f"{path} is the recording itself. Choose another name for the result.")
    if video and video.suffix.lower() != ".mp4":
        raise OutputError(f"The overlay is an MP4 video, so {video} must end in .mp4.")
    if out:
        by_suffix = FORMATS.get(out.suffix.lower())
        if by_suffix is None or kind not in (None, by_suffix):
            raise OutputError(f"--out names a file, and {out} must end in .{kind or 'csv or .jsonl'}.")
        kind = by_suffix
    for path in filter(None, (out, video)):
        check_result_file(path, overwrite)
    return kind or "jsonl"


@contextmanager
def moment_writer(
    first: Moment,
    kind: str,
    out: Path | None,
    show: Callable[[str], object],
    video: Path | None,
    overwrite: bool,
    settings: str,
) -> Iterator[Callable[[Moment], None]]:
    """Rows go to `out`, with `settings` beside it, or else to `show`. The files appear when the block ends well."""
    with ExitStack() as stack:
        if out:
            beside = stack.enter_context(result_file(out.with_name(f"{out.name}.settings.toml"), overwrite=True))
            beside.write_text(settings, encoding="utf-8")
            show = stack.enter_context(stack.enter_context(result_file(out, overwrite)).open("w", newline="")).write
        overlay = None
        if video:
            scratch = stack.enter_context(result_file(video, overwrite))
            overlay = stack.enter_context(closing(VideoWriter(scratch, size_of(first.image))))
        show(HEADERS[kind])

        def write(moment: Moment) -> None:
            frame, time_s, image, objects = moment
            show("".join([format_row(kind, frame, time_s, number, *one) for number, one in enumerate(objects, 1)]))
            if overlay:
                overlay.write(draw_followed(image, objects), time_s)

        yield write
