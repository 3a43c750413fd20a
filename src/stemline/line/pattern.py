"""One face of a rigid part, and the way from a whole image down to its pose."""

import math
from dataclasses import dataclass, field
from functools import cached_property

import cv2
import numpy as np

from stemline.filters.solvers import dbcf, gaussian_response
from stemline.filters.variants import Variation, variant
from stemline.line.alignment import align
from stemline.line.clutter import clutter
from stemline.line.coarse import Bank, describe
from stemline.line.edges import SHADOW_TRUST, Edges
from stemline.line.harmonics import CELL_PX, pooled_gradients
from stemline.line.probes import Probes, place_probes
from stemline.line.pyramid import Pyramid, level_for, read
from stemline.line.sightings import Sightings, leaders

# Cells, or samples, across a square of the part's area.
CELLS, CATCHING_SAMPLES, JUDGING_SAMPLES = 10, 20, 44
FINER = 4  # the most that the pitch shrinks from one stage to the next
FLOOR_SHARE = 0.15
VARIANTS = 48
VARIATION = Variation(noise_sd=6, turn_deg=5, stretch=0.04)
RIDGE = 1.0
PEAK_CELLS2 = 0.8
# As shares of the score that a match needs: what it needs to pass the coarse search, and to be caught.
COARSE_SHARE, CATCHING_SHARE = 0.65, 0.8
# Within this share of its side, a pose is dropped for another that leads it by so much.
NEIGHBOURHOOD, COARSE_LEAD, CATCHING_LEAD = 0.35, 0.35, 0.2
LEAST_HEIGHT = 0.15
EASY_SCORE = 0.6  # the early stages ask no more of a part that needs a higher score: they see too little to tell
WIDEST_TOOTH = math.radians(35)
TWIN_SCORE, MOST_TWINS = 0.65, 24
TRIES_A_PLACE, LEAST_TRIES = 24, 200


@dataclass(frozen=True, eq=False)
class Picture:
    """One channel of the part and some of its surroundings. `trust` is 0 off the part, and up to 255 on it."""

    image: np.ndarray
    trust: np.ndarray
    centre: complex

    @cached_property
    def pyramid(self) -> Pyramid:
        return Pyramid(self.image)

    def probes(self, pitch_px: float, side: int, spacing: float, most: int) -> Probes:
        return place_probes(Edges.find(self.pyramid, self.trust, pitch_px), self.centre, side, spacing, most)

    def steps(self, probes: Probes) -> np.ndarray:
        """From 0 to 1, how far each is on a clear step between two surfaces. Mere relief changes as a part turns."""
        shrink, across = (
            2 ** level_for(probes.pitch_px),
            np.array([-3.5, -2.5, -1, 1, 2.5, 3.5])[:, None] * probes.normals,
        )
        greys = read(
            self.pyramid[level_for(probes.pitch_px)], (self.centre + probes.centres + across * probes.pitch_px) / shrink
        )
        lasting = (greys[4:].mean(axis=0) - greys[:2].mean(axis=0)) / np.maximum(greys[3] - greys[2], 1)
        clear = probes.weights / probes.weights.max(initial=1e-9)
        return np.interp(lasting, (0.3, 0.7), (0, 1)) * np.interp(clear, (0.3, 0.7), (0, 1))


@dataclass(frozen=True, eq=False)
class Pattern:
    """`side_px` is that of a square with the part's area, and sets how fine each stage is."""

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
    def _shrunk(self) -> tuple[np.ndarray, np.ndarray, complex]:
        step = self.cell_px / CELL_PX
        (image, origin), (trust, _) = self.picture.pyramid.shrunk(step), Pyramid(self.picture.trust).shrunk(step)
        return image, trust, (self.picture.centre - origin * (1 + 1j)) / step

    @cached_property
    def floor(self) -> float:
        image, trust, _ = self._shrunk
        strengths = pooled_gradients(image)[0] * (trust[::CELL_PX, ::CELL_PX] > 0)
        return max(FLOOR_SHARE * float(np.percentile(strengths, 95)), 0.5)

    @cached_property
    def filter(self) -> np.ndarray:
        """(2, 5, side, side): the DBCF, confined to the part, and the mean of the variants that it learnt from."""
        if self.learnt is not None:
            return self.learnt
        rng, (image, trust, centre) = np.random.default_rng(0), self._shrunk
        reach = math.ceil(np.abs(self.judging.centres).max() / self.cell_px + 1)
        cells = 2 * reach + 5
        side, middle = CELL_PX * (cells - 1) + 1, CELL_PX * (cells // 2)
        shift = np.array([[1, 0, middle - centre.real], [0, 1, middle - centre.imag]])
        part = cv2.warpAffine(image, shift, (side, side), flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REPLICATE)
        on_part = cv2.warpAffine(trust, shift, (side, side)) > 0
        heaps = [clutter((side, side), CELLS * CELL_PX, rng) for _ in range(VARIANTS // 2)]
        scenes = [np.where(on_part, part, heap) for heap in heaps] + [part] * (VARIANTS // 2)
        spots = middle + rng.uniform(-1, 1, (VARIANTS, 2))
        views = [
            variant(scene, tuple(spot), (side, side), VARIATION, rng) for scene, spot in zip(scenes, spots, strict=True)
        ]
        samples = np.array([describe(view, self.floor) for view in views + heaps]).transpose(0, 2, 3, 1)
        wanted = np.zeros(samples.shape[:3])
        wanted[:VARIANTS] = gaussian_response((cells, cells), PEAK_CELLS2)
        order = rng.permutation(len(samples))
        ridge = RIDGE * float(np.square(samples).sum()) / samples.shape[3]
        weights = dbcf(samples[order], wanted[order], ridge, steps=4)
        corners = (self.outline / self.cell_px + cells // 2) * 16
        near = cv2.fillConvexPoly(np.zeros((cells, cells), np.uint8), np.rint(corners).astype(np.int32), 1, shift=4)
        weights *= cv2.dilate(near, cv2.getStructuringElement(cv2.MORPH_CROSS, (3, 3)))[..., None]
        both = np.array([weights / np.abs(weights).max(), samples[:VARIANTS].mean(axis=0)], np.float32)
        return np.ascontiguousarray(both[:, 2:-2, 2:-2].transpose(0, 3, 1, 2))

    @cached_property
    def outline(self) -> np.ndarray:
        edges = Edges.find(self.picture.pyramid, self.picture.trust, self.judging.pitch_px)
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
        scores = Sightings.aligned(self.judging, self.picture.pyramid, poses, 30, TWIN_SCORE / 2).scores
        poses = distinct_turns(
            np.vstack([[self.picture.centre, 1], poses[np.argsort(-scores)[: np.sum(scores >= TWIN_SCORE)]]])
        )
        return poses[1 : MOST_TWINS + 1] - (self.picture.centre, 0)

    @cached_property
    def _nudges(self) -> np.ndarray:
        """Turns by a third of a tooth. Teeth too fine for the catching probes may be left opposite their gaps."""
        tooth = np.abs(np.angle(self.twins[:, 1])).min(initial=math.pi)
        turns = np.exp(1j * tooth / 3 * np.array([-1, 1] if tooth < WIDEST_TOOTH else []))
        return self.turned_in_place(turns) - (self.picture.centre, 0)

    def propose(self, scene: Pyramid, most_turn: float, scale: float, min_score: float) -> np.ndarray:
        """Rough (N, 2) poses, the likeliest first."""
        if most_turn not in self._banks:
            self._banks[most_turn] = Bank(self.filter[0], self.filter[1], most_turn)
        cell_px, least = self.cell_px * scale, max(COARSE_SHARE * min(min_score, EASY_SCORE), LEAST_HEIGHT)
        heights, centres, turns = self._banks[most_turn].scan(scene, cell_px, self.floor, least)
        tries = LEAST_TRIES + TRIES_A_PLACE * math.prod(scene.size) / (self.side_px * scale) ** 2
        poses = np.column_stack([centres, turns * scale])
        return poses[leaders(poses, heights, NEIGHBOURHOOD * self.side_px * scale, COARSE_LEAD, 8)[: round(tries)]]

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
