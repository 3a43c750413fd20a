"""Labelled views of widely varied stands."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from stemline.core.compute import share
from stemline.core.pose import Pose
from stemline.simulate.camera import render, stems_in_view
from stemline.simulate.scene import VIEW_RANGE_M, Scene, dress, random_light
from stemline.simulate.stand import Stems, Terrain, grow_stems, random_diameters_m, random_terrain, scatter
from stemline.simulate.textures import Palette, random_palette
from stemline.simulate.walk import aim
from stemline.training.photos import Photos
from stemline.training.targets import OUTLINE_POINTS, UNLABELLED, Labelled

SIZE = (640, 448)
VIEWS_PER_STAND = 4
STREAM = 7919  # keeps these stands apart from the walks of `stemline simulate`, whatever their seed


def render_views(stands: int, photos: Photos, seed: int) -> list[Labelled]:
    views: dict[int, list[Labelled]] = {}

    def visit(index: int) -> None:
        rng = np.random.default_rng([STREAM, seed, index])
        terrain = random_terrain(rng, 0.4 * rng.random() ** 3)
        stems = _stems(rng, terrain)
        poses = [_pose(rng, terrain, stems) for _ in range(VIEWS_PER_STAND)]
        eyes = np.array([pose.translation for pose in poses])
        light = random_light(rng, rng.choice([0, rng.random(), rng.random()]), rng.random() ** 3)
        scene = dress(
            rng, terrain, stems, eyes, _palette(rng, photos), light, 1.6 * rng.random() ** 2, 2 * rng.random() ** 2
        )
        if rng.random() < 0.25:  # against the light
            scene.cones["tint"] *= rng.uniform(0.15, 0.6)
        views[index] = [_view(scene, pose, np.exp(rng.uniform(np.log(340), np.log(900)))) for pose in poses]

    share(visit, range(stands))
    return [view for index in range(stands) for view in views[index]]


def _stems(rng: Generator, terrain: Terrain) -> Stems:
    per_ha = np.exp(rng.uniform(np.log(120), np.log(1800)))
    xy = scatter(rng, np.zeros((1, 2)), VIEW_RANGE_M + 5, per_ha / 1e4, spacing_m=rng.uniform(0.3, 1.2))
    dbh_m = random_diameters_m(rng, len(xy), per_ha) * rng.lognormal(
        rng.uniform(-0.3, 0.3), rng.uniform(0, 0.4), len(xy)
    )
    stems = grow_stems(rng, terrain, xy, dbh_m.clip(0.05, 1.3), rng.choice([1, 2, 3, 6]))
    return replace(stems, crown_base_m=np.clip(stems.crown_base_m * rng.uniform(0.5, 1.6), 2, 0.8 * stems.height_m))


def _pose(rng: Generator, terrain: Terrain, stems: Stems) -> Pose:
    """Clear of every stem, and half the time close in front of one."""
    axes = stems.breast_point_m()[:, :2]
    while True:
        xy, heading = rng.uniform(-5, 5, 2), rng.uniform(0, 2 * np.pi)
        if rng.random() < 0.5:
            nearest = axes[np.argmin(np.linalg.norm(axes - xy, axis=1))]
            xy = nearest - rng.uniform(0.9, 5) * np.array([np.cos(heading), np.sin(heading)])
            heading += rng.uniform(-0.45, 0.45)
        if (np.linalg.norm(axes - xy, axis=1) > 0.5 + stems.dbh_m).all():
            eye = terrain.on_ground(xy) + np.array([0, 0, rng.triangular(0.5, 1.5, 2.6)])
            uphill = np.arctan(terrain.gradient @ [np.cos(heading), np.sin(heading)])
            return aim(eye, heading, 0.6 * uphill + rng.normal(0.02, 0.12), rng.normal(0, 0.04))


def _palette(rng: Generator, photos: Photos) -> Palette:
    def some_real(made: np.ndarray, real: list[np.ndarray], chance: float) -> np.ndarray:
        return real[rng.integers(len(real))] if real and rng.random() < chance else made

    palette = random_palette(rng)
    floor = some_real(palette.floor, photos.floors, 0.5)
    if rng.random() < 0.05:  # snow
        floor = floor // 6 + 200
    barks = [some_real(bark, photos.barks, 0.55) for bark in palette.barks]
    return replace(palette, barks=barks, floor=floor, leaves=[some_real(t, photos.leaves, 0.3) for t in palette.leaves])


def _view(scene: Scene, pose: Pose, focal_px: float) -> Labelled:
    shot = render(scene, pose, focal_px, SIZE)
    truth = stems_in_view(scene, pose, focal_px, shot)
    rows = np.flatnonzero(truth.visible_share > 0.05)
    rows = rows[np.argsort(truth.depth_m[rows])][: UNLABELLED - 20]
    owners = np.full(len(scene.stems) + 1, UNLABELLED, np.uint8)
    owners[0], owners[truth.stem_id[rows]] = 0, np.arange(1, len(rows) + 1)
    outlines = np.empty((len(rows), OUTLINE_POINTS, 3))
    for outline, line in zip(outlines, truth.outline_px[rows, ::-1], strict=True):
        at = np.linspace(max(line[0, 1], -SIZE[1]), min(line[-1, 1], 2 * SIZE[1]), OUTLINE_POINTS)
        outline[:] = np.stack([np.interp(at, line[:, 1], line[:, column]) for column in range(3)], axis=1)
    depth = cv2.convertScaleAbs(np.minimum(shot.depth_m, 255))
    return Labelled(
        cv2.convertScaleAbs(shot.radiance), owners[shot.stem_id], outlines, np.ones((len(rows), 2), bool), depth
    )
