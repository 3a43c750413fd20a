"""A belt with known parts, as a video and as a camera on loopback, and a count of it that is killed again and again."""

import json
import random
import socket
import sqlite3
import subprocess
import sys
import threading
import time
from contextlib import closing, suppress
from typing import NamedTuple

import av
import cv2
import numpy as np
from brokers import Mosquitto, Subscriber, wait_until

import stemline as sl

RATE_HZ, SIDE_PX = 25, 64
LANES = (-30, 0, 30, -15, 15)


class Belt:
    """Brackets ride rightward. Number n is at the middle after `crossing_px(n)` of travel, in lane n % 5."""

    def __init__(self, size=(320, 160), pitch_px=100, stranger=None):
        self.size, self._pitch_px, self._period_px = size, pitch_px, 20 * pitch_px
        rng = np.random.default_rng(0)
        strip = 70 + cv2.GaussianBlur(rng.normal(0, 40, (size[1], self._period_px)), (0, 0), 2)
        corners = np.array([(-24, -20), (24, -20), (24, -2), (-4, -2), (-4, 20), (-24, 20)])
        for number in range(20):
            centre = np.array([self._period_px - self.crossing_px(number), self.lane_px(number)])
            if number == stranger:
                cv2.circle(strip, centre, 22, 230, -1)
            else:
                cv2.fillPoly(strip, [corners + centre], 200)
                cv2.circle(strip, centre + np.array([12, -11]), 5, 30, -1)
        self._strip = np.tile(strip, 2).clip(10, 245).astype(np.uint8)
        self._noise = rng.integers(0, 5, (7, size[1], size[0]), np.uint8)

    def crossing_px(self, number):
        return self._pitch_px * number + 45 + 7 * (number % 4)

    def lane_px(self, number):
        return self.size[1] // 2 + LANES[number % len(LANES)]

    def image(self, travel_px, frame=0):
        left = (-travel_px - self.size[0] // 2) % self._period_px
        return cv2.cvtColor(self._strip[:, left : left + self.size[0]] + self._noise[frame % 7], cv2.COLOR_GRAY2BGR)

    def images(self, travels_px):
        return (self.image(travel_px, frame) for frame, travel_px in enumerate(travels_px))

    def teach(self, path, name="bracket"):
        box = sl.Box((self.size[0] - SIDE_PX) // 2, self.lane_px(1) - SIDE_PX // 2, SIDE_PX, SIDE_PX)
        sl.save_part(sl.Part.teach([self.image(self.crossing_px(1))], [box], name=name), path)
        return path

    def record(self, path, parts, step_px=8):
        """It ends between two parts."""
        with av.open(str(path), "w") as container:
            stream = container.add_stream("h264", RATE_HZ, options={"crf": "20", "preset": "ultrafast"})
            stream.width, stream.height = self.size
            for image in self.images(range(0, self.crossing_px(parts - 1) + self._pitch_px // 2, step_px)):
                container.mux(stream.encode(av.VideoFrame.from_ndarray(image, format="bgr24")))
            container.mux(stream.encode())
        return path


class Camera:
    """Serves a belt as MPEG-TS. The belt runs to `goal_px`, watched or not, and no one is served while `is_cut`."""

    def __init__(self, belt, goal_px=0):
        self.goal_px, self.travel_px, self.is_cut = goal_px, 0, False
        self._belt, self._frame, self._is_open = belt, 0, True
        self._server = socket.create_server(("127.0.0.1", 0))
        self.url = f"tcp://127.0.0.1:{self._server.getsockname()[1]}"
        for job in (self._move, self._serve):
            threading.Thread(target=job, daemon=True).start()

    def close(self):
        self._is_open = False
        with suppress(OSError):
            self._server.shutdown(socket.SHUT_RDWR)
        self._server.close()

    def _move(self):
        began_s = time.monotonic()
        while self._is_open:
            time.sleep(max(began_s + self._frame / RATE_HZ - time.monotonic(), 0))
            self.travel_px += int(np.clip(self.goal_px - self.travel_px, -8, 8))
            self._frame += 1

    def _serve(self):
        while self._is_open:
            with suppress(OSError, av.FFmpegError), self._server.accept()[0] as connection:
                self._stream(connection)

    def _stream(self, connection):
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "20"}
        with av.open(connection.makefile("wb", 0), "w", "mpegts", options={"flush_packets": "1"}) as container:
            stream = container.add_stream("h264", RATE_HZ, options=options)
            stream.width, stream.height = self._belt.size
            sent = first = self._frame
            while self._is_open and not self.is_cut:
                if self._frame == sent:
                    time.sleep(0.005)
                    continue
                sent = self._frame
                picture = av.VideoFrame.from_ndarray(self._belt.image(self.travel_px, sent), format="bgr24")
                picture.pts = sent - first
                container.mux(stream.encode(picture))


class Count:
    """The command in a process of its own. `printed` grows as it is read."""

    def __init__(self, *arguments, **options):
        command = [sys.executable, "-m", "stemline", "count", *map(str, arguments)]
        self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)
        self.printed = []

    def until(self, kind):
        for line in self.process.stdout:
            self.printed.append(json.loads(line))
            if self.printed[-1]["event"] == kind:
                return self.printed[-1]
        raise AssertionError(f"no {kind} came: {self.process.stderr.read()}")

    def end(self, signal=None):
        """Gives the exit code and stderr."""
        if signal:
            self.process.send_signal(signal)
        with self.process:
            self.printed += [json.loads(line) for line in self.process.stdout if line.endswith("\n")]
            told = self.process.stderr.read()
        return self.process.returncode, told

    def close(self):
        self.process.kill()
        self.process.wait()


def logged(log):
    with closing(sqlite3.connect(log)) as db:
        return [json.loads(text) for (text,) in db.execute("SELECT json FROM events ORDER BY seq")]


class Outcome(NamedTuple):
    logged: list
    printed: list
    heard: list
    statuses: list


def ordeal(folder, part, recording, kills, is_live=False):
    """Each run is killed soon after its first new count. The broker restarts once each, before or after the kill."""
    rng, printed, log = random.Random(0), [], folder / "ordeal.db"
    with closing(Mosquitto(folder)) as broker, closing(Subscriber(broker)) as subscriber:
        for number in range(kills + 1):
            with closing(Count(part, recording, "--log", log, "--mqtt", broker.url)) as run:
                run.until("count")
                if number == kills:
                    code, told = run.end(is_live and 15)
                    assert code == 0, told
                else:
                    if number % 2:
                        broker.close()
                    time.sleep(rng.uniform(0, 1 if is_live else 0.1))
                    assert run.end(9)[0] == -9, "the recording is too short for so many kills"
                    broker.close()
                    broker.start()
                printed += run.printed
        events = logged(log)
        wait_until(lambda: events[-1] in subscriber.heard()[-5:])
        return Outcome(events, printed, subscriber.heard(), subscriber.heard("status"))
