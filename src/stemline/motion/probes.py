"""Finds how the right camera stands now, from where it shows points whose places are known."""

from typing import NamedTuple

import numpy as np

from stemline.core.rig import Pinhole
from stemline.motion.keyframe import pyramid_of
from stemline.stereo.mend import RowFit, fit_rows, robust_fit, row_shift_px
from stemline.stereo.subpixel import refine_matches

FEWEST_PROBES = 24
REACH_PX = 3
SURE_SHIFT_PX = 0.3  # beyond this, patches may have settled short of their match
SEARCH_LEVELS = 4


class Probed(NamedTuple):
    rows: RowFit
    offset_px: float  # by which disparities are larger than expected


def probe(
    pyramid: list[np.ndarray], right: np.ndarray, left_px: np.ndarray, expected_px: np.ndarray, pinhole: Pinhole
) -> Probed | None:
    """Look for the left `pyramid`'s (N, 2) points around `expected_px` of the smoothed `right`. None if few show."""

    def starting_at(start_px: np.ndarray) -> Probed | None:
        found_px, variance = refine_matches(pyramid[0], right, left_px, start_px, REACH_PX)
        held = np.isfinite(variance[:, 0])
        if np.count_nonzero(held) < max(FEWEST_PROBES, len(held) / 5):
            return None
        found_px, variance = found_px[held], variance[held].T.copy()
        rows = fit_rows(left_px[held], found_px, variance[1], pinhole)
        u, v = ((found_px - pinhole[1:3]) / pinhole.focal_px).T
        misses_px = expected_px[held, 0] - found_px[:, 0] + (rows.rows_px[0] * u - rows.rows_px[1]) * v
        return Probed(rows, float(robust_fit((1 + u * u)[None], misses_px, variance[0], 1.0)[0][0]))

    near = starting_at(expected_px)
    if near and max(row_shift_px(near.rows.rows_px), abs(near.offset_px)) < SURE_SHIFT_PX:
        return near
    return starting_at(_shifted_to_match(pyramid, pyramid_of(right), left_px, expected_px))


def _shifted_to_match(
    lefts: list[np.ndarray], rights: list[np.ndarray], left_px: np.ndarray, right_px: np.ndarray
) -> np.ndarray:
    """`right_px`, all moved as most of them ask, coarse to fine."""
    for level in reversed(range(1, min(len(lefts), SEARCH_LEVELS))):
        shrink = 2**level
        found_px, variance = refine_matches(lefts[level], rights[level], left_px / shrink, right_px / shrink, REACH_PX)
        held = np.isfinite(variance[:, 0])
        if np.count_nonzero(held) >= FEWEST_PROBES / 2:
            right_px = right_px + np.median((shrink * found_px - right_px)[held], axis=0)
    return right_px
