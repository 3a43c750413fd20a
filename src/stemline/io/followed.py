"""Followed objects as JSON Lines or CSV: a row for each frame and object."""

import re
from pathlib import Path
from typing import NamedTuple

import numpy as np
from pydantic_core import from_json

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.state import State
from stemline.io.files import MALFORMED, numbered_lines, read_start
from stemline.io.tables import read_table

COLUMNS = ("frame", "time_s", "id", "x", "y", "width", "height", "confidence", "state")
FORMATS = {".csv": "csv", ".jsonl": "jsonl", ".ndjson": "jsonl"}
HEADERS = {"csv": ",".join(COLUMNS) + "\n", "jsonl": ""}
_CELLS = ("%d", "%.4f", "%d", "%.2f", "%.2f", "%.2f", "%.2f", "%.3f")
_ROWS = {
    "csv": ",".join([*_CELLS, "%s"]) + "\n",
    "jsonl": "{" + ", ".join(map('"{}": {}'.format, COLUMNS, [*_CELLS, '"%s"'])) + "}\n",
}
_SCORED = ("frame", "id", "x", "y", "width", "height")


class Trail(NamedTuple):
    """One object in consecutive frames."""

    start: int
    boxes: np.ndarray
    states: np.ndarray | None


def format_row(kind: str, frame: int, time_s: float, object_id: int, box: Box, confidence: float, state: State) -> str:
    return _ROWS[kind] % (frame, time_s, object_id, *box, confidence, state)


def holds_followed(path: Path) -> bool:
    """By the names in its first line."""
    return path.is_file() and {*_SCORED, "state"} <= {*re.findall(r"\w+", read_start(path).lower().partition("\n")[0])}


def read_trails(path: Path) -> list[Trail]:
    """In the order of their ids."""
    numbers, states = _read_json_lines(path) if read_start(path).startswith("{") else _read_csv(path)
    if not len(numbers):
        raise InputError(f"{path} has no rows. Run `stemline follow` again.")
    if unknown := set(states) - set(State):
        raise InputError(f"{path}: {min(unknown)[:40]!r} is no state. Give {', '.join(State)}.")
    if not np.all(np.abs(numbers[:, :2]) < 2**31) or np.any(numbers[:, :2] % 1):
        raise InputError(f"{path}: every row needs a whole number as its frame and as its id.")
    order = np.lexsort(numbers[:, :2].T)
    trails, named = [], np.array(states)
    for rows in np.split(order, np.flatnonzero(np.diff(numbers[order, 1])) + 1):
        frames, object_id = numbers[rows, 0].astype(int), numbers[rows[0], 1]
        if (breaks := np.diff(frames) != 1).any():
            raise InputError(
                f"{path}: id {object_id:.0f} has a gap or a repeat after frame {frames[breaks.argmax()]}. "
                "Give one row for each frame and id, as `stemline follow` does."
            )
        trails.append(Trail(int(frames[0]), numbers[rows, 2:], named[rows]))
    return trails


def _read_json_lines(path: Path) -> tuple[np.ndarray, list[str]]:
    numbers, states = [], []
    for number, line in numbered_lines(path):
        try:
            row = from_json(line)
            numbers.append([float(row[name]) for name in _SCORED])
            states.append(str(row["state"]))
        except MALFORMED:
            raise InputError(f"{path}, line {number} is no whole row of `stemline follow`. Run that again.") from None
    return np.array(numbers), states


def _read_csv(path: Path) -> tuple[np.ndarray, list[str]]:
    wanted = f"the columns {', '.join(COLUMNS)}. Name them so."
    table = read_table(path, lambda header: {*_SCORED, "state"} <= {*map(str.lower, header)}, wanted)
    place = [name.lower() for name in table.header].index
    numbers = np.column_stack([table.numbers(place(name)) for name in _SCORED])
    return numbers, [state.lower() for state in table.texts(place("state"))]
