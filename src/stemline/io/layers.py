"""A map's layers, which are given in its own frame, as GeoPackage and as GeoJSON."""

import json
import math
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import shapely
from shapely.ops import orient

from stemline.io.earth import WGS84, Placement, convert, oldest_wkt, open_crs
from stemline.io.geopackage import Layer, System, write_layers

LOCAL_CRS = 'LOCAL_CS["stemline map",LOCAL_DATUM["first camera",32767],UNIT["metre",1],AXIS["x",EAST],AXIS["y",NORTH]]'


def write_geopackage(path: Path, layers: Sequence[Layer], placement: Placement | None, crs: str | None) -> None:
    """In `crs` or else the map's UTM zone; in a local system of metres if the map is not placed."""
    if placement is None:
        return write_layers(path, layers, System("stemline map", None, LOCAL_CRS))
    system = open_crs(target := crs or placement.utm_zone())

    def move(xy_m: np.ndarray) -> np.ndarray:
        return convert(placement.as_degrees(xy_m), WGS84, target)

    moved = [replace(layer, geometries=shapely.transform(layer.geometries, move)) for layer in layers]
    write_layers(path, moved, System(system.name, system.to_epsg(min_confidence=100), oldest_wkt(system)))


def write_geojson(path: Path, layer: Layer, placement: Placement) -> None:
    """RFC 7946: WGS 84 longitude and latitude, here to a millimetre, with outer rings anticlockwise."""
    placed = shapely.transform(layer.geometries, lambda xy: placement.as_degrees(xy).round(8))
    geometries = shapely.to_geojson([orient(area) for area in placed] if "Polygon" in layer.kind else placed)
    rows = zip(*(values.tolist() for values in layer.fields.values()), strict=True)
    features = (
        f'{{"type":"Feature","geometry":{geometry or "null"},"properties":{_properties(layer, row)}}}'
        for geometry, row in zip(geometries, rows, strict=True)
    )
    path.write_text('{"type":"FeatureCollection","features":[\n' + ",\n".join(features) + "\n]}\n", encoding="utf-8")


def _properties(layer: Layer, row: tuple) -> str:
    values = (None if isinstance(value, float) and math.isnan(value) else value for value in row)
    return json.dumps(dict(zip(layer.fields, values, strict=True)), ensure_ascii=False, allow_nan=False)
