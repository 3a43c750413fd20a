"""Finds the stem inside each of a user's boxes, with the help of what a model already sees."""

import numpy as np

from stemline.core.boxes import Detections, box_iou, stem_boxes

PAPER_MARGIN = 0.5
FEWEST_PAIRS = 8


def seen_in_boxes(boxes: Detections, found: Detections) -> np.ndarray:
    """For each box, base x, y, top x, y and width of the find that runs through it best; NaN where none does."""
    lines = np.full((len(boxes), 5), np.nan)
    (base_x, base_y), (top_x, top_y) = found.axis_px.transpose(1, 2, 0)
    lean = (base_x - top_x) / np.maximum(base_y - top_y, 1)
    for line, (left, top, right, bottom) in zip(lines, boxes.xyxy, strict=True):
        ends = top_x + lean * (np.array([[bottom], [top]]) - top_y)
        off_centre = np.abs(ends.mean(axis=0) - (left + right) / 2) / (right - left)
        filled = (np.abs(ends[0] - ends[1]) + found.width_px) / (right - left)
        along = (np.minimum(base_y, bottom) - np.maximum(top_y, top)) / (bottom - top)
        fit = found.confidence * along * (0.3 - off_centre) * np.sqrt(np.minimum(filled, 1))
        fit[(along < 0.4) | (filled < 0.2) | (filled > 1.5)] = 0
        if fit.max(initial=0) > 0:
            best = fit.argmax()
            line[:] = ends[0, best], bottom, ends[1, best], top, found.width_px[best]
    return lines


def box_margin(boxes: np.ndarray, lines: np.ndarray, default: float) -> float:
    """How much wider than its stem a set draws a box, in stem widths on each side: 0.5 in the paper, 0 if tight."""
    margins = ((boxes[:, 2] - boxes[:, 0] - np.abs(lines[:, 0] - lines[:, 2])) / lines[:, 4] - 1) / 2
    margins = margins[np.isfinite(margins)]
    if len(margins) < FEWEST_PAIRS:
        return default
    margin = float(np.median(margins))
    return PAPER_MARGIN if abs(margin - PAPER_MARGIN) < 0.12 else round(min(max(margin, 0), 2), 2)


def stems_in_boxes(
    boxes: Detections, lines: np.ndarray, exact: np.ndarray, margin: float, size: tuple[int, int]
) -> Detections:
    """A line is kept if it is `exact` or gives back its box. Otherwise the box sets the stem, and the line its lean."""
    left, top, right, bottom = boxes.xyxy.T
    seen = np.nan_to_num(lines)
    axes, widths = seen[:, :4].reshape(-1, 2, 2), seen[:, 4]
    kept = exact | (box_iou(stem_boxes(axes, widths * (0.5 + margin), size), boxes.xyxy).diagonal() > 0.7)
    aside = np.clip(seen[:, 0] - seen[:, 2], -0.7 * (right - left), 0.7 * (right - left))
    middle = (left + right) / 2
    drawn = np.stack([middle + aside / 2, bottom, middle - aside / 2, top], axis=1).reshape(-1, 2, 2)
    axes = np.where(kept[:, None, None], axes, drawn)
    widths = np.where(kept, widths, (right - left - np.abs(aside)) / (1 + 2 * margin))
    return Detections(boxes.xyxy, None, boxes.class_id, axes, widths)
