"""Poses and stems together, by sparse least squares.

A node is the camera on one keyframe, with the correction x -> R (x - p) + c that it gives all around its position p.
A stem is a point s and a slope m. The terms, each over its deviation:

    odometry   log(R' R^T)  and  c' - c - R (p' - p),  from each node to the next
    a visit    R (x - p) + c - s  and  slope(R d) - m,  for the point x and direction d that the visit's filter gave
    upright    m
"""

from typing import NamedTuple

import numpy as np

from stemline.core.compute import solve_symmetric
from stemline.core.rotations import as_rotvecs, cross_matrices, from_rotvecs
from stemline.forest.upright import LEAN_SD

SHIFT_SD_M, TURN_SD_RAD = 0.006, 0.0003  # of the odometry, over one metre
LOOSENESSES = (1, 4, 16)
OPEN_SHARE = 1 / 3  # of returns that misfit; an open loop leaves half, and neighbours mistaken for each other far fewer
MOST_STRAIN = 20.0  # chi squared of the odometry, for one loop
LEVEL_SD_RAD = 0.015  # of a segment's up, as all its sightings gave it
OUTLIER_SDS = 3.0
PLAIN_ROUNDS, ROBUST_ROUNDS = 2, 3  # a loop's gap looks like an outlier until it has been spread
NODE, STEM = 6, 5  # unknowns: turn and shift; point and slope
MOST_DENSE = 1500  # unknowns; so few are solved sooner than SciPy's sparse solver is imported


class Nodes(NamedTuple):
    positions_m: np.ndarray
    walked_m: np.ndarray
    begins: np.ndarray  # whether it is the first of its segment


class Visits(NamedTuple):
    nodes: np.ndarray
    stems: np.ndarray  # numbered from 0, with none left out
    points_m: np.ndarray
    directions: np.ndarray
    covariances: np.ndarray  # (N, 5, 5), of point and slope


class Refined(NamedTuple):
    corrections: np.ndarray  # (N, 4, 4), one a node
    points_m: np.ndarray  # one a stem
    is_strained: bool  # whether the loops bent the odometry too far, or stayed open


def refine(nodes: Nodes, visits: Visits) -> Refined:
    """The first node keeps its place and heading. Odometry that cannot close its loops is trusted less."""
    for looseness in LOOSENESSES:
        refined = _solve(nodes, visits, looseness)
        if not refined.is_strained:
            break
    return refined


def _solve(nodes: Nodes, visits: Visits, looseness: float) -> Refined:
    count, (_, first, visit_counts) = len(nodes.walked_m), np.unique(visits.stems, True, return_counts=True)
    turns, centres = np.tile(np.eye(3), (count, 1, 1)), nodes.positions_m.copy()
    stems = np.hstack([visits.points_m[first], np.zeros((len(first), 2))])
    whitening, errors, strain = np.linalg.inv(np.linalg.cholesky(visits.covariances)), np.zeros((0, STEM)), 0.0
    for lap in range(PLAIN_ROUNDS + ROBUST_ROUNDS if len(stems) else 0):
        system, robust = _System(NODE * count + STEM * len(stems)), lap >= PLAIN_ROUNDS
        strain = _add_odometry(system, nodes, turns, centres, looseness)

        turned = turns[visits.nodes]
        arms, ups = _each(turned, visits.points_m - nodes.positions_m[visits.nodes]), _each(turned, visits.directions)
        ups /= ups[:, 2:]
        errors = _each(whitening, np.hstack([arms + centres[visits.nodes], ups[:, :2]]) - stems[visits.stems])
        by_node = np.zeros((len(arms), STEM, NODE))
        by_node[:, :3, :3], by_node[:, :3, 3:] = -cross_matrices(arms), np.eye(3)
        by_node[:, 3:, :3] = -cross_matrices(ups)[:, :2]
        starts = NODE * count + STEM * np.arange(len(stems))
        system.add(
            errors, (NODE * visits.nodes, whitening @ by_node), (starts[visits.stems], -whitening), robust=robust
        )
        system.add(stems[:, 3:] / LEAN_SD, (starts + 3, np.eye(2) / LEAN_SD), robust=robust)

        by_nodes, by_stems = np.split(system.solve(), [NODE * count])
        turns = from_rotvecs(by_nodes.reshape(-1, NODE)[:, :3]) @ turns
        centres += by_nodes.reshape(-1, NODE)[:, 3:]
        stems += by_stems.reshape(-1, STEM)

    shift = nodes.positions_m[0] - centres[0]
    corrections = np.tile(np.eye(4), (count, 1, 1))
    corrections[:, :3, :3], corrections[:, :3, 3] = turns, centres + shift - _each(turns, nodes.positions_m)
    misfits = np.linalg.norm(errors[visit_counts[visits.stems] > 1, :3], axis=1) > OUTLIER_SDS
    is_strained = len(misfits) > 0 and (misfits.mean() > OPEN_SHARE or strain > MOST_STRAIN + 0.2 * len(misfits))
    return Refined(corrections, stems[:, :3] + shift, bool(is_strained))


class _System:
    """Gauss-Newton's normal equations, from terms that are already divided by their deviations."""

    def __init__(self, unknowns: int) -> None:
        self._gradient, every = np.zeros(unknowns), np.arange(unknowns)
        self._entries = [(np.full(unknowns, 1e-6), every, every)]  # values, rows and columns, to be summed

    def add(self, errors: np.ndarray, *blocks: tuple[np.ndarray, np.ndarray], robust: bool = False) -> None:
        """(N, K) errors. A block is each term's first unknown, and (K, M) or (N, K, M) derivatives from there on."""
        weights = (1 + robust * (errors**2).sum(axis=1, keepdims=True) / OUTLIER_SDS**2) ** -0.5  # Cauchy's loss
        values = np.concatenate([weights[..., None] * slopes for _, slopes in blocks], axis=2)
        columns = np.hstack([starts[:, None] + np.arange(slopes.shape[-1]) for starts, slopes in blocks])
        np.add.at(self._gradient, columns, _each(values.mT, weights * errors))
        entries = np.broadcast_arrays(values.mT @ values, columns[:, :, None], columns[:, None])
        self._entries.append((entries[0].ravel(), entries[1].ravel(), entries[2].ravel()))

    def solve(self) -> np.ndarray:
        (values, rows, columns), size = map(np.concatenate, zip(*self._entries, strict=True)), len(self._gradient)
        if size <= MOST_DENSE:
            # Backward, so that the stems go first, which leaves most of the zeros as they are.
            matrix, step = np.bincount(size * size - 1 - rows * size - columns, values), -self._gradient[::-1]
            return step[::-1] if solve_symmetric(matrix.reshape(size, size), step) else np.zeros(size)
        from scipy.sparse import csc_matrix, linalg

        matrix, options = csc_matrix((values, (rows, columns))), {"SymmetricMode": True}
        return -linalg.splu(matrix, "MMD_AT_PLUS_A", diag_pivot_thresh=0, options=options).solve(self._gradient)


def _add_odometry(system: _System, nodes: Nodes, turns: np.ndarray, centres: np.ndarray, looseness: float) -> float:
    """Returns the sum of the squared errors from node to node."""
    rotvecs, begins = as_rotvecs(turns), np.flatnonzero(nodes.begins)
    system.add(rotvecs[begins, :2] / LEVEL_SD_RAD, (NODE * begins, np.eye(2) / LEVEL_SD_RAD))
    held = np.hstack([rotvecs[:1, 2:], centres[:1] - nodes.positions_m[:1]])
    system.add(1e4 * held, (np.array([2]), 1e4 * np.eye(4)))

    after = np.flatnonzero(~nodes.begins)
    if not len(after):
        return 0.0
    before = after - 1
    arms = _each(turns[before], nodes.positions_m[after] - nodes.positions_m[before])
    errors = np.hstack([as_rotvecs(turns[after] @ turns[before].mT), centres[after] - centres[before] - arms])
    by_before = np.tile(-np.eye(NODE), (len(after), 1, 1))
    by_before[:, 3:, :3] = cross_matrices(arms)
    length_m = np.maximum(nodes.walked_m[after] - nodes.walked_m[before], 0.1)
    sds = looseness * np.sqrt(length_m)[:, None] * np.repeat([TURN_SD_RAD, SHIFT_SD_M], 3)
    blocks = (NODE * before, by_before / sds[..., None]), (NODE * after, np.eye(NODE) / sds[..., None])
    system.add(errors / sds, *blocks)
    return float(((errors / sds) ** 2).sum())


def _each(matrices: np.ndarray, vectors: np.ndarray) -> np.ndarray:
    return np.einsum("nij,nj->ni", matrices, vectors)
