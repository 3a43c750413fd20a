"""How far a belt has moved, in a picture of which much stands still and some moves by itself.

Points and vectors are complex numbers, x + iy.
"""

import math
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.arrays import read_only
from stemline.core.frame import Frame, FrameOrder, size_of
from stemline.core.state import State
from stemline.motion.belt_patches import PATCH, Detail, likely_shifts, likeness, shrunk, textured
from stemline.motion.belt_vote import AROUND, SAME, UNLIKE, VOUCHED, Peak, Vote

WORKING_SIDE_PX = 160
LARGEST_SIDE_PX = 800
THINNEST_THING_PX = 8
# Shifts are in pixels of the small picture.
RENEWING_SHIFT = 4.0  # measured from an older picture, a slow belt is told from the bench, and a still one never drifts
GOOD_SUPPORT = 0.7
LEAST_MERIT = 0.32
LEAST_RECORD = 1.0
WIDE_EVERY = 12  # frames: a belt's own pattern fits at many shifts, and what lies on it at only one
FIRST_FRAMES = 3
MOST_PEAKS = 5
SMOOTHING_S = 0.08
DARK_LEVEL = 12
LONGEST_LOST_S = 1.5  # after which any motion is better than none


class BeltStep(NamedTuple):
    """`moved_px` is since the last frame. It is a guess where `state` is `occluded`, because nothing shows on the
    belt, or `lost`, because nothing fits. An `ambiguous` one was chosen among several that fit.

    `unwatched_s` is the time since the last picture that was neither blank nor frozen, or 0 if this one is either.
    """

    moved_px: complex
    state: State = State.TRACKED
    ambiguous: bool = False
    unwatched_s: float = 0


class _Pace(NamedTuple):
    """How far the belt may have gone: at its last velocity, at its usual speed, and at that since a fresh picture."""

    step: complex
    cruise: float
    unwatched: float


class BeltMotion:
    """Patches vote for a shift, each by its contrast, by how often its place has moved with the belt, and by
    whether what it shows has done so.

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
        self._record = np.zeros((0, 0), np.float32)  # for each pixel of the reference, how surely it rides
        self._shift = self._run = 0j  # since the reference, and lately
        self._time_s = self._watched_s = self._checksum = self._last_record = self._found_s = 0.0
        self._is_checked = False  # whether arms were marked since the belt was lost, so that what stands still is belt
        self._frames = self._misfits = 0
        self._has_run = False  # since riders were last vouched for

    def update(self, frame: Frame, is_loaded: bool = False) -> BeltStep:
        """On a belt that `is_loaded` with known things, a motion that none of them shares is taken for an arm's."""
        self._order.admit(frame)
        if self._reference is None:
            self._begin(frame)
        self.small = shrunk(read_only(np.atleast_3d(frame.left)), self.step_px)
        now, elapsed_s, self._time_s = Detail.of(self.small), frame.time_s - self._time_s, frame.time_s
        self._frames += 1
        axis = self.axis * self.is_settled
        corners, contrast = textured(now.values, axis.real, axis.imag)
        unwatched_s = self._watch(contrast)
        if self._reference is None:
            self._reference, self._record = now, np.zeros_like(now.values)
            return BeltStep(0j)
        pace = self._pace(elapsed_s, max(elapsed_s, unwatched_s))
        clear = self._clear[_cells(corners)]
        vote = Vote(now, self._reference, self._record, corners[clear])
        vote.weigh(contrast[clear], self._trust[_cells(vote.corners)], self._shift + np.array([0, pace.step]))
        peak, state, ambiguous = self._choose(vote, pace, is_loaded and self.is_settled)
        moved_px, self._shift = (peak.shift - self._shift) * self.step_px, peak.shift
        self._last_record = max(peak.record, 0.6 * self._last_record)
        if state != State.LOST:
            self._found_s, self._is_checked = frame.time_s, False
        has_run = abs(peak.shift) >= RENEWING_SHIFT
        if state == State.TRACKED or not self.axis:
            self._note_speed(moved_px, elapsed_s)
        if state == State.TRACKED and has_run:
            self._learn(vote, peak)
            self._has_run = True
        if has_run or (vote.is_weighty and peak.support < 0.5):
            self._reference, self._record, self._shift = now, vote.handed_on(peak, has_run), 0j
        return BeltStep(moved_px, state, ambiguous, unwatched_s)

    def vouch(self, riders: np.ndarray, intruders: np.ndarray) -> None:
        """What is known of the last frame. `riders` are (N, 3) x, y and radius of things whose votes weigh most.

        `intruders` marks the pixels of `small` that reach over the belt from its side. They have no vote.
        """
        rows, columns = self._trust.shape
        cells = intruders[: rows * PATCH, : columns * PATCH].astype(np.float32)
        self._clear = cv2.resize(cells, (columns, rows), interpolation=cv2.INTER_AREA) < 0.1
        # A record that strayed onto the bench would else hold the belt still for good.
        self._record = np.minimum(self._record, 1) * np.float32(1 if self._has_run else 0.4)
        self._has_run, self._is_checked = False, self._found_s < self._time_s
        for x, y, radius in (riders / self.step_px).tolist():
            middle = round(x - self._shift.real), round(y - self._shift.imag)
            cv2.circle(self._record, middle, round(radius), VOUCHED, -1)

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
        self._clear, self._watched_s = np.ones(self._trust.shape, bool), frame.time_s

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

    def _pace(self, elapsed_s: float, unwatched_s: float) -> _Pace:
        """A picture or two that repeat were the camera's fault. More may be of a belt that stood."""
        cruise, ran_s = self.cruise_px_s / self.step_px, unwatched_s if unwatched_s < 3.5 * elapsed_s else elapsed_s
        return _Pace(self.velocity_px_s * elapsed_s / self.step_px, cruise * ran_s, cruise * unwatched_s)

    def _choose(self, vote: Vote, pace: _Pace, is_loaded: bool) -> tuple[Peak, State, bool]:
        """The shift since the reference: one step on if that fits well, else the best of a wide search."""
        guess = vote.guess(self._shift + (pace.step if self.axis else 0))
        if not vote.is_weighty:
            return guess, State.OCCLUDED, False
        nearest, needed = vote.peak_near(self._shift + pace.step), max(LEAST_RECORD, 0.25 * self._last_record)
        went, has_begun = nearest.shift - self._shift, self._frames > FIRST_FRAMES
        if has_begun and abs(pace.step) > RENEWING_SHIFT and abs(went - pace.step) > 0.6 and vote.is_still():
            return vote.peak_near(self._shift), State.TRACKED, False  # a stop, rather than a jump of just one pitch
        misfits_before, self._misfits = self._misfits, nearest.misfits()
        if (
            nearest.support >= GOOD_SUPPORT
            and nearest.record >= needed * is_loaded
            and self._misfits < misfits_before + 4  # on a woven belt, the parts are the few that notice a change
            and (not self._speed_px_s or min(abs(went - pace.cruise * self.axis) - 0.15 * pace.cruise, abs(went)) < 0.4)
            and self._frames % (WIDE_EVERY if self.is_settled else 3)
            and has_begun
        ):
            return nearest, State.TRACKED, False
        peaks = self._credible(self._peaks(vote, nearest, pace), nearest, pace, needed * is_loaded)
        if not peaks:
            return guess, State.LOST, False
        best = peaks[0]
        for rival in peaks[1:]:
            if rival.outvotes(best) and (rival.vouched or (not is_loaded and self._clear.all())):  # not an arm
                best = rival
        rivals = [rival for rival in peaks if abs(rival.shift - best.shift) > PATCH / 2 and not best.outvotes(rival)]
        self._misfits = best.misfits()
        self.is_proven |= not rivals and abs(best.shift) > 1
        return best, State.TRACKED, any(rival.merit > 0.97 * best.merit for rival in rivals)

    def _peaks(self, vote: Vote, nearest: Peak, pace: _Pace) -> list[Peak]:
        """The few shifts that fit best, in order of merit, which is support times likelihood."""
        shifts = np.concatenate([[nearest.shift, self._shift], self._further(vote)])
        likely = self._likelihood(shifts - self._shift, pace)
        merits = vote.support(shifts) * likely
        dissent = vote.support(shifts, nearest.fits < UNLIKE) * likely  # on a woven belt, that of the parts
        peaks = [nearest._replace(merit=nearest.support * likely[0])]
        for n in [int(dissent.argmax()), *np.argsort(-merits, kind="stable")[:24].tolist()]:
            if merits[n] > 0.4 * merits.max() and all(abs(shifts[n] - peak.shift) > 2 for peak in peaks):
                peak = vote.peak_near(complex(shifts[n]))
                peaks.append(peak._replace(merit=peak.support * likely[n], record=peak.record * likely[n] ** 2))
            if len(peaks) == MOST_PEAKS:
                break
        return sorted(peaks, key=lambda peak: -peak.merit)

    def _likelihood(self, steps: np.ndarray, pace: _Pace) -> np.ndarray:
        """A belt most likely runs on as it did, or at its known speed. It may stop or start, and seldom races."""
        reach = 2 + 0.5 * abs(pace.step)
        off = np.minimum(np.abs(steps - pace.step), np.abs(steps) + 0.5 * reach)
        if self._speed_px_s and self.axis:
            off = np.minimum(np.minimum(off + 0.5 * reach, 2 * np.abs(steps)), np.abs(steps - pace.cruise * self.axis))
            off += 0.5 * reach * (np.abs(steps) < 1) * (abs(pace.step) > 0.5 * pace.cruise)
        elif self.is_settled:
            off = np.minimum(off, np.abs(np.abs(steps) - pace.cruise) + 0.5 * reach)
        fastest = 1.5 * max(pace.unwatched, abs(pace.step)) + PATCH
        is_known = self.is_settled and self._frames > FIRST_FRAMES
        too_fast = np.maximum(np.abs(steps) - fastest, 0) / (4 * fastest if is_known else max(self.small.shape))
        return (0.75 + 0.25 / (1 + off / reach)) * np.maximum(1 - too_fast, 0.5 if is_known else 0.1)

    def _credible(self, peaks: list[Peak], nearest: Peak, pace: _Pace, needed: float) -> list[Peak]:
        """Without those that may be an arm's: an unusual step must have the `needed` record."""
        if self._time_s - self._found_s < LONGEST_LOST_S:
            steps = np.array(
                [pace.step, pace.cruise * self.axis, -pace.cruise * self.axis] + [0] * int(self._is_checked)
            )
            usual, room = self._shift + steps, 0.3 * np.abs(steps) + 0.2
            peaks = [peak for peak in peaks if peak.record >= needed or (np.abs(peak.shift - usual) < room).any()]
        if pace.unwatched > min(self.small.shape[:2]):  # after so long, a fair fit may be other parts
            peaks = [peak for peak in peaks if peak.support > GOOD_SUPPORT]
        record = max((peak.record for peak in peaks), default=0)
        if record < LEAST_RECORD:
            return [peak for peak in peaks if peak.merit > LEAST_MERIT]
        runs_on = abs(nearest.shift - self._shift - pace.step) < 0.15 * abs(pace.step)
        spared = nearest.shift if runs_on and nearest.support > 0.8 * peaks[0].support else None
        return [peak for peak in peaks if peak.record > 0.4 * record or not peak.misfits() or peak.shift == spared]

    def _further(self, vote: Vote) -> np.ndarray:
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
            share = min(abs(moved_px) / (20 * self.step_px), 0.3) if self.cruise_px_s else 1
            self.cruise_px_s += share * (abs(self.velocity_px_s) - self.cruise_px_s) * (not self._speed_px_s)

    def _learn(self, vote: Vote, peak: Peak) -> None:
        """Which places are belt, and the line along which it runs."""
        side, shift = max(self.small.shape), peak.shift
        if (shift * self.axis.conjugate()).real < 0:
            shift = -shift
        self._run = self._run * math.exp(-abs(shift) / (2 * side)) + shift
        if self.axis or abs(self._run) > 0.75 * side:  # further than an arm reaches
            self.axis = self._run / abs(self._run)
            rode = peak.fits > SAME
            telling = rode == vote.changed
            cells = _cells(vote.corners[telling])
            self._trust[cells] += 0.3 * (rode[telling] - self._trust[cells])

    def _in_lanes(self, corners: np.ndarray, riders: np.ndarray, axis: complex) -> np.ndarray:
        middles = (corners + PATCH / 2) * self.step_px
        aside = (middles[:, None] - riders[:, :2]) @ (-axis.imag, axis.real)
        return (np.abs(aside) < np.maximum(riders[:, 2], PATCH / 2 * self.step_px)).any(axis=1)


def _cells(corners: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    return corners[:, 1] // PATCH, corners[:, 0] // PATCH
