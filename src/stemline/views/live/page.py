"""Where a run and its viewers meet. The run only ever leaves its newest picture here, and waits for nobody."""

import math
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import takewhile
from typing import Any

import cv2
import numpy as np

from stemline.core.boxes import Box

LONGEST_SIDE_PX, JPEG_QUALITY = 1280, 78
SILENCE_S, SILENT_INTERVALS = 1.5, 4
SLACK_S = 0.25  # by which a recording may fall behind, and catch up
LONGEST_PAUSE_S = 2.0  # a longer gap in a recording is not sat through

Scene = dict[str, Any]  # what page.js draws and lists with a picture


@dataclass(eq=False)
class Picture:
    """`describe` is called later and on another thread, so it may read nothing that the run goes on changing."""

    number: int
    frame: int
    image: np.ndarray
    describe: Callable[[], Scene]
    shown_s: float

    @cached_property
    def scene(self) -> Scene:
        return self.describe()

    @cached_property
    def jpeg(self) -> bytes:
        image, share = self.image, 1 / math.ceil(max(self.image.shape) / LONGEST_SIDE_PX)
        if share < 1:  # by a whole factor, which is several times as fast
            image = cv2.resize(image, None, fx=share, fy=share, interpolation=cv2.INTER_AREA)
        return cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, JPEG_QUALITY])[1].tobytes()


@dataclass(eq=False)
class Wish:
    """What a viewer drew on a `picture`: two corners of a box, or a gate's ends. The run gives the `answer`."""

    action: str
    points: tuple[float, float, float, float]
    object_id: int
    picture: Picture
    answer: dict[str, Any] | None = None

    @property
    def box(self) -> Box:
        """In whole pixels."""
        x1, y1, x2, y2 = map(round, self.points)
        return Box(min(x1, x2), min(y1, y2), abs(x2 - x1), abs(y2 - y1))

    def grant(self, text: str) -> None:
        self.answer = {"granted": True, "text": text}

    def refuse(self, text: str) -> None:
        self.answer = {"granted": False, "text": text}


class Changes:
    """A map that grows, of which each viewer is sent only what is new to it. None takes an item away."""

    def __init__(self) -> None:
        self._items: dict[str, tuple[int, Any]] = {}  # in the order of their last change
        self._revision, self._turn = 0, threading.Lock()

    def put(self, key: str, value: Any) -> None:
        with self._turn:
            self._revision += 1
            self._items.pop(key, None)
            self._items[key] = self._revision, value

    def since(self, revision: int) -> tuple[int, dict[str, Any]]:
        with self._turn:
            newer = list(takewhile(lambda item: item[1][0] > revision, reversed(self._items.items())))
            return self._revision, {key: value for key, (_, value) in reversed(newer)}


class LivePage:
    """`held` has, for each viewer, the pictures that may be on its screen."""

    def __init__(self, command: str, source: str, is_camera: bool, full_speed: bool = False) -> None:
        self.map, self.held = Changes(), dict[object, list[Picture]]()
        self.picture: Picture | None = None
        self.ending: str | None = None
        self.farewell = "These are its last picture and figures."  # the ending of a run that raises nothing
        self._title = {"command": command, "source": _sendable(source), "is_camera": is_camera}
        self._is_paced = not (is_camera or full_speed)
        self._wishes: deque[Wish] = deque()
        self._intervals_s: deque[float] = deque(maxlen=5)
        self._time_s, self._due_s = math.inf, 0.0

    def show(self, frame: int, image: np.ndarray, describe: Callable[[], Scene]) -> None:
        last, now_s = self.picture, time.monotonic()
        if last:
            self._intervals_s.append(now_s - last.shown_s)
        self.picture = Picture(last.number + 1 if last else 1, frame, image, describe, now_s)

    def keep_pace(self, time_s: float, always: bool = False) -> None:
        """Holds a recording to its own speed. A long wait is not made up for."""
        if self._is_paced or (always and not self._title["is_camera"]):
            step_s, now_s = min(max(time_s - self._time_s, 0), LONGEST_PAUSE_S), time.monotonic()
            due_s = self._due_s + step_s
            self._time_s, self._due_s = time_s, due_s if due_s > now_s - SLACK_S else now_s
            time.sleep(max(self._due_s - now_s, 0))

    def ask(self, wish: Wish) -> None:
        self._wishes.append(wish)

    def wishes(self, *actions: str) -> Iterator[Wish]:
        """Those that wait. Any for another action was drawn before the run moved on."""
        while self._wishes:
            wish = self._wishes.popleft()
            if wish.action in actions:
                yield wish
            else:
                wish.refuse("That cannot be done now.")

    def oldest_frame(self) -> float:
        """Of the pictures on which someone may still draw."""
        return min((picture.frame for held in list(self.held.values()) for picture in held), default=math.inf)

    def status(self) -> dict[str, Any]:
        age_s = time.monotonic() - self.picture.shown_s if self.picture else 0.0
        patience_s = max(SILENCE_S, SILENT_INTERVALS * min(self._intervals_s.copy(), default=0.0))
        ending = self.ending and _sendable(self.ending)
        return self._title | {"ending": ending, "silent_s": round(age_s) if age_s > patience_s else 0}


def _sendable(text: str) -> str:
    """A file's name need not be valid text."""
    return text.encode(errors="replace").decode()
