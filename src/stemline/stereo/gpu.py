"""Runs the CUDA matcher: its memory on the GPU, and the order of its kernels."""

import threading
import warnings
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from cuda.core import Device, Stream
from numba import cuda

from stemline.core.devices import gpu_unusable
from stemline.stereo.sgm import Strip
from stemline.stereo.sgm_cuda import (
    DOWNWARD,
    LEFTWARD,
    RIGHTWARD,
    THREADS,
    WARP,
    check,
    choose,
    describe,
    drop_specks,
    sweeper,
)

_mine, _building = threading.local(), threading.Lock()


def match(left: np.ndarray, right: np.ndarray, count: int, limit: int, strips: Sequence[Strip]) -> np.ndarray:
    """Each thread keeps the memory of its last size, so calls from several threads overlap."""
    job = (left.shape, count, limit)
    if getattr(_mine, "job", None) != job:
        _mine.job = _mine.matcher = None
        try:
            with _building, warnings.catch_warnings():
                warnings.filterwarnings("ignore", ".*Grid size")  # a small image leaves most of a GPU idle
                _mine.matcher, _mine.job = _Matcher(left.shape, count, limit, strips), job
        except Exception as error:  # the errors of the driver, the compiler and the allocator share no other base
            raise gpu_unusable(error) from error
    return _mine.matcher.match(left, right)


class _Matcher:
    """The copies and kernels are recorded once as a graph, since Python is slow to launch them one by one."""

    def __init__(self, shape: tuple[int, ...], count: int, limit: int, strips: Sequence[Strip]) -> None:
        height, width = shape
        self._pair, self._result = cuda.pinned_array((2, *shape), np.uint8), cuda.pinned_array(shape, np.float32)
        device = Device()
        device.set_current()
        self._stream = device.create_stream()  # unlike Numba's, it is not disturbed by work on the default stream
        stream = cuda.external_stream(int(self._stream.handle))

        pair = cuda.device_array((2, *shape), np.uint8)
        features = cuda.device_array((2 * height + 1) * (count + width), np.int32)  # paths look one step past their end
        shares = cuda.device_array((3, height, width, count // 8), np.uint64)
        lane_shares = shares.reshape(shares.size).view(f"u{count // WARP}")
        seen_from_right, winners = (cuda.device_array(shape, np.int32) for _ in range(2))
        found, medians = (cuda.device_array(shape, np.float32) for _ in range(2))
        lines = cuda.to_device(_lines(height, width, strips), stream)
        bounds = cuda.to_device(np.array([(s.start, s.stop) for s in strips for _ in range(s.start, s.stop)]), stream)
        pixels = (-(-width // THREADS), height), THREADS, stream
        feature_pixels = (-(-(count + width) // THREADS), height, 2), THREADS, stream

        def enqueue() -> None:
            pair.copy_to_device(self._pair, stream)
            describe[feature_pixels](pair, count, features, seen_from_right)
            sweeper(count)[len(lines), WARP, stream](features, lines, height, width, lane_shares)
            choose[pixels](shares, limit, seen_from_right, winners, found)
            check[pixels](seen_from_right, winners, found, bounds, medians)
            drop_specks[pixels](medians, bounds, found)
            found.copy_to_host(self._result, stream)

        self._enqueue = enqueue  # keeps the arrays alive, of which the graph has only the addresses
        self._graph = _record(enqueue, self._stream)

    def match(self, left: np.ndarray, right: np.ndarray) -> np.ndarray:
        self._pair[0], self._pair[1] = left, right
        self._graph.launch(self._stream)
        self._stream.sync()
        return np.array(self._result)


def _record(enqueue: Callable[[], None], stream: Stream) -> Any:
    enqueue()  # compiles, which cannot be done while recording
    stream.sync()
    with cuda.defer_cleanup():
        recorder = stream.create_graph_builder().begin_building("relaxed")
        enqueue()
        return recorder.end_building().complete()


def _lines(height: int, width: int, strips: Sequence[Strip]) -> np.ndarray:
    """Every path, as `sweeper` reads them. The long ones come first."""
    across = [(way, row, x, width, 0) for way, x in ((RIGHTWARD, 0), (LEFTWARD, width - 1)) for row in range(height)]
    down = [(DOWNWARD, warm, x, stop - warm, start - warm) for warm, start, stop in strips for x in range(width)]
    return np.array(across + down, np.int32)
