"""Writes a GeoPackage, which is SQLite with geometries as WKB. Loading GDAL would take longer than a short survey."""

import sqlite3
import struct
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import NamedTuple

import numpy as np
import shapely

from stemline.io.databases import insert, new_database

OWN_SRS_ID = 100_000  # for a coordinate system that has no EPSG code
LAST_CHANGE = "1970-01-01T00:00:00.000Z"  # in place of the time of writing, so that equal maps are equal files
FIELD_TYPES = {"int32": "MEDIUMINT", "int64": "INTEGER", "float64": "REAL"}
# Version 1.2, since older GIS programs warn about later ones. The standard asks for these three coordinate systems.
SCHEMA = """
PRAGMA application_id = 0x47504B47;
PRAGMA user_version = 10200;
CREATE TABLE gpkg_spatial_ref_sys (
    srs_name TEXT NOT NULL, srs_id INTEGER NOT NULL PRIMARY KEY, organization TEXT NOT NULL,
    organization_coordsys_id INTEGER NOT NULL, definition TEXT NOT NULL, description TEXT
);
CREATE TABLE gpkg_contents (
    table_name TEXT NOT NULL PRIMARY KEY, data_type TEXT NOT NULL, identifier TEXT UNIQUE, description TEXT DEFAULT '',
    last_change DATETIME NOT NULL DEFAULT (strftime('%Y-%m-%dT%H:%M:%fZ','now')),
    min_x DOUBLE, min_y DOUBLE, max_x DOUBLE, max_y DOUBLE, srs_id INTEGER REFERENCES gpkg_spatial_ref_sys(srs_id)
);
CREATE TABLE gpkg_geometry_columns (
    table_name TEXT NOT NULL UNIQUE REFERENCES gpkg_contents(table_name), column_name TEXT NOT NULL,
    geometry_type_name TEXT NOT NULL, srs_id INTEGER NOT NULL REFERENCES gpkg_spatial_ref_sys(srs_id),
    z TINYINT NOT NULL, m TINYINT NOT NULL, PRIMARY KEY (table_name, column_name)
);
INSERT INTO gpkg_spatial_ref_sys VALUES
    ('Undefined Cartesian SRS', -1, 'NONE', -1, 'undefined', NULL),
    ('Undefined geographic SRS', 0, 'NONE', 0, 'undefined', NULL),
    ('WGS 84', 4326, 'EPSG', 4326, 'GEOGCS["WGS 84",DATUM["WGS_1984",SPHEROID["WGS 84",6378137,298.257223563]],'
        || 'PRIMEM["Greenwich",0],UNIT["degree",0.0174532925199433],AUTHORITY["EPSG","4326"]]', NULL);
"""


@dataclass(frozen=True)
class Layer:
    """Shapely geometries, None for a feature without a place. NaN or None is an empty field."""

    name: str
    kind: str
    geometries: np.ndarray
    fields: Mapping[str, np.ndarray]


class System(NamedTuple):
    """Of coordinates."""

    name: str
    epsg: int | None
    wkt: str


def write_layers(path: Path, layers: Sequence[Layer], system: System) -> None:
    srs_id, organization = (system.epsg, "EPSG") if system.epsg else (OWN_SRS_ID, "NONE")
    with new_database(path, SCHEMA) as database:
        row = system.name, srs_id, organization, srs_id, system.wkt
        database.execute("REPLACE INTO gpkg_spatial_ref_sys VALUES (?, ?, ?, ?, ?, NULL)", row)
        for layer in layers:
            _add(database, layer, srs_id)


def _add(database: sqlite3.Connection, layer: Layer, srs_id: int) -> None:
    name, kind = layer.name, layer.kind.upper()
    fields = "".join(f', "{key}" {FIELD_TYPES.get(cells.dtype.name, "TEXT")}' for key, cells in layer.fields.items())
    database.execute(f"CREATE TABLE {name} (fid INTEGER PRIMARY KEY AUTOINCREMENT NOT NULL, geom {kind}{fields})")
    extent = shapely.GeometryCollection([*filter(None, layer.geometries)]).bounds
    insert(database, "gpkg_contents", [(name, "features", name, "", LAST_CHANGE, *extent, srs_id)])
    insert(database, "gpkg_geometry_columns", [(name, "geom", kind, srs_id, 0, 0)])
    shapes = zip(shapely.to_wkb(layer.geometries), shapely.bounds(layer.geometries).tolist(), strict=True)
    blobs = [wkb and _header(srs_id, None if kind == "POINT" else bounds) + wkb for wkb, bounds in shapes]
    columns = (cells.tolist() for cells in layer.fields.values())
    insert(database, name, zip(range(1, len(blobs) + 1), blobs, *columns, strict=True))


def _header(srs_id: int, bounds: Sequence[float] | None) -> bytes:
    """Its flags say that it is little-endian, and whether an envelope follows."""
    envelope = b"" if bounds is None else struct.pack("<4d", *bounds[::2], *bounds[1::2])
    return struct.pack("<2sBBi", b"GP", 0, 0b11 if envelope else 0b01, srs_id) + envelope
