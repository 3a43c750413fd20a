"""What every label format is read into, and the checks that they share."""

import math
import os
import re
from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from itertools import accumulate, chain
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from stemline.core.boxes import Detections, clip_boxes, stem_boxes
from stemline.core.errors import InputError
from stemline.core.frame import size_of, size_text
from stemline.io.files import composed, folded, require_file
from stemline.io.images import SUFFIXES, natural_order, read_image

MOST_FILES = 100_000
MOST_PHOTOS = 20_000
MOST_BOXES_A_PHOTO = 1000
LABELLED_BOX = np.dtype([("image", "i8"), ("xyxy", "f8", 4), ("confidence", "f8"), ("class_id", "i8")])
SPLITS = {"valid": "valid", "val": "valid", "validation": "valid", "test": "test"}


class Label(NamedTuple):
    """One box. `line` is the stem's base x, y, top x, y and width."""

    name: str
    xyxy: Sequence[float]
    line: Sequence[float] | None = None
    confidence: float = 1.0
    ignored: bool = False

    @staticmethod
    def of_line(name: str, line: Sequence[float], size: tuple[int, int], ignored: bool = False) -> "Label":
        xyxy = stem_boxes(np.reshape(line[:4], (1, 2, 2)).astype(float), np.array(line[4:5]), size)[0]
        return Label(name, xyxy.tolist(), line, ignored=ignored)


@dataclass
class Photo:
    """`key` is its id in a COCO file, or the path of its mask. Unless it is `checked`, its boxes may lie anywhere."""

    path: Path
    size: tuple[int, int]
    split: str
    checked: bool = True
    key: object = None
    labels: list[Label] = field(default_factory=list)

    def add(self, label: Label, place: object) -> None:
        """`place` is where it was read, for messages."""
        left, top, right, bottom = label.xyxy
        if not (math.isfinite(left + top + right + bottom + label.confidence) and left <= right and top <= bottom):
            raise InputError(f"{place}: the box is empty. Mend or delete it.")
        if self.checked:
            label = label._replace(xyxy=self._inside(label.xyxy, place))
        if len(self.labels) == MOST_BOXES_A_PHOTO:
            raise InputError(f"{place}: over {MOST_BOXES_A_PHOTO} boxes in one image. Cut it into parts.")
        self.labels.append(label if label.name.isascii() else label._replace(name=composed(label.name)))

    def _inside(self, xyxy: Sequence[float], place: object) -> list[float]:
        """Labelling tools round, so a box may pass the edge by 1% or 2 px."""
        box, slack = np.array(xyxy, float), np.maximum(np.array(self.size * 2) / 100, 2)
        inside = clip_boxes(box, self.size)
        if (np.abs(box - inside) > slack).any() or (inside[2:] <= inside[:2]).any():
            left, top, right, bottom = xyxy
            raise InputError(
                f"{place}: the box from ({left:.0f}, {top:.0f}) to ({right:.0f}, {bottom:.0f}) is empty or "
                f"lies outside {self.path.name}, which is {size_text(self.size)}. Mend or delete it."
            )
        return inside.tolist()

    def stems(self, classes: Sequence[str], ignored: bool = False) -> Detections:
        """A class that `classes` lacks is numbered one past them. A box without a line gets an upright axis."""
        labels = [label for label in self.labels if label.ignored == ignored]
        class_id = [classes.index(label.name) if label.name in classes else len(classes) for label in labels]
        stems = Detections([label.xyxy for label in labels], [label.confidence for label in labels], class_id)
        for row, label in enumerate(labels):
            if label.line is not None:
                stems.axis_px[row], stems.width_px[row] = np.reshape(label.line[:4], (2, 2)), label.line[4]
        return stems

    def has_lines(self) -> np.ndarray:
        return np.array([label.line is not None for label in self.labels if not label.ignored], bool)


@dataclass(frozen=True)
class LabelSet:
    """`kind` names the format. `class_names` maps a COCO file's category ids, or the values of masks."""

    kind: str
    photos: list[Photo]
    notes: list[str] = field(default_factory=list)
    class_names: dict[Any, str] = field(default_factory=dict)

    def classes(self) -> list[str]:
        return sorted({label.name for photo in self.photos for label in photo.labels if not label.ignored})

    def boxes(self, classes: Sequence[str], ignored: bool = False) -> np.ndarray:
        """Rows of LABELLED_BOX. A class that `classes` lacks is numbered one past them."""
        numbers = {name: number for number, name in enumerate(classes)}
        by_photo = [[label for label in photo.labels if label.ignored == ignored] for photo in self.photos]
        labels = list(chain.from_iterable(by_photo))
        rows = np.empty(len(labels), LABELLED_BOX)
        rows["image"] = np.repeat(np.arange(len(by_photo)), list(map(len, by_photo)))
        rows["xyxy"] = np.fromiter(chain.from_iterable([label.xyxy for label in labels]), float).reshape(-1, 4)
        rows["confidence"] = [label.confidence for label in labels]
        rows["class_id"] = [numbers.get(label.name, len(classes)) for label in labels]
        return rows


class Folder:
    """The files under a set's root. Tools lay them out in many ways, so a label's image is found by its name.

    Unless the set is `checked` against its images, one whose size the labels state is not opened and need not be there.
    """

    def __init__(self, root: Path, checked: bool = True) -> None:
        self.root, self.checked = root, checked
        self.files: list[Path] = []
        for parent, folders, names in os.walk(root, followlinks=True):
            folders[:] = [name for name in folders if not name.startswith((".", "__MACOSX"))]
            self.files += [Path(parent, name) for name in names if not name.startswith(".")]
            if len(self.files) > MOST_FILES:
                raise InputError(f"{root} holds over {MOST_FILES:,} files. Name the folder of one label set.")
        self.files.sort(key=lambda path: (str(path.parent), natural_order(path)))
        self.images = [path for path in self.ending(*SUFFIXES) if not self.is_mask(path)]
        if checked and len(self.images) > MOST_PHOTOS:
            raise InputError(f"{root} holds over {MOST_PHOTOS:,} photos. Use a part of them.")
        self._by_stem = defaultdict(list)
        for path in self.images:
            self._by_stem[folded(path.stem)].append(path)
        self._listed = {
            folded(Path(line.strip().replace("\\", "/")).name): SPLITS[path.stem.lower()]
            for path in self.ending(".txt")
            if path.stem.lower() in SPLITS
            for line in require_file(path, 100).read_text("utf-8-sig", "replace").splitlines()
        }

    def ending(self, *suffixes: str) -> list[Path]:
        return [path for path in self.files if path.suffix.lower() in suffixes]

    def words(self, path: Path) -> list[str]:
        """Of the folders between the root and `path`."""
        return _words(path.relative_to(self.root).parent.parts)

    def is_mask(self, path: Path) -> bool:
        words = {"mask", "masks", "segmentationclass", "segmentationobject"}
        return path.stem.lower().endswith("_mask") or bool(words & set(self.words(path)))

    def has_image(self, stem: str) -> bool:
        return folded(stem) in self._by_stem

    def photo(self, name: str, label_file: Path, place: object, stated: tuple[float, float] = (0, 0)) -> Photo:
        """The image that `label_file` calls `name`. Of several, the one whose folders are most like the label's."""
        written = Path(name.replace("\\", "/"))
        stem = written.stem if written.suffix.lower() in SUFFIXES else written.name
        best = self._by_stem.get(folded(stem), [])
        if len(best) > 1:
            hints = {*self.words(label_file), *_words([*written.parent.parts, label_file.stem])}
            ranks = [
                (len(hints & set(self.words(path))), composed(path.name) == composed(written.name), -len(path.parts))
                for path in best
            ]
            best = [path for path, rank in zip(best, ranks, strict=True) if rank == max(ranks)]
        if not self.checked and all(stated):
            return Photo(best[0] if best else written, (round(stated[0]), round(stated[1])), "train", checked=False)
        if not best:
            raise InputError(f"{place}: no image {written.name} is under {self.root}. Add it, or delete its labels.")
        if len(best) > 1:
            raise InputError(f"{place}: the labels fit both {best[0]} and {best[1]}. Rename or remove one.")
        photo = self.open(best[0], _words([label_file.stem]) if label_file.suffix.lower() == ".json" else [])
        if all(stated) and stated != photo.size:
            turned = " Its EXIF rotation may have been ignored." if stated[::-1] == photo.size else ""
            raise InputError(
                f"{place}: the labels are for an image of {stated[0]:g}x{stated[1]:g}, but {photo.path} is "
                f"{size_text(photo.size)}.{turned} Export the images together with their labels."
            )
        return photo

    def open(self, image: Path, hints: Iterable[str] = ()) -> Photo:
        listed = self._listed.get(folded(image.name)) or self._listed.get(folded(image.stem), "train")
        split = next((SPLITS[word] for word in (*self.words(image), *hints) if word in SPLITS), listed)
        return Photo(image, size_of(read_image(image, grey=True)), split, self.checked)


def _words(names: Iterable[str]) -> list[str]:
    """instances_val2017 gives instances, val and 2017."""
    return [word for name in names for word in re.findall(r"[^\W\d_]+|\d+", folded(name))]


def bounded(text: str) -> float:
    """A number that arithmetic on pixels can take without overflow."""
    if abs(number := float(text)) > 1e9:
        raise ValueError(text)
    return number


def line_numbers(text: str, token: str) -> list[int]:
    """The line of each occurrence of a pattern, for formats whose parsers keep no lines."""
    return list(accumulate((part.count("\n") for part in re.split(f"(?={token})", text)[:-1]), initial=1))[1:]
