"""The level area in which breast height was in clear view, near enough and often enough that no stem was missed."""

from collections import defaultdict
from collections.abc import Sequence

import numpy as np
import shapely

from stemline.core.compute import kernel
from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.core.vectors import cross, moved, turned_back, unit, vector
from stemline.forest.ground import ground_plane
from stemline.forest.stem_map import InView
from stemline.motion.keyframe import Keyframe

CELL_M = 0.25
TILE = 64  # cells a side
NEAREST_M, FURTHEST_M = 1.0, 9.5
LEAST_DISPARITY_PX, COARSEST_PIXEL_M = 4.0, 0.021
LEAST_KEYFRAMES = 5
CLEARANCE_M = 0.4
LISTED_BEYOND_M = 3.0  # the area seen well
OWN_DEPTH_M = 0.7  # a stem hides its own axis
ROWS, COLUMNS = 48, 96  # of one keyframe's cells: ahead, and from left to right


class SeenArea:
    def __init__(self, breast_height_m: float) -> None:
        self._breast_height_m = breast_height_m
        self._glances: list[tuple[int, bytes]] = []
        self._so_far = _Counts()

    @property
    def so_far_m2(self) -> float:
        """By the poses as they were on the way."""
        return self._so_far.well_seen * CELL_M**2

    def holds(self, x_m: float, y_m: float) -> bool:
        """Whether a place is in the area so far."""
        return self._so_far.holds(x_m, y_m)

    def add(self, frame: int, keyframe: Keyframe, in_view: InView, placed: Pose, as_shot: Pose) -> None:
        """`placed` is the frame's pose on the map, and `as_shot` takes the camera's frame to the rectified one."""
        pose, up = in_view.world_from_camera, in_view.up
        cells = np.zeros((ROWS, COLUMNS), bool)
        view = (keyframe.disparity, keyframe.mask, keyframe.pinhole, pose.as_matrix())
        _look(*view, pose.rotation @ as_shot.rotation[:, 2], up, in_view.ground.cells, self._breast_height_m, cells)
        self._glances.append((frame, np.packbits(cells).tobytes()))
        self._so_far.add(cells, placed)

    def polygon(self, trajectory: Sequence[Pose], groups: np.ndarray, stems_xy: np.ndarray) -> shapely.Geometry:
        """`groups` tells by frame which stretches of the walk are tied together."""
        counts: defaultdict[int, _Counts] = defaultdict(_Counts)
        for frame, packed in self._glances:
            cells = np.unpackbits(np.frombuffer(packed, np.uint8)).reshape(ROWS, COLUMNS)
            counts[groups[frame]].add(cells, trajectory[frame])
        return _clear_of(_each_alone([group.polygon() for group in counts.values()]), shapely.points(stems_xy))


def _each_alone(areas: list[shapely.Geometry]) -> shapely.Geometry:
    """Where stretches that were never tied together meet, stems may be listed twice. That ground does not count."""
    if len(areas) < 2:
        return areas[0] if areas else shapely.Polygon()
    reaches = shapely.STRtree(shapely.buffer(areas, LISTED_BEYOND_M))
    return shapely.union_all(
        [
            area - shapely.union_all([reaches.geometries[other] for other in reaches.query(area) if other != own])
            for own, area in enumerate(areas)
        ]
    )


def _clear_of(area: shapely.Geometry, stems: np.ndarray) -> shapely.Geometry:
    """Bend the edge round any stem that it would graze, so that no tree is in or out by a centimetre."""
    if area.is_empty:
        return shapely.Polygon()
    shapely.prepare(edge := area.boundary)
    grazed = stems[shapely.dwithin(edge, stems, CLEARANCE_M)]
    discs, inside = shapely.buffer(grazed, CLEARANCE_M, quad_segs=3), shapely.contains(area, grazed)
    return (area - shapely.union_all(discs[~inside])) | shapely.union_all(discs[inside])


class _Counts:
    """How many keyframes saw each cell of the map."""

    def __init__(self) -> None:
        self._tiles: dict[tuple[int, int], np.ndarray] = {}
        self.well_seen = 0

    def add(self, cells: np.ndarray, world_from_camera: Pose) -> None:
        (x, y, _), (ahead_x, ahead_y, _) = world_from_camera.translation / CELL_M, world_from_camera.rotation[:, 2]
        heading = np.arctan2(ahead_y, ahead_x)
        sine, cosine = np.sin(heading), np.cos(heading)
        reach = COLUMNS / 2 * abs(sine) + ROWS / 2 * abs(cosine), COLUMNS / 2 * abs(cosine) + ROWS / 2 * abs(sine)
        for column in _tiles_within(x + ROWS / 2 * cosine, reach[0]):
            for row in _tiles_within(y + ROWS / 2 * sine, reach[1]):
                eye = (x - column * TILE, y - row * TILE)
                tile = self._tiles.setdefault((column, row), np.zeros((TILE, TILE), np.uint8))
                self.well_seen += _count(tile, cells.view(np.uint8), *eye, sine, cosine)

    def holds(self, x_m: float, y_m: float) -> bool:
        (column, x), (row, y) = divmod(int(x_m // CELL_M), TILE), divmod(int(y_m // CELL_M), TILE)
        return (column, row) in self._tiles and bool(self._tiles[column, row][y, x] >= LEAST_KEYFRAMES)

    def polygon(self) -> shapely.Geometry:
        runs = [np.zeros((0, 4))]
        for (column, row), tile in self._tiles.items():
            changes = np.diff(tile >= LEAST_KEYFRAMES, prepend=False, append=False)
            (y, start), (_, stop) = np.argwhere(changes).reshape(-1, 2, 2).transpose(1, 2, 0)
            runs.append(np.column_stack([start, y, stop, y + 1]) + TILE * np.array([column, row] * 2))
        area = shapely.union_all(shapely.box(*np.concatenate(runs).T * CELL_M))
        # Specks and slits are narrower than a stem's place is known, and stairs would only make the outline long.
        for step_m in (CELL_M, -2 * CELL_M, CELL_M):
            area = area.buffer(1.01 * step_m, quad_segs=2)
        return area.simplify(CELL_M / 2)


def _tiles_within(middle: float, reach: float) -> range:
    return range(int((middle - reach) // TILE), int((middle + reach) // TILE) + 1)


@kernel
def _count(tile: np.ndarray, cells: np.ndarray, eye_x: float, eye_y: float, sine: float, cosine: float) -> int:
    """Add a keyframe's cells to a tile. Returns how many of the tile's cells are well seen only now."""
    newly = 0
    for y in range(TILE):
        for x in range(TILE):
            dx, dy = x + 0.5 - eye_x, y + 0.5 - eye_y
            ahead, aside = dx * cosine + dy * sine, dx * sine - dy * cosine + COLUMNS / 2
            if (
                0 <= ahead < ROWS
                and 0 <= aside < COLUMNS
                and cells[int(ahead), int(aside)]
                and tile[y, x] < LEAST_KEYFRAMES
            ):
                tile[y, x] += 1
                newly += tile[y, x] == LEAST_KEYFRAMES
    return newly


@kernel
def _look(
    disparity: np.ndarray,
    mask: np.ndarray,
    pinhole: Pinhole,
    world_from_camera: np.ndarray,
    gaze: np.ndarray,
    up: np.ndarray,
    ground: np.ndarray,
    breast_height_m: float,
    cells: np.ndarray,
) -> None:
    """Mark the cells whose point at breast height is in both images, in reach, with nothing in front of it."""
    eye, right = vector(world_from_camera[:, 3]), unit(cross(vector(gaze), vector(up)))
    ahead = cross(vector(up), right)
    middle = moved(eye, ahead, FURTHEST_M / 2)
    height, by_x, by_y = ground_plane(ground, middle[0], middle[1])
    at_one_px = pinhole.focal_px * pinhole.baseline_m
    reach_m = min(FURTHEST_M, at_one_px / LEAST_DISPARITY_PX, pinhole.focal_px * COARSEST_PIXEL_M)
    for row in range(ROWS):
        for column in range(COLUMNS):
            point = moved(moved(eye, ahead, (row + 0.5) * CELL_M), right, (column + 0.5 - COLUMNS / 2) * CELL_M)
            below = height + by_x * (point[0] - middle[0]) + by_y * (point[1] - middle[1]) - point[2]
            point = moved(point, vector(up), breast_height_m + below / (up[2] - by_x * up[0] - by_y * up[1]))
            x, y, z = turned_back(world_from_camera, moved(point, eye, -1.0))
            if not NEAREST_M < z < reach_m:
                continue
            x, y = pinhole.centre_x_px + pinhole.focal_px * x / z, pinhole.centre_y_px + pinhole.focal_px * y / z
            margin = 0.15 * pinhole.focal_px / z
            if at_one_px / z + margin < x < disparity.shape[1] - margin and 0 <= y < len(disparity):
                hidden = disparity[int(y), int(x)] > at_one_px / (z - OWN_DEPTH_M) + 0.5
                cells[row, column] = not (hidden or (mask.size and mask[int(y), int(x)]))
