"""Follows objects through a recording or a live camera's frames, into rows and an overlay."""

from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError, OutputError
from stemline.core.frame import size_of
from stemline.core.state import State
from stemline.filters.follower import Follower, warm_up
from stemline.io.addresses import is_live
from stemline.io.files import check_result_file, result_file
from stemline.io.followed import FORMATS, HEADERS, format_row
from stemline.io.recordings import camera_paths
from stemline.io.sources import Warn
from stemline.io.video_writer import VideoWriter
from stemline.jobs.shots import Shots
from stemline.views.followed import Objects, draw_followed

if TYPE_CHECKING:
    from stemline.jobs.follow_picks import Picker


class Moment(NamedTuple):
    frame: int
    time_s: float
    image: np.ndarray
    objects: Objects


def follow_objects(
    shots: Shots, boxes: Sequence[Box], method: str, distance: str, warn: Warn, picker: "Picker | None" = None
) -> Generator[Moment | None, None, None]:
    """From the first shot, in which the objects are at `boxes`, or else from the first that is picked.

    None while a camera gives no picture, or nothing has been picked on it yet. A recording waits for that.
    """
    begin = partial(Follower, method=method, distance=distance)
    if shots.live or picker:
        warm_up(method)
    followers: dict[int, Follower] = {}
    objects: Objects | None = None
    has_begun = False
    with closing(shots.read(warn)) as read:
        for shot in read:
            if not shot:
                yield None
                continue
            if objects is None:
                followers = {number: begin(shot.image, box) for number, box in enumerate(boxes, 1)}
                objects = {number: (box, 1.0, State.TRACKED) for number, box in enumerate(boxes, 1)}
            else:
                try:
                    objects = dict(zip(followers, Follower.update_all([*followers.values()], shot.image), strict=True))
                except InputError as error:
                    raise InputError(f"{shots.name}, frame {shot.frame}: {error}") from None
            if picker:
                picker.update(shot, objects, followers, begin, waits=not (has_begun or objects or shots.live))
            has_begun = has_begun or bool(objects)
            yield Moment(shot.frame, shot.time_s, shot.image, objects) if has_begun else None
    if objects is None:
        raise shots.no_frame()
    if not has_begun:
        raise InputError("The run ended before a box was drawn. Drag one on the page, or give --box.")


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
    settings: Callable[[], str],
) -> Iterator[Callable[[Moment], None]]:
    """Rows go to `out`, with `settings` beside it, or else to `show`. The files appear when the block ends well."""
    with ExitStack() as stack:
        if out:
            beside = stack.enter_context(result_file(out.with_name(f"{out.name}.settings.toml"), overwrite=True))
            show = stack.enter_context(stack.enter_context(result_file(out, overwrite)).open("w", newline="")).write
        overlay = None
        if video:
            scratch = stack.enter_context(result_file(video, overwrite))
            overlay = stack.enter_context(closing(VideoWriter(scratch, size_of(first.image))))
        show(HEADERS[kind])

        def write(moment: Moment) -> None:
            frame, time_s, image, objects = moment
            show("".join([format_row(kind, frame, time_s, number, *one) for number, one in objects.items()]))
            if overlay:
                overlay.write(draw_followed(image, objects), time_s)

        yield write
        if out:
            beside.write_text(settings(), encoding="utf-8")
