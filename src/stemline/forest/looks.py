"""Each stem as one keyframe shows it around breast height, so that a forester can check its diameter by eye."""

from functools import cached_property
from typing import NamedTuple

import cv2
import numpy as np

from stemline.forest.edges import HIDDEN
from stemline.forest.strips import TAPER_PER_M
from stemline.stereo.rectify import Rectifier

SIZE = (160, 240)
LEAST_WIDTH_M, WIDTH_DIAMETERS = 1.35, 3.0
ABOVE_SHARE = 0.3  # of the picture's height lies above breast height, so that the foot shows
LINE_M = 0.4  # edges are drawn this far up and down
LEAST_SHOWN_SHARE = 0.25
MEASURED_GAIN, HIDDEN_GAIN = 20.0, 0.3

Point = tuple[float, float]


class Photo(NamedTuple):
    """Pixels count from the middle of the first one. The edges are None in a view that fitted none."""

    image: np.ndarray
    left_edge_px: list[Point] | None
    right_edge_px: list[Point] | None
    breast_px: Point
    distance_m: float


class Looks:
    """Of a keyframe's `outlines`, and its left `image` as shot. The best view of a stem has the greatest `worth`."""

    def __init__(self, track_ids: np.ndarray, outlines: np.ndarray, image: np.ndarray, rectifier: Rectifier) -> None:
        self._as_shot, self._rectifier, pinhole, size = image, rectifier, rectifier.pinhole, rectifier.size
        ahead = outlines["point"][:, 2] > 0.3
        self.track_ids, self._outlines, self._pinhole = track_ids[ahead], outlines[ahead], pinhole
        points, faults = self._outlines["point"], self._outlines["fault"]
        centres = np.column_stack(pinhole.project(points)[:2])
        widths_m = np.maximum(LEAST_WIDTH_M, WIDTH_DIAMETERS * 2 * self._outlines["radius"])
        sides = (widths_m * pinhole.focal_px / points[:, 2])[:, None] * [1, SIZE[1] / SIZE[0]]
        corners = centres - sides * [0.5, ABOVE_SHARE]
        self._boxes = np.clip([corners, corners + sides], 0, size).round().astype(int).swapaxes(0, 1)
        self._zooms = SIZE[0] / sides[:, 0]
        shown = np.diff(self._boxes, axis=1)[:, 0].prod(axis=1) / sides.prod(axis=1)
        is_in_view = np.all((centres > 0) & (centres < size), axis=1) & (shown > LEAST_SHOWN_SHARE)
        doubt = np.where(faults, 0, self._outlines["width_sd"] * points[:, 2] / pinhole.focal_px / 0.005)
        gain = np.select([faults == 0, faults == HIDDEN], [MEASURED_GAIN, HIDDEN_GAIN], 1.0)
        self.worth = is_in_view * gain * shown**2 * np.minimum(1 / self._zooms, 1.3) / (1 + np.minimum(doubt, 3))

    @cached_property
    def _image(self) -> np.ndarray:
        return self._rectifier.left(self._as_shot)

    def photo(self, row: int) -> Photo:
        outline, (corner, end) = self._outlines[row], self._boxes[row]
        size = np.clip(np.rint((end - corner) * self._zooms[row]), 1, SIZE).astype(int)
        crop = self._image[corner[1] : end[1], corner[0] : end[0]]
        how = cv2.INTER_AREA if self._zooms[row] < 1 else cv2.INTER_CUBIC

        def placed(x_px: np.ndarray, y_px: np.ndarray) -> list[Point]:
            points = (np.column_stack([x_px, y_px]) - corner + 0.5) * size / (end - corner) - 0.5
            return [(x, y) for x, y in points.round(2).tolist()]

        above_m = np.array([0, -LINE_M, LINE_M])
        x, y, disparity = self._pinhole.project(outline["point"] + above_m[:, None] * outline["direction"])
        widening = disparity / disparity[0] * (1 - TAPER_PER_M * above_m)
        left, right = (None if outline["fault"] else placed(x + (at - x[0]) * widening, y)[1:] for at in outline["x"])
        distance_m = round(float(np.linalg.norm(outline["point"])), 2)
        return Photo(
            cv2.resize(crop, tuple(size.tolist()), interpolation=how), left, right, placed(x, y)[0], distance_m
        )
