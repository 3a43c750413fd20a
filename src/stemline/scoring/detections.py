"""Precision, recall and average precision, as COCO defines them, at the paper's overlaps."""

from collections import Counter
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from stemline.core.boxes import Detections, box_areas, box_iou, shared_areas

OVERLAPS = np.linspace(0.5, 0.75, 6)
RECALLS = np.linspace(0, 1, 101)
MOST_DETECTIONS = 100
THINNEST_FALSE_PX = 20
EXCUSING_OVERLAP = 0.3


class Case(NamedTuple):
    """One photo. A detection that matches no stem is not false if it lies within one of `ignored`."""

    found: Detections
    stems: Detections
    ignored: Detections


def precision_curves(cases: Sequence[Case], wide_only: bool = False) -> np.ndarray:
    """(OVERLAPS, RECALLS): the best precision at each recall or more.

    `wide_only` is for sets that leave thin stems out: a detection is not false either if its box is under 20 px wide,
    and an ignored stem excuses what overlaps it by 0.3.
    """
    cases = [case._replace(found=_strongest(case.found, MOST_DETECTIONS)) for case in cases]
    order = np.argsort(-np.concatenate([case.found.confidence for case in cases]), kind="stable")
    curves = np.zeros((len(OVERLAPS), len(RECALLS)))
    for curve, least in zip(curves, OVERLAPS, strict=True):
        hit = np.concatenate([matches(case.found, case.stems, least) >= 0 for case in cases])[order]
        hit = hit[hit | ~np.concatenate([_excused(case, least, wide_only) for case in cases])[order]]
        precision = np.maximum.accumulate((np.cumsum(hit) / np.arange(1, len(hit) + 1))[::-1])[::-1]
        recall = np.cumsum(hit) / max(sum(len(case.stems) for case in cases), 1)
        curve[:] = np.append(precision, 0)[np.searchsorted(recall, RECALLS)]
    return curves


def class_curves(cases: Sequence[Case]) -> np.ndarray:
    """`precision_curves` of each true class alone, averaged."""
    classes = np.unique(np.concatenate([case.stems.class_id for case in cases]))
    alone = ([Case(*(part[part.class_id == number] for part in case)) for case in cases] for number in classes)
    return np.mean([precision_curves(own) for own in alone], axis=0)


def average_precisions(curves: np.ndarray) -> dict[str, float]:
    scores = {f"ap{100 * least:.0f}": float(curve.mean()) for least, curve in zip(OVERLAPS, curves, strict=True)}
    return scores | {"ap_mean": float(curves.mean())}


def recall_at(cases: Sequence[Case], count: int) -> float:
    """At IoU 0.5, of each photo's `count` most confident detections. Unlike precision, it suits partial labels."""
    hits = sum(int((matches(_strongest(case.found, count), case.stems, 0.5) >= 0).sum()) for case in cases)
    return hits / max(sum(len(case.stems) for case in cases), 1)


def naming(cases: Sequence[Case], unknown: int) -> dict[str, float]:
    """Of the stems of known class that were found at IoU 0.5, the shares given their own class, another, or none."""
    said, true = [], []
    for case in cases:
        found = _strongest(case.found, MOST_DETECTIONS)
        rows = matches(found, case.stems, 0.5)
        said += list(found.class_id[rows >= 0])
        true += list(case.stems.class_id[rows[rows >= 0]])
    verdicts = Counter(
        "right" if ours == theirs else "unknown" if ours == unknown else "wrong"
        for ours, theirs in zip(said, true, strict=True)
        if theirs != unknown
    )
    return {f"species_{name}": verdicts[name] / max(verdicts.total(), 1) for name in ("right", "wrong", "unknown")}


def matches(found: Detections, stems: Detections, least: float) -> np.ndarray:
    """Each detection in turn takes the free stem that it overlaps most. Gives that stem's row, or -1."""
    overlaps, rows = box_iou(found.xyxy, stems.xyxy), np.full(len(found), -1)
    for row in np.flatnonzero(overlaps.max(axis=1, initial=0) >= least):
        if overlaps[row].max() >= least:
            rows[row] = overlaps[row].argmax()
            overlaps[:, rows[row]] = 0
    return rows


def _strongest(found: Detections, count: int) -> Detections:
    return found[np.argsort(-found.confidence, kind="stable")[:count]]


def _excused(case: Case, least: float, wide_only: bool) -> np.ndarray:
    boxes, ignored = case.found.xyxy, case.ignored.xyxy
    if wide_only:
        thin = boxes[:, 2] - boxes[:, 0] < THINNEST_FALSE_PX
        return thin | (box_iou(boxes, ignored).max(axis=1, initial=0) >= EXCUSING_OVERLAP)
    return shared_areas(boxes, ignored).max(axis=1, initial=0) >= least * box_areas(boxes)
