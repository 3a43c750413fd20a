"""From the coordinates of a user's list to level metres."""

from dataclasses import dataclass

import numpy as np

from stemline.core.errors import InputError
from stemline.io.units import LENGTH_M

EQUATOR_RADIUS_M, ECCENTRICITY_SQUARED = 6378137.0, 0.00669437999014  # WGS 84
WIDEST_DEG = 0.5


@dataclass(frozen=True)
class Coordinates:
    unit: str = "m"
    origin: tuple[float, float] = (0, 0)
    step_m: tuple[float, float] = (1, 1)

    @staticmethod
    def fitting(xy: np.ndarray, unit: str, source: str) -> "Coordinates":
        """Longitude and latitude become metres east and north of the list's middle."""
        if unit != "deg":
            if look_like_degrees(xy):
                raise InputError(
                    f"{source} look like degrees, not {unit}. Name them lon and lat, or add --xy-unit deg."
                )
            return Coordinates(unit, step_m=(LENGTH_M[unit], LENGTH_M[unit]))
        if not len(xy) or (np.abs(xy) > (360, 90)).any() or np.ptp(xy, axis=0).max() > WIDEST_DEG:
            raise InputError(f"{source} must be longitude and latitude within {WIDEST_DEG} degrees of each other.")
        longitude, latitude = ((xy.min(axis=0) + xy.max(axis=0)) / 2).tolist()
        flattening = 1 - ECCENTRICITY_SQUARED * np.sin(np.radians(latitude)) ** 2
        across_m = np.radians(EQUATOR_RADIUS_M / np.sqrt(flattening))
        step_m = across_m * np.cos(np.radians(latitude)), across_m * (1 - ECCENTRICITY_SQUARED) / flattening
        return Coordinates(unit, (longitude, latitude), step_m)

    def to_metres(self, xy: np.ndarray) -> np.ndarray:
        return (xy - self.origin) * self.step_m

    def from_metres(self, xy_m: np.ndarray) -> np.ndarray:
        return xy_m / self.step_m + self.origin


def look_like_degrees(xy: np.ndarray) -> bool:
    """Several points on the globe that would all lie within half a metre."""
    return len(xy) > 2 and bool((np.abs(xy) <= (180, 90)).all() and 0 < np.ptp(xy, axis=0).max() < WIDEST_DEG)
