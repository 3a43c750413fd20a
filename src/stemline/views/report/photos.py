"""Photos shrunk to what a report has room for."""

from base64 import b64encode
from collections.abc import Sequence

import cv2
import numpy as np

STEPS = ((1, 60), (0.8, 50), (0.7, 42), (0.6, 40), (0.5, 38), (0.4, 35), (0.3, 30))  # of the size; JPEG's quality


def within_budget(jpegs: Sequence[bytes], budget_bytes: int) -> list[str]:
    """Each in Base64, or empty if it cannot be shrunk for being no picture. If all fit, none is changed."""
    if sum(map(len, jpegs)) > budget_bytes:
        shrunk, step = [], 0
        for done, jpeg in enumerate(jpegs):
            if len(jpeg) > (share := budget_bytes / (len(jpegs) - done)):
                jpeg, step = _shrunk(jpeg, share, max(step - 1, 0))  # neighbours need much the same step
            shrunk.append(jpeg)
            budget_bytes -= len(jpeg)
        jpegs = shrunk
    return [b64encode(jpeg).decode() for jpeg in jpegs]


def _shrunk(jpeg: bytes, most_bytes: float, first_step: int) -> tuple[bytes, int]:
    if not jpeg or (image := cv2.imdecode(np.frombuffer(jpeg, np.uint8), cv2.IMREAD_COLOR)) is None:
        return b"", first_step
    for step in range(first_step, len(STEPS)):
        scale, quality = STEPS[step]
        size = [max(round(side * scale), 1) for side in image.shape[1::-1]]
        flags = [cv2.IMWRITE_JPEG_QUALITY, quality, cv2.IMWRITE_JPEG_OPTIMIZE, 1]
        jpeg = cv2.imencode(".jpg", cv2.resize(image, size, interpolation=cv2.INTER_AREA), flags)[1].tobytes()
        if len(jpeg) <= most_bytes:
            break
    return jpeg, step
