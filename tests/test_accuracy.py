"""Fails where a figure is worse than its level in accuracy.json by more than its margin.

The margins cover the rounding of other processors. After a change that is meant to move a figure, record the levels
anew, and commit them with it:

    pytest tests/test_accuracy.py --record-levels
"""

import json
from importlib.resources import files
from pathlib import Path

import numpy as np
import pytest

import stemline as sl
from stemline.io.otb import read_targets
from stemline.io.sequences import read_trajectory
from stemline.jobs.scores import score
from stemline.scoring.following import combine, score_sequence
from stemline.scoring.trajectory import score_trajectory
from stemline.simulate.shift import ShiftSettings, simulate_shift

LEVELS = Path(__file__).with_name("accuracy.json")
# How far each figure may move from its level. The sign says which way is worse.
MARGINS = {
    "detection, real": {"ap50": -0.005, "ap_mean": -0.005},
    "following, real": {"precision": -0.015, "auc": -0.01},
    "stereo, real": {"bad_pixels_percent": +0.05},
    "odometry, real": {"drift_percent": +0.1, "frames_lost": 0},
    "single shots, real": {"stems_missed": 0, "dbh_mae_cm": +0.1},
    "survey, simulated": {
        "drift_percent": +0.04,
        "stems_clear_missed": 0,
        "trees_measured_real": -1,
        "trees_false": +1,
        "dbh_rmse_cm": +0.08,
        "position_rmse_m": +0.03,
        "idf1": -0.03,  # about what one stem weighs
        "hota": -0.04,
    },
    "counting, real": {"miscounts": 0, "strangers_misjudged": 0},
    "counting, simulated": {"miscounts": +1, "strangers_misjudged": +1},
}
VIDEOS = ["Biker", "Bird2", "Bolt", "Couple", "Coupon", "Crossing", "Dog", "DragonBaby", "Football1", "Freeman1"]
VIDEOS += ["Girl", "Man", "Skiing", "Tiger2_half", "Toy", "VOT_ball1"]


def worse(figures, levels, margins):
    """A margin of 0 is for a count of faults. A figure that is NaN is worse than any level."""
    return [
        f"{name} is {figures[name]:.4g}, against a level of {levels[name]} and a margin of {margin:+}"
        for name, margin in margins.items()
        if not np.copysign(1, margin) * (figures[name] - levels[name]) <= abs(margin)
    ]


@pytest.fixture
def hold(request):
    def hold_to_levels(group, **figures):
        levels = json.loads(LEVELS.read_text())
        if request.config.getoption("--record-levels"):
            assert not hasattr(request.config, "workerinput"), "Record without -n, or the workers overwrite each other."
            levels[group] = {name: round(np.array(figures[name]).item(), 4) for name in MARGINS[group]}
            LEVELS.write_text(json.dumps(levels, indent=2, sort_keys=True) + "\n")
        elif faults := worse(figures, levels[group], MARGINS[group]):
            pytest.fail(f"{group}: {'; '.join(faults)}", pytrace=False)

    return hold_to_levels


@pytest.fixture
def benchmarks(data, monkeypatch, request):
    monkeypatch.syspath_prepend(request.config.rootpath / "benchmarks")


@pytest.mark.parametrize(
    ("margin", "passing", "failing"), [(-0.1, [0.95, 2], [0.85, np.nan]), (0.1, [1.05, 0], [1.15]), (0, [1, 0], [2])]
)
def test_only_a_figure_beyond_its_margin_on_the_wrong_side_is_worse(margin, passing, failing):
    assert [figure for figure in passing + failing if worse({"x": figure}, {"x": 1}, {"x": margin})] == failing


def test_detection_in_forests_that_the_model_has_never_seen(hold, data, stemline):
    model = files("stemline.detector") / "stems.onnx"
    scores = json.loads(stemline("score", model, data / "stems/forest-labelled", "--json")[1])
    assert scores["stems"] == 163
    hold("detection, real", **scores)


def test_following(hold, data):
    scores = []
    for name in VIDEOS:
        (target,) = read_targets(data / "follow" / name)
        images = target.images(target.open(), print)
        follower = sl.Follower(next(images), target.boxes[0])
        scores.append(score_sequence([target.boxes[0], *(follower.update(one).box for one in images)], target.boxes))
    overall = combine(scores)
    hold("following, real", precision=overall.precision, auc=overall.auc)


def test_stereo_matching(hold, data, benchmarks):
    from stereo import accuracy

    ours, opencvs = np.mean([accuracy(folder) for folder in (data / "stereo/pairs").iterdir()], axis=0)
    assert opencvs == pytest.approx(10.3, abs=0.2)  # or the scoring has changed
    hold("stereo, real", bad_pixels_percent=ours)


def test_odometry_of_a_car_at_1_2_m_a_frame(hold, data):
    recording = sl.open_recording(folder := data / "stereo/sequences/kitti_06")
    steps = list(map(sl.Odometry(recording.rig).update, recording))
    scores = score_trajectory([step.world_from_camera for step in steps], read_trajectory(folder / "poses.txt")[1])
    hold("odometry, real", frames_lost=sum(step.state != "tracked" for step in steps), **scores)


def test_diameters_of_treevisions_ten_trees(hold, benchmarks):
    from treevision import measured

    errors_cm = [stem.dbh_cm - true_cm for _, true_cm, stem in measured() if stem]
    hold("single shots, real", stems_missed=10 - len(errors_cm), dbh_mae_cm=np.mean(np.abs(errors_cm)))


def test_a_survey_of_the_walk(hold, survey_folder, walk_folder):
    scores = score(survey_folder, walk_folder)
    missed, false = scores["stems_clear"] - scores["stems_clear_listed"], scores["trees_listed"] - scores["trees_real"]
    hold("survey, simulated", stems_clear_missed=missed, trees_false=false, **scores)


def events_of(parts, frames):
    counter = sl.Counter(parts)
    return [event for frame in frames for event in counter.update(frame).events] + counter.finish()


def test_counting_two_real_belts(hold, data):
    """What crosses is model-counted."""
    plugs, mixed = (sl.open_recording(data / "parts/belt" / name) for name in ("plugs.mp4", "mixed.mp4"))
    plugs = [frame for index, frame in enumerate(plugs) if index % 4 == 0]
    plug, miscounts, misjudged = sl.Part.teach([plugs[70].left], [sl.Box(465, 165, 265, 152)]), 0, 0
    for frames, parts, strangers in ((plugs, 3, 1), (mixed, 0, 7)):
        sorts = [event.event for event in events_of(plug, frames)]
        miscounts += abs(sorts.count("count") - parts) + sorts.count("reversal")
        misjudged += abs(sorts.count("unknown") - strangers)
    hold("counting, real", miscounts=miscounts, strangers_misjudged=misjudged)


def test_counting_shifts_with_stops_arms_touching_parts_and_dropped_frames(hold):
    miscounts = misjudged = 0
    for seed, kinds in ((8001, 1), (8002, 2)):
        load = {"parts": 50, "kinds": kinds, "strangers": 5, "spacing": 64, "speed": 400}
        shift = simulate_shift(ShiftSettings(seed=seed, width_px=400, height_px=300, **load))
        parts = [sl.Part.teach([image], [box], name=name) for name, image, box in shift.examples]
        frames = (sl.Frame(shift.video.image(index), None, time_s) for index, time_s in enumerate(shift.video.times_s))
        scores = shift.score(events_of(parts, frames))
        miscounts += scores.missed + scores.extra
        misjudged += scores.strangers_missed + scores.false_unknowns
    hold("counting, simulated", miscounts=miscounts, strangers_misjudged=misjudged)
