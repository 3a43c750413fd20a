"""From a tree's mask or polygon to its stem."""

import cv2
import numpy as np

TRACED_SIDE_PX = 384


def trace(tree: np.ndarray) -> tuple[np.ndarray, bool]:
    """(row, left, right) runs of a mask from its foot up, and whether a fork ended them."""
    runs: list[tuple[int, int, int]] = []
    for row in np.flatnonzero(tree.any(axis=1))[::-1]:
        edges = np.flatnonzero(np.diff(tree[row], prepend=False, append=False)).reshape(-1, 2)
        if runs:
            edges = edges[(edges[:, 0] < runs[-1][2]) & (edges[:, 1] > runs[-1][1])]
        if not len(edges):
            break
        left, right = edges[0, 0], edges[-1, 1]
        if len(runs) > 35 and (len(edges) > 1 or right - left > 3 + 1.3 * np.median([b - a for _, a, b in runs[-25:]])):
            return np.array(runs[:-3]), True
        runs.append((int(row), int(left), int(right)))
    return np.reshape(runs, (-1, 3)), False


def line_through(runs: np.ndarray) -> list[float] | None:
    """Base x, y, top x, y and width of the straight stem that fits (row, left, right) runs, if they are a stem's."""
    if len(runs) < 4:
        return None
    y, left, right = runs.T
    width = float(np.median(right - left))
    whole = np.abs(right - left - width) <= 0.35 * width + 1  # a mask's ends are rounded, flared or slanted
    if whole.sum() < 4 or np.ptp(y) < 0.5 * width:
        return None
    x = np.polyval(np.polyfit(y[whole], (left + right)[whole] / 2, 1), [y.max() + 1, y.min()])
    return [x[0], y.max() + 1.0, x[1], float(y.min()), width]


def line_of_one(stem: np.ndarray) -> list[float] | None:
    """For the mask of a single stem, which may be hidden in places."""
    rows = np.flatnonzero(stem.any(axis=1))
    left, right = stem[rows].argmax(axis=1), stem.shape[1] - stem[rows, ::-1].argmax(axis=1)
    return line_through(np.column_stack([rows, left, right]))


def line_of_polygons(polygons: list[np.ndarray]) -> list[float] | None:
    points = np.concatenate(polygons)
    if not np.isfinite(points).all():
        return None
    low, scale = points.min(axis=0), TRACED_SIDE_PX / max(np.ptp(points, axis=0).max(), 1)
    mask = np.zeros((TRACED_SIDE_PX + 1,) * 2, np.uint8)
    cv2.fillPoly(mask, [np.rint((polygon - low) * scale).astype(np.int32) for polygon in polygons], 1)
    line = line_of_one(mask > 0)
    return line and (np.subtract(line, [0.5, 1, 0.5, 0, 1]) / scale + [*low, *low, 0]).tolist()
