import json

import cv2
import numpy as np
import pytest
import shapely
from helpers import CrookedRig, write_folder
from hypothesis import given
from hypothesis import strategies as st
from scipy.special import log_softmax

import stemline as sl
from stemline.core.rig import Pinhole
from stemline.forest import edge_scores
from stemline.forest.circle import TANGENTS, Girth, add_tangents, combined, girth_of
from stemline.forest.diameters import _is_sure
from stemline.forest.edges import OUTLINE
from stemline.forest.ground import Ground, uphill_rise
from stemline.forest.strips import BANDS
from stemline.motion.calibration import Calibration
from stemline.scoring.trees import pair_stems
from stemline.simulate.walk import aim

PINHOLE = Pinhole(520.0, 319.5, 239.5, 0.12)
PERFECT = Calibration(0.0, 0.0, 0.0, 0.0, 0.0)


def views_of(point, direction, diameter, eyes, offset_px=0.0):
    """Exact outlines of a cylinder, from the extremes of its projected surface along the row through `point`."""
    views, across = np.zeros(48, TANGENTS), np.linalg.svd(direction[None])[2][1:]
    angles = np.linspace(0, 2 * np.pi, 4000)
    ring = point + diameter / 2 * np.column_stack([np.cos(angles), np.sin(angles)]) @ across
    count = 0
    for pose in eyes:
        centre, rim, along = pose.inverse() @ point, pose.inverse() @ ring, direction @ pose.rotation
        row_plane = np.array([0, 1, -centre[1] / centre[2]])
        x = PINHOLE.project(rim - np.outer(rim @ row_plane / (along @ row_plane), along))[0]
        outline = np.zeros(1, OUTLINE)[0]
        outline["x"], (_, outline["y"], outline["disparity"]) = (x.min(), x.max()), PINHOLE.project(centre)
        outline["disparity"] += offset_px
        outline["width_sd"], outline["disparity_sd"] = 0.2, 0.03
        count = add_tangents(views, count, outline, point, pose.as_matrix(), np.zeros(3), PINHOLE, 0.0)
    return views[:count]


def walk_past(count):
    return [aim(np.array([0, 0.4 * step, 1.5]), np.pi / 2, 0.1, 0.05) for step in range(count)]


@given(st.floats(0.08, 0.9), st.floats(-1.5, 1.5), st.floats(3, 9), st.floats(-0.3, 0.3), st.floats(-0.3, 0.3))
def test_one_exact_view_gives_the_diameter_square_to_the_lean(diameter, x, y, lean_x, lean_y):
    point, direction = np.array([x, y, 1.3]), np.array([lean_x, lean_y, 1]) / np.linalg.norm([lean_x, lean_y, 1])
    girth = girth_of(views_of(point, direction, diameter, walk_past(1)), direction, point, 0, PINHOLE, PERFECT)
    assert girth.dbh_cm == pytest.approx(100 * diameter, rel=0.004)


def test_the_walk_is_a_baseline_that_a_disparity_offset_does_not_fool():
    point, up, unknown = np.array([2.5, 10, 1.3]), np.array([0, 0, 1.0]), PERFECT._replace(offset_sd_px=1.0)
    views = views_of(point, up, 0.3, walk_past(14), offset_px=0.9)
    alone, together = (girth_of(part, up, point, 0, PINHOLE, unknown) for part in (views[:1], views))
    assert alone.dbh_cm == pytest.approx(30 * 6.24 / 7.14, abs=0.2)
    assert alone.sd_cm > abs(alone.dbh_cm - 30) / 2
    assert together.dbh_cm == pytest.approx(30, abs=0.15)
    assert together.sd_cm < 0.8


def test_wrong_views_and_a_merged_track_that_followed_something_else_are_outvoted():
    point, up = np.array([2.0, 9, 1.3]), np.array([0, 0, 1.0])
    views = views_of(point, up, 0.3, walk_past(14))
    views[-4:] = views_of(point + np.array([0.1, -0.6, 0]), up, 0.17, walk_past(14))[-4:]
    girth = girth_of(views, up, point, 0, PINHOLE, PERFECT)
    assert girth.dbh_cm == pytest.approx(30, abs=0.3)
    assert combined([Girth(12, 0.6, 2), girth, Girth(np.nan, np.nan, 0)]).dbh_cm == pytest.approx(girth.dbh_cm)


def test_a_long_halt_does_not_crowd_out_the_walk():
    point, up, unknown = np.array([2.5, 10, 1.3]), np.array([0, 0, 1.0]), PERFECT._replace(offset_sd_px=1.0)
    views = views_of(point, up, 0.3, walk_past(14) + 200 * walk_past(14)[-1:], offset_px=0.9)
    assert girth_of(views, up, point, 0, PINHOLE, unknown).dbh_cm == pytest.approx(30, abs=0.15)


def test_edge_scores_are_the_stated_convolution():
    weights, reach = edge_scores.shipped_weights(), edge_scores.REACH
    cues = np.random.default_rng(0).normal(size=(edge_scores.CUES, 2, BANDS, 20)).astype(np.float32)
    windows = np.lib.stride_tricks.sliding_window_view(cues, 2 * reach + 1, axis=3)
    hidden = np.maximum(np.einsum("hct,csbgt->sbgh", weights.first, windows) + weights.first_bias, 0)
    edge, bark = np.moveaxis(hidden @ weights.second.T + weights.second_bias, 3, 0)
    assert edge_scores.edge_scores(cues, weights) == pytest.approx(log_softmax(edge + bark.cumsum(2), 2), abs=1e-3)


def test_breast_height_starts_on_the_uphill_side():
    pinhole, pose = Pinhole(500.0, 319.5, 239.5, 0.3), aim(np.array([0, 0, 1.5]), np.pi / 2)
    rows, columns = np.indices((480, 640), float)
    rays = pinhole.lift(columns, rows, np.full_like(rows, 150.0)) @ pose.rotation.T
    ground = Ground()
    ground.add(np.maximum(150 * (0.3 * rays[..., 0] - rays[..., 2]) / 1.5, 0).astype(np.float32), pinhole, pose)
    assert uphill_rise(ground.cells, 0.0, 5.0, (0.0, 0.0, 1.0)) == pytest.approx(0.3, abs=0.02)


def surveyed(rig, frames, mask=None, **settings):
    survey = sl.Survey(rig, sl.SurveySettings(**settings), mask=mask)
    return survey, [survey.update(frame) for frame in frames]


@pytest.fixture(scope="module")
def survey_and_views(walk, frames):
    return surveyed(walk.rig, frames)


def true_places(survey, walk):
    return (survey.trajectory()[0] @ walk.poses[0].inverse()) @ walk.scene.stems.breast_point_m()


def test_surveyed_diameters_leans_and_deviations_against_exact_truth(walk, survey_and_views):
    survey, stems = survey_and_views[0], walk.scene.stems
    trees = [tree for tree in survey.trees() if tree.dbh_cm]
    rows, true = pair_stems(np.array([(tree.x_m, tree.y_m) for tree in trees]), true_places(survey, walk))
    dbh_cm, sd_cm, lean_deg = np.array([(tree.dbh_cm, tree.dbh_sd_cm, tree.lean_deg) for tree in trees])[rows].T
    errors = dbh_cm - 100 * stems.dbh_m[true]
    assert len(rows) >= max(0.85 * len(survey.trees()), 12)
    assert np.sqrt(np.mean(errors**2)) < 1
    assert np.mean(np.abs(errors) < 2 * sd_cm) > 0.85
    assert np.median(sd_cm) < 1
    assert np.median(np.abs(lean_deg - np.degrees(np.arctan(np.linalg.norm(stems.lean[true], axis=1))))) < 1
    assert all(tree.dbh_cm or ("not measured" in tree.reason and tree.rough_dbh_cm) for tree in survey.trees())


def test_every_stem_in_the_seen_area_is_listed(walk, survey_and_views):
    survey, views = survey_and_views
    area, truth = survey.seen_area(), true_places(survey, walk)
    inside = np.flatnonzero(shapely.contains_xy(area, truth[:, :2]))
    _, listed = pair_stems(np.array([(tree.x_m, tree.y_m) for tree in survey.trees()]), truth)
    assert len(inside) >= 5
    assert set(inside) <= set(listed)
    assert views[-1].seen_m2 == pytest.approx(area.area, rel=0.15)
    assert not area.contains(shapely.Point(0, -1))  # behind the start


def test_a_stretch_that_is_not_tied_to_the_rest_does_not_double_the_stand(walk, frames):
    """The same ground again, mirrored so that it cannot be recognised, from a pose that is guessed to be nearby."""
    survey, _ = surveyed(walk.rig, frames[:30])
    for frame in frames[:30]:
        survey.update(sl.Frame(frame.right[:, ::-1], frame.left[:, ::-1], frame.time_s + 3))
    area, trees = survey.seen_area(), survey.trees()
    assert {tree.status for tree in trees} == {"located", "unanchored"}
    unanchored = shapely.multipoints([(tree.x_m, tree.y_m) for tree in trees if tree.status == "unanchored"])
    assert not (area & surveyed(walk.rig, frames[:30])[0].seen_area()).intersects(unanchored)


def test_a_keyframes_trees_and_points_lie_where_the_final_ones_do(walk, survey_and_views, true_depth_m):
    survey, views = survey_and_views
    index = max(index for index, view in enumerate(views) if view.is_keyframe)
    final = {tree.tree_id: tree for tree in survey.trees()}
    assert [t.dbh_cm for t in views[index].trees] == pytest.approx(
        [final[t.tree_id].dbh_cm for t in views[index].trees], abs=0.5
    )
    assert len(views[index].trees) > 3
    xyz, _ = views[index].points()
    x, y, _ = walk.rig.stated.project(xyz)
    truth_m = true_depth_m(index)[np.rint(y).astype(int), np.rint(x).astype(int)]
    assert np.median(np.abs(xyz[:, 2] / truth_m - 1)) < 0.03


def test_settings_move_breast_height_and_drop_thin_stems(walk, frames):
    usual, higher = ({t.tree_id: t.dbh_cm for t in surveyed(walk.rig, frames[:40], **settings)[0].trees() if t.dbh_cm}
                     for settings in ({}, {"breast_height_m": 2.0, "min_dbh_cm": 20}))  # fmt: skip
    assert min(usual.values()) < 20 <= min(higher.values())
    assert np.median([higher[i] / usual[i] for i in higher.keys() & usual.keys()]) == pytest.approx(0.96, abs=0.02)


def test_a_mask_hides_stems_and_the_ground_that_they_stand_on(walk, frames):
    mask = np.zeros((480, 640), bool)
    mask[:, :220] = True
    (whole, _), (masked, views) = (surveyed(walk.rig, frames[:40], mask) for mask in (None, mask))
    assert 0 < len(masked.trees()) < len(whole.trees())
    assert masked.seen_area().area < 0.85 * whole.seen_area().area
    behind = [track for view in views for track in view.tracks if track.box.x + track.box.width < 220]
    assert {track.state for track in behind} == {"occluded"}


@pytest.mark.parametrize("factor", [0.1, 10])
def test_a_rig_in_the_wrong_unit_stops_the_survey_and_the_shot(walk, frames, factor):
    rig = sl.Rig.from_pinhole(*walk.rig.stated[:3], factor * walk.rig.baseline_m, walk.size)
    survey = sl.Survey(rig)
    with pytest.raises(sl.StemlineError, match=r"above the ground, so its scale is wrong"):
        for frame in frames:
            survey.update(frame)
    assert survey.trees() == []
    with pytest.raises(sl.StemlineError, match="scale is wrong"):
        sl.measure(frames[0].left, frames[0].right, rig)


def shot_errors(walk, index, stems, camera_from_ideal=None):
    """By stem within 8 m: the errors of diameter and distance."""
    points = walk.poses[index].inverse() @ walk.scene.stems.breast_point_m()
    ahead = np.flatnonzero(points[:, 2] > 0.5)
    errors = []
    for stem in (stem for stem in stems if stem.dbh_cm and stem.distance_m < 8):
        ray = camera_from_ideal(np.mean(stem.edges_px, axis=0)[None])[0]
        misses = (points[ahead] - stem.distance_m * ray / np.linalg.norm(ray)) @ walk.poses[index].rotation.T
        true = ahead[np.linalg.norm(misses[:, :2], axis=1).argmin()]
        errors.append(
            (stem.dbh_cm - 100 * walk.scene.stems.dbh_m[true], stem.distance_m - np.linalg.norm(points[true]))
        )
    return errors


def test_single_shots_as_a_real_rig_takes_them(walk, frames):
    crooked, errors = CrookedRig(walk.rig), []
    for index in (0, 30, 60, 89):
        frame = crooked.frame(frames[index])
        stems = sl.measure(frame.left, frame.right, crooked.rig)
        errors += shot_errors(walk, index, stems, lambda px: crooked.rig.left.rays(px) @ crooked.turns[0].rotation)
        assert all(stem.dbh_cm or stem.reason for stem in stems)
        assert stems == sorted(stems, key=lambda stem: stem.distance_m or np.inf)
    assert len(errors) >= 8
    assert np.all(np.median(np.abs(errors), axis=0) < [0.8, 0.1])


def test_with_the_feet_out_of_view_the_height_is_estimated_and_flagged(walk, frames):
    rig, errors, sds_cm = sl.Rig.from_pinhole(*walk.rig.stated, (640, 290)), [], []
    for index in (0, 30, 60, 89):
        stems = sl.measure(frames[index].left[:290], frames[index].right[:290], rig)
        near = [stem for stem in stems if stem.dbh_cm and stem.distance_m < 6]
        assert all(stem.height_estimated and "foot" in stem.reason for stem in near)
        errors += shot_errors(walk, index, near, rig.left.rays)
        sds_cm += [stem.dbh_sd_cm for stem in near]
    assert len(errors) >= 4
    assert np.mean(np.abs(errors)[:, 0] < 2 * np.array(sds_cm)) >= 0.8


def test_measure_command_on_folders_goes_on_past_a_bad_pair(walk, frames, stemline, tmp_path):
    write_folder(tmp_path / "left", [frame.left for frame in frames[:90:30]])
    write_folder(tmp_path / "right", [frame.right for frame in frames[:90:30]])
    (tmp_path / "right/000001.png").write_text("no image")
    code, _, complaint = stemline("measure", "left", "right")
    assert (code, "--rig" in complaint) == (1, True)
    sl.save_rig(walk.rig, tmp_path / "rig.yml")
    code, printed, complaint = stemline("measure", "left", "right", "--out", "out")
    shots = [json.loads(line) for line in printed.splitlines()]
    assert (code, len(shots), "000001.png is damaged" in complaint) == (1, 2, True)
    expected = sl.measure(frames[0].left, frames[0].right, walk.rig)[0].dbh_cm
    assert shots[0]["stems"][0]["dbh_cm"] == pytest.approx(expected, abs=0.01)
    assert len((tmp_path / "out/stems.csv").read_text().splitlines()) == 1 + sum(len(shot["stems"]) for shot in shots)
    assert cv2.imread(str(tmp_path / "out/000002.png-measured.jpg")).shape == (480, 640, 3)
    for left, right, cause in [("left", "right/000000.png", "only one is a folder"), ("left", "left", "both cameras")]:
        code, _, complaint = stemline("measure", left, right)
        assert (code, cause in complaint) == (1, True)


def test_a_surveys_stand_table_and_thinning_from_python(survey_and_views):
    survey = survey_and_views[0]
    trees, area = sl.TreeList.from_trees(survey.trees()), sl.Area(seen=survey.seen_area())
    inside = [t.dbh_cm or t.rough_dbh_cm for t in survey.trees() if area.seen.contains(shapely.Point(t.x_m, t.y_m))]
    basal = sum(np.pi / 4 * dbh_cm**2 for dbh_cm in inside) / area.seen.area
    assert sl.stand_table(sl.lay_out(trees, area))[0].basal_area_m2_ha == pytest.approx(basal)
    thinning = sl.thin(trees, sl.Prescription(basal_area_m2_ha=basal / 2), area)
    assert basal / 2 <= sl.stand_table(thinning.after)[0].basal_area_m2_ha < 0.8 * basal


def test_real_trees_in_single_shots(data):
    folder, errors = data / "stems/treevision", []
    rig = sl.load_rig(folder / "stereo_trunks.yml", unit="mm")
    for name, dbh_cm in np.loadtxt(folder / "dbh.csv", str, delimiter=",", skiprows=1):
        left, right = (cv2.imread(str(folder / side / f"{name}.jpg")) for side in ("left", "right"))
        errors.append(sl.measure(left, right, rig)[0].dbh_cm - float(dbh_cm))  # each shot's nearest stem is its subject
    assert np.mean(np.abs(errors)) < 2
    assert np.std(errors) < 1.7


def test_a_real_shot_over_long_grass_with_the_wrong_unit_is_refused(data):
    folder = data / "stems/treevision"
    left, right = (cv2.imread(str(folder / side / "T01.jpg")) for side in ("left", "right"))
    with pytest.raises(sl.StemlineError, match="scale is wrong"):
        sl.measure(left, right, sl.load_rig(folder / "stereo_trunks.yml", unit="cm"))


def test_a_dark_shot_is_refused(walk):
    with pytest.raises(sl.StemlineError, match="too little in common"):
        sl.measure(*np.zeros((2, 480, 640), np.uint8), walk.rig)


@pytest.mark.parametrize(
    ("views", "sd_cm", "is_sure"), [(3, 0.8, True), (5, 1.9, False), (12, 1.9, True), (40, 2.5, False)]
)
def test_the_fewer_its_views_the_sharper_a_diameter_must_be(views, sd_cm, is_sure):
    assert _is_sure(Girth(dbh_cm=22, sd_cm=sd_cm, views=views)) == is_sure
