"""When the pictures cannot say how far the belt went."""

import math
from collections.abc import Iterator

import numpy as np

from stemline.core.state import State
from stemline.line.counting.gate import HEADINGS
from stemline.line.events import CountSettings
from stemline.motion.belt import BeltMotion, BeltStep

EVEN_ROW = 3  # parts
BLANK_LEVELS = 1.0
AMBIGUOUS_FRAMES = 5


class Doubts:
    def __init__(self, settings: CountSettings, motion: BeltMotion) -> None:
        self._settings, self._motion = settings, motion
        self._shown_s: float | None = None
        self._small = motion.small
        self._ambiguous, self._said_ambiguous = 0, False

    def of_step(self, step: BeltStep, room_px: float, parts_in_view: int) -> Iterator[str]:
        """`room_px` is how far the belt can run without a part passing unseen."""
        small = self._motion.small
        fresh = small.shape != self._small.shape or not np.array_equal(small[::5, ::5], self._small[::5, ::5])
        self._small = small
        if fresh and small[::5, ::5].std(axis=(0, 1)).max() > BLANK_LEVELS:
            gap_s = 0 if self._shown_s is None else step.time_s - self._shown_s
            self._shown_s = step.time_s
            if step.state != State.TRACKED and gap_s * self._motion.cruise_px_s > room_px:
                yield f"no pictures for {gap_s:.2f} s, in which parts may have passed unseen"
        self._ambiguous = max(self._ambiguous + (1 if step.ambiguous and parts_in_view > 1 else -1), 0)
        if self._ambiguous >= AMBIGUOUS_FRAMES and not self._said_ambiguous:
            self._said_ambiguous = True
            yield "the belt's motion is ambiguous: several speeds fit the pictures. Give its direction and speed"

    def of_even_row(self, riders: np.ndarray) -> Iterator[str]:
        """Evenly spaced parts on a plain belt look the same whatever number of pitches it moves by."""
        settings, pitch = self._settings, self._pitch(riders)
        if pitch is None:
            return
        axis = pitch / math.hypot(*pitch)
        if settings.direction:
            heading = HEADINGS[settings.direction]
            axis *= math.copysign(1, axis @ (heading.real, heading.imag))
        self._motion.assume(riders, axis, axis * (settings.speed_px_s or 0) * bool(settings.direction))
        if not (settings.direction and settings.speed_px_s):
            self._said_ambiguous = True
            yield (
                f"parts lie evenly, {math.hypot(*pitch):.0f} px apart, on a plain belt, which can then seem slower "
                "than it is, or to stand still or run backward. Give its direction and speed"
            )

    def _pitch(self, riders: np.ndarray) -> np.ndarray | None:
        """The shortest step between two parts by which the picture repeats."""
        if len(riders) < EVEN_ROW:
            return None
        middle = riders[np.linalg.norm(riders[:, :2] - riders[:, :2].mean(axis=0), axis=1).argmin(), :2]
        steps = riders[:, :2] - middle
        if self._settings.direction:
            turned = (steps @ (1, 1j)) / HEADINGS[self._settings.direction]
            steps = steps[np.abs(turned.imag) <= 0.8 * np.abs(turned.real)]
        for step in steps[np.argsort(np.linalg.norm(steps, axis=1), kind="stable")[1:9]]:
            if self._motion.repeats(riders, step):
                return step
        return None
