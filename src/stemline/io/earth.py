"""Where a map lies on the earth, and the coordinate systems that say so."""

from functools import cache
from importlib import import_module
from typing import Any

import numpy as np
from pydantic import Field

from stemline.core.errors import InputError
from stemline.core.extras import missing_extra
from stemline.core.settings import Settings

WGS84 = "EPSG:4326"


class Placement(Settings):
    """The map's point `x_m, y_m` lies at this latitude and longitude, and its y axis points `heading_deg` east of true
    north. No projection enters into that: each one's scale factor and grid north come with the conversion to it.
    """

    x_m: float
    y_m: float
    latitude_deg: float = Field(ge=-90, le=90)
    longitude_deg: float = Field(ge=-180, le=180)
    heading_deg: float

    def as_degrees(self, xy_m: np.ndarray) -> np.ndarray:
        """(N, 2) points of the map as longitude and latitude."""
        east, north = (xy_m - [self.x_m, self.y_m]).T
        azimuth_deg = np.degrees(np.arctan2(east, north)) + self.heading_deg
        return np.column_stack(_ellipsoid().fwd(*self._anchors(len(xy_m)), azimuth_deg, np.hypot(east, north))[:2])

    def as_metres(self, degrees: np.ndarray) -> np.ndarray:
        """(N, 2) longitudes and latitudes as points of the map."""
        azimuth_deg, _, distance_m = _ellipsoid().inv(*self._anchors(len(degrees)), *degrees.T)
        angle = np.radians(azimuth_deg - self.heading_deg)
        return np.column_stack([self.x_m + distance_m * np.sin(angle), self.y_m + distance_m * np.cos(angle)])

    def moved(self, xy_m: np.ndarray, map_xy_m: np.ndarray, turn_deg: float) -> "Placement":
        """Of another map, whose `map_xy_m` is this one's `xy_m` and whose axes are turned anticlockwise from ours."""
        angle = np.radians(turn_deg)
        here, ahead = self.as_degrees(np.array([xy_m, xy_m + 100 * np.array([-np.sin(angle), np.cos(angle)])]))
        return Placement(
            x_m=map_xy_m[0],
            y_m=map_xy_m[1],
            latitude_deg=here[1],
            longitude_deg=here[0],
            heading_deg=_ellipsoid().inv(*here, *ahead)[0] % 360,
        )

    def enlarged(self, scale: float) -> "Placement":
        """Of the map with all lengths multiplied by `scale`."""
        return self.model_copy(update={"x_m": scale * self.x_m, "y_m": scale * self.y_m})

    def utm_zone(self) -> str:
        return f"EPSG:{(32601 if self.latitude_deg >= 0 else 32701) + int(self.longitude_deg + 180) // 6 % 60}"

    def _anchors(self, count: int) -> tuple[np.ndarray, np.ndarray]:
        return np.full(count, self.longitude_deg), np.full(count, self.latitude_deg)


def level_plane(degrees: np.ndarray) -> Placement:
    """Metres east and north of one of the points, near their middle."""
    longitude, latitude = np.quantile(degrees, 0.5, axis=0, method="lower")
    return Placement(x_m=0, y_m=0, latitude_deg=latitude, longitude_deg=longitude, heading_deg=0)


def gis(module: str) -> Any:
    try:
        return import_module(module)
    except ModuleNotFoundError:
        raise missing_extra("GIS files and maps on the earth need pyproj and pyogrio", "gis") from None


@cache
def open_crs(name: str) -> Any:
    pyproj = gis("pyproj")
    try:
        crs = pyproj.CRS(f"EPSG:{name}" if name.isdigit() else name).to_2d()
        pyproj.Transformer.from_crs(WGS84, crs)
        if crs.is_projected or crs.is_geographic:
            return crs
    except pyproj.exceptions.ProjError:
        pass
    raise InputError(f"{name!r} is no known horizontal coordinate system. Give --crs a code such as EPSG:25832.")


def oldest_wkt(crs: Any) -> str:
    """Version 1, which a GeoPackage should hold, but for the few projections that only version 2 can describe."""
    try:
        return crs.to_wkt("WKT1_GDAL")
    except gis("pyproj").exceptions.CRSError:
        return crs.to_wkt()


def convert(points: np.ndarray, source: str, target: str) -> np.ndarray:
    """(N, 2) points with the eastward coordinate first, whatever order the systems themselves define."""
    transformer = gis("pyproj").Transformer.from_crs(open_crs(source), open_crs(target), always_xy=True)
    return np.column_stack(transformer.transform(*points.T))


def check_covers(name: str, degrees: np.ndarray) -> None:
    """A grid is often used a little beyond its stated area, but far beyond it the code or a coordinate is wrong."""
    crs, margin_deg = open_crs(name), 6
    inside = np.isfinite(degrees).all()
    if inside and (area := crs.area_of_use):
        span_deg = (area.east - area.west) % 360 or 360
        inside = np.all((degrees[:, 0] - area.west + margin_deg) % 360 <= span_deg + 2 * margin_deg) and np.all(
            (degrees[:, 1] >= area.south - margin_deg) & (degrees[:, 1] <= area.north + margin_deg)
        )
    if not inside:
        raise InputError(
            f"The map would lie far outside the area of {name} ({crs.name}). Check --crs, and that easting and "
            "northing are not exchanged."
        )


def _ellipsoid() -> Any:
    return gis("pyproj").Geod(ellps="WGS84")
