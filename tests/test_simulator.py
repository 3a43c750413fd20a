import cv2
import numpy as np
import pytest

import stemline as sl
from stemline.core.frame import as_grey
from stemline.io.tables import read_stem_map
from stemline.simulate.settings import WalkSettings
from stemline.simulate.walk import Walk

SMALL = {"width_px": 160, "height_px": 120, "frames": 20}


def test_a_seed_gives_one_walk():
    images = [Walk(WalkSettings(seed=seed, **SMALL)).shoot(7).frame.right for seed in (1, 1, 2)]
    assert np.array_equal(images[0], images[1])
    assert not np.array_equal(images[0], images[2])


def test_masked_pixels_lie_on_their_stems_bark_and_low_ones_on_the_ground(walk):
    moment, stems = walk.shoot(10), walk.scene.stems
    rows, columns = np.nonzero(moment.shot.depth_m < 15)
    pinhole = walk.rig.stated
    disparity = pinhole.focal_px * pinhole.baseline_m / moment.shot.depth_m[rows, columns]
    points = moment.world_from_camera @ pinhole.lift(columns - 0.25, rows - 0.25, disparity)
    owner = moment.shot.stem_id[rows, columns] - 1
    heights = points[:, 2:] - stems.foot_m[owner, 2:]
    bole = (owner >= 0) & (heights[:, 0] > 1.3) & (heights[:, 0] < 3)
    off_axis = np.linalg.norm(points[bole] - stems[owner[bole]].axis_m(heights[bole])[:, 0], axis=1)
    assert bole.sum() > 2000
    assert off_axis == pytest.approx(stems[owner[bole]].diameter_m(heights[bole])[:, 0] / 2, abs=0.012)
    above_ground = points[:, 2] - walk.scene.terrain.height_m(points[:, :2])
    assert above_ground.min() > -0.02
    assert np.mean(np.abs(above_ground) < 0.005) > 0.3


def test_opencv_measures_the_rendered_depth(walk):
    moment = walk.shoot(3)
    matcher = cv2.StereoSGBM_create(0, 64, 5, 200, 800, 1, 15, 10)
    measured = matcher.compute(as_grey(moment.frame.left), as_grey(moment.frame.right)) / 16
    error = (measured - walk.rig.focal_px * walk.rig.baseline_m / moment.shot.depth_m)[measured > 0]
    assert abs(np.median(error)) < 0.1
    assert np.mean(np.abs(error) < 1) > 0.8


def test_a_true_box_is_twice_as_wide_as_an_upright_stems_mask():
    walk = Walk(WalkSettings(frames=1, lean_deg=0, sway=0, slope=0, shrubs=0, low_branches=0, stems_per_ha=900))
    moment = walk.shoot(0)
    row = np.argmax(moment.stems.width_px * (moment.stems.visible_share > 0.95))
    rows, columns = np.nonzero(moment.shot.stem_id == moment.stems.stem_id[row])
    left, _, right, bottom = moment.stems.xyxy[row]
    assert right - left == pytest.approx(2 * np.median(np.bincount(rows)[rows.min() :]), rel=0.15)
    assert (left + right) / 2 == pytest.approx(columns.mean(), abs=1.5)
    assert bottom == pytest.approx(rows.max(), abs=0.04 * 480)


def test_density_slope_and_loop_are_as_asked():
    walk = Walk(WalkSettings(**SMALL | {"frames": 400}, path="loop", stems_per_ha=700, slope=0.3))
    eyes, feet = np.array([pose.translation for pose in walk.poses]), walk.scene.stems.foot_m
    assert np.linalg.norm(eyes[0] - eyes[-1]) < 0.25
    assert np.sum(np.linalg.norm(feet[:, :2] - eyes[0, :2], axis=1) < 40) / (np.pi * 0.16) == pytest.approx(
        700, rel=0.12
    )
    plane = np.linalg.lstsq(np.column_stack([feet[:, :2], np.ones(len(feet))]), feet[:, 2])[0]
    assert np.hypot(*plane[:2]) == pytest.approx(0.3, abs=0.01)
    assert np.linalg.norm(eyes[:, None, :2] - feet[:, :2], axis=2).min() > 0.45


def flow_px(before, after, rows=slice(None)):
    flow = cv2.calcOpticalFlowFarneback(as_grey(before), as_grey(after), None, 0.5, 2, 15, 5, 5, 1.1, 0)
    return np.median(flow[rows, 50:110], axis=(0, 1))


def test_a_knock_moves_the_right_image_alone_and_not_the_calibration():
    plain, knocked = (Walk(WalkSettings(**SMALL, knock_yaw_deg=k, knock_pitch_deg=k / 2)) for k in (0, 1))
    before, after = plain.shoot(7).frame, knocked.shoot(7).frame
    assert np.array_equal(before.left, after.left)
    assert np.array_equal(plain.rig.right_from_left.rotation, knocked.rig.right_from_left.rotation)
    degree_px = plain.rig.focal_px * np.radians(1)
    assert flow_px(before.right, after.right, slice(40, 80)) == pytest.approx([-degree_px, degree_px / 2], abs=0.15)


def test_a_delay_of_one_frame_shows_the_next_frames_right_image():
    still = SMALL | {"noise_sd": 0, "wind_m": 0, "exposure_swing": 0}
    late, plain = Walk(WalkSettings(**still, delay_ms=100)).shoot(7).frame, Walk(WalkSettings(**still))
    assert np.array_equal(late.left, plain.shoot(7).frame.left)
    assert cv2.absdiff(late.right, plain.shoot(8).frame.right).mean() < 0.01


def test_a_rolling_shutters_top_rows_are_early_and_its_bottom_rows_late():
    still = SMALL | {"noise_sd": 0, "wind_m": 0, "exposure_swing": 0, "sway": 4, "rate_hz": 50}
    rolled, plain = Walk(WalkSettings(**still, readout_ms=50)).shoot(7).frame.left, Walk(WalkSettings(**still))
    for index, rows in ((6, slice(6, 18)), (8, slice(102, 114))):  # read 20 ms before and after the middle
        then, middle = (np.hypot(*flow_px(plain.shoot(at).frame.left, rolled, rows)) for at in (index, 7))
        assert then < middle / 3


def test_planted_rows_have_the_spacing_and_density_asked():
    feet = Walk(WalkSettings(**SMALL, row_spacing_m=4, stems_per_ha=1000)).scene.stems.foot_m
    row = feet[np.abs(feet[:, 1] - feet[len(feet) // 2, 1]) < 1]
    assert np.diff(np.sort(row[:, 0])) == pytest.approx(2.5, abs=0.3)
    assert np.abs((feet[:, 1] - row[0, 1] + 2) % 4 - 2).max() < 0.35
    with pytest.raises(sl.StemlineError, match="not both"):
        Walk(WalkSettings(**SMALL, row_spacing_m=4), np.array([[1.0, 2, 30]]))


def test_a_low_fork_is_two_stems_apart_at_breast_height_and_a_high_one_is_one():
    layout = np.array([[x, y, 30.0] for x in range(0, 40, 4) for y in (0, 4)])
    plain, forked = (Walk(WalkSettings(**SMALL, forks=share), layout).scene for share in (0, 1))
    assert len(forked.stems) == 30
    points, radii = forked.stems.breast_point_m(), forked.stems.dbh_m / 2
    gaps = np.linalg.norm(points[:, None] - points, axis=2) - radii[:, None] - radii + 9 * np.eye(30)
    assert np.sum(gaps.min(axis=1) < 0.3) == 20
    assert gaps.min() > 0.02
    leaders = np.bincount(forked.cones["stem_id"])[1:] - np.bincount(plain.cones["stem_id"])[1]
    assert leaders.tolist() == (gaps.min(axis=1) > 0.3).tolist()


@pytest.mark.parametrize(
    "text",
    [
        "x_m,y_m,dbh_cm\n1.5,2,30\n-4,6.25,21.5\n",
        "\ufeffPlot 7\r\n\r\nDBH_cm;Y_m;X_m\r\n30;2;1,5\r\n;;\r\n21,5;6,25;-4\r\n0;1;1\r\n",
        'id\tx_m\ty_m\tdiameter_cm\n1\t"1.5"\t 2 \t30\n2\t-4\t6.25\t21.5',
    ],
)
def test_a_stem_map_lays_out_the_stand_however_it_was_saved(tmp_path, text):
    (tmp_path / "map.csv").write_bytes(text.encode())
    stems = Walk(WalkSettings(**SMALL), read_stem_map(tmp_path / "map.csv")).scene.stems
    assert stems.foot_m[:, :2].tolist() == [[1.5, 2], [-4, 6.25]]
    assert stems.dbh_m.tolist() == [0.3, 0.215]


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("x,y,dbh\n1,2,30", "names carry the units"),
        ("x_m,y_m,dbh_cm\n1,2,wide", "line 2: dbh_cm"),
        ("x_m,y_m,dbh_cm\n1,5,2,30", "more cells"),
        ("x_m,y_m,dbh_cm\n1,,30", "stem 1"),
        ("x_m,y_m,dbh_cm\n", "no stems"),
    ],
)
def test_a_doubtful_stem_map_is_refused(tmp_path, text, cause):
    (tmp_path / "map.csv").write_text(text)
    with pytest.raises(sl.StemlineError, match=cause):
        read_stem_map(tmp_path / "map.csv")
