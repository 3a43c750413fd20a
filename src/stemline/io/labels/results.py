"""Detections as files: read to be scored, and written for a person to correct."""

import json
import shutil
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path

from stemline.core.boxes import Detections
from stemline.core.errors import InputError
from stemline.io.files import MALFORMED, folded, numbered_lines, read_json, read_start, require
from stemline.io.labels import coco, yolo
from stemline.io.labels.reading import open_labels
from stemline.io.labels.sets import Label, LabelSet, Photo

COCO_FILE = "annotations/instances_default.json"


def read_results(path: Path, truth: LabelSet) -> LabelSet:
    """The truth's photos, with the labels of `path`: `detect`'s output, a COCO list of results, or a label set."""
    photos = [Photo(photo.path, photo.size, photo.split, checked=False, key=photo.key) for photo in truth.photos]
    start = read_start(path) if require(path).is_file() else ""
    if start.startswith("["):
        coco.annotate(path, read_json(path), {photo.key: photo for photo in photos}, truth.class_names)
        return LabelSet("COCO", photos)
    if start.startswith('{"image"'):
        found = [_json_line(f"{path}, line {number}", line) for number, line in numbered_lines(path)]
    else:
        with open_labels(path, checked=False, may_be_empty=True) as labels:
            found = [(photo.path, photo.labels) for photo in labels.photos]

    by_name = defaultdict(list)
    for image, boxes in found:
        by_name[folded(image.stem)].append((image, boxes))
    for photo in photos:
        namesakes = by_name[folded(photo.path.stem)]
        if len(namesakes) > 1:
            namesakes = [entry for entry in namesakes if entry[0].resolve() == photo.path.resolve()]
        if len(namesakes) != 1:
            raise InputError(f"{path} must have one result for {photo.path}. Run detect once on every labelled image.")
        for label in namesakes[0][1]:
            photo.add(label, f"{path}, the result for {photo.path.name}")
    return LabelSet("results", photos)


def _json_line(place: str, line: str) -> tuple[Path, list[Label]]:
    try:
        entry, labels = json.loads(line), []
        for stem in entry["stems"]:
            left, top, right, bottom = map(float, stem["xyxy"])
            name, confidence = str(stem.get("species", "stem")), float(stem["confidence"])
            labels.append(Label(name, (left, top, right, bottom), None, confidence))
        return Path(entry["image"]), labels
    except MALFORMED:
        raise InputError(f"{place} is not as `stemline detect` prints it. Run that again.") from None


class LabelWriter:
    """Makes a whole set, with copies of the photos, that labelling tools and `stemline train` read."""

    def __init__(self, kind: str, names: Sequence[str], classes: Sequence[str]) -> None:
        """`names` are the photos' file names in the set, which differ in more than their suffix."""
        self._is_yolo, self._classes = kind == "yolo", classes
        self._photos: list[tuple[str, tuple[int, int], Detections]] = []
        own = [*map(self._label_file, names), "data.yaml", "train.txt", "classes.txt"] if self._is_yolo else [COCO_FILE]
        self.files = [*map(self._image_file, names), *own]

    def add(self, folder: Path, name: str, photo: Path, size: tuple[int, int], stems: Detections) -> None:
        shutil.copyfile(photo, _with_parent(folder / self._image_file(name)))
        self._photos.append((name, size, stems))
        if self._is_yolo:
            _with_parent(folder / self._label_file(name)).write_text(yolo.rows(stems, size), encoding="utf-8")

    def finish(self, folder: Path) -> None:
        if self._is_yolo:
            yolo.write_index(folder, [self._image_file(name) for name, _, _ in self._photos], self._classes)
        else:
            coco.write(_with_parent(folder / COCO_FILE), self._photos, self._classes)

    def _image_file(self, name: str) -> str:
        return f"images/{'train' if self._is_yolo else 'default'}/{name}"

    def _label_file(self, name: str) -> str:
        return f"labels/train/{Path(name).stem}.txt"


def _with_parent(path: Path) -> Path:
    path.parent.mkdir(parents=True, exist_ok=True)
    return path
