"""What a survey can be told."""

from typing import Literal

from pydantic import Field

from stemline.motion.settings import KeyframeSettings


class SurveySettings(KeyframeSettings):
    method: Literal["landmarks", "paper"] = "landmarks"
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    min_sightings: int = Field(default=3, ge=1)
    range_m: float = Field(default=25, ge=2, le=100)  # a short baseline or a wide lens lowers it
    breast_height_m: float = Field(default=1.3, gt=0, le=5)
