"""Runs a batch's orders on the workers of a Dask scheduler, which share a disk with this machine."""

import logging
import os
import queue
import socket
import threading
import time
from collections.abc import Iterator
from concurrent.futures import Future
from contextlib import closing, contextmanager, suppress
from importlib.metadata import version
from pathlib import Path
from warnings import catch_warnings

from distributed import Client, get_worker

from stemline.core.errors import InputError
from stemline.jobs.batch.orders import TOKEN, Order, Outcome, failure
from stemline.jobs.batch.processes import Worker

ANSWER_S = 5.0
DESERTED_S = 30.0  # time for a worker that died to be started again
SHARE = "Mount the disk at the same path on every machine."


class _Cluster:
    def __init__(self, client: Client, address: str) -> None:
        self._client, self._address, self._staffed_s = client, address, time.monotonic()
        self._executor = client.get_executor(pure=False)
        self.description = f"{sum(client.nthreads().values())} at a time, on Dask's workers"

    def submit(self, order: Order) -> Future[Outcome]:
        return self._executor.submit(carry_out, order)

    def lost(self) -> str | None:
        try:
            if self._client.status != "running":
                raise OSError
            if self._client.nthreads(callback_timeout=DESERTED_S):
                self._staffed_s = time.monotonic()
        except Exception:  # a closing client raises whatever its parts do
            return f"The scheduler {self._address} no longer answers."
        if time.monotonic() - self._staffed_s > DESERTED_S:
            return f"The scheduler {self._address} has had no workers for {DESERTED_S:.0f} s."
        return None


def carry_out(order: Order) -> Outcome:
    """On a Dask worker. Each of its threads stands for one core."""
    dask_worker, host = get_worker(), socket.gethostname()
    task = dask_worker.state.tasks[dask_worker.get_current_task()]
    if (own := version("stemline")) != order.version:
        return failure(_other_version(f"The worker on {host}", own, order.version))
    paths = [order.own_folder, Path(order.recording), *(path for some in order.job.paths().values() for path in some)]
    if unseen := [path for path in paths if not path.exists()]:
        return failure(f"The worker on {host} cannot see {unseen[0]}. {SHARE}")
    with closing(Worker(threads=1)) as worker:  # the task is cancelled if the batch itself is killed
        return worker.carry_out(order, lambda: order.stands() and task.state != "cancelled")


@contextmanager
def cluster_at(address: str, own_folder: Path) -> Iterator[_Cluster]:
    for name in ("distributed", "distributed.client"):  # they would repeat our messages, with tracebacks
        logging.getLogger(name).setLevel(logging.CRITICAL + 1)
    with _connect(address) as client:
        try:
            client.wait_for_workers(1, timeout=ANSWER_S)
        except TimeoutError:
            raise InputError(f"The scheduler {address} has no workers. Start some: dask worker {address}") from None
        _check(client, own_folder)
        yield _Cluster(client, address)


def _connect(address: str) -> Client:
    """On a thread that can be left behind: Dask's timeout does not cover a port that accepts and then says nothing."""
    answer = queue.SimpleQueue[Client | Exception]()

    def connect() -> None:
        try:
            answer.put(Client(address, timeout=ANSWER_S, set_as_default=False, name="stemline"))
        except Exception as error:  # whatever else listens there can answer anything
            answer.put(error)

    found: Client | Exception = TimeoutError()
    with catch_warnings(action="ignore"), suppress(queue.Empty):  # of libraries' versions; our own is checked
        threading.Thread(target=connect, daemon=True).start()
        found = answer.get(timeout=ANSWER_S + 1)
    if isinstance(found, Client):
        return found
    cause = "" if isinstance(found, OSError | MemoryError) else f" ({str(found)[:200]})"
    raise InputError(
        f"No Dask scheduler answers at {address}{cause}. Give the address that `dask scheduler` prints, such as "
        "tcp://HOST:8786."
    )


def _check(client: Client, own_folder: Path) -> None:
    """With the standard library's functions alone, which a machine without stemline has too."""
    versions = {f"The worker {at}": one for at, one in client.run(version, "stemline", on_error="return").items()}
    try:
        versions["The scheduler"] = client.run_on_scheduler(version, "stemline")
    except ImportError as error:
        versions["The scheduler"] = error
    for who, theirs in versions.items():
        if isinstance(theirs, str | ImportError) and theirs != version("stemline"):  # any other has just died
            raise InputError(_other_version(who, theirs, version("stemline")))
    for at, is_seen in client.run(os.path.exists, str(own_folder / TOKEN), on_error="return").items():
        if is_seen is False:
            raise InputError(f"The worker {at} cannot see {own_folder.parent}. {SHARE}")


def _other_version(who: str, theirs: object, ours: str) -> str:
    has = f"stemline {theirs}" if isinstance(theirs, str) else "no stemline"
    return f"{who} has {has}, but the batch was started with {ours}. Install that release on every machine."
