"""Keeps the frames of a live run without loss, as a recording that repeats the run."""

import queue
import shutil
import threading
from contextlib import ExitStack
from fractions import Fraction
from pathlib import Path

import av

from stemline.core.errors import OutputError
from stemline.core.frame import Frame, as_bgr, size_of
from stemline.core.rig import Rig
from stemline.io.calibrations import save_rig
from stemline.io.sources import Warn

TICKS_PER_S = 1000
RESERVE_MB = 250  # of the disk, for the run's own results
MOST_WAITING = 4


def check_record(folder: Path) -> None:
    if folder.exists() and not (folder.is_dir() and next(folder.iterdir(), None) is None):
        raise OutputError(f"{folder} exists already, and a recording is never replaced. Give --record a new folder.")
    if _is_nearly_full(next(parent for parent in (folder, *folder.resolve().parents) if parent.exists())):
        raise OutputError(f"The disk of {folder} has under {RESERVE_MB} MB free. Make room, or record elsewhere.")


class Recorder:
    """Encodes on a thread of its own. If the disk fails it stops and says so, and the run goes on.

    NUT needs no index and holds nothing back, so a file is good up to its last frame whenever the process dies.
    """

    def __init__(self, folder: Path, rig: Rig | None, warn: Warn) -> None:
        check_record(folder)
        folder.mkdir(parents=True, exist_ok=True)
        if rig:
            save_rig(rig, folder / "rig.yml")
        self.frames, self._folder, self._warn = 0, folder, warn
        self._waiting: queue.Queue[Frame | None] = queue.Queue(MOST_WAITING)
        self._thread = threading.Thread(target=self._run, name="stemline-record", daemon=True)
        self._thread.start()

    def add(self, frame: Frame) -> None:
        """Waits for a slow disk. The frame is copied, since its user may draw on it."""
        self._waiting.put(Frame(frame.left.copy(), None if frame.right is None else frame.right.copy(), frame.time_s))

    def close(self) -> None:
        self._waiting.put(None)
        self._thread.join()

    def _run(self) -> None:
        frames = iter(self._waiting.get, None)
        try:
            with ExitStack() as stack:
                videos: list[av.container.OutputContainer] = []
                for frame in frames:
                    if _is_nearly_full(self._folder):
                        raise OSError(0, "the disk is nearly full")
                    names = ("video",) if frame.right is None else ("left", "right")
                    videos = videos or [self._open(name, size_of(frame.left), stack) for name in names]
                    self._write(frame, videos)
                    self.frames += 1
        except (OSError, av.FFmpegError) as error:
            self._warn(f"Only the first {self.frames} frames are recorded in {self._folder}: {error.strerror}.")
        finally:
            for _ in frames:
                pass

    def _open(self, name: str, size: tuple[int, int], stack: ExitStack) -> av.container.OutputContainer:
        path = self._folder / f"{name}.nut"
        path.touch(exist_ok=False)
        video = stack.enter_context(av.open(f"file:{path}", "w", format="nut", options={"flush_packets": "1"}))
        stream = video.add_stream("utvideo", options={"pred": "median"})
        assert isinstance(stream, av.VideoStream)
        stream.width, stream.height = size
        stream.pix_fmt, stream.codec_context.time_base = "gbrp", Fraction(1, TICKS_PER_S)
        stream.codec_context.thread_count = 1
        return video

    def _write(self, frame: Frame, videos: list[av.container.OutputContainer]) -> None:
        for video, image in zip(videos, (frame.left, frame.right), strict=False):
            assert image is not None
            picture = av.VideoFrame.from_ndarray(as_bgr(image), format="bgr24")
            picture.pts, picture.time_base = round(frame.time_s * TICKS_PER_S), Fraction(1, TICKS_PER_S)
            video.mux(video.streams.video[0].encode(picture))


def _is_nearly_full(folder: Path) -> bool:
    return shutil.disk_usage(folder).free < RESERVE_MB * 2**20
