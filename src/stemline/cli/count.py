import math
import sys
from contextlib import closing
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

from stemline.cli import cameras, serving
from stemline.cli.boxes import BoxParser, parse_box
from stemline.cli.clock import parse_moment
from stemline.cli.options import settings_in_use
from stemline.cli.parts import Chessboard, MmPerPx, SquareMm, plane_of
from stemline.cli.spans import End, Start, Topics
from stemline.cli.terminal import INTERRUPTED, Stdout, complain, manner, progress, stop_requests
from stemline.core.errors import InputError
from stemline.views.words import counted

Parser = BoxParser


def _option(panel: str, text: str, metavar: str | None = None, **limits: Any) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel=panel, **limits)


def count(
    parts: Annotated[
        list[str] | None,
        typer.Argument(
            help="Files from `stemline teach`, one for each kind. With --serve, a new name is taught on the page.",
            metavar="PART...",
        ),
    ] = None,
    *,
    recording: Annotated[
        str, typer.Argument(help="A video, a folder of frames, or a camera: 0, /dev/video0, rtsp://...", metavar="REC")
    ],
    gate: Annotated[
        str | None, _option("Belt", "The line to cross, in pixels. By default across the middle.", "X1,Y1,X2,Y2")
    ] = None,
    direction: Annotated[
        Literal["right", "left", "up", "down"] | None, _option("Belt", "Forward. By default as the belt first runs.")
    ] = None,
    speed_px_s: Annotated[float | None, _option("Belt", "Its speed, where evenly spaced parts hide it.")] = None,
    mm_per_px: MmPerPx = None,
    chessboard: Chessboard = None,
    square_mm: SquareMm = None,
    log: Annotated[Path | None, _option("All shift", "An SQLite file that keeps every event.", "FILE")] = None,
    mqtt: Annotated[
        str | None,
        _option(
            "All shift",
            "A broker: mqtt://HOST:PORT/TOPIC, or mqtts:// for TLS. "
            "Its login is read from STEMLINE_MQTT_USERNAME and STEMLINE_MQTT_PASSWORD.",
            "URL",
        ),
    ] = None,
    mqtt_ca: Annotated[Path | None, _option("All shift", "Trust this authority alone.", "PEM")] = None,
    mqtt_cert: Annotated[Path | None, _option("All shift", "A client certificate.", "PEM")] = None,
    mqtt_key: Annotated[Path | None, _option("All shift", "Its key, if that is a file apart.", "PEM")] = None,
    pictures: Annotated[Path | None, _option("All shift", "A folder for doubtful and unknown things.", "DIR")] = None,
    max_pictures: Annotated[int, _option("All shift", "How many of the newest it keeps.", min=1)] = 1000,
    status_s: Annotated[float, _option("All shift", "Seconds between status events.", min=0.1)] = 10.0,
    video: Annotated[Path | None, typer.Option(help="An .mp4 file for an overlay.", metavar="FILE")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace the overlay if it exists.")] = False,
    rate_hz: Annotated[float, typer.Option(help="The rate of frames that have no times.")] = 10.0,
    started_at: Annotated[
        str | None, typer.Option(help="When a recording began, as 2027-03-01T06:00. By default, now.", metavar="TIME")
    ] = None,
    start: Start = None,
    end: End = None,
    topics: Topics = None,
    record: cameras.Record = None,
    camera_size: cameras.CameraSize = None,
    camera_rate_hz: cameras.CameraRateHz = None,
    give_up_s: cameras.GiveUpS = None,
    serve: serving.Serve = False,
    host: serving.Host = serving.HOST,
    port: serving.Port = serving.PORT,
    full_speed: serving.FullSpeed = False,
) -> None:
    """Count parts as they cross a gate. Prints a line of JSON for each, and for whatever else happens."""
    in_use = settings_in_use(count, locals())
    if not parts:
        mend = "Give a part file and then a recording or camera. With --serve, a new name is taught on the page."
        raise typer.BadParameter(mend, param_hint="PART... REC")
    from stemline.io.broker import broker_address
    from stemline.jobs.counting import CountJob, CountOptions
    from stemline.jobs.shots import ShotOptions
    from stemline.line.events import CountSettings

    if mqtt is None and (mqtt_ca or mqtt_cert or mqtt_key):
        raise InputError("Certificates were given, but no broker. Add --mqtt mqtts://HOST.")
    ends = None if gate is None else parse_box(gate, "--gate", "x and y of one end and of the other")
    if give_up_s is None and not (end or "").strip().isdigit():  # a number of frames might never be reached
        give_up_s = math.inf
    options = CountOptions(
        settings=CountSettings(gate=ends, direction=direction, speed_px_s=speed_px_s),
        plane=plane_of(mm_per_px, chessboard, square_mm),
        rate_hz=rate_hz,
        started_unix_s=None if started_at is None else parse_moment("--started-at", started_at),
        status_s=status_s,
        log=log,
        broker=None if mqtt is None else broker_address(mqtt, mqtt_ca, mqtt_cert, mqtt_key),
        pictures=pictures,
        most_pictures=max_pictures,
        video=video,
        overwrite=overwrite,
        shots=ShotOptions(start, end, topics, record, cameras.live_options(camera_size, camera_rate_hz, give_up_s)),
        in_use=in_use,
    )
    stdout = Stdout()
    with (
        serving.live_page("count", recording, serve, host, port, full_speed) as page,
        closing(
            CountJob(parts, recording, options, stdout.show, complain, page)
        ) as job,  # Ctrl-C still ends it at once
        stop_requests() as stop,
        progress("Counting", job.frames, bool(job.frames) and not stdout.is_seen) as advance,
    ):

        def goes_on() -> bool:
            advance()
            return not (stop.is_set() or stdout.is_closed)

        ended = job.run(goes_on, stop.is_set)
    if ended == "interrupted" and (stop.is_set() or log or video):
        complain("warning", f"Stopped before the recording's end.{' The same command goes on from here.' * bool(log)}")
    if not manner.quiet:
        print(_summary(job.tally, video, log), file=sys.stderr)
    raise typer.Exit(INTERRUPTED if ended == "interrupted" and stop.is_set() else int(job.has_failed))


def _summary(tally: dict[str, Any], video: Path | None, log: Path | None) -> str:
    totals = ", ".join(f"{total:,} {name}" for name, total in tally["totals"].items())
    text = f"Counted {totals}; {tally['unknowns']:,} unknown, {counted(tally['doubts'], 'doubt')}."
    return (
        text + f" The overlay is in {video}." * bool(video) + f" `stemline totals {log}` adds up the log." * bool(log)
    )
