"""The network that names a species from a patch of bark."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import timm
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from stemline.core.errors import InputError
from stemline.detector.bark import TILE_SHARE, TILE_SIZE, bark_tile, lean_of
from stemline.training.fit import Course, adam_course
from stemline.training.network import BACKBONE, normalised, prepare

BATCH = 32
HEAD_GAIN = 8  # the new last layer has far more to learn than the rest
STRIP_WIDTHS = 1.2  # of the stem, so that a tile can miss its middle
WIDEST_STRIP_PX = 160


class SpeciesNetwork(nn.Module):
    """(N, H, W, 3) uint8 BGR in; (N, species) logits out."""

    def __init__(self, species: int) -> None:
        super().__init__()
        try:
            self.backbone = prepare(timm.create_model(BACKBONE, pretrained=True, num_classes=species, drop_rate=0.2))
        except Exception as error:  # the hub's client passes on whatever its transport raises
            raise InputError(
                f"Species start from timm/{BACKBONE}, which could not be fetched from huggingface.co "
                f"({type(error).__name__}). Connect once, and it is kept."
            ) from None
        nn.init.zeros_(self.backbone.classifier.weight)

    def forward(self, tiles: Tensor) -> Tensor:
        return HEAD_GAIN * self.backbone(normalised(tiles))


def bark_strip(image: np.ndarray, axis_px: np.ndarray, width_px: float) -> np.ndarray:
    """A whole stem, stood upright."""
    across = STRIP_WIDTHS * width_px
    columns = min(round(across), WIDEST_STRIP_PX)
    rows = max(round((axis_px[0, 1] - axis_px[1, 1]) * columns / across), 2)
    return bark_tile(image, axis_px.mean(axis=0), lean_of(axis_px), across, (columns, rows))


def species_course(strips: Sequence[Sequence[np.ndarray]], steps: int, seed: int) -> Course:
    """`strips` holds a list for each species. Every species is drawn equally often."""

    def batch(step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([seed, 2, step])
        species = rng.integers(len(strips), size=BATCH)
        chosen = [strips[row] for row in species]
        return np.stack([_tile(rng, own[int(rng.integers(len(own)))]) for own in chosen]), species

    loss = partial(functional.cross_entropy, label_smoothing=0.05)
    return adam_course(SpeciesNetwork(len(strips)), steps, 6e-4, batch, loss)


def _tile(rng: Generator, strip: np.ndarray) -> np.ndarray:
    """Colour tells species apart, so it varies less than it does for the stem network."""
    rows, columns = strip.shape[:2]
    width = TILE_SHARE * columns / STRIP_WIDTHS * rng.uniform(0.6, 1.2)
    centre = np.array([columns / 2 + rng.uniform(-0.4, 0.4) * (columns - width), rows * rng.uniform(0.15, 0.8)])
    tile = bark_tile(strip, centre, rng.normal(0, 0.05), width, TILE_SIZE)
    if rng.random() < 0.4 and (further := rng.uniform(10, 60)) < min(width, TILE_SIZE[0]):
        tile = cv2.resize(
            tile, None, fx=further / TILE_SIZE[0], fy=further / TILE_SIZE[0], interpolation=cv2.INTER_AREA
        )
        tile = cv2.resize(tile, TILE_SIZE)
    tile = cv2.flip(tile, 1) if rng.random() < 0.5 else tile
    pixels = (tile.astype(np.float32) / 255) ** rng.lognormal(0, 0.15)
    pixels = pixels.mean(axis=2, keepdims=True) if rng.random() < 0.08 else pixels * rng.lognormal(0, 0.06, 3)
    pixels = pixels * np.exp(np.linspace(rng.normal(0, 0.3), rng.normal(0, 0.3), TILE_SIZE[0]))[:, None]
    haze = 0.5 * rng.random() ** 4
    pixels = (1 - haze) * pixels + 0.75 * haze + rng.normal(0, rng.uniform(0, 0.015), (*TILE_SIZE[::-1], 1))
    return np.broadcast_to(255 * pixels.clip(0, 1), tile.shape).astype(np.uint8)
