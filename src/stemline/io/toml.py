"""TOML as people type it."""

import json
import os
import re
import tomllib
import unicodedata
from pathlib import Path
from typing import Any

from stemline.core.errors import InputError
from stemline.io.files import composed, read_text

LARGEST_FILE_MB = 10
BACKSLASHES = "In double quotes a backslash is an escape. Write a path with / in its place, or in single quotes."


def read_toml(path: Path, example: str) -> dict[str, Any]:
    """`example` is a line or two of the kind that is expected."""
    text = read_text(path, LARGEST_FILE_MB)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        place = re.search(r"at line (\d+)", str(error))
        line = text.split("\n")[int(place[1]) - 1 if place else -1].strip()
        mend = BACKSLASHES if "\\" in line else f"Write each name once, in lines such as {example}."
        shown = re.sub(r"://.*", "://...", line)[:80]  # a URL may hold a password
        raise InputError(f"{path} is no valid TOML: {str(error)[:120]}{f': {shown}' * bool(line)}. {mend}") from None


def file_named(text: str, source: Path) -> Path:
    """A path that the file `source` gives, on any system, from its own folder."""
    if re.search(r"[\x00-\x1f]", text):  # "runs\new" is valid TOML, with a line break in it
        raise InputError(f"{source}: the path {text[:80]!r} holds a control character. {BACKSLASHES}")
    spellings = [Path(one.replace("\\", "/")) for one in (text, composed(text), unicodedata.normalize("NFD", text))]
    paths = [path.expanduser() if path.parts[:1] == ("~",) else source.parent / path for path in spellings]
    return next(filter(os.path.exists, paths), paths[0])


def as_toml(value: Any) -> str:
    """Text, a number, a truth value, or a list of them."""
    if isinstance(value, list):
        return f"[{', '.join(map(as_toml, value))}]"
    if isinstance(value, float):
        return repr(value)
    text = json.dumps(value, ensure_ascii=False).replace("\x7f", "\\u007f")
    return text.encode(errors="replace").decode()  # a file's name need not be Unicode
