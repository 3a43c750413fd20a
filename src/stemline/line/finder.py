"""Looking for several kinds of part in one pass over an image."""

import math
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.frame import check_image, size_of, size_text
from stemline.line.face import Face
from stemline.line.match import Match, SearchSettings
from stemline.line.paint import OTHER_COLOUR, has_colour
from stemline.line.pyramid import Pyramid
from stemline.line.sightings import Sightings, separate

if TYPE_CHECKING:
    from stemline.line.part import Part

COLOUR_COST = 0.5  # in rank, so that of two kinds with one shape the nearer colour wins


class _Scene:
    """As much of an image as can hold a part whose centre is in `region`."""

    def __init__(self, image: np.ndarray, region: Box, reach_px: float) -> None:
        grid = 2 ** max(int(math.log2(reach_px)) - 3, 0)  # so that the pyramid's pixels fall as for the whole image
        left, top = (max(int(start - reach_px) // grid * grid, 0) for start in region[:2])
        right, bottom = (max(math.ceil(end + reach_px), 1) for end in region.as_xyxy()[2:])
        self.image, self.corner = image[top:bottom, left:right], complex(left, top)
        self._pyramids: dict[int, Pyramid] = {}

    def __getitem__(self, channel: int) -> Pyramid:
        if channel not in self._pyramids:
            self._pyramids[channel] = Pyramid(self.image, channel)
        return self._pyramids[channel]


class _Lot(NamedTuple):
    """The whole things that look like one face."""

    part: "Part"
    face: Face
    found: Sightings
    ranks: np.ndarray
    genuine: np.ndarray


class Finder:
    """`search` stands in for each part's own."""

    def __init__(self, parts: Sequence["Part"], search: SearchSettings | None = None) -> None:
        self.parts, self._search = list(parts), search
        names = [part.name for part in self.parts]
        if not names:
            raise InputError("There is no part to look for. Give at least one.")
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two parts are called {twice[0]!r}. Teach each kind under a name of its own.")
        self._reach_px = max(0.6 * math.hypot(*part.size_px) * self._settings(part).max_scale for part in self.parts)

    def locate(self, image: np.ndarray, region: Box | None = None, min_score: float | None = None) -> list[Match]:
        """One match for each thing, of the kind that fits it best. The best come first."""
        return self.look(image, region, min_score)[0]

    def look(
        self, image: np.ndarray, region: Box | None = None, min_score: float | None = None
    ) -> tuple[list[Match], list[Match]]:
        """The matches, and the impostors: things that are mirrored, of another size or colour, or taught as not it."""
        region = self._checked(image, region, min_score)
        scene, lots = _Scene(image, region, self._reach_px), []
        for part in self.parts:
            for face in part.faces:
                found = face.search(scene[face.channel], self._settings(part), min_score or part.min_score)
                lots.append(self._examine(part, face, found, scene, min_score or part.min_score))
        matches, impostors = _sort_out(lots, scene)
        left, top, right, bottom = np.subtract(region.as_xyxy(), 0.5).tolist()
        matches, impostors = (
            sorted((m for m in each if left <= m.x_px <= right and top <= m.y_px <= bottom), key=lambda m: -m.score)
            for each in (matches, impostors)
        )
        return matches, impostors

    def check(self, image: np.ndarray, expected: Sequence[Match]) -> list[Match | None]:
        """Each match again, refined from within a tenth of its size with no search. None where it is not found."""
        check_image(image)
        results: list[Match | None] = [None] * len(expected)
        if not expected:
            return results
        poses = np.array([(complex(*m[:2]), m.scale * np.exp(-1j * math.radians(m.angle_deg))) for m in expected])
        width, height = size_of(image)
        x, y = poses[:, 0].real.clip(0, width - 1), poses[:, 0].imag.clip(0, height - 1)
        scene = _Scene(image, Box.from_xyxy(x.min(), y.min(), x.max(), y.max()), 1.2 * self._reach_px)
        poses[:, 0] -= scene.corner
        for part in self.parts:
            rows = np.flatnonzero([match.part == part.name for match in expected])
            for face in part.faces if len(rows) else ():
                kept, found = face.pattern.catch(scene[face.channel], poses[rows], part.min_score, only_leaders=False)
                kept = kept[face.are_whole(found, size_of(scene.image))]
                lot = self._examine(part, face, found, scene, part.min_score)
                for row, match in zip(rows[kept[lot.genuine]], _matches(lot, lot.genuine, scene), strict=True):
                    before = results[row]
                    results[row] = before if before and before.score > match.score else match
        return results

    def _settings(self, part: "Part") -> SearchSettings:
        return self._search or part.search

    def _examine(self, part: "Part", face: Face, found: Sightings, scene: _Scene, min_score: float) -> _Lot:
        found = found.at(face.are_whole(found, size_of(scene.image)))
        if not len(found.poses):
            return _Lot(part, face, found, np.zeros(0), np.zeros(0, bool))
        genuine = face.are_genuine(found, scene[face.channel], self._settings(part))
        found = face.inspect(found, scene[face.channel])
        ranks, genuine = found.ranks, genuine & (found.scores >= min_score)
        if face.paint and has_colour(scene.image):
            distances = face.paint.distances(scene.image, found)
            ranks, genuine = ranks - COLOUR_COST * distances, genuine & (distances < OTHER_COLOUR)
        return _Lot(part, face, found, ranks, genuine)

    def _checked(self, image: np.ndarray, region: Box | None, min_score: float | None) -> Box:
        check_image(image)
        size = size_of(image)
        if min_score is not None and not 0 < min_score <= 1:
            raise InputError(f"min_score must be above 0 and at most 1, not {min_score}.")
        for part in self.parts:
            part.check_fits(size, self._settings(part))
        x, y, width, height = region = Box(0, 0, *size) if region is None else Box(*region)
        if not (
            np.isfinite(region).all() and width > 0 and height > 0 and -width < x < size[0] and -height < y < size[1]
        ):
            raise InputError(
                f"The region {x:g},{y:g},{width:g},{height:g} holds none of the {size_text(size)} image. "
                "Give its left, top, width and height in pixels."
            )
        return region


def _sort_out(lots: Sequence[_Lot], scene: _Scene) -> tuple[list[Match], list[Match]]:
    """A thing goes to the kind that it fits best, and is an impostor only if it is no kind."""
    matches, impostors = [], []
    kept = np.ones(sum(len(lot.ranks) for lot in lots), bool)
    if sum(len(lot.ranks) > 0 for lot in lots) > 1:
        ranks = np.concatenate([lot.ranks + 0.25 * lot.genuine for lot in lots])
        kept = separate([lot.found for lot in lots], ranks, size_of(scene.image))
    for lot in lots:
        own, kept = kept[: len(lot.ranks)], kept[len(lot.ranks) :]
        matches += _matches(lot, own & lot.genuine, scene)
        impostors += _matches(lot, own & ~lot.genuine, scene)
    return matches, impostors


def _matches(lot: _Lot, chosen: np.ndarray, scene: _Scene) -> list[Match]:
    if not chosen.any():
        return []
    found = lot.found.at(chosen)
    lot.face.pattern.polish(scene[lot.face.channel], found.poses)
    centres, turns = lot.face.symmetry.straighten(found.poses).T
    centres = centres + scene.corner
    columns = centres.real, centres.imag, 0 - np.angle(turns, deg=True), np.abs(turns), found.scores.clip(0, 1)
    return [Match._make((*row, lot.part.name)) for row in zip(*(column.tolist() for column in columns), strict=True)]
