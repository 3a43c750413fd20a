"""Notices when a camera's pictures stop showing the belt: dark, frozen or late."""

from collections import deque
from statistics import median
from typing import Literal, NamedTuple

import cv2
import numpy as np

from stemline.core.frame import as_grey

Fault = Literal["dark", "frozen", "stalled"]

LASTING_S = 1.0  # a shorter fault is the Counter's to bridge or to doubt
SAMPLE, BLOCKS = (64, 48), (16, 12)
DARK_LEVEL = 30
RECENT, RESTLESS_FRAMES = 15, 5
REPEAT_SHARE = 0.05  # of the pixels, which a codec may go on touching up in a picture that stands
JUMP = 2.0  # times the most that the picture has lately moved
LEAST_MOVE = 0.3  # grey levels; noise and a codec's keyframes stay under it


class Notice(NamedTuple):
    """A fault that began at `since_s`. It goes on while `until_s` is None."""

    fault: Fault
    since_s: float
    until_s: float | None = None


class CameraWatch:
    """`fault` is what is wrong now, `seen_s` the last good picture's time, and `dropped` the frames never seen.

    A stopped belt is not a frozen camera, though a codec makes its pictures just as alike. Noise keeps pixels changing
    right up to a freeze, whereas a codec's changes die away. A freeze that was itself compressed shows only at its
    end, when the picture jumps.
    """

    def __init__(self) -> None:
        self.fault: Fault | None = None
        self.dropped, self.seen_s = 0, 0.0
        self._frame, self._time_s = -1, 0.0
        self._intervals_s: deque[float] = deque(maxlen=RECENT)
        self._sample = self._blocks = np.empty(0)
        self._level = float(DARK_LEVEL)  # the belt's brightness
        self._changes: deque[np.ndarray] = deque(maxlen=RESTLESS_FRAMES)  # of the last frames in a row that differed
        self._moves: deque[float] = deque(maxlen=8 * RECENT)  # how much the picture changed, when it did
        self._lit_s = self._changed_s = self._moved_s = 0.0
        self._repeated_s, self._leap = -np.inf, (0.0, 0.0)

    def update(self, frame: int, time_s: float, image: np.ndarray) -> list[Notice]:
        sample = as_grey(cv2.resize(image, SAMPLE, interpolation=cv2.INTER_NEAREST))
        blocks = cv2.resize(sample.astype(np.float32), BLOCKS, interpolation=cv2.INTER_AREA)
        if self._frame < 0:
            self._sample, self._blocks = sample, blocks
            self.seen_s = self._lit_s = self._changed_s = self._moved_s = time_s
        notices = []
        if self._frame >= 0 and (self._is_late(frame, time_s) or self.fault == "stalled"):
            notices = self._enter("stalled", self._time_s, time_s) + self._enter(None, time_s, time_s)
            self._lit_s = self._changed_s = self._moved_s = time_s
        if self._is_dark(blocks):
            self._changed_s = self._moved_s = time_s
            self._changes.clear()
            if time_s - self._lit_s >= LASTING_S:
                notices += self._enter("dark", self._lit_s, time_s)
        else:
            self._lit_s = time_s
            is_frozen = self._is_frozen(sample, time_s)
            notices += self._jump(blocks, time_s)
            notices += self._enter("frozen" if is_frozen else None, self._changed_s, time_s)
        self._frame, self._time_s, self._sample, self._blocks = frame, time_s, sample, blocks
        return notices

    def wait(self, time_s: float) -> list[Notice]:
        """No picture has come by now."""
        return self._enter("stalled", self._time_s, time_s) if time_s - self._time_s > 2 * self._patience_s() else []

    def finish(self, time_s: float) -> list[Notice]:
        return [Notice(self.fault, self.seen_s, time_s)] if self.fault else []

    def _enter(self, fault: Fault | None, since_s: float, now_s: float) -> list[Notice]:
        if fault and fault == self.fault:
            return []
        notices = self.finish(now_s)
        self.fault, self.seen_s = fault, now_s if notices else since_s
        return [*notices, Notice(fault, self.seen_s)] if fault else notices

    def _patience_s(self) -> float:
        return max(LASTING_S, 4 * median(self._intervals_s)) if self._intervals_s else 10 * LASTING_S

    def _is_late(self, frame: int, time_s: float) -> bool:
        step_s, frames = time_s - self._time_s, frame - self._frame
        usual_s = median(self._intervals_s) if self._intervals_s else 0
        is_late = step_s > LASTING_S and step_s > self._patience_s()
        # Where times are those of arrival they are uneven, and say nothing of single frames.
        is_even = usual_s > 0 and min(self._intervals_s) > 0.75 * usual_s
        self.dropped += max(frames, round(step_s / usual_s) if is_even else 0) - 1
        self._intervals_s.append(step_s / frames)
        return is_late

    def _is_dark(self, blocks: np.ndarray) -> bool:
        """Nothing is bright, and the belt is far darker than it was: an empty black belt is no fault."""
        level = float(np.sort(blocks, axis=None)[blocks.size // 2])
        if level < self._level / 3 and blocks.max() < DARK_LEVEL:
            return True
        self._level += 0.01 * (level - self._level) if self._frame > 0 and self.fault != "dark" else level - self._level
        return False

    def _was_restless(self) -> bool:
        """Whether pixels kept changing in every row and column, as with a sensor's noise. Clipped ones cannot."""
        if len(self._changes) < RESTLESS_FRAMES:
            return False
        changed = np.array(self._changes) > 0
        alive = changed | np.isin(self._sample, (0, 255))
        return min(alive.mean((0, 1)).min(), alive.mean((0, 2)).min()) > 0.25 and changed.mean((1, 2)).min() > 0.4

    def _is_frozen(self, sample: np.ndarray, time_s: float) -> bool:
        change = cv2.absdiff(sample, self._sample)
        if (changed := cv2.countNonZero(change)) < REPEAT_SHARE * change.size:
            self._repeated_s = time_s
        if not changed:
            return time_s - self._changed_s >= LASTING_S and self._was_restless()
        if self._time_s > self._changed_s:
            self._changes.clear()
        self._changes.append(change)
        self._changed_s = time_s
        return False

    def _jump(self, blocks: np.ndarray, time_s: float) -> list[Notice]:
        """A freeze that ended a frame ago, in one leap. A belt that starts, or a hand, goes on changing the picture."""
        gain = (cv2.mean(blocks)[0] + 1) / (cv2.mean(self._blocks)[0] + 1)  # a change of light is no move
        move = cv2.meanStdDev(blocks - gain * self._blocks)[1].item()
        (since_s, leap), self._leap = self._leap, (0.0, 0.0)
        notices = [Notice("frozen", since_s), Notice("frozen", since_s, self._time_s)] if leap > JUMP * move else []
        usual = max(self._moves, default=0.0)
        if move > max(0.15 * usual, LEAST_MOVE):
            has_stood = time_s - self._moved_s >= LASTING_S and self._repeated_s > self._moved_s and not self.fault
            if has_stood and len(self._moves) >= RECENT and move > JUMP * usual:
                self._leap = self._moved_s, move
            else:
                self._moves.append(move)
            self._moved_s = time_s
        return notices
