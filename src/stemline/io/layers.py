"""A map's layers as GeoPackage and as GeoJSON."""

import json
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import shapely
from shapely.ops import orient

from stemline.io.earth import WGS84, Placement, convert, gis, open_crs

LOCAL_CRS = 'LOCAL_CS["stemline map",LOCAL_DATUM["first camera",32767],UNIT["metre",1],AXIS["x",EAST],AXIS["y",NORTH]]'
LAST_CHANGE = "1970-01-01T00:00:00.000Z"  # in place of the time of writing, so that equal maps are equal files


@dataclass(frozen=True)
class Layer:
    """Shapely geometries in the map's frame, None for a feature without a place. NaN or None is an empty field."""

    name: str
    kind: str
    geometries: np.ndarray
    fields: Mapping[str, np.ndarray]


def write_geopackage(path: Path, layers: Sequence[Layer], placement: Placement | None, crs: str | None) -> None:
    """In `crs` or else the map's UTM zone; in a local system of metres if the map is not placed."""
    pyogrio, wkt = gis("pyogrio"), LOCAL_CRS
    move: Callable[[np.ndarray], np.ndarray] = np.asarray
    if placement:
        target = crs or placement.utm_zone()
        wkt, move = open_crs(target).to_wkt(), lambda xy: convert(placement.as_degrees(xy), WGS84, target)
    pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": LAST_CHANGE})
    try:
        for layer in layers:
            pyogrio.raw.write(
                str(path),
                shapely.to_wkb(shapely.transform(layer.geometries, move)),
                list(layer.fields.values()),
                list(layer.fields),
                layer=layer.name,
                driver="GPKG",
                geometry_type=layer.kind,
                crs=wkt,
                dataset_options={"VERSION": "1.2"},  # older GIS programs warn about later ones
            )
    finally:
        pyogrio.set_gdal_config_options({"OGR_CURRENT_DATE": None})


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
    values = (None if isinstance(value, float) and np.isnan(value) else value for value in row)
    return json.dumps(dict(zip(layer.fields, values, strict=True)), ensure_ascii=False, allow_nan=False)
