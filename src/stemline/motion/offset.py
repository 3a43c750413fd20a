"""The best estimate of a rig's disparity offset, from one measurement a keyframe."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

LEAST_SCATTER = 2.0  # neighbouring points err alike, so an alignment's own deviation is too small by this at least
SURPRISES_TO_BELIEVE = 3


class Offset(NamedTuple):
    """A Kalman filter on two parts of the offset: that at the start, and its change since. Their sum is measured."""

    parts_px: np.ndarray
    covariance: np.ndarray
    scatter: float = 1.5 * LEAST_SCATTER  # of the measurements, in their own deviations
    surprises: int = 0  # in a row, signed

    @staticmethod
    def unknown(sd_px: float) -> Offset:
        return Offset(np.zeros(2), np.diag([sd_px**2, 0]))

    @property
    def px(self) -> float:
        return sum(self.parts_px.tolist())

    @property
    def sd_px(self) -> float:
        return float(self.covariance.sum() ** 0.5)

    def changed(self, by_px: float, sd_px: float) -> Offset:
        since = np.array([0.0, 1.0])
        return self._replace(
            parts_px=self.parts_px + by_px * since, covariance=self.covariance + sd_px**2 * np.diag(since)
        )

    def doubted(self, sd_px: float) -> Offset:
        return self._replace(covariance=self.covariance + np.diag([sd_px**2, 0]))

    def measured(self, error_px: float, sd_px: float) -> Offset:
        """After finding it too small by `error_px`. A lone surprise counts for little; a run of them is believed."""
        covariance, variance, noise = self.covariance, self.sd_px**2, (self.scatter * sd_px) ** 2
        surprise, side = error_px**2 / (variance + noise), 1 if error_px > 0 else -1
        surprises = side * (max(side * self.surprises, 0) + 1) if surprise > 4 else 0
        if abs(surprises) >= SURPRISES_TO_BELIEVE:
            covariance = covariance + np.diag([0, error_px**2 / 4])
        elif variance < 10 * noise:
            noise *= max(surprise / 4, 1)
        shared = covariance.sum(axis=1)
        gain = shared / (shared.sum() + noise)
        scatter = max(self.scatter * 1.05 ** (min(surprise, 5) - 1), LEAST_SCATTER)
        return Offset(self.parts_px + gain * error_px, covariance - np.outer(gain, shared), scatter, surprises)
