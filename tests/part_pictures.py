"""A flat bracket, drawn without the simulator, for the tests of the commands and files for parts."""

import cv2
import numpy as np

import stemline as sl

SIZE = (320, 240)
MIDDLE = (159.5, 119.5)
BOX = sl.Box(124, 90, 72, 60)  # round a part at MIDDLE
BRACKET = [(-30, -24), (-10, -24), (-10, 2), (30, 2), (30, 24), (-30, 24)]
HOOK = [(-30, -24), (30, -24), (0, -6), (12, 24), (-12, 24)]
FINE = 4


def cover(poses, corners=BRACKET, holes=((19, 13),)):
    """The share of each pixel that parts at (x, y, angle) take."""
    fine = np.zeros((FINE * SIZE[1], FINE * SIZE[0]), np.uint8)
    for x, y, angle_deg in poses:
        points = np.array([complex(*point) for point in (*corners, *holes)]) * np.exp(-1j * np.radians(angle_deg))
        points = np.rint(16 * (FINE * (np.column_stack([points.real + x, points.imag + y]) + 0.5) - 0.5)).astype(
            np.int32
        )
        cv2.fillPoly(fine, [points[: len(corners)]], 255, shift=4)
        for centre in points[len(corners) :]:
            cv2.circle(fine, centre, 16 * FINE * 6, 0, -1, shift=4)
    return cv2.resize(fine, SIZE, interpolation=cv2.INTER_AREA) / 255


def belt(brackets=((*MIDDLE, 0),), hooks=(), ground=50, tone=190, **shape):
    """BGR."""
    share = cv2.GaussianBlur(np.maximum(cover(brackets, **shape), cover(hooks, HOOK, ())), (0, 0), 0.7)
    noise = np.random.default_rng(len(brackets)).normal(0, 2, share.shape)
    return cv2.cvtColor(np.rint(ground + (tone - ground) * share + noise).astype(np.uint8), cv2.COLOR_GRAY2BGR)
