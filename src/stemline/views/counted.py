"""A count over its frames."""

from collections.abc import Sequence

import cv2
import numpy as np

from stemline.core.frame import as_bgr
from stemline.core.state import State
from stemline.line.counter import Counter
from stemline.line.events import CountView, Event
from stemline.line.part import Part
from stemline.views.drawing import BLACK, MARK_COLOURS, WHITE, label, zoom_for

COUNTED, UNKNOWN, GATE = MARK_COLOURS["leave"], MARK_COLOURS["cut"], (66, 228, 240)
SHOWN_S = 1.5


class CountOverlay:
    """A part's outline is white, and blue once it is counted. An unknown thing rides on with an orange ring."""

    def __init__(self, parts: Sequence[Part], counter: Counter) -> None:
        self._outlines = {part.name: part.outline for part in parts}
        self._counter = counter
        self._marks: list[tuple[Event, np.ndarray]] = []  # each with where it is now
        self._time_s = 0.0

    def draw(self, image: np.ndarray, time_s: float, view: CountView) -> np.ndarray:
        self._follow(time_s, view)
        canvas, zoom = as_bgr(image).copy(), zoom_for(image)
        if view.gate:
            _draw_line(canvas, np.reshape(view.gate, (2, 2)), GATE, round(2 * zoom))
        for track in view.tracks:
            colour, match = COUNTED if track.counted else WHITE, track.match
            thickness = round(zoom * (2 if track.state is State.TRACKED else 1))
            _draw_line(canvas, match.place(self._outlines[match.part]), colour, thickness)
            name = f"{match.part} " if len(self._outlines) > 1 else ""
            label(
                canvas, f"{name}#{track.track_id}", match.x_px, match.y_px + 8 * zoom, colour, 0.42 * zoom, centred=True
            )
        lines = [(f"{name}: {total}", COUNTED) for name, total in self._counter.totals.items()]
        lines.append((f"unknown: {self._counter.unknowns}", UNKNOWN if self._counter.unknowns else WHITE))
        for event, (x, y) in self._marks:
            text = f"{event.event}: {event.reason}" if event.reason else event.event
            if np.isnan(x):
                lines.append((text, UNKNOWN))
            elif 0 <= x < canvas.shape[1] and 0 <= y < canvas.shape[0]:
                cv2.circle(canvas, (round(x), round(y)), round(24 * zoom), UNKNOWN, round(3 * zoom), cv2.LINE_AA)
                label(canvas, text, x, y + 44 * zoom, UNKNOWN, 0.42 * zoom, centred=True)
        for row, (text, colour) in enumerate(lines, 1):
            label(canvas, text, 4, 26 * zoom * row, colour, 0.6 * zoom)
        return canvas

    def _follow(self, time_s: float, view: CountView) -> None:
        step = np.multiply(view.belt_px_s, time_s - self._time_s)
        self._marks = [(event, place + step) for event, place in self._marks if time_s - event.time_s < SHOWN_S]
        self._time_s = time_s
        for event in view.events:
            if not event.change:
                self._marks.append((event._replace(time_s=time_s), np.array([event.x_px, event.y_px], float)))


def _draw_line(canvas: np.ndarray, points: np.ndarray, colour: Sequence[int], thickness: int) -> None:
    """Closed, and edged in black to show on any belt."""
    corners = [np.rint(points).astype(np.int32)]
    cv2.polylines(canvas, corners, True, BLACK, thickness + 2, cv2.LINE_AA)
    cv2.polylines(canvas, corners, True, colour, thickness, cv2.LINE_AA)
