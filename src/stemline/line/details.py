"""Telling a part that is partly covered from another thing with the same outline.

Cover comes in from the side and hides all that is under it. Holes or print that differ amid edges that agree do not.
"""

from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.compute import kernel
from stemline.line.alignment import PRESENCE, STRENGTH, align
from stemline.line.pattern import Pattern
from stemline.line.probes import Probes
from stemline.line.pyramid import Pyramid, level_for, read

RIM_PITCHES = 2.5  # edges this near the outline may be lost to a neighbour that touches
FLATS, FLAT_WEIGHT = 48, 0.4
QUIET, LOUD = 0.35, 0.7  # the contrast of a flat place, as a share of that of the part's edges
FORGIVEN, COST = 0.03, 3.0
COVER_WAYS, COVER_BANDS = 12, 24
RAGGED_SHARE = 0.2  # of a cover, what may stick out of its strip
SHOWN_COST = 2.0  # of calling a probe covered although it agrees


class Details(NamedTuple):
    """The judging probes, then some on flat places. `stakes` is what each counts for if it differs."""

    probes: Probes
    edge_count: int
    stakes: np.ndarray
    bands: np.ndarray

    @staticmethod
    def of(pattern: Pattern) -> "Details":
        edges, outline = pattern.judging, pattern.outline.astype(np.float32)
        flats = pattern.picture.flat_places(edges.pitch_px, FLATS)
        probes = edges.with_flats(flats)
        depths = np.array([cv2.pointPolygonTest(outline, (p.real, p.imag), True) for p in probes.centres.tolist()])
        stakes = np.append(edges.weights * _steps(pattern), np.full(len(flats), FLAT_WEIGHT / FLATS))
        along = (probes.centres * np.exp(1j * np.pi * np.arange(COVER_WAYS) / COVER_WAYS)[:, None]).real
        along -= along.min(axis=1, keepdims=True)
        bands = (along * (COVER_BANDS / (along.max(axis=1, keepdims=True) + 1))).astype(np.int64)
        return Details(
            probes,
            len(edges.centres),
            np.array(
                [
                    np.append(edges.weights, stakes[len(edges.weights) :]),
                    stakes * (depths > RIM_PITCHES * edges.pitch_px),
                ]
            ),
            bands,
        )

    def penalties(self, scene: Pyramid, poses: np.ndarray) -> np.ndarray:
        """What each pose's score loses by the inner details that differ, beyond those that one cover would explain."""
        verdicts = align(self.probes, scene, poses, 0)
        differing = 1 - verdicts[:, PRESENCE]
        differing[:, self.edge_count :] = np.interp(verdicts[:, STRENGTH, self.edge_count :], (QUIET, LOUD), (0, 1))
        return COST * np.maximum(unexplained(differing, self.stakes, self.bands, self.edge_count) - FORGIVEN, 0)


def _steps(pattern: Pattern) -> np.ndarray:
    """How much of each edge's contrast is left a little way off. Relief leaves none, and changes as a part turns."""
    edges, picture = pattern.judging, pattern.picture
    level = level_for(edges.pitch_px)
    along = (
        edges.centres
        + picture.centre
        + np.array([-3.5, -2.5, -1, 1, 2.5, 3.5])[:, None] * edges.pitch_px * edges.normals
    )
    greys = read(picture.pyramid[level], along / 2**level)
    left = (greys[4:].mean(axis=0) - greys[:2].mean(axis=0)) / np.maximum(greys[3] - greys[2], 1)
    return np.interp(left, (0.3, 0.7), (0, 1)) * np.interp(edges.weights / edges.weights.max(), (0.3, 0.7), (0, 1))


@kernel
def unexplained(differing: np.ndarray, stakes: np.ndarray, bands: np.ndarray, edge_count: int) -> np.ndarray:
    """For each row, sum stakes[1] differing outside the straight strip that best passes for a cover.

    That is the run of bands, in any of their directions, with the most stakes[0] that differ less the edges that agree.
    """
    left = np.empty(len(differing))
    for row in range(len(differing)):
        best, hidden, total = 0.0, 0.0, 0.0
        for way in range(len(bands)):
            gains, inner = np.zeros(COVER_BANDS), np.zeros(COVER_BANDS)
            for i in range(bands.shape[1]):
                shown = SHOWN_COST * (1 - differing[row, i]) if i < edge_count else 0.0
                gains[bands[way, i]] += stakes[0, i] * (differing[row, i] - shown)
                inner[bands[way, i]] += stakes[1, i] * differing[row, i]
            run = run_inner = total = 0.0
            for band in range(COVER_BANDS):
                if run < 0:
                    run = run_inner = 0.0
                run, run_inner, total = run + gains[band], run_inner + inner[band], total + inner[band]
                if run > best:
                    best, hidden = run, run_inner
        left[row] = total - hidden - RAGGED_SHARE * best
    return left
