"""Parts that are taught on the live page, before their count begins."""

from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from stemline.core.errors import InputError, OutputError
from stemline.io.addresses import is_live
from stemline.io.images import SUFFIXES
from stemline.io.parts import save_part
from stemline.io.sources import ignore
from stemline.io.suffixes import VIDEO_SUFFIXES
from stemline.jobs.count_reporter import Tell
from stemline.jobs.count_warm_up import rehearse
from stemline.jobs.shots import Shot, ShotOptions, Shots
from stemline.line.part import Part
from stemline.views.live.counted import taught_scene, teaching_scene
from stemline.views.live.page import LivePage


def teach_on_page(
    files: Sequence[Path], recording: str, rate_hz: float, options: ShotOptions, page: LivePage, tell: Tell
) -> list[dict[str, Any]]:
    """Saves a part in each of the files, which must not exist. Gives the fields of each one's `taught` event."""
    for path in files:
        if path.suffix.lower() in SUFFIXES | VIDEO_SUFFIXES:
            raise InputError(f"{path} does not exist, and is no name for a part. Give the parts first, as NAME.part.")
    options = replace(options, record=None, end=None if is_live(recording) else options.end)
    lessons = []
    with closing(_for_ever(recording, rate_hz, options)) as shots:
        for path in files:
            rehearse()  # or the first drag would wait for the compiler
            tell("page", f"{path} does not exist yet. Drag a box round the part to teach it, and counting begins.")
            lessons.append(_teach(path, shots, page))
    return lessons


def _teach(path: Path, shots: Iterator[Shot | None], page: LivePage) -> dict[str, Any]:
    while True:
        if shot := next(shots):
            page.keep_pace(shot.time_s, always=True)
            page.show(shot.frame, shot.image, partial(teaching_scene, path.stem))
        for wish in page.wishes("teach"):
            try:
                part = Part.teach([wish.picture.image], [wish.box], name=path.stem)
            except InputError as error:
                wish.refuse(str(error))
                continue
            if path.exists():
                raise OutputError(f"{path} has appeared meanwhile, and is left as it is. Start again to count with it.")
            save_part(part, path, overwrite=False)
            page.show(wish.picture.frame, wish.picture.image, taught_scene)
            wish.grant(f"“{part.name}” is taught and saved.")
            return {"part": part.name, "frame": wish.picture.frame, "box": list(wish.box)}


def _for_ever(recording: str, rate_hz: float, options: ShotOptions) -> Generator[Shot | None, None, None]:
    """A recording plays over and over."""
    while True:
        with closing(Shots(recording, rate_hz, options)) as shots, closing(shots.read(ignore)) as read:
            if not (first := next(filter(None, read), None)):
                raise shots.no_frame()
            yield first
            yield from read
            if shots.live:
                raise shots.no_frame()
