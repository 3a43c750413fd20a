"""A survey from stock parts: SGBM on each frame, 600 corners, Lucas-Kanade, RANSAC PnP, and the paper's network."""

import cv2
import numpy as np
import onnxruntime
from stereo import sgbm

from stemline.core.frame import as_grey, size_of
from stemline.core.pose import Pose

NEAREST_M = 1.25


def stock_odometry(frames, rig):
    """world_from_camera for each frame."""
    pinhole = rig.rectification(size_of(frames[0].left)).pinhole
    pairs = ((frame.left, frame.right) for frame in frames)
    return stock_poses(pairs, pinhole, 64 if pinhole.baseline_m < 0.2 else 128)


def stock_poses(pairs, pinhole, max_disparity):
    """A step that cannot be solved repeats the one before."""
    matcher = sgbm(max_disparity)
    poses, step, before = [Pose.identity()], Pose.identity(), None
    for pair in pairs:
        left, right = map(as_grey, pair)
        if before is not None:
            step = _step(*before, left, pinhole) or step
            poses.append(poses[-1] @ step.inverse())
        before = left, matcher.compute(left, right)
    return poses


def stock_detector(model):
    """Gives a function from an image to the network's cells. Making boxes of them is left out."""
    options = onnxruntime.SessionOptions()
    options.add_session_config_entry("session.force_spinning_stop", "1")  # or it would slow whoever runs next
    session = onnxruntime.InferenceSession(model, options)
    _, height, width, _ = session.get_inputs()[0].shape
    return lambda image: session.run(None, {"image": cv2.resize(image, (width, height))[None]})


def captured(path):
    video = cv2.VideoCapture(str(path))
    while (image := video.read()[1]) is not None:
        yield image


def stock_survey(path, pinhole, model=None, keyframes=()):
    """Of a side-by-side video. It matches as near as a survey does, and writes nothing."""
    detect = model and stock_detector(model)

    def pairs():
        for index, image in enumerate(captured(path)):
            left, right = np.hsplit(image, 2)
            if index in keyframes:
                detect(left)
            yield left, right

    return stock_poses(pairs(), pinhole, 16 * int(np.ceil(pinhole.focal_px * pinhole.baseline_m / NEAREST_M / 16)))


def _step(before, disparity, now, pinhole):
    corners = cv2.goodFeaturesToTrack(before, 600, 0.01, 8)
    if corners is None:
        return None
    moved, found, _ = cv2.calcOpticalFlowPyrLK(before, now, corners, None)
    corners, moved = corners.reshape(-1, 2), moved.reshape(-1, 2)
    disparities = disparity[corners[:, 1].astype(int), corners[:, 0].astype(int)] / 16
    good = found.ravel().astype(bool) & (disparities > 1)
    if good.sum() < 6:
        return None
    points = pinhole.lift(corners[good, 0], corners[good, 1], disparities[good])
    solved, rotvec, translation, _ = cv2.solvePnPRansac(
        points, moved[good], pinhole.as_matrix(), None, reprojectionError=1.5
    )
    return Pose.from_rotvec(rotvec, translation) if solved and np.isfinite(translation).all() else None
