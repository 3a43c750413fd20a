"""What a stereo survey remembers: the camera's path and the stems, levelled so that z is up."""

from array import array
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from stemline.core.pose import Pose
from stemline.detector.network import Findings
from stemline.forest.ground import Ground
from stemline.forest.landmarks import Landmarks, PaperLandmarks
from stemline.forest.listing import mapped_trees
from stemline.forest.proposals import with_proposals
from stemline.forest.settings import SurveySettings
from stemline.forest.sightings import Sightings
from stemline.forest.trees import Tree
from stemline.motion.odometry import Step
from stemline.tracking.tracker import Tracker


@dataclass
class _Segment:
    """A stretch of unbroken odometry. It begins at `start` in that frame, and `levelled_start` on the map."""

    start: np.ndarray
    levelled_start: np.ndarray
    level_from_world: Pose = field(default_factory=Pose.identity)
    poses: array = field(default_factory=lambda: array("d"))
    ended: list[tuple[np.ndarray, np.ndarray]] = field(default_factory=list)  # ledger and landmark rows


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
        self._settings, self._species = settings, species
        self.landmarks = (PaperLandmarks if settings.method == "paper" else Landmarks)(settings.range_m)
        self.tracker = Tracker(self.landmarks, settings.min_sightings, self._remember)
        self._segments = [_Segment(np.zeros(3), np.zeros(3))]

    def add_ground(self, step: Step) -> None:
        """The part of a keyframe's work that needs no detections."""
        assert step.keyframe is not None
        if step.segment == len(self._segments):
            self.tracker.end_all()
            self.landmarks.begin(step.world_from_rectified, self.landmarks.upright.up)
            start = step.world_from_rectified.translation
            self._segments.append(_Segment(start, self._segments[-1].level_from_world @ start))
        self.landmarks.ground.add(step.keyframe.disparity, step.keyframe.pinhole, step.world_from_rectified)

    def sight(self, findings: Findings, step: Step) -> Sightings:
        """Check a keyframe's detections against its depth, add what they miss, and learn from them which way is up."""
        keyframe, pose, upright = step.keyframe, step.world_from_rectified, self.landmarks.upright
        assert keyframe is not None
        stems = findings.stems
        if self._settings.method != "paper":
            stems = with_proposals(findings, keyframe.disparity, keyframe.pinhole)
        sightings = Sightings.of(stems, keyframe, upright.up @ pose.rotation, upright.sd_rad, len(findings.stems))
        upright.add(sightings, keyframe.pinhole, pose)
        segment, level = self._segments[-1], upright.level_from_world()
        segment.level_from_world = Pose(level.rotation, segment.levelled_start - level @ segment.start)
        return sightings

    def place(self, step: Step) -> Pose:
        """Add a frame to the path, and give its pose on the map as it is levelled now."""
        self._segments[-1].poses.frombytes(step.world_from_camera.as_matrix()[:3].tobytes())
        return self._segments[-1].level_from_world @ step.world_from_camera

    def in_view(self) -> InView:
        """For a keyframe, once the tracker has taken its sightings."""
        rows, matched, pose = self.landmarks.in_view()
        ids, landmarks = self.tracker.ledger["track_id"][rows], self.landmarks
        return InView(ids, landmarks.table[rows], matched, pose, landmarks.upright.up, landmarks.ground)

    def trees_in_view(self) -> list[Tree]:
        """Those of a keyframe's stems that would be listed, in the frame of the pose that `place` gives."""
        rows, number, level = self.landmarks.in_view()[0], len(self._segments) - 1, self._segments[-1].level_from_world
        limits = (self._settings.min_sightings, self._settings.breast_height_m, self._species)
        return mapped_trees(self.tracker.ledger[rows], self.landmarks.table[rows], number, level, *limits)

    def trajectory(self) -> list[Pose]:
        return [
            segment.level_from_world @ Pose.from_matrix(matrix)
            for segment in self._segments
            for matrix in np.array(segment.poses).reshape(-1, 3, 4)
        ]

    def trees(self) -> list[Tree]:
        trees = []
        limits = (self._settings.min_sightings, self._settings.breast_height_m, self._species)
        for number, segment in enumerate(self._segments):
            live = [(self.tracker.ledger, self.landmarks.table)] if segment is self._segments[-1] else []
            for ledger, landmarks in segment.ended + live:
                trees += mapped_trees(ledger, landmarks, number, segment.level_from_world, *limits)
        return trees

    def _remember(self, rows: np.ndarray) -> None:
        rows = rows[self.tracker.ledger["sightings"][rows] >= self._settings.min_sightings]
        if len(rows):
            self._segments[-1].ended.append((self.tracker.ledger[rows], self.landmarks.table[rows]))
