"""A ROS bag's cameras, paired by their header stamps."""

from collections import deque
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import Frame, check_pair, size_of
from stemline.io.images import as_picture
from stemline.io.recordings.bag_files import Bag
from stemline.io.recordings.bag_rigs import rig_of
from stemline.io.recordings.depths import as_depth_m, depth_or_unknown, usual_step_m
from stemline.io.recordings.footage import Footage, Frames, one_camera
from stemline.io.recordings.pairing import pair_by_time, unpaired_warning
from stemline.io.recordings.ros_images import unpack
from stemline.io.recordings.topics import Topic, choose_topics
from stemline.io.sources import Pictures, Warn, ignore, picture_or_black

MOST_WAITING_MB = 512  # of one topic's messages, while the other's are sought

Stamped = tuple[float, Any]


class BagCamera:
    """One topic as a Source. `path` is the bag's first file."""

    is_timed = True

    def __init__(self, bag: Bag, topic: Topic) -> None:
        self.path, self._bag, self._topic = bag.parts[0], bag, topic.name
        self.count: int | None = bag.counts[topic.name]
        self.first = self._decode(topic.first, f"The first image on {topic.name} in {bag.path}")

    def pictures(self, warn: Warn, start: int = 0) -> Pictures:
        for _, time_s, message in islice(_stamped(self._bag, [self._topic], warn), start, None):
            yield time_s, self.picture(time_s, message, warn)

    def times_s(self) -> Iterator[float]:
        return (time_s for _, time_s, _ in _stamped(self._bag, [self._topic], ignore))

    def picture(self, time_s: float, message: Any, warn: Warn) -> np.ndarray:
        name = f"The image at {time_s:.3f} s on {self._topic}"
        return picture_or_black(partial(self._decode, message, name), self, warn)

    @staticmethod
    def _decode(message: Any, name: str) -> np.ndarray:
        return as_picture(unpack(message, name), name)


def bag_camera(path: Path, names: Sequence[str] | None) -> BagCamera:
    bag = Bag(path)
    return BagCamera(bag, choose_topics(bag, names, wants_one=True)[0])


def bag_footage(path: Path, names: Sequence[str] | None) -> Footage:
    bag = Bag(path)
    topics = choose_topics(bag, names)
    left = BagCamera(bag, topics[0])
    layout = f"a ROS {1 if bag.is_ros1 else 2} bag ({' and '.join(topic.name for topic in topics)})"
    footage = replace(one_camera(left, layout), paths=[path])
    if len(topics) == 1:
        return footage
    other, size = topics[1], size_of(left.first)
    is_depth = other.is_depth or (other.is_deep and not topics[0].is_deep)
    pairs = partial(_pairs, bag, topics[0].name, other.name, is_depth)
    with closing(pairs(ignore)) as found:
        if next(found, None) is None:
            raise InputError(
                f"{path}: no image on {topics[0].name} was taken together with one on {other.name}, by their header "
                "stamps. Stamp both by one clock, or choose others with --topic."
            )

    def read_depth(message: Any, name: str) -> np.ndarray:
        return as_depth_m(unpack(message, name), step_m, size, name)

    def frames(warn: Warn, start: int) -> Frames:
        for time_s, message, partner in islice(pairs(warn), start, None):
            image = left.picture(time_s, message, warn)
            if is_depth:
                read = partial(read_depth, partner, f"The image at {time_s:.3f} s on {other.name}")
                yield Frame(image, None, time_s, depth_or_unknown(read, size, warn))
            else:
                yield Frame(image, right.picture(time_s, partner, warn), time_s)

    if is_depth:
        first_name = f"The first image on {other.name} in {path}"
        footage.depth_step_m = step_m = usual_step_m(unpack(other.first, first_name))
        read_depth(other.first, first_name)
    else:
        right, footage.is_stereo = BagCamera(bag, other), True
        check_pair(left.first, right.first)
    footage.frames, footage.times_s = frames, lambda: (time_s for time_s, _, _ in pairs(ignore))
    footage.right_later_s = lambda: (_stamp_s(partner) - _stamp_s(one) for _, one, partner in pairs(ignore))
    footage.own_rig = partial(rig_of, bag, topics[:1] if is_depth else topics)
    footage.own_rig_name, footage.is_own_rig_first = "its camera_info", True
    return footage


def _stamped(bag: Bag, topics: Sequence[str], warn: Warn) -> Generator[tuple[str, float, Any], None, None]:
    """By the header's stamp, or by when it was recorded if the driver leaves the stamp at 0."""
    last_s, unstamped, late = dict.fromkeys(topics, -np.inf), set(), 0
    for topic, recorded_s, message in bag.messages(topics, warn):
        time_s = _stamp_s(message)
        if time_s == 0 and (topic in unstamped or _is_unstamped(bag, topic)):
            unstamped.add(topic)
            time_s = recorded_s
        if time_s <= last_s[topic]:
            late += 1
        else:
            last_s[topic] = time_s
            yield topic, time_s, message
    if late:
        warn(f"{bag.path}: {late} of the images went unused, being stamped no later than the one before.")


def _stamp_s(message: Any) -> float:
    return message.header.stamp.sec + message.header.stamp.nanosec / 1e9


def _is_unstamped(bag: Bag, topic: str) -> bool:
    """Rather than started by a simulator's clock at 0."""
    with closing(bag.messages([topic], ignore)) as messages:
        return not any(_stamp_s(message) for _, _, message in islice(messages, 2))


def _pairs(
    bag: Bag, left: str, right: str, may_spare: bool, warn: Warn
) -> Generator[tuple[float, Any, Any], None, None]:
    """If `may_spare`, unused rights are no loss."""
    waiting: dict[str, deque[Stamped]] = {left: deque(), right: deque()}
    unused, last = {left: 0, right: 0}, None

    def stream(wanted: str) -> Iterator[Stamped]:
        while True:
            while waiting[wanted]:
                yield waiting[wanted].popleft()
            if (found := next(messages, None)) is None:
                return
            topic, time_s, message = found
            unused[topic] += 1
            waiting[topic].append((time_s, message))
            if topic != wanted and len(waiting[topic]) * len(message.data) > MOST_WAITING_MB * 2**20:
                waiting[topic].popleft()

    with closing(_stamped(bag, [left, right], warn)) as messages:
        for time_s, message, partner in pair_by_time(stream(left), stream(right)):
            if partner is not None:
                unused[left] -= 1
                unused[right] -= partner is not last
                last = partner
                yield time_s, message, partner
        unused[right] += sum(1 for _ in messages)
    if count := unused[left] + (0 if may_spare else unused[right]):
        warn(unpaired_warning(bag.path, count))
