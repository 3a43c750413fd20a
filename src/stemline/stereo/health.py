"""What a few short bursts of frames show of the cameras: how sharp they are, and whether they shoot together."""

from collections.abc import Sequence
from itertools import pairwise
from typing import NamedTuple

import cv2
import numpy as np

from stemline.stereo.features import match_features, match_grid
from stemline.stereo.mend import USUAL_FAULT_PX, robust_fit
from stemline.stereo.rectify import FEWEST_MATCHES, Rectifier, refined_matches

FINE_PX, COARSE_PX = 1.0, 2.5
EDGE_SHARE = 0.05
LEAST_MISFIT_PX = 0.25  # rows that fit this well are not searched for a better partner
CLEARLY_BETTER = 0.75
ROUND_TRIP_PX = 0.5
FEWEST_BURSTS = 3


class Burst(NamedTuple):
    """Consecutive grey images as shot, and their times, by their number from the middle frame."""

    lefts: dict[int, np.ndarray]
    rights: dict[int, np.ndarray]
    times_s: dict[int, float]


class Lag(NamedTuple):
    """How much later the right camera shoots than the left frame that it is paired with."""

    frames: int
    rest_s: float = np.nan  # besides those. NaN if the bursts cannot tell
    rest_sd_s: float = np.inf
    misfit_px: float = np.inf  # what even that leaves unexplained of the rows


def blur_px(grey: np.ndarray) -> float:
    """The deviation s of the Gaussian that would blur a sharp step as much as the strongest edges are blurred.

    Smoothed by a Gaussian of g, such an edge's slope goes as 1 / sqrt(s^2 + g^2), so its slopes under two give s.
    Upright and level edges are taken apart and the softer counts, since motion blurs only one kind.
    """
    fine, coarse = (cv2.GaussianBlur(grey.astype(np.float32), (0, 0), g) for g in (FINE_PX, COARSE_PX))
    ratios = []
    for along in (np.ones((1, 3), np.uint8), np.ones((3, 1), np.uint8)):
        steep, gentle = (
            np.abs(cv2.filter2D(one, -1, along * np.reshape([-1.0, 0, 1], along.shape))) for one in (fine, coarse)
        )
        edges = (gentle == cv2.dilate(gentle, along)) & (gentle >= np.quantile(gentle[::2, ::2], 1 - EDGE_SHARE))
        ratios.append(np.quantile(cv2.dilate(steep, along)[edges] / (gentle[edges] + 1e-3), 0.75) if edges.any() else 1)
    squared = max(min(ratios), 1.01) ** 2
    return float(np.sqrt(max((COARSE_PX**2 - squared * FINE_PX**2) / (squared - 1), 0)))


def whole_frames_late(bursts: Sequence[Burst], rectifier: Rectifier) -> int:
    """The shift of the right frames that best lines up the rows, whatever fixed fault the rig has."""
    if (paired := _misfit_px(bursts, 0, rectifier)) < LEAST_MISFIT_PX:
        return 0
    shifts = {shift for burst in bursts for shift in burst.rights} - {0}
    best, shift = min(((_misfit_px(bursts, shift, rectifier), shift) for shift in shifts), default=(np.inf, 0))
    if not best < CLEARLY_BETTER * paired:
        return 0
    # With part of a frame left over no shift fits, and a stride's rhythm may favour a wrong one.
    is_sure = best < LEAST_MISFIT_PX or lag(bursts, rectifier, -shift).misfit_px <= lag(bursts, rectifier, 0).misfit_px
    return -shift if is_sure else 0


def lag(bursts: Sequence[Burst], rectifier: Rectifier, frames: int) -> Lag:
    """A camera that is t late sees each point lower by t times the speed at which the point sinks in the picture.

    That is fitted together with the rig's fixed faults. The deviation comes from leaving out one burst at a time.
    """
    seen = [found for burst in bursts if (found := _sinking(burst, -frames, rectifier)) is not None]
    if len(seen) < FEWEST_BURSTS:
        return Lag(frames)

    def fitted(parts: list[np.ndarray]) -> tuple[float, float, float]:
        rows = np.hstack(parts)
        found, deviations, misfit_px = robust_fit(rows[:-2], rows[-2], rows[-1], USUAL_FAULT_PX)
        return found[-1], deviations[-1], misfit_px

    rest_s, sd_s, misfit_px = fitted(seen)
    others = [fitted(seen[:out] + seen[out + 1 :])[0] for out in range(len(seen))]
    return Lag(frames, float(rest_s), float(np.hypot(sd_s, np.std(others) * np.sqrt(len(seen) - 1))), misfit_px)


def _misfit_px(bursts: Sequence[Burst], shift: int, rectifier: Rectifier) -> float:
    """The rows' median miss after one smooth correction for all pairs. The frames may be raw, rectified or swapped."""
    pairs = [(burst.lefts[0], burst.rights[shift]) for burst in bursts if shift in burst.rights]
    matches = [refined_matches(*pair, *match_features(*pair)) for pair in pairs]
    matches = [one for one in matches if len(one[0]) >= FEWEST_MATCHES]
    if len(matches) < max(FEWEST_BURSTS, len(pairs) / 2):
        return np.inf
    left_px, right_px, variance = map(np.concatenate, zip(*matches, strict=True))
    readings = [(left_px, right_px)]
    for side in (0, 1) if rectifier.remaps else ():
        readings.append((rectifier.rectified_pixels(left_px, side), rectifier.rectified_pixels(right_px, 1 - side)))
    return min(
        robust_fit(_fixed_terms(there, rectifier), there[:, 1] - here[:, 1], variance, USUAL_FAULT_PX)[2]
        for here, there in readings
    )


def _fixed_terms(pixels: np.ndarray, rectifier: Rectifier) -> np.ndarray:
    u, v = ((pixels - rectifier.pinhole[1:3]) / rectifier.pinhole.focal_px).T
    return np.array([np.ones(len(u)), u, v, u * v, v * v, u * u])


def _sinking(burst: Burst, shift: int, rectifier: Rectifier) -> np.ndarray | None:
    """A column a point: the fixed terms, its speed downward, and how much lower the right sees it, with a variance."""
    reach = next((reach for reach in (2, 1) if {-reach, reach} <= burst.lefts.keys()), 0)
    times_s = np.array([burst.times_s[step] - burst.times_s[0] for step in range(-reach, reach + 1)])
    if not (reach and shift in burst.rights and (np.diff(times_s) > 0).all()):
        return None
    left, right = rectifier.left(burst.lefts[0]), rectifier.right_as_calibrated(burst.rights[shift])
    corners = refined_matches(left, right, *match_features(left, right))
    if len(corners[0]) < FEWEST_MATCHES:
        return None
    left_px, right_px, variance = refined_matches(left, right, *match_grid(left, right, *corners[:2]))
    if len(left_px) < FEWEST_MATCHES:
        return None
    images = [cv2.equalizeHist(rectifier.left(burst.lefts[step])) for step in range(-reach, reach + 1)]
    path = [*_followed(images[reach::-1], left_px)[::-1], left_px, *_followed(images[reach:], left_px)]
    speed_px_s = np.linalg.inv(np.vander(times_s))[-2] @ np.array(path)[..., 1]  # of the polynomial through them
    rows = np.vstack([_fixed_terms(right_px, rectifier), speed_px_s, (right_px - left_px)[:, 1], variance])
    held = np.isfinite(speed_px_s)
    return np.ascontiguousarray(rows[:, held]) if held.sum() >= FEWEST_MATCHES else None


def _followed(images: list[np.ndarray], start_px: np.ndarray) -> list[np.ndarray]:
    """Where each later image shows the first one's points. NaN for those that do not lead back."""
    path, here, held = [], start_px.astype(np.float32), np.ones((len(start_px), 1), bool)
    for image, following in pairwise(images):
        there = cv2.calcOpticalFlowPyrLK(image, following, here, None, maxLevel=4)[0]
        back = cv2.calcOpticalFlowPyrLK(following, image, there, None, maxLevel=4)[0]
        held &= np.linalg.norm(back - here, axis=1, keepdims=True) < ROUND_TRIP_PX
        path.append(np.where(held, here := there, np.nan))
    return path
