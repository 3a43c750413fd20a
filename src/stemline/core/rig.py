"""A calibrated pair of cameras."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from stemline.core.common_view import common_view
from stemline.core.errors import RigError
from stemline.core.frame import MAX_SIDE_PX, size_text
from stemline.core.lens import FisheyeLens, Lens, camera_matrix
from stemline.core.pose import Pose

TWIN_BASELINE_M = 0.12
LARGEST_NUMBER = 1e9
ROUNDING_PX = 1.0  # a scaled side is often rounded to an even number
LEAST_SCALING = 0.03  # sizes nearer than this come from a crop, or from another day's calibration
_OTHER_SIZE_MEND = "Use the calibration made at this resolution, or record at the calibrated one."


class Pinhole(NamedTuple):
    """A rectified pair: one ideal camera, and its twin `baseline_m` to the right."""

    focal_px: float
    centre_x_px: float
    centre_y_px: float
    baseline_m: float

    def as_matrix(self) -> np.ndarray:
        return camera_matrix(self.focal_px, self.focal_px, self.centre_x_px, self.centre_y_px)

    def depth_m(self, disparity_px: np.ndarray) -> np.ndarray:
        return self.focal_px * self.baseline_m / disparity_px

    def lift(self, x_px: np.ndarray, y_px: np.ndarray, disparity_px: np.ndarray) -> np.ndarray:
        """(..., 3) points in the left camera's frame: the paper's P^-1 (Eq. 7)."""
        rays = np.stack([x_px - self.centre_x_px, y_px - self.centre_y_px, np.full_like(x_px, self.focal_px)], axis=-1)
        return rays * (self.baseline_m / disparity_px)[..., None]

    def project(self, points_m: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """x, y and disparity of (..., 3) points: the paper's P (Eq. 7)."""
        scale = self.focal_px / points_m[..., 2]
        x, y = points_m[..., 0] * scale + self.centre_x_px, points_m[..., 1] * scale + self.centre_y_px
        return x, y, self.baseline_m * scale


class Rectification(NamedTuple):
    """The ideal pair, and the rotations that take each real camera's frame to it."""

    pinhole: Pinhole
    from_left: np.ndarray
    from_right: np.ndarray


@dataclass(frozen=True, eq=False)
class Rig:
    """Two cameras side by side.

    `size` is the (width, height) that was calibrated, where the file states it. `stated` is the rectified geometry
    that the file gives, if any: it describes frames that arrive already rectified. In those, the right camera's centre
    lies `doffs_px` further right than the left one's. Where `is_single`, only the left camera is real, and frames bring
    their own depth, in steps of `depth_unit_m` if the file says so. `modes` are the file's rigs for other image sizes.
    """

    left: Lens
    right: Lens
    right_from_left: Pose
    size: tuple[int, int] | None = None
    stated: Pinhole | None = None
    is_single: bool = False
    doffs_px: float = 0.0
    depth_unit_m: float | None = None
    modes: tuple[Rig, ...] = ()
    quotes_stated: bool = False  # for a format whose focal length is by definition that of `stated`

    def __post_init__(self) -> None:
        pose, lenses = self.right_from_left, (self.left, self.right)
        numbers = [pose.rotation, pose.translation, *(a for lens in lenses for a in (lens.matrix, lens.distortion))]
        if not all((np.abs(part) < LARGEST_NUMBER).all() for part in (*numbers, self.stated or (), self.doffs_px)):
            raise RigError("The calibration holds values that are huge, or not finite numbers. Calibrate again.")
        if any(min(lens.matrix[0, 0], lens.matrix[1, 1]) < 1 for lens in lenses):
            raise RigError("The calibration's focal lengths must be positive, and in pixels. Calibrate again.")
        if not all(np.allclose(lens.matrix[2], (0, 0, 1)) for lens in lenses):
            raise RigError("A camera matrix's last row must be 0 0 1. If it is written by columns, transpose it.")
        if self.size and not 0 < min(self.size) <= max(self.size) <= MAX_SIDE_PX:
            raise RigError(f"The calibration's image size must be 1 to {MAX_SIDE_PX} px a side. Check the file.")
        if not np.allclose(pose.rotation @ pose.rotation.T, np.eye(3), atol=1e-2) or np.linalg.det(pose.rotation) < 0:
            raise RigError("The calibration's R is not a rotation matrix. Calibrate again.")
        x, y, z = pose.translation
        if not abs(x) > max(abs(y), abs(z)):
            raise RigError("The calibration's cameras are not side by side: T must point mostly along x.")
        if x > 0:
            raise RigError(
                "The calibration has the cameras swapped: its second camera is left of its first (T has a positive x). "
                "Calibrate with the left camera first."
            )

    @staticmethod
    def from_pinhole(
        focal_px: float,
        centre_x_px: float,
        centre_y_px: float,
        baseline_m: float,
        size: tuple[int, int] | None = None,
        doffs_px: float = 0.0,
    ) -> Rig:
        """The rig of frames that are already rectified. Depth is focal_px * baseline_m / (disparity + doffs_px)."""
        pinhole = Pinhole(float(focal_px), float(centre_x_px), float(centre_y_px), float(baseline_m))
        lens, pose = Lens(pinhole.as_matrix()), Pose(np.eye(3), np.array([-pinhole.baseline_m, 0, 0]))
        return Rig(lens, lens.cropped(-doffs_px, 0), pose, size, pinhole, doffs_px=float(doffs_px))

    @staticmethod
    def from_lens(lens: Lens, size: tuple[int, int] | None = None) -> Rig:
        """The rig of one camera. Its depth is handled as the disparity that an imagined twin would see."""
        return Rig(lens, lens, Pose(np.eye(3), np.array([-TWIN_BASELINE_M, 0, 0])), size, is_single=True)

    @property
    def baseline_m(self) -> float:
        return self.right_from_left.distance_m

    @cached_property
    def focal_px(self) -> float:
        """Of the rectified images; the left camera's own where the calibration states no image size."""
        if self.stated and self.quotes_stated:
            return self.stated.focal_px
        return self.rectification(self.size).pinhole.focal_px if self.size else float(self.left.matrix[0, 0])

    @property
    def is_fisheye(self) -> bool:
        return isinstance(self.left, FisheyeLens) or isinstance(self.right, FisheyeLens)

    @cached_property
    def is_rectified(self) -> bool:
        matrix, pose = self.left.matrix, self.right_from_left
        return bool(
            np.allclose(matrix, self.right.cropped(self.doffs_px, 0).matrix)
            and np.isclose(matrix[0, 0], matrix[1, 1])
            and not (self.left.distorts or self.right.distorts)
            and np.allclose(pose.rotation, np.eye(3))
            and np.allclose(pose.translation[1:], 0)
        )

    def require_pair(self) -> Rig:
        if self.is_single:
            raise RigError(
                "The calibration is of one camera, but a stereo pair needs both and the distance between them. "
                "Give a stereo calibration; if it is in two files, give both."
            )
        return self

    def rectification(self, size: tuple[int, int]) -> Rectification:
        """For images of `size`, cropped so that every rectified pixel was seen."""
        rig = self.for_size(size)
        if rig.is_rectified:
            matrix, from_left, from_right = rig.left.matrix, np.eye(3), np.eye(3)
        else:
            matrix, from_left, from_right = common_view(rig.left, rig.right, rig.right_from_left, size)
        return Rectification(_pinhole(matrix, rig.baseline_m), from_left, from_right)

    def for_size(self, size: tuple[int, int]) -> Rig:
        """The rig for images of `size`: the calibrated one, or a uniform scaling of it."""
        size = (int(size[0]), int(size[1]))
        if self.size is None:
            self._check_centre(size)
            return self
        modes = {rig.size: rig for rig in (*self.modes, self) if rig.size}
        if size in modes:
            return modes[size]
        sources = [calibrated for calibrated in modes if _is_scaling(calibrated, size)]
        if not sources:
            raise RigError(
                f"The calibration is for {' or '.join(map(size_text, modes))} images, but these are {size_text(size)}: "
                f"cropped or stretched, not just scaled. {_OTHER_SIZE_MEND}"
            )
        if len(sources) > 1:
            raise RigError(
                f"These {size_text(size)} images may be scaled from {' or '.join(map(size_text, sources))}, which are "
                "calibrated differently. Keep only the recorded resolution in a copy of the calibration."
            )
        return modes[sources[0]]._scaled(size, size[0] / sources[0][0], size[1] / sources[0][1])

    def _scaled(self, size: tuple[int, int], across: float, down: float) -> Rig:
        stated, doffs_px = self.stated, self.doffs_px * across
        if stated:
            stated = _pinhole(Lens(stated.as_matrix()).scaled(across, down).matrix, stated.baseline_m)
        left, right = self.left.scaled(across, down), self.right.scaled(across, down)
        if self.is_rectified:  # a side's rounding is no reason to resample every frame
            left.matrix[1, 1] = right.matrix[1, 1] = left.matrix[0, 0]
        return replace(self, left=left, right=right, size=size, stated=stated, doffs_px=doffs_px, modes=())

    def _check_centre(self, size: tuple[int, int]) -> None:
        """With no stated size, the principal point tells: it lies near the middle of the calibrated image."""
        centre = (self.left.matrix[:2, 2] + self.right.matrix[:2, 2]) / 2
        if np.any(np.abs(centre / size - 0.5) > 0.11):
            raise RigError(
                f"The calibration is for another image size: its optical centre is at ({centre[0]:.0f}, "
                f"{centre[1]:.0f}), far from the middle of these {size_text(size)} images. {_OTHER_SIZE_MEND} "
                "If these were scaled, or the centre really lies there, add the calibrated image_width and "
                "image_height to the calibration."
            )


def _pinhole(matrix: np.ndarray, baseline_m: float) -> Pinhole:
    return Pinhole(float(matrix[0, 0]), float(matrix[0, 2]), float(matrix[1, 2]), baseline_m)


def _is_scaling(calibrated: tuple[int, int], size: tuple[int, int]) -> bool:
    """Whether one factor gives one side exactly, and the other but for rounding."""
    across, down = np.divide(size, calibrated)
    return bool(abs(across - down) * min(calibrated) <= ROUNDING_PX + 1e-9 and abs(across - 1) > LEAST_SCALING)
