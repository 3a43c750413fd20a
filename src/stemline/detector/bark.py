"""Cuts patches of bark from stems, at the image's own resolution, for the network that names species."""

import cv2
import numpy as np

from stemline.core.frame import as_bgr

TILE_SIZE = (64, 96)
TILE_HEIGHTS = (0.2, 0.45, 0.7)  # shares of the way from base to top
TILE_SHARE = 0.9  # of the stem's width
THINNEST_PX = 8
SHORTEST_TILE_PX = 64


def tile_extent(width_px: float) -> np.ndarray:
    """The width and height of a patch in the image. A thin stem shows little bark, so its patch is longer."""
    return np.array([width_px, max(1.5 * width_px, SHORTEST_TILE_PX)])


def upright(
    image: np.ndarray, centre: np.ndarray, lean: float, extent: np.ndarray, size: tuple[int, int]
) -> np.ndarray:
    """The patch of `extent` about `centre`, stood upright and scaled to `size`. `lean` is dx/dy."""
    width, height = (max(round(side), 2) for side in extent)
    corner = centre - 0.5 - [(width - 1) / 2 + lean * (height - 1) / 2, (height - 1) / 2]
    matrix, flags = np.array([[1, lean, corner[0]], [0, 1, corner[1]]]), cv2.INTER_LINEAR | cv2.WARP_INVERSE_MAP
    patch = cv2.warpAffine(image, matrix, (width, height), flags=flags, borderMode=cv2.BORDER_REFLECT)
    return as_bgr(cv2.resize(patch, size, interpolation=cv2.INTER_AREA if width > size[0] else cv2.INTER_LINEAR))


def lean_of(axis_px: np.ndarray) -> float:
    return float((axis_px[0, 0] - axis_px[1, 0]) / max(axis_px[0, 1] - axis_px[1, 1], 1))


def bark_tiles(image: np.ndarray, axis_px: np.ndarray, width_px: float, size: tuple[int, int]) -> list[np.ndarray]:
    centres = axis_px[0] + np.outer(TILE_HEIGHTS, axis_px[1] - axis_px[0])
    return [upright(image, centre, lean_of(axis_px), tile_extent(TILE_SHARE * width_px), size) for centre in centres]
