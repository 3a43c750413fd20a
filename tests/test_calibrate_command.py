"""`stemline calibrate`: the ways that pictures come, what it writes, and the board that it prints."""

import json
import re
import shutil
from xml.etree import ElementTree

import av
import cv2
import numpy as np
import pytest
from helpers import write_folder, write_video
from layouts import write_bag
from mutations import survives_damage
from studio import Camera, Studio

import stemline as sl
from stemline.core.frame import as_bgr
from stemline.io.glimpses import SparseVideo, open_glimpses
from stemline.io.sources import ignore
from stemline.stereo.calibrating.boards import find_board

STUDIO = Studio(left=Camera(300, size=(368, 272)), baseline_m=0.06)
SQUARE = ("--square-mm", 30)


@pytest.fixture(scope="module")
def pairs():
    return [[as_bgr(image) for image in STUDIO.shoot(pose)] for pose in STUDIO.poses(9, width=(0.35, 0.55))]


def write_pairs(folder, pairs, *patterns):
    for number, pair in enumerate(pairs, 1):
        for pattern, image in zip(patterns, pair, strict=False):
            path = folder / pattern.format(number)
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(cv2.imencode(path.suffix, image)[1].tobytes())
    return folder


def assert_true(path, is_single=False):
    rig = sl.load_rig(path)
    assert (rig.size, rig.is_single) == (STUDIO.left.size, is_single)
    assert rig.left.matrix == pytest.approx(STUDIO.left.matrix, abs=1)
    assert is_single or rig.baseline_m == pytest.approx(STUDIO.right_from_left.distance_m, rel=0.003)


@pytest.mark.parametrize(
    "patterns",
    [
        ("left/{}.png", "right/{}.png"),
        ("Left/cam0_{:03}.png", "Right/cam1_{:03}.png"),
        ("left{:02}.JPG", "right{:02}.JPG"),
        ("{}_L.png", "{}_R.png"),
        ("imageL{}.png", "imageR{}.png"),
        ("camera1-{}.png", "camera2-{}.png"),
        ("shot{}_0.png", "shot{}_1.png"),
    ],
)
def test_images_without_a_partner_or_damaged_are_left_out_and_the_rest_pair_up(stemline, tmp_path, pairs, patterns):
    folder = write_pairs(tmp_path / "étalon 1", pairs, *patterns)
    (folder / patterns[0].format(2)).unlink()
    (folder / patterns[1].format(5)).unlink()
    (folder / patterns[1].format(7)).write_bytes(b"cut")
    (folder / ".DS_Store").touch()
    code, out, err = stemline("calibrate", folder, *SQUARE)
    assert (code, "in 6 of 6 views" in out, "2 images have no partner" in err, "is damaged" in err) == (0, *[True] * 3)
    assert_true("rig.yml")


WAYS = {
    "two folders": lambda to, pairs: [write_folder(to / "ab"[k], [pair[k] for pair in pairs]) for k in (0, 1)],
    "files": lambda to, pairs: sorted(write_pairs(to, pairs, "left{}.png", "right{}.png").iterdir()),
    "side by side stills": lambda to, pairs: [write_folder(to, map(np.hstack, pairs))],
    "top and bottom video": lambda to, pairs: [write_video(to.with_suffix(".mkv"), [*map(np.vstack, pairs)])],
    "raw video": lambda to, pairs: [write_video(to.with_suffix(".h264"), [*map(np.hstack, pairs)])],
    "two videos": lambda to, pairs: [write_video(f"{to}{k}.mp4", [pair[k] for pair in pairs]) for k in (0, 1)],
    "bag": lambda to, pairs: [write_bag([sl.Frame(*pair, k / 10) for k, pair in enumerate(pairs)], None, to)],
    "swapped": lambda to, pairs: [write_pairs(to, pairs, "right{}.png", "left{}.png"), "--swap"],
}


@pytest.mark.parametrize("way", WAYS)
def test_every_layout_gives_the_true_rig(stemline, tmp_path, pairs, way):
    code, out, _ = stemline("calibrate", *WAYS[way](tmp_path / "in", pairs), *SQUARE)
    assert (code, "in 9 of 9 views" in out) == (0, True)
    assert_true("rig.yml")


def test_one_camera_needs_no_square_and_a_picture_of_another_size_is_left_out(stemline, tmp_path, pairs):
    write_folder(tmp_path / "in", [cv2.resize(pairs[0][0], None, fx=2, fy=2), *(pair[0] for pair in pairs)])
    code, out, err = stemline("calibrate", "in", "--out", "made/one.json")
    assert (code, "baseline" in out, "not 368x272" in err) == (0, False, True)
    assert_true("made/one.json", is_single=True)
    assert json.loads((tmp_path / "made/one.json").read_text())["quality"]["views"] == 9


@pytest.mark.parametrize("suffix", [".mp4", ".mkv", ".ts"])
@pytest.mark.parametrize("coding", ["keyint=10:bframes=3", "keyint=12:bframes=2:open-gop=1", "keyint=250"])
def test_glimpses_of_a_video_are_the_frames_that_they_name(tmp_path, suffix, coding):
    path = tmp_path / f"video{suffix}"
    with av.open(path, "w") as container:
        stream = container.add_stream("h264", 30, options={"x264-params": f"{coding}:scenecut=0"})
        stream.width = stream.height = 64
        for number in range(130):
            image = np.roll(np.tile(np.arange(64, dtype=np.uint8) * 3 + number // 2, (64, 1)), number, axis=1)
            container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="gray")))
        container.mux(stream.encode())
    every = [image for _, image in SparseVideo(path, 10).pictures(ignore)]
    glimpses = list(open_glimpses([path, shutil.copy(path, tmp_path / f"b{suffix}")], None, ignore)[0](6))
    assert len(glimpses) in (5, 6)
    for name, read, following in glimpses:
        number = int(name.split()[1])
        assert np.array_equal([*read(), following], [every[number], every[number], every[number + 1]])


@pytest.mark.parametrize("suffix", [".mp4", ".mkv"])
def test_a_damaged_video_gives_a_rig_or_a_message(tmp_path, pairs, suffix):
    path = write_video(tmp_path / f"video{suffix}", [*map(np.hstack, pairs[:6])])
    for found in survives_damage(path, lambda: sl.calibrate(path, square_mm=30, warn=ignore), rounds=12):
        assert found.rig.left.matrix[0, 0] == pytest.approx(300, rel=0.02)


def test_nothing_is_replaced_unasked_and_a_refusal_writes_only_a_picture(stemline, tmp_path, pairs):
    write_pairs(tmp_path / "good", pairs, "left{}.png", "right{}.png")
    write_pairs(tmp_path / "few", pairs[:3], "left{}.png", "right{}.png")
    assert stemline("calibrate", "good", *SQUARE, "--board", "7X10")[0] == 0  # squares, and the other way round
    before = {path.name: path.read_bytes() for path in tmp_path.glob("rig*")}
    assert sorted(before) == ["rig.coverage.png", "rig.yml"]
    for arguments, message in [
        (("good", *SQUARE), "exists already"),
        (("few", *SQUARE, "--overwrite"), "only 3 views.*tilted"),
        (("good", "--overwrite"), "--square-mm"),
        (("good", "--square-mm", 0.03, "--overwrite"), "in millimetres"),
        (("good", *SQUARE, "--board", "7x5", "--overwrite"), "has 9x6 inner corners"),
        (("good", *SQUARE, "--board", "nine", "--overwrite"), "such as 9x6"),
        (("good", *SQUARE, "--swap", "--overwrite"), "swapped"),
        (("good", *SQUARE, "--out", "results"), "end in .yml"),
        (("good/left1.png", "--overwrite"), "only 1 view"),
        (("rig.coverage.png", "--overwrite"), "No board"),
        (("absent", "--overwrite"), "does not exist"),
        (("0", "--overwrite"), "Record the board"),
        ((), "--print-board"),
        (("--print-board", "b.png"), ".pdf or .svg"),
        (("--print-board", "b.pdf", "--board", "9x6", *SQUARE), "24 mm that fit"),
    ]:
        code, out, err = stemline("calibrate", *arguments)
        assert (code, out) == (1, "")
        assert re.search(message, err)
    assert all((tmp_path / name).read_bytes() == content for name, content in before.items())
    assert {path.name for path in tmp_path.glob("*.*")} == {*before, "rig.refused-1.png", "rig.refused-2.png"}


def rasterise(path, px_per_mm):
    """Its black rectangles, read back as each format defines them."""
    text = path.read_text()
    if path.suffix == ".svg":
        root = ElementTree.fromstring(text)
        size_mm = np.array([float(root.get(side).removesuffix("mm")) for side in ("width", "height")])
        assert root.get("viewBox") == "0 0 {:g} {:g}".format(*size_mm)
        boxes = np.array(re.findall(r"M([\d.]+) ([\d.]+)h([\d.]+)v([\d.]+)", text), float)
    else:
        starts = map(int, re.findall(r"(\d{10}) 00000 n", text))
        assert [text[start:].split("\n")[0] for start in starts] == [f"{k} 0 obj" for k in (1, 2, 3, 4)]
        size_mm = np.array(re.search(r"MediaBox \[0 0 (\S+) (\S+)\]", text).groups(), float) * 25.4 / 72
        boxes = np.array(re.findall(r"(\S+) (\S+) (\S+) (\S+) re\n", text), float)
        boxes *= float(re.search(r"(\S+) 0 0 \1 0 0 cm", text)[1]) * 25.4 / 72
        boxes[:, 1] = size_mm[1] - boxes[:, 1] - boxes[:, 3]
    image = np.full(np.rint(px_per_mm * size_mm[::-1]).astype(int), 255, np.uint8)
    for left, top, right, bottom in np.rint(px_per_mm * np.hstack([boxes[:, :2], boxes[:, :2] + boxes[:, 2:]])).astype(
        int
    ):
        image[top:bottom, left:right] = 0
    return image


@pytest.mark.parametrize(
    ("name", "options", "paper_mm", "corners", "square_mm"),
    [
        ("b.pdf", (), (297, 210), (9, 6), 24),
        ("b.svg", ("--paper", "Letter", *SQUARE), (279.4, 215.9), (7, 4), 30),
        ("b.pdf", ("--paper", "a3", "--board", "7x10", "--charuco"), (420, 297), (10, 7), 32),
    ],
)
def test_a_printed_board_is_to_scale_and_is_found(stemline, tmp_path, name, options, paper_mm, corners, square_mm):
    code, out, _ = stemline("calibrate", "--print-board", name, *options)
    assert (code, out.split()[-1]) == (0, str(square_mm))
    image = rasterise(tmp_path / name, 5)
    assert np.divide(image.shape[::-1], 5) == pytest.approx(paper_mm, abs=0.1)
    board = find_board(image)
    assert sorted(board.shape) == sorted(corners)
    assert np.ptp(board.pixels, axis=0) / 5 == pytest.approx(square_mm * np.subtract(corners, 1), abs=0.05)
    assert (image[-100:] == 0).sum(axis=1).max() / 5 == pytest.approx(200, abs=0.3)  # the ruler
    if "--charuco" in options:
        dictionary = cv2.aruco.getPredefinedDictionary(cv2.aruco.DICT_5X5_1000)
        detector = cv2.aruco.CharucoDetector(cv2.aruco.CharucoBoard((11, 8), 32, 22.4, dictionary))
        assert len(detector.detectBoard(image)[0]) == 70


def test_a_real_rig_gives_the_depths_that_the_published_one_does(stemline, data, tmp_path):
    folder = data / "stereo/chessboards/bumblebee2"
    assert stemline("calibrate", folder, *SQUARE)[0] == 0
    scene, depths_m = [folder / f"scenes/wall01_{side}.jpg" for side in ("left", "right")], []
    for out, rig in (("ours", ["rig.yml"]), ("published", [folder / "stereo.yaml", "--rig-unit", "mm"])):
        assert stemline("depth", *scene, "--out", out, "--rig", *rig)[0] == 0
        depths_m.append(np.nanmedian(cv2.imread(f"{out}/depth.tif", cv2.IMREAD_UNCHANGED)[160:320, 240:400]))
    assert depths_m[0] == pytest.approx(depths_m[1], rel=0.02)


def test_json_gives_the_figures_of_the_rig_file(stemline, tmp_path, pairs):
    told = json.loads(stemline("calibrate", *next(iter(WAYS.values()))(tmp_path / "in", pairs), *SQUARE, "--json")[1])
    assert told["baseline_m"] == pytest.approx(sl.load_rig(told["file"]).baseline_m)
    assert 0 < told["rms_px"] < 0.5
