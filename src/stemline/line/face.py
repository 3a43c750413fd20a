"""One face of a rigid part, with what tells it from the things that are nearly it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stemline.line.alignment import align
from stemline.line.match import SearchSettings
from stemline.line.paint import Paint
from stemline.line.pattern import Pattern, Picture
from stemline.line.probes import Probes
from stemline.line.pyramid import Pyramid
from stemline.line.sightings import Sightings, separate

SIZE_TOLERANCE = 0.05
TURN_TOLERANCE_DEG = 5
SCALE_STEP = 1.14
OVERHANG_SHARE = 0.02  # of its size, how far the outline of a whole part may lie beyond the image
RIVAL_LEAD = 0.04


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
    def _rival_probes(self) -> list[Probes]:
        return [probes for rival in self.rivals if len((probes := self.pattern.judges_of(rival)).centres)]

    def search(self, scene: Pyramid, search: SearchSettings, min_score: float) -> Sightings:
        """Everything in the scene that looks like the face, each once."""
        most_turn = math.radians(min(search.max_turn_deg, 180 / (self.symmetry.folds or math.inf)))
        rough = [self.pattern.propose(scene, most_turn, scale, min_score) for scale in _scales(search)]
        caught = [self.pattern.catch(scene, poses, min_score) for poses in rough]
        found = Sightings(self.pattern.judging, *(np.concatenate(parts) for parts in zip(*caught, strict=True)))
        if search.max_turn_deg < 180:
            angles = np.angle(self.symmetry.straighten(found.poses)[:, 1], deg=True)
            found = found.at(np.abs(angles) <= search.max_turn_deg + TURN_TOLERANCE_DEG)
        return found.at(separate([found], found.ranks, scene.size))

    def are_whole(self, found: Sightings, size: tuple[int, int]) -> np.ndarray:
        corners, (width, height) = found.places(self.pattern.outline @ (1, 1j)) + (0.5 + 0.5j), size
        beyond = np.maximum(
            np.abs(corners.real - width / 2) - width / 2, np.abs(corners.imag - height / 2) - height / 2
        )
        return beyond.max(axis=1) <= OVERHANG_SHARE * self.pattern.side_px * np.abs(found.poses[:, 1])

    def are_genuine(self, found: Sightings, scene: Pyramid, search: SearchSettings) -> np.ndarray:
        """Whether each has the right size, and fits the face better than any rival."""
        scales, ranks = np.abs(found.poses[:, 1]), found.ranks
        genuine = (scales * (1 + SIZE_TOLERANCE) >= search.min_scale) & (
            scales <= search.max_scale * (1 + SIZE_TOLERANCE)
        )
        for probes in self._rival_probes:
            poses = found.poses.copy()
            genuine &= Sightings(probes, poses, align(probes, scene, poses, 1)).ranks < ranks + RIVAL_LEAD
        return genuine


def _scales(search: SearchSettings) -> np.ndarray:
    """The middles of even steps through the range."""
    span = search.max_scale / search.min_scale
    count = max(math.ceil(math.log(span, SCALE_STEP)), 1)
    return search.min_scale * span ** ((np.arange(count) + 0.5) / count)
