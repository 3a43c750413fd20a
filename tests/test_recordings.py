import threading
import time

import numpy as np
import pytest
from helpers import write_folder, write_video

import stemline as sl
from stemline.io.background import read_ahead


@pytest.fixture
def lefts(frames):
    return [frame.left for frame in frames[:12]]


@pytest.fixture
def rights(frames):
    return [frame.right for frame in frames[:12]]


def assert_shows(recording, lefts, rights, step_s=0.1):
    found = list(recording)
    assert [frame.time_s for frame in found] == pytest.approx(step_s * np.arange(len(lefts)))
    for frame, left, right in zip(found, lefts, rights or [None] * len(lefts), strict=True):
        assert np.abs(frame.left.astype(int) - left).mean() < 5
        assert frame.right is None if right is None else np.abs(frame.right.astype(int) - right).mean() < 5
    assert recording.warnings == []


def test_left_and_right_folders_in_natural_order_among_clutter(tmp_path, walk, lefts, rights):
    folder = tmp_path / "forêt 1"
    write_folder(folder / "Left", lefts, "cam0_{}.PNG")
    write_folder(folder / "Right", rights, "cam1_{}.PNG")
    for name in (".DS_Store", "._cam0_1.PNG", "Thumbs.db"):
        (folder / "Left" / name).write_bytes(b"x")
    assert sl.open_recording(folder).rig is None
    sl.save_rig(walk.rig, folder / "stereo.yml")
    recording = sl.open_recording(folder, rate_hz=5)
    assert recording.rig.baseline_m == 0.12
    assert_shows(recording, lefts, rights, 0.2)
    assert_shows(sl.open_recording(folder, swap=True), rights, lefts)


@pytest.mark.parametrize("layout", ["odometry", "raw"])
def test_kittis_colour_cameras(tmp_path, lefts, rights, layout):
    matrices = [f"500 0 320 {x} 0 500 240 0 0 0 1 0\n" for x in (0, -250, 30, -240)]
    if layout == "odometry":
        folder = tmp_path
        write_folder(folder / "image_2", lefts)
        write_folder(folder / "image_3", rights)
        (folder / "calib.txt").write_text("".join(f"P{n}: {row}" for n, row in enumerate(matrices)))
        (folder / "times.txt").write_text("".join(f"{i / 4:e}\r\n" for i in range(12)))
    else:
        folder = tmp_path / "2011_09_26_drive_0001_sync"
        write_folder(folder / "image_02/data", lefts)
        write_folder(folder / "image_03/data", rights)
        (tmp_path / "calib_cam_to_cam.txt").write_text("".join(f"P_rect_0{n}: {row}" for n, row in enumerate(matrices)))
        (folder / "image_02/timestamps.txt").write_text(
            "".join(f"2011-09-26 13:04:{10 + i / 4:012.9f}\n" for i in range(12))
        )
    for path in {folder, tmp_path}:
        recording = sl.open_recording(path)
        assert recording.rig.baseline_m == pytest.approx(0.54)
        assert_shows(recording, lefts, rights, 0.25)


def test_side_by_side_video_is_noticed_and_a_wide_plain_one_is_not(tmp_path, walk, lefts, rights):
    video = write_video(tmp_path / "walk.mp4", list(map(np.hstack, zip(lefts, rights, strict=True))), 25)
    sl.save_rig(walk.rig, tmp_path / "walk.yml")
    assert sl.open_recording(video).rig.size == (640, 480)
    assert_shows(sl.open_recording(video), lefts, rights, 0.04)
    strips = [image[100:300] for image in lefts]
    plain = sl.open_recording(write_video(tmp_path / "wide: 1.mkv", strips))
    assert plain.rig is None
    assert_shows(plain, strips, None)


def test_two_videos_named_or_in_a_folder(tmp_path, lefts, rights):
    videos = write_video(tmp_path / "left.mp4", lefts), write_video(tmp_path / "right.mp4", rights)
    assert_shows(sl.open_recording(*videos), lefts, rights)
    assert_shows(sl.open_recording(tmp_path), lefts, rights)


def test_two_videos_that_do_not_belong_together(tmp_path, lefts, rights):
    left = write_video(tmp_path / "a.mp4", lefts)
    with pytest.raises(sl.StemlineError, match=r"12 frames, but .* has 10"):
        sl.open_recording(left, write_video(tmp_path / "b.mp4", rights[:10]))
    with pytest.raises(sl.StemlineError, match="out of step"):
        list(sl.open_recording(left, write_video(tmp_path / "c.mp4", rights, 12)))


@pytest.mark.parametrize(
    ("name", "options"), [("cut.mp4", {"movflags": "faststart"}), ("cut.mkv", None), ("cut.avi", None)]
)
def test_a_truncated_video_gives_what_it_has_and_says_so(tmp_path, lefts, name, options):
    video = write_video(tmp_path / name, lefts, options=options)
    video.write_bytes(video.read_bytes()[: video.stat().st_size // 2])
    recording = sl.open_recording(video)
    assert 3 <= len(list(recording)) < 9
    assert "cut short" in recording.warnings[0]


def test_a_damaged_image_becomes_a_black_frame_and_a_warning(tmp_path, lefts):
    folder = write_folder(tmp_path / "frames", lefts[:3])
    (folder / "000001.png").write_bytes(b"")
    recording = sl.open_recording(folder)
    assert [frame.left.any() for frame in recording] == [True, False, True]
    assert "000001.png" in recording.warnings[0]


def unlink(*names):
    return lambda folder: [(folder / name).unlink() for name in names]


@pytest.mark.parametrize(
    ("spoil", "cause"),
    [
        (unlink("right/000003.png"), r"12 frames, but .* has 11"),
        (unlink("right/000003.png", "left/000007.png"), "would be paired"),
        (lambda folder: (folder / "right").rename(folder / "other"), "has left but no right"),
        (lambda folder: (folder / "times.txt").write_text("0\n1\n"), "2 times"),
        (lambda folder: (folder / "times.txt").write_text("0\nsoon\n"), "line 2"),
        (lambda folder: (folder / "times.txt").write_text("1\n0\n"), "backward"),
        (lambda folder: (folder / "times.txt").write_text("".join(f"{i}00000\n" for i in range(12))), "in seconds"),
    ],
)
def test_faulty_folders_are_named(tmp_path, spoil, cause):
    for side in ("left", "right"):
        write_folder(tmp_path / side, [np.zeros((40, 40), np.uint8)] * 12)
    spoil(tmp_path)
    with pytest.raises(sl.StemlineError, match=cause):
        sl.open_recording(tmp_path)


def test_reading_ahead_is_bounded_and_stops_when_abandoned():
    made, threads = [], threading.active_count()
    items = read_ahead((made.append(i) or i for i in range(1000)), 4)
    assert next(items) == 0
    time.sleep(0.05)
    items.close()
    assert len(made) <= 7
    assert threading.active_count() == threads
