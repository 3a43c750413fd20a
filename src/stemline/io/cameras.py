"""One camera's pictures as they come, from a device or a network stream, through whatever outages."""

import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Generator, Sequence
from contextlib import ExitStack, closing, suppress
from functools import partial
from statistics import median
from typing import NamedTuple

import av
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import size_text
from stemline.io.addresses import PASSWORD, USERNAME, full_url, is_url, without_login
from stemline.io.sources import READ_ERRORS, Warn, upright

UNTIMED_FORMATS = ("mpjpeg", "mjpeg", "jpeg_pipe", "h264", "hevc")  # FFmpeg makes their times up
STILL_CODECS = ("mjpeg", "rawvideo")  # each picture stands alone, so one that is dropped is never decoded
ENDED, NO_VIDEO = "the stream ended", "it sends no video that can be decoded"
SILENCE_S = 5.0
FIRST_RETRY_S, LAST_RETRY_S = 0.1, 2.0
PAUSE_S = 1.0
CATCH_UP_S = 0.5
LEAST_WAIT_S = 0.002
CLOCK_DRIFT = 1.01
# FFmpeg's own timeouts, since PyAV's take the interpreter's lock at every read from the socket.
NETWORK_OPTIONS = {
    **dict.fromkeys(("timeout", "rw_timeout"), str(round(SILENCE_S * 1e6))),
    "rtsp_transport": "tcp",
    "allowed_media_types": "video",
    "tls_verify": "1",
    "analyzeduration": "300000",
    "fpsprobesize": "0",
}

Decode = Callable[[], np.ndarray | None]  # None where the picture is damaged
Arrival = tuple[float | None, Decode]  # with its stamp


class Picture(NamedTuple):
    """`number` counts all that came. `time_s` follows the camera's own stamps.

    `arrived_s` is by `time.monotonic`, and so is `due_s`: when it would have come, had nothing held it up.
    """

    number: int
    time_s: float
    arrived_s: float
    due_s: float
    image: Decode


class Outage(NamedTuple):
    since_s: float  # by `time.monotonic`
    duration_s: float


class Camera:
    """A device is asked for each of `sizes` in turn. `failure` says why there is no picture, while there is none."""

    def __init__(self, name: str, sizes: Sequence[tuple[int, int]], rate_hz: float | None, warn: Warn) -> None:
        self.name, self.is_device = without_login(name), not is_url(name)
        self.interval_s, self.failure = 0.0, ""
        self.outages: list[Outage] = []
        self._kind: str | None
        self._kind, self._address = _device(name) if self.is_device else (None, full_url(name))
        self._sizes, self._rate_hz, self._warn = sizes, rate_hz, warn
        self.arrivals, self._is_too_slow = 0, False
        self._steps_s: deque[float] = deque(maxlen=9)

    def pictures(self, closed: threading.Event) -> Generator[Picture, None, None]:
        """For ever. Only a camera that gives no picture at the start is an error."""
        last: Picture | None = None
        pause_s = FIRST_RETRY_S
        while not closed.is_set():
            last_stamp_s: float | None = None
            failure, is_new = ENDED, True
            try:
                with closing(self._connection(closed)) as arrivals:
                    for stamp_s, image in arrivals:
                        step_s = None if stamp_s is None or last_stamp_s is None else stamp_s - last_stamp_s
                        picture = _timed(last, self.arrivals, step_s, image)
                        if last:
                            self._note_step(last, picture, is_new)
                        last, last_stamp_s, pause_s, is_new = picture, stamp_s, FIRST_RETRY_S, False
                        yield picture
            except READ_ERRORS as error:
                failure = getattr(error, "strerror", NO_VIDEO)  # the error itself quotes the URL
            if last is None:
                raise self.no_picture(failure)
            if (is_new or failure != ENDED) and not closed.is_set():  # some cameras end after every picture
                if not self.failure:
                    self._warn(f"The camera {self.name} is lost ({failure}). Trying again.")
                self.failure = failure
            closed.wait(pause_s)
            pause_s = min(2 * pause_s, LAST_RETRY_S)

    def no_picture(self, failure: str) -> InputError:
        mend = (
            "Check that it is plugged in, that you may use it, and that no other program holds it."
            if self.is_device
            else f"Check its address and login. An odd password is safest in {PASSWORD}, with {USERNAME}."
        )
        return InputError(f"The camera {self.name} gives no picture ({failure}). {mend}")

    def _note_step(self, last: Picture, picture: Picture, is_new: bool) -> None:
        gap_s = picture.arrived_s - last.arrived_s
        if self.failure or (self._steps_s and gap_s > max(0 if is_new else PAUSE_S, 4 * self.interval_s)):
            self.outages.append(Outage(last.arrived_s, gap_s))
            self._warn(f"The camera {self.name} is back after {gap_s:.1f} s.")
        self._steps_s.append((picture.time_s - last.time_s) / (picture.number - last.number))
        self.interval_s, self.failure = median(self._steps_s), ""

    def _connection(self, closed: threading.Event) -> Generator[Arrival, None, None]:
        """Without the pictures that piled up while FFmpeg probed, or while the network stood still."""
        with self._open() as container, ExitStack() as stack:
            stream = [one for one in container.streams.video if one.codec_context][0]  # noqa: RUF015
            packets = stack.enter_context(closing(container.demux(stream)))  # type: ignore[type-var]
            decoder, is_timed = stream.codec_context, container.format.name not in UNTIMED_FORMATS
            tick_s, is_still = float(stream.time_base or 0), decoder.name in STILL_CODECS
            backlog, has_keyframe, held = _Backlog(), False, None
            for packet in map(_copied, packets) if self.is_device else packets:
                if closed.is_set():
                    return
                stamp_s = packet.dts * tick_s if is_timed and packet.dts is not None else None
                backlog.note(stamp_s)
                has_keyframe = packet.is_keyframe or (has_keyframe and not backlog.is_swamped)
                arrivals: list[Arrival] = []
                if is_still:
                    arrivals = [(stamp_s, partial(_still, decoder, packet))] if packet.size else []
                elif has_keyframe:
                    frames = _decoded(decoder, packet)
                    arrivals = [(frame.time if is_timed else None, partial(upright, frame)) for frame in frames]
                elif backlog.is_swamped and not self._is_too_slow:
                    self._is_too_slow = True
                    self._warn(f"The camera {self.name} sends more than can be decoded here. Lower its size or rate.")
                self.arrivals += not (is_still or has_keyframe)
                for held in arrivals:
                    self.arrivals += 1
                    if not backlog.is_stale:
                        yield held
                backlog.rest()
            if held and backlog.is_stale:  # as from a camera that answers with one picture
                yield held

    def _open(self) -> av.container.InputContainer:
        container = self._open_device() if self.is_device else self._open_with(NETWORK_OPTIONS)
        if self._address.startswith("http") and (container.duration or 0) > av.time_base:
            container.close()
            raise InputError(f"{self.name} gives a video file, not a stream. Download it, and give its path.")
        return container

    def _open_device(self) -> av.container.InputContainer:
        """A driver that lacks a mode quietly gives another. Over USB, large and fast ones are often only compressed."""
        rate = {"framerate": f"{self._rate_hz:g}"} if self._rate_hz else {}
        for size in self._sizes:
            for coding in ({"input_format": "mjpeg"}, {}):
                with suppress(av.FFmpegError):
                    container = self._open_with({"video_size": size_text(size), **coding, **rate})
                    if [(one.width, one.height) for one in container.streams.video] == [size]:
                        return container
                    container.close()
        return self._open_with(rate)

    def _open_with(self, options: dict[str, str]) -> av.container.InputContainer:
        if self._kind == "avfoundation":  # its own default, 29.97, is one that few cameras have
            options = {"framerate": "30", **options}
        return av.open(self._address, "r", format=self._kind, container_options=options, metadata_errors="ignore")


class _Backlog:
    """Tells by how long each read had to wait whether packets have piled up.

    They are stale until a read has waited. A decoder is swamped once it has fallen a second behind.
    """

    def __init__(self) -> None:
        self.is_stale, self.is_swamped = True, False
        self._rested_s = self._noted_s = self._stale_since_s = time.monotonic()
        self._behind_s = 0.0
        self._stamp_s: float | None = None

    def note(self, stamp_s: float | None) -> None:
        now_s = time.monotonic()
        step_s = 0.0 if stamp_s is None or self._stamp_s is None else stamp_s - self._stamp_s
        read_s = now_s - self._rested_s
        if step_s > 0 and read_s > max(PAUSE_S, 2 * step_s):
            self.is_stale, self._stale_since_s = True, now_s
        elif read_s > max(LEAST_WAIT_S, min(step_s, 0.1) / 4):
            self.is_stale, self.is_swamped, self._behind_s = False, False, 0.0
        else:
            self._behind_s = max(self._behind_s + now_s - self._noted_s - step_s, 0)
            self.is_stale &= now_s - self._stale_since_s < CATCH_UP_S
            self.is_swamped |= self._behind_s > PAUSE_S
        self._stamp_s, self._noted_s = stamp_s, now_s

    def rest(self) -> None:
        self._rested_s = time.monotonic()


def _device(name: str) -> tuple[str, str]:
    """FFmpeg's format for this system's cameras, and its name for this one."""
    if sys.platform == "darwin":
        return "avfoundation", f"{name.removeprefix('video=')}:none"
    if sys.platform == "win32":
        if not name.startswith("video="):
            raise InputError('On Windows a camera goes by its name in Device Manager. Give it as "video=NAME".')
        return "dshow", name
    return "v4l2", f"/dev/video{name}" if name.isdigit() else name


def _copied(packet: av.Packet) -> av.Packet:
    """A device's packet is the driver's own memory, which must be given back before the device is closed."""
    copy = av.Packet(packet.size)
    if packet.size:
        copy.update(bytes(packet))
    copy.pts, copy.dts, copy.time_base, copy.is_keyframe = packet.pts, packet.dts, packet.time_base, packet.is_keyframe
    return copy


def _decoded(decoder: av.VideoCodecContext, packet: av.Packet) -> list[av.VideoFrame]:
    try:
        return decoder.decode(packet)
    except av.InvalidDataError:  # a packet was damaged on its way
        return []


def _still(decoder: av.VideoCodecContext, packet: av.Packet) -> np.ndarray | None:
    try:
        return next(map(upright, decoder.decode(packet)), None)
    except av.FFmpegError:
        return None


def _timed(last: Picture | None, number: int, step_s: float | None, image: Decode) -> Picture:
    """By the camera's stamps, which no network shakes, unless they are absent or the clock belies them."""
    now_s = time.monotonic()
    if last is None:
        return Picture(number, 0.0, now_s, now_s, image)
    waited_s = now_s - last.arrived_s
    if step_s is None or step_s <= 0 or abs(step_s - waited_s) >= PAUSE_S:
        return Picture(number, last.time_s + waited_s, now_s, now_s, image)
    return Picture(number, last.time_s + step_s, now_s, min(now_s, last.due_s + CLOCK_DRIFT * step_s), image)
