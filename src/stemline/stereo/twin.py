"""Makes a stereo pair of a picture and its depth, so that all that follows is the same for both kinds of camera."""

import cv2
import numpy as np

from stemline.core.compute import kernel
from stemline.stereo.rectify import Rectifier

NEAREST_M = 0.1
ONE_SURFACE_SHARE, ONE_SURFACE_PX = 0.04, 0.5  # neighbouring disparities that differ by more lie across an edge
LONGEST_BRIDGE_PX = 12


class Twin:
    """The right camera that a depth camera lacks."""

    def __init__(self, rectifier: Rectifier) -> None:
        pinhole, (width, height) = rectifier.pinhole, rectifier.size
        x, y = np.meshgrid(np.arange(width, dtype=np.float32), np.arange(height, dtype=np.float32))
        self._as_shot = (rectifier.left((x + 0.5) / width), rectifier.left((y + 0.5) / height))
        along_own_axis = pinhole.lift(x, y, np.ones_like(x)) @ rectifier.rectified_from_camera.rotation[:, 2]
        self._at_one_m = along_own_axis.astype(np.float32)

    def disparity(self, depth_m: np.ndarray) -> np.ndarray:
        """Of the rectified left image, from depth as shot. NaN where unknown."""
        # The median takes out a sensor's specks and the pixels that fly between an edge and what lies behind it.
        depth_m = cv2.medianBlur(cv2.patchNaNs(np.array(depth_m, np.float32, order="C"), 0), 3)
        return _disparities(depth_m, *self._as_shot, self._at_one_m)


@kernel
def _disparities(depth_m: np.ndarray, across: np.ndarray, down: np.ndarray, at_one_m: np.ndarray) -> np.ndarray:
    """at_one_m / depth, read at shares `across` and `down` of the image: bilinear on a surface, nearest at an edge."""
    height, width = depth_m.shape
    result = np.full(across.shape, np.nan, np.float32)
    for row in range(len(across)):
        for column in range(across.shape[1]):
            x = min(max(across[row, column] * width - 0.5, 0.0), width - 1.0)
            y = min(max(down[row, column] * height - 0.5, 0.0), height - 1.0)
            depth = depth_m[int(y + 0.5), int(x + 0.5)]
            if not NEAREST_M < depth < np.inf:
                continue
            left, top = int(x), int(y)
            right, bottom = min(left + 1, width - 1), min(top + 1, height - 1)
            a, b, c, d = depth_m[top, left], depth_m[top, right], depth_m[bottom, left], depth_m[bottom, right]
            if max(a, b, c, d) - min(a, b, c, d) < ONE_SURFACE_SHARE * depth:
                upper = a + (x - left) * (b - a)
                depth = upper + (y - top) * (c + (x - left) * (d - c) - upper)
            result[row, column] = at_one_m[row, column] / depth
    return result


@kernel
def view_from_right(left: np.ndarray, disparity: np.ndarray) -> np.ndarray:
    """right(x - disparity(x)) = left(x), the nearest surface winning.

    A short run without depth inside one surface is part of it, and any other is far away. What only the twin would see
    is a mirror image of the background beside it.
    """
    height, width = left.shape
    right, known, nearest = np.empty_like(left), np.empty(width, np.float32), np.empty(width, np.float32)
    for y in range(height):
        last = -1
        for x in range(width):
            known[x] = disparity[y, x] if disparity[y, x] > 0 else 0
            if known[x] > 0:
                if last >= 0 and 1 < x - last <= LONGEST_BRIDGE_PX and _are_one_surface(known[last], known[x]):
                    known[last + 1 : x] = (known[last] + known[x]) / 2
                last = x
        nearest[:] = -1
        for x in range(width):
            after = min(x + 1, width - 1)
            start = x - known[x]
            joined = after > x and _are_one_surface(known[x], known[after])
            stop = after - known[after] if joined else start + 0.5
            begins = x == 0 or not _are_one_surface(known[x - 1], known[x])
            for at in range(max(int(np.ceil(start - 0.5 * begins)), 0), min(int(np.ceil(stop)), width)):
                if known[x] > nearest[at]:
                    share = max(at - start, 0.0) / (stop - start) if joined else 0.0
                    nearest[at] = known[x]
                    right[y, at] = left[y, x] + share * (float(left[y, after]) - float(left[y, x])) + 0.5
        edge = width
        for x in range(width - 1, -1, -1):
            if nearest[x] >= 0:
                edge = x
            else:
                right[y, x] = right[y, min(2 * edge - x - 1, width - 1)] if edge < width else left[y, x]
    return right


@kernel
def _are_one_surface(first_px: float, second_px: float) -> bool:
    return abs(first_px - second_px) < ONE_SURFACE_PX + ONE_SURFACE_SHARE * first_px
