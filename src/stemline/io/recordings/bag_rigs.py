"""The rig that a bag's camera_info and static transforms describe."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from stemline.core.errors import RigError
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.core.rotations import from_quaternions
from stemline.io.calibrations import rig_from_camera_infos
from stemline.io.recordings.bag_files import TRANSFORMS, Bag
from stemline.io.recordings.topics import Topic
from stemline.io.sources import ignore


def rig_of(bag: Bag, cameras: Sequence[Topic]) -> Rig | None:
    """Of one camera or two. None unless each has a calibration."""
    infos = [_as_sent(camera.info, camera.is_rectified) for camera in cameras if camera.info]
    if len(infos) < len(cameras):
        return None
    try:
        if len(infos) == 1 or infos[0]["p"][3] != infos[1]["p"][3]:
            return rig_from_camera_infos(*infos)
        left, right = map(rig_from_camera_infos, infos)
        right_from_left = _transform(bag, infos[1]["frame_id"], infos[0]["frame_id"])
        if right_from_left is None or not right_from_left.distance_m:
            raise RigError("Neither the right camera's P nor /tf_static gives the baseline. Give a --rig.")
        if cameras[0].is_rectified:
            infos[1]["p"][3] -= infos[1]["p"][0] * right_from_left.distance_m
            return rig_from_camera_infos(*infos)
        return Rig(left.left, right.left, right_from_left, left.size)
    except RigError as error:
        raise RigError(f"{bag.path}, the camera_info of {cameras[0].name}: {error}") from None


def _as_sent(info: dict[str, Any], is_rectified: bool) -> dict[str, Any]:
    """camera_info describes the raw camera. A rectified topic's is the ideal one of P."""
    info = {**info, "p": list(info["p"])}
    if not is_rectified:
        return info
    matrix = np.reshape(info["p"], (3, 4))[:, :3].ravel().tolist() if info["p"][0] else info["k"]
    return {**info, "k": matrix, "d": [0.0] * 5, "distortion_model": "plumb_bob", "r": np.eye(3).ravel().tolist()}


def _transform(bag: Bag, to_frame: str, from_frame: str) -> Pose | None:
    topics = [name for name, kind in bag.kinds.items() if kind == TRANSFORMS and name.endswith("tf_static")]
    links = {
        link.child_frame_id.strip("/"): link
        for _, _, message in bag.messages(topics, ignore)
        for link in message.transforms
    }
    roots = []
    for frame in (to_frame.strip("/"), from_frame.strip("/")):
        root_from_frame, unused = Pose.identity(), dict(links)
        while link := unused.pop(frame, None):
            turn, shift = link.transform.rotation, link.transform.translation
            quaternion = [turn.x, turn.y, turn.z, turn.w]
            if not 0.5 < np.abs(quaternion).sum() < 3:
                return None
            parent_from_frame = Pose(from_quaternions(np.array([quaternion]))[0], np.array([shift.x, shift.y, shift.z]))
            root_from_frame, frame = parent_from_frame @ root_from_frame, link.header.frame_id.strip("/")
        roots.append((frame, root_from_frame))
    (root, root_from_to), (other_root, root_from_from) = roots
    return root_from_to.inverse() @ root_from_from if root == other_root else None
