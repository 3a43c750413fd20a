"""What two cameras show together: whether they are the right way round, in line, in step and to scale."""

from collections.abc import Sequence

import cv2
import numpy as np

from stemline.core.errors import InputError, RigError
from stemline.core.frame import size_of
from stemline.core.rig import Rig
from stemline.jobs.inspection.report import Report
from stemline.stereo.health import Burst, Lag, lag, whole_frames_late
from stemline.stereo.mend import row_shift_px
from stemline.stereo.rectify import ALIGNED_ROWS_PX, UNUSED_CALIBRATION, Rectifier

LEAST_PARALLAX_PX = 0.1
MOST_ROW_SHARE = 0.05  # of the height; rows further out than this were matched by chance
LEAST_LAG_S = 0.004  # cameras that are triggered together, but expose for different times, show up to half of this
WHOLE_FRAME = 0.75  # a lag of this many frames is a wrong pairing
MOST_LAG_DOUBT_S = 0.004


def check_pairs(report: Report, bursts: Sequence[Burst], rig: Rig | None, step_s: float | None) -> Rectifier | None:
    """`step_s` is the time between frames. Returns the rectifier that a run would use, if the pairs allow one."""
    if all(_is_one_view(burst.lefts[0], burst.rights[0]) for burst in bursts):
        report.stop(
            "identical",
            "The left and right pictures are the same view, which gives no depth. Record the second camera too.",
        )
        return None
    if rig is None:
        return None
    late = whole_frames_late(bursts, Rectifier(rig, size_of(bursts[0].lefts[0])))
    rectifiers: list[Rectifier] = []
    refusals = []
    for burst in (burst for burst in bursts if -late in burst.rights):
        try:
            rectifiers += filter(None, [Rectifier.for_pair(rig, burst.lefts[0], burst.rights[-late])])
        except RigError:
            raise
        except InputError as error:
            refusals.append(str(error))
    if len(refusals) > len(rectifiers):
        report.stop("swapped", refusals[0])
        _check_lag(report, Lag(late), step_s, can_tell=False)
        return None
    rows_px = np.array([one.mend.rows_px for one in rectifiers])
    if not rectifiers or np.median([*map(row_shift_px, rows_px)]) > MOST_ROW_SHARE * len(bursts[0].lefts[0]):
        report.stop(
            "unmatched",
            "The left and right pictures have too little in common on their rows to give depth. Check that they were "
            "taken together, that neither is turned or mirrored, and that the calibration is theirs.",
        )
        return None
    rectifier = sorted(rectifiers, key=lambda one: one.remaps)[len(rectifiers) // 2]
    is_late = _check_lag(report, lag(bursts, rectifier, late), step_s)
    _check_rows(report, rows_px, is_late)
    report.state(already_rectified=not rectifier.remaps)
    if rectifier.may_be_anothers:
        report.note("already_rectified", UNUSED_CALIBRATION)
    return rectifier


def _is_one_view(left: np.ndarray, right: np.ndarray) -> bool:
    """Compression makes copies differ, but moves nothing."""
    corners = cv2.goodFeaturesToTrack(left, 300, 0.01, max(left.shape) / 50)
    if corners is None:
        return np.array_equal(left, right)
    moved = cv2.calcOpticalFlowPyrLK(left, right, corners, None)[0] - corners
    return bool(np.percentile(np.linalg.norm(moved, axis=-1), 75) < LEAST_PARALLAX_PX)


def _check_lag(report: Report, found: Lag, step_s: float | None, can_tell: bool = True) -> bool:
    """Whether the pairs, after any whole frames are taken out, are still out of step."""
    if not step_s:
        return False
    is_known, is_real = found.rest_sd_s < MOST_LAG_DOUBT_S, abs(found.rest_s) > max(LEAST_LAG_S, 3 * found.rest_sd_s)
    lag_s = found.frames * step_s + (found.rest_s if is_known or is_real else 0)
    frames, side = abs(lag_s) / step_s, "later" if lag_s > 0 else "earlier"
    if is_known or is_real or found.frames:
        report.state(right_later_ms=round(1000 * lag_s, 1) + 0.0)
    if frames > WHOLE_FRAME:
        count, first = round(frames), "left" if lag_s > 0 else "right"
        report.stop(
            "out_of_step",
            f"The cameras are out of step: each right picture was taken {count} frame{'s' * (count > 1)} {side} than "
            f"the left one beside it, so depths are wrong. Drop {count} from the start of the {first} camera's frames "
            "and from the end of the other's.",
        )
    elif is_real or found.frames:
        report.warn(
            "out_of_step",
            f"The cameras are out of step: the right one shoots about {abs(1000 * lag_s):.0f} ms ({frames:.2f} frames) "
            f"{side}. A survey mends that, but diameters are less sure. Trigger the cameras together.",
        )
    elif can_tell and not is_known:
        report.note("out_of_step", "Whether the cameras shoot together shows only in a steady run of moving frames.")
    return is_real


def _check_rows(report: Report, rows_px: np.ndarray, is_late: bool) -> None:
    """`rows_px` has a row for each pair. A late camera shifts rows to and fro, and stretches them by being ahead."""
    usual = np.median(rows_px, axis=0) * (1, 1, not is_late)
    fixed_px, varying_px = row_shift_px(usual), float(np.median([row_shift_px(rows - usual) for rows in rows_px]))
    report.state(row_error_px=round(float(np.median([*map(row_shift_px, rows_px)])), 2))
    if fixed_px > ALIGNED_ROWS_PX + 2 * varying_px * is_late:
        report.warn(
            "rows",
            f"The rows are {fixed_px:.1f} px out of line after rectification. A run lines them up from the images, "
            "but a calibration that far off can also misjudge depth. Calibrate again.",
        )
    if varying_px > ALIGNED_ROWS_PX and not is_late:
        report.warn(
            "rows",
            f"The rows are out of line by {varying_px:.1f} px more or less from one pair to the next, so a camera is "
            "loose or the two do not shoot together. Mount them rigidly, and trigger them together.",
        )
