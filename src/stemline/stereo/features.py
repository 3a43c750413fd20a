"""Sparse matches between two images that may differ a lot."""

import cv2
import numpy as np

from stemline.core.cores import share

WORKING_WIDTH_PX = 1000
CORNERS = 1200
GRID_POINTS = 800


def match_features(first: np.ndarray, second: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Two (N, 2) arrays of the same corners in two grey images. A few are wrong."""
    shrink = max(first.shape[1] // WORKING_WIDTH_PX, 1)
    found = {}

    def describe(side: int) -> None:
        image = cv2.equalizeHist(cv2.blur((first, second)[side], (shrink, shrink))[::shrink, ::shrink])
        found[side] = cv2.ORB.create(CORNERS, nlevels=5, edgeThreshold=16, fastThreshold=12).detectAndCompute(
            image, None
        )

    share(describe, (0, 1))
    (corners, looks), (other_corners, other_looks) = found[0], found[1]
    if min(len(corners), len(other_corners)) < 2:
        return np.zeros((0, 2), np.float32), np.zeros((0, 2), np.float32)
    pairs = cv2.BFMatcher(cv2.NORM_HAMMING).knnMatch(looks, other_looks, k=2)
    clear = [best for best, runner_up in pairs if best.distance < min(0.8 * runner_up.distance, 60)]
    both = np.array([(corners[m.queryIdx].pt, other_corners[m.trainIdx].pt) for m in clear], np.float32).reshape(
        -1, 2, 2
    )
    return both[:, 0] * shrink, both[:, 1] * shrink


def match_grid(
    first: np.ndarray, second: np.ndarray, first_px: np.ndarray, second_px: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Matches all over the image, each grown from the nearest of those given. Corners alone crowd against the sky."""
    step = max(round((first.size / GRID_POINTS) ** 0.5), 1)
    grid = (
        np.mgrid[step // 2 : first.shape[1] : step, step // 2 : first.shape[0] : step]
        .reshape(2, -1)
        .T.astype(np.float32)
    )
    nearest = [match.trainIdx for match in cv2.BFMatcher(cv2.NORM_L2SQR).match(grid, first_px.astype(np.float32))]
    guess = (grid + (second_px - first_px)[nearest]).astype(np.float32)
    found, held, _ = cv2.calcOpticalFlowPyrLK(
        cv2.equalizeHist(first),
        cv2.equalizeHist(second),
        grid,
        guess,
        winSize=(15, 15),
        flags=cv2.OPTFLOW_USE_INITIAL_FLOW,
    )
    return grid[held.ravel() > 0], found[held.ravel() > 0]
