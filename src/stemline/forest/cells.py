"""Points thinned to a grid."""

import numpy as np


def one_a_square_metre(points_m: np.ndarray) -> np.ndarray:
    """The mean of the (N, 3) points in each."""
    _, cell, counts = np.unique(np.floor(points_m[:, :2]), axis=0, return_inverse=True, return_counts=True)
    return np.column_stack([np.bincount(cell.ravel(), column) for column in points_m.T]) / counts[:, None]
