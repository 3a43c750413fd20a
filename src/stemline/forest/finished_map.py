"""The map as it is reported: every frame's pose and every stem's point, refined together."""

from typing import NamedTuple

import numpy as np

from stemline.forest.listing import breast_points
from stemline.forest.refinement import Nodes, Visits, refine
from stemline.forest.route import Route, bridge
from stemline.forest.stem_filter import CROOKEDNESS_M, steps_of

NODE_M = 2.0
FOOT_SD_M, GUESSED_FOOT_SD_M = 0.08, 0.5
BEND_SD = 0.02  # of the slope; each visit sees another part of a stem


class FinishedMap(NamedTuple):
    poses: np.ndarray  # (N, 3, 4), one a frame
    points_m: np.ndarray  # one a stem, at breast height
    groups: np.ndarray  # and the group of segments that it was seen in


def finish(route: Route, visits: np.ndarray, stem_of_visit: np.ndarray, breast_height_m: float) -> FinishedMap:
    """`visits` are rows of STEM. Stems are numbered from 0, and each has a visit."""
    frames, to_map = route.frames(), route.map_from_worlds()
    numbers = frames["segment"].astype(int)
    poses = to_map[numbers, :3, :3] @ frames["pose"]
    poses[:, :, 3] += to_map[numbers, :3, 3]

    # One scale for a place along the route, on which segments lie far apart.
    apart_m = frames["walked_m"].max(initial=0) + 100 * NODE_M
    along_m = frames["walked_m"] + apart_m * numbers
    at = np.unique(np.column_stack([numbers, frames["walked_m"] // NODE_M]), axis=0, return_index=True)[1]
    nodes = Nodes(poses[at, :, 3], frames["walked_m"][at], np.diff(numbers[at], prepend=-1) > 0)
    node_of_visit = (
        np.searchsorted(along_m[at], visits["landmark"]["walked_m"] + apart_m * visits["segment"], "right") - 1
    )
    seen = _on_map(visits, to_map[visits["segment"]], breast_height_m)

    groups = np.array([segment.group for segment in route.segments])
    corrections, count = np.tile(np.eye(4), (len(at), 1, 1)), stem_of_visit.max(initial=-1) + 1
    points_m, stem_groups = np.zeros((count, 3)), np.zeros(count, int)
    for group in np.unique(groups[numbers]):
        own, rows = np.flatnonzero(groups[numbers[at]] == group), np.flatnonzero(groups[visits["segment"]] == group)
        stems, local_stems = np.unique(stem_of_visit[rows], return_inverse=True)
        local = Visits(np.searchsorted(own, node_of_visit[rows]), local_stems, *(part[rows] for part in seen))
        corrections[own], points_m[stems], _ = refine(Nodes(*(part[own] for part in nodes)), local)
        if own[0]:  # it hangs on the end of the segment before it
            start = nodes.positions_m[own[0]]
            shift = corrections[own[0] - 1, :3] @ [*start, 1] - start
            corrections[own, :3, 3] += shift
            points_m[stems] += shift
        stem_groups[stems] = group

    if len(frames):
        before = np.searchsorted(at, np.arange(len(frames)), "right") - 1
        after = np.minimum(before + 1, len(at) - 1)
        after = np.where(nodes.begins[after], before, after)
        share = (along_m - along_m[at][before]) / np.maximum(along_m[at][after] - along_m[at][before], 1e-9)
        blend = corrections[before] + share[:, None, None] * (corrections[after] - corrections[before])
        poses = blend[:, :3, :3] @ poses
        poses[:, :, 3] += blend[:, :3, 3]
        bridge(poses, frames["lost"] > 0)
    return FinishedMap(poses, points_m, stem_groups)


def _on_map(visits: np.ndarray, to_map: np.ndarray, breast_height_m: float) -> tuple[np.ndarray, ...]:
    """Each visit's point, direction and covariance."""
    landmarks, rotations = visits["landmark"], to_map[:, :3, :3]
    points = breast_points(landmarks, rotations[:, 2], breast_height_m)
    by_state = np.zeros((len(visits), 5, 4))
    by_state[:, :2, :2] = by_state[:, 3:, 2:] = rotations[:, :2, :2]
    by_state[:, :2, 2:] = rotations[:, :2, :2] * (points[:, 2] - landmarks["height"])[:, None, None]
    covariances = by_state @ landmarks["covariance"] @ by_state.transpose(0, 2, 1)
    covariances += np.diag([CROOKEDNESS_M, CROOKEDNESS_M, 0, BEND_SD, BEND_SD]) ** 2
    covariances[:, 2, 2] = np.where(landmarks["on_ground"], FOOT_SD_M, GUESSED_FOOT_SD_M) ** 2
    points, directions = (np.einsum("nij,nj->ni", rotations, part) for part in (points, steps_of(landmarks)))
    return points + to_map[:, :3, 3], directions, covariances
