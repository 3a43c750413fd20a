"""The camera's path as the odometry gave it, in unbroken segments, and where each lies on the map for now."""

from array import array
from copy import copy
from dataclasses import dataclass, field, replace

import numpy as np

from stemline.core.pose import Pose
from stemline.core.rotations import as_rotvecs, from_rotvecs
from stemline.core.state import State
from stemline.motion.odometry import Step

FRAME = np.dtype([("pose", "f8", (3, 4)), ("segment", "f8"), ("walked_m", "f8"), ("lost", "f8")])


@dataclass
class Segment:
    """It begins at `start` in the odometry's frame. Segments that share stems form a group; group 0 is anchored."""

    start: np.ndarray
    map_from_start: Pose  # level
    group: int
    lost_frames: int = 0  # just before it
    level: Pose = field(default_factory=Pose.identity)  # a turn
    map_from_world: Pose = field(default_factory=Pose.identity)

    def settle(self, level: Pose) -> None:
        self.level = level
        self.map_from_world = self.map_from_start @ Pose(level.rotation, -(level @ self.start))


class Route:
    def __init__(self) -> None:
        self.segments = [Segment(np.zeros(3), Pose.identity(), 0)]
        self._frames, self._lost = array("d"), 0

    def __len__(self) -> int:
        return len(self._frames) * self._frames.itemsize // FRAME.itemsize

    def add(self, step: Step, walked_m: float) -> None:
        lost = step.state is State.LOST and step.keyframe is None
        self._lost = self._lost + 1 if lost else 0
        self._frames.frombytes(step.world_from_camera.as_matrix()[:3].tobytes())
        self._frames.extend((len(self.segments) - 1, walked_m, lost))

    def restart(self, start: np.ndarray) -> None:
        """From a guessed position."""
        last = self.segments[-1]
        map_from_start = Pose(last.map_from_start.rotation, last.map_from_world @ start)
        self.segments.append(Segment(start, map_from_start, len(self.segments), self._lost))
        self.segments[-1].settle(last.level)

    def copy(self) -> "Route":
        """One that can be joined without changing this one."""
        route = copy(self)
        route.segments = list(self.segments)
        return route

    def groups(self) -> np.ndarray:
        return np.array([segment.group for segment in self.segments])

    def join(self, first: int, second: int, first_from_second: Pose) -> None:
        """Of two segments' groups, move the one that began later onto the other."""
        groups = self.segments[first].group, self.segments[second].group
        move = first_from_second if groups[0] < groups[1] else first_from_second.inverse()
        for number, segment in enumerate(self.segments):
            if segment.group == max(groups) != min(groups):
                self.segments[number] = replace(
                    segment, group=min(groups), map_from_start=move @ segment.map_from_start
                )
                self.segments[number].settle(segment.level)

    def move(self, level_move: Pose) -> None:
        """Lay the whole route elsewhere on the map."""
        for segment in self.segments:
            segment.map_from_start = level_move @ segment.map_from_start
            segment.settle(segment.level)

    def on_map(self, points_m: np.ndarray, segments: np.ndarray) -> np.ndarray:
        """(N, 3) points, each from the odometry's frame in its segment."""
        if len(self.segments) == 1:
            return self.segments[0].map_from_world @ points_m
        poses = self.map_from_worlds()[segments]
        return np.einsum("nij,nj->ni", poses[:, :3, :3], points_m) + poses[:, :3, 3]

    def map_from_worlds(self) -> np.ndarray:
        return np.array([segment.map_from_world.as_matrix() for segment in self.segments])

    def frames(self) -> np.ndarray:
        return np.frombuffer(self._frames.tobytes(), FRAME)


def bridge(poses: np.ndarray, lost: np.ndarray) -> None:
    """Replace each guessed one of (N, 3, 4) poses by an even passage between the known ones on either side."""
    known = np.flatnonzero(~lost)
    if not len(known):
        return
    gaps = np.flatnonzero(lost[known[0] : known[-1]]) + known[0]
    if len(gaps):
        before, after = known[np.searchsorted(known, gaps) - 1], known[np.searchsorted(known, gaps)]
        share = ((gaps - before) / (after - before))[:, None]
        first, last = poses[before, :, :3], poses[after, :, :3]
        poses[gaps, :, :3] = first @ from_rotvecs(share * as_rotvecs(first.mT @ last))
        poses[gaps, :, 3] = poses[before, :, 3] + share * (poses[after, :, 3] - poses[before, :, 3])
