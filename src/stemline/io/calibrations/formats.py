"""Tells a calibration's format by its content. A new format is one function, and a line in FORMATS."""

import re
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

from stemline.core.errors import RigError
from stemline.core.rig import Rig
from stemline.io.calibrations import boofcv, depth_cameras, kalibr, kitti, middlebury, oak, opencv, orbslam, ros, zed
from stemline.io.calibrations.fields import Request
from stemline.io.files import read_text

LARGEST_MB = 100  # some tools save their rectification maps too
LARGEST_WITHOUT_MAPS_MB = 1
_MAPS = re.compile(r"(?<=[\[>|])[^\[\]<>|:]{20000,}+")
_GAP = r"(?:[\s,;\[\]]|#.*+)*+"
_NUMBER = rf"(?:[-+.\de]++{_GAP})"
_BARE_NUMBERS = rf"\A{_GAP}({_NUMBER}{{4}}|{_NUMBER}{{9}}|{_NUMBER}{{16}})\Z"


class Format(NamedTuple):
    name: str
    signature: str  # a pattern that the text holds, in any letter case
    read: Callable[[Request], Rig]


KITTI = Format("KITTI", r"^[ \t]*(P\d|P_rect_\d\d)[ \t]*:[ \t]*[-+\d.e]+[ \t]+[-+\d]", kitti.read_kitti)
OPENCV = Format("OpenCV", opencv.SIGNATURE, opencv.read_opencv)
BARE = Format("bare numbers", _BARE_NUMBERS, depth_cameras.read_bare_numbers)
FORMATS = (  # the first that fits is taken
    Format("stemline", r"stemline_rig_version", opencv.read_own),
    KITTI,
    Format("ROS", r"^[ \t]*(projection_matrix|rectification_matrix|binning_x) *:", ros.read_ros),
    Format("ROS ost.txt", r"^[ \t]*camera matrix[ \t]*$", ros.read_ros_ini),
    Format("Kalibr", r"^cam0 *:[ \t]*(#.*)?$", kalibr.read_kalibr),
    Format("EuRoC", r"\A(?=(?s:.)*?^intrinsics *:)(?=(?s:.)*?^(T_BS|camera_model) *:)", kalibr.read_euroc),
    Format("ZED", r"^[ \t]*\[(LEFT|RIGHT)_CAM_", zed.read_zed),
    Format("Middlebury", r"^[ \t]*cam0 *= *\[", middlebury.read_middlebury),
    Format("ORB-SLAM", r"^[ \t]*Camera1?\.fx *:", orbslam.read_orbslam),
    Format("OAK", r'"cameraData" *:', oak.read_oak),
    Format("BoofCV", r"^ *pinhole *:", boofcv.read_boofcv),
    Format("RealSense", r'"rectified\.\d+\.fx"', depth_cameras.read_realsense_table),
    Format("Open3D", r'\A(?!(?s:.)*?"dist)(?s:.)*?"intrinsic_matrix"\s*:\s*\[', depth_cameras.read_open3d),
    OPENCV,
    Format("fx fy cx cy", r'(^[ \t]*|")fx"? *[:=]', depth_cameras.read_named_intrinsics),
    BARE,
)


def text_of(path: Path) -> str:
    """Without the long runs of numbers that are rectification maps, which nothing here needs."""
    text = _MAPS.sub("\n", read_text(path, LARGEST_MB))
    if len(text) > LARGEST_WITHOUT_MAPS_MB * 2**20:
        raise RigError(f"{path} is over {LARGEST_WITHOUT_MAPS_MB} MB besides any maps. Is it the right file?")
    return text


def format_of(text: str) -> Format | None:
    return next((known for known in FORMATS if re.search(known.signature, text, re.IGNORECASE | re.MULTILINE)), None)
