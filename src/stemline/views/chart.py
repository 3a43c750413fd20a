"""A square picture with equal scales on both axes."""

import cv2
import numpy as np

from stemline.views.drawing import BLACK, FONT, WHITE, Colour

MARGIN_PX = 60
GRID = (222, 222, 222)


class Chart:
    def __init__(self, points: np.ndarray, least_span: float, side_px: int = 900) -> None:
        """It holds all the (N, 2) `points`."""
        low, high = points.min(axis=0), points.max(axis=0)
        self.span, self.side_px = 1.1 * max(*(high - low), least_span), side_px
        self.corner, self.px_per_unit = (low + high - self.span) / 2, (side_px - 2 * MARGIN_PX) / self.span
        self.image = np.full((side_px, side_px, 3), WHITE, np.uint8)

    def pixels(self, xy: np.ndarray) -> np.ndarray:
        offsets = (xy - self.corner) * [self.px_per_unit, -self.px_per_unit]
        return np.rint(np.clip(offsets + np.array([MARGIN_PX, self.side_px - MARGIN_PX]), -1e8, 1e8)).astype(np.int32)

    def write(self, text: str, x: float, y: float, scale: float = 0.45, colour: Colour = BLACK) -> int:
        """Gives the column where the text ends."""
        cv2.putText(self.image, text, (int(x), int(y)), FONT, scale, colour, 1, cv2.LINE_AA)
        return int(x) + cv2.getTextSize(text, FONT, scale, 1)[0][0]

    def draw_grid(self, x_name: str, y_name: str) -> None:
        most_lines = self.side_px / 75
        pitch = next(
            s * 10**power for power in range(16) for s in (1, 2, 5) if self.span / (s * 10**power) <= most_lines
        )
        for axis in (0, 1):
            for value in np.arange(np.ceil(self.corner[axis] / pitch), (self.corner[axis] + self.span) / pitch) * pitch:
                ends = np.array([self.corner, self.corner + self.span])
                ends[:, axis] = value
                (x, y), end = self.pixels(ends).tolist()
                cv2.line(self.image, (x, y), end, GRID)
                text = f"{value + 0:.0f}"
                scale = 0.45 if len(text) < 6 else 0.36
                width = cv2.getTextSize(text, FONT, scale, 1)[0][0]
                self.write(text, *((x - width / 2, y + 20) if axis == 0 else (x - width - 5, y + 5)), scale)
        self.write(x_name, self.side_px // 2 - 4 * len(x_name), self.side_px - 14)
        self.write(y_name, 8, MARGIN_PX - 10)
