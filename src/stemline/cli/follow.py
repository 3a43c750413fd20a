from contextlib import ExitStack, closing
from enum import StrEnum
from functools import partial
from itertools import chain
from pathlib import Path
from typing import Annotated, Literal

import typer

from stemline.cli import cameras, serving
from stemline.cli.boxes import BoxParser, parse_box
from stemline.cli.options import settings_text
from stemline.cli.spans import End, Topics
from stemline.cli.terminal import INTERRUPTED, Stdout, complain, manner, print_done, progress, stop_requests, warn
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
        list[str] | None,
        typer.Option(help="An object's left, top and size, in pixels from 0. Repeat it for more.", metavar="X,Y,W,H"),
    ] = None,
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
    serve: serving.Serve = False,
    host: serving.Host = serving.HOST,
    port: serving.Port = serving.PORT,
    full_speed: serving.FullSpeed = False,
) -> None:
    """Follow objects from their boxes in one frame. Prints a row for each frame and object."""
    given = dict(locals())
    if not (box or serve):
        raise typer.BadParameter("Give the object's box, or add --serve and drag one.", param_hint="--box")
    if manner.as_json and kind == "csv" and not out:
        raise InputError("--json and --format csv exclude each other. Give one.")
    from stemline.core.boxes import Box
    from stemline.jobs.following import check_outputs, follow_objects, moment_writer
    from stemline.jobs.shots import ShotOptions, Shots

    boxes = [Box(*parse_box(text)) for text in box or ()]
    written_as = check_outputs(recording, out, kind, video, overwrite)
    options = ShotOptions(start, end, topics, record, cameras.live_options(camera_size, camera_rate_hz, give_up_s))
    stdout, fault = Stdout(), None

    def settings() -> str:
        """What was picked on the page is noted. A recording's first box repeats the run, as far as the next."""
        picks = picker.picks if picker else []
        picked = {} if box or shots.live else {"box": [picks[0].box_text]}
        return settings_text(follow, given | picked) + "".join(f"# {pick}\n" for pick in picks)

    with ExitStack() as stack:
        page = stack.enter_context(serving.live_page("follow", recording, serve, host, port, full_speed))
        picker = None
        if page:
            from stemline.jobs.follow_picks import Picker

            picker = Picker(page, partial(complain, "page"))
        shots = stack.enter_context(closing(Shots(recording, rate_hz, options)))
        moments = stack.enter_context(closing(follow_objects(shots, boxes, method.value, distance, warn, picker)))
        if not box:
            complain("page", "Drag a box round the object to follow it.")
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
    if written := [str(path) for path in (out, video) if path]:
        complain("note", f"Wrote {' and '.join(written)}.")
    if out and manner.as_json:
        print_done("", {"file": out, "first_frame": first.frame, "last_frame": last.frame})
    if stop.is_set() and not shots.live:  # that is how a camera's run is meant to end
        complain("warning", f"Interrupted. {covered}")
        raise typer.Exit(INTERRUPTED)
