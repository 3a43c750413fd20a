"""A count log's report."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from datetime import datetime, timedelta, tzinfo
from itertools import groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np

from stemline.io.count_history import Flagged, History
from stemline.io.count_totals import local_time
from stemline.io.picture_folder import NAME
from stemline.views.report.bars import Series, bar_chart
from stemline.views.report.page import column, discreet, last_name, write_page
from stemline.views.report.photos import within_budget
from stemline.views.words import counted

HOUR_S, DAY_S = 3600, 86400
MOST_DAYS_BY_HOUR, MOST_BARS, MOST_TICKS, COLOURS = 7, 500, 9, 7
MOST_PAUSES, MOST_PICTURES, PICTURES_BYTES, MOST_SOURCES = 1000, 60, 1_500_000, 3
TICKS_S = (1, 2, 5, 10, 30, 60, 120, 300, 600, 1800, *(HOUR_S * hours for hours in (1, 2, 3, 6, 12)))
TICKS_S += tuple(DAY_S * days for days in (1, 2, 7, 14, 28, 56, 112, 364, 728))
KINDS = {"count": "doubtful count", "reversal": "doubtful reversal", "unknown": "unknown thing", "doubt": "doubt"}
SUMMED = ("count", "doubtful", "unknown", "missed_s")


def write_count_report(
    path: Path, log: Path, history: History | None, by_shift: bool, zone: tzinfo | None, pictures: Path | None
) -> None:
    """`pictures` is their folder, if that is no longer where the count kept them."""
    content: dict[str, Any] = {"about": [], "parts": [], "data": {}}
    if history:
        kept = history.picture_folders
        beside = [log.parent / folder.name for folder in kept]  # as when both were moved together
        content = _content(history, by_shift, zone, [pictures] if pictures else [*kept, *beside])
    write_page(path, "counts.html", ("table.js", "counts.js"), name=log.name, **content)


def _content(history: History, by_shift: bool, zone: tzinfo | None, folders: Sequence[Path]) -> dict[str, Any]:
    rows, (begin, end) = history.rows, history.span
    period = "shift" if by_shift else "day" if end - begin > MOST_DAYS_BY_HOUR * DAY_S else "hour"
    sums = {part: _summed([row for row in rows if row["part"] == part]) for part in history.counts}
    missed_s, stopped_s = (sum(span[1] - span[0] for span in spans) for spans in (history.gaps, history.stops))
    watched_s, unknown = end - begin - missed_s, next(iter(sums.values()))["unknown"]
    total, doubtful = (sum(own[name] for own in sums.values()) for name in ("count", "doubtful"))

    def rate(count: int) -> str:
        return f"{count * HOUR_S / watched_s:,.0f}" if watched_s >= 1 else "-"

    pauses = [*history.gaps, *((*stop, "") for stop in history.stops)]
    longest = sorted(sorted(pauses, key=lambda pause: pause[0] - pause[1])[:MOST_PAUSES])
    pictured = [one for one in reversed(history.flagged) if NAME.fullmatch(one.picture)]
    pictures = _pictures(pictured, folders, zone)
    sources, clock = list(dict.fromkeys(map(last_name, history.sources))), zone or local_time(end, None).tzname()
    return {
        "about": [
            f"{_clock(begin, zone)} to {_clock(end, zone)} ({clock})",
            ", ".join(sources) if len(sources) <= MOST_SOURCES else f"{len(sources)} sources",
            *(["still counting"] if history.is_running else []),
        ],
        "tiles": [
            ("Parts counted", f"{total:,}", "", "net of reversals"),
            ("Rate", rate(total), "an hour", f"over {_duration(watched_s)} watched"),
            ("Stops", f"{len(history.stops):,}", "", f"{_duration(stopped_s)} in all"),
            ("Gaps", f"{len(history.gaps):,}", "", f"{_duration(missed_s)} without pictures"),
            ("Doubtful", f"{doubtful:,}", "", "in the totals"),
            ("Unknown", f"{unknown:,}", "", "not in the totals"),
        ],
        "faults": list(_faults(history, missed_s)),
        "chart": _chart(history, zone),
        "parts": [
            (part, f"{own['count']:,}", f"{own['doubtful']:,}", rate(own["count"])) for part, own in sums.items()
        ],
        "period": period,
        "shortest_stop": _duration(history.shortest_stop_s),
        "pauses_left_out": _left_out("longest", len(longest), len(pauses)),
        "flagged_left_out": _left_out("newest", len(history.flagged), history.flagged_count),
        "pictures": pictures,
        "pictures_note": f"Of {len(pictured):,} pictures, the newest {len(pictures)} that could be found are shown."
        * (len(pictures) < len(pictured)),
        "data": {
            "periods": _periods(list(_days(rows)) if period == "day" else rows),
            "pauses": _pauses(longest, zone) if longest else None,
            "flagged": _flagged(history.flagged, zone) if history.flagged else None,
        },
    }


def _summed(rows: Sequence[dict[str, Any]]) -> dict[str, Any]:
    reasons = dict.fromkeys(reason for row in rows for reason in row["reason"].split(", ") if reason)
    sums = {name: sum(row[name] for row in rows) for name in SUMMED}
    return {**rows[0], **sums, "to": rows[-1]["to"], "reason": ", ".join(reasons)}


def _days(hours: Sequence[dict[str, Any]]) -> Iterator[dict[str, Any]]:
    def key(row: dict[str, Any]) -> tuple[str, str]:
        return row["period"][:10], row["part"]

    return (_summed(list(rows)) for _, rows in groupby(sorted(hours, key=key), key))


def _faults(history: History, missed_s: float) -> Iterator[str]:
    if history.gaps:
        yield f"For {_duration(missed_s)} there were no pictures. What passed meanwhile was not counted."
    if doubts := len(history.doubts_unix_s):
        yield f"The counter raised {counted(doubts, 'doubt')}, after which the count may be wrong."
    if any("cut off" in row["reason"] for row in history.rows):
        yield "A run was cut off before its end."


def _periods(rows: Sequence[dict[str, Any]]) -> list[dict[str, Any]]:
    def cells(name: str) -> list:
        return [row[name] for row in rows]

    return [
        column("From", (f"{text[:10]} {text[11:19]} {text[19:]}" for text in cells("from"))),
        column("To", (f"{text[:10]} {text[11:19]}" for text in cells("to"))),
        column("Part", cells("part")),
        *(column(name.capitalize(), cells(name), 0) for name in SUMMED[:-1]),
        column("Missed, s", cells("missed_s"), 1),
        column("Complete", (f"no: {reason}" if reason else "yes" for reason in cells("reason"))),
    ]


def _pauses(pauses: Sequence[tuple[float, float, str]], zone: tzinfo | None) -> list[dict[str, Any]]:
    starts, ends, reasons = zip(*pauses, strict=True)
    lengths_s = np.subtract(ends, starts).round(1).tolist()
    return [
        column("From", (_clock(moment, zone) for moment in starts)),
        column("To", (_clock(moment, zone) for moment in ends)),
        column("Length", map(_duration, lengths_s), ranks=lengths_s),
        column("What", (f"gap: {reason}" if reason else "stop" for reason in reasons)),
    ]


def _flagged(events: Sequence[Flagged], zone: tzinfo | None) -> list[dict[str, Any]]:
    return [
        column("Time", (_clock(one.unix_s, zone) for one in events)),
        column("What", (KINDS[one.event] for one in events)),
        column("Part", (one.part for one in events)),
        column("Score", [one.score for one in events], 2),
        column("Reason", (discreet(one.reason) for one in events)),
    ]


def _pictures(events: Sequence[Flagged], folders: Sequence[Path], zone: tzinfo | None) -> list[tuple[str, str, str]]:
    found: dict[Flagged, bytes] = {}
    for event in events:
        for folder in folders if len(found) < MOST_PICTURES else ():
            with suppress(OSError):  # the folder keeps only the newest
                found[event] = (folder / event.picture).read_bytes()
    return [
        (jpeg, ": ".join(filter(None, (KINDS[event.event], event.part))), _clock(event.unix_s, zone))
        for event, jpeg in zip(found, within_budget(list(found.values()), PICTURES_BYTES), strict=True)
        if jpeg
    ]


def _chart(history: History, zone: tzinfo | None) -> dict[str, Any]:
    bars = len(history.edges_unix_s) - 1
    step = next(step for step in (1, 3, 6, 12, 24, 168, 672) if bars <= step * MOST_BARS)  # hours make whole days
    firsts = np.arange(0, max(bars - step // 2, 1), step)
    edges = history.edges_unix_s[[*firsts, bars]]
    unit, unit_s = ("a minute", 60) if edges[-1] - edges[0] < HOUR_S else ("an hour", HOUR_S)
    gaps = np.reshape([gap[:2] for gap in history.gaps], (-1, 2))
    missed_s = np.interp(edges, [edges[0], *gaps.ravel()], np.cumsum([0, *(np.diff(gaps) * [0, 1]).ravel()]))
    watched = np.maximum(np.diff(edges - missed_s), np.diff(edges).max() / 20) / unit_s  # a sliver would spike
    bands = [
        Series("stop", "stop", np.array(history.stops)),
        Series("gap, without pictures", "gap", gaps),
        Series("doubt", "doubt", np.repeat(history.doubts_unix_s, 2)),
    ]
    return bar_chart(
        edges,
        [
            Series(part, f"part-{place % COLOURS}", np.add.reduceat(counts, firsts) / watched)
            for place, (part, counts) in enumerate(history.counts.items())
        ],
        list(_ticks(edges[0], edges[-1], zone)),
        [f"{_clock(start, zone)} to {_clock(end, zone)}" for start, end in pairwise(edges)],
        (f"Time, in bars of {_duration(float(np.median(np.diff(edges))))}", f"Parts in {unit} watched"),
        [band for band in bands if band.values.size],
        width_px=1100,
    )


def _ticks(begin: float, end: float, zone: tzinfo | None) -> Iterator[tuple[float, str]]:
    """At round times by the clock on the wall."""
    step_s = next(step_s for step_s in TICKS_S if end - begin <= MOST_TICKS * step_s)
    form = (
        "%H:%M:%S" if step_s < 60 else "%H:%M" if step_s < 3 * HOUR_S else "%d %b %H:%M" if step_s < DAY_S else "%d %b"
    )
    start = local_time(begin, zone).replace(tzinfo=None)
    midnight = datetime.combine(start, datetime.min.time(), zone)
    first = (start - midnight.replace(tzinfo=None)).seconds // step_s
    for step in range(first, first + MOST_TICKS + 2):
        if begin <= (moment := midnight + timedelta(seconds=step * step_s)).timestamp() <= end:
            yield moment.timestamp(), f"{moment:{form}}" + f" {moment:%y}" * (step_s > 14 * DAY_S)


def _clock(unix_s: float, zone: tzinfo | None) -> str:
    return f"{local_time(unix_s, zone):%Y-%m-%d %H:%M:%S}"


def _duration(seconds: float) -> str:
    if seconds < 59.95:
        return f"{seconds:.3g} s" if seconds < 1 else f"{round(seconds, 1):g} s"
    minutes, rest_s = divmod(round(seconds), 60)
    hours, minutes = divmod(minutes, 60)
    amounts = [(hours // 24, "d"), (hours % 24, "h"), (minutes, "min"), (rest_s, "s")]
    first = next(place for place, (amount, _) in enumerate(amounts) if amount)
    return " ".join(f"{amount} {unit}" for amount, unit in amounts[first : first + 2] if amount)


def _left_out(which: str, listed: int, count: int) -> str:
    return f"The {listed:,} {which} of {count:,} are listed." if listed < count else ""
