"""Followed objects over their frame, and their scores as a table."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from stemline.core.boxes import Box
from stemline.core.frame import as_bgr
from stemline.core.state import State
from stemline.views.drawing import draw_box, id_colour

Objects = dict[int, tuple[Box, float, State]]  # by their ids, each with its confidence

TITLES = {
    "frames": "frames",
    "precision": "precision",
    "auc": "AUC",
    "absence_noticed": "absence noticed",
    "returns_found": "returns found",
    "frames_per_s": "frames/s",
}


def draw_followed(image: np.ndarray, objects: Objects) -> np.ndarray:
    """An object that is not tracked keeps only its corners."""
    canvas = as_bgr(image).copy()
    for number, (box, confidence, state) in objects.items():
        text = f"{number} {state} {confidence:.2f}"
        draw_box(canvas, box.as_xyxy(), id_colour(number), text, state is State.TRACKED)
    return canvas


def score_table(method: str, figures: Mapping[str, Any]) -> list[str]:
    """A line for each sequence and one for all. A column that would be empty is left out."""
    rows = [*figures["sequences"].items(), ("overall", figures)]
    width = max(len(method), *(len(name) for name, _ in rows))
    shown = {key: title for key, title in TITLES.items() if figures[key] is not None}

    def cell(key: str, value: float | None) -> str:
        return "-" if value is None else f"{value:.{0 if key.startswith('frames') else 3}f}"

    def line(name: str, cells: Mapping[str, str]) -> str:
        return name.ljust(width) + "".join(cells[key].rjust(max(len(title), 6) + 2) for key, title in shown.items())

    return [line(method, shown), *(line(name, {key: cell(key, row[key]) for key in shown}) for name, row in rows)]
