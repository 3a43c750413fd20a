"""Arrays of rotation matrices, to and from other forms. SciPy's take a tenth of a short survey's time to import."""

import numpy as np


def as_quaternions(matrices: np.ndarray) -> np.ndarray:
    """(N, 4) as x, y, z, w, with w >= 0. Each row of 4 q q^T is a multiple of q, and the longest is the most exact."""
    trace, skew = np.trace(matrices, axis1=1, axis2=2), matrices - matrices.mT
    products = np.empty((len(matrices), 4, 4))
    products[:, :3, :3] = matrices + matrices.mT + (1 - trace)[:, None, None] * np.eye(3)
    products[:, 3] = products[:, :, 3] = np.column_stack([skew[:, 2, 1], skew[:, 0, 2], skew[:, 1, 0], 1 + trace])
    rows = products[np.arange(len(products)), products.diagonal(axis1=1, axis2=2).argmax(axis=1)]
    return rows / np.copysign(np.linalg.norm(rows, axis=1, keepdims=True), rows[:, 3:])


def from_quaternions(quaternions: np.ndarray) -> np.ndarray:
    units = quaternions / np.linalg.norm(quaternions, axis=1, keepdims=True)
    crosses = cross_matrices(units[:, :3])
    return np.eye(3) + 2 * (units[:, 3, None, None] * crosses + crosses @ crosses)


def as_rotvecs(matrices: np.ndarray) -> np.ndarray:
    axes, cosines = np.hsplit(as_quaternions(matrices), [3])
    return 2 * axes / np.sinc(np.arctan2(np.linalg.norm(axes, axis=1, keepdims=True), cosines) / np.pi)


def from_rotvecs(rotvecs: np.ndarray) -> np.ndarray:
    halves_rad = np.linalg.norm(rotvecs, axis=1, keepdims=True) / 2
    return from_quaternions(np.hstack([rotvecs / 2 * np.sinc(halves_rad / np.pi), np.cos(halves_rad)]))


def cross_matrices(vectors: np.ndarray) -> np.ndarray:
    """The matrices that take v to vector x v."""
    return np.cross(np.eye(3), vectors[:, None])
