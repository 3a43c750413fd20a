"""From examples to the faces of a rigid part, and the score that tells it from other things."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.frame import size_of
from stemline.filters.variants import with_noise
from stemline.line.alignment import AGREEMENT, align
from stemline.line.clutter import clutter
from stemline.line.face import SIZE_TOLERANCE, Face, Symmetry
from stemline.line.match import SearchSettings
from stemline.line.paint import STANDS_OUT_GREYS, Paint, offsets_from_surroundings
from stemline.line.pattern import Pattern, Picture, distinct_turns
from stemline.line.probes import Probes
from stemline.line.pyramid import GREY, Pyramid
from stemline.line.rivals import Rival
from stemline.line.sightings import Sightings

SURROUNDINGS_SHARE = 0.15
FEWEST_PROBES = 8
LEAST_SCORE, MOST_SCORE, SCORE_MARGIN = 0.55, 0.9, 0.06
SAME_FACE_SCORE = 0.75
SYMMETRIC_SCORE = 0.97
MOST_FOLDS = 24
HANDED = 0.04  # the least that a part must differ from its mirror image for the two to be told apart
MOST_MIRRORS, MOST_RIVALS = 4, 12
CLEAR_GREYS = 80
CLUTTER_SIDES = 12
ANY_TURN = SearchSettings()
PLAIN = "Draw the box round the whole part with a little of the belt, or light it so that its edges show."


class Example(NamedTuple):
    """The part with a little of its surroundings. `on_part` marks the box, less what a mask took from it."""

    image: np.ndarray
    on_part: np.ndarray
    centre: complex

    @staticmethod
    def cut(image: np.ndarray, box: Box, mask: np.ndarray | None) -> "Example":
        left, top, right, bottom = (round(side) for side in box.as_xyxy())
        margin = math.ceil(SURROUNDINGS_SHARE * math.sqrt(box.width * box.height)) + 4
        x, y = max(left - margin, 0), max(top - margin, 0)
        crop = image[y : bottom + margin, x : right + margin].copy()
        on_part = np.zeros(crop.shape[:2], bool)
        on_part[top - y : bottom - y, left - x : right - x] = True if mask is None else mask
        return Example(crop, on_part, complex(box.x + (box.width - 1) / 2 - x, box.y + (box.height - 1) / 2 - y))


def first_face(example: Example) -> Face:
    """With no knowledge yet of rivals or symmetry."""
    image, on_part, centre = example
    side_px, channel = math.sqrt(on_part.sum()), _clearest_channel(example)
    # An outline lies on the edge of a tight box or mask, and its patches on both sides of it.
    reach = 2 * round(side_px / 40) + 3
    trust = 255 * cv2.dilate(on_part.astype(np.uint8), np.ones((reach, reach), np.uint8))
    pattern = Pattern(Picture(Pyramid(image, channel)[0], trust, centre), side_px)
    _refuse_if_plain(pattern)
    return Face(pattern, channel, Paint.of(image, on_part, centre))


def find_in_example(face: Face, example: Example, search: SearchSettings) -> Sightings | None:
    """The face's best fit in the middle of another example, if it shows there."""
    border = round(face.pattern.side_px / 3)
    scene = Pyramid(np.pad(Pyramid(example.image, face.channel)[0], border, "edge"))
    found = face.search(scene, search.model_copy(update={"max_turn_deg": 180.0}), SAME_FACE_SCORE)
    found.poses[:, 0] -= border * (1 + 1j)
    found = found.at(np.abs(found.poses[:, 0] - example.centre) < 0.3 * face.pattern.side_px)
    return found.at(np.argsort(-found.ranks)[:1]) if len(found.poses) else None


def with_trust(face: Face, others: Sequence[Sightings]) -> Face:
    """Edges that other examples lack, such as a shadow or a scratch, count for less."""
    if not others:
        return face
    picture, probes = face.pattern.picture, face.pattern.judging
    agreement = np.mean([found.verdicts[0, AGREEMENT] for found in others], axis=0)
    reliability = ((0.3 + len(others) * agreement) / (0.3 + len(others))) ** 2
    places, nowhere = probes.centres + picture.centre, np.ones(picture.image.shape, np.uint8)
    rows, columns = np.rint(places.imag).astype(int), np.rint(places.real).astype(int)
    nowhere[rows, columns] = 0
    nearest = cv2.distanceTransformWithLabels(nowhere, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
    by_label = np.ones(nearest.max() + 1)
    by_label[nearest[rows, columns]] = reliability
    trust = np.ceil(picture.trust * by_label[nearest]).astype(np.uint8)
    return replace(face, pattern=Pattern(replace(picture, trust=trust), face.pattern.side_px))


def with_rivals(face: Face, negatives: Sequence[np.ndarray], search: SearchSettings) -> tuple[Face, float]:
    """The face with its symmetry and rivals, and the score that it needs."""
    face = replace(face, symmetry=_symmetry(face.pattern))
    chance = _scores_in_clutter(face)
    if np.sum(chance > MOST_SCORE) >= 3:
        raise InputError(f"The part is too plain to find: chance shapes score up to {chance.max():.2f} as it. {PLAIN}")
    likest = max(chance.max(initial=0), _straight_share(face.pattern.judging))
    min_score = float(np.clip(likest + SCORE_MARGIN, LEAST_SCORE, MOST_SCORE))
    near = _near_misses(face, negatives, search, min_score - SCORE_MARGIN)
    for score, _ in near[MOST_RIVALS : MOST_RIVALS + 1]:
        min_score = min(max(min_score, score + SCORE_MARGIN), MOST_SCORE)
    rivals = [*_mirror_images(face.pattern, min_score), *(picture for _, picture in near[:MOST_RIVALS])]
    return replace(face, rivals=tuple(rivals)), round(min_score, 2)


def _clearest_channel(example: Example) -> int:
    """Grey, unless the part stands out far better in one colour. What is left of it in grey may be only its shading."""
    if example.image.ndim == 2:
        return GREY
    offsets = offsets_from_surroundings(example.image, example.on_part)[example.on_part]
    coloured = offsets[np.ptp(offsets, axis=1) > STANDS_OUT_GREYS]
    if len(coloured) < 0.15 * len(offsets):
        return GREY
    body = np.median(coloured, axis=0)
    in_grey = abs(body @ (0.114, 0.587, 0.299))
    return int(np.abs(body).argmax()) if in_grey < CLEAR_GREYS and np.abs(body).max() > 1.5 * in_grey + 5 else GREY


def _refuse_if_plain(pattern: Pattern) -> None:
    probes = pattern.judging
    if len(probes.centres) < FEWEST_PROBES or len(pattern.catching.centres) < 3:
        raise InputError(f"The part is too plain to find: the box holds next to no edges. {PLAIN}")
    if abs(probes.weights @ probes.normals**2) > 0.97:
        raise InputError(
            f"The part is too plain to find: its edges all run one way, so it could lie anywhere along them. {PLAIN}"
        )
    # Edges that are only noise do not survive being seen again.
    picture = pattern.picture
    again = Pyramid(with_noise(picture.image, 4, np.random.default_rng(0)))
    if align(probes, again, np.array([[picture.centre, 1]]), 0)[0, AGREEMENT] @ probes.weights < 0.8:
        raise InputError(f"The part is too plain to find: its edges are as faint as a camera's noise. {PLAIN}")


def _on_own_picture(pattern: Pattern, image: np.ndarray, min_score: float) -> Sightings:
    """Every pose in which the pattern fits an image of its picture's size, the best first."""
    border = round(pattern.side_px / 2)
    scene = Pyramid(np.pad(image, border, "edge"))
    _, found = pattern.catch(scene, pattern.propose(scene, math.pi, 1, min_score), min_score, only_leaders=False)
    found.poses[:, 0] -= border * (1 + 1j)
    return found.at(np.argsort(-found.ranks, kind="stable"))


def _symmetry(pattern: Pattern) -> Symmetry:
    probes, picture = pattern.judging, pattern.picture
    middle = complex(probes.weights @ probes.centres)

    def pivot_of(folds: float) -> complex | None:
        turn = np.exp(1j * math.tau / folds)
        poses = np.array([[picture.centre + middle * (1 - turn), turn]])
        align(pattern.catching, picture.pyramid, poses, 6)
        agreement = align(probes, picture.pyramid, poses, 6)[0, AGREEMENT]
        # One keyway is enough to make the angle matter.
        is_same = agreement @ probes.weights >= SYMMETRIC_SCORE and (agreement < 0.3) @ probes.weights < 0.004
        centre, found_turn = poses[0]
        return (centre - picture.centre) / (1 - found_turn) if is_same and abs(found_turn - turn) < 0.03 else None

    pivots = {folds: pivot for folds in range(2, MOST_FOLDS + 1) if (pivot := pivot_of(folds)) is not None}
    if {2, 3, 5, 7} <= pivots.keys():
        return Symmetry(0, complex(pivots[2]))
    whole = [folds for folds in pivots if all(part in pivots for part in range(2, folds) if folds % part == 0)]
    return Symmetry(max(whole), complex(pivots[min(f for f in whole if max(whole) % f == 0)])) if whole else Symmetry()


def _straight_share(probes: Probes) -> float:
    """The score of three straight lines, as of a rail, a seam and a corner, with what chance adds for the rest."""
    apart = ((probes.centres - probes.centres[:, None]) * probes.normals[:, None].conj()).real
    in_line = (np.abs(apart) < 1.5 * probes.pitch_px) & (
        np.abs((probes.normals * probes.normals[:, None].conj()).real) > 0.9
    )
    left = probes.weights
    for _ in range(3):
        left = left * ~in_line[(in_line @ left).argmax()]
    return float(1 - left.sum())


def _scores_in_clutter(face: Face) -> np.ndarray:
    pattern = face.pattern
    scale = 2.0 ** -max(math.floor(math.log2(pattern.judging.pitch_px)), 0)
    side_px = pattern.side_px * scale
    scene = Pyramid(
        cv2.GaussianBlur(clutter((round(CLUTTER_SIDES * side_px),) * 2, side_px, np.random.default_rng(1)), (3, 3), 0)
    )
    found = face.search(
        scene, ANY_TURN.model_copy(update={"min_scale": scale, "max_scale": scale}), LEAST_SCORE - SCORE_MARGIN
    )
    return face.inspect(found, scene).scores[np.abs(np.abs(found.poses[:, 1]) / scale - 1) < SIZE_TOLERANCE]


def _laid_over(pattern: Pattern, image: np.ndarray, pose: np.ndarray) -> Picture:
    """What an image shows at a pose, in the frame of the pattern's own picture."""
    (centre, turn), own = pose, pattern.picture
    corner = centre - turn * own.centre
    matrix = np.array([[turn.real, -turn.imag, corner.real], [turn.imag, turn.real, corner.imag]])
    flags = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP
    return replace(
        own, image=cv2.warpAffine(image, matrix, size_of(own.image), flags=flags, borderMode=cv2.BORDER_REPLICATE)
    )


def _mirror_images(pattern: Pattern, min_score: float) -> list[Picture]:
    """The ways in which the part, turned over, would pass for itself. There are none if it looks the same."""
    mirrored = np.ascontiguousarray(pattern.picture.image[:, ::-1])
    found = _on_own_picture(pattern, mirrored, min_score - 0.15)
    pictures = [_laid_over(pattern, mirrored, pose) for pose in distinct_turns(found.poses)[:MOST_MIRRORS]]
    differences = [Rival.of(pattern, picture).difference for picture in pictures]
    return pictures if min(differences, default=0) >= HANDED else []


def _near_misses(
    face: Face, negatives: Sequence[np.ndarray], search: SearchSettings, least: float
) -> list[tuple[float, Picture]]:
    """What in the negatives scores `least` or more, the likest first."""
    near = []
    for number, negative in enumerate(negatives, 1):
        scene = Pyramid(np.pad(Pyramid(negative, face.channel)[0], round(face.pattern.side_px / 3), "edge"))
        found = face.search(scene, search, least)
        found = found.at(face.are_genuine(found, scene, search))
        near += [(float(score), number, scene[0], pose) for score, pose in zip(found.scores, found.poses, strict=True)]
    near.sort(key=lambda miss: -miss[0])
    return [(score, _laid_over(face.pattern, image, pose)) for score, _, image, pose in near[: MOST_RIVALS + 1]]
