"""Things that would pass for a face, and the few edges that give them away."""

import math
from dataclasses import replace
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.frame import size_of
from stemline.line.rigid.alignment import PRESENCE, align
from stemline.line.rigid.pattern import Pattern, distinct_turns
from stemline.line.rigid.picture import Picture
from stemline.line.rigid.probes import Probes
from stemline.line.rigid.pyramid import Pyramid
from stemline.line.rigid.scene import Scene
from stemline.line.rigid.sightings import Sightings

LEAD = 0.015  # in rank
ABSENT = 0.25
CLEAR_SHARE = 0.6  # of the strongest weight: shading makes and unmakes fainter edges as a part turns under the lamp
CONVINCING = 0.75
RELIEF_SHARE = 0.3
HANDED = 0.05  # the least that a part must differ from its mirror image for the two to be told apart
MOST_MIRRORS = 4


class Rival(NamedTuple):
    """The telltales are weights on the clear edges that only the face has, and on those that only the rival has."""

    probes: Probes
    own_telltales: np.ndarray
    telltales: np.ndarray

    @staticmethod
    def of(pattern: Pattern, picture: Picture) -> "Rival":
        """`picture` shows the rival laid over the pattern's own."""
        probes = pattern.judges_of(picture)
        own, other = _absent_from(picture, pattern.judging), _absent_from(pattern.picture, probes)
        return Rival(
            probes,
            own * (RELIEF_SHARE + pattern.picture.steps(pattern.judging)),
            other * (RELIEF_SHARE + picture.steps(probes)),
        )

    @property
    def difference(self) -> float:
        return float(self.own_telltales.sum() + self.telltales.sum())

    def explains(self, found: Sightings, scene: Pyramid) -> np.ndarray:
        """Which sightings are the rival's."""
        own = Sightings.aligned(self.probes, scene, found.poses.copy(), 1)
        evidence = own.verdicts[:, PRESENCE] @ self.telltales + (1 - found.verdicts[:, PRESENCE]) @ self.own_telltales
        # A rival that has all of the face and more fits no better than it, and is known by its telltales alone.
        lead = -LEAD if self.telltales.sum() > LEAD > self.own_telltales.sum() else LEAD
        return (own.ranks > found.ranks + lead) & (evidence >= CONVINCING * self.difference)


def mirror_images(pattern: Pattern, min_score: float) -> tuple[Picture, ...]:
    """The ways in which the part, turned over, would pass for itself. There are none if it looks the same."""
    scene, least = Scene.padded(pattern.picture.image[:, ::-1], pattern.side_px / 2)[None], min_score - 0.15
    _, found = pattern.catch(scene, pattern.propose(scene, math.pi, 1, least)[0], least, only_leaders=False)
    poses = distinct_turns(found.poses[np.argsort(-found.ranks, kind="stable")])[:MOST_MIRRORS]
    pictures = tuple(laid_over(pattern, scene[0], pose) for pose in poses)
    return pictures if all(Rival.of(pattern, picture).difference >= HANDED for picture in pictures) else ()


def laid_over(pattern: Pattern, image: np.ndarray, pose: np.ndarray) -> Picture:
    """What an image shows at a pose, in the frame of the pattern's own picture."""
    (centre, turn), own = pose, pattern.picture
    corner = centre - turn * own.centre
    matrix = np.array([[turn.real, -turn.imag, corner.real], [turn.imag, turn.real, corner.imag]])
    flags, size = cv2.INTER_CUBIC | cv2.WARP_INVERSE_MAP, size_of(own.image)
    return replace(own, image=cv2.warpAffine(image, matrix, size, flags=flags, borderMode=cv2.BORDER_REPLICATE))


def _absent_from(picture: Picture, probes: Probes) -> np.ndarray:
    # An edge that is merely shifted, as by a shadow that falls the other way, is not absent.
    shifts = probes.pitch_px / 2 * np.array([0, 1, -1, 1j, -1j])
    poses = np.column_stack([picture.centre + shifts, np.ones_like(shifts)])
    is_absent = align(probes, picture.pyramid, poses, 0)[:, PRESENCE].max(axis=0) < ABSENT
    return probes.weights * is_absent * (probes.weights >= CLEAR_SHARE * probes.weights.max(initial=0))
