"""Poses at which a face was found, and which of them are separate things."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stemline.core.compute import kernel
from stemline.line.rigid.alignment import AGREEMENT, CORRELATION, align
from stemline.line.rigid.probes import Probes
from stemline.line.rigid.pyramid import Pyramid

OWN_SHARE = 0.55  # of a sighting's score, what must come from edges that no better one has used
RANKING = np.array([0.1, 1, 0.1, 0], np.float32)  # of the rows of a verdict
_WAYS = 16


class Sightings(NamedTuple):
    """Complex (N, 2) poses, and the verdicts of the `probes` on each."""

    probes: Probes
    poses: np.ndarray
    verdicts: np.ndarray
    penalties: np.ndarray | float = 0.0

    @staticmethod
    def aligned(probes: Probes, scene: Pyramid, poses: np.ndarray, steps: int, hopeless: float = 0.0) -> "Sightings":
        """`poses` are improved in place."""
        return Sightings(probes, poses, align(probes, scene, poses, steps, hopeless))

    @property
    def scores(self) -> np.ndarray:
        return self.verdicts[:, AGREEMENT] @ self.probes.weights - self.penalties

    @property
    def ranks(self) -> np.ndarray:
        """Shape decides first, since the lamp makes a part look most like itself at the angle it was taught at."""
        return (RANKING @ self.verdicts) @ self.probes.weights

    def at(self, rows: np.ndarray) -> "Sightings":
        penalties = self.penalties[rows] if isinstance(self.penalties, np.ndarray) else self.penalties
        return Sightings(self.probes, self.poses[rows], self.verdicts[rows], penalties)

    def joined(self, others: "Sightings") -> "Sightings":
        return Sightings(
            self.probes, np.vstack([self.poses, others.poses]), np.vstack([self.verdicts, others.verdicts])
        )

    def improve(self, rows: np.ndarray, others: "Sightings") -> None:
        """Take in place those of `others` that rank above these rows."""
        better = others.ranks > self.ranks[rows]
        self.poses[rows[better]], self.verdicts[rows[better]] = others.poses[better], others.verdicts[better]

    def places(self, points: np.ndarray) -> np.ndarray:
        return self.poses[:, :1] + self.poses[:, 1:] * points


def leaders(poses: np.ndarray, scores: np.ndarray, radius_px: float, lead: float, most: int) -> np.ndarray:
    """The rows, best first, that are among the `most` best within `radius_px`, and trail none there by `lead`."""
    corner = complex(poses[:, 0].real.min(initial=0), poses[:, 0].imag.min(initial=0))
    return _leaders(
        (poses[:, 0] - corner) / radius_px, scores.astype(float), np.argsort(-scores, kind="stable"), lead, most
    )


@kernel
def _leaders(places: np.ndarray, scores: np.ndarray, order: np.ndarray, lead: float, most: int) -> np.ndarray:
    """Kept rows are chained by the unit square that they lie in, so that the cost grows only with their number."""
    width = height = 3
    for place in places:
        width, height = max(width, int(place.real) + 3), max(height, int(place.imag) + 3)
    newest, older, count = np.full((height, width), -1, np.int32), np.empty(len(order), np.int32), 0
    for i in order:
        row, column, betters = int(places[i].imag) + 1, int(places[i].real) + 1, 0
        for near in range(9):
            j = newest[row + near // 3 - 1, column + near % 3 - 1]
            while j >= 0:
                if abs(places[j] - places[i]) < 1:
                    betters += most if scores[j] > scores[i] + lead else 1
                j = older[j]
        if betters < most:
            older[i], newest[row, column], order[count] = newest[row, column], i, i
            count += 1
    return order[:count]


def separate(groups: Sequence[Sightings], ranks: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Which sightings, counted through all groups, are things of their own. An edge serves only the best ranked.

    Parts may then overlap as they like, but none is made up from pieces of its neighbours.
    """
    if len(ranks) < 2:
        return np.ones(len(ranks), bool)
    places, normals, credits = [], [], []
    for group in groups:
        cell_px = 2 * group.probes.pitch_px * np.abs(group.poses[:, 1:])
        places.append(group.places(group.probes.centres).ravel())
        normals.append(
            (
                group.probes.normals
                * group.poses[:, 1:]
                / np.abs(group.poses[:, 1:])
                * np.copysign(cell_px, group.verdicts[:, CORRELATION])
            ).ravel()
        )
        credits.append((group.verdicts[:, AGREEMENT] * group.probes.central_weights).ravel())
    starts = np.cumsum([0] + [len(group.probes.centres) for group in groups for _ in group.poses])
    order = np.argsort(-ranks, kind="stable")
    return _claim(np.concatenate(places), np.concatenate(normals), np.concatenate(credits), starts, order, size)


@kernel
def _claim(
    places: np.ndarray,
    normals: np.ndarray,
    credits: np.ndarray,
    starts: np.ndarray,
    order: np.ndarray,
    size: tuple[int, int],
) -> np.ndarray:
    """A normal points to an edge's bright side, and its length is how far round itself the edge is claimed."""
    cell_px = np.inf
    for start in starts[:-1]:
        cell_px = min(cell_px, abs(normals[start]))
    rows, columns = int(size[1] / cell_px) + 1, int(size[0] / cell_px) + 1
    claimed, kept = np.zeros((rows, columns), np.uint16), np.zeros(len(order), np.bool_)
    for sighting in order:
        for is_claiming in (False, True):
            free = total = 0.0
            reach = round(abs(normals[starts[sighting]]) / cell_px)
            for i in range(starts[sighting], starts[sighting + 1]):
                row, column = math.floor(places[i].imag / cell_px), math.floor(places[i].real / cell_px)
                if credits[i] == 0 or not (0 <= row < rows and 0 <= column < columns):
                    continue
                total += credits[i]
                if not is_claiming:
                    free += credits[i] * (claimed[row, column] == 0 or not claimed[row, column] & _ways(normals[i], 2))
                    continue
                way = _ways(normals[i], 0)
                for near_row in range(max(row - reach, 0), min(row + reach + 1, rows)):
                    for near_column in range(max(column - reach, 0), min(column + reach + 1, columns)):
                        claimed[near_row, near_column] |= way
            if not is_claiming and free < OWN_SHARE * total:
                break
            kept[sighting] = True
    return kept


@kernel
def _ways(normal: complex, spread: int) -> int:
    """The bits of the directions within `spread` of a normal's, which is measured round the square |x| + |y| = 1."""
    walked = math.copysign(1 - normal.real / (abs(normal.real) + abs(normal.imag)), normal.imag)
    bits = (2 ** (2 * spread + 1) - 1) << (int((walked + 4) * _WAYS / 4) - spread) % _WAYS
    return (bits | bits >> _WAYS) & (2**_WAYS - 1)
