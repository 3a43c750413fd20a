"""Following one object through a video."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from importlib import import_module
from types import ModuleType

import numpy as np

from stemline.core.boxes import Box, clip_boxes
from stemline.core.cores import share
from stemline.core.errors import InputError
from stemline.core.frame import check_image, size_of, size_text
from stemline.filters.default import DefaultFollower
from stemline.filters.method import MIN_SIDE_PX, Followed, Method

DISTANCES = ("dijkstra", "euclidean")
MAX_ASPECT = 8


def _papers(module: str) -> ModuleType:
    """Loaded when wanted, as SciPy takes as long to load as 400 frames take to follow."""
    return import_module(f"stemline.filters.{module}")


# From the first image, the box and the distance.
METHODS: dict[str, Callable[[np.ndarray, Box, str], Method]] = {
    "default": DefaultFollower,
    "mosse": lambda image, box, _: _papers("mosse").MosseFollower(image, box),
    "kcf": lambda image, box, _: _papers("kernelised").KcfFollower(image, box),
    "dbcf": lambda image, box, distance: _papers("kernelised").DbcfFollower(image, box, distance),
}


class Follower:
    """Follows what `box` holds in `image` through the images given to `update`."""

    def __init__(
        self, image: np.ndarray, box: Sequence[float], method: str = "default", distance: str = "dijkstra"
    ) -> None:
        for name, value, choices in (("method", method, METHODS), ("distance", distance, DISTANCES)):
            if value not in choices:
                raise InputError(f"There is no {name} {value!r}. Choose one of {', '.join(choices)}.")
        check_image(image, allow_16_bits=True)
        self._size, self._dtype = size_of(image), image.dtype
        given = _checked_box(box, self._size)
        watched = _watched_part(given, self._size)
        # The given box, in sides of the watched one.
        self._offset = (given.x - watched.x) / watched.width, (given.y - watched.y) / watched.height
        self._stretch = given.width / watched.width, given.height / watched.height
        warm_up(method)
        self._method = METHODS[method](image, watched, distance)

    def update(self, image: np.ndarray) -> Followed:
        check_image(image, allow_16_bits=True)
        if size_of(image) != self._size or image.dtype != self._dtype:
            raise InputError(
                f"This frame is {size_text(size_of(image))} {image.dtype}, but the first was "
                f"{size_text(self._size)} {self._dtype}. Give frames of one size and depth, or start a new Follower."
            )
        (x, y, width, height), confidence, state = self._method.update(image)
        x, y = x + self._offset[0] * width, y + self._offset[1] * height
        return Followed(Box(x, y, width * self._stretch[0], height * self._stretch[1]), confidence, state)

    @staticmethod
    def update_all(followers: Sequence["Follower"], image: np.ndarray) -> list[Followed]:
        """`update` each of them, on all cores."""
        if len(set(followers)) < len(followers):
            raise InputError("One Follower is in the list twice. Give each once.")
        results: dict[Follower, Followed] = {}
        share(lambda follower: results.update({follower: follower.update(image)}), followers)
        return [results[follower] for follower in followers]


@cache
def warm_up(method: str) -> None:
    """Compile or load every kernel of a method, on a made-up picture, so that none holds up a camera's frames later."""
    rows, columns = np.indices((96, 96))
    image = (rows // 6 * 89 * (columns // 6) % 251).astype(np.uint8)
    METHODS[method](image, Box(24.0, 24.0, 48.0, 48.0), DISTANCES[0]).rehearse(image)


def _checked_box(box: Sequence[float], size: tuple[int, int]) -> Box:
    try:
        x, y, width, height = map(float, [box] if isinstance(box, str) else box)
    except (TypeError, ValueError):
        raise InputError(f"A box is four numbers, x, y, width and height, not {box!r}.") from None
    name = f"The box {x:g},{y:g},{width:g},{height:g}"
    if not math.isfinite(x + y + width + height):
        raise InputError(f"{name} is not finite. Give x, y, width and height in pixels.")
    if width <= 0 or height <= 0:
        raise InputError(f"{name} is empty. Give x, y, width and height, the last two above 0.")
    if x >= size[0] or y >= size[1] or x + width <= 0 or y + height <= 0:
        raise InputError(
            f"{name} is wholly outside the {size_text(size)} image. Give x, y, width and height within it."
        )
    if width <= 1 and height <= 1:
        raise InputError(f"{name} is no larger than one pixel. Give it in pixels, not in shares of the image.")
    return Box(x, y, width, height)


def _watched_part(box: Box, size: tuple[int, int]) -> Box:
    """What can be seen of the box, widened if it is too thin to hold a pattern."""
    left, top, right, bottom = clip_boxes(np.array(box.as_xyxy()), size).tolist()
    least = max(MIN_SIDE_PX, (right - left) / MAX_ASPECT, (bottom - top) / MAX_ASPECT)
    width, height = max(right - left, least), max(bottom - top, least)
    x, y = min((left + right - width) / 2, size[0] - width), min((top + bottom - height) / 2, size[1] - height)
    return Box(*map(float, (max(x, 0), max(y, 0), width, height)))
