"""Lays one stem map on another, whatever their frames, by the pattern of the stems."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import shapely
from scipy.spatial import KDTree

from stemline.core.errors import InputError
from stemline.core.pose import Pose
from stemline.scoring.trees import Pairs, level_fit, pair_stems, rms

NEAR_M = 0.7
LEAST_PAIRS, MOST_TREES, MOST_EDGES = 5, 20_000, 10_000_000
ANCHORS, NEIGHBOURS, TRIES_PER_ANCHOR = 30, 8, 6
RIVAL_SHARE = 0.6  # a fit that pairs this share of the most that any does is a rival
LEAD_DEVIATIONS = 3.5
LEAST_PAIRED_SHARE = 0.5  # of the sparser list, where the two overlap


class _Fit(NamedTuple):
    pose: Pose
    pairs: set[tuple[int, int]]
    misfit: float  # the log of how widely paired positions and diameters differ


def fit_pattern(found: np.ndarray, taped: np.ndarray) -> Pose | None:
    """taped_from_found, for rows of x_m, y_m and dbh_cm (NaN if unknown). None unless one fit is clearly the best.

    Two neighbours of the shorter list are laid on every two of the other that stand as far apart. The layings that
    suit the next neighbours best are grown over the whole list. Planted rows fit in many ways, so the winner must agree
    more closely than every rival does, by more than chance.
    """
    if max(len(found), len(taped)) > MOST_TREES:
        raise InputError(f"Matching by pattern takes up to {MOST_TREES:,} trees a list. Cut them to the taped ground.")
    if len(found) > len(taped):
        found_from_taped = fit_pattern(taped, found)
        return found_from_taped and found_from_taped.inverse()
    if len(found) < LEAST_PAIRS:
        return None
    others = KDTree(taped[:, :2])
    fits = [fit for start in _layings(found, taped, others) if (fit := _grow(*start, found, taped, others))]
    most = max((len(fit.pairs) for fit in fits), default=0)
    fits = sorted((fit for fit in fits if len(fit.pairs) >= RIVAL_SHARE * most), key=lambda fit: fit.misfit)
    if most < LEAST_PAIRS:
        return None
    best = fits[0]
    alike = [fit for fit in fits if 2 * len(fit.pairs & best.pairs) > min(len(fit.pairs), len(best.pairs))]
    rival = next((fit for fit in fits if not any(fit is one for one in alike)), None)
    if rival and rival.misfit - best.misfit < LEAD_DEVIATIONS * np.sqrt(3 / max(len(best.pairs) - 2, 1)):
        return None
    best = max(alike, key=lambda fit: len(fit.pairs))
    enough = max(LEAST_PAIRS, LEAST_PAIRED_SHARE * _overlapping(moved(best.pose, found), taped[:, :2]))
    return best.pose if len(best.pairs) >= enough else None


def pair_closely(found_m: np.ndarray, taped_m: np.ndarray) -> Pairs:
    """In one frame. The reach follows how well the two maps agree, from 0.5 to 1.5 m."""
    rows, columns = pair_stems(found_m, taped_m, 1.0)
    typical_m = np.median(np.linalg.norm(found_m[rows] - taped_m[columns], axis=1)) if len(rows) else 0
    return pair_stems(found_m, taped_m, float(np.clip(3.5 * typical_m, 0.5, 1.5)))


def moved(pose: Pose, points: np.ndarray) -> np.ndarray:
    """In plan, by a level pose."""
    return points[:, :2] @ pose.rotation[:2, :2].T + pose.translation[:2]


def ground_of(points_m: np.ndarray) -> shapely.Geometry:
    return shapely.multipoints(points_m).convex_hull.buffer(NEAR_M)


def _overlapping(ours: np.ndarray, theirs: np.ndarray) -> int:
    return min(int(shapely.contains_xy(ground_of(one), other).sum()) for one, other in ((ours, theirs), (theirs, ours)))


def _layings(few: np.ndarray, many: np.ndarray, others: KDTree) -> Iterator[tuple[np.ndarray, np.ndarray]]:
    """Rows of a patch of `few`, nearest its anchor first, and where the patch may lie among `many`."""
    ours, theirs = few[:, 0] + 1j * few[:, 1], many[:, 0] + 1j * many[:, 1]
    anchors = np.unique(np.linspace(0, len(few) - 1, ANCHORS).astype(int))
    gaps_m, patches = KDTree(few[:, :2]).query(few[anchors, :2], min(NEIGHBOURS + 1, len(few)))
    reach_m = 2 * np.median(gaps_m[:, 3]) + NEAR_M
    if others.count_neighbors(others, reach_m) > MOST_EDGES:
        raise InputError("The shorter list is too sparse to be found in the longer. Cut that to the taped ground.")
    edges = others.query_pairs(reach_m, output_type="ndarray")
    edges = np.vstack([edges, edges[:, ::-1]])
    steps = theirs[edges[:, 1]] - theirs[edges[:, 0]]
    lengths_m = np.abs(steps)
    for number, patch in enumerate(patches):
        offsets = ours[patch] - ours[patch[0]]
        step = offsets[2 + number % 2]  # the very nearest gives a poor bearing
        like = np.flatnonzero(np.abs(lengths_m - abs(step)) < NEAR_M)
        laid = theirs[edges[like, :1]] + np.exp(1j * np.angle(steps[like] * np.conj(step)))[:, None] * offsets
        laid = np.stack([laid.real, laid.imag], axis=-1)
        off_m, nearest = others.query(laid, distance_upper_bound=2 * NEAR_M)
        unlike = np.abs(many[np.minimum(nearest, len(many) - 1), 2] / few[patch, 2] - 1) / 0.3
        costs = np.minimum(off_m / (2 * NEAR_M) + np.nan_to_num(unlike, nan=0.3), 1).sum(axis=1)
        for best in np.argsort(costs, kind="stable")[:TRIES_PER_ANCHOR]:
            yield patch, laid[best]


def _grow(patch: np.ndarray, laid: np.ndarray, few: np.ndarray, many: np.ndarray, others: KDTree) -> _Fit | None:
    """Refits on ever more of the anchor's neighbours, since a small error in bearing misses the far ones."""
    outward = np.argsort(np.linalg.norm(few[:, :2] - few[patch[0], :2], axis=1), kind="stable")
    pose, doublings = level_fit(few[patch], laid), int(np.log2(len(few) / len(patch))) + 4
    for doubling in range(doublings):
        rows = outward[: len(patch) * 2**doubling]
        off_m, columns = others.query(moved(pose, few[rows]), distance_upper_bound=NEAR_M * (1 if doubling else 2))
        closest = np.argsort(off_m, kind="stable")[: np.isfinite(off_m).sum()]
        closest = closest[np.unique(columns[closest], return_index=True)[1]]
        if len(closest) < 3:
            return None
        rows, columns = rows[closest], columns[closest]
        pose = level_fit(few[rows], many[columns])
    ratios = np.log(many[columns, 2] / few[rows, 2])
    scatter = np.std(ratios[np.isfinite(ratios)]) if np.isfinite(ratios).sum() >= 3 else 0.3
    misfit = 2 * np.log(np.hypot(rms(moved(pose, few[rows]) - many[columns, :2]), 0.02)) + np.log(
        np.hypot(scatter, 0.01)
    )
    return _Fit(pose, set(zip(rows.tolist(), columns.tolist(), strict=True)), misfit)
