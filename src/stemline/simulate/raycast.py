"""Finds what each ray meets first. Rays are (x, y, 1) in the camera's frame, so a hit's parameter is its depth."""

import numpy as np

from stemline.core.compute import inlined, kernel
from stemline.core.vectors import Vector, cross, dot, moved, turned, turned_back, unit, vector
from stemline.simulate.scene import VIEW_RANGE_M
from stemline.simulate.stand import BUMP_CELL_M
from stemline.simulate.textures import LEVELS, SIDE

SKY, GROUND, FIRST_SHAPE = range(3)
NEAR_M = 0.05


@inlined
def repeating(grid: np.ndarray, x: float, y: float) -> float:
    """Bilinear look-up in a square grid whose side is a power of two."""
    mask = len(grid) - 1
    column, row = int(np.floor(x)), int(np.floor(y))
    a, b = x - column, y - row
    left, right, upper, lower = column & mask, (column + 1) & mask, row & mask, (row + 1) & mask
    top = grid[upper, left] + a * (grid[upper, right] - grid[upper, left])
    return top + b * (grid[lower, left] + a * (grid[lower, right] - grid[lower, left]) - top)


@inlined
def level_start(level: int) -> int:
    """Where a mip level begins in a row of the atlas."""
    return (4 * SIDE * SIDE - 4 * (SIDE >> level) ** 2) // 3


@inlined
def _clearance(gradient: np.ndarray, bumps: np.ndarray, point: Vector) -> float:
    plane = gradient[0] * point[0] + gradient[1] * point[1]
    return point[2] - plane - repeating(bumps, point[0] / BUMP_CELL_M, point[1] / BUMP_CELL_M)


@kernel
def cast_ground(
    gradient: np.ndarray,
    bumps: np.ndarray,
    rotation: np.ndarray,
    eye: np.ndarray,
    focal: float,
    depth: np.ndarray,
    shape: np.ndarray,
) -> None:
    """March up each column. A higher ray meets the ground no nearer than a lower, so it starts at that one's hit."""
    rows, columns = depth.shape
    origin = vector(eye)
    reached = np.zeros(columns)
    for row in range(rows - 1, -1, -1):
        for column in range(columns):
            ray = turned(rotation, ((column - (columns - 1) / 2) / focal, (row - (rows - 1) / 2) / focal, 1.0))
            near = max(reached[column], 0.1) * 0.998
            depth[row, column], shape[row, column] = np.inf, SKY
            if near > 1.4 * VIEW_RANGE_M:
                continue
            above = _clearance(gradient, bumps, moved(origin, ray, near))
            while near < 1.5 * VIEW_RANGE_M:
                far = near + max(0.012 * near, above)
                below = _clearance(gradient, bumps, moved(origin, ray, far))
                if below < 0:
                    near += (far - near) * above / max(above - below, 1e-9)
                    depth[row, column], shape[row, column] = near, GROUND
                    break
                near, above = far, below
            reached[column] = near


@kernel
def cast_cones(
    cones: np.ndarray, rotation: np.ndarray, eye: np.ndarray, focal: float, depth: np.ndarray, shape: np.ndarray
) -> None:
    """Solve |p - start|^2 - s^2 = (r + taper s)^2 for p = t ray, where s is how far p lies along the axis."""
    rows, columns = depth.shape
    middle_x, middle_y = (columns - 1) / 2, (rows - 1) / 2
    for index in range(len(cones)):
        cone = cones[index]
        start = turned_back(rotation, moved(vector(cone.start), vector(eye), -1.0))
        end = turned_back(rotation, moved(vector(cone.end), vector(eye), -1.0))
        if max(start[2], end[2]) < NEAR_M or min(start[2], end[2]) > VIEW_RANGE_M:
            continue
        span = moved(end, start, -1.0)
        length, axis = np.sqrt(dot(span, span)), unit(span)
        radius, taper = cone.start_radius, (cone.end_radius - cone.start_radius) / length
        offset, stretch = -dot(start, axis), 1 + taper * taper
        constant = dot(start, start) - offset * offset - (radius + taper * offset) ** 2

        first = moved(start, span, (NEAR_M - start[2]) / span[2]) if start[2] < NEAR_M else start
        last = moved(start, span, (NEAR_M - start[2]) / span[2]) if end[2] < NEAR_M else end
        x0, y0, x1, y1 = first[0] / first[2], first[1] / first[2], last[0] / last[2], last[1] / last[2]
        widest, nearest = max(radius, cone.end_radius), min(first[2], last[2])
        obliquity = 1 + min(max(max(abs(x0), abs(x1)), max(abs(y0), abs(y1))), 1.5)
        margin = obliquity * widest / max(nearest - widest, 0.02)
        top, bottom = middle_y + focal * (min(y0, y1) - margin), middle_y + focal * (max(y0, y1) + margin)
        rise = y1 - y0 if abs(y1 - y0) > 1e-9 else 1e-9
        for row in range(int(max(top, 0)), int(min(bottom + 2, rows))):
            y = (row - middle_y) / focal
            enter = x0 + (x1 - x0) * min(max((y - margin - y0) / rise, 0), 1)
            leave = x0 + (x1 - x0) * min(max((y + margin - y0) / rise, 0), 1)
            left = middle_x + focal * (min(enter, leave) - margin)
            right = middle_x + focal * (max(enter, leave) + margin)
            for column in range(int(max(left, 0)), int(min(right + 2, columns))):
                if depth[row, column] < nearest - widest:
                    continue
                ray = ((column - middle_x) / focal, y, 1.0)
                along = dot(ray, axis)
                a = dot(ray, ray) - stretch * along * along
                b = dot(ray, start) + along * (stretch * offset + radius * taper)
                square = b * b - a * constant
                if square > 0:
                    t = (b - np.sqrt(square)) / a
                    if NEAR_M < t < depth[row, column] and -0.01 <= offset + t * along <= length + 0.01:
                        depth[row, column], shape[row, column] = t, FIRST_SHAPE + index


@kernel
def cast_cards(
    cards: np.ndarray,
    first_shape: int,
    atlas: np.ndarray,
    rotation: np.ndarray,
    eye: np.ndarray,
    focal: float,
    depth: np.ndarray,
    shape: np.ndarray,
) -> None:
    """Meet each card's plane, and keep the hit where its tile is opaque."""
    rows, columns = depth.shape
    middle_x, middle_y = (columns - 1) / 2, (rows - 1) / 2
    for index in range(len(cards)):
        card = cards[index]
        centre = turned_back(rotation, moved(vector(card.centre), vector(eye), -1.0))
        across, down = turned_back(rotation, vector(card.across)), turned_back(rotation, vector(card.down))
        nearest = centre[2] - abs(across[2]) - abs(down[2])
        if nearest < NEAR_M or nearest > VIEW_RANGE_M:
            continue
        left, right, top, bottom = np.inf, -np.inf, np.inf, -np.inf
        for corner in range(4):
            point = moved(moved(centre, across, 2.0 * (corner & 1) - 1), down, (corner & 2) - 1.0)
            x, y = middle_x + focal * point[0] / point[2], middle_y + focal * point[1] / point[2]
            left, right, top, bottom = min(left, x), max(right, x), min(top, y), max(bottom, y)
        normal, half_squared = cross(across, down), dot(across, across)
        texels_per_ray = SIDE * centre[2] / (2 * focal * np.sqrt(half_squared))
        level = min(int(np.log2(max(texels_per_ray, 1))), LEVELS - 5)
        side, first_texel = SIDE >> level, level_start(level)
        reach, u0, v0 = dot(centre, normal), dot(centre, across), dot(centre, down)
        for row in range(int(max(top, 0)), int(min(bottom + 1, rows))):
            for column in range(int(max(left, 0)), int(min(right + 1, columns))):
                if depth[row, column] < nearest:
                    continue
                ray = ((column - middle_x) / focal, (row - middle_y) / focal, 1.0)
                t = reach / dot(ray, normal)
                u, v = (t * dot(ray, across) - u0) / half_squared, (t * dot(ray, down) - v0) / half_squared
                if abs(u) < 0.999 and abs(v) < 0.999 and t < depth[row, column]:
                    texel = first_texel + int((v + 1) / 2 * side) * side + int((u + 1) / 2 * side)
                    if atlas[card.texture, texel, 3] > 110:
                        depth[row, column], shape[row, column] = t, first_shape + index
