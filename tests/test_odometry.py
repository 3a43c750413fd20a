from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import CrookedRig
from real_sequences import errors_over, good_steps, true_poses

import stemline as sl
from stemline.core.frame import as_grey
from stemline.motion import alignment
from stemline.motion.image_motion import ImageMotion
from stemline.motion.keyframe import pyramid_of
from stemline.scoring.trajectory import score_trajectory


def follow(rig, frames):
    odometry = sl.Odometry(rig)
    return [odometry.update(frame) for frame in frames]


def drift(steps, truth):
    return score_trajectory([step.world_from_camera for step in steps], truth)["drift_percent"]


def black(frame):
    return sl.Frame(np.zeros_like(frame.left), np.zeros_like(frame.right), frame.time_s)


def test_jacobian_is_the_derivative_of_the_warp(walk, frames):
    keyframe = sl.Odometry(walk.rig).update(frames[0]).keyframe
    image, pinhole = keyframe.left.astype(float), keyframe.pinhole
    points = alignment.select_points(keyframe.left, 0, 40, keyframe.disparity, keyframe.right, pinhole).astype(float)
    points = points[:, points[alignment.INVERSE_DEPTH] > 0.02]
    world = np.stack([points[0], points[1], np.ones_like(points[0])], 1) / points[alignment.INVERSE_DEPTH][:, None]
    x, y, _ = pinhole.project(world)
    dy, dx = (slope[np.rint(y).astype(int), np.rint(x).astype(int)] for slope in np.gradient(image))
    for axis, step in enumerate(1e-6 * np.eye(6)):
        moved_x, moved_y, _ = pinhole.project(sl.Pose.from_rotvec(step[3:], step[:3]) @ world)
        expected = (dx * (moved_x - x) + dy * (moved_y - y)) / 1e-6
        assert points[alignment.JACOBIAN + axis] == pytest.approx(expected, rel=1e-3, abs=0.1)


def test_walk_drifts_little_and_keyframes_come_every_30_cm(walk, frames):
    steps = follow(walk.rig, frames)
    assert {step.state for step in steps} == {"tracked"}
    assert drift(steps, walk.poses) < 0.4
    places = [pose.translation for pose, step in zip(walk.poses, steps, strict=True) if step.keyframe]
    assert 0.29 < np.median(np.linalg.norm(np.diff(places, axis=0), axis=1)) < 0.42


def test_standing_still_stays_put_and_makes_a_keyframe_each_second(walk):
    views = [walk.shoot(index, walk.poses[0]).frame for index in (0, 10, 20)]  # each with its own noise and exposure
    shots = [replace(views[number % 3], time_s=number / 2) for number in range(7)]
    steps = follow(walk.rig, shots)
    assert [step.keyframe is not None for step in steps] == [True, False, True, False, True, False, True]
    assert steps[-1].world_from_camera.distance_m < 0.005


def test_exposure_may_flicker(walk, frames):
    gains = np.random.default_rng(0).uniform(0.5, 1.6, 40)
    flickering = [
        sl.Frame(*(cv2.convertScaleAbs(image, alpha=gain) for image in (frame.left, frame.right)), frame.time_s)
        for frame, gain in zip(frames, gains, strict=False)
    ]
    assert drift(follow(walk.rig, flickering), walk.poses[:40]) < 0.8


def test_a_thing_that_keeps_pace_with_the_camera_is_outvoted(walk, frames):
    van = cv2.resize(np.random.default_rng(0).integers(0, 255, (50, 30), np.uint8), (160, 260))
    crowded = []
    for index, frame in enumerate(frames[:45]):
        left, right, x = as_grey(frame.left), as_grey(frame.right), 100 + 3 * index
        left[150:410, x : x + 160] = right[150:410, x - 15 : x + 145] = van
        crowded.append(sl.Frame(left, right, frame.time_s))
    assert drift(follow(walk.rig, crowded), walk.poses[:45]) < 4  # following it would give 100


def test_a_sudden_turn_of_17_degrees(walk, frames):
    turn = sl.Pose.from_rotvec([0.05, 0.3, 0])
    poses = [*walk.poses[30:34], *(pose @ turn for pose in walk.poses[34:37])]
    steps = follow(walk.rig, frames[30:34] + [walk.shoot(i, pose).frame for i, pose in enumerate(poses[4:], 34)])
    assert {step.state for step in steps} == {"tracked"}
    assert score_trajectory([step.world_from_camera for step in steps], poses)["end_error_m"] < 0.01


def test_raw_frames_give_the_real_left_cameras_poses(walk, frames):
    crooked = CrookedRig(walk.rig)
    steps = follow(crooked.rig, map(crooked.frame, frames))
    assert drift(steps, [pose @ crooked.turns[0].inverse() for pose in walk.poses]) < 0.7


def test_black_frames_are_lost_and_the_path_is_picked_up_after_them(walk, frames):
    dark = {0, 1, *range(20, 27)}
    steps = follow(walk.rig, [black(frame) if i in dark else frame for i, frame in enumerate(frames[:45])])
    assert {i for i, step in enumerate(steps) if step.state == "lost"} == dark
    assert steps[-1].segment == 0
    assert score_trajectory([s.world_from_camera for s in steps[2:]], walk.poses[2:45])["end_error_m"] < 0.04


def test_a_cut_to_another_place_is_reported_and_starts_a_new_segment(walk, frames):
    elsewhere = [sl.Frame(f.right[:, ::-1], f.left[:, ::-1], f.time_s) for f in frames[60:75]]
    steps = follow(walk.rig, frames[:10] + elsewhere)
    assert [step.state for step in steps[9:14]] == ["tracked", "lost", "lost", "lost", "tracked"]
    assert [steps[9].segment, steps[-1].segment] == [0, 1]


def test_a_wrong_alignment_does_not_agree(walk, frames):
    keyframe = sl.Odometry(walk.rig).update(frames[0]).keyframe
    assert keyframe.align(pyramid_of(as_grey(frames[1].left)), sl.Pose.identity()).agreement > 0.9
    assert keyframe.align(pyramid_of(as_grey(frames[80].left)), sl.Pose.identity()).agreement < 0.15


def test_frames_out_of_order_or_of_another_size_are_refused(walk, frames):
    with pytest.raises(sl.StemlineError, match="backward"):
        follow(walk.rig, [frames[1], frames[0]])
    with pytest.raises(sl.StemlineError, match="one size"):
        follow(walk.rig, [frames[0], sl.Frame(frames[1].left[:400], frames[1].right[:400], 1.0)])


def test_image_motion_finds_a_pan_and_asks_for_keyframes_by_travel(frames):
    motion, image = ImageMotion(), frames[0].left
    steps = [motion.update(sl.Frame(image[:, 3 * i : 3 * i + 600], None, i / 30)) for i in range(7)]
    assert steps[-1].now_from_before == pytest.approx(np.array([[1, 0, -3], [0, 1, 0]]), abs=0.25)
    assert [step.wants_keyframe for step in steps] == [True, False, False, True, False, False, True]


def follow_real(folder, order=slice(None)):
    recording = sl.open_recording(folder)
    frames = list(recording)[order]
    odometry, truth = sl.Odometry(recording.rig), true_poses(folder, [frame.time_s for frame in frames])
    steps = [odometry.update(replace(frame, time_s=abs(frame.time_s - frames[0].time_s))) for frame in frames]
    assert odometry.warnings == []
    return [step.world_from_camera for step in steps], truth, np.array([step.state == "lost" for step in steps])


def test_a_drone_at_rest_stays_put(data):
    found, _, lost = follow_real(data / "stereo/sequences/euroc_v101_still")
    assert (max(pose.distance_m for pose in found) < 0.01, lost.any()) == (True, False)


@pytest.mark.parametrize("order", [slice(None), slice(3, None)])
def test_long_steps_are_right_or_said_to_be_lost(data, order):
    found, truth, lost = follow_real(data / "stereo/sequences/euroc_v101_sparse", order)
    good = good_steps(found, truth)
    assert (good.mean() >= 0.8, (good | lost[1:] | lost[:-1]).all()) == (True, True)


@pytest.mark.parametrize("order", [slice(None), slice(None, None, -1), slice(None, None, 2)])
def test_a_blurred_depth_camera_is_never_lost(data, order):
    found, truth, lost = follow_real(data / "stereo/sequences/tum_fr1_rpy", order)
    _, error_deg, turn_deg = errors_over(5, found, truth)
    assert (lost.any(), error_deg.sum() < 0.15 * turn_deg.sum()) == (False, True)


def test_blur_does_not_excuse_another_scene(walk, frames):
    blurred = [cv2.blur(image, (25, 1)) for image in (frames[3].left, frames[3].right, frames[70].left)]
    for images, state in ((blurred[:2], "tracked"), (blurred[2:] * 2, "lost")):
        assert follow(walk.rig, [*frames[:3], sl.Frame(*images, frames[3].time_s)])[-1].state == state
