import csv

import numpy as np
import pytest

import stemline as sl
from stemline.io.sequences import TRACK_ROW, read_tracks, read_trajectory, write_tracks, write_trajectory
from stemline.jobs.scores import score
from stemline.jobs.track_log import TrackLog
from stemline.scoring.tracks import score_tracks
from stemline.scoring.trajectory import score_trajectory
from stemline.scoring.trees import score_trees
from stemline.tracking.tracker import Track


def rows(ids, x=0, confidence=1):
    return np.array([(frame, track_id, (x, 0, 10, 50), confidence) for frame, track_id in enumerate(ids)], TRACK_ROW)


@pytest.mark.parametrize("sequence", ["TUD-Campus", "TUD-Stadtmitte"])
def test_scores_agree_with_py_motmetrics(data, sequence):
    with (data / "mot/expected.csv").open() as file:
        expected = next(row for row in csv.DictReader(file) if row["sequence"] == sequence)
    found = score(data / "mot" / sequence / "test.txt", data / "mot" / sequence / "gt.txt")
    for name in ("idf1", "id_switches", "mota", "recall", "precision"):
        assert found[name] == pytest.approx(float(expected[name]), abs=1e-5)


def test_one_switch_halfway():
    scores = score_tracks(rows([7] * 5 + [8] * 5), rows([1] * 10))
    assert (scores["id_switches"], scores["idf1"], scores["hota"]) == pytest.approx((1, 0.5, 0.5**0.5))


def test_a_box_on_unscored_truth_is_free_but_one_on_nothing_is_not():
    truth = np.concatenate([rows([1] * 4), rows([2] * 4, x=100, confidence=0)])
    assert score_tracks(np.concatenate([rows([1] * 4), rows([2] * 4, x=100)]), truth)["idf1"] == 1
    assert score_tracks(np.concatenate([rows([1] * 4), rows([2] * 4, x=200)]), truth)["idf1"] == pytest.approx(2 / 3)
    assert score_tracks(rows([]), truth)["idf1"] == 0


def test_a_scale_error_is_the_drift_in_whatever_frame():
    truth = [sl.Pose.from_rotvec([0, 0, 0.1 * i], [i, 0, 0]) for i in range(30)]
    frame = sl.Pose.from_rotvec([1, 2, 0], [5, 5, 5])
    found = [frame @ sl.Pose(pose.rotation, 1.02 * pose.translation) for pose in truth]
    assert score_trajectory(found, truth) == pytest.approx({"path_m": 29, "end_error_m": 0.58, "drift_percent": 2})


def test_a_double_is_not_a_real_tree():
    truth, found = np.array([[0, 0, 0], [5, 0, 0.0]]), np.array([[0.1, 0, 0], [-0.2, 0, 0], [5, 0.6, 0]])
    scores = score_trees(found, truth, np.array([True, True]), sl.Pose.identity())
    assert (scores["trees_listed"], scores["trees_real"], scores["stems_clear_listed"]) == (3, 1, 1)


def test_files_follow_tum_and_motchallenge(tmp_path):
    write_trajectory(tmp_path / "path.txt", [2.5], [sl.Pose.from_rotvec([0, 0, np.pi / 2], [1, 2, 3])])
    assert np.loadtxt(tmp_path / "path.txt") == pytest.approx([2.5, 1, 2, 3, 0, 0, 0.5**0.5, 0.5**0.5])
    assert read_trajectory(tmp_path / "path.txt")[1][0].as_rotvec() == pytest.approx([0, 0, np.pi / 2])
    with (tmp_path / "tracks.txt").open("w") as file:
        write_tracks(file, rows([4]))
    assert (tmp_path / "tracks.txt").read_text() == "1,4,1.00,1.00,10.00,50.00,1.00,-1,-1,-1\n"
    assert read_tracks(tmp_path / "tracks.txt") == rows([4])
    (tmp_path / "resaved.txt").write_text('"1";4;1,0;1;10,00;50;1\n;;;\n')
    assert read_tracks(tmp_path / "resaved.txt") == rows([4])


def test_tracks_are_written_from_their_first_sighting_under_their_final_id(tmp_path):
    def track(track_id, confirmed, state=sl.State.TRACKED):
        return Track(track_id, sl.Box(0, 0, 9, 9), state, 1.0, confirmed, 0)

    log = TrackLog(tmp_path)
    log.add(0, [track(1, False), track(2, False)])
    log.add(1, [track(1, True), track(3, True)])
    log.add(2, [track(1, True, sl.State.OCCLUDED)])
    log.add(3, [track(3, True)])
    assert log.write(tmp_path / "tracks.txt", lambda track_id: {3: 1}.get(track_id, track_id)) == 1
    log.close()
    assert read_tracks(tmp_path / "tracks.txt")[["frame", "track_id"]].tolist() == [(0, 1), (1, 1), (3, 1)]
