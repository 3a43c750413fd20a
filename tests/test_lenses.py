"""Fisheyes, scaled frames, offset centres and single cameras, from the lens's equation to the commands."""

import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
from helpers import CrookedRig

import stemline as sl
from stemline.core.lens import FisheyeLens, Lens, camera_matrix
from stemline.stereo.rectify import Rectifier

POSE = sl.Pose.from_rotvec([0.01, -0.02, 0.015], [-0.064, 0.002, -0.003])
WIDE = FisheyeLens(camera_matrix(285, 284, 420, 397), np.array([-0.005, 0.04, -0.04, 0.007]))
BARREL = Lens(camera_matrix(460, 458, 420, 397), np.array([-0.28, 0.074, 0.001, -0.001, 0]))
FOLDING = Lens(camera_matrix(400, 400, 420, 397), np.array([-0.35, 0.12, 0, 0, -0.02]))  # turns back inside the image


def pixels_of(size):
    return np.indices(size[::-1])[::-1].reshape(2, -1).T.astype(float)


def save_pair(folder, frame):
    for name, image in {"l.png": frame.left, "r.png": frame.right}.items():
        cv2.imwrite(str(folder / name), image)
    return "l.png", "r.png"


def assert_same_stems(stems, truth):
    """Each near stem of `truth` that was measured again, and that is most, agrees with it."""
    near = np.array([(stem.distance_m, stem.dbh_cm) for stem in truth if stem.dbh_cm and stem.distance_m < 8])
    again = np.array([(stem["distance_m"], stem["dbh_cm"]) for stem in stems if stem["dbh_cm"]])
    assert len(near) >= 2
    assert np.mean(np.abs(again[None] / near[:, None] - 1).max(axis=2).min(axis=1) < 0.06) > 0.6


@pytest.fixture(scope="module")
def fisheye(walk):
    """The rig, and a function that shows the walk's frames through it."""
    turns = CrookedRig(walk.rig).turns
    lenses = [
        FisheyeLens(camera_matrix(f, f + 2, x, 238), np.array([-0.2, 0.05, 0, 0])) for f, x in ((650, 324), (646, 317))
    ]
    rig = sl.Rig(*lenses, turns[1] @ walk.rig.right_from_left @ turns[0].inverse(), walk.rig.size)
    flat = [
        cv2.fisheye.undistortPoints(
            pixels_of(rig.size)[None], lens.matrix, lens.distortion, R=turn.rotation.T, P=walk.rig.left.matrix
        )
        for lens, turn in zip(lenses, turns, strict=True)
    ]
    maps = [points.reshape(480, 640, 2).astype(np.float32) for points in flat]

    def shoot(frame):
        images = (
            cv2.remap(image, to, None, cv2.INTER_CUBIC)
            for image, to in zip((frame.left, frame.right), maps, strict=True)
        )
        return sl.Frame(*images, frame.time_s)

    return rig, shoot


def test_a_fisheye_projects_as_opencvs_does():
    rays = np.random.default_rng(0).uniform([-3, -3, 1], [3, 3, 1], (200, 3))
    theirs = cv2.fisheye.projectPoints(rays[None], np.zeros(3), np.zeros(3), WIDE.matrix, WIDE.distortion)[0][0]
    assert WIDE.pixels(rays) == pytest.approx(theirs)
    assert WIDE.rays(theirs) == pytest.approx(rays, abs=1e-4)


def test_a_wide_pinholes_corners_are_undistorted_exactly():
    corners = np.array([[60.0, 150], [790, 640]])
    assert BARREL.pixels(BARREL.rays(corners)) == pytest.approx(corners, abs=1e-3)


@pytest.mark.parametrize(("lens", "least_deg"), [(WIDE, 99), (BARREL, 85), (FOLDING, 70)])
def test_the_rectified_view_is_wide_all_seen_and_in_line(lens, least_deg):
    size, other = (848, 800), lens.cropped(9, -6)
    rectifier = Rectifier(sl.Rig(lens, other, POSE, size), size)
    assert least_deg < 2 * np.degrees(np.arctan(424 / rectifier.pinhole.focal_px)) < 110
    framed = cv2.copyMakeBorder(np.full((792, 840), 255, np.uint8), 4, 4, 4, 4, cv2.BORDER_CONSTANT)
    assert min(rectifier.left(framed).mean(), rectifier.right(framed).mean()) > 250
    points = np.random.default_rng(0).uniform([-1.5, -1.5, 3], [1.5, 1.5, 8], (50, 3))
    left, right = (
        rectifier.rectified_pixels(lens.pixels(points)),
        rectifier.rectified_pixels(other.pixels(POSE @ points), 1),
    )
    assert left[:, 1] == pytest.approx(right[:, 1], abs=0.01)
    found = rectifier.pinhole.lift(*left.T, left[:, 0] - right[:, 0])
    assert rectifier.rectified_from_camera.inverse() @ found == pytest.approx(points, rel=2e-3, abs=1e-3)
    ramp = np.indices(size[::-1], np.float32)[1]
    x, y = np.rint(left).astype(int).T
    assert rectifier.left(ramp)[y, x] == pytest.approx(rectifier.pixels_as_shot(np.rint(left))[:, 0], abs=0.05)


def test_measure_and_depth_through_a_fisheye(fisheye, walk, frames, stemline, tmp_path):
    (rig, shoot), frame = fisheye, frames[60]
    pair = save_pair(tmp_path, shoot(frame))
    sl.save_rig(rig, tmp_path / "rig.yml")
    code, printed, _ = stemline("measure", *pair, "--out", "out")
    assert (code, "min_dbh_cm" in (tmp_path / "out/measure.settings.toml").read_text()) == (0, True)
    assert_same_stems(json.loads(printed)["stems"], sl.measure(frame.left, frame.right, walk.rig))
    assert stemline("depth", *pair, "--rig", "rig.yml")[0] == 0
    ideal = walk.rig.stated.depth_m(np.maximum(sl.disparity(frame.left, frame.right), 1))
    ideal = shoot(sl.Frame(*[np.nan_to_num(np.clip(25 * ideal, 0, 255)).astype(np.uint8)] * 2, 0)).left / 25
    near = (ideal > 1) & (ideal < 8)
    ratio = cv2.imread(str(tmp_path / "depth/depth.tif"), cv2.IMREAD_UNCHANGED)[near] / ideal[near]
    assert (np.isfinite(ratio).mean() > 0.6, np.nanmedian(ratio)) == (True, pytest.approx(1, abs=0.02))


def test_odometry_through_a_fisheye(fisheye, walk, frames):
    rig, shoot = fisheye
    odometry = sl.Odometry(rig)
    poses = [odometry.update(shoot(frame)).world_from_camera for frame in frames[:15]]
    moved, truth = poses[0].inverse() @ poses[-1], walk.poses[0].inverse() @ walk.poses[14]
    assert moved.distance_m == pytest.approx(truth.distance_m, rel=0.02)
    assert odometry.warnings == []


def test_rectified_frames_need_a_fisheyes_stated_projection(fisheye, walk, frames):
    rig, pair = fisheye[0], (frames[0].left, frames[0].right)
    with pytest.raises(sl.StemlineError, match="already rectified"):
        Rectifier.for_pair(rig, *pair)
    rectifier = Rectifier.for_pair(replace(rig, stated=walk.rig.stated), *pair)
    assert (rectifier.remaps, rectifier.pinhole) == (False, walk.rig.stated)


@pytest.mark.parametrize("size", [(424, 400), (1696, 1600), (640, 604), (318, 300)])
def test_a_scaled_rig_sees_a_spot_where_resizing_puts_it(size):
    ray = np.array([[0.4, -0.3, 1]])
    spot = np.exp(-np.square(pixels_of((848, 800)) - WIDE.pixels(ray)).sum(axis=1) / 200).reshape(800, 848)
    weights = cv2.resize(spot, size, interpolation=cv2.INTER_LINEAR).ravel()
    rig = sl.Rig(WIDE, WIDE, POSE, (848, 800)).for_size(size)
    assert rig.left.pixels(ray)[0] == pytest.approx(weights @ pixels_of(size) / weights.sum(), abs=0.02)


@pytest.mark.parametrize("size", [(1242, 370), (1238, 374), (621, 375), (621, 184), (375, 1242)])
def test_a_crop_or_a_stretch_is_refused(size):
    rig = sl.Rig.from_pinhole(720, 610, 173, 0.54, (1242, 375))
    assert rig.for_size((620, 188)).is_rectified
    with pytest.raises(sl.StemlineError, match=f"1242x375 images, but these are {size[0]}x{size[1]}"):
        rig.for_size(size)


def test_scaled_shots_give_the_same_stems_in_their_own_pixels(walk, frames):
    crooked = CrookedRig(walk.rig)
    frame = crooked.frame(frames[60])
    truth = sl.measure(frame.left, frame.right, crooked.rig)
    larger = [cv2.resize(image, (800, 600), interpolation=cv2.INTER_CUBIC) for image in (frame.left, frame.right)]
    stems = sl.measure(*larger, crooked.rig)
    assert_same_stems(map(vars, stems), truth)
    for stem in (stem for stem in stems if stem.edges_px):
        assert stem.box.x < np.mean(stem.edges_px, axis=0)[0] < stem.box.x + stem.box.width


@pytest.mark.parametrize("doffs_px", [2, 25, -12])
def test_offset_centres_give_the_same_stems_and_depths(walk, frames, stemline, tmp_path, doffs_px):
    """At 25 px, far things have negative disparities as given."""
    frame, (f, x, y, _) = frames[60], walk.rig.stated
    pair = save_pair(tmp_path, replace(frame, right=np.roll(frame.right, doffs_px, axis=1)))
    (tmp_path / "calib.txt").write_text(
        f"cam0=[{f} 0 {x}; 0 {f} {y}; 0 0 1]\ncam1=[{f} 0 {x + doffs_px}; 0 {f} {y}; 0 0 1]\n"
        f"doffs={doffs_px}\nbaseline=120"
    )
    truth = sl.measure(frame.left, frame.right, walk.rig)
    assert_same_stems(json.loads(stemline("measure", *pair)[1])["stems"], truth)
    assert stemline("depth", *pair, "--rig", "calib.txt")[0] == 0
    depth_m = cv2.imread(str(tmp_path / "depth/depth.tif"), cv2.IMREAD_UNCHANGED)
    assert np.mean(np.abs(f * 0.12 / depth_m - sl.disparity(frame.left, frame.right)) < 0.5) > 0.6


@pytest.mark.parametrize("name", ["motorcycle", "jadeplant"])
def test_middleburys_depths_and_disparities(data, stemline, tmp_path, name):
    folder = data / f"stereo/pairs/middlebury_{name}"
    assert stemline("depth", folder / "left.png", folder / "right.png", "--rig", folder / "calib.txt")[0] == 0
    truth, found, depth_m = (
        cv2.imread(str(path), cv2.IMREAD_UNCHANGED)
        for path in (folder / "disparity.png", tmp_path / "depth/disparity.png", tmp_path / "depth/depth.tif")
    )
    known = (truth > 0) & (found > 0)
    lines = dict(line.split("=") for line in (folder / "calib.txt").read_text().split("\n") if line)
    true_m = (
        float(lines["cam0"][1:].split()[0]) * float(lines["baseline"]) / (truth / 256 + float(lines["doffs"])) / 1000
    )
    assert known.mean() > 0.5
    assert np.median(np.abs(found / 256 - truth / 256)[known]) < 0.5
    assert np.median(np.abs(depth_m / true_m - 1)[known]) < 0.005


@pytest.mark.parametrize(
    ("rig", "unit", "pair"),
    [
        ("calibrations/kalibr/radtan_euroc.yaml", None, "sequences/euroc_v101_still/mav0/cam[01]/data/*"),
        ("sequences/euroc_v101_still", None, "sequences/euroc_v101_still/mav0/cam[01]/data/*"),
        ("chessboards/bumblebee2/stereo.yaml", "mm", "chessboards/bumblebee2/scenes/garden01_*"),
    ],
)
def test_real_pairs_line_up_by_their_calibration_alone(data, rig, unit, pair):
    paths, rig = sorted((data / "stereo").glob(pair)), sl.load_rig(data / "stereo" / rig, unit=unit)
    pair = [cv2.imread(str(path)) for path in (paths[0], paths[len(paths) // 2])]
    rectifier = Rectifier.for_pair(rig, *pair)
    assert (rectifier.remaps, rectifier.warnings, abs(rectifier.mend.row_px) < 0.5) == (True, [], True)


@pytest.mark.parametrize("lens", [WIDE, BARREL, Lens(camera_matrix(517.3, 516.5, 418.6, 415.3))])
def test_a_single_camera_is_undistorted_without_a_turn(lens):
    rectifier = Rectifier(sl.Rig.from_lens(lens, (848, 800)), (848, 800))
    assert rectifier.rectified_from_camera.angle_rad == pytest.approx(0, abs=1e-9)
    columns = rectifier.left(np.indices((800, 848), np.float32)[1])[::50, ::50]
    y, x = np.mgrid[:800:50, :848:50].reshape(2, -1).astype(float)
    assert columns.ravel() == pytest.approx(
        lens.pixels(rectifier.pinhole.lift(x, y, np.ones_like(x)))[:, 0].clip(0, 847), abs=0.05
    )


@pytest.mark.parametrize("command", ["depth", "measure"])
def test_a_single_camera_is_refused_for_a_pair(frames, stemline, tmp_path, command):
    (tmp_path / "one.txt").write_text("522 522 320 240")
    code, _, complaint = stemline(command, *save_pair(tmp_path, frames[0]), "--rig", "one.txt")
    assert (code, "of one camera" in complaint) == (1, True)
