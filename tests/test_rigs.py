"""Rigs that are not as their calibration says, and masks. Every fault is simulated, so its size is known."""

import cv2
import numpy as np
import pytest
from helpers import CrookedRig

import stemline as sl
from stemline.core.frame import as_grey
from stemline.motion.offset import Offset
from stemline.scoring.trajectory import score_trajectory
from stemline.simulate.settings import WalkSettings
from stemline.simulate.walk import Walk
from stemline.stereo.mend import step_back
from stemline.stereo.rectify import Rectifier

SMALL = {"seed": 8, "width_px": 320, "height_px": 240, "stems_per_ha": 700, "baseline_m": 0.2}


def knocked(rig, frame, yaw_px=0.0, pitch_px=0.0, roll_px=0.0):
    """Turn the right camera. A pixel is the angle that it spans at the image's middle."""
    matrix, right = rig.left.matrix, as_grey(frame.right)
    turn = sl.Pose.from_rotvec(np.array([pitch_px, yaw_px, roll_px]) / rig.focal_px).rotation
    flags = cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    right = cv2.warpPerspective(
        right, matrix @ turn @ np.linalg.inv(matrix), rig.size, None, flags, cv2.BORDER_REPLICATE
    )
    return sl.Frame(as_grey(frame.left), right, frame.time_s)


def follow(rig, frames, mask=None):
    odometry = sl.Odometry(rig, mask=mask)
    return odometry, [odometry.update(frame) for frame in frames]


def drift(steps, truth):
    return score_trajectory([step.world_from_camera for step in steps], truth[: len(steps)])["drift_percent"]


def misplaced_px(before, after):
    corners = cv2.goodFeaturesToTrack(before[20:-20, 20:-20], 200, 0.01, 20) + np.float32(20)
    return np.percentile(np.abs(cv2.calcOpticalFlowPyrLK(before, after, corners, None)[0] - corners), 90)


def test_a_good_rig_is_left_alone(walk, frames):
    odometry, steps = follow(walk.rig, frames)
    assert odometry.calibration.offset_px == 0
    assert odometry.calibration.offset_sd_px < 0.04
    assert odometry.calibration.scale_sd < 0.005
    assert not odometry.warnings
    last = max(index for index, step in enumerate(steps) if step.keyframe)
    assert np.array_equal(steps[last].keyframe.sharp_right, as_grey(frames[last].right))


@pytest.mark.parametrize(("yaw_px", "pitch_px", "roll_px"), [(0.9, 0.9, 0), (-4, -3, 0), (3, 0, 2)])
def test_a_knock_is_measured_within_two_metres_and_removed(walk, frames, yaw_px, pitch_px, roll_px):
    odometry, steps = follow(walk.rig, (knocked(walk.rig, f, yaw_px, pitch_px, roll_px) for f in frames[:22]))
    assert odometry.calibration.offset_px == pytest.approx(yaw_px, abs=0.1)
    assert odometry.calibration.row_offset_px == pytest.approx(pitch_px, abs=0.06)
    assert "out of line" in odometry.warnings[0]
    assert drift(steps[6:], walk.poses[6:]) < 1
    last = max(index for index, step in enumerate(steps) if step.keyframe)
    expected = sl.disparity(frames[last].left, frames[last].right)
    for side in np.array_split(steps[last].keyframe.disparity - expected, 3, axis=1):
        assert np.nanmean(side[np.abs(side) < 1]) == pytest.approx(0, abs=0.1)
    assert steps[0].keyframe.offset_px == 0


def test_a_sensor_that_has_slid_is_told_from_a_camera_that_has_turned(walk, frames):
    slid = [sl.Frame(frame.left, np.roll(frame.right, (5, -2), (0, 1)), frame.time_s) for frame in frames[:30]]
    odometry, steps = follow(walk.rig, slid)
    assert odometry.calibration.offset_px == pytest.approx(2, abs=0.06)
    last = max(index for index, step in enumerate(steps) if step.keyframe)
    assert misplaced_px(as_grey(frames[last].right), steps[last].keyframe.sharp_right) < 0.1


def test_a_knock_in_mid_walk_is_followed_and_not_blamed_on_earlier_keyframes(walk, frames):
    shots = frames[:20] + [knocked(walk.rig, frame, 2, -6) for frame in frames[20:45]]
    odometry, steps = follow(walk.rig, shots)
    assert drift(steps, walk.poses) < 0.6
    assert odometry.calibration.offset_px == pytest.approx(0, abs=0.06)
    assert odometry.calibration.row_offset_px == pytest.approx(-6, abs=0.1)


def test_a_knock_while_the_path_is_lost_is_found_afresh(walk, frames):
    odometry, steps = follow(walk.rig, frames[:10] + [knocked(walk.rig, frame, -2, 7) for frame in frames[60:]])
    assert steps[-1].segment == 1
    assert drift(steps[19:], walk.poses[69:]) < 1
    assert odometry.calibration.row_offset_px == pytest.approx(7, abs=0.1)


def test_a_thing_that_comes_in_front_is_not_taken_for_a_knock(walk, frames):
    """Both scenes are flat, so that nearly every point seems to have gained the same disparity."""
    wall = as_grey(frames[0].left)
    board = cv2.resize(np.random.default_rng(0).integers(0, 240, (96, 80), np.uint8), (400, 480))
    left, right = wall.copy(), np.roll(wall, -4, axis=1)
    before = [sl.Frame(wall, right.copy(), time_s) for time_s in (0.0, 1.0, 2.0)]
    left[:, 20:420] = right[:, 15:415] = board
    odometry, _ = follow(walk.rig, before)
    doubt_px = odometry.calibration.offset_sd_px  # which would grow by a change that is not yet removed
    step = odometry.update(sl.Frame(left, right, 9.0))
    assert step.state == "tracked"
    assert step.keyframe
    assert odometry.calibration.offset_sd_px == pytest.approx(doubt_px, abs=0.02)


def test_a_knock_is_found_through_distorting_lenses(walk, frames):
    crooked = CrookedRig(walk.rig)
    odometry, _ = follow(crooked.rig, (crooked.frame(knocked(walk.rig, f, 1, 1)) for f in frames[:30]))
    in_rectified_px = crooked.rig.focal_px / walk.rig.focal_px
    assert odometry.calibration.offset_px == pytest.approx(in_rectified_px, abs=0.08)
    assert odometry.calibration.row_offset_px == pytest.approx(in_rectified_px, abs=0.08)


@pytest.mark.parametrize("step_m", [0, 0.3])
def test_standing_still_or_going_sideways_leaves_the_offset_unknown_and_says_so(step_m):
    walk = Walk(WalkSettings(**SMALL, frames=12, rate_hz=1, speed_m_s=0.1, shrubs=0.1))
    poses = [walk.poses[0] @ sl.Pose.from_rotvec([0, 0, 0], [step_m * i, 0, 0]) for i in range(12)]
    odometry, _ = follow(walk.rig, (walk.shoot(index, pose).frame for index, pose in enumerate(poses)))
    assert odometry.calibration.offset_px == 0
    assert odometry.calibration.offset_sd_px > 0.4
    assert "never moved" in odometry.warnings[0]


def test_cameras_out_of_step_are_mended_keyframe_by_keyframe():
    walk = Walk(WalkSettings(**SMALL, frames=20, rate_hz=5, speed_m_s=1.6, delay_ms=15))
    moments = list(walk)
    odometry, steps = follow(walk.rig, (moment.frame for moment in moments))
    assert "out of step, by about 1" in odometry.warnings[0]
    errors_px = []
    for step, moment in zip(steps[8:], moments[8:], strict=True):
        if step.keyframe:
            truth = walk.rig.focal_px * walk.rig.baseline_m / moment.shot.depth_m
            for side in np.array_split(np.where(truth > 5, step.keyframe.disparity - truth, np.nan), 2, axis=1):
                errors_px.append(np.nanmedian(side))
    assert np.sqrt(np.mean(np.square(errors_px))) < min(0.25, 2 * odometry.calibration.offset_sd_px)


def test_a_rolling_shutter_is_noticed_and_not_taken_for_an_offset():
    walk = Walk(WalkSettings(**SMALL, frames=14, rate_hz=5, speed_m_s=1.6, readout_ms=30))
    odometry, steps = follow(walk.rig, (moment.frame for moment in walk))
    assert "rolling" in odometry.warnings[0]
    assert odometry.calibration.offset_px == pytest.approx(0, abs=0.06)
    assert drift(steps, walk.poses) < 1.5


def test_the_filter_shrugs_off_one_wild_measurement_but_believes_a_run():
    def after(values, offset):
        for value in values:
            offset = offset.measured(value - offset.px, 0.01)
        return offset

    values = np.random.default_rng(0).normal(1, 0.03, 40)
    settled = after(values, Offset.unknown(1))
    assert settled.px == pytest.approx(values.mean(), abs=0.005)
    assert settled.sd_px == pytest.approx(0.03 / 40**0.5, rel=0.3)
    assert after([3], settled).px == pytest.approx(settled.px, abs=0.002)
    moved = after([1.5] * 5, settled)
    assert moved.px == pytest.approx(1.5, abs=0.02)
    assert moved.parts_px[0] == pytest.approx(settled.px, abs=0.002)


def test_stepping_back_undoes_the_shift_that_depends_on_depth(walk):
    pinhole, x = walk.rig.stated, np.arange(640.0)
    shift = (0.1 * (x - pinhole.centre_x_px) / pinhole.focal_px - 0.02) * 30  # of what belongs at x, at disparity 30

    def stripes(x):
        return np.tile(128 + 100 * np.sin(x / 4), (4, 1))

    right = np.rint(stripes(np.interp(x, x + shift, x))).astype(np.uint8)
    disparity = np.tile(30 - np.interp(x - 30, x, shift), (4, 1)).astype(np.float32)
    assert step_back(right, disparity, 0.02, 0.1, pinhole)[:, 5:-5] == pytest.approx(stripes(x)[:, 5:-5], abs=2)
    assert disparity[:, 30:] == pytest.approx(30, abs=0.02)


@pytest.mark.parametrize(("pitch_px", "roll_px"), [(0.3, 0), (-10, 0), (6, -5)])
def test_one_pair_is_lined_up_to_about_a_tenth_of_a_pixel(walk, frames, pitch_px, roll_px):
    frame = knocked(walk.rig, frames[30], 0, pitch_px, roll_px)
    rectifier = Rectifier.for_pair(walk.rig, frame.left, frame.right)
    assert rectifier.mend.row_px == pytest.approx(pitch_px, abs=0.1)
    assert misplaced_px(as_grey(frames[30].right), rectifier.right(frame.right)) < 0.15


def test_a_masked_machine_that_fills_two_fifths_of_the_view_is_not_followed(walk, frames):
    paint = cv2.resize(np.random.default_rng(0).integers(0, 240, (40, 90), np.uint8), (450, 280))
    mask, shots = np.zeros((480, 640), bool), []
    mask[200:, 120:570] = True
    for frame in frames[:30]:
        left, right = as_grey(frame.left), as_grey(frame.right)
        left[200:, 120:570] = right[200:, 80:530] = paint
        shots.append(sl.Frame(left, right, frame.time_s))
    assert drift(follow(walk.rig, shots[:8])[1], walk.poses) > 50
    odometry, steps = follow(walk.rig, shots, mask)
    assert drift(steps, walk.poses) < 2
    assert odometry.calibration.offset_px == 0
    keyframe = steps[0].keyframe
    assert keyframe.mask[mask].all()
    assert np.isnan(keyframe.disparity[mask]).all()
    # Left of the machine lies what it hides from the right camera.
    assert np.isfinite(keyframe.disparity[210:, 110:120]).mean() < 0.1


@pytest.mark.parametrize(
    ("mask", "cause"),
    [
        (np.zeros((240, 320), bool), "320x240"),
        (np.zeros((480, 640), np.uint8), "bool"),
        (np.ones((480, 640), bool), "whole image"),
    ],
)
def test_a_doubtful_mask_is_refused(walk, frames, mask, cause):
    with pytest.raises(sl.StemlineError, match=cause):
        follow(walk.rig, frames[:1], mask)
