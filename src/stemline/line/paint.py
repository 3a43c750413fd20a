"""A part's colour, which edges alone cannot tell."""

from typing import NamedTuple

import cv2
import numpy as np

from stemline.line.probes import surroundings
from stemline.line.sightings import Sightings

SPOTS = 49
OTHER_COLOUR = 0.6  # daylight against a filament lamp is about 0.4
DARK_GREYS = 24.0  # added to each channel, since the hue of a dark pixel is noise
STANDS_OUT_GREYS = 25
_OPPONENTS = np.array([[0, -1, 1], [1, -0.5, -0.5]], np.float32).T  # red against green, and blue against both


class Paint(NamedTuple):
    """The hues, as logarithms of ratios, at some `spots` x + i y on the part."""

    spots: np.ndarray
    hues: np.ndarray

    @staticmethod
    def of(image: np.ndarray, on_part: np.ndarray, centre: complex) -> "Paint | None":
        """None for a picture without colour. What looks like the part's surroundings may be seen through a hole."""
        if not has_colour(image):
            return None
        smooth = cv2.blur(image, (3, 3))
        stands_out = on_part & (np.abs(offsets_from_surroundings(smooth, on_part)).max(axis=2) > STANDS_OUT_GREYS)
        solid = cv2.erode(stands_out.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        rows, columns = np.nonzero(solid if solid.sum() > 0.1 * on_part.sum() else on_part)
        picked = np.random.default_rng(0).choice(len(rows), SPOTS)
        return Paint(columns[picked] + 1j * rows[picked] - centre, _hues(smooth[rows[picked], columns[picked]]))

    def distances(self, image: np.ndarray, found: Sightings) -> np.ndarray:
        """How far off each sighting's colour is: the median over the spots, since some may be covered or glint."""
        places = found.places(self.spots) + (0.5 + 0.5j)
        rows, columns = places.imag.clip(0, image.shape[0] - 1), places.real.clip(0, image.shape[1] - 1)
        offsets = _hues(image[rows.astype(int), columns.astype(int)]) - self.hues
        return np.sqrt(np.sort(np.vecdot(offsets, offsets))[:, SPOTS // 2])


def offsets_from_surroundings(image: np.ndarray, on_part: np.ndarray) -> np.ndarray:
    return image - np.median(image[surroundings(on_part)], axis=0).astype(np.float32)


def has_colour(image: np.ndarray) -> bool:
    """A grey camera's pictures often come as three equal channels."""
    if image.ndim == 2:
        return False
    some = image[:: max(image.shape[0] // 32, 1), :: max(image.shape[1] // 32, 1)].astype(np.int16)
    return bool(np.abs(some[..., 0] - some[..., 2]).max() > 3 or np.abs(some[..., 0] - some[..., 1]).max() > 3)


def _hues(pixels: np.ndarray) -> np.ndarray:
    return np.log(pixels + np.float32(DARK_GREYS)) @ _OPPONENTS
