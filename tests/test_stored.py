"""Files as earlier releases wrote them. They are never made anew."""

import shutil
from contextlib import closing
from pathlib import Path

import pytest
from part_pictures import belt

import stemline as sl
from stemline.io.count_log import CountLog
from stemline.io.count_totals import read_totals

STORED = Path(__file__).with_name("stored")


def test_a_part_of_version_1_still_finds_itself_and_knows_its_negative():
    part, poses = sl.load_part(STORED / "version-1.part"), [(80, 90, 30), (220, 150, -120)]
    assert [match.part for match in part.locate(belt(poses))] == ["bracket"] * 2
    assert part.locate(belt(poses, holes=())) == []


def test_a_log_of_version_1_keeps_its_totals_and_can_be_counted_on(tmp_path):
    path = Path(shutil.copy(STORED / "version-1.db", tmp_path))
    with closing(CountLog(path)) as log:
        assert log.last_stretch().finished
    assert [(row["part"], row["count"]) for row in read_totals(path)] == [("bracket", 4)]


def test_a_rig_of_version_1_keeps_its_lenses_size_and_unit():
    rig = sl.load_rig(STORED / "version-1.rig.yml")
    assert (rig.size, rig.is_fisheye, rig.left.matrix[0, 0], rig.right.distortion[3]) == ((848, 800), True, 285, 0.005)
    assert rig.right_from_left.translation.tolist() == [-0.064, 0.001, 0]
    assert rig.right_from_left.as_rotvec() == pytest.approx([0.003, -0.004, 0.002])


def test_a_simulated_walks_rig_from_before_rig_files_had_a_version():
    rig = sl.load_rig(STORED / "unversioned.rig.yml")
    assert (rig.size, rig.is_rectified, rig.baseline_m) == ((640, 480), True, 0.12)
    assert rig.focal_px == pytest.approx(522.19, abs=0.01)
