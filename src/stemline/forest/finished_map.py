"""The map as it is reported: every frame's pose and every stem's point, refined together."""

from typing import NamedTuple

import numpy as np

from stemline.forest.doubles import once_each
from stemline.forest.given_path import GivenPath
from stemline.forest.listing import breast_points, is_listed, is_stem
from stemline.forest.loose_ends import tie_loose_ends
from stemline.forest.memory import Memory
from stemline.forest.refinement import Nodes, Visits, refine
from stemline.forest.route import Route, bridge
from stemline.forest.settings import SurveySettings
from stemline.forest.stem_filter import CROOKEDNESS_M, steps_of

NODE_M = 2.0
FOOT_SD_M, GUESSED_FOOT_SD_M = 0.08, 0.5
BEND_SD = 0.02  # of the slope; each visit sees another part of a stem


class FinishedMap(NamedTuple):
    poses: np.ndarray  # (N, 3, 4), one a frame
    frame_groups: np.ndarray  # of their segments
    stems: np.ndarray  # those that are listed, by id
    points_m: np.ndarray  # at breast height
    groups: np.ndarray  # of the segments that they were seen in
    turned_rad: float  # by which given poses had to be levelled


def finish(memory: Memory, route: Route, settings: SurveySettings, given: GivenPath, up_sd_rad: float) -> FinishedMap:
    """It changes `route`, and leaves `memory` as it is."""
    stems, visits = memory.stems(), memory.visits()
    stems = stems[is_stem(stems, settings.min_sightings)]
    stems = stems[np.argsort(stems["entry"]["track_id"])]
    ids, visit_ids = stems["entry"]["track_id"], visits["entry"]["track_id"]
    visit_ids[:] = [memory.tracker.final_id(track_id) for track_id in visit_ids.tolist()]
    listed = is_listed(stems, settings.min_sightings)
    if found := memory.recognise():  # a walk may end just as it returns
        route.join(int(found.old["landmark"]["was_segment"][0]), -1, found.old_from_new)
        for old_id, new_id in zip(found.old["entry"]["track_id"], found.new_ids, strict=True):
            listed[ids == old_id] |= listed[ids == new_id].any()
            visit_ids[visit_ids == new_id] = old_id
    visits = visits[np.lexsort((visits["landmark"]["walked_m"], visit_ids))]
    visits = visits[np.isin(visits["entry"]["track_id"], ids)]
    visited, first_visits = np.unique(visits["entry"]["track_id"], return_index=True)
    stems, listed = stems[np.isin(ids, visited)], listed[np.isin(ids, visited)]
    stems["segment"] = visits["segment"][first_visits]

    visits = np.concatenate([visits, tie_loose_ends(route, visits, memory.last_views())])
    refined = _refined(route, visits, settings.breast_height_m)
    poses, points_m, turned_rad = refined.poses, refined.points_m, 0.0
    groups, frame_groups = route.groups()[stems["segment"]], route.groups()[route.frames()["segment"].astype(int)]
    if given:
        followed = given.follow(poses, refined.node_of_frame, frame_groups, up_sd_rad)
        poses, points_m = followed.poses, followed.points(points_m, refined.stem_of_visit, refined.node_of_visit)
        groups, frame_groups, turned_rad = followed.groups(groups), followed.groups(frame_groups), followed.turned_rad
    if settings.method != "paper":
        listed[listed] = once_each(stems["landmark"][listed], points_m[listed], groups[listed])
    return FinishedMap(poses, frame_groups, stems[listed], points_m[listed], groups[listed], turned_rad)


class _Refined(NamedTuple):
    poses: np.ndarray  # one a frame
    points_m: np.ndarray  # of the visited stems, in the order of their ids
    node_of_frame: np.ndarray
    node_of_visit: np.ndarray
    stem_of_visit: np.ndarray


def _refined(route: Route, visits: np.ndarray, breast_height_m: float) -> _Refined:
    frames, to_map = route.frames(), route.map_from_worlds()
    numbers = frames["segment"].astype(int)
    poses = to_map[numbers, :3, :3] @ frames["pose"]
    poses[:, :, 3] += to_map[numbers, :3, 3]

    # One scale for a place along the route, on which segments lie far apart.
    apart_m = frames["walked_m"].max(initial=0) + 100 * NODE_M
    along_m = frames["walked_m"] + apart_m * numbers
    at = np.unique(np.column_stack([numbers, frames["walked_m"] // NODE_M]), axis=0, return_index=True)[1]
    nodes = Nodes(poses[at, :, 3], frames["walked_m"][at], np.diff(numbers[at], prepend=-1) > 0)
    visited_m = np.maximum(
        visits["landmark"]["walked_m"], nodes.walked_m[np.searchsorted(numbers[at], visits["segment"])]
    )
    node_of_visit = np.searchsorted(along_m[at], visited_m + apart_m * visits["segment"], "right") - 1
    seen = _on_map(visits, to_map[visits["segment"]], breast_height_m)

    groups, (ids, stem_of_visit) = route.groups(), np.unique(visits["entry"]["track_id"], return_inverse=True)
    corrections, points_m = np.tile(np.eye(4), (len(at), 1, 1)), np.zeros((len(ids), 3))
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

    before = np.searchsorted(at, np.arange(len(frames)), "right") - 1
    if len(frames):
        after = np.minimum(before + 1, len(at) - 1)
        after = np.where(nodes.begins[after], before, after)
        share = (along_m - along_m[at][before]) / np.maximum(along_m[at][after] - along_m[at][before], 1e-9)
        blend = corrections[before] + share[:, None, None] * (corrections[after] - corrections[before])
        poses = blend[:, :3, :3] @ poses
        poses[:, :, 3] += blend[:, :3, 3]
        bridge(poses, frames["lost"] > 0)
    return _Refined(poses, points_m, before, node_of_visit, stem_of_visit)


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
