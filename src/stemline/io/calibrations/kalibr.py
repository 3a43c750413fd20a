"""Kalibr's camchain, and EuRoC's sensor.yaml, which describes one camera in nearly the same words."""

from itertools import accumulate

from stemline.core.errors import RigError
from stemline.core.lens import Lens, camera_matrix
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.io.calibrations.fields import (
    TERM_COUNTS,
    Fields,
    Request,
    common_size,
    in_metres,
    lens_of,
    pair_of,
    too_many_cameras,
    unknown_model,
)


def read_kalibr(request: Request) -> Rig:
    chain = request.fields
    if "cam1" not in chain:
        return _single(chain.part("cam0"))
    first, second = (chain.part(f"cam{number}") for number in request.cameras)
    is_chained = "T_cn_cnm1" in chain.part("cam1")
    if not is_chained and "T_cam_imu" in first:
        pose = second.pose("T_cam_imu") @ first.pose("T_cam_imu").inverse()
    elif not is_chained and "T_imu_cam" in first:  # OpenVINS turns it round
        pose = second.pose("T_imu_cam").inverse() @ first.pose("T_imu_cam")
    else:
        steps = (chain.part(f"cam{number + 1}").pose("T_cn_cnm1") for number in range(max(request.cameras)))
        from_cam0 = list(accumulate(steps, lambda so_far, step: step @ so_far, initial=Pose.identity()))
        pose = from_cam0[request.cameras[1]] @ from_cam0[request.cameras[0]].inverse()
    return _pair(first, second, pose, request.unit)


def read_euroc(request: Request) -> Rig:
    sensors = [Fields.of(text) for text in request.texts.values()]
    if len(sensors) == 1:
        return _single(sensors[0])
    if len(sensors) > 2:
        raise too_many_cameras(len(sensors))
    first, second = sensors
    return _pair(first, second, second.pose("T_BS").inverse() @ first.pose("T_BS"), request.unit)


def _single(camera: Fields) -> Rig:
    return Rig.from_lens(_lens(camera), camera.size("resolution"))


def _pair(first: Fields, second: Fields, second_from_first: Pose, unit: str | None) -> Rig:
    size = common_size(first.size("resolution"), second.size("resolution"))
    return pair_of(_lens(first), _lens(second), in_metres(second_from_first, unit, "m"), size)


def _lens(camera: Fields) -> Lens:
    if (projection := camera.word("camera_model")).lower() not in ("", "pinhole"):
        raise unknown_model(projection)
    model, name = camera.word("distortion_model"), camera.first("distortion_coeffs", "distortion_coefficients")
    if not model:
        raise RigError("The calibration lacks a camera's distortion_model. Save or copy it again, whole.")
    terms = [] if model.lower() == "none" else camera.numbers(name, 1, *TERM_COUNTS).tolist()
    return lens_of(model, camera_matrix(*camera.numbers("intrinsics", 4)), terms)
