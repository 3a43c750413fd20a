"""How hot loops are compiled, and the sums that many of them share."""

from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

import numpy as np

from stemline.core.compiler import Kernel
from stemline.core.kernel_cache import cached

Function = TypeVar("Function", bound=Callable[..., Any])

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


@kernel
def solve_symmetric(matrix: np.ndarray, vector: np.ndarray) -> bool:
    """Overwrite `vector` with matrix^-1 vector, and `matrix` with scratch. False if it is not positive definite.

    For tiny or mostly empty systems. `np.linalg.solve` compiles for seconds, and its sums depend on the thread count.
    """
    size = len(vector)
    for i in range(size):
        if not matrix[i, i] > 1e-12:
            return False
        for j in range(i + 1, size):
            factor = matrix[j, i] / matrix[i, i]
            for k in range(i, size if factor else i):
                matrix[j, k] -= factor * matrix[i, k]
            vector[j] -= factor * vector[i]
    for i in range(size - 1, -1, -1):
        for j in range(i + 1, size):
            vector[i] -= matrix[i, j] * vector[j]
        vector[i] /= matrix[i, i]
    return True


@kernel
def quantile(values: np.ndarray, below: float) -> float:
    """The element that the share `below` of the others lie below, by quickselect. Reorders `values`."""
    rank = int(below * (len(values) - 1) + 0.5)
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
