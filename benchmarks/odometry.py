"""The whole survey's drift and speed, beside the stock odometry alone. Frames are decoded beforehand for both."""

import sys
from pathlib import Path

from common import DATA, race, table
from stock import stock_odometry
from walks import WALKS, walk

import stemline as sl
from stemline.io.sequences import read_trajectory
from stemline.scoring.trajectory import score_trajectory


def compare(folder):
    recording = sl.open_recording(folder)
    frames, paths = list(recording), {}
    detector = sl.Survey(recording.rig).detector

    def ours():
        survey = paths["ours"] = sl.Survey(recording.rig, detector=detector)
        for frame in frames:
            survey.update(frame)
        survey.trees()

    def stock():
        paths["stock"] = stock_odometry(frames, recording.rig)

    rates = len(frames) / race([ours, stock], rounds=2)
    _, truth = read_trajectory(next(p for p in (folder / "truth/trajectory.txt", folder / "poses.txt") if p.exists()))
    drifts = [score_trajectory(poses, truth)["drift_percent"] for poses in (paths["ours"].trajectory(), paths["stock"])]
    return [folder.name, *(f"{d:.2f}" for d in drifts), *(f"{r:.0f}" for r in rates), f"{rates[0] / rates[1]:.1f}"]


def main(folders=()):
    real = [folder for name in ("kitti_06", "kitti_raw_0005") if (folder := DATA / "stereo/sequences" / name).exists()]
    header = ["recording", "drift %", "stock drift %", "frames/s", "stock frames/s", "speed-up"]
    table(
        "Drift and speed (KITTI is real, the rest simulated)",
        header,
        map(compare, folders or [*map(walk, WALKS), *real]),
    )


if __name__ == "__main__":
    main([Path(name) for name in sys.argv[1:]])
