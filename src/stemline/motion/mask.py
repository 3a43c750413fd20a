"""Hides the machine's own parts, which move with the camera, from the odometry."""

import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import size_of, size_text
from stemline.stereo.rectify import Rectifier

MARGIN_PX = 2  # smoothing and matching spread a part this far
MATCH_REACH_PX = 4


def check_mask(mask: np.ndarray, size: tuple[int, int] | None) -> None:
    if not (isinstance(mask, np.ndarray) and mask.dtype == bool and mask.ndim == 2):
        raise InputError("A mask must be a bool array (H, W), True on the machine's own parts. Try `grey_image > 0`.")
    if size is not None and size_of(mask) != size:
        raise InputError(
            f"The mask is {size_text(size_of(mask))}, but the left camera's images are {size_text(size)}. "
            "Draw it over one of them."
        )
    if mask.all():
        raise InputError("The mask hides the whole image. It must mark the machine's own parts only.")


class Mask:
    """A mask of the left image as shot, rectified and at every level of a pyramid."""

    def __init__(self, as_shot: np.ndarray, rectifier: Rectifier, levels: int) -> None:
        shares = [rectifier.left(as_shot.astype(np.uint8) * 255)]
        for _ in range(levels - 1):
            shares.append(cv2.pyrDown(shares[-1]))
        self.rectified = _grown(shares[0] > 0, MARGIN_PX)
        self._hidden = [self.rectified, *(share > 25 for share in shares[1:])]
        self._near = [_grown(hidden, 1 if level else MATCH_REACH_PX) for level, hidden in enumerate(self._hidden)]

    def burn_out(self, pyramid: list[np.ndarray]) -> None:
        """Make the parts white: the alignment ignores a point that lands on a burnt-out pixel."""
        for image, hidden in zip(pyramid, self._hidden, strict=True):
            np.putmask(image, hidden, 255)

    def touches(self, level: int, x_px: np.ndarray, y_px: np.ndarray) -> np.ndarray:
        """Whether points of that level, at these full-size places, would see the mask's own outline."""
        return self._near[level][np.rint(y_px / 2**level).astype(int), np.rint(x_px / 2**level).astype(int)]


def _grown(mask: np.ndarray, reach_px: int) -> np.ndarray:
    return cv2.dilate(mask.astype(np.uint8), np.ones((2 * reach_px + 1,) * 2, np.uint8)) > 0
