"""A whole batch: recordings in, a folder for each and one summary out."""

import queue
import sqlite3
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future
from contextlib import AbstractContextManager, closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from threading import Event
from typing import Any, NamedTuple

from stemline.core.errors import InputError, OutputError
from stemline.core.extras import require_extra
from stemline.io.addresses import is_live, without_login
from stemline.io.files import check_results_folder, require
from stemline.io.locks import take_lock
from stemline.jobs.batch.folders import RECORD_FILE, SUMMARY_FILES, claim_folders, read_records
from stemline.jobs.batch.machine import Crew, this_machine
from stemline.jobs.batch.orders import COMPILING, OWN_FOLDER, TOKEN, Job, Order, Outcome, failure
from stemline.jobs.batch.processes import GRACE_S
from stemline.jobs.batch.summary import summarise, write_summary

MOST_RECORDINGS = 10_000
POLL_S = 0.5


class Watcher(NamedTuple):
    """`tell` takes "note", "warning" or "error", and the message. `advance` is called as each recording ends."""

    tell: Callable[[str, str], None]
    advance: Callable[[], None]
    stop_requests: Callable[[], AbstractContextManager[Event]]


def listed_recordings(names: Sequence[str], out: Path) -> list[Path]:
    """Absolute, and each once. A pattern such as plots/* may have caught the results too."""
    if camera := next(filter(is_live, names), None):
        raise InputError(f"{without_login(camera)} is a live camera, but a batch takes recordings. Record it first.")
    if "" in names:
        raise InputError("A recording's path is empty. Give a folder or a video.")
    if len(names) > MOST_RECORDINGS:
        raise InputError(f"A batch takes up to {MOST_RECORDINGS:,} recordings. Split them among several.")
    home = out.resolve()
    paths = [path for path in dict.fromkeys(map(_absolute, names)) if not _is_result(path, home)]
    if not paths:
        raise InputError(f"{names[0]} is where the results go. Give the recordings, and another --out.")
    return paths


def run_batch(
    recordings: Sequence[Path], out: Path, job: Job, watcher: Watcher, jobs: int | None, scheduler: str | None
) -> tuple[dict[str, Any], bool]:
    """Gives the summary, which it has written too, and whether the user asked to stop."""
    for paths in job.paths().values():
        for path in paths:
            require(path)
    out, token = out.resolve(), uuid.uuid4().hex
    is_ours = (out / OWN_FOLDER).exists() or any(out.glob(f"*/{RECORD_FILE}"))
    check_results_folder(out, SUMMARY_FILES, job.overwrite or is_ours)
    with _held(out, token) as own_folder, _crew(len(recordings), jobs, scheduler, own_folder) as crew:
        records = read_records(out)
        folders = claim_folders(out, recordings, job, records)
        if others := sorted(folder.name for folder in records.keys() - folders.values()):
            some = ", ".join(others[:5]) + f" and {len(others) - 5} more" * (len(others) > 5)
            watcher.tell("note", f"Not listed this time, and so not in the summary: {some}.")
        ours = version("stemline")
        orders = [Order(job, str(path), str(folder), token, ours) for path, folder in folders.items()]
        watcher.tell("note", f"{len(orders)} recording{'s' * (len(orders) > 1)}: {crew.description}.")
        with watcher.stop_requests() as stop:
            try:
                outcomes = list(_reported(_outcomes(orders, crew, watcher, stop), len(orders), watcher))
            finally:
                (own_folder / TOKEN).unlink(missing_ok=True)
            write_summary(out, summary := summarise(job, outcomes))
    return summary, stop.is_set()


def _absolute(name: str) -> Path:
    """A link to a recording keeps its own name."""
    path = Path(name)
    return path.resolve() if path.name in ("", "..") else path.parent.resolve() / path.name


def _is_result(path: Path, out: Path) -> bool:
    return path == out or (path.parent == out and (path.name in SUMMARY_FILES or (path / RECORD_FILE).exists()))


@contextmanager
def _held(out: Path, token: str) -> Iterator[Path]:
    """A new token also stops whatever a batch that was killed left running."""
    (own_folder := out / OWN_FOLDER).mkdir(parents=True, exist_ok=True)
    try:
        lock = take_lock(own_folder / "lock")
    except sqlite3.Error as error:
        why = "Another batch is using it" if error.sqlite_errorcode == sqlite3.SQLITE_BUSY else error
        raise OutputError(f"{out} cannot be written to. {why}. Wait, or choose another --out.") from None
    with closing(lock):
        (own_folder / COMPILING).unlink(missing_ok=True)
        (own_folder / TOKEN).write_text(token)
        yield own_folder


def _crew(recordings: int, jobs: int | None, scheduler: str | None, own_folder: Path) -> AbstractContextManager[Crew]:
    if scheduler is None:
        return this_machine(recordings, jobs)
    require_extra("distributed", "cluster", "--scheduler")
    from stemline.jobs.batch.cluster import cluster_at

    return cluster_at(scheduler, own_folder)


def _outcomes(orders: Sequence[Order], crew: Crew, watcher: Watcher, stop: Event) -> Iterator[tuple[Order, Outcome]]:
    """One for every order, as they end."""
    pending: dict[Future[Outcome], Order] = {}
    ended = queue.SimpleQueue[Future[Outcome]]()
    for order in orders:
        if Path(order.recording).exists():
            pending[future := crew.submit(order)] = order
            future.add_done_callback(ended.put)
        else:
            yield order, failure(f"{order.recording} does not exist. Check the path.")
    own_folder, is_announced, leave_s = orders[0].own_folder, False, None
    while pending:
        last = None
        with suppress(queue.Empty):
            last = ended.get(timeout=POLL_S)
        lost = crew.lost() if last is None or last.cancelled() or last.exception() else None
        if lost or (leave_s and time.monotonic() > leave_s):
            watcher.tell("error", lost or "The workers have not said that they stopped.")
            yield from ((order, Outcome("stopped")) for order in pending.values())
            return
        if last:
            yield pending.pop(last), _result(last)
        if not is_announced and (is_announced := (own_folder / COMPILING).exists()):
            watcher.tell("note", "Compiling for this processor, once for all workers, and only the first time.")
        if leave_s is None and stop.is_set():
            (own_folder / TOKEN).unlink(missing_ok=True)
            leave_s = time.monotonic() + 1.5 * GRACE_S


def _result(future: Future[Outcome]) -> Outcome:
    if future.cancelled():
        return Outcome("stopped")
    error = future.exception()  # such as Dask's, once several workers have died under one recording
    return failure(f"{type(error).__name__}: {error}") if error else future.result()


def _reported(
    outcomes: Iterator[tuple[Order, Outcome]], total: int, watcher: Watcher
) -> Iterator[tuple[Order, Outcome]]:
    for number, (order, outcome) in enumerate(outcomes, 1):
        name = Path(order.folder).name
        for message in (*outcome.notes, *outcome.warnings * (outcome.work != "skipped")):
            watcher.tell("warning", f"{name}: {message}")
        if outcome.status == "failed":
            watcher.tell("error", f"{name}: {outcome.error}")
        elif outcome.status == "done" and outcome.work != "skipped":
            watcher.tell("note", f"{name} is done ({number} of {total}).")
        watcher.advance()
        yield order, outcome
