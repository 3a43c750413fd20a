"""What can be set about a simulated walk."""

from typing import Literal

from pydantic import Field

from stemline.core.settings import Settings


class WalkSettings(Settings):
    seed: int = Field(default=0, ge=0, description="The same seed and settings give the same walk.")
    frames: int = Field(default=200, ge=1, le=20_000, description="How many are rendered.")
    rate_hz: float = Field(default=10.0, ge=1, le=240, description="Frames a second.")
    speed_m_s: float = Field(default=1.0, ge=0, le=15, description="Of the walk.")
    path: Literal["wander", "loop"] = Field(default="wander", description="A loop ends where it began.")
    sway: float = Field(default=1.0, ge=0, le=4, description="0 is a steady camera, 1 a walker's.")
    width_px: int = Field(default=640, ge=64, le=4096, description="Of each image.")
    height_px: int = Field(default=480, ge=64, le=4096, description="Of each image.")
    field_of_view_deg: float = Field(default=63.0, ge=20, le=110, description="From side to side.")
    baseline_m: float = Field(default=0.12, ge=0.02, le=1.5, description="Between the cameras.")
    stems_per_ha: float = Field(default=500.0, ge=0, le=3000, description="How dense the stand is.")
    slope: float = Field(default=0.1, ge=0, le=0.7, description="Rise over run.")
    lean_deg: float = Field(default=2.0, ge=0, le=15, description="Standard deviation, along each axis.")
    shrubs: float = Field(default=0.3, ge=0, le=1, description="0 to 1: shrubs, grass and dead wood.")
    low_branches: float = Field(default=0.3, ge=0, le=1, description="0 to 1.")
    sun: float = Field(default=0.6, ge=0, le=1, description="0 is overcast, 1 harsh sun patches.")
    mist: float = Field(default=0.05, ge=0, le=1, description="0 to 1, at which contrast halves every 8 m.")
    wind_m: float = Field(default=0.01, ge=0, le=0.3, description="How far foliage swings.")
    exposure_swing: float = Field(default=0.15, ge=0, le=0.8, description="Of the gain's logarithm, with jumps.")
    noise_sd: float = Field(default=2.0, ge=0, le=30, description="In grey levels.")
    row_spacing_m: float = Field(default=0.0, ge=0, le=6, description="Between planted rows. 0 scatters the stems.")
    forks: float = Field(
        default=0.0, ge=0, le=1, description="Share of trees that fork: half below breast height, as two stems."
    )
    knock_yaw_deg: float = Field(
        default=0.0, ge=-2, le=2, description="The right camera is turned right by this, unknown to rig.yml."
    )
    knock_pitch_deg: float = Field(default=0.0, ge=-2, le=2, description="And up by this.")
    delay_ms: float = Field(default=0.0, ge=-100, le=100, description="By which the right camera shoots later.")
    readout_ms: float = Field(default=0.0, ge=0, le=100, description="Of a rolling shutter, from top row to bottom.")
