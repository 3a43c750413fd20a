"""How far a belt has moved, in a picture of which much stands still and some moves by itself.

Points and vectors are complex numbers, x + iy.
"""

import math
from typing import NamedTuple

import numpy as np

from stemline.core.frame import Frame, FrameOrder, size_of
from stemline.core.state import State
from stemline.motion.belt_patches import (
    PATCH,
    Detail,
    covered,
    likely_shifts,
    likeness,
    shrunk,
    summit,
    support,
    textured,
)

WORKING_SIDE_PX = 160
LARGEST_SIDE_PX = 400
THINNEST_THING_PX = 8
# Shifts are in pixels of the small picture.
RENEWING_SHIFT = 4.0  # measured from an older picture, a slow belt is told from the bench, and a still one never drifts
SAME = 0.8  # the likeness of a patch with itself in another frame
GOOD_SUPPORT = 0.7
LEAST_SUPPORT = 0.36
LEAST_WEIGHT = 0.6
RIDER_WEIGHT = 4
WIDE_EVERY = 12  # frames: a belt's own pattern fits at many shifts, and what lies on it at only one
FIRST_FRAMES = 3
MOST_PEAKS = 5
SMOOTHING_S = 0.08
DARK_LEVEL = 12
AROUND = np.array([complex(x, y) for y in (-1, 0, 1) for x in (-1, 0, 1)])
NO_RIDERS = np.zeros((0, 3))


class BeltStep(NamedTuple):
    """`moved_px` is since the last frame. It is a guess where `state` is `occluded`, because nothing shows on the
    belt, or `lost`, because nothing fits. An `ambiguous` one was chosen among several that fit.

    `unwatched_s` is the time since the last picture that was neither blank nor frozen, or 0 if this one is either.
    """

    moved_px: complex
    state: State = State.TRACKED
    ambiguous: bool = False
    unwatched_s: float = 0


class BeltMotion:
    """Patches vote for a shift, each by its contrast and by how often its place has moved with the belt.

    `thing_px` is the breadth of the thinnest thing that matters. `heading` is roughly along the belt, or 0.
    """

    def __init__(self, thing_px: float = 90, heading: complex = 0, speed_px_s: float | None = None) -> None:
        self.axis = 0j  # a unit vector, once the belt has run
        self.is_settled = False  # whether things were seen to ride along it. A weave alone can seem to run any way
        self.is_proven = False  # whether a motion has been seen that no other fitted
        self.velocity_px_s = 0j
        self.cruise_px_s = speed_px_s or 0.0  # the speed at which it has lately run
        self.step_px = 1  # of the image, for each pixel of `small`
        self.small = np.zeros((0, 0, 3), np.float32)
        self._trust = np.zeros((0, 0))  # for each patch, from 0 to 1
        self._thing_px, self._heading, self._speed_px_s = thing_px, heading, speed_px_s
        self._order = FrameOrder()
        self._reference: Detail | None = None
        self._shift = self._run = 0j  # since the reference, and lately
        self._time_s = self._watched_s = self._checksum = 0.0
        self._frames = 0

    def update(self, frame: Frame, riders: np.ndarray = NO_RIDERS) -> BeltStep:
        """`riders` are (N, 3) x, y and radius of things known to be on the belt, whose votes weigh more."""
        self._order.admit(frame)
        if self._reference is None:
            self._begin(frame)
        self.small = shrunk(np.ascontiguousarray(np.atleast_3d(frame.left)), self.step_px)
        now, elapsed_s, self._time_s = Detail.of(self.small), frame.time_s - self._time_s, frame.time_s
        self._frames += 1
        axis = self.axis * self.is_settled
        corners, contrast = textured(now.values, axis.real, axis.imag)
        unwatched_s = self._watch(contrast)
        if self._reference is None:
            self._reference = now
            return BeltStep(0j)
        strength = np.minimum(contrast / 6, 1) * (1 + (RIDER_WEIGHT - 1) * covered(corners, self.step_px, riders))
        vote = _Vote(now, self._reference, corners, self._trust[_cells(corners)], strength)
        shift, state, ambiguous = self._choose(vote, elapsed_s)
        moved_px, self._shift = (shift - self._shift) * self.step_px, shift
        if state == State.TRACKED:
            self._note_speed(moved_px, elapsed_s)
            if abs(shift) >= RENEWING_SHIFT:
                self._learn(vote, shift)
        if abs(shift) >= RENEWING_SHIFT or (vote.is_weighty and vote.best_support < 0.5):
            self._reference, self._shift = now, 0j
        return BeltStep(moved_px, state, ambiguous, unwatched_s)

    def settle(self, axis: complex) -> None:
        """From now on, look only along this unit vector. It is still refined."""
        self.axis, self._run, self.is_settled = axis, axis * max(self.small.shape) / 4, True

    def repeats(self, riders: np.ndarray, pitch_px: complex) -> bool:
        """Whether all that shows in the riders' lanes looks the same one pitch further on."""
        now, axis = Detail.of(self.small), pitch_px / abs(pitch_px)
        corners, _ = textured(now.values, axis.real, axis.imag)
        corners = corners[self._in_lanes(corners, riders, axis)]
        fits = likeness(now, now, corners, pitch_px / self.step_px + AROUND).max(axis=0)
        fits = fits[~np.isnan(fits)]
        return len(fits) > 0 and bool((fits > 0.6).mean() > 0.85)

    def assume(self, riders: np.ndarray, axis: complex, speed_px_s: float) -> None:
        """For a picture that repeats: take the riders' lanes for the belt, and choose shifts near this speed."""
        self.settle(axis)
        corners = PATCH * np.argwhere(self._trust >= 0)[:, ::-1]
        self._trust[_cells(corners)] = self._in_lanes(corners, riders, axis)
        self.velocity_px_s = axis * speed_px_s

    def _begin(self, frame: Frame) -> None:
        size = size_of(frame.left)
        step = min(round(max(size) / WORKING_SIDE_PX), int(self._thing_px / THINNEST_THING_PX))
        self.step_px = max(min(max(step, math.ceil(max(size) / LARGEST_SIDE_PX)), min(size) // (3 * PATCH)), 1)
        self._trust = np.zeros((size[1] // self.step_px // PATCH, size[0] // self.step_px // PATCH))
        self._watched_s = frame.time_s

    def _watch(self, contrast: np.ndarray) -> float:
        """A plain belt with nothing on it is not blank, but one that has gone dark is."""
        checksum = float(self.small[::4, ::4].sum(dtype=float))
        frozen = checksum == self._checksum and len(contrast) > 0
        dark = not len(contrast) and checksum < DARK_LEVEL * self.small.size / 16
        self._checksum = checksum
        if frozen or dark:
            return 0
        unwatched_s, self._watched_s = self._time_s - self._watched_s, self._time_s
        return unwatched_s

    def _choose(self, vote: "_Vote", elapsed_s: float) -> tuple[complex, State, bool]:
        """The shift since the reference: near the expected one if that fits well, else wherever it fits best."""
        expected = self._shift + self.velocity_px_s * elapsed_s / self.step_px
        if not vote.is_weighty:
            return (expected if self.axis else self._shift), State.OCCLUDED, False
        shift = vote.refined(expected)
        if vote.best_support >= GOOD_SUPPORT and self._frames % WIDE_EVERY and self._frames > FIRST_FRAMES:
            return shift, State.TRACKED, False
        best, *rivals = self._peaks(vote, shift, expected, elapsed_s)
        for rival in rivals:
            best = rival if _outvotes(rival, best) else best
        rivals = [rival for rival in rivals if abs(rival.shift - best.shift) > PATCH / 2 and not _outvotes(best, rival)]
        vote.best_support, vote.best_fits = best.support, best.fits
        if best.support < LEAST_SUPPORT:
            return expected, State.LOST, False
        self.is_proven |= not rivals and abs(best.shift) > 1
        return best.shift, State.TRACKED, any(rival.merit > 0.97 * best.merit for rival in rivals)

    def _peaks(self, vote: "_Vote", nearest: complex, expected: complex, elapsed_s: float) -> list["_Peak"]:
        """The few shifts that fit best, in order of merit, which is support and nearness to what was expected."""
        shifts = np.concatenate([[nearest, self._shift], self._further(vote)])
        off, reach = np.abs(shifts - expected), 2 + 0.5 * abs(expected - self._shift)
        off = np.minimum(off, np.abs(shifts - self._shift) + 0.5 * reach)  # it may have stopped
        if self._speed_px_s:  # or started
            known = self.axis * self._speed_px_s * elapsed_s / self.step_px
            off = np.minimum(off, np.abs(shifts - self._shift - known) + 0.25 * reach)
        likely, votes = 0.75 + 0.25 / (1 + off / reach), vote.support(shifts)
        votes[0] = vote.best_support
        peaks: list[_Peak] = []
        for n in np.argsort(-votes * likely, kind="stable")[:24].tolist():
            if votes[n] > 0.6 * votes.max() and all(abs(shifts[n] - peak.shift) > 2 for peak in peaks):
                shift = vote.refined(complex(shifts[n]))
                peaks.append(_Peak(vote.best_support * likely[n], shift, vote.best_support, vote.best_fits))
            if len(peaks) == MOST_PEAKS:
                break
        return sorted(peaks, key=lambda peak: -peak.merit)

    def _further(self, vote: "_Vote") -> np.ndarray:
        if not self.is_settled:
            peaks = likely_shifts(vote.now, vote.before, vote.corners[vote.changed], 8)
            turned = peaks * self._heading.conjugate()
            return peaks[np.abs(turned.real) >= 0.7 * np.abs(turned)]
        height, width, _ = self.small.shape
        reach = int(abs(self.axis.real) * width + abs(self.axis.imag) * height) - 2 * PATCH
        return (np.arange(-reach, reach + 1) + 1j * (self._shift / self.axis).imag) * self.axis

    def _note_speed(self, moved_px: complex, elapsed_s: float) -> None:
        if elapsed_s > 0:
            gain = min(elapsed_s / SMOOTHING_S, 0.6) if self._frames > FIRST_FRAMES else 1
            self.velocity_px_s += gain * (moved_px / elapsed_s - self.velocity_px_s)
            share = min(abs(moved_px) / (20 * self.step_px), 1)
            self.cruise_px_s += share * (abs(self.velocity_px_s) - self.cruise_px_s)

    def _learn(self, vote: "_Vote", shift: complex) -> None:
        """Which places are belt, and the line along which it runs."""
        side = max(self.small.shape)
        if (shift * self.axis.conjugate()).real < 0:
            shift = -shift
        self._run = self._run * math.exp(-abs(shift) / (2 * side)) + shift
        if self.axis or abs(self._run) > 0.75 * side:  # further than an arm reaches
            self.axis = self._run / abs(self._run)
            rode = vote.best_fits > SAME
            telling = rode == vote.changed
            cells = _cells(vote.corners[telling])
            self._trust[cells] += 0.3 * (rode[telling] - self._trust[cells])

    def _in_lanes(self, corners: np.ndarray, riders: np.ndarray, axis: complex) -> np.ndarray:
        middles = (corners + PATCH / 2) * self.step_px
        aside = (middles[:, None] - riders[:, :2]) @ (-axis.imag, axis.real)
        return (np.abs(aside) < np.maximum(riders[:, 2], PATCH / 2 * self.step_px)).any(axis=1)


class _Peak(NamedTuple):
    merit: float
    shift: complex
    support: float
    fits: np.ndarray


def _outvotes(first: _Peak, second: _Peak) -> bool:
    """By the patches that tell the two apart, however faint: even parts fit both, and the belt's wear only one."""
    only_first = np.count_nonzero((first.fits > SAME) & (second.fits < 0.55))
    only_second = np.count_nonzero((second.fits > SAME) & (first.fits < 0.55))
    return bool(only_first > 5 * only_second + 3) and first.support > 0.8 * second.support


class _Vote:
    """The patches of one picture, held against an earlier one. One that stands still has a vote only by its `trust`."""

    def __init__(
        self, now: Detail, before: Detail, corners: np.ndarray, trust: np.ndarray, strength: np.ndarray
    ) -> None:
        self.now, self.before = now, before
        changed = likeness(now, before, corners, AROUND[4:5])[0] < SAME
        weights = np.maximum(trust, 0.3 * changed) * strength
        voting = weights > 0
        self.corners, self.changed, self._weights = corners[voting], changed[voting], weights[voting]
        self.is_weighty = bool(weights.sum() > LEAST_WEIGHT)
        self.best_support, self.best_fits = 0.0, self._weights

    def support(self, shifts: np.ndarray) -> np.ndarray:
        weightiest = np.argsort(-self._weights, kind="stable")[:96]
        return support(likeness(self.now, self.before, self.corners[weightiest], shifts), self._weights[weightiest])

    def refined(self, start: complex) -> complex:
        """The nearest peak, to a fraction of a pixel. Notes how well it fits."""
        shift = complex(round(start.real), round(start.imag))
        for tries_left in (2, 1, 0):
            fits = likeness(self.now, self.before, self.corners, shift + AROUND)
            votes = support(fits, self._weights).tolist()
            if not tries_left or max(votes) <= votes[4] + 0.02:
                break
            shift += complex(AROUND[votes.index(max(votes))])
        x, y, self.best_fits = summit(fits, self._weights)
        self.best_support = float(support(self.best_fits[None], self._weights)[0])
        return shift + complex(x, y)


def _cells(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return corners[:, 1] // PATCH, corners[:, 0] // PATCH
