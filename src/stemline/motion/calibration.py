"""What a walk reveals about a rig that its calibration file does not say."""

from typing import NamedTuple


class Calibration(NamedTuple):
    """In pixels at the image's middle. A keyframe's disparities are too large by `offset_px - keyframe.offset_px`."""

    offset_px: float = 0.0  # by which the rig overstates every disparity
    offset_sd_px: float = 0.0  # what is still unknown of that
    jitter_px: float = 0.0  # standard deviation of what is left of it in any one keyframe
    row_offset_px: float = 0.0  # by which things lie lower in the right image
    scale_sd: float = 0.0  # relative doubt about lengths that follows from these
