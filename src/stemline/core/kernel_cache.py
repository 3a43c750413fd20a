"""Where compiled kernels are kept between runs."""

import hashlib
import os
import pickle
import re
import stat
import tempfile
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core.caching import FunctionCache
from numba.core.compiler import CompileResult
from numba.core.runtime import rtsys

PACKAGE = Path(__file__).parents[1]
IMPORT = re.compile(rb"^from stemline\.([\w.]+) import (.*)", re.MULTILINE)


class KernelCache(FunctionCache):
    """One file for each kind of call, with no index that two processes could write at once."""

    def load_overload(self, signature: Any, context: Any) -> Any:
        """Numba's own would first import its whole compiler, and SciPy, though nothing is to be compiled."""
        rtsys.initialize(context)
        try:
            parts = pickle.loads(self._file(signature, context.codegen()).read_bytes())
        except (OSError, EOFError, pickle.UnpicklingError):
            return None
        return CompileResult._rebuild(context, *parts, ())  # callees' modules, which only object mode needs

    def save_overload(self, signature: Any, result: Any) -> None:
        if self._impl.check_cachable(result):
            path = self._file(signature, result.codegen)
            with suppress(OSError), self._cache_file._open_for_write(str(path)) as file:  # it then compiles again
                file.write(self._cache_file._dump(result._reduce()[:-1]))

    def _file(self, signature: Any, codegen: Any) -> Path:
        key = f"{numba.__version__} {self._index_key(signature, codegen)}"
        return Path(self.cache_path, f"{self._impl.filename_base}.{_digest(key.encode())}.nbc")


def cached(jit: Callable[..., Any], function: Callable[..., Any]) -> Any:
    """Numba names a kernel's files after it, and would not notice a change in a callee or constant of another file."""
    name = function.__qualname__
    function.__qualname__ += f"_{_sources_digest(function.__code__.co_filename)}"
    try:
        return _somewhere_writable(jit, function)
    finally:
        function.__qualname__ = name


@cache
def _sources_digest(path: str) -> str:
    """Of a module, and of those of ours that it imports."""
    source = Path(path).read_bytes()
    imported = (_module_files(package, names) for package, names in IMPORT.findall(source))
    return _digest(source + "".join(_sources_digest(file) for files in imported for file in files).encode())


def _module_files(package: bytes, names: bytes) -> list[str]:
    """For `from stemline.package import names`, where either may name the module."""
    folder = PACKAGE / package.decode().replace(".", "/")
    modules = [folder / name for name in re.findall(r"\w+", names.decode())] if folder.is_dir() else [folder]
    return list(filter(os.path.isfile, (f"{module}.py" for module in modules)))


def _digest(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()[:12]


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
