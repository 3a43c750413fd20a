"""The piece of an image in which parts are looked for."""

import math
from functools import cached_property

import numpy as np

from stemline.core.boxes import Box
from stemline.core.frame import size_of
from stemline.line.rigid.pyramid import Pyramid


class Scene:
    """`corner` is the x + i y of its first pixel in the whole image. Indexing by a channel gives that one's pyramid."""

    def __init__(self, image: np.ndarray, corner: complex = 0j) -> None:
        self.image, self.corner, self.size = image, corner, size_of(image)
        self._pyramids: dict[int, Pyramid] = {}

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

    def __getitem__(self, channel: int) -> Pyramid:
        if channel not in self._pyramids:
            self._pyramids[channel] = Pyramid(self.image, channel)
        return self._pyramids[channel]

    @cached_property
    def has_colour(self) -> bool:
        """A grey camera's pictures often come as three equal channels."""
        some = self.image[:: self.size[1] // 48 + 1, :: self.size[0] // 48 + 1]
        return some.ndim == 3 and bool(np.abs(some[..., 1:] - some[..., :1].astype(np.int16)).max() > 3)
