"""A kind of part: taught from examples, and found in images."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from stemline.core.boxes import Box
from stemline.core.errors import InputError
from stemline.core.frame import size_of, size_text
from stemline.line import record
from stemline.line.examples import checked_examples
from stemline.line.family import Family
from stemline.line.finder import Finder
from stemline.line.match import Match, SearchSettings
from stemline.line.rigid.face import SIZE_TOLERANCE, Face
from stemline.line.rigid.lamp import is_like_belt
from stemline.line.rigid.teaching import teach_faces

FAMILY_INSIDE_SHARE = 5 / 6
LEAST_SOUGHT_PX = 8
MOST_PLACES = 200_000  # the search takes about 5 kB for each


@dataclass(frozen=True, eq=False, repr=False)
class Part:
    """A rigid part has `faces`, and one whose examples vary has a `family`. `picture` is what the taught box showed."""

    name: str
    picture: np.ndarray
    search: SearchSettings
    min_score: float
    faces: tuple[Face, ...] = ()
    family: Family | None = None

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
        if rigid := teach_faces(examples, negatives, search):
            return Part(name, examples[0].boxed, search, rigid[1], rigid[0])
        family = Family.learn([(each.whole, each.box) for each in examples], negatives, examples[0].mask, search)
        return Part(name, family.picture, search, family.min_score, family=family)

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
    def size_px(self) -> tuple[int, int]:
        return size_of(self.picture)

    @property
    def symmetry(self) -> int:
        """How many times a turn it looks the same, or 0 if it is round."""
        return self.faces[0].symmetry.folds if self.faces else 1

    @cached_property
    def depends_on_lamp(self) -> bool:
        """Whether it was taught at one angle and shows only by its shading, which changes as it turns under a lamp."""
        return len(self.faces) == 1 and self.symmetry > 0 and is_like_belt(self.faces[0])

    @cached_property
    def outline(self) -> np.ndarray:
        """The (N, 2) corners of a convex polygon round its edges, from its centre."""
        corners = np.array([(-0.5, -0.5), (0.5, -0.5), (0.5, 0.5), (-0.5, 0.5)])
        return self.faces[0].pattern.outline if self.faces else corners * self.size_px

    @cached_property
    def reach_px(self) -> float:
        """From its centre to the furthest corner of the box, or of any face."""
        corners = [np.linalg.norm(face.pattern.outline, axis=1).max() for face in self.faces]
        return float(max([math.hypot(*self.size_px) / 2 * (self.family.sizes[1] if self.family else 1), *corners]))

    @cached_property
    def _extents_px(self) -> np.ndarray:
        """(181, 2, 2): its width and height when turned by each whole number of degrees, one way and the other."""
        turned = np.exp(1j * np.radians(np.arange(181)[:, None] * (1, -1)))[..., None] * (self.outline @ (1, 1j))
        return np.stack([np.ptp(turned.real, axis=-1), np.ptp(turned.imag, axis=-1)], axis=-1)

    def check_fits(self, size: tuple[int, int], search: SearchSettings) -> None:
        least = search.min_scale * (FAMILY_INSIDE_SHARE if self.family else 1 / (1 + SIZE_TOLERANCE))
        extents = self._extents_px[: math.ceil(search.max_turn_deg) + 1]
        if not (extents * least <= size).all(axis=-1).any():
            raise InputError(
                f"The part {self.name!r} is {size_text(self.size_px)} and cannot fit in an image of {size_text(size)}. "
                "Teach it from a picture by the same camera, or lower min_scale."
            )
        area_px = math.prod(self.size_px) * search.min_scale**2
        if area_px < LEAST_SOUGHT_PX**2:
            raise InputError(
                f"At min_scale {search.min_scale:g} the part {self.name!r} would be under {LEAST_SOUGHT_PX} px across, "
                "which is too small to find. Raise min_scale."
            )
        if math.prod(size) > MOST_PLACES * area_px:
            raise InputError(
                f"An image of {size_text(size)} is over {MOST_PLACES:,} times the size of the part {self.name!r}. "
                "Cut it into pieces, or raise min_scale."
            )

    def as_record(self) -> tuple[dict[str, Any], dict[str, np.ndarray]]:
        """Plain values and arrays, from which `from_record` gives the same part."""
        return record.write(self)

    @staticmethod
    def from_record(header: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Part":
        return Part(**record.read(header, arrays))

    def __repr__(self) -> str:
        return f"Part({self.name!r}, {size_text(self.size_px)})"
