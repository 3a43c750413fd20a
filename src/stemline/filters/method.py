"""What every way of following an object takes and gives."""

from typing import NamedTuple, Protocol

import numpy as np

from stemline.core.boxes import Box
from stemline.core.state import State

# Under this mean gradient, in grey levels over two pixels, a patch shows nothing to follow.
FLAT = 0.05
MIN_SIDE_PX = 4


class Followed(NamedTuple):
    """Unless the state is `tracked`, the box is the best guess."""

    box: Box
    confidence: float
    state: State


class Method(Protocol):
    """Made from a checked image and a box on it, at least 4 px a side and at most 8 times as long as wide."""

    def update(self, image: np.ndarray) -> Followed: ...

    def rehearse(self, first: np.ndarray) -> None:
        """Call every kernel that any later frame could need. The follower is of no use afterwards."""
