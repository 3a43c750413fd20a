"""A calibration in words."""

from stemline.core.frame import size_text
from stemline.stereo.calibrating.calibration import Calibration

MOST_NAMES = 5


def calibration_lines(found: Calibration) -> list[str]:
    rig, cameras = found.rig, "one camera" if found.rig.is_single else "a stereo pair"
    dropped = f"{len(found.dropped_views)} views"
    if names := found.dropped_views:
        dropped += f" ({', '.join(names[:MOST_NAMES])}{', ...' * (len(names) > MOST_NAMES)})"
    rows = {
        "cameras": f"{cameras}, {size_text(found.coverage.size)}, {found.model}",
        "board": f"{size_text(found.board)} inner corners, in {found.views_with_board} of {found.views_seen} views",
        "used": f"{len(found.views)} views, {found.corners} corners",
        "dropped": f"{dropped}, and {found.dropped_corners} corners of the rest",
        "error": f"{found.rms_px:.3f} px RMS"
        + f", or {found.rms_all_px:.3f} px with the dropped corners" * bool(found.dropped_corners),
        "focal length": f"{rig.left.matrix[0, 0]:.2f} +/- {found.focal_sd_px:.2f} px",
    }
    if passed := found.views_with_board - len(found.views) - len(found.dropped_views):
        rows["used"] += f"; {passed} more were less sharp, or added nothing new"
    if found.baseline_sd_m is not None:
        rows["focal length"] += f" left, {rig.right.matrix[0, 0]:.2f} px right, {rig.focal_px:.2f} px once rectified"
        rows["baseline"] = f"{1000 * rig.baseline_m:.2f} +/- {1000 * found.baseline_sd_m:.2f} mm"
        rows["row alignment"] = f"{found.row_rms_px:.3f} px RMS once rectified"
    lines = [f"{name:<15}{text}" for name, text in rows.items()]
    return [*lines, *(f"{'to improve':<15}{line}" for line in found.advice)]
