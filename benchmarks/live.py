"""How old a frame is when a slow reader gets it from a real RTSP stream, and what recording costs. Needs MediaMTX."""

import multiprocessing
import os
import socket
import sys
import time
from contextlib import ExitStack, closing, suppress
from fractions import Fraction
from itertools import count

import av
import cv2
import numpy as np
from common import ROOT, WORK, fresh, table
from counting import teach

import stemline as sl
from stemline.io.live import open_live
from stemline.io.recorder import Recorder
from stemline.simulate import belt_scenes
from stemline.simulate.settings import WalkSettings
from stemline.simulate.shift import ShiftSettings, simulate_shift
from stemline.simulate.walk import Walk

sys.path.append(str(ROOT / "tests"))
from streams import MEDIAMTX, Server, number_in, numbered

RATE_HZ, WORK_S, START_S, RUN_S, CUT_S = 30, 0.11, 8, 10, 2
LOOP_FRAMES = 15 * RATE_HZ  # more than the longest delay
SEEDS, SPEEDS = (7100, 7101, 7102), (300, 400, 500)
STEPS = {
    "all": [1],
    "every first to third": [1, 2, 3],
    "every second to sixth": [2, 3, 4, 5, 6],
    "all, but for a stall of 10 in every 50": [1] * 49 + [11],
    "every sixth to twelfth": range(6, 13),
    "every tenth to twentieth": range(10, 21),
}


def film(path, images):
    """A loop of numbered pictures. It is encoded beforehand, since a camera's encoder takes none of our cores."""
    with av.open(str(path), "w") as video:
        options = {"preset": "veryfast", "tune": "zerolatency", "crf": "23", "g": str(RATE_HZ)}
        stream = video.add_stream("h264", RATE_HZ, options=options)
        stream.height, stream.width = images[0].shape[:2]
        there_and_back = images + images[-2:0:-1]
        for number in range(LOOP_FRAMES):
            image = numbered(there_and_back[number % len(there_and_back)], number)
            video.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
    return path


def send(url, path, began_s):
    """Frame n leaves n frames after `began_s`, whenever the server is there. It runs in a process of its own."""
    source = av.open(str(path))
    packets = [(bytes(packet), packet.is_keyframe) for packet in source.demux()]
    while True:
        with suppress(av.FFmpegError, OSError), av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) as video:
            stream = video.add_stream_from_template(source.streams[0])
            video.start_encoding()
            _send_at_once()
            for sent, number in enumerate(count(int((time.monotonic() - began_s) * RATE_HZ) + 1)):
                data, is_keyframe = packets[number % LOOP_FRAMES]
                packet = av.Packet(data)
                packet.stream, packet.time_base, packet.is_keyframe = stream, Fraction(1, RATE_HZ), is_keyframe
                packet.pts = packet.dts = sent
                time.sleep(max(began_s + number / RATE_HZ - time.monotonic(), 0))
                video.mux(packet)
        time.sleep(0.1)


def _send_at_once():
    """FFmpeg's sender lets TCP hold a frame's tail back for 40 ms, which is no delay of the reader's."""
    for number in os.listdir("/dev/fd"):  # noqa: PTH208
        with suppress(OSError), ExitStack() as stack:
            connection = socket.socket(fileno=int(number))
            stack.callback(connection.detach)
            connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)


def ours(*urls):
    return (frame.left for frame in open_live(*urls, layout="side-by-side"))


def opencv(url):
    """As programs usually do it, with a new capture whenever a read fails."""
    os.environ["OPENCV_FFMPEG_CAPTURE_OPTIONS"] = "rtsp_transport;tcp"
    while True:
        capture = cv2.VideoCapture(url, cv2.CAP_FFMPEG)
        while (read := capture.read())[0]:
            yield read[1]
        time.sleep(0.1)


def sleep():
    time.sleep(WORK_S)


def spin():
    """Holds the interpreter's lock, which the decoding thread needs too."""
    until_s = time.monotonic() + WORK_S
    while time.monotonic() < until_s:
        pass


def delays(images, work, server, began_s):
    """In frames: of each one before the server is killed, and of each one that was shot after it was started again."""
    spells, since_s = [], 0.0
    with closing(images):
        for _ in range(2):
            spell, until_s = [], np.inf
            while time.monotonic() < until_s:
                number, now_s = number_in(next(images)), time.monotonic()
                delay = ((now_s - began_s) * RATE_HZ - number) % LOOP_FRAMES
                if now_s - delay / RATE_HZ > since_s:
                    spell.append(delay)
                    until_s = min(until_s, time.monotonic() + RUN_S)
                    work()
            spells.append(spell)
            server.close()
            time.sleep(CUT_S)
            server.start()
            since_s = time.monotonic()
    time.sleep(1)
    both = np.concatenate(spells)
    figures = spells[0][0], spells[1][0], np.median(both), np.percentile(both, 99), both.max()
    return [f"{figure:.1f}" for figure in figures]


def recording_cost(pairs):
    folder, started_s = fresh(WORK / "live" / "seen"), time.process_time()
    with closing(Recorder(folder, None, print)) as recorder:
        for number, pair in enumerate(pairs):
            recorder.add(sl.Frame(*pair, number / RATE_HZ))
    each_ms = 1000 * (time.process_time() - started_s) / len(pairs)
    each_mb = sum(file.stat().st_size for file in folder.iterdir()) / len(pairs) / 1e6
    return f"{each_ms:.1f}", f"{each_mb:.2f}", f"{each_mb * 600:.0f}", f"{each_mb * 1800:.0f}"


def counts_with_drops():
    """A counter for each way of dropping frames, all on the same shifts."""
    rng, sums = np.random.default_rng(0), np.zeros((len(STEPS), 3), int)
    for seed in SEEDS:
        shift = simulate_shift(ShiftSettings(seed=seed, parts=60, strangers=3, speed=SPEEDS[seed % 3]))
        parts, video = teach(shift), shift.video
        counters, events, due = [sl.Counter(parts) for _ in STEPS], [[] for _ in STEPS], [0] * len(STEPS)
        for index, time_s in enumerate(video.times_s):
            frame = sl.Frame(video.image(index), None, time_s)
            for way, steps in enumerate(STEPS.values()):
                if index in (due[way], len(video) - 1):
                    events[way] += counters[way].update(frame).events
                    due[way] += rng.choice(steps)
        for way, counter in enumerate(counters):
            told = events[way] + counter.finish()
            score, off = shift.score(told), abs(sum(counter.totals.values()) - len(shift.parts))
            sums[way] += len(shift.parts), score.missed, off
    leaps = [f"{max(steps) * max(SPEEDS) / belt_scenes.RATE_HZ / video.size[0]:.2f}" for steps in STEPS.values()]
    return [(name, *row, leap) for name, row, leap in zip(STEPS, sums.tolist(), leaps, strict=True)]


def main():
    header = ["frames taken", "parts", "missed", "totals off by", "longest leap, in views (a doubt over 0.25)"]
    table(f"Counting with dropped frames ({len(SEEDS)} simulated shifts)", header, counts_with_drops())
    if not MEDIAMTX:
        print("MediaMTX is absent, so no stream is timed. `make mediamtx` installs it.")
        return
    walk = Walk(WalkSettings(seed=1, frames=20))
    pairs = [(shot.frame.left, shot.frame.right) for shot in walk]
    folder, (lefts, rights) = fresh(WORK / "live"), map(list, zip(*pairs, strict=True))
    views = {"left": lefts, "right": rights, "wide": [np.hstack(pair) for pair in pairs]}
    films = {name: film(folder / f"{name}.mp4", images) for name, images in views.items()}
    with closing(Server(folder)) as server, ExitStack() as senders:
        (left, right, wide), began_s = map(server.url, views), time.monotonic()
        for name, path in films.items():
            sender = multiprocessing.get_context("spawn").Process(target=send, args=(server.url(name), path, began_s))
            sender.start()
            senders.callback(sender.kill)
        time.sleep(START_S)
        readers = {
            "stemline, side by side": (lambda: ours(wide), sleep),
            "the same, beside a loop in pure Python": (lambda: ours(wide), spin),
            "stemline, two streams": (lambda: ours(left, right), sleep),
            "`cv2.VideoCapture`, side by side": (lambda: opencv(wide), sleep),
        }
        rows = [(name, *delays(images(), work, server, began_s)) for name, (images, work) in readers.items()]
    table(
        f"Frames from sender to reader: H.264 VGA pairs at {RATE_HZ} Hz over RTSP, {WORK_S} s of work each, "
        f"{RUN_S} s before and after a cut (simulated walk, real MediaMTX; target: under 3)",
        ["reader", "first frame", "first after the cut", "median", "99%", "most"],
        rows,
    )
    header = ["CPU ms a pair", "MB a pair", "MB a minute at 10 Hz", "at 30 Hz"]
    table("Recording colour VGA pairs (simulated walk)", header, [recording_cost(pairs)])


if __name__ == "__main__":
    main()
