"""Scores detections, or a model, against a set of labelled photos."""

from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import numpy as np

from stemline.core.garbage import CollectorPause
from stemline.detector.network import StemDetector
from stemline.detector.species import UNKNOWN
from stemline.io.files import results_folder
from stemline.io.images import read_image, write_image
from stemline.io.labels import bark, lines
from stemline.io.labels.reading import open_labels
from stemline.io.labels.results import read_results
from stemline.io.labels.sets import Label, LabelSet
from stemline.io.tables import write_table
from stemline.scoring.detections import (
    OVERLAPS,
    RECALLS,
    Boxes,
    average_precisions,
    class_curves,
    naming,
    precision_curves,
    recall_at,
)
from stemline.views.curves import draw_curves

RESULTS = ("precision-recall.png", "precision-recall.csv")
LEAST_CONFIDENCE = 0.05


def score_detections(
    result: Path, truth: Path, out: Path | None, overwrite: bool
) -> tuple[dict[str, float], list[str]]:
    """The scores, and notes on the labels."""
    is_model = result.suffix.lower() == ".onnx"
    with CollectorPause(), open_labels(truth, checked=is_model) as labels:
        if is_model:
            results = run_model(StemDetector(LEAST_CONFIDENCE, model=result), labels)
        else:
            results = read_results(result, labels)
        (scores, curves), notes = compare(results, labels), labels.notes
        del results, labels  # or the collector would search them once it is back
    if out:
        named = {f"iou_{least:.2f}": curve for least, curve in zip(OVERLAPS, curves, strict=True)}
        columns = {"recall": RECALLS} | named
        with results_folder(out, RESULTS, overwrite) as folder:
            write_image(folder / RESULTS[0], draw_curves(RECALLS, dict(zip(OVERLAPS, curves, strict=True))))
            rows = (dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True))
            write_table(folder / RESULTS[1], list(columns), rows)
    return scores, notes


def run_model(detector: StemDetector, truth: LabelSet, read: Callable[[Path], np.ndarray] = read_image) -> LabelSet:
    """The truth's photos with the detector's labels. On close photos of bark it only names the species."""
    photos = []
    for photo in truth.photos:
        image = read(photo.path)
        found = detector.name_species(image, photo.stems([])) if truth.kind == bark.KIND else detector.detect(image)
        rows = zip(detector.species_of(found) or ["stem"] * len(found), found.xyxy, found.confidence, strict=True)
        photos.append(replace(photo, labels=[Label(name, box, None, confidence) for name, box, confidence in rows]))
    return LabelSet("results", photos)


def compare(results: LabelSet, truth: LabelSet) -> tuple[dict[str, float], np.ndarray]:
    """Scores, and the precision curves. A stem counts as found whatever species it was given."""
    classes, said = set(truth.classes()), set(results.classes())
    names = sorted({*classes, *said, UNKNOWN})
    boxes = Boxes(results.boxes(names), truth.boxes(names), truth.boxes(names, ignored=True))
    curves, has_boxes = precision_curves(boxes, wide_only=truth.kind == lines.KIND), truth.kind != bark.KIND
    scores: dict[str, float] = {"images": len(truth.photos), "stems": len(boxes.stems)}
    if has_boxes:
        scores |= average_precisions(curves) | {"recall_at_10": recall_at(boxes, 10)}
    if len(classes) > 1 and said & {*classes, UNKNOWN}:
        by_species = average_precisions(class_curves(boxes))
        scores |= {f"species_{name}": by_species[name] for name in ("ap50", "ap_mean") if has_boxes}
        scores |= naming(boxes, names.index(UNKNOWN))
    return scores, curves
