import io
import json
import shutil
import subprocess
import sys
import time
from array import array
from collections import OrderedDict, defaultdict, deque

import av
import numpy as np
import pytest
from mutations import mutate

import stemline as sl
from stemline.cli.options import options_of
from stemline.cli.survey import survey as command
from stemline.core.errors import InputError, OutputError
from stemline.forest.sightings import SIGHTING
from stemline.io.images import write_image
from stemline.io.snapshots import read_snapshot, write_snapshot
from stemline.jobs import checkpoints
from stemline.jobs.survey import run_survey
from stemline.jobs.survey_folder import Options
from stemline.jobs.survey_request import Request, Watcher

SAME = ("trees.csv", "trajectory.txt", "tracks.txt", "stand.csv", "photos.zip", "ground.json")


class Killed(BaseException):
    pass


def through_snapshot(root, fixed=None):
    file = io.BytesIO()
    write_snapshot(file, root, fixed or {})
    file.seek(0)
    return read_snapshot(file, fixed or {})


def survey(folder, out, kill_at=None, stop_at=None, settings=None, notes=None, end=40, **request):
    done = []

    def advance():
        done.append(1)
        if len(done) == kill_at:
            raise Killed

    watcher = Watcher(advance, (notes if notes is not None else []).append, lambda: len(done) == stop_at)
    recording = sl.open_recording(folder, end=end)
    return run_survey(recording, out, settings or sl.SurveySettings(), Request(**request), watcher)


def save_every_seventh(patch):
    asked = iter(range(1, 10**6))
    patch.setattr(checkpoints.Checkpoints, "is_due", property(lambda _: next(asked) % 7 == 0))


@pytest.fixture
def every_seventh(monkeypatch):
    save_every_seventh(monkeypatch)


@pytest.fixture(scope="module")
def unbroken(walk_folder, tmp_path_factory):
    survey(walk_folder, out := tmp_path_factory.mktemp("unbroken"))
    return out


@pytest.fixture
def killed(walk_folder, tmp_path, made_once):
    def kill(out):
        with pytest.MonkeyPatch.context() as patch, pytest.raises(Killed):
            save_every_seventh(patch)
            survey(walk_folder, out, kill_at=18)

    return shutil.copytree(made_once("killed", kill), tmp_path / "out")


def assert_same(out, other, names=SAME):
    assert len((out / "trees.csv").read_text().splitlines()) > 5
    assert [name for name in names if (out / name).read_bytes() != (other / name).read_bytes()] == []
    assert sorted(path.name for path in out.iterdir()) == sorted(path.name for path in other.iterdir())


def test_a_snapshot_keeps_values_types_and_what_is_shared():
    table, pose = np.zeros(5, SIGHTING), sl.Pose.from_rotvec([1, 2, 3], [4, 5, 6])
    table["width"] = np.arange(5)
    plain = [deque([1], 3), OrderedDict(b=1, a=(2, b"x")), defaultdict(list, {(1, 2): [None]}), {3}, array("d", [1.5])]
    plain += [np.float32(0.1), sl.State.LOST, sl.Box(1, 2, 3, 4), 10**30, -np.inf]
    root = (plain, table, table["width"][::2], pose.rotation.T, pose, pose.inverse, fixed := object())
    same, rows, widths, turned, copy, inverse, outside = through_snapshot(root, {"fixed": fixed})
    assert (same, list(map(type, same)), same[0].maxlen) == (plain, list(map(type, plain)), 3)
    assert (np.array_equal(rows, table), rows.dtype, rows.dtype.isalignedstruct) == (True, SIGHTING, True)
    rows["width"] *= 2
    assert (widths.tolist(), turned.strides, inverse.__self__ is copy) == ([0, 4, 8], pose.rotation.T.strides, True)
    assert outside is fixed


def test_a_snapshot_makes_no_class_that_could_touch_a_file():
    for foreign in (subprocess.Popen, checkpoints.Checkpoints):
        with pytest.raises(InputError):
            through_snapshot([foreign])


def test_a_damaged_snapshot_is_refused_or_unharmed():
    write_snapshot(file := io.BytesIO(), [sl.Box(1, 2, 3, 4), array("d", range(20))], {})
    refused = 0
    for seed in range(200):
        try:
            found = read_snapshot(io.BytesIO(mutate(file.getvalue(), seed)), {})
            assert found == [sl.Box(1, 2, 3, 4), array("d", range(20))]
        except InputError:
            refused += 1
    assert refused > 100


@pytest.mark.parametrize("kind", ["landmarks", "paper", "one camera", "depth and poses"])
def test_a_survey_that_passes_through_a_snapshot_on_every_few_frames_ends_the_same(walk, frames, true_depth_m, kind):
    frames, rig = frames[:36], None if kind == "one camera" else walk.rig
    if kind == "depth and poses":
        frames = [sl.Frame(frames[n].left, None, n / 10, true_depth_m(n), walk.poses[n]) for n in range(0, 24, 3)]
    else:
        frames[15:19] = [sl.Frame(frame.left[::-1], frame.right[::-1], frame.time_s) for frame in frames[15:19]]
    settings, detector = sl.SurveySettings(method="paper" if kind == "paper" else "landmarks"), sl.StemDetector()
    plain, broken = (sl.Survey(rig, settings, detector) for _ in range(2))
    for index, frame in enumerate(frames):
        assert plain.update(frame).tracks == broken.update(frame).tracks
        if index % 2 == 0:
            broken = through_snapshot(broken, {"settings": settings, "detector": detector})
    assert plain.trees() == broken.trees() != []


def test_killed_twice_and_interrupted_it_gives_every_file_of_an_unbroken_run(walk_folder, tmp_path, every_seventh):
    (rules := tmp_path / "rules.toml").write_text("basal_area_m2_ha = 15\n")
    request = {"video": True, "cloud": True, "options": Options(prescription=rules)}
    survey(walk_folder, tmp_path / "whole", **request)
    for kill_at in (11, 24):
        with pytest.raises(Killed):
            survey(walk_folder, tmp_path / "out", kill_at, resume=True, **request)
    assert survey(walk_folder, tmp_path / "out", stop_at=30, resume=True, **request)[0]["ending"] == "interrupted"
    run, _ = survey(walk_folder, tmp_path / "out", notes=(notes := []), resume=True, **request)
    assert (run["ending"], run["frames"], notes) == ("complete", 40, ["Going on after frame 30."])
    assert_same(tmp_path / "out", tmp_path / "whole", (*SAME, "cloud.ply", "marks.json", "thinning.csv"))
    with av.open(str(tmp_path / "out/overlay.mp4")) as video:
        assert [frame.time for frame in video.decode(video=0)] == pytest.approx(np.arange(40) / 10)


def test_a_process_that_is_really_killed(walk_folder, unbroken, tmp_path, stemline):
    code = (
        "import time, stemline.cli as c, stemline.jobs.checkpoints as k; k.SHORTEST_S = 0; save = k.Checkpoints.save; "
        "k.Checkpoints.save = lambda s, walk, fixed: save(s, walk, fixed) or time.sleep(600); c.main()"
    )
    words = ["survey", walk_folder, "--out", tmp_path / "out", "--end", "40"]
    with subprocess.Popen([sys.executable, "-c", code, *words]) as process:
        try:
            while process.poll() is None and not (tmp_path / "out/.checkpoint/state.npz").exists():
                time.sleep(0.05)
            assert "Another survey is using it" in stemline(*words, "--resume")[2]
        finally:
            process.kill()
    assert "Add --resume to go on" in stemline(*words)[2]
    assert stemline(*words, "--resume")[::2] == (0, "note: Going on after frame 1.\n")
    assert "keyframe_m = 0.3" in (tmp_path / "out/survey.settings.toml").read_text()
    assert "complete already" in stemline(*words, "--resume")[1]
    assert "already holds results" in stemline(*words, "--resume", "--min-dbh-cm", 9)[2]
    (tmp_path / "out/survey.settings.toml").unlink()
    assert_same(tmp_path / "out", unbroken)


def test_another_job_is_refused_and_the_checkpoint_kept(walk_folder, killed, unbroken, tmp_path):
    with pytest.raises(OutputError, match=r"min_dbh_cm = 5(\.0)?, not 9"):
        survey(walk_folder, killed, settings=sl.SurveySettings(min_dbh_cm=9), resume=True)
    moved = shutil.copytree(walk_folder, tmp_path / "moved", ignore=shutil.ignore_patterns("truth"))
    for number in (13, 0):
        shutil.copy(moved / "left/000050.jpg", moved / f"left/{number:06}.jpg")
        with pytest.raises(OutputError, match="another recording"):
            survey(moved, killed, resume=True)
        shutil.copy(walk_folder / f"left/{number:06}.jpg", moved / "left")
    survey(moved, killed, resume=True)
    assert_same(killed, unbroken)


@pytest.mark.parametrize("name", ["state.npz", "job.json", "tracks"])
def test_a_damaged_checkpoint_costs_only_time(walk_folder, killed, unbroken, name):
    (path := killed / ".checkpoint" / name).write_bytes(path.read_bytes()[:100])
    survey(walk_folder, killed, notes=(notes := []), resume=True)
    assert "starts from its first frame" in notes[0]
    assert_same(killed, unbroken)


def test_a_run_that_failed_on_a_frame_goes_on_once_that_is_mended(walk_folder, unbroken, tmp_path, every_seventh):
    folder = shutil.copytree(walk_folder, tmp_path / "walk", ignore=shutil.ignore_patterns("truth"))
    for side in ("left", "right"):
        write_image(folder / side / "000020.jpg", np.zeros((240, 320), np.uint8))
    survey(folder, tmp_path / "out")
    assert json.loads((tmp_path / "out/run.json").read_text())["ending"] == "failed"
    for side in ("left", "right"):
        shutil.copy(walk_folder / side / "000020.jpg", folder / side)
    survey(folder, tmp_path / "out", resume=True)
    assert_same(tmp_path / "out", unbroken)


def test_every_setting_is_an_option_with_the_same_default():
    defaults = {name: option.default for name, option in options_of(command).items()}
    assert sl.SurveySettings().model_dump().items() <= defaults.items()
