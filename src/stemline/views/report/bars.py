"""The geometry of a chart of stacked bars, which parts.html draws as SVG: it needs no script, and prints sharply."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

LEFT_PX, RIGHT_PX, TOP_PX, PLOT_PX, BAND_PX = 56, 30, 28, 190, 14
MOST_HINTS = 400


class Series(NamedTuple):
    name: str
    style: str  # a class of report.css
    values: np.ndarray  # a height for each bar; for a band, (N, 2) spans of x


def bar_chart(
    edges: np.ndarray,
    stacked: Sequence[Series],
    ticks: Sequence[tuple[float, str]],
    names: Sequence[str],
    titles: tuple[str, str],
    bands: Sequence[Series] = (),
    width_px: int = 880,
) -> dict[str, Any]:
    """Bar i runs from `edges[i]` to `edges[i + 1]`, and is called `names[i]`. `bands` lie under the bars."""
    floor_px, right_px = TOP_PX + PLOT_PX, width_px - RIGHT_PX

    def x_px(x: Any) -> Any:
        return np.interp(x, edges[[0, -1]], (LEFT_PX, right_px)).round(2)

    tops = np.cumsum([np.zeros(len(names)), *(np.maximum(series.values, 0) for series in stacked)], axis=0)
    levels = _levels(tops.max())
    tops_px = (floor_px - PLOT_PX * tops / levels[-1]).round(1)
    room_px = np.diff(x_px(edges))
    inset_px = np.where(room_px > 4, np.minimum(0.08 * room_px, 5), 0)
    sides_px = x_px(edges[:-1]) + inset_px, x_px(edges[1:]) - inset_px
    shapes = [(one, _boxes(*sides_px, *tops_px[place : place + 2])) for place, one in enumerate(stacked)]
    for place, band in enumerate(bands):
        top_px = floor_px + 5 + place * BAND_PX
        shapes.append((band, _boxes(*_runs(x_px(band.values), width_px), top_px, top_px + BAND_PX - 3)))
    hints = [
        f"{name}: " + ", ".join(f"{series.values[bar]:,.1f} {series.name}" for series in stacked)
        for bar, name in enumerate(names if len(names) <= MOST_HINTS else ())
    ]
    return {
        "left": LEFT_PX,
        "right": right_px,
        "top": TOP_PX,
        "floor": floor_px,
        "axis": floor_px + 3 + len(bands) * BAND_PX,
        "width": width_px,
        "titles": titles,
        "levels": [(round(floor_px - PLOT_PX * level / levels[-1], 1), f"{level:,.10g}") for level in levels],
        "ticks": [(x_px(x), label) for x, label in ticks],
        "shapes": shapes,
        "hints": list(zip(x_px(edges), room_px.round(2), hints, strict=False)),
    }


def _levels(highest: float) -> list[float]:
    """Three to five round steps from 0."""
    power = 10 ** np.floor(np.log10(max(highest, 5) / 5))
    step = next(power * factor for factor in (1, 2, 5, 10) if 5 * power * factor >= highest)
    return (step * np.arange(max(np.ceil(highest / step), 1) + 1)).tolist()


def _runs(spans_px: np.ndarray, width_px: int) -> np.ndarray:
    """The starts and ends of the covered pixels, so that thousands of spans stay small and the shortest still shows."""
    starts, ends = spans_px.reshape(-1, 2).astype(int).T
    changes = np.bincount(starts, minlength=width_px) - np.bincount(np.maximum(ends, starts + 2), minlength=width_px)
    return np.flatnonzero(np.diff(np.cumsum(changes) > 0, prepend=False)).reshape(-1, 2).T


def _boxes(*sides: Any) -> str:
    boxes = np.column_stack(np.broadcast_arrays(*sides)).tolist()
    return "".join(f"M{left:g} {a:g}H{right:g}V{b:g}H{left:g}z" for left, right, a, b in boxes if a != b)
