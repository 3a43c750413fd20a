import io
import json
import runpy
import shutil
import signal
import socketserver
import subprocess
import sys
import threading
import time
from contextlib import ExitStack, closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path
from types import SimpleNamespace
from unittest.mock import MagicMock
from urllib.parse import unquote, urlsplit

import av
import cv2
import numpy as np
import pytest
from helpers import write_video
from hypothesis import given
from hypothesis import strategies as st
from mutations import survives_damage
from servers import free_port, wait_until
from shifts import Belt, Count
from streams import MEDIAMTX, Sender, Server, number_in, numbered

import stemline as sl
from stemline.core.errors import InputError
from stemline.io import cameras, recorder
from stemline.io.addresses import PASSWORD, USERNAME, full_url, hide_logins, is_live, without_login
from stemline.io.live import LiveOptions, LiveRecording, open_live

BELT = Belt()
RIG = sl.Rig.from_pinhole(300, 160, 80, 0.1, BELT.size)
BOX = ("--box", "140,60,40,40")
needs_server = pytest.mark.skipif(not MEDIAMTX, reason="MediaMTX is absent")


def one_view(number):
    return [numbered(BELT.image(number, number), number)]


def two_views(number):
    return [numbered(BELT.image(number - shift_px, number), number) for shift_px in (0, 6)]


@pytest.fixture
def serve(tmp_path_factory):
    with ExitStack() as stack:

        def start(draw=one_view, login=None, **options):
            server = stack.enter_context(closing(Server(tmp_path_factory.mktemp("server"), login)))
            urls = [server.url(name) for name in ("camera", "right")[: len(draw(0))]]
            return server, stack.enter_context(closing(Sender(urls, draw, **options)))

        yield start


@pytest.fixture
def device(monkeypatch):
    """Stands in for a stereo camera's driver, which has its large mode only compressed. Gives what was asked of it."""
    asked, real_open = [], av.open

    def open_device(name, *mode, format=None, container_options=None, **options):
        if format != "v4l2":
            return real_open(name, *mode, format=format, container_options=container_options, **options)
        asked.append((name, container_options))
        is_large = container_options.get("video_size") == "640x160" and "input_format" in container_options
        codec, pixels, size = ("mjpeg", "yuvj422p", (640, 160)) if is_large else ("rawvideo", "yuyv422", (160, 120))
        file = io.BytesIO()
        with real_open(file, "w", "nut") as video:
            stream = video.add_stream(codec, 100, width=size[0], height=size[1], pix_fmt=pixels)
            for number in range(50):
                image = cv2.resize(np.hstack(two_views(number)), size)
                video.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
        step, _ = file.tell() // 50, file.seek(0)
        return real_open(
            SimpleNamespace(read=lambda most: time.sleep(0.01) or file.read(min(most, step))), format="nut"
        )

    monkeypatch.setattr(av, "open", open_device)
    monkeypatch.setattr(sys, "platform", "linux")
    return asked


def follow(*arguments):
    command = [sys.executable, "-m", "stemline", "follow", *map(str, arguments), *BOX]
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True)


def after(live, frames, arrivals):
    """The next frame, once so many more have come."""
    goal = live.cameras[0].arrivals + arrivals
    wait_until(lambda: live.cameras[0].arrivals > goal)
    return next(frames)


@needs_server
@pytest.mark.parametrize("codec", ["h264", "hevc"])
def test_a_slow_reader_gets_the_newest_frame_and_every_drop_is_counted(serve, codec):
    live = sl.open_recording(serve(codec=codec, rate_hz=50)[0].url())
    with closing(live.frames()) as frames:
        taken = [after(live, frames, 8) for _ in range(3)]
    numbers = np.array([number_in(frame.left) for frame in taken])
    assert np.diff(numbers).min() >= 7 and live.is_live and not live.is_stereo
    assert [frame.time_s for frame in taken] == pytest.approx((numbers - numbers[0]) / 50, abs=0.001)
    described = live.describe()["live"]
    assert described["frames"] == 3 and 12 <= described["dropped_frames"] <= np.ptp(numbers) - 2
    assert f"{live.dropped} dropped" in live.warnings[0]


@needs_server
@pytest.mark.parametrize("is_silent", [False, True])
def test_a_stream_that_is_cut_is_taken_up_again(serve, monkeypatch, is_silent):
    monkeypatch.setitem(cameras.NETWORK_OPTIONS, "timeout", "400000")
    (server, sender), told = serve(), []
    live = open_live(server.url(), options=LiveOptions(warn=told.append))
    with closing(live.frames()) as frames:
        before = after(live, frames, 3)
        server.freeze() if is_silent else server.close()
        wait_until(lambda: live.cameras[0].failure)
        server.close()
        cut_at = sender.sent
        server.start()
        wait_until(lambda: live.cameras[0].outages and not live.cameras[0].failure)
        back = after(live, frames, 1)
    assert number_in(back.left) > cut_at and back.time_s > before.time_s
    assert "is lost" in " ".join(told) and "is back" in told[-1]
    assert live.outages()[-1]["camera"] == f"rtsp://127.0.0.1:{server.port}"


@needs_server
def test_a_camera_that_returns_at_another_size_ends_the_run(serve):
    server, sender = serve()
    frames = iter(open_live(server.url()))
    next(frames)
    server.close()
    sender.draw = lambda number: [cv2.resize(*one_view(number), (640, 320))]
    server.start()
    with pytest.raises(InputError, match="640x320 pictures, not 320x160"):
        list(frames)


@needs_server
@pytest.mark.parametrize("layout", ["side-by-side", "top-bottom", "two cameras"])
def test_a_stereo_run_is_recorded_exactly_with_its_times_and_rig(serve, tmp_path, layout):
    join = {"side-by-side": np.hstack, "top-bottom": np.vstack}.get(layout)
    server, _ = serve((lambda number: [join(two_views(number))]) if join else two_views, rate_hz=15)
    right = None if join else server.url("right")
    live = sl.open_recording(server.url(), right, rig=RIG, end=4, record=tmp_path / "seen")
    taken = list(live)
    assert (live.layout, live.size, len(taken)) == (layout, BELT.size, 4)
    assert np.median([number_in(frame.left) - number_in(frame.right) for frame in taken]) == 0
    assert np.abs(taken[0].right.astype(int) - two_views(number_in(taken[0].right))[1]).mean() < 4
    again = sl.open_recording(tmp_path / "seen")
    for frame, repeated in zip(taken, again, strict=True):
        assert frame.time_s == repeated.time_s
        np.testing.assert_array_equal([frame.left, frame.right], [repeated.left, repeated.right])
    assert again.rig.rectification(again.size).pinhole == RIG.rectification(BELT.size).pinhole and not again.warnings
    with pytest.raises(sl.StemlineError, match="never replaced"):
        open_live(server.url(), record=tmp_path / "seen")


@needs_server
def test_following_is_repeated_from_its_recording_even_after_a_kill(serve, stemline, monkeypatch, tmp_path):
    server, _ = serve(login=("me", "s3@cr#3t"))
    code, rows, told = stemline("follow", server.url(login="me:s3@cr#3t@"), *BOX, "--end", "0.5s", "--record", "a")
    assert code == 0 and "dropped" in told and "cr#3t" not in told
    assert stemline("follow", "a", *BOX, "--end", "0.5s")[1] == rows
    assert "401" in stemline("follow", server.url(), *BOX)[2]
    monkeypatch.setenv(USERNAME, "me")
    monkeypatch.setenv(PASSWORD, "s3@cr#3t")
    with follow(server.url().replace("rtsp", "RTSP"), "--record", tmp_path / "b") as process:
        rows = [process.stdout.readline() for _ in range(12)]
        process.kill()
    repeated = stemline("follow", "b", *BOX)[1].splitlines(keepends=True)[:12]
    assert len(repeated) >= 12 - recorder.MOST_WAITING - 1 and repeated == rows[: len(repeated)]


@needs_server
def test_ctrl_c_ends_and_saves_during_an_outage(serve, tmp_path):
    server, _ = serve()
    with follow(server.url(), "--video", tmp_path / "seen.mp4") as process:
        process.stdout.readline()
        server.close()
        next(line for line in process.stderr if "is lost" in line)
        process.send_signal(signal.SIGINT)
        rows, told = 1 + len(process.stdout.readlines()), process.stderr.read()
    assert process.returncode == 0 and "No frame came" not in told
    assert len(list(sl.open_recording(tmp_path / "seen.mp4"))) == rows


@pytest.fixture
def dying_camera(serve, monkeypatch):
    """The URL of one whose server goes once the run has had a frame."""
    (server, _), watch = serve(), LiveRecording.watch

    def watch_and_cut(live):
        with closing(watch(live)) as frames:
            for frame in frames:
                yield frame
                if frame:
                    server.close()

    monkeypatch.setattr(LiveRecording, "watch", watch_and_cut)
    return server.url()


@needs_server
def test_a_run_ends_on_time_and_saves_during_an_outage(dying_camera, stemline):
    code, rows, told = stemline("follow", dying_camera, *BOX, "--end", "0.3s", "--video", "seen.mp4")
    assert (code, "No frame came" in told, len(list(sl.open_recording("seen.mp4")))) == (0, False, rows.count("\n"))


@needs_server
def test_a_run_gives_its_camera_up_once_and_saves(dying_camera, stemline, tmp_path):
    code, _, told = stemline("survey", dying_camera, "--give-up-s", 1, "--out", "a", "--video")
    run = json.loads((tmp_path / "a/run.json").read_text())
    assert (code, told.count("No frame came"), str(run["warnings"]).count("No frame came")) == (0, 1, 1)
    assert len(list(sl.open_recording("a/overlay.mp4"))) == run["frames"]


@needs_server
def test_a_count_that_is_held_up_drops_frames_but_no_parts_and_is_repeated(serve, stemline, tmp_path):
    began = [np.inf]
    server, sender = serve(
        lambda n: [BELT.image(int(np.clip(6 * (n - began[0]), 0, 600)), n)], ("me", "s3cr3t"), rate_hz=50
    )
    part, url = BELT.teach(tmp_path / "bracket.part"), server.url(login="me:s3cr3t@")
    with closing(Count(part, url, "--record", tmp_path / "seen", "--log", tmp_path / "log.db")) as run:
        run.until("start")
        began[0] = sender.sent + 3
        while sender.sent < began[0] + 110:
            for number in (signal.SIGSTOP, signal.SIGCONT):
                run.process.send_signal(number)
                time.sleep(0.1)
        assert run.end(signal.SIGINT)[0] == 0
    summary = run.printed[-1]
    assert summary["totals"] == {"bracket": 6} and summary["dropped_frames"] > 5
    repeated = [json.loads(line) for line in stemline("count", part, "seen")[1].splitlines()]
    live, again = (
        [(e["frame"], e["time_s"], e["x_px"], e["score"]) for e in events if e["event"] == "count"]
        for events in (run.printed, repeated)
    )
    assert live == again and repeated[-1]["frames"] == summary["frames"]
    assert not any(b"s3cr3t" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_a_device_is_asked_for_the_calibrated_size_or_the_given_one(device, stemline):
    with closing(open_live("2", rig=RIG)) as live:
        assert (live.size, live.is_stereo) == (BELT.size, True)
    assert device == [("/dev/video2", {"video_size": "640x160", "input_format": "mjpeg"})]
    code, rows, _ = stemline("follow", 0, *BOX, "--camera-size", "640X160", "--camera-rate-hz", 15, "--end", 3)
    assert (code, len(rows.splitlines()), device[-1][1]["framerate"]) == (0, 3, "15")
    assert "no 800x600 mode: it gives 160x120" in stemline("follow", 0, *BOX, "--camera-size", "800x600")[2]
    assert "--start" in stemline("follow", 0, *BOX, "--start", 5)[2]


def test_the_recording_stops_short_of_a_full_disk_and_the_run_goes_on(device, monkeypatch, tmp_path):
    room_mb = iter([1000] * 4)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: SimpleNamespace(free=next(room_mb, 100) * 2**20))
    live = open_live("0", end=12, record=tmp_path / "seen")
    assert len(list(live)) == 12 and "Only the first 2 frames" in live.warnings[-1]
    assert len(list(sl.open_recording(tmp_path / "seen"))) == 2


def test_a_write_that_fails_leaves_the_frames_before_it(tmp_path):
    resource, told = pytest.importorskip("resource"), []
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    with closing(recorder.Recorder(tmp_path / "seen", None, told.append)) as seen, ExitStack() as stack:
        stack.callback(resource.setrlimit, resource.RLIMIT_FSIZE, limits)
        resource.setrlimit(resource.RLIMIT_FSIZE, (200_000, limits[1]))
        for number in range(30):
            seen.add(sl.Frame(*one_view(number), None, number / 25))
    kept = [frame.left for frame in sl.open_recording(tmp_path / "seen")]
    assert len(told) == 1 and 0 < seen.frames < 30
    np.testing.assert_array_equal(kept, [one_view(number)[0] for number in range(seen.frames)])


def test_http_gives_snapshots_but_a_video_file_is_no_camera(tmp_path):
    cv2.imwrite(str(tmp_path / "now.jpg"), one_view(77)[0])
    write_video(tmp_path / "clip.mp4", one_view(0) * 30, options={"movflags": "faststart"})
    with ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory=tmp_path)) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"http://127.0.0.1:{server.server_port}"
        assert [number_in(frame.left) for frame in open_live(f"{url}/now.jpg", end=2)] == [77, 77]
        with pytest.raises(InputError, match="Download it"):
            open_live(f"{url}/clip.mp4")
        server.shutdown()


def test_a_damaged_stream_gives_pictures_or_one_message(tmp_path):
    clip = write_video(tmp_path / "clip.ts", [one_view(number)[0] for number in range(6)])

    class Handler(socketserver.BaseRequestHandler):
        def handle(self):
            self.request.sendall(clip.read_bytes())

    with socketserver.TCPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        url = f"tcp://127.0.0.1:{server.server_address[1]}"
        assert survives_damage(clip, lambda: open_live(url, layout="single").close(), rounds=40)
        server.shutdown()


@pytest.mark.parametrize(
    "url",
    [
        "rtsp://me:s3cr3t@{host}/live",
        "RTSP://me:s3cr3t@s3cr3t@{host}",
        "rtsp://me:x/s3cr3t#s3cr3t?@{host}/live",
        "http://{host}/video?user=me&password=s3cr3t",
        "rtsp://{host}/user=me_password=s3cr3t_channel=1",
        "rstp://me:s3cr3t@{host}",
        "rtsp:/me:s3cr3t@{host}",
        "rtsp//me:s3cr3t@{host}",
        "me:s3cr3t@{host}/live",
    ],
)
def test_no_message_shows_a_login(stemline, url):
    url = url.format(host=f"127.0.0.1:{free_port()}")
    for words in (["follow", url, *BOX], ["survey", url, "--out", "out"], ["follow", "clip.mp4", url, *BOX]):
        code, out, err = stemline(*words)
        assert code and "s3cr3t" not in out + err


@given(st.text(st.sampled_from("ab1:@/?#& \u00e9"), max_size=12))
def test_any_password_reaches_the_right_host_whole_and_is_hidden(password):
    typed = f"rtsp://me:{password}@10.0.0.7:554/live"
    url = urlsplit(full_url(typed))
    assert (url.hostname, url.port, url.path, unquote(url.password)) == ("10.0.0.7", 554, "/live", password)
    assert is_live(typed) and without_login(typed) == "rtsp://10.0.0.7:554"
    assert "me:" not in hide_logins(f"{typed} {typed!r} {Path(typed)}", ["survey", typed])


def test_a_login_from_the_environment_goes_where_the_camera_wants_it(monkeypatch):
    monkeypatch.setenv(USERNAME, "me")
    monkeypatch.setenv(PASSWORD, "a/b&c")
    assert full_url("rtsp://camera/live") == "rtsp://me:a%2Fb%26c@camera/live"
    assert full_url("http://camera/?u={username}&p={password}") == "http://camera/?u=me&p=a%2Fb%26c"
    assert full_url("rtsp://you:x@camera/live") == "rtsp://you:x@camera/live"


def test_a_folder_called_0_is_no_camera(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    assert is_live("0") and not any(map(is_live, ["00", "walk.mp4", r"C:\me@work\walk"]))
    Path("0").mkdir()
    assert not is_live("0")


def test_newest_frames_skips_what_a_slow_loop_misses_and_passes_errors_on():
    numbers, is_wanted, is_done = iter(range(10)), threading.Event(), threading.Event()

    def grab():
        if (number := next(numbers, None)) == 1:
            is_wanted.wait()
        elif number is None:
            is_done.set()
        return number

    frames, taken = sl.NewestFrames(grab), []
    for number in frames:
        taken.append(number)
        is_wanted.set()
        is_done.wait()
    assert (taken, frames.dropped) == ([0, 9], 8)
    with pytest.raises(ZeroDivisionError):
        list(sl.NewestFrames(lambda: 1 / 0))


def test_the_sdk_example_surveys_a_stand_in_camera(walk, monkeypatch):
    sdk, turn, numbers, update = MagicMock(), threading.Semaphore(), iter(range(0, 18, 3)), sl.Survey.update
    (fx, _, ppx), (_, fy, ppy), _ = walk.rig.left.matrix
    profile = sdk.pipeline().start().get_stream().as_video_stream_profile()
    profile.get_intrinsics.return_value = SimpleNamespace(fx=fx, fy=fy, ppx=ppx, ppy=ppy)

    def process(_):
        turn.acquire()
        seen, shot = walk.shoot(next(numbers)), MagicMock()
        depth_mm = np.where(seen.shot.depth_m < 30, 1000 * seen.shot.depth_m, 0).round().astype(np.uint16)
        shot.get_color_frame().get_data.return_value = seen.frame.left[..., ::-1]
        shot.get_depth_frame().get_data.return_value, shot.get_depth_frame().get_units.return_value = depth_mm, 0.001
        shot.get_timestamp.return_value = 1000 * seen.frame.time_s
        return shot

    def update_until_ctrl_c(survey, frame):
        update(survey, frame)
        if len(survey.trajectory()) == 6:
            raise KeyboardInterrupt
        turn.release()

    sdk.align().process = process
    monkeypatch.setitem(sys.modules, "pyrealsense2", sdk)
    monkeypatch.setattr(sl.Survey, "update", update_until_ctrl_c)
    poses = runpy.run_path(str(Path(__file__).parents[1] / "examples" / "realsense.py"))["survey"].trajectory()
    walked_m = (walk.poses[0].inverse() @ walk.poses[15]).distance_m
    assert (poses[0].inverse() @ poses[-1]).distance_m == pytest.approx(walked_m, rel=0.03)
