"""Rigid motions."""

from __future__ import annotations

from dataclasses import dataclass
from typing import overload

import cv2
import numpy as np
from numpy.typing import ArrayLike


@dataclass(frozen=True, eq=False)
class Pose:
    """x -> rotation @ x + translation. `a_from_b @ b_from_c` is `a_from_c`; `pose @ points` moves (..., 3) points."""

    rotation: np.ndarray
    translation: np.ndarray

    @staticmethod
    def identity() -> Pose:
        return Pose(np.eye(3), np.zeros(3))

    @staticmethod
    def from_matrix(matrix: ArrayLike) -> Pose:
        """From a 3x4 or 4x4 matrix."""
        values = np.asarray(matrix, dtype=float)
        return Pose(values[:3, :3].copy(), values[:3, 3].copy())

    @staticmethod
    def from_rotvec(rotvec: ArrayLike, translation: ArrayLike = (0, 0, 0)) -> Pose:
        """From a rotation's axis times its angle in radians."""
        return Pose(cv2.Rodrigues(np.array(rotvec, dtype=float))[0], np.array(translation, dtype=float).ravel())

    def as_matrix(self) -> np.ndarray:
        matrix = np.eye(4)
        matrix[:3, :3] = self.rotation
        matrix[:3, 3] = self.translation
        return matrix

    def as_rotvec(self) -> np.ndarray:
        return cv2.Rodrigues(self.rotation)[0].ravel()

    def inverse(self) -> Pose:
        rotation = self.rotation.T.copy()
        return Pose(rotation, -(rotation @ self.translation))

    @property
    def is_rigid(self) -> bool:
        rotation = self.rotation
        is_turn = np.abs(rotation @ rotation.T - np.eye(3)).max() < 1e-2 and np.linalg.det(rotation) > 0
        return bool(is_turn and np.isfinite(self.translation).all())

    @property
    def distance_m(self) -> float:
        return float(np.sqrt(self.translation @ self.translation))

    @property
    def angle_rad(self) -> float:
        rotvec = self.as_rotvec()
        return float(np.sqrt(rotvec @ rotvec))

    @overload
    def __matmul__(self, other: Pose) -> Pose: ...
    @overload
    def __matmul__(self, other: np.ndarray) -> np.ndarray: ...
    def __matmul__(self, other: Pose | np.ndarray) -> Pose | np.ndarray:
        if isinstance(other, Pose):
            return Pose(self.rotation @ other.rotation, self.rotation @ other.translation + self.translation)
        return other @ self.rotation.T + self.translation
