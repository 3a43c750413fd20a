"""Control points: places that are known both on the map and on the earth."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np

from stemline.core.errors import InputError
from stemline.forest.tree_list import TreeList
from stemline.io.columns import POSITION_UNITS, candidates, name_and_unit
from stemline.io.earth import WGS84, check_covers, convert, open_crs
from stemline.io.tables import Table, read_table
from stemline.io.units import LENGTH_M

MOST_POINTS = 10_000
DEGREES = ("longitude lon long lng", "latitude lat")
GRID = ("easting east e utmeast utmx", "northing north n utmnorth utmy")
MAP = ("x mapx", "y mapy")


@dataclass(frozen=True)
class ControlPoints:
    path: Path
    names: list[str]
    xy_m: np.ndarray  # NaN where the name is a tree's id
    degrees: np.ndarray  # longitude and latitude

    def on_map(self, trees: TreeList) -> np.ndarray:
        xy_m = self.xy_m.copy()
        for point in np.flatnonzero(np.isnan(xy_m).any(axis=1)):
            rows = np.flatnonzero((trees.tree_id == self.names[point]) & trees.placed)
            if len(rows) != 1:
                raise InputError(
                    f"{self.path} names tree {self.names[point]}, but trees.csv has {len(rows)} such trees with a "
                    "position. Take the ids from map.png."
                )
            xy_m[point] = trees.xy_m[rows[0]]
        return xy_m


def read_control_points(path: Path, crs: str | None) -> ControlPoints:
    """Eastings and northings are in `crs`. Rows with no place on the earth are left out."""
    wanted = "the columns latitude and longitude, or easting and northing. Name them so."
    table = read_table(path, lambda header: bool(_pair(header, DEGREES) or _pair(header, GRID)), wanted)
    degrees, on_map = _degrees(table, crs), _pair(table.header, MAP)
    rows = np.flatnonzero(np.isfinite(degrees).all(axis=1))
    if not 2 <= len(rows) <= MOST_POINTS:
        raise InputError(f"{path} has {len(rows)} control points. Give from 2 to {MOST_POINTS:,}, far apart.")
    xy_m = np.full((len(table.rows), 2), np.nan)
    if on_map:
        xy_m = _numbers(table, on_map) * [LENGTH_M.get(unit or "", 1) for _, unit in on_map]
    ids = candidates(table.header, "id", {})
    names = table.texts(ids[0].place) if ids else [""] * len(table.rows)
    for row in rows:
        if not names[row] and np.isnan(xy_m[row]).any():
            raise InputError(f"{path}, line {table.lines[row]} has no place on the map. Give tree_id, or x_m and y_m.")
    return ControlPoints(path, [names[row] or f"line {table.lines[row]}" for row in rows], xy_m[rows], degrees[rows])


def _pair(header: list[str], names: tuple[str, str]) -> list[tuple[int, str | None]]:
    """The place and unit of both columns, or nothing."""
    read = [name_and_unit(cell, POSITION_UNITS) for cell in header]
    found = [[(place, unit) for place, (name, unit) in enumerate(read) if name in axis.split()] for axis in names]
    return [axis[0] for axis in found] if all(found) else []


def _numbers(table: Table, pair: list[tuple[int, str | None]]) -> np.ndarray:
    numbers = np.column_stack([table.numbers(place) for place, _ in pair])
    for row, axis in np.argwhere(np.isnan(numbers) & ~np.isnan(numbers[:, ::-1])):
        raise table.fault(row, pair[axis][0], "A point needs both of its coordinates.")
    return numbers


def _degrees(table: Table, crs: str | None) -> np.ndarray:
    grid, angles = _pair(table.header, GRID), _pair(table.header, DEGREES)
    if angles and not (grid and crs):
        degrees = _numbers(table, angles)
        for row, axis in np.argwhere(np.abs(degrees) > (180, 90)):
            raise table.fault(row, angles[axis][0], "Give decimal degrees, negative to the west and south.")
        return degrees
    if not crs or not open_crs(crs).is_projected:
        raise InputError(f"{table.path} has eastings and northings. Name their grid with --crs, such as EPSG:25832.")
    own_m = open_crs(crs).axis_info[0].unit_conversion_factor
    # A column's own unit counts, unless it is the grid's kind of foot.
    sizes = np.array([LENGTH_M.get(unit or "", own_m) / own_m for _, unit in grid])
    points = _numbers(table, grid) * np.where(np.abs(sizes - 1) < 1e-4, 1, sizes)
    given = np.isfinite(points).all(axis=1)
    points[given] = convert(points[given], crs, WGS84)
    check_covers(crs, points[given])
    return points
