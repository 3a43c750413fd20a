"""Each mapped stem's diameter at breast height, from all the views of it."""

from collections import OrderedDict, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field, replace

import numpy as np

from stemline.core.compute import kernel
from stemline.core.vectors import dot, moved, unit
from stemline.forest.circle import TANGENTS, Girth, add_tangents, combined, girth_of
from stemline.forest.edges import FAULTS, OUTLINE, outlines_in
from stemline.forest.ground import uphill_rise
from stemline.forest.settings import SurveySettings
from stemline.forest.stem_filter import line_in_camera
from stemline.forest.stem_map import InView
from stemline.forest.trees import Tree
from stemline.motion.calibration import UNCHECKED, Calibration
from stemline.motion.odometry import Step

VISIT_GAP_M = 8.0  # of walking; the odometry is trusted as a baseline only within a visit
MOST_VIEWS = 48
VAGUEST_SHARE, VAGUEST_CM = 0.1, 0.6
FEW_VIEWS, VAGUEST_SHARE_A_VIEW = 4, 0.01  # among few views nothing outvotes a wrong edge, so they must be sharp
TAPER_GAIN = 1.07  # the detector gives the width further up the stem
MOST_UNLIKE = 1.4  # a diameter and the detector's rough one
FOOT_SD_M = {True: 0.06, False: 0.5}  # by whether the ground was seen there


@dataclass
class _Visit:
    """One pass by a stem, in the odometry's frame."""

    origin: np.ndarray
    views: np.ndarray = field(default_factory=lambda: np.zeros(MOST_VIEWS, TANGENTS))
    count: int = 0
    walked_m: float = 0.0
    direction: np.ndarray = field(default_factory=lambda: np.zeros(3))
    breast_point: np.ndarray = field(default_factory=lambda: np.zeros(3))
    on_ground: bool = False


@dataclass
class _Stem:
    girths: list[Girth] = field(default_factory=list)  # of its finished visits
    fault: int = 0
    lean_deg: float | None = None


class Diameters:
    def __init__(self, settings: SurveySettings) -> None:
        self._settings, self._calibration = settings, UNCHECKED
        self._stems: defaultdict[int, _Stem] = defaultdict(_Stem)
        self._visits: OrderedDict[int, _Visit] = OrderedDict()  # the least recently added to comes first
        self._walked_m = 0.0
        self._last_step: tuple[int, np.ndarray] | None = None

    def add(self, in_view: InView, step: Step, calibration: Calibration) -> tuple[np.ndarray, np.ndarray]:
        """Measure the stems that a keyframe sighted. Returns their track ids and outlines."""
        keyframe, pose = step.keyframe, step.world_from_rectified
        assert keyframe is not None
        self._calibration = calibration
        self._end_visits(step)
        landmarks, self._pinhole = in_view.landmarks[in_view.matched], keyframe.pinhole
        outlines = np.zeros(len(landmarks), OUTLINE)
        _aim(
            landmarks,
            in_view.world_from_camera.as_matrix(),
            in_view.ground.cells,
            self._settings.breast_height_m,
            outlines,
        )
        points, directions = pose @ outlines["point"], outlines["direction"] @ pose.rotation.T
        leans = np.degrees(
            np.arccos(np.minimum(outlines["direction"] @ (in_view.up @ in_view.world_from_camera.rotation), 1))
        )
        outlines_in(keyframe, outlines)
        matrix = pose.as_matrix()
        columns = (in_view.track_ids[in_view.matched], outlines["fault"], leans, landmarks["on_ground"])
        for row, (track_id, fault, lean_deg, on_ground) in enumerate(zip(*(c.tolist() for c in columns), strict=True)):
            stem = self._stems[track_id]
            stem.fault, stem.lean_deg = max(stem.fault, fault), lean_deg
            if not fault and track_id not in self._visits:
                self._visits[track_id] = _Visit(pose.translation)
            if visit := self._visits.get(track_id):
                visit.direction, visit.breast_point, visit.on_ground = directions[row], points[row], on_ground
            if visit and not fault:
                shot = (matrix, visit.origin, keyframe.pinhole, keyframe.offset_px)
                visit.count = add_tangents(visit.views, visit.count, outlines[row], points[row], *shot)
                visit.walked_m = self._walked_m
                self._visits.move_to_end(track_id)
        return columns[0], outlines

    def measured(self, trees: Iterable[Tree], final_id: Callable[[int], int] | None = None) -> list[Tree]:
        """Those of `trees` that are thick enough, with their diameters or why they have none.

        `final_id` also brings in the tracks that were merged into them, which takes a look at every track.
        """
        merged: defaultdict[int, list[int]] = defaultdict(list)
        if final_id:
            for track_id in self._stems:
                merged[final_id(track_id)].append(track_id)
        measured = (self._measured(tree, merged.get(tree.tree_id, [tree.tree_id])) for tree in trees)
        return [tree for tree in measured if (tree.dbh_cm or tree.rough_dbh_cm or np.inf) >= self._settings.min_dbh_cm]

    def _measured(self, tree: Tree, track_ids: list[int]) -> Tree:
        stems = [self._stems.get(track_id) or _Stem() for track_id in track_ids]
        girths = [girth for stem in stems for girth in stem.girths]
        girths += [self._girth(self._visits[track_id]) for track_id in track_ids if track_id in self._visits]
        rough_cm, lean_deg = TAPER_GAIN * (tree.rough_dbh_cm or np.nan), stems[0].lean_deg
        girth = combined([girth for girth in girths if rough_cm / MOST_UNLIKE < girth.dbh_cm < rough_cm * MOST_UNLIKE])
        if girth and _is_sure(girth):
            return replace(tree, dbh_cm=girth.dbh_cm, dbh_sd_cm=girth.sd_cm, lean_deg=lean_deg, rough_dbh_cm=None)
        why = "its views are too few or disagree" if girths else FAULTS[max(1, *(stem.fault for stem in stems))]
        reason = "; ".join(filter(None, (f"not measured: {why}", tree.reason)))
        return replace(tree, lean_deg=lean_deg, rough_dbh_cm=rough_cm, reason=reason)

    def _girth(self, visit: _Visit) -> Girth:
        place = (visit.direction, visit.breast_point - visit.origin, FOOT_SD_M[visit.on_ground])
        return girth_of(visit.views[: visit.count], *place, self._pinhole, self._calibration)

    def _end_visits(self, step: Step) -> None:
        last, self._last_step = self._last_step, (step.segment, step.world_from_rectified.translation)
        if last:
            moved_m = float(np.linalg.norm(step.world_from_rectified.translation - last[1]))
            self._walked_m += moved_m if step.segment == last[0] else 2 * VISIT_GAP_M
        while self._visits and next(iter(self._visits.values())).walked_m < self._walked_m - VISIT_GAP_M:
            track_id, visit = self._visits.popitem(last=False)
            self._stems[track_id].girths.append(self._girth(visit))


def _is_sure(girth: Girth) -> bool:
    share = min(VAGUEST_SHARE_A_VIEW * max(girth.views, FEW_VIEWS), VAGUEST_SHARE)
    return girth.sd_cm <= max(share * girth.dbh_cm, VAGUEST_CM)


@kernel
def _aim(
    landmarks: np.ndarray, world_from_camera: np.ndarray, ground: np.ndarray, breast_height_m: float, out: np.ndarray
) -> None:
    """Where each stem's breast height is: along the stem, from the ground on its uphill side."""
    for row, landmark in enumerate(landmarks):
        anchor, step = line_in_camera(landmark, world_from_camera)
        line, foot, radius = landmark.line, landmark.foot, TAPER_GAIN * landmark.diameter / 2
        rise = uphill_rise(ground, line[0] + foot * line[2], line[1] + foot * line[3], unit((line[2], line[3], 1.0)))
        point = moved(anchor, step, foot + (breast_height_m + rise * radius) / np.sqrt(dot(step, step)))
        for axis in range(3):
            out[row].point[axis], out[row].direction[axis] = point[axis], unit(step)[axis]
        out[row].radius = radius
