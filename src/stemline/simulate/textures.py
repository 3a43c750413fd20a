"""Made-up bark, forest floor and foliage: square BGRA tiles that repeat without a seam."""

from collections.abc import Sequence
from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

SIDE = 256
LEVELS = 9


@dataclass(frozen=True)
class Palette:
    """The tiles that a stand is dressed in."""

    barks: list[np.ndarray]
    floor: np.ndarray
    leaves: list[np.ndarray]
    grass: np.ndarray
    blotches: np.ndarray
    backdrop: np.ndarray


def noise(rng: Generator, roughness: float = 1.2, stretch: float = 1.0, largest: float = SIDE) -> np.ndarray:
    """Unit-variance 1/f^roughness noise, `stretch` times longer down the tile, with no feature over `largest` px."""
    frequency = np.hypot(np.fft.fftfreq(SIDE)[:, None] * stretch, np.fft.rfftfreq(SIDE)) + 1 / largest
    spectrum = np.fft.rfft2(rng.standard_normal((SIDE, SIDE))) / frequency**roughness
    spectrum[0, 0] = 0
    field = np.fft.irfft2(spectrum)
    return (field / field.std()).astype(np.float32)


def _tile(colour: np.ndarray, alpha: np.ndarray | int = 255) -> np.ndarray:
    return np.dstack([np.clip(colour, 0, 255), np.broadcast_to(alpha, (SIDE, SIDE))]).astype(np.uint8)


def _colour(rng: Generator, choices: Sequence[tuple[int, int, int]]) -> np.ndarray:
    return np.array(choices[int(rng.integers(len(choices)))]) * rng.uniform(0.7, 1.25) * rng.uniform(0.9, 1.1, 3)


def bark(rng: Generator) -> np.ndarray:
    kind = rng.choice(["furrowed", "scaly", "smooth", "birch"], p=[0.4, 0.3, 0.18, 0.12])
    colour = _colour(rng, [(62, 80, 104), (84, 92, 100), (58, 84, 130), (48, 56, 66), (112, 122, 128), (70, 96, 96)])
    grain = noise(rng, 0.9, rng.uniform(1, 4))
    if kind == "birch":
        scars = np.clip(noise(rng, 1.5, 0.25, 40) - rng.uniform(0.7, 1.4), 0, 0.4) * 2
        colour, shade = _colour(rng, [(195, 200, 205)]), (1 - scars) * (1 + 0.07 * grain)
    elif kind == "smooth":
        shade = 1 + rng.uniform(0.04, 0.12) * grain + 0.1 * noise(rng, 1.8, 0.7)
    else:
        stretch = rng.uniform(4, 10) if kind == "furrowed" else rng.uniform(1.2, 3)
        ridges = np.minimum(np.abs(noise(rng, 2.6, stretch, rng.uniform(15, 60))), 1)
        shade = 1 + rng.uniform(0.3, 0.9) * (ridges - 0.65) + rng.uniform(0.08, 0.2) * grain
    return _tile(colour * shade[..., None] * (1 + 0.04 * noise(rng)[..., None] * [-1, 0, 1]))


def floor(rng: Generator) -> np.ndarray:
    colour = _colour(rng, [(55, 85, 115), (50, 100, 85), (60, 75, 90), (50, 95, 145), (55, 120, 85), (95, 125, 140)])
    litter = np.ones((SIDE, SIDE), np.float32)
    length, breadth = rng.uniform(3, 9), rng.uniform(0.1, 0.6)
    for x, y, angle, size, shade in rng.uniform((0, 0, 0, 0.5, 0.45), (SIDE, SIDE, 180, 1.5, 1.6), (1200, 5)):
        cv2.ellipse(litter, ((x, y), (2 * length * size, 2 * length * size * breadth), angle), shade, -1)
    shade = litter * (1 + 0.2 * noise(rng, 1.1))
    return _tile(colour * shade[..., None] * (1 + 0.1 * noise(rng, 1.4)[..., None] * [-0.3, -0.3, 1]))


def _foliage_colour(rng: Generator) -> np.ndarray:
    greens = [(45, 105, 65), (40, 80, 50), (50, 135, 100), (60, 100, 70), (40, 150, 130)]
    return _colour(rng, greens if rng.random() < 0.88 else [(40, 115, 175), (50, 85, 125)])


def leaves(rng: Generator) -> np.ndarray:
    """Sprays of leaves or needles that spread from the tile's middle."""
    colour = _foliage_colour(rng)
    tile = _tile(np.broadcast_to(colour, (SIDE, SIDE, 3)), 0)
    length, breadth = rng.uniform(7, 20), rng.choice([0.15, 0.45, 0.6])
    for heading, reach in rng.uniform((0, 60), (2 * np.pi, 108), (rng.integers(9, 18), 2)):
        tip = SIDE / 2 + reach * np.array([np.cos(heading), np.sin(heading)])
        for along, turn, shade in rng.uniform((0.15, -70, 0.45), (1, 70, 1.55), (int(170 / length / breadth**0.6), 3)):
            x, y = SIDE / 2 + along * (tip - SIDE / 2) + rng.normal(0, 6, 2)
            shape = ((x, y), (length, length * breadth), np.degrees(heading) + turn)
            cv2.ellipse(tile, shape, (*(colour * shade).tolist(), 255), -1)
    return tile


def grass(rng: Generator) -> np.ndarray:
    colour = _foliage_colour(rng)
    tile = _tile(np.broadcast_to(colour, (SIDE, SIDE, 3)), 0)
    along = np.linspace(0, 1, 6)
    for root, bend, height, shade in rng.uniform((70, -65, 90, 0.55), (186, 65, 250, 1.6), (60, 4)):
        blade = np.stack([root + bend * along**2, SIDE - height * along], axis=1).astype(np.int32)
        cv2.polylines(tile, [blade], False, (*(colour * shade).tolist(), 255), 2)
    return tile


def random_palette(rng: Generator) -> Palette:
    sprays = [leaves(rng) for _ in range(3)]
    blotches = 128 + 24 * noise(rng, 1.5)[..., None] + 7 * noise(rng, 1.7)[..., None] * [-0.9, 0.3, -0.3]
    far_wood = sprays[0][0, 0, :3] * 0.6 + 25
    backdrop = far_wood * (1 + 0.25 * noise(rng, 1.0, 1)[..., None] + 0.2 * noise(rng, 0.8, 12)[..., None])
    gaps = np.clip(128 + 60 * noise(rng, 1.1), 0, 255)
    barks = [bark(rng) for _ in range(rng.integers(2, 5))]
    return Palette(barks, floor(rng), sprays, grass(rng), _tile(blotches), _tile(backdrop, gaps))


def mip_atlas(tiles: Sequence[np.ndarray]) -> np.ndarray:
    """(tiles, texels, 4): each tile, followed by its copies of half the side, down to one texel."""
    sides = [SIDE >> level for level in range(LEVELS)]
    return np.stack(
        [
            np.concatenate([cv2.resize(tile, (s, s), interpolation=cv2.INTER_AREA).reshape(-1, 4) for s in sides])
            for tile in tiles
        ]
    )
