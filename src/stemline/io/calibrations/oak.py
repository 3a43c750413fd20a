"""The JSON dump of a Luxonis OAK's EEPROM."""

from dataclasses import replace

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
    in_metres,
    lens_of,
    pair_of,
    stated_by,
    with_modes,
)

MODELS = {"0": "pinhole", "1": "fisheye", "2": "equirectangular", "3": "radial division"}
USUAL_SOCKETS = ("1", "2")  # CAM_B and CAM_C
SENSOR_SIZE, CUT_SIZE = (1280, 800), (1280, 720)  # at 720p, the usual sensor leaves out rows above and below


def read_oak(request: Request) -> Rig:
    dump = request.fields
    listed = dump.values.get("cameradata")
    pairs = [pair for pair in listed if isinstance(pair, list) and len(pair) == 2] if isinstance(listed, list) else []
    cameras = Fields({str(socket): camera for socket, camera in pairs}, "cameraData/")
    if len(cameras.values) == 1:
        return Rig.from_lens(*_lens(cameras.part(str(pairs[0][0]))))
    stereo = Fields(dump.values.get("stereorectificationdata"))
    own = (stereo.word("leftCameraSocket"), stereo.word("rightCameraSocket"))
    sockets = own if all(socket in cameras for socket in own) else USUAL_SOCKETS
    if request.cameras != (0, 1):
        sockets = (str(request.cameras[0]), str(request.cameras[1]))
    (first, size), (second, second_size) = (_lens(cameras.part(socket)) for socket in sockets)
    pose = in_metres(_between(cameras, *sockets), request.unit, "cm")
    rig = pair_of(first, _fitted(second, second_size, size), pose, size)
    rigs = [rig]
    if size == SENSOR_SIZE:
        left, right = (_fitted(lens, size, CUT_SIZE) for lens in (rig.left, rig.right))
        rigs.append(replace(rig, left=left, right=right, size=CUT_SIZE))
    # The camera rectifies both images to its right camera's matrix.
    return with_modes([replace(rig, stated=stated_by(rig.right.matrix, rig.baseline_m)) for rig in rigs])


def _lens(camera: Fields) -> tuple[Lens, Size]:
    model = camera.word("cameraType") or "0"
    terms = camera.numbers("distortionCoeff", 0, *TERM_COUNTS)
    lens = lens_of(MODELS.get(model, f"type {model}"), camera.matrix("intrinsicMatrix"), terms)
    return lens, (max(round(camera.number("width")), 1), max(round(camera.number("height")), 1))


def _fitted(lens: Lens, size: Size, wanted: Size) -> Lens:
    """As the camera makes another size: scaled to cover it, and cut about the middle."""
    scale = float(np.divide(wanted, size).max())
    return lens.scaled(scale, scale).cropped(*(scale * np.array(size) - wanted) / 2)


def _between(cameras: Fields, first: str, second: str) -> Pose:
    """Each camera's extrinsics lead to one other camera, so two cameras' chains are followed until they meet."""
    from_first, from_second = _chain(cameras, first), _chain(cameras, second)
    if (shared := next((socket for socket in from_first if socket in from_second), None)) is None:
        raise RigError(f"No extrinsics link the cameras on sockets {first} and {second}. Calibrate them together.")
    return from_second[shared].inverse() @ from_first[shared]


def _chain(cameras: Fields, socket: str) -> dict[str, Pose]:
    poses = {socket: Pose.identity()}
    while True:
        link = cameras.part(socket).part("extrinsics")
        if (target := link.word("toCameraSocket")) in poses or target not in cameras:
            return poses
        translation = np.array([link.part("translation").number(axis) for axis in "xyz"])
        poses[target], socket = Pose(link.matrix("rotationMatrix"), translation) @ poses[socket], target
