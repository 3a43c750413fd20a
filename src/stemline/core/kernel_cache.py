"""Where compiled kernels are kept between runs."""

import os
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import numba


def cached(jit: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Numba tries NUMBA_CACHE_DIR, the package and the user's cache folder, and raises if it can write to none."""
    with suppress(RuntimeError):
        return jit(function, cache=True)
    before = numba.config.CACHE_DIR
    try:
        numba.config.CACHE_DIR = str(_private_folder())
        return jit(function, cache=True)
    except (OSError, RuntimeError):
        return jit(function)
    finally:
        numba.config.CACHE_DIR = before


def _private_folder() -> Path:
    """What it holds is run, so nobody else may have made it or be able to write to it."""
    if not hasattr(os, "geteuid"):
        raise OSError("A folder's owner cannot be checked here.")
    folder = Path(tempfile.gettempdir()) / f"stemline-kernels-{os.geteuid()}"
    folder.mkdir(mode=0o700, exist_ok=True)
    own, parent = folder.lstat(), folder.parent.stat()
    can_be_swapped = parent.st_mode & 0o022 and not parent.st_mode & stat.S_ISVTX
    if not stat.S_ISDIR(own.st_mode) or own.st_uid != os.geteuid() or own.st_mode & 0o077 or can_be_swapped:
        raise PermissionError(f"{folder} is not private.")
    return folder
