"""Lenses, the rig and every board's pose, fitted together to the corners by least squares."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stemline.stereo.calibrating.projection import LENS, SHARED, UNKNOWNS, linearise

PLAIN_PX = 1e4  # a robust loss this wide is plain least squares
MOST_STEPS = 60
OUTLIER_MEDIANS = 6  # of the corners' misses; normal noise never goes so far
OUTLIER_VIEW_MEDIANS = 3
HARMLESS_PX = 0.4


class Shot(NamedTuple):
    """One camera's part of a view. A row of `points` is a corner's column, row, x and y."""

    view: int
    camera: int
    points: np.ndarray


class Sightings:
    """Shots, also packed as `linearise` takes them. Where `is_joint`, both cameras of a view share one board's pose."""

    def __init__(self, shots: Sequence[Shot], is_joint: bool = False) -> None:
        self.shots, self.is_joint = shots, is_joint
        owners = [shot.view for shot in shots] if is_joint else range(len(shots))
        self.boards = np.unique(owners, return_inverse=True)[1]
        self.counts = np.array([len(shot.points) for shot in shots])
        self.table = np.column_stack([self.boards, [shot.camera for shot in shots], self.counts.cumsum()])
        self.points, self.starts = np.concatenate([shot.points for shot in shots]), self.table[:, 2] - self.counts
        self.cameras = sorted({shot.camera for shot in shots})


@dataclass(frozen=True, eq=False)
class Bundle:
    """Lengths are in squares. `lenses` and `poses` are as `linearise` takes them; `terms` are the free distortions."""

    seen: Sightings
    lenses: np.ndarray
    poses: np.ndarray
    is_fisheye: bool
    terms: tuple[int, ...]
    scale_px: float = PLAIN_PX

    @cached_property
    def _linear(self) -> tuple[np.ndarray, np.ndarray]:
        return linearise(self.lenses, self.is_fisheye, self.poses, self.seen.table, self.seen.points, self.scale_px)

    @cached_property
    def misses_px(self) -> np.ndarray:
        return np.nan_to_num(np.hypot(*self._linear[0].T), copy=False, nan=PLAIN_PX, posinf=PLAIN_PX)

    @cached_property
    def median_px(self) -> float:
        middle = len(self.misses_px) // 2
        return float(np.partition(self.misses_px, middle)[middle])

    def fitted(self, robust: bool = False) -> Bundle:
        """By Levenberg and Marquardt's method. A robust loss narrows as the misses do."""
        best, damping = self if robust or self.scale_px == PLAIN_PX else replace(self, scale_px=PLAIN_PX), 1e-6
        for _ in range(MOST_STEPS):
            scale_px = max(4 * best.median_px, 0.2) if robust else PLAIN_PX
            moved, hope = best._stepped(damping, scale_px)
            if hope < 5e-4 and best.scale_px < 2 * scale_px:
                break
            if moved._loss(best.scale_px) < best._loss(best.scale_px):
                best, damping = moved, damping / 10
            elif best.scale_px > 2 * scale_px:
                best = replace(best, scale_px=scale_px)
            else:
                damping = max(20 * damping, 1e-5)
        return best

    def without_outliers(self) -> Bundle:
        """A board that fits badly as a whole has moved or bent; a single corner lies under a glint or a finger."""
        seen = self.seen
        is_good = self.misses_px < max(OUTLIER_MEDIANS * self.median_px, 2 * HARMLESS_PX)
        capped_px = np.minimum(self.misses_px, max(3 * OUTLIER_MEDIANS * self.median_px, 4 * HARMLESS_PX))
        means_px = np.add.reduceat(capped_px, seen.starts) / seen.counts
        is_bad = means_px > max(OUTLIER_VIEW_MEDIANS * np.median(means_px), HARMLESS_PX)
        is_bad |= np.add.reduceat(is_good, seen.starts, dtype=int) < 0.7 * seen.counts
        kept = ~np.isin(seen.boards, seen.boards[is_bad])
        if (kept.all() and is_good.all()) or len({*seen.table[kept, 1]}) < len(seen.cameras):
            return self
        parts = zip(seen.shots, np.split(is_good, seen.starts[1:]), kept, strict=True)
        shots = [shot._replace(points=shot.points[good]) for shot, good, is_kept in parts if is_kept]
        poses = self.poses[[*np.unique(seen.boards[kept]), -1]]
        return replace(self, seen=Sightings(shots, seen.is_joint), poses=poses)

    def foresee(self, terms: tuple[int, ...]) -> tuple[np.ndarray, float]:
        """The lenses with only `terms` free, and the RMS miss of each view when the others alone are fitted."""
        change, free = np.zeros(SHARED + 1), self._free(terms)
        change[: 2 * LENS].reshape(2, LENS)[:, 4:], change[-1] = -self.lenses[:, 4:], 1
        sums, changes = self._reduced, np.tile(change, (len(self.poses), 1))
        others = sums.sum(axis=0) - np.concatenate([sums, 0 * sums[:1]])
        changes[:, free] += _solve(others[:, free][:, :, free], -(others @ change)[:, free])
        squares = np.einsum("vi,vij,vj->", changes[:-1], sums, changes[:-1])
        return self.lenses + changes[-1, : 2 * LENS].reshape(2, LENS), float(
            np.sqrt(abs(squares) / len(self.misses_px))
        )

    def covariances(self) -> np.ndarray:
        """Two of the SHARED unknowns: by the corners' scatter, and by leaving out one view after another.

        The second also shows what a whole view has in common, such as a bent board.
        """
        free, sums, both = self._free(self.terms), self._reduced, np.zeros((2, SHARED, SHARED))
        total = sums.sum(axis=0)
        changes = _solve((total - sums)[:, free][:, :, free], (total - sums)[:, free, -1])
        changes -= changes.mean(axis=0)
        inverse = _solve(total[np.ix_(free, free)], np.eye(len(free)))
        both[np.ix_((0, 1), free, free)] = inverse * rms(self.misses_px) ** 2 / 2, changes.T @ changes
        return both

    def _free(self, terms: tuple[int, ...]) -> list[int]:
        free = [camera * LENS + k for camera in self.seen.cameras for k in (0, 1, 2, 3, *terms)]
        return [*free, *range(2 * LENS, SHARED)] if self.seen.is_joint else free

    @cached_property
    def _reduced(self) -> np.ndarray:
        return self._eliminated(0)[0]

    def _eliminated(self, damping: float) -> tuple[np.ndarray, np.ndarray]:
        """Each view's sums once its board's pose follows the rest (Schur's complement), and how that pose follows."""
        sums, rest = self._linear[1], [*range(SHARED), UNKNOWNS]
        own, mixed = sums[:, SHARED:-1, SHARED:-1], sums[:, SHARED:-1, rest]
        following = -np.linalg.solve(own * (1 + (damping + 1e-12) * np.eye(6)) + 1e-12 * np.eye(6), mixed)
        return sums.take(rest, 1).take(rest, 2) + mixed.mT @ following, following

    def _stepped(self, damping: float, scale_px: float) -> tuple[Bundle, float]:
        """And the share of the squared misses that the step should remove."""
        free, (reduced, following) = self._free(self.terms), self._eliminated(damping)
        total, change = reduced.sum(axis=0), np.zeros(SHARED + 1)
        stiffness = np.diag(damping * self._linear[1].diagonal(0, 1, 2).sum(axis=0)[free])
        change[free], change[-1] = _solve(total[free][:, free] + stiffness, -total[free, -1]), 1
        steps = np.vstack([following @ change, change[2 * LENS : SHARED]])
        halves = (steps[:, :3] @ _CROSS).reshape(-1, 3, 3) / 2
        turned = np.linalg.solve(np.eye(3) - halves, (np.eye(3) + halves) @ self.poses[..., :3])  # Cayley's rotation
        poses = np.concatenate([turned, self.poses[..., 3:] + steps[:, 3:, None]], axis=2)
        lenses = self.lenses + change[: 2 * LENS].reshape(2, LENS)
        hope = 1 - change @ total @ change / (self._linear[1][:, -1, -1].sum() + 1e-12)
        return Bundle(self.seen, lenses, poses, self.is_fisheye, self.terms, scale_px), hope

    def _loss(self, scale_px: float) -> float:
        return float(np.log1p((self.misses_px / scale_px) ** 2).sum())


_CROSS = np.cross(np.eye(3)[None], np.eye(3)[:, None]).reshape(3, 9)  # t @ _CROSS is the matrix of t x


def _solve(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    """Views that leave something open give a wild answer, which their covariance then shows."""
    identity = np.eye(matrices.shape[-1])
    return np.linalg.solve(matrices * (1 + 1e-11 * identity) + 1e-12 * identity, vectors[..., None])[..., 0]


def rms(values: np.ndarray) -> float:
    return float(np.sqrt(np.mean(values * values)))
