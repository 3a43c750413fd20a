"""Three-vectors as tuples, which kernels keep in registers."""

import numpy as np

from stemline.core.compute import inlined

Vector = tuple[float, float, float]


@inlined
def dot(a: Vector, b: Vector) -> float:
    return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]


@inlined
def moved(a: Vector, b: Vector, scale: float) -> Vector:
    """a + scale b."""
    return a[0] + scale * b[0], a[1] + scale * b[1], a[2] + scale * b[2]


@inlined
def vector(values: np.ndarray) -> Vector:
    return values[0], values[1], values[2]


@inlined
def unit(a: Vector) -> Vector:
    return moved((0.0, 0.0, 0.0), a, 1 / np.sqrt(dot(a, a)))


@inlined
def cross(a: Vector, b: Vector) -> Vector:
    return a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]


@inlined
def turned(rotation: np.ndarray, a: Vector) -> Vector:
    """rotation @ a."""
    return dot(vector(rotation[0]), a), dot(vector(rotation[1]), a), dot(vector(rotation[2]), a)


@inlined
def turned_back(rotation: np.ndarray, a: Vector) -> Vector:
    """rotation.T @ a."""
    return turned(rotation.T, a)
