"""The user's own poses, at the times of a recording's frames."""

from pathlib import Path

import numpy as np

from stemline.core.errors import InputError
from stemline.core.pose import Pose
from stemline.io.recordings.footage import Footage
from stemline.io.sequences import read_trajectory

SAME_TIME_S = 0.002
LONG_GAP_S = (0.25, 1.0)  # three usual steps, within these


class Trajectory:
    def __init__(self, path: Path, footage: Footage) -> None:
        stamps, poses = read_trajectory(path)
        if stamps is None or (not footage.is_timed and len(poses) == footage.count):
            times_s = np.array(list(footage.times_s()))
            if len(times_s) != len(poses):
                raise InputError(
                    f"{path} has {len(poses)} poses without times, for {len(times_s)} frames. "
                    "Give one for each frame, or TUM rows: time tx ty tz qx qy qz qw."
                )
        else:
            times_s = _as_seconds(stamps)
        self._times_s, order = np.unique(times_s, return_index=True)
        self._poses = [poses[index] for index in order]
        steps_s = np.diff(self._times_s)
        self._long_gap_s = np.clip(3 * np.median(steps_s), *LONG_GAP_S) + SAME_TIME_S if len(steps_s) else 0
        self._check_clock(path, footage)

    def at(self, time_s: float) -> Pose | None:
        """Along a straight line and the shortest turn. None outside the poses' span, and in a long gap."""
        after = int(np.searchsorted(self._times_s, time_s))
        if (
            0 < after < len(self._poses)
            and (step_s := np.diff(self._times_s[after - 1 : after + 1])[0]) <= self._long_gap_s
        ):
            first, second = self._poses[after - 1 : after + 1]
            share = (time_s - self._times_s[after - 1]) / step_s
            turn = Pose.from_rotvec(share * (first.inverse() @ second).as_rotvec())
            return Pose((first @ turn).rotation, (1 - share) * first.translation + share * second.translation)
        near = (index for index in (after, after - 1) if 0 <= index < len(self._poses))
        return next((self._poses[i] for i in near if abs(self._times_s[i] - time_s) <= SAME_TIME_S), None)

    def _check_clock(self, path: Path, footage: Footage) -> None:
        if footage.is_timed and any(map(self.at, footage.times_s())):
            return
        frames_s, poses_s = list(footage.times_s()), self._times_s
        ranges = (
            f"The poses in {path} run from {poses_s[0]:.3f} to {poses_s[-1]:.3f} s, "
            f"and the frames from {frames_s[0]:.3f} to {frames_s[-1]:.3f} s"
        )
        if footage.is_timed:
            raise InputError(
                f"{ranges}: no frame has a pose. Stamp the poses by the frames' clock, at least once a second. "
                "A video's clock starts at 0."
            )
        if not np.allclose(poses_s[[0, -1]], [frames_s[0], frames_s[-1]], rtol=0, atol=0.05 * frames_s[-1]):
            raise InputError(
                f"{ranges} at an assumed rate. Give the frames' times in times.txt, or one pose for each frame."
            )


def _as_seconds(stamps: np.ndarray) -> np.ndarray:
    """Unix time tells its unit by its size, and nanoseconds from 0 by their steps."""
    middle, step = np.median(stamps), np.median(np.diff(np.sort(stamps))) if len(stamps) > 1 else 0
    for per_second in (1e9, 1e6, 1e3):
        if 5e8 < middle / per_second < 5e9:
            return stamps / per_second
    return stamps / 1e9 if step >= 5e5 else stamps
