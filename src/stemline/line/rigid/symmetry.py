"""The turns that leave a part looking the same."""

import math
from typing import NamedTuple

import numpy as np

from stemline.line.rigid.alignment import AGREEMENT, align
from stemline.line.rigid.pattern import Pattern

MOST_FOLDS = 64
SAME_SCORE = 0.95
FAINT_SHARE = 0.4  # of the strongest weight. Shadows and the belt's grain are fainter, and do not turn with a part


class Symmetry(NamedTuple):
    """The part looks the same `folds` times a turn about the point `pivot`. With 0 folds it is round."""

    folds: int = 1
    pivot: complex = 0j

    @staticmethod
    def of(pattern: Pattern) -> "Symmetry":
        pivots = {folds: pivot for folds in range(2, MOST_FOLDS + 1) if (pivot := _pivot(pattern, folds)) is not None}
        if {2, 3, 5, 7} <= pivots.keys():
            return Symmetry(0, pivots[2])
        return Symmetry(*max(pivots.items())) if pivots else Symmetry()

    def straighten(self, poses: np.ndarray) -> np.ndarray:
        """Of the poses that look alike, the least turned."""
        if self.folds == 1:
            return poses
        angles = np.angle(poses[:, 1])
        spare = np.round(angles * self.folds / math.tau) * math.tau / self.folds if self.folds else angles
        turns = np.abs(poses[:, 1]) * np.exp(1j * (angles - spare))
        return np.column_stack([poses[:, 0] + (poses[:, 1] - turns) * self.pivot, turns])


def _pivot(pattern: Pattern, folds: int) -> complex | None:
    """The point about which every fold of a turn leaves the pattern as it is, if there is one."""
    probes, picture, turns = pattern.judging, pattern.picture, np.exp(1j * math.tau * np.arange(1, folds) / folds)
    widest = pattern.turned_in_place(turns[folds // 2 - 1, None])
    for stage in (pattern.catching, probes):
        align(stage, picture.pyramid, widest, 8)
    pivot = complex((widest[0, 0] - picture.centre) / (1 - widest[0, 1]))
    agreement = align(probes, picture.pyramid, np.column_stack([picture.centre + pivot * (1 - turns), turns]), 0)[
        :, AGREEMENT
    ]
    # One keyway is enough to make the angle matter.
    has_mark = ((agreement < 0.3) & (probes.weights > FAINT_SHARE * probes.weights.max())).any()
    return None if has_mark or (agreement @ probes.weights).min() < SAME_SCORE else pivot
