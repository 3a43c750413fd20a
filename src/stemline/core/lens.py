"""How one camera turns directions into pixels."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Self

import cv2
import numpy as np

WIDEST_ANGLE_RAD = np.radians(89)
# OpenCV's default of five steps leaves the corners of a wide lens pixels off. Version 5 dropped the suffix.
_undistort = getattr(cv2, "undistortPointsIter", cv2.undistortPoints)
_UNTIL_EXACT = (cv2.TERM_CRITERIA_COUNT | cv2.TERM_CRITERIA_EPS, 100, 1e-4)

Maps = tuple[np.ndarray, np.ndarray]


@dataclass(frozen=True, eq=False)
class Lens:
    """One camera's matrix and distortion, in OpenCV's model. Another model overrides `rays`, `pixels` and `maps`."""

    matrix: np.ndarray
    distortion: np.ndarray = field(default_factory=lambda: np.zeros(5))

    @property
    def distorts(self) -> bool:
        return bool(self.distortion.any())

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """(N, 3) directions of (N, 2) pixels, with z = 1."""
        points = pixels.reshape(-1, 1, 2).astype(float)
        flat = _undistort(points, self.matrix, self.distortion, R=None, P=None, criteria=_UNTIL_EXACT)
        return np.column_stack([flat.reshape(-1, 2), np.ones(len(pixels))])

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        """(N, 2) pixels of (N, 3) directions."""
        return cv2.projectPoints(rays, np.zeros(3), np.zeros(3), self.matrix, self.distortion)[0].reshape(-1, 2)

    def maps(self, ideal_from_lens: np.ndarray, ideal: np.ndarray, size: tuple[int, int]) -> Maps:
        """What `cv2.remap` needs to turn this camera's image into that of one with the matrix `ideal`."""
        return cv2.initUndistortRectifyMap(self.matrix, self.distortion, ideal_from_lens, ideal, size, cv2.CV_16SC2)

    def scaled(self, across: float, down: float) -> Self:
        """For the resized image. Its corner stays put, which lies half a pixel before the first pixel's centre."""
        resize = np.array([[across, 0, (across - 1) / 2], [0, down, (down - 1) / 2], [0, 0, 1]])
        return replace(self, matrix=resize @ self.matrix)

    def cropped(self, left_px: float, top_px: float) -> Self:
        """For the part of the image that begins there."""
        return replace(self, matrix=np.array([[1, 0, -left_px], [0, 1, -top_px], [0, 0, 1]]) @ self.matrix)


@dataclass(frozen=True, eq=False)
class FisheyeLens(Lens):
    """Kannala and Brandt's: a ray t off the axis lands t + k1 t^3 + k2 t^5 + k3 t^7 + k4 t^9 focal lengths out."""

    distortion: np.ndarray = field(default_factory=lambda: np.zeros(4))

    @property
    def distorts(self) -> bool:
        return True

    def rays(self, pixels: np.ndarray) -> np.ndarray:
        """Pixels that look sideways or back, or lie where the polynomial no longer rises, get the widest ray."""
        flat = (pixels.reshape(-1, 2) - self.matrix[:2, 2]) / self.matrix.diagonal()[:2]
        radius = np.maximum(np.hypot(*flat.T), 1e-12)
        stretch = np.tan(np.interp(radius, *self._angles_by_radius)) / radius
        return np.column_stack([flat * stretch[:, None], np.ones(len(flat))])

    def pixels(self, rays: np.ndarray) -> np.ndarray:
        rays = rays.reshape(-1, 3)
        aside = np.maximum(np.hypot(rays[:, 0], rays[:, 1]), 1e-12)
        flat = rays[:, :2] * (self._radius(np.arctan2(aside, rays[:, 2])) / aside)[:, None]
        return flat * self.matrix.diagonal()[:2] + self.matrix[:2, 2]

    def maps(self, ideal_from_lens: np.ndarray, ideal: np.ndarray, size: tuple[int, int]) -> Maps:
        terms = self.distortion.ravel()
        return cv2.fisheye.initUndistortRectifyMap(self.matrix, terms, ideal_from_lens, ideal, size, cv2.CV_16SC2)

    def _radius(self, angle_rad: np.ndarray) -> np.ndarray:
        return angle_rad * np.polyval([*self.distortion.ravel()[::-1], 1], angle_rad**2)

    @cached_property
    def _angles_by_radius(self) -> tuple[np.ndarray, np.ndarray]:
        angles = np.linspace(0, WIDEST_ANGLE_RAD, 4096)
        radii = self._radius(angles)
        rising = np.logical_and.accumulate(np.diff(radii, prepend=-1) > 0)
        return radii[rising], angles[rising]


def camera_matrix(focal_x_px: float, focal_y_px: float, centre_x_px: float, centre_y_px: float) -> np.ndarray:
    return np.array([[focal_x_px, 0, centre_x_px], [0, focal_y_px, centre_y_px], [0, 0, 1]], float)
