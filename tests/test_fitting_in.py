"""stemline among other programs: supervision, a type checker, and the examples."""

import csv
import re
import runpy
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
import survey_folders
from helpers import write_folder, write_video
from scipy.spatial import KDTree

import stemline as sl

ROOT = Path(__file__).parents[1]
STEMS = sl.Detections(
    [[10, 5, 50, 200], [90, 0, 120, 150], [12, 6, 52, 201]],
    [0.9, 0.4, 0.6],
    [2, 0, 2],
    [[[25, 200], [35, 5]], [[108, 150], [102, 0]], [[27, 201], [37, 6]]],
    [15, 12, 15],
    [0.8, 0.7, 0.6],
)


def fields(detections):
    return {name: getattr(detections, name).tolist() for name in sl.Detections.__slots__}


@pytest.fixture
def sv():
    return pytest.importorskip("supervision")


@pytest.fixture
def example(monkeypatch, capsys):
    def run(name, *arguments):
        monkeypatch.setattr(sys, "argv", [name, *map(str, arguments)])
        runpy.run_path(str(ROOT / "examples" / name))
        return list(csv.DictReader(capsys.readouterr().out.splitlines()))

    return run


def test_stems_come_back_whole_from_supervisions_filters(sv):
    theirs = STEMS.as_supervision()
    assert theirs.area.tolist() == [40 * 195, 30 * 150, 40 * 195]
    assert fields(sl.Detections.from_supervision(theirs)) == fields(STEMS)
    assert fields(sl.Detections.from_supervision(theirs.with_nms(0.5))) == fields(STEMS[:2])
    assert fields(sl.Detections.from_supervision(sv.Detections.merge([theirs, theirs]))) == fields(STEMS + STEMS)


def test_a_box_that_was_moved_loses_its_old_axis(sv):
    theirs = STEMS.as_supervision()
    theirs.xyxy[0] += 100
    back = sl.Detections.from_supervision(theirs)
    assert back.axis_px.tolist() == [[[130, 300], [130, 105]], *STEMS.axis_px[1:].tolist()]
    assert STEMS.xyxy[0, 0] == 10


def test_supervisions_bare_boxes_and_empties_convert(sv):
    bare = sv.Detections(np.array([[1, 2, 5, 9]], np.float32), tracker_id=np.array([4]))
    assert fields(sl.Detections.from_supervision(bare)) == fields(sl.Detections([[1, 2, 5, 9]], [1], [0]))
    assert len(sl.Detections.from_supervision(sv.Detections.empty())) == 0
    assert len(sl.Detections.from_supervision(sl.Detections([]).as_supervision())) == 0


def test_supervision_is_imported_only_to_convert(monkeypatch):
    probe = "import sys, stemline as sl; sl.Tracker().update(sl.Detections([])); sys.exit('supervision' in sys.modules)"
    subprocess.run([sys.executable, "-c", probe], check=True)
    monkeypatch.setitem(sys.modules, "supervision", None)
    with pytest.raises(sl.StemlineError, match="pip install supervision"):
        STEMS.as_supervision()


def test_a_users_mypy_knows_every_public_name(tmp_path):
    faults = ["sl.Survy", "sl.Survey(3)", "name: str = sl.Tracker().update(None)[0].box.x"]
    lines = ["import stemline as sl", *faults, *(f"reveal_type(sl.{name})" for name in sl.__all__)]
    (tmp_path / "program.py").write_text("\n".join(lines))
    words = ["-m", "mypy", "--strict", "--cache-dir", ROOT / ".mypy_cache/user", "program.py"]
    said = subprocess.run([sys.executable, *words], cwd=tmp_path, capture_output=True, text=True).stdout
    assert re.findall(r"program.py:(\d+): error", said) == ["2", "3", "4"], said
    revealed = re.findall(r'Revealed type is "(.*)"', said)
    assert (len(revealed), "Any" in revealed) == (len(sl.__all__), False)
    assert sl._HOMES.keys() == {*sl.__all__}


def test_your_own_detector_keeps_two_ids_apart(example, tmp_path):
    images = np.zeros((20, 120, 240, 3), np.uint8)
    for number, image in enumerate(images):
        image[10:40, 20 + 4 * number :][:, :30] = image[70:100, 190 - 4 * number :][:, :30] = 255
    rows = example("own_detector.py", write_folder(tmp_path / "frames", images))
    assert {(row["track_id"], row["y"]) for row in rows} == {("1", "10.0"), ("2", "70.0")}
    assert [float(row["x"]) for row in rows if row["frame"] == "19"] == pytest.approx([96, 114], abs=1)


def test_your_own_camera_finds_the_trees_of_the_same_frames(example, frames, walk_folder, tmp_path):
    video = write_video(tmp_path / "pair.mp4", [np.hstack([frame.left, frame.right]) for frame in frames[:40]])
    rows = example("own_camera.py", video, walk_folder / "rig.yml")
    survey = sl.Survey(sl.load_rig(walk_folder / "rig.yml"))
    for frame in frames[:40]:
        survey.update(frame)
    measured = [(float(row["x_m"]), float(row["y_m"])) for row in rows if row["dbh_cm"]]
    assert len(measured) >= 3
    assert KDTree([(tree.x_m, tree.y_m) for tree in survey.trees()]).query(measured)[0].max() < 0.2


def test_geopandas_finds_the_true_neighbours(example, stemline, tmp_path):
    pytest.importorskip("geopandas")
    folder = survey_folders.write_folder(tmp_path / "survey", stems := survey_folders.stand())
    assert stemline("recompute", folder)[0] == 0
    rows = example("trees_in_geopandas.py", folder)
    distances_m, nearest = KDTree(stems[:, :2]).query(stems[:, :2], [2])
    assert [int(row["neighbour_id"]) for row in rows] == (nearest[:, 0] + 1).tolist()
    assert [float(row["neighbour_distance"]) for row in rows] == pytest.approx(distances_m[:, 0], abs=0.006)
    assert [float(row["dbh_cm"]) for row in rows] == pytest.approx(stems[:, 2], abs=0.006)
