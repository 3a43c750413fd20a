"""One camera's pictures and their times, from a video or a folder."""

import os
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import closing, suppress
from functools import cached_property, partial
from itertools import chain, dropwhile, islice
from pathlib import Path
from typing import NamedTuple, Protocol

import av
import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import MAX_SIDE_PX, check_image
from stemline.io.files import require
from stemline.io.images import SUFFIXES, check_stated_size, read_image

Warn = Callable[[str], None]
Pictures = Generator[tuple[float, np.ndarray], None, None]

DECODING_THREADS = min(int(os.environ.get("NUMBA_NUM_THREADS") or 0), 16)  # 0 leaves it to FFmpeg
# Those that hold their own pictures. A playlist would make FFmpeg open other files, or URLs.
CONTAINERS = (
    "mov,matroska,avi,mpegts,mpeg,nut,flv,asf,ogg,mxf,dv,rm,wtv,gif,apng,ivf,yuv4mpegpipe,"
    "h264,hevc,obu,av1,m4v,mpegvideo,mjpeg,mpjpeg,jpeg_pipe"
)
LIMITS = {"format_whitelist": CONTAINERS, "protocol_whitelist": "file", "max_pixels": str(MAX_SIDE_PX**2)}
READ_ERRORS = (av.FFmpegError, IndexError)  # PyAV raises the latter where damage looks like a new stream
LEAST_SEEK_FRAMES = 30  # fewer are decoded sooner than the video is indexed


class Source(Protocol):
    """`count` is None where it is not stated. `is_timed` is False where the times come from an assumed rate."""

    path: Path
    count: int | None
    is_timed: bool

    @property
    def first(self) -> np.ndarray: ...

    def pictures(self, warn: Warn, start: int = 0) -> Pictures: ...

    def times_s(self) -> Iterator[float]:
        """Those of `pictures`, at far less cost."""


class ImageFolder:
    def __init__(self, folder: Path, files: Sequence[Path], times_s: Sequence[float], is_timed: bool) -> None:
        self.path, self.files, self.is_timed, self._times_s = folder, files, is_timed, times_s
        self.count: int | None = len(files)

    @cached_property
    def first(self) -> np.ndarray:
        return read_image(self.files[0])

    def only(self, indices: Sequence[int]) -> "ImageFolder":
        files, times_s = [self.files[i] for i in indices], [self._times_s[i] for i in indices]
        return ImageFolder(self.path, files, times_s, self.is_timed)

    def times_s(self) -> Iterator[float]:
        return iter(self._times_s)

    def pictures(self, warn: Warn, start: int = 0) -> Pictures:
        for time_s, path in zip(self._times_s[start:], self.files[start:], strict=True):
            yield time_s, picture_or_black(partial(read_image, path), self, warn)


class _Index(NamedTuple):
    """The stamp and the time of each frame, and the stamps of keyframes. `start_s` is frame 0's by the stamps."""

    stamps: list[int]
    times_s: list[float]
    keys: list[int]
    start_s: float
    is_whole: bool


class Video:
    def __init__(self, path: Path, rate_hz: float) -> None:
        self.path, self._rate_hz = path, rate_hz
        if require(path).suffix.lower() in SUFFIXES:
            raise InputError(f"{path} is a single image. Give a video or a folder of frames, or use `stemline detect`.")
        container, stream = self._open()
        with container:
            check_stated_size(path, (stream.width, stream.height))
            self.count: int | None = stream.frames or None
            self.is_timed = stream.start_time is not None
            self._duration_s = (container.duration or 0) / av.time_base if len(container.streams) == 1 else 0
            self._packets = stream.frames
            if container.format.name == "avi" and stream.time_base:  # its count includes the frames that were dropped
                self._packets, self._duration_s = 0, float(stream.frames * stream.time_base)
        with closing(self._decode(ignore)) as frames:
            first = next(frames, None)
        if first is None:
            raise InputError(f"{path} holds no frame that can be decoded. Copy or export it again.")
        self._is_mirrored = _is_mirrored(first[1])
        self.first = upright(first[1], self._is_mirrored)
        check_image(self.first)

    def pictures(self, warn: Warn, start: int = 0) -> Pictures:
        """As much as can be decoded from frame `start` on, with time counted from frame 0."""
        # Once glibc has freed a block this large, it reuses frames' memory and stops mapping each frame anew.
        np.empty(31 * 2**20, np.uint8)
        if not start:  # often all that is wanted
            yield 0.0, self.first.copy()
        frames = self._seek(warn, start) if start >= LEAST_SEEK_FRAMES else None
        for time_s, frame in frames or islice(self._decode(warn), start or 1, None):
            yield time_s, upright(frame, self._is_mirrored)

    def times_s(self) -> Iterator[float]:
        if self._index is None:
            return (time_s for time_s, _ in self._decode(ignore))
        return iter(self._index.times_s)

    @cached_property
    def _index(self) -> _Index | None:
        """From the packets alone. None unless they foretell the first frames, one each."""
        container, stream = self._open()
        tick_s, stamps, keys, packets = stream.time_base, [], [], 0
        with container, suppress(*READ_ERRORS):
            for packet in container.demux(stream):
                packets += packet.size > 0
                if packet.size and not packet.is_discard:
                    if packet.pts is None:
                        return None
                    stamps.append(packet.pts)
                    keys += [packet.pts] * packet.is_keyframe
        with closing(self._decode(ignore)) as frames:
            shown = [frame.pts for _, frame in islice(frames, 8)]
        if not tick_s or shown[0] is None or keys != sorted(keys) or len(set(stamps)) < len(stamps):
            return None
        stamps = sorted(stamp for stamp in stamps if stamp >= shown[0])
        if stamps[: len(shown)] != shown:
            return None
        stamps_s = [float(stamp) * tick_s.numerator / tick_s.denominator for stamp in stamps]
        times_s = [stamp_s - stamps_s[0] for stamp_s in stamps_s]
        return _Index(stamps, times_s, keys, stamps_s[0], packets >= self._packets)

    def _seek(self, warn: Warn, start: int) -> Iterator[tuple[float, av.VideoFrame]] | None:
        """None unless every frame from the keyframe before `start` is the one that the index foretold."""
        index = self._index
        if index is None or start >= len(index.stamps):
            return None
        keys = [key for key in index.keys if index.stamps[0] <= key <= index.stamps[start]]
        if len(keys) < 2:
            return None
        frames = self._decode(warn, index, (keys[-2], keys[-1]))
        for stamp in index.stamps[index.stamps.index(keys[-1]) : start + 1]:
            found = next(frames, None)
            if found is None or found[1].pts != stamp:
                frames.close()
                return None
        assert found
        return chain([found], frames)

    def _decode(
        self, warn: Warn, index: _Index | None = None, keys: tuple[int, int] = (0, 0)
    ) -> Generator[tuple[float, av.VideoFrame], None, None]:
        """With an index, from the second of `keys` on. It seeks the first, as some containers seek roughly."""
        done, start_s = (index.stamps.index(keys[1]), index.start_s) if index else (0, None)
        time_s, read, damaged = 0.0, 0, False
        container, stream = self._open()
        with container:
            stream.thread_type, stream.thread_count = "AUTO", DECODING_THREADS
            try:
                if index:
                    container.seek(keys[0], stream=stream)
                for packet in dropwhile(lambda packet: index and packet.pts != keys[1], container.demux(stream)):
                    read += packet.size > 0
                    try:
                        frames = packet.decode()
                    except av.FFmpegError:
                        frames, damaged = [], True
                    for frame in frames:
                        if index and frame.pts is not None and frame.pts < keys[1]:
                            continue
                        stamp_s = done / self._rate_hz if frame.time is None else frame.time
                        start_s = stamp_s if start_s is None else start_s
                        time_s, done = max(stamp_s - start_s, time_s), done + 1
                        yield time_s, frame
            except READ_ERRORS:
                damaged = True
        if self._packets:
            short = not index.is_whole if index else read < self._packets
        else:
            short = time_s * (1 + 2 / max(done - 1, 1)) < 0.99 * self._duration_s
        if damaged or short:
            warn(f"{self.path} is damaged or cut short: {done} frames, {time_s:.1f} s, could be read.")

    def _open(self) -> tuple[av.container.InputContainer, av.VideoStream]:
        try:
            # "file:" keeps a name with a colon from being read as a protocol.
            container = av.open(f"file:{self.path}", options=LIMITS, metadata_errors="ignore")
        except av.FFmpegError as error:
            raise InputError(
                f"{self.path} is not a video that can be read ({error.strerror}). "
                "If the recording was cut off, repair it or copy it again. If it is a playlist, give the video itself."
            ) from None
        for stream in container.streams.video:
            if stream.codec_context and not stream.disposition & av.stream.Disposition.attached_pic:
                return container, stream
        container.close()
        raise InputError(f"{self.path} holds no video that can be decoded. Give a video or a folder of frames.")


def ignore(warning: str) -> None:
    """For a look at frames that will be read again."""


def picture_or_black(read: Callable[[], np.ndarray], source: Source, warn: Warn) -> np.ndarray:
    try:
        return read()
    except InputError as error:
        warn(f"{error} A black frame stands in for it.")
        return np.zeros_like(source.first)


def upright(frame: av.VideoFrame, is_mirrored: bool = False) -> np.ndarray:
    image, turns = frame.to_ndarray(format="bgr24"), round(frame.rotation / 90) % 4
    if turns:  # faster than a copy of np.rot90's view
        image = cv2.rotate(image, (cv2.ROTATE_90_COUNTERCLOCKWISE, cv2.ROTATE_180, cv2.ROTATE_90_CLOCKWISE)[turns - 1])
    return cv2.flip(image, turns % 2) if is_mirrored else np.ascontiguousarray(image)


def _is_mirrored(frame: av.VideoFrame) -> bool:
    matrix = frame.side_data.get("DISPLAYMATRIX")
    return matrix is not None and bool(np.linalg.det(np.frombuffer(bytes(matrix), np.int32).reshape(3, 3)[:2, :2]) < 0)
