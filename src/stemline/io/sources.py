"""One camera's pictures and their times, from a video or a folder."""

import math
import re
from collections.abc import Callable, Generator
from datetime import datetime
from pathlib import Path

import av
import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import check_image
from stemline.io.files import numbered_lines, require
from stemline.io.images import SUFFIXES, list_images, read_image

Warn = Callable[[str], None]
Pictures = Generator[tuple[float, np.ndarray], None, None]


class ImageFolder:
    def __init__(self, folder: Path, times_file: Path | None, rate_hz: float) -> None:
        self.path, self.files = folder, list_images(folder)
        if not self.files:
            raise InputError(
                f"{folder} holds no images, no left and right folders or videos, and no KITTI sequence. Check the path."
            )
        self.count: int | None = len(self.files)
        self.first = read_image(self.files[0])
        self.is_timed = times_file is not None
        self._times_s = read_times(times_file) if times_file else [i / rate_hz for i in range(len(self.files))]
        if len(self._times_s) != len(self.files):
            raise InputError(
                f"{times_file} has {len(self._times_s)} times, but {folder} has {len(self.files)} images. "
                "Give one time for each image."
            )

    def numbers(self) -> list[str]:
        """The longest number in each file's name."""
        return [max(re.findall(r"\d+", path.stem)[::-1], key=len, default="").lstrip("0") for path in self.files]

    def pictures(self, warn: Warn, start: int = 0) -> Pictures:
        for time_s, path in zip(self._times_s[start:], self.files[start:], strict=True):
            try:
                image = read_image(path)
            except InputError as error:
                warn(f"{error} A black frame stands in for it.")
                image = np.zeros_like(self.first)
            yield time_s, image


class Video:
    def __init__(self, path: Path, rate_hz: float) -> None:
        self.path, self._rate_hz = path, rate_hz
        if require(path).suffix.lower() in SUFFIXES:
            raise InputError(f"{path} is a single image. Give a video or a folder of frames, or use `stemline detect`.")
        with self._open() as container:
            stream = container.streams.video[0]
            self.count: int | None = stream.frames or None
            self.is_timed = stream.start_time is not None
            self._duration_s = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
        first = next(self.pictures(lambda _: None), None)
        if first is None:
            raise InputError(f"{path} holds no frame that can be decoded. Copy or export it again.")
        self.first = first[1]
        check_image(self.first)

    def pictures(self, warn: Warn, start: int = 0) -> Pictures:
        """As much as can be decoded from frame `start` on, with time counted from frame 0."""
        # Once glibc has freed a block this large, it reuses frames' memory and stops mapping each frame anew.
        np.empty(31 * 2**20, np.uint8)
        done, start_s, time_s, packets, damaged = 0, None, 0.0, 0, False
        with self._open() as container:
            stream = container.streams.video[0]
            stream.thread_type = "AUTO"
            try:
                for packet in container.demux(stream):
                    packets += packet.size > 0
                    try:
                        frames = packet.decode()
                    except av.FFmpegError:
                        frames, damaged = [], True
                    for frame in frames:
                        stamp_s = done / self._rate_hz if frame.time is None else frame.time
                        start_s = stamp_s if start_s is None else start_s
                        time_s, done = max(stamp_s - start_s, time_s), done + 1
                        if done > start:
                            yield time_s, upright(frame)
            except av.FFmpegError:
                damaged = True
        short = packets < self.count if self.count else time_s * (1 + 2 / max(done - 1, 1)) < 0.99 * self._duration_s
        if damaged or short:
            warn(f"{self.path} is damaged or cut short: {done} frames, {time_s:.1f} s, could be read.")

    def _open(self) -> av.container.InputContainer:
        try:
            # "file:" keeps a name with a colon from being read as a protocol.
            container = av.open(f"file:{self.path}")
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is not a video that can be read ({error.strerror}). "
                "If the recording was cut off, repair it or copy it again."
            ) from None
        if not container.streams.video or container.format.name == "tty":
            container.close()
            raise InputError(f"{self.path} holds no video. Give a video or a folder of frames.")
        return container


def upright(frame: av.VideoFrame) -> np.ndarray:
    image, turns = frame.to_ndarray(format="bgr24"), round(frame.rotation / 90) % 4
    if turns:  # faster than a copy of np.rot90's view
        return cv2.rotate(image, (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)[turns - 1])
    return np.ascontiguousarray(image)


Source = ImageFolder | Video


def read_times(path: Path) -> list[float]:
    """One a line: seconds, kept as they are, or dates as KITTI writes them, counted from the first."""
    times: list[float] = []
    start = None
    for number, line in numbered_lines(path):
        try:
            if ":" in line:
                moment = datetime.fromisoformat(line).replace(tzinfo=None)
                start = start or moment
                time_s = (moment - start).total_seconds()
            else:
                time_s = float(line)
        except ValueError:
            time_s = math.nan
        if not math.isfinite(time_s):
            raise InputError(f"{path}, line {number}: {line[:40]!r} is not a time. Give one a line, in seconds.")
        if times and time_s < times[-1]:
            raise InputError(f"{path}, line {number}: time runs backward. Put the times in the frames' order.")
        times.append(time_s)
    if len(times) > 1 and np.median(np.diff(times)) > 10:
        raise InputError(f"{path}: the frames are {np.median(np.diff(times)):g} apart. Give the times in seconds.")
    return times
