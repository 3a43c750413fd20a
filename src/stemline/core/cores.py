"""How work is shared among cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache
from typing import TypeVar

Item = TypeVar("Item")


def allowed_cores() -> list[int]:
    """Those that this process may run on. Empty where the system does not say."""
    return sorted(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else []


@cache
def core_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS where it is set."""
    given = os.environ.get("NUMBA_NUM_THREADS", "").strip()
    return (int(given) if given.isdecimal() else 0) or len(allowed_cores()) or os.cpu_count() or 1


@cache
def workers() -> ThreadPoolExecutor:
    """The threads beside the caller's. Tasks given to them must not wait for one another."""
    return ThreadPoolExecutor(max(core_count() - 1, 1), thread_name_prefix="stemline")


if hasattr(os, "register_at_fork"):  # a forked child inherits the pool but none of its threads
    os.register_at_fork(after_in_child=workers.cache_clear)


def share(work: Callable[[Item], object], items: Iterable[Item]) -> None:
    """Do `work` on every item, here and on whichever workers are free."""
    pending = list(items)[::-1]

    def drain() -> None:
        while True:
            try:
                item = pending.pop()
            except IndexError:
                return
            work(item)

    helpers = [workers().submit(drain) for _ in range(min(core_count(), len(pending)) - 1)]
    drain()
    for helper in helpers:
        if not helper.cancel():
            helper.result()
