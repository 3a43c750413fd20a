"""A walk without pictures: drifting poses and noisy sightings, to try the map on kilometres in seconds."""

from collections import defaultdict
from collections.abc import Iterable
from types import SimpleNamespace
from typing import cast

import numpy as np
from scipy.spatial import KDTree

from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.core.state import State
from stemline.forest.sightings import SIGHTING, Sightings
from stemline.forest.stem_map import StemMap
from stemline.motion.keyframe import NO_MASK, Keyframe
from stemline.motion.odometry import Step
from stemline.simulate.stand import Stems, Terrain, grow_stems, plant, scatter
from stemline.simulate.walk import EYE_HEIGHT_M, aim

PINHOLE, WIDTH_PX, HEIGHT_PX = Pinhole(520.0, 319.5, 239.5, 0.12), 640, 480
REACH_M = 22.0
FOUND_SHARE = 0.9
_NO_DEPTH = np.full((HEIGHT_PX, WIDTH_PX), np.nan, np.float32)
_KEYFRAME = cast(Keyframe, SimpleNamespace(disparity=_NO_DEPTH, left=_NO_DEPTH, mask=NO_MASK, pinhole=PINHOLE))


def ring(length_m: float) -> list[Pose]:
    """Three poses a metre around a circle on level ground, looking about."""
    radius_m, along_m = length_m / (2 * np.pi), np.arange(3 * length_m) / 3
    eyes = radius_m * np.exp(1j * along_m / radius_m)
    headings = np.angle(1j * eyes) + 0.2 * np.sin(along_m / 2)
    return [
        aim(np.array([eye.real, eye.imag, EYE_HEIGHT_M]), heading) for eye, heading in zip(eyes, headings, strict=True)
    ]


def level_stand(poses: list[Pose], seed: int = 0, row_spacing_m: float = 0, spread: float = 0.28) -> Stems:
    """500 stems a hectare beside a path, or 1,100 in rows. `spread` is that of the logarithm of their diameters."""
    rng, path = np.random.default_rng(seed), np.array([pose.translation[:2] for pose in poses[::5]])
    xy = plant(rng, path, REACH_M, 0.11, row_spacing_m) if row_spacing_m else scatter(rng, path, REACH_M, 0.05, 0.9)
    return grow_stems(rng, Terrain(np.zeros(2), np.zeros((2, 2))), xy, rng.lognormal(-1.4, spread, len(xy)), 2)


class BlindWalker:
    """Feeds a map one keyframe for each true pose. `drift` is the odometry's steady error for each metre."""

    def __init__(self, stem_map: StemMap, stems: Stems, drift: Pose, seed: int = 0) -> None:
        self._map, self._stems, self._near = stem_map, stems, KDTree(stems.foot_m[:, :2])
        self._drift, self._rng = np.array([drift.as_rotvec(), drift.translation]), np.random.default_rng(seed)
        self._last: Pose | None = None
        self._tracks_of_stems: set[tuple[int, int]] = set()
        self.pose, self._segment, self._lost = Pose.identity(), 0, False

    def walk(self, poses: Iterable[Pose]) -> None:
        for pose in poses:
            self.feed(*self.look(pose))

    def lose(self, frames: int) -> None:
        """The odometry stands still for so many frames, and then restarts from there."""
        for _ in range(frames):
            self._map.place(Step(self.pose, self.pose, State.LOST, self._segment, False))
        self._segment, self._lost = self._segment + 1, True

    def look(self, pose: Pose) -> tuple[Step, Sightings]:
        if self._last is None:
            self.pose = pose
        elif not self._lost:
            moved = self._last.inverse() @ pose
            noise = self._rng.normal(0, [[0.0003], [0.004]], (2, 3)) * moved.distance_m**0.5
            self.pose = self.pose @ moved @ Pose.from_rotvec(*(self._drift * moved.distance_m + noise))
        state, self._last, self._lost = State.LOST if self._lost else State.TRACKED, pose, False
        return Step(self.pose, self.pose, state, self._segment, True, _KEYFRAME), self._sightings(pose)

    def feed(self, step: Step, sightings: Sightings) -> None:
        self._map.add_ground(step)
        self._map.level(sightings, step)
        for track in self._map.tracker.update(sightings, step):
            if track.confirmed:
                self._tracks_of_stems.add((track.track_id, track.class_id))
        self._map.place(step)

    def mixed_up(self) -> int:
        """How many listed trees stood for one stem and later for another. A sighting's class is its stem's row."""
        stems = defaultdict(set)
        for track_id, row in self._tracks_of_stems:
            stems[self._map.tracker.final_id(track_id)].add(row)
        return sum(len(stems[tree.tree_id]) > 1 for tree in self._map.trees())

    def _sightings(self, pose: Pose) -> Sightings:
        rng, rows = self._rng, self._near.query_ball_point(pose.translation[:2], REACH_M, return_sorted=True)
        stems = self._stems[np.array(rows, int)]
        points = pose.inverse() @ stems.axis_m(np.tile([1.0, 2.0, 0.0, 4.0], (len(stems), 1)))
        ahead = points[..., 2].min(axis=1, initial=np.inf) > 1
        x, y, disparity = (part.reshape(-1, 4) for part in PINHOLE.project(points[ahead].reshape(-1, 3)))
        secant = np.hypot(1, (x[:, 0] - PINHOLE.centre_x_px) / PINHOLE.focal_px)
        width = stems.dbh_m[ahead] * disparity[:, 0] / PINHOLE.baseline_m * secant
        covered = np.abs(x[:, :1] - x[:, 0]) < (width[:, None] + width) / 2
        shown = ~(covered & (disparity[:, 0] > disparity[:, :1])).any(axis=1) & (rng.random(len(x)) < FOUND_SHARE)
        shown &= (x[:, 0] > width / 2) & (x[:, 0] < WIDTH_PX - width / 2)
        x, y, disparity, width, count = x[shown], y[shown], disparity[shown], width[shown], np.count_nonzero(shown)

        table = np.zeros(count, SIGHTING)
        table["x"], table["y"], table["width"] = rng.normal(x[:, :2], 1), y[:, :2], rng.normal(width, 0.05 * width)
        table["disparity"] = disparity[:, :2] + rng.normal(0, 0.15, (count, 1))
        table["disparity_sd"] = table["tilt_sd"] = 0.15
        table["end_y"] = table["confirmed_y"] = y[:, 2:].clip(0, HEIGHT_PX - 1)
        table["base_seen"] = y[:, 2] < HEIGHT_PX
        table["whole"] = table["detected"] = table["plausible"] = True
        boxes = np.column_stack([x[:, 0] - width, table["end_y"][:, 1], x[:, 0] + width, table["end_y"][:, 0]])
        return Sightings(table, boxes, np.ones(count), np.array(rows, int)[ahead][shown], np.ones(count))
