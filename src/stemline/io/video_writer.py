"""Writes pictures as an H.264 video that keeps their times."""

from collections.abc import Sequence
from fractions import Fraction
from pathlib import Path

import av
import numpy as np

TICK_S = Fraction(1, 1000)


class VideoWriter:
    def __init__(self, path: Path, size: tuple[int, int]) -> None:
        self._container = av.open(f"file:{path}", "w", format="mp4")
        self._stream = self._container.add_stream("h264", options={"preset": "ultrafast", "crf": "23"})
        self._stream.width, self._stream.height = (side - side % 2 for side in size)  # 4:2:0 needs even sides
        self._stream.pix_fmt, self._stream.codec_context.time_base = "yuv420p", TICK_S
        self._start_s: float | None = None
        self._tick = -1

    def write(self, image: np.ndarray, time_s: float) -> None:
        self._start_s = time_s if self._start_s is None else self._start_s
        self._tick = max(round((time_s - self._start_s) / TICK_S), self._tick + 1)
        pixels = np.ascontiguousarray(image[: self._stream.height, : self._stream.width])
        frame = av.VideoFrame.from_ndarray(pixels, format="bgr24")
        frame.pts, frame.time_base = self._tick, TICK_S
        self._container.mux(self._stream.encode(frame))

    def close(self) -> None:
        self._container.mux(self._stream.encode())
        self._container.close()


def join_videos(path: Path, pieces: Sequence[tuple[Path, float]]) -> None:
    """Videos from `VideoWriter`, each with the time of its first frame, as one. Nothing is encoded again."""
    with av.open(f"file:{path}", "w", format="mp4") as joined:
        last = -1
        for piece, start_s in pieces:
            with av.open(f"file:{piece}", format="mp4") as container:
                source = container.streams.video[0]
                stream = joined.streams.video[0] if joined.streams.video else joined.add_stream_from_template(source)
                shift = max(round((start_s - pieces[0][1]) / (source.time_base or TICK_S)), last + 1)
                for packet in container.demux(source):
                    if packet.pts is not None:
                        packet.pts = packet.dts = last = packet.pts + shift  # its frames are stored in order
                        packet.stream = stream
                        joined.mux(packet)
