"""ROS's CameraInfo: as a message, as the calibrator's YAML or ost.txt, and as `rostopic echo` prints it."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from stemline.core.errors import RigError
from stemline.core.lens import Lens
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.io.calibrations.fields import (
    TERM_COUNTS,
    Fields,
    Request,
    Size,
    along_x,
    common_size,
    in_metres,
    lens_of,
    stated_by,
    too_many_cameras,
)

INI_NAMES = {"camera matrix": "k", "distortion": "d", "rectification": "r", "projection": "p"}


class CameraInfo(NamedTuple):
    """One camera of a pair: its lens, its turn into the rectified frame, and its projection there."""

    lens: Lens
    size: Size | None
    rectified_from_camera: np.ndarray
    projection: np.ndarray

    @property
    def shift(self) -> float:
        """Along x, from the rectified pair's origin to this camera's frame."""
        return float(self.projection[0, 3] / max(self.projection[0, 0], 1))


def rig_from_camera_infos(left: Mapping[str, Any], right: Mapping[str, Any] | None = None) -> Rig:
    """From mappings with a CameraInfo's width, height, distortion_model, d, k, r and p."""
    return rig_of([_camera(Fields(info)) for info in (left, right) if info is not None], None)


def read_ros(request: Request) -> Rig:
    return rig_of([_camera(_first_message(text)) for text in request.texts.values()], request.unit)


def read_ros_ini(request: Request) -> Rig:
    blocks = [block for text in request.texts.values() for block in re.split(r"(?i)\[image\]", text)[1:]]
    entries = [re.findall(r"(?m)^[ \t]*([a-z][a-z ]*)\n([-+.\de\s]*)$", block.lower()) for block in blocks]
    infos = [{INI_NAMES.get(name.strip(), name.strip()): values for name, values in found} for found in entries]
    for info in infos:  # the calibrator writes four terms only for a fisheye
        info["distortion_model"] = "equidistant" if len(info.get("d", "").split()) == 4 else "plumb_bob"
    return rig_of([_camera(Fields(info)) for info in infos], request.unit)


def rig_of(cameras: Sequence[CameraInfo], unit: str | None) -> Rig:
    """The cameras may come in either order: their projections say which is left."""
    if len(cameras) == 1:
        return Rig.from_lens(cameras[0].lens, cameras[0].size)
    if len(cameras) != 2:
        raise too_many_cameras(len(cameras))
    right, left = sorted(cameras, key=lambda camera: camera.shift)
    step = in_metres(along_x(left.shift - right.shift), unit, "m")
    pose = Pose(right.rectified_from_camera.T, np.zeros(3)) @ step @ Pose(left.rectified_from_camera, np.zeros(3))
    size, stated = common_size(left.size, right.size), stated_by(left.projection, step.distance_m)
    doffs_px = float(right.projection[0, 2] - left.projection[0, 2])
    return Rig(left.lens, right.lens, pose, size, stated, doffs_px=doffs_px, quotes_stated=True)


def _first_message(text: str) -> Fields:
    """An echo holds many, after any complaints of its own, and the last may be cut short."""
    messages = re.split(r"(?m)^---", re.sub(r"(?m)^(WARNING|A message was lost|\ttotal count).*", "", text))
    return Fields.of(next((message for message in messages if re.search(r"(?im)^ *(camera_matrix|K) *:", message)), ""))


def _camera(info: Fields) -> CameraInfo:
    matrix = info.matrix(info.first("camera_matrix", "K"))
    if not matrix.any():
        raise RigError("The camera is not calibrated: its matrix K is all zeros. Calibrate it: `stemline calibrate`.")
    terms = info.numbers(info.first("distortion_coefficients", "D"), 0, *TERM_COUNTS)
    lens = lens_of(info.word("distortion_model"), matrix, terms)
    size = info.size(info.first("image_width", "width"), info.first("image_height", "height"))
    rotation = info.matrix(info.first("rectification_matrix", "R"))
    projection = info.matrix(info.first("projection_matrix", "P"), 4)
    if "roi" in info and (roi := info.part("roi")).number("width", 0):
        corner = roi.number("x_offset"), roi.number("y_offset")
        lens, size = lens.cropped(*corner), roi.size("width", "height")
        projection[:2, 2] -= corner
    return CameraInfo(lens, None if size == (0, 0) else size, rotation if rotation.any() else np.eye(3), projection)
