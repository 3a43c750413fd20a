"""One camera's picture of a scene, and the truth about the stems in it."""

from dataclasses import dataclass

import cv2
import numpy as np
from numpy.random import Generator

from stemline.core.boxes import stem_boxes
from stemline.core.pose import Pose
from stemline.simulate.raycast import FIRST_SHAPE, cast_cards, cast_cones, cast_ground
from stemline.simulate.scene import VIEW_RANGE_M, Scene
from stemline.simulate.shading import shade
from stemline.simulate.stand import BREAST_HEIGHT_M

AXIS_SAMPLES = 96


@dataclass(frozen=True)
class Shot:
    radiance: np.ndarray  # float32 BGR, before the sensor
    depth_m: np.ndarray  # infinite where the ray met nothing
    stem_id: np.ndarray  # 0 or ARTIFICIAL where the pixel shows no stem


@dataclass(frozen=True)
class StemsInView:
    """One row for each stem whose bole, from ground to canopy base, crosses the image, hidden or not."""

    stem_id: np.ndarray
    xyxy: np.ndarray
    depth_m: np.ndarray  # of the breast-height point
    width_px: np.ndarray
    visible_share: np.ndarray  # of the part between the image's top and bottom
    breast_visible: np.ndarray
    outline_px: np.ndarray  # (N, AXIS_SAMPLES, 3): x, y and width along the axis, from the foot up


def render(scene: Scene, world_from_camera: Pose, focal_px: float, size: tuple[int, int], gust_m: float = 0.0) -> Shot:
    """Four rays a pixel. The principal point is the image's middle; `gust_m` displaces the foliage."""
    eye, rotation = world_from_camera.translation, np.ascontiguousarray(world_from_camera.rotation)
    ahead = (scene.cards["centre"] - eye) @ rotation[:, 2]
    near = np.flatnonzero((ahead > 0) & (ahead < VIEW_RANGE_M))
    cards = scene.cards[near[np.argsort(ahead[near])]]  # nearest first, so that most later cards fail the depth test
    cards["centre"] += gust_m * cards["sway"]

    depth = np.empty((2 * size[1], 2 * size[0]), np.float32)
    shape = np.empty(depth.shape, np.int32)
    view = (rotation, eye, 2.0 * focal_px, depth, shape)
    cast_ground(scene.terrain.gradient, scene.terrain.bumps_m, *view)
    cast_cones(scene.cones, *view)
    cast_cards(cards, FIRST_SHAPE + len(scene.cones), scene.atlas, *view)
    radiance = shade(scene.cones, cards, scene.atlas, scene.light, scene.terrain.gradient, *view)

    owners = np.concatenate([np.zeros(FIRST_SHAPE), scene.cones["stem_id"], cards["stem_id"]]).astype(np.int32)
    return Shot(radiance, depth[::2, ::2].copy(), owners[shape[::2, ::2]])


def roll_shutter(shot: Shot, focal_px: float, shot_from_top: Pose, shot_from_bottom: Pose) -> Shot:
    """`shot` as a camera sees it that moves steadily between two poses while its rows are read.

    Pixels are moved, not cast again. Where near and far meet, they move with the near thing.
    """
    height, width = shot.depth_m.shape
    middle = np.array([(width - 1) / 2, (height - 1) / 2], np.float32)
    rays = np.dstack(
        [(np.dstack(np.meshgrid(range(width), range(height))) - middle) / focal_px, np.ones((height, width))]
    )
    late = np.linspace(0, 1, height)[:, None, None]
    turned = (1 - late) * (rays @ shot_from_top.rotation.T) + late * (rays @ shot_from_bottom.rotation.T)
    shift_m = (1 - late) * shot_from_top.translation + late * shot_from_bottom.translation

    def look_up(image: np.ndarray, points: np.ndarray, interpolation: int = cv2.INTER_NEAREST) -> np.ndarray:
        pixels = (points[..., :2] / points[..., 2:] * focal_px + middle).astype(np.float32)
        return cv2.remap(image, pixels, None, interpolation, borderMode=cv2.BORDER_REPLICATE)

    nearness = look_up(cv2.dilate(1 / shot.depth_m, np.ones((5, 5), np.uint8)), turned)
    points = turned + nearness[..., None] * shift_m
    stem_id = look_up(shot.stem_id.astype(np.float32), points).astype(np.int32)
    return Shot(look_up(shot.radiance, points, cv2.INTER_CUBIC), look_up(shot.depth_m, points), stem_id)


def expose(rng: Generator, radiance: np.ndarray, gain: float, noise_sd: float) -> np.ndarray:
    """What a lens and sensor make of the light: slight blur, gain, noise, and 8 bits."""
    grain = rng.standard_normal(radiance.shape, dtype=np.float32)
    return cv2.addWeighted(cv2.GaussianBlur(radiance, (3, 3), 0.5), gain, grain, noise_sd, 0, dtype=cv2.CV_8U)


def stems_in_view(scene: Scene, world_from_camera: Pose, focal_px: float, shot: Shot) -> StemsInView:
    height, width = shot.stem_id.shape
    camera_from_world = world_from_camera.inverse()
    ahead = (camera_from_world @ scene.stems.breast_point_m())[:, 2]
    rows = np.flatnonzero((ahead > 0.3) & (ahead < VIEW_RANGE_M))
    stems, ids = scene.stems[rows], rows + 1

    def outline(heights_m: np.ndarray) -> np.ndarray:
        points = camera_from_world @ stems.axis_m(heights_m)
        depth = np.maximum(points[..., 2], 1e-3)
        x, y = points[..., 0] / depth, points[..., 1] / depth
        across = stems.diameter_m(heights_m) / depth * np.hypot(1, x)
        return np.stack([x, y, across], axis=-1) * focal_px + [(width - 1) / 2, (height - 1) / 2, 0]

    def shown(points: np.ndarray, sideways: np.ndarray) -> np.ndarray:
        x = np.rint(points[..., :1] + points[..., 2:] * sideways).astype(int)
        y = np.rint(points[..., 1:2]).astype(int)
        inside = (x >= 0) & (x < width) & (y >= 0) & (y < height)
        return inside & (shot.stem_id[y.clip(0, height - 1), x.clip(0, width - 1)] == ids[:, None, None])

    line = outline(stems.crown_base_m[:, None] * np.linspace(0, 1, AXIS_SAMPLES))
    framed = (line[..., 1] >= 0) & (line[..., 1] < height)
    count = np.maximum(framed.sum(axis=1), 1)
    widths = (line[..., 2] * framed).sum(axis=1) / count
    visible = shown(line, np.linspace(-0.4, 0.4, 5)).mean(axis=2).sum(axis=1) / count
    breast = shown(outline(np.full((len(rows), 1), BREAST_HEIGHT_M)), np.zeros(1))[:, 0, 0]
    # The ends lie one sample outside the frame where the stem leaves it, so that clipping puts them on the edge.
    first, last = framed.argmax(axis=1) - 1, AXIS_SAMPLES - framed[:, ::-1].argmax(axis=1)
    ends = np.stack([first, last], axis=1).clip(0, AXIS_SAMPLES - 1)
    xyxy = stem_boxes(np.take_along_axis(line[..., :2], ends[..., None], axis=1), widths, (width, height))
    keep = framed.any(axis=1) & (xyxy[:, 2] > xyxy[:, 0])
    return StemsInView(*(column[keep] for column in (ids, xyxy, ahead[rows], widths, visible, breast, line)))
