"""The odometry that stock parts give: SGBM on each frame, 600 corners, Lucas-Kanade, RANSAC PnP."""

import cv2
import numpy as np
from stereo import sgbm

from stemline.core.frame import as_grey, size_of
from stemline.core.pose import Pose


def stock_odometry(frames, rig):
    """world_from_camera for each frame. A step that cannot be solved repeats the one before."""
    pinhole = rig.rectification(size_of(frames[0].left)).pinhole
    matcher = sgbm(64 if pinhole.baseline_m < 0.2 else 128)
    poses, step, before = [Pose.identity()], Pose.identity(), None
    for frame in frames:
        left = as_grey(frame.left)
        if before is not None:
            step = _step(*before, left, pinhole) or step
            poses.append(poses[-1] @ step.inverse())
        before = left, matcher.compute(left, as_grey(frame.right))
    return poses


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
