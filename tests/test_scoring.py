import csv
import io
import json

import numpy as np
import pytest
import shapely

import stemline as sl
from stemline.forest.trees import Tree
from stemline.io.areas import write_seen_area
from stemline.io.sequences import TRACK_ROW, read_tracks, read_trajectory, write_tracks, write_trajectory
from stemline.io.tree_lists import write_trees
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

    log = TrackLog(io.BytesIO())
    log.add(0, [track(1, False), track(2, False)])
    log.add(1, [track(1, True), track(3, True)])
    log.add(2, [track(1, True, sl.State.OCCLUDED)])
    log.add(3, [track(3, True)])
    assert log.write(tmp_path / "tracks.txt", lambda track_id: {3: 1}.get(track_id, track_id)) == 1
    assert read_tracks(tmp_path / "tracks.txt")[["frame", "track_id"]].tolist() == [(0, 1), (1, 1), (3, 1)]


def test_a_survey_is_scored_on_diameters_place_and_basal_area(tmp_path):
    """The survey's frame is turned a quarter, and its first pose is 1 degree off. Stem 4 is missed, 9 is a double."""
    (tmp_path / "truth").mkdir()
    (tmp_path / "survey").mkdir()
    stems = "x_m,y_m,z_m,dbh_cm,stood_clear\n0,5,0,20,1\n3,5,0,30,1\n0,8,0,40,0\n2,7,0,10,1\n50,0,0,60,0"
    (tmp_path / "truth/trees.csv").write_text(stems)
    rows = [(1, -5, 0, 21, 0.4), (2, -5, 3, 29.5, 0.4), (3, -8, 0, None, None), (9, -5.2, 0, 20, 0.4)]
    trees = [Tree(n, x, y, 0, d, sd, 9, "located", "", 0, 1, 0, rough_dbh_cm=44) for n, x, y, d, sd in rows]
    write_trees(tmp_path / "survey/trees.csv", trees)
    write_seen_area(tmp_path / "survey/area.json", shapely.box(-10, -5, 0, 5))
    write_trajectory(tmp_path / "truth/trajectory.txt", [0], [sl.Pose.identity()])
    write_trajectory(tmp_path / "survey/trajectory.txt", [0], [sl.Pose.from_rotvec([0, 0, np.radians(91)])])
    scores = score(tmp_path / "survey", tmp_path)
    expected = {
        "stems_clear": 3,
        "stems_clear_measured": 2,
        "trees_measured": 3,
        "trees_measured_real": 2,
        "dbh_bias_cm": 0.25,
        "dbh_rmse_cm": 0.625**0.5,
        "dbh_within_2sd": 0.5,
        "dbh_sd_median_cm": 0.4,
        "position_rmse_m": np.radians(1) * 41**0.5,
        "position_fit_rmse_m": 0,
        "true_basal_area_m2_ha": np.pi * 3000 / 400,
        "basal_area_error_percent": 100 * ((21**2 + 29.5**2 + 44**2 + 20**2) / 3000 - 1),
    }
    assert {name: scores[name] for name in expected} == pytest.approx(expected, abs=1e-4)


def save_list(path, stems, header="x_m,y_m,dbh_cm"):
    np.savetxt(path, stems, "%.3f", ",", header=header, comments="")


def test_a_taped_list_in_another_frame(stemline, tmp_path, data):
    rng, taped = np.random.default_rng(0), data / "stands/stem-maps/spruces.csv"
    stems = np.loadtxt(taped, delimiter=",", skiprows=1)
    part = stems[stems[:, 0] < 25][3:]
    errors = rng.normal([0, 0, 0.5], [0.08, 0.08, 1], part.shape).round(3)
    found = np.vstack([part + errors, [[10, 18, 20], [-9, 0, 20]]])
    save_list("found.csv", sl.Pose.from_rotvec([0, 0, 2], [500, -70, 0]) @ found)
    scores = json.loads(stemline("score", "found.csv", taped, "--json", "--out", "out")[1])
    assert [scores[name] for name in ("found", "missed", "extra", "extra_among_taped")] == [
        len(part),
        134 - len(part),
        2,
        1,
    ]
    figures = [scores[f"dbh_{name}_cm"] for name in ("bias", "rmse", "mae")]
    assert figures == pytest.approx(
        [errors[:, 2].mean(), np.mean(errors[:, 2] ** 2) ** 0.5, np.abs(errors[:, 2]).mean()]
    )
    assert scores["turn_deg"] == pytest.approx(-np.degrees(2), abs=0.3)
    assert {path.name for path in (tmp_path / "out").iterdir()} == {"diameters.png", "pairs.csv"}
    save_list("mirrored.csv", found, "y_m,x_m,dbh_cm")
    assert "mirror" in stemline("score", "mirrored.csv", taped)[2]
    assert "stands out" in stemline("score", "found.csv", data / "stands/stem-maps/waka.csv")[2]


def test_rows_that_all_look_alike_are_matched_only_with_the_users_help(stemline):
    rng, grid = np.random.default_rng(1), np.mgrid[0:30:3, 0:30:3].reshape(2, -1).T
    stems = np.column_stack([grid, rng.normal(25, 0.3, 100)])
    part = stems[(grid >= 6).all(axis=1) & (grid < 21).all(axis=1)] + rng.normal(0, 0.05, (25, 3))
    save_list("taped.csv", stems)
    save_list("found.csv", part)
    save_list("turned.csv", sl.Pose.from_rotvec([0, 0, 1], [7, 7, 0]) @ part)
    assert "stands out" in stemline("score", "turned.csv", "taped.csv")[2]
    assert "equally far" in stemline("score", "turned.csv", "taped.csv", "--same", "1=23", "--same", "3=26")[2]
    for name, *options in (("found.csv", "--match", "position"), ("turned.csv", "--same", "1=23", "--same", "3=25")):
        scores = json.loads(stemline("score", name, "taped.csv", "--json", *options)[1])
        assert (scores["found"], scores["dbh_rmse_cm"]) == pytest.approx((25, 0.05), abs=0.02)


def test_a_forks_stems_are_told_apart_by_their_diameters(stemline):
    save_list("found.csv", [[0.12, 0, 20], [0.08, 0, 35]])
    save_list("taped.csv", [[0, 0, 20], [0.2, 0, 35]])
    assert (
        json.loads(stemline("score", "found.csv", "taped.csv", "--json", "--match", "position")[1])["dbh_mae_cm"] == 0
    )


def test_a_taped_list_without_positions_is_matched_by_id_if_its_diameters_bear_that_out(stemline, tmp_path):
    (tmp_path / "found.csv").write_text("tree_id,x_m,y_m,dbh_cm\n1,0,0,26.4\n2,5,0,51.8\n3,0,5,13.7\n4,5,5,20")
    (tmp_path / "taped.csv").write_text("Tag;DBH\n3;5\n01;10\n2;20\n7;9")
    assert "--dbh-unit" in stemline("score", "found.csv", "taped.csv")[2]
    scores = json.loads(stemline("score", "found.csv", "taped.csv", "--dbh-unit", "in", "--json")[1])
    assert [scores[name] for name in ("found", "missed", "extra", "dbh_bias_cm")] == pytest.approx([3, 1, 1, 1])
    (tmp_path / "taped.csv").write_text("tree,dbh_in\n1,20\n2,5\n3,10")
    assert "numbered differently" in stemline("score", "found.csv", "taped.csv")[2]
    assert stemline("score", "found.csv", "taped.csv", "--match", "id")[0] == 0
