"""Trajectories (TUM, KITTI) and tracks (MOTChallenge) as text."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple, TextIO

import numpy as np

from stemline.core.errors import InputError
from stemline.core.pose import Pose
from stemline.core.rotations import as_quaternions, from_quaternions
from stemline.io.files import numbered_lines
from stemline.io.numbers import read_numbers

# The 0-based frame, the id, the 0-based box, and a confidence. In truth, confidence 0 marks a box that is not scored.
TRACK_ROW = np.dtype([("frame", "i8"), ("track_id", "i8"), ("xywh", "f8", 4), ("confidence", "f8")])


class Walked(NamedTuple):
    """One walk's frames: their times, the camera's poses, and which of those are guesses."""

    times_s: np.ndarray
    poses: list[Pose]
    lost: list[bool]

    @property
    def xy_m(self) -> np.ndarray:
        return np.array([pose.translation[:2] for pose in self.poses])


def write_trajectory(path: Path, times_s: Sequence[float] | np.ndarray, poses: Sequence[Pose]) -> None:
    """TUM: time tx ty tz qx qy qz qw."""
    quaternions = as_quaternions(np.array([pose.rotation for pose in poses]))
    rows = np.column_stack([times_s, [pose.translation for pose in poses], quaternions])
    np.savetxt(path, rows, fmt=["%.6f"] + ["%.5f"] * 3 + ["%.8f"] * 4)


def read_trajectory(path: Path) -> tuple[np.ndarray | None, list[Pose]]:
    """Times and poses from TUM rows, or None and poses from KITTI's 3x4 matrices."""
    rows = read_numbers(path)
    if rows.shape[1] == 12:
        return None, [Pose.from_matrix(row.reshape(3, 4)) for row in rows]
    if rows.shape[1] != 8 or np.any(np.abs(np.linalg.norm(rows[:, 4:], axis=1) - 1) > 0.02):
        raise InputError(f"{path} is no trajectory. Give TUM rows (time tx ty tz qx qy qz qw) or KITTI's 12 numbers.")
    return rows[:, 0], [Pose(*pose) for pose in zip(from_quaternions(rows[:, 4:]), rows[:, 1:4], strict=True)]


def write_tracks(file: TextIO, rows: np.ndarray) -> None:
    """MOTChallenge counts frames and pixels from 1."""
    columns = (rows[name].tolist() for name in ("frame", "track_id", "xywh", "confidence"))
    file.writelines(
        f"{frame + 1},{track_id},{x + 1:.2f},{y + 1:.2f},{width:.2f},{height:.2f},{confidence:.2f},-1,-1,-1\n"
        for frame, track_id, (x, y, width, height), confidence in zip(*columns, strict=True)
    )


def read_tracks(path: Path) -> np.ndarray:
    numbers = read_numbers(path)
    rows = np.zeros(len(numbers), TRACK_ROW)
    if not len(rows):
        return rows
    if numbers.shape[1] < 6 or np.any(numbers[:, :2] % 1) or np.any(numbers[:, 4:6] < 0):
        raise InputError(f"{path} holds no tracks. Give MOTChallenge rows: frame,id,left,top,width,height,...")
    rows["frame"], rows["track_id"], rows["xywh"] = numbers[:, 0] - 1, numbers[:, 1], numbers[:, 2:6] - [1, 1, 0, 0]
    rows["confidence"] = numbers[:, 6] if numbers.shape[1] > 6 else 1
    pairs, counts = np.unique(numbers[:, :2], axis=0, return_counts=True)
    if counts.max() > 1:
        frame, track_id = pairs[counts.argmax()]
        raise InputError(f"{path} has id {track_id:.0f} more than once in frame {frame:.0f}. Give each its own id.")
    return rows


def holds_tracks(path: Path) -> bool:
    """Rather than a trajectory: MOTChallenge rows have commas."""
    return all(re.search("[,;]", line) for _, line in numbered_lines(path)[:1])
