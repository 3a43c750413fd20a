"""A count on the live page."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any

import numpy as np

from stemline.core.state import State
from stemline.line.events import CountView, Event
from stemline.line.part import Part
from stemline.views.counted import SHOWN_S
from stemline.views.live.page import Scene

LISTED = 20
LOST_S = 1.0  # the Counter bridges less
FAULTS = {
    "dark": ("The picture is dark", "Nothing can be counted. Check the light and the lens."),
    "frozen": ("The picture is frozen", "Nothing can be counted. Check the camera."),
}


class CountScenes:
    def __init__(self, parts: Sequence[Part]) -> None:
        self._outlines = {part.name: part.outline for part in parts}
        self._events: deque[tuple[str, Event]] = deque(maxlen=LISTED)
        self._tracked_s, self._reach_px = math.inf, 0.8 * max(part.reach_px for part in parts)

    def note(self, event: Event, clock: str) -> None:
        """Plain counts are in the totals. The rest are listed."""
        if event.event != "count" or event.doubtful:
            self._events.appendleft((clock, event._replace(picture=None)))

    def scene(self, time_s: float, view: CountView, tally: Mapping[str, Any], fault: str | None) -> partial[Scene]:
        self._tracked_s = time_s if view.state is State.TRACKED else min(self._tracked_s, time_s)
        warning = FAULTS.get(fault or "")
        if not warning and time_s - self._tracked_s > LOST_S:
            warning = "Tracking lost", "The belt's motion cannot be told. Is something in the way?"
        figures = [{"name": name, "value": total, "tone": "large"} for name, total in tally["totals"].items()]
        for name in ("unknowns", "doubts"):
            figures.append({"name": name.title(), "value": tally[name], "tone": "cut" if tally[name] else ""})
        return partial(self._scene, time_s, view, figures, tuple(self._events), warning)

    def _scene(
        self, time_s: float, view: CountView, figures: list, events: Sequence[tuple[str, Event]], warning: Any
    ) -> Scene:
        shapes: list[dict[str, Any]] = [
            {
                "outline": track.match.place(self._outlines[track.match.part]).round(1),
                "tone": "leave" if track.counted else "",
                "is_hidden": track.state is not State.TRACKED,
                "text": "✓" * track.counted + f" {track.match.part}" * (len(self._outlines) > 1),
            }
            for track in view.tracks
        ]
        for _, event in events:
            if event.event == "unknown" and (since_s := time_s - event.time_s) < SHOWN_S:
                reach = self._reach_px
                x, y = np.array([event.x_px, event.y_px]) + np.multiply(view.belt_px_s, since_s)
                shapes.append({"box": (x - reach, y - reach, 2 * reach, 2 * reach), "tone": "cut", "text": "unknown"})
        return {
            "shapes": shapes,
            "gate": view.gate,
            "figures": figures,
            "rows": [_row(*one) for one in events] or [{"title": "", "text": "Nothing unknown or in doubt so far."}],
            "warning": warning,
            "actions": ["gate"],
            "prompt": "Drag the gate or its ends, or draw a new one across the belt.",
        }


def _row(clock: str, event: Event) -> dict[str, str]:
    titles = {"count": "Doubtful count", "reversal": "Went back" if event.change < 0 else "Came again"}
    return {
        "title": titles.get(event.event, event.event.title()),
        "text": " · ".join(filter(None, (clock, event.part, event.reason))),
        "tone": "" if event.event == "reversal" else "cut",
    }


def teaching_scene(name: str) -> Scene:
    return {
        "figures": [{"name": name, "value": "–", "tone": "large"}],  # noqa: RUF001
        "rows": [{"title": "Not counting yet", "text": "Counting begins once the part is taught."}],
        "is_waiting": True,
        "actions": ["teach"],
        "prompt": f"Drag a tight box round one whole “{name}”. The picture stands still while you draw.",
    }


def taught_scene() -> Scene:
    return {"pause": ("The part is taught", "Getting ready to count.")}
