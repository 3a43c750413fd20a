"""The small files that come with RGB-D recordings, and RealSense Viewer's calibration table."""

import re
from dataclasses import replace

import numpy as np

from stemline.core.errors import RigError
from stemline.core.lens import Lens, camera_matrix
from stemline.core.rig import Rig
from stemline.io.calibrations.fields import TERM_COUNTS, Fields, Request, along_x, in_metres, lens_of, with_modes
from stemline.io.calibrations.syntax import sections_of

REALSENSE_MODES = 16


def read_open3d(request: Request) -> Rig:
    """A PinholeCameraIntrinsic, whose matrix goes by columns. Open3D's recorder adds the depth's steps per metre."""
    file = request.fields
    matrix = file.matrix("intrinsic_matrix")
    rig = Rig.from_lens(Lens(matrix.T.copy() if matrix[2, :2].any() else matrix), file.size("width", "height"))
    return _with_depth_unit(rig, file)


def read_named_intrinsics(request: Request) -> Rig:
    """fx, fy, cx and cy by name, or a RealSense's fx, fy, ppx and ppy: as JSON, YAML or `name = value` lines."""
    is_ini = re.search(r"(?im)^[ \t]*fx[ \t]*=", request.text)
    file = Fields(sections_of(request.text)[""]) if is_ini else request.fields
    if "fx" not in file:  # one level down: the only camera, or the colour one, to which depth is aligned
        cameras = [name for name in file.values if "fx" in file.part(name)]
        if len(cameras := [name for name in cameras if len(cameras) == 1 or re.search("colou?r|rgb", name)]) != 1:
            raise RigError("The file does not hold one camera's fx, fy, cx and cy. Keep the colour camera's alone.")
        file = Fields(file.values | file.part(cameras[0]).values)
    if other := next((name for name in ("baseline", "bf") if name in file), None):
        raise RigError(f"The file states a {other}, but in no known format. Write the rig as an OpenCV file.")
    centre = (file.number(file.first(f"c{axis}", f"pp{axis}")) for axis in "xy")
    matrix = camera_matrix(file.number("fx"), file.number("fy"), *centre)
    name = file.first("coeffs", "distortion", "distortion_coefficients", "dist_coeffs")
    terms = file.numbers(name, 0, *TERM_COUNTS) if name in file else file.terms("k1", "k2", "p1", "p2", "k3")
    # librealsense now projects with OpenCV's polynomial, or nearly, in each of its Brown-Conrady models.
    model = re.sub(r"(?i)distortion\W?|inverse|modified", "", file.word(file.first("model", "distortion_model")))
    size = file.size(file.first("width", "image_width", "w"), file.first("height", "image_height", "h"))
    return _with_depth_unit(Rig.from_lens(lens_of(model if terms.any() else "", matrix, terms), size), file)


def read_bare_numbers(request: Request) -> Rig:
    """`fx fy cx cy`, or the camera's matrix as 3x3 or 4x4."""
    numbers = Fields({"The file": re.sub("#.*", "", request.text)}).numbers("The file", 4, 9, 16)
    if len(numbers) == 4:
        if not 0.5 < numbers[0] / max(numbers[1], 1) < 2:
            raise RigError("Four numbers must be fx fy cx cy, but the first two are far apart. Check their order.")
        return Rig.from_lens(Lens(camera_matrix(*numbers)))
    matrix = numbers.reshape(-1, 3 if len(numbers) == 9 else 4)[:3, :3]
    if matrix[1, 0] or not np.all(matrix[:2, 2] > 0):
        raise RigError("This is no camera matrix, whose rows are fx 0 cx, 0 fy cy and 0 0 1. Is it the right file?")
    return Rig.from_lens(Lens(matrix.copy()))


def read_realsense_table(request: Request) -> Rig:
    """The rectified infrared pair, at each resolution."""
    table, rigs = request.fields, []
    baseline_m = in_metres(along_x(table.number("baseline")), request.unit, "mm").distance_m
    for mode in (f"rectified.{number}" for number in range(REALSENSE_MODES)):
        if (size := table.size(f"{mode}.width", f"{mode}.height")) and min(size) > 0:
            focal_px, x_px, y_px = (table.number(f"{mode}.{name}") for name in ("fx", "ppx", "ppy"))
            rigs += [Rig.from_pinhole(focal_px, x_px, y_px, baseline_m, size)] if focal_px else []
    return with_modes(rigs)


def _with_depth_unit(rig: Rig, file: Fields) -> Rig:
    """Open3D's depth_scale is steps per metre, and librealsense's is metres per step. Near 1, it could be either."""
    scale = file.number("depth_scale", 1)
    return replace(rig, depth_unit_m=1 / scale if scale >= 100 else scale if 0 < scale <= 0.01 else None)
