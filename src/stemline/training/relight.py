"""Other light, weather, lenses and sensors."""

import cv2
import numpy as np
from numpy.random import Generator

from stemline.core.frame import size_of
from stemline.detector.layout import SQUASH


def relight(rng: Generator, image: np.ndarray) -> np.ndarray:
    size = size_of(image)
    saturation = 0.0 if rng.random() < 0.22 else rng.uniform(0.4, 1.5)
    colour = saturation * np.eye(3) + (1 - saturation) * np.array([0.114, 0.587, 0.299])
    if saturation:
        colour = rng.lognormal(0, 0.1, (3, 1)) * (colour + rng.normal(0, 0.04, (3, 3)))
    pixels = cv2.transform(image.astype(np.float32), colour * rng.lognormal(0, 0.3) / 255)

    def patches(low: float, high: float) -> np.ndarray:
        field = rng.uniform(low, high, (rng.integers(2, 5), rng.integers(2, 7), 1)).astype(np.float32)
        return cv2.resize(field.repeat(3, axis=2), size, interpolation=cv2.INTER_CUBIC)

    if rng.random() < 0.45:
        pixels *= patches(0.45, 1.6)
    if rng.random() < 0.2:  # haze and glare
        pixels += (1 - pixels) * np.maximum(patches(-0.3, 0.6), 0)
    if rng.random() < 0.06:
        pixels += (1 - pixels) * _sunbeams(rng, size)[..., None]
    lens = rng.random()
    if lens < 0.3:
        pixels = cv2.filter2D(pixels, -1, _streak(rng))
    elif lens < 0.47:
        pixels = cv2.GaussianBlur(pixels, (7, 3), rng.uniform(0.4, 1.6), sigmaY=0.5)
    elif lens < 0.61:
        pixels = cv2.addWeighted(pixels, 1.8, cv2.blur(pixels, (3, 3)), -0.8, 0)
    if rng.random() < 0.5:
        pixels += rng.standard_normal((*size[::-1], 1), dtype=np.float32) * float(rng.uniform(0, 0.025))
    dusk = rng.uniform(0.15, 0.6) if rng.random() < 0.12 else 1
    levels = np.linspace(0, 1, 256) ** rng.lognormal(0.05, 0.33)
    if rng.random() < 0.12:  # a sensor that cannot hold both sun and shade
        levels = np.minimum((levels * rng.uniform(1, 1.8)) ** rng.uniform(1.3, 2), 1)
    curve = (255 * dusk * levels).astype(np.uint8)
    image = cv2.LUT(cv2.convertScaleAbs(np.maximum(pixels, 0), alpha=255), curve)
    if rng.random() < 0.2:
        encoded = cv2.imencode(".jpg", image, [cv2.IMWRITE_JPEG_QUALITY, int(rng.integers(55, 95))])[1]
        image = np.asarray(cv2.imdecode(encoded, cv2.IMREAD_COLOR))
    return image


def _sunbeams(rng: Generator, size: tuple[int, int]) -> np.ndarray:
    y, x = np.indices(size[::-1], np.float32)
    across, down = x - float(rng.uniform(0, size[0])), 2 * (y - float(rng.uniform(-0.6, 0.5) * size[1]))
    beams = np.interp(np.arctan2(down, across), np.linspace(-np.pi, np.pi, 150), rng.random(150) ** 3)
    return (0.8 * beams * np.exp(-np.hypot(across, down) / rng.uniform(100, 350))).astype(np.float32)


def _streak(rng: Generator) -> np.ndarray:
    """The blur of a camera that turns or bobs while it exposes. A bob makes bark look as smooth as a pole."""
    angle = rng.normal(0 if rng.random() < 0.55 else np.pi / 2, 0.35)
    kernel, along = np.zeros((11, 19), np.float32), rng.uniform(1.5, 9) * np.linspace(-1, 1, 37)
    rows, columns = np.rint(5 + along * np.sin(angle) / SQUASH), np.rint(9 + along * np.cos(angle))
    np.add.at(kernel, (rows.astype(int), columns.astype(int)), 1 / len(along))
    return kernel
