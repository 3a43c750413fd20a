"""Lays the map along poses from the user's own odometry, in the user's frame."""

from array import array

import numpy as np

from stemline.core.pose import Pose
from stemline.core.rotations import as_quaternions, from_quaternions
from stemline.forest.upright import levelling

LEVEL_RAD, ROUGHLY_LEVEL_RAD = np.radians(10), np.radians(30)
FAR_M = 1000  # poses this far from their origin are a map projection's, and a slight turn would carry them away
GIVEN = np.dtype([("frame", "f8"), ("pose", "f8", (3, 4))])


class GivenPath:
    def __init__(self) -> None:
        self._rows = array("d")

    def __bool__(self) -> bool:
        return bool(self._rows)

    def add(self, frame: int, world_from_camera: Pose) -> None:
        self._rows.append(frame)
        self._rows.frombytes(world_from_camera.as_matrix()[:3].tobytes())

    def follow(self, poses: np.ndarray, nodes: np.ndarray, groups: np.ndarray, up_sd_rad: float) -> "Followed":
        """`poses` (N, 3, 4) are the map's own, level by the stems. `nodes` and `groups` number each frame's stretch."""
        return Followed(np.frombuffer(self._rows.tobytes(), GIVEN), poses, nodes, groups, up_sd_rad)


class Followed:
    """The map's poses replaced by the given ones, and the move that takes each node's surroundings along with them."""

    def __init__(
        self, rows: np.ndarray, poses: np.ndarray, nodes: np.ndarray, groups: np.ndarray, up_sd_rad: float
    ) -> None:
        frames, given = rows["frame"].astype(int), rows["pose"]
        turns = given[:, :, :3] @ poses[frames, :, :3].transpose(0, 2, 1)
        up = turns[:, :, 2].mean(axis=0)
        slack_rad = ROUGHLY_LEVEL_RAD if np.linalg.norm(given[0, :, 3]) > FAR_M else LEVEL_RAD
        level = _level_unless_within(up / np.linalg.norm(up), max(slack_rad, 3 * up_sd_rad))
        self.turned_rad, given, turns = level.angle_rad, level.rotation @ given, level.rotation @ turns

        posed, firsts = np.unique(nodes[frames], return_index=True)
        moves = np.zeros((len(posed), 3, 4))
        for move, own in zip(moves, np.split(np.arange(len(frames)), firsts[1:]), strict=True):
            move[:, :3] = from_quaternions(as_quaternions(turns[own].mean(axis=0, keepdims=True)))[0]
            move[:, 3] = given[own, :, 3].mean(axis=0) - move[:, :3] @ poses[frames[own], :, 3].mean(axis=0)
        # A node without poses moves as the last one that had some, or as the next if only that shares its stems.
        node_groups, every = groups[np.unique(nodes, return_index=True)[1]], np.arange(nodes[-1] + 1)
        before = np.maximum(np.searchsorted(posed, every, "right") - 1, 0)
        after = np.minimum(before + 1, len(posed) - 1)
        is_tied = node_groups[posed[before]] == node_groups, node_groups[posed[after]] == node_groups
        self._moves = moves[np.where(~is_tied[0] & is_tied[1], after, before)]
        self._anchored = np.unique(groups[frames])

        self.poses = self._moves[nodes, :, :3] @ poses
        self.poses[:, :, 3] += self._moves[nodes, :, 3]
        self.poses[frames] = given

    def points(self, points_m: np.ndarray, stems: np.ndarray, nodes: np.ndarray) -> np.ndarray:
        """Each stem's point, as the mean over its visits, which `stems` and `nodes` list."""
        moved, moves = np.zeros_like(points_m), self._moves[nodes]
        np.add.at(moved, stems, np.einsum("nij,nj->ni", moves[:, :, :3], points_m[stems]) + moves[:, :, 3])
        return moved / np.bincount(stems, minlength=len(moved))[:, None]

    def groups(self, groups: np.ndarray) -> np.ndarray:
        """0 for every group that has given poses, since they tie it to the others."""
        return np.where(np.isin(groups, self._anchored), 0, groups + 1)


def level_move_onto(given: Pose, placed: Pose) -> Pose:
    """The turn about z, and the shift, that bring a pose on the map nearest to the given one."""
    level = _level_unless_within((given @ placed.inverse()).rotation[:, 2], ROUGHLY_LEVEL_RAD)
    (a, b, _), (c, d, _), _ = (level @ given @ placed.inverse()).rotation
    turn = Pose.from_rotvec([0, 0, np.arctan2(c - b, a + d)])
    return Pose(turn.rotation, level @ given.translation - turn @ placed.translation)


def _level_unless_within(up: np.ndarray, tilt_rad: float) -> Pose:
    return Pose.identity() if up[2] > np.cos(tilt_rad) else levelling(up)
