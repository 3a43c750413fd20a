"""Precision, recall and average precision, as COCO defines them, at the paper's overlaps."""

from typing import NamedTuple

import numpy as np

from stemline.core.compute import inlined, kernel

OVERLAPS = np.linspace(0.5, 0.75, 6)
RECALLS = np.linspace(0, 1, 101)
MOST_DETECTIONS = 100
THINNEST_FALSE_PX = 20
EXCUSING_OVERLAP = 0.3
FALSE, EXCUSED = -1, -2


class Boxes(NamedTuple):
    """Rows of LABELLED_BOX, by image. A find that matches no stem is not false if it lies within an ignored box."""

    found: np.ndarray
    stems: np.ndarray
    ignored: np.ndarray


def precision_curves(boxes: Boxes, wide_only: bool = False) -> np.ndarray:
    """(OVERLAPS, RECALLS): the best precision at each recall or more.

    `wide_only` is for sets that leave thin stems out: a detection is not false either if its box is under 20 px wide,
    and an ignored stem excuses what overlaps it by 0.3.
    """
    found, curves = _strongest(boxes.found, MOST_DETECTIONS), []
    order = np.argsort(-found["confidence"], kind="stable")
    for verdicts in _judge(found, boxes.stems, boxes.ignored, OVERLAPS, wide_only)[:, order]:
        hits = np.cumsum(verdicts[verdicts != EXCUSED] >= 0)
        precision = np.maximum.accumulate((hits / np.arange(1, len(hits) + 1))[::-1])[::-1]
        curves.append(np.append(precision, 0)[np.searchsorted(hits / max(len(boxes.stems), 1), RECALLS)])
    return np.array(curves)


def class_curves(boxes: Boxes) -> np.ndarray:
    """`precision_curves` of each true class alone, averaged."""
    classes = np.unique(boxes.stems["class_id"])
    return np.mean([precision_curves(Boxes(*(part[part["class_id"] == n] for part in boxes))) for n in classes], axis=0)


def average_precisions(curves: np.ndarray) -> dict[str, float]:
    scores = {f"ap{100 * least:.0f}": float(curve.mean()) for least, curve in zip(OVERLAPS, curves, strict=True)}
    return scores | {"ap_mean": float(curves.mean())}


def recall_at(boxes: Boxes, count: int) -> float:
    """At IoU 0.5, of each image's `count` most confident detections. Unlike precision, it suits partial labels."""
    return len(_pairs(boxes, count)[0]) / max(len(boxes.stems), 1)


def naming(boxes: Boxes, unknown: int) -> dict[str, float]:
    """Of the stems of known class that were found at IoU 0.5, the shares given their own class, another, or none."""
    said, true = (part["class_id"] for part in _pairs(boxes, MOST_DETECTIONS))
    said, true = said[true != unknown], true[true != unknown]
    verdicts = {"right": said == true, "wrong": (said != true) & (said != unknown), "unknown": said == unknown}
    return {f"species_{name}": float(holds.sum() / max(len(said), 1)) for name, holds in verdicts.items()}


def _pairs(boxes: Boxes, count: int) -> tuple[np.ndarray, np.ndarray]:
    found = _strongest(boxes.found, count)
    rows = _judge(found, boxes.stems, boxes.ignored, OVERLAPS[:1], False)[0]
    return found[rows >= 0], boxes.stems[rows[rows >= 0]]


def _strongest(found: np.ndarray, count: int) -> np.ndarray:
    order = np.lexsort((-found["confidence"], found["image"]))
    images = found["image"][order]
    return found.take(order[np.arange(len(found)) - np.searchsorted(images, images) < count])


@inlined
def _overlaps(a: np.ndarray, b: np.ndarray) -> tuple[float, float]:
    """The shared area over the union, and over the area of `a`."""
    shared = max(min(a[2], b[2]) - max(a[0], b[0]), 0) * max(min(a[3], b[3]) - max(a[1], b[1]), 0)
    own, other = (a[2] - a[0]) * (a[3] - a[1]), (b[2] - b[0]) * (b[3] - b[1])
    return shared / max(own + other - shared, 1e-9), shared / max(own, 1e-9)


@kernel
def _judge(found: np.ndarray, stems: np.ndarray, ignored: np.ndarray, least: np.ndarray, wide_only: bool) -> np.ndarray:
    """At each least overlap, each find in turn takes the free stem that it overlaps most: its row, FALSE or EXCUSED."""
    verdicts = np.empty((len(least), len(found)), np.int64)
    taken = np.zeros((len(least), len(stems)), np.bool_)
    first_stem = first_ignored = 0
    best = np.empty(len(least))
    for row in range(len(found)):
        image, box = found[row].image, found[row].xyxy
        while first_stem < len(stems) and stems[first_stem].image < image:
            first_stem += 1
        while first_ignored < len(ignored) and ignored[first_ignored].image < image:
            first_ignored += 1
        for level in range(len(least)):
            best[level] = least[level]
            verdicts[level, row] = EXCUSED if wide_only and box[2] - box[0] < THINNEST_FALSE_PX else FALSE
        for other in range(first_ignored, len(ignored)):
            if ignored[other].image > image:
                break
            overlap, within = _overlaps(box, ignored[other].xyxy)
            for level in range(len(least)):
                if overlap >= EXCUSING_OVERLAP if wide_only else within >= least[level]:
                    verdicts[level, row] = EXCUSED
        for stem in range(first_stem, len(stems)):
            if stems[stem].image > image:
                break
            overlap = _overlaps(box, stems[stem].xyxy)[0]
            for level in range(len(least)):
                if overlap >= best[level] and not taken[level, stem]:
                    best[level], verdicts[level, row] = overlap, stem
        for level in range(len(least)):
            if verdicts[level, row] >= 0:
                taken[level, verdicts[level, row]] = True
    return verdicts
