"""What a survey or a single shot can be told."""

from typing import Literal

from pydantic import Field

from stemline.motion.settings import KeyframeSettings

Method = Literal["landmarks", "paper"]


class TreeSettings(KeyframeSettings):
    min_confidence: float = Field(default=0.5, ge=0, le=1)
    breast_height_m: float = Field(default=1.3, gt=0, le=5)
    min_dbh_cm: float = Field(default=5, ge=0, le=200)


class SurveySettings(TreeSettings):
    method: Method = "landmarks"
    min_sightings: int = Field(default=3, ge=1)
    range_m: float = Field(default=25, ge=2, le=100)  # a short baseline or a wide lens lowers it


class ShotSettings(TreeSettings):
    nearest_m: float = Field(default=0.7, gt=0)
    camera_height_m: float = Field(default=1.5, gt=0, le=5)  # used where neither foot nor ground is in view
