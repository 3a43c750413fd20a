"""Light, sharpness and depth: what each camera shows by itself."""

from collections.abc import Mapping, Sequence

import cv2
import numpy as np

from stemline.jobs.inspection.report import Report
from stemline.motion.odometry import FAINTEST_CONTRAST
from stemline.stereo.health import blur_px

JUDGED_SIDE_PX = 1280  # a larger picture may be softer by as much
DARK_GREY, BURNT_GREY, MOST_BURNT_SHARE = 45, 250, 0.5
MOST_BLUR_PX, MOST_UNEVEN_BLUR_PX = 1.8, 1.0
NO_DEPTH_SHARE, LITTLE_DEPTH_SHARE = 0.02, 0.15
USUAL_DEPTHS_M = (0.2, 40.0)


def check_pictures(report: Report, cameras: Mapping[str, Sequence[np.ndarray]]) -> bool:
    """`cameras` has grey images by what to call them. Returns whether each shows anything."""
    blurs_px, brightness = {}, {}
    for name, images in cameras.items():
        small = [*map(_shrunk, images)]
        shown = [image for image in small if cv2.blur(image, (9, 9)).std() >= FAINTEST_CONTRAST]
        if not shown:
            report.stop("blank", f"The {name} pictures are blank. Take off the lens cap, and check the exposure.")
            continue
        if blank := len(small) - len(shown):
            report.warn(
                "blank",
                f"{blank} of {len(small)} sampled {name} pictures are blank. Cut them off with --start or --end.",
            )
        brightness[name] = int(np.median([np.percentile(image[::2, ::2], 95) for image in shown]))
        blurs_px[name] = round(float(np.median([*map(blur_px, shown)])), 1)
        if brightness[name] < DARK_GREY:
            report.warn(
                "dark",
                f"The {name} pictures are dark: 95% of their pixels reach only grey level {brightness[name]}. "
                "Stems will be missed. Raise the exposure, or record in more light.",
            )
        if (burnt := np.median([np.mean(image >= BURNT_GREY) for image in shown])) > MOST_BURNT_SHARE:
            report.warn("bright", f"{burnt:.0%} of the {name} pictures is burnt out to white. Lower the exposure.")
    sharpest_px = min(blurs_px.values(), default=0)
    for name, found_px in blurs_px.items():
        if found_px > min(MOST_BLUR_PX, sharpest_px + MOST_UNEVEN_BLUR_PX):
            report.warn(
                "blur",
                f"The {name} pictures are blurred by about {found_px:g} px, so edges are less sure. Clean and focus "
                "the lens, shorten the exposure, or move more slowly.",
            )
    report.state(brightness=brightness or None, blur_px=blurs_px or None)
    return len(blurs_px) == len(cameras)


def check_depths(report: Report, depths_m: Sequence[np.ndarray]) -> None:
    known = [depth_m[depth_m > 0] for depth_m in depths_m]
    shares = [one.size / depth_m.size for one, depth_m in zip(known, depths_m, strict=True)]
    report.state(depth_share=round(share := float(np.median(shares)), 2))
    mend = "Check that the camera's depth is on, and that sunlight or the range does not defeat it."
    if max(shares) < NO_DEPTH_SHARE:
        report.stop("empty_depth", f"The depth images are empty. {mend}")
        return
    if share < LITTLE_DEPTH_SHARE:
        report.warn("empty_depth", f"Only {share:.0%} of the pixels have a depth. {mend}")
    elif empty := sum(one < NO_DEPTH_SHARE for one in shares):
        report.warn("empty_depth", f"{empty} of {len(shares)} sampled depth images are empty. {mend}")
    report.state(median_depth_m=(median_m := float(np.median([np.median(one) for one in known if one.size]))))
    if not USUAL_DEPTHS_M[0] < median_m < USUAL_DEPTHS_M[1]:
        report.stop(
            "scale", f"Half of the depths are under {median_m:.3g} m, so their unit is wrong. Give --depth-unit."
        )


def _shrunk(image: np.ndarray) -> np.ndarray:
    scale = JUDGED_SIDE_PX / max(image.shape)
    return cv2.resize(image, None, fx=scale, fy=scale, interpolation=cv2.INTER_AREA) if scale < 1 else image
