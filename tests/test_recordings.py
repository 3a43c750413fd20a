import threading
import time
from dataclasses import replace

import av
import cv2
import numpy as np
import pytest
from helpers import write_folder, write_video
from layouts import EPOCH_S, SMALL_RIG, numbers, small, write_euroc, write_folders, write_timed_video, write_tum
from mutations import survives_damage

import stemline as sl
from stemline.io.background import read_ahead
from stemline.io.images import read_image
from stemline.io.recordings import open_camera
from stemline.io.recordings.halves import tell_layout
from stemline.io.recordings.spans import parse_mark

ROUNDS = 40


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
        assert cv2.absdiff(frame.left, left).mean() < 5
        assert frame.right is None if right is None else cv2.absdiff(frame.right, right).mean() < 5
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


def sliding(count):
    texture = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (64, 96 + count, 3), np.uint8), (0, 0), 1.5)
    return [np.ascontiguousarray(texture[:, index : index + 96]) for index in range(count)]


def test_euroc_pairs_by_stamp_where_frames_are_missing(tmp_path):
    folder = write_euroc(small(10), SMALL_RIG, tmp_path / "MH 01")
    next((folder / "mav0/cam0/data").glob("*0200000000.png")).unlink()
    listing = folder / "mav0/cam1/data.csv"
    listing.write_text("".join(row for row in listing.read_text().splitlines(True) if "0300000000," not in row))
    for paths in ([folder], [folder / "mav0"], [folder / "mav0/cam0", folder / "mav0/cam1"]):
        recording = sl.open_recording(*paths)
        found = list(recording)
        assert numbers(found) == [0, 1, 4, 5, 6, 7, 8, 9]
        assert all((frame.right == frame.left + 1).all() for frame in found)
        assert [frame.time_s - EPOCH_S for frame in found] == pytest.approx(np.array(numbers(found)) / 10, abs=1e-6)
        assert "2 images have no partner" in recording.warnings[-1]
        assert recording.rig.baseline_m == pytest.approx(0.1)
    assert not sl.open_recording(folder / "mav0/cam0").is_stereo
    assert open_camera(folder).count == 9


def test_real_euroc_and_tum(data):
    euroc = sl.open_recording(data / "stereo/sequences/euroc_v101_sparse")
    assert (euroc.frame_count, euroc.warnings, euroc.rig.baseline_m) == (30, [], pytest.approx(0.110, abs=0.001))
    tum = sl.open_recording(
        data / "stereo/sequences/tum_fr1_rpy", poses=data / "stereo/sequences/tum_fr1_rpy/groundtruth.txt"
    )
    first = next(iter(tum))
    stored = cv2.imread(str(tum.files[0][1]), cv2.IMREAD_UNCHANGED)
    assert (tum.frame_count, tum.rig.left.matrix[0, 0], first.time_s) == (50, 517.3, 1305031229.528748)
    np.testing.assert_allclose(first.depth_m, stored / 5000, rtol=1e-6)
    assert first.world_from_camera.translation == pytest.approx([1.305, 0.689, 1.581], abs=0.02)


@pytest.mark.parametrize(
    ("name", "focal_px"), [("rgbd_dataset_freiburg2_xyz", 52.09), ("fr3-office", 53.54), ("fr30", None)]
)
def test_tum_takes_the_nearest_depth_and_the_calibration_that_its_name_implies(tmp_path, name, focal_px):
    recording = sl.open_recording(write_tum(small(5, 2, 1 / 30), None, tmp_path / name, depth_late_s=0.012))
    assert [frame.depth_m[0, 0] for frame in recording] == pytest.approx([2, 2.01, 2.02, 2.03, 2.04])
    assert (recording.rig and recording.rig.left.matrix[0, 0]) == pytest.approx(focal_px)
    assert recording.right_later_s() == pytest.approx([0.012] * 5, abs=1e-5)
    assert ("published" in recording.layout) == bool(focal_px)
    assert (recording.has_depth, recording.is_stereo, recording.warnings) == (True, False, [])


def test_depth_in_its_unit_coarser_and_with_holes(tmp_path):
    depth = np.full((24, 32), 2000, np.uint16)
    depth[0, :2] = 0, 65535
    colour = write_folder(tmp_path / "a/Colour", [frame.left for frame in small(2)])
    write_folder(tmp_path / "a/Depth", [depth] * 2)
    unnamed = write_folder(tmp_path / "z", [depth] * 2)
    stated = replace(SMALL_RIG, depth_unit_m=0.002)
    for paths, options, depth_m in (
        ([tmp_path / "a"], {}, 2),
        ([colour, unnamed], {"depth_unit": "0.25 mm", "rig": stated}, 0.5),
        ([colour, unnamed], {"rig": stated}, 4),
    ):
        assert next(iter(sl.open_recording(*paths, **options))).depth_m[0, :3] == pytest.approx([0, 0, depth_m])
    assert open_camera(tmp_path / "a").path == colour


@pytest.mark.parametrize(
    ("depth", "unit", "cause"),
    [
        (np.full((48, 64), 90, np.uint8), None, "only 8 bits"),
        (np.full((48, 64, 3), 90, np.uint8), None, "in colour"),
        (np.full((48, 64), 3, np.uint16), None, "0.003 m away.*--depth-unit"),
        (np.full((48, 64), 3000, np.uint16), "m", "--depth-unit"),
        (np.full((48, 64), 3000, np.uint16), "5000", "number and its unit"),
        (np.full((48, 48), 3000, np.uint16), None, "align"),
    ],
)
def test_what_is_no_true_depth_is_refused(tmp_path, depth, unit, cause):
    write_folder(tmp_path / "rgb", [small(1)[0].left])
    write_folder(tmp_path / "depth", [depth])
    with pytest.raises(sl.StemlineError, match=cause):
        sl.open_recording(tmp_path, depth_unit=unit)


@pytest.mark.parametrize("names", [("left{}", "right{}"), ("{:02}_L", "{:02}_R"), ("cam0-{}", "cam1-{}")])
def test_both_cameras_in_one_folder(tmp_path, names):
    for index, frame in enumerate(small(12)):
        for name, image in list(zip(names, (frame.left, frame.right), strict=True))[: 1 if index == 4 else 2]:
            cv2.imwrite(str(tmp_path / f"{name.format(index)}.png"), image)
    recording = sl.open_recording(tmp_path)
    assert numbers(recording) == [0, 1, 2, 3, *range(5, 12)]
    assert all((frame.right == frame.left + 1).all() for frame in recording)
    assert "1 image has no partner" in recording.warnings[0]
    assert open_camera(tmp_path).count == 11


@pytest.mark.parametrize(
    ("names", "steps_s"),
    [
        ("1700000000.25 1700000000.5 1700000000.625", [0.25, 0.125]),
        ("f_1700000000100 f_1700000000300 f_1700000000350", [0.2, 0.05]),
        ("1700000000100000000 1700000000300000000 1700000000350000000", [0.2, 0.05]),
        ("20270301_235959_900 20270302_000000_100 20270302_000000_150", [0.2, 0.05]),
        ("0.25 0.5 0.625", [0.25, 0.125]),
        ("20270301_120000_001 20270301_120000_002 20270301_120000_003", None),
        ("1700000000_1 1700000000_2 1700000000_3", None),
        ("1000000001 1000000002 1000000003", None),
        ("1.1 1.2 1.10", None),
    ],
)
def test_times_in_names_are_told_from_counters(tmp_path, names, steps_s):
    for name, frame in zip(names.split(), small(3), strict=True):
        cv2.imwrite(str(tmp_path / f"{name}.png"), frame.left)
    recording = sl.open_recording(tmp_path, rate_hz=2)
    assert (numbers(recording), recording.is_timed) == ([0, 1, 2], bool(steps_s))
    assert np.diff([frame.time_s for frame in recording]) == pytest.approx(steps_s or [0.5, 0.5], abs=1e-6)


def test_top_and_bottom_and_narrow_halves_are_noticed(tmp_path, lefts, rights):
    stacked = write_video(tmp_path / "a.mp4", [np.vstack(pair) for pair in zip(lefts[:2], rights[:2], strict=True)])
    assert_shows(sl.open_recording(stacked), lefts[:2], rights[:2])
    assert not sl.open_recording(stacked, layout="single").is_stereo
    assert tell_layout([np.hstack([lefts[0][:, 140:500], rights[0][:, 140:500]])]) == "side-by-side"
    assert tell_layout([np.zeros((960, 640), np.uint8), np.vstack([lefts[0], rights[0]])]) == "top-bottom"


def test_portrait_and_repetitive_pictures_are_one_camera(lefts):
    tile = lefts[0][:240, :300]
    wallpaper = cv2.warpAffine(tile, np.array([[1, 0.03, 0], [0, 1, 100]]), (360, 480), borderMode=cv2.BORDER_WRAP)
    for image in (lefts[0][:, 180:450], np.vstack([tile, tile]), np.tile(tile, (2, 2, 1)), wallpaper):
        assert tell_layout([image]) == "single"


@pytest.mark.parametrize("degrees", [0, 90, 180, 270])
@pytest.mark.parametrize("is_mirrored", [False, True])
def test_a_phones_video_is_upright_and_keeps_its_uneven_times(tmp_path, degrees, is_mirrored):
    def prepare(container, stream):
        stream.set_display_rotation(degrees, hflip=is_mirrored)
        sound = container.add_stream("aac", 8000)
        silence = av.AudioFrame.from_ndarray(np.zeros((2, 8000), np.float32), "fltp", "stereo")
        silence.sample_rate = 8000
        container.mux([*sound.encode(silence), *sound.encode()])

    images, times_s = sliding(4), [0, 0.033, 0.1, 0.25]
    video = write_timed_video(tmp_path / "IMG_1.MOV", images, times_s, pixels="yuv420p10le", prepare=prepare)
    recording = sl.open_recording(video)
    for frame, image, time_s in zip(recording, images, times_s, strict=True):
        shown = np.rot90(image, degrees // 90)[:, :: -1 if is_mirrored else 1]
        assert np.abs(frame.left - shown.astype(int)).mean() < 6
        assert frame.time_s == pytest.approx(time_s)
    assert recording.warnings == []


@pytest.mark.parametrize(
    ("name", "options", "can_seek"),
    [
        ("open.mp4", {"preset": "fast", "x264-params": "open-gop=1:keyint=12:bframes=3:b-adapt=0"}, True),
        ("b.mkv", {"preset": "fast", "g": "12"}, True),
        ("c.ts", {"preset": "fast", "g": "12"}, True),
        ("dropped.avi", {"codec": "mjpeg", "pixels": "yuvj420p"}, True),
        ("refreshed.mp4", {"x264-params": "intra-refresh=1:keyint=12"}, False),
        ("bare.h264", {"g": "12"}, False),
    ],
)
def test_a_span_of_a_video_is_exactly_that_of_a_full_pass(tmp_path, name, options, can_seek):
    times_s = np.cumsum(np.random.default_rng(1).choice([0.04, 0.08, 0.12], 70))
    video = write_timed_video(tmp_path / name, sliding(70), times_s, **options)
    whole = list(sl.open_recording(video))
    for start, skip, end in ((35, 0, 39), (30, 6, 999), (47, 1, None), (69, 0, None), (3, 67, None)):
        for marks in ((start, end), (f"{whole[start].time_s - 0.01:.3f}s", end)):
            recording = sl.open_recording(video, start=marks[0], end=marks[1])
            for found, expected in zip(recording.frames(skip), whole[start + skip : end], strict=True):
                assert found.time_s == expected.time_s
                np.testing.assert_array_equal(found.left, expected.left)
            assert recording.times_s() == [frame.time_s for frame in whole[start:end]]
            assert (recording.first_frame, recording.warnings) == (start, [])
    assert (open_camera(video)._seek(print, 50) is not None) == can_seek


@pytest.mark.parametrize(
    ("mark", "value"), [(7, 7), (" 120", 120), ("12.5s", 12.5), ("2,5 S", 2.5), ("1:30", 90.0), ("1:02:03.5", 3723.5)]
)
def test_frames_and_times_as_typed(mark, value):
    assert (parse_mark(mark, "--start"), type(parse_mark(mark, "--start"))) == (value, type(value))


@pytest.mark.parametrize(
    ("start", "end", "cause"),
    [
        ("2.5", None, "2.5s"),
        (-1, None, "from 0"),
        (5, None, "at frame 4"),
        ("9s", None, "0.40 s"),
        (3, "0.3s", "later"),
    ],
)
def test_spans_that_hold_nothing_are_refused(tmp_path, start, end, cause):
    with pytest.raises(sl.StemlineError, match=cause):
        sl.open_recording(write_folders(small(5), None, tmp_path), start=start, end=end)


def write_poses(path, times_s, start_s=0, stamp="{:.6f}".format, comma=" "):
    """The camera moves at 2 m/s and turns at 1 rad/s. Every other quaternion is negated."""
    rows = [
        [stamp(start_s + t), 2 * t, 0, 1, 0, 0, (-1) ** i * np.sin(t / 2), (-1) ** i * np.cos(t / 2)]
        for i, t in enumerate(times_s)
    ]
    path.write_text("\ufeff# time x y z\r\n" + "".join(comma.join(map(str, row)) + "\r\n" for row in rows), "utf-8")
    return path


@pytest.mark.parametrize("options", [{}, {"stamp": lambda time_s: str(round(time_s * 1e9)), "comma": ","}])
def test_poses_are_interpolated_but_not_beyond_their_span_or_across_a_gap(tmp_path, options):
    times_s = [*np.arange(0.15, 0.8, 0.07), *np.linspace(1.4, 1.75, 6)]
    poses = write_poses(tmp_path / "poses.txt", times_s, EPOCH_S, **options)
    recording = sl.open_recording(write_euroc(small(20), None, tmp_path), poses=poses)
    placed = [frame for frame in recording if frame.world_from_camera]
    assert numbers(placed) == [2, 3, 4, 5, 6, 7, 14, 15, 16, 17]
    for frame in placed:
        time_s = frame.time_s - EPOCH_S
        assert frame.world_from_camera.translation == pytest.approx([2 * time_s, 0, 1], abs=1e-5)
        assert frame.world_from_camera.as_rotvec() == pytest.approx([0, 0, time_s], abs=1e-5)
    assert "no pose for 10" in recording.warnings[0]


def test_poses_on_another_clock_are_refused_and_untimed_frames_take_one_each(tmp_path):
    poses = write_poses(tmp_path / "poses.txt", np.arange(4) / 30, EPOCH_S)
    with pytest.raises(sl.StemlineError, match=r"1700000000.000 to 1700000000.100 s.* 0.000 to 0.300 s"):
        sl.open_recording(write_video(tmp_path / "a.mp4", sliding(4)), poses=poses)
    recording = sl.open_recording(write_folder(tmp_path / "four", sliding(4)), poses=poses, start=1)
    assert [frame.world_from_camera.translation[0] for frame in recording] == pytest.approx([2 / 30, 4 / 30, 0.2])
    with pytest.raises(sl.StemlineError, match="assumed rate"):
        sl.open_recording(write_folder(tmp_path / "five", sliding(5)), poses=write_poses(poses, np.arange(4) / 30))


def test_a_closed_format_is_told_how_to_be_exported(tmp_path):
    (tmp_path / "walk.SVO2").write_bytes(b"\x89MCAP0\r\n")
    for path in (tmp_path, tmp_path / "walk.SVO2"):
        with pytest.raises(sl.StemlineError, match="ZED_SVO_Export"):
            sl.open_recording(path)


@pytest.mark.parametrize("name", ["list.mp4", "list.m3u8", "list.ffconcat"])
def test_a_playlist_opens_no_other_file(tmp_path, name):
    write_video(tmp_path / "other.ts", sliding(3))
    hls = "#EXTM3U\n#EXT-X-TARGETDURATION:1\n#EXTINF:1,\nother.ts\n#EXT-X-ENDLIST\n"
    (tmp_path / name).write_text(hls if name.endswith("m3u8") else "ffconcat version 1.0\nfile other.ts\n")
    with av.open(str(tmp_path / name)) as unguarded:
        assert next(unguarded.decode(video=0))
    with pytest.raises(sl.StemlineError, match="playlist"):
        sl.open_recording(tmp_path / name)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".pgm"])
def test_an_image_is_refused_by_its_header_alone(tmp_path, monkeypatch, suffix):
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), np.zeros((33, 20000), np.uint8))
    monkeypatch.delattr(cv2, "imdecode")
    with pytest.raises(sl.StemlineError, match="says that it is 20000x33"):
        read_image(path)


@pytest.mark.parametrize("side", [20000, 60000])
def test_a_video_that_claims_to_be_huge_is_refused(tmp_path, side):
    (tmp_path / "a.y4m").write_bytes(f"YUV4MPEG2 W{side} H{side // 20} F25:1 C420\nFRAME\n".encode() + bytes(99))
    with pytest.raises(sl.StemlineError, match=f"says that it is {side}x"):
        sl.open_recording(tmp_path / "a.y4m")


@pytest.mark.parametrize("layout", ["euroc", "tum", "folders", "poses", "a.mp4", "a.mkv", "a.avi", "a.ts"])
def test_damage_gives_frames_or_our_own_error(tmp_path, layout):
    path, options = tmp_path / layout, {}
    if "." in layout:
        files, options = [write_timed_video(path, sliding(36), np.arange(36) / 25, g="8", crf="40")], {"start": "1.3s"}
    elif layout == "poses":
        files = [write_poses(tmp_path / "poses.txt", np.arange(5) / 10)]
        path, options = write_folders(small(4), None, path), {"poses": files[0]}
    else:
        writer = {"euroc": write_euroc, "tum": write_tum, "folders": write_folders}[layout]
        writer(small(3, 2 if layout == "tum" else None), None, path)
        files = sorted([*path.rglob("*.csv"), *path.rglob("*.txt")]) * 4 + sorted(path.rglob("*.png"))
    survives_damage(files, lambda: list(sl.open_recording(path, **options)), rounds=ROUNDS)


@pytest.mark.parametrize("suffix", [".png", ".jpg", ".bmp", ".tif", ".ppm", ".webp"])
def test_a_damaged_image_is_read_or_refused(tmp_path, suffix):
    cv2.imwrite(str(path := tmp_path / f"a{suffix}"), sliding(1)[0])
    survives_damage(path, lambda: read_image(path), rounds=ROUNDS)
