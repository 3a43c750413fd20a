"""A pytest plugin that lets several workers fill one cache of kernels.

Numba numbers a kernel's files by what its index holds, with no lock, so two signatures saved at once could share one.
"""

import fcntl
from functools import wraps
from pathlib import Path

from numba.core.caching import IndexDataCacheFile


def in_turn(method):
    @wraps(method)
    def locked(*arguments):
        with Path(__file__).open("rb") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return method(*arguments)

    return locked


IndexDataCacheFile.save, IndexDataCacheFile.load = in_turn(IndexDataCacheFile.save), in_turn(IndexDataCacheFile.load)
