"""Cuts patches of bark from stems, at the image's own resolution, for the network that names species."""

import cv2
import numpy as np

from stemline.core.frame import as_bgr

TILE_SIZE = (64, 96)
TILE_HEIGHTS = (0.2, 0.45, 0.7)  # shares of the way from base to top
TILE_SHARE = 0.9  # of the stem's width
THINNEST_PX = 8


def bark_tile(image: np.ndarray, centre: np.ndarray, lean: float, width_px: float, size: tuple[int, int]) -> np.ndarray:
    """The patch `width_px` wide about `centre`, stood upright and scaled to `size`. `lean` is dx/dy."""
    own = (max(round(width_px), 2), max(round(width_px * size[1] / size[0]), 2))
    corner = centre - 0.5 - [(own[0] - 1) / 2 + lean * (own[1] - 1) / 2, (own[1] - 1) / 2]
    matrix = np.array([[1, lean, corner[0]], [0, 1, corner[1]]])
    patch = cv2.warpAffine(
        image, matrix, own, flags=cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP, borderMode=cv2.BORDER_REFLECT
    )
    return as_bgr(cv2.resize(patch, size, interpolation=cv2.INTER_AREA if own[0] > size[0] else cv2.INTER_LINEAR))


def lean_of(axis_px: np.ndarray) -> float:
    return float((axis_px[0, 0] - axis_px[1, 0]) / max(axis_px[0, 1] - axis_px[1, 1], 1))


def bark_tiles(image: np.ndarray, axis_px: np.ndarray, width_px: float, size: tuple[int, int]) -> list[np.ndarray]:
    centres = axis_px[0] + np.outer(TILE_HEIGHTS, axis_px[1] - axis_px[0])
    return [bark_tile(image, centre, lean_of(axis_px), TILE_SHARE * width_px, size) for centre in centres]
