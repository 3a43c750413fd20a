"""Cut or leave, for every tree of a list."""

from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
import shapely

from stemline.core.errors import InputError
from stemline.core.garbage import CollectorPause
from stemline.forest.neighbours import Neighbours
from stemline.forest.prescription import OUTSIDE_BOUNDARY, Prescription
from stemline.forest.stand import Area, Stand, covers, has_own_ground, lay_out
from stemline.forest.tree_list import TreeList, numbered, rows_by_group

CUT, LEAVE, REMOVED = "cut", "leave", "removed"
RANK_REASONS = {"below": "thinned from below", "above": "thinned from above"}
NEEDED = "needed for the target"
SHOWN = "marked during the survey"
MOST_OVERHANG = 0.1  # of a boundary that serves as the area, beyond the trees


class Mark(NamedTuple):
    action: str  # cut or leave
    reason: str


class Outcome(NamedTuple):
    """How near one plot came. Amounts are in the target's unit. `met` means to within the next tree."""

    plot: str
    verdict: str  # met; or above or under the target
    before: float
    after: float
    too_close: int  # trees that stay within the spacing of another
    held: dict[str, float]  # what could not be cut, by reason


@dataclass(frozen=True, eq=False)
class Thinning:
    prescription: Prescription
    before: Stand
    marks: np.ndarray  # cut or leave for each row; removed for a stem that had already gone
    reasons: np.ndarray
    outcomes: list[Outcome]

    @property
    def after(self) -> Stand:
        return self.before.without(self.marks == CUT)


def thin(
    trees: TreeList,
    prescription: Prescription,
    area: Area | None = None,
    min_dbh_cm: float = 0,
    shown: Mapping[str, Mark] | None = None,
) -> Thinning:
    """Each plot by itself. Marks that were `shown`, by tree id, stand; the other trees make up the difference."""
    if len(trees) and not trees.placed.any() and (prescription.spacing_m or prescription.boundary is not None):
        raise InputError("A spacing or a boundary needs the trees' positions, and the list has none.")
    stand = lay_out(trees, _treated_area(trees, area or Area(), prescription.boundary), min_dbh_cm)
    marks, reasons = np.full(len(trees), LEAVE, object), prescription.protections(trees)
    reasons[~stand.inside & (reasons != OUTSIDE_BOUNDARY)] = "outside the area"
    reasons[~stand.large_enough], reasons[trees.dead] = "too thin to count", "dead"
    marks[trees.removed], reasons[trees.removed] = REMOVED, "already gone"
    for row, tree_id in enumerate(trees.tree_id.tolist() if shown else ()):
        if shown and tree_id in shown:
            marks[row], reasons[row] = shown[tree_id].action, f"{SHOWN}: {shown[tree_id].reason}"
    amounts = stand.live_per_ha * prescription.amounts(np.nan_to_num(stand.diameters.dbh_cm))
    standing = stand.large_enough & ~trees.dead & ~trees.removed
    outcomes = []
    for name, rows in zip(stand.plots, rows_by_group(stand.plot, len(stand.plots)), strict=True):
        rows = rows[standing[rows]]
        plot = _Plot(prescription, trees[rows], amounts[rows], marks[rows] == CUT, reasons[rows])
        with CollectorPause():
            outcomes.append(plot.thin(name))
        marks[rows[plot.cut]], reasons[rows] = CUT, plot.reasons
    return Thinning(prescription, stand, marks, reasons, outcomes)


@dataclass
class _Plot:
    """The standing live trees of one plot. Those with no reason yet are free to be cut."""

    prescription: Prescription
    trees: TreeList
    amounts: np.ndarray
    cut: np.ndarray
    reasons: np.ndarray

    def thin(self, name: str) -> Outcome:
        """Crowded trees go first, then the others, each in order of size, while the residual stays at the target."""
        rules, target = self.prescription, self.prescription.target
        held: defaultdict[str, float] = defaultdict(float)
        for reason, amount in zip(self.reasons[~self.cut], self.amounts[~self.cut].tolist(), strict=True):
            if reason and amount:
                held[reason.partition(":")[0]] += amount
        free = np.flatnonzero(self.reasons == "")
        free = free[np.argsort(rules.ranks(self.trees.dbh_cm[free]), kind="stable")]
        rivals = self._rivals(free)
        crowded = rivals[free] >= 0
        for queue in (free[crowded],) if target is None else (free[crowded], free[~crowded]):
            spare = self.amounts[~self.cut].sum() - (target or 0)
            self.cut[queue[np.cumsum(self.amounts[queue]) <= spare + 1e-7]] = True
        stays = "it has room" if target is None else NEEDED
        self.reasons[free] = np.where(self.cut[free], RANK_REASONS[rules.thin_from], stays)
        for row in free[crowded & self.cut[free] & ~self.cut[rivals[free]]]:
            self.reasons[row] = f"too close to tree {self.trees.tree_id[rivals[row]]}"

        before, after = float(self.amounts.sum()), float(self.amounts[~self.cut].sum())
        verdict = "met"
        if target is not None and after < target - 1e-6:
            verdict = "under"
        elif target is not None and self.cut[free].all() and after - target >= self._least_step():
            verdict = "above"
        return Outcome(name, verdict, before, after, self._too_close(), dict(held))

    def _least_step(self) -> float:
        return self.amounts[~self.cut & (self.amounts > 0)].min(initial=np.inf) - 1e-7

    def _rivals(self, free: np.ndarray) -> np.ndarray:
        """For each tree, a better or a protected one that claims its room; -1 if there is none."""
        rivals = np.full(len(self.trees), -1)
        if self.prescription.spacing_m:
            staying, xy = Neighbours(self.prescription.spacing_m), self.trees.xy_m.tolist()
            for row in np.flatnonzero((self.reasons != "") & ~self.cut).tolist():
                staying.add(row, *xy[row])
            for row in free[::-1].tolist():
                rivals[row] = next(staying.near(*xy[row]), -1)
                if rivals[row] < 0:
                    staying.add(row, *xy[row])
        return rivals

    def _too_close(self) -> int:
        if not self.prescription.spacing_m:
            return 0
        staying, xy = Neighbours(self.prescription.spacing_m), self.trees.xy_m.tolist()
        for row in np.flatnonzero(~self.cut).tolist():
            staying.add(row, *xy[row])
        counted = np.flatnonzero(~self.cut & (self.amounts > 0)).tolist()
        return sum(any(other != row for other in staying.near(*xy[row])) for row in counted)


def _treated_area(trees: TreeList, area: Area, boundary: shapely.Geometry | None) -> Area:
    """A target for the whole stand would be met by stripping the part inside the boundary. So it is for that part."""
    if boundary is None:
        return area
    if area.shape is not None:
        return area.within(boundary)
    xy_m, plot = trees.xy_m[trees.placed], numbered(trees.plot[trees.placed])[1]
    inside = covers(boundary, xy_m)
    is_sized = area.size_m2 is not None or has_own_ground(trees)
    if is_sized and inside.any() and not np.intersect1d(plot[inside], plot[~inside]).size:
        return area  # it divides no plot
    if plot.any() or has_own_ground(trees):
        raise InputError(
            "The boundary must hold whole plots, each with its area. To cut across a plot, give the plot's outline "
            "with --circle or --polygon, in place of its area or expansion factors."
        )
    hull = shapely.multipoints(xy_m).convex_hull
    stocked = hull.buffer(np.sqrt(hull.area / max(len(xy_m), 1)))
    if inside.any() and (boundary - stocked).area > MOST_OVERHANG * boundary.area:
        raise InputError(
            "The boundary reaches well beyond the listed trees, so its area is not theirs. Give the ground that was "
            "measured with --circle or --polygon."
        )
    return Area().within(boundary)
