"""How far off a rig can still measure a stem, by the errors that `circle` allows for. See docs/architecture.md."""

import math

from stemline.core.rig import Pinhole
from stemline.forest.circle import DISPARITY_SD_SHARE, FATTENING_SD_PX, FORM_SD, OFFSET_FLOOR_PX
from stemline.forest.edges import LEAST_DISPARITY_PX, THINNEST_PX
from stemline.forest.landmarks import reach_m
from stemline.forest.settings import SurveySettings
from stemline.forest.strips import TAPER_PER_M
from stemline.motion.calibration import USUAL_YAW_RAD

# What `edges` usually reports of one view of a clear stem, and how well a foot is placed.
WIDTH_SD_PX, DISPARITY_SD_PX, FOOT_SD_M = 0.25, 0.05, 0.15
CHECKED_OFFSET_PX = 0.05  # what a walk leaves unknown of the disparity offset
FURTHEST_M = 18.0  # beyond this, other stems and foliage spoil more simulated views than the formula allows for


def diameter_sd_cm(pinhole: Pinhole, range_m: float, dbh_cm: float, is_checked: bool) -> float:
    """Of one view. A walk checks the rig's disparity offset, and a single shot cannot."""
    return math.hypot(_floor_cm(dbh_cm), range_m * _growth_cm_m(pinhole, dbh_cm, is_checked))


def measuring_range_m(pinhole: Pinhole, is_checked: bool, dbh_cm: float = 20, sd_cm: float = 1) -> float:
    """Where `diameter_sd_cm` reaches `sd_cm`, unless such a stem is given up sooner."""
    sure_m = math.sqrt(max(sd_cm**2 - _floor_cm(dbh_cm) ** 2, 0)) / _growth_cm_m(pinhole, dbh_cm, is_checked)
    seen_m = pinhole.focal_px * min(dbh_cm / 100 / THINNEST_PX, pinhole.baseline_m / LEAST_DISPARITY_PX)
    return min(sure_m, seen_m, FURTHEST_M, reach_m(pinhole, SurveySettings().range_m) if is_checked else math.inf)


def _floor_cm(dbh_cm: float) -> float:
    return dbh_cm * math.hypot(FORM_SD, DISPARITY_SD_SHARE, TAPER_PER_M * FOOT_SD_M)


def _growth_cm_m(pinhole: Pinhole, dbh_cm: float, is_checked: bool) -> float:
    offset_px = CHECKED_OFFSET_PX if is_checked else USUAL_YAW_RAD * pinhole.focal_px
    by_width = 100 * math.hypot(WIDTH_SD_PX, FATTENING_SD_PX)
    by_disparity = dbh_cm / pinhole.baseline_m * math.hypot(DISPARITY_SD_PX, OFFSET_FLOOR_PX, offset_px)
    return math.hypot(by_width, by_disparity) / pinhole.focal_px
