"""The command, as a user meets it."""

import json
import shutil
import signal
import subprocess
import sys
import time

import av
import cv2
import numpy as np
import pytest
from helpers import write_folder, write_video
from scipy.spatial import KDTree
from survey_folders import numbers_of, on_earth, rows_of, write_gpx

import stemline as sl


@pytest.fixture
def short_walk(tmp_path, walk_folder, frames, made_once):
    def write(folder):
        for side in ("left", "right"):
            write_folder(folder / side, [getattr(frame, side) for frame in frames[:12]])
        shutil.copy(walk_folder / "rig.yml", folder)

    return shutil.copytree(made_once("short-walk", write), tmp_path / "walk")


@pytest.fixture
def unfit_inputs(tmp_path, frames, made_once):
    def write(folder):
        (folder / "empty").mkdir()
        (folder / "empty.mp4").touch()
        write_folder(folder / "small", [frames[0].right[::2, ::2]] * 12)
        write_video(folder / "both.mp4", [np.hstack([frames[0].left, frames[0].right])] * 2)
        sl.save_rig(sl.Rig.from_pinhole(900, 640, 360, 0.12, (1280, 720)), folder / "hd.yml")

    shutil.copytree(made_once("unfit", write), tmp_path, dirs_exist_ok=True)


def test_demo_leaves_every_result_and_prints_its_score(stemline, tmp_path):
    code, out, _ = stemline("demo", "--frames", 15)
    assert code == 0
    assert all(word in out for word in ("Trees listed", "Diameters are off by 0.", "The path drifts by 0."))
    results = tmp_path / "demo/survey"
    names = {"trees.csv", "trajectory.txt", "tracks.txt", "run.json", "map.png", "overlay.mp4"}
    names |= {"area.json", "stand.csv", "inventory.csv", "FVS_Data.db", "recompute.json", "survey.settings.toml"}
    names |= {"photos.zip", "ground.json"}
    assert {path.name for path in results.iterdir()} - {"trees.gpkg", "report.html"} == names
    assert (results / "trees.csv").read_text().startswith("tree_id,x_m,y_m,z_m,dbh_cm,dbh_sd_cm,views,status,reason,")
    assert np.loadtxt(results / "trajectory.txt").shape == (15, 8)
    with av.open(str(results / "overlay.mp4")) as video:
        assert [frame.time for frame in video.decode(video=0)] == pytest.approx(np.arange(15) / 10)
    assert json.loads(stemline("score", results, tmp_path / "demo/walk", "--json")[1])["drift_percent"] < 1


def test_depth_writes_true_metres(stemline, tmp_path, walk, true_depth_m, short_walk):
    pair = [short_walk / side / "000000.png" for side in ("left", "right")]
    assert stemline("depth", *pair, "--rig", short_walk / "rig.yml", "--out", "d")[0] == 0
    depth, disparity = (cv2.imread(f"d/{name}", cv2.IMREAD_UNCHANGED) for name in ("depth.tif", "disparity.png"))
    truth = true_depth_m(0)
    near = (truth < 8) & (disparity > 256)
    assert np.median(np.abs(depth[near] / truth[near] - 1)) < 0.03
    assert disparity[near] / 256 * depth[near] == pytest.approx(walk.rig.focal_px * 0.12, rel=0.02)
    assert stemline("depth", *pair, "--out", "d", "--overwrite")[0] == 0
    assert {path.name for path in (tmp_path / "d").iterdir()} == {"disparity.png", "picture.png"}


def test_detect_goes_on_past_a_bad_photo_and_keeps_namesakes_apart(stemline, tmp_path, short_walk):
    (tmp_path / "bad.jpg").write_text("no picture")
    code, out, error = stemline("detect", "walk/left/000000.png", "bad.jpg", "walk/right/000000.png", "--out", "seen")
    assert (code, "bad.jpg" in error) == (1, True)
    lines = [json.loads(line) for line in out.splitlines()]
    assert [set(line["stems"][0]) for line in lines] == [{"xyxy", "confidence", "base_px", "top_px", "width_px"}] * 2
    assert len(list((tmp_path / "seen").iterdir())) == 2


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["nowhere"], "does not exist"),
        ([""], "path is empty"),
        (["empty"], "holds no images"),
        (["empty.mp4"], "not a video"),
        (["walk/rig.yml"], "video"),
        (["walk/left/000000.png"], "single image"),
        (["walk", "--swap"], "swapped"),
        (["walk/right", "walk/left"], "swapped"),
        (["walk/left", "small"], "640x480 but the right is 320x240"),
        (["walk", "--rig", "hd.yml"], "1280x720 images, but these are 640x480"),
        (["walk", "--rig", "walk/left/000000.png"], "not UTF-8 text"),
        (["walk/left", "--rig", "walk/rig.yml"], "one camera"),
        (["walk/left", "--method", "paper"], "needs stereo"),
        (["both.mp4"], "--rig"),
        (["walk", "--min-confidence", "7"], "min_confidence"),
        (["walk", "--breast-height-m", "130"], "breast_height_m"),
        (["walk", "--mask", "walk/left/000000.png"], "is no mask"),
        (["walk", "--prescription", "walk/rig.yml"], "no valid TOML"),
        (["walk", "--polygon", "plot.wkt"], "does not exist"),
        (["walk", "--circle", "12"], "X,Y,RADIUS"),
        (["walk", "--gpx-start", "2027-01-15T08:00Z"], "--gpx"),
        (["walk/left", "--cloud"], "need stereo"),
    ],
)
def test_bad_input_gets_one_message_and_leaves_nothing(stemline, tmp_path, short_walk, unfit_inputs, arguments, cause):
    code, out, error = stemline("survey", *arguments, "--out", "out", "--video")
    assert (code, out) == (1, "")
    assert cause in error.splitlines()[-1]
    assert not (tmp_path / "out").exists()


def test_results_are_replaced_only_when_asked_and_only_by_good_ones(stemline, tmp_path, short_walk):
    assert stemline("survey", "walk", "--out", "out", "--video")[0] == 0
    (tmp_path / "out/notes.txt").write_text("mine")
    before = {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()}
    assert "already holds results" in stemline("survey", "walk", "--out", "out")[2]
    assert stemline("survey", "walk", "--out", "out", "--overwrite", "--swap")[0] == 1
    assert {path.name: path.read_bytes() for path in (tmp_path / "out").iterdir()} == before
    assert stemline("survey", "walk", "--out", "out", "--overwrite")[0] == 0
    assert {path.name for path in (tmp_path / "out").iterdir()} == before.keys() - {"overlay.mp4"}


def test_overwrite_keeps_a_corrected_tree_list_and_no_stale_result(stemline, tmp_path, short_walk):
    assert stemline("survey", "walk", "--out", "out", "--imperial", "--cloud")[0] == 0
    corrected = (tmp_path / "out/trees.csv").read_text().replace("unknown", "oak")
    (tmp_path / "out/trees.csv").write_text(corrected)
    code, _, error = stemline("survey", "walk", "--out", "out", "--overwrite")
    assert (code, "trees.kept-1.csv" in error, (tmp_path / "out/trees.kept-1.csv").read_text()) == (0, True, corrected)
    assert not (tmp_path / "out/cloud.ply").exists()
    assert "dbh_cm" in rows_of(tmp_path / "out/inventory.csv")[0]


def test_shown_marks_stand_and_a_track_that_does_not_fit_loses_nothing(stemline, tmp_path, walk_folder):
    pytest.importorskip("pyproj")
    (tmp_path / "rules.toml").write_text("stems_per_ha = 300")
    write_gpx(tmp_path / "t.gpx", 1.8e9 + np.arange(30), on_earth(np.random.default_rng(0).normal(0, 5, (30, 2))))
    options = ["--prescription", "rules.toml", "--gpx", "t.gpx", "--video", "--cloud"]
    code, out, error = stemline("survey", walk_folder, "--out", "out", *options)
    assert (code, "does not place the map" in error, "basal area" in out) == (1, True, True)
    shown = json.loads((tmp_path / "out/marks.json").read_text())["marks"]
    marks = {row["tree_id"]: row["mark"] for row in rows_of(tmp_path / "out/thinning.csv") if row["tree_id"] in shown}
    assert marks == {name: shown[name]["action"] for name in marks}
    assert "cut" in marks.values()
    body = (tmp_path / "out/cloud.ply").read_bytes().partition(b"end_header\n")[2]
    cloud = KDTree(np.frombuffer(body, [("xyz", "<f4", 3), ("rgb", "u1", 3)])["xyz"])
    trees = numbers_of(tmp_path / "out/trees.csv", "x_m", "y_m", "z_m", "dbh_cm")
    assert abs(np.nanmedian(cloud.query(trees[:, :3])[0] - trees[:, 3] / 200)) < 0.08  # the bark is a radius away


def test_a_calibration_of_the_wrong_scale_leaves_nothing(stemline, tmp_path, walk, walk_folder):
    sl.save_rig(sl.Rig.from_pinhole(walk.rig.focal_px, 320, 240, 1.2, (640, 480)), tmp_path / "big.yml")
    code, _, error = stemline("survey", walk_folder, "--rig", "big.yml", "--out", "out")
    assert (code, "scale is wrong" in error, (tmp_path / "out").exists()) == (1, True, False)


def test_simulate_never_replaces_a_real_recording(stemline, short_walk):
    code, _, error = stemline("simulate", "forest", "--out", short_walk, "--frames", 1, "--overwrite")
    assert (code, "not simulated" in error) == (1, True)
    assert len(list((short_walk / "left").iterdir())) == 12


def test_a_fault_partway_keeps_the_frames_before_it(stemline, tmp_path, short_walk, frames):
    cv2.imwrite("walk/right/000009.png", frames[9].right[:200])
    code, _, error = stemline("survey", "walk", "--out", "out")
    assert (code, "first 9 frames" in error) == (1, True)
    assert np.loadtxt("out/trajectory.txt").shape == (9, 8)


@pytest.mark.skipif(sys.platform == "win32", reason="sends a POSIX signal")
def test_ctrl_c_leaves_valid_results_for_the_frames_done(tmp_path, walk_folder):
    for side in ("left", "right"):
        (tmp_path / side).mkdir()
        for index in range(5000):
            (tmp_path / side / f"{index}.jpg").symlink_to(walk_folder / side / f"{abs(index % 178 - 89):06}.jpg")
    out = tmp_path / "out"
    command = [
        sys.executable,
        "-m",
        "stemline",
        "survey",
        tmp_path,
        "--rig",
        walk_folder / "rig.yml",
        "--out",
        out,
        "--video",
    ]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process:
        while process.poll() is None and not (out / ".checkpoint/overlay-1.mp4").exists():
            time.sleep(0.02)
        process.send_signal(signal.SIGINT)
        _, error = process.communicate(timeout=120)
    assert (process.returncode, "Traceback" in error) == (130, False)
    run = json.loads((out / "run.json").read_text())
    assert run["ending"] == "interrupted"
    assert 0 < len(np.loadtxt(out / "trajectory.txt")) == run["frames"] < 5000
    with av.open(str(out / "overlay.mp4")) as video:
        assert sum(1 for _ in video.decode(video=0)) == run["frames"]


@pytest.mark.parametrize("words", [["totals"], ["totals", "a"], ["stand"], []])
def test_no_message_shows_a_login(stemline, words):
    code, out, error = stemline(*words, "rtsp://me:secret@localhost/a")
    assert (code > 0, "secret" in out + error, "localhost" in error) == (True, False, True)


def test_folders_may_be_named_in_another_encoding(stemline, short_walk, tmp_path):
    shutil.copytree(short_walk, tmp_path / "for\udceat")
    assert stemline("survey", "for\udceat", "--out", "caf\udce9", "--quiet") == (0, "", "")
    assert json.loads((tmp_path / "caf\udce9/run.json").read_text())["inputs"]["recording"][0] == "for?t/left"
    assert (tmp_path / "caf\udce9/trees.gpkg").exists()


def test_help_needs_none_of_the_heavy_libraries():
    probe = "import atexit, sys, stemline.cli; atexit.register(lambda: print(*sys.modules)); stemline.cli.main()"
    words = {*subprocess.check_output([sys.executable, "-c", probe, "--help"], text=True).split()}
    assert {"survey", "follow", "simulate", "stemline.cli.survey"} <= words
    assert not {"numba", "cv2", "onnxruntime", "torch"} & words
