"""The part of a recording that `start` and `end` name."""

import re
from collections.abc import Iterator
from numbers import Integral
from typing import Protocol

from stemline.core.errors import InputError

Mark = int | str | None
SLACK_S = 1e-4  # stamps are rounded


class Timed(Protocol):
    def times_s(self) -> Iterator[float]: ...


def parse_mark(mark: Mark, option: str) -> int | float | None:
    """An int is a frame's number, and a float is seconds from the first frame."""
    if mark is None:
        return None
    text = str(int(mark) if isinstance(mark, Integral) else mark).strip().lower()
    if re.fullmatch(r"[0-9]{1,12}", text):
        return int(text)
    number = r"(\d{1,9}(?:[.,]\d+)?|\.\d+)"
    if found := re.fullmatch(rf"{number}\s*(s|sec|min)", text):
        return float(found[1].replace(",", ".")) * (60 if found[2] == "min" else 1)
    if found := re.fullmatch(r"(?:(\d{1,4}):(?=[0-5]?\d:))?(\d{1,6}):([0-5]\d(?:[.,]\d+)?)", text):
        return 3600 * int(found[1] or 0) + 60 * int(found[2]) + float(found[3].replace(",", "."))
    seconds = text if re.fullmatch(number, text) else "12.5"
    raise InputError(
        f"{option} {text[:40]} is neither a frame nor a time. "
        f"Give a frame's number from 0, such as 120, or a time with its unit, such as {seconds}s or 1:30."
    )


def frame_span(recording: Timed, start: Mark, end: Mark) -> tuple[int, int | None]:
    """The first frame, and the one to stop before. A time names the first frame that is not earlier."""
    first = _frame_at(recording, parse_mark(start, "--start"), True) or 0
    last = _frame_at(recording, parse_mark(end, "--end"), False)
    if last is not None and last <= first:
        raise InputError(f"No frame lies from --start {start or 0} to before --end {end}. Give a later --end.")
    return first, last


def _frame_at(recording: Timed, mark: int | float | None, must_exist: bool) -> int | None:
    if not isinstance(mark, float):
        return mark
    start_s, length_s = None, 0.0
    for frame, time_s in enumerate(recording.times_s()):
        start_s = time_s if start_s is None else start_s
        if (length_s := time_s - start_s) >= mark - SLACK_S:
            return frame
    if must_exist:
        raise InputError(f"The recording ends after {length_s:.2f} s, before {mark:g} s. Give an earlier --start.")
    return None
