"""Tells which layout a path holds, and hands it to that layout's reader."""

from collections.abc import Sequence
from pathlib import Path
from typing import NamedTuple

from stemline.core.errors import InputError
from stemline.io.files import require
from stemline.io.images import SIDES, list_images, pair_sides
from stemline.io.recordings.bag_files import METADATA, bag_parts
from stemline.io.recordings.bags import bag_camera, bag_footage
from stemline.io.recordings.folders import TIMES_FILES, entries, open_folder, timed_folder
from stemline.io.recordings.footage import Footage, one_camera
from stemline.io.recordings.pairing import unpaired_warning
from stemline.io.recordings.pairs import put_in_step, two_cameras
from stemline.io.recordings.rgbd import holds_depth, with_depth
from stemline.io.sources import ImageFolder, Source, Video, Warn, ignore
from stemline.io.suffixes import VIDEO_SUFFIXES

UNTIMED_RATE_HZ = 10.0
# The names of a left and a right camera, their numbers in a calibration of several, and the layout.
CAMERA_NAMES = {
    ("left", "right"): ((0, 1), None),
    ("image_0", "image_1"): ((0, 1), "KITTI odometry"),
    ("image_2", "image_3"): ((2, 3), "KITTI odometry"),
    ("image_00", "image_01"): ((0, 1), "KITTI raw"),
    ("image_02", "image_03"): ((2, 3), "KITTI raw"),
    ("cam0", "cam1"): ((0, 1), "EuRoC"),
}
COLOUR_NAMES = ("rgb", "color", "colour", "left", "images", "image")
DEPTH_NAMES = ("depth", "depths")
DEPTH_SIDES = (("colou?r|rgb", "depth"),)
ZED_EXPORT = (
    "a ZED recording, which only Stereolabs' SDK can read. Export it with the SDK's ZED_SVO_Export sample, as a "
    "side-by-side video or as left and right images, and give that with the camera's SN*.conf as --rig"
)
CLOSED_FORMATS = {
    ".svo": ZED_EXPORT,
    ".svo2": ZED_EXPORT,
    ".oni": "an OpenNI recording. Export its colour and 16-bit depth as two folders of PNG files, rgb/ and depth/",
    ".xef": "a Kinect Studio recording. Export its colour and aligned 16-bit depth as folders, rgb/ and depth/",
    ".r3d": "a Record3D or RED recording. Export it with its maker's program, as a video or as rgb/ and depth/ folders",
    ".vrs": "a VRS recording. Export its images with `vrs extract-images`, into left/ and right/ folders",
    ".insv": "an Insta360 recording. Export one flat view of it as an MP4 video, with Insta360 Studio",
}


class Cameras(NamedTuple):
    paths: list[Path]
    numbers: tuple[int, int] = (0, 1)
    layout: str | None = None


def find_footage(path: Path, right: Path | None, rate_hz: float, topics: Sequence[str] | None) -> Footage:
    _check_rate(rate_hz)
    cameras = Cameras([require(path), require(right)]) if right else _find_cameras(path)
    if _is_bag(cameras, topics):
        return bag_footage(path, topics)
    warnings: list[str] = []
    if len(cameras.paths) == 2:
        left, other = (_open_source(one, rate_hz, warnings.append) for one in cameras.paths)
        is_depth = holds_depth(other, left)
        if not is_depth and holds_depth(left, other):
            raise InputError(f"{left.path} holds depth. Give the colour images first, and the depth second.")
        left, other = put_in_step(left, other, warnings.append, may_spare=is_depth)
        layout = cameras.layout or ("two videos" if isinstance(left, Video) else "left and right folders")
        footage = with_depth(left, other) if is_depth else two_cameras(left, other, layout)
    elif pair := _in_one_folder(cameras.paths[0], SIDES, rate_hz, warnings.append):
        footage = two_cameras(*pair, "left and right images in one folder")
    elif pair := _in_one_folder(cameras.paths[0], DEPTH_SIDES, rate_hz, warnings.append):
        footage = with_depth(*pair)
    else:
        footage = one_camera(_open_source(cameras.paths[0], rate_hz, warnings.append))
    footage.paths, footage.cameras, footage.warnings = cameras.paths, cameras.numbers, warnings
    return footage


def open_camera(path: Path, rate_hz: float = UNTIMED_RATE_HZ, topics: Sequence[str] | None = None) -> Source:
    """The left, colour or only camera of a recording or an OTB sequence.

    Wide pictures stay whole, since a row of like parts would pass for a stereo pair.
    """
    _check_rate(rate_hz)
    cameras = _find_cameras(path)
    if _is_bag(cameras, topics):
        return bag_camera(path, topics)
    left = cameras.paths[0]
    if pair := _in_one_folder(left, SIDES + DEPTH_SIDES, rate_hz, ignore):
        return pair[0]
    return _open_source(left, rate_hz, ignore)


def camera_paths(path: Path) -> list[Path]:
    """The video or the folder of frames of each camera."""
    return _find_cameras(path).paths


def _check_rate(rate_hz: float) -> None:
    if not 0 < rate_hz < float("inf"):
        raise InputError(f"The frame rate must be above 0, not {rate_hz}.")


def _is_bag(cameras: Cameras, topics: Sequence[str] | None) -> bool:
    is_bag = any(map(bag_parts, cameras.paths))
    if is_bag and len(cameras.paths) > 1:
        raise InputError("A bag holds both cameras. Give one bag, or the folder of its parts, and choose with --topic.")
    if topics and not is_bag:
        raise InputError(f"{cameras.paths[0]} is no ROS bag, and has no topics. Leave --topic out.")
    return is_bag


def _find_cameras(path: Path) -> Cameras:
    if not require(path).is_dir() or ((path / METADATA).is_file() and bag_parts(path)):
        return Cameras([path])
    if cameras := _find_pair(path):
        return cameras
    if (path / "img").is_dir():
        return Cameras([path / "img"])
    videos = [file for file in entries(path).values() if file.suffix.lower() in VIDEO_SUFFIXES | CLOSED_FORMATS.keys()]
    named = [video for video in videos if video.stem.lower() == "video"]
    # Pictures beside a sequence's video are stills, and a video beside frames was made from them.
    if not videos or (len(list_images(path)) > 1 and not (named and any(path.glob("groundtruth_rect*")))):
        return Cameras([path])
    if len(named or videos) > 1:
        raise InputError(f"{path} holds {len(videos)} videos. Name one, or call it video{videos[0].suffix}.")
    return Cameras(named or videos)


def _find_pair(folder: Path) -> Cameras | None:
    found = {
        name if entry.is_dir() else entry.stem.lower(): entry
        for name, entry in entries(folder).items()
        if entry.is_dir() or entry.suffix.lower() in VIDEO_SUFFIXES
    }
    for names, (numbers, layout) in CAMERA_NAMES.items():
        if all(name in found for name in names):
            return Cameras([found[name] for name in names], numbers, layout)
    colour, depth = ([found[name] for name in names if name in found] for names in (COLOUR_NAMES, DEPTH_NAMES))
    if colour and depth:
        return Cameras([colour[0], depth[0]])
    for names in CAMERA_NAMES:
        if present := [name for name in names if name in found]:
            raise InputError(
                f"{folder} has {present[0]} but no {({*names} - {*present}).pop()}. "
                f"Add the other camera, or give {found[present[0]]} to use one camera."
            )
    if "rgb" in found and not list_images(folder):
        return Cameras([found["rgb"]])
    inner = [entry for name, entry in found.items() if ("_drive_" in name or name == "mav0") and entry.is_dir()]
    if len(inner) > 1:
        raise InputError(f"{folder} holds {len(inner)} KITTI drives. Name one, such as {inner[0]}.")
    return _find_pair(inner[0]) if inner else None


def _open_source(path: Path, rate_hz: float, warn: Warn) -> Source:
    if path.is_dir():
        is_camera = any(path.name.lower() in names for names in (*CAMERA_NAMES, COLOUR_NAMES[:3], DEPTH_NAMES))
        return open_folder(path, rate_hz, is_camera, warn)
    if closed := CLOSED_FORMATS.get(path.suffix.lower()):
        raise InputError(f"{path} is {closed}.")
    return Video(path, rate_hz)


def _in_one_folder(
    folder: Path, sides: Sequence[tuple[str, str]], rate_hz: float, warn: Warn
) -> tuple[ImageFolder, ImageFolder] | None:
    files = list_images(folder) if folder.is_dir() else []
    if not (partners := dict(pair_sides(files, sides))):
        return None
    if unused := len(files) - 2 * len(partners):
        warn(unpaired_warning(folder, unused))
    times_file = next(filter(None, map(entries(folder).get, TIMES_FILES)), None)
    left = timed_folder(folder, list(partners), times_file, rate_hz)
    return left, ImageFolder(folder, [partners[file] for file in left.files], list(left.times_s()), left.is_timed)
