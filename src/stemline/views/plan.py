"""The stem map, seen from above."""

from collections.abc import Sequence

import cv2
import numpy as np

from stemline.core.pose import Pose
from stemline.forest.trees import Tree
from stemline.views.drawing import BLACK, FONT, WHITE, Colour, id_colour

SIDE_PX = 900
MARGIN_PX = 60
MOST_LABELS = 250
GRID, PATH, GUESS = (232, 232, 232), (150, 90, 30), (60, 60, 230)


def draw_plan(trees: Sequence[Tree], poses: Sequence[Pose], lost: Sequence[bool]) -> np.ndarray:
    """Trees in their tracks' colours, and the camera's path, red where it was a guess."""
    path = np.array([pose.translation[:2] for pose in poses])
    stems = np.array([(tree.x_m, tree.y_m) for tree in trees]).reshape(-1, 2)
    low, high = np.vstack([path, stems]).min(axis=0), np.vstack([path, stems]).max(axis=0)
    span_m = 1.1 * max(*(high - low), 5)
    corner, inner = (low + high - span_m) / 2, SIDE_PX - 2 * MARGIN_PX
    canvas = np.full((SIDE_PX, SIDE_PX, 3), WHITE, np.uint8)

    def pixels(xy: np.ndarray) -> np.ndarray:
        return np.rint((xy - corner) / span_m * [inner, -inner] + [MARGIN_PX, SIDE_PX - MARGIN_PX]).astype(np.int32)

    def write(text: str, x: int, y: int, scale: float = 0.45, colour: Colour = BLACK) -> None:
        cv2.putText(canvas, text, (int(x), int(y)), FONT, scale, colour, 1, cv2.LINE_AA)

    pitch = next(step * 10**power for power in range(12) for step in (1, 2, 5) if span_m / (step * 10**power) <= 12)
    for axis in (0, 1):
        for value in np.arange(np.ceil(corner[axis] / pitch), (corner[axis] + span_m) / pitch) * pitch:
            ends = np.array([corner, corner + span_m])
            ends[:, axis] = value
            start, end = pixels(ends).tolist()
            cv2.line(canvas, start, end, GRID)
            write(f"{value + 0:g}", *((start[0] - 8, start[1] + 20) if axis == 0 else (start[0] - 42, start[1] + 5)))
    write("x (m)", SIDE_PX // 2 - 20, SIDE_PX - 14)
    write("y (m)", 10, MARGIN_PX - 10)

    walked = pixels(path)
    for start, end, guessed in zip(walked[:-1].tolist(), walked[1:].tolist(), lost[1:], strict=True):
        cv2.line(canvas, start, end, GUESS if guessed else PATH, 2, cv2.LINE_AA)
    cv2.drawMarker(canvas, walked[0].tolist(), PATH, cv2.MARKER_TRIANGLE_UP, 12, 2, cv2.LINE_AA)
    write("start", walked[0, 0] + 10, walked[0, 1] + 16, colour=PATH)
    radius = 6 if len(trees) <= MOST_LABELS else 3
    for tree, (x, y) in zip(trees, pixels(stems).tolist(), strict=True):
        if tree.status == "located":
            cv2.circle(canvas, (x, y), radius, id_colour(tree.tree_id), -1, cv2.LINE_AA)
        cv2.circle(canvas, (x, y), radius, BLACK if tree.status == "located" else GUESS, 1, cv2.LINE_AA)
        if len(trees) <= MOST_LABELS:
            write(str(tree.tree_id), x + 8, y - 4, 0.38)
    doubt = " Red: the path is a guess, or the tree was seen after one." if any(lost[1:]) else ""
    write(f"{len(trees)} trees, and the camera's path.{doubt}", MARGIN_PX + 10, 32, 0.55)
    return canvas
