"""A few moments from all through a recording, read at the least cost."""

import re
from bisect import bisect_right
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from functools import partial
from itertools import groupby
from pathlib import Path
from typing import NamedTuple, TypeVar

import av
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import Frame
from stemline.io.background import read_ahead
from stemline.io.images import SIDES, SUFFIXES, list_images, natural_order, pair_sides, read_image
from stemline.io.recordings import FRAMES_AHEAD, UNTIMED_RATE_HZ, VIDEO_SUFFIXES, camera_paths, open_recording
from stemline.io.recordings.halves import SINGLE
from stemline.io.recordings.pairing import unpaired_warning
from stemline.io.sources import READ_ERRORS, Video, Warn, upright

Item = TypeVar("Item")
LEAST_STEP_FRAMES = 3
# Two cameras' pictures would pass for one's and give a wrong lens, so more names are tried than for a recording.
LOOSER_SIDES = (
    (r"l(?=[-_ ]?\d|$)", r"r(?=[-_ ]?\d|$)"),
    *((rf"cam(era)?[-_ ]?{k}(?!\d)", rf"cam(era)?[-_ ]?{k + 1}(?!\d)") for k in (0, 1)),
    *((rf"(?<=\d)[-_]{k}$", rf"(?<=\d)[-_]{k + 1}$") for k in (0, 1)),
)


class Glimpse(NamedTuple):
    """`read` gives each camera's picture. `following` is the first camera's next frame, in a video."""

    name: str
    read: Callable[[], Sequence[np.ndarray]]
    following: np.ndarray | None = None


Glimpses = Callable[
    [int], Iterable[Glimpse]
]  # given about how many are wanted; a list, if they can be read in any order


def open_glimpses(paths: Sequence[Path], topics: Sequence[str] | None, warn: Warn) -> tuple[Glimpses, int]:
    """Of image files, or of a recording and perhaps its right camera; and how many pictures each glimpse has."""
    if all(path.suffix.lower() in SUFFIXES and not path.is_dir() for path in paths):
        return _of_files(_paired_by_side(sorted(paths, key=natural_order), "The files", warn))
    if len(paths) > 2:
        raise InputError(f"{len(paths)} paths were given. Give one recording, a left and a right one, or images.")
    cameras = camera_paths(paths[0]) if len(paths) == 1 else list(paths)
    if len(cameras) == 2 and cameras[0].exists() and cameras[0].resolve() == cameras[1].resolve():
        raise InputError(f"{cameras[0]} is given for both cameras. Give the right camera's own frames.")
    if all(path.suffix.lower() in VIDEO_SUFFIXES and path.is_file() for path in cameras):
        return partial(_of_videos, [SparseVideo(path, UNTIMED_RATE_HZ) for path in cameras], warn), len(cameras)
    files = [list_images(path) if path.is_dir() else [] for path in cameras]
    if len(files) == 1 and files[0]:
        return _of_files(_paired_by_side(files[0], cameras[0], warn))
    if len(files) == 2 and cameras[1].name.lower() != "depth" and (pairs := _paired_by_number(*files)):
        if unused := sum(map(len, files)) - 2 * len(pairs):
            warn(unpaired_warning(f"{cameras[0]} and {cameras[1]}", unused))
        return _of_files(pairs)
    recording = open_recording(paths[0], paths[1] if paths[1:] else None, rig=False, layout=SINGLE, topics=topics)
    for warning in recording.warnings:
        warn(warning)
    if recording.files:
        return _of_files([files[: 1 + recording.is_stereo] for files in recording.files])
    return partial(of_frames, recording, total=recording.frame_count), 1 + recording.is_stereo


def of_frames(frames: Iterable[Frame], count: int, total: int | None = None) -> Iterator[Glimpse]:
    for number, frame in _spread(frames, count, total):
        yield _held(number, [frame.left] if frame.right is None else [frame.left, frame.right])


class SparseVideo(Video):
    def plan(self, count: int) -> list[int] | None:
        """Evenly spread frames, each moved back to a keyframe if one is near. None if frames cannot be foretold."""
        if self._index is None:
            return None
        stamps, keys = self._index.stamps, self._index.keys
        step = max(len(stamps) / count, min(LEAST_STEP_FRAMES, len(stamps) // 40), 1)
        numbers = (step * (np.arange(len(stamps) // step) + 0.5)).astype(int)
        starts = np.searchsorted(stamps, [stamps[0], *keys])
        starts = starts[np.searchsorted(starts, numbers, "right") - 1]
        # Keyframes cost the least, so fewer views will do if they are such, and not the only few of a short video.
        reach = step * (2 if len(keys) >= count / 3 else 1)
        return np.unique(np.where(numbers - starts < reach, starts, numbers)).tolist()

    def pictures_at(self, numbers: Iterable[int], warn: Warn) -> Generator[tuple[int, np.ndarray], None, None]:
        """Decodes only what lies between each and the keyframe before it."""
        if self._index is None:
            wanted = set(numbers)
            yield from ((number, image) for number, (_, image) in enumerate(self.pictures(warn)) if number in wanted)
            return
        stamps, keys = self._index.stamps, self._index.keys
        if not self._index.is_whole:
            warn(f"{self.path} is damaged or cut short: {len(stamps)} frames could be read.")
        by_stamp = {stamps[number]: number for number in numbers if number < len(stamps)}
        container, stream = self._open()
        with container:
            stream.thread_type = "AUTO"
            for frame in _decoded(container.demux(stream), stream.codec_context, keys, list(by_stamp)):
                if frame.pts in by_stamp:
                    yield by_stamp[frame.pts], upright(frame, self._is_mirrored)


def _decoded(
    packets: Iterable[av.Packet], decoder: av.VideoCodecContext, keys: list[int], stamps: list[int]
) -> Iterator[av.VideoFrame]:
    """Among others, the frames with these stamps."""
    by_key = {keys[place - 1]: set(group) for place, group in groupby(stamps, partial(bisect_right, keys)) if place}
    awaited, wanted = set(stamps) - set().union(*by_key.values()), set(stamps)
    with suppress(*READ_ERRORS):
        for packet in packets:
            if packet.pts in by_key:
                awaited |= by_key[packet.pts]
            if awaited and packet.size:
                awaited.discard(packet.pts)
                decoder.skip_frame = "DEFAULT" if packet.pts in wanted else "NONREF"
                with suppress(av.FFmpegError):
                    yield from decoder.decode(packet)
                    if not awaited:
                        yield from decoder.decode(None)
                        decoder.flush_buffers()


def _of_videos(videos: Sequence[SparseVideo], warn: Warn, count: int) -> Iterator[Glimpse]:
    numbers = videos[0].plan(count)
    if numbers is None:
        pictures = zip(*(video.pictures(warn) for video in videos), strict=False)
        for number, shots in _spread(pictures, count, videos[0].count):
            yield _held(number, [image for _, image in shots])
        return
    firsts = read_ahead(videos[0].pictures_at(sorted({*numbers, *(n + 1 for n in numbers)}), warn), FRAMES_AHEAD)
    seconds = read_ahead(videos[-1].pictures_at(numbers, warn), FRAMES_AHEAD)
    with closing(firsts), closing(seconds):
        here, other = next(firsts, None), next(seconds, None) if videos[1:] else None
        while here:
            (number, image), here = here, next(firsts, None)
            while other and other[0] < number:
                other = next(seconds, None)
            images = [image, other[1]] if other and other[0] == number else [image]
            if number in numbers and len(images) == len(videos):
                yield _held(number, images, here[1] if here and here[0] == number + 1 else None)


def _held(number: int, images: Sequence[np.ndarray], following: np.ndarray | None = None) -> Glimpse:
    return Glimpse(f"frame {number}", lambda: images, following)


def _spread(items: Iterable[Item], count: int, total: int | None) -> Iterator[tuple[int, Item]]:
    """With their numbers. Where the total is unknown, the step doubles after each `count` of them."""
    step, due, taken = -(-(total or 1) // count), 0, 0
    for number, item in enumerate(items):
        if number == due:
            yield number, item
            due, taken = due + step * 2 ** (taken // count), taken + 1


def _of_files(files: Sequence[Sequence[Path]]) -> tuple[Glimpses, int]:
    def read(paths: Sequence[Path]) -> list[np.ndarray]:
        return [read_image(path, grey=True) for path in paths]

    def glimpses(count: int) -> list[Glimpse]:
        return [Glimpse(paths[0].name, partial(read, paths)) for _, paths in _spread(files, count, len(files))]

    return glimpses, len(files[0])


def _paired_by_side(files: Sequence[Path], name: object, warn: Warn) -> Sequence[Sequence[Path]]:
    pairs = pair_sides(files, SIDES + LOOSER_SIDES)
    if pairs and (unused := len(files) - 2 * len(pairs)):
        warn(unpaired_warning(name, unused))
    if not pairs and len({file.parent for file in files}) > 1:
        raise InputError("The images lie in several folders. Give one camera's, or the left and the right folder.")
    return pairs or [[file] for file in files]


def _paired_by_number(lefts: Sequence[Path], rights: Sequence[Path]) -> list[tuple[Path, Path]]:
    """By the numbers that change from name to name. None at all, unless most find a partner so."""
    sides = []
    for files in (lefts, rights):
        numbers = [[*map(int, re.findall(r"\d+", file.stem))] for file in files]
        fixed = [len(set(column)) == 1 for column in zip(*numbers, strict=False)]
        keys = [tuple(n for k, n in enumerate(row) if k >= len(fixed) or not fixed[k]) for row in numbers]
        if len(set(keys)) < len(keys):
            return []
        sides.append(dict(zip(keys, files, strict=True)))
    pairs = [(file, sides[1][key]) for key, file in sides[0].items() if key in sides[1]]
    return pairs if 2 * len(pairs) > min(len(lefts), len(rights)) else []
