"""Where compiled kernels are kept between runs."""

import os
import stat
import tempfile
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba


def cached(jit: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Numba names a kernel's files after it, and checks only the kernel's own source file, not those of its callees.

    pip leaves those files behind, so each installed release needs names of its own.
    """
    name = function.__qualname__
    function.__qualname__ += _release()
    try:
        return _somewhere_writable(jit, function)
    finally:
        function.__qualname__ = name


@cache
def _release() -> str:
    """A checksum of the installed sources, from the installer's record of them. A checkout has none."""
    records = sorted(Path(__file__).parents[2].glob("stemline-*.dist-info/RECORD"))
    lines = (line for record in records for line in record.read_bytes().splitlines())
    sources = sorted(line for line in lines if line.startswith(b"stemline/") and b".py," in line)
    return f"_{zlib.crc32(b''.join(sources)):08x}" if sources else ""


def _somewhere_writable(jit: Callable[..., Any], function: Callable[..., Any]) -> Any:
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
