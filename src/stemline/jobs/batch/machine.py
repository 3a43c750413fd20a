"""Runs a batch's orders on this machine, within its cores and memory."""

import math
import queue
from collections.abc import Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Protocol

import psutil

from stemline.core.cores import allowed_cores, core_count
from stemline.jobs.batch.orders import Order, Outcome
from stemline.jobs.batch.processes import Worker

WORKER_BYTES = 2**30
CGROUP = Path("/sys/fs/cgroup")


class Crew(Protocol):
    """Whoever carries out the orders."""

    description: str

    def submit(self, order: Order) -> Future[Outcome]: ...

    def lost(self) -> str | None:
        """Why no order will be carried out any more, if that is so."""


class _Machine:
    def __init__(self, workers: list[Worker], pool: ThreadPoolExecutor, threads: int) -> None:
        self.description = f"{len(workers)} at a time, on {threads} core{'s' * (threads > 1)} each"
        self._pool, self._idle = pool, queue.SimpleQueue[Worker]()
        for worker in workers:
            self._idle.put(worker)

    def submit(self, order: Order) -> Future[Outcome]:
        return self._pool.submit(self._carry_out, order)

    def lost(self) -> None:
        return None

    def _carry_out(self, order: Order) -> Outcome:
        worker = self._idle.get()
        try:
            return worker.carry_out(order, order.stands)
        finally:
            self._idle.put(worker)


@contextmanager
def this_machine(recordings: int, jobs: int | None) -> Iterator[Crew]:
    cores = usable_cores()
    jobs = min(jobs or max(min(cores, int(usable_bytes() // WORKER_BYTES)), 1), recordings)
    # FFmpeg sizes its scaler and encoder by the cores that it may run on, so each worker gets its own.
    allowed = allowed_cores()
    threads, is_even = max(cores // jobs, 1), len(allowed) >= jobs
    with ExitStack() as stack:
        workers = [stack.enter_context(closing(Worker(threads, allowed[one::jobs] * is_even))) for one in range(jobs)]
        yield _Machine(workers, stack.enter_context(ThreadPoolExecutor(jobs)), threads)


def usable_cores() -> int:
    """A container's quota counts too."""
    quota = _numbers("cpu.max") or _numbers("cpu/cpu.cfs_quota_us") + _numbers("cpu/cpu.cfs_period_us")
    return min(core_count(), math.ceil(quota[0] / quota[1])) if len(quota) == 2 and quota[0] > 0 else core_count()


def usable_bytes() -> int:
    return min([psutil.virtual_memory().available, *_numbers("memory.max"), *_numbers("memory/memory.limit_in_bytes")])


def _numbers(name: str) -> list[int]:
    """Empty where there is no such limit."""
    with suppress(OSError, ValueError):
        return [*map(int, (CGROUP / name).read_text().split())]
    return []
