"""Drawn frames in which the truth is exact."""

import cv2
import numpy as np

SIZE = 480, 320
SIDE_PX = 48


def clouds(seed, size, sds=(2, 4, 8, 16)):
    grain = np.random.default_rng(seed).standard_normal((size[1], size[0], 3), np.float32)
    octaves = sum(sd * cv2.GaussianBlur(grain, (0, 0), sd) for sd in sds)
    return cv2.normalize(octaves, None, 0, 255, cv2.NORM_MINMAX).astype(np.uint8)


def tiles(seed):
    """A face of 6 by 6 random colours."""
    return np.random.default_rng(seed).integers(256, size=(6, 6, 3), dtype=np.uint8).repeat(8, 0).repeat(8, 1)


GROUND, FACE = clouds(1, SIZE), tiles(2)


def paste(image, x, y, face=FACE, angle=0.0, stretch=(1, 1)):
    """A copy of the image with the face's centre at (x, y)."""
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]]) * stretch
    warp = np.c_[turn, np.subtract((x, y), 0.5) - turn @ (np.array(face.shape[1::-1]) - 1) / 2]
    reach, result = np.abs(turn) @ face.shape[1::-1] / 2 + 2, image.copy()
    (left, top), (right, bottom) = (np.maximum(np.add((x, y), side * reach), 0).astype(int) for side in (-1, 1))
    if (part := result[top : bottom + 1, left : right + 1]).size:
        warp[:, 2] -= left, top
        layer = cv2.warpAffine(np.dstack([face, np.ones(face.shape[:2])]).astype(np.float32), warp, part.shape[1::-1])
        part[:] = np.rint(part * (1 - layer[..., 3:]) + layer[..., :3])
    return result


def box_at(x, y):
    return x - SIDE_PX / 2, y - SIDE_PX / 2, SIDE_PX, SIDE_PX


def centre(box):
    return box.x + box.width / 2, box.y + box.height / 2
