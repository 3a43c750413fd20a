"""What the commands share: options, messages, progress and Ctrl-C."""

import errno
import io
import json
import logging
import math
import os
import signal
import sys
import threading
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath
from typing import Annotated, Any, Literal

import typer

from stemline.core.errors import OutputError
from stemline.io.addresses import hide_logins
from stemline.views.words import counted

Out = Annotated[Path, typer.Option(help="The folder for the results.", show_default=False)]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace results that the folder already holds.")]
RigFiles = Annotated[
    list[Path] | None,
    typer.Option(
        "--rig",
        help="A calibration: stemline's, OpenCV, ROS, Kalibr, KITTI, EuRoC, ZED, OAK, ORB-SLAM, ... "
        "Repeat it for one in several files, or name their folder.",
    ),
]
RigUnit = Annotated[str | None, typer.Option(help="The unit of a calibration that states none: m, cm, mm or in.")]
Model = Annotated[Path | None, typer.Option(help="A file from `stemline train`, in place of the shipped model.")]
MinConfidence = Annotated[float, typer.Option(help="Drop detections below this.")]
Device = Annotated[Literal["cpu", "cuda"], typer.Option(help="Where matching and detection run.")]
MinDbhCm = Annotated[float, typer.Option(help="Thinner stems are no trees.")]
BreastHeightM = Annotated[float, typer.Option(help="Where diameters are taken: 1.3, 1.37 or 1.4.")]

INTERRUPTED = 130

_announced = threading.Event()


@dataclass
class Manner:
    """How the running command was asked to print."""

    quiet: bool = False
    as_json: bool = False
    is_step: bool = False  # of another command, which prints the one JSON value


manner = Manner()


@contextmanager
def in_manner(**changes: bool) -> Iterator[None]:
    before = dict(vars(manner))
    vars(manner).update(changes)
    try:
        yield
    finally:
        vars(manner).update(before)


def print_any_name() -> None:
    """A species or a path may have letters that stdout's encoding lacks, as that of a pipe on Windows does."""
    if isinstance(sys.stdout, io.TextIOWrapper) and sys.stdout.errors in ("strict", "surrogateescape"):
        if sys.platform == "win32":
            sys.stdout.reconfigure(encoding="utf-8")
        is_utf8 = sys.stdout.encoding.lower() == "utf-8"  # which lacks only a file name's undecodable bytes
        sys.stdout.reconfigure(errors="surrogateescape" if is_utf8 else "backslashreplace")


def complain(kind: str, message: str) -> None:
    if not (kind == "note" and manner.quiet):
        print(f"{kind}: {hide_logins(message, sys.argv)}", file=sys.stderr)


def warn(message: str) -> None:
    complain("warning", message)


def say(text: str) -> None:
    """Words that no program needs."""
    if not (manner.quiet or manner.as_json):
        print(text)


def print_result(text: str, facts: Mapping[str, Any]) -> None:
    """What a command is run for: `text`, or with --json one object of `facts`."""
    if not manner.as_json:
        print(text)
    elif not manner.is_step:
        print(json.dumps(_for_json({"format_version": 1, **facts})))


def print_done(text: str, facts: Mapping[str, Any]) -> None:
    """The same where the results are files, so that --quiet drops the text."""
    if manner.as_json or not manner.quiet:
        print_result(text, facts)


def _for_json(value: Any) -> Any:
    if hasattr(value, "tolist"):  # NumPy's, which must not be imported here
        value = value.tolist()
    if isinstance(value, Mapping):
        return {name: _for_json(one) for name, one in value.items()}
    if isinstance(value, list | tuple):
        return [_for_json(one) for one in value]
    if isinstance(value, float) and not math.isfinite(value):
        return None
    return str(value) if isinstance(value, PurePath) else value


def print_outcomes(outcomes: Iterable[dict[str, Any] | Exception], out: Path | None) -> None:
    """A line of JSON for each picture's stems. A fault is reported and the rest go on, but the exit code is then 1."""
    failed, pictures, stems = False, 0, 0
    for outcome in outcomes:
        if isinstance(outcome, dict):
            print(json.dumps(outcome), flush=True)
            pictures, stems = pictures + 1, stems + len(outcome["stems"])
        else:
            complain("error", str(outcome))
            failed = True
    if pictures and sys.stderr.isatty() and not manner.quiet:
        where = f"Look at the results in {out}" if out else "Add --out FOLDER to see them drawn."
        print(f"Found {counted(stems, 'stem')} in {counted(pictures, 'picture')}. {where}", file=sys.stderr)
    raise typer.Exit(int(failed))


class Stdout:
    """Rows for a reader who may leave early, as `head` does."""

    def __init__(self) -> None:
        self._file = sys.stdout  # a progress bar would divert it
        self.is_seen, self.is_closed = self._file.isatty(), False

    def show(self, text: str) -> None:
        try:
            self._file.write(text)
            self._file.flush()
        except OSError as error:
            self.is_closed = True
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._file.fileno())  # or Python tries again as it exits
            has_left = isinstance(error, BrokenPipeError) or (sys.platform == "win32" and error.errno == errno.EINVAL)
            if not has_left:
                raise OutputError(f"The results cannot be written to stdout: {error.strerror}.") from None


def announce_compiling() -> None:
    """Say so, once, if a kernel has to be compiled: the first run would otherwise seem to hang."""
    logging.getLogger("stemline.core.compiler").setLevel(logging.INFO)
    logging.getLogger("stemline.core.compiler").filters = [_announce]


def _announce(_: logging.LogRecord) -> bool:
    if not _announced.is_set():
        _announced.set()
        complain("note", "Compiling for this processor. That takes about half a minute, and only the first time.")
    return False


@contextmanager
def progress(task: str, total: int | None, wanted: bool = True) -> Iterator[Callable[[], None]]:
    """A bar on stderr, where that is a terminal. Call what it gives after each frame."""
    if manner.quiet or not (wanted and sys.stderr.isatty()):
        yield lambda: None
        return
    from rich.console import Console
    from rich.progress import MofNCompleteColumn, Progress

    console = Console(stderr=True)
    columns = (*Progress.get_default_columns(), MofNCompleteColumn())
    with Progress(*columns, console=console, transient=True) as bar:
        handle = bar.add_task(task, total=total)
        yield lambda: bar.advance(handle)


@contextmanager
def stop_requests() -> Iterator[threading.Event]:
    """Ctrl-C and `kill` set an event, so that a run can finish its frame and save."""
    stop = threading.Event()
    before = {number: signal.signal(number, lambda *_: stop.set()) for number in (signal.SIGINT, signal.SIGTERM)}
    try:
        yield stop
    finally:
        for number, handler in before.items():
            signal.signal(number, handler)
