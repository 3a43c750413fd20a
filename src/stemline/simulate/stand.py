"""The ground and stems of a made-up stand: the truth that a survey should find."""

from dataclasses import dataclass

import numpy as np
from numpy.random import Generator
from scipy import ndimage
from scipy.spatial import KDTree

from stemline.simulate.textures import noise

BUMP_CELL_M = 0.5
BREAST_HEIGHT_M = 1.3


@dataclass(frozen=True)
class Terrain:
    """A plane that rises by `gradient` (dz/dx, dz/dy), plus bumps on a repeating grid."""

    gradient: np.ndarray
    bumps_m: np.ndarray

    def height_m(self, xy: np.ndarray) -> np.ndarray:
        cells = xy.reshape(-1, 2)[:, ::-1].T / BUMP_CELL_M
        bumps = ndimage.map_coordinates(self.bumps_m, cells, order=1, mode="grid-wrap")
        return xy @ self.gradient + bumps.reshape(xy.shape[:-1])

    def on_ground(self, xy: np.ndarray) -> np.ndarray:
        return np.concatenate([xy, self.height_m(xy)[..., None]], axis=-1)


@dataclass(frozen=True)
class Stems:
    """One row a stem; its id is the row's number plus one. Heights are above the stem's foot."""

    foot_m: np.ndarray
    lean: np.ndarray  # sideways metres per metre of height
    sweep: np.ndarray  # and per square metre, which bends the stem
    dbh_m: np.ndarray
    crown_base_m: np.ndarray
    height_m: np.ndarray

    def __len__(self) -> int:
        return len(self.dbh_m)

    def __getitem__(self, rows: np.ndarray) -> "Stems":
        return Stems(*(column[rows] for column in vars(self).values()))

    def axis_m(self, heights_m: np.ndarray) -> np.ndarray:
        """(N, K, 3) points of the axes at (N, K) heights."""
        heights = heights_m[..., None]
        bend = np.clip(heights - BREAST_HEIGHT_M, 0, None) * np.clip(heights - BREAST_HEIGHT_M, 0, 5)
        sideways = self.lean[:, None] * heights + self.sweep[:, None] * bend
        return self.foot_m[:, None] + np.concatenate([sideways, heights], axis=-1)

    def diameter_m(self, heights_m: np.ndarray) -> np.ndarray:
        """(N, K) diameters, which taper evenly to the tip. The root flare is left out."""
        tips = self.height_m[:, None]
        return self.dbh_m[:, None] * (1 - 0.92 * (heights_m - BREAST_HEIGHT_M) / (tips - BREAST_HEIGHT_M))

    def breast_point_m(self) -> np.ndarray:
        return self.axis_m(np.full((len(self), 1), BREAST_HEIGHT_M))[:, 0]


def random_terrain(rng: Generator, slope: float) -> Terrain:
    uphill = rng.uniform(0, 2 * np.pi)
    bumps = noise(rng, 2.4, largest=50) * rng.uniform(0.06, 0.2)
    return Terrain(slope * np.array([np.cos(uphill), np.sin(uphill)]), bumps.astype(np.float64))


def scatter(rng: Generator, near_xy: np.ndarray, reach_m: float, per_m2: float, spacing_m: float = 0) -> np.ndarray:
    """Random points within `reach_m` of any of `near_xy`, none closer to another than `spacing_m`."""
    low, high = near_xy.min(axis=0) - reach_m, near_xy.max(axis=0) + reach_m
    count = round(per_m2 * np.prod(high - low))
    points = rng.uniform(low, high, (round(count * 1.6) if spacing_m else count, 2))
    if spacing_m:
        crowded = KDTree(points).query_pairs(spacing_m, output_type="ndarray")[:, 1]
        points = np.delete(points, crowded, axis=0)[:count]
    return _within(points, near_xy, reach_m)


def plant(rng: Generator, near_xy: np.ndarray, reach_m: float, per_m2: float, row_spacing_m: float) -> np.ndarray:
    """Points in rows along x, evenly spaced but for a planter's few centimetres, within `reach_m` of `near_xy`."""
    low, high = near_xy.min(axis=0) - reach_m, near_xy.max(axis=0) + reach_m
    steps_m = (1 / max(per_m2 * row_spacing_m, 1e-9), row_spacing_m)
    points = np.stack(np.meshgrid(*map(np.arange, low, high, steps_m)), axis=-1).reshape(-1, 2)
    return _within(points + rng.normal(0, 0.05, points.shape), near_xy, reach_m)


def _within(points: np.ndarray, near_xy: np.ndarray, reach_m: float) -> np.ndarray:
    return points[KDTree(near_xy).query(points, distance_upper_bound=reach_m)[0] < reach_m]


def random_diameters_m(rng: Generator, count: int, stems_per_ha: float) -> np.ndarray:
    """Log-normal, and thinner in denser stands so that the basal area stays near 30 m2/ha."""
    typical = 0.27 * np.sqrt(500 / max(stems_per_ha, 150))
    return np.clip(typical * rng.lognormal(0, 0.28, count), 0.08, 0.9)


def grow_stems(rng: Generator, terrain: Terrain, xy: np.ndarray, dbh_m: np.ndarray, lean_deg: float) -> Stems:
    count = len(xy)
    height = np.clip(4 + 60 * dbh_m, 5, 30) * rng.uniform(0.9, 1.1, count)
    crown_base = np.clip(height * rng.uniform(0.22, 0.5) * rng.uniform(0.8, 1.2, count), 2.8, None)
    lean = rng.normal(0, np.tan(np.radians(lean_deg)), (count, 2))
    sweep = rng.normal(0, 0.0012 * lean_deg, (count, 2))
    return Stems(terrain.on_ground(xy), lean, sweep, dbh_m, crown_base, height)


def fork_low(rng: Generator, stems: Stems, rows: np.ndarray) -> Stems:
    """Each stem in `rows` becomes two thinner ones, which part 0.5 to 0.9 m up. The second ones are appended."""
    azimuth, parting_m = rng.uniform(0, 2 * np.pi, len(rows)), rng.uniform(0.5, 0.9, (len(rows), 1))
    both, side = np.append(rows, len(stems) + np.arange(len(rows))), np.repeat([[1], [-1]], len(rows), axis=0)
    stems = stems[np.append(np.arange(len(stems)), rows)]
    stems.dbh_m[both] *= rng.uniform(0.6, 0.8, len(both))
    quarter_m = np.stack([np.cos(azimuth), np.sin(azimuth)], axis=1) * stems.dbh_m[both].reshape(2, -1, 1).mean(0) / 4
    stems.foot_m[both, :2] += side * np.tile(quarter_m, (2, 1))
    stems.lean[both] += side * np.tile(quarter_m / parting_m, (2, 1))
    return stems
