"""Depth images in place of the right camera, and poses from the user's own odometry. All walks here are simulated."""

import csv
from dataclasses import replace

import numpy as np
import pytest
import shapely
from layouts import write_bag, write_folders, write_stereo_video

import stemline as sl
from stemline.core.errors import InputError
from stemline.core.frame import as_grey
from stemline.core.lens import Lens
from stemline.io.sequences import read_trajectory, write_trajectory
from stemline.scoring.trees import pair_along_path, pair_stems
from stemline.stereo.rectify import Rectifier
from stemline.stereo.twin import Twin, view_from_right

FRAMES = 60
UTM = sl.Pose.from_rotvec([0, 0, 2.0], [512_345, 6_401_234, 210])


@pytest.fixture(scope="module")
def with_depth(frames, true_depth_m):
    return [sl.Frame(frame.left, None, frame.time_s, true_depth_m(n)) for n, frame in enumerate(frames[:FRAMES])]


def surveyed(rig, frames):
    survey = sl.Survey(rig)
    return survey, [survey.update(frame) for frame in frames]


def places(trees):
    return np.array([(tree.x_m, tree.y_m, tree.z_m) for tree in trees])


def posed(frames, poses):
    return [replace(frame, world_from_camera=pose) for frame, pose in zip(frames, poses, strict=False)]


def assert_on_truth(trees, walk, world_from_truth):
    truth = world_from_truth @ walk.scene.stems.breast_point_m()
    ours, theirs = pair_stems(places(trees), truth)
    assert len(ours) >= 0.9 * len(trees) > 8
    assert np.median(np.linalg.norm((places(trees)[ours] - truth[theirs])[:, :2], axis=1)) < 0.08


@pytest.mark.parametrize("shrink", [1, 2.5])
def test_depth_through_a_distorted_lens_gives_a_planes_disparity(shrink):
    lens = Lens(np.array([[500, 0, 330], [0, 510, 235], [0, 0, 1.0]]), np.array([-0.2, 0.05, 0, 0, 0]))
    size, normal = (round(640 / shrink), round(480 / shrink)), np.array([0.1, 0.3, 0.4])
    pixels = (np.indices(size[::-1])[::-1].reshape(2, -1).T + 0.5) * shrink - 0.5
    depth_m = 1 / (lens.rays(pixels) @ normal).reshape(size[::-1])
    rectifier = Rectifier(sl.Rig.from_lens(lens, (640, 480)), (640, 480))
    y, x = np.mgrid[20:460, 20:620].astype(float)
    expected = rectifier.pinhole.lift(x, y, np.ones_like(x)) @ normal
    assert np.abs(Twin(rectifier).disparity(depth_m)[20:460, 20:620] - expected).max() < 0.05


def test_the_twin_sees_what_the_real_right_camera_does(walk, frames, with_depth):
    disparity = Twin(Rectifier(walk.rig, walk.size)).disparity(with_depth[0].depth_m)
    left, right = as_grey(frames[0].left), as_grey(frames[0].right) / 0.96 ** (1 / 2.2)
    errors = [np.median(np.abs(image - right)[:, :560]) for image in (view_from_right(left, disparity), left)]
    assert errors[0] < 0.4 * errors[1]


def test_one_walk_in_four_layouts_gives_the_same_trees(walk, walk_folder, frames, with_depth, tmp_path, stemline):
    pytest.importorskip("rosbags")
    single, pairs = sl.Rig.from_lens(walk.rig.left, walk.size), frames[:FRAMES]
    paths = [
        walk_folder,
        write_stereo_video(pairs, walk.rig, tmp_path / "walk.mp4"),
        write_folders(with_depth, single, tmp_path / "rgbd"),
        write_bag(pairs, walk.rig, tmp_path / "bag"),
    ]
    lists, truth = [], walk.scene.stems.breast_point_m()
    for number, path in enumerate(paths):
        out = tmp_path / f"out{number}"
        assert stemline("survey", path, "--end", FRAMES, "--out", out)[0] == 0
        rows = [row for row in csv.DictReader((out / "trees.csv").read_text().splitlines()) if row["dbh_cm"]]
        found = np.array([[float(row[name]) for name in ("x_m", "y_m", "z_m")] for row in rows])
        ours, theirs = pair_along_path(found, truth, read_trajectory(out / "trajectory.txt")[1], walk.poses[:FRAMES])
        lists.append({stem: float(rows[row]["dbh_cm"]) for row, stem in zip(ours, theirs, strict=True)})
    assert lists[3] == pytest.approx(lists[0], abs=0.1)
    for other in lists[1:3]:
        shared = other.keys() & lists[0].keys()
        assert len(shared) >= 0.85 * len(other.keys() | lists[0].keys()) > 8
        assert np.mean([abs(other[stem] - lists[0][stem]) for stem in shared]) < 0.5


def test_frames_must_keep_their_kind(walk, frames, with_depth):
    single = sl.Rig.from_lens(walk.rig.left, walk.size)
    for rig, first, second, cause in (
        (single, with_depth[0], frames[1], "no depth"),
        (walk.rig, with_depth[0], frames[1], "no depth"),
        (walk.rig, frames[0], with_depth[1], "no right image"),
    ):
        with pytest.raises(InputError, match=cause):
            surveyed(rig, [first, second])
    for depth, cause in ((np.ones((480, 640), np.uint16), "in metres"), (np.ones((360, 640)), "align depth")):
        with pytest.raises(InputError, match=cause):
            sl.Frame(frames[0].left, None, 0, depth)


def test_empty_depth_is_lost_and_said(walk, with_depth):
    survey, views = surveyed(walk.rig, [replace(frame, depth_m=np.zeros((480, 640))) for frame in with_depth[:3]])
    assert ({view.state for view in views}, "enough depth" in survey.warnings()[0]) == ({"lost"}, True)


def test_trees_lie_in_the_frame_of_given_poses_through_darkness_and_gaps(walk, frames):
    given = [UTM @ pose for pose in walk.poses]
    seen = posed(frames, [None if index < 4 or 70 < index < 80 else pose for index, pose in enumerate(given)])
    seen[30:50] = [replace(frame, left=0 * frame.left, right=0 * frame.right) for frame in seen[30:50]]
    survey, views = surveyed(walk.rig, seen)
    assert ({view.state for view in views}, survey.warnings()) == ({"tracked"}, [])
    assert "unanchored" not in {tree.status for tree in survey.trees()}
    assert_on_truth(survey.trees(), walk, UTM)
    errors_m = [(ours.inverse() @ theirs).distance_m for ours, theirs in zip(survey.trajectory(), given, strict=True)]
    assert (max(errors_m[4:70]) < 1e-6, max(errors_m) < 0.03) == (True, True)
    assert (views[-1].world_from_camera.inverse() @ given[-1]).distance_m < 0.5
    assert survey.seen_area().distance(shapely.Point(given[60].translation)) < 2


def test_rough_poses_do_not_spoil_the_diameters(walk, frames):
    rng = np.random.default_rng(0)
    rough = [pose @ sl.Pose.from_rotvec(rng.normal(0, 0.005, 3), rng.normal(0, 0.02, 3)) for pose in walk.poses]
    trees, alone = (surveyed(walk.rig, given)[0].trees() for given in (posed(frames[:40], rough), frames[:40]))
    assert [tree.dbh_cm for tree in trees] == pytest.approx([tree.dbh_cm for tree in alone], abs=0.01)
    assert_on_truth(trees, walk, sl.Pose.identity())


def test_poses_in_the_first_cameras_frame_are_levelled(walk, frames):
    survey, _ = surveyed(walk.rig, posed(frames[:40], [walk.poses[0].inverse() @ pose for pose in walk.poses]))
    truth_from_ours = walk.poses[0] @ survey.trajectory()[0].inverse()
    assert (truth_from_ours.rotation[2, 2] > np.cos(np.radians(2)), "z axis" in survey.warnings()[0]) == (True, True)
    assert_on_truth(survey.trees(), walk, truth_from_ours.inverse())


BODY = sl.Pose(np.array([[0.0, -1, 0], [0, 0, -1], [1, 0, 0]]), np.zeros(3))


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (lambda pose: sl.Pose(pose.rotation, 100 * pose.translation), "times as far"),
        (lambda pose: pose @ BODY, "along its z axis, and they along x"),
        (lambda pose: pose.inverse(), "do not describe"),
    ],
)
def test_poses_of_something_else_are_refused(walk, walk_folder, tmp_path, stemline, spoil, cause):
    write_trajectory(tmp_path / "poses.txt", walk.times_s, [spoil(pose) for pose in walk.poses])
    code, _, error = stemline("survey", walk_folder, "--poses", "poses.txt", "--out", "out")
    assert (code, cause in error, (tmp_path / "out").exists()) == (1, True, False)


def test_poses_of_another_scale_are_followed_and_doubted(walk, frames):
    longer = [sl.Pose(pose.rotation, 1.15 * pose.translation) for pose in walk.poses]
    assert "1.15 times as long" in surveyed(walk.rig, posed(frames[:45], longer))[0].warnings()[0]
