"""One moment of a recording, and the checks that every image passes."""

from dataclasses import dataclass

import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.core.pose import Pose

MIN_SIDE_PX = 32
MAX_SIDE_PX = 16384


@dataclass(frozen=True, eq=False)
class Frame:
    """Images as shot: uint8, BGR or grey. `right` is None with one camera.

    `depth_m` may stand in for `right`: floats along the camera's axis, aligned to `left`, and 0 or NaN where unknown.
    It may be coarser than `left`. `world_from_camera` is the left camera's pose by the user's own odometry.
    """

    left: np.ndarray
    right: np.ndarray | None
    time_s: float
    depth_m: np.ndarray | None = None
    world_from_camera: Pose | None = None

    def __post_init__(self) -> None:
        if self.right is None:
            check_image(self.left)
        else:
            check_pair(self.left, self.right)
        if self.depth_m is not None:
            check_depth(self.depth_m, size_of(self.left))
        if (pose := self.world_from_camera) is not None and not (isinstance(pose, Pose) and pose.is_rigid):
            raise InputError("A frame's pose must be a Pose: a rotation and a shift. Make one with Pose.from_matrix.")
        if not np.isfinite(self.time_s):
            raise InputError(f"A frame's time must be a number of seconds, not {self.time_s}.")


class FrameOrder:
    """Checks that frames belong to one recording: one size, and time that never runs backward."""

    def __init__(self) -> None:
        self._size: tuple[int, int] | None = None
        self._time_s = -np.inf

    def admit(self, frame: Frame) -> None:
        size = size_of(frame.left)
        if self._size is not None and size != self._size:
            raise InputError(
                f"The frame at {frame.time_s:.3f} s is {size_text(size)}, but those before were "
                f"{size_text(self._size)}. All frames of a recording must have one size."
            )
        if frame.time_s < self._time_s:
            raise InputError(
                f"Time runs backward, from {self._time_s:.3f} s to {frame.time_s:.3f} s. Give the frames in order."
            )
        self._size, self._time_s = size, frame.time_s


def size_of(image: np.ndarray) -> tuple[int, int]:
    """(width, height), the order in which sizes are stated everywhere."""
    return image.shape[1], image.shape[0]


def size_text(size: tuple[int, int]) -> str:
    return f"{size[0]}x{size[1]}"


def check_image(image: np.ndarray, allow_16_bits: bool = False, least_side_px: int | None = None) -> None:
    least_side_px = least_side_px or MIN_SIDE_PX
    if not isinstance(image, np.ndarray):
        raise InputError(f"An image must be a NumPy array, not {type(image).__name__}. Was the file read?")
    known_depth = image.dtype == np.uint8 or (allow_16_bits and image.dtype == np.uint16)
    if not known_depth or not (image.ndim == 2 or (image.ndim == 3 and image.shape[2] == 3)):
        depths = "uint8 or uint16" if allow_16_bits else "uint8"
        raise InputError(
            f"An image must be {depths}, grey (H, W) or BGR (H, W, 3); this is {image.dtype} {image.shape}. Convert it."
        )
    if min(size_of(image)) < least_side_px or max(size_of(image)) > MAX_SIDE_PX:
        raise InputError(
            f"The image is {size_text(size_of(image))}; each side must be {least_side_px} to {MAX_SIDE_PX} px. "
            "Resize it."
        )


def check_pair(left: np.ndarray, right: np.ndarray) -> None:
    check_image(left)
    check_image(right)
    if size_of(left) != size_of(right):
        raise InputError(
            f"The left image is {size_text(size_of(left))} but the right is {size_text(size_of(right))}. "
            "Both cameras must give the same size."
        )


def check_depth(depth_m: np.ndarray, image_size: tuple[int, int]) -> None:
    if not (isinstance(depth_m, np.ndarray) and depth_m.ndim == 2 and depth_m.dtype.kind == "f" and depth_m.size):
        raise InputError("Depth must be a float array (H, W) in metres. For one in millimetres, give `depth / 1000`.")
    (width, height), (depth_width, depth_height) = image_size, size_of(depth_m)
    if abs(depth_width * height / width - depth_height) > 1:
        raise InputError(
            f"The depth is {size_text(size_of(depth_m))}, unlike the {size_text(image_size)} picture in shape. "
            "Have the camera align depth to colour."
        )


def as_grey(image: np.ndarray) -> np.ndarray:
    """Contiguous and writable, since a kernel would be compiled anew for any other kind of array."""
    return np.require(image, requirements=("C", "W")) if image.ndim == 2 else cv2.cvtColor(image, cv2.COLOR_BGR2GRAY)


def as_bgr(image: np.ndarray) -> np.ndarray:
    return image if image.ndim == 3 else cv2.cvtColor(image, cv2.COLOR_GRAY2BGR)
