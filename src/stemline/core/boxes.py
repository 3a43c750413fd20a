"""Boxes and detections, in 0-based pixels of the image that was given."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from stemline.core.errors import InputError, MissingExtra
from stemline.core.extras import pip_install

if TYPE_CHECKING:
    import supervision

STEM_FIELDS = ("axis_px", "width_px", "class_confidence")


class Box(NamedTuple):
    """`x, y` is the top-left corner."""

    x: float
    y: float
    width: float
    height: float

    @staticmethod
    def from_xyxy(left: float, top: float, right: float, bottom: float) -> Box:
        return Box(left, top, right - left, bottom - top)

    def as_xyxy(self) -> tuple[float, float, float, float]:
        return self.x, self.y, self.x + self.width, self.y + self.height


class Detections:
    """What a detector found in one image.

    `xyxy` is (N, 4); `confidence`, `class_id` and `class_confidence` are (N,). `axis_px` is (N, 2, 2): each stem's
    base and top as (x, y). `width_px` is the stem's own width along a row. A detector that gives only boxes gets an
    upright axis through each box's middle and half the box's width, which is how a stem's box is defined.
    """

    __slots__ = ("xyxy", "confidence", "class_id", "axis_px", "width_px", "class_confidence")  # noqa: RUF023

    def __init__(
        self,
        xyxy: ArrayLike,
        confidence: ArrayLike | None = None,
        class_id: ArrayLike | None = None,
        axis_px: ArrayLike | None = None,
        width_px: ArrayLike | None = None,
        class_confidence: ArrayLike | None = None,
    ) -> None:
        boxes = np.array(xyxy, dtype=float)
        if boxes.size == 0:
            boxes = boxes.reshape(0, 4)
        if (
            boxes.ndim != 2
            or boxes.shape[1] != 4
            or not np.isfinite(boxes).all()
            or (boxes[:, 2:] < boxes[:, :2]).any()
        ):
            raise InputError("xyxy must be (N, 4) finite rows of left, top, right, bottom.")
        count = len(boxes)
        if axis_px is None:
            middle = (boxes[:, 0] + boxes[:, 2]) / 2
            axis_px = np.stack([middle, boxes[:, 3], middle, boxes[:, 1]], axis=1).reshape(count, 2, 2)
        self.xyxy = boxes
        self.confidence = np.ones(count) if confidence is None else np.array(confidence, dtype=float)
        self.class_id = np.zeros(count, int) if class_id is None else np.array(class_id, dtype=int)
        self.axis_px = np.array(axis_px, dtype=float)
        self.width_px = (boxes[:, 2] - boxes[:, 0]) / 2 if width_px is None else np.array(width_px, dtype=float)
        self.class_confidence = np.ones(count) if class_confidence is None else np.array(class_confidence, dtype=float)
        shapes = {self.confidence.shape, self.class_id.shape, self.width_px.shape, self.class_confidence.shape}
        if shapes != {(count,)} or self.axis_px.shape != (count, 2, 2):
            raise InputError(f"Each of the {count} boxes needs one {', '.join(self.__slots__[1:])}.")

    @staticmethod
    def from_stems(
        axis_px: np.ndarray, width_px: np.ndarray, confidence: np.ndarray, size: tuple[int, int]
    ) -> Detections:
        return Detections(stem_boxes(axis_px, width_px, size), confidence, None, axis_px, width_px)

    @staticmethod
    def from_supervision(found: supervision.Detections) -> Detections:
        """Masks and tracker ids are left behind. So is a stem's axis, unless `as_supervision` gave it for this box."""
        plain = Detections(found.xyxy, found.confidence, found.class_id)
        if {*STEM_FIELDS, "axis_xyxy"} <= found.data.keys():
            plain.class_confidence[:] = found.data["class_confidence"]
            is_same = np.isclose(found.data["axis_xyxy"], plain.xyxy).all(axis=1)
            for name in ("axis_px", "width_px"):
                getattr(plain, name)[is_same] = np.asarray(found.data[name])[is_same]
        return plain

    def as_supervision(self) -> supervision.Detections:
        """A copy. What supervision has no field for goes in its `data`."""
        try:
            import supervision
        except ModuleNotFoundError:
            raise MissingExtra(f"This needs supervision. Run: {pip_install('supervision')}") from None

        data = {name: getattr(self, name).copy() for name in STEM_FIELDS} | {"axis_xyxy": self.xyxy.copy()}
        return supervision.Detections(self.xyxy.copy(), None, self.confidence.copy(), self.class_id.copy(), data=data)

    def __len__(self) -> int:
        return len(self.xyxy)

    def __getitem__(self, rows: np.ndarray | slice) -> Detections:
        return Detections(*(getattr(self, name)[rows] for name in self.__slots__))

    def __add__(self, other: Detections) -> Detections:
        return Detections(*(np.concatenate([getattr(self, name), getattr(other, name)]) for name in self.__slots__))

    def __repr__(self) -> str:
        return f"Detections({len(self)} boxes)"


def stem_boxes(axis_px: np.ndarray, width_px: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """The paper's box: around the stem from base to top, plus half its width on each side, clipped to the image."""
    boxes = np.concatenate([axis_px.min(axis=1), axis_px.max(axis=1)], axis=1)
    boxes[:, 0] -= width_px
    boxes[:, 2] += width_px
    return clip_boxes(boxes, size)


def clip_boxes(xyxy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    return np.minimum(np.maximum(xyxy, 0), size * 2)


def centred_shares(xyxy: np.ndarray, size: tuple[int, int]) -> np.ndarray:
    """Centre x, centre y, width and height as shares of the image, which is how YOLO has a box."""
    return np.hstack([(xyxy[:, :2] + xyxy[:, 2:]) / 2, xyxy[:, 2:] - xyxy[:, :2]]) / (size * 2)


def box_areas(xyxy: np.ndarray) -> np.ndarray:
    return (xyxy[:, 2] - xyxy[:, 0]) * (xyxy[:, 3] - xyxy[:, 1])


def shared_areas(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) areas that each pair of xyxy boxes has in common."""
    across, down = (
        np.minimum.outer(first[:, 2 + axis], second[:, 2 + axis]) - np.maximum.outer(first[:, axis], second[:, axis])
        for axis in range(2)
    )
    return np.maximum(across, 0) * np.maximum(down, 0)


def box_iou(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """(N, M) Jaccard indices (Eq. 2)."""
    shared = shared_areas(first, second)
    return shared / np.maximum(box_areas(first)[:, None] + box_areas(second) - shared, 1e-9)
