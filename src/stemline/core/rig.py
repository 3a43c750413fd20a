"""A calibrated pair of cameras."""

from __future__ import annotations

from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from stemline.core.errors import RigError
from stemline.core.frame import size_text
from stemline.core.pose import Pose

TWIN_BASELINE_M = 0.12


class Pinhole(NamedTuple):
    """A rectified pair: one ideal camera, and its twin `baseline_m` to the right."""

    focal_px: float
    centre_x_px: float
    centre_y_px: float
    baseline_m: float

    def as_matrix(self) -> np.ndarray:
        return np.array([[self.focal_px, 0, self.centre_x_px], [0, self.focal_px, self.centre_y_px], [0, 0, 1.0]])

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


@dataclass(frozen=True, eq=False)
class Lens:
    """One camera's matrix and distortion, in OpenCV's model. Other lens models need only these three methods."""

    matrix: np.ndarray
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(5))

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 3) directions of (N, 2) pixels."""
        flat = cv2.undistortPoints(pixels.reshape(-1, 1, 2).astype(float), self.matrix, self.distortion)
        return np.column_stack([flat.reshape(-1, 2), np.ones(len(pixels))])

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """(N, 2) pixels of (N, 3) directions."""
        return cv2.projectPoints(rays, np.zeros(3), np.zeros(3), self.matrix, self.distortion)[0].reshape(-1, 2)

    def maps(self, ideal_from_lens: np.ndarray, ideal: Pinhole, size: tuple[int, int]) -> tuple[np.ndarray, np.ndarray]:
        """What `cv2.remap` needs to turn this camera's image into the ideal one's."""
        return cv2.initUndistortRectifyMap(
            self.matrix, self.distortion, ideal_from_lens, ideal.as_matrix(), size, cv2.CV_16SC2
        )


class Rectification(NamedTuple):
    """The ideal pair, and the rotations that take each real camera's frame to it."""

    pinhole: Pinhole
    from_left: np.ndarray
    from_right: np.ndarray


@dataclass(frozen=True, eq=False)
class Rig:
    """Two cameras side by side.

    `size` is the (width, height) that was calibrated, where the file states it. `stated` is the rectified geometry
    that the file gives, if any: it describes frames that arrive already rectified. Where `is_single`, only the left
    camera is real, and frames bring their own depth.
    """

    left: Lens
    right: Lens
    right_from_left: Pose
    size: tuple[int, int] | None = None
    stated: Pinhole | None = None
    is_single: bool = False

    def __post_init__(self) -> None:
        pose, lenses = self.right_from_left, (self.left, self.right)
        numbers = [pose.rotation, pose.translation, *(a for lens in lenses for a in (lens.matrix, lens.distortion))]
        if not all(np.isfinite(part).all() for part in numbers):
            raise RigError("The calibration holds values that are not finite numbers. Calibrate again.")
        if any(min(lens.matrix[0, 0], lens.matrix[1, 1]) <= 0 for lens in lenses):
            raise RigError("The calibration's focal lengths must be positive. Calibrate again.")
        if not np.allclose(pose.rotation @ pose.rotation.T, np.eye(3), atol=1e-2):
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
        focal_px: float, centre_x_px: float, centre_y_px: float, baseline_m: float, size: tuple[int, int] | None = None
    ) -> Rig:
        """The rig of frames that are already rectified."""
        pinhole = Pinhole(float(focal_px), float(centre_x_px), float(centre_y_px), float(baseline_m))
        lens = Lens(pinhole.as_matrix())
        return Rig(lens, lens, Pose(np.eye(3), np.array([-pinhole.baseline_m, 0, 0])), size, pinhole)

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
        return self.rectification(self.size).pinhole.focal_px if self.size else float(self.left.matrix[0, 0])

    @cached_property
    def is_rectified(self) -> bool:
        matrix, pose = self.left.matrix, self.right_from_left
        return bool(
            np.allclose(matrix, self.right.matrix)
            and np.isclose(matrix[0, 0], matrix[1, 1])
            and not (self.left.distortion.any() or self.right.distortion.any())
            and np.allclose(pose.rotation, np.eye(3))
            and np.allclose(pose.translation[1:], 0)
        )

    def rectification(self, size: tuple[int, int]) -> Rectification:
        """For images of `size`, cropped so that every rectified pixel was seen."""
        self._check_size(size)
        left, right, pose = self.left, self.right, self.right_from_left
        if self.is_rectified:
            matrix, from_left, from_right = left.matrix, np.eye(3), np.eye(3)
        else:
            lenses = (left.matrix, left.distortion, right.matrix, right.distortion)
            from_left, from_right, matrix, *_ = cv2.stereoRectify(
                *lenses, size, pose.rotation, pose.translation.reshape(3, 1), alpha=0
            )
        pinhole = Pinhole(float(matrix[0, 0]), float(matrix[0, 2]), float(matrix[1, 2]), self.baseline_m)
        if not pinhole.focal_px > 0:
            raise RigError("The calibration leaves the two cameras no common view. Calibrate again.")
        return Rectification(pinhole, from_left, from_right)

    def _check_size(self, size: tuple[int, int]) -> None:
        mend = "Use the calibration made at this resolution, or record at the calibrated one."
        if self.size is not None:
            if self.size != size:
                raise RigError(
                    f"The calibration is for {size_text(self.size)} images, but these are {size_text(size)}. {mend}"
                )
            return
        # With no stated size, the principal point tells: it lies near the middle of the calibrated image.
        centre = (self.left.matrix[:2, 2] + self.right.matrix[:2, 2]) / 2
        if np.any(np.abs(centre / size - 0.5) > 0.11):
            raise RigError(
                f"The calibration is for another image size: its optical centre is at ({centre[0]:.0f}, "
                f"{centre[1]:.0f}), far from the middle of these {size_text(size)} images. {mend} "
                "If the centre really lies there, add image_width and image_height to the calibration."
            )
