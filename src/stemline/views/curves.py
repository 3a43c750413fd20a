"""Precision against recall."""

from collections.abc import Mapping

import cv2
import numpy as np

from stemline.views.drawing import BLACK, FONT

SIDE_PX, MARGIN_PX, LEGEND_PX = 500, 70, 170
GRID = (225, 225, 225)


def draw_curves(recalls: np.ndarray, curves: Mapping[float, np.ndarray]) -> np.ndarray:
    """One curve for each IoU, darkest first."""
    canvas = np.full((SIDE_PX + 2 * MARGIN_PX, SIDE_PX + MARGIN_PX + LEGEND_PX + 20, 3), 255, np.uint8)

    def at(recall: float, precision: float) -> tuple[int, int]:
        return round(MARGIN_PX + SIDE_PX * recall), round(MARGIN_PX + SIDE_PX * (1 - precision))

    def write(text: str, recall: float, precision: float) -> None:
        cv2.putText(canvas, text, at(recall, precision), FONT, 0.5, BLACK, 1, cv2.LINE_AA)

    for tick in np.linspace(0, 1, 6):
        cv2.line(canvas, at(tick, 0), at(tick, 1), GRID)
        cv2.line(canvas, at(0, tick), at(1, tick), GRID)
        write(f"{tick:.1f}", tick - 0.02, -0.05)
        write(f"{tick:.1f}", -0.07, tick - 0.01)
    write("recall", 0.46, -0.11)
    write("precision", -0.07, 1.05)
    colours = cv2.applyColorMap(np.linspace([0], 215, len(curves), dtype=np.uint8), cv2.COLORMAP_VIRIDIS)[:, 0].tolist()
    for row, ((overlap, curve), colour) in enumerate(zip(curves.items(), colours, strict=True)):
        cv2.polylines(canvas, [np.array(list(map(at, recalls, curve)), np.int32)], False, colour, 2, cv2.LINE_AA)
        cv2.line(canvas, at(1.03, 0.98 - 0.06 * row), at(1.07, 0.98 - 0.06 * row), colour, 3)
        write(f"IoU {overlap:.2f}: AP {curve.mean():.2f}", 1.09, 0.97 - 0.06 * row)
    return canvas
