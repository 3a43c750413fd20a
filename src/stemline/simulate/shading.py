"""Colours what the rays met: texture, sun, shade and mist."""

import numpy as np

from stemline.core.compute import inlined, kernel
from stemline.core.vectors import Vector, cross, dot, moved, turned, unit, vector
from stemline.simulate.raycast import FIRST_SHAPE, GROUND, SKY, level_start, repeating
from stemline.simulate.scene import ARTIFICIAL, BACKDROP, BLOTCHES, FLOOR, SUN_CELL_M, VIEW_RANGE_M, Light
from stemline.simulate.textures import LEVELS, SIDE

FLOOR_TILE_M = 1.9
FLOOR_BLOTCH_M = 11.3
BARK_BLOTCH_M = 3.7


@inlined
def _texture(
    atlas: np.ndarray, tile: np.int32, u: float, v: float, footprint: float
) -> tuple[float, float, float, float]:
    """Trilinear look-up. `u`, `v` and the pixel's `footprint` are in tiles."""
    detail = min(np.log2(max(footprint * SIDE, 1.0)), LEVELS - 1.001)
    blue, green, red, alpha = 0.0, 0.0, 0.0, 0.0
    for level in range(int(detail), int(detail) + 2):
        side, first = SIDE >> level, level_start(level)
        x, y = u * side - 0.5, v * side - 0.5
        column, row = int(np.floor(x)), int(np.floor(y))
        for corner in range(4):
            i, j = column + (corner & 1), row + (corner >> 1)
            weight = (1 - abs(x - i)) * (1 - abs(y - j)) * (1 - abs(detail - level))
            texel = np.uint64(first + (j & (side - 1)) * side + (i & (side - 1)))
            blue += weight * atlas[tile, texel, 0]
            green += weight * atlas[tile, texel, 1]
            red += weight * atlas[tile, texel, 2]
            alpha += weight * atlas[tile, texel, 3]
    return blue, green, red, alpha


@inlined
def _times(a: tuple[float, ...], b: tuple[float, ...], scale: float) -> Vector:
    return a[0] * b[0] * scale, a[1] * b[1] * scale, a[2] * b[2] * scale


@inlined
def _mix(a: Vector, b: Vector, share: float) -> Vector:
    return moved(a, moved(b, a, -1.0), share)


@kernel
def shade(
    cones: np.ndarray,
    cards: np.ndarray,
    atlas: np.ndarray,
    light: Light,
    gradient: np.ndarray,
    rotation: np.ndarray,
    eye: np.ndarray,
    focal: float,
    depth: np.ndarray,
    shape: np.ndarray,
) -> np.ndarray:
    """A BGR image of half the rays' size. A pixel whose four rays met one surface is shaded once, at its middle."""
    rows, columns = depth.shape
    image = np.zeros((rows // 2, columns // 2, 3), np.float32)
    origin, to_sun, sunlit = vector(eye), vector(light.to_sun), light.sunlit
    sun, ambient, sky, mist = vector(light.sun), vector(light.ambient), vector(light.sky), vector(light.mist)
    ground_normal = unit((-gradient[0], -gradient[1], 1.0))
    for row in range(rows):
        for column in range(columns):
            top, left, met = row & ~1, column & ~1, shape[row, column]
            whole = met == shape[top, left] == shape[top, left + 1] == shape[top + 1, left] == shape[top + 1, left + 1]
            if whole and (row != top or column != left):
                continue
            t, centre, share = float(depth[row, column]), 0.0, 0.25
            if whole:
                t = (t + depth[top, left + 1] + depth[top + 1, left] + depth[top + 1, left + 1]) / 4
                centre, share = 0.5, 1.0
            x, y = column + centre - (columns - 1) / 2, row + centre - (rows - 1) / 2
            ray = turned(rotation, (x / focal, y / focal, 1.0))
            heading = unit(ray)
            if met == SKY:
                rise = dot(heading, ground_normal)
                wood = _texture(atlas, BACKDROP, np.arctan2(ray[1], ray[0]) * 4 / np.pi, -rise * 1.3, 2.6 / focal)
                gap = min(max((wood[3] + 330 * rise - 225) / 30, 0.0), 1.0)
                colour, distance = _mix(_times(wood, ambient, 1.0), sky, gap), VIEW_RANGE_M * (1.2 - gap)
            else:
                point, footprint = moved(origin, ray, t), 2 * t / focal
                if met == GROUND:
                    footprint /= max(-dot(heading, ground_normal), 0.02) ** 0.6
                    fine = _texture(
                        atlas, FLOOR, point[0] / FLOOR_TILE_M, point[1] / FLOOR_TILE_M, footprint / FLOOR_TILE_M
                    )
                    u, v = (0.8 * point[0] + 0.6 * point[1]), (0.8 * point[1] - 0.6 * point[0])
                    coarse = _texture(
                        atlas, BLOTCHES, u / FLOOR_BLOTCH_M, v / FLOOR_BLOTCH_M, footprint / FLOOR_BLOTCH_M
                    )
                    colour, facing, openness = _times(fine, coarse, 1 / 128), dot(ground_normal, to_sun), 1.0
                elif met < FIRST_SHAPE + len(cones):
                    cone = cones[met - FIRST_SHAPE]
                    axis = unit(moved(vector(cone.end), vector(cone.start), -1.0))
                    outward = moved(point, vector(cone.start), -1.0)
                    along = dot(outward, axis)
                    normal = unit(moved(outward, axis, -along))
                    side = unit(cross(axis, (0.6, 0.8, 0.01)))
                    turn = np.arctan2(dot(normal, side), dot(normal, cross(axis, side))) / (2 * np.pi)
                    height = along + cone.start[2] + 0.37 * cone.stem_id
                    footprint /= np.sqrt(max(-dot(heading, normal), 0.1))
                    tall = cone.tile_height_m
                    fine = _texture(atlas, cone.texture, turn * cone.tiles_around, -height / tall, footprint / tall)
                    blotch_blur = SIDE if cone.stem_id == ARTIFICIAL else footprint  # paint is even
                    coarse = _texture(atlas, BLOTCHES, turn, height / BARK_BLOTCH_M, blotch_blur)
                    colour = _times(_times(fine, coarse, 1 / 128), vector(cone.tint), 1.0)
                    facing = dot(normal, to_sun)
                    openness = 0.75 + 0.25 * facing
                else:
                    card = cards[met - FIRST_SHAPE - len(cones)]
                    across, down = vector(card.across), vector(card.down)
                    outward, half_squared = moved(point, vector(card.centre), -1.0), dot(across, across)
                    u, v = (dot(outward, across) / half_squared + 1) / 2, (dot(outward, down) / half_squared + 1) / 2
                    fine = _texture(atlas, card.texture, u, v, footprint / (2 * np.sqrt(half_squared)))
                    colour, facing, openness = _times(fine, vector(card.tint), 1.0), 0.7, 1.0
                shadow = moved(point, to_sun, -point[2] / to_sun[2])
                lit = max(facing, 0.0) * repeating(sunlit, shadow[0] / SUN_CELL_M, shadow[1] / SUN_CELL_M)
                colour = _times(colour, moved(_times(ambient, (1.0, 1.0, 1.0), openness), sun, lit), 1.0)
                distance = t * np.sqrt(dot(ray, ray))
            colour = _mix(mist, colour, np.exp(-light.mist_per_m * distance))
            for channel in range(3):
                image[row >> 1, column >> 1, channel] += share * colour[channel]
    return image
