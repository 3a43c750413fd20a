"""Chooses a bag's cameras from the names of its topics and from their camera_info."""

import re
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from stemline.core.errors import InputError
from stemline.io.recordings.bag_files import Bag
from stemline.io.recordings.ros_images import DEEP_ENCODINGS, IMAGE_KINDS, encoding_of

INFO_KIND = "sensor_msgs/msg/CameraInfo"
# What marks a left camera's topic, and what stands there in its partner's.
SIDES = (
    (r"left", "right"),
    (r"(?<![a-z])l(?![a-z])", "r"),
    (r"(?<![a-z])(cam|camera|image|infra|ir)(_?0?)0(?!\d)", r"\g<1>\g<2>1"),
    (r"(?<![a-z])(infra|infrared|ir|fisheye)(_?)1(?!\d)", r"\g<1>\g<2>2"),
)
INFRARED = re.compile(r"infra|(?<![a-z])ir(?![a-z])")
NO_CAMERA = re.compile(r"disparity|confidence|debug|mask|overlay|annotat|segment")
# These tell apart only the forms of one camera's picture.
FORMS = {"image", "raw", "rect", "rectified", "color", "colour", "rgb", "mono", "gray", "grey", "compressed", "data"}


class Topic(NamedTuple):
    """`first` is its first message, and `info` its first camera_info, if that holds a calibration."""

    name: str
    first: Any
    info: dict[str, Any] | None

    @property
    def words(self) -> list[str]:
        return re.findall(r"[a-z0-9]+", self.name.lower())

    @property
    def is_deep(self) -> bool:
        return encoding_of(self.first) in DEEP_ENCODINGS

    @property
    def is_depth(self) -> bool:
        name = self.name.lower()
        return self.is_deep and "depth" in name and not INFRARED.search(name.partition("_to_")[0])

    @property
    def is_rectified(self) -> bool:
        return any(word in ("rect", "rectified", "undistorted") for word in self.words)

    @property
    def camera(self) -> tuple[str, ...]:
        return tuple(word for word in self.words if word not in FORMS)

    @property
    def merit(self) -> tuple[bool, ...]:
        is_colour = not re.match(r"mono|\d+.c1", encoding_of(self.first))
        return self.info is not None, self.is_rectified, is_colour, hasattr(self.first, "encoding")


def choose_topics(bag: Bag, names: Sequence[str] | None, wants_one: bool = False) -> list[Topic]:
    """One camera, a left and a right one, or a colour one and its depth. With `wants_one`, only the first counts."""
    images = sorted(name for name, kind in bag.kinds.items() if kind in IMAGE_KINDS)
    if not images:
        raise InputError(f"{bag.path} holds no Image or CompressedImage messages. Record the camera's image topics.")
    listing = f"Its image topics are {', '.join(images)}."
    if names:
        return _named(bag, [names] if isinstance(names, str) else names, images, listing)
    topics = [topic for name in images if (topic := _topic(bag, name))]
    pictures = [one for one in topics if not one.is_depth and not NO_CAMERA.search(one.name.lower())]
    pairs = [[left, right] for left in pictures for right in pictures if _are_sides(left.name, right.name)]
    depths = [one for one in topics if one.is_depth]
    with_depth = [[one, depth] for one in pictures for depth in depths if _is_aligned(one, depth)]
    singles = [[one] for one in pictures]
    # An infrared camera shows its projector's dots, so it is the last resort.
    kinds = [_visible(pairs), _visible(with_depth), pairs, with_depth, _visible(singles), singles]
    if wants_one:
        kinds = [_visible(pairs), _visible(with_depth), _visible(singles), pairs, singles]
    choices = next(filter(None, kinds), [])
    if len({choice[0].camera for choice in choices}) != 1:
        raise InputError(
            f"{bag.path} has {'several cameras' if choices else 'no camera that can be read'}. {listing} Choose with "
            "--topic: once for one camera, or twice for the left and the right, or for colour and depth."
        )
    best = max(choices, key=lambda pair: (pair[0].is_rectified == pair[-1].is_rectified, pair[0].merit, pair[-1].merit))
    if len(best) == 1 and depths and not wants_one:
        raise InputError(
            f"{bag.path}: {depths[0].name} is not aligned to {best[0].name}, by their frames and camera_info. Record "
            "aligned depth (a RealSense's align_depth). If it is aligned, name both with --topic; or name only "
            "the picture's, to go without depth."
        )
    return best


def _named(bag: Bag, names: Sequence[str], images: list[str], listing: str) -> list[Topic]:
    known = {name.strip("/"): name for name in images}
    wanted = [part.strip("/") for name in names for part in re.findall(r"[^\s,]+", name)]
    if unknown := [name for name in wanted if name not in known]:
        raise InputError(f"{bag.path} has no images on /{unknown[0]}. {listing} Give one of those as --topic.")
    if not 1 <= len(set(wanted)) == len(wanted) <= 2:
        raise InputError("Give --topic once for one camera, or twice: the left and the right, or colour and depth.")
    topics = [topic for name in wanted if (topic := _topic(bag, known[name]))]
    if len(topics) < len(wanted):
        raise InputError(f"{bag.path} is damaged: none of a topic's images can be read. Copy it again.")
    if topics[0].is_depth:
        raise InputError(f"{topics[0].name} holds depth. Give the picture's --topic first, and the depth's second.")
    return topics


def _visible(choices: list[list[Topic]]) -> list[list[Topic]]:
    return [choice for choice in choices if not INFRARED.search(choice[0].name.lower())]


def _are_sides(left: str, right: str) -> bool:
    return left != right and any(re.sub(mark, other, left.lower()) == right.lower() for mark, other in SIDES)


def _is_aligned(picture: Topic, depth: Topic) -> bool:
    """Whether the depth is seen from the picture's camera."""
    if target := re.search(r"depth_to_([a-z0-9]+)", depth.name.lower()):
        return target[1] in picture.words
    if picture.info and depth.info:
        view, other = (np.reshape(one["k"], (3, 3))[:2] / max(one["width"], 1) for one in (picture.info, depth.info))
        if np.allclose(view, other, rtol=0, atol=0.002):
            return True
        if not re.search("[a-zA-Z]", picture.first.header.frame_id):  # RealSense's own bags call every frame "0"
            return False
    return "registered" in depth.words or picture.first.header.frame_id == depth.first.header.frame_id


def _topic(bag: Bag, name: str) -> Topic | None:
    first = bag.first(name)
    return None if first is None else Topic(name, first, _info(bag, name, first.header.frame_id))


def _info(bag: Bag, name: str, frame_id: str) -> dict[str, Any] | None:
    """The camera_info nearest to the topic by name, or else the only one in its frame."""
    infos = [topic for topic, kind in bag.kinds.items() if kind == INFO_KIND]
    homes = {re.sub(r"(info/)?(camera_)?info$", "", topic): topic for topic in infos}
    if near := [home for home in homes if name.startswith(home) or f"{name}/" == home]:
        found = [bag.first(homes[max(near, key=len)])]
    else:
        found = [info for info in map(bag.first, infos) if info and frame_id and info.header.frame_id == frame_id]
    if len(found) != 1 or found[0] is None:
        return None
    info = {field.lower(): getattr(found[0], field) for field in found[0].__dataclass_fields__}
    if not info["k"].any():
        return None
    plain = {field: info[field].tolist() for field in "dkrp"}
    roi = {field: getattr(info["roi"], field) for field in ("x_offset", "y_offset", "width", "height")}
    sizes = {field: info[field] for field in ("width", "height", "distortion_model")}
    return {**plain, **sizes, "roi": roi, "frame_id": info["header"].frame_id}
