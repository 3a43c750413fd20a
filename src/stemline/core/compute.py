"""How hot loops are compiled and shared among cores."""

import os
from collections.abc import Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from functools import cache, partial
from typing import Any, TypeVar, cast

import numba
import numpy as np

from stemline.core.compiler import Kernel
from stemline.core.kernel_cache import cached

Function = TypeVar("Function", bound=Callable[..., Any])
Item = TypeVar("Item")

# Everything in fast-math but the promise of no NaN or infinity: NaN marks what is unknown.
_OPTIONS: dict[str, Any] = {
    "nogil": True,
    "fastmath": {"reassoc", "contract", "arcp", "nsz", "afn"},
    "error_model": "numpy",
}


def kernel(function: Function) -> Function:
    """Compile on first use, keep the result on disk, and run without the interpreter's lock."""
    return cast(Function, cached(partial(Kernel, **_OPTIONS), function))


def inlined(function: Function) -> Function:
    """A kernel for use inside other kernels' innermost loops."""
    return cast(Function, Kernel(function, forceinline=True, **_OPTIONS))


def core_count() -> int:
    """The cores that this process may use, or NUMBA_NUM_THREADS where it is set."""
    return int(numba.config.NUMBA_NUM_THREADS)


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


@kernel
def solve_symmetric(matrix: np.ndarray, vector: np.ndarray) -> bool:
    """Overwrite `vector` with matrix^-1 vector, and `matrix` with scratch. False if it is not positive definite.

    For the tiny systems inside kernels, where `np.linalg.solve` costs more than the sums and compiles for seconds.
    """
    size = len(vector)
    for i in range(size):
        if not matrix[i, i] > 1e-12:
            return False
        for j in range(i + 1, size):
            factor = matrix[j, i] / matrix[i, i]
            for k in range(i, size):
                matrix[j, k] -= factor * matrix[i, k]
            vector[j] -= factor * vector[i]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            vector[i] -= matrix[i, j] * vector[j]
        vector[i] /= matrix[i, i]
    return True


@kernel
def quantile(values: np.ndarray, share: float) -> float:
    """The element that `share` of the others lie below, by quickselect. Reorders `values`."""
    rank = int(share * (len(values) - 1) + 0.5)
    low, high = 0, len(values) - 1
    while low < high:
        pivot = values[rank]
        i, j = low, high
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i += 1
                j -= 1
        if j < rank:
            low = i
        if rank < i:
            high = j
    return float(values[rank])
