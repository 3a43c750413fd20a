"""The same survey from other kinds of camera and file: real EuRoC and TUM sequences, and a walk in four layouts."""

import sys
import time
from dataclasses import replace

import numpy as np
from common import DATA, ROOT, WORK, fresh, table
from walks import WALKS, walk

import stemline as sl
from stemline.io.sequences import read_trajectory
from stemline.io.tree_lists import ListFormat, read_tree_list
from stemline.jobs.checkpoints import Checkpoints
from stemline.jobs.survey import run_survey
from stemline.scoring.trees import pair_along_path, rms
from stemline.simulate.camera import render
from stemline.simulate.walk import Walk

sys.path.append(str(ROOT / "tests"))
from layouts import write_bag, write_folders, write_stereo_video
from real_sequences import errors_over, good_steps, true_poses

FRAMES = 150


def real(name):
    recording = sl.open_recording(DATA / "stereo/sequences" / name)
    frames, odometry = list(recording), sl.Odometry(recording.rig)
    steps = [odometry.update(frame) for frame in frames]
    found, lost = [step.world_from_camera for step in steps], sum(step.state == "lost" for step in steps)
    truth = true_poses(DATA / "stereo/sequences" / name, [frame.time_s for frame in frames])
    if "still" in name:
        figure = f"{1000 * max(pose.distance_m for pose in found):.1f} mm from the start at most"
    elif "sparse" in name:
        figure = f"{good_steps(found, truth).sum()} of {len(found) - 1} steps within 2 cm and 0.5 degree"
    else:
        _, error_deg, turn_deg = errors_over(5, found, truth)
        shares = error_deg / turn_deg
        figure = (
            f"rotation over five frames: median error {np.median(shares):.0%}; within 15% on {(shares < 0.15).sum()} "
            f"of {len(shares)} stretches; {error_deg.max():.1f} degrees at worst"
        )
    return name, len(frames), lost, figure


def diameters(path, truth):
    """By true stem."""
    run_survey(sl.open_recording(path), out := fresh(WORK / "kinds/out"), sl.SurveySettings())
    file = read_tree_list(out, ListFormat(blank_dbh="impute"))
    x, y, z, dbh_cm = (file.table.numbers(file.table.find(name)) for name in ("x_m", "y_m", "z_m", "dbh_cm"))
    poses = read_trajectory(out / "trajectory.txt")[1]
    ours, theirs = pair_along_path(
        np.column_stack([x, y, z]), truth.scene.stems.breast_point_m(), poses, truth.poses[:FRAMES]
    )
    return {stem: dbh_cm[row] for row, stem in zip(ours, theirs, strict=True) if dbh_cm[row] > 0}


def layouts(name):
    truth, folder = Walk(WALKS[name]), fresh(WORK / "kinds" / name)
    frames, rig = list(sl.open_recording(walk(name), end=FRAMES)), truth.rig
    with_depth = [
        replace(frame, right=None, depth_m=render(truth.scene, pose, rig.focal_px, truth.size).depth_m)
        for frame, pose in zip(frames, truth.poses, strict=False)
    ]
    paths = {
        "folders": write_folders(frames, rig, folder / "folders"),
        "side-by-side H.264": write_stereo_video(frames, rig, folder / "walk.mp4"),
        "RGB-D": write_folders(with_depth, sl.Rig.from_lens(rig.left, truth.size), folder / "rgbd"),
        "ROS 2 bag": write_bag(frames, rig, folder / "bag"),
    }
    found = {layout: diameters(path, truth) for layout, path in paths.items()}
    for layout, ours in found.items():
        apart = np.abs([ours[stem] - found["folders"][stem] for stem in ours.keys() & found["folders"].keys()])
        error = rms(np.array([dbh_cm - 100 * truth.scene.stems.dbh_m[stem] for stem, dbh_cm in ours.items()]))
        yield (
            name,
            layout,
            len(ours),
            len(apart),
            (apart <= 0.5).sum(),
            f"{apart.mean():.2f}",
            f"{apart.max():.2f}",
            f"{error:.2f}",
        )


def checkpoint_cost(name):
    save, spent_s = Checkpoints.save, []

    def timed(self, *state):
        began_s = time.perf_counter()
        save(self, *state)
        spent_s.append((time.perf_counter() - began_s, (self.folder / "state.npz").stat().st_size))

    Checkpoints.save = timed
    try:
        run, _ = run_survey(sl.open_recording(walk(name)), fresh(WORK / "kinds/out"), sl.SurveySettings())
    finally:
        Checkpoints.save = save
    times_s, sizes = np.transpose(spent_s)
    share = times_s.sum() / run["timings"]["total_s"]
    return name, run["frames"], len(times_s), f"{1000 * times_s[-1]:.0f}", f"{sizes[-1] / 2**20:.1f}", f"{share:.1%}"


def main():
    if DATA.is_dir():
        names = ("euroc_v101_still", "euroc_v101_sparse", "tum_fr1_rpy")
        table("EuRoC and TUM (real)", ["sequence", "frames", "lost", "against the truth"], map(real, names))
    header = ["walk", "layout", "measured", "also from folders", "within 0.5 cm", "mean apart, cm", "most", "RMSE, cm"]
    table("One walk in four layouts (simulated)", header, (row for name in ("open", "dense") for row in layouts(name)))
    header = ["walk", "frames", "checkpoints", "the last, ms", "MB", "share of the run"]
    table("Checkpoints (simulated)", header, map(checkpoint_cost, ("loop", "long")))


if __name__ == "__main__":
    main()
