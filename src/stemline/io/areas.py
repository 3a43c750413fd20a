"""Areas on the ground: what a survey saw, and the plots and boundaries that users give."""

import json
from pathlib import Path

import shapely
from shapely.geometry import mapping, shape

from stemline.core.errors import InputError
from stemline.io.files import read_json

FORMAT_VERSION = 1
SEEN_AREA_FILE = "area.json"


def write_seen_area(path: Path, geometry: shapely.Geometry) -> None:
    """The geometry is laid out as GeoJSON's, but in the trees' frame, to the millimetre."""
    geometry = shapely.set_precision(shapely.make_valid(geometry), 0.001)
    content = {"format_version": FORMAT_VERSION, "area_m2": round(geometry.area, 2), "geometry": mapping(geometry)}
    path.write_text(json.dumps(content) + "\n", encoding="utf-8")


def read_seen_area(path: Path) -> shapely.Geometry:
    content = read_json(path)
    try:
        if content["format_version"] > FORMAT_VERSION:
            raise InputError(f"{path} was written by a newer stemline. Upgrade to read it.")
        return shapely.make_valid(shape(content["geometry"]))
    except InputError:
        raise
    except (AttributeError, LookupError, TypeError, ValueError, shapely.errors.ShapelyError):
        raise InputError(f"{path} is not a survey's seen area. Restore it, or run the survey again.") from None
