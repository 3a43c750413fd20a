"""Millimetres on the belt from pixels, by a scale or by one shot of a chessboard that lies on the belt."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import cv2
import numpy as np

from stemline.core.errors import InputError
from stemline.core.frame import check_image, size_of, size_text

if TYPE_CHECKING:
    from stemline.stereo.calibrating.boards import Board

FEWEST_CORNERS = 4
WORST_RMS_SQUARES = 0.025
LEAST_SPAN = 0.1  # of the image's diagonal; errors grow fast with the distance from the board
MOST_DISTORTION = 0.5
DISTORTION_SD = 0.1  # among ordinary lenses


@dataclass(frozen=True, eq=False)
class Plane:
    """The belt as the camera sees it. Its x runs rightward in the image and its y downward.

    The rest comes only from a chessboard: the `size` of its image, the lens's radial `distortion`, the `board`'s inner
    corners along x and y, and how far from their places they came out.
    """

    belt_from_image: np.ndarray
    size: tuple[int, int] | None = None
    distortion: float = 0.0
    board: tuple[int, int] | None = None
    rms_mm: float = 0.0

    @staticmethod
    def from_scale(mm_per_px: float) -> Plane:
        """For a camera that looks straight down. The origin is the first pixel's centre."""
        _check_length("scale", mm_per_px)
        return Plane(np.diag([mm_per_px, mm_per_px, 1.0]))

    @staticmethod
    def from_chessboard(image: np.ndarray, square_mm: float) -> Plane:
        """The origin is the board's top left inner corner, and x follows the side that is nearer to level."""
        from stemline.stereo.calibrating.boards import find_board  # slow to load

        check_image(image)
        _check_length("square's side", square_mm)
        board = find_board(image)
        corners = _as_grid(board) if board else None
        if corners is None or min(corners.shape[:2]) < FEWEST_CORNERS:
            raise InputError(
                "No chessboard was found. Show a whole one of at least 5 by 5 squares, with a white margin, "
                "sharp and free of glare."
            )
        extent_px = np.nanmax(corners, axis=(0, 1)) - np.nanmin(corners, axis=(0, 1))
        if math.hypot(*extent_px) < LEAST_SPAN * math.hypot(*size_of(image)):
            raise InputError(
                "The chessboard is too small to measure the whole view by. Print one that fills much of it."
            )
        plane = _fit(_upright(corners), square_mm, size_of(image))
        if plane.rms_mm > WORST_RMS_SQUARES * square_mm:
            raise InputError(
                f"The chessboard's corners lie {plane.rms_mm:.2g} mm off a flat grid, and "
                f"{WORST_RMS_SQUARES * square_mm:.2g} mm is the most that can be measured with. "
                "Stick it to something flat, shoot it sharp, and use no fisheye lens."
            )
        return plane

    def check(self, size: tuple[int, int]) -> None:
        """A chessboard speaks only for the view that it was shot in."""
        if self.size not in (None, size):
            raise InputError(
                f"The image is {size_text(size)}, but the chessboard's is {size_text(self.size or size)}. "
                "Shoot the board with the same camera and settings."
            )

    def to_mm(self, points_px: np.ndarray) -> np.ndarray:
        """Of (N, 2) image points."""
        return cv2.perspectiveTransform(self._straightened(points_px)[None], self.belt_from_image)[0]

    def describe(self, x_px: float, y_px: float, angle_deg: float) -> dict[str, float]:
        """A pose in the image as `x_mm`, `y_mm` and `belt_angle_deg`, which is anticlockwise from the belt's x."""
        step = np.array([math.cos(math.radians(angle_deg)), -math.sin(math.radians(angle_deg))])
        behind, (x_mm, y_mm), ahead = self.to_mm(np.outer((-1, 0, 1), step) + np.array([x_px, y_px])).tolist()
        on_belt_deg = math.degrees(math.atan2(behind[1] - ahead[1], ahead[0] - behind[0]))
        return {"x_mm": round(x_mm, 4), "y_mm": round(y_mm, 4), "belt_angle_deg": round(on_belt_deg, 3)}

    def _straightened(self, points_px: np.ndarray) -> np.ndarray:
        """The division model: p / (1 + k r^2), from the image's middle, with r as a share of half its diagonal."""
        if self.size is None:
            return np.asarray(points_px, float)
        middle = (np.array(self.size) - 1) / 2
        offsets = points_px - middle
        return middle + offsets / (1 + self.distortion * (offsets**2).sum(axis=1, keepdims=True) / (middle @ middle))


def _check_length(name: str, length_mm: float) -> None:
    if not 1e-6 <= length_mm <= 1e4:
        raise InputError(f"The {name} must be above 0 and at most 10,000 mm, not {length_mm:g}.")


def _as_grid(board: Board) -> np.ndarray:
    """(rows, columns, 2), NaN where a corner is hidden. Outer rows with few corners may be the board's edge, and go."""
    corners = np.full((*board.shape[::-1], 2), np.nan)
    corners[*(board.places - board.places.min(axis=0)).T[::-1]] = board.pixels
    counts = (np.isfinite(corners[..., 0]).sum(axis=axis) for axis in (1, 0))
    rows, columns = (np.flatnonzero(count >= count.max() / 2) for count in counts)
    return corners[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]


def _upright(corners: np.ndarray) -> np.ndarray:
    """Columns counted rightward and rows downward, whichever corner the detector began at."""
    across, down = (np.nanmean(np.diff(corners, axis=axis), axis=(0, 1)) for axis in (1, 0))
    if abs(across[0]) / np.hypot(*across) < abs(down[0]) / np.hypot(*down):
        corners, across, down = corners.transpose(1, 0, 2), down, across
    if across[0] < 0:
        corners, across = corners[:, ::-1], -across
    return corners if across[0] * down[1] > across[1] * down[0] else corners[::-1]


def _fit(corners: np.ndarray, square_mm: float, size: tuple[int, int]) -> Plane:
    from scipy.optimize import minimize_scalar  # SciPy is slow to load

    is_seen, (rows, columns) = np.isfinite(corners[..., 0]), corners.shape[:2]
    points_px, grid = corners[is_seen], np.argwhere(is_seen)[:, ::-1].astype(float)

    def fitted(distortion: float) -> Plane:
        plane = Plane(np.eye(3), size, float(distortion), (columns, rows))
        homography = cv2.findHomography(plane.to_mm(points_px), grid)[0]
        plane = replace(plane, belt_from_image=np.diag([square_mm, square_mm, 1]) @ homography)
        misses_mm = plane.to_mm(points_px) - square_mm * grid
        return replace(plane, rms_mm=float(np.sqrt((misses_mm**2).sum(axis=1).mean())))

    def surprise(distortion: float) -> float:
        """Minus the log posterior. A small board says little of the lens, which is then taken as nearly straight."""
        return (
            len(grid) * math.log(fitted(distortion).rms_mm + 1e-4 * square_mm) + (distortion / DISTORTION_SD) ** 2 / 2
        )

    return fitted(minimize_scalar(surprise, bounds=(-MOST_DISTORTION, MOST_DISTORTION), method="bounded").x)
