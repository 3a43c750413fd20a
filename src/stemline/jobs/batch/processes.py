"""Each recording is worked on in a process apart, so that a crash takes no other with it."""

import json
import os
import queue
import signal
import socket
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Callable, Sequence
from contextlib import suppress
from dataclasses import asdict
from pathlib import Path

from stemline.jobs.batch.orders import Order, Outcome, failure

PROGRAM = "stemline.cli.batch_worker"
THREAD_LIMITS = (
    "NUMBA_NUM_THREADS",  # ONNX Runtime, FFmpeg's decoders and our own threads follow it too
    "OPENCV_FOR_THREADS_NUM",
    "OMP_NUM_THREADS",
    "OPENBLAS_NUM_THREADS",
    "MKL_NUM_THREADS",
    "VECLIB_MAXIMUM_THREADS",
)
CRASH_FILE = "crash.txt"
POLL_S = 0.2
GRACE_S = 10.0  # to save a checkpoint, once it is told to stop
TRIES = 2  # a process that was killed from outside goes on from its checkpoint


class Worker:
    """Its process starts with the first order and serves the next ones too. It ends when this one does, however."""

    def __init__(self, threads: int, cores: Sequence[int] = ()) -> None:
        self._threads, self._cores = threads, cores
        self._process: subprocess.Popen[str] | None = None

    def carry_out(self, order: Order, is_wanted: Callable[[], bool]) -> Outcome:
        crash = Path(order.folder) / CRASH_FILE
        for _ in range(TRIES):
            if not is_wanted():
                return Outcome("stopped")
            outcome = self._ask(order, is_wanted)
            if outcome and outcome.status != "stopped":
                crash.unlink(missing_ok=True)
                return outcome
            code, said = self.close()
            if not is_wanted():
                return outcome or Outcome("stopped")
        crash.write_bytes(said)
        cause = f"was ended by signal {-code} ({signal.strsignal(-code)})" if code < 0 else f"ended with code {code}"
        hint = "If memory ran out, give a lower --jobs." if not said else f"Its last words are in {crash}."
        return failure(f"Its process on {socket.gethostname()} {cause}, also at a second try. {hint}")

    def close(self) -> tuple[int, bytes]:
        """Gives the process's exit code, and what it wrote to stderr."""
        if (process := self._process) is None:
            return 0, b""
        self._process = None
        with self._stderr, process:
            with suppress(OSError):
                process.stdin.close()  # type: ignore[union-attr]
            with suppress(subprocess.TimeoutExpired):
                process.wait(GRACE_S)
            process.kill()
            self._stderr.seek(0)
            return process.wait(), self._stderr.read()

    def _ask(self, order: Order, is_wanted: Callable[[], bool]) -> Outcome | None:
        """None if the process ends without an answer."""
        process, kill_s = self._process or self._start(), None
        with suppress(OSError):  # it has ended already, and its empty answer is on the way
            print(json.dumps(asdict(order)), file=process.stdin, flush=True)
        while True:
            with suppress(queue.Empty):
                answer = self._answers.get(timeout=POLL_S)
                return Outcome(**json.loads(answer)) if answer.endswith("\n") else None
            if kill_s is None and not is_wanted():
                process.terminate()
                kill_s = time.monotonic() + GRACE_S
            elif kill_s and time.monotonic() > kill_s:
                process.kill()

    def _start(self) -> "subprocess.Popen[str]":
        self._stderr = tempfile.TemporaryFile()  # noqa: SIM115, as `close` closes it
        self._process = process = subprocess.Popen(
            [sys.executable, "-P", "-X", "faulthandler", "-m", PROGRAM, *map(str, self._cores)],
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=self._stderr,
            text=True,
            env=os.environ | dict.fromkeys(THREAD_LIMITS, str(self._threads)),
            start_new_session=True,  # Ctrl-C is for the batch, which stops its workers in good order
        )
        self._answers = answers = queue.SimpleQueue[str]()

        def listen() -> None:
            with suppress(ValueError):  # the pipe was closed here
                for line in process.stdout or ():
                    answers.put(line)
            answers.put("")

        threading.Thread(target=listen, name="stemline-batch", daemon=True).start()
        return process
