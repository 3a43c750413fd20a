"""What was found in a single photo or pair, drawn on it."""

from collections.abc import Sequence

import cv2
import numpy as np

from stemline.core.boxes import Detections
from stemline.core.frame import as_bgr
from stemline.views.drawing import WHITE, draw_box, id_colour, label, zoom_for


def draw_detections(image: np.ndarray, detections: Detections, species: Sequence[str] = ()) -> np.ndarray:
    """Each stem's box, confidence and any species, its axis, and its width across the axis's middle."""
    canvas = as_bgr(image).copy()
    for index in reversed(range(len(detections))):
        colour, axis, half = id_colour(index), detections.axis_px[index], detections.width_px[index] / 2
        lines = np.rint([axis, axis.mean(axis=0) + np.array([[-half, 0], [half, 0]])]).astype(np.int32)
        cv2.polylines(canvas, list(lines), False, colour, round(zoom_for(canvas)), cv2.LINE_AA)
        text = f"{detections.confidence[index]:.2f}" + (f" {species[index]}" if species else "")
        draw_box(canvas, detections.xyxy[index], colour, text, True)
    return canvas


def draw_disparity(image: np.ndarray, disparity: np.ndarray) -> np.ndarray:
    """The image above its disparities: near is red, far is blue, unknown is black."""
    known = np.isfinite(disparity)
    nearest = max(float(np.percentile(disparity[known], 98)), 1) if known.any() else 1
    colours = cv2.applyColorMap(
        cv2.convertScaleAbs(np.nan_to_num(disparity), alpha=235 / nearest, beta=20), cv2.COLORMAP_TURBO
    )
    colours[~known] = 0
    legend = f"blue 0 px, red {nearest:.0f} px, black unknown"
    label(colours, legend, 4, len(colours), WHITE, 0.45 * zoom_for(colours))
    return np.vstack([as_bgr(image), colours])
