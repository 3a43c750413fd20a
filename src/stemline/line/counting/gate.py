"""The line at which things are counted. Points of the image are complex numbers, x + iy."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import size_text
from stemline.line.events import CountSettings, Segment

HEADINGS = {"right": 1 + 0j, "left": -1 + 0j, "up": -1j, "down": 1j}
SNAPPED_DEG = 10
GRAZING = 0.2  # the sine of the least angle between a gate and the belt


class Gate(NamedTuple):
    """`forward` is the unit vector square to it that points the way parts go.

    A gate that was moved has a `wake`: its earlier places, which ride on with the belt. What had passed one of them
    stays past the gate, and so is not counted again.
    """

    start: complex
    end: complex
    forward: complex
    wake: tuple["Gate", ...] = ()

    @staticmethod
    def across(heading: complex, size: tuple[int, int], segment: Segment | None) -> "Gate | None":
        """Without a `segment`, through the middle of the image. None if the belt runs along the segment."""
        heading /= abs(heading)
        if segment:
            start, end = complex(*segment[:2]), complex(*segment[2:])
            normal = 1j * (end - start) / abs(end - start)
            lean = (heading / normal).real
            return Gate(start, end, math.copysign(1, lean) * normal) if abs(lean) >= GRAZING else None
        nearest = min(HEADINGS.values(), key=lambda other: abs(other - heading))
        forward = nearest if abs(cmath.phase(heading / nearest)) < math.radians(SNAPPED_DEG) else heading
        middle, half = complex(size[0] - 1, size[1] - 1) / 2, 1j * forward * length_px(1j * forward, size) / 2
        return Gate(middle - half, middle + half, forward)

    def past_px(self, points: np.ndarray) -> np.ndarray:
        past_px = ((points - self.start) / self.forward).real
        for earlier in self.wake:
            past_px = np.maximum(past_px, earlier.past_px(points))
        return past_px

    def with_wake_carried(self, step: complex, size: tuple[int, int]) -> "Gate":
        """An earlier place is forgotten once it has left the picture far behind."""
        middle, reach_px = np.array(complex(*size) / 2), 2 * max(size)
        wake = (Gate(one.start + step, one.end + step, one.forward) for one in self.wake)
        return self._replace(wake=tuple(one for one in wake if one.past_px(middle) > -reach_px))

    def spans(self, point: complex, heading: complex) -> bool:
        """Whether a thing that goes through this point with that heading meets the gate between its ends."""
        met = point - heading * ((point - self.start) / self.forward).real / (heading / self.forward).real
        return 0 <= ((met - self.start) / (self.end - self.start)).real <= 1

    def as_segment(self) -> Segment:
        return self.start.real, self.start.imag, self.end.real, self.end.imag


def length_px(heading: complex, size: tuple[int, int]) -> float:
    """Of the line through the middle of the image with this unit heading."""
    return 1 / max(abs(heading.real) / (size[0] - 1), abs(heading.imag) / (size[1] - 1))


def check_gate(settings: CountSettings, size: tuple[int, int]) -> None:
    if not settings.gate:
        return
    named = "The gate " + ",".join(f"{value:g}" for value in settings.gate)
    ends = np.reshape(settings.gate, (2, 2))
    if (ends < -1).any() or (ends > size).any():
        raise InputError(f"{named} reaches outside the {size_text(size)} image. Give two points in it: X1,Y1,X2,Y2.")
    if (ends < 1).all(axis=0).any() or (ends > np.subtract(size, 2)).all(axis=0).any():
        raise InputError(f"{named} lies on the image's edge, where no whole part can be seen. Move it further in.")
    if settings.direction and not Gate.across(HEADINGS[settings.direction], size, settings.gate):
        raise InputError(f"{named} lies along a belt that runs {settings.direction}. Lay it across the belt.")
