"""What a Counter is told, and what it reports."""

from typing import Any, Literal, NamedTuple

import numpy as np
from pydantic import Field

from stemline.core.errors import InputError
from stemline.core.settings import Settings
from stemline.core.state import State
from stemline.line.match import Match

Direction = Literal["right", "left", "up", "down"]
Segment = tuple[float, float, float, float]  # x1, y1, x2, y2


class CountSettings(Settings):
    """Where parts are counted, and what is known of the belt."""

    gate: Segment | None = Field(default=None, description="By default across the middle, square to the belt.")
    direction: Direction | None = Field(default=None, description="Forward. By default, as the belt first runs.")
    speed_px_s: float | None = Field(default=None, gt=0, description="The belt's speed while it runs.")

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        if self.gate and np.hypot(self.gate[2] - self.gate[0], self.gate[3] - self.gate[1]) < 1:
            raise InputError("The gate has no length. Give two points, one on each side of the belt: X1,Y1,X2,Y2.")


class Event(NamedTuple):
    """Something that happened at the gate. Fields that do not apply are None.

    count: a part's first forward crossing, with a `change` of 1.
    reversal: it crosses back (-1), or forward again after that (1). The sum of `change` is the net count.
    unknown: anything else crosses, and `reason` says what is known of it.
    doubt: the count may be wrong from here on, for `reason`.

    Unknown things and `doubtful` counts come with a small `picture`.
    """

    event: Literal["count", "reversal", "unknown", "doubt"]
    time_s: float
    part: str | None = None
    change: int = 0
    track_id: int | None = None
    x_px: float | None = None
    y_px: float | None = None
    angle_deg: float | None = None
    score: float | None = None
    reason: str | None = None
    doubtful: bool = False
    picture: np.ndarray | None = None


class PartTrack(NamedTuple):
    """A part in view, where it is now. It is `counted` while its crossing is in the totals."""

    track_id: int
    match: Match
    state: State
    counted: bool


class CountView(NamedTuple):
    """One frame's result. `state` is `lost` while the belt's motion cannot be told.

    `gate` is None until the belt's direction is known, unless it was set. `belt_px_s` is the velocity, x and y.
    """

    events: list[Event]
    tracks: list[PartTrack]
    state: State
    gate: Segment | None
    belt_px_s: tuple[float, float]
