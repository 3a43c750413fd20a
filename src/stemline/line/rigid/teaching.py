"""From examples to the faces of a rigid part."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.line.examples import Example
from stemline.line.match import SearchSettings
from stemline.line.rigid import chance
from stemline.line.rigid.alignment import AGREEMENT
from stemline.line.rigid.face import Face
from stemline.line.rigid.paint import Paint, clearest_mix
from stemline.line.rigid.pattern import Pattern
from stemline.line.rigid.picture import Picture
from stemline.line.rigid.rivals import laid_over, mirror_images
from stemline.line.rigid.scene import Scene
from stemline.line.rigid.symmetry import Symmetry

MOST_FACES = 6
MOST_EXAMPLES = 200  # of more, so many are used, evenly spread
FAMILY_EXAMPLES, EXAMPLES_A_FACE = 8, 3  # from so many examples, a rigid part shows each face so often
SAME_FACE_SCORE = 0.75
MOST_RIVALS = 12
MOST_SLENDER = 5  # a longer part is looked at as coarsely as one that is this many times the side of its square


@dataclass
class Lesson:
    """A face, the score that it needs, and how well each of its probes agreed in each further example."""

    face: Face
    min_score: float
    agreements: list[np.ndarray] = field(default_factory=list)

    @staticmethod
    def of(face: Face) -> "Lesson":
        face = replace(face, symmetry=Symmetry.of(face.pattern), rivals=())
        min_score = chance.needed_score(face)
        # Where a gear's holes fall between its teeth is too fine a thing to tell its two sides by.
        is_gear = face.pattern.tooth and face.symmetry.folds == 1
        return Lesson(face if is_gear else replace(face, rivals=mirror_images(face.pattern, min_score)), min_score)

    def takes(self, example: Example, search: SearchSettings) -> bool:
        """Whether the example shows this face well enough to be found by it."""
        side_px = self.face.pattern.side_px
        scene = Scene.padded(example.image, side_px / 3)
        lot = self.face.find(scene, search, max(SAME_FACE_SCORE, self.min_score + chance.MARGIN))
        apart_px = np.abs(lot.found.poses[:, 0] + scene.corner - example.centre)
        rows = np.flatnonzero(lot.genuine & (apart_px < 0.3 * side_px))
        self.agreements += list(lot.found.verdicts[rows[:1], AGREEMENT])
        return len(rows) > 0

    def reviewed(self) -> "Lesson":
        """Edges that other examples lack, such as a shadow or a scratch, count for less."""
        if not self.agreements:
            return self
        pattern, count = self.face.pattern, len(self.agreements)
        reliability = ((0.3 + np.sum(self.agreements, axis=0)) / (0.3 + count)) ** 2
        places, elsewhere = pattern.judging.centres + pattern.picture.centre, np.ones_like(pattern.picture.trust)
        probed = np.rint(places.imag).astype(int), np.rint(places.real).astype(int)
        elsewhere[probed] = 0
        nearest = cv2.distanceTransformWithLabels(elsewhere, cv2.DIST_L2, 3, labelType=cv2.DIST_LABEL_PIXEL)[1]
        by_label = np.ones(nearest.max() + 1)
        by_label[nearest[probed]] = reliability
        trust = np.ceil(pattern.picture.trust * by_label[nearest]).astype(np.uint8)
        return Lesson.of(replace(self.face, pattern=Pattern(replace(pattern.picture, trust=trust), pattern.side_px)))

    def warned(self, negatives: Sequence[np.ndarray], search: SearchSettings) -> "Lesson":
        """What comes near to passing in the negatives becomes a rival. Once there are enough, the score rises."""
        face, min_score = self.face, self.min_score
        for number, negative in enumerate(negatives, 1):
            scene = Scene.padded(negative, face.pattern.side_px / 3)
            while (lot := face.find(scene, search, min_score - chance.MARGIN / 2)).genuine.any():
                found = lot.found.at(lot.genuine)
                likest = found.at(np.argsort(-found.scores)[:1])
                rival = laid_over(face.pattern, scene[face.mix][0], likest.poses[0])
                wiser = replace(face, rivals=(*face.rivals, rival))
                if len(wiser.rivals) <= MOST_RIVALS and not wiser.examine(likest, scene, search, 0).genuine.any():
                    face = wiser
                elif likest.scores[0] + chance.MARGIN <= chance.MOST_SCORE:
                    min_score = max(chance.above(likest.scores[0]), min_score + 0.01)
                else:
                    x, y = np.round([(centre := likest.poses[0, 0] + scene.corner).real, centre.imag]).tolist()
                    raise InputError(
                        f"Negative example {number} shows something at {x:g},{y:g} that cannot be told from the part. "
                        "If it is the part, leave that picture out. If not, light them so that they differ."
                    )
        return Lesson(face, min_score)


def teach_faces(
    examples: Sequence[Example], negatives: Sequence[np.ndarray], search: SearchSettings
) -> tuple[tuple[Face, ...], float] | None:
    """The faces and the score that they need, or None if the examples differ too much to show one rigid part."""
    lessons: list[Lesson] = []
    most_faces = MOST_FACES if len(examples) < FAMILY_EXAMPLES else min(len(examples) // EXAMPLES_A_FACE, MOST_FACES)
    for index in np.unique(np.linspace(0, len(examples) - 1, MOST_EXAMPLES).round().astype(int)).tolist():
        if any(lesson.takes(examples[index], search) for lesson in lessons):
            continue
        if len(lessons) == most_faces:
            return None
        try:
            lessons.append(Lesson.of(_bare_face(examples[index])))
        except InputError as error:
            if len(examples) >= FAMILY_EXAMPLES and lessons:
                continue  # a stray box among many
            raise InputError(f"Example {index + 1}: {error}" if len(examples) > 1 else error) from None
    lessons = [lesson.reviewed().warned(negatives, search) for lesson in lessons]
    return tuple(lesson.face for lesson in lessons), max(lesson.min_score for lesson in lessons)


def _bare_face(example: Example) -> Face:
    image, on_part, centre = example.image, example.on_part, example.centre
    mix, side_px = clearest_mix(image, on_part), _side_px(np.argwhere(on_part))
    # An outline lies on the edge of a tight box or mask, and its patches on both sides of it.
    reach = 2 * round(side_px / 40) + 3
    trust = 255 * cv2.dilate(on_part.astype(np.uint8), np.ones((reach, reach), np.uint8))
    pattern = Pattern(Picture(Scene(image)[mix][0], trust, centre), side_px)
    chance.refuse_if_plain(pattern)
    # In a loose box the part is smaller than it seemed.
    if (own_side_px := 1.25 * _side_px(pattern.outline)) < side_px:
        pattern = Pattern(pattern.picture, own_side_px)
        chance.refuse_if_plain(pattern)
    return Face(pattern, mix, Paint.of(image, on_part, centre), Symmetry())


def _side_px(points: np.ndarray) -> float:
    """Of a square with the area of the points' convex hull."""
    hull = cv2.convexHull(points.astype(np.float32))
    return max(math.sqrt(cv2.contourArea(hull)), 2 * cv2.minEnclosingCircle(hull)[1] / MOST_SLENDER, 8)
