"""Where a stereo or depth camera is, frame by frame."""

from copy import copy
from dataclasses import dataclass, replace
from functools import cache

import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import Frame, FrameOrder, as_grey, size_of
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.core.state import State
from stemline.motion.calibration import DEPTH_CAMERA, UNCHECKED, Calibrator
from stemline.motion.guide import Guide
from stemline.motion.keyframe import Alignment, Keyframe, RightView, pyramid_of
from stemline.motion.mask import Mask, check_mask
from stemline.motion.settings import KeyframeSettings
from stemline.stereo.rectify import UNUSED_CALIBRATION, Rectifier
from stemline.stereo.subpixel import smoothed
from stemline.stereo.twin import Twin, view_from_right

# x right, y ahead and z up, as the first camera sees them.
WORLD_FROM_FIRST_CAMERA = Pose(np.array([[1.0, 0, 0], [0, 0, 1], [0, -1, 0]]), np.zeros(3))

LEAST_AGREEMENT = 0.25
JOLT_PENALTY = 0.35
USUAL_ACCELERATION_M_S2 = 5.0
FRESH_SHARE = 0.6
SURE_AGREEMENT = 0.8
SUSPECT_DROP = 0.8
TRIES_BEFORE_RESTART = 3
TRIES_BEFORE_TRUST = 3
COASTING_S = 2.0
LEAP_S = 0.25  # after so long, momentum says little of where the camera is
LEAST_BLURRED_AGREEMENT = 0.5
FAINTEST_CONTRAST = 2.0
CLEAR_CONTRAST = 8.0


@dataclass(frozen=True)
class Step:
    """One frame's pose. When `state` is lost it is a guess.

    `segment` counts restarts. Poses in one segment are measured against each other; across segments they are not.
    """

    world_from_camera: Pose
    world_from_rectified: Pose
    state: State
    segment: int
    wants_keyframe: bool
    keyframe: Keyframe | None = None


class Odometry:
    """Aligns each frame directly to the last keyframe. Dense depth is computed on keyframes only.

    `mask` is a bool image of the left camera as shot, True on the machine's own parts.
    """

    def __init__(self, rig: Rig, settings: KeyframeSettings | None = None, mask: np.ndarray | None = None) -> None:
        if not isinstance(rig, Rig):
            raise InputError("Odometry needs a rig. Load one with load_rig.")
        if mask is not None:
            check_mask(mask, None)
        self._mask_as_shot = mask
        self._mask: Mask | None = None
        self._calibrator: Calibrator | None = None
        self.calibration = UNCHECKED
        self.rig, self.settings = rig, settings or KeyframeSettings()
        self.rectifier: Rectifier | None = None  # known from the first pair that shows enough
        self._twin: Twin | None = None  # where frames bring their depth
        self._order, self._guide = FrameOrder(), Guide()
        self._alignment: Alignment | None = None  # of the last frame, if its image gave its pose
        self._keyframe: Keyframe | None = None
        self._world_from_keyframe = self._pose = WORLD_FROM_FIRST_CAMERA
        self._keyframe_time_s = self._pose_time_s = 0.0
        self._velocity: np.ndarray | None = None  # rotation and translation per second, in the camera's frame
        self._usual_agreement = 1.0
        self._is_leap = False
        self._failures = self._undecided = self._segment = 0

    @property
    def warnings(self) -> list[str]:
        """What the user should know about the rig."""
        if self._twin and not self._keyframe:
            return ["No frame had enough depth and texture to start from."]
        if self.rectifier is None:
            return ["No frame showed enough for the two cameras to be matched."]
        if self._calibrator is None:
            return self.rectifier.warnings + self._guide.warnings
        return [UNUSED_CALIBRATION] * self.rectifier.may_be_anothers + self._calibrator.warnings + self._guide.warnings

    def update(self, frame: Frame) -> Step:
        step = self.follow(frame)
        return self.add_keyframe(step) if step.wants_keyframe else step

    def follow(self, frame: Frame) -> Step:
        """The first half of `update`. A caller can start other work between the halves."""
        self._admit(frame)
        self.rectifier = self.rectifier or self._choose_rectifier(frame)
        if self.rectifier is None:
            return self._step(self._pose, State.LOST, False)
        self._left = self.rectifier.left(as_grey(frame.left))
        self._pyramid = pyramid_of(self._left)
        is_blank = self._pyramid[-1].std() < FAINTEST_CONTRAST
        if self._mask_as_shot is not None:
            self._mask = self._mask or Mask(self._mask_as_shot, self.rectifier, len(self._pyramid))
            self._mask.burn_out(self._pyramid)
        if self._keyframe is None:
            return self._step(self._pose @ self.rectifier.rectified_from_camera.inverse(), State.LOST, True)

        self._is_leap = frame.time_s - self._pose_time_s > LEAP_S
        guess, guided = self._coast(frame.time_s), self._guide.expected(frame.world_from_camera)
        self._alignment = None if is_blank else self._align(self._keyframe, guess.inverse() @ self._world_from_keyframe)
        if self._alignment:
            self._accept(self._world_from_keyframe @ self._alignment.current_from_keyframe.inverse(), frame.time_s)
            step = self._step(self._pose, State.TRACKED, self._is_stale(self._alignment))
            self._guide.seen(step.world_from_camera, frame.world_from_camera)
            return step
        if guided:
            self._accept(guided @ self.rectifier.rectified_from_camera.inverse(), frame.time_s)
            return self._step(self._pose, State.TRACKED, not is_blank)
        self._failures += not is_blank
        return self._step(guess, State.LOST, not is_blank and self._failures >= TRIES_BEFORE_RESTART)

    def add_keyframe(self, step: Step) -> Step:
        """The second half of `update`. A frame without enough depth leaves the old keyframe in place."""
        assert self.rectifier is not None
        calibrator, view, pose = self._right_view(self.rectifier, step.world_from_rectified)
        calibration, pinhole = calibrator.calibration if calibrator else DEPTH_CAMERA, self.rectifier.pinhole
        keyframe = Keyframe(self._left, view, self._pyramid, pinhole, self.settings, self._mask, calibration.offset_px)
        if not keyframe.is_usable:
            return step
        self._calibrator, self.calibration, step = calibrator, calibration, self._step(pose, step.state, True)
        if step.state is State.LOST:
            self._guide.restart()
            self._guide.seen(step.world_from_camera, self._frame.world_from_camera)
        if self._keyframe is None:
            step = replace(step, state=State.TRACKED)  # the origin, by definition
        elif step.state is State.LOST:
            self._segment += 1
            self._failures, self._velocity, self._usual_agreement = 0, None, 1.0
        elif not self._is_leap:
            keyframe.drop_moving(self._keyframe, self._world_from_keyframe.inverse() @ step.world_from_rectified)
        # Rounding in the chained rotations would grow with every keyframe.
        self._pose = Pose.from_rotvec(step.world_from_rectified.as_rotvec(), step.world_from_rectified.translation)
        self._keyframe, self._world_from_keyframe = keyframe, self._pose
        self._keyframe_time_s = self._pose_time_s = self._frame.time_s
        return replace(step, segment=self._segment, keyframe=keyframe)

    def _admit(self, frame: Frame) -> None:
        if frame.depth_m is None and frame.right is not None and not self._twin:
            self.rig.require_pair()
        if frame.depth_m is None and (self.rig.is_single or self._twin):
            raise InputError("This frame has no depth, which one camera needs. Give Frame.depth_m, or no rig.")
        if frame.right is None and (frame.depth_m is None or (self.rectifier and not self._twin)):
            raise InputError("This frame has no right image, but the rig is a stereo pair. Give both, or no rig.")
        self._order.admit(frame)
        if self._mask_as_shot is not None and self._mask is None:
            check_mask(self._mask_as_shot, size_of(frame.left))
        self._frame = frame

    def _right_view(self, rectifier: Rectifier, pose: Pose) -> tuple[Calibrator | None, RightView, Pose]:
        """With what this frame teaches of a stereo rig, and `pose` as corrected for that."""
        frame = self._frame
        if self._twin and frame.depth_m is not None:
            disparity = self._twin.disparity(frame.depth_m)
            right = view_from_right(self._left, disparity)
            return None, RightView(right, smoothed(right), disparity=disparity), pose
        assert frame.right is not None
        right = rectifier.right_as_calibrated(as_grey(frame.right))
        calibrator = copy(self._calibrator) or Calibrator(rectifier.pinhole, rectifier.mend)
        if self._keyframe and self._alignment:
            velocity_m_s = np.zeros(3) if self._velocity is None else self._velocity[1]
            view, moved = calibrator.learn(
                self._keyframe, self._pyramid, right, self._alignment, velocity_m_s, self._is_leap
            )
            return calibrator, view, self._world_from_keyframe @ moved.inverse()
        if self._keyframe:
            calibrator.restart(rectifier.mend_for(as_grey(frame.left), as_grey(frame.right)))
        return calibrator, calibrator.mended(right), pose

    def _choose_rectifier(self, frame: Frame) -> Rectifier | None:
        """A scene can have enough texture to align but too few corners to judge; then the calibration is trusted."""
        left, right = frame.left, frame.right
        if right is None or self.rig.is_single:
            self._twin = Twin(only := Rectifier(self.rig, size_of(left)))
            return only
        rectifier = Rectifier.for_pair(self.rig, left, right)
        if rectifier is None and min(pyramid_of(as_grey(image))[-1].std() for image in (left, right)) > CLEAR_CONTRAST:
            self._undecided += 1
        return rectifier or (Rectifier(self.rig, size_of(left)) if self._undecided >= TRIES_BEFORE_TRUST else None)

    def _coast(self, time_s: float) -> Pose:
        if self._velocity is None:
            return self._pose
        elapsed = time_s - self._pose_time_s
        # A walker's turning reverses within a stride, so it is carried on for less time than the walking.
        return self._pose @ Pose.from_rotvec(
            self._velocity[0] * min(elapsed, 0.15), self._velocity[1] * min(elapsed, COASTING_S)
        )

    def _align(self, keyframe: Keyframe, guess: Pose) -> Alignment | None:
        """From the camera's momentum if that fits; otherwise from ever wider searches."""
        pyramid, moving_on = self._pyramid, self._velocity is not None

        def from_corners(blocks: np.ndarray | None) -> Alignment:
            located = keyframe.locate(pyramid, blocks)
            found = keyframe.align(pyramid, located or guess, coarsest=2, blocks=blocks)
            # Shading and gloss change with the viewpoint, and can lead the coarse levels away from a good start.
            return max(found, keyframe.settle(pyramid, located), key=worth) if located else found

        def from_turning() -> Alignment:
            turned = keyframe.align(pyramid, keyframe.turn_toward(pyramid, guess), steady=True)
            return keyframe.align(pyramid, turned.current_from_keyframe, coarsest=len(pyramid) - 2)

        def worth(alignment: Alignment) -> float:
            """A jolt that no camera makes is more likely a vehicle's motion, so it needs more of the view behind it."""
            jolt_m = (alignment.current_from_keyframe @ guess.inverse()).distance_m
            usual_m = 0.02 + USUAL_ACCELERATION_M_S2 * (self._frame.time_s - self._pose_time_s) ** 2
            return alignment.agreement - (JOLT_PENALTY if moving_on and jolt_m > usual_m else 0)

        from_all_corners = cache(lambda: from_corners(None))
        best = keyframe.align(pyramid, guess, steady=moving_on)
        if self._is_leap:
            best = max(best, from_all_corners(), key=worth)
        searches = (
            lambda: keyframe.align(pyramid, guess),
            lambda: keyframe.align(pyramid, guess, steady=moving_on, blocks=best.disagreeing),
            from_turning,
            from_all_corners,
            lambda: from_corners(best.disagreeing),
        )
        for search in searches:
            if best.agreement >= max(SUSPECT_DROP * self._usual_agreement, LEAST_AGREEMENT + JOLT_PENALTY):
                break
            best = max(best, search(), key=worth)
        if self._is_leap or best.agreement < SURE_AGREEMENT:
            best = max(best, keyframe.settle(pyramid, best.current_from_keyframe), key=worth)
        if worth(best) < LEAST_AGREEMENT:
            blurred = keyframe.through_blur(pyramid, guess)
            if self._is_leap or worth(blurred) < LEAST_BLURRED_AGREEMENT:
                return None
            return blurred._replace(overlap=0.0)
        self._usual_agreement += 0.3 * (best.agreement - self._usual_agreement)
        return best

    def _accept(self, pose: Pose, time_s: float) -> None:
        if time_s > self._pose_time_s:
            moved = self._pose.inverse() @ pose
            self._velocity = np.array([moved.as_rotvec(), moved.translation]) / (time_s - self._pose_time_s)
        self._pose, self._pose_time_s, self._failures = pose, time_s, 0

    def _is_stale(self, alignment: Alignment) -> bool:
        moved, settings = alignment.current_from_keyframe, self.settings
        share = 0.5 if self._is_leap else 1.0  # or the next leap would end far past the limits
        return (
            moved.distance_m > share * settings.keyframe_m
            or moved.angle_rad > share * settings.keyframe_rad
            or self._pose_time_s - self._keyframe_time_s >= settings.keyframe_s
            or alignment.overlap * alignment.agreement < FRESH_SHARE
        )

    def _step(self, pose: Pose, state: State, wants_keyframe: bool) -> Step:
        as_shot = pose @ self.rectifier.rectified_from_camera if self.rectifier else pose
        return Step(as_shot, pose, state, self._segment, wants_keyframe)
