"""The ground around the camera: the lower envelope of what stereo sees, under whatever grows on it."""

import numpy as np

from stemline.core.compute import kernel, solve_symmetric
from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.core.vectors import Vector, dot, moved, turned, unit, vector
from stemline.forest.sightings import lifted

CELL_M = 0.5
SIDE_CELLS = 128  # the grid wraps around, so it covers any walk in fixed memory
REACH_M = 22.0
FIT_CELLS = 7
EYE_HEIGHTS_M = (0.25, 5.0)
SAMPLED_ROWS = 120
CELL = np.dtype(
    [
        ("column", "i8"),
        ("row", "i8"),
        ("point", "f8", 3),
        ("weight", "f8"),
        ("lowest", "f8", 3),  # these two are of the view being added
        ("votes", "i8"),
    ]
)


class Ground:
    """Heights are along the odometry's z, which need only be roughly up."""

    def __init__(self) -> None:
        self.cells = np.zeros((SIDE_CELLS, SIDE_CELLS), CELL)

    def add(self, disparity: np.ndarray, pinhole: Pinhole, world_from_camera: Pose) -> None:
        _add(self.cells, disparity, pinhole, world_from_camera.as_matrix())

    def height_m(self, x_m: float, y_m: float) -> float:
        """NaN where too little of the ground nearby has been seen."""
        return ground_height(self.cells, x_m, y_m)


@kernel
def _add(cells: np.ndarray, disparity: np.ndarray, pinhole: Pinhole, world_from_camera: np.ndarray) -> None:
    """Blend each cell's lowest point in this view into its earlier ones. Nearer and lower views weigh more."""
    height, width = disparity.shape
    pitch, eye = max(height // SAMPLED_ROWS, 1), vector(world_from_camera[:, 3])
    least = max(pinhole.focal_px * pinhole.baseline_m / REACH_M, 2.5)
    touched, count = np.empty((SIDE_CELLS * SIDE_CELLS, 2), np.int32), 0
    span = 3 * pitch
    # A plane that passes h below the camera gains baseline / h of disparity a row. Stems and thickets gain none.
    gentlest, steepest = span * pinhole.baseline_m / EYE_HEIGHTS_M[1], span * pinhole.baseline_m / EYE_HEIGHTS_M[0]
    for y in range(height // 4, height - span, pitch):
        for x in range(0, width, 2 * pitch):
            above, below = disparity[y, x] - disparity[y - span, x], disparity[y + span, x] - disparity[y, x]
            if not (disparity[y, x] >= least and gentlest < above < steepest and gentlest < below < steepest):
                continue
            point = moved(eye, turned(world_from_camera, lifted(pinhole, x, y, disparity[y, x])), 1.0)
            column, row = int(np.floor(point[0] / CELL_M)), int(np.floor(point[1] / CELL_M))
            cell = cells[row % SIDE_CELLS, column % SIDE_CELLS]
            if cell.votes == 0:
                touched[count, 0], touched[count, 1] = row % SIDE_CELLS, column % SIDE_CELLS
                count += 1
            if cell.column != column or cell.row != row:
                cell.column, cell.row, cell.weight, cell.lowest[2] = column, row, 0.0, np.inf
            if cell.votes == 0 or point[2] < cell.lowest[2]:
                cell.lowest[0], cell.lowest[1], cell.lowest[2] = point
            cell.votes += 1
    for row, column in touched[:count]:
        cell = cells[row, column]
        weight, rise = min(cell.votes, 12) ** 1.5 / 12, cell.lowest[2] - cell.point[2]
        cell.votes = 0
        if cell.weight > 0 and abs(rise) > 0.25:
            weight *= 0.1 if rise > 0 else 3.0
        cell.weight = min(cell.weight, 6.0) + weight
        for axis in range(3):
            cell.point[axis] += weight / cell.weight * (cell.lowest[axis] - cell.point[axis])


@kernel
def ground_height(cells: np.ndarray, x: float, y: float) -> float:
    return ground_plane(cells, x, y)[0]


@kernel
def uphill_rise(cells: np.ndarray, x: float, y: float, stem: Vector) -> float:
    """How much higher along a stem the ground is on its uphill side, for each metre of its radius."""
    height, by_x, by_y = ground_plane(cells, x, y)
    cosine = dot(unit((-by_x, -by_y, 1.0)), stem)
    return 0.0 if np.isnan(height) else np.sqrt(max(1 - cosine * cosine, 0.0)) / max(cosine, 0.7)


@kernel
def ground_plane(cells: np.ndarray, x: float, y: float) -> Vector:
    """Height, dz/dx and dz/dy: from the ground close by or, where that was not seen, carried over from further off."""
    plane = _fit_plane(cells, x, y, FIT_CELLS)
    return _fit_plane(cells, x, y, 2 * FIT_CELLS) if np.isnan(plane[0]) else plane


@kernel
def _fit_plane(cells: np.ndarray, x: float, y: float, reach: int) -> Vector:
    """A plane through the cells around (x, y), refitted while it forgets those above it: shrubs, stems and crowns."""
    points, count = np.empty(((2 * reach + 1) ** 2, 4)), 0
    first_column, first_row = int(np.floor(x / CELL_M)) - reach, int(np.floor(y / CELL_M)) - reach
    for row in range(first_row, first_row + 2 * reach + 1):
        for column in range(first_column, first_column + 2 * reach + 1):
            cell = cells[row % SIDE_CELLS, column % SIDE_CELLS]
            if cell.weight > 0 and cell.column == column and cell.row == row:
                dx, dy = cell.point[0] - x, cell.point[1] - y
                points[count, 0], points[count, 1], points[count, 2] = dx, dy, cell.point[2]
                points[count, 3] = (
                    cell.weight / (cell.weight + 2) / (1 + (dx * dx + dy * dy) / (0.4 * reach * CELL_M) ** 2) ** 2
                )
                count += 1
    plane, normal = np.zeros(3), np.empty((3, 3))
    support = 0.0
    for scale in (1e6, 1.0, 0.5, 0.3, 0.2, 0.15, 0.1, 0.1):
        support = sx = sy = sxx = sxy = syy = sz = sxz = syz = 0.0
        for index in range(count):
            dx, dy, z = points[index, 0], points[index, 1], points[index, 2]
            above = z - plane[0] - plane[1] * dx - plane[2] * dy
            misfit = above / scale if above > 0 else above / (3 * scale)
            weight = points[index, 3] / (1 + misfit * misfit) ** 2
            support, sx, sy, sz = support + weight, sx + weight * dx, sy + weight * dy, sz + weight * z
            sxx, sxy, syy = sxx + weight * dx * dx, sxy + weight * dx * dy, syy + weight * dy * dy
            sxz, syz = sxz + weight * dx * z, syz + weight * dy * z
        for index, value in enumerate((support, sx, sy, sx, sxx + 0.02, sxy, sy, sxy, syy + 0.02)):
            normal[index // 3, index % 3] = value
        plane[0], plane[1], plane[2] = sz, sxz, syz
        if not solve_symmetric(normal, plane):
            return np.nan, np.nan, np.nan
    return vector(plane) if support > 0.6 else (np.nan, np.nan, np.nan)
