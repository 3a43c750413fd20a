import csv
import json
from dataclasses import replace

import cv2
import numpy as np
import pytest
import yaml
from mutations import survives_damage

import stemline as sl
from stemline.core.lens import FisheyeLens, Lens
from stemline.io.calibrations import describe, find_calibration, rig_from_camera_infos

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


def test_kittis_unrectified_calibration_is_chosen_by_image_size(data):
    rig = sl.load_rig(data / "stereo/calibrations/kitti/raw_2011_09_26/calib_cam_to_cam.txt", size=(1392, 512))
    assert (rig.left.matrix[0, 0], rig.baseline_m) == pytest.approx((984.2439, 0.53717), abs=1e-4)


@pytest.mark.parametrize(("cameras", "baseline"), [((0, 1), 0.5), ((2, 3), 0.54)])
def test_kittis_grey_and_colour_pairs(tmp_path, cameras, baseline):
    (tmp_path / "calib.txt").write_text(KITTI)
    rig = sl.load_rig(tmp_path / "calib.txt", cameras=cameras)
    assert (rig.focal_px, rig.baseline_m) == pytest.approx((700, baseline))


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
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


# One rig with nothing symmetric about it, which each format below states in its own way.
LEFT = Lens(np.array([[700.5, 0, 650], [0, 702, 355], [0, 0, 1]]), np.array([-0.17, 0.03, 0.001, -0.002, 0]))
RIGHT = Lens(np.array([[698, 0, 633], [0, 699, 366], [0, 0, 1]]), np.array([-0.16, 0.02, -0.001, 0.003, 0]))
POSE = sl.Pose.from_rotvec([0.01, -0.02, 0.015], [-0.12, 0.002, -0.003])
RIG = sl.Rig(LEFT, RIGHT, POSE, (1280, 720))
TERMS = np.array([0.02, -0.04, 0.05, -0.01])
FISHEYE = sl.Rig(FisheyeLens(LEFT.matrix, TERMS), FisheyeLens(RIGHT.matrix, -TERMS), POSE, RIG.size)
SINGLE = sl.Rig.from_lens(LEFT, RIG.size)
BODY = sl.Pose.from_rotvec([1.2, -0.3, 0.5], [0.1, 0.2, -0.3])  # the left camera from an IMU
NAMES = ("fx", "fy", "cx", "cy")


def four(lens):
    return lens.matrix[[0, 1, 0, 1], [0, 1, 2, 2]].tolist()


def named(lens):
    terms = ("k1", "k2", "k3", "k4") if isinstance(lens, FisheyeLens) else ("k1", "k2", "p1", "p2", "k3")
    return dict(zip(NAMES + terms, four(lens) + lens.distortion.tolist(), strict=True))


def flat(array):
    return np.ravel(array).tolist()


def matrix(array):
    rows, columns = np.atleast_2d(array).shape
    return {"rows": rows, "cols": columns, "data": flat(array)}


def infos(rig):
    lenses = LEFT.matrix, LEFT.distortion, RIGHT.matrix, RIGHT.distortion
    parts = cv2.stereoRectify(*lenses, rig.size, POSE.rotation, POSE.translation[:, None], alpha=0.5)
    common = {"width": 1280, "height": 720, "distortion_model": "equidistant" if rig.is_fisheye else "plumb_bob"}
    return [
        common | {"d": flat(lens.distortion), "k": flat(lens.matrix), "r": flat(parts[n]), "p": flat(parts[n + 2])}
        for n, lens in enumerate([rig.left] if rig.is_single else [rig.left, rig.right])
    ]


def ros_yaml(rig):
    names = {"k": "camera_matrix", "d": "distortion_coefficients", "r": "rectification_matrix"}
    names["p"] = "projection_matrix"
    return [
        "%YAML:1.0\n---\n"
        + yaml.dump(
            {"image_width": 1280, "image_height": 720, "distortion_model": info["distortion_model"]}
            | {name: matrix(info[key]) for key, name in names.items()}
        )
        for info in infos(rig)
    ]


def ros_echo(rig):
    messages = [yaml.dump(info | {"binning_x": 0, "roi": {"x_offset": 0, "width": 0}}) for info in infos(rig)]
    return [f"WARNING: no messages received\n{message}---\n{message}---\nk: [700.5, 0" for message in messages]


def ros_ini(rig):
    names = {"k": "camera matrix", "d": "distortion", "r": "rectification", "p": "projection"}
    head = "# oST version 5.0 parameters\n\n[image]\n\nwidth\n1280\n\nheight\n720\n\n[narrow_stereo/x]\n\n"
    return [
        "".join(
            head + "".join(f"{name}\n{' '.join(map(str, info[key]))}\n\n" for key, name in names.items())
            for info in infos(rig)
        )
    ]


def asl_camera(lens, terms_name):
    model = "equidistant" if isinstance(lens, FisheyeLens) else "radtan"
    return {
        "camera_model": "pinhole",
        "intrinsics": four(lens),
        "distortion_model": model,
        terms_name: flat(lens.distortion[:4]),
        "resolution": [1280, 720],
    }


def kalibr(rig, poses=({}, {"T_cn_cnm1": POSE})):
    cameras = [
        asl_camera(lens, "distortion_coeffs") | {name: pose.as_matrix().tolist() for name, pose in own.items()}
        for lens, own in zip([rig.left, rig.right], poses, strict=True)
    ]
    return [yaml.dump({"cam0": cameras[0]} | ({} if rig.is_single else {"cam1": cameras[1]}))]


def kalibr_imu(rig):
    return kalibr(rig, [{"T_cam_imu": BODY}, {"T_cam_imu": POSE @ BODY}])


def kalibr_right_first(rig):
    first, second = (asl_camera(lens, "distortion_coeffs") for lens in (rig.right, rig.left))
    return [yaml.dump({"cam0": first, "cam1": second | {"T_cn_cnm1": POSE.inverse().as_matrix().tolist()}})]


def euroc(rig):
    return [
        yaml.dump(asl_camera(lens, "distortion_coefficients") | {"T_BS": matrix(pose.inverse().as_matrix())})
        for lens, pose in [(rig.left, BODY), (rig.right, POSE @ BODY)][: 2 - rig.is_single]
    ]


def zed(rig):
    sections = {"STEREO": {"Baseline": 120, "TY": 2, "TZ": -3}}
    for mode, scale in {"FHD": 2, "HD": 1}.items():  # full HD is a crop at twice the focal length
        for side, lens in {"LEFT": rig.left, "RIGHT": rig.right}.items():
            sections[f"{side}_CAM_{mode}"] = named(
                lens.scaled(scale, scale).cropped(*(scale - 1) * np.array([320, 180]))
            )
        sections["STEREO"] |= {f"RX_{mode}": 0.01, f"CV_{mode}": -0.02, f"RZ_{mode}": 0.015}
    return ["".join(f"[{name}]\n" + "".join(f"{k}={v}\n" for k, v in part.items()) for name, part in sections.items())]


def orbslam3(rig):
    settings = {"Camera.type": "KannalaBrandt8" if rig.is_fisheye else "PinHole", "Camera.newWidth": 600}
    settings |= {"Camera.width": 1280, "Camera.height": 720}
    for number, lens in enumerate([rig.left, rig.right][: 2 - rig.is_single], 1):
        settings |= {f"Camera{number}.{name}": value for name, value in named(lens).items()}
    if rig.is_single:
        return [yaml.dump(settings | {"RGBD.DepthMapFactor": 5000.0, "Stereo.b": 0.07})]
    return [yaml.dump(settings | {"Stereo.T_c1_c2": matrix(POSE.inverse().as_matrix())})]


def oak(rig, size=(1280, 720)):
    """As an OAK-D LR has it: both cameras lead to the middle one."""

    def camera(lens, target, pose):
        link = {"toCameraSocket": target, "rotationMatrix": pose.rotation.tolist()}
        return {
            "cameraType": int(rig.is_fisheye),
            "intrinsicMatrix": lens.matrix.tolist(),
            "distortionCoeff": flat(np.pad(lens.distortion, (0, 14 - len(lens.distortion)))),
            "extrinsics": link | {"translation": dict(zip("xyz", flat(100 * pose.translation), strict=True))},
        } | dict(zip(("width", "height"), size, strict=True))

    cameras = [[0, camera(LEFT, -1, BODY)], [3, camera(rig.left, 0, BODY)]]
    cameras.append([1, camera(rig.right, 0, BODY @ POSE.inverse())])
    stereo = {"leftCameraSocket": 3, "rightCameraSocket": 1}
    return [json.dumps({"cameraData": cameras, "stereoRectificationData": stereo}, indent=1)]


def boofcv(rig):
    left, right = (
        {
            "model": "pinhole_radial_tangential",
            "pinhole": dict(zip(NAMES, four(lens), strict=True)) | {"width": 1280, "height": 720},
            "radial_tangential": {"radial": flat(lens.distortion[:2])}
            | dict(zip(("t1", "t2"), flat(lens.distortion[2:4]), strict=True)),
        }
        for lens in (rig.left, rig.right)
    )
    back = POSE.inverse()
    link = {"rotation": flat(back.rotation)} | dict(zip("xyz", flat(back.translation), strict=True))
    return [yaml.dump(left if rig.is_single else {"left": left, "right": right, "rightToLeft": link})]


def opencv(rig):
    parts = {"camera_matrix": rig.left.matrix, "distortion_coefficients": rig.left.distortion}
    if not rig.is_single:
        parts = {"K_LEFT": rig.left.matrix, "D_LEFT": rig.left.distortion, "R": POSE.as_rotvec()}
        parts |= {"K_RIGHT": rig.right.matrix, "D_RIGHT": rig.right.distortion, "T": POSE.translation}
    return [yaml.dump({name: matrix(value) for name, value in parts.items()} | {"Size": [1280, 720]})]


def named_json(rig):
    return [json.dumps({"color": named(rig.left) | {"width": 1280, "height": 720}, "depth": named(RIGHT)})]


def named_lines(rig):
    return ["".join(f"{k} = {v}\n" for k, v in (named(rig.left) | {"width": 1280, "height": 720}).items())]


def named_yaml(rig):
    return [named_lines(rig)[0].replace(" =", ":")]


RIGS = {"pinhole": RIG, "fisheye": FISHEYE, "single": SINGLE}
STATEMENTS = [
    *((write, kind) for write in (ros_yaml, ros_echo, ros_ini, kalibr, euroc, orbslam3, opencv) for kind in RIGS),
    *((write, kind) for write in (kalibr_imu, kalibr_right_first, zed, oak) for kind in ("pinhole", "fisheye")),
    *((write, "single") for write in (boofcv, named_json, named_lines, named_yaml)),
    (boofcv, "pinhole"),
]


def files(folder, texts):
    paths = [folder / f"file {number}.dat" for number in range(len(texts))]
    for path, text in zip(paths, texts, strict=True):
        path.write_bytes(text.encode())
    return paths


def assert_same(rig, truth):
    rays = np.array([[0.5, -0.3, 1], [-0.6, 0.2, 1], [0, 0, 1]])
    assert (rig.size, rig.is_single, rig.is_fisheye) == (truth.size, truth.is_single, truth.is_fisheye)
    assert rig.left.pixels(rays) == pytest.approx(truth.left.pixels(rays))
    assert rig.right.pixels(rays) == pytest.approx(truth.right.pixels(rays))
    assert rig.right_from_left.as_matrix() == pytest.approx(truth.right_from_left.as_matrix(), abs=1e-7)


@pytest.mark.parametrize(("write", "kind"), STATEMENTS)
def test_each_format_gives_the_rig_that_it_states_however_saved_and_survives_damage(tmp_path, write, kind):
    texts = write(RIGS[kind])
    assert_same(sl.load_rig(*files(tmp_path, ["\ufeff" + t.replace("\n", "\r\n") for t in texts[::-1]])), RIGS[kind])
    paths = files(tmp_path, texts)
    assert_same(sl.load_rig(*paths), RIGS[kind])
    survives_damage(paths, lambda: sl.load_rig(*paths).focal_px, rounds=25)


def test_camera_infos_state_the_rectified_camera():
    left, right = infos(RIG)
    rig = rig_from_camera_infos(left, right)
    assert_same(rig, RIG)
    assert (rig.focal_px, rig.stated.centre_x_px) == (left["p"][0], left["p"][2])
    window = {"roi": {"x_offset": 100, "y_offset": 60, "width": 800, "height": 600}}
    assert_same(rig_from_camera_infos(left | window), sl.Rig.from_lens(LEFT.cropped(100, 60), (800, 600)))
    for change, cause in [({"k": [0] * 9}, "not calibrated"), ({"p": left["p"]}, "together"), ({"width": 9}, "sizes")]:
        with pytest.raises(sl.StemlineError, match=cause):
            rig_from_camera_infos(left, right | change)


@pytest.mark.parametrize(
    ("text", "size", "depth_unit_m"),
    [
        ("# fx fy cx cy\n500 500 320 240", None, None),
        ("500, 0, 320\n0, 500, 240\n0, 0, 1\n", None, None),
        ("500 0 320 0\n0 500 240 0\n0 0 1 0\n0 0 0 1\n", None, None),
        (json.dumps({"intrinsic_matrix": flat(MATRIX.T), "width": 640, "height": 480}), (640, 480), None),
        (json.dumps({"intrinsic_matrix": flat(MATRIX.T), "depth_scale": 4000}), None, 0.00025),
        ('{"fx": 500, "fy": 500, "ppx": 320, "ppy": 240, "coeffs": [0,0,0,0,0], "depth_scale": 0.001}', None, 0.001),
        (
            "Camera.fx: 500\nCamera.fy: 500\nCamera.cx: 320\nCamera.cy: 240\nCamera.bf: 40\nDepthMapFactor: 5000",
            None,
            2e-4,
        ),
    ],
)
def test_depth_cameras(tmp_path, text, size, depth_unit_m):
    paths = files(tmp_path, [text])
    rig = sl.load_rig(*paths)
    assert (rig.is_single, rig.size, rig.depth_unit_m, flat(rig.left.matrix)) == (
        True,
        size,
        depth_unit_m,
        flat(MATRIX),
    )
    survives_damage(paths, lambda: sl.load_rig(*paths).focal_px, rounds=25)


def test_a_realsenses_table_has_a_pair_for_each_size(tmp_path):
    table = {"baseline": "-49.9"}
    for number, values in enumerate([(638, 647, 352, 1280, 720), (383, 324, 235, 640, 480), (574, 367, 9, 0, 0)]):
        names = (f"rectified.{number}.{name}" for name in ("fx", "ppx", "ppy", "width", "height"))
        table |= zip(names, map(str, values), strict=True)
    paths = files(tmp_path, [json.dumps(table)])
    assert sl.load_rig(*paths, size=(640, 480)).stated == pytest.approx((383, 324, 235, 0.0499))
    survives_damage(paths, lambda: sl.load_rig(*paths).focal_px, rounds=25)


def test_a_zeds_section_goes_by_size_and_is_never_scaled_into_another(tmp_path):
    rig = sl.load_rig(*files(tmp_path, zed(RIG)))
    assert rig.for_size((1920, 1080)).left.matrix[0, 0] == 1401
    with pytest.raises(sl.StemlineError, match="may be scaled from"):
        rig.for_size((640, 360))
    finer = "[LEFT_DISTO]\nk1=0\nk2=1\nk3=2\nk4=3\nk5=4\nk6=5\np1=6\np2=7\n"
    assert flat(sl.load_rig(*files(tmp_path, [zed(RIG)[0] + finer])).left.distortion) == [0, 1, 6, 7, 2, 3, 4, 5]


@pytest.mark.parametrize(("size", "expected"), [((1280, 720), (700.5, 315)), ((640, 400), (350.25, 177.25))])
def test_an_oak_cuts_its_sensor_for_720p_and_bins_it_for_400p(tmp_path, size, expected):
    matrix = sl.load_rig(*files(tmp_path, oak(RIG, (1280, 800))), size=size).left.matrix
    assert (matrix[0, 0], matrix[1, 2]) == pytest.approx(expected)


@pytest.mark.parametrize(
    ("old", "new"), [("pinhole", "omni"), ("pinhole", "ds"), ("pinhole", "eucm"), ("radtan", "fov")]
)
def test_other_lens_models_are_refused_by_name(tmp_path, old, new):
    with pytest.raises(sl.StemlineError, match=f"lens model '{new}'"):
        sl.load_rig(*files(tmp_path, [kalibr(RIG)[0].replace(old, new)]))


def test_four_terms_that_suit_either_model_ask_which(tmp_path):
    terms = {"D1": np.array([[-0.1, 0.02, 0.01, 0]]), "D2": np.zeros((1, 4))}
    with pytest.raises(sl.StemlineError, match="lens_model: fisheye"):
        sl.load_rig(whole(tmp_path / "rig.yml", **terms))
    assert sl.load_rig(whole(tmp_path / "rig.yml", **terms, lens_model="fisheye")).is_fisheye
    assert not sl.load_rig(whole(tmp_path / "rig.yml", **terms, fisheye_model=0)).is_fisheye


def test_opencvs_maps_base64_and_a_file_for_each_camera(tmp_path):
    storage = cv2.FileStorage(str(tmp_path / "link.yml"), cv2.FILE_STORAGE_WRITE | cv2.FILE_STORAGE_BASE64)
    storage.write("R", POSE.rotation)
    storage.write("T", POSE.translation[:, None])
    storage.release()
    maps = {"map": np.random.default_rng(0).random((300, 400))}
    left = save(tmp_path / "Left.xml", K=LEFT.matrix, D=LEFT.distortion[None], width=1280, height=720, **maps)
    right = save(tmp_path / "right.yml", K=RIGHT.matrix, D=RIGHT.distortion[None], **maps)
    assert_same(sl.load_rig(right, tmp_path / "link.yml", left), RIG)


@pytest.mark.parametrize("suffix", [".yml", ".xml", ".json"])
@pytest.mark.parametrize(
    "rig", [RIG, FISHEYE, replace(SINGLE, depth_unit_m=0.001), sl.Rig.from_pinhole(700, 600, 350, 0.2, RIG.size, 31.5)]
)
def test_what_we_write_opencv_and_we_read_back(tmp_path, rig, suffix):
    path = tmp_path / f"rig{suffix}"
    sl.save_rig(rig, path, {"error_px": 0.21, "views": 14})
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_READ)
    assert storage.getNode("K" if rig.is_single else "K2").mat() == pytest.approx(rig.right.matrix)
    assert storage.getNode("quality").getNode("views").real() == 14
    again = sl.load_rig(path)
    assert_same(again, rig)
    assert (again.stated, again.doffs_px, again.depth_unit_m) == (rig.stated, rig.doffs_px, rig.depth_unit_m)
    survives_damage(path, lambda: sl.load_rig(path).focal_px, rounds=25)


BOMB = "a0: &a0 [1]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(30))


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (BOMB + "K: *a30\nD: *a30\n", "K must hold 9"),
        ("K: &a [*a]\n", "damaged"),
        ("K: " + "[" * 200_000, "nested|damaged"),
        ("K:\n" + "- " * 200_000, "nested"),
        ("<a><K>" + "<K>" * 50_000 + "</K>" * 50_001 + "</a>", "nested"),
        ('{"K": ' + "[" * 200_000, "damaged"),
        ('<!DOCTYPE a [<!ENTITY b "c">]><a><K>&b;</K></a>', "DOCTYPE"),
        ("K: [1]\n" * 200_000, "over 1 MB"),
        ("stemline_rig_version: 2\n", "upgrade"),
        ("a shopping list\n", "no calibration of a known format"),
    ],
    ids=lambda value: value[:12],
)
def test_files_that_are_refused_whole(tmp_path, text, cause):
    with pytest.raises(sl.StemlineError, match=cause):
        sl.load_rig(*files(tmp_path, [text]))


def test_what_is_found_beside_a_recording(tmp_path):
    def found(left="left", has_partner=True):
        return [path.name for path in find_calibration(tmp_path / left, has_partner)]

    for name in ("left", "right"):
        (tmp_path / name).mkdir()
    for name, text in {"times.txt": "1\n2\n3\n4\n", "notes.yaml": "t: 3\n", "._SN1.conf": zed(RIG)[0]}.items():
        (tmp_path / name).write_text(text)
    (tmp_path / "other.mp4").touch()
    (tmp_path / "other.yml").write_text(opencv(RIG)[0])
    assert (found(), found("other.mp4", False)) == ([], ["other.yml"])
    (tmp_path / "SN1.CONF").write_text(zed(RIG)[0])
    assert found() == found(".", False) == ["SN1.CONF"]
    for name, text in zip(("left.yaml", "right.yaml"), ros_yaml(RIG), strict=True):
        (tmp_path / name).write_text(text)
    assert found() == found(".", False) == ["left.yaml", "right.yaml"]
    assert describe([tmp_path]) == "ROS"
    with pytest.raises(sl.StemlineError, match="two calibrations"):
        sl.load_rig(tmp_path / "left.yaml", tmp_path / "SN1.CONF")


def real_rows(data):
    folder = data / "stereo/calibrations"
    with (folder / "expected.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    assert len(rows) == 26
    return [(row, [folder / name for name in row["files"].split(";")]) for row in rows]


def test_real_files_give_their_expected_values_in_either_order(data):
    for row, paths in real_rows(data):
        is_unitless = row["format"].startswith("opencv")
        if is_unitless:
            with pytest.raises(sl.StemlineError, match="--rig-unit"):
                sl.load_rig(*paths)
        for order in (paths, paths[::-1]):
            rig = sl.load_rig(*order, unit=("cm" if "czoido" in row["files"] else "mm") if is_unitless else None)
            # That row's figure is the rectified camera's. The rig keeps the raw lens, which raw frames need.
            left_px = rig.stated.focal_px if row["files"] == "orbslam2/EuRoC.yaml" else rig.left.matrix[0, 0]
            assert left_px == pytest.approx(float(row["left_fx_px"]), abs=1e-3)
            assert rig.size == ((int(row["width"]), int(row["height"])) if row["width"] else None)
            if row["baseline_m"]:
                assert rig.baseline_m == pytest.approx(float(row["baseline_m"]), abs=1e-6)
            if row["rectified_fx_px"]:
                assert rig.focal_px == pytest.approx(float(row["rectified_fx_px"]), abs=1e-3)


def test_real_files_survive_damage(data, tmp_path):
    for _, originals in real_rows(data):
        paths = files(tmp_path, [path.read_text() for path in originals])
        unit = "cm" if "czoido" in str(originals[0]) else "mm"
        survives_damage(paths, lambda: sl.load_rig(*paths, unit=unit).focal_px, rounds=25)  # noqa: B023


def test_four_tools_state_one_real_rig(data):
    folder = data / "stereo/calibrations"
    truth = sl.load_rig(folder / "euroc/vi_sensor")
    for name in ("kalibr/radtan_euroc.yaml", "orbslam2/EuRoC.yaml", "orbslam3/EuRoC.yaml"):
        rig = sl.load_rig(folder / name)
        assert rig.right_from_left.as_matrix() == pytest.approx(truth.right_from_left.as_matrix(), abs=1e-6)
        assert rig.right.matrix == pytest.approx(truth.right.matrix)


def test_orbslams_example_lenses_left_in_another_cameras_file_are_passed_over(data, tmp_path):
    text = (data / "stereo/calibrations/orbslam2/EuRoC.yaml").read_text().replace(": 435.2046959714599", ": 400")
    rig = sl.load_rig(*files(tmp_path, [text]))
    assert (rig.is_rectified, rig.focal_px) == (True, 400)


def test_our_rectifying_turns_are_those_that_real_files_state(data):
    folder = data / "stereo/calibrations"
    for path in (folder / "oak").iterdir():
        own, ours = (
            json.loads(path.read_text())["stereoRectificationData"],
            sl.load_rig(path).rectification((1280, 800)),
        )
        assert ours.from_left == pytest.approx(np.array(own["rectifiedRotationLeft"]), abs=1e-5)
        assert ours.from_right == pytest.approx(np.array(own["rectifiedRotationRight"]), abs=1e-5)
    for pair in (folder / "ros").iterdir():
        rig = sl.load_rig(pair)
        for name, turn in zip(("left", "right"), rig.rectification(rig.size)[1:], strict=True):
            own = yaml.safe_load((pair / f"{name}.yaml").read_text())["rectification_matrix"]["data"]
            assert flat(turn) == pytest.approx(own, abs=1e-5)
