"""A survey's tracks and marks, drawn over a frame."""

from collections.abc import Mapping

import numpy as np

from stemline.core.frame import as_bgr
from stemline.core.state import State
from stemline.forest.live_marks import LiveMarker, Residual
from stemline.forest.survey import View
from stemline.views.drawing import MARK_COLOURS, WHITE, draw_box, id_colour, label, zoom_for
from stemline.views.stand_text import Units

ALARM, UNMARKED = (80, 80, 255), (215, 215, 215)


def draw_view(
    image: np.ndarray,
    view: View,
    dbh_cm: Mapping[int, float | None] | None = None,
    marker: LiveMarker | None = None,
    imperial: bool = False,
) -> np.ndarray:
    """One colour an id, or with a `marker` one a mark. A stem that is hidden keeps only its corners.

    `dbh_cm` holds the latest diameters by track id, since a view has them only on keyframes.
    """
    canvas, units = as_bgr(image).copy(), Units(imperial)
    zoom = zoom_for(canvas)
    for track in sorted(view.tracks, key=lambda track: track.box.width):
        if not track.confirmed or track.state is State.LOST:
            continue
        mark, diameter = marker.mark(track.track_id) if marker else None, (dbh_cm or {}).get(track.track_id)
        colour = MARK_COLOURS[mark.action] if mark else UNMARKED if marker else id_colour(track.track_id)
        text = f"{track.track_id}: {units(diameter, 'cm')}" if diameter else str(track.track_id)
        left, top, right, bottom = xyxy = track.box.as_xyxy()
        draw_box(canvas, xyxy, colour, text, track.state is State.TRACKED)
        if mark and track.state is State.TRACKED:
            # On the stem itself: a box's margin may show a neighbour.
            label(
                canvas, mark.action.upper(), (left + right) / 2, (top + bottom) / 2, colour, 0.55 * zoom, centred=True
            )
    if marker:
        label(canvas, _residual_text(marker.residual, units), 8, 24 * zoom, WHITE, 0.55 * zoom)
    if view.state is State.LOST:
        label(canvas, "camera motion lost", 8, (56 if marker else 32) * zoom, ALARM, 0.8 * zoom)
    return canvas


def _residual_text(residual: Residual | None, units: Units) -> str:
    if residual is None:
        return "residual: no ground seen yet"
    before, after, target, kind = residual
    goal = "" if target is None else f", target {units.number(target, kind)}"
    return f"residual {units(after, kind)}{goal}, before {units.number(before, kind)}"
