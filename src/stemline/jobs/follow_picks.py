"""Objects that are picked on the live page while `follow` runs."""

import time
from collections.abc import Callable
from functools import partial
from typing import NamedTuple

import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.state import State
from stemline.filters.follower import Follower
from stemline.jobs.shots import Shot
from stemline.views.followed import Objects
from stemline.views.live.followed import followed_scene
from stemline.views.live.page import LivePage, Wish

MOST_OBJECTS = 32
TRAIL_BYTES = 400 * 2**20
WAIT_S = 0.05


class Pick(NamedTuple):
    """An object's `box` in the frame that it was drawn on, or without one the frame at which it was dropped."""

    object_id: int
    frame: int
    box: Box | None

    @property
    def box_text(self) -> str:
        return ",".join(f"{side:g}" for side in self.box or ())

    def __str__(self) -> str:
        what = f"is the box {self.box_text} in" if self.box else "was dropped at"
        return f"Object {self.object_id} {what} frame {self.frame}."


class Picker:
    """A box is drawn on a frame that has passed. Those since are kept, to follow the object through them to now."""

    def __init__(self, page: LivePage, tell: Callable[[str], None]) -> None:
        self.picks: list[Pick] = []
        self._page, self._tell = page, tell
        self._trail: list[Shot] = []
        self._last_id = 0

    def update(
        self,
        shot: Shot,
        objects: Objects,
        followers: dict[int, Follower],
        begin: Callable[[np.ndarray, Box], Follower],
        waits: bool,
    ) -> None:
        """Changes `objects` and `followers` as was asked, and shows them. It `waits` for a first box if told to."""
        oldest = self._page.oldest_frame()
        self._trail = [one for one in self._trail if one.frame > oldest] + [shot]
        if len(self._trail) * shot.image.nbytes > TRAIL_BYTES:
            self._trail = self._trail[::-2][::-1]
        self._last_id = max(self._last_id, *followers, 0)
        self._page.keep_pace(shot.time_s)
        while True:
            for wish in self._page.wishes("follow", "drop"):
                if wish.action == "follow":
                    self._add(wish, objects, followers, begin)
                elif followers.pop(wish.object_id, None):
                    del objects[wish.object_id]
                    self._grant(wish, Pick(wish.object_id, shot.frame, None), "is no longer followed")
                else:
                    wish.refuse("That object is not being followed.")
            self._page.show(shot.frame, shot.image, partial(followed_scene, dict(objects)))
            if followers or not waits:
                return
            time.sleep(WAIT_S)

    def _add(
        self, wish: Wish, objects: Objects, followers: dict[int, Follower], begin: Callable[[np.ndarray, Box], Follower]
    ) -> None:
        if len(followers) >= MOST_OBJECTS:
            return wish.refuse(f"The page adds objects up to {MOST_OBJECTS}. Stop following one first.")
        try:
            follower = begin(wish.picture.image, wish.box)
        except InputError as error:
            return wish.refuse(str(error))
        now = wish.box, 1.0, State.TRACKED
        for shot in self._trail:
            if shot.frame > wish.picture.frame:
                now = follower.update(shot.image)
        self._last_id += 1
        objects[self._last_id], followers[self._last_id] = now, follower
        self._grant(wish, Pick(self._last_id, wish.picture.frame, wish.box), "is being followed")

    def _grant(self, wish: Wish, pick: Pick, outcome: str) -> None:
        self.picks.append(pick)
        self._tell(str(pick))
        wish.grant(f"Object {pick.object_id} {outcome}.")
