"""The stereo calibration that OpenCV's tutorials teach. It imports nothing of ours, so it can be timed as a script."""

import sys
from pathlib import Path

import cv2
import numpy as np

FLAGS = cv2.CALIB_CB_ADAPTIVE_THRESH | cv2.CALIB_CB_NORMALIZE_IMAGE | cv2.CALIB_CB_FAST_CHECK


def _pairs(path):
    """A folder's left*.jpg and right*.jpg, or a frame a second of a side-by-side video."""
    if path.is_dir():
        for left in sorted(path.glob("left*.jpg")):
            files = left, left.with_name(left.name.replace("left", "right"))
            yield [cv2.imread(str(file), cv2.IMREAD_GRAYSCALE) for file in files]
        return
    video, number = cv2.VideoCapture(str(path)), 0
    while video.grab():
        if number % 30 == 0:
            yield np.hsplit(cv2.cvtColor(video.retrieve()[1], cv2.COLOR_BGR2GRAY), 2)
        number += 1


def _corners(image, board):
    found, corners = cv2.findChessboardCorners(image, board, flags=FLAGS)
    return cv2.cornerSubPix(image, corners, (5, 5), (-1, -1), (3, 30, 0.001)) if found else None


def stock_calibration(path, columns, rows, square_mm):
    """The RMS error, the left focal length, and the baseline in metres."""
    lefts, rights = [], []
    for left, right in _pairs(Path(path)):
        here = _corners(left, (columns, rows))
        if here is not None and (there := _corners(right, (columns, rows))) is not None:
            # A board that looks the same upside down may be numbered from either end.
            is_reversed = np.sum((here[-1] - here[0]) * (there[-1] - there[0])) < 0
            lefts.append(here)
            rights.append(there[::-1].copy() if is_reversed else there)
    board, size = np.zeros((columns * rows, 3), np.float32), left.shape[::-1]
    board[:, :2] = np.mgrid[:columns, :rows].T.reshape(-1, 2) * square_mm / 1000
    boards = [board] * len(lefts)
    lenses = [part for side in (lefts, rights) for part in cv2.calibrateCamera(boards, side, size, None, None)[1:3]]
    rms_px, matrix, *_, shift, _, _ = cv2.stereoCalibrate(boards, lefts, rights, *lenses, size)
    return rms_px, matrix[0, 0], np.linalg.norm(shift)


if __name__ == "__main__":
    print(stock_calibration(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]), float(sys.argv[4])))
