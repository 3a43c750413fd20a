"""A count log's totals by hour or by shift, with how far each can be trusted."""

import csv
import io
import json
import sqlite3
from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from datetime import datetime, time, timedelta, tzinfo
from itertools import count, pairwise
from pathlib import Path
from typing import Any

from stemline.core.errors import InputError
from stemline.io.count_log import TALLIED, Stretch, is_in_use, read_stretches, reading

FORMAT_VERSION = 1
COLUMNS = ("period", "from", "to", "part", "count", "doubtful", "unknown", "missed_s", "incomplete", "reason")
NOT_RUNNING = "not running"
LONGEST_YEARS = 15
SEAMLESS_S = 0.5  # between two recordings, of which the second goes on from the first

Span = tuple[float, float]


def read_totals(
    path: Path, shifts: Sequence[time] = (), zone: tzinfo | None = None, since_unix_s: float | None = None
) -> list[dict[str, Any]]:
    """A row for each hour, or each shift, and each part. `zone` is by default this machine's.

    The first period starts, and the last one ends, where the log does.
    """
    is_running = is_in_use(path)
    with reading(path) as db:
        return totals_in(db, path, read_stretches(db), is_running, shifts, zone, since_unix_s)


def totals_in(
    db: sqlite3.Connection,
    path: Path,
    stretches: Sequence[Stretch],
    is_running: bool,
    shifts: Sequence[time],
    zone: tzinfo | None,
    since_unix_s: float | None,
) -> list[dict[str, Any]]:
    if not stretches:
        return []
    first, last = min(one.start_unix_s for one in stretches), max(one.end_unix_s for one in stretches)
    parts = sorted({name for one in stretches for name in one.setup["parts"]})
    missed = list(missed_spans(db, stretches))
    missed_ends = [end for _, end in missed]
    is_watching = is_running and stretches[-1].fingerprint is None
    cut_offs = sorted(one.end_unix_s for one in stretches[: len(stretches) - is_watching] if not one.finished)
    rows = []
    begin = max(first, since_unix_s or first)
    if last - begin > LONGEST_YEARS * 366 * 86400:
        raise InputError(
            f"{path} runs from {local_time(first, zone):%Y-%m-%d} to {local_time(last, zone):%Y-%m-%d}, over "
            f"{LONGEST_YEARS} years: perhaps a clock was not set. Give a later start with --since."
        )
    for start, end in pairwise(_shift_starts(begin, shifts, zone) if shifts else _hour_starts(begin, zone)):
        if start > last:
            break
        if end <= begin:
            continue
        near = missed[bisect_right(missed_ends, start) : bisect_left(missed_ends, end) + 1]
        missed_s = sum(max(min(end, until) - max(start, since), 0.0) for since, until in near)
        tallied = tally(db, start, end)
        reasons = {
            "time without pictures": missed_s,
            "doubt": tallied.get(("doubt", None)),
            "cut off": bisect_left(cut_offs, end) - bisect_left(cut_offs, start),
        }
        times = [
            local_time(moment, zone).isoformat("T", "seconds") for moment in (start, max(start, first), min(end, last))
        ]
        for part in parts:
            net, doubtful = tallied.get(("count", part), (0, 0))
            cells = (*times, part, net, doubtful, tallied.get(("unknown", None), (0,))[0], round(missed_s, 3))
            reason = ", ".join(name for name, applies in reasons.items() if applies)
            rows.append(dict(zip(COLUMNS, (*cells, bool(reason), reason), strict=True)))
    return rows


def as_csv(rows: Sequence[dict[str, Any]]) -> str:
    from stemline.io.tables import as_cell  # with NumPy, which nothing else here needs

    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerows([COLUMNS, *(map(as_cell, row.values()) for row in rows)])
    return text.getvalue()


def as_json(rows: Sequence[dict[str, Any]]) -> str:
    return json.dumps({"format_version": FORMAT_VERSION, "totals": rows}, indent=2) + "\n"


def tally(db: sqlite3.Connection, start: float, end: float) -> dict[tuple[str, str | None], tuple[int, int]]:
    """Each part's net count, and the number of unknown things and of doubts; each with how many were doubtful."""
    crossed = "event IN ('count', 'reversal')"
    query = f"""
        SELECT iif({crossed}, 'count', event), iif({crossed}, part, NULL), sum(iif({crossed}, change, 1)), sum(doubtful)
        FROM events WHERE {TALLIED} AND unix_s >= ? AND unix_s < ? GROUP BY 1, 2
    """
    return {(event, part): (number, doubtful) for event, part, number, doubtful in db.execute(query, (start, end))}


def missed_spans(db: sqlite3.Connection, stretches: Sequence[Stretch]) -> dict[Span, set[str]]:
    """The time without pictures, in order, with what is known of each span's causes."""
    watched = _joined((one.start_unix_s, one.end_unix_s) for one in stretches)
    between = [(end, start) for (_, end), (start, _) in pairwise(watched) if start - end > SEAMLESS_S]
    explained = [*_gaps(db), *((span, NOT_RUNNING) for span in between)]
    # A stretch may have been cut off after its pictures had stopped, with no gap to say so.
    spans = _joined([*(span for span, _ in explained), *((one.seen_unix_s, one.end_unix_s) for one in stretches)])
    reasons: dict[Span, set[str]] = {span: set() for span in spans}
    for (start, _), reason in explained:
        reasons[spans[bisect_right(spans, start, key=lambda span: span[0]) - 1]].add(reason)
    return reasons


def _gaps(db: sqlite3.Connection) -> Iterator[tuple[Span, str]]:
    """Those within stretches. One between them may since have been filled by another recording."""
    for end, text in db.execute("SELECT unix_s, json FROM events WHERE event = 'gap'"):
        if (gap := json.loads(text))["reason"] != NOT_RUNNING:
            yield (end - gap["duration_s"], end), str(gap["reason"])


def _joined(spans: Iterable[Span]) -> list[Span]:
    joined: list[Span] = []
    for start, end in sorted(spans):
        if joined and start <= joined[-1][1]:
            joined[-1] = joined[-1][0], max(end, joined[-1][1])
        else:
            joined.append((start, end))
    return joined


def local_time(unix_s: float, zone: tzinfo | None) -> datetime:
    return datetime.fromtimestamp(unix_s, zone).astimezone(zone)


def _hour_starts(unix_s: float, zone: tzinfo | None) -> Iterator[float]:
    """From that of `unix_s` on. An hour that the clock shows twice comes twice."""
    moment = int(unix_s) - 3600
    while True:
        clock = local_time(moment, zone)
        moment += 3600 - 60 * clock.minute - clock.second
        yield moment


def _shift_starts(unix_s: float, shifts: Sequence[time], zone: tzinfo | None) -> Iterator[float]:
    """From the day before `unix_s` on. A time that the clock shows twice starts its shift the first time."""
    today = local_time(unix_s, zone).date()
    for days in count(-1):
        yield from sorted({datetime.combine(today + timedelta(days), start, zone).timestamp() for start in shifts})
