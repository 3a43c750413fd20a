"""The tracker of Wells and Chung, Eq. 5-20. docs/papers.md lists where it departs from the print."""

from typing import Protocol

import numpy as np

from stemline.core.boxes import box_areas, clip_boxes, shared_areas
from stemline.core.frame import size_of
from stemline.core.pose import Pose
from stemline.core.rig import Pinhole
from stemline.motion.odometry import Step
from stemline.tracking.model import Prediction, TrackModel, visible_share

TRACK = np.dtype([("centre_m", "f8", 3), ("size_m", "f8", 2)])
VISIBLE_SHARE = 0.05
NEAREST_M = 0.2
REACH_M = 40.0


class Boxes(Protocol):
    @property
    def xyxy(self) -> np.ndarray: ...


def box_disparity(disparity: np.ndarray, xyxy: np.ndarray) -> np.ndarray:
    """Eq. 5: the commonest disparity plane in each box, from 1 up; NaN if it has none."""
    modes = np.full(len(xyxy), np.nan)
    for row, (left, top, right, bottom) in enumerate(np.rint(xyxy).astype(int).clip(0)):
        patch = disparity[top:bottom, left:right]
        planes = np.rint(patch[patch >= 0.5]).astype(int)
        if len(planes):
            modes[row] = np.bincount(planes).argmax()
    return modes


def iou_3d(first: np.ndarray, second: np.ndarray, pinhole: Pinhole) -> np.ndarray:
    """Eq. 10's Jaccard index of (x, y, w, h, d) boxes, each extruded by half its width before and behind its depth.

    The width is taken in metres, and as no less than the gap between disparity planes, which Eq. 5 cannot resolve.
    """
    corners, spans = [], []
    for boxes in (first, second):
        depth = pinhole.depth_m(boxes[:, 4])
        half = np.maximum(boxes[:, 2] * depth / pinhole.focal_px / 2, depth / boxes[:, 4])
        corners.append(_corners(boxes))
        spans.append(np.stack([depth - half, depth + half], axis=1))
    deep = np.minimum(spans[0][:, None, 1], spans[1][:, 1]) - np.maximum(spans[0][:, None, 0], spans[1][:, 0])
    shared = shared_areas(*corners) * np.maximum(deep, 0)
    volumes = [box_areas(box) * (span[:, 1] - span[:, 0]) for box, span in zip(corners, spans, strict=True)]
    return shared / np.maximum(volumes[0][:, None] + volumes[1] - shared, 1e-9)


class PaperTracks(TrackModel):
    """Each track is its last matched box, carried along by the camera's motion.

    The paper keeps (x, y, w, h, d) and the motion since. Lifting the box into the world once, when it is matched,
    gives the same Eq. 6 and 8 and applies each motion exactly once.
    """

    gate = 0.9
    patience = 5

    def __init__(self) -> None:
        self.table = np.zeros(0, TRACK)
        self._world_from_camera = Pose.identity()
        self._disparity = np.zeros((0, 0), np.float32)
        self._measured = np.zeros((0, 5))

    def move(self, motion: Step) -> None:
        self._world_from_camera = motion.world_from_rectified
        if motion.keyframe:
            self._disparity, self._pinhole = motion.keyframe.disparity, motion.keyframe.pinhole

    def predict(self) -> Prediction:
        rows, boxes = self.boxes()
        xyxy = _corners(boxes)
        clipped = clip_boxes(xyxy, size_of(self._disparity))
        wood = _corners(boxes * [1, 1, 0.5, 1, 1])  # a box's margins hide nothing
        return Prediction(rows, clipped, visible_share(xyxy, clipped, wood, boxes[:, 4]))

    def boxes(self) -> tuple[np.ndarray, np.ndarray]:
        """Eq. 6 and 8: the rows of the tracks ahead of the camera, and their (x, y, w, h, d)."""
        centres = self._world_from_camera.inverse() @ self.table["centre_m"]
        rows = np.flatnonzero(centres[:, 2] > NEAREST_M)
        x, y, d = self._pinhole.project(centres[rows])
        return rows, np.column_stack([x, y, self.table["size_m"][rows] * d[:, None] / self._pinhole.baseline_m, d])

    def cost(self, prediction: Prediction, detections: Boxes) -> np.ndarray:
        xyxy = detections.xyxy
        centres, sizes = (xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]
        self._measured = np.column_stack([centres, sizes, box_disparity(self._disparity, xyxy)])
        visible = prediction.visible_share >= VISIBLE_SHARE
        return 1 - np.nan_to_num(iou_3d(self.boxes()[1], self._measured, self._pinhole)) * visible[:, None]

    def correct(self, rows: np.ndarray, detections: Boxes, found: np.ndarray) -> None:
        self.table[rows] = self._lift(self._measured[found])

    def start(self, detections: Boxes, unmatched: np.ndarray) -> np.ndarray:
        started = unmatched[np.isfinite(self._measured[unmatched, 4])]
        self.table = np.concatenate([self.table, self._lift(self._measured[started])])
        return started

    def out_of_reach(self) -> np.ndarray:
        return np.linalg.norm(self.table["centre_m"] - self._world_from_camera.translation, axis=1) > REACH_M

    def _lift(self, boxes: np.ndarray) -> np.ndarray:
        tracks = np.zeros(len(boxes), TRACK)
        tracks["centre_m"] = self._world_from_camera @ self._pinhole.lift(boxes[:, 0], boxes[:, 1], boxes[:, 4])
        tracks["size_m"] = boxes[:, 2:4] * self._pinhole.baseline_m / boxes[:, 4:]
        return tracks


def _corners(boxes: np.ndarray) -> np.ndarray:
    return np.hstack([boxes[:, :2] - boxes[:, 2:4] / 2, boxes[:, :2] + boxes[:, 2:4] / 2])
