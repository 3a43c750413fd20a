"""The edges in a picture of a part, without those of its shadow and of what it lies on."""

from typing import NamedTuple

import cv2
import numpy as np

from stemline.line.rigid.pyramid import Pyramid, level_for

FAINTEST_SHARE = 0.12  # of the part's strong edges
FAINTEST_GREYS = 1.0  # a step between samples
ABOVE_BACKGROUND = 2.5
BOX_ALONE_SHARE = 0.9  # a box that takes more of its picture has no surroundings to speak of
DEEPEST_SHADOW = 0.45  # of the brightness of the belt
SHADOW_TRUST = 0.25  # it may yet be a darker piece of the part


class Edges(NamedTuple):
    """Pixels of the pyramid's level that suits `pitch_px`, the strongest first. Normals point to the bright side."""

    image: np.ndarray
    pitch_px: float
    rows: np.ndarray
    columns: np.ndarray
    normals: np.ndarray
    trusted: np.ndarray

    @staticmethod
    def find(picture: Pyramid, trust: np.ndarray, pitch_px: float) -> "Edges":
        """`trust` is 0 off the part, and up to 255 where its edges are most reliable."""
        level = level_for(pitch_px)
        image, shrink, step = picture[level], 2**level, pitch_px / 2**level
        smooth, trusted = cv2.GaussianBlur(image.astype(np.float32), (0, 0), 0.6 * step), trust[::shrink, ::shrink]
        slopes, in_box = _slopes(smooth) * np.float32(step), trusted > 0
        strength = np.abs(slopes)
        rows, columns = at = np.nonzero(in_box & (strength > _faintest(strength, in_box)) & _ridges(slopes, strength))
        trusted = trusted[at] / np.float32(255)
        if len(rows) and _lies_on_something(strength, in_box, strength[at]):
            trusted *= _is_own(rows, columns, smooth, strength, surroundings(in_box))
            is_shadow = np.abs(_slopes(_unshadowed(smooth, in_box))[at]) * step < 0.3 * strength[at]
            trusted[is_shadow] *= SHADOW_TRUST
        order = np.argsort(-strength[at] * trusted, kind="stable")[: np.count_nonzero(trusted)]
        return Edges(image, pitch_px, rows[order], columns[order], (slopes[at] / strength[at])[order], trusted[order])

    @property
    def shrink(self) -> int:
        return int(2 ** level_for(self.pitch_px))

    @property
    def places(self) -> np.ndarray:
        return (self.columns + 1j * self.rows) * self.shrink


def surroundings(in_box: np.ndarray) -> np.ndarray:
    """What lies outside the box or, where that is next to nothing, the picture's rim."""
    return ~in_box if in_box.mean() <= BOX_ALONE_SHARE else _rim(np.ones_like(in_box))


def _rim(in_box: np.ndarray) -> np.ndarray:
    return cv2.erode(in_box.astype(np.uint8), np.ones((3, 3), np.uint8), borderValue=(0,)) == 0


def _slopes(image: np.ndarray) -> np.ndarray:
    return cv2.Sobel(image, -1, 1, 0, scale=1 / 8) + 1j * cv2.Sobel(image, -1, 0, 1, scale=1 / 8)


def _faintest(strength: np.ndarray, in_box: np.ndarray) -> float:
    """Weaker edges are taken for noise, or for the grain of what the part lies on."""
    if not in_box.any():
        return np.inf
    middling, high, highest = np.percentile(strength[in_box], [50, 97, 99.5])
    strong, background = max(high, highest / 2), min(np.median(strength[_rim(in_box)]), middling)
    return float(max(FAINTEST_SHARE * strong, min(ABOVE_BACKGROUND * background, 0.45 * strong), FAINTEST_GREYS))


def _ridges(slopes: np.ndarray, strength: np.ndarray) -> np.ndarray:
    """Where an edge is no weaker than on either side of it."""
    padded = np.pad(strength, 1, "edge")
    level = (strength >= padded[1:-1, :-2]) & (strength >= padded[1:-1, 2:])
    upright = (strength >= padded[:-2, 1:-1]) & (strength >= padded[2:, 1:-1])
    return np.where(np.abs(slopes.real) > np.abs(slopes.imag), level, upright)


def _lies_on_something(strength: np.ndarray, in_box: np.ndarray, own: np.ndarray) -> bool:
    """A picture that is all box may have been cut from within the part. Then edges run out through its rim."""
    inner_rim = _rim(~_rim(~_rim(np.ones_like(in_box))))
    return bool(
        in_box.mean() <= BOX_ALONE_SHARE or np.percentile(strength[inner_rim], 95) < 0.15 * np.percentile(own, 90)
    )


def _is_own(
    rows: np.ndarray, columns: np.ndarray, smooth: np.ndarray, strength: np.ndarray, outside: np.ndarray
) -> np.ndarray:
    """Which edges are strong, or lie amid strong ones without being marks on the belt that show through a hole."""
    own = strength[rows, columns]
    strong, marks = np.percentile(own, 90), np.percentile(strength[outside], 99)
    is_strong = own >= np.clip(1.2 * marks, 0.3 * strong, 0.7 * strong)
    hull = cv2.convexHull(np.column_stack([columns, rows])[is_strong].astype(np.int32))
    is_amid = cv2.fillConvexPoly(np.zeros(strength.shape, np.uint8), hull, 1)[rows, columns] > 0
    is_like_belt = np.abs(smooth[rows, columns] - np.median(smooth[outside])) < 0.7 * strong
    return is_strong | (is_amid & ~(is_like_belt & (own < min(1.5 * marks, 0.35 * strong))))


def _unshadowed(smooth: np.ndarray, in_box: np.ndarray) -> np.ndarray:
    """With every grey that a shadow on the belt could have made the same. A dark part keeps half of its contrast."""
    belt = np.median(smooth[surroundings(in_box)])
    offsets = smooth[in_box] - belt
    body = np.median(offsets[np.abs(offsets) >= 0.4 * np.percentile(np.abs(offsets), 97)])
    deepest = max(DEEPEST_SHADOW * belt, belt + body / 2 if body < 0 else 0)
    return smooth - np.clip(smooth, deepest, belt)
