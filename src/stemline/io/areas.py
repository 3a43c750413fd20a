"""Areas on the ground: what a survey saw, and the plots and boundaries that users give."""

from pathlib import Path
from typing import Any

import numpy as np
import shapely
from shapely.geometry import mapping, shape

from stemline.core.errors import InputError
from stemline.io.columns import candidates
from stemline.io.coordinates import Coordinates, look_like_degrees
from stemline.io.earth import gis
from stemline.io.files import MALFORMED, read_json, read_text, read_versioned, require, require_file, write_versioned
from stemline.io.tables import read_table
from stemline.io.units import LENGTH_M, quantity

FORMAT_VERSION = 1
SEEN_AREA_FILE = "area.json"
CIRCLE_SIDES = 2048  # its area is then right to a part in a million
FURTHEST = 1e9  # in any unit; no grid on the earth reaches it
MISSHAPEN = (*MALFORMED, shapely.errors.ShapelyError)


def write_seen_area(path: Path, geometry: shapely.Geometry) -> None:
    """The geometry is laid out as GeoJSON's, but in the trees' frame, to the millimetre."""
    geometry = shapely.set_precision(shapely.make_valid(geometry), 0.001)
    write_versioned(path, FORMAT_VERSION, {"area_m2": round(geometry.area, 2), "geometry": mapping(geometry)}, None)


def read_seen_area(path: Path) -> shapely.Geometry:
    def parse(content: Any) -> shapely.Geometry:
        try:
            with np.errstate(invalid="ignore"):
                seen = shape(content["geometry"])
            if _is_bounded(seen):
                return shapely.make_valid(seen)
            raise ValueError
        except shapely.errors.ShapelyError as error:
            raise ValueError from error

    return read_versioned(path, FORMAT_VERSION, parse)


def plot_circle(text: str, coordinates: Coordinates) -> shapely.Geometry:
    """`X,Y,RADIUS` in the list's coordinates. The radius may have a unit of its own, and among degrees it must."""
    try:
        x, y, radius = text.split(",")
        centre = coordinates.to_metres(np.array([float(x), float(y)]))
    except ValueError:
        centre = np.full(2, np.nan)
    if not np.isfinite(centre).all():
        raise InputError(f"--circle {text}: give X,Y,RADIUS with decimal points, such as 0,0,12.62m.")
    bare = radius.strip()[-1:].isdigit() and coordinates.unit in LENGTH_M
    radius_m = quantity(radius + coordinates.unit * bare, LENGTH_M, "--circle's radius")
    return shapely.Point(centre).buffer(radius_m / np.cos(np.pi / CIRCLE_SIDES), quad_segs=CIRCLE_SIDES // 4)


@np.errstate(invalid="ignore", over="ignore")  # a corner that is NaN gets our own message
def read_polygon(path: Path, coordinates: Coordinates) -> shapely.Geometry:
    """All polygons of a GeoJSON, WKT, GeoPackage or Shapefile, or a table of corners, in the list's coordinates."""
    suffix = require(path).suffix.lower()
    try:
        if suffix in (".json", ".geojson"):
            shapes = _geojson_shapes(read_json(path))
        elif suffix == ".wkt":
            shapes = [shapely.from_wkt(read_text(path))]
        elif suffix in (".gpkg", ".shp"):
            shapes = _layer_shapes(path)
        else:
            shapes = [shapely.Polygon(_corners(path, coordinates))]
    except InputError:
        raise
    except MISSHAPEN:
        shapes = []
    return checked_polygon(shapes, coordinates, str(path))


def checked_polygon(shapes: list[shapely.Geometry], coordinates: Coordinates, source: str) -> shapely.Geometry:
    """Their union, in metres."""
    polygons = [
        part for part in shapely.get_parts(shapes or [None]) if part.geom_type == "Polygon" and not part.is_empty
    ]
    if not polygons:
        raise InputError(f"{source} holds no polygon. Give at least three corners.")
    if not all(map(_is_bounded, polygons)):
        raise InputError(f"{source} has a corner that is no number, or is over {FURTHEST:,.0f}. Mend it.")
    if faulty := [polygon for polygon in polygons if not polygon.is_valid]:
        reason = shapely.is_valid_reason(faulty[0])
        raise InputError(f"{source} is no proper polygon: {reason}. List the corners in order around it.")
    whole = shapely.union_all(polygons)
    if coordinates.unit != "deg" and look_like_degrees(shapely.get_coordinates(whole)):
        raise InputError(
            f"{source} seems to be in degrees, but the trees are in {coordinates.unit}. Give it in theirs."
        )
    return shapely.transform(whole, coordinates.to_metres)


def _is_bounded(geometry: shapely.Geometry) -> bool:
    return bool((np.abs(shapely.get_coordinates(geometry)) < FURTHEST).all())


def _geojson_shapes(content: Any) -> list[shapely.Geometry]:
    geometries = (feature.get("geometry", feature) for feature in content.get("features", [content]))
    return [shape(geometry) for geometry in geometries if geometry]


def _layer_shapes(path: Path) -> list[shapely.Geometry]:
    pyogrio = gis("pyogrio")
    try:
        layers = [name for name, kind in pyogrio.list_layers(require_file(path, 1000)) if "Polygon" in (kind or "")]
        if len(layers) != 1:
            raise InputError(f"{path} has {len(layers)} layers of polygons. Export the one that you mean by itself.")
        return list(shapely.from_wkb(pyogrio.raw.read(path, layers[0], columns=[])[2]))
    except RuntimeError as error:
        raise InputError(f"{path} cannot be read ({error}). Export it again.") from None


def _corners(path: Path, coordinates: Coordinates) -> np.ndarray:
    wanted = "the columns x and y. Give one corner a row under them, or a .geojson, .wkt, .gpkg or .shp file."
    table = read_table(path, lambda header: all(candidates(header, role, {}) for role in "xy"), wanted)
    corners = []
    for place, unit in (candidates(table.header, role, {})[0] for role in "xy"):
        if unit not in (None, coordinates.unit):
            raise InputError(f"{path} is in {unit}, but the trees are in {coordinates.unit}. Give it in theirs.")
        corners.append(table.numbers(place))
        if np.isnan(corners[-1]).any():
            raise table.fault(int(np.isnan(corners[-1]).argmax()), place, "Every corner needs both coordinates.")
    return np.column_stack(corners)
