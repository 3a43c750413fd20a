"""The piece of an image in which parts are looked for."""

import math
from functools import cached_property

import numpy as np

from stemline.core.arrays import read_only
from stemline.core.boxes import Box
from stemline.core.compute import kernel
from stemline.core.frame import size_of
from stemline.line.rigid.pyramid import Pyramid

# How much of blue, green and red makes a grey, and what is added. None is the usual grey.
Mix = tuple[float, float, float, float] | None


class Scene:
    """`corner` is the x + i y of its first pixel in the whole image. Indexing by a mix gives its pyramid."""

    def __init__(self, image: np.ndarray, corner: complex = 0j) -> None:
        self.image, self.corner, self.size = image, corner, size_of(image)
        self._pyramids: dict[Mix, Pyramid] = {}

    @staticmethod
    def round(image: np.ndarray, region: Box, reach_px: float) -> "Scene":
        """A region that overlaps the image, and `reach_px` round it."""
        grid = 2 ** max(int(math.log2(reach_px)) - 3, 0)  # so that the pyramid's pixels fall as for the whole image
        left, top = (max(int(start - reach_px) // grid * grid, 0) for start in region[:2])
        right, bottom = (math.ceil(end + reach_px) for end in region.as_xyxy()[2:])
        return Scene(image[top:bottom, left:right], complex(left, top))

    @staticmethod
    def padded(image: np.ndarray, border_px: float) -> "Scene":
        """With the edge repeated outward, so that a thing that fills the image is whole."""
        border = math.ceil(border_px)
        widths = ((border, border), (border, border), (0, 0))[: image.ndim]
        return Scene(np.pad(image, widths, "edge"), complex(-border, -border))

    def __getitem__(self, mix: Mix) -> Pyramid:
        mix = mix if mix and self.has_colour else None
        if mix not in self._pyramids:
            self._pyramids[mix] = Pyramid(_mixed(self.image, mix) if mix else self.image)
        return self._pyramids[mix]

    @cached_property
    def has_colour(self) -> bool:
        """A grey camera's pictures often come as three equal channels."""
        some = self.image[:: self.size[1] // 48 + 1, :: self.size[0] // 48 + 1]
        return some.ndim == 3 and bool(np.abs(some[..., 1:] - some[..., :1].astype(np.int16)).max() > 3)


def _mixed(image: np.ndarray, mix: tuple[float, ...]) -> np.ndarray:
    grey = np.empty(image.shape[:2], np.uint8)
    mix_colours(read_only(image).reshape(-1), np.rint(np.multiply(mix, 256)).astype(np.int32), grey.reshape(-1))
    return grey


@kernel
def mix_colours(pixels: np.ndarray, mix: np.ndarray, grey: np.ndarray) -> None:
    """grey = (mix . (blue, green, red, 1)) / 256, clipped. Several times as fast as `cv2.transform`."""
    blue, green, red, offset = mix[0], mix[1], mix[2], mix[3]
    for i in range(len(grey)):
        total = np.int32(blue * pixels[3 * i] + green * pixels[3 * i + 1] + red * pixels[3 * i + 2] + offset)
        grey[i] = min(max(np.int32(total >> 8), np.int32(0)), np.int32(255))
