"""Turns and shifts in the level plane. A point is a complex number, x + iy, and a turn is a unit factor."""

from typing import NamedTuple

import numpy as np


class LevelFit(NamedTuple):
    """target = target_centre + turn * (source - source_centre). Each keeps the points' axis, at length 1."""

    source_centre: np.ndarray
    target_centre: np.ndarray
    turn: np.ndarray

    @property
    def shift(self) -> np.ndarray:
        return self.target_centre - self.turn * self.source_centre

    def __call__(self, points: np.ndarray) -> np.ndarray:
        return self.target_centre + self.turn * (points - self.source_centre)


def fit_level(source: np.ndarray, target: np.ndarray, weights: np.ndarray | None = None) -> LevelFit:
    """By weighted least squares along the last axis."""
    weights = np.ones(source.shape[-1]) if weights is None else weights
    weights = weights / weights.sum(axis=-1, keepdims=True)
    source_centre, target_centre = (np.sum(weights * side, axis=-1, keepdims=True) for side in (source, target))
    product = np.sum(weights * (source - source_centre).conj() * (target - target_centre), axis=-1, keepdims=True)
    return LevelFit(source_centre, target_centre, np.exp(1j * np.angle(product)))
