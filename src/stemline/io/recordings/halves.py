"""Two cameras in one picture."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from stemline.core.frame import MIN_SIDE_PX, Frame, as_grey, size_of
from stemline.io.recordings.footage import Footage, Frames
from stemline.io.sources import Warn

SIDE_BY_SIDE, TOP_BOTTOM, SINGLE = LAYOUTS = ("side-by-side", "top-bottom", "single")
LEAST_MATCHES = 20
LEAST_PARALLAX_PX = 1.5


def tell_layout(images: Iterable[np.ndarray], has_rig: bool = False) -> str:
    """By the first picture that shows anything. `has_rig` says that a stereo pair is expected.

    A pair's halves have the same things on about the same rows. So do those of a repetitive scene, but they join
    smoothly or show no parallax. Those two doubts are waived for a picture at least twice as wide as high.
    """
    is_wide = False
    for image in islice(images, 30):
        grey, (width, height) = as_grey(image), size_of(image)
        is_wide = width >= 2 * height
        if grey[::4, ::4].std() > 5:
            for layout, across in ((SIDE_BY_SIDE, grey), (TOP_BOTTOM, grey.T)):
                is_likely = has_rig or (is_wide and layout == SIDE_BY_SIDE)
                can_halve = across.shape[1] % 2 == 0 and across.shape[1] >= 2 * MIN_SIDE_PX
                if can_halve and (is_likely or _has_seam(across)):
                    shifts_px = _shifts_along_rows(*split(grey, layout))
                    if len(shifts_px) >= LEAST_MATCHES and (is_likely or _has_parallax(shifts_px)):
                        return layout
            break
    return SIDE_BY_SIDE if has_rig and is_wide else SINGLE


def split(image: np.ndarray, layout: str) -> tuple[np.ndarray, np.ndarray]:
    """The left camera is on the left, or on top."""
    if layout == TOP_BOTTOM:
        half = len(image) // 2
        return image[:half], image[half : 2 * half]
    half = image.shape[1] // 2
    return np.ascontiguousarray(image[:, :half]), np.ascontiguousarray(image[:, half : 2 * half])


def halved(whole: Footage, layout: str) -> Footage:
    def frames(warn: Warn, start: int) -> Frames:
        return (Frame(*split(frame.left, layout), frame.time_s) for frame in whole.frames(warn, start))

    width, height = whole.size
    size = (width, height // 2) if layout == TOP_BOTTOM else (width // 2, height)
    return replace(whole, layout=f"{whole.layout}, {layout}", size=size, frames=frames, is_stereo=True)


def _has_seam(grey: np.ndarray) -> bool:
    """Whether the middle is a sharper step than those near it, or a black border."""
    middle = grey.shape[1] // 2
    strip = grey[:, middle - 8 : middle + 8].astype(float)
    steps = np.abs(strip[:, 2:] - strip[:, :-2]).mean(axis=0)  # over two pixels, as scaling blurs the seam
    return bool(steps[6:8].min() > 1.25 * np.median(steps) or np.median(strip[:, 7:9]) < 20)


def _shifts_along_rows(left: np.ndarray, right: np.ndarray) -> np.ndarray:
    from stemline.stereo.features import match_features  # SciPy is slow to load

    here, there = match_features(left, right)
    shifts_px = here - there
    return shifts_px[np.abs(shifts_px[:, 1]) < 0.05 * len(left), 0]


def _has_parallax(shifts_px: np.ndarray) -> bool:
    return bool(np.percentile(np.abs(shifts_px), 75) >= LEAST_PARALLAX_PX)
