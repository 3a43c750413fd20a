"""Which corner in the right picture is which in the left.

Each camera's own fit gives the board's pose, but for a quarter turn and a shift by whole squares. The turn is the one
that leaves the cameras most nearly parallel. The shifts are those with which all views agree on one rig, so a part of a
board serves as well as a whole one, and markers need not be read.
"""

from dataclasses import replace

import numpy as np

from stemline.core.pose import Pose
from stemline.stereo.calibrating.bundle import Bundle, Sightings

QUARTERS = np.array([np.linalg.matrix_power([[0, -1, 0], [1, 0, 0], [0, 0, 1]], turns) for turns in range(4)])
MOST_SHIFT_SQUARES = 8  # between the middles of what the two cameras see
TRIED_VIEWS = 6
AGREED_SQUARES = 0.3


def paired_shots(seen: Sightings) -> np.ndarray:
    """(N, 2): the left and the right shot of each view that has both."""
    views = np.array([shot.view for shot in seen.shots])
    firsts = np.flatnonzero(views[1:] == views[:-1])
    return np.column_stack([firsts, firsts + 1])


def join_cameras(apart: Bundle) -> Bundle:
    """A first guess at the rig, with the right camera's corners numbered as the left's."""
    shots, (lefts, rights) = list(apart.seen.shots), paired_shots(apart.seen).T
    left, right = apart.poses[lefts], apart.poses[rights]
    turns = np.einsum("vab,qcb,vac->vq", right[..., :3], QUARTERS, left[..., :3]).argmax(axis=1)
    axes = right[..., :3] @ QUARTERS[turns].mT
    rotation = Pose.from_rotvec(
        np.median([Pose(turn, np.zeros(3)).as_rotvec() for turn in axes @ left[..., :3].mT], axis=0)
    ).rotation
    left_places = [shots[k].points[:, :2] for k in lefts]
    right_places = [shots[k].points[:, :2] @ QUARTERS[turn, :2, :2].T for k, turn in zip(rights, turns, strict=True)]
    middles = np.array([[*places.mean(axis=0), 0] for places in left_places])
    # With the right camera's places shifted by s, a view puts the rig's translation at unshifted - axes @ s.
    in_left = np.einsum("vab,vb->va", left[..., :3], middles) + left[..., 3]
    unshifted = np.einsum("vab,vb->va", axes, middles) + right[..., 3] - in_left @ rotation.T
    shifts = _shifts(left_places, right_places, turns % 2, axes[..., :2], unshifted)
    rig = Pose(rotation, np.median(unshifted - np.einsum("vab,vb->va", axes[..., :2], shifts), axis=0))
    for k, places, shift in zip(rights, right_places, shifts, strict=True):
        shots[k] = shots[k]._replace(points=np.column_stack([places + shift, shots[k].points[:, 2:]]))
    poses = [
        (rig.inverse() @ Pose.from_matrix(pose)).as_matrix()[:3] if shot.camera else pose
        for k, (shot, pose) in enumerate(zip(shots, apart.poses, strict=False))
        if k not in rights
    ]
    return replace(apart, seen=Sightings(shots, is_joint=True), poses=np.array([*poses, rig.as_matrix()[:3]]))


def _shifts(
    lefts: list[np.ndarray], rights: list[np.ndarray], parities: np.ndarray, axes: np.ndarray, unshifted: np.ndarray
) -> np.ndarray:
    boxes = np.array([[(places.min(axis=0), places.max(axis=0)) for places in side] for side in (lefts, rights)])
    centred, areas = (boxes[0] - boxes[1]).mean(axis=1), (boxes[:, :, 1] - boxes[:, :, 0]).prod(axis=2)
    is_whole = (areas == np.sort(areas, None)[-3:][0]).all(axis=0) & (centred == _chequered(centred, parities)).all(
        axis=1
    )
    if is_whole.mean() >= 0.5:
        tried, steps = np.flatnonzero(is_whole), np.zeros((1, 2), int)
    else:
        steps = np.indices((2 * MOST_SHIFT_SQUARES + 1,) * 2).reshape(2, -1).T - MOST_SHIFT_SQUARES
        tried, steps = np.argsort(-areas.min(axis=0), kind="stable")[:TRIED_VIEWS], steps[steps.sum(axis=1) % 2 == 0]
        is_whole[:] = False
    guesses = _chequered(centred, parities)[tried, None] + steps
    gaps = unshifted - (unshifted[tried, None] - guesses @ axes[tried].mT).reshape(-1, 1, 3)
    shifts = _chequered(np.einsum("gva,vab->gvb", gaps, axes), parities)
    misses = np.linalg.norm(gaps - np.einsum("vab,gvb->gva", axes, shifts), axis=2)
    return np.where(is_whole[:, None], centred, shifts[np.minimum(misses, AGREED_SQUARES).sum(axis=1).argmin()])


def _chequered(shifts: np.ndarray, parities: np.ndarray) -> np.ndarray:
    """The nearest shifts that put dark squares on dark: their sum is odd after a quarter turn, and else even."""
    x, y = shifts[..., 0] - parities, shifts[..., 1]
    rising, falling = np.rint((x + y) / 2), np.rint((x - y) / 2)
    return np.stack([rising + falling + parities, rising - falling], axis=-1)
