"""How old a frame is when a slow reader gets it from a real RTSP stream, and what recording costs. Needs MediaMTX."""

import multiprocessing
import os
import socket
import sys
import time
from contextlib import closing, suppress

import cv2
import numpy as np
from common import ROOT, WORK, fresh, table

import stemline as sl
from stemline.io.live import open_live
from stemline.io.recorder import Recorder
from stemline.simulate.settings import WalkSettings
from stemline.simulate.walk import Walk

sys.path.append(str(ROOT / "tests"))
from streams import MEDIAMTX, Sender, Server, number_in, numbered

RATE_HZ, WORK_S, RUN_S, CUT_S = 30, 0.1, 10, 2


def send(urls, pairs, began):
    """In a process of its own, as a camera is."""

    def draw(number):
        left, right = pairs[number % len(pairs)]
        return [numbered(left, number), numbered(right, number), numbered(np.hstack([left, right]), number)]

    began.put(Sender(urls, draw, RATE_HZ, keyframes_apart=RATE_HZ).began_s)
    while True:  # FFmpeg's sender lets TCP hold a frame's tail back for 40 ms, which is no delay of the reader's
        for number in os.listdir("/dev/fd"):  # noqa: PTH208
            with suppress(OSError), socket.fromfd(int(number), socket.AF_INET, socket.SOCK_STREAM) as connection:
                connection.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        time.sleep(0.05)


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
                shot_s = began_s + number_in(next(images)) / RATE_HZ
                if shot_s > since_s:
                    spell.append((time.monotonic() - shot_s) * RATE_HZ)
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


def main():
    if not MEDIAMTX:
        print("MediaMTX is absent, so no stream is timed. `make mediamtx` installs it.")
        return
    walk = Walk(WalkSettings(seed=1, frames=20))
    pairs = [(shot.frame.left, shot.frame.right) for shot in walk]
    processes, rows = multiprocessing.get_context("spawn"), []
    with closing(Server(fresh(WORK / "live"))) as server:
        (left, right, wide), began = map(server.url, ("left", "right", "wide")), processes.Queue()
        sender = processes.Process(target=send, args=([left, right, wide], pairs, began), daemon=True)
        sender.start()
        began_s = began.get()
        readers = {
            "stemline, side by side": (lambda: ours(wide), sleep),
            "the same, beside a loop in pure Python": (lambda: ours(wide), spin),
            "stemline, two streams": (lambda: ours(left, right), sleep),
            "`cv2.VideoCapture`, side by side": (lambda: opencv(wide), sleep),
        }
        rows = [(name, *delays(images(), work, server, began_s)) for name, (images, work) in readers.items()]
        sender.kill()
    table(
        f"Frames from exposure to the reader: H.264 VGA pairs at {RATE_HZ} Hz over RTSP, read at {1 / WORK_S:g} Hz for "
        f"{RUN_S} s before and after a cut (simulated walk, real MediaMTX; target: under 3)",
        ["reader", "first frame", "first after the cut", "median", "99%", "most"],
        rows,
    )
    header = ["CPU ms a pair", "MB a pair", "MB a minute at 10 Hz", "at 30 Hz"]
    table("Recording colour VGA pairs (simulated walk)", header, [recording_cost(pairs)])


if __name__ == "__main__":
    main()
