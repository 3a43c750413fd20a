"""A user's plot and boundary on a survey's map, whether given in its frame, in degrees or in a grid."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TypeVar

import numpy as np
import shapely
from shapely.affinity import translate

from stemline.core.errors import InputError
from stemline.forest.prescription import Prescription
from stemline.forest.stand import Area
from stemline.io.areas import plot_circle, read_polygon
from stemline.io.coordinates import Coordinates
from stemline.io.earth import WGS84, Placement, convert
from stemline.io.prescriptions import read_rules
from stemline.jobs.survey_folder import Options

Read = TypeVar("Read")
GRID_BEYOND_M = 50_000  # no walk leads so far from its start


class OffMap(InputError):
    """An outline is on the earth, and the map is not, or is elsewhere."""


@dataclass(frozen=True)
class MapFrame(Coordinates):
    """Leads to the frame of trees.csv, enlarged by `scale`. `placement` is that of the enlarged map."""

    scale: float = 1
    placement: Placement | None = None
    crs: str | None = None

    def to_metres(self, xy: np.ndarray) -> np.ndarray:
        if self.unit != "deg" and np.abs(xy).max() < GRID_BEYOND_M:
            return xy * self.scale
        if self.placement is None:
            raise OffMap(
                "The plot or boundary is given on the earth, but the map is not placed there. Add --gpx or --control, "
                "or give it in the metres of trees.csv."
            )
        degrees = xy if self.unit == "deg" else convert(xy, self.crs or self.placement.utm_zone(), WGS84)
        xy_m = self.placement.as_metres(degrees)
        if not np.abs(xy_m).max() < GRID_BEYOND_M:
            raise OffMap("The plot or boundary lies far from the map. Give longitude first, or its grid as --crs.")
        return xy_m


def read_area(options: Options, frame: MapFrame, seen: shapely.Geometry | None) -> Area:
    if options.circle is not None and options.polygon:
        raise InputError("Give --circle or --polygon, not both.")
    if options.circle is not None:
        circle = plot_circle(options.circle, Coordinates())
        given = shapely.get_coordinates(circle.centroid)
        moved = translate(circle, *(frame.to_metres(given) - given)[0])  # its radius was taped, and needs no scale
        return Area(outline=moved, outline_name="the given circle", seen=seen)
    if path := options.polygon:
        return Area(outline=_in_metres_or_degrees(lambda frame: read_polygon(path, frame), frame), seen=seen)
    return Area(seen=seen)


def read_rules_on_map(options: Options, frame: MapFrame) -> Prescription | None:
    if path := options.prescription:
        return Prescription(**_in_metres_or_degrees(lambda frame: read_rules(path, lambda: frame), frame))
    return None


def _in_metres_or_degrees(read: Callable[[MapFrame], Read], frame: MapFrame) -> Read:
    """The readers refuse degrees where they expect metres."""
    try:
        return read(frame)
    except InputError as as_metres:
        try:
            return read(replace(frame, unit="deg"))
        except InputError as as_degrees:
            raise as_degrees if isinstance(as_degrees, OffMap) else as_metres from None
