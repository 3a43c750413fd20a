"""The settings files of ORB-SLAM 2 and 3: stereo, RGB-D or one camera."""

from dataclasses import replace

import numpy as np

from stemline.core.lens import FisheyeLens, Lens, camera_matrix
from stemline.core.rig import Rig
from stemline.io.calibrations.fields import (
    TERM_COUNTS,
    Fields,
    Request,
    along_x,
    in_metres,
    pair_of,
    stated_by,
    unknown_model,
)
from stemline.io.calibrations.ros import CameraInfo, rig_of


def read_orbslam(request: Request) -> Rig:
    """Camera.newWidth is left alone: ORB-SLAM resizes to it, but the frames and the numbers are for Camera.width."""
    settings = request.fields
    left = _lens(settings, "Camera1" if "Camera1.fx" in settings else "Camera")
    size = settings.size("Camera.width", "Camera.height")
    if (factor := settings.first("DepthMapFactor", "RGBD.DepthMapFactor")) in settings:
        steps_per_m = settings.number(factor)  # 1 is for depth that arrives as floats
        return replace(Rig.from_lens(left, size), depth_unit_m=1 / steps_per_m if steps_per_m > 1 else None)
    if "LEFT.K" in settings:
        raw = [_raw_camera(settings, side) for side in ("LEFT", "RIGHT")]
        # Those whose frames arrive rectified often leave the example's LEFT and RIGHT in the file.
        own_focals_px = raw[0].projection[0, 0], raw[0].lens.matrix[0, 0]
        if size in (None, raw[0].size) and np.isclose(own_focals_px, left.matrix[0, 0], rtol=0.005).any():
            return rig_of(raw, request.unit)
    if "Camera2.fx" in settings and settings.word("Camera.type").lower() != "rectified":
        pose = in_metres(settings.pose(settings.first("Stereo.T_c1_c2", "Tlr")).inverse(), request.unit, "m")
        return pair_of(left, _lens(settings, "Camera2"), pose, size)
    if "Stereo.b" not in settings and "Camera.bf" not in settings:
        return Rig.from_lens(left, size)
    baseline = settings.number("Stereo.b", settings.number("Camera.bf", 0) / max(left.matrix[0, 0], 1))
    pose = in_metres(along_x(baseline), request.unit, "m")
    rig = Rig(left, left, pose, size)
    return replace(rig, stated=stated_by(left.matrix, rig.baseline_m)) if rig.is_rectified else rig


def _lens(settings: Fields, camera: str) -> Lens:
    matrix = camera_matrix(*(settings.number(f"{camera}.{name}") for name in ("fx", "fy", "cx", "cy")))
    match (model := settings.word(settings.first("Camera.type", "Camera.model"))).lower():
        case "rectified":
            return Lens(matrix)
        case "kannalabrandt8" | "fisheye":
            return FisheyeLens(matrix, settings.terms(*(f"{camera}.k{number}" for number in (1, 2, 3, 4))))
        case "pinhole" | "perspective" | "":
            return Lens(matrix, settings.terms(*(f"{camera}.{name}" for name in ("k1", "k2", "p1", "p2", "k3"))))
    raise unknown_model(model)


def _raw_camera(settings: Fields, side: str) -> CameraInfo:
    lens = Lens(settings.matrix(f"{side}.K"), settings.numbers(f"{side}.D", *TERM_COUNTS))
    size = settings.size(f"{side}.width", f"{side}.height")
    return CameraInfo(lens, size, settings.matrix(f"{side}.R"), settings.matrix(f"{side}.P", 4))
