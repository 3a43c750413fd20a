"""COCO: a JSON file of images, categories and annotations."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.boxes import Detections
from stemline.core.errors import InputError
from stemline.io.files import MALFORMED, read_json, read_text
from stemline.io.labels.sets import Folder, Label, LabelSet, Photo, line_numbers
from stemline.io.labels.shapes import line_of_polygons


def read(folder: Folder, only: Path | None = None) -> LabelSet | None:
    photos: dict[Path, Photo] = {}
    class_names = {}
    for path in [only] if only else folder.ending(".json"):
        document = read_json(path)
        if not isinstance(document, dict) or not {"images", "annotations", "categories"} <= document.keys():
            continue
        try:
            class_names = {category["id"]: str(category["name"]) for category in document["categories"]}
            by_key = {photo.key: photo for photo in _photos(folder, path, document["images"])}
            annotate(path, document["annotations"], by_key, class_names)
        except MALFORMED as error:
            if isinstance(error, InputError):
                raise
            raise InputError(f"{path} has a faulty image or category ({error}). Export it again as COCO.") from None
        for photo in by_key.values():
            if photos.setdefault(photo.path, photo) is not photo:
                raise InputError(f"{photo.path} is labelled twice, the second time in {path}. Name one JSON file.")
    return LabelSet("COCO", list(photos.values()), class_names=class_names) if photos else None


@dataclass
class _Place:
    """Of one of `count` entries. Its line is sought only for a message, by a `token` that each entry has once."""

    path: Path
    token: str
    kind: str
    count: int
    row: int = 0

    def __str__(self) -> str:
        lines = line_numbers(read_text(self.path), f'"{self.token}"\\s*:')
        line = f"line {lines[self.row]}, " if len(lines) == self.count else ""
        return f"{self.path}, {line}{self.kind} {self.row + 1}"


def _photos(folder: Folder, path: Path, images: list[dict[str, Any]]) -> Iterator[Photo]:
    place = _Place(path, "file_name", "image", len(images))
    for place.row, image in enumerate(images):
        stated = float(image.get("width") or 0), float(image.get("height") or 0)
        photo = folder.photo(str(image["file_name"]), path, place, stated)
        photo.key = image["id"]
        yield photo


def annotate(path: Path, annotations: list[Any], photos: Mapping[object, Photo], names: Mapping[object, str]) -> None:
    place = _Place(path, "image_id", "annotation", len(annotations))
    for place.row, entry in enumerate(annotations):
        try:
            photo, name = photos.get(entry["image_id"]), names.get(entry["category_id"])
            x, y, width, height = entry["bbox"]
            x, y, width, height = float(x), float(y), float(width), float(height)
            shapes = entry.get("segmentation")
            line = _line(shapes) if shapes and isinstance(shapes, list) and photo and photo.checked else None
            score = float(entry.get("score", 1))
        except MALFORMED:
            raise InputError(f"{place} needs an image_id, a category_id and a bbox of four numbers.") from None
        if photo is None:
            raise InputError(f"{place}: no image has the id {entry['image_id']}. Add it, or delete its labels.")
        if name is None:
            raise InputError(f"{place}: class {entry['category_id']} is unknown. Add it to the categories.")
        # CVAT marks every painted mask as a crowd, and says so by adding its attributes.
        crowd = bool(entry.get("iscrowd")) and "attributes" not in entry
        photo.add(Label(name, (x, y, x + width, y + height), line, score, crowd), place)


def _line(shapes: list[list[float]]) -> list[float] | None:
    """Some tools write a box's own corners as its polygon, which says nothing of the stem within."""
    polygons = [np.array(shape, float).reshape(-1, 2) for shape in shapes]
    return line_of_polygons(polygons) if any(len(set(polygon[:, 0])) > 2 for polygon in polygons) else None


def write(path: Path, photos: Sequence[tuple[str, tuple[int, int], Detections]], classes: Sequence[str]) -> None:
    """Each photo is its file's name, its size and its stems."""
    annotations: list[dict[str, Any]] = []
    for number, (_, _, stems) in enumerate(photos, 1):
        boxes = np.hstack([stems.xyxy[:, :2], stems.xyxy[:, 2:] - stems.xyxy[:, :2]]).round(2).tolist()
        for box, class_id, score in zip(boxes, stems.class_id.tolist(), stems.confidence.tolist(), strict=True):
            ids = {"id": len(annotations) + 1, "image_id": number, "category_id": class_id + 1}
            shape = {"bbox": box, "area": round(box[2] * box[3], 1), "segmentation": [], "iscrowd": 0}
            annotations.append(ids | shape | {"score": round(score, 4)})
    document = {
        "images": [
            {"id": number, "file_name": name, "width": size[0], "height": size[1]}
            for number, (name, size, _) in enumerate(photos, 1)
        ],
        "categories": [{"id": number, "name": name} for number, name in enumerate(classes, 1)],
        "annotations": annotations,
    }
    path.write_text(json.dumps(document, indent=1) + "\n", encoding="utf-8")
