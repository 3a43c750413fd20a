"""Rows of numbers without a header."""

import re
from pathlib import Path

import numpy as np

from stemline.core.errors import InputError
from stemline.io.files import read_text

COMMENT = re.compile(r"^[^\S\n]*#.*", re.MULTILINE)
LARGEST = 2.0**63  # a time in nanoseconds is less


def read_numbers(path: Path, gaps: bool = False) -> np.ndarray:
    """Parted by commas, semicolons, tabs or spaces; beside semicolons a comma marks decimals. `gaps` allows NaN."""
    text = read_text(path)
    text = COMMENT.sub("", text) if "#" in text else text
    text = text.replace(",", "." if ";" in text else " ").replace(";", " ").replace('"', " ")
    if not text or text.isspace():
        return np.zeros((0, 0))
    lines = text.splitlines()
    if (rows := _parse(lines, gaps)) is not None:
        return rows
    # The first faulty line, by bisection.
    first = next(line for line in lines if line.strip())
    low, high = 0, len(lines)
    while high - low > 1:
        middle = (low + high) // 2
        low, high = (low, middle) if _parse([*lines[low:middle], first], gaps) is None else (middle, high)
    number = lines.index(first) + 1 if _parse([first], gaps) is None else high
    raise InputError(f"{path}, line {number}: every line must hold only numbers, and as many as the first.")


def _parse(lines: list[str], gaps: bool) -> np.ndarray | None:
    try:
        rows = np.loadtxt(lines, comments=None, ndmin=2)
    except ValueError:
        return None
    return rows if ((np.abs(rows) < LARGEST) | (gaps & np.isnan(rows))).all() else None
