"""Draws training crops: rendered views, real photos, and each pasted over the other."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from stemline.detector.layout import SQUASH
from stemline.training.photos import Photos
from stemline.training.relight import relight
from stemline.training.targets import BACKGROUND, BUILT, MOST_STEMS, UNLABELLED, Labelled

CROP = (256, 160)
BATCH = 16


def draw(rng: Generator, views: list[Labelled], photos: Photos) -> Labelled:
    kind = rng.random() if photos.masked else 0
    if kind < 0.38:
        sample = crop(rng, _any(rng, views))
    elif kind < 0.56:
        view = crop(rng, _any(rng, views))
        assert view.depth_m is not None
        near = view.depth_m < rng.uniform(5, 22)
        if rng.random() < 0.5:
            near &= view.owner != BACKGROUND
        sample = _paste(view, near, _background(rng, photos))
    elif kind < 0.68:
        sample = crop(rng, _any(rng, photos.streets if photos.streets and rng.random() < 0.45 else photos.masked))
    elif kind < 0.84 and photos.whole:
        sample = crop(rng, _any(rng, photos.whole))
    else:
        sample = _background(rng, photos) if rng.random() < 0.75 else crop(rng, _any(rng, views))
        for _ in range(rng.integers(0, 4)):
            if photos.whole and rng.random() < 0.35:
                wood = crop(rng, _any(rng, photos.whole))
                listed = 1 + np.flatnonzero(wood.ends_known[:, 1] & (rng.random(len(wood.outlines)) < 0.5))
                sample = _paste(wood, np.isin(wood.owner, listed), sample)
                continue
            stem = crop(rng, _any(rng, photos.masked), narrowing=rng.uniform(0.2, 1))
            sample = _paste(replace(stem, ends_known=stem.ends_known & [False, True]), stem.owner != UNLABELLED, sample)
    return sample.showing(relight(rng, sample.image))


def batch_of(samples: list[Labelled]) -> tuple[np.ndarray, np.ndarray]:
    return np.stack([sample.image for sample in samples]), np.stack([sample.targets() for sample in samples])


def _any(rng: Generator, samples: list[Labelled]) -> Labelled:
    return samples[rng.integers(len(samples))]


def _background(rng: Generator, photos: Photos) -> Labelled:
    """A real photo. Upright, it may hold unlabelled stems; on its side it holds none, and its walls still stand."""
    kind = rng.random()
    if kind < 0.25 and photos.stemless:
        return crop(rng, Labelled.without_stems(photos.stemless[rng.integers(len(photos.stemless))], BUILT))
    image = photos.forests[rng.integers(len(photos.forests))] if kind < 0.75 else _any(rng, photos.masked).image
    if kind < 0.5:
        return crop(rng, _any(rng, photos.whole) if photos.whole else Labelled.without_stems(image, UNLABELLED))
    turn = int(rng.choice([cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_90_COUNTERCLOCKWISE]))
    return crop(rng, Labelled.without_stems(cv2.rotate(image, turn), BACKGROUND))


def crop(rng: Generator, sample: Labelled, narrowing: float = 1) -> Labelled:
    """Scale, squash, shear and mirror. `narrowing` below 1 makes stems thinner, and leaves the sides unlabelled."""
    height, width = sample.owner.shape
    scale_y = CROP[1] / height * (1 + 0.9 * rng.random() ** 2)
    scale_x = max(scale_y * SQUASH * rng.uniform(0.8, 1.25), CROP[0] / width) * narrowing * rng.choice([-1, 1])
    slack = np.abs(np.array([width * abs(scale_x), height * scale_y]) - CROP)
    linear = np.array([[scale_x, rng.normal(0, 0.05) * scale_y], [0, scale_y]])
    shift = np.array(CROP) / 2 - linear @ [width / 2, height / 2] + rng.uniform(-0.5, 0.5, 2) * slack
    matrix = np.column_stack([linear, shift])

    def warp(plane: np.ndarray, flags: int, border: int) -> np.ndarray:
        return cv2.warpAffine(plane, matrix, CROP, flags=flags, borderMode=border, borderValue=UNLABELLED)

    image = sample.image if narrowing > 0.6 else cv2.blur(sample.image, (3, 1))
    outlines = np.dstack([sample.outlines[..., :2] @ linear.T + shift, sample.outlines[..., 2] * abs(scale_x)])
    return Labelled(
        warp(image, cv2.INTER_LINEAR, cv2.BORDER_REFLECT),
        warp(sample.owner, cv2.INTER_NEAREST, cv2.BORDER_CONSTANT),
        outlines,
        sample.ends_known,
        None if sample.depth_m is None else warp(sample.depth_m, cv2.INTER_NEAREST, cv2.BORDER_REFLECT),
    )


def _paste(front: Labelled, mask: np.ndarray, back: Labelled) -> Labelled:
    numbers = np.unique(front.owner[mask])
    numbers = numbers[(numbers != BACKGROUND) & (numbers < BUILT)][: max(MOST_STEMS - len(back.outlines), 0)]
    renumber = np.full(256, UNLABELLED, np.uint8)
    renumber[[BACKGROUND, BUILT]] = BACKGROUND, BUILT
    renumber[numbers] = len(back.outlines) + 1 + np.arange(len(numbers))
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0.6)
    # Bring the two parts' colours nearer, or the seam alone would give the stem away.
    gain = ((np.array(cv2.mean(back.image)) + 10) / (np.array(cv2.mean(front.image)) + 10)) ** 0.7
    return Labelled(
        cv2.blendLinear(cv2.transform(front.image, np.diag(gain[:3])), back.image, alpha, 1 - alpha),
        np.where(mask, renumber[front.owner], back.owner),
        np.concatenate([back.outlines, front.outlines[numbers - 1]]),
        np.concatenate([back.ends_known, front.ends_known[numbers - 1]]),
    )
