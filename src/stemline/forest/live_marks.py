"""Cut or leave while walking, before the stand is known."""

import math
from collections import deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from stemline.forest.neighbours import Neighbours
from stemline.forest.prescription import NOT_MEASURED, OUTSIDE_BOUNDARY, SPECIES_NOT_KNOWN, Prescription
from stemline.forest.thinning import CUT, LEAVE, NEEDED, RANK_REASONS, Mark
from stemline.forest.tree_list import TreeList
from stemline.forest.trees import Tree

LEAST_TREES = 3  # before any is ranked
CATCH_UP = 4.0  # how strongly cutting that is overdue, or ahead, moves the size limit
RESERVE_DEVIATIONS = 0.5
CLASS_CM, CLASSES = 0.5, 600
TWIN_M, TWIN_SHARE = 0.5, 0.15  # so near and so alike, a new track may be a marked tree again
AUDITED = 32  # earlier trees checked for merges on each keyframe


class Residual(NamedTuple):
    """Per hectare of what has been seen, in the target's unit. Trees with no mark yet count as staying."""

    before: float
    after: float
    target: float | None
    kind: str  # m2_ha or per_ha


@dataclass(frozen=True)
class _Entry:
    amount: float
    dbh_cm: float
    size_class: int  # in the order of cutting
    stands: bool
    inside: bool
    free: bool  # no rule protects it


class LiveMarker:
    """Marks the trees in view. A mark is for good, and a keyframe costs the same however many trees came before.

    The trees so far give the size limit at which cutting would meet the target. No cut is marked that takes the running
    residual too near the target: such a tree waits without a mark, as does one whose size or species is in doubt.
    """

    def __init__(self, prescription: Prescription, final_id: Callable[[int], int] = lambda track_id: track_id) -> None:
        self.prescription, self._final_id = prescription, final_id
        self._entries: dict[int, _Entry] = {}
        self._marks: dict[int, Mark] = {}
        self._in_view: list[int] = []
        self._audit: deque[int] = deque()
        self._marked, self._staying = Neighbours(TWIN_M), Neighbours(prescription.spacing_m)
        self._free_amounts = np.zeros(CLASSES)
        self._total = self._cut = self._seen_m2 = 0.0
        self._count = self._count_inside = 0

    def update(self, trees: Sequence[Tree], seen_m2: float, in_seen_area: Sequence[bool] | None = None) -> None:
        """With a keyframe's trees, the area seen so far, and which of the trees stand in it (by default all).

        A camera finds stems beyond the ground that it sees well. Counting them would overstate the stand, and too much
        would be cut. They wait without a mark.
        """
        if in_seen_area is not None:
            placed = zip(trees, in_seen_area, strict=True)
            trees = [tree for tree, inside in placed if inside or self._final_id(tree.tree_id) in self._entries]
        self._seen_m2 = seen_m2
        for track_id in self._in_view:
            self._follow_merge(track_id)
        for _ in range(min(AUDITED, len(self._audit))):
            if self._follow_merge(track_id := self._audit.popleft()) == track_id:
                self._audit.append(track_id)
        self._in_view = [self._final_id(tree.tree_id) for tree in trees]
        listed = TreeList.from_trees(trees)
        protections = self.prescription.protections(listed)
        self._enter_all(listed, protections)
        self._decide(listed, protections)

    def mark(self, track_id: int) -> Mark | None:
        return self._marks.get(self._final_id(track_id)) or self._marks.get(track_id)

    def shown(self) -> dict[str, Mark]:
        """Every mark so far, by the id that its tree has now: what `thin` must keep to."""
        for track_id in list(self._marks):
            self._follow_merge(track_id)
        return {str(track_id): mark for track_id, mark in sorted(self._marks.items())}

    @property
    def residual(self) -> Residual | None:
        if not self._area_ha:
            return None
        before, after = self._total / self._area_ha, (self._total - self._cut) / self._area_ha
        return Residual(max(before, 0), max(after, 0), self.prescription.target, self.prescription.target_kind)

    @property
    def _area_ha(self) -> float:
        """The share of the seen area that lies inside a boundary is taken to be that of the stems."""
        return self._seen_m2 / 1e4 * (self._count_inside / self._count if self._count else 1)

    def _enter_all(self, trees: TreeList, protections: np.ndarray) -> None:
        dbh_cm = np.where(np.isnan(trees.dbh_cm), trees.rough_dbh_cm, trees.dbh_cm)
        amounts = self.prescription.amounts(dbh_cm)
        classes = np.clip(np.nan_to_num(dbh_cm) / CLASS_CM, 0, CLASSES - 1).astype(int)
        classes = classes if self.prescription.thin_from == "below" else CLASSES - 1 - classes
        for row, track_id in enumerate(self._in_view):
            if track_id not in self._entries:
                self._audit.append(track_id)
            stands, inside = dbh_cm[row] > 0 and not trees.removed[row], protections[row] != OUTSIDE_BOUNDARY
            entry = _Entry(float(amounts[row]), dbh_cm[row], classes[row], stands, inside, not protections[row])
            self._book(track_id, -1)
            self._entries[track_id] = entry
            self._book(track_id, 1)

    def _book(self, track_id: int, sign: int) -> None:
        """Adds a tree to the running sums, or takes it out."""
        entry = self._entries.get(track_id)
        if entry is None or not entry.stands:
            return
        self._count += sign
        if entry.inside:
            self._count_inside += sign
            self._total += sign * entry.amount
            self._free_amounts[entry.size_class] += sign * entry.amount * entry.free
            self._cut += sign * entry.amount * self._is(track_id, CUT)

    def _is(self, track_id: int, action: str) -> bool:
        return track_id in self._marks and self._marks[track_id].action == action

    def _set(self, track_id: int, mark: Mark) -> None:
        self._book(track_id, -1)
        self._marks[track_id] = mark
        self._book(track_id, 1)

    def _follow_merge(self, track_id: int) -> int:
        """Gives the id that the track has now. Where two marks meet, cut stays, since it may have been made."""
        final = self._final_id(track_id)
        if final != track_id and track_id in self._entries:
            self._book(track_id, -1)
            entry, mark = self._entries.pop(track_id), self._marks.pop(track_id, None)
            if final not in self._entries:
                self._entries[final] = entry
                self._audit.append(final)
                self._book(final, 1)
            if mark and (final not in self._marks or (mark.action == CUT and self._is(final, LEAVE))):
                self._set(final, mark)
        return final

    def _decide(self, trees: TreeList, protections: np.ndarray) -> None:
        """Trees are given room best first, and cut worst first."""
        rules, to_cut = self.prescription, []
        sure = protections == self._protections_at(trees, -2)
        sure &= (protections == self._protections_at(trees, 2)) & np.isfinite(trees.dbh_cm) & ~trees.removed
        last_class = self._last_class_to_cut()
        for row in np.lexsort((-rules.ranks(trees.dbh_cm), protections == "")).tolist():
            track_id, xy = self._in_view[row], trees.xy_m[row].tolist()
            waits = not sure[row] or protections[row] in (NOT_MEASURED, SPECIES_NOT_KNOWN)
            if waits or self._has_twin(track_id, xy) or track_id in self._marks:
                continue
            if protections[row]:
                self._show(track_id, xy, Mark(LEAVE, protections[row]))
            elif last_class is None:
                continue
            elif (rival := self._rival(track_id, xy)) is not None:
                to_cut.append((track_id, xy, f"too close to tree {rival}"))
            elif self._entries[track_id].size_class <= last_class:
                to_cut.append((track_id, xy, RANK_REASONS[rules.thin_from]))
            else:
                self._show(track_id, xy, Mark(LEAVE, "it has room" if rules.target is None else NEEDED))
        for track_id, xy, reason in reversed(to_cut):
            if self._entries[track_id].amount <= self._spare() + 1e-9 and track_id not in self._marks:
                self._show(track_id, xy, Mark(CUT, reason))

    def _protections_at(self, trees: TreeList, deviations: float) -> np.ndarray:
        dbh_cm = trees.dbh_cm + deviations * np.nan_to_num(trees.dbh_sd_cm)
        return self.prescription.protections(replace(trees, dbh_cm=dbh_cm))

    def _excess(self) -> float:
        return self._total - (self.prescription.target or 0) * self._area_ha

    def _spare(self) -> float:
        """What may be cut now. The ground ahead may be thinner, and a cut cannot be undone, so some is held back."""
        typical = max(self._total, 0) / max(self._count_inside, 1)
        chance_sd = math.sqrt((self.prescription.target or 0) * self._area_ha * typical)
        return self._excess() - self._cut - RESERVE_DEVIATIONS * chance_sd

    def _last_class_to_cut(self) -> int | None:
        if self.prescription.target is None:
            return -1
        if self._count_inside < LEAST_TREES or not self._area_ha:
            return None
        wanted = self._excess() + CATCH_UP * self._spare()
        return int(np.searchsorted(np.cumsum(self._free_amounts), wanted, side="right")) - 1

    def _has_twin(self, track_id: int, xy: list[float]) -> bool:
        """Two that are in view together are two. A twin that has merged meanwhile hands over its mark."""
        for other in map(self._follow_merge, list(self._marked.near(*xy))):
            ratio = self._entries[other].dbh_cm / self._entries[track_id].dbh_cm
            if other not in self._in_view and abs(ratio - 1) < TWIN_SHARE:
                return True
        return False

    def _rival(self, track_id: int, xy: list[float]) -> int | None:
        others = map(self._follow_merge, self._staying.near(*xy))
        return next(
            (one for one in others if one != track_id and self._is(one, LEAVE) and self._entries[one].stands), None
        )

    def _show(self, track_id: int, xy: list[float], mark: Mark) -> None:
        self._set(track_id, mark)
        self._marked.add(track_id, *xy)
        if mark.action == LEAVE:
            self._staying.add(track_id, *xy)
