"""The network that names a species from a patch of bark."""

from collections.abc import Sequence
from functools import partial

import cv2
import numpy as np
import torch
from numpy.random import Generator
from torch import Tensor, nn
from torch.nn import functional

from stemline.detector.bark import TILE_SHARE, TILE_SIZE, lean_of, tile_extent, upright
from stemline.training.fit import Course, adam_course
from stemline.training.network import STAGE_CHANNELS, backbone, normalised

BATCH = 32
SCALES = np.geomspace(0.1, 1.2, 30).tolist()
PEAK_RATE = 4e-4
STRIP_WIDTHS = 1.2  # of the stem, so that a tile can miss its middle
WIDEST_STRIP_PX = 160


class SpeciesNetwork(nn.Module):
    """(N, H, W, 3) uint8 BGR in; (N, species) logits out.

    Bark is a texture, so it is judged by the mean and spread of every stage's features, not only the last one's.
    """

    def __init__(self, species: int) -> None:
        super().__init__()
        self.entry, self.stages = backbone(pretrained=True)
        features = 2 * sum(STAGE_CHANNELS)
        self.head = nn.Sequential(nn.BatchNorm1d(features), nn.Dropout(0.1), nn.Linear(features, species))
        nn.init.zeros_(self.head[-1].weight)
        self.gain = species**0.5  # the new layer must learn faster, the more species it has to part

    def forward(self, tiles: Tensor) -> Tensor:
        features, summaries = self.entry(normalised(tiles)), []
        for stage in self.stages:
            features = stage(features)
            mean = features.float().mean(dim=(2, 3), keepdim=True)
            summaries += [mean, ((features - mean).square().mean(dim=(2, 3), keepdim=True) + 1e-4).sqrt()]
        return self.gain * self.head(torch.cat(summaries, dim=1).flatten(1))


def bark_strip(image: np.ndarray, axis_px: np.ndarray, width_px: float) -> np.ndarray:
    """A whole stem, stood upright."""
    across = STRIP_WIDTHS * width_px
    columns = min(round(across), WIDEST_STRIP_PX)
    extent = np.array([across, axis_px[0, 1] - axis_px[1, 1]])
    size = (columns, max(round(extent[1] * columns / across), 2))
    return upright(image, axis_px.mean(axis=0), lean_of(axis_px), extent, size)


def species_course(strips: Sequence[Sequence[np.ndarray]], steps: int, seed: int) -> Course:
    """`strips` holds a list for each species. Every species is drawn equally often, and wide stems most."""
    widths = [np.array([min(strip.shape[1], TILE_SIZE[0]) for strip in own]) for own in strips]
    chances = [own / own.sum() for own in widths]

    def batch(step: int) -> tuple[np.ndarray, np.ndarray]:
        rng = np.random.default_rng([seed, 2, step])
        species = rng.integers(len(strips), size=BATCH)
        chosen = [strips[row][rng.choice(len(strips[row]), p=chances[row])] for row in species]
        return np.stack([_tile(rng, strip) for strip in chosen]), species

    loss = partial(functional.cross_entropy, label_smoothing=0.05)
    return adam_course(SpeciesNetwork(len(strips)), steps, PEAK_RATE, batch, loss)


def calibrate(network: SpeciesNetwork, tiles: np.ndarray, species: np.ndarray) -> None:
    """Scale the logits so that confidences hold on stems that were not trained on. `tiles` has a row a stem."""
    with torch.no_grad():
        logits = torch.stack([network(own).mean(dim=0) for own in torch.from_numpy(tiles)])
    network.gain *= min(SCALES, key=lambda scale: functional.cross_entropy(scale * logits, torch.from_numpy(species)))


def _tile(rng: Generator, strip: np.ndarray) -> np.ndarray:
    """Colour tells species apart, so it varies less than it does for the stem network."""
    rows, columns = strip.shape[:2]
    width = TILE_SHARE * columns / STRIP_WIDTHS * rng.uniform(0.6, 1.2)
    centre = np.array([columns / 2 + rng.uniform(-0.4, 0.4) * (columns - width), rows * rng.uniform(0.15, 0.8)])
    shrinking = min(rng.uniform(12, 60) / width, 1) if rng.random() < 0.3 else 1  # as seen from further off
    extent = tile_extent(shrinking * width)
    seen = np.minimum(np.rint(extent), TILE_SIZE).astype(int).tolist()
    tile = cv2.resize(upright(strip, centre, rng.normal(0, 0.02), extent / shrinking, (seen[0], seen[1])), TILE_SIZE)
    tile = cv2.flip(tile, 1) if rng.random() < 0.5 else tile
    pixels = (tile.astype(np.float32) / 255) ** rng.lognormal(0, 0.1)
    pixels = pixels.mean(axis=2, keepdims=True) if rng.random() < 0.04 else pixels * rng.lognormal(0, 0.04, 3)
    pixels = pixels * np.exp(np.linspace(rng.normal(0, 0.2), rng.normal(0, 0.2), TILE_SIZE[0]))[:, None]
    haze = 0.3 * rng.random() ** 4
    pixels = (1 - haze) * pixels + 0.75 * haze + rng.normal(0, rng.uniform(0, 0.008), (*TILE_SIZE[::-1], 1))
    return np.broadcast_to(255 * pixels.clip(0, 1), tile.shape).astype(np.uint8)
