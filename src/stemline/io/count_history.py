"""All that a report tells of a count log, read from one moment of it and by its indexes alone."""

import json
import sqlite3
from bisect import bisect_right
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime, time, tzinfo
from itertools import pairwise
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stemline.io.count_log import TALLIED, is_in_use, read_stretches, reading
from stemline.io.count_totals import Span, missed_spans, tally, totals_in

MOST_EVENTS = 1000
FINE_BARS, COUNTS_A_BAR = 72, 4
STOP_INTERVALS, SHORTEST_STOP_S, SHORTEST_STOP_SHARE = 5, 2, 1e-5  # of the usual interval; of the whole time
SAMPLED_COUNTS, SEARCHED_EVENTS = 2000, 100_000
CROSSINGS = f"FROM events WHERE {TALLIED} AND change != 0"


class Flagged(NamedTuple):
    """A doubtful crossing, an unknown thing or a doubt."""

    unix_s: float
    event: str
    part: str
    reason: str
    score: float
    picture: str


@dataclass(frozen=True)
class History:
    rows: list[dict[str, Any]]  # as `read_totals` gives them
    span: Span
    is_running: bool
    sources: list[str]
    edges_unix_s: np.ndarray
    counts: dict[str, np.ndarray]  # of each part, between those edges
    gaps: list[tuple[float, float, str]]
    stops: list[Span]
    shortest_stop_s: float
    doubts_unix_s: list[float]
    flagged: list[Flagged]  # the newest
    flagged_count: int
    picture_folders: list[Path]


def read_history(
    path: Path, shifts: Sequence[time] = (), zone: tzinfo | None = None, since_unix_s: float | None = None
) -> History | None:
    """None if the log covers no time since then."""
    is_running = is_in_use(path)
    with reading(path) as db:
        stretches = read_stretches(db)
        if not (rows := totals_in(db, path, stretches, is_running, shifts, zone, since_unix_s)):
            return None
        begin = max(min(one.start_unix_s for one in stretches), _unix_s(rows[0]["period"]))
        end = max(one.end_unix_s for one in stretches)
        gaps = [
            (max(start, begin), until, ", ".join(sorted(reasons)) or "no pictures")
            for (start, until), reasons in missed_spans(db, stretches).items()
            if until > max(start, begin)
        ]
        shortest_s = _shortest_stop_s(db, begin, end)
        edges_unix_s, counts = _bars(db, rows, begin, end)
        return History(
            rows,
            (begin, end),
            is_running,
            list(dict.fromkeys(one.source for one in stretches if one.end_unix_s >= begin)),
            edges_unix_s,
            counts,
            gaps,
            list(_stops(db, begin, end, shortest_s, gaps)),
            shortest_s,
            *_flagged(db, begin),
            _picture_folders(db),
        )


def _unix_s(text: str) -> float:
    return datetime.fromisoformat(text).timestamp()


def _bars(
    db: sqlite3.Connection, rows: list[dict[str, Any]], begin: float, end: float
) -> tuple[np.ndarray, dict[str, np.ndarray]]:
    """The periods if they are many, which spares a second reading, and otherwise equal shares of the time."""
    parts = list(dict.fromkeys(row["part"] for row in rows))
    counts = np.reshape([row["count"] for row in rows], (-1, len(parts))).T
    if counts.shape[1] >= FINE_BARS // 2:
        edges = np.array([begin, *(_unix_s(row["period"]) for row in rows[len(parts) :: len(parts)]), end])
    else:
        edges = np.linspace(begin, max(end, begin + 1), np.clip(counts.sum() // COUNTS_A_BAR, 1, FINE_BARS) + 1)
        tallies = [tally(db, *span) for span in pairwise([*edges[:-1].tolist(), end + 1])]
        counts = np.array([[one.get(("count", part), (0,))[0] for one in tallies] for part in parts])
    return edges, dict(zip(parts, counts, strict=True))


def _shortest_stop_s(db: sqlite3.Connection, begin: float, end: float) -> float:
    query = f"SELECT unix_s {CROSSINGS} AND unix_s >= ? ORDER BY unix_s LIMIT {SAMPLED_COUNTS}"
    times = np.ravel(db.execute(query, (begin,)).fetchall())
    usual_s = np.quantile(np.diff(times), 0.75) if len(times) > 1 else 0  # parts may come several abreast
    return float(np.ceil(max(STOP_INTERVALS * usual_s, SHORTEST_STOP_S, SHORTEST_STOP_SHARE * (end - begin))))


def _stops(
    db: sqlite3.Connection, begin: float, end: float, shortest_s: float, gaps: list[tuple[float, float, str]]
) -> Iterator[Span]:
    """Watched time without a crossing. It leaps from a crossing to the last one within reach, past those between."""
    within = f"SELECT unix_s {CROSSINGS} AND unix_s > ? AND unix_s <= ? ORDER BY unix_s"
    now = begin
    while now < end:
        if found := db.execute(f"{within} DESC LIMIT 1", (now, now + shortest_s)).fetchone():
            now = found[0]
            continue
        until = (db.execute(f"{within} LIMIT 1", (now, end)).fetchone() or (end,))[0]
        place = bisect_right(gaps, now, key=lambda gap: gap[1])
        inside = gaps[place : bisect_right(gaps, until, key=lambda gap: gap[0])]
        moments = [now, *(moment for gap in inside for moment in gap[:2]), until]
        yield from (span for span in zip(moments[::2], moments[1::2], strict=True) if span[1] - span[0] > shortest_s)
        now = until


def _flagged(db: sqlite3.Connection, begin: float) -> tuple[list[float], list[Flagged], int]:
    query = f"""
        SELECT seq, unix_s, event FROM events
        WHERE {TALLIED} AND unix_s >= ? AND (doubtful OR change = 0) ORDER BY unix_s
    """
    doubts_unix_s, newest, count = [], deque[tuple[int, float, str]](maxlen=MOST_EVENTS), 0
    for seq, unix_s, event in db.execute(query, (begin,)):
        count += 1
        newest.append((seq, unix_s, event))
        if event == "doubt":
            doubts_unix_s.append(unix_s)
    flagged = []
    for seq, unix_s, event in newest:
        held = json.loads(db.execute("SELECT json FROM events WHERE seq = ?", (seq,)).fetchone()[0])
        part, reason, picture = (str(held.get(name, "")) for name in ("part", "reason", "picture"))
        flagged.append(Flagged(unix_s, event, part, reason, float(held.get("score", np.nan)), picture))
    return doubts_unix_s, flagged, count


def _picture_folders(db: sqlite3.Connection) -> list[Path]:
    """No index leads to the starts, but one is the first event, and the others are recent or come before a gap."""
    query = f"""
        SELECT json FROM events WHERE event = 'start'
            AND seq IN (SELECT 1 UNION SELECT seq - 1 FROM events WHERE event = 'gap')
        UNION SELECT json FROM events WHERE event = 'start' AND seq > (SELECT max(seq) FROM events) - {SEARCHED_EVENTS}
    """
    folders = {json.loads(text).get("options", {}).get("pictures") for (text,) in db.execute(query)}
    return [Path(folder) for folder in sorted(filter(None, folders))]
