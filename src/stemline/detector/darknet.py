"""Decoding for the paper's detector (Wells and Chung, section 2.1.3)."""

import numpy as np

from stemline.core.boxes import Detections, box_iou, clip_boxes

INPUT_SIZE = (544, 224)
SUPPRESSING_OVERLAP = 0.3
# The filters of Table 1. Between the pooling layers, convolutions of 3x3 and 1x1 take turns.
STAGES = ((32,), (64,), (128, 64, 128), (256, 128, 256), (512, 256, 512, 256, 512), (1024, 512, 1024, 512, 1024))


def decode_grid(cells: np.ndarray, anchor: tuple[float, float], size: tuple[int, int], least: float) -> Detections:
    """Eq. 3-4 for (5, m, n) cells of c, x, y, w and h. `anchor` is in shares of the image.

    It decodes what Eq. 1 trains: the confidence passes a sigmoid, and the anchor is scaled to the grid.
    """
    sigmoids = np.exp(-np.logaddexp(0, -cells[:3]))
    confidence, grid = sigmoids[0], np.array(cells.shape[:0:-1])
    rows, columns = np.nonzero(confidence >= least)
    order = np.argsort(-confidence[rows, columns], kind="stable")
    rows, columns = rows[order], columns[order]
    centres = (sigmoids[1:, rows, columns].T + np.column_stack([columns, rows])) * size / grid
    sides = anchor * np.exp(np.minimum(cells[3:5, rows, columns].T, 20)) * size
    boxes = np.hstack([centres - sides / 2, centres + sides / 2])
    overlaps, kept = box_iou(boxes, boxes), np.ones(len(boxes), bool)
    for row in range(len(boxes)):
        if kept[row]:
            kept[row + 1 :] &= overlaps[row, row + 1 :] <= SUPPRESSING_OVERLAP
    return Detections(clip_boxes(boxes, size), confidence[rows, columns])[kept]
