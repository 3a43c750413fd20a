"""A kind of part: taught from examples, and found in images."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.frame import size_text
from stemline.line import teaching
from stemline.line.examples import checked_examples
from stemline.line.face import Face
from stemline.line.finder import Finder
from stemline.line.match import Match, SearchSettings
from stemline.line.sightings import Sightings

MOST_FACES = 6


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    """`size_px` is the taught box's width and height, and `picture` what it showed."""

    name: str
    size_px: tuple[int, int]
    picture: np.ndarray
    search: SearchSettings
    min_score: float
    faces: tuple[Face, ...]

    @staticmethod
    def teach(
        images: Sequence[np.ndarray],
        boxes: Sequence[Box],
        masks: Sequence[np.ndarray | None] | None = None,
        negatives: Sequence[np.ndarray] = (),
        name: str = "part",
        search: SearchSettings | None = None,
    ) -> "Part":
        """Each box holds the part, at any angle. A mask is non-zero on the part, and `negatives` hold none of it."""
        search, examples = search or SearchSettings(), checked_examples(images, boxes, masks, negatives, name)
        faces: dict[Face, list[Sightings]] = {}
        for example in (teaching.Example.cut(*each) for each in examples):
            for face, others in faces.items():
                if found := teaching.find_in_example(face, example, search):
                    others.append(found)
                    break
            else:
                faces[teaching.first_face(example)] = []
        taught = [teaching.with_rivals(teaching.with_trust(*each), negatives, search) for each in faces.items()]
        image, box, _ = examples[0]
        left, top, right, bottom = (round(side) for side in box.as_xyxy())
        picture, min_score = image[top:bottom, left:right].copy(), max(score for _, score in taught)
        return Part(name, (right - left, bottom - top), picture, search, min_score, tuple(face for face, _ in taught))

    def locate(
        self,
        image: np.ndarray,
        region: Box | None = None,
        min_score: float | None = None,
        search: SearchSettings | None = None,
    ) -> list[Match]:
        """Every whole instance with its centre in `region`, the best first."""
        return Finder([self], search).locate(image, region, min_score)

    @property
    def symmetry(self) -> int:
        """How many times a turn it looks the same, or 0 if it is round."""
        return self.faces[0].symmetry.folds

    @property
    def outline(self) -> np.ndarray:
        """The (N, 2) corners of a convex polygon round its edges, from its centre."""
        return self.faces[0].pattern.outline

    def check_fits(self, size: tuple[int, int], search: SearchSettings) -> None:
        sides = np.ptp(self.outline, axis=0) * search.min_scale
        if sides.max() > np.hypot(*size) or sides.min() > min(size) or sides.prod() > 1.5 * np.prod(size):
            raise InputError(
                f"The part {self.name!r} is {size_text(self.size_px)} and cannot fit in an image of {size_text(size)}. "
                "Teach it from a picture by the same camera, or lower min_scale."
            )

    def as_record(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain values and arrays, from which `from_record` gives the same part."""
        from stemline.line.record import write

        return write(self)

    @staticmethod
    def from_record(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Part":
        from stemline.line.record import read

        return Part(**read(header, arrays))

    def __repr__(self) -> str:
        return f"Part({self.name!r}, {size_text(self.size_px)})"
