"""Dense disparity of a rectified pair."""

from importlib.util import find_spec
from itertools import pairwise
from numbers import Integral

import cv2
import numpy as np

from stemline.core.cores import share
from stemline.core.devices import gpu_libraries_missing, wants_gpu
from stemline.core.errors import InputError
from stemline.core.frame import as_grey, check_pair
from stemline.core.rig import Pinhole
from stemline.stereo.lanes import BLOCK
from stemline.stereo.sgm import MAX_DISPARITY_PX, REACH, Strip, drop_specks, match_strip

RANGES_PX = (64, 128, MAX_DISPARITY_PX)  # each is compiled once; lengths that are no power of two compile to slow code
STRIP_PAIR_ROWS = 256
WARM_UP_ROWS = 8


def disparity(left: np.ndarray, right: np.ndarray, max_disparity: int = 64, device: str = "cpu") -> np.ndarray:
    """How far left each pixel of `left` lies in `right`: float32 pixels below `max_disparity`, NaN where unknown.

    The devices cpu and cuda give the same values.
    """
    check_pair(left, right)
    check_range(max_disparity)
    left, right, count, strips = as_grey(left), as_grey(right), _compiled_range(max_disparity), _strips(len(left))
    if wants_gpu(device):
        if not find_spec("numba_cuda"):
            raise gpu_libraries_missing()
        from stemline.stereo import gpu

        return gpu.match(left, right, count, int(max_disparity), strips)
    result = np.empty(left.shape, np.float32)
    left, flipped = (
        cv2.copyMakeBorder(image, REACH, REACH, REACH, REACH + BLOCK, cv2.BORDER_REPLICATE)
        for image in (left, cv2.flip(right, 1))
    )

    def match(strip: Strip) -> None:
        match_strip(left, flipped, (0,) * (count // BLOCK), int(max_disparity), *strip, result)
        rows = result[strip.start : strip.stop]
        drop_specks(cv2.medianBlur(rows, 3), rows)

    share(match, strips)
    return result


def check_range(max_disparity: int) -> None:
    if not isinstance(max_disparity, Integral) or not 4 <= max_disparity <= MAX_DISPARITY_PX:
        raise InputError(
            f"max_disparity must be a whole number from 4 to {MAX_DISPARITY_PX}, not {max_disparity!r}. "
            "For a wider range, shrink the images."
        )


def _strips(height: int) -> list[Strip]:
    count = 2 * -(-height // STRIP_PAIR_ROWS)  # set by the image alone, so any number of cores gives one result
    edges = [height * strip // count for strip in range(count + 1)]
    return [Strip(max(start - WARM_UP_ROWS, 0), start, stop) for start, stop in pairwise(edges)]


def disparity_range(pinhole: Pinhole, nearest_m: float) -> int:
    """The `max_disparity` that sees things as near as `nearest_m`, in the matcher's steps."""
    return _compiled_range(pinhole.focal_px * pinhole.baseline_m / nearest_m)


def _compiled_range(wanted_px: float) -> int:
    return next((size for size in RANGES_PX if size >= wanted_px), MAX_DISPARITY_PX)
