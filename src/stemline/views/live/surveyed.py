"""A survey on the live page."""

import math
from collections import Counter, deque
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from stemline.core.frame import Frame
from stemline.core.pose import Pose
from stemline.core.state import State
from stemline.forest.live_marks import LiveMarker, Residual
from stemline.forest.survey import Survey, View
from stemline.forest.thinning import CUT, LEAVE
from stemline.views.live.page import LivePage, Scene
from stemline.views.stand_text import Units

PATH_STEP_M = 0.3
WARNED_S = 2.0  # after a loss, which may last for less than a glance
AUDITED = 16  # earlier trees checked for merges on each keyframe


class _Stem(NamedTuple):
    x_m: float | None = None
    y_m: float | None = None
    dbh_cm: float | None = None
    mark: str = ""
    is_unanchored: bool = False


class SurveyScenes:
    """`show` is a Watcher's. It keeps up the map, at a cost that does not grow with the walk."""

    def __init__(self, page: LivePage, imperial: bool, is_resumed: bool) -> None:
        self._page, self._units, self._is_resumed = page, Units(imperial), is_resumed
        self._stems: dict[int, _Stem] = {}
        self._audit: deque[int] = deque()
        self._marks: Counter[str] = Counter()
        self._frames, self._steps, self._place_m, self._lost_s = 0, 0, (math.inf, math.inf), -math.inf

    def show(self, frame: Frame, view: View, marker: LiveMarker | None, survey: Survey) -> None:
        if self._is_resumed and not self._frames:
            self._add_trees(replace(view, trees=survey.trees()), marker, survey)
            for pose in survey.trajectory():
                self._add_step(pose)
        if view.is_keyframe:
            self._add_trees(view, marker, survey)
        if view.state is State.LOST:
            self._lost_s = frame.time_s
        elif view.world_from_camera:
            self._add_step(view.world_from_camera)
        stems = [self._stems.get(track.track_id, _Stem()) for track in view.tracks]
        marks, residual = (dict(self._marks), marker.residual) if marker else (None, None)
        is_lost = frame.time_s - self._lost_s < WARNED_S
        scene = partial(self._scene, view, stems, len(self._stems), marks, residual, is_lost)
        self._page.keep_pace(frame.time_s)
        self._page.show(self._frames, frame.left, scene)
        self._frames += 1

    def _add_trees(self, view: View, marker: LiveMarker | None, survey: Survey) -> None:
        seen = {track.track_id: _Stem() for track in view.tracks if track.confirmed and not view.world_from_camera}
        for tree in view.trees:
            seen[tree.tree_id] = _Stem(tree.x_m, tree.y_m, tree.dbh_cm, "", tree.status == "unanchored")
        # A double is most often of a tree that has only just been entered.
        audited = [self._audit.popleft() for _ in range(min(AUDITED, len(self._audit)))]
        recent = [self._audit.pop() for _ in range(min(AUDITED, len(self._audit)))]
        for tree_id in audited + recent[::-1]:
            final, stem = survey.final_id(tree_id), self._stems[tree_id]
            if final == tree_id:
                self._audit.append(tree_id)
            else:
                self._put(tree_id, None)
                seen.setdefault(final, self._stems.get(final, stem))
        for tree_id, stem in seen.items():
            if tree_id not in self._stems:
                self._audit.append(tree_id)
            mark = marker.mark(tree_id) if marker else None
            self._put(tree_id, stem._replace(mark=mark.action if mark else ""))

    def _put(self, tree_id: int, stem: _Stem | None) -> None:
        if before := self._stems.pop(tree_id, None):
            self._marks[before.mark] -= 1
        if stem:
            self._stems[tree_id] = stem
            self._marks[stem.mark] += 1
        if not stem or stem.x_m is not None:
            self._page.map.put(f"tree {tree_id}", stem)

    def _add_step(self, pose: Pose) -> None:
        x_m, y_m, _ = pose.translation.tolist()
        if math.dist((x_m, y_m), self._place_m) > PATH_STEP_M:
            self._steps, self._place_m = self._steps + 1, (x_m, y_m)
            self._page.map.put(f"step {self._steps}", (round(x_m, 2), round(y_m, 2)))

    def _scene(
        self,
        view: View,
        stems: list[_Stem],
        trees: int,
        marks: dict[str, int] | None,
        residual: Residual | None,
        is_lost: bool,
    ) -> Scene:
        units, pose = self._units, view.world_from_camera
        shapes = [
            {
                "box": track.box,
                "tone": stem.mark,
                "is_hidden": track.state is not State.TRACKED,
            }
            | (self._labels(track.track_id, stem) if track.state is State.TRACKED else {})
            for track, stem in sorted(zip(view.tracks, stems, strict=True), key=lambda pair: pair[0].box.width)
            if track.confirmed and track.state is not State.LOST
        ]
        figures = [{"name": "Trees" if pose else "Stems tracked", "value": trees}]
        scene: Scene = {"shapes": shapes, "figures": figures}
        if marks is not None:
            figures += [{"name": mark.title(), "value": marks.get(mark, 0), "tone": mark} for mark in (CUT, LEAVE)]
        elif pose:
            figures.append(
                {"name": f"Seen, {units.name('ha')}", "value": units.number(view.seen_m2 / 1e4, "ha", ".3f")}
            )
        if residual:
            scene["gauge"] = self._gauge(residual)
        if pose:
            scene["camera"] = np.append(pose.translation[:2], pose.rotation[:2, 2])
        if is_lost:
            scene["warning"] = "Tracking lost", "Slow down, and point the camera at trees that it has seen."
        return scene

    def _labels(self, track_id: int, stem: _Stem) -> dict[str, str]:
        """Not for a hidden stem: they would lie on the one in front of it."""
        text = self._units(stem.dbh_cm, "cm", ".0f") if stem.dbh_cm else f"#{track_id}"
        return {"text": text, "badge": stem.mark.upper()}

    def _gauge(self, residual: Residual) -> Scene:
        before, after, target, kind = residual
        units, full, form = self._units, 1.1 * max(before, target or 0, 1e-9), ".0f" if kind == "per_ha" else ".1f"
        goal = "" if target is None else f"Target {units.number(target, kind, form)} · "
        return {
            "value": units.number(after, kind, form),
            "unit": units.name(kind).replace("2", "²"),
            "text": f"{goal}Before {units.number(before, kind, form)}",
            "shares": {"after": after / full, "before": before / full, "target": target and target / full},
        }
