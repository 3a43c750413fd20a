"""The loop that the paper's followers share: look where the object was, move to the response's peak, learn there."""

import math
from abc import ABC, abstractmethod

import numpy as np

from stemline.core.boxes import Box
from stemline.core.frame import size_of
from stemline.core.state import State
from stemline.filters.method import Followed
from stemline.filters.patches import Cutter, Place
from stemline.filters.peaks import vertex

WINDOW_BOXES = 2.5  # the paper's searching size of 1.5 is what the window adds to the box


class WindowedFollower(ABC):
    """The box keeps its size. A response covers the window, and peaks at [0, 0] if nothing has moved."""

    def __init__(self, image: np.ndarray, box: Box, window_boxes: tuple[float, float] = (WINDOW_BOXES,) * 2) -> None:
        self._cutter, self._place, self._window_boxes = Cutter(image), Place.of(box), window_boxes
        self._has_pattern = self._look(image, self._place)
        if self._has_pattern:
            self._start()

    def update(self, image: np.ndarray) -> Followed:
        if not (self._has_pattern and self._look(image, self._place)):
            return Followed(self._place.as_box(), 0.0, State.LOST)
        place, peak, state = self._find(image)
        if state is State.TRACKED:
            self._place = place.centred_within(size_of(image))
            if self._look(image, self._place):
                self._learn()
        return Followed(self._place.as_box(), min(max(peak, 0.0), 1.0), state)

    def rehearse(self, first: np.ndarray) -> None:
        self.update(first)

    def _find(self, image: np.ndarray) -> tuple[Place, float, State]:
        return *self._peak(self._respond(), self._place), State.TRACKED

    def _peak(self, response: np.ndarray, place: Place) -> tuple[Place, float]:
        rows, columns = response.shape
        row, column = divmod(int(response.argmax()), columns)
        across = _vertex(response[row], column) / columns * self._window_boxes[0]
        down = _vertex(response[:, column], row) / rows * self._window_boxes[1]
        return place.moved(across, down), float(response[row, column])

    def _cut(self, image: np.ndarray, place: Place, window_px: tuple[int, int], size: tuple[int, int]) -> np.ndarray:
        box_px = window_px[0] / self._window_boxes[0], window_px[1] / self._window_boxes[1]
        return self._cutter.cut(image, place, box_px, size)

    @abstractmethod
    def _look(self, image: np.ndarray, place: Place) -> bool:
        """Make the window round `place` the sample that the other methods use. False if it is flat."""

    @abstractmethod
    def _start(self) -> None: ...

    @abstractmethod
    def _respond(self) -> np.ndarray: ...

    @abstractmethod
    def _learn(self) -> None: ...


def grid_shape(box: Box, side: int, lengths: tuple[int, ...]) -> tuple[int, int]:
    """Rows and columns from `lengths`, about `side` squared in all and in about the box's proportions."""
    stretch = math.sqrt(box.height / box.width)
    rows = min(lengths, key=lambda length: abs(math.log(length / (side * stretch))))
    return rows, min(lengths, key=lambda length: abs(math.log(length * rows / side**2)))


def hann_window(shape: tuple[int, int]) -> np.ndarray:
    return np.outer(*map(np.hanning, shape)).astype(np.float32)


def _vertex(line: np.ndarray, index: int) -> float:
    """The top of the parabola through a cyclic line's peak and its two neighbours, as a signed shift."""
    length = len(line)
    before, at, after = line.item(index - 1), line.item(index), line.item((index + 1) % length)
    return (index + length // 2) % length - length // 2 + vertex(before, at, after)[0]
