"""Pairs two cameras' pictures by their times."""

from collections.abc import Iterable, Iterator
from itertools import chain, islice
from typing import TypeVar

import numpy as np

Left = TypeVar("Left")
Right = TypeVar("Right")

MOST_APART_S = 0.04
MOST_APART_STEPS = 0.6  # so that a missing partner's neighbour never stands in for it


def pair_by_time(
    lefts: Iterable[tuple[float, Left]], rights: Iterable[tuple[float, Right]]
) -> Iterator[tuple[float, Left, Right | None]]:
    """Each left with the nearest right, or with None if none is near. Both must be in order of time."""
    lefts, rights = iter(lefts), iter(rights)
    first = list(islice(lefts, 6))
    steps_s = np.diff([time_s for time_s, _ in first])
    most_s = min(MOST_APART_S, MOST_APART_STEPS * float(np.median(steps_s))) if len(steps_s) else MOST_APART_S
    nearest, following = next(rights, None), next(rights, None)
    for time_s, left in chain(first, lefts):
        while nearest and following and following[0] - time_s <= time_s - nearest[0]:
            nearest, following = following, next(rights, None)
        yield time_s, left, nearest[1] if nearest and abs(nearest[0] - time_s) <= most_s else None


def unpaired_warning(name: object, count: int) -> str:
    return f"{name}: {count} {'image has' if count == 1 else 'images have'} no partner, and went unused."
