"""A camera's pictures as they come, from a device or a network stream."""

import re
import threading
import time
from collections import deque
from collections.abc import Generator, Iterator
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

import av
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import check_image
from stemline.io.sources import upright

SCHEMES = ("rtsp", "rtsps", "http", "https", "tcp", "udp")
UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg makes their times up
OPEN_S, READ_S = 10.0, 5.0
FIRST_RETRY_S, LAST_RETRY_S = 0.1, 2.0
WAIT_S = 0.25
PAUSE_S = 1.0
MOST_BEHIND, MOST_BEHIND_MB = 64, 256


class Shot(NamedTuple):
    """`time_s` follows the camera's own stamps, and `arrived_s` is by `time.monotonic`."""

    frame: int
    time_s: float
    image: np.ndarray
    arrived_s: float


def is_live(name: str) -> bool:
    return "://" in name or Path(name).is_char_device() or name.startswith(("/dev/video", "/dev/v4l/"))


def without_login(name: str) -> str:
    """Only a URL's scheme and host: some cameras take the password in the path."""
    scheme, colon, rest = name.partition("://")
    host = re.fullmatch(r"(?:[^/?#]*@)?([\w.:\[\]-]*)(?:[/?#][^@]*)?", rest)
    return f"{scheme}{colon}{host[1] if host else '...'}"


class Camera:
    """Read on a thread of its own, and opened again whenever it fails.

    Frames wait while the reader is busy. If it stays behind the oldest are dropped, which shows in `Shot.frame`.
    """

    def __init__(self, name: str) -> None:
        self.name, self._url = without_login(name), name
        if "://" in name and name.partition("://")[0] not in SCHEMES:
            raise InputError(f"A camera's URL must start with one of {', '.join(f'{one}://' for one in SCHEMES)}.")

    def shots(self) -> Generator[Shot | None, None, None]:
        """None whenever no picture came for a moment. A camera that gives none at the start is an error."""
        frames = self._frames()
        try:
            stamp_s, image = next(frames)
        except (av.FFmpegError, IndexError, StopIteration) as error:
            raise InputError(
                f"The camera {self.name} gives no picture ({getattr(error, 'strerror', 'it sends no video')}). "
                "Check its address and login, and that no other program holds it."
            ) from None
        check_image(image)
        first = Shot(0, 0.0, image, time.monotonic())
        waiting = deque([first], int(np.clip(MOST_BEHIND_MB * 2**20 // image.nbytes, 2, MOST_BEHIND)))
        news, abandoned = threading.Event(), threading.Event()

        def read(frames: Iterator[tuple[float | None, np.ndarray]], last: Shot, last_stamp_s: float | None) -> None:
            pause_s = FIRST_RETRY_S
            while True:
                with suppress(av.FFmpegError, IndexError):
                    for stamp_s, image in frames:
                        if abandoned.is_set():
                            return
                        now_s = time.monotonic()
                        step_s = _step_s(last_stamp_s, stamp_s, now_s - last.arrived_s)
                        last = Shot(last.frame + 1, last.time_s + step_s, image, now_s)
                        last_stamp_s, pause_s = stamp_s, FIRST_RETRY_S
                        waiting.append(last)
                        news.set()
                if abandoned.wait(pause_s):
                    return
                frames, last_stamp_s, pause_s = self._frames(), None, min(2 * pause_s, LAST_RETRY_S)

        reader = threading.Thread(target=read, args=(frames, first, stamp_s), name="stemline-camera", daemon=True)
        del frames
        reader.start()
        try:
            while True:
                news.clear()
                if waiting:
                    yield waiting.popleft()
                elif not news.wait(WAIT_S):
                    yield None
        finally:
            abandoned.set()
            reader.join(PAUSE_S)

    def _frames(self) -> Iterator[tuple[float | None, np.ndarray]]:
        kind = None if "://" in self._url else "v4l2"
        options = {"rtsp_transport": "tcp", "tls_verify": "1", "analyzeduration": "300000", "fpsprobesize": "0"}
        with av.open(
            self._url, format=kind, container_options=options, timeout=(OPEN_S, READ_S), metadata_errors="ignore"
        ) as container:
            is_timed = container.format.name not in UNTIMED_FORMATS
            for packet in container.demux(container.streams.video[0]):
                with suppress(av.InvalidDataError):  # a stream that is joined midway starts with half a picture
                    for frame in packet.decode():
                        yield frame.time if is_timed else None, upright(frame)


def _step_s(last_stamp_s: float | None, stamp_s: float | None, waited_s: float) -> float:
    """By the camera's stamps, which no network shakes, unless they are absent or the clock belies them."""
    if last_stamp_s is None or stamp_s is None:
        return waited_s
    step_s = stamp_s - last_stamp_s
    return step_s if step_s > 0 and abs(step_s - waited_s) < PAUSE_S else waited_s
