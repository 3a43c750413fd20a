"""A count against the truth, part by part, so that a miss and a double do not cancel."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import NamedTuple

from stemline.line.events import Event


class CountScore(NamedTuple):
    """`missed` parts add up to under 1, and `extra` is all that was counted beyond that, or counted as another kind."""

    parts: int
    missed: int
    extra: int
    strangers: int
    strangers_missed: int
    false_unknowns: int
    doubtful: int
    doubts: int


def score_count(
    events: Iterable[tuple[Event, int | None]], parts: Mapping[int, str], strangers: Sequence[int]
) -> CountScore:
    """Each event comes with the id of the thing that it is about. `parts` gives the kind of each id to be counted."""
    net: Counter[tuple[int | None, str | None]] = Counter()
    unknown: Counter[int | None] = Counter()
    doubtful = doubts = 0
    for event, thing in events:
        net[thing, event.part] += event.change
        unknown[thing] += event.event == "unknown"
        doubtful, doubts = doubtful + event.doubtful, doubts + (event.event == "doubt")
    net.subtract(parts.items())
    missed, extra = (sum(max(sign * count, 0) for count in net.values()) for sign in (-1, 1))
    found = sum(unknown[thing] > 0 for thing in strangers)
    return CountScore(
        len(parts), missed, extra, len(strangers), len(strangers) - found, unknown.total() - found, doubtful, doubts
    )
