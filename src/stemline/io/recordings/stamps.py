"""The times of a folder's images: from a list beside them, or from their names."""

import math
import re
from collections.abc import Sequence
from contextlib import suppress
from datetime import UTC, datetime
from pathlib import Path

import numpy as np

from stemline.core.errors import InputError
from stemline.io.files import numbered_lines

LONGEST_STEP_S = 10.0
SHORTEST_STEP_S = 0.002  # names closer than this are counted, not timed
UNIX_STAMP = re.compile(r"(?<![\d.])([12]\d{9})(?:\.(\d{1,9})|_?(\d{3}|\d{6}|\d{9}))(?!\d)")
DATE_STAMP = re.compile(r"(?<!\d)(20\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d\d)\D?(\d{3}|\d{6}|\d{9})(?!\d)")


def named_times(files: Sequence[Path]) -> list[float] | None:
    """None unless every name holds a time of its own, a frame's step from the next."""
    for read in (_date_s, _unix_s, _plain_s):
        times_s = []
        for file in files:
            if (time_s := read(file.stem)) is None:
                break
            times_s.append(time_s)
        else:
            steps_s = np.diff(sorted(times_s))
            if len(steps_s) and steps_s.min() > 0 and SHORTEST_STEP_S < np.median(steps_s) <= LONGEST_STEP_S:
                return times_s
    return None


def _unix_s(name: str) -> float | None:
    stamp = UNIX_STAMP.search(name)
    return float(f"{stamp[1]}.{stamp[2] or stamp[3]}") if stamp else None


def _date_s(name: str) -> float | None:
    if stamp := DATE_STAMP.search(name):
        year, month, day, hour, minute, second = map(int, stamp.groups()[:6])
        with suppress(ValueError):
            return datetime(year, month, day, hour, minute, second, tzinfo=UTC).timestamp() + float(f".{stamp[7]}")
    return None


def _plain_s(name: str) -> float | None:
    return float(name) if re.fullmatch(r"\d{1,9}\.\d+", name) else None


def read_listing(path: Path, steps_a_second: int) -> list[tuple[float, str]]:
    """Lines of a stamp and a file's name, in order of time. The first may be a heading."""
    rows = {}
    for number, line in numbered_lines(path):
        cells = re.fullmatch(
            r'"?(\d{1,20}(?:\.\d{1,20})?(?:[eE]\+?\d\d?)?)"?[\s,;]+"?([^"\0]*[^"\0\s,;])["\s,;]*', line[:1000]
        )
        if cells:
            rows[float(cells[1]) / steps_a_second] = cells[2].replace("\\", "/")
        elif line.strip(",; ") and (number > 1 or re.search(r"\d{3}", line)):
            raise InputError(f"{path}, line {number}: {line[:60]!r} is not a time and a file's name. Mend the line.")
    if not rows:
        raise InputError(f"{path} lists no images. Restore it.")
    _check_steps(path, sorted(rows), "seconds" if steps_a_second == 1 else "nanoseconds", SHORTEST_STEP_S / 100)
    return sorted(rows.items())


def read_times(path: Path) -> list[float]:
    """One a line: seconds, kept as they are, or dates as KITTI writes them, counted from the first."""
    times: list[float] = []
    start = None
    for number, line in numbered_lines(path):
        try:
            if ":" in line:
                moment = datetime.fromisoformat(line).replace(tzinfo=None)
                start = start or moment
                time_s = (moment - start).total_seconds()
            else:
                time_s = float(line)
        except ValueError:
            time_s = math.nan
        if not math.isfinite(time_s):
            raise InputError(f"{path}, line {number}: {line[:40]!r} is not a time. Give one a line, in seconds.")
        if times and time_s < times[-1]:
            raise InputError(f"{path}, line {number}: time runs backward. Put the times in the frames' order.")
        times.append(time_s)
    _check_steps(path, times, "seconds")
    return times


def _check_steps(path: Path, times_s: Sequence[float], unit: str, shortest_s: float = 0) -> None:
    if len(times_s) > 1 and not shortest_s <= (step_s := np.median(np.diff(times_s))) <= LONGEST_STEP_S:
        raise InputError(f"{path}: the frames would be {step_s:g} s apart. Give the times in {unit}.")
