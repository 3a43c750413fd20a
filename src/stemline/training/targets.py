"""Labelled pictures, and the cells that the network should give for them."""

from dataclasses import dataclass, replace

import numpy as np

from stemline.core.compute import kernel
from stemline.detector.layout import (
    ARTIFICIAL,
    CELL_HEIGHT_PX,
    CELL_WIDTH_PX,
    CENTRE,
    CHANNELS,
    LOG_WIDTH,
    OFFSET,
    OFFSET_FLOOR_PX,
    SLOPE,
    TO_TOP,
)

CENTRE_WEIGHT, SHAPE_WEIGHT, ARTIFICIAL_WEIGHT, TOP_KIND, BASE_KIND = range(CHANNELS, CHANNELS + 5)
UNKNOWN, EXACT, BEYOND = range(3)
BACKGROUND, BUILT, UNLABELLED = 0, 254, 255
MOST_STEMS = 230
OUTLINE_POINTS = 24
THINNEST_PX = 3.0


@dataclass(frozen=True)
class Labelled:
    """`owner` gives each pixel's stem (row of `outlines` plus one), BACKGROUND, BUILT (people too) or UNLABELLED."""

    image: np.ndarray
    owner: np.ndarray
    outlines: np.ndarray  # (N, OUTLINE_POINTS, 3): x, y and width, from top to base
    ends_known: np.ndarray  # (N, 2): whether the outline stops at the real top and base
    depth_m: np.ndarray | None = None

    @staticmethod
    def without_stems(image: np.ndarray, owner: int) -> "Labelled":
        plane = np.full(image.shape[:2], owner, np.uint8)
        return Labelled(image, plane, np.zeros((0, OUTLINE_POINTS, 3)), np.zeros((0, 2), bool))

    def showing(self, image: np.ndarray) -> "Labelled":
        return replace(self, image=image)

    def targets(self) -> np.ndarray:
        return _targets(self.owner, self.outlines, self.ends_known)


@kernel
def _targets(owner: np.ndarray, outlines: np.ndarray, ends_known: np.ndarray) -> np.ndarray:
    height, width = owner.shape
    rows, columns = height // CELL_HEIGHT_PX, width // CELL_WIDTH_PX
    cells = np.zeros((CHANNELS + 5, rows, columns), np.float32)
    for row in range(rows):
        y = (row + 0.5) * CELL_HEIGHT_PX - 0.5
        for column in range(columns):
            here = owner[int(y), column * CELL_WIDTH_PX + 2]
            built = here == BUILT or (here == BACKGROUND and owner[int(y), column * CELL_WIDTH_PX] == BUILT)
            cells[CENTRE_WEIGHT, row, column] = 1.5 if built else here == BACKGROUND
            cells[ARTIFICIAL, row, column] = built
            cells[ARTIFICIAL_WEIGHT, row, column] = 0.15 if here == BACKGROUND and not built else here != UNLABELLED
        for visible_pass in (False, True):  # doubt first, so that a stem in plain view overrides it
            for stem in range(len(outlines)):
                xs, ys, widths = outlines[stem, :, 0], outlines[stem, :, 1], outlines[stem, :, 2]
                if not ys[0] <= y <= ys[-1]:
                    continue
                x, across = np.interp(y, ys, xs), np.interp(y, ys, widths)
                if not -0.25 * across < x < width - 1 + 0.25 * across:
                    continue
                shown = 0
                for sample in range(9):
                    at = min(max(int(x + 0.5 + (sample % 3 - 1) * 0.15 * across), 0), width - 1)
                    shown += owner[int(y) + 3 * (sample // 3 - 1), at] == stem + 1
                if visible_pass != (shown >= 3 and across >= THINNEST_PX):
                    continue
                reach = 0.9 * across + 4 if visible_pass else 0.3 * across + 3
                spread = max(0.17 * across, 1.5)
                above, below = max(y - 16, ys[0]), min(y + 16, ys[-1])
                slope = (np.interp(below, ys, xs) - np.interp(above, ys, xs)) / max(below - above, 1)
                for column in range(
                    max(int((x - reach) / CELL_WIDTH_PX), 0), min(int((x + reach) / CELL_WIDTH_PX) + 1, columns)
                ):
                    cell_x = (column + 0.5) * CELL_WIDTH_PX - 0.5
                    cell, here = cells[:, row, column], owner[int(y), int(cell_x) + 1]
                    if not visible_pass:
                        cell[CENTRE_WEIGHT] = 0
                        continue
                    miss = max(abs(min(max(x, 0), width - 1) - cell_x) - CELL_WIDTH_PX / 2, 0)
                    heat = np.exp(-0.5 * (miss / spread) ** 2)
                    if here == stem + 1 or here == UNLABELLED or heat > 0.3:
                        cell[CENTRE_WEIGHT] = 1
                    if heat <= cell[CENTRE]:
                        continue
                    cell[CENTRE] = heat
                    cell[SHAPE_WEIGHT] = heat / np.sqrt(1 + 0.6 * spread) if heat > 0.25 else 0
                    cell[OFFSET] = (x - cell_x) / max(across / 2, OFFSET_FLOOR_PX)
                    cell[LOG_WIDTH], cell[SLOPE] = np.log(across / CELL_HEIGHT_PX), slope
                    for end, (length, to_edge) in enumerate(((y - ys[0], y), (ys[-1] - y, height - 1 - y))):
                        beyond = length >= to_edge - 1
                        cell[TO_TOP + end] = np.log1p((1.1 * to_edge + 4 if beyond else length) / CELL_HEIGHT_PX)
                        cell[TOP_KIND + end] = BEYOND if beyond else EXACT if ends_known[stem, end] else UNKNOWN
    return cells
