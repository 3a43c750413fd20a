"""KITTI's calib.txt (odometry) and calib_cam_to_cam.txt (raw)."""

from stemline.core.lens import Lens
from stemline.core.pose import Pose
from stemline.core.rig import Rig
from stemline.io.calibrations.fields import Fields, Request, with_modes
from stemline.io.calibrations.syntax import sections_of


def read_kitti(request: Request) -> Rig:
    lines = Fields({name: rest for text in request.texts.values() for name, rest in sections_of(text)[""].items()})
    cameras = request.cameras
    prefix = "P_rect_0" if any(name.startswith("p_rect") for name in lines.values) else "P"
    left, right = (lines.matrix(f"{prefix}{camera}", 4) for camera in cameras)
    baseline_m = (left[0, 3] - right[0, 3]) / max(left[0, 0], 1)
    size = lines.size(f"S_rect_0{cameras[0]}") or lines.size("image_width", "image_height")
    rig = Rig.from_pinhole(left[0, 0], left[0, 2], left[1, 2], baseline_m, size)
    if not (raw_size := lines.size(f"S_0{cameras[0]}")):
        return rig
    lenses = [Lens(lines.matrix(f"K_0{camera}"), lines.numbers(f"D_0{camera}", 5)) for camera in cameras]
    poses = [Pose(lines.matrix(f"R_0{camera}"), lines.numbers(f"T_0{camera}", 3)) for camera in cameras]
    return with_modes([rig, Rig(lenses[0], lenses[1], poses[1] @ poses[0].inverse(), raw_size)])
