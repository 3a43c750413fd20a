import csv

import cv2
import numpy as np
import pytest
from helpers import CrookedRig
from hypothesis import given
from hypothesis import strategies as st

import stemline as sl
from stemline.io import opencv_calibration

MATRIX = np.array([[500, 0, 320], [0, 500, 240], [0, 0, 1.0]])
KITTI = "".join(f"P{n}: 700 0 600 {x} 0 700 180 0 0 0 1 0\n" for n, x in enumerate((0, -350, 42, -336)))


def save(path, **parts):
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in parts.items():
        storage.write(name, value)
    storage.release()
    return path


def whole(path, baseline=0.12, **changes):
    parts = {"M1": MATRIX, "D1": np.zeros((1, 5)), "M2": MATRIX, "D2": np.zeros((1, 5)), "R": np.eye(3)}
    return save(path, **parts | {"T": np.array([[-baseline], [0], [0]])} | changes)


def test_real_files_give_their_expected_values(data):
    folder = data / "stereo/calibrations"
    with (folder / "expected.tsv").open() as file:
        rows = [row for row in csv.DictReader(file, delimiter="\t") if row["format"].startswith(("opencv", "kitti"))]
    assert len(rows) == 7
    for row in rows:
        paths = [folder / name for name in row["files"].split(";")]
        if row["format"].startswith("opencv"):
            with pytest.raises(sl.StemlineError, match="--rig-unit"):
                sl.load_rig(*paths)
        if row["baseline_m"]:
            rig = sl.load_rig(*paths, unit="mm")
            assert rig.baseline_m == pytest.approx(float(row["baseline_m"]), abs=1e-6)
            assert rig.left.matrix[0, 0] == pytest.approx(float(row["left_fx_px"]), abs=1e-3)


def test_kittis_unrectified_calibration_is_chosen_by_image_size(data):
    rig = sl.load_rig(data / "stereo/calibrations/kitti/raw_2011_09_26/calib_cam_to_cam.txt", size=(1392, 512))
    assert (rig.left.matrix[0, 0], rig.baseline_m) == pytest.approx((984.2439, 0.53717), abs=1e-4)


@pytest.mark.parametrize(("cameras", "baseline"), [((0, 1), 0.5), ((2, 3), 0.54)])
def test_kittis_grey_and_colour_pairs(tmp_path, cameras, baseline):
    (tmp_path / "calib.txt").write_text(KITTI)
    rig = sl.load_rig(tmp_path / "calib.txt", cameras=cameras)
    assert (rig.focal_px, rig.baseline_m) == pytest.approx((700, baseline))


def test_what_we_write_opencv_and_we_read_back(tmp_path, walk):
    rig = CrookedRig(walk.rig).rig
    opencv_calibration.write(tmp_path / "rig.yml", rig)
    storage = cv2.FileStorage(str(tmp_path / "rig.yml"), cv2.FILE_STORAGE_READ)
    assert storage.getNode("K2").mat() == pytest.approx(rig.right.matrix)
    again = sl.load_rig(tmp_path / "rig.yml")
    assert again.right_from_left.as_matrix() == pytest.approx(rig.right_from_left.as_matrix())
    assert (again.size, again.focal_px) == (rig.size, pytest.approx(rig.focal_px))


@pytest.mark.parametrize("suffix", [".yml", ".xml"])
@pytest.mark.parametrize(
    "resave", [lambda t: t, lambda t: "\ufeff" + t.replace("\n", "\r\n"), lambda t: "\n" + t.rstrip()]
)
def test_files_as_people_save_them(tmp_path, suffix, resave):
    path = tmp_path / f"caméra 1{suffix}"
    path.write_bytes(resave(whole(tmp_path / f"plain{suffix}").read_text()).encode())
    rig = sl.load_rig(path)
    assert (rig.focal_px, rig.baseline_m) == (500, 0.12)


@pytest.mark.parametrize(
    ("baseline", "unit", "metres"), [(0.02, None, 0.02), (1.5, None, 1.5), (120, "mm", 0.12), (1.2, "CM", 0.012)]
)
def test_units(tmp_path, baseline, unit, metres):
    assert sl.load_rig(whole(tmp_path / "rig.yml", baseline), unit=unit).baseline_m == pytest.approx(metres)


@pytest.mark.parametrize(
    ("changes", "unit", "cause"),
    [
        ({"baseline": 120}, None, "--rig-unit"),
        ({"baseline": 0.019}, None, "--rig-unit"),
        ({"baseline": 120}, "m", "120 m apart"),
        ({}, "furlong", "unknown"),
        ({"baseline": -0.12}, None, "swapped"),
        ({"T": np.array([[0], [0.1], [0]])}, None, "side by side"),
        ({"R": np.ones((3, 3))}, None, "not a rotation"),
        ({"D1": np.zeros((1, 3))}, None, "D1 must hold"),
        ({"M1": -MATRIX}, None, "focal"),
    ],
)
def test_faults_are_named_with_the_file(tmp_path, changes, unit, cause):
    with pytest.raises(sl.StemlineError, match=rf"rig\.yml: .*{cause}"):
        sl.load_rig(whole(tmp_path / "rig.yml", **changes), unit=unit)


def test_half_a_calibration_and_two_different_ones(tmp_path):
    with pytest.raises(sl.StemlineError, match=r"lacks D1.*give both"):
        sl.load_rig(save(tmp_path / "in.yml", M1=MATRIX))
    with pytest.raises(sl.StemlineError, match="disagree about T"):
        sl.load_rig(whole(tmp_path / "a.yml"), whole(tmp_path / "b.yml", 0.3))


@pytest.mark.parametrize("stated", [{}, {"image_width": 640, "image_height": 480}])
@pytest.mark.parametrize("size", [(640, 360), (1280, 720)])
def test_another_image_size_is_noticed_whether_or_not_one_is_stated(tmp_path, stated, size):
    rig = sl.load_rig(whole(tmp_path / "rig.yml", **stated))
    assert rig.rectification((640, 480)).pinhole.focal_px == 500
    with pytest.raises(sl.StemlineError, match=f"{size[0]}x{size[1]}"):
        rig.rectification(size)


@given(st.sampled_from(["yml", "xml", "txt"]), st.floats(0, 1), st.integers(0, 60), st.text("0-.:[]<>e \n", max_size=4))
def test_a_damaged_file_gives_a_rig_or_our_own_error(tmp_path_factory, suffix, where, length, junk):
    path = tmp_path_factory.mktemp("rig") / f"rig.{suffix}"
    text = KITTI if suffix == "txt" else whole(path).read_text()
    at = int(where * len(text))
    path.write_text(text[:at] + junk + text[at + length :])
    try:
        assert sl.load_rig(path).baseline_m > 0
    except sl.StemlineError as error:
        assert str(path) in str(error)
