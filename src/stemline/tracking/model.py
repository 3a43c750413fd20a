"""What the Tracker needs to know of geometry."""

from abc import ABC, abstractmethod
from typing import Any, NamedTuple

import numpy as np

from stemline.core.boxes import box_areas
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
    rows, fronts = meeting_pairs(clipped, covers)
    is_behind = nearness[fronts] > nearness[rows]
    rows, hidden = rows[is_behind], np.zeros(len(xyxy))
    behind, front = clipped.take(rows, axis=0), covers.take(fronts[is_behind], axis=0)
    sides = np.minimum(behind[:, 2:], front[:, 2:]) - np.maximum(behind[:, :2], front[:, :2])
    np.maximum.at(hidden, rows, sides[:, 0] * sides[:, 1])
    return (box_areas(clipped) - hidden) / np.maximum(box_areas(xyxy), 1e-9)
