"""What was measured in a single shot, drawn on it."""

from collections.abc import Sequence

import cv2
import numpy as np

from stemline.core.frame import as_bgr
from stemline.forest.shots import Stem
from stemline.views.drawing import id_colour, label

UNMEASURED = (190, 190, 190)


def draw_measurements(image: np.ndarray, stems: Sequence[Stem]) -> np.ndarray:
    """A caliper on each stem's fitted edges, with its number and diameter. A ~ marks an estimated breast height."""
    canvas, zoom = as_bgr(image).copy(), max(image.shape[1] / 900, 1)
    for number, stem in reversed(list(enumerate(stems, 1))):
        if stem.edges_px is None:
            left, top, right, bottom = np.rint(stem.box.as_xyxy()).astype(int).tolist()
            cv2.rectangle(canvas, (left, top), (right, bottom), UNMEASURED, 1)
            label(canvas, str(number), left, bottom, UNMEASURED, 0.4 * zoom)
            continue
        edges, colour, jaw = np.array(stem.edges_px), id_colour(number), np.array([[0, -12], [0, 12]]) * zoom
        lines = np.rint(16 * np.array([edges, edges[0] + jaw, edges[1] + jaw])).astype(np.int32)
        cv2.polylines(canvas, list(lines), False, colour, round(zoom), cv2.LINE_AA, shift=4)
        text = f"{number}: {'~' * stem.height_estimated}{stem.dbh_cm:.1f} +/- {stem.dbh_sd_cm:.1f} cm"
        label(canvas, text, edges[0, 0], edges[0, 1] - (16 + 18 * ((number - 1) % 4)) * zoom, colour, 0.4 * zoom)
    return canvas
