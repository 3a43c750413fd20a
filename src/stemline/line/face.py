"""One face of a rigid part, with what tells it from the things that are nearly it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stemline.line.details import Details
from stemline.line.match import SearchSettings
from stemline.line.paint import Paint
from stemline.line.pattern import Pattern, Picture
from stemline.line.pyramid import Pyramid
from stemline.line.rivals import Rival
from stemline.line.sightings import Sightings, separate

SIZE_TOLERANCE = 0.05
TURN_TOLERANCE_DEG = 5
FLAWLESS, TWIN_LEAD = 0.995, 0.1
SCALE_STEP = 1.14
OVERHANG_SHARE = 0.02  # of its size, how far the outline of a whole part may lie beyond the image


class Symmetry(NamedTuple):
    """The part looks the same `folds` times a turn about the point `pivot`. With 0 folds it is round."""

    folds: int = 1
    pivot: complex = 0j

    def straighten(self, poses: np.ndarray) -> np.ndarray:
        """Of the poses that look alike, the least turned."""
        if self.folds == 1:
            return poses
        angles = np.angle(poses[:, 1])
        spare = np.round(angles * self.folds / math.tau) * math.tau / self.folds if self.folds else angles
        turns = poses[:, 1] * np.exp(-1j * spare)
        return np.column_stack([poses[:, 0] + (poses[:, 1] - turns) * self.pivot, turns])


@dataclass(frozen=True, eq=False)
class Face:
    """`rivals` show, laid over the face, what would pass for it: its mirror image, and things taught as not it."""

    pattern: Pattern
    channel: int
    paint: Paint | None = None
    symmetry: Symmetry = Symmetry()  # noqa: RUF009
    rivals: tuple[Picture, ...] = ()

    @cached_property
    def _rivals(self) -> list[Rival]:
        return [Rival.of(self.pattern, picture) for picture in self.rivals]

    @cached_property
    def _details(self) -> Details:
        return Details.of(self.pattern)

    def inspect(self, found: Sightings, scene: Pyramid) -> Sightings:
        """With scores lowered for inner details that differ."""
        return found._replace(penalties=self._details.penalties(scene, found.poses))

    def search(self, scene: Pyramid, search: SearchSettings, min_score: float) -> Sightings:
        """Everything in the scene that looks like the face, each once."""
        most_turn = math.radians(min(search.max_turn_deg, 180 / (self.symmetry.folds or math.inf)))
        rough = [self.pattern.propose(scene, most_turn, scale, min_score) for scale in _scales(search)]
        _, found = self.pattern.catch(scene, np.concatenate(rough), min_score)
        found = found.at(self._are_upright(found.poses, search))
        found = self._best_twins(found.at(separate([found], found.ranks, scene.size)), scene, search)
        return found

    def _are_upright(self, poses: np.ndarray, search: SearchSettings) -> np.ndarray:
        angles = np.angle(self.symmetry.straighten(poses)[:, 1], deg=True)
        return np.abs(angles) <= search.max_turn_deg + TURN_TOLERANCE_DEG

    def _best_twins(self, found: Sightings, scene: Pyramid, search: SearchSettings) -> Sightings:
        """The coarse search cannot see what tells a pose from its twins."""
        if self.symmetry.folds == 0 or not len(twins := self.pattern.twins):
            return found
        rows = np.flatnonzero(found.scores < FLAWLESS)
        if not len(rows):
            return found
        unsure, probes = found.at(rows), found.probes
        poses = np.dstack([unsure.places(twins[:, 0]), unsure.poses[:, 1:] * twins[:, 1]]).reshape(-1, 2)
        ranks = (Sightings.aligned(probes, scene, poses, 0).ranks * self._are_upright(poses, search)).reshape(
            len(rows), -1
        )
        hopeful = np.flatnonzero(ranks.max(axis=1) > unsure.ranks - TWIN_LEAD)
        rows, poses = rows[hopeful], poses[(ranks.argmax(axis=1) + len(twins) * np.arange(len(rows)))[hopeful]]
        other = Sightings.aligned(probes, scene, poses, 3)
        better = (other.ranks > unsure.ranks[hopeful]) & self._are_upright(poses, search)
        found.poses[rows[better]], found.verdicts[rows[better]] = poses[better], other.verdicts[better]
        return found

    def are_whole(self, found: Sightings, size: tuple[int, int]) -> np.ndarray:
        corners, (width, height) = found.places(self.pattern.outline @ (1, 1j)) + (0.5 + 0.5j), size
        beyond = np.maximum(
            np.abs(corners.real - width / 2) - width / 2, np.abs(corners.imag - height / 2) - height / 2
        )
        return beyond.max(axis=1) <= OVERHANG_SHARE * self.pattern.side_px * np.abs(found.poses[:, 1])

    def are_genuine(self, found: Sightings, scene: Pyramid, search: SearchSettings) -> np.ndarray:
        """Whether each has the right size, and fits the face better than any rival."""
        scales = np.abs(found.poses[:, 1])
        genuine = (scales * (1 + SIZE_TOLERANCE) >= search.min_scale) & (
            scales <= search.max_scale * (1 + SIZE_TOLERANCE)
        )
        for rival in self._rivals:
            genuine &= ~rival.explains(found, scene)
        return genuine


def _scales(search: SearchSettings) -> np.ndarray:
    """The middles of even steps through the range."""
    span = search.max_scale / search.min_scale
    count = max(math.ceil(math.log(span, SCALE_STEP)), 1)
    return search.min_scale * span ** ((np.arange(count) + 0.5) / count)
