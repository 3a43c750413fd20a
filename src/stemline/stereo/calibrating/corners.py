"""The places where four squares meet: finding them, joining them along the squares' edges, and placing them finely."""

import math

import numpy as np

from stemline.core.compute import inlined, kernel

RING_PX = 3
RING_SAMPLES = 12  # in half a turn
LEAST_RESPONSE = 16
EDGE_COSINE = 0.9  # blur turns an edge's direction by up to 25 degrees where the board is steep


@inlined
def _level(image: np.ndarray, x: float, y: float) -> float:
    x, y = min(max(x, 0.0), image.shape[1] - 1.001), min(max(y, 0.0), image.shape[0] - 1.001)
    column, row = int(x), int(y)
    right, down = x - column, y - row
    top = image[row, column] * (1 - right) + image[row, column + 1] * right
    return top * (1 - down) + (image[row + 1, column] * (1 - right) + image[row + 1, column + 1] * right) * down


@inlined
def _gap(first: np.int16, second: np.int16) -> np.int16:
    return np.int16(abs(np.int16(first - second)))


@kernel
def respond(image: np.ndarray) -> np.ndarray:
    """|a0 + a4 - a2 - a6| + |a1 + a5 - a3 - a7| - sum |a(i) - a(i + 4)| - |sum a - 8 c| // 4.

    The eight levels a lie on a ring round the pixel's own, c. It is high where opposite sides are alike, neighbouring
    quarters are not, and c lies between the two, which it does not on a thin line.
    """
    height, width = image.shape
    response = np.zeros((height, width), np.int16)
    for y in range(3, height - 3):
        top, above, middle, below, bottom = image[y - 3], image[y - 2], image[y], image[y + 2], image[y + 3]
        row = response[y]
        for x in range(width - 6):
            a0, a4 = np.int16(middle[x + 6]), np.int16(middle[x])
            a1, a5 = np.int16(below[x + 5]), np.int16(above[x + 1])
            a2, a6 = np.int16(bottom[x + 3]), np.int16(top[x + 3])
            a3, a7 = np.int16(below[x + 1]), np.int16(above[x + 5])
            crossed = _gap(a0 + a4, a2 + a6) + _gap(a1 + a5, a3 + a7)
            ridge = _gap(a0 + a1 + a2 + a3 + a4 + a5 + a6 + a7, 8 * np.int16(middle[x + 3])) >> 2
            row[x + 3] = crossed - ridge - _gap(a0, a4) - _gap(a1, a5) - _gap(a2, a6) - _gap(a3, a7)
    return response


@kernel
def find_corners(image: np.ndarray, response: np.ndarray) -> np.ndarray:
    """The peaks round which the level changes sides four times: x, y, two edges' directions, contrast and asymmetry.

    The square that lies clockwise from the first edge to the second is dark.
    """
    corners, count = np.empty((image.size // 9, 8)), 0  # peaks are at least 3 px apart
    ring, across, down = np.empty(RING_SAMPLES), np.empty(RING_SAMPLES), np.empty(RING_SAMPLES)
    step = math.pi / RING_SAMPLES
    for k in range(RING_SAMPLES):
        across[k], down[k] = RING_PX * math.cos(k * step), RING_PX * math.sin(k * step)
    for row in range(4, image.shape[0] - 4):
        line = response[row]
        for before in range(image.shape[1] - 8):
            column = before + 4
            peak = line[column]
            if peak < LEAST_RESPONSE or peak < line[column - 1] or peak <= line[column + 1]:
                continue
            is_peak, total, x, y = True, 0.0, 0.0, 0.0
            for j in range(-2, 3):
                for i in range(-2, 3):
                    other = response[row + j, column + i]
                    is_peak &= other < peak or (other == peak and 5 * j + i <= 0)
                    weight = max(other - 0.3 * peak, 0.0)
                    total, x, y = total + weight, x + weight * i, y + weight * j
            if not is_peak:
                continue
            x, y, low, high, unlike = column + x / total, row + y / total, 255.0, 0.0, 0.0
            for k in range(RING_SAMPLES):
                here, opposite = _level(image, x + across[k], y + down[k]), _level(image, x - across[k], y - down[k])
                ring[k], unlike = (here + opposite) / 2, unlike + abs(here - opposite)
                low, high = min(low, ring[k]), max(high, ring[k])
            changes, darkens, lightens = 0, 0.0, 0.0
            for k in range(RING_SAMPLES):
                this, following = ring[k] - (low + high) / 2, ring[(k + 1) % RING_SAMPLES] - (low + high) / 2
                if (this > 0) != (following > 0):
                    changes, angle = changes + 1, (k + this / (this - following)) * step
                    darkens, lightens = (angle, lightens) if this > 0 else (darkens, angle)
            is_saddle = abs(_level(image, x, y) - (low + high) / 2) < 0.38 * (high - low)
            if changes == 2 and is_saddle and unlike < 0.3 * RING_SAMPLES * (high - low):
                lightens += math.pi * (lightens < darkens)
                found = corners[count]
                found[0], found[1], found[6], found[7] = x, y, high - low, unlike / (high - low)
                found[2], found[3] = math.cos(darkens), math.sin(darkens)
                found[4], found[5] = math.cos(lightens), math.sin(lightens)
                count += 1
    return corners[:count]


@inlined
def _is_edge(image: np.ndarray, x: float, y: float, dx: float, dy: float, side: int, contrast: float) -> bool:
    """Whether one side is dark all along, as with one square's edge. It is felt closely, to miss ChArUco's markers."""
    aside = side * (0.04 + 1.2 / math.sqrt(dx * dx + dy * dy))
    for share in (0.5, 0.3, 0.7, 0.2, 0.8, 0.4, 0.6):
        u, v = x + share * dx, y + share * dy
        if (
            _level(image, u + aside * dy, v - aside * dx) - _level(image, u - aside * dy, v + aside * dx)
            < 0.2 * contrast
        ):
            return False
    return True


@kernel
def join(image: np.ndarray, corners: np.ndarray) -> np.ndarray:
    """(N, 4): along each of a corner's edges, clockwise, 4 * the nearest corner + its edge that leads back; or -1."""
    count, columns = len(corners), corners.T.astype(np.float32).copy()
    links, nearest, in_line = np.full((count, 4), -1), np.full((count, 4), 1e12), np.empty(count, np.uint8)
    cosine, furthest = np.float32(EDGE_COSINE**2), np.float32((0.3 * max(image.shape)) ** 2)
    for i in range(count):
        x, y, ax, ay, bx, by, contrast = columns[:7, i]
        xs, ys, contrasts = columns[0, i:], columns[1, i:], columns[6, i:]
        axs, ays, bxs, bys = columns[2, i:], columns[3, i:], columns[4, i:], columns[5, i:]
        for k in range(count - i):  # without a branch, so that it is vectorised
            dx, dy = xs[k] - x, ys[k] - y
            squared = dx * dx + dy * dy
            first = min(abs(dx * ax + dy * ay), abs(dx * bxs[k] + dy * bys[k]))
            second = min(abs(dx * bx + dy * by), abs(dx * axs[k] + dy * ays[k]))
            along = max(first, second)
            is_near = (squared > 16) & (squared < furthest) & (along * along > cosine * squared)
            is_alike = min(contrast, contrasts[k]) > np.float32(0.4) * max(contrast, contrasts[k])
            in_line[k] = (is_near & is_alike) * (1 + (second > first))
        for k in range(count - i):
            if in_line[k]:
                j, edge, dx, dy = i + k, in_line[k] - 1, xs[k] - x, ys[k] - y
                way = edge + 2 * (dx * corners[i, 2 + 2 * edge] + dy * corners[i, 3 + 2 * edge] < 0)
                back = 1 - edge + 2 * (dx * corners[j, 4 - 2 * edge] + dy * corners[j, 5 - 2 * edge] > 0)
                squared = dx * dx + dy * dy
                is_nearer = squared < min(nearest[i, way], nearest[j, back])
                if is_nearer and _is_edge(image, x, y, dx, dy, 1 - 2 * edge, min(contrast, contrasts[k])):
                    nearest[i, way] = nearest[j, back] = squared
                    links[i, way], links[j, back] = 4 * j + back, 4 * i + way
    return links


@inlined
def _bounds_square(links: np.ndarray, corner: int, way: int, turn: int) -> bool:
    """Whether four links, each of them returned, lead round from this one to where it began."""
    start = here = 4 * corner + way
    for _ in range(4):
        there = links[here // 4, here % 4]
        if there < 0 or links[there // 4, there % 4] != here:
            return False
        here = there - there % 4 + (there + turn) % 4
    return here == start


@kernel
def number(links: np.ndarray) -> np.ndarray:
    """(N, 3): each corner's board, column and row. The square from (0, 0) to (1, 1) is dark on every board."""
    count = len(links)
    places, turns, queue = np.full((count, 3), -1), np.zeros(count, np.int64), np.empty(count, np.int64)
    for seed in range(count):
        if places[seed, 0] >= 0:
            continue
        places[seed, 0], places[seed, 1], places[seed, 2], queue[0], done, queued = seed, 0, 0, seed, 0, 1
        while done < queued:
            i, done = queue[done], done + 1
            for way in range(4):
                j, heading = links[i, way] // 4, (way + turns[i]) % 4
                if (
                    j >= 0
                    and places[j, 0] < 0
                    and (_bounds_square(links, i, way, 1) or _bounds_square(links, i, way, 3))
                ):
                    places[j, 0] = seed
                    places[j, 1] = places[i, 1] + (heading == 0) - (heading == 2)
                    places[j, 2] = places[i, 2] + (heading == 1) - (heading == 3)
                    turns[j], queue[queued], queued = (heading + 2 - links[i, way]) % 4, j, queued + 1
    return places


@kernel
def centre(image: np.ndarray, points: np.ndarray, reaches_px: np.ndarray) -> np.ndarray:
    """The c near each point that minimises sum w(d) (I(c + d) - I(c - d))^2, with w = 1 - |d|^2 / (reach + 1)^2.

    Blur and perspective leave a corner symmetric, and so do the rims of the markers beside it. A row holds c, and that
    sum as a share of the levels' variance; or NaN, if there is no such place.
    """
    found = np.full((len(points), 3), np.nan)
    for index in range(len(points)):
        x, y = points[index, 0], points[index, 1]
        reach = int(min(reaches_px[index], x - 3, y - 3, image.shape[1] - 4 - x, image.shape[0] - 4 - y))
        if reach < 2:
            continue
        side, middle = 2 * reach + 3, reach + 1
        patch = np.empty((side, side), np.float32)
        for _ in range(12):
            left, top = math.floor(x) - middle, math.floor(y) - middle
            if not (0 <= left < image.shape[1] - side and 0 <= top < image.shape[0] - side):
                break
            right, down = np.float32(x - math.floor(x)), np.float32(y - math.floor(y))
            for j in range(side):
                upper, lower = image[top + j, left:], image[top + j + 1, left:]
                for i in range(side):
                    a, b = np.float32(upper[i]), np.float32(lower[i])
                    a, b = a + (np.float32(upper[i + 1]) - a) * right, b + (np.float32(lower[i + 1]) - b) * right
                    patch[j, i] = a + (b - a) * down
            xx = xy = yy = xe = ye = ee = weights = levels = squares = 0.0
            for j in range(middle, side - 1):
                for i in range(1 if j > middle else middle + 1, side - 1):
                    weight = 1 - ((i - middle) ** 2 + (j - middle) ** 2) / middle**2
                    if weight > 0:
                        m, n = side - 1 - j, side - 1 - i
                        gx = (patch[j, i + 1] - patch[j, i - 1] - patch[m, n + 1] + patch[m, n - 1]) / 2
                        gy = (patch[j + 1, i] - patch[j - 1, i] - patch[m + 1, n] + patch[m - 1, n]) / 2
                        error, level = patch[j, i] - patch[m, n], patch[j, i] + patch[m, n]
                        xx, xy, yy = xx + weight * gx * gx, xy + weight * gx * gy, yy + weight * gy * gy
                        xe, ye, ee = xe + weight * gx * error, ye + weight * gy * error, ee + weight * error * error
                        weights, levels, squares = (
                            weights + weight,
                            levels + weight * level,
                            squares + weight * level**2,
                        )
            determinant = xx * yy - xy * xy
            if not determinant > 1e-3 * (xx + yy) ** 2:
                break
            dx, dy = (xy * ye - yy * xe) / determinant, (xy * xe - xx * ye) / determinant
            x, y = x + dx, y + dy
            if not (x - points[index, 0]) ** 2 + (y - points[index, 1]) ** 2 < middle**2:
                break
            if dx * dx + dy * dy < 0.03**2:
                spread = squares - levels**2 / weights
                found[index, 0], found[index, 1], found[index, 2] = x, y, ee / spread
                break
    return found


@kernel
def edge_width_px(image: np.ndarray, points: np.ndarray, links: np.ndarray) -> float:
    """The RMS over the links of the rise in level across their middles, divided by its steepest slope."""
    total, count = 0.0, 0
    for i in range(len(points)):
        for link in links[i]:
            if link // 4 > i:
                dx, dy = points[link // 4, 0] - points[i, 0], points[link // 4, 1] - points[i, 1]
                x, y, length = points[i, 0] + dx / 2, points[i, 1] + dy / 2, math.sqrt(dx * dx + dy * dy)
                reach, low, high, steepest, last, before = int(min(length / 4, 20)) + 2, 255.0, 0.0, 1.0, 0.0, 0.0
                for step in range(-reach, reach + 1):
                    level = _level(image, x + step * dy / length, y - step * dx / length)
                    if step > 1 - reach:
                        steepest = max(steepest, abs(level - before) / 2)
                    low, high, last, before = min(low, level), max(high, level), level, last
                total, count = total + ((high - low) / steepest) ** 2, count + 1
    return math.sqrt(total / count)
