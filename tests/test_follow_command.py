import csv
import json
import signal
import subprocess
import sys

import av
import cv2
import numpy as np
import pytest
from helpers import write_folder, write_video

import stemline as sl
from stemline.io.followed import COLUMNS

BOXES = ("--box", "20,10,30,24", "--box", "100,70,28,28")


def scene(count, size=(160, 120)):
    """Two textured objects on a plain ground: one moves right by 2 px a frame, and one up by 1 px."""
    rng = np.random.default_rng(0)
    first, second = (
        cv2.resize(rng.integers(0, 256, (6, 6, 3), np.uint8), sides, interpolation=cv2.INTER_NEAREST)
        for sides in ((30, 24), (28, 28))
    )
    images = np.full((count, size[1], size[0], 3), 120, np.uint8)
    for n, image in enumerate(images):
        image[10:34, 20 + 2 * n : 50 + 2 * n], image[70 - n : 98 - n, 100:128] = first, second
    return list(images)


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return write_video(tmp_path_factory.mktemp("clip") / "clip.mp4", scene(20), rate=25)


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    """Its rows more than fill a pipe."""
    return write_video(tmp_path_factory.mktemp("long") / "long.mp4", scene(1) * 300)


def parse(printed):
    return [json.loads(line) for line in printed.splitlines()]


def count_frames(path):
    with av.open(str(path)) as video:
        return sum(1 for _ in video.decode(video=0))


def test_rows_follow_the_truth_and_equal_the_python_call(stemline, clip):
    code, printed, _ = stemline("follow", clip, *BOXES)
    rows = parse(printed)
    assert code == 0
    assert [(row["frame"], row["id"]) for row in rows] == [(frame, n) for frame in range(20) for n in (1, 2)]
    assert {tuple(row) for row in rows} == {COLUMNS}
    assert [row["time_s"] for row in rows[::2]] == pytest.approx(np.arange(20) / 25)
    assert [row["x"] for row in rows[::2]] == pytest.approx(20 + 2 * np.arange(20), abs=2)
    assert [row["y"] for row in rows[1::2]] == pytest.approx(70 - np.arange(20), abs=2)
    first, *rest = (frame.left for frame in sl.open_recording(clip))
    follower = sl.Follower(first, (100, 70, 28, 28))
    for row, (box, confidence, state) in zip(rows[3::2], map(follower.update, rest), strict=True):
        assert list(row.values())[3:] == pytest.approx([*box, confidence, state], abs=0.006)


def test_files_hold_what_is_printed(stemline, clip, tmp_path):
    lines, table = (stemline("follow", clip, *BOXES, *form)[1] for form in ((), ("--format", "csv")))
    code, printed, told = stemline("follow", clip, *BOXES, "--out", "new/rows.CSV", "--video", "seen.mp4")
    assert (code, printed, told) == (0, "", "note: Wrote new/rows.CSV and seen.mp4.\n")
    stemline("follow", clip, *BOXES, "--out", "rows.jsonl")
    assert ((tmp_path / "new/rows.CSV").read_text(), (tmp_path / "rows.jsonl").read_text()) == (table, lines)
    cells = list(csv.DictReader(table.splitlines()))
    assert [{k: v if k == "state" else float(v) for k, v in row.items()} for row in cells] == parse(lines)
    overlay = [frame.left for frame in sl.open_recording(tmp_path / "seen.mp4")]
    assert len(overlay) == 20
    assert np.ptp(overlay[0][38:46, 20:90]) > 100, "a label stands on the plain ground under the first box"
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        "new",
        "rows.jsonl",
        "rows.jsonl.settings.toml",
        "seen.mp4",
    ]
    assert stemline("follow", clip, "--settings", "rows.jsonl.settings.toml")[1] == lines


@pytest.mark.parametrize(
    "words",
    [
        ["--box", "-2.5,10,30,24"],
        ["--box=-2.5,10,30,24"],
        ["--box", "(-2.5, 10, 30, 24)"],
        ["--box", "-2.5", "10", "30", "24"],
        ["--box", "-2.5,", "10,", "30,", "24"],
    ],
)
def test_a_box_is_taken_as_people_type_it(stemline, clip, words):
    assert list(parse(stemline("follow", *words, clip)[1])[0].values())[3:7] == [-2.5, 10, 30, 24]


def test_start_and_layouts(stemline, clip, tmp_path):
    write_folder(tmp_path / "otb/img", scene(20))
    for side in ("left", "right"):
        write_folder(tmp_path / "stereo" / side, scene(20))
    (tmp_path / "stereo/rig.yml").write_text("a calibration is not needed")
    for recording in (clip, clip.parent, "otb", "otb/img", "stereo"):
        rows = parse(stemline("follow", recording, "--box", "50,10,30,24", "--start", 15, "--rate-hz", 25)[1])
        assert [(row["frame"], row["time_s"]) for row in rows] == [(n, n / 25) for n in range(15, 20)]
        assert rows[-1]["x"] == pytest.approx(58, abs=2)


@pytest.mark.parametrize("span", ["--start 5 --end 10", "--start 0.2s --end 0:00.4"])
def test_a_span_is_given_in_frames_or_in_time(stemline, clip, span):
    rows = parse(stemline("follow", clip, "--box", "30,10,30,24", *span.split())[1])
    assert [(row["frame"], row["time_s"]) for row in rows] == [(n, n / 25) for n in range(5, 10)]


@pytest.mark.parametrize("turns", [-1, 1, 2])
def test_a_phones_video_is_turned_upright(clip, tmp_path, turns):
    with av.open(str(clip)) as source, av.open(str(tmp_path / "turned.mp4"), "w") as turned:
        stream = turned.add_stream_from_template(source.streams.video[0])
        stream.set_display_rotation(90 * turns)
        for packet in source.demux():
            if packet.size:
                packet.stream = stream
                turned.mux(packet)
    upright, as_stored = (next(iter(sl.open_recording(path))).left for path in (tmp_path / "turned.mp4", clip))
    np.testing.assert_array_equal(upright, np.rot90(as_stored, turns))


def test_a_row_of_like_parts_is_not_halved_as_a_stereo_pair(stemline, tmp_path):
    half = cv2.GaussianBlur(np.random.default_rng(0).integers(0, 256, (200, 240), np.uint8), (0, 0), 1.5)
    write_folder(tmp_path / "wide", [np.hstack([half, half])] * 2)
    assert sl.open_recording(tmp_path / "wide").is_stereo
    assert parse(stemline("follow", "wide", "--box", "300,50,40,40")[1])[1]["x"] == pytest.approx(300, abs=1)


@pytest.mark.parametrize(
    ("words", "said"),
    [
        (["--box", "1,2,3"], "not four numbers"),
        (["--box", "1,2,nan,4"], "not four numbers"),
        (["--box", "5,5,0,9"], "empty"),
        (["--box", "500,5,9,9"], "wholly outside"),
        (["--start", 20], "at frame 19"),
        (["--start", 2.5], "2.5s"),
        (["--record", "seen"], "a recording already"),
        (["--camera-size", "720p"], "1280x720"),
        (["--out", "rows.txt"], "must end in .csv or .jsonl"),
        (["--out", "rows.csv", "--format", "jsonl"], "must end in .jsonl"),
        (["--out", "kept.csv"], "--overwrite"),
        (["--out", "folder.csv", "--overwrite"], "is a folder"),
        (["--video", "seen.avi"], ".mp4"),
        (["--video", "clip.mp4", "--overwrite"], "the recording itself"),
        (["--video", "link.mp4", "--overwrite"], "the recording itself"),
    ],
)
def test_bad_input_gets_one_message_and_changes_nothing(stemline, clip, tmp_path, words, said):
    (tmp_path / "clip.mp4").write_bytes(clip.read_bytes())
    (tmp_path / "link.mp4").symlink_to("clip.mp4")
    (tmp_path / "kept.csv").write_text("mine")
    (tmp_path / "folder.csv").mkdir()
    before = {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}
    code, printed, message = stemline("follow", "clip.mp4", *BOXES, *words)
    assert (code, printed, message.count("error:")) == (1, "", 1)
    assert said in message
    assert before == {path: path.is_file() and path.read_bytes() for path in tmp_path.iterdir()}


def test_a_fault_partway_saves_the_frames_before_it(stemline, tmp_path):
    write_folder(tmp_path / "frames", [*scene(5), *scene(1, (200, 120))])
    (tmp_path / "rows.csv").write_text("old")
    code, _, message = stemline("follow", "frames", *BOXES, "--out", "rows.csv", "--video", "seen.mp4", "--overwrite")
    assert code == 1
    assert all(part in message for part in ("frame 5", "200x120", "frames 0 to 4"))
    assert len((tmp_path / "rows.csv").read_text().splitlines()) == 11
    assert count_frames(tmp_path / "seen.mp4") == 5


def launch(*arguments):
    command = [sys.executable, "-m", "stemline", "follow", *map(str, arguments)]
    process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)
    assert json.loads(process.stdout.readline())["frame"] == 0
    return process


def test_ctrl_c_saves_what_there_is(long_clip, tmp_path):
    with launch(long_clip, *BOXES, "--video", tmp_path / "seen.mp4") as process:
        process.send_signal(signal.SIGINT)
        last = parse(process.stdout.read())[-1]
        assert f"frames 0 to {last['frame']}." in process.stderr.read()
    assert (process.returncode, last["id"]) == (130, 2)
    assert count_frames(tmp_path / "seen.mp4") == last["frame"] + 1 < 300


def test_a_closed_pipe_is_quiet_and_the_overlay_is_finished(long_clip, tmp_path):
    with launch(long_clip, *BOXES, "--video", tmp_path / "seen.mp4") as process:
        process.stdout.close()
        assert [line for line in process.stderr if not line.startswith("note: ")] == []
    assert (process.returncode, count_frames(tmp_path / "seen.mp4")) == (0, 300)


def test_following_loads_nothing_of_the_forest():
    probe = "import sys, stemline.cli.follow, stemline.jobs.following; print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", probe], text=True).split()
    assert not {"onnxruntime", "shapely", "pydantic", "stemline.forest"} & {*loaded}
