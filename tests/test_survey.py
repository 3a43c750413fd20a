import json
import pickle

import cv2
import numpy as np
import pytest
from helpers import CrookedRig

import stemline as sl
from stemline.core import cores
from stemline.core.rig import Pinhole
from stemline.forest.ground import Ground
from stemline.forest.sightings import Sightings
from stemline.jobs.scores import score
from stemline.jobs.survey import run_survey
from stemline.scoring.trees import score_trees
from stemline.simulate.walk import Walk, aim


class Blind:
    def detect(self, image):
        return sl.Detections([])


class BoxesOnly:
    def __init__(self):
        self.detector, self.calls = sl.StemDetector(), 0

    def detect(self, image):
        self.calls += 1
        return sl.Detections(self.detector.detect(image).xyxy)


def run(rig, frames, **options):
    survey = sl.Survey(rig, **options)
    return survey, [survey.update(frame) for frame in frames]


def judge(survey, walk, camera_from_ideal=None):
    first = walk.poses[0] @ (camera_from_ideal or sl.Pose.identity()).inverse()
    found = np.reshape([(tree.x_m, tree.y_m, tree.z_m) for tree in survey.trees()], (-1, 3))
    truth = walk.scene.stems.breast_point_m()
    return score_trees(found, truth, np.zeros(len(truth), bool), first @ survey.trajectory()[0].inverse())


def test_heights_and_up_on_a_slope_and_the_ids_in_the_files(survey_folder, walk_folder):
    scores = score(survey_folder, walk_folder, with_tracks=False)
    assert scores["stems_clear"] > 5
    assert scores["height_rmse_m"] < 0.2
    assert scores["up_error_deg"] < 1.5  # the ground is 14 degrees off level
    ids = {int(line.split(",")[0]) for line in (survey_folder / "trees.csv").read_text().splitlines()[1:]}
    assert ids <= {int(line.split(",")[1]) for line in (survey_folder / "tracks.txt").read_text().splitlines()}
    assert json.loads((survey_folder / "run.json").read_text())["format_version"] == 1


def test_up_comes_from_the_stems_when_the_camera_is_held_askew(walk):
    askew = sl.Pose.from_rotvec([-0.25, 0, 0.14])
    walk = Walk(walk.settings.model_copy(update={"width_px": 320, "height_px": 240, "baseline_m": 0.24}))
    survey, _ = run(walk.rig, [walk.shoot(i, walk.poses[i] @ askew).frame for i in range(0, 90, 3)])
    assert judge(survey, walk, askew.inverse())["up_error_deg"] < 2.5  # of the 16 degrees that it is held off by


def test_depth_alone_finds_the_near_stems(walk, frames):
    survey, _ = run(walk.rig, frames, detector=Blind())
    scores = judge(survey, walk)
    assert scores["trees_real"] >= max(0.9 * scores["trees_listed"], 6)
    assert all("depth" in tree.reason for tree in survey.trees())


def test_any_detector_of_boxes_serves_and_runs_only_on_keyframes(walk, frames):
    detector = BoxesOnly()
    survey, views = run(walk.rig, frames, detector=detector)
    assert detector.calls == sum(view.is_keyframe for view in views) < len(frames) / 2.5
    scores = judge(survey, walk)
    assert scores["trees_real"] >= max(0.85 * scores["trees_listed"], 8)


def test_depth_rejects_stripes_on_a_wall_and_on_the_ground(walk):
    wall = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 255, (480, 700), np.uint8), (3, 3), 0)
    rows, columns = np.indices((480, 640), np.float32)
    for disparity in (15 + 0 * rows, np.maximum(rows - 200, 0) / 12):
        frame = sl.Frame(wall[:, :640], cv2.remap(wall, columns + disparity, rows, cv2.INTER_LINEAR), 0)
        keyframe = sl.Odometry(walk.rig).update(frame).keyframe
        assert len(Sightings.of(sl.Detections([[300, 280, 340, 470]]), keyframe, np.array([0, -1.0, 0]), 0.02, 1)) == 0


def test_ground_is_found_under_shrubs_on_a_slope():
    pinhole, pose = Pinhole(500.0, 319.5, 239.5, 0.3), aim(np.array([0, 0, 1.5]), np.pi / 2)
    rows, columns = np.indices((480, 640), float)
    rays = pinhole.lift(columns, rows, np.full_like(rows, 150.0)) @ pose.rotation.T  # of depth 1
    disparity = np.maximum(150 * (0.3 * rays[..., 0] + 0.1 * rays[..., 1] - rays[..., 2]) / 1.5, 0)
    disparity[220:360, 280:380] = 150 / 4.6  # a bush, a metre high, that hides the spot
    ground = Ground()
    ground.add(disparity.astype(np.float32), pinhole, pose)
    assert ground.height_m(0.1, 4.8) == pytest.approx(0.3 * 0.1 + 0.1 * 4.8, abs=0.05)
    assert np.isnan(ground.height_m(0, -20))


def test_raw_frames_give_trees_in_the_world_and_boxes_in_the_users_image(walk, frames):
    crooked = CrookedRig(walk.rig)
    survey, views = run(crooked.rig, map(crooked.frame, frames[:50]))
    scores = judge(survey, walk, crooked.turns[0])
    assert scores["trees_real"] >= max(0.9 * scores["trees_listed"], 6)
    truth = walk.shoot(49)
    mask = crooked.shoot(truth.shot.stem_id.astype(np.uint16), interpolation=cv2.INTER_NEAREST)
    centres = np.array([track.box.x + track.box.width / 2 for track in views[-1].tracks])
    clear = truth.stems.stem_id[(truth.stems.depth_m < 10) & (truth.stems.visible_share > 0.8)]
    spans = [np.flatnonzero((mask == stem).any(axis=0)) for stem in clear]
    errors = [np.abs(centres - (span[0] + span[-1]) / 2).min() for span in spans if len(span)]
    assert np.median(errors) < 3


def test_after_a_restart_trees_are_marked_and_earlier_ones_do_not_move(walk, frames):
    survey, _ = run(walk.rig, frames[:40])
    before = survey.trees()
    views = [survey.update(sl.Frame(f.right[:, ::-1], f.left[:, ::-1], f.time_s)) for f in frames[50:]]
    assert (views[0].state, views[0].tracks) == ("lost", [])
    assert survey.trees()[: len(before)] == before
    assert {(tree.status, tree.segment) for tree in survey.trees()[len(before) :]} == {("unanchored", 1)}
    assert len(survey.trajectory()) == 80


def test_same_result_on_one_core_and_inputs_unchanged(walk, frames, monkeypatch):
    pixels = pickle.dumps(frames[:25])
    expected, _ = run(walk.rig, frames[:25], detector=sl.StemDetector(threads=2))
    monkeypatch.setattr(cores, "core_count", lambda: 1)
    again, _ = run(walk.rig, frames[:25], detector=sl.StemDetector(threads=1))
    assert again.trees() == expected.trees() != []
    assert pickle.dumps(frames[:25]) == pixels


@pytest.mark.parametrize("stereo", [True, False])
def test_only_black_frames_give_nothing(walk, stereo):
    black = np.zeros((480, 640), np.uint8)
    survey, views = run(walk.rig if stereo else None, [sl.Frame(black, black if stereo else None, t) for t in range(5)])
    assert (survey.trees(), views[-1].state, views[-1].tracks) == ([], "lost", [])


def test_one_camera_tracks_and_says_that_positions_need_stereo(walk_folder, tmp_path):
    run_survey(sl.open_recording(walk_folder / "left"), tmp_path, sl.SurveySettings())
    assert score(tmp_path, walk_folder)["idf1"] > 0.75
    rows = [line.split(",") for line in (tmp_path / "trees.csv").read_text().splitlines()[1:]]
    assert {(*row[1:4], row[7], "need stereo" in row[8]) for row in rows} == {("", "", "", "unplaced", True)}
    assert not (tmp_path / "trajectory.txt").exists()


@pytest.fixture(scope="module")
def drives(data):
    recordings = {name: sl.open_recording(data / "stereo/sequences" / name) for name in ("kitti_06", "kitti_raw_0005")}
    return {name: run(recording.rig, recording) for name, recording in recordings.items()}


def test_a_real_street_tree_keeps_its_id(drives):
    survey, views = drives["kitti_raw_0005"]
    bark = {22: (666, 170), 30: (545, 170), 38: (338, 160)}  # one trunk in front of the pharmacy; model-labelled
    on_it = [
        {t.track_id for t in views[i].tracks if 0 < x - t.box.x < t.box.width and 0 < y - t.box.y < t.box.height}
        for i, (x, y) in bark.items()
    ]
    assert len(set.intersection(*on_it) & {tree.tree_id for tree in survey.trees()}) == 1
    assert {view.state for view in views} == {"tracked"}


@pytest.mark.parametrize(
    ("drive", "trees_xy"),
    [("kitti_06", [(-3.3, 40.9)]), ("kitti_raw_0005", [(3.6, 8.5), (-1.4, 26.6), (-8.3, 24.4)])],
)
def test_no_lamp_post_or_sign_is_listed(drives, drive, trees_xy):
    """The places are model-labelled."""
    listed = np.reshape([(tree.x_m, tree.y_m) for tree in drives[drive][0].trees()], (-1, 1, 2))
    near = np.linalg.norm(listed - trees_xy, axis=2) < 0.7
    assert near.any(axis=1).all()
    assert near.any()


def test_a_subclass_of_the_detector_has_its_own_detect_called(walk, frames):
    class Counting(sl.StemDetector):
        calls = 0

        def detect(self, image):
            self.calls += 1
            return super().detect(image)

    _, views = run(walk.rig, frames[:10], detector=(detector := Counting()))
    assert detector.calls == sum(view.is_keyframe for view in views) > 0
