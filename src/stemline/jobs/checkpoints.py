"""What an unfinished survey keeps on disk, so that --resume can go on from it."""

import os
import shutil
import sqlite3
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Any, BinaryIO

from stemline.core.errors import InputError, OutputError
from stemline.io.files import read_versioned, write_versioned
from stemline.io.locks import take_lock
from stemline.io.snapshots import engine_digest, read_snapshot, write_snapshot

FORMAT_VERSION = 1
FOLDER, STATE, JOB, LOCK = ".checkpoint", "state.npz", "job.json", "lock"
SHORTEST_S, LONGEST_S, SHARE_OF_RUN = 2.0, 60.0, 0.1  # between checkpoints
MOST_COST = 0.02  # of the run's time


class Checkpoints:
    """`job` says in plain values what is being done. Only the same job may go on from a checkpoint."""

    def __init__(self, folder: Path, job: dict[str, Any], stack: ExitStack) -> None:
        self.folder, self._job, self._stack = folder, job, stack
        self._spools: dict[str, BinaryIO] = {}
        self._began_s = time.monotonic()
        self._due_s = self._began_s + SHORTEST_S

    @property
    def exists(self) -> bool:
        return (self.folder / STATE).exists()

    @property
    def is_due(self) -> bool:
        return time.monotonic() >= self._due_s

    def spool(self, name: str) -> BinaryIO:
        """A file that only grows. `load` cuts it back to its length at the checkpoint."""
        if name not in self._spools:
            self._spools[name] = self._stack.enter_context((self.folder / name).open("a+b"))
        return self._spools[name]

    def difference(self) -> str | None:
        """How the checkpoint's job differs from this one, if it does."""
        return difference(self._saved()["job"], self._job)

    def load(self, fixed: Mapping[str, Any], classes: Sequence[type]) -> Any:
        """Raises InputError, with a sentence on why, if the checkpoint cannot be used."""
        if self._saved()["code"] != engine_digest():
            raise InputError("It was made by another release of stemline.")
        with (self.folder / STATE).open("rb") as file:
            root, lengths = read_snapshot(file, {**fixed, **self._spools}, classes)
        for name, spool in self._spools.items():
            if spool.seek(0, os.SEEK_END) < lengths[name]:
                raise InputError("A part of it is missing.")
            spool.truncate(lengths[name])
        return root

    def start_anew(self) -> None:
        self.discard()
        for spool in self._spools.values():
            spool.truncate(0)
        write_versioned(self.folder / JOB, FORMAT_VERSION, {"code": engine_digest(), "job": self._job})

    def save(self, root: Any, fixed: Mapping[str, Any]) -> None:
        """A kill or a power cut at any moment leaves this checkpoint or the one before."""
        began_s = time.monotonic()
        lengths = {name: spool.seek(0, os.SEEK_END) for name, spool in self._spools.items()}
        with (self.folder / "next.npz").open("wb") as file:
            write_snapshot(file, (root, lengths), {**fixed, **self._spools})
            for written in (file, *self._spools.values()):
                written.flush()
                os.fsync(written.fileno())
        (self.folder / "next.npz").replace(self.folder / STATE)
        now_s = time.monotonic()
        wait_s = min(max(SHARE_OF_RUN * (now_s - self._began_s), SHORTEST_S), LONGEST_S)
        self._due_s = now_s + max(wait_s, (now_s - began_s) / MOST_COST)

    def discard(self) -> None:
        (self.folder / STATE).unlink(missing_ok=True)

    def _saved(self) -> dict[str, Any]:
        try:
            return read_versioned(
                self.folder / JOB, FORMAT_VERSION, lambda held: {"code": held["code"], "job": {**held["job"]}}
            )
        except InputError:
            return {"code": None, "job": self._job}


def difference(before: dict[str, Any], now: dict[str, Any]) -> str | None:
    for name, value in now.items():
        if (old := before.get(name, value)) != value:
            return f"another {name[:-7]}" if name.endswith("_sha256") else f"{name} = {old}, not {value}"
    return None


@contextmanager
def checkpoints_in(out: Path, job: dict[str, Any]) -> Iterator[Checkpoints]:
    """Holds the folder against other runs. If no checkpoint is left at the end, nothing is."""
    folder, created = out / FOLDER, not out.exists()
    folder.mkdir(parents=True, exist_ok=True)
    try:
        lock = take_lock(folder / LOCK)
    except sqlite3.Error as error:
        why = "Another survey is using it" if error.sqlite_errorcode == sqlite3.SQLITE_BUSY else error
        raise OutputError(f"{out} cannot be written to. {why}. Wait, or choose another --out.") from None
    try:
        with closing(lock), ExitStack() as stack:
            yield Checkpoints(folder, job, stack)
    finally:
        if not (folder / STATE).exists():
            shutil.rmtree(folder, ignore_errors=True)
            if created:
                with suppress(OSError):  # it goes only if it is empty
                    out.rmdir()
