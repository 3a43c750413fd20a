from contextlib import closing
from enum import StrEnum
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer

from stemline.cli.boxes import BoxParser, parse_box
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
    recording: Annotated[Path, typer.Argument(help="A video, or a folder of frames.")],
    box: Annotated[
        list[str],
        typer.Option(help="An object's left, top and size, in pixels from 0. Repeat it for more.", metavar="X,Y,W,H"),
    ],
    start: Annotated[int, typer.Option(help="The frame that the boxes are in, counted from 0.", min=0)] = 0,
    method: Annotated[Method, typer.Option(help="The filter to follow with.")] = Method.DEFAULT,
    distance: Distance = "dijkstra",
    kind: Annotated[
        Literal["jsonl", "csv"] | None, typer.Option("--format", help="Of the rows on stdout; JSON Lines by default.")
    ] = None,
    out: Annotated[Path | None, typer.Option(help="A .csv or .jsonl file for the rows.", metavar="FILE")] = None,
    video: Annotated[Path | None, typer.Option(help="An .mp4 file for an overlay.", metavar="FILE")] = None,
    rate_hz: Annotated[float, typer.Option(help="The rate of frames that have no times.")] = 10.0,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace those files if they exist.")] = False,
) -> None:
    """Follow objects from their boxes in one frame. Prints a row for each frame and object."""
    from stemline.core.boxes import Box
    from stemline.io.recordings import open_camera
    from stemline.jobs.following import check_outputs, follow_objects, moment_writer

    boxes = [Box(*parse_box(text)) for text in box]
    source = open_camera(recording, rate_hz)
    written_as = check_outputs(recording, out, kind, video, overwrite)
    stdout, fault = Stdout(), None
    with closing(follow_objects(source, boxes, start, method.value, distance, warn)) as moments:
        first = next(moments)  # Ctrl-C still ends the run at once, with nothing to save
        with (
            stop_requests() as stop,
            moment_writer(first, written_as, out, stdout.show, video, overwrite) as write,
            progress("Following", source.count and source.count - start, bool(out) or not stdout.is_seen) as advance,
        ):
            try:
                for moment in chain([first], moments):
                    write(moment)
                    advance()
                    if stop.is_set() or (stdout.is_closed and not video):
                        break
            except InputError as error:
                fault = error
    covered = f"The results cover frames {start} to {moment.frame}."
    if fault:
        raise InputError(f"{fault} {covered}")
    if stop.is_set():
        complain("warning", f"Interrupted. {covered}")
        raise typer.Exit(INTERRUPTED)
