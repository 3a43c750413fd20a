"""Finds a chessboard or a ChArUco board, or as much of one as shows, without being told its size."""

from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.frame import as_grey
from stemline.stereo.calibrating.corners import centre, edge_width_px, find_corners, join, number, respond

FIRST_SIDE_PX = 500  # the search starts on a picture halved to below this, and goes on to finer ones as needed
LAST_SIDE_PX = 2600
FEWEST_CORNERS = 12
MOST_CORNERS = 2500  # foliage has far more, but less symmetric ones
SURE_SQUARE_PX = 6  # where squares are smaller, whole rows of them may have been missed
REACH_SQUARES = 0.22  # short of the markers' bits
MOST_ASYMMETRY = 0.1


class Board(NamedTuple):
    """The inner corners that one picture shows: their (N, 2) `pixels`, and their `places` as columns and rows.

    Places run clockwise as x and y do, but may start at any corner. The square from (0, 0) to (1, 1) is a dark one.
    `square_px` is the smallest square's side, and `blur_px` the width of the edges.
    """

    pixels: np.ndarray
    places: np.ndarray
    square_px: float
    blur_px: float

    @property
    def shape(self) -> tuple[int, int]:
        """Columns and rows."""
        columns, rows = (np.ptp(self.places, axis=0) + 1).tolist()
        return columns, rows

    @property
    def is_rectangle(self) -> bool:
        columns, rows = self.shape
        return len(self.places) == columns * rows


def find_board(image: np.ndarray) -> Board | None:
    """The largest one."""
    grey = as_grey(image)
    levels = [_smoothed(grey)]
    while max(levels[-1].shape) > FIRST_SIDE_PX and min(levels[-1].shape) > 64:
        levels.append(cv2.pyrDown(levels[-1] if len(levels) > 1 else grey))
    best, most = None, 0
    for halvings, level in reversed(list(enumerate(levels))):
        if max(level.shape) > LAST_SIDE_PX:
            break
        before = most
        # Overexposure parts the dark squares at their corners, and erosion joins them again.
        for erosions in range(1 if best else 2):
            board = _search(cv2.erode(level, None, iterations=erosions), 2**halvings, levels[0])
            if board and len(board.places) > most:
                best, most = board, len(board.places)
                if best.is_rectangle and best.square_px >= SURE_SQUARE_PX * 2**halvings:
                    return best
        if 0 < most == before:
            break
    return best


def movement_px(board: Board, following: np.ndarray) -> float:
    """How far the board has moved by the next frame, up to about a quarter of a square."""
    reach_px = _reach_px(board.square_px, following)
    there = centre(_smoothed(as_grey(following)), board.pixels, np.full(len(board.pixels), reach_px))[:, :2]
    return float(np.fmin(np.linalg.norm(there - board.pixels, axis=1), reach_px).mean())


def _smoothed(grey: np.ndarray) -> np.ndarray:
    return cv2.GaussianBlur(grey, (3, 3), 0)


def _reach_px(square_px: np.ndarray | float, image: np.ndarray) -> np.ndarray:
    """Further out, the lens bends the edges."""
    return np.minimum(np.maximum(REACH_SQUARES * square_px, 3), max(8, max(image.shape) / 120))


def _search(level: np.ndarray, scale: int, whole: np.ndarray) -> Board | None:
    corners = find_corners(level, respond(level))
    if len(corners) < FEWEST_CORNERS:
        return None
    if len(corners) > MOST_CORNERS:
        corners = corners[np.sort(np.argsort(corners[:, 7], kind="stable")[:MOST_CORNERS])]
    links = join(level, corners)
    numbers = number(links)
    best, counts = None, np.bincount(numbers[:, 0])
    for seed in np.flatnonzero(counts >= FEWEST_CORNERS):
        own = np.flatnonzero(numbers[:, 0] == seed)
        pixels, steps = scale * corners[own, :2], corners[links[own] // 4, :2] - corners[own, None, :2]
        squares_px = scale * np.sqrt(np.where(links[own] < 0, np.inf, (steps * steps).sum(axis=2)).min(axis=1))
        found = centre(whole, pixels, _reach_px(squares_px, whole))
        kept = found[:, 2] < MOST_ASYMMETRY
        if kept.sum() < FEWEST_CORNERS:
            continue
        blur_px = edge_width_px(whole, scale * corners[:, :2], np.where(numbers[:, :1] == seed, links, -1))
        board = Board(found[kept, :2], numbers[own[kept], 1:], squares_px[kept].min(), blur_px)
        if min(board.shape) >= 3 and (best is None or _extent(board) > _extent(best)):
            best = board
    return best


def _extent(board: Board) -> float:
    return len(board.places) * board.square_px
