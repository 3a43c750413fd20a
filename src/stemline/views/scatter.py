"""Found diameters against taped ones."""

import cv2
import numpy as np

from stemline.views.chart import MARGIN_PX, Chart
from stemline.views.drawing import BLACK, MARK_COLOURS


def draw_scatter(taped_cm: np.ndarray, found_cm: np.ndarray, sd_cm: np.ndarray, title: str) -> np.ndarray:
    """With the line on which they agree, and bars of two stated deviations."""
    ends = np.repeat([[min(taped_cm.min(), found_cm.min())], [max(taped_cm.max(), found_cm.max())]], 2, axis=1)
    chart = Chart(ends, 10, 700)
    chart.draw_grid("taped DBH (cm)", "found DBH (cm)")
    start, end = chart.pixels(np.array([chart.corner, chart.corner + chart.span])).tolist()
    cv2.line(chart.image, start, end, BLACK, 1, cv2.LINE_AA)
    bars = np.nan_to_num(2 * sd_cm)
    low, middle, high = (
        chart.pixels(np.column_stack([taped_cm, found_cm + side * bars])).tolist() for side in (-1, 0, 1)
    )
    for start, centre, end in zip(low, middle, high, strict=True):
        cv2.line(chart.image, start, end, MARK_COLOURS["leave"])
        cv2.circle(chart.image, centre, 4, MARK_COLOURS["leave"], -1, cv2.LINE_AA)
        cv2.circle(chart.image, centre, 4, BLACK, 1, cv2.LINE_AA)
    chart.write(title + (". Bars: two stated deviations" if bars.any() else ""), MARGIN_PX, 24, 0.5)
    return chart.image
