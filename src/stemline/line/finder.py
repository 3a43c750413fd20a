"""Looking for several kinds of part in one pass over an image."""

import math
from collections.abc import Iterator, Sequence
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.frame import check_image, size_of, size_text
from stemline.line.match import Match, SearchSettings
from stemline.line.rigid.chance import MOST_SCORE
from stemline.line.rigid.face import Face, Lot
from stemline.line.rigid.scene import Scene
from stemline.line.rigid.sightings import separate
from stemline.tracking.points import pairs_within

if TYPE_CHECKING:
    from stemline.line.part import Part

SCALE_COST = 0.05  # in the score needed, for each doubling of the range of scales
GENUINE_LEAD = 0.08  # in rank: an impostor of one kind that fits much better than a part of another is the impostor


class _Kind(NamedTuple):
    name: str
    face: Face
    lot: Lot


class Finder:
    """`search` stands in for each part's own."""

    def __init__(self, parts: Sequence["Part"], search: SearchSettings | None = None) -> None:
        self.parts, self._search = list(parts), search
        names = [part.name for part in self.parts]
        if not names:
            raise InputError("There is no part to look for. Give at least one.")
        if twice := [name for name in names if names.count(name) > 1]:
            raise InputError(f"Two parts are called {twice[0]!r}. Teach each kind under a name of its own.")
        self._breadths_px = {part.name: min(part.size_px) for part in self.parts}
        self._reach_px = max(1.2 * part.reach_px * self._settings(part).max_scale for part in self.parts)

    def locate(self, image: np.ndarray, region: Box | None = None, min_score: float | None = None) -> list[Match]:
        """One match for each thing, of the kind that fits it best. The best come first."""
        return self.look(image, region, min_score)[0]

    def look(
        self, image: np.ndarray, region: Box | None = None, min_score: float | None = None
    ) -> tuple[list[Match], list[Match]]:
        """The matches, and the impostors: things that are mirrored, of another size or colour, or taught as not it."""
        region = self._checked(image, region, min_score)
        scene, kinds, loose = Scene.round(image, region, self._reach_px), [], []
        for part in self.parts:
            search = self._settings(part)
            least = min_score or _needed_score(part, search)
            kinds += [_Kind(part.name, face, face.find(scene, search, least)) for face in part.faces]
            loose += _members(part, scene, search, least)
        matches, impostors = _sort_out(kinds, scene)
        matches += self._unclaimed(loose, matches)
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
        for part in self.parts:
            rows = [row for row, match in enumerate(expected) if match.part == part.name]
            for index, match in self._find_again(part, image, [expected[row] for row in rows]) if rows else ():
                before = results[rows[index]]
                results[rows[index]] = before if before and before.score > match.score else match
        return results

    def _find_again(self, part: "Part", image: np.ndarray, expected: list[Match]) -> Iterator[tuple[int, Match]]:
        search, (width, height) = self._settings(part), size_of(image)
        poses = np.array([match.pose for match in expected])
        x, y = poses[:, 0].real.clip(0, width - 1), poses[:, 0].imag.clip(0, height - 1)
        for index in range(len(expected)) if part.family else ():
            scene = Scene.round(image, Box(x[index], y[index], 0, 0), 1.2 * self._reach_px)
            members = _members(part, scene, search, part.min_score)
            yield from ((index, m) for m in members if math.dist(m[:2], expected[index][:2]) < self._room_px(m))
        scene = Scene.round(image, Box.from_xyxy(x.min(), y.min(), x.max(), y.max()), 1.2 * self._reach_px)
        for face in part.faces:
            rows, found = face.pattern.catch(
                scene[face.mix], poses - (scene.corner, 0), part.min_score, only_leaders=False
            )
            whole = face.are_whole(found, scene.size)
            lot = face.examine(found.at(whole), scene, search, part.min_score)
            yield from zip(
                rows[whole][lot.genuine].tolist(),
                _matches(_Kind(part.name, face, lot), lot.genuine, scene),
                strict=True,
            )

    def _settings(self, part: "Part") -> SearchSettings:
        return self._search or part.search

    def _unclaimed(self, members: list[Match], claimed: list[Match]) -> list[Match]:
        """The members of families that no rigid part, and no better member of another family, lies on."""
        if len(self.parts) == 1 or not members:
            return members
        ranked = claimed + sorted(members, key=lambda match: -match.score)
        points, room = np.array([complex(*match[:2]) for match in ranked]), np.array([*map(self._room_px, ranked)])
        kept = [True] * len(ranked)
        for row, other in np.transpose(pairs_within(points, room, points)).tolist():
            if row >= len(claimed) and other < row and kept[other] and ranked[other].part != ranked[row].part:
                kept[row] = False
        return list(compress(ranked, kept))[len(claimed) :]

    def _room_px(self, match: Match) -> float:
        """Another match within this is of the same thing."""
        return 0.5 * self._breadths_px[match.part] * match.scale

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


def _needed_score(part: "Part", search: SearchSettings) -> float:
    """More sizes meet more look-alikes. A family was taught with that in mind."""
    raised = part.min_score + SCALE_COST * math.log2(search.max_scale / search.min_scale)
    return part.min_score if part.family else max(part.min_score, min(raised, MOST_SCORE))


def _members(part: "Part", scene: Scene, search: SearchSettings, min_score: float) -> list[Match]:
    rows = part.family.find(scene.image, search, min_score).tolist() if part.family else []
    return [
        Match(x + scene.corner.real, y + scene.corner.imag, angle, scale, score, part.name)
        for x, y, angle, scale, score in rows
    ]


def _sort_out(kinds: Sequence[_Kind], scene: Scene) -> tuple[list[Match], list[Match]]:
    """A thing goes to the kind that it fits best, and is an impostor only if it is no kind."""
    matches, impostors, lots = [], [], [kind.lot for kind in kinds]
    kept = np.ones(sum(len(lot.ranks) for lot in lots), bool)
    if sum(len(lot.ranks) > 0 for lot in lots) > 1:
        ranks = np.concatenate([lot.ranks + GENUINE_LEAD * lot.genuine for lot in lots])
        kept = separate([lot.found for lot in lots], ranks, scene.size)
    for kind in kinds:
        own, kept = np.split(kept, [len(kind.lot.ranks)])
        matches += _matches(kind, own & kind.lot.genuine, scene)
        impostors += _matches(kind, own & ~kind.lot.genuine, scene)
    return matches, impostors


def _matches(kind: _Kind, chosen: np.ndarray, scene: Scene) -> list[Match]:
    if not chosen.any():
        return []
    found, face = kind.lot.found.at(chosen), kind.face
    centres, turns = face.symmetry.straighten(face.pattern.polished(scene[face.mix], found.poses)).T
    centres = centres + scene.corner
    columns = centres.real, centres.imag, 0 - np.angle(turns, deg=True), np.abs(turns), found.scores.clip(0, 1)
    return [Match._make((*row, kind.name)) for row in zip(*(column.tolist() for column in columns), strict=True)]
