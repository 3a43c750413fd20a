"""Parts that show only by their shading, and so look different at each angle to the lamp."""

from dataclasses import replace

import cv2
import numpy as np

from stemline.line.rigid.edges import surroundings
from stemline.line.rigid.face import Face
from stemline.line.rigid.pattern import Pattern
from stemline.line.rigid.rivals import laid_over
from stemline.line.rigid.scene import Scene

LIKE_BELT = 0.27  # as a share of the belt's brightness
RIM_SHARE = 0.08  # of its side: the outline was learnt from one side's shadow, and may fall short on the other


def is_like_belt(face: Face) -> bool:
    """Whether most of what lies within its outline is about as bright as its surroundings."""
    picture = face.pattern.picture
    belt = np.median(picture.image[surroundings(picture.trust > 0)])
    apart = np.abs(picture.image[_within(face.pattern, 0)] - belt)
    return face.mix is None and bool(np.median(apart) < LIKE_BELT * belt)


def relit(face: Face, image: np.ndarray, pose: np.ndarray) -> Face:
    """The face as it looks at a pose in an image. Its centre and angle stay those of the taught box."""
    pattern = face.pattern
    picture = laid_over(pattern, Scene(image)[face.mix][0], pose)
    trust = picture.trust * _within(pattern, round(RIM_SHARE * pattern.side_px))
    return replace(face, pattern=Pattern(replace(picture, trust=trust), pattern.side_px))


def _within(pattern: Pattern, rim_px: int) -> np.ndarray:
    centre = pattern.picture.centre
    corners = np.rint(pattern.outline + np.array([centre.real, centre.imag])).astype(np.int32)
    inside = cv2.fillConvexPoly(np.zeros_like(pattern.picture.trust), corners, 1)
    return cv2.dilate(inside, cv2.getStructuringElement(cv2.MORPH_ELLIPSE, (2 * rim_px + 1,) * 2)) > 0
