"""A worker's process of `stemline batch`: an order a line on stdin, and its outcome a line on stdout.

Its arguments are the cores to keep to. It runs the single commands themselves, so the results are theirs.
"""

import io
import json
import os
import queue
import re
import socket
import sqlite3
import sys
import threading
import time
from contextlib import closing, redirect_stderr
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING

from stemline.core.errors import OutputError, StemlineError
from stemline.io.locks import take_lock
from stemline.jobs.batch.orders import COMPILING, Job, Order, Outcome, as_text, failure

if TYPE_CHECKING:
    from stemline.jobs.batch.recording import Said

HANDOVER_S = 60.0  # for the process of a worker that died to let go of its recording
COMPILING_S = 3600.0
MESSAGE = re.compile(r"^(note|warning|error): (.*?)\n(?=note: |warning: |error: |\Z)", re.MULTILINE | re.DOTALL)


def main() -> None:
    if cores := [*map(int, sys.argv[1:])]:
        os.sched_setaffinity(0, cores)  # before any library starts a thread
    answers, orders = os.fdopen(os.dup(1), "w"), queue.SimpleQueue[str]()
    os.dup2(os.open(os.devnull, os.O_WRONLY), 1)

    def listen() -> None:
        for line in sys.stdin:
            orders.put(line)
        os._exit(0)  # the batch is over, or was killed; a checkpoint outlasts this

    threading.Thread(target=listen, daemon=True).start()
    is_first = True
    while given := json.loads(orders.get()):
        order = Order(**given | {"job": Job(**given["job"])})
        if is_first:
            _compile_in_turns(order.own_folder)
            is_first = False
        print(json.dumps(asdict(_carry_out(order))), file=answers, flush=True)


def _carry_out(order: Order) -> Outcome:
    from stemline.jobs.batch.recording import bring_up_to_date

    try:
        with closing(_wait_for(order.own_folder / f"{Path(order.folder).name}.lock", HANDOVER_S)):
            return bring_up_to_date(order, _stemline)
    except (StemlineError, OSError) as error:
        return failure(error)


def _stemline(words: list[str]) -> "Said":
    from stemline import cli
    from stemline.cli.terminal import INTERRUPTED
    from stemline.jobs.batch.recording import Said

    sys.argv, code = ["stemline", *words], None
    with redirect_stderr(io.StringIO()) as stderr:
        try:
            cli.main()
        except SystemExit as ending:
            code = ending.code
    found = MESSAGE.findall(as_text(stderr.getvalue()))
    errors, warnings, notes = ([text for one, text in found if one == kind] for kind in ("error", "warning", "note"))
    if code and not errors:
        errors = [f"`stemline {words[0]}` ended with code {code}. {' '.join(stderr.getvalue().split())}"]
    return Said(code == INTERRUPTED, errors, warnings, notes)


def _compile_in_turns(own_folder: Path) -> None:
    """Numba looks in its cache, and compiles, under one lock. That is widened to all the workers on this machine."""
    from numba.core import event

    turn, held = threading.RLock(), list[sqlite3.Connection | None]()

    class Turns(event.Listener):
        def on_start(self, _: object) -> None:
            turn.acquire()
            held.append(None if held else _wait_for(own_folder / f"{socket.gethostname()}.numba", COMPILING_S))

        def on_end(self, _: object) -> None:
            if lock := held.pop():
                lock.close()
            turn.release()

    class Sign(event.Listener):
        def on_start(self, _: object) -> None:
            (own_folder / COMPILING).touch()

        def on_end(self, _: object) -> None:
            pass

    event.register("numba:compiler_lock", Turns())
    event.register("numba:compile", Sign())


def _wait_for(path: Path, most_s: float) -> sqlite3.Connection:
    end_s = time.monotonic() + most_s
    while True:
        try:
            return take_lock(path)
        except sqlite3.Error as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_BUSY or time.monotonic() > end_s:
                raise OutputError(f"{path} cannot be locked ({error}). Is an earlier worker still running?") from None


if __name__ == "__main__":
    main()
