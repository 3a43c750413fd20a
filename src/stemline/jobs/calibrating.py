"""Calibrates one camera or a pair from a recording of a board."""

import warnings
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cache, partial
from itertools import chain, islice
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.cores import share
from stemline.core.errors import InputError
from stemline.core.frame import Frame, check_pair, size_of, size_text
from stemline.io.glimpses import Glimpse, Glimpses, of_frames, open_glimpses
from stemline.io.recordings.halves import LAYOUTS, SIDE_BY_SIDE, SINGLE, TOP_BOTTOM, split
from stemline.io.sources import Warn
from stemline.jobs.board_files import check_square
from stemline.stereo.calibrating.boards import find_board
from stemline.stereo.calibrating.calibration import Calibration, solve
from stemline.stereo.calibrating.views import View, look

PathName = str | PathLike[str]
LENSES = {None: None, "pinhole": False, "fisheye": True}
GLIMPSES = 120
LAYOUT_GLIMPSES, LAYOUT_VOTES = 12, 5
NO_BOARD = (
    "No board was found. Show at least 5 by 4 squares of a chessboard or a ChArUco board, sharp and free of glare, "
    "each 10 px wide or more (ChArUco: 25 px). Grids of circles or of AprilTags are not read."
)


def calibrate(
    source: PathName | Sequence[PathName] | Iterable[Frame],
    right: PathName | None = None,
    *,
    square_mm: float | None = None,
    lens: str | None = None,
    layout: str | None = None,
    swap: bool = False,
    topics: Sequence[str] | None = None,
    warn: Warn = warnings.warn,
) -> Calibration:
    """From a recording as `open_recording` takes it, from image files, or from frames. See docs/commands.md.

    A pair needs `square_mm`. `lens` is "pinhole" or "fisheye"; it and `layout` are worked out if they are not given.
    Views that are too poor to measure with raise an InputError that says which to add.
    """
    if lens not in LENSES:
        raise InputError(f"The lens must be pinhole or fisheye, not {lens!r}.")
    if layout not in (None, *LAYOUTS):
        raise InputError(f"The layout must be one of {', '.join(LAYOUTS)}, not {layout!r}.")
    check_square(square_mm)
    items: Iterator[Any] = iter([source] if isinstance(source, str | PathLike) else source)
    first = next(items, "")
    if isinstance(first, Frame):
        total = len(source) if isinstance(source, Sequence) else getattr(source, "frame_count", None)
        glimpses: Glimpses = partial(of_frames, chain([first], items), total=total)
        cameras, layout = 1 + (first.right is not None), layout or SINGLE
    elif isinstance(first, str | PathLike) and first:
        paths = [Path(path) for path in (first, *items, right) if path is not None]
        glimpses, cameras = open_glimpses(paths, topics, cache(warn))  # each warning once
    else:
        raise InputError("Give the path of a folder or a video, or frames: Frame(left, right or None, time_s).")
    layout = SINGLE if cameras == 2 else layout or _tell_layout(glimpses)
    if square_mm is None and (cameras == 2 or layout != SINGLE):
        raise InputError("A pair's baseline comes from the board. Measure a square's side, and give it as --square-mm.")
    views, size = _look_through(glimpses(GLIMPSES), layout, swap, warn)
    return solve(views, size, (square_mm or 1) / 1000, LENSES[lens])


def _tell_layout(glimpses: Glimpses) -> str:
    """By the board, which a pair shows once in each half."""
    for count in (LAYOUT_GLIMPSES, GLIMPSES):
        votes = Counter(islice(filter(None, map(_layout_of, glimpses(count))), LAYOUT_VOTES))
        if votes:
            halved = max((SIDE_BY_SIDE, TOP_BOTTOM), key=votes.__getitem__)
            return halved if 3 * votes[halved] >= votes.total() else SINGLE
    return SINGLE


def _layout_of(glimpse: Glimpse) -> str | None:
    try:
        (image,) = glimpse.read()
    except InputError:
        return None  # it is named when it is read again
    if not (board := find_board(image)):
        return None
    for axis, layout in enumerate((SIDE_BY_SIDE, TOP_BOTTOM)):
        halves = np.unique(board.pixels[:, axis] > size_of(image)[axis] / 2)
        twin = len(halves) == 1 and find_board(split(image, layout)[not halves[0]])
        if twin and 0.6 < twin.square_px / board.square_px < 1.6:
            return layout
    return SINGLE


def _look_through(
    glimpses: Iterable[Glimpse], layout: str, swap: bool, warn: Warn
) -> tuple[list[View], tuple[int, int]]:
    """The views of the size at which most boards were seen."""
    found: dict[int, tuple[View, tuple[int, int]]] = {}
    faults: dict[int, str] = {}

    def look_at(numbered: tuple[int, Glimpse]) -> None:
        number, (name, read, following) = numbered
        try:
            images = read()
            if len(images) == 2:
                check_pair(*images)
        except InputError as error:
            faults[number] = f"{error}" if name in str(error) else f"{name}: {error}"
            return
        if layout != SINGLE:
            images, following = split(images[0], layout), None if following is None else split(following, layout)[0]
        view = look(name, images, following)
        found[number] = view._replace(boards=view.boards[:: -1 if swap else 1]), size_of(images[0])

    if isinstance(glimpses, list):
        share(look_at, enumerate(glimpses))
    else:
        for numbered in enumerate(glimpses):
            look_at(numbered)
    if faults and not found:
        raise InputError(faults[0])
    for _, fault in sorted(faults.items()):
        warn(f"{fault} It is left out.")
    seen = [found[number] for number in sorted(found)]
    if not (sizes := Counter(size for view, size in seen if any(view.boards))):
        raise InputError(NO_BOARD)
    size = max(sizes, key=sizes.__getitem__)
    if others := [view.name for view, other in seen if other != size and any(view.boards)]:
        warn(f"{len(others)} views, such as {others[0]}, are not {size_text(size)} like the rest. They are left out.")
    return [view for view, other in seen if other == size], size
