"""Dresses a stand in the shapes that the ray caster draws: cones for wood, cut-out cards for foliage."""

from dataclasses import dataclass, replace
from typing import NamedTuple

import cv2
import numpy as np
from numpy.random import Generator
from scipy.spatial import KDTree

from stemline.simulate.stand import BREAST_HEIGHT_M, Stems, Terrain, scatter
from stemline.simulate.textures import Palette, mip_atlas, noise

VIEW_RANGE_M = 42.0
SUN_CELL_M = 0.08
FLOOR, BLOTCHES, BACKDROP = np.arange(3, dtype=np.int32)  # typed as a shape's texture is, so one look-up is compiled
GRASS, FIRST_LEAVES = 3, 4
ARTIFICIAL = -1  # the stem_id of people and of what they built

_VECTOR = ("f8", 3)
CONE = np.dtype(
    [
        ("start", *_VECTOR),
        ("end", *_VECTOR),
        ("start_radius", "f8"),
        ("end_radius", "f8"),
        ("tint", *_VECTOR),
        ("tile_height_m", "f8"),
        ("tiles_around", "f8"),
        ("texture", "i4"),
        ("stem_id", "i4"),
    ]
)
CARD = np.dtype(
    [
        ("centre", *_VECTOR),
        ("across", *_VECTOR),
        ("down", *_VECTOR),
        ("tint", *_VECTOR),
        ("sway", *_VECTOR),
        ("texture", "i4"),
        ("stem_id", "i4"),
    ]
)


class Light(NamedTuple):
    """Colours are BGR; `sun` and `ambient` multiply a surface's own colour."""

    to_sun: np.ndarray
    sun: np.ndarray
    ambient: np.ndarray
    sky: np.ndarray
    mist: np.ndarray
    mist_per_m: float
    sunlit: np.ndarray  # share of the sun that passes the canopy, on a repeating grid seen from the sun


@dataclass(frozen=True)
class Scene:
    terrain: Terrain
    stems: Stems
    cones: np.ndarray
    cards: np.ndarray
    atlas: np.ndarray
    light: Light


def random_light(rng: Generator, sun: float, mist: float) -> Light:
    """`sun` and `mist` run from 0 (none) to 1 (harsh patches; 15 m of sight)."""
    azimuth, elevation = rng.uniform(0, 2 * np.pi), rng.uniform(0.3, 1.1)
    to_sun = np.array([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)]) * np.cos(elevation)
    gaps = cv2.resize(np.pad(noise(rng, 1.5, largest=40), 1, "wrap"), None, fx=2, fy=2)[2:-2, 2:-2]
    warmth = rng.uniform(0, 0.2)
    return Light(
        to_sun,
        sun * 1.5 * np.array([1 - warmth, 1, 1 + warmth]),
        (1.15 - 0.45 * sun) * np.array([1 + warmth / 3, 1, 1 - warmth / 3]),
        np.array([255, 245, 235]) * rng.uniform(0.85, 1.2),
        rng.uniform(150, 220) * rng.uniform(0.92, 1.08, 3),
        0.004 + 0.08 * mist,
        np.clip(3 * (gaps - rng.uniform(-0.2, 0.7)), 0, 1).astype(np.float64),
    )


def make_cones(start: np.ndarray, end: np.ndarray, start_radius: np.ndarray, end_radius: np.ndarray) -> np.ndarray:
    cones = np.zeros(start.shape[:-1], CONE)
    cones["start"], cones["end"], cones["start_radius"], cones["end_radius"] = start, end, start_radius, end_radius
    cones["tint"], cones["tile_height_m"], cones["tiles_around"] = 1, 0.7, 1
    return cones


def directions(rng: Generator, count: int, rise: tuple[float, float]) -> np.ndarray:
    azimuth, elevation = rng.uniform(0, 2 * np.pi, count), rng.uniform(*rise, count)
    return np.stack([np.cos(azimuth), np.sin(azimuth), np.tan(elevation)], axis=1) * np.cos(elevation)[:, None]


def _trunks(rng: Generator, stems: Stems, barks: np.ndarray) -> np.ndarray:
    count = len(stems)
    low = np.tile([-0.6, 0.12, 0.45, BREAST_HEIGHT_M], (count, 1))
    bole = BREAST_HEIGHT_M + (stems.crown_base_m[:, None] - BREAST_HEIGHT_M) * [0.25, 0.55, 1]
    heights = np.concatenate([low, bole, stems.height_m[:, None]], axis=1)
    radii = stems.diameter_m(heights) / 2
    radii[:, :3] *= 1 + rng.uniform(0.05, 0.3, (count, 1)) * [4, 0.9, 0.2]
    nodes = stems.axis_m(heights)
    cones = make_cones(nodes[:, :-1], nodes[:, 1:], radii[:, :-1], radii[:, 1:])
    cones["tint"] = rng.uniform(0.7, 1.25, (count, 1, 1)) * rng.uniform(0.95, 1.05, (count, 1, 3))
    cones["tile_height_m"] = rng.uniform(0.5, 1.1, (count, 1))
    cones["tiles_around"] = np.ceil(np.pi * stems.dbh_m / 0.7)[:, None]
    cones["texture"] = rng.choice(barks, (count, 1))
    cones["stem_id"] = np.arange(1, count + 1)[:, None]
    return cones


def _branches(rng: Generator, stems: Stems, trunks: np.ndarray, low_branches: float) -> np.ndarray:
    """Thin low branches on some stems, and limbs where each crown begins."""
    twigs = np.repeat(np.arange(len(stems)), rng.poisson(low_branches * rng.uniform(0, 24, len(stems))))
    limbs = np.repeat(np.arange(len(stems)), 3)
    owner = np.concatenate([twigs, limbs])
    share = np.concatenate([rng.uniform(0.15, 1, len(twigs)), rng.uniform(1, 1.25, len(limbs))])
    start = stems[owner].axis_m((share * stems.crown_base_m[owner])[:, None])[:, 0]
    reach = np.concatenate(
        [
            directions(rng, len(twigs), (-0.45, 0.5)) * rng.uniform(0.3, 1.5, (len(twigs), 1)),
            directions(rng, len(limbs), (0.1, 1.0)) * rng.uniform(1.5, 3, (len(limbs), 1)),
        ]
    )
    radius = np.concatenate([rng.uniform(0.005, 0.016, len(twigs)), 0.13 * stems.dbh_m[limbs]])
    cones = make_cones(start, start + reach, radius, 0.35 * radius)
    cones["texture"], cones["tint"] = trunks["texture"][owner, 0], 0.75 * trunks["tint"][owner, 0]
    return cones


def _deadwood(rng: Generator, terrain: Terrain, path_xy: np.ndarray, barks: np.ndarray, shrubs: float) -> np.ndarray:
    """Fallen logs and sticks."""
    xy = scatter(rng, path_xy, 20, 0.01 + 0.05 * shrubs)
    radius = np.clip(rng.lognormal(-3.4, 0.7, len(xy)), 0.01, 0.16)
    far_xy = xy + directions(rng, len(xy), (0, 0))[:, :2] * (0.5 + 25 * radius[:, None])
    lift = radius[:, None] * [0, 0, 0.6]
    cones = make_cones(terrain.on_ground(xy) + lift, terrain.on_ground(far_xy) + lift, radius, 0.7 * radius)
    cones["texture"] = rng.choice(barks, len(xy))
    return cones


def make_cards(
    rng: Generator, centres: np.ndarray, radius_m: np.ndarray, texture: np.ndarray | int, tilt: float
) -> np.ndarray:
    count = len(centres)
    normal = directions(rng, count, (-tilt, tilt))
    across = np.cross(normal, [0, 0, 1])
    across /= np.linalg.norm(across, axis=1, keepdims=True)
    cards = np.zeros(count, CARD)
    cards["centre"], cards["texture"] = centres, texture
    cards["across"], cards["down"] = across * radius_m[:, None], np.cross(normal, across) * radius_m[:, None]
    cards["tint"] = rng.uniform(0.6, 1.3, (count, 1)) * rng.uniform(0.92, 1.08, (count, 3))
    cards["sway"] = rng.normal(0, 1, (count, 3)) * [1, 1, 0.4]
    return cards


def _foliage(
    rng: Generator, terrain: Terrain, stems: Stems, path_xy: np.ndarray, sprays: np.ndarray, shrubs: float
) -> np.ndarray:
    owner = np.repeat(np.arange(len(stems)), 14)
    radius = rng.uniform(0.7, 1.5, len(owner))
    rise = rng.uniform(0, 1, len(owner)) ** 2 * (stems.height_m - stems.crown_base_m)[owner] * 0.8
    centres = stems[owner].axis_m((stems.crown_base_m[owner] + 0.6 * radius + rise)[:, None])[:, 0]
    centres[:, :2] += rng.normal(0, 0.8, (len(owner), 2))
    crowns = make_cards(rng, centres, radius, rng.choice(sprays, len(stems))[owner], 0.9)

    bushes = terrain.on_ground(scatter(rng, path_xy, VIEW_RANGE_M - 8, 0.14 * shrubs))
    owner = np.repeat(np.arange(len(bushes)), 9)
    size = np.clip(rng.lognormal(-0.1, 0.4, len(bushes)), 0.3, 2.4)[owner]
    centres = bushes[owner] + size[:, None] * rng.uniform((-0.4, -0.4, 0.1), (0.4, 0.4, 0.8), (len(owner), 3))
    radius = np.sqrt(size) * rng.uniform(0.25, 0.45, len(owner))
    undergrowth = make_cards(rng, centres, radius, rng.choice(sprays, len(bushes))[owner], 0.9)

    tufts = terrain.on_ground(scatter(rng, path_xy, 16, 2.0 * shrubs))
    radius = rng.uniform(0.08, 0.24, len(tufts))
    herbs = make_cards(rng, tufts + radius[:, None] * [0, 0, 0.9], radius, GRASS, 0.3)
    return np.concatenate([crowns, undergrowth, herbs])


def dress(
    rng: Generator,
    terrain: Terrain,
    stems: Stems,
    path_m: np.ndarray,
    palette: Palette,
    light: Light,
    shrubs: float,
    low_branches: float,
) -> Scene:
    """Add bark, branches and foliage around the camera's path, which is kept clear."""
    tiles = [palette.floor, palette.blotches, palette.backdrop, palette.grass, *palette.leaves, *palette.barks]
    sprays = FIRST_LEAVES + np.arange(len(palette.leaves))
    barks = sprays[-1] + 1 + np.arange(len(palette.barks))
    path = KDTree(path_m)

    trunks = _trunks(rng, stems, barks)
    branches = _branches(rng, stems, trunks, low_branches)
    clearance = np.minimum(path.query(branches["end"])[0], path.query((branches["start"] + branches["end"]) / 2)[0])
    deadwood = _deadwood(rng, terrain, path_m[:, :2], barks, shrubs)
    cards = _foliage(rng, terrain, stems, path_m[:, :2], sprays, shrubs)
    cards = cards[path.query(cards["centre"])[0] > 0.5 + np.linalg.norm(cards["across"], axis=1)]
    cones = np.concatenate([trunks.ravel(), branches[clearance > 0.5], deadwood])
    return Scene(terrain, stems, cones, cards, mip_atlas(tiles), light)


def fork_high(rng: Generator, scene: Scene, rows: np.ndarray) -> Scene:
    """Each stem in `rows` grows a second leader from 1.8 to 2.8 m up, and stays one stem."""
    stems, at_m = scene.stems[rows], rng.uniform(1.8, 2.8, (len(rows), 1))
    start, radius = stems.axis_m(at_m)[:, 0], 0.4 * stems.diameter_m(at_m)[:, 0]
    end = start + directions(rng, len(rows), (1.3, 1.42)) * 0.6 * stems.height_m[:, None]
    leaders = scene.cones[np.unique(scene.cones["stem_id"], return_index=True)[1][-len(scene.stems) :][rows]]
    leaders["start"], leaders["end"], leaders["start_radius"], leaders["end_radius"] = start, end, radius, 0.3 * radius
    return replace(scene, cones=np.concatenate([scene.cones, leaders]))
