"""Where a part lies, and the poses in which it is looked for."""

import cmath
import math
from typing import Any, NamedTuple

import numpy as np
from pydantic import Field

from stemline.core.errors import InputError
from stemline.core.settings import Settings


class SearchSettings(Settings):
    """How far a part may differ from the way it was taught: turned either way, and in size."""

    max_turn_deg: float = Field(180.0, ge=0, le=180)
    min_scale: float = Field(1.0, ge=0.25, le=4)
    max_scale: float = Field(1.0, ge=0.25, le=4)

    def __init__(self, **values: Any) -> None:
        super().__init__(**values)
        if self.min_scale > self.max_scale:
            raise InputError(f"min_scale, {self.min_scale:g}, is above max_scale, {self.max_scale:g}. Set both.")


class Match(NamedTuple):
    """The centre of the taught box, with the first pixel's centre at 0. The angle is anticlockwise on the screen."""

    x_px: float
    y_px: float
    angle_deg: float
    scale: float
    score: float
    part: str

    @property
    def pose(self) -> tuple[complex, complex]:
        """The part's point p = x + i y lies at pose[0] + pose[1] p."""
        return complex(self.x_px, self.y_px), cmath.rect(self.scale, -math.radians(self.angle_deg))

    def place(self, points: np.ndarray) -> np.ndarray:
        """The image points of (N, 2) points that are given from the centre of the part as it was taught."""
        angle = math.radians(self.angle_deg)
        cos, sin = self.scale * math.cos(angle), self.scale * math.sin(angle)
        return points @ np.array([[cos, -sin], [sin, cos]]) + (self.x_px, self.y_px)
