"""What the odometry finds out about a faulty rig, and what the fault costs in drift."""

import sys
import time
from pathlib import Path
from unittest.mock import patch

import cv2
import numpy as np
from common import DATA, WORK, table
from walks import WALKS, walk

import stemline as sl
from stemline.core.frame import as_grey
from stemline.io.sequences import read_trajectory
from stemline.jobs.simulation import write_walk
from stemline.motion.calibration import Calibrator
from stemline.scoring.trajectory import score_trajectory
from stemline.simulate.walk import Walk

KNOCKS_DEG = (0, 0.1, -0.4)
MISTIMED = {"10 ms apart": {"delay_ms": 10}, "30 ms readout": {"readout_ms": 30}}
HEADER = [
    *("recording", "fault", "offset px", "found at 2 m", "at the end", "its sd", "rows found px"),
    *("drift %", "unmended", "scale error %", "its sd", "CPU ms a frame"),
]


def knocked(frame, rig, degrees):
    """The right camera, turned by as much in yaw as in pitch."""
    matrix, left, right = rig.left.matrix, as_grey(frame.left), as_grey(frame.right)
    turn = matrix @ sl.Pose.from_rotvec(np.radians([degrees, degrees, 0])).rotation @ np.linalg.inv(matrix)
    flags = cv2.INTER_LANCZOS4 | cv2.WARP_INVERSE_MAP
    return sl.Frame(
        left, cv2.warpPerspective(right, turn, right.shape[::-1], None, flags, cv2.BORDER_REPLICATE), frame.time_s
    )


def follow(rig, frames, learn):
    """Every frame's pose and calibration, with `learn` in place of the calibrator's."""
    odometry = sl.Odometry(rig)
    with patch.object(Calibrator, "learn", learn):
        return zip(*((odometry.update(frame).world_from_camera, odometry.calibration) for frame in frames), strict=True)


def walked_m(poses):
    return np.linalg.norm(np.diff([pose.translation for pose in poses], axis=0), axis=1).cumsum()


def compare(folder, degrees=0, fault=None):
    recording, spent_s, learn = sl.open_recording(folder), [], Calibrator.learn
    rig, frames = recording.rig, [knocked(frame, recording.rig, degrees) for frame in recording]
    _, truth = read_trajectory(next(p for p in (folder / "truth/trajectory.txt", folder / "poses.txt") if p.exists()))

    def timed(*arguments):
        start_s = time.process_time()
        result = learn(*arguments)
        spent_s.append(time.process_time() - start_s)
        return result

    def learn_nothing(calibrator, _earlier, _pyramid, right, alignment, _velocity, is_leap):
        return calibrator.mended(right), alignment.current_from_keyframe

    unmended, _ = follow(rig, frames, learn_nothing)
    poses, found = follow(rig, frames, timed)
    early, last = found[np.searchsorted(walked_m(truth), 2) + 1], found[-1]
    offsets = (
        rig.focal_px * np.radians(degrees),
        early.offset_px,
        last.offset_px,
        last.offset_sd_px,
        last.row_offset_px,
    )
    drifts = [score_trajectory(path, truth)["drift_percent"] for path in (poses, unmended)]
    scale = (100 * (walked_m(poses[::10])[-1] / walked_m(truth[::10])[-1] - 1), 100 * last.scale_sd)
    cost_ms = 1000 * np.median(spent_s) * len(spent_s) / len(frames)
    return [folder.name, fault or f"{degrees}°", *(f"{value:.2f}" for value in (*offsets, *drifts, *scale, cost_ms))]


def mistimed_walk(fault):
    folder = WORK / "walks" / f"dense-{next(iter(MISTIMED[fault]))}"
    if not (folder / "simulation.json").exists():
        write_walk(Walk(WALKS["dense"].model_copy(update=MISTIMED[fault] | {"frames": 150})), folder)
    return folder


def rows(folders):
    real = [folder for folder in [DATA / "stereo/sequences/kitti_06"] if folder.exists()]
    for folder in folders or [*map(walk, ("slope", "dense", "mist")), *real]:
        yield from (compare(folder, degrees) for degrees in KNOCKS_DEG)
    if not folders:
        yield from (compare(mistimed_walk(fault), fault=fault) for fault in MISTIMED)


def main(folders=()):
    title = "A right camera knocked in yaw and pitch, or mistimed (KITTI's frames are real; all faults are simulated)"
    table(title, HEADER, rows(folders))


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
