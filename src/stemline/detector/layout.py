"""What the stem network reads and writes. Training and inference both follow this file.

The image is squashed to half its height, since a stem's width needs more pixels than its length. The output is a grid
of cells. A cell on a stem's centre line describes the whole stem, in pixels of the network's input.
"""

import cv2
import numpy as np

from stemline.core.frame import as_bgr

CELL_WIDTH_PX = 4
CELL_HEIGHT_PX = 8

CENTRE = 0  # logit of "a centre line passes here"
OFFSET = 1  # to the centre line, in half-widths, or in OFFSET_FLOOR_PX if that is more
LOG_WIDTH = 2  # log(width / CELL_HEIGHT_PX)
SLOPE = 3  # dx/dy of the centre line
TO_TOP = 4  # log(1 + rows of cells to the canopy base)
TO_BASE = 5  # log(1 + rows of cells to the ground)
ARTIFICIAL = 6  # logit of "this shows a person or something built"; on every cell
CHANNELS = 7

OFFSET_FLOOR_PX = 4.0
SQUASH = 2
LONGEST_RATIO = 10 / 3
STRIDE_PX = 32
DARKEST_MEAN = 0.25
MOST_GAIN = 4


def input_size(size: tuple[int, int], short_side_px: int) -> tuple[int, int]:
    """The network's (width, height) for an image: 512x192 for VGA and a short side of 384."""
    scale = short_side_px * min(1 / min(size), LONGEST_RATIO / max(size))
    width, height = (max(round(side * scale / STRIDE_PX), 1) * STRIDE_PX for side in (size[0], size[1] / SQUASH))
    return width, height


def scaled(image: np.ndarray, target: tuple[int, int]) -> np.ndarray:
    """uint8 BGR at the size `target`."""
    while image.shape[1] >= 2 * target[0]:  # halving is fast, and leaves the last step little to alias
        image = cv2.resize(image, (image.shape[1] // 2, max(image.shape[0] // 2, 1)), interpolation=cv2.INTER_AREA)
    return as_bgr(cv2.resize(image, target, interpolation=cv2.INTER_LINEAR))


def brightened(pixels: np.ndarray, darkest_mean: float) -> np.ndarray:
    """A picture with a lower mean, from 0 to 1, is stretched to the full range, then lifted by a gamma."""
    sample = pixels[::4, ::4]
    mean = max(cv2.mean(sample)[1], 1) / 255
    if mean >= darkest_mean:
        return pixels
    gain = min(255 / max(int(sample.max()), 1), MOST_GAIN)
    gamma = np.clip(np.log(darkest_mean) / np.log(min(gain * mean, darkest_mean)), 0.5, 1)
    return cv2.LUT(pixels, (255 * np.minimum(np.linspace(0, gain, 256), 1) ** gamma).astype(np.uint8))
