"""Compiles or loads a count's kernels before a live camera's frames begin to matter."""

import math
from collections.abc import Sequence
from functools import cache

import cv2
import numpy as np

from stemline.core.boxes import Box
from stemline.line.counter import Counter
from stemline.line.events import CountSettings
from stemline.line.family_search import Pose
from stemline.line.part import Part

SIZE, STEP_PX, FRAMES = (192, 96), 8, 6
BRACKET = np.array([(12, 32), (52, 32), (52, 46), (28, 46), (28, 64), (12, 64)])
BELT, PAINT = (90, 90, 90), (30, 50, 190)  # alike in grey, so that the part is sought by its colour


@cache
def rehearse() -> None:
    """Teaches and counts a made-up part, since the camera may show nothing yet. The user's may need less."""
    belt = np.full((SIZE[1], SIZE[0], 3), BELT, np.uint8)
    cv2.fillPoly(belt, [BRACKET, BRACKET + np.array([64, 0])], PAINT)
    counter = Counter(Part.teach([belt], [Box(8, 28, 49, 41)]))
    for frame in range(FRAMES):
        counter.update(np.roll(belt, frame * STEP_PX, axis=1), frame / 25)


def warm_up(parts: Sequence[Part], settings: CountSettings, image: np.ndarray) -> None:
    """`image` is one of the camera's, so that what is wrong with the setup shows here too."""
    Counter(parts, settings).update(image, 0.0)
    rehearse()
    for family in filter(None, (part.family for part in parts)):
        family.sweep.settle(family.picture, Pose(0.0, 0.0, 0.0, 0.0), math.pi, (0.0, 0.0), 0.0)
