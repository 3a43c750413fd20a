"""What things that are not the part score as it, and so the score that it needs."""

import math
from functools import lru_cache

import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import size_of
from stemline.filters.variants import with_noise
from stemline.line.clutter import clutter
from stemline.line.match import SearchSettings
from stemline.line.rigid.face import Face
from stemline.line.rigid.pattern import Pattern
from stemline.line.rigid.picture import Picture
from stemline.line.rigid.probes import Probes
from stemline.line.rigid.scene import Scene

LEAST_SCORE, MOST_SCORE, MARGIN = 0.55, 0.86, 0.06
FEWEST_PROBES = 8
LEAST_NOISE_SD, ABOVE_NOISE = 2.0, 2.0
CLUTTER_PX = 900
STRAIGHT_LINES = 3  # as of a rail, a seam and the end of a tray


def refuse_if_plain(pattern: Pattern) -> None:
    probes = pattern.judging
    if len(probes.centres) < FEWEST_PROBES or len(pattern.catching.centres) < 3:
        raise _too_plain("the box holds next to no edges")
    if abs(probes.weights @ probes.normals**2) > 0.97:
        raise _too_plain("its edges all run one way, so that it could lie anywhere along them")
    if _strong_contrast(probes) < ABOVE_NOISE * _strong_contrast(pattern.judges_of(_grain(pattern.picture))):
        raise _too_plain("its edges are no clearer than the grain of the picture")


def needed_score(face: Face) -> float:
    """Above all that chance shapes and straight lines score."""
    scores = _scores_in_clutter(face)
    if np.sum(scores > MOST_SCORE + MARGIN) >= 3:
        raise _too_plain(f"chance shapes score up to {scores.max():.2f} as it")
    return above(max(scores.max(initial=0), _straight_share(face.pattern.judging)))


def above(score: float) -> float:
    return round(min(max(float(score) + MARGIN, LEAST_SCORE), MOST_SCORE), 2)


def _too_plain(cause: str) -> InputError:
    return InputError(
        f"The part is too plain to find: {cause}. "
        "Draw the box round the whole part with a little of the belt, or light it so that its edges show."
    )


def _strong_contrast(probes: Probes) -> float:
    return float(np.percentile(probes.contrast, 80)) if len(probes.contrast) else 0.0


def _grain(picture: Picture) -> Picture:
    """Nothing but noise, as strong as the picture's. For white noise the Laplacian's median size is 3 deviations."""
    sd = np.median(np.abs(cv2.Laplacian(picture.image, cv2.CV_16S))[picture.trust > 0]) / 3
    blank = np.full(size_of(picture.image)[::-1], 128, np.uint8)
    return Picture(
        with_noise(blank, max(float(sd), LEAST_NOISE_SD), np.random.default_rng(0)), picture.trust, picture.centre
    )


def _straight_share(probes: Probes) -> float:
    """The most weight that a few straight lines pass through."""
    along = probes.normals[:, None].conj()
    apart, aligned = (
        np.abs(((probes.centres - probes.centres[:, None]) * along).real),
        np.abs((probes.normals * along).real),
    )
    in_line, left = (apart < 1.5 * probes.pitch_px) & (aligned > 0.9), probes.weights
    for _ in range(STRAIGHT_LINES):
        left = left * ~in_line[(in_line @ left).argmax()]
    return float(1 - left.sum())


def _scores_in_clutter(face: Face) -> np.ndarray:
    """The clutter is drawn as small as the probes can see."""
    scale = 2.0 ** -math.floor(math.log2(face.pattern.judging.pitch_px))
    scene = Scene(_heap(face.pattern.side_px * scale))
    search = SearchSettings().model_copy(update={"min_scale": scale, "max_scale": scale})
    lot = face.find(scene, search, LEAST_SCORE - MARGIN)
    return lot.found.scores[lot.genuine]


@lru_cache(maxsize=8)
def _heap(side_px: float) -> np.ndarray:
    """Kept, since a count that learns a part's other faces needs the same one while its belt runs."""
    return cv2.GaussianBlur(clutter((CLUTTER_PX, CLUTTER_PX), side_px, np.random.default_rng(1)), (3, 3), 0)
