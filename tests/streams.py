"""A real RTSP server on loopback, and cameras that send to it pictures which carry their own number."""

import os
import shutil
import signal
import threading
import time
from contextlib import suppress
from pathlib import Path

import av
import numpy as np
from servers import LocalServer, free_port, wait_until

INSTALLED = Path(__file__).resolve().parents[1] / "build" / "mediamtx" / "bin"
MEDIAMTX = shutil.which("mediamtx", path=os.environ.get("PATH", "") + os.pathsep + str(INSTALLED))
BITS, BIT_PX = 16, 8


class Server(LocalServer):
    """MediaMTX, with nothing but RTSP over TCP. Anyone may send to it; reading needs `login`, if there is one."""

    def __init__(self, folder, login=None):
        port = free_port()
        reader = "user: {!r}, pass: {!r}".format(*login) if login else "user: any"
        lines = [
            *(f"{name}: false" for name in ("rtmp", "hls", "webrtc", "srt")),
            f"rtspAddress: 127.0.0.1:{port}\nrtspTransports: [tcp]\nlogLevel: error\npaths: {{all_others: {{}}}}",
            "authInternalUsers:\n- {user: any, permissions: [{action: publish}]}",
            f"- {{{reader}, permissions: [{{action: read}}]}}",
        ]
        super().__init__([MEDIAMTX], folder / "mediamtx.yml", lines, port)

    def url(self, path="camera", login=""):
        return f"rtsp://{login}127.0.0.1:{self.port}/{path}"

    def freeze(self, is_frozen=True):
        """As a pulled cable: the connections stay open, and nothing comes."""
        self.process.send_signal(signal.SIGSTOP if is_frozen else signal.SIGCONT)

    def close(self):
        self.process.kill()  # it may be frozen
        super().close()


class Sender:
    """Sends `draw(number)`, a picture for each URL, whenever the server is there. Number n is shot at `shot_s(n)`."""

    def __init__(self, urls, draw, rate_hz=25, keyframes_apart=5, codec="h264"):
        self.draw, self.rate_hz, self.sent, self.began_s = draw, rate_hz, 0, time.monotonic()
        self._urls, self._codec, self._keyframes_apart, self._is_open = urls, codec, keyframes_apart, True
        self._thread = threading.Thread(target=self._run, daemon=True)
        self._thread.start()
        wait_until(lambda: self.sent)

    def shot_s(self, number):
        return self.began_s + number / self.rate_hz

    def close(self):
        self._is_open = False
        self._thread.join(5)

    def _run(self):
        while self._is_open:
            videos = [av.open(url, "w", "rtsp", options={"rtsp_transport": "tcp"}) for url in self._urls]
            with suppress(av.FFmpegError, OSError):
                self._send(videos)
            for video in videos:
                with suppress(av.FFmpegError, OSError):
                    video.close()
            time.sleep(0.05)

    def _send(self, videos):
        options = {"preset": "ultrafast", "tune": "zerolatency", "crf": "18", "g": str(self._keyframes_apart)}
        options |= {"x265-params": "log-level=none"} if self._codec == "hevc" else {}
        first = number = self._next()
        for video, image in zip(videos, self.draw(first), strict=True):
            stream = video.add_stream(self._codec, self.rate_hz, options=options)
            stream.height, stream.width = image.shape[:2]
            stream.thread_count = 1
        while self._is_open:
            time.sleep(max(self.shot_s(number) - time.monotonic(), 0))
            for video, image in zip(videos, self.draw(number), strict=True):
                picture = av.VideoFrame.from_ndarray(np.ascontiguousarray(image), format="bgr24")
                picture.pts = number - first
                video.mux(video.streams[0].encode(picture))
            self.sent, number = number, max(number + 1, self._next() - 1)

    def _next(self):
        return int((time.monotonic() - self.began_s) * self.rate_hz) + 1


def numbered(image, number):
    """A copy with the number in black and white squares at its top left."""
    image = image.copy()
    image[:BIT_PX, : BITS * BIT_PX] = (255 * (number >> np.arange(BITS) & 1)).repeat(BIT_PX)[:, None]
    return image


def number_in(image):
    return int((image[BIT_PX // 2, BIT_PX // 2 : BITS * BIT_PX : BIT_PX, 1] > 127) @ (1 << np.arange(BITS)))
