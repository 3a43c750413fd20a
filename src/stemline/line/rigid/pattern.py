"""One face of a rigid part, and the way from a whole image down to its pose."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from stemline.line.rigid.alignment import AGREEMENT, PRESENCE, align
from stemline.line.rigid.coarse import Bank
from stemline.line.rigid.edges import SHADOW_TRUST
from stemline.line.rigid.harmonics import CELL_PX
from stemline.line.rigid.learning import CELLS, floor_of, learn_filter
from stemline.line.rigid.picture import Picture
from stemline.line.rigid.probes import Probes
from stemline.line.rigid.pyramid import Pyramid
from stemline.line.rigid.sightings import Sightings, leaders

CATCHING_SAMPLES, JUDGING_SAMPLES = 20, 44  # across a square of the part's area
FINER = 4  # the most that the pitch shrinks from one stage to the next
# As shares of the score that a match needs: what it needs to pass the coarse search, and to be caught.
COARSE_SHARE, CATCHING_SHARE = 0.65, 0.8
# Within this share of its side, a pose is dropped for another that leads it by so much.
NEIGHBOURHOOD, COARSE_LEAD, CATCHING_LEAD = 0.35, 0.35, 0.2
LEAST_HEIGHT = 0.15  # of a coarse peak, however low a score is asked for
EASY_SCORE = 0.6  # the early stages ask no more of a part that needs a higher score: they see too little to tell
HIGH_PEAK, SURE_SCORE, LATE_SCORE = 0.5, 0.8, 0.7
AROUND_CELLS = np.append(0, 0.55 * np.exp(1j * np.arange(6) * math.tau / 6))  # a shadow shifts the peak too
WIDEST_TOOTH = math.radians(35)
TWIN_SCORE, MOST_TWINS = 0.6, 24
TRIES_A_PLACE, LEAST_TRIES = 24, 200


@dataclass(frozen=True, eq=False)
class Pattern:
    """`side_px` is that of a square with the part's area, and sets how fine each stage is.

    `learnt` is a filter that was stored.
    """

    picture: Picture
    side_px: float
    learnt: np.ndarray | None = None
    _banks: dict[float, Bank] = field(default_factory=dict, init=False)

    @cached_property
    def catching(self) -> Probes:
        return self.picture.probes(max(self.side_px / CATCHING_SAMPLES, 1), 4, 2, 48)

    @cached_property
    def judging(self) -> Probes:
        return self.judges_of(self.picture)

    def judges_of(self, picture: Picture) -> Probes:
        return picture.probes(max(self.side_px / JUDGING_SAMPLES, 1), 4, 2.2, 192)

    @cached_property
    def polishing(self) -> list[Probes]:
        stages = max(math.ceil(math.log(self.judging.pitch_px, FINER)), 1)
        pitches = (2.0 ** round(math.log2(self.judging.pitch_px) * stage / stages) for stage in range(stages)[::-1])
        side = 12 if self.side_px > 60 else 8 if self.side_px > 24 else 4
        return [self.picture.probes(pitch, side, 0.6 * side, 48 if pitch == 1 else 16) for pitch in pitches]

    @property
    def cell_px(self) -> float:
        return max(self.side_px / CELLS, 2)

    @cached_property
    def _floor(self) -> float:
        return floor_of(self.picture.shrunk(self.cell_px / CELL_PX))

    @cached_property
    def filter(self) -> np.ndarray:
        if self.learnt is not None:
            return self.learnt
        return learn_filter(self.picture.shrunk(self.cell_px / CELL_PX), self.outline / self.cell_px)

    @cached_property
    def outline(self) -> np.ndarray:
        edges = self.picture.edges(self.judging.pitch_px)
        places = edges.places[edges.trusted > SHADOW_TRUST * edges.trusted.max()] - self.picture.centre
        return cv2.convexHull(np.column_stack([places.real, places.imag]).astype(np.float32))[:, 0].astype(float)

    def turned_in_place(self, turns: np.ndarray) -> np.ndarray:
        """Poses in its own picture, turned about the middle of its edges."""
        return np.column_stack([self.picture.centre + self.judging.weights @ self.judging.centres * (1 - turns), turns])

    @cached_property
    def twins(self) -> np.ndarray:
        """The poses, from its own, in which it nearly fits itself, as a gear does when turned by a tooth."""
        turns = np.exp(1j * np.radians(np.arange(4, 360, 4)))
        poses = self.turned_in_place(turns)
        align(self.catching, self.picture.pyramid, poses, 3)
        poses[:, 1] = turns
        scores = align(self.judging, self.picture.pyramid, poses, 30, 0.3)[:, PRESENCE] @ self.judging.weights
        poses = distinct_turns(
            np.vstack([[self.picture.centre, 1], poses[np.argsort(-scores)[: np.sum(scores >= TWIN_SCORE)]]])
        )
        return poses[1 : MOST_TWINS + 1] - (self.picture.centre, 0)

    @cached_property
    def tooth(self) -> float:
        """The small angle by which its outline repeats, or 0 if there is none. A smooth rim has none."""
        least = float(np.abs(np.angle(self.twins[:, 1])).min(initial=math.pi))
        poses = self.turned_in_place(np.exp(1j * least * np.array([1, 0.5])))
        whole, half = align(self.judging, self.picture.pyramid, poses, 0)[:, AGREEMENT] @ self.judging.weights
        return least if least < WIDEST_TOOTH and half < whole else 0.0

    @cached_property
    def _nudges(self) -> np.ndarray:
        """Turns by a third of a tooth. Teeth too fine for the catching probes may be left opposite their gaps."""
        turns = np.exp(1j * self.tooth / 3 * np.array([-1, 1] if self.tooth else []))
        return self.turned_in_place(turns) - (self.picture.centre, 0)

    def propose(
        self, scene: Pyramid, most_turn: float, scale: float, min_score: float
    ) -> tuple[np.ndarray, np.ndarray]:
        """Rough (N, 2) poses, the likeliest first, and the heights of their peaks."""
        if most_turn not in self._banks:
            self._banks[most_turn] = Bank(self.filter[0], self.filter[1], most_turn)
        cell_px, least = self.cell_px * scale, max(COARSE_SHARE * min(min_score, EASY_SCORE), LEAST_HEIGHT)
        heights, centres, turns = self._banks[most_turn].scan(scene, cell_px, self._floor, least)
        tries = LEAST_TRIES + TRIES_A_PLACE * math.prod(scene.size) / (self.side_px * scale) ** 2
        poses = np.column_stack([centres, turns * scale])
        kept = leaders(poses, heights, NEIGHBOURHOOD * self.side_px * scale, COARSE_LEAD, 8)[: round(tries)]
        return poses[kept], heights[kept]

    def search(self, scene: Pyramid, most_turn: float, scales: np.ndarray, min_score: float) -> Sightings:
        """Poses that score enough. One thing may have several."""
        proposals = [self.propose(scene, most_turn, scale, min_score) for scale in scales]
        poses, heights = (np.concatenate(each) for each in zip(*proposals, strict=True))
        _, found = self.catch(scene, poses.copy(), min_score)
        # A shadow can fool the catching probes, so a high peak that came to little goes straight to the judging ones.
        sure, high = found.poses[found.scores >= SURE_SCORE], heights >= HIGH_PEAK
        poses, heights = np.vstack([sure, poses[high]]), np.append(np.full(len(sure), np.inf), heights[high])
        rows = leaders(poses, heights, NEIGHBOURHOOD * self.side_px * scales.min(), COARSE_LEAD, 2)
        starts = poses[rows[rows >= len(sure)]].repeat(len(AROUND_CELLS), axis=0)
        starts[:, 0] += np.resize(AROUND_CELLS, len(starts)) * self.cell_px * starts[:, 1]
        late = Sightings.aligned(self.judging, scene, starts, 6, max(min_score, LATE_SCORE) * CATCHING_SHARE)
        return found.joined(late.at(late.scores >= max(min_score, LATE_SCORE)))

    def catch(
        self, scene: Pyramid, poses: np.ndarray, min_score: float, only_leaders: bool = True
    ) -> tuple[np.ndarray, Sightings]:
        """Which of some rough poses score enough once they are aligned, and how they are then seen."""
        least = CATCHING_SHARE * min(min_score, EASY_SCORE)
        scores = Sightings.aligned(self.catching, scene, poses, 4, least).scores
        rows = np.flatnonzero(scores >= least)
        if only_leaders and len(rows) > 1:
            radius_px = NEIGHBOURHOOD * self.side_px * float(np.abs(poses[rows, 1]).min())
            rows = rows[leaders(poses[rows], scores[rows], radius_px, CATCHING_LEAD, 4)]
        found = Sightings.aligned(self.judging, scene, poses[rows], 4, least)
        for nudge in self._nudges:
            retried = np.flatnonzero(found.scores < scores[rows] - CATCHING_LEAD)
            nudged = np.column_stack([poses[rows[retried]] @ (1, nudge[0]), poses[rows[retried], 1] * nudge[1]])
            found.improve(retried, Sightings.aligned(self.judging, scene, nudged, 4, least))
        enough = found.scores >= min_score
        return rows[enough], found.at(enough)

    def polished(self, scene: Pyramid, poses: np.ndarray) -> np.ndarray:
        """Fine grain that differs from part to part could lead a pose astray, so one that goes far stays as it was."""
        finer = poses.copy()
        for probes in self.polishing:
            align(probes, scene, finer, 6, 0.3)
        moved_px = np.abs((finer - poses) / poses[:, 1:]) @ (1, self.side_px / 2)
        return np.where(moved_px[:, None] < 1.5 * self.judging.pitch_px, finer, poses)


def distinct_turns(poses: np.ndarray) -> np.ndarray:
    """Without the poses that are turned as an earlier one is."""
    return poses[~np.tril(np.abs(poses[:, 1] - poses[:, 1:]) < 0.08, -1).any(axis=1)]
