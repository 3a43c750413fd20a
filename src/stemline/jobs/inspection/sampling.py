"""A few short bursts of frames, from all over a recording."""

import math
from collections.abc import Iterable, Sequence
from contextlib import closing
from dataclasses import replace
from itertools import islice

import numpy as np

from stemline.core.frame import Frame, as_grey
from stemline.io.recordings import Recording
from stemline.stereo.health import FEWEST_BURSTS, Burst

MOST_BURSTS = 8
REACH_FRAMES = 4  # to each side of a burst's middle
MOST_PIXELS = 3e8  # that are kept, of all frames together
LIVE_FRAMES = 40

Sample = tuple[Frame, Burst]  # the frame is the middle one


def sample_file(recording: Recording, count: int) -> list[Sample]:
    samples = []
    for middle in _middles(count, recording.size):
        first = max(middle - REACH_FRAMES, 0)
        with closing(recording.frames(skip=first)) as frames:
            # The last burst asks for one more, so that the reader comes to the end and says if it is cut short.
            wanted = middle + REACH_FRAMES + 1 - first + (middle + REACH_FRAMES + 1 >= count)
            samples += _sample(islice(frames, wanted), middle - first)
    return samples


def sample_frames(frames: Sequence[Frame], size: tuple[int, int]) -> list[Sample]:
    return [sample for middle in _middles(len(frames), size) for sample in _sample(frames, middle)]


def in_grey(frame: Frame) -> Frame:
    return replace(frame, left=as_grey(frame.left), right=None if frame.right is None else as_grey(frame.right))


def _middles(count: int, size: tuple[int, int]) -> list[int]:
    affordable = int(MOST_PIXELS / (2 * (2 * REACH_FRAMES + 1) * math.prod(size)))
    margin = min(max((count - MOST_BURSTS) // 2, 0), REACH_FRAMES)
    places = np.linspace(margin, count - 1 - margin, min(max(affordable, FEWEST_BURSTS), MOST_BURSTS, count))
    return sorted({round(place) for place in places})


def _sample(frames: Iterable[Frame], middle: int) -> list[Sample]:
    """None where the frames end too soon."""
    near = {step: in_grey(frame) for step, frame in enumerate(frames, -middle) if abs(step) <= REACH_FRAMES}
    lefts, times_s = ({step: getattr(frame, name) for step, frame in near.items()} for name in ("left", "time_s"))
    rights = {step: frame.right for step, frame in near.items() if frame.right is not None}
    return [(near[0], Burst(lefts, rights, times_s))] if 0 in near else []
