"""A calibration, and what it can measure."""

import math
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from stemline.core.errors import InputError
from stemline.core.frame import size_text
from stemline.core.rig import Pinhole, Rig
from stemline.forest.reach import measuring_range_m
from stemline.io.calibrations import describe, load_rig
from stemline.jobs.inspection.report import Report
from stemline.stereo.sgm import MAX_DISPARITY_PX

USUAL_BASELINES_M = (0.01, 2.0)
LEAST_USEFUL_RANGE_M = 4.0


def inspect_rig(paths: Sequence[Path], unit: str | None) -> Report:
    report = Report("rig")
    with suppress(InputError):  # loading says so too, and names the files
        report.state(rig_format=describe(paths))
    with report.trying("calibration"):
        rig = load_rig(*paths, unit=unit)
        sizes = dict.fromkeys(size_text(one.size) for one in (rig, *rig.modes) if one.size)
        report.state(cameras=1 if rig.is_single else 2, image_size=" or ".join(sizes) or "not stated")
        describe_rig(report, rig, rig.focal_px, rig.size)
        if rig.is_single:
            report.note("one_camera", "It is of one camera, so it serves with depth images, but not for a stereo pair.")
    return report


def describe_rig(report: Report, rig: Rig, focal_px: float, size: tuple[int, int] | None) -> None:
    """`focal_px` is that of the rectified images."""
    pinhole = Pinhole(focal_px, 0, 0, baseline_m := rig.baseline_m)
    report.state(
        lens="fisheye" if rig.is_fisheye else "pinhole, distorted" if rig.left.distorts else "pinhole",
        focal_px=focal_px,
        field_of_view_deg=size and math.degrees(2 * math.atan(size[0] / 2 / focal_px)),
    )
    if rig.is_single:
        return
    walk_m = measuring_range_m(pinhole, is_checked=True)
    report.state(
        baseline_m=baseline_m,
        nearest_m=round(focal_px * baseline_m / MAX_DISPARITY_PX, 2),
        survey_range_m=round(walk_m, 1),
        shot_range_m=round(shot_m := measuring_range_m(pinhole, is_checked=False), 1),
    )
    if not USUAL_BASELINES_M[0] < baseline_m < USUAL_BASELINES_M[1]:
        report.stop(
            "scale",
            f"The calibration has the cameras {baseline_m:.3g} m apart, which no rig for stems has. Check its unit "
            "(--rig-unit), and the size of the squares that it was made with.",
        )
        return
    reach = f"A 20 cm stem is measured to 1 cm out to {walk_m:.1f} m in a survey, and {shot_m:.1f} m in a single shot."
    if walk_m < LEAST_USEFUL_RANGE_M:
        report.warn("range", f"{reach} Use larger images, a narrower lens or a longer baseline.")
    else:
        report.note("range", reach)
