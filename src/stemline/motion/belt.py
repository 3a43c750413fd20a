"""How far a belt has moved, in a picture of which much stands still and some moves by itself."""

import math
from typing import NamedTuple

import numpy as np

from stemline.core.frame import Frame, FrameOrder, size_of
from stemline.core.state import State
from stemline.motion.belt_patches import PATCH, Detail, likely_shifts, likeness, shrunk, support, textured

WORKING_SIDE_PX = 160
LARGEST_SIDE_PX = 400
THINNEST_THING_PX = 8
# Shifts are in pixels of the small picture.
RENEWING_SHIFT = 4.0  # measured from an older picture, a slow belt is told from the bench, and a still one never drifts
SAME = 0.75  # the likeness of a patch with itself in another frame
GOOD_SUPPORT = 0.7
LEAST_SUPPORT = 0.36
LEAST_WEIGHT = 0.6
RIDER_WEIGHT = 4
SMOOTHING_S = 0.08
AROUND = np.array([(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])


class BeltStep(NamedTuple):
    """`moved_px` is since the last frame. It is a guess where `state` is `occluded`, because nothing shows on the
    belt, or `lost`, because nothing fits. An `ambiguous` one was chosen among several that fit.
    """

    time_s: float
    moved_px: np.ndarray
    state: State = State.TRACKED
    ambiguous: bool = False


class BeltMotion:
    """Patches vote for a shift, each by its contrast and by how often its place has moved with the belt.

    `thing_px` is the width of the thinnest thing that matters. `heading`, x + iy, is roughly along the belt, or 0.
    """

    def __init__(self, thing_px: float = 90, heading: complex = 0, speed_px_s: float | None = None):
        self.axis: np.ndarray | None = None  # a unit vector, once it is sure
        self.velocity_px_s = np.zeros(2)
        self.cruise_px_s = speed_px_s or 0.0  # the speed at which it has lately run
        self.step_px = 1  # of the image, for each pixel of `small`
        self.small = np.zeros((0, 0, 3), np.float32)
        self.trust = np.zeros((0, 0))  # for each patch, from 0 to 1
        self._thing_px, self._heading, self._speed_px_s = thing_px, heading, speed_px_s
        self._order = FrameOrder()
        self._reference: Detail | None = None
        self._shift, self._run = np.zeros(2), np.zeros(2)  # since the reference, and lately
        self._time_s, self._frames = 0.0, 0

    def update(self, frame: Frame, riders: np.ndarray | None = None) -> BeltStep:
        """`riders` are (N, 3) x, y and radius of things known to be on the belt, whose votes weigh more."""
        self._order.admit(frame)
        if self._reference is None:
            self._begin(size_of(frame.left))
        self.small = shrunk(np.ascontiguousarray(np.atleast_3d(frame.left)), self.step_px)
        now, elapsed_s, self._time_s = Detail.of(self.small), frame.time_s - self._time_s, frame.time_s
        self._frames += 1
        if self._reference is None:
            self._reference = now
            return BeltStep(frame.time_s, np.zeros(2))
        corners, contrast = textured(now.values, *((0.0, 0.0) if self.axis is None else self.axis))
        vote = _Vote(now, self._reference, corners)
        vote.weigh(self._trust_at(corners), contrast, self._covered(corners, riders))
        expected = self._shift + self.velocity_px_s * elapsed_s / self.step_px
        shift, state, ambiguous = self._choose(vote, expected, elapsed_s)
        moved_px, self._shift = (shift - self._shift) * self.step_px, shift
        if state == State.TRACKED:
            self._note_speed(moved_px, elapsed_s)
        if math.hypot(*shift) >= RENEWING_SHIFT or state == State.LOST or vote.best_support < 0.5 * vote.weighty:
            if state == State.TRACKED and math.hypot(*shift) >= RENEWING_SHIFT:
                self._learn(vote, shift)
            self._reference, self._shift = now, np.zeros(2)
        return BeltStep(frame.time_s, moved_px, state, ambiguous)

    def settle(self, axis: np.ndarray) -> None:
        """From now on, look only along this unit vector. It is still refined."""
        if self.axis is None:
            self.axis, self._run = axis, axis * max(self.small.shape) / 4

    def repeats(self, riders: np.ndarray, pitch_px: np.ndarray) -> bool:
        """Whether all that shows in the riders' lanes looks the same one pitch further on."""
        now, axis = Detail.of(self.small), pitch_px / math.hypot(*pitch_px)
        corners, _ = textured(now.values, *axis)
        corners = corners[self._in_lanes(corners, riders, axis)]
        fits = likeness(now, now, corners, np.rint(pitch_px / self.step_px).astype(int) + AROUND).max(axis=0)
        fits = fits[~np.isnan(fits)]
        return len(fits) > 0 and bool((fits > 0.6).mean() > 0.85)

    def assume(self, riders: np.ndarray, axis: np.ndarray, velocity_px_s: np.ndarray) -> None:
        """For a picture that repeats: take the riders' lanes for the belt, and choose shifts near this velocity."""
        self.settle(axis)
        corners = PATCH * np.argwhere(self.trust >= 0)[:, ::-1]
        self.trust[:] = self._in_lanes(corners, riders, axis).reshape(self.trust.shape)
        self.velocity_px_s = velocity_px_s

    def _begin(self, size: tuple[int, int]) -> None:
        step = min(round(max(size) / WORKING_SIDE_PX), int(self._thing_px / THINNEST_THING_PX))
        self.step_px = max(min(max(step, math.ceil(max(size) / LARGEST_SIDE_PX)), min(size) // (3 * PATCH)), 1)
        self.trust = np.zeros((size[1] // self.step_px // PATCH, size[0] // self.step_px // PATCH))

    def _choose(self, vote: "_Vote", expected: np.ndarray, elapsed_s: float) -> tuple[np.ndarray, State, bool]:
        """The shift since the reference: near the expected one if that fits well, else wherever it fits best."""
        if not vote.weighty:
            coasting = self.axis is not None
            return (expected if coasting else self._shift), State.OCCLUDED, False
        guesses = [expected, self._shift]
        if self._speed_px_s and self.axis is not None:
            known = self.axis * self._speed_px_s * elapsed_s / self.step_px
            guesses += [self._shift + known, self._shift - known]
        shifts = np.rint(expected).astype(int) + AROUND
        votes = vote.support(shifts)
        # Now and then in any case, since a belt's own pattern fits at many shifts and what lies on it at only one.
        if votes.max() < GOOD_SUPPORT or self._frames % 8 == 0:
            shifts = np.concatenate([shifts, np.rint(self._shift).astype(int) + AROUND, self._further(vote)])
            votes = np.concatenate([votes, vote.support(shifts[len(votes) :])])
        reach = 2 + 0.5 * math.hypot(*(expected - self._shift))
        off = np.linalg.norm(shifts[:, None] - np.array(guesses), axis=2) / reach + [0, 0.5, 0.25, 1][: len(guesses)]
        merit = votes * (0.75 + 0.25 / (1 + off.min(axis=1)))
        best = int(merit.argmax())
        shift = vote.refined(shifts[best])
        if vote.best_support < LEAST_SUPPORT:
            return expected, State.LOST, False
        rivals = np.abs(shifts - shifts[best]).max(axis=1) > PATCH // 2
        return shift, State.TRACKED, bool((merit[rivals] > 0.97 * merit[best]).any())

    def _further(self, vote: "_Vote") -> np.ndarray:
        if self.axis is None:
            peaks = likely_shifts(vote.now, vote.before, vote.corners[vote.changed], 8)
            turned = (peaks @ (1, 1j)) * self._heading.conjugate()
            return peaks[np.abs(turned.real) >= 0.7 * np.abs(turned)]
        reach = int(np.abs(self.axis) @ self.small.shape[1::-1]) - 2 * PATCH
        aside = self._shift - self.axis * (self._shift @ self.axis)
        return np.rint(aside + np.arange(-reach, reach + 1)[:, None] * self.axis).astype(int)

    def _note_speed(self, moved_px: np.ndarray, elapsed_s: float) -> None:
        if elapsed_s > 0:
            gain = min(elapsed_s / SMOOTHING_S, 0.6) if self._frames > 2 else 1
            self.velocity_px_s = self.velocity_px_s + gain * (moved_px / elapsed_s - self.velocity_px_s)
            share = min(math.hypot(*moved_px) / (20 * self.step_px), 1)
            self.cruise_px_s += share * (math.hypot(*self.velocity_px_s) - self.cruise_px_s)

    def _learn(self, vote: "_Vote", shift: np.ndarray) -> None:
        """Which places are belt, and the line along which it runs."""
        length, side = math.hypot(*shift), max(self.small.shape)
        if self.axis is not None and shift @ self.axis < 0:
            shift = -shift
        self._run = self._run * math.exp(-length / (2 * side)) + shift
        if self.axis is not None or math.hypot(*self._run) > 0.75 * side:  # further than an arm reaches
            self.axis = self._run / math.hypot(*self._run)
            rode, stood = vote.best_fits > SAME, ~vote.changed
            columns, rows = (vote.corners[rode != stood] // PATCH).T
            self.trust[rows, columns] += 0.3 * (rode[rode != stood] - self.trust[rows, columns])

    def _trust_at(self, corners: np.ndarray) -> np.ndarray:
        return self.trust[corners[:, 1] // PATCH, corners[:, 0] // PATCH]

    def _middles_px(self, corners: np.ndarray) -> np.ndarray:
        return (corners + PATCH / 2) * self.step_px

    def _covered(self, corners: np.ndarray, riders: np.ndarray | None) -> np.ndarray:
        if riders is None:
            return np.zeros(len(corners), bool)
        x, y = self._middles_px(corners).T[:, :, None]
        return ((x - riders[:, 0]) ** 2 + (y - riders[:, 1]) ** 2 < riders[:, 2] ** 2).any(axis=1)

    def _in_lanes(self, corners: np.ndarray, riders: np.ndarray, axis: np.ndarray) -> np.ndarray:
        aside = (self._middles_px(corners)[:, None] - riders[:, :2]) @ (-axis[1], axis[0])
        return (np.abs(aside) < np.maximum(riders[:, 2], PATCH / 2 * self.step_px)).any(axis=1)


class _Vote:
    """The patches of one picture, held against an earlier one."""

    def __init__(self, now: Detail, before: Detail, corners: np.ndarray) -> None:
        self.now, self.before, self.corners = now, before, corners
        self.changed = likeness(now, before, corners, AROUND[4:5])[0] < SAME
        self.best_support, self.best_fits = 0.0, np.zeros(len(corners))

    def weigh(self, trust: np.ndarray, contrast: np.ndarray, on_rider: np.ndarray) -> None:
        """A patch that stands still has a vote only where the belt has been seen to run."""
        strength = np.minimum(contrast / 6, 1) * np.where(on_rider, RIDER_WEIGHT, 1)
        self._weights = np.maximum(trust, 0.3 * self.changed) * strength
        self.weighty = bool(self._weights.sum() > LEAST_WEIGHT)

    def support(self, shifts: np.ndarray) -> np.ndarray:
        voting = self._weights > 0
        return support(likeness(self.now, self.before, self.corners[voting], shifts), self._weights[voting])

    def refined(self, shift: np.ndarray) -> np.ndarray:
        """Climbs to the peak, and fits a parabola each way to the patches that agree with it."""
        for _ in range(3):
            fits = likeness(self.now, self.before, self.corners, shift + AROUND)
            votes = support(fits, self._weights)
            if votes.max() <= votes[4] + 1e-3:
                break
            shift = shift + AROUND[votes.argmax()]
        self.best_fits = fits.max(axis=0)
        self.best_support = float(support(np.fmax.reduce(fits)[None], self._weights)[0])
        agreeing = self.best_fits > 0.6
        heights = fits[:, agreeing] @ self._weights[agreeing]
        before, after = heights[[3, 1]], heights[[5, 7]]
        return shift + np.clip(0.5 * (after - before) / np.maximum(2 * heights[4] - before - after, 1e-9), -0.7, 0.7)
