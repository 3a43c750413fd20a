"""`stemline inspect`: what it takes a path for, the faults that it finds, and those that it does not invent."""

import json
import shutil
from contextlib import closing
from dataclasses import replace
from itertools import pairwise
from pathlib import Path

import cv2
import label_sets
import numpy as np
import pytest
import shapely
import streams
import survey_folders
from faults import FAULTS
from helpers import CrookedRig
from label_sets import put
from layouts import write_bag, write_euroc, write_folders, write_stereo_video, write_timed_video
from scipy.special import ndtr

import stemline as sl
from stemline.core.frame import as_grey
from stemline.core.rig import Pinhole
from stemline.forest.circle import TANGENTS, girth_of
from stemline.forest.reach import (
    CHECKED_OFFSET_PX,
    DISPARITY_SD_PX,
    FOOT_SD_M,
    WIDTH_SD_PX,
    diameter_sd_cm,
    measuring_range_m,
)
from stemline.io import sources
from stemline.jobs.inspection import sampling
from stemline.jobs.inspection.sampling import MOST_BURSTS
from stemline.motion.calibration import USUAL_YAW_RAD, Calibration
from stemline.simulate.settings import WalkSettings
from stemline.simulate.walk import Walk
from stemline.stereo.health import blur_px

STORED = Path(__file__).with_name("stored")
SIZE = (320, 240)
MENDS = {"swapped": ["--swap"], "1 frame late": "left"}


@pytest.fixture
def inspect(stemline, monkeypatch):
    """From half the bursts, for speed. `raised` has the level of each check that gave an error or a warning."""
    monkeypatch.setattr(sampling, "MOST_BURSTS", 4)

    def run(*arguments):
        code, out, _ = stemline("inspect", *arguments, "--json")
        report = json.loads(out)
        raised = {one["check"]: one["level"] for one in report["findings"][::-1] if one["level"] != "note"}
        assert code == ("error" in raised.values()) == (not report["usable"])
        return report | {"raised": raised, "said": " ".join(one["message"] for one in report["findings"])}

    return run


@pytest.fixture(scope="module")
def small(frames):
    def shrunk(image):
        return cv2.resize(as_grey(image), SIZE, interpolation=cv2.INTER_AREA)

    return [sl.Frame(shrunk(frame.left), shrunk(frame.right), frame.time_s) for frame in frames[:16]]


@pytest.fixture(scope="module")
def rig(walk):
    return walk.rig.for_size(SIZE)


def test_a_clean_walk_raises_nothing(stemline, inspect, tmp_path, small, rig):
    report = inspect(write_stereo_video(small, rig, tmp_path / "walk.mp4"))
    facts = report["facts"]
    assert (report["kind"], report["raised"], facts["frames"], facts["rate_hz"]) == ("recording", {}, 16, 10)
    assert (facts["baseline_m"], facts["camera_height_m"]) == (0.12, pytest.approx(1.5, abs=0.3))
    text = stemline("inspect", "walk.mp4", "--end", 1)[1]
    assert all(words in text for words in ("side-by-side", "A 20 cm stem", "Nothing here would stop a run."))


@pytest.mark.parametrize("name", [name for name in FAULTS if name not in MENDS])
def test_each_fault_is_found_and_no_other_blamed(inspect, tmp_path, monkeypatch, small, rig, name):
    change, check, level = FAULTS[name]
    if (check, level) == ("out_of_step", "warning"):  # a fraction of a frame needs every burst
        monkeypatch.setattr(sampling, "MOST_BURSTS", MOST_BURSTS)
    assert inspect(write_folders(change(small), rig, tmp_path / "walk"))["raised"] == {check: level}


@pytest.mark.parametrize(("fault", "mend"), MENDS.items())
def test_the_mend_that_it_names_works(inspect, tmp_path, small, rig, fault, mend):
    change, check, level = FAULTS[fault]
    report = inspect(write_folders(faulty := change(small), rig, tmp_path / "a"))
    said = report["said"]
    assert report["raised"] == {check: level}
    if isinstance(mend, list):
        assert (mend[0] in said, inspect("a", *mend)["raised"]) == (True, {})
    else:
        assert f"Drop 1 from the start of the {mend} camera's" in said
        mended = [replace(one, right=before.right) for before, one in pairwise(faulty)]
        assert inspect(write_folders(mended, rig, tmp_path / "b"))["raised"] == {}


def test_a_fraction_of_a_frame_is_measured(inspect, tmp_path):
    walk = Walk(WalkSettings(seed=2, frames=12, delay_ms=-20, width_px=SIZE[0], height_px=SIZE[1]))
    report = inspect(write_folders([moment.frame for moment in walk], walk.rig, tmp_path / "walk"))
    assert (report["raised"], report["facts"]["right_later_ms"]) == (
        {"out_of_step": "warning"},
        pytest.approx(-20, rel=0.4),
    )


def test_frames_that_need_none_of_a_distorted_calibration_are_noted(inspect, tmp_path, small, rig):
    path = write_folders(small[:1], CrookedRig(rig).rig, tmp_path / "walk")
    sl.save_rig(replace(sl.load_rig(path / "rig.yml"), stated=None), tmp_path / "other.yml")
    assert ["another camera" in inspect(path, *more)["said"] for more in ((), ("--rig", "other.yml"))] == [False, True]


def test_stamps_that_differ_are_reported(inspect, tmp_path, small, rig):
    path = write_euroc(small[:3], rig, tmp_path / "euroc")
    listing = next(path.rglob("cam1/data.csv"))
    head, *rows = listing.read_text().splitlines()
    put(listing, "\n".join([head, *(f"{int(row.split(',')[0]) + 15_000_000},{row.split(',')[1]}" for row in rows)]))
    report = inspect(path)
    assert (report["raised"], report["facts"]["right_stamped_later_ms"]) == ({"stamps": "warning"}, 15)


def test_a_calibration_that_is_missing_or_out_of_scale_stops_a_run(inspect, tmp_path, small, rig):
    report = inspect(write_folders(FAULTS["dark"][0](small), None, tmp_path / "dark"))
    assert report["raised"] == {"no_calibration": "error", "dark": "warning"}
    sl.save_rig(sl.Rig.from_pinhole(*rig.stated[:3], 1.2, SIZE), tmp_path / "big.yml")
    assert inspect(write_folders(small, None, tmp_path / "walk"), "--rig", "big.yml")["raised"] == {"scale": "error"}


@pytest.mark.parametrize(("scale", "raised"), [(1, {}), (0, {"empty_depth": "error"}), (0.01, {"scale": "error"})])
def test_depth_in_place_of_a_right_camera(inspect, tmp_path, walk, small, rig, scale, raised):
    depth_m = np.minimum(walk.shoot(0).shot.depth_m[::2, ::2], 20) * scale
    frames = [sl.Frame(small[0].left, None, time_s, depth_m) for time_s in (0, 0.1)]
    assert inspect(write_folders(frames, sl.Rig.from_lens(rig.left, SIZE), tmp_path / "rgbd"))["raised"] == raised


def test_poses_on_another_clock_stop_a_run(inspect, tmp_path, small, rig):
    put(tmp_path / "poses.txt", "0 0 0 0 0 0 0 1\n0.1 0 0 0 0 0 0 1\n")
    assert "poses" in inspect(write_folders(small[:5], rig, tmp_path / "walk"), "--poses", "poses.txt")["raised"]


def test_a_bag(inspect, tmp_path, small, rig):
    pytest.importorskip("rosbags")
    report = inspect(write_bag(FAULTS["swapped"][0](small[:4]), rig, tmp_path / "bag"))
    assert (report["raised"], report["facts"]["frames"]) == ({"swapped": "error"}, 4)


def test_only_a_few_frames_of_a_long_video_are_decoded(inspect, tmp_path, monkeypatch, small):
    images = [cv2.cvtColor(small[0].left[:48, :64], cv2.COLOR_GRAY2BGR)] * 2000
    write_timed_video(tmp_path / "long.mkv", images, np.arange(2000) / 25)
    shown, upright = [], sources.upright
    monkeypatch.setattr(sources, "upright", lambda *given: shown.append(1) or upright(*given))
    assert inspect("long.mkv")["facts"]["frames"] == 2000
    assert len(shown) < 150


@pytest.mark.skipif(not streams.MEDIAMTX, reason="MediaMTX is absent")
def test_a_live_camera(inspect, tmp_path, monkeypatch, small, rig):
    sl.save_rig(rig, tmp_path / "rig.yml")
    pictures = [cv2.cvtColor(np.hstack([frame.right, frame.left]), cv2.COLOR_GRAY2BGR) for frame in small]
    with (
        closing(streams.Server(tmp_path, ("me", "secret"))) as server,
        closing(streams.Sender([server.url()], lambda number: [pictures[number % 16]], 50)),
    ):
        report = inspect(server.url(login="me:secret@"), "--rig", "rig.yml")
    assert (report["kind"], report["raised"]["swapped"], "secret" in str(report)) == ("live camera", "error", False)


@pytest.mark.parametrize(
    ("path", "raised"),
    [
        ("stereo/sequences/euroc_v101_sparse", {"gaps": "warning"}),  # one is of 1.5 s
        ("stereo/sequences/kitti_raw_0005", {}),
        ("stereo/sequences/tum_fr1_rpy", {}),
        ("stems/pine-video", {}),
    ],
)
def test_real_recordings_raise_only_what_is_so(inspect, data, path, raised):
    assert inspect(data / path)["raised"] == raised


def test_a_real_pair_whose_rows_are_out(inspect, data):
    pair = [sorted((data / "stems/treevision" / side).iterdir())[0] for side in ("left", "right")]
    assert "--rig-unit" in inspect(*pair)["said"]
    report = inspect(*pair, "--rig-unit", "mm")
    assert (report["kind"], report["raised"]) == ("stereo pair", {"rows": "warning"})


@pytest.mark.parametrize("make", label_sets.EXPORTS)
def test_a_label_set(inspect, tmp_path, make):
    make(tmp_path / "set")
    report = inspect("set")
    assert (report["kind"], report["facts"]["classes"]) == ("label set", {"Scots pine": 2, "oak": 1})


def test_each_other_kind_is_told_by_its_content(stemline, inspect, tmp_path, small, rig):
    sl.save_rig(rig, put(tmp_path / "cameras/mine.yml", ""))
    shutil.copy(STORED / "version-1.part", "gear")
    shutil.copy(STORED / "version-1.db", "counts")
    survey_folders.write_folder(tmp_path / "results", survey_folders.stand(count=7))
    survey_folders.write_folder(tmp_path / "unseen", survey_folders.stand(count=1), seen=shapely.Polygon())
    put(tmp_path / "s.toml", "[survey]\nMin-dbh-cm = 7")
    put(tmp_path / "r.toml", "stems_per_ac = 100\nboundary = [[11.9, 63], [11.91, 63], [11.9, 63.01]]")
    put(tmp_path / "frames/0.png", small[0].left)
    put(tmp_path / "frames/times.txt", "0")
    for side in ("left", "right"):
        put(tmp_path / f"shot/{side}.png", getattr(small[0], side))
    sl.save_rig(rig, tmp_path / "shot/rig.yml")
    put(tmp_path / "all.toml", stemline("settings")[1])
    model = Path(sl.__file__).with_name("detector") / "stems.onnx"
    for path, kind, fact, value in [
        ("cameras", "rig", "baseline_m", 0.12),
        ("cameras/mine.yml", "rig", "image_size", "320x240"),
        ("gear", "part", "name", "bracket"),
        ("counts", "count log", "counts", {"bracket": 4}),
        (model, "model", "classes", ["stem"]),
        ("results", "survey", "seen_m2", 4000),
        ("unseen", "survey", "seen_m2", 0),
        ("results/trees.csv", "tree list", "trees", 7),
        ("s.toml", "settings", "survey.min_dbh_cm", 7),
        ("r.toml", "prescription", "stems_per_ha", 247.1),
        ("all.toml", "settings", "count.status_s", 10),
        ("shot", "stereo pair", "baseline_m", 0.12),
        ("frames", "recording", "frames", 1),
        ("frames/0.png", "image", "colour", False),
    ]:
        report = inspect(path)
        assert (report["kind"], report["facts"][fact], report["raised"]) == (kind, value, {})


@pytest.mark.parametrize(
    "name", ["a.onnx", "a.part", "a.db", "a.zip", "a.toml", "a.csv", "a.png", "a.yml", "a.mp4", "a"]
)
def test_a_file_that_is_not_what_it_is_called_stops_a_run(inspect, tmp_path, name):
    report = inspect(put(tmp_path / name, "not what it seems"))
    assert (report["usable"], name in report["said"]) == (False, True)


def test_a_path_that_is_not_there_is_an_error(stemline):
    assert stemline("inspect", "nowhere") == (1, "", "error: nowhere does not exist. Check the path.\n")


@pytest.mark.parametrize("sd_px", [1.5, 3, 5])
def test_blur_is_that_of_a_gaussian_edge(sd_px):
    edge = ndtr((np.arange(200) - 100) / sd_px)
    assert blur_px(np.rint(30 + 100 * np.add.outer(edge, edge)).astype(np.uint8)) == pytest.approx(sd_px, rel=0.2)


@pytest.mark.parametrize("pinhole", [Pinhole(520, 0, 0, 0.12), Pinhole(700, 0, 0, 0.54), Pinhole(260, 0, 0, 0.06)])
@pytest.mark.parametrize("is_checked", [True, False])
def test_the_range_formula_is_the_deviation_that_the_circle_fit_gives_one_view(pinhole, is_checked):
    range_m = measuring_range_m(pinhole, is_checked)
    views, half = np.zeros(1, TANGENTS), np.tan(np.arcsin(0.1 / range_m))
    views["rays"], views["point"] = [(-half, 0, 1), (half, 0, 1)], (0, 0, range_m)
    views["disparity"] = pinhole.focal_px * pinhole.baseline_m / range_m
    views["width_sd"], views["disparity_sd"] = WIDTH_SD_PX, DISPARITY_SD_PX
    known = Calibration(0.0, CHECKED_OFFSET_PX if is_checked else USUAL_YAW_RAD * pinhole.focal_px, 0.0, 0.0, 0.0)
    girth = girth_of(views, np.array([0, -1.0, 0]), np.array([0, 0, range_m]), FOOT_SD_M, pinhole, known)
    assert girth.sd_cm == pytest.approx(diameter_sd_cm(pinhole, range_m, 20, is_checked), rel=0.02)
    assert girth.sd_cm == pytest.approx(1, abs=0.02) or (is_checked and girth.sd_cm < 1)
