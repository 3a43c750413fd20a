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
