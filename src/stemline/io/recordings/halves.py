"""Two cameras in one picture."""

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice

import numpy as np

from stemline.core.frame import MIN_SIDE_PX, Frame, as_grey, size_of
from stemline.io.recordings.footage import Footage, Frames
from stemline.io.sources import Warn
from stemline.stereo.features import match_features

SIDE_BY_SIDE, TOP_BOTTOM, SINGLE = LAYOUTS = ("side-by-side", "top-bottom", "single")
LEAST_MATCHES = 20
LEAST_PARALLAX_PX = 1.5
FAINT_SEAM, PLAIN_SEAM = 1.75, 3.0


def tell_layout(images: Iterable[np.ndarray], has_rig: bool = False) -> str:
    """By the first picture that shows anything. `has_rig` says that a stereo pair is expected.

    A pair's halves have the same things on about the same rows. So do those of a repetitive scene, but there most
    likenesses lie elsewhere, the halves join smoothly, or nothing shows parallax.
    """
    is_wide = False
    for image in islice(images, 30):
        grey, (width, height) = as_grey(image), size_of(image)
        is_wide = width >= 2 * height
        if grey[::4, ::4].std() > 5:
            support = {SINGLE: LEAST_MATCHES - 1, TOP_BOTTOM: _support(grey, TOP_BOTTOM, has_rig)}
            support[SIDE_BY_SIDE] = _support(grey, SIDE_BY_SIDE, has_rig or is_wide)
            if (layout := max(support, key=support.__getitem__)) != SINGLE:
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


def _support(grey: np.ndarray, layout: str, is_likely: bool) -> int:
    """How many corners the halves share on the same rows, or 0 if other signs are against a pair."""
    across = grey if layout == SIDE_BY_SIDE else grey.T
    if across.shape[1] % 2 or across.shape[1] < 2 * MIN_SIDE_PX:
        return 0
    if (seam := _seam(across)) < FAINT_SEAM and not is_likely:
        return 0
    left, right = split(grey, layout)
    apart_px = np.abs(np.subtract(*match_features(left, right)))
    along_px = apart_px[apart_px[:, 1] < 0.05 * len(left), 0]
    share = len(along_px) / max(len(apart_px), 1)
    if is_likely:
        return len(along_px) if seam >= FAINT_SEAM or share > 1 / 2 else 0
    is_enough = share > (1 / 3 if seam >= PLAIN_SEAM else 1 / 2)
    return len(along_px) if is_enough and np.percentile(along_px, 75) >= LEAST_PARALLAX_PX else 0


def _seam(grey: np.ndarray) -> float:
    """How many times sharper the step at the middle is than those near it. A black border counts as a faint seam."""
    middle = grey.shape[1] // 2
    strip = grey[:, middle - 8 : middle + 8].astype(float)
    steps = np.abs(strip[:, 2:] - strip[:, :-2]).mean(axis=0)  # over two pixels, as scaling blurs the seam
    is_black = np.percentile(strip[:, 7:9], 90) < 20
    return float(max(steps[6:8].min() / max(np.median(steps), 0.5), FAINT_SEAM * is_black))
