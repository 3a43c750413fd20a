"""Draws training crops: rendered views, real photos, and each pasted over the other."""

from dataclasses import replace

import cv2
import numpy as np
from numpy.random import Generator

from stemline.detector.layout import SQUASH
from stemline.training.photos import Photos
from stemline.training.targets import BACKGROUND, OUTLINE_POINTS, UNLABELLED, Labelled

CROP = (256, 160)


def draw(rng: Generator, views: list[Labelled], photos: Photos) -> Labelled:
    kind = rng.random() if photos.masked else 0
    if kind < 0.42:
        sample = _crop(rng, _any(rng, views))
    elif kind < 0.68:
        view = _crop(rng, _any(rng, views))
        assert view.depth_m is not None
        near = view.depth_m < rng.uniform(5, 22)
        if rng.random() < 0.5:
            near &= view.owner != BACKGROUND
        sample = _paste(view, near, _background(rng, photos))
    elif kind < 0.84:
        sample = _crop(rng, _any(rng, photos.masked))
    else:
        sample = _background(rng, photos) if rng.random() < 0.7 else _crop(rng, _any(rng, views))
        for _ in range(rng.integers(0, 4)):
            stem = _crop(rng, _any(rng, photos.masked), narrowing=rng.uniform(0.2, 1))
            sample = _paste(replace(stem, ends_known=stem.ends_known & [False, True]), stem.owner != UNLABELLED, sample)
    return replace(sample, image=_relight(rng, sample.image))


def _any(rng: Generator, samples: list[Labelled]) -> Labelled:
    return samples[rng.integers(len(samples))]


def _background(rng: Generator, photos: Photos) -> Labelled:
    """A real photo. Upright, it may hold unlabelled stems; on its side it holds none, and its walls still stand."""
    forest = rng.random() < 0.6
    image = photos.forests[rng.integers(len(photos.forests))] if forest else _any(rng, photos.masked).image
    sideways = not forest or rng.random() < 0.5
    if sideways:
        image = cv2.rotate(image, int(rng.choice([cv2.ROTATE_90_CLOCKWISE, cv2.ROTATE_90_COUNTERCLOCKWISE])))
    owner = np.full(image.shape[:2], BACKGROUND if sideways else UNLABELLED, np.uint8)
    return _crop(rng, Labelled(image, owner, np.zeros((0, OUTLINE_POINTS, 3)), np.zeros((0, 2), bool)))


def _crop(rng: Generator, sample: Labelled, narrowing: float = 1) -> Labelled:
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
    numbers = numbers[(numbers != BACKGROUND) & (numbers != UNLABELLED)][: UNLABELLED - 1 - len(back.outlines)]
    renumber = np.full(256, UNLABELLED, np.uint8)
    renumber[BACKGROUND], renumber[numbers] = BACKGROUND, len(back.outlines) + 1 + np.arange(len(numbers))
    alpha = cv2.GaussianBlur(mask.astype(np.float32), (3, 3), 0.6)
    # Bring the two parts' colours nearer, or the seam alone would give the stem away.
    gain = ((np.array(cv2.mean(back.image)) + 10) / (np.array(cv2.mean(front.image)) + 10)) ** 0.7
    return Labelled(
        cv2.blendLinear(cv2.transform(front.image, np.diag(gain[:3])), back.image, alpha, 1 - alpha),
        np.where(mask, renumber[front.owner], back.owner),
        np.concatenate([back.outlines, front.outlines[numbers - 1]]),
        np.concatenate([back.ends_known, front.ends_known[numbers - 1]]),
    )


def _relight(rng: Generator, image: np.ndarray) -> np.ndarray:
    """Other light, lenses and sensors."""
    saturation = 0.0 if rng.random() < 0.22 else rng.uniform(0.4, 1.5)
    colour = saturation * np.eye(3) + (1 - saturation) * np.array([0.114, 0.587, 0.299])
    if saturation:
        colour = rng.lognormal(0, 0.1, (3, 1)) * (colour + rng.normal(0, 0.04, (3, 3)))
    pixels = cv2.transform(image.astype(np.float32), colour * rng.lognormal(0, 0.3) / 255)

    def patches(low: float, high: float) -> np.ndarray:
        field = rng.uniform(low, high, (rng.integers(2, 5), rng.integers(2, 7), 1)).astype(np.float32)
        return cv2.resize(field.repeat(3, axis=2), CROP, interpolation=cv2.INTER_CUBIC)

    if rng.random() < 0.5:
        pixels *= patches(0.45, 1.6)
    if rng.random() < 0.25:  # haze and glare
        pixels += (1 - pixels) * np.maximum(patches(-0.3, 0.6), 0)
    if rng.random() < 0.35:
        pixels = cv2.GaussianBlur(pixels, (7, 3), rng.uniform(0.4, 1.6), sigmaY=0.5)
    elif rng.random() < 0.25:
        pixels = cv2.addWeighted(pixels, 1.8, cv2.blur(pixels, (3, 3)), -0.8, 0)
    if rng.random() < 0.5:
        pixels += rng.standard_normal((*CROP[::-1], 1), dtype=np.float32) * float(rng.uniform(0, 0.025))
    curve = (255 * np.linspace(0, 1, 256) ** rng.lognormal(0.05, 0.3)).astype(np.uint8)
    image = cv2.LUT(cv2.convertScaleAbs(np.maximum(pixels, 0), alpha=255), curve)
    if rng.random() < 0.25:
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(45, 95))])[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return image
