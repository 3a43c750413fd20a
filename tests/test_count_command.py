import json
import shutil
import signal
import subprocess
import sys
import time
from contextlib import closing
from datetime import UTC, datetime

import cv2
import numpy as np
import pytest
from brokers import MOSQUITTO, Mosquitto, Subscriber, free_port, wait_until
from helpers import write_folder
from shifts import Belt, Camera, Count, logged, ordeal
from test_light_commands import PROBE

import stemline as sl
from stemline.io.count_totals import read_totals
from stemline.jobs.shots import Shots

BELT = Belt()
needs_broker = pytest.mark.skipif(not MOSQUITTO, reason="Mosquitto is absent")


@pytest.fixture(scope="module")
def part(tmp_path_factory):
    return BELT.teach(tmp_path_factory.mktemp("part") / "bracket.part")


@pytest.fixture(scope="module")
def clip(tmp_path_factory):
    return BELT.record(tmp_path_factory.mktemp("clip") / "belt.mp4", 6)


@pytest.fixture(scope="module")
def long_clip(tmp_path_factory):
    return BELT.record(tmp_path_factory.mktemp("clip") / "belt.mp4", 140)


@pytest.fixture
def count(stemline, part):
    def run(*arguments):
        code, out, err = stemline("count", part, *arguments)
        assert code == 0, err
        return [json.loads(line) for line in out.splitlines()]

    return run


def of(kind, events):
    return [event for event in events if event["event"] == kind]


def lanes(events):
    return [5 * round(event["y_px"] / 5) for event in of("count", events)]


def true_lanes(numbers):
    return [BELT.lane_px(number) for number in numbers]


def total(log):
    rows = read_totals(log)
    return sum(row["count"] for row in rows), any(row["incomplete"] for row in rows)


def test_each_part_is_one_line_between_a_start_and_a_summary(count, clip, tmp_path):
    events = count(clip)
    counts = of("count", events)
    assert [event["event"] for event in events if event["event"] != "status"] == ["start", *["count"] * 6, "summary"]
    assert lanes(events) == true_lanes(range(6))
    assert [event["time_s"] for event in counts] == pytest.approx(
        [BELT.crossing_px(n) / 200 for n in range(6)], abs=0.1
    )
    assert [event["total"] for event in counts] == [1, 2, 3, 4, 5, 6]
    assert len({event["id"] for event in events}) == len(events) and {event["format_version"] for event in events} == {
        1
    }
    assert (events[-1]["totals"], events[-1]["incomplete"], events[-1]["dropped_frames"]) == ({"bracket": 6}, False, 0)
    assert not any(tmp_path.iterdir())


def test_the_end_is_summed_up_for_people(stemline, part, clip):
    assert stemline("count", part, clip, "--log", "a.db")[2].splitlines()[-1] == (
        "Counted 6 bracket; 0 unknown, 0 doubts. `stemline totals a.db` adds up the log."
    )
    assert stemline("count", part, clip, "--log", "a.db", "--quiet")[2] == ""


def test_the_commands_load_no_library_that_they_have_no_use_for(count, part, clip, tmp_path):
    """Each runs after those before it, in one process, and with its kernels compiled."""
    unwanted = {
        "totals a.db": {"numpy"},
        f"locate {part} a.png": {"av", "scipy.fft", "scipy.ndimage"},
        f"count {part} {clip}": {"scipy.fft", "scipy.ndimage", "scipy.optimize"},
        "teach a.png --box 128,48,64,64 --out a.part": {"scipy.ndimage", "scipy.optimize"},
    }
    count(clip, "--log", "a.db")
    cv2.imwrite(str(tmp_path / "a.png"), BELT.image(BELT.crossing_px(1)))
    printed = subprocess.check_output([sys.executable, "-c", PROBE, *unwanted], cwd=tmp_path, text=True)
    for (line, names), modules in zip(unwanted.items(), printed.splitlines(), strict=True):
        assert not names & {*json.loads(modules)}, line


def test_gate_millimetres_date_pictures_and_overlay(count, tmp_path):
    clip = Belt(stranger=3).record(tmp_path / "belt.mp4", 7)
    options = "--gate 200 5 200 155 --mm-per-px 0.5 --started-at 2027-03-01T06:00Z --pictures odd --video seen.mp4"
    events = count(clip, *options.split(), "--direction", "right", "--log", "log.db")
    assert lanes(events) == true_lanes([-1, 0, 1, 2, 4, 5, 6])
    assert all(event["x_mm"] == pytest.approx(event["x_px"] / 2, abs=0.01) for event in of("count", events))
    assert all(abs(event["x_px"] - 200) < 17 for event in of("count", events))
    (unknown,) = of("unknown", events)
    assert (cv2.imread(str(tmp_path / "odd" / unknown["picture"])) > 220).sum() > 1500
    assert logged("log.db") == events
    assert read_totals(tmp_path / "log.db", zone=UTC)[0]["period"] == "2027-03-01T06:00:00+00:00"
    overlay = [frame.left for frame in sl.open_recording("seen.mp4")]
    assert len(overlay) == events[-1]["frames"]
    assert np.median(overlay[-1][:, 200], axis=0) == pytest.approx((66, 228, 240), abs=60)


def test_several_kinds_are_counted_apart(count, tmp_path):
    belt = Belt(stranger=1)
    events = count(belt.teach(tmp_path / "disc.part", "disc"), belt.record(tmp_path / "belt.mp4", 4), "--log", "log.db")
    assert [event["part"] for event in of("count", events)] == ["bracket", "disc", "bracket", "bracket"]
    assert [row["count"] for row in read_totals(tmp_path / "log.db") if row["part"] == "disc" and row["count"]] == [1]


def test_a_finished_recording_is_not_counted_twice_under_any_name(count, stemline, part, clip, tmp_path):
    count(clip, "--log", "log.db")
    again = count(shutil.copy(clip, "copy.mp4"), "--log", "log.db")
    assert [event["event"] for event in again] == ["start", "summary"] and again[-1]["totals"] == {"bracket": 6}
    code, out, err = stemline("count", part, clip, "--log", "log.db", "--direction", "left")
    assert (code, out) == (1, "") and "other settings" in err
    assert total(tmp_path / "log.db") == (6, False)


def test_a_span_is_counted_dated_and_resumed_as_a_recording_of_its_own(count, stemline, part, long_clip, tmp_path):
    arguments = long_clip, "--start", "1s", "--end", 1400, "--log", tmp_path / "log.db"
    with closing(Count(part, *arguments, "--started-at", "2027-03-01T06:00Z")) as run:
        run.until("count")
        assert run.end(signal.SIGKILL)[0] == -signal.SIGKILL
    began = datetime.fromisoformat(run.printed[0]["time"])
    assert began == datetime(2027, 3, 1, 6, 0, 1, tzinfo=UTC) and run.printed[0]["options"]["start"] == "1s"
    summary = count(*arguments)[-1]
    assert (summary["frames"], summary["dropped_frames"], summary["incomplete"]) == (1375, 0, False)
    assert lanes(logged("log.db")) == true_lanes(range(2, 112))
    code, out, err = stemline("count", part, long_clip, "--log", "log.db")
    assert (code, out) == (1, "") and "--start or --end" in err


@pytest.mark.parametrize(("lost", "doubts"), [(5, 0), (12, 1)])
def test_a_long_leap_over_dropped_frames_is_a_doubt(count, clip, monkeypatch, lost, doubts):
    def read(shots, warn):
        for shot in whole(shots, warn):
            if not 30 <= shot.frame < 30 + lost:
                dropped = lost * (shot.frame >= 30)
                yield shot._replace(frame=shot.frame - dropped, dropped=dropped)

    whole = Shots.read
    monkeypatch.setattr(Shots, "read", read)
    summary = count(clip)[-1]
    assert (summary["totals"], summary["dropped_frames"], summary["doubts"]) == ({"bracket": 6}, lost, doubts)


def test_a_folder_that_has_grown_is_counted_on_from_where_it_ended(count, tmp_path):
    images = list(BELT.images(range(0, BELT.crossing_px(3) + 50, 8)))
    write_folder(tmp_path / "frames", images[:25])
    first = count("frames", "--log", "log.db")
    shutil.copytree(write_folder(tmp_path / "all", images), "frames", dirs_exist_ok=True)
    assert lanes(first) and lanes(first + count("frames", "--log", "log.db")) == true_lanes(range(4))


def test_the_next_recording_does_not_recount_the_part_on_the_gate(count, tmp_path):
    gate_px = BELT.crossing_px(1)
    write_folder(tmp_path / "a", BELT.images([*range(0, gate_px + 16, 8), *[gate_px + 12] * 5]))
    write_folder(tmp_path / "b", BELT.images([*[gate_px - 4] * 5, *range(gate_px - 4, gate_px + 150, 8)]))
    first = count("a", "--log", "log.db", "--started-at", "2027-03-01T06:00")
    second = count("b", "--log", "log.db", "--started-at", "2027-03-01T06:01")
    assert lanes(first + second) == true_lanes(range(3))
    assert of("gap", second)[0]["reason"] == "not running" and total(tmp_path / "log.db") == (3, True)


@pytest.mark.parametrize("fault", ["dark", "frozen"])
def test_time_without_pictures_makes_the_totals_incomplete(count, tmp_path, fault):
    images = list(BELT.images(range(0, 800, 8)))
    images[40:70] = [images[39] * (fault == "frozen")] * 30
    events = count(write_folder(tmp_path / "frames", images), "--log", "log.db")
    (gap,) = of("gap", events)
    assert len(of(fault, events)) == 1 and (gap["reason"], gap["duration_s"]) == (fault, 3.1)
    assert events[-1]["incomplete"]
    assert sum(row["missed_s"] for row in read_totals(tmp_path / "log.db")) == pytest.approx(3.1, abs=0.01)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("{clip} --gate 900,0,900,100 --log log.db", "gate"),
        ("{clip} --gate 1,2,3", "four numbers"),
        ("{clip} --log {clip}", "recording itself"),
        ("{clip} --log {part}", "not a count log"),
        ("{clip} --video seen.avi", ".mp4"),
        ("{clip} --mqtt mqtt://me:s3cr3t@127.0.0.1:{port}", "STEMLINE_MQTT_PASSWORD"),
        ("rtsp://me:s3cr3t@127.0.0.1:{port}/s3cr3t", "gives no picture"),
        ("rtsp://me:s3cr3t@127.0.0.1:{port} {clip}", "not a part"),
        ("{clip} {clip}", "part"),
    ],
)
def test_bad_input_gets_one_message_and_no_event(stemline, count, part, clip, arguments, cause):
    code, out, err = stemline("count", part, *arguments.format(clip=clip, part=part, port=free_port()).split())
    assert (code, out) == (1, "") and cause in err.splitlines()[-1] and "s3cr3t" not in err
    if "log.db" in arguments:
        assert len(of("count", count(clip, "--log", "log.db"))) == 6


def test_ctrl_c_a_closed_pipe_and_a_full_disk_lose_nothing(count, part, long_clip, tmp_path):
    resource, log = pytest.importorskip("resource"), tmp_path / "log.db"
    with closing(Count(part, long_clip, "--log", log)) as run:
        run.until("count")
        assert run.end(signal.SIGINT)[0] == 130 and run.printed[-1]["ended"] == "interrupted"
    assert logged(log) == run.printed and total(log)[1]
    with closing(Count(part, long_clip, "--log", log)) as run:
        run.process.stdout.close()
        assert "Traceback" not in run.process.stderr.read() and run.process.wait() == 0
    with closing(Count(part, long_clip, "--log", log)) as run:
        run.until("start")
        resource.prlimit(run.process.pid, resource.RLIMIT_FSIZE, (20_000, 20_000))
        code, told = run.end()
    assert code == 1 and "disk is full" in told and logged(log)[-1] == run.printed[-1]
    count(long_clip, "--log", log)
    assert lanes(logged(log)) == true_lanes(range(140)) and total(log) == (140, False)


@needs_broker
def test_kills_and_broker_restarts_lose_no_count_and_log_none_twice(part, long_clip, tmp_path):
    outcome = ordeal(tmp_path, part, long_clip, kills=2)
    assert lanes(outcome.logged) == true_lanes(range(140)) and total(tmp_path / "ordeal.db") == (140, False)
    assert all(event in outcome.logged for event in outcome.printed)
    assert list({event["id"]: event for event in outcome.heard}.values()) == outcome.logged


@needs_broker
def test_a_camera_is_counted_through_a_cut_and_a_kill(stemline, part, tmp_path):
    log = tmp_path / "log.db"
    with closing(Camera(BELT)) as camera, closing(Mosquitto(tmp_path)) as broker, closing(Subscriber(broker)) as heard:
        arguments = part, camera.url, "--log", log, "--mqtt", broker.url, "--status-s", 0.3
        with closing(Count(*arguments)) as run:
            run.until("status")
            camera.is_cut = True
            run.until("stalled")
            camera.is_cut = False
            assert run.until("gap")["duration_s"] > 2
            camera.goal_px = BELT.crossing_px(3) + 8
            assert [run.until("count")["total"] for _ in range(4)] == [1, 2, 3, 4]
            run.until("status")  # the belt has come to rest by the next one
            assert run.until("status")["frames_per_s"] > 0
            assert total(log) == (4, True) and "in use" in stemline("count", *arguments)[2]
            run.end(signal.SIGKILL)
        wait_until(lambda: heard.heard("status")[-1]["state"] == "offline")
        camera.goal_px = BELT.crossing_px(3) - 3
        time.sleep(0.5)
        with closing(Count(*arguments)) as run:
            assert run.until("gap")["reason"] == "not running"
            camera.goal_px = BELT.crossing_px(4) + 30
            run.until("count")
            assert run.end(signal.SIGTERM)[0] == 0 and run.printed[-1]["ended"] == "stopped"
        wait_until(lambda: heard.heard("status")[-1]["state"] == "stopped")
    assert lanes(logged(log)) == true_lanes(range(5))
