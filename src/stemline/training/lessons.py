"""A user's labelled photos, made ready for each network to learn from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass

import cv2
import numpy as np

from stemline.core.boxes import Detections
from stemline.core.frame import as_bgr, size_of
from stemline.detector.network import StemDetector
from stemline.io.images import read_image
from stemline.io.labels.sets import Photo
from stemline.training.boxes import box_margin, seen_in_boxes, stems_in_boxes
from stemline.training.outlines import apart_from, paint, with_stems
from stemline.training.targets import BACKGROUND, UNLABELLED, Labelled

SHORT_SIDE_PX, LONGEST_SIDE_PX = 448, 1792
SURE = 0.6
MOST_UNLABELLED_SHARE = 0.15


@dataclass(frozen=True)
class Lesson:
    """`found` is what the starting model sees besides the labelled stems. All are in pixels of the photo."""

    photo: Photo
    stems: Detections
    found: Detections
    jpeg: np.ndarray  # scaled down and compressed, so that thousands fit in memory

    def image(self) -> np.ndarray:
        return np.asarray(cv2.imdecode(self.jpeg, cv2.IMREAD_COLOR))

    def labelled(self, doubted_share: float) -> Labelled:
        """Finds thinner than `doubted_share` of the photo's height may be unlabelled stems, and take no loss."""
        sample = Labelled.without_stems(self.image(), BACKGROUND)
        scale = np.divide(size_of(sample.image), self.photo.size)
        doubted = self.found[self.found.width_px < doubted_share * self.photo.size[1]]
        paint(sample.owner, _scaled(doubted, scale), UNLABELLED, 1.6)
        for left, top, right, bottom in _scaled(self.photo.stems((), ignored=True), scale).xyxy.astype(int):
            sample.owner[top : bottom + 1, left : right + 1] = UNLABELLED
        return with_stems(sample, _scaled(self.stems, scale), ends_known=True)


def study(
    photos: Sequence[Photo], classes: Sequence[str], teacher: StemDetector, report: Callable[[int, None], None]
) -> tuple[list[Lesson], float]:
    """The lessons, and the margin with which the set draws its boxes."""
    looks = []
    for photo in photos:
        image, boxes = read_image(photo.path), photo.stems(classes)
        found, exact = teacher.detect(image), photo.has_lines()
        lines = seen_in_boxes(boxes, found)
        lines[exact] = np.column_stack([boxes.axis_px.reshape(-1, 4), boxes.width_px])[exact]
        scale = min(SHORT_SIDE_PX / min(photo.size), LONGEST_SIDE_PX / max(photo.size))
        size = tuple(max(round(scale * side), 1) for side in photo.size)
        small = cv2.resize(as_bgr(image), size, interpolation=cv2.INTER_AREA if scale < 1 else cv2.INTER_LINEAR)
        looks.append((photo, boxes, lines, found, cv2.imencode(".jpg", small)[1]))
        report(len(looks), None)

    all_boxes = np.concatenate([boxes.xyxy for _, boxes, *_ in looks])
    all_lines = np.concatenate([lines for _, _, lines, *_ in looks])
    margin = box_margin(all_boxes, all_lines, teacher.description.box_margin)
    lessons = []
    for photo, boxes, lines, found, jpeg in looks:
        stems = stems_in_boxes(boxes, lines, photo.has_lines(), margin, photo.size)
        lessons.append(Lesson(photo, stems, apart_from(found, stems), jpeg))
    return lessons, margin


def bark_lessons(photos: Sequence[Photo], classes: Sequence[str]) -> list[Lesson]:
    """Close photos teach only species, for which a lesson needs neither finds nor a small copy."""
    return [Lesson(photo, photo.stems(classes), Detections([]), np.zeros(0, np.uint8)) for photo in photos]


def width_share(lessons: Sequence[Lesson], percentile: float) -> float:
    """Of the labelled stems' widths, as shares of their photo's height."""
    return float(np.percentile(np.concatenate([one.stems.width_px / one.photo.size[1] for one in lessons]), percentile))


def seem_partly_labelled(lessons: Sequence[Lesson]) -> bool:
    """Whether many sure finds, no thinner than most labelled stems, have no label."""
    least = width_share(lessons, 25)
    missed = sum(
        int(((one.found.confidence > SURE) & (one.found.width_px >= least * one.photo.size[1])).sum())
        for one in lessons
    )
    return missed > MOST_UNLABELLED_SHARE * sum(len(one.stems) for one in lessons)


def _scaled(stems: Detections, scale: np.ndarray) -> Detections:
    axes = stems.axis_px * scale - 0.5  # labels count from a pixel's corner, and planes from its middle
    return Detections(stems.xyxy * np.tile(scale, 2), None, None, axes, stems.width_px * scale[0])
