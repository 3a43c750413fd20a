"""Things that would pass for a face, and the few edges that give them away."""

from typing import NamedTuple

import numpy as np

from stemline.line.alignment import PRESENCE, align
from stemline.line.pattern import Pattern, Picture
from stemline.line.probes import Probes
from stemline.line.pyramid import Pyramid
from stemline.line.sightings import Sightings

LEAD = 0.015  # in rank
ABSENT = 0.25
CLEAR_SHARE = 0.6  # of the strongest weight: shading makes and unmakes fainter edges as a part turns under the lamp
CONVINCING = 0.75


class Rival(NamedTuple):
    """The telltales are weights on the clear edges that only the face has, and on those that only the rival has."""

    probes: Probes
    own_telltales: np.ndarray
    telltales: np.ndarray

    @staticmethod
    def of(pattern: Pattern, picture: Picture) -> "Rival":
        """`picture` shows the rival laid over the pattern's own."""
        probes = pattern.judges_of(picture)
        return Rival(probes, _absent_from(picture, pattern.judging), _absent_from(pattern.picture, probes))

    @property
    def difference(self) -> float:
        return float(self.own_telltales.sum() + self.telltales.sum())

    def explains(self, found: Sightings, scene: Pyramid) -> np.ndarray:
        """Which sightings are the rival's."""
        own = Sightings.aligned(self.probes, scene, found.poses.copy(), 1)
        evidence = own.verdicts[:, PRESENCE] @ self.telltales + (1 - found.verdicts[:, PRESENCE]) @ self.own_telltales
        return (own.ranks > found.ranks + LEAD) & (evidence >= CONVINCING * self.difference)


def _absent_from(picture: Picture, probes: Probes) -> np.ndarray:
    # An edge that is merely shifted, as by a shadow that falls the other way, is not absent.
    shifts = probes.pitch_px * np.array([0, 1, -1, 1j, -1j])
    poses = np.column_stack([picture.centre + shifts, np.ones_like(shifts)])
    is_absent = align(probes, picture.pyramid, poses, 0)[:, PRESENCE].max(axis=0) < ABSENT
    return probes.weights * is_absent * (probes.weights >= CLEAR_SHARE * probes.weights.max(initial=0))
