"""BoofCV's stereo.yaml and intrinsic.yaml."""

import numpy as np

from stemline.core.lens import Lens, camera_matrix
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.io.calibrations.fields import Fields, Request, Size, common_size, in_metres, unknown_model


def read_boofcv(request: Request) -> Rig:
    file = request.fields
    if "left" not in file and "right" not in file:
        return Rig.from_lens(*_camera(file))
    (left, size), (right, right_size) = _camera(file.part("left")), _camera(file.part("right"))
    link = file.part("rightToLeft")
    pose = Pose(link.matrix("rotation"), np.array([link.number(axis) for axis in "xyz"])).inverse()
    return Rig(left, right, in_metres(pose, request.unit), common_size(size, right_size))


def _camera(camera: Fields) -> tuple[Lens, Size | None]:
    if (model := camera.word("model")) not in ("pinhole", "pinhole_radial_tangential"):
        raise unknown_model(model)
    pinhole, terms = camera.part("pinhole"), np.zeros(5)
    if model != "pinhole":
        distortion = camera.part("radial_tangential")
        radial = distortion.numbers("radial", 0, 1, 2, 3)
        terms[[0, 1, 4][: len(radial)]], terms[2:4] = radial, distortion.terms("t1", "t2")
    matrix = camera_matrix(*map(pinhole.number, ("fx", "fy", "cx", "cy")))
    return Lens(matrix, terms), pinhole.size("width", "height")
