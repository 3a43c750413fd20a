"""What a walk reveals about a rig that its calibration file does not say."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.motion.keyframe import Alignment, Faults, Keyframe, RightView
from stemline.motion.offset import Offset
from stemline.motion.probes import Probed, probe
from stemline.stereo.mend import Mend, row_shift_px
from stemline.stereo.subpixel import smoothed

USUAL_YAW_RAD = math.radians(0.1)
CREEP_PX = 0.001  # of the offset from one keyframe to the next, as a rig warms
OWN_BIAS_PX = 0.015  # of the offset that a walk finds on a perfect rig
STRETCH_BIAS, BEND_BIAS = 0.1, 0.04  # more for each pixel of these in the rows: such a lens misleads along them too
SETTLED_PX, SETTLED_KEYFRAMES = 0.015, 3  # known this well, the offset is measured only this often
LEAST_ADVANCE_M = 0.04  # sideways, an offset looks exactly like a turn
NEAREST_LESSON_M = 1.5  # nearer things hardly feel an offset, and a slight error in the motion would pass for one
ROUGH_PX = 0.15
REMENDING_DOUBT = 0.15  # of a change in the mend: what was measured through the old one is this rough
LEAST_JUMP_PX = 0.1
JUMP_SD_PX = 0.03
PAIR_SD_PX = 0.08  # of rows that were lined up on one pair
ROW_CREEP_PX = 0.01
PROBES = 128
LEAST_SPEED_M_S = 0.1
LEAST_AHEAD_SHARE, LEAST_AHEAD_PX = 0.03, 0.25  # of the baseline, and of the usual disparity
LATE_DOUBT = 0.1  # of the way that a late camera has gone, what may be left in its disparities
ROLLING_SKEW_PX = 1.2
SCALE_SD_PER_SKEW_PX = 0.0005
LARGE_PX = 0.5
KEYFRAMES_TO_JUDGE = 10


class Calibration(NamedTuple):
    """In pixels at the image's middle. A keyframe's disparities are too large by `offset_px - keyframe.offset_px`."""

    offset_px: float  # by which the rig overstated disparities at the start. Later changes are removed as they come
    offset_sd_px: float  # what is still unknown of the offset
    jitter_px: float  # standard deviation of what is left of it in any one keyframe
    row_offset_px: float  # by which things now lie lower in the right image
    scale_sd: float  # relative doubt about lengths that follows from these


UNCHECKED = Calibration(0.0, 1.0, 0.0, 0.0, 0.1)
DEPTH_CAMERA = Calibration(0.0, 0.1, 0.05, 0.0, 0.01)  # taken on trust, and good to about 2% at 5 m


class _Mean(NamedTuple):
    """Of about the last thirty values."""

    value: float = 0.0
    seen: int = 0

    def including(self, value: float) -> _Mean:
        return _Mean(self.value + (value - self.value) / min(self.seen + 1, 30), self.seen + 1)


class Calibrator:
    """Mends each keyframe's right image, learning how from the keyframe before. A shallow copy is independent."""

    def __init__(self, pinhole: Pinhole, mend: Mend) -> None:
        self._pinhole, self._mend, self._rows_px = pinhole, mend, mend.rows_px
        self._offset = Offset.unknown(USUAL_YAW_RAD * pinhole.focal_px)
        self._rows_variance = PAIR_SD_PX**2
        self._keyframes = self._jumps = 0
        self._velocity_m_s = np.zeros(3)
        self._disparity_px = _Mean(pinhole.focal_px * pinhole.baseline_m / 5)
        self._stretch_px = self._skew_px = self._jitter_squared = self._jumping_share = _Mean()
        self._ahead_by_speed = self._speed_squared = self._slid_x_px = _Mean()
        self._slid_y_px = _Mean(mend.row_px - mend.pitch_px, 1)

    @property
    def calibration(self) -> Calibration:
        is_removed = self._is_offset_real
        sd_px = math.hypot(self._offset.sd_px, self._bias_px, 0 if is_removed else self._offset.px)
        late_sd = LATE_DOUBT * self._delay_s * self._speed_squared.value**0.5 / self._pinhole.baseline_m
        return Calibration(
            float(self._offset.parts_px[0]) if is_removed or self._jumps else 0.0,
            math.hypot(sd_px, late_sd * self._disparity_px.value),
            math.sqrt(self._jitter_squared.value),
            float(self._rows_px[0]),
            math.hypot(sd_px / self._disparity_px.value, late_sd, SCALE_SD_PER_SKEW_PX * self._skew_px.value),
        )

    @property
    def warnings(self) -> list[str]:
        found, is_judged = [], self._keyframes >= KEYFRAMES_TO_JUDGE
        offset_px, rows_px = self._mend.offset_px, row_shift_px(self._mend.rows_px)
        if is_judged and (self._is_out_of_step or self._delay_s):
            by = f", by about {abs(1000 * self._delay_s):.0f} ms" if self._delay_s else ""
            found.append(
                f"The cameras seem out of step{by}, or one is loose. Each keyframe was mended for that, but diameters "
                "are less sure. Trigger the cameras together, and mount them rigidly."
            )
        elif not self._is_out_of_step and max(abs(offset_px), rows_px) > LARGE_PX:
            found.append(
                f"The cameras have moved out of line since they were calibrated. The rows were mended by {rows_px:.1f} "
                f"px and the disparities by {abs(offset_px):.1f} px. Calibrate again."
            )
        if is_judged and self._is_rolling:
            found.append("The cameras seem to have rolling shutters, so the path is less sure. Carry them steadily.")
        if is_judged and self._offset.sd_px > 2 * ROUGH_PX:
            found.append(
                "The camera never moved the way it looks, so its calibration could not be checked, and ranges and "
                "diameters are less sure. Move a metre or two forward at the start."
            )
        return found

    def mended(self, right: np.ndarray) -> RightView:
        """A rectified right image, mended by what is known so far."""
        offset_px = self._offset.px if self._is_offset_real else 0.0
        self._mend = Mend.of(offset_px, self._rows_px, self._slid_x_px.value, self._slid_y_px.value)
        sharp = self._mend.apply(right, self._pinhole)
        aside, _, ahead = (self._velocity_m_s * self._delay_s / self._pinhole.baseline_m).tolist()
        return RightView(sharp, smoothed(sharp), aside, ahead)

    def restart(self, seen: Mend | None) -> None:
        """After the path was lost, given what lines up the present pair. What lost it may have been a knock."""
        if seen and row_shift_px(seen.rows_px - self._rows_px) > LARGE_PX:
            self._rows_px, self._rows_variance, self._jumps = seen.rows_px, PAIR_SD_PX**2, self._jumps + 1
            self._offset = self._offset.changed(0, USUAL_YAW_RAD * self._pinhole.focal_px)

    def learn(
        self,
        earlier: Keyframe,
        pyramid: list[np.ndarray],
        right: np.ndarray,
        alignment: Alignment,
        velocity_m_s: np.ndarray,
        is_leap: bool,
    ) -> tuple[RightView, Pose]:
        """`mended`, after learning from the motion since `earlier`; and that motion, corrected if the rig misled it.

        `velocity_m_s` is in the camera's frame. Over a leap, a lens's small errors would pass for a rolling shutter.
        """
        moved = alignment.current_from_keyframe
        if earlier.foreground_m < NEAREST_LESSON_M:
            return self.mended(right), moved
        self._keyframes, self._velocity_m_s, removed_px = self._keyframes + 1, velocity_m_s, self._mend.offset_px
        faults = self._measure_offset(earlier, pyramid, Faults(moved, 0.0, self._offset.px - removed_px, np.inf))
        if math.isfinite(faults.offset_sd_px) and not is_leap:
            self._skew_px = self._skew_px.including(min(faults.skew_px, 8 * ROLLING_SKEW_PX))
        if faults.offset_sd_px < ROUGH_PX and (abs(self._offset.px - removed_px) > ROUGH_PX or self._is_rolling):
            moved = faults.current_from_keyframe
        before, view = self._mend, self.mended(right)
        if not self._jumps:
            self._offset = self._offset.doubted(REMENDING_DOUBT * max(math.dist(before, self._mend) - ROUGH_PX, 0))
        # Only where the scene is unchanged: a thing that has come in front would pass for a knock.
        left_px, right_px = earlier.probes(~alignment.disagreeing, faults, PROBES)
        kept_px = removed_px + faults.offset_px - self._mend.offset_px  # if the cameras have not stirred
        u = (right_px[:, 0] - self._pinhole.centre_x_px) / self._pinhole.focal_px
        late_px = (view.ahead_share * u - view.aside_share) * (left_px[:, 0] - right_px[:, 0])
        right_px[:, 0] += late_px - kept_px * (1 + u * u)
        probed = probe(pyramid, view.smooth, left_px, right_px, self._pinhole)
        if probed and self._follow(probed):
            view = self.mended(right)
        return view, moved

    def _measure_offset(self, earlier: Keyframe, pyramid: list[np.ndarray], guess: Faults) -> Faults:
        self._offset = self._offset.changed(0, CREEP_PX)
        is_rough = self._offset.sd_px > ROUGH_PX or self._offset.surprises or self._is_rolling
        can_rest = self._offset.sd_px < SETTLED_PX and not is_rough and self._keyframes % SETTLED_KEYFRAMES
        if can_rest or abs(guess.current_from_keyframe.translation[2]) < LEAST_ADVANCE_M:
            return guess
        found = earlier.find_faults(pyramid, guess, coarsest=2 if is_rough else 0)
        if not found.offset_sd_px < LARGE_PX:
            return guess
        self._offset = self._offset.measured(found.offset_px - guess.offset_px, found.offset_sd_px)
        return found

    def _follow(self, probed: Probed) -> bool:
        """Take in where the right camera stands now. True if it has jumped, as by a knock or by shooting late."""
        fit, change_px = probed
        rows_px, speed_m_s = fit.rows_px + self._mend.rows_px, float(self._velocity_m_s[2])
        usual_px = math.sqrt(2 * self._jitter_squared.value) if self._jitter_squared.seen > 3 else fit.scatter_px
        variance = self._rows_variance + ROW_CREEP_PX**2
        doubt_px = math.sqrt(variance + fit.doubt_px**2)
        rows_jump = row_shift_px(rows_px - self._rows_px) > LEAST_JUMP_PX + fit.scatter_px + 3 * doubt_px
        jumps = rows_jump or abs(change_px) > LEAST_JUMP_PX + 4 * usual_px + 2 * doubt_px or self._is_out_of_step
        gain = 1.0 if jumps else variance / doubt_px**2
        self._rows_variance = gain * fit.doubt_px**2
        self._rows_px = self._rows_px + gain * (rows_px - self._rows_px)
        if jumps:
            self._offset, self._jumps = self._offset.changed(change_px, JUMP_SD_PX), self._jumps + 1
        if jumps and not self._is_out_of_step:
            self._slid_x_px = self._slid_y_px = _Mean()
        self._slid_x_px = self._slid_x_px.including(self._offset.px - self._mend.yaw_px - fit.yaw_px)
        self._slid_y_px = self._slid_y_px.including(self._mend.row_px - self._mend.pitch_px + fit.slid_y_px)
        self._jumping_share = self._jumping_share.including(rows_jump)
        self._jitter_squared = self._jitter_squared.including(JUMP_SD_PX**2 if jumps else change_px**2 / 2)
        self._disparity_px = self._disparity_px.including(max(fit.disparity_px, 1))
        self._stretch_px = self._stretch_px.including(rows_px[2] - fit.ahead_share * fit.disparity_px)
        if abs(speed_m_s) > LEAST_SPEED_M_S:
            self._ahead_by_speed = self._ahead_by_speed.including(fit.ahead_share * speed_m_s)
            self._speed_squared = self._speed_squared.including(speed_m_s**2)
        return jumps

    @property
    def _bias_px(self) -> float:
        mend = self._mend
        bends_px = (
            self._slid_x_px.value - mend.offset_px + mend.yaw_px,
            self._slid_y_px.value - mend.row_px + mend.pitch_px,
        )
        return math.hypot(OWN_BIAS_PX, STRETCH_BIAS * self._stretch_px.value, BEND_BIAS * math.hypot(*bends_px))

    @property
    def _is_offset_real(self) -> bool:
        """An offset that the measurement's own errors explain is left alone, so that a good rig is made no worse."""
        return self._is_out_of_step or abs(self._offset.px) > 2 * self._bias_px + 2.5 * self._offset.sd_px

    @property
    def _is_out_of_step(self) -> bool:
        return self._jumping_share.seen > 3 and self._jumping_share.value > 0.3

    @property
    def _is_rolling(self) -> bool:
        return self._skew_px.value > ROLLING_SKEW_PX

    @property
    def _delay_s(self) -> float:
        """Of the right camera, from how far ahead it stands at each speed. 0 if noise explains that."""
        product, squared = self._ahead_by_speed, self._speed_squared.value or 1.0
        least_share = max(LEAST_AHEAD_SHARE, LEAST_AHEAD_PX / self._disparity_px.value)
        is_real = abs(product.value) / squared**0.5 > least_share * (1 + 2 / max(product.seen, 1))
        return product.value / squared * self._pinhole.baseline_m if is_real else 0.0
