"""What a part looked like when it was taught."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from stemline.line.rigid.edges import Edges
from stemline.line.rigid.probes import Probes, place_probes
from stemline.line.rigid.pyramid import Pyramid, level_for, read


@dataclass(frozen=True, eq=False)
class Picture:
    """One channel of the part and some of its surroundings. `trust` is 0 off the part, and up to 255 on it."""

    image: np.ndarray
    trust: np.ndarray
    centre: complex

    @cached_property
    def pyramid(self) -> Pyramid:
        return Pyramid(self.image)

    def shrunk(self, step_px: float) -> "Picture":
        (image, origin), (trust, _) = self.pyramid.shrunk(step_px), Pyramid(self.trust).shrunk(step_px)
        return Picture(image, trust, (self.centre - origin * (1 + 1j)) / step_px)

    def edges(self, pitch_px: float) -> Edges:
        return Edges.find(self.pyramid, self.trust, pitch_px)

    def probes(self, pitch_px: float, side: int, spacing: float, most: int) -> Probes:
        return place_probes(self.edges(pitch_px), self.centre, side, spacing, most)

    def steps(self, probes: Probes) -> np.ndarray:
        """From 0 to 1, how far each is on a clear step between two surfaces. Mere relief changes as a part turns."""
        level, across = level_for(probes.pitch_px), np.array([[-3.5, -2.5, -1, 1, 2.5, 3.5]]).T * probes.normals
        greys = read(self.pyramid[level], (self.centre + probes.centres + across * probes.pitch_px) / 2**level)
        lasting = (greys[4:].mean(axis=0) - greys[:2].mean(axis=0)) / np.maximum(greys[3] - greys[2], 1)
        clear = probes.weights / probes.weights.max(initial=1e-9)
        return np.interp(lasting, (0.3, 0.7), (0, 1)) * np.interp(clear, (0.3, 0.7), (0, 1))
