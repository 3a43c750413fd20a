"""A part's colour and shade, which edges alone cannot tell."""

from typing import NamedTuple

import cv2
import numpy as np

from stemline.line.rigid.edges import surroundings
from stemline.line.rigid.scene import Mix, Scene
from stemline.line.rigid.sightings import Sightings

SPOTS = 49
OTHER_HUE = 0.6  # light that is a third redder and a third less blue moves a hue by 0.5
DARK_GREYS = 24.0  # added to each channel, since the hue of a dark pixel is noise
STANDS_OUT_GREYS, CLEAR_GREYS = 25, 80
VIVID_GREYS = 45  # compression leaves little but a blur of paler colours
# Of the logarithms of blue, green and red: red against green, blue against both, and their mean.
_OPPONENTS = np.array([[0, -1, 1], [1, -0.5, -0.5], [1 / 3, 1 / 3, 1 / 3]], np.float32).T


class Paint(NamedTuple):
    """The (N, 3) `tones` at some `spots` x + i y on the part."""

    spots: np.ndarray
    tones: np.ndarray
    has_colour: bool

    @staticmethod
    def of(image: np.ndarray, on_part: np.ndarray, centre: complex) -> "Paint":
        """What looks like the part's surroundings is left out, since it may be seen through a hole."""
        smooth = np.atleast_3d(cv2.blur(image, (3, 3)))
        stands_out = on_part & (np.abs(_from_surroundings(smooth, on_part)).max(axis=2) > STANDS_OUT_GREYS)
        solid = cv2.erode(stands_out.astype(np.uint8), np.ones((3, 3), np.uint8)) > 0
        rows, columns = np.nonzero(solid if solid.sum() > 0.1 * on_part.sum() else on_part)
        picked = np.random.default_rng(0).choice(len(rows), SPOTS)
        rows, columns = rows[picked], columns[picked]
        return Paint(columns + 1j * rows - centre, _tones(smooth[rows, columns]), Scene(image).has_colour)

    def distances(self, scene: Scene, found: Sightings) -> tuple[np.ndarray, np.ndarray]:
        """How far off each sighting's hue and shade are: medians over the spots, since some may be covered or glint."""
        places, (width, height) = found.places(self.spots) + (0.5 + 0.5j), scene.size
        rows, columns = places.imag.clip(0, height - 1).astype(int), places.real.clip(0, width - 1).astype(int)
        offsets = np.square(_tones(np.atleast_3d(scene.image)[rows, columns]) - self.tones)
        offsets[..., 1] = (offsets[..., 0] + offsets[..., 1]) * (self.has_colour and scene.has_colour)
        hue, shade = np.sqrt(np.sort(offsets[..., 1:], axis=1)[:, SPOTS // 2]).T
        return hue, shade


def clearest_mix(image: np.ndarray, on_part: np.ndarray) -> Mix:
    """Grey or, for a part that stands out more by its colour, a mix in which the belt is one grey, shadows and all."""
    if image.ndim == 2:
        return None
    belt, offsets = np.median(image[surroundings(on_part)], axis=0) + 1, _from_surroundings(image, on_part)[on_part]
    aside = offsets - np.outer(offsets @ belt / (belt @ belt), belt)
    coloured = np.linalg.norm(aside, axis=1) > STANDS_OUT_GREYS
    # A white body with coloured print would lose its outline.
    white = ~coloured & (offsets.min(axis=1) > STANDS_OUT_GREYS)
    if coloured.sum() <= max(0.5 * np.sum(np.abs(offsets).max(axis=1) > STANDS_OUT_GREYS), 8 * white.sum()):
        return None
    way, in_grey = np.median(aside[coloured], axis=0), np.median(offsets[coloured] @ (0.114, 0.587, 0.299))
    if abs(in_grey) > CLEAR_GREYS or np.linalg.norm(way) < VIVID_GREYS:
        return None
    # With the part as much lighter or darker than the belt as in grey, it may still be found in a grey picture.
    blue, green, red = (way * np.copysign(1 / np.linalg.norm(way), in_grey)).round(3).tolist()
    return blue, green, red, 64.0 if in_grey >= 0 else 192.0


def _from_surroundings(image: np.ndarray, on_part: np.ndarray) -> np.ndarray:
    return image - np.median(image[surroundings(on_part)], axis=0).astype(np.float32)


def _tones(pixels: np.ndarray) -> np.ndarray:
    return np.log(pixels + np.full(3, DARK_GREYS, np.float32)) @ _OPPONENTS
