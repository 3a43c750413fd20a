"""What makes a calibration too poor to measure with, each with the views that would mend it."""

import cv2
import numpy as np

from stemline.stereo.calibrating.bundle import Bundle, Sightings, rms
from stemline.stereo.calibrating.lenses import is_sound
from stemline.stereo.calibrating.pairing import paired_shots

FEWEST_VIEWS = 5
WORST_RMS_PX = 1.0  # up to PLAIN_SIDE_PX, and in proportion beyond
PLAIN_SIDE_PX = 1280
WORST_PAIRED_RATIO, HARMLESS_PAIRED_PX = 2.5, 0.7  # against the error of each camera by itself
MOST_DROPPED = 0.4
LEAST_TILT_DEG = 15  # between the two boards that differ most
LEAST_COVERED = 0.15  # of the picture, by the hull of all corners
MOST_DOUBT = 0.02  # of a focal length or the baseline
NINTHS = ("top left", "top", "top right", "left", "middle", "right", "bottom left", "bottom", "bottom right")
VARY = "in every part of the picture, near and far, and tilted by 20 to 45 degrees to the left, right, up and down"
TILT = "Add near views with the board tilted by 20 to 45 degrees to the left, right, up and down."


def too_few(seen: Sightings, cameras: int, showing: int, chosen: int | None = None) -> list[str]:
    """`showing` views had a board, and `chosen` of them were fitted before outliers were dropped."""
    count, distinct = len(paired_shots(seen) if cameras == 2 else seen.shots), len({shot.view for shot in seen.shots})
    if count >= FEWEST_VIEWS:
        return []
    if count < distinct:
        cause = f"Both cameras see the board well in only {count} of {distinct} different views"
    elif distinct < (chosen or 0):
        cause = f"Only {count} of {chosen} views fit"
    elif distinct < showing:
        cause = f"Of {showing} views, all but {count} are blurred or nearly the same as another"
    else:
        cause = f"The board shows in only {count} view{'s' * (count != 1)}"
    return [f"{cause}. At least {FEWEST_VIEWS} are needed, and 15 are better: add views {VARY}."]


def of_lenses(seen: Sightings, apart: Bundle, size: tuple[int, int]) -> list[str]:
    """`apart` is each camera's own fit to what was `seen`."""
    alone_px, limit_px, lost = (
        rms(apart.misses_px),
        WORST_RMS_PX * _scale(size),
        len(seen.shots) - len(apart.seen.shots),
    )
    mend = (
        "Stick the board to something flat, hold it still in good light, and fix the focus and zoom with "
        "stabilisation off. If you gave --lens, leave it out."
    )
    if not alone_px <= limit_px:
        return [f"The error is {alone_px:.2f} px, and {limit_px:.2f} px is the most that will do. {mend}"]
    if lost > MOST_DROPPED * len(seen.shots):
        return [f"{lost} of {len(seen.shots)} pictures fit no one lens. {mend}"]
    return []


def of_pairs(apart: Bundle, found: Bundle, size: tuple[int, int]) -> list[str]:
    alone_px, together_px, scale = rms(apart.misses_px), rms(found.misses_px), _scale(size)
    pairs, agreeing = len(paired_shots(apart.seen)), len(paired_shots(found.seen))
    limit_px = min(max(WORST_PAIRED_RATIO * alone_px, HARMLESS_PAIRED_PX * scale), WORST_RMS_PX * scale)
    if found.seen.is_joint and not (together_px <= limit_px and agreeing >= (1 - MOST_DROPPED) * pairs):
        how = (
            f"only {agreeing} of {pairs} pairs agree"
            if together_px <= limit_px
            else f"the pair to {together_px:.2f} px"
        )
        return [
            f"The cameras are out of step: each by itself fits to {alone_px:.2f} px, but {how}. Rest the board for "
            "each view, check that each left picture has its own right one and that neither is upside down, and fix "
            "the cameras firmly."
        ]
    return []


def of_views(found: Bundle, size: tuple[int, int], doubt: float) -> list[str]:
    normals, problems = found.poses[:-1, :, 2], []
    tilt_deg = np.degrees(np.arccos((normals @ normals.T).min().clip(-1, 1)))
    hulls = [cv2.convexHull(_pixels(found.seen, camera).astype(np.float32)) for camera in found.seen.cameras]
    covered = min(map(cv2.contourArea, hulls)) / (size[0] * size[1])
    # With the middle far outside, the optical centre is a guess.
    outside_px = -min(cv2.pointPolygonTest(hull, (size[0] / 2, size[1] / 2), True) for hull in hulls)
    if covered < LEAST_COVERED or outside_px > 0.05 * max(size):
        problems += [f"The board keeps to one part of the picture, {covered:.0%} of it.", *bare_parts(found.seen, size)]
    if tilt_deg < LEAST_TILT_DEG:
        problems.append(f"The board faces the same way in all views, to within {tilt_deg:.0f} degrees. {TILT}")
    elif not doubt <= MOST_DOUBT:
        what = "The focal length or the baseline" if found.seen.is_joint else "The focal length"
        amount = f"{doubt:.1%}" if doubt < 1 else "all of its value"
        problems.append(f"{what} is uncertain by {amount}, and {MOST_DOUBT:.0%} is the most that will do. {TILT}")
    if not problems and not is_sound(found, size):
        problems.append(
            "The lens's distortion cannot be followed out to the picture's corners. Add views that reach into all "
            "four. If you gave --lens, leave it out."
        )
    return problems


def bare_parts(seen: Sightings, size: tuple[int, int]) -> list[str]:
    """A line for each camera that has a ninth of its picture with no corner in it."""
    lines = []
    for camera in seen.cameras:
        ninths = (3 * _pixels(seen, camera) / size).astype(int).clip(0, 2) @ (1, 3)
        if bare := [NINTHS[k] for k in np.flatnonzero(np.bincount(ninths, minlength=9) == 0)]:
            whose = ("the left", "the right")[camera] if len(seen.cameras) == 2 else "the"
            lines.append(f"Add views with the board at the {', '.join(bare)} of {whose} picture.")
    return lines


def _scale(size: tuple[int, int]) -> float:
    return max(1, max(size) / PLAIN_SIDE_PX)


def _pixels(seen: Sightings, camera: int) -> np.ndarray:
    return seen.points[seen.table[:, 1].repeat(seen.counts) == camera, 2:]
