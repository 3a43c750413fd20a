"""What the Tracker needs to know of geometry."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from stemline.core.compute import kernel
from stemline.tracking.assignment import PairCosts
from stemline.tracking.overlaps import meeting_pairs


class Prediction(NamedTuple):
    """The tracks in or near the view: their rows, their boxes clipped to the image, and how much of each shows."""

    rows: np.ndarray
    xyxy: np.ndarray
    visible_share: np.ndarray


class TrackModel(ABC):
    """Holds one row of `table` for each track."""

    table: np.ndarray
    gate: float  # a pair that costs this much is no match
    patience: float  # a confirmed track ends after more misses in a row than this, all in plain view

    @abstractmethod
    def move(self, motion: Any) -> None:
        """Advance to the next frame."""

    @abstractmethod
    def predict(self) -> Prediction: ...

    @abstractmethod
    def cost(self, prediction: Prediction, detections: Any) -> np.ndarray | PairCosts:
        """One row for each predicted track, one column for each detection; or only the pairs that may be close."""

    @abstractmethod
    def correct(self, rows: np.ndarray, detections: Any, found: np.ndarray) -> None: ...

    @abstractmethod
    def start(self, detections: Any, unmatched: np.ndarray) -> np.ndarray:
        """Append tracks for those unmatched detections that deserve one, and say which they were."""

    def keep(self, kept: np.ndarray) -> None:
        self.table = self.table.compress(kept)

    def out_of_reach(self) -> np.ndarray:
        """Which tracks can no longer be predicted well enough to be found again."""
        return np.zeros(len(self.table), bool)

    def merge_doubles(self) -> list[tuple[int, int]]:
        """Give the pairs of rows that are one thing, each folded into its first."""
        return []


def visible_share(xyxy: np.ndarray, clipped: np.ndarray, covers: np.ndarray, nearness: np.ndarray) -> np.ndarray:
    """The share of each box that is inside the image (`clipped`) and not behind a nearer one of `covers` (Eq. 9)."""
    shares = np.empty(len(xyxy))
    xyxy, clipped, covers, nearness = (np.ascontiguousarray(one, float) for one in (xyxy, clipped, covers, nearness))
    rows, fronts = meeting_pairs(clipped, covers)
    _unhidden(xyxy, clipped, covers, nearness, rows, fronts, shares)
    return shares


@kernel
def _unhidden(
    xyxy: np.ndarray,
    clipped: np.ndarray,
    covers: np.ndarray,
    nearness: np.ndarray,
    rows: np.ndarray,
    fronts: np.ndarray,
    shares: np.ndarray,
) -> None:
    pair = 0
    for row in range(len(xyxy)):
        left, top, right, bottom, hidden = clipped[row, 0], clipped[row, 1], clipped[row, 2], clipped[row, 3], 0.0
        while pair < len(rows) and rows[pair] == row:
            front, pair = fronts[pair], pair + 1
            if nearness[front] > nearness[row]:
                across = min(right, covers[front, 2]) - max(left, covers[front, 0])
                hidden = max(hidden, across * (min(bottom, covers[front, 3]) - max(top, covers[front, 1])))
        area = (xyxy[row, 2] - xyxy[row, 0]) * (xyxy[row, 3] - xyxy[row, 1])
        shares[row] = ((right - left) * (bottom - top) - hidden) / max(area, 1e-9)
