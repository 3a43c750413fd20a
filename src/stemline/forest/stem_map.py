"""What a stereo survey remembers: the camera's path and the stems, levelled so that z is up."""

from typing import NamedTuple

import numpy as np

from stemline.core.pose import Pose
from stemline.core.state import State
from stemline.detector.network import Findings
from stemline.forest.doubles import once_each
from stemline.forest.finished_map import FinishedMap, finish
from stemline.forest.given_path import GivenPath, level_move_onto
from stemline.forest.ground import CELL_M, REACH_M, Ground
from stemline.forest.landmarks import Landmarks, PaperLandmarks
from stemline.forest.listing import as_trees, breast_points, is_listed
from stemline.forest.memory import Memory
from stemline.forest.proposals import with_proposals
from stemline.forest.route import Route
from stemline.forest.settings import SurveySettings
from stemline.forest.sightings import Sightings
from stemline.forest.trees import Tree
from stemline.motion.odometry import Step

FORGETTING_KEYFRAMES = 32


class InView(NamedTuple):
    """The stems in a keyframe's view. The landmarks, the pose, up and the ground share one frame."""

    track_ids: np.ndarray
    landmarks: np.ndarray
    matched: np.ndarray  # whether this keyframe sighted each
    world_from_camera: Pose  # the rectified left one
    up: np.ndarray
    ground: Ground


class StemMap:
    def __init__(self, settings: SurveySettings, species: tuple[str, ...]) -> None:
        self._settings, self._species, self._route = settings, species, Route()
        self.landmarks = (PaperLandmarks if settings.method == "paper" else Landmarks)(settings.range_m)
        self._memory = Memory(self.landmarks, self._route, settings.min_sightings, settings.method != "paper")
        self.tracker = self._memory.tracker
        self._given = GivenPath()
        self._finished: FinishedMap | None = None

    def add_ground(self, step: Step) -> None:
        """The part of a keyframe's work that needs no detections."""
        assert step.keyframe is not None
        pose = step.world_from_rectified
        if step.segment == len(self._route.segments):
            self._memory.leave_segment()
            self.landmarks.begin(pose, self.landmarks.upright.up)
            self._route.restart(pose.translation)
        cells = self.landmarks.ground.cells
        if self.landmarks.keyframes % FORGETTING_KEYFRAMES == 0:  # by a return, drift will have moved that ground
            x, y, _ = pose.translation / CELL_M
            cells["weight"][(cells["column"] - x) ** 2 + (cells["row"] - y) ** 2 > (1.2 * REACH_M / CELL_M) ** 2] = 0
        self.landmarks.ground.add(step.keyframe.disparity, step.keyframe.pinhole, pose)

    def sight(self, findings: Findings, step: Step) -> Sightings:
        """Check a keyframe's detections against its depth, add what they miss, and learn from them which way is up."""
        keyframe, pose, upright = step.keyframe, step.world_from_rectified, self.landmarks.upright
        assert keyframe is not None
        stems = findings.stems
        if self._settings.method != "paper":
            stems = with_proposals(findings, keyframe.disparity, keyframe.pinhole)
        sightings = Sightings.of(stems, keyframe, upright.up @ pose.rotation, upright.sd_rad, len(findings.stems))
        self.level(sightings, step)
        return sightings

    def level(self, sightings: Sightings, step: Step) -> None:
        assert step.keyframe is not None
        self.landmarks.upright.add(sightings, step.keyframe.pinhole, step.world_from_rectified)
        self._route.segments[-1].settle(self.landmarks.upright.level_from_world())

    def place(self, step: Step, given: Pose | None = None) -> Pose:
        """Add a frame to the path, once the tracker has taken it, and give its pose on the map as it is now."""
        self._finished = None
        if given and step.state is State.TRACKED:
            if not self._given:
                self._route.move(
                    level_move_onto(given, self._route.segments[-1].map_from_world @ step.world_from_camera)
                )
            self._given.add(len(self._route), given)
        self._route.add(step, self.landmarks.walked_m)
        if step.keyframe:
            self._memory.update(step.world_from_rectified.translation)
        return self._route.segments[-1].map_from_world @ step.world_from_camera

    def in_view(self) -> InView:
        """For a keyframe, once the tracker has taken its sightings."""
        rows, matched, pose = self.landmarks.in_view()
        ids, landmarks = self.tracker.ledger["track_id"][rows], self.landmarks
        return InView(ids, landmarks.table[rows], matched, pose, landmarks.upright.up, landmarks.ground)

    def trees_in_view(self) -> list[Tree]:
        """Those of a keyframe's stems that would be listed, in the frame of the pose that `place` gives."""
        settings, segment = self._settings, self._route.segments[-1]
        stems = self._memory.followed(self.landmarks.in_view()[0])
        stems = stems[is_listed(stems, settings.min_sightings)]
        stems = stems[np.argsort(stems["entry"]["track_id"])]
        landmarks, groups = stems["landmark"], np.full(len(stems), segment.group)
        points = segment.map_from_world @ breast_points(landmarks, segment.level.rotation[2], settings.breast_height_m)
        kept = once_each(landmarks, points, groups) | (settings.method == "paper")
        return as_trees(stems[kept], points[kept], groups[kept] == 0, settings.min_sightings, self._species)

    def trajectory(self) -> list[Pose]:
        return [Pose.from_matrix(matrix) for matrix in self._finish().poses]

    def groups(self) -> np.ndarray:
        """For each frame, a number that it shares with those frames that its pose is measured against."""
        return self._finish().frame_groups

    def trees(self) -> list[Tree]:
        _, _, stems, points_m, groups, _ = self._finish()
        return as_trees(stems, points_m, groups == 0, self._settings.min_sightings, self._species)

    def warnings(self) -> list[str]:
        if self._given and (turned_rad := self._finish().turned_rad):
            return [
                f"The poses' z axis is {np.degrees(turned_rad):.0f} degrees from the stems' up. The results are in the "
                "poses' frame, turned that far about its origin so that z is up."
            ]
        if not self._given and not self.landmarks.upright.sightings:
            return ["No stem showed which way is up, so z is the first frame's up."]
        return []

    def _finish(self) -> FinishedMap:
        self._finished = self._finished or finish(
            self._memory, self._route.copy(), self._settings, self._given, self.landmarks.upright.sd_rad
        )
        return self._finished
