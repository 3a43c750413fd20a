"""Faults to put into a list of stereo frames, each with the check of `stemline inspect` that must find it."""

from dataclasses import replace
from itertools import pairwise

import cv2
import numpy as np

from stemline.core.frame import as_grey


def _each(change, sides=("left", "right")):
    return lambda frames: [replace(one, **{side: change(getattr(one, side)) for side in sides}) for one in frames]


def late(count):
    """Each left frame gets the right one from `count` frames later."""
    return lambda frames: [
        replace(frame, right=frames[index + count].right)
        for index, frame in enumerate(frames)
        if 0 <= index + count < len(frames)
    ]


def partly_late(share):
    """Each right picture is moved part of the way to the next, along the optical flow."""

    def change(frames):
        changed, finder = [], cv2.DISOpticalFlow.create(cv2.DISOPTICAL_FLOW_PRESET_FAST)
        for frame, following in pairwise(frames):
            flow = finder.calc(as_grey(frame.right), as_grey(following.right), None)
            source = np.dstack(np.indices(flow.shape[:2], np.float32)[::-1]) - share * flow
            changed.append(replace(frame, right=cv2.remap(frame.right, source, None, cv2.INTER_CUBIC)))
        return changed

    return change


def swapped(frames):
    return [replace(frame, left=frame.right, right=frame.left) for frame in frames]


def identical(frames):
    return [replace(one, right=cv2.imdecode(cv2.imencode(".jpg", one.left)[1], cv2.IMREAD_ANYCOLOR)) for one in frames]


def gap(frames):
    return [replace(frame, time_s=frame.time_s + 3 * (index > len(frames) // 2)) for index, frame in enumerate(frames)]


def _moved(down_px, turn_deg):
    def move(image):
        size = image.shape[1::-1]
        matrix = cv2.getRotationMatrix2D(np.divide(size, 2), turn_deg, 1) + np.array([[0, 0, 0], [0, 0, down_px]])
        return cv2.warpAffine(image, matrix, size, flags=cv2.INTER_CUBIC, borderMode=cv2.BORDER_REFLECT)

    return _each(move, ["right"])


# name: the change, the check, and its level
FAULTS = {
    "swapped": (swapped, "swapped", "error"),
    "identical": (identical, "identical", "error"),
    "1 frame late": (late(1), "out_of_step", "error"),
    "3 frames early": (late(-3), "out_of_step", "error"),
    "0.2 frames late": (partly_late(0.2), "out_of_step", "warning"),
    "right upside down": (_each(lambda image: image[::-1, ::-1].copy(), ["right"]), "unmatched", "error"),
    "right capped": (_each(np.zeros_like, ["right"]), "blank", "error"),
    "cropped": (_each(lambda image: image[: len(image) * 3 // 4]), "calibration", "error"),
    "rows 2 px low": (_moved(2, 0), "rows", "warning"),
    "rolled 1 degree": (_moved(0, 1), "rows", "warning"),
    "blurred 3 px": (_each(lambda image: cv2.GaussianBlur(image, (0, 0), 3)), "blur", "warning"),
    "smeared 15 px": (_each(lambda image: cv2.blur(image, (15, 1))), "blur", "warning"),
    "right blurred 2 px": (_each(lambda image: cv2.GaussianBlur(image, (0, 0), 2), ["right"]), "blur", "warning"),
    "dark": (_each(lambda image: image // 8), "dark", "warning"),
    "gap of 3 s": (gap, "gaps", "warning"),
}
