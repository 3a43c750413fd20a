"""A tree list on its ground: which stems count, and how many on a hectare each stands for."""

from dataclasses import dataclass, replace

import numpy as np
import shapely

from stemline.core.errors import InputError
from stemline.forest.imputation import Diameters, impute
from stemline.forest.tree_list import TreeList, numbered, rows_by_group

DENSEST_PER_HA = 1e6


@dataclass(frozen=True)
class Area:
    """The level ground of each plot, where the list does not give it. Shapes are Shapely's, in metres."""

    size_m2: float | None = None  # all of the plot's trees stand on it
    outline: shapely.Geometry | None = None
    outline_name: str = "the given polygon"
    seen: shapely.Geometry | None = None  # what a survey saw well

    @property
    def shape(self) -> shapely.Geometry | None:
        """Where stems are counted. What was not seen is left out, and so cannot pass for empty ground."""
        if self.outline is None or self.seen is None:
            return self.seen if self.outline is None else self.outline
        return self.outline & self.seen

    def within(self, boundary: shapely.Geometry) -> "Area":
        if self.outline is None:
            return Area(outline=boundary, outline_name="the boundary", seen=self.seen)
        return replace(self, outline=self.outline & boundary, outline_name=f"{self.outline_name} within the boundary")


@dataclass(frozen=True, eq=False)
class Stand:
    trees: TreeList
    diameters: Diameters  # with the imputed ones
    plots: list[str]  # one empty name if the list has none
    plot: np.ndarray  # each row's place in `plots`
    inside: np.ndarray
    large_enough: np.ndarray
    stems_per_ha: np.ndarray  # that each row stands for; 0 if it is outside, removed or too thin
    area: Area
    area_source: str
    area_m2: np.ndarray  # of each plot; NaN with expansion factors or nested plots
    seen_share: float  # of the given outline
    min_dbh_cm: float

    @property
    def live_per_ha(self) -> np.ndarray:
        return np.where(self.trees.dead, 0, self.stems_per_ha)

    def without(self, rows: np.ndarray) -> "Stand":
        return replace(self, stems_per_ha=np.where(rows, 0, self.stems_per_ha))


def lay_out(trees: TreeList, area: Area | None = None, min_dbh_cm: float = 0) -> Stand:
    """Plots are kept apart, and an area is never guessed. A stem of diameter 0 does not reach breast height."""
    area = area or Area()
    plots, plot = numbered(trees.plot)
    plots = plots or [""]
    inside = _inside(trees, area)
    diameters = impute(trees, plot, inside & ~trees.removed)
    large_enough = (diameters.dbh_cm > 0) & (diameters.dbh_cm >= min_dbh_cm - 1e-9)
    counts = inside & large_enough & ~trees.removed
    if area == Area():
        source, per_ha, area_m2 = _listed_ground(trees, rows_by_group(plot, len(plots)), counts)
    else:
        source, size_m2 = _given_ground(trees, area, len(plots))
        per_ha, area_m2 = np.full(len(trees), 1e4 / size_m2), np.full(len(plots), size_m2)
    per_ha = np.where(counts, per_ha * trees.count, 0)
    if len(trees) and np.bincount(plot, per_ha).max() > DENSEST_PER_HA:
        raise InputError(f"By {source} there would be over {DENSEST_PER_HA:,.0f} stems a hectare. Check its unit.")
    seen_share = 1.0 if area.outline is None else min(float(area_m2[0] / area.outline.area), 1.0)
    return Stand(
        trees, diameters, plots, plot, inside, large_enough, per_ha, area, source, area_m2, seen_share, min_dbh_cm
    )


def covers(shape: shapely.Geometry, xy_m: np.ndarray) -> np.ndarray:
    """A stem on the edge is inside."""
    shapely.prepare(shape)
    return shapely.intersects_xy(shape, xy_m[:, 0], xy_m[:, 1])


def _inside(trees: TreeList, area: Area) -> np.ndarray:
    """A row that was added to a survey without a position is taken to stand in what was seen."""
    if (shape := area.shape) is None:
        return np.ones(len(trees), bool)
    unplaced = ~trees.placed & ~trees.removed & (trees.dbh_cm != 0)
    if area.outline is not None and unplaced.any() and (area.seen is None or not area.outline.covers(area.seen)):
        raise InputError(
            f"Tree {trees.tree_id[unplaced][0]} has no position, so it may or may not lie in {area.outline_name}. "
            "Give it one, even roughly."
        )
    inside = covers(shape, trees.xy_m) | ~trees.placed
    if area.outline is not None and len(trees) and not inside.any():
        low, high = np.nanmin(trees.xy_m, axis=0), np.nanmax(trees.xy_m, axis=0)
        raise InputError(
            f"No tree lies in {area.outline_name}. Give it in the list's own coordinates: the trees have x from "
            f"{low[0]:.1f} to {high[0]:.1f} m and y from {low[1]:.1f} to {high[1]:.1f} m."
        )
    return inside


def has_own_ground(trees: TreeList) -> bool:
    return bool(np.isfinite(trees.expansion_per_ha).any() or np.isfinite(trees.plot_area_m2).any())


def _given_ground(trees: TreeList, area: Area, plot_count: int) -> tuple[str, float]:
    if has_own_ground(trees):
        raise InputError(
            "The list has its own plot areas or expansion factors, and another area was given. Leave that out, or "
            "ignore the column with --column area= or --column expansion="
        )
    if area.seen is not None and plot_count > 1:
        raise InputError("The seen area is that of all plots together. Give each its own, in a column plot_area_m2.")
    if (shape := area.shape) is None:
        source, size_m2 = "the given area", area.size_m2 or 0
    elif area.size_m2 is not None:
        raise InputError(
            "A size alone does not say where the plot lies, or how much of it was seen. Leave out --area, and give "
            "one of --circle and --polygon if the plot is not the area that a survey saw."
        )
    elif area.outline is None:
        source, size_m2 = "the area that was seen well", shape.area
    else:
        source, size_m2 = (
            area.outline_name if area.seen is None else f"the seen part of {area.outline_name}",
            shape.area,
        )
    if not size_m2 >= 1:
        raise InputError(f"{source.capitalize()} is under 1 m2, too little for figures per hectare.")
    return source, size_m2


def _listed_ground(trees: TreeList, plots: list[np.ndarray], counts: np.ndarray) -> tuple[str, np.ndarray, np.ndarray]:
    if not has_own_ground(trees):
        raise InputError(
            "The list does not say what area its trees stand on. Give each plot's with --area (such as 0.25ha), "
            "--circle or --polygon, or add a column plot_area_m2 or trees_per_ha."
        )
    expanded = np.isfinite(trees.expansion_per_ha)
    per_ha = np.where(expanded, trees.expansion_per_ha, 1e4 / trees.plot_area_m2)
    if (lacking := counts & np.isnan(per_ha)).any():
        row = lacking.argmax()
        where = f" of plot {trees.plot[row]}" if trees.plot[row] else ""
        raise InputError(f"Tree {trees.tree_id[row]}{where} has no plot area and no expansion factor. Fill one in.")
    areas = np.where(expanded, np.nan, trees.plot_area_m2)
    area_m2 = np.array([areas[rows[0]] if np.ptp(areas[rows]) == 0 else np.nan for rows in plots])
    return "the list's expansion factors" if expanded.any() else "the list's plot areas", per_ha, area_m2
