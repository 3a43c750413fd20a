"""Labelled views of widely varied stands."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from stemline.core.cores import share
from stemline.core.pose import Pose
from stemline.simulate.camera import render, stems_in_view
from stemline.simulate.scene import ARTIFICIAL, Scene, dress, random_light
from stemline.simulate.stand import Stems, Terrain, random_terrain
from stemline.simulate.textures import Palette, random_palette
from stemline.simulate.walk import aim
from stemline.training.photos import Photos
from stemline.training.streets import furnish, street_stems, under_open_sky
from stemline.training.targets import BUILT, MOST_STEMS, OUTLINE_POINTS, UNLABELLED, Labelled
from stemline.training.woods import grow_wild, wild_stems, with_half_hidden

SIZE = (640, 448)
VIEWS_PER_STAND = 4
STREET_SHARE = 0.28
STREAM = 7919  # keeps these stands apart from the walks of `stemline simulate`, whatever their seed


def render_views(stands: int, photos: Photos, seed: int, hard_share: float = 0) -> list[Labelled]:
    """`hard_share` of the stands have half hidden stems, and things that look like stems, put before the cameras."""
    views: dict[int, list[Labelled]] = {}

    def visit(index: int) -> None:
        rng = np.random.default_rng([STREAM, seed, index])
        scene, poses = (_street if rng.random() < STREET_SHARE else wood)(rng, photos, index < hard_share * stands)
        crooked = rng.random() < 0.3 and ARTIFICIAL not in scene.cones["stem_id"]
        shots = [_view(scene, pose, np.exp(rng.uniform(np.log(340), np.log(900)))) for pose in poses]
        views[index] = [_bent(rng, view) for view in shots] if crooked else shots

    share(visit, range(stands))
    return [view for index in range(stands) for view in views[index]]


def wood(rng: Generator, photos: Photos, hard: bool = False) -> tuple[Scene, list[Pose]]:
    terrain = random_terrain(rng, 0.4 * rng.random() ** 3)
    stems = wild_stems(rng, terrain)
    poses = [_pose(rng, terrain, stems, 0.5) for _ in range(VIEWS_PER_STAND)]
    if hard:
        stems = with_half_hidden(rng, terrain, stems, poses)
    eyes = np.array([pose.translation for pose in poses])
    light = random_light(rng, rng.choice([0, rng.random(), rng.random()]), rng.random() ** 3)
    shrubs, low_branches = 1.6 * rng.random() ** 2, 2 * rng.random() ** 2
    scene = grow_wild(rng, dress(rng, terrain, stems, eyes, _palette(rng, photos), light, shrubs, low_branches), eyes)
    if rng.random() < 0.1:
        scene = furnish(rng, scene, eyes, 0.5, photos.stemless, built_up=False, decoyed=poses if hard else ())
    return scene, poses


def _street(rng: Generator, photos: Photos, hard: bool) -> tuple[Scene, list[Pose]]:
    terrain = random_terrain(rng, 0.03 * rng.random())
    terrain = replace(terrain, bumps_m=0.1 * terrain.bumps_m)
    stems = street_stems(rng, terrain)
    poses = [_pose(rng, terrain, stems, 0.1) for _ in range(VIEWS_PER_STAND)]
    eyes = np.array([pose.translation for pose in poses])
    light = random_light(rng, rng.choice([0, rng.random(), 1]), 0)
    light = light._replace(sky=light.sky * rng.uniform(0.5, 1) * np.array([1, 0.85, 0.7]) ** rng.random())
    palette = under_open_sky(rng, _palette(rng, photos))
    scene = dress(rng, terrain, stems, eyes, palette, light, 0.4 * rng.random() ** 3, 0.2 * rng.random() ** 2)
    if rng.random() < 0.5:
        scene = grow_wild(rng, scene, eyes)
    amount = rng.uniform(0.6, 1.6)
    return furnish(rng, scene, eyes, amount, photos.stemless, built_up=True, decoyed=poses if hard else ()), poses


def _pose(rng: Generator, terrain: Terrain, stems: Stems, close_share: float) -> Pose:
    """Clear of every stem, and some of the time close in front of one."""
    axes = stems.breast_point_m()[:, :2]
    while True:
        xy, heading = rng.uniform(-5, 5, 2), rng.uniform(0, 2 * np.pi)
        if rng.random() < close_share:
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
    if rng.random() < 0.08:  # snow
        floor = floor // 6 + 200
    barks = [some_real(bark, photos.barks, 0.55) for bark in palette.barks]
    return replace(palette, barks=barks, floor=floor, leaves=[some_real(t, photos.leaves, 0.3) for t in palette.leaves])


def _view(scene: Scene, pose: Pose, focal_px: float) -> Labelled:
    shot = render(scene, pose, focal_px, SIZE)
    truth = stems_in_view(scene, pose, focal_px, shot)
    rows = np.flatnonzero(truth.visible_share > 0.05)
    rows = rows[np.argsort(truth.depth_m[rows])][:MOST_STEMS]
    owners = np.full(len(scene.stems) + 2, UNLABELLED, np.uint8)
    owners[0], owners[truth.stem_id[rows]] = 0, np.arange(1, len(rows) + 1)
    owners[ARTIFICIAL] = BUILT
    outlines = np.empty((len(rows), OUTLINE_POINTS, 3))
    for outline, line in zip(outlines, truth.outline_px[rows, ::-1], strict=True):
        at = np.linspace(max(line[0, 1], -SIZE[1]), min(line[-1, 1], 2 * SIZE[1]), OUTLINE_POINTS)
        outline[:] = np.stack([np.interp(at, line[:, 1], line[:, column]) for column in range(3)], axis=1)
    depth = cv2.convertScaleAbs(np.minimum(shot.depth_m, 255))
    return Labelled(
        cv2.convertScaleAbs(shot.radiance), owners[shot.stem_id], outlines, np.ones((len(rows), 2), bool), depth
    )


def _bent(rng: Generator, view: Labelled) -> Labelled:
    """Push the picture sideways by a smooth field, which makes straight stems crooked."""
    knots = rng.normal(0, rng.uniform(2, 6), (rng.integers(4, 9), 7)).astype(np.float32)
    push = cv2.resize(knots, SIZE, interpolation=cv2.INTER_CUBIC)
    y, x = np.indices(SIZE[::-1], np.float32)
    image, owner, depth_m = (
        cv2.remap(np.asarray(plane), x - push, y, flags, borderMode=cv2.BORDER_REPLICATE)
        for plane, flags in ((view.image, cv2.INTER_LINEAR), (view.owner, 0), (view.depth_m, 0))
    )
    outlines = view.outlines.copy()
    columns, rows = np.moveaxis(outlines[..., :2].clip(0, np.subtract(SIZE, 1)).astype(int), 2, 0)
    outlines[..., 0] += push[rows, columns]
    return Labelled(image, owner, outlines, view.ends_known, depth_m)
