"""The detector on real forest photos that it never trained on, and its speed."""

import csv
from collections import defaultdict

import cv2
import numpy as np
from common import DATA, race, table

import stemline as sl
from stemline.core.boxes import box_iou, stem_boxes

FOLDER = DATA / "stems/forest-labelled"


def average_precision(photos, least_iou):
    """A detection that matches no scored stem is dropped if it is under 20 px wide or lies on an ignored stem."""
    verdicts = []
    for found, stems, ignored in photos:
        overlaps, excused = box_iou(found.xyxy, stems), box_iou(found.xyxy, ignored).max(axis=1, initial=0) >= 0.3
        for row, (left, _, right, _) in enumerate(found.xyxy):
            if overlaps[row].max(initial=0) >= least_iou:
                overlaps[:, overlaps[row].argmax()] = 0
                verdicts.append((found.confidence[row], 1))
            elif right - left >= 20 and not excused[row]:
                verdicts.append((found.confidence[row], 0))
    hits = np.array([hit for _, hit in sorted(verdicts, reverse=True)])
    precision = np.maximum.accumulate((np.cumsum(hits) / np.arange(1, len(hits) + 1))[::-1])[::-1]
    return precision @ hits / sum(len(stems) for _, stems, _ in photos)


def photos(detector, flags):
    labels = defaultdict(list)
    with (FOLDER / "stems.csv").open() as file:
        for name, *numbers in list(csv.reader(file))[1:]:
            labels[name].append(numbers)
    for name, rows in labels.items():
        image, rows = cv2.imread(str(FOLDER / "images" / name), flags), np.array(rows, float)
        boxes = stem_boxes(rows[:, :4].reshape(-1, 2, 2), rows[:, 4], image.shape[1::-1])
        yield detector.detect(image), boxes[rows[:, 5] == 0], boxes[rows[:, 5] == 1]


def main():
    detector, rows = sl.StemDetector(min_confidence=0.05), []
    for name, flags in (("colour", cv2.IMREAD_COLOR), ("grey", cv2.IMREAD_GRAYSCALE)):
        seen = list(photos(detector, flags))
        scores = [average_precision(seen, least) for least in np.linspace(0.5, 0.75, 6)]
        image = cv2.resize(cv2.imread(str(FOLDER / "images/p003.jpg"), flags), (640, 480))
        (seconds,) = race([lambda image=image: detector.detect(image)], rounds=100)
        rows.append([name, f"{scores[0]:.2f}", f"{np.mean(scores):.2f}", f"{1e3 * seconds:.1f}"])
    table("Detector (24 real photos, model-labelled)", ["images", "AP50", "AP50-75", "ms at VGA"], rows)


if __name__ == "__main__":
    main()
