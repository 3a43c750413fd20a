"""When the pictures cannot say how far the belt went."""

from collections.abc import Iterator

import numpy as np

from stemline.core.state import State
from stemline.line.counting.gate import HEADINGS, Gate
from stemline.line.events import CountSettings, Segment
from stemline.motion.belt import FIRST_FRAMES, BeltMotion, BeltStep

EVEN_ROW = 3  # parts
AMBIGUOUS_FRAMES = 5


class Doubts:
    def __init__(self, settings: CountSettings, motion: BeltMotion) -> None:
        self._settings, self._motion = settings, motion
        self._frames, self._ambiguous, self._said_ambiguous = 0, 0, False
        self.leeway_px = 0.0  # how far the travel may be out since parts were last seen
        self._blind_px, self._said_askew = 0.0, False
        self._pitch_px = 0.0  # of an even row that the settings do not explain

    def of_step(self, step: BeltStep, room_px: float, parts_in_view: int) -> Iterator[str]:
        """`room_px` is how far the belt can run without a part passing unseen."""
        is_unsure = step.state != State.TRACKED or step.ambiguous
        unseen_px = step.unwatched_s * self._motion.cruise_px_s
        if is_unsure and unseen_px > room_px:
            yield f"no pictures for {step.unwatched_s:.2f} s, in which parts may have passed unseen"
        elif is_unsure and parts_in_view and self._blind_px <= room_px < self._blind_px + unseen_px:
            yield "the belt and its parts were hidden for so long that some may have passed unseen"
        self._blind_px = (self._blind_px + unseen_px) * is_unsure
        self.leeway_px = min(self.leeway_px + 2 * unseen_px * is_unsure, 4 * room_px)
        self._frames += 1
        if self._frames == FIRST_FRAMES and self._pitch_px and not self._motion.is_proven:
            self._said_ambiguous = True
            yield (
                f"parts lie evenly, {self._pitch_px:.0f} px apart, on a plain belt, which can then seem slower "
                "than it is, or to stand still or run backward. Give its direction and speed"
            )
        self._ambiguous = max(self._ambiguous + (1 if step.ambiguous and parts_in_view > 1 else -1), 0)
        if self._ambiguous >= AMBIGUOUS_FRAMES and not self._said_ambiguous:
            self._said_ambiguous = True
            yield "the belt's motion is ambiguous: several speeds fit the pictures. Give its direction and speed"

    def of_heading(self, went: complex, gate: Segment | None, size: tuple[int, int]) -> Iterator[str]:
        """`went` is the way that things have been seen to go."""
        if gate and not self._said_askew and not Gate.across(went, size, gate):
            self._said_askew = True
            yield "the belt runs along the gate, so that nothing crosses it. Check the gate and the direction"

    def note_even_row(self, riders: np.ndarray) -> None:
        """Evenly spaced parts on a plain belt look the same whatever number of pitches it moves by."""
        settings, pitch = self._settings, self._pitch(riders)
        if pitch is None:
            return
        axis = pitch / abs(pitch)
        if settings.direction and (axis / HEADINGS[settings.direction]).real < 0:
            axis = -axis
        self._motion.assume(riders, axis, (settings.speed_px_s or 0) * bool(settings.direction))
        self._pitch_px = 0 if settings.direction and settings.speed_px_s else abs(pitch)

    def _pitch(self, riders: np.ndarray) -> complex | None:
        """The shortest step between two parts by which the picture repeats."""
        if len(riders) < (2 if self._settings.speed_px_s else EVEN_ROW):
            return None
        points = riders[:, :2] @ (1, 1j)
        steps = points - points[np.abs(points - points.mean()).argmin()]
        if self._settings.direction:
            turned = steps / HEADINGS[self._settings.direction]
            steps = steps[np.abs(turned.imag) <= 0.8 * np.abs(turned.real)]
        nearest = sorted(steps.tolist(), key=abs)[1:9]
        return next((step for step in nearest if self._motion.repeats(riders, step)), None)
