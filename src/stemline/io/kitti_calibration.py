"""KITTI's calib.txt (odometry) and calib_cam_to_cam.txt (raw)."""

import re

import numpy as np

from stemline.core.errors import RigError
from stemline.core.pose import Pose
from stemline.core.rig import Lens, Rig


def recognises(text: str) -> bool:
    return re.search(r"^\s*(P\d|P_rect_\d\d)\s*:\s*[-+\d]", text, re.MULTILINE) is not None


def read(text: str, cameras: tuple[int, int], size: tuple[int, int] | None) -> Rig:
    lines = {name.strip(): rest for name, _, rest in (line.partition(":") for line in text.splitlines())}

    def values(name: str, *shape: int) -> np.ndarray:
        try:
            return np.array(lines[name].split(), float).reshape(shape)
        except (KeyError, ValueError):
            raise RigError(f"A line '{name}:' with {np.prod(shape)} numbers is needed. Copy the file again.") from None

    def stated_size(name: str) -> tuple[int, int] | None:
        if name not in lines:
            return None
        width, height = np.nan_to_num(values(name, 2))
        return int(width), int(height)

    if size is not None and size == stated_size(f"S_0{cameras[0]}"):
        lenses = [Lens(values(f"K_0{camera}", 3, 3), values(f"D_0{camera}", 5)) for camera in cameras]
        poses = [Pose(values(f"R_0{camera}", 3, 3), values(f"T_0{camera}", 3)) for camera in cameras]
        return Rig(lenses[0], lenses[1], poses[1] @ poses[0].inverse(), size)
    prefix = "P_rect_0" if any(name.startswith("P_rect") for name in lines) else "P"
    left, right = (values(f"{prefix}{camera}", 3, 4) for camera in cameras)
    baseline_m = (left[0, 3] - right[0, 3]) / left[0, 0] if left[0, 0] else 0.0
    return Rig.from_pinhole(left[0, 0], left[0, 2], left[1, 2], baseline_m, stated_size(f"S_rect_0{cameras[0]}"))
