import json
import re
import sqlite3
import struct
import sys
import tracemalloc
from contextlib import closing

import cv2
import numpy as np
import pytest
from helpers import CrookedRig
from layouts import EPOCH_S, SMALL_RIG, BagWriter, numbers, small, write_bag
from mutations import survives_damage

import stemline as sl
from stemline.io.recordings import bags, open_camera

pytest.importorskip("rosbags")

ROUNDS = 40
SIZE, K = (64, 48), SMALL_RIG.left.matrix
GREY, DEPTH = np.full((48, 64), 9, np.uint8), np.full((48, 64), 1500, np.uint16)
LEFT, RIGHT = "/stereo/left/image_raw", "/stereo/right/image_raw"
REALSENSE = "/c/infra1/image_rect_raw /c/infra2/image_rect_raw /c/color/image_raw"


def png(image):
    return cv2.imencode(".png", image)[1].tobytes()


def assert_whole(path, count=4):
    recording = sl.open_recording(path)
    assert numbers(recording) == list(range(count))
    assert all((frame.right == frame.left + 1).all() for frame in recording)
    assert [frame.time_s - EPOCH_S for frame in recording] == pytest.approx(np.arange(count) / 10, abs=1e-6)
    assert (recording.rig.focal_px, recording.rig.baseline_m) == pytest.approx((60, 0.1))
    assert (recording.frame_count, recording.warnings) == (count, [])


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("forêt 1.bag", {}),
        ("a.bag", {"compression": "BZ2"}),
        ("a.bag", {"compression": "LZ4"}),
        ("forêt 1", {}),
        ("a", {"compression": "FILE"}),
        ("a", {"compression": "MESSAGE"}),
        ("a", {"storage": "MCAP", "compression": "STORAGE"}),
    ],
)
def test_each_kind_of_bag(tmp_path, name, options):
    sl.save_rig(sl.Rig.from_pinhole(99, 31.5, 23.5, 0.3, SIZE), tmp_path / "rig.yml")  # another camera's
    assert_whole(write_bag(small(4), SMALL_RIG, tmp_path / name, **options))


@pytest.mark.parametrize("storage", ["SQLITE3", "MCAP"])
def test_a_bare_file_and_a_folder_that_lost_its_metadata(tmp_path, storage):
    folder = write_bag(small(4), SMALL_RIG, tmp_path / "a", storage=storage)
    (folder / "metadata.yaml").unlink()
    (part,) = folder.iterdir()
    if storage == "SQLITE3":
        with closing(sqlite3.connect(part)) as database, database:
            database.execute("DELETE FROM message_definitions")
    assert_whole(part)
    assert_whole(folder)


def test_a_split_bag_is_one_and_unrelated_bags_are_not(tmp_path):
    for number, frame in enumerate(small(11)):
        write_bag([frame], None if number else SMALL_RIG, tmp_path / f"walk_{number}.bag")
    assert_whole(tmp_path, 11)
    write_bag(small(1), None, tmp_path / "other.bag")
    with pytest.raises(sl.StemlineError, match="12 bags"):
        sl.open_recording(tmp_path)


def test_a_real_bag(data):
    recording = sl.open_recording(data / "stereo/bags/aruco_images.bag")
    assert [frame.left.shape for frame in recording] == [(960, 1280, 3)]
    assert recording.rig is None


def test_pairs_go_by_header_stamp_however_late_one_camera_is_recorded(tmp_path):
    with BagWriter(tmp_path / "a") as bag:
        for index, frame in enumerate(small(12)):
            if index != 3:
                bag.image(LEFT, frame.time_s, frame.left)
            if index not in (0, 4):
                bag.image(RIGHT, frame.time_s + 0.003, frame.right, recorded_s=frame.time_s + 0.55)
    recording = sl.open_recording(tmp_path / "a")
    assert numbers(recording) == [1, 2, *range(5, 12)]
    assert all((frame.right == frame.left + 1).all() for frame in recording)
    assert "3 images have no partner" in recording.warnings[0]
    assert (recording.rig, recording.right_later_s()) == (None, pytest.approx([0.003] * 9, abs=1e-5))
    assert numbers(sl.open_recording(tmp_path / "a", start="0.4s", end=6).frames(skip=1)) == [6, 7, 8]


def test_a_camera_that_falls_silent_fills_no_memory(tmp_path, monkeypatch):
    monkeypatch.setattr(bags, "MOST_WAITING_MB", 1)
    image = np.zeros((300, 400), np.uint8)
    with BagWriter(tmp_path / "a") as bag:
        for index in range(150):
            for topic in (LEFT, RIGHT)[: 1 if 3 < index < 148 else 2]:
                bag.image(topic, index / 10, image)
    recording = sl.open_recording(tmp_path / "a")
    tracemalloc.start()
    count, (_, peak) = sum(1 for _ in recording), tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert count == 6
    assert peak < 50 * image.nbytes


@pytest.mark.parametrize(("stamps_s", "start_s"), [([0, 0, 0], EPOCH_S), ([0, 0.1, 0.2], 0)])
def test_stamps_left_at_zero_and_a_simulators_clock(tmp_path, stamps_s, start_s):
    with BagWriter(tmp_path / "a", start_s=0) as bag:
        for index, stamp_s in enumerate(stamps_s):
            bag.image("/image", stamp_s, GREY, recorded_s=index / 10)
    times_s = [frame.time_s - start_s for frame in sl.open_recording(tmp_path / "a")]
    assert times_s == pytest.approx([0, 0.1, 0.2], abs=1e-6)


def test_encodings(tmp_path):
    blue, green, red = 40, 120, 200
    luma, u, v = 132, 81, 169  # that colour by BT.601
    patterns = {
        "rgb8": [[[red, green, blue]]],
        "bgra8": [[[blue, green, red, 255]]],
        "rgba8": [[[red, green, blue, 255]]],
        "8UC3": [[[blue, green, red]]],
        "bayer_rggb8": [[red, green], [green, blue]],
        "bayer_bggr8": [[blue, green], [green, red]],
        "bayer_gbrg8": [[green, blue], [red, green]],
        "bayer_grbg16": [[green, red], [blue, green]],
        "rgb16": [[[red, green, blue]]],
        "yuv422": [[[u, luma], [v, luma]]],
        "yuv422_yuy2": [[[luma, u], [luma, v]]],
    }
    with BagWriter(tmp_path / "a") as bag:
        for index, (encoding, pattern) in enumerate(patterns.items()):
            tile = np.array(pattern, np.uint8)
            image = np.tile(tile, (48 // len(tile), 64 // tile.shape[1], 1)[: tile.ndim])
            image = (image.astype(int) * 256).astype(">u2") if encoding.endswith("16") else image
            bag.image("/image", index, image, encoding, padding=index % 3)
        bag.compressed(
            "/packed", 0, png(np.full((48, 64, 3), (blue, green, red), np.uint8)), "rgb8; png compressed bgr8"
        )
        bag.image("/odd", 0, GREY, "yuv411")
    found = [frame for topic in ("/image", "packed") for frame in sl.open_recording(tmp_path / "a", topics=[topic])]
    for frame, encoding in zip(found, [*patterns, "png"], strict=True):
        assert frame.left[20, 20] == pytest.approx([blue, green, red], abs=2), encoding
    with pytest.raises(sl.StemlineError, match="yuv411"):
        sl.open_recording(tmp_path / "a", topics=["/odd"])


@pytest.mark.parametrize("form", ["16UC1", "32FC1", "16UC1; compressedDepth png", "32FC1; compressedDepth"])
def test_depth_encodings(tmp_path, form):
    depth_m = np.full((48, 64), 1.5, np.float32)
    depth_m[0, 0] = np.nan
    stored = np.nan_to_num(1000 * depth_m if "16" in form else 30000 / depth_m - 1000).astype(np.uint16)
    with BagWriter(tmp_path / "a.bag") as bag:
        bag.image("/rgb/image", 0, GREY)
        bag.info("/rgb/camera_info", SIZE, K)
        if ";" in form:
            bag.compressed("/depth/image/compressedDepth", 0, struct.pack("<iff", 0, 30000, -1000) + png(stored), form)
        else:
            bag.image("/depth/image", 0, stored.astype(">u2") if "16" in form else depth_m, padding=4)
    recording = sl.open_recording(tmp_path / "a.bag")
    assert next(iter(recording)).depth_m[0, :2] == pytest.approx([0, 1.5])
    assert recording.rig.is_single


@pytest.mark.parametrize(
    ("topics", "chosen"),
    [
        ("/cam0/image_raw /cam1/image_raw", "/cam0/image_raw and /cam1/image_raw"),
        (f"{REALSENSE} /c/depth/image_rect_raw", "infra1.*infra2"),
        (f"{REALSENSE} /c/aligned_depth_to_color/image_raw", "color.*aligned"),
        ("/left_raw/image_raw /right_raw/image_raw /left/image_rect /right/image_rect", "left/image_rect.*right/"),
        ("/rgb/image_raw /rgb/image_rect /depth_to_rgb/image_raw /depth/image_raw", "rgb/image_raw and /depth_to_rgb"),
        ("/usb/image_raw /usb/debug_image", r"\(/usb/image_raw\)"),
        ("/front/image /rear/image", "several cameras.*/front/image, /rear/image.*--topic"),
        ("/c/color/image_raw /c/depth/image_rect_raw", "not aligned"),
    ],
)
def test_topics_are_chosen_or_listed(tmp_path, topics, chosen):
    with BagWriter(tmp_path / "a") as bag:
        for topic in topics.split():
            bag.image(topic, 0, DEPTH if "depth" in topic else GREY, frame_id=topic)
    if re.match("several|not", chosen):
        with pytest.raises(sl.StemlineError, match=chosen):
            sl.open_recording(tmp_path / "a")
        assert not sl.open_recording(tmp_path / "a", topics=topics.split()[:1]).is_stereo
    else:
        assert re.search(chosen, sl.open_recording(tmp_path / "a").layout)


@pytest.mark.parametrize("form", ["image_raw", "image_rect"])
def test_raw_topics_take_the_lenses_and_rectified_ones_the_projection(tmp_path, form):
    rig = CrookedRig(sl.Rig.from_pinhole(520, 319.5, 239.5, 0.12, (640, 480))).rig
    with BagWriter(tmp_path / "a") as bag:
        bag.stereo_infos(rig, rig.size)
        for side in ("left", "right"):
            bag.image(f"/stereo/{side}/{form}", 0, np.zeros((480, 640), np.uint8))
    found = sl.open_recording(tmp_path / "a").rig
    assert (found.is_rectified, found.baseline_m) == (form == "image_rect", pytest.approx(0.12))
    if form == "image_raw":
        np.testing.assert_allclose(found.right_from_left.as_matrix(), rig.right_from_left.as_matrix(), atol=1e-6)
        np.testing.assert_allclose(found.right.matrix, rig.right.matrix)
    else:
        assert found.left.matrix[0, 0] == pytest.approx(rig.rectification(rig.size).pinhole.focal_px, rel=0.01)


@pytest.mark.parametrize("form", ["image_raw", "image_rect"])
@pytest.mark.parametrize("name", ["a", "a.bag", "loose"])
def test_the_baseline_from_static_transforms(tmp_path, name, form):
    with BagWriter(tmp_path / name) as bag:
        for side, y_m in (("left", 0.04), ("right", -0.05)):
            bag.info(f"/{side}/camera_info", SIZE, K, frame_id=f"{side}_optical")
            bag.image(f"/{side}/{form}", 0, GREY)
            bag.static(side, f"{side}_optical", (0, 0, 0), (-0.5, 0.5, -0.5, 0.5))
            if name != "loose":
                bag.static("base", side, (0.3, y_m, 1))
    if name == "loose":
        with pytest.raises(sl.StemlineError, match=r"baseline.*--rig"):
            sl.open_recording(tmp_path / name)
    else:
        assert sl.open_recording(tmp_path / name).rig.right_from_left.translation == pytest.approx([-0.09, 0, 0])


def test_a_bag_that_was_cut_off_is_told_its_repair(tmp_path):
    path = write_bag(small(4), SMALL_RIG, tmp_path / "a.bag")
    path.write_bytes(path.read_bytes()[:-9000])
    with pytest.raises(sl.StemlineError, match="rosbag reindex"):
        sl.open_recording(path)


def test_without_the_extra(tmp_path, monkeypatch):
    path = write_bag(small(1), None, tmp_path / "a.bag")
    monkeypatch.setitem(sys.modules, "rosbags", None)
    with pytest.raises(sl.StemlineError, match=r"pip install .*\[ros\]"):
        sl.open_recording(path)


def test_follow_reads_a_bags_colour_camera(stemline, tmp_path):
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (120, 170), np.uint8), (0, 0), 1.5)
    frames = [sl.Frame(texture[:, 2 * i : 2 * i + 160], None, i / 10, np.ones((120, 160))) for i in range(4)]
    assert open_camera(write_bag(frames, None, tmp_path / "a")).count == 4
    _, out, _ = stemline("follow", "a", "--box", "60,40,40,40")
    assert json.loads(out.splitlines()[-1])["x"] == pytest.approx(54, abs=1)


@pytest.mark.parametrize(
    ("name", "storage", "depth_m"), [("a.bag", "", None), ("a", "MCAP", 2), ("a", "SQLITE3", None)]
)
def test_damage_gives_frames_or_our_own_error(tmp_path, name, storage, depth_m):
    path = write_bag(small(3, depth_m), SMALL_RIG, tmp_path / name, jpeg=True, storage=storage)
    survives_damage(sorted(path.iterdir()) if storage else path, lambda: list(sl.open_recording(path)), rounds=ROUNDS)
