"""What lies under the stems in a report's map and 3D view: the area, the path and the ground."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import shapely

from stemline.io.units import in_system
from stemline.jobs.exports import PATH_TOLERANCE_M, Corrected
from stemline.jobs.survey_folder import lost_spans
from stemline.views.report.page import numbers

MOST_GROUND_POINTS = 15_000


def ground_plan(corrected: Corrected, terrain_m: np.ndarray, imperial: bool) -> dict[str, Any] | None:
    """For map.js and scene.js. None with one camera."""
    survey, stand, thinning = corrected.survey, corrected.stand, corrected.thinning
    if not survey.walks:
        return None
    paths = [corrected.scale * np.array([pose.translation for pose in walk.poses]) for walk in survey.walks]
    lost = [
        path[max(first - 2, 0) : last + 1]
        for walk, path in zip(survey.walks, paths, strict=True)
        for first, last in lost_spans(walk.lost)
    ]
    area = stand.area.shape if stand else corrected.seen
    outlines = [stand.area.outline if stand else None, thinning.prescription.boundary if thinning else None]
    stems_m = corrected.trees.xy_m[corrected.trees.placed]
    points_m = np.vstack([stems_m, shapely.get_coordinates([area, outlines[0]]), *(path[:, :2] for path in paths)])
    low_m, high_m = points_m.min(axis=0), points_m.max(axis=0)
    ground_m2 = shapely.area(corrected.seen or shapely.box(*low_m, *high_m))
    unit = in_system("_m", imperial)
    return {
        "bounds": numbers([*low_m, *high_m], 2),
        "area": list(_rings(area)),
        "outline": [ring for outline in outlines for ring in _rings(outline)],
        "path": list(map(_line, paths)),
        "lost": list(map(_line, lost)),
        "starts": numbers([path[0, :2] for path in paths], 2),
        "spacing_m": round(float(np.sqrt(ground_m2 / max(len(stems_m), 1))), 2),
        "heading_deg": corrected.placement.heading_deg if corrected.placement else None,
        "unit": unit.name[1:],
        "unit_m": unit.size,
        "terrain": _mesh(corrected.scale * terrain_m),
    }


def _line(points_m: np.ndarray) -> list:
    line = shapely.LineString(np.vstack([points_m[:1], points_m])).simplify(PATH_TOLERANCE_M, preserve_topology=False)
    return numbers(line.coords, 2)


def _rings(shape: shapely.Geometry | None) -> Iterator[list]:
    return (numbers(shapely.get_coordinates(ring), 2) for ring in shapely.get_rings(shapely.get_parts(shape)))


def _mesh(points_m: np.ndarray) -> dict[str, list]:
    """Triangles between the means of neighbouring cells, so that ground that was not seen stays open."""
    if not len(points_m):
        return {"points": [], "triangles": [[], [], []]}
    cell_m = max(np.sqrt(len(points_m) / MOST_GROUND_POINTS), 1.5)  # at 1 m a turned or enlarged map would have holes
    column, row = ((points_m[:, :2] - points_m[:, :2].min(axis=0)) // cell_m).astype(int).T
    stride = row.max() + 2
    cells, members = np.unique(column * stride + row, return_inverse=True)
    means = np.column_stack([np.bincount(members, values) / np.bincount(members) for values in points_m.T])
    corners = np.vstack([cells[:, None] + [0, 1, stride], cells[:, None] - [0, 1, stride]])
    triangles = np.searchsorted(cells, corners[np.isin(corners, cells).all(axis=1)])
    return {"points": numbers(means, 2), "triangles": triangles.T.tolist()}
