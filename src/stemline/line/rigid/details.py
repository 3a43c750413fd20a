"""Telling a part that is partly covered from another thing with the same outline.

Cover comes in from the side and hides all that is under it. Holes or print that differ amid edges that agree do not.
"""

from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.compute import kernel
from stemline.line.rigid.alignment import PRESENCE, STRENGTH, align
from stemline.line.rigid.edges import surroundings
from stemline.line.rigid.pattern import Pattern
from stemline.line.rigid.picture import Picture
from stemline.line.rigid.probes import Probes
from stemline.line.rigid.pyramid import Pyramid

RIM_PITCHES = 2.5  # edges this near the outline may be lost to a neighbour that touches
FLATS, FLAT_WEIGHT = 48, 0.65
QUIET, LOUD = 0.2, 0.5  # the contrast of a flat place, as a share of that of the part's edges
LEAST_CONTRAST = 100.0  # of a step of 50 greys: beside fainter edges, mere dirt would be loud
FORGIVEN, COST, SWEEPING_COST = 0.03, 1.2, 8.0
COVER_WAYS, COVER_BANDS = 12, 24
RAGGED_SHARE = 0.2  # of a cover, what may stick out of its strip
LEAST_COVER = 0.02
SHOWN_COST = 2.0  # of calling a probe covered although it agrees


class Details(NamedTuple):
    """The judging probes, then some on flat places. `stakes` is what each counts for if it differs.

    `rim` weighs those on the outline, and `bands` says which strip each lies in, for each of several directions.
    """

    probes: Probes
    edge_count: int
    stakes: np.ndarray
    rim: np.ndarray
    bands: np.ndarray

    @staticmethod
    def of(pattern: Pattern) -> "Details":
        edges, outline = pattern.judging, pattern.outline.astype(np.float32)
        loud, own_pose = max(edges.weights @ edges.contrast, LEAST_CONTRAST), np.array([[pattern.picture.centre, 1]])
        flats = _flat_places(pattern.picture, edges.pitch_px)
        strengths = align(edges.with_flats(flats, loud), pattern.picture.pyramid, own_pose, 0)[0, STRENGTH]
        flats = flats[strengths[len(edges.centres) :] < QUIET]
        probes = edges.with_flats(flats, loud)
        depths = np.array([cv2.pointPolygonTest(outline, (p.real, p.imag), True) for p in probes.centres.tolist()])
        stakes = np.append(edges.weights * pattern.picture.steps(edges), np.full(len(flats), FLAT_WEIGHT / FLATS))
        along = (probes.centres * np.exp(1j * np.pi * np.arange(COVER_WAYS) / COVER_WAYS)[:, None]).real
        along -= along.min(axis=1, keepdims=True)
        bands = (along * (COVER_BANDS / (along.max(axis=1, keepdims=True) + 1))).astype(np.int64)
        is_inner = depths > RIM_PITCHES * edges.pitch_px
        rim = probes.weights * ~is_inner
        return Details(probes, len(edges.centres), stakes * is_inner, rim / max(rim.sum(), 1e-9), bands)

    def penalties(self, scene: Pyramid, poses: np.ndarray) -> np.ndarray:
        """What each pose's score loses by the inner details that differ, beyond those that one cover would explain."""
        verdicts = align(self.probes, scene, poses, 0)
        differing = 1 - verdicts[:, PRESENCE]
        if (flats := verdicts[:, STRENGTH, self.edge_count :]).size:
            noise = np.sort(flats)[:, flats.shape[1] // 6, None]
            differing[:, self.edge_count :] = np.interp(flats - noise, (QUIET, LOUD), (0, 1))
        left = unexplained(differing, self.probes.weights, self.stakes, self.bands)
        # Where the outline itself fits poorly, as under a hard lamp, as much is expected of the details.
        left = np.maximum(left - FORGIVEN - differing @ self.rim * self.stakes[: self.edge_count].sum(), 0)
        # Real parts differ here and there, as in their solder. Another thing differs in much of what it has.
        return left * (COST + SWEEPING_COST * left / max(self.stakes.sum(), 0.2))


def _flat_places(picture: Picture, pitch_px: float) -> np.ndarray:
    """Spread evenly over where the part is flat. What is as bright as its surroundings may be a hole."""
    small = picture.shrunk(pitch_px)
    image, trust = cv2.blur(small.image, (3, 3)), small.trust
    spread = cv2.morphologyEx(image, cv2.MORPH_GRADIENT, np.ones((7, 7), np.uint8))
    strong = np.percentile(spread[trust > 0], 90)
    stands_out = np.abs(image - np.median(image[surroundings(trust > 0)])) > 0.15 * strong
    rows, columns = np.nonzero((spread < 0.25 * strong) & stands_out & (trust > 127))
    picked = np.random.default_rng(0).permutation(len(rows))[: min(FLATS, len(rows) // 8)]
    return (columns[picked] + 1j * rows[picked] - small.centre) * pitch_px


@kernel
def unexplained(differing: np.ndarray, weights: np.ndarray, stakes: np.ndarray, bands: np.ndarray) -> np.ndarray:
    """For each row, sum stakes differing outside the straight strip that best passes for a cover.

    That is the run of bands, in any of their directions, with the most weight of edges that differ, less those that
    agree. It reaches a band further on each side, where the cover's own outline lies.
    """
    left = np.empty(len(differing))
    for row in range(len(differing)):
        best, hidden, total = LEAST_COVER, 0.0, 0.0
        for way in range(len(bands)):
            gains, before = np.zeros(COVER_BANDS), np.zeros(COVER_BANDS + 1)
            for i in range(bands.shape[1]):
                gains[bands[way, i]] += weights[i] * (differing[row, i] - SHOWN_COST * (1 - differing[row, i]))
                before[bands[way, i] + 1] += stakes[i] * differing[row, i]
            for band in range(COVER_BANDS):
                before[band + 1] += before[band]
            run, start, total = 0.0, 0, before[-1]
            for band in range(COVER_BANDS):
                run, start = (run + gains[band], start) if run > 0 else (gains[band], band)
                if run > best:
                    best, hidden = (
                        run,
                        before[min(band + 2, COVER_BANDS)] - before[max(start - 1, 0)] + RAGGED_SHARE * run,
                    )
        left[row] = total - hidden
    return left
