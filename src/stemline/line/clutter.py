"""Made-up scenes that hold no part."""

import cv2
import numpy as np


def clutter(size: tuple[int, int], thing_px: float, rng: np.random.Generator) -> np.ndarray:
    """A grey heap of ovals, slabs and wires of about `thing_px`, each hiding those under it."""
    image = np.full(size[::-1], 128, np.uint8)
    for _ in range(round(5 * image.size / thing_px**2) + 2):
        centre, sides = rng.uniform(0, size), thing_px * np.exp(rng.uniform(-2, 0.6, 2))
        shape, grey, kind = (centre.tolist(), sides.tolist(), rng.uniform(0, 180)), rng.uniform(20, 235), rng.random()
        corners = np.rint(16 * cv2.boxPoints(shape)).astype(np.int32)
        if kind < 0.4:
            cv2.ellipse(image, shape, grey, -1, cv2.LINE_AA)
        elif kind < 0.85:
            cv2.fillConvexPoly(image, corners, grey, cv2.LINE_AA, 4)
        else:
            cv2.polylines(image, [corners[:3]], False, grey, max(round(thing_px / 30), 1), cv2.LINE_AA, 4)
    return image
