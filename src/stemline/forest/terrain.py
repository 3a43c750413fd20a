"""The ground along a whole walk, for showing. `Ground` keeps only what is near the camera."""

import numpy as np

from stemline.core.pose import Pose
from stemline.forest.cells import one_a_square_metre
from stemline.forest.ground import CELL_M, SIDE_CELLS
from stemline.forest.stem_map import InView

EVERY_M, REACH_M = 2.0, 10
_STEPS = np.argwhere(np.ones((2 * REACH_M + 1,) * 2)) - REACH_M
AROUND_M = _STEPS[np.hypot(*_STEPS.T) <= REACH_M]


class Terrain:
    """Heights are kept in the frame of the camera that saw them, until its pose is final."""

    def __init__(self) -> None:
        self._samples: list[tuple[int, bytes]] = []
        self._last_m = np.full(3, np.inf)

    def add(self, frame: int, in_view: InView, as_shot: Pose) -> None:
        """`as_shot` takes the camera's frame to the rectified one."""
        pose, ground = in_view.world_from_camera, in_view.ground
        if np.linalg.norm(pose.translation - self._last_m) < EVERY_M:
            return
        self._last_m, places = pose.translation, pose.translation[:2] + AROUND_M
        columns, rows = np.floor(places / CELL_M).astype(int).T
        cells = ground.cells[rows % SIDE_CELLS, columns % SIDE_CELLS]
        is_ahead = AROUND_M @ pose.rotation[:2, 2] > 0
        places = places[is_ahead & (cells["weight"] > 0) & (cells["column"] == columns) & (cells["row"] == rows)]
        points = np.column_stack([places, [ground.height_m(x, y) for x, y in places.tolist()]])
        seen = (pose @ as_shot).inverse() @ points[np.isfinite(points[:, 2])]
        self._samples.append((frame, seen.astype(np.float32).tobytes()))

    def points(self, trajectory: list[Pose]) -> np.ndarray:
        placed = (trajectory[frame] @ np.frombuffer(seen, np.float32).reshape(-1, 3) for frame, seen in self._samples)
        return one_a_square_metre(np.concatenate([np.zeros((0, 3)), *placed]))
