"""A picture of where a calibration's corners lie."""

import cv2
import numpy as np

from stemline.stereo.calibrating.calibration import Coverage
from stemline.views.drawing import BLACK, MARK_COLOURS, WHITE, label

PANEL_PX = 640
MARGIN_PX = 24
SEEN, EDGE = (225, 240, 225), (170, 190, 170)
NEAR_PX = 0.5


def draw_coverage(coverage: Coverage) -> np.ndarray:
    """A panel for each camera. What no board covered stays white."""
    zoom = PANEL_PX / max(coverage.size)
    width, height = (round(zoom * side) for side in coverage.size)
    canvas = np.full((height + 2 * MARGIN_PX, len(coverage.kept) * (width + MARGIN_PX) + MARGIN_PX, 3), 255, np.uint8)
    names = ("left", "right") if len(coverage.kept) == 2 else ("camera",)
    for camera, (name, views, dropped) in enumerate(zip(names, coverage.kept, coverage.dropped, strict=True)):
        left = MARGIN_PX + camera * (width + MARGIN_PX)
        panel = canvas[MARGIN_PX:-MARGIN_PX, left : left + width]
        hulls = [cv2.convexHull((zoom * view[:, :2]).astype(np.int32)) for view in views]
        for hull in hulls:
            cv2.fillConvexPoly(panel, hull, SEEN)
        cv2.polylines(panel, hulls, True, EDGE)
        for x, y, miss_px in (corner for view in views for corner in view.tolist()):
            colour = MARK_COLOURS["leave" if miss_px <= NEAR_PX else "cut"]
            cv2.circle(panel, (int(zoom * x), int(zoom * y)), 2, colour, -1)
        for point in (zoom * dropped).astype(int).tolist():
            cv2.drawMarker(panel, point, BLACK, cv2.MARKER_TILTED_CROSS, 5)
        cv2.rectangle(panel, (0, 0), (width - 1, height - 1), BLACK)
        label(canvas, f"{name}: {len(views)} views", left, MARGIN_PX - 3, WHITE)
    key = f"blue: within {NEAR_PX} px   orange: further   x: dropped   white: unseen"
    label(canvas, key, MARGIN_PX, len(canvas) - 4, WHITE, 0.4)
    return canvas
