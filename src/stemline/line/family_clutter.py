"""Sheets of what a family's things are not: the user's negative images, and random shapes that stand in for a scene."""

import math
from collections.abc import Sequence

import cv2
import numpy as np

from stemline.core.boxes import Box
from stemline.core.frame import as_bgr, size_of
from stemline.filters.features import CELL_PX
from stemline.filters.patches import Place
from stemline.filters.variants import with_noise
from stemline.line.clutter import clutter
from stemline.line.family_search import resized

SHEET_PX = 512
MOST_SHEETS = 16
AROUND_PX, MOST_SURROUNDINGS, LEAST_BOXES_AROUND = 254, 32, 4
DRAWN_THINGS_PX = np.geomspace(20, 60, 6)  # one sheet each, up to the size of a box


def packed_sheets(images: Sequence[np.ndarray], zoom: float, rng: np.random.Generator) -> list[np.ndarray]:
    """The images at `zoom`, large ones in pieces, side by side in random order. What does not fit is left out."""
    side = math.floor(SHEET_PX / zoom)
    pieces = [
        image[top : top + side, left : left + side]
        for image in images
        for top in range(0, image.shape[0], side)
        for left in range(0, image.shape[1], side)
    ]
    sheets: list[np.ndarray] = []
    x, y, row_height = 0, SHEET_PX, 0
    for index in rng.permutation(len(pieces)):
        if min(pieces[index].shape[:2]) * zoom < 1:
            continue
        piece = as_bgr(resized(pieces[index], zoom))
        height, width, _ = piece.shape
        if x + width > SHEET_PX:
            x, y, row_height = 0, y + row_height, 0
        if y + height > SHEET_PX:
            if len(sheets) == MOST_SHEETS:
                break
            sheets.append(np.zeros((SHEET_PX, SHEET_PX, 3), np.uint8))
            x = y = row_height = 0
        # Its edge runs on to the sheet's, so that no gap draws an outline round it.
        sheets[-1][y:, x:] = cv2.copyMakeBorder(
            piece, 0, SHEET_PX - y - height, 0, SHEET_PX - x - width, cv2.BORDER_REPLICATE
        )
        x, row_height = x + width, max(row_height, height)
    return sheets


def surroundings(examples: Sequence[tuple[np.ndarray, Box]], zoom: float, rng: np.random.Generator) -> list[np.ndarray]:
    """What lies round some of the examples, at `zoom`, with every box on the same image painted over."""
    reach, pieces = AROUND_PX / 2 / zoom, []
    for index in rng.permutation(len(examples))[:MOST_SURROUNDINGS]:
        image, box = examples[index]
        if math.prod(size_of(image)) < LEAST_BOXES_AROUND * box.width * box.height:
            continue
        x, y, *_ = Place.of(box)
        left, top = max(round(x - reach), 0), max(round(y - reach), 0)
        piece = resized(image[top : round(y + reach), left : round(x + reach)], zoom)
        boxes = np.array([other.as_xyxy() for shown, other in examples if shown is image])
        hidden = np.zeros(piece.shape[:2], np.uint8)
        for x0, y0, x1, y1 in np.rint((boxes - (left, top, left, top)) * zoom).astype(int).tolist():
            cv2.rectangle(hidden, (x0 - CELL_PX, y0 - CELL_PX), (x1 + CELL_PX, y1 + CELL_PX), 1, cv2.FILLED)
        pieces.append(cv2.inpaint(piece, hidden, 2, cv2.INPAINT_NS))
    return pieces


def drawn_clutter(rng: np.random.Generator) -> list[np.ndarray]:
    return [as_bgr(with_noise(clutter((SHEET_PX, SHEET_PX), thing_px, rng), 3, rng)) for thing_px in DRAWN_THINGS_PX]
