"""The map: position error, trees that a second lap adds, planted rows, and time against the trees mapped."""

import time

import numpy as np
from common import table
from scipy.spatial.distance import cdist
from walks import walk

import stemline as sl
from stemline.forest.stem_map import StemMap
from stemline.io.sequences import read_trajectory
from stemline.simulate.sightings import BlindWalker, level_stand, ring
from stemline.tracking.assignment import match

MATCH_M = 1.0
TIMED_KEYFRAMES = 1500


def surveyed(folder, laps):
    """The survey after each lap. Each lap shows the same frames again."""
    recording = sl.open_recording(folder)
    survey, times_s = sl.Survey(recording.rig), np.loadtxt(folder / "times.txt")
    for lap in range(laps):
        for frame in sl.open_recording(folder):
            view = survey.update(sl.Frame(frame.left, frame.right, frame.time_s + lap * (times_s[-1] + times_s[1])))
        yield survey, view.world_from_camera


def loop_rows(name, laps):
    folder = walk(name)
    stems = np.genfromtxt(folder / "truth/trees.csv", delimiter=",", names=True)
    poses, clear = read_trajectory(folder / "truth/trajectory.txt")[1], stems["stood_clear"] > 0
    for lap, (survey, live_pose) in enumerate(surveyed(folder, max(laps)), 1):
        if lap in laps:
            path, trees = survey.trajectory(), survey.trees()
            truth_from_map = poses[0] @ path[0].inverse()
            points = truth_from_map @ np.array([(tree.x_m, tree.y_m, tree.z_m) for tree in trees])
            distances_m = cdist(points[:, :2], np.column_stack([stems["x_m"], stems["y_m"]]))
            rows, columns = match(distances_m, MATCH_M)
            errors_m = distances_m[rows, columns]
            ends = [(truth_from_map @ pose).translation - poses[-1].translation for pose in (live_pose, path[-1])]
            yield (
                name,
                lap,
                f"{clear[columns].sum()} of {clear.sum()}",
                f"{len(rows)} of {len(trees)}",
                *(f"{np.sqrt(np.mean(some**2)):.2f}" for some in (errors_m[clear[columns]], errors_m)),
                *(f"{np.linalg.norm(end):.2f}" for end in ends),
            )


def planted_row(spread, turn_rad_per_m):
    lap, counts = ring(100), np.zeros(3, int)
    for seed in range(3):
        stem_map = StemMap(sl.SurveySettings(), ())
        walker = BlindWalker(
            stem_map, level_stand(lap, seed, 3, spread), sl.Pose.from_rotvec([0, turn_rad_per_m, 0]), seed
        )
        walker.walk(lap)
        once, drift_m = len(stem_map.trees()), np.linalg.norm(walker.pose.translation - lap[-1].translation)
        walker.walk(lap)
        counts += once, len(stem_map.trees()), walker.mixed_up()
    return f"{spread:.0%}", f"{drift_m:.1f}", *counts


def size_rows():
    path, stem_map = ring(18_000), StemMap(sl.SurveySettings(), ())
    walker = BlindWalker(stem_map, level_stand(path), sl.Pose.identity())
    walker.walk(path[:300])  # any compiling happens here
    stem_map.trees()
    done = 300
    for start in (300, 4000, 15_000, len(path) - 1000 - TIMED_KEYFRAMES):
        walker.walk(path[done:start])
        done, seconds = start + TIMED_KEYFRAMES, 0.0
        for pose in path[start:done]:
            seen, before = walker.look(pose), time.process_time()
            walker.feed(*seen)
            stem_map.trees_in_view()
            seconds += time.process_time() - before
        before = time.process_time()
        yield len(stem_map.trees()), f"{1000 * seconds / TIMED_KEYFRAMES:.2f}", f"{time.process_time() - before:.1f}"


def main():
    header = ["walk", "laps", "clear stems listed", "listed trees real", "clear RMSE m", "all RMSE m"]
    header += ["live end error m", "refined end error m"]
    table("Loops (simulated)", header, [*loop_rows("loop", (1, 2, 10)), *loop_rows("long", (1,))])
    table(
        "Three 100 m loops in rows 3 m apart, planted to 5 cm (simulated sightings)",
        ["spread of diameters", "drift a lap m", "trees after one lap", "after two", "wrong merges"],
        (planted_row(spread, turn) for spread in (0.02, 0.28) for turn in (0, 0.0006, 0.0012)),
    )
    table("The map's own time (simulated sightings)", ["trees", "ms a keyframe", "trees() s"], size_rows())


if __name__ == "__main__":
    main()
