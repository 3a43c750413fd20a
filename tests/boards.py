"""A chessboard on a belt, as a camera with a known lens and pose sees it."""

from typing import NamedTuple

import cv2
import numpy as np

SQUARE_MM = 20


class Shot(NamedTuple):
    """The belt's origin is the board's first inner corner."""

    board: tuple[int, int] = (9, 6)
    size: tuple[int, int] = (640, 480)
    tilt_deg: float = 20
    turn_deg: float = 10
    k1: float = 0

    def _camera(self):
        width, height = self.size
        lens = np.array([[width, 0, (width - 1) / 2], [0, width, (height - 1) / 2], [0, 0, 1]])
        tilt, turn = np.radians([self.tilt_deg, self.turn_deg])
        rotation = cv2.Rodrigues(np.array([tilt, 0, 0]))[0] @ cv2.Rodrigues(np.array([0, 0, turn]))[0]
        shift = (0, 0, 380) - rotation[:, :2] @ (np.subtract(self.board, 1) * SQUARE_MM / 2)
        return rotation, shift, lens, np.array([self.k1, 0, 0, 0.0])

    def pixels(self, points_mm):
        rotation, *rest = self._camera()
        points = np.column_stack([points_mm, np.zeros(len(points_mm))])
        return cv2.projectPoints(points, cv2.Rodrigues(rotation)[0], *rest)[0].reshape(-1, 2)

    def image(self):
        rotation, shift, lens, distortion = self._camera()
        rays = np.indices(self.size[::-1], float)[::-1].reshape(2, -1).T[:, None]
        rays = cv2.undistortPoints(rays, lens, distortion)
        on_belt = cv2.perspectiveTransform(rays, np.linalg.inv(np.column_stack([rotation[:, :2], shift])))
        squares = on_belt.reshape(*self.size[::-1], 2) / SQUARE_MM
        softness = 0.06 * 640 / self.size[0]  # an edge takes a few pixels
        inside = np.clip(0.5 + np.minimum(squares + 1, self.board - squares).min(axis=2) / softness, 0, 1)
        chequer = np.tanh(np.sin(np.pi * squares) / (1.5 * softness)).prod(axis=2)
        noise = np.random.default_rng(0).normal(0, 2, chequer.shape)
        return np.rint(220 - 95 * inside * (1 + chequer) + noise).astype(np.uint8)
