"""The true poses of the EuRoC and TUM sequences, and an odometry's errors against them."""

import numpy as np
import yaml
from scipy.spatial.transform import Rotation, Slerp

import stemline as sl

GOOD_M, GOOD_DEG = 0.02, 0.5


def true_poses(folder, times_s):
    """Of the left camera."""
    if (folder / "groundtruth.txt").exists():
        rows, body_from_camera = np.loadtxt(folder / "groundtruth.txt"), sl.Pose.identity()
    else:
        rows = np.loadtxt(folder / "mav0/state_groundtruth_estimate0/data.csv", delimiter=",")
        rows = np.column_stack([rows[:, 0] / 1e9, rows[:, [1, 2, 3, 5, 6, 7, 4]]])
        sensor = yaml.safe_load((folder / "mav0/cam0/sensor.yaml").read_text().removeprefix("%YAML:1.0"))
        body_from_camera = sl.Pose.from_matrix(np.reshape(sensor["T_BS"]["data"], (4, 4)))
    rows = rows[np.unique(rows[:, 0], return_index=True)[1]]
    turns = Slerp(rows[:, 0], Rotation.from_quat(rows[:, 4:8]))(np.clip(times_s, rows[0, 0], rows[-1, 0]))
    places = np.column_stack([np.interp(times_s, rows[:, 0], column) for column in rows[:, 1:4].T])
    return [sl.Pose(*pose) @ body_from_camera for pose in zip(turns.as_matrix(), places, strict=True)]


def errors_over(frames, found, true):
    """For every stretch of so many frames: the error in metres and in degrees, and the true turn in degrees."""
    rows = []
    for first in range(len(found) - frames):
        ours, theirs = (poses[first].inverse() @ poses[first + frames] for poses in (found, true))
        error = ours.inverse() @ theirs
        rows.append((error.distance_m, np.degrees(error.angle_rad), np.degrees(theirs.angle_rad)))
    return np.transpose(rows)


def good_steps(found, true):
    error_m, error_deg, _ = errors_over(1, found, true)
    return (error_m < GOOD_M) & (error_deg < GOOD_DEG)
