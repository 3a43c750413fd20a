"""Which points lie near which, without trying every pair. Points are complex numbers, x + iy."""

import numpy as np

from stemline.tracking.overlaps import meeting_pairs


def boxes_round(starts: np.ndarray, ends: np.ndarray, room: np.ndarray | float) -> np.ndarray:
    """xyxy, round each straight way."""
    first, last = np.array([starts.real, starts.imag]), np.array([ends.real, ends.imag])
    return np.concatenate([np.minimum(first, last) - room, np.maximum(first, last) + room]).T


def pairs_within(points: np.ndarray, room: np.ndarray, others: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of `points`, and of the `others` that are nearer to each than its `room`."""
    rows, columns = meeting_pairs(boxes_round(points, points, room), boxes_round(others, others, 0))
    is_near = np.abs(others[columns] - points[rows]) < room[rows]
    return rows[is_near], columns[is_near]
