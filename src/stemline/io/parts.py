"""The part file: a line that names the format, a line of JSON, the arrays' bytes, and the SHA-256 of all that.

Nothing is compressed, so a part never takes more memory than its file, and its bytes hang on no library.
"""

import hashlib
import json
import math
import re
from os import PathLike
from pathlib import Path
from typing import Annotated, Any, Literal

import numpy as np
from pydantic import BaseModel, Field

from stemline.core.errors import InputError, OutputError
from stemline.io.files import require_file, result_file
from stemline.line.part import Part

FORMAT_VERSION = 1
FIRST_LINE = re.compile(rb"stemline part (\d{1,9})\s")
LARGEST_FILE_MB = 1000
LONGEST_JSON = 2**20
DIGEST_BYTES = 32

Record = tuple[dict[str, Any], dict[str, np.ndarray]]


class _Layout(BaseModel):
    dtype: Literal["|b1", "|u1", "|i1", "<u2", "<i2", "<i4", "<i8", "<f2", "<f4", "<f8", "<c8", "<c16"]
    shape: list[Annotated[int, Field(ge=0, lt=2**31)]] = Field(max_length=8)


class _Contents(BaseModel):
    part: dict[str, Any]
    arrays: dict[str, _Layout]


def save_part(part: Part, path: str | PathLike[str], overwrite: bool = True) -> None:
    """The file appears whole or not at all."""
    content = _pack(*part.as_record())
    if len(content) > LARGEST_FILE_MB * 2**20:
        raise OutputError(f"The part takes over {LARGEST_FILE_MB} MB. Teach it from smaller pictures.")
    with result_file(Path(path), overwrite) as scratch:
        scratch.write_bytes(content)


def load_part(path: str | PathLike[str]) -> Part:
    path = Path(path)
    version = part_version(require_file(path, LARGEST_FILE_MB))
    if version is None:
        raise InputError(f"{path} is not a part file. Make one with `stemline teach`, and name the parts first.")
    if version > FORMAT_VERSION:
        raise InputError(f"{path} was written by a newer stemline (part format {version}). Upgrade to read it.")
    try:
        record = _unpack(path.read_bytes())
    except ValueError:
        raise InputError(f"{path} is damaged or cut short. Copy it again, or teach the part again.") from None
    try:
        return Part.from_record(*record)
    except InputError as error:
        raise InputError(f"{path}: {error}") from None


def part_version(path: Path) -> int | None:
    """None for whatever is no part file."""
    if not path.is_file():  # a pipe or a device might never end
        return None
    with path.open("rb") as file:
        first = FIRST_LINE.match(file.read(32))
    return int(first[1]) if first else None


def _pack(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> bytes:
    stored = {name: arrays[name].astype(arrays[name].dtype.newbyteorder("<"), copy=False) for name in sorted(arrays)}
    layouts = {name: {"dtype": array.dtype.str, "shape": array.shape} for name, array in stored.items()}
    lines = f"stemline part {FORMAT_VERSION}\n{json.dumps({'part': header, 'arrays': layouts}, sort_keys=True)}\n"
    body = b"".join([lines.encode(), *(array.tobytes() for array in stored.values())])
    return body + hashlib.sha256(body).digest()


def _unpack(content: bytes) -> Record:
    body = memoryview(content)[:-DIGEST_BYTES]
    if hashlib.sha256(body).digest() != content[-DIGEST_BYTES:]:
        raise ValueError("the checksum differs")
    first, second, _ = content[:LONGEST_JSON].split(b"\n", 2)
    contents, start, arrays = _Contents.model_validate_json(second), len(first) + len(second) + 2, {}
    for name, layout in contents.arrays.items():
        end = start + math.prod(layout.shape) * np.dtype(layout.dtype).itemsize
        arrays[name] = np.frombuffer(body[start:end], layout.dtype).reshape(layout.shape).copy()
        start = end
    if start != len(body):
        raise ValueError("the arrays do not fill the file")
    return contents.part, arrays
