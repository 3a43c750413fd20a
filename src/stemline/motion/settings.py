"""When to stop and look closely."""

from typing import Literal

from pydantic import Field

from stemline.core.settings import Settings


class KeyframeSettings(Settings):
    """Depth and detection run only on keyframes. Passing any one limit makes the next."""

    keyframe_m: float = Field(default=0.3, ge=0, le=5)
    keyframe_rad: float = Field(default=0.2, ge=0, le=1)
    keyframe_s: float = Field(default=1.0, ge=0)
    nearest_m: float = Field(default=1.25, gt=0)  # sets the disparity range
    device: Literal["cpu", "cuda"] = "cpu"
