"""Reading text, and writing a folder of results all or nothing."""

import hashlib
import json
import os
import shutil
import tempfile
import unicodedata
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any, TypeVar

from pydantic_core import from_json

from stemline.core.errors import InputError, OutputError

Parsed = TypeVar("Parsed")

# What picking apart a parsed document raises, where it is not shaped as expected or a number is out of range.
MALFORMED = (ArithmeticError, AttributeError, LookupError, RecursionError, TypeError, ValueError)


def composed(text: str) -> str:
    """With each accent joined to its letter. macOS writes them apart, which looks the same but compares unequal."""
    return unicodedata.normalize("NFC", text)


def folded(name: str) -> str:
    """To compare names as Windows and macOS do."""
    return composed(name).lower()


def require(path: Path) -> Path:
    if not os.path.exists(path):  # noqa: PTH110, as Path.exists raises for a name that is too long
        raise InputError(f"{path} does not exist. Check the path.")
    return path


def require_file(path: Path, limit_mb: int) -> Path:
    if require(path).is_dir():
        raise InputError(f"{path} is a folder. Name a file in it.")
    if (path.is_char_device() and path != Path(os.devnull)) or path.is_block_device():
        raise InputError(f"{path} is a device. Name a file.")
    if path.stat().st_size > limit_mb * 2**20:
        raise InputError(f"{path} is over {limit_mb} MB, too large for this kind of file. Is it the right one?")
    return path


def read_text(path: Path, limit_mb: int = 1000) -> str:
    try:
        return require_file(path, limit_mb).read_text(encoding="utf-8-sig")
    except UnicodeDecodeError:
        raise InputError(
            f"{path} is not UTF-8 text. Check that it is the right file, and save it as UTF-8 (a table: as CSV UTF-8)."
        ) from None


def read_start(path: Path) -> str:
    """Enough of a file to tell its kind, whatever its encoding."""
    with path.open("rb") as file:
        return file.read(4096).replace(b"\0", b"").decode("ascii", "ignore").lstrip()


def read_json(path: Path) -> Any:
    text = read_text(path)
    try:
        return from_json(text)
    except ValueError as error:
        raise InputError(f"{path} is no valid JSON: {error}. Export it again.") from None


def write_versioned(path: Path, version: int, content: dict[str, Any], indent: int | None = 2) -> None:
    """A file's name may hold bytes that are no UTF-8, which would make the JSON unreadable. They become `?`."""
    text = json.dumps({"format_version": version, **content}, indent=indent, ensure_ascii=False)
    path.write_text(text + "\n", encoding="utf-8", errors="replace")


def read_versioned(path: Path, newest: int, parse: Callable[[Any], Parsed]) -> Parsed:
    """A JSON file that stemline wrote. `parse` may trip over whatever is missing from it."""
    content = read_json(path)
    try:
        if content["format_version"] <= newest:
            return parse(content)
    except MALFORMED:
        raise InputError(f"{path} is damaged, or is not stemline's. Restore it, or move it away.") from None
    raise InputError(f"{path} was written by a newer stemline. Upgrade to read it.")


def digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def digest_of_value(value: Any) -> str:
    """Of plain lists, numbers and text."""
    return hashlib.sha256(ascii(value).encode()).hexdigest()


def numbered_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are neither empty nor # comments."""
    lines = enumerate(map(str.strip, read_text(path).splitlines()), 1)
    return [(number, line) for number, line in lines if line and not line.startswith("#")]


def check_result_file(path: Path, overwrite: bool) -> None:
    if path.exists() and not path.is_file():
        raise OutputError(f"{path} is a folder or a device, but the result is a file. Choose another name.")
    if path.exists() and not overwrite:
        raise OutputError(f"{path} exists already. Choose another name, or add --overwrite.")


@contextmanager
def result_file(path: Path, overwrite: bool) -> Iterator[Path]:
    """A scratch file to write, which takes the place of `path` if all goes well."""
    check_result_file(path, overwrite)
    path = path.resolve()
    with results_folder(path.parent, [path.name], overwrite=True) as folder:
        yield folder / path.name


def check_results_folder(out: Path, names: Sequence[str], overwrite: bool) -> None:
    if out.exists() and not out.is_dir():
        raise OutputError(f"{out} is a file, but the results need a folder. Choose another --out.")
    if not overwrite and (present := [name for name in names if (out / name).exists()]):
        raise OutputError(f"{out} already holds results ({present[0]}). Choose another --out, or add --overwrite.")


@contextmanager
def results_folder(out: Path, names: Sequence[str], overwrite: bool) -> Iterator[Path]:
    """A scratch folder to write into. If all goes well, what it holds replaces `names` in `out`, in their order."""
    check_results_folder(out, names, overwrite)
    created = not out.exists()
    out.mkdir(parents=True, exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(prefix=".unfinished-", dir=out) as folder:
            scratch = Path(folder)
            yield scratch
            for name in names:
                if (out / name).is_dir():
                    shutil.rmtree(out / name)
                if (scratch / name).exists():
                    (out / name).parent.mkdir(parents=True, exist_ok=True)
                    (scratch / name).replace(out / name)
                else:
                    (out / name).unlink(missing_ok=True)
    finally:
        if created:
            with suppress(OSError):  # it goes only if it is empty
                out.rmdir()
