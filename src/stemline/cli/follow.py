from contextlib import closing
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer

from stemline.cli import cameras
from stemline.cli.boxes import BoxParser, parse_box
from stemline.cli.options import settings_text
from stemline.cli.spans import End, Topics
from stemline.cli.terminal import INTERRUPTED, Stdout, complain, progress, stop_requests, warn
from stemline.core.errors import InputError

Distance = Annotated[Literal["dijkstra", "euclidean"], typer.Option(help="How DBCF weighs its earlier filters.")]


class Method(StrEnum):
    DEFAULT = "default"
    MOSSE = "mosse"
    KCF = "kcf"
    DBCF = "dbcf"


Parser = BoxParser


def follow(
    recording: Annotated[
        str, typer.Argument(help="A video, a folder of frames, or a camera: 0, /dev/video0, rtsp://...")
    ],
    box: Annotated[
        list[str],
        typer.Option(help="An object's left, top and size, in pixels from 0. Repeat it for more.", metavar="X,Y,W,H"),
    ],
    start: Annotated[
        str | None,
        typer.Option(help="The boxes' frame: its number from 0, or a time such as 12.5s.", metavar="FRAME|TIME"),
    ] = None,
    end: End = None,
    topics: Topics = None,
    method: Annotated[Method, typer.Option(help="The filter to follow with.")] = Method.DEFAULT,
    distance: Distance = "dijkstra",
    kind: Annotated[
        Literal["jsonl", "csv"] | None, typer.Option("--format", help="Of the rows on stdout; JSON Lines by default.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A .csv or .jsonl file for the rows.", metavar="FILE")] = None,
    video: Annotated[Path | None, typer.Option(help="An .mp4 file for an overlay.", metavar="FILE")] = None,
    rate_hz: Annotated[float, typer.Option(help="The rate of frames that have no times.")] = 10.0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace those files if they exist.")] = False,
    record: cameras.Record = None,
    camera_size: cameras.CameraSize = None,
    camera_rate_hz: cameras.CameraRateHz = None,
    give_up_s: cameras.GiveUpS = None,
) -> None:
    """Follow objects from their boxes in one frame. Prints a row for each frame and object."""
    settings = settings_text(follow, locals())
    from stemline.core.boxes import Box
    from stemline.jobs.following import check_outputs, follow_objects, moment_writer
    from stemline.jobs.shots import ShotOptions, Shots

    boxes = [Box(*parse_box(text)) for text in box]
    written_as = check_outputs(recording, out, kind, video, overwrite)
    options = ShotOptions(start, end, topics, record, cameras.live_options(camera_size, camera_rate_hz, give_up_s))
    stdout, fault = Stdout(), None
    with (
        closing(Shots(recording, rate_hz, options)) as shots,
        closing(follow_objects(shots, boxes, method.value, distance, warn)) as moments,
    ):
        first = last = next(filter(None, moments))  # Ctrl-C still ends the run at once, with nothing to save
        with (
            stop_requests() as stop,
            moment_writer(first, written_as, out, stdout.show, video, overwrite, settings) as write,
            progress("Following", shots.count, bool(out) or not stdout.is_seen) as advance,
        ):
            try:
                for moment in chain([first], moments):
                    if moment:
                        write(last := moment)
                        advance()
                    if stop.is_set() or (stdout.is_closed and (shots.live or not video)):
                        break
            except InputError as error:
                fault = error
    if shots.live:
        complain("note", shots.live.summary())
    covered = f"The results cover frames {first.frame} to {last.frame}."
    if fault:
        raise InputError(f"{fault} {covered}")
    if stop.is_set() and not shots.live:  # that is how a camera's run is meant to end
        complain("warning", f"Interrupted. {covered}")
        raise typer.Exit(INTERRUPTED)
