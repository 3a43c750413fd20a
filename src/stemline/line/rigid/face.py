"""One face of a rigid part, with what tells it from the things that are nearly it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stemline.line.match import SearchSettings
from stemline.line.rigid.details import Details
from stemline.line.rigid.paint import OTHER_HUE, Paint
from stemline.line.rigid.pattern import Pattern
from stemline.line.rigid.picture import Picture
from stemline.line.rigid.pyramid import Pyramid
from stemline.line.rigid.rivals import Rival
from stemline.line.rigid.scene import Mix, Scene
from stemline.line.rigid.sightings import Sightings, leaders, separate
from stemline.line.rigid.symmetry import Symmetry

SIZE_TOLERANCE = 0.05
TURN_TOLERANCE_DEG = 5
FLAWLESS, TWIN_LEAD = 0.995, 0.1
HUE_COST, SHADE_COST = 0.5, 0.15  # in rank, so that of two kinds with one shape the nearer in colour wins
SAME_PLACE = 0.1  # of its side
SCALE_STEP = 1.14
OVERHANG_SHARE = 0.02  # of its size, how far the outline of a whole part may lie beyond the image


class Lot(NamedTuple):
    """The whole things that look like one face. Their ranks compare with those of other faces."""

    found: Sightings
    ranks: np.ndarray
    genuine: np.ndarray


@dataclass(frozen=True, eq=False)
class Face:
    """`rivals` show, laid over the face, what would pass for it: its mirror image, and things taught as not it."""

    pattern: Pattern
    mix: Mix
    paint: Paint
    symmetry: Symmetry
    rivals: tuple[Picture, ...] = ()

    @cached_property
    def _rivals(self) -> list[Rival]:
        return [Rival.of(self.pattern, picture) for picture in self.rivals]

    @cached_property
    def _details(self) -> Details:
        return Details.of(self.pattern)

    def find(self, scene: Scene, search: SearchSettings, min_score: float) -> Lot:
        """Everything in the scene that looks like the face, each once."""
        pyramid = scene[self.mix]
        most_turn = math.radians(min(search.max_turn_deg, 180 / (self.symmetry.folds or math.inf)))
        found = self.pattern.search(pyramid, most_turn, _scales(search), min_score)
        found = found.at(self._are_upright(found.poses, search))
        found = found.at(
            leaders(found.poses, found.ranks, SAME_PLACE * self.pattern.side_px * search.min_scale, 0.0, 1)
        )
        found = self._best_twins(found.at(separate([found], found.ranks, scene.size)), pyramid, search)
        return self.examine(found.at(self.are_whole(found, scene.size)), scene, search, min_score)

    def examine(self, found: Sightings, scene: Scene, search: SearchSettings, min_score: float) -> Lot:
        """A genuine one has the right size, colour and inner details, and is none of the rivals."""
        if not len(found.poses):
            return Lot(found, np.zeros(0), np.zeros(0, bool))
        pyramid, (hue, shade) = scene[self.mix], self.paint.distances(scene, found)
        genuine = has_its_size(np.abs(found.poses[:, 1]), search) & (hue < OTHER_HUE)
        for rival in self._rivals:
            genuine &= ~rival.explains(found, pyramid)
        found = found._replace(penalties=self._details.penalties(pyramid, found.poses))
        ranks = found.ranks - found.penalties - HUE_COST * hue - SHADE_COST * shade
        return Lot(found, ranks, genuine & (found.scores >= min_score))

    def _are_upright(self, poses: np.ndarray, search: SearchSettings) -> np.ndarray:
        if search.max_turn_deg == 180:
            return np.ones(len(poses), bool)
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
        found.improve(rows, Sightings.aligned(probes, scene, poses, 3))
        return found

    def are_whole(self, found: Sightings, size: tuple[int, int]) -> np.ndarray:
        corners, (width, height) = found.places(self.pattern.outline @ (1, 1j)) + (0.5 + 0.5j), size
        beyond = np.maximum(
            np.abs(corners.real - width / 2) - width / 2, np.abs(corners.imag - height / 2) - height / 2
        )
        return beyond.max(axis=1) <= OVERHANG_SHARE * self.pattern.side_px * np.abs(found.poses[:, 1])


def has_its_size(scale: np.ndarray | float, search: SearchSettings) -> np.ndarray:
    slack = 1 + SIZE_TOLERANCE
    return np.logical_and(search.min_scale <= scale * slack, scale <= search.max_scale * slack)


def _scales(search: SearchSettings) -> np.ndarray:
    """The middles of even steps through the range."""
    span = search.max_scale / search.min_scale
    count = max(math.ceil(math.log(span, SCALE_STEP)), 1)
    return search.min_scale * span ** ((np.arange(count) + 0.5) / count)
