"""Dense disparity of a rectified pair."""

from numbers import Integral

import cv2
import numpy as np

from stemline.core.compute import share
from stemline.core.devices import wants_gpu
from stemline.core.errors import InputError
from stemline.core.frame import as_grey, check_pair
from stemline.core.rig import Pinhole
from stemline.stereo.lanes import BLOCK
from stemline.stereo.sgm import REACH, drop_specks, match_strip

RANGES_PX = (64, 128, 256)  # each is compiled once; lengths that are no power of two compile to slow code
MAX_DISPARITY_PX = RANGES_PX[-1]
STRIP_PAIR_ROWS = 256
WARM_UP_ROWS = 8


def disparity(left: np.ndarray, right: np.ndarray, max_disparity: int = 64, device: str = "cpu") -> np.ndarray:
    """How far left each pixel of `left` lies in `right`: float32 pixels below `max_disparity`, NaN where unknown."""
    check_pair(left, right)
    if not isinstance(max_disparity, Integral) or not 4 <= max_disparity <= MAX_DISPARITY_PX:
        raise InputError(
            f"max_disparity must be a whole number from 4 to {MAX_DISPARITY_PX}, not {max_disparity!r}. "
            "For a wider range, shrink the images."
        )
    if wants_gpu(device):
        raise InputError("This stemline cannot use a GPU. Give the device cpu.")
    height, width = left.shape[:2]
    left, flipped = (
        cv2.copyMakeBorder(image, REACH, REACH, REACH, REACH + BLOCK, cv2.BORDER_REPLICATE)
        for image in (as_grey(left), cv2.flip(as_grey(right), 1))
    )
    blocks = (0,) * (_compiled_range(max_disparity) // BLOCK)
    result = np.empty((height, width), np.float32)
    count = 2 * -(-height // STRIP_PAIR_ROWS)  # set by the image alone, so any number of cores gives one result

    def match(strip: int) -> None:
        start, stop = height * strip // count, height * (strip + 1) // count
        match_strip(left, flipped, blocks, int(max_disparity), max(start - WARM_UP_ROWS, 0), start, stop, result)
        drop_specks(cv2.medianBlur(result[start:stop], 3), result[start:stop])

    share(match, range(count))
    return result


def disparity_range(pinhole: Pinhole, nearest_m: float) -> int:
    """The `max_disparity` that sees things as near as `nearest_m`, in the matcher's steps."""
    return _compiled_range(pinhole.focal_px * pinhole.baseline_m / nearest_m)


def _compiled_range(wanted_px: float) -> int:
    return next((size for size in RANGES_PX if size >= wanted_px), MAX_DISPARITY_PX)
