"""YOLO: a text file an image, with rows of class and a box or polygon in shares of the image."""

import os
from collections import defaultdict
from collections.abc import Sequence
from operator import methodcaller
from pathlib import Path
from typing import Any

import numpy as np
import yaml

from stemline.core.boxes import Detections, centred_shares
from stemline.core.errors import InputError
from stemline.io.files import folded, numbered_lines, read_start, read_text
from stemline.io.labels.sets import SPLITS, Folder, Label, LabelSet, bounded
from stemline.io.labels.shapes import line_of_polygons

NAME_FILES = ("classes.txt", "obj.names", "classes.names", "_darknet.labels")
NO_LABELS = ("classes", "labelmap", "train", "trainval", "default", "notes", "license", *SPLITS)


def read(folder: Folder, index_file: Path | None = None) -> LabelSet | None:
    """An index (data.yaml) names the classes. If the images that it lists are there, it also chooses them."""
    # A calibration may lie among the photos, and OpenCV's is no proper YAML.
    others = (path for path in folder.ending(".yaml", ".yml") if not read_start(path).startswith("%YAML:"))
    indexes = [(path, _index(path)) for path in ([index_file] if index_file else others)]
    index_file, index = next((pair for pair in indexes if "names" in pair[1]), (folder.root, {}))
    if os.path.isdir(home := index_file.parent / _texts(index, "path", ".")[0]) and index:  # noqa: PTH112
        folder = folder if home.resolve() == folder.root.resolve() else Folder(home, folder.checked)
    texts = [
        path
        for path in folder.ending(".txt")
        if folder.has_image(path.stem) or not (path.stem.lower() in NO_LABELS or path.name.lower().startswith("readme"))
    ]
    homes = {
        path.parent for path in texts if folder.has_image(path.stem) or {"labels", "obj"} & set(folder.words(path))
    }
    names, parts, photos = _class_names(folder, index_file, index), _parts(folder, index), []
    for path in (path for path in texts if path.parent in homes):
        lines = numbered_lines(path)
        photo = folder.photo(path.stem, path, f"{path}, line {lines[0][0] if lines else 1}")
        if parts:
            photo.split = parts.get(photo.path, "unlisted" if photo.split == "train" else photo.split)
        for number, line in lines:
            place = f"{path}, line {number}"
            photo.add(_label(place, line, names, photo.size), place)
        photos.append(photo)
    return LabelSet("YOLO", photos) if photos else None


def _index(path: Path) -> dict[str, Any]:
    try:
        # BaseLoader builds only text, so a class called "no" or "1" keeps its name.
        index = yaml.load(read_text(path, 1), yaml.BaseLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{path} cannot be read: {' '.join(str(error).split())}. Mend it.") from None
    return index if isinstance(index, dict) else {}


def _parts(folder: Folder, index: dict[str, Any]) -> dict[Path, str]:
    """The part of each image that the index lists. Roboflow's paths lead nowhere, but its folders tell the parts."""
    images = defaultdict(list)
    for image in folder.images:
        images[_plain(image)].append(image)
    parts: dict[Path, str] = {}
    for key in ("test", "val", "train"):  # a set that validates on its training photos has no validation part
        for entry in _texts(index, key):
            if os.path.isfile(path := folder.root / entry):  # noqa: PTH113, as Path.is_file raises for a long name
                listed = [_plain(path.parent / line) for _, line in numbered_lines(path)]
            else:
                listed = [*filter(methodcaller("is_relative_to", _plain(path)), images)]
            parts |= {image: SPLITS.get(key, key) for name in listed for image in images.get(name, ())}
    return parts if "train" in parts.values() else {}


def _plain(path: Path) -> Path:
    """Links are not followed, since sets are often made of links to photos kept elsewhere."""
    return Path(os.path.normpath(folded(str(path.absolute())).replace("\\", "/")))


def _texts(index: dict[str, Any], key: str, *default: str) -> list[str]:
    """The paths under a key, which may have one or a list."""
    entries = index[key] if isinstance(index.get(key), list) else [index.get(key)]
    return [entry.replace("\\", "/") for entry in entries if entry and isinstance(entry, str)] or [*default]


def _class_names(folder: Folder, index_file: Path, index: dict[str, Any]) -> dict[int, str]:
    if names := index.get("names"):
        try:
            return {
                int(n): name.strip() for n, name in (enumerate(names) if isinstance(names, list) else names.items())
            }
        except (AttributeError, ValueError):
            raise InputError(f"{index_file}: names must be a list, or rows like `0: pine`. Mend it.") from None
    for path in folder.files:
        if path.name.lower() in NAME_FILES:
            return dict(enumerate(name.strip() for name in read_text(path).strip().splitlines()))
    return {}


def _label(place: str, line: str, names: dict[int, str], size: tuple[int, int]) -> Label:
    try:
        number, *values = map(bounded, line.split())
    except ValueError:
        values = []
    if len(values) < 4 or (len(values) > 5 and len(values) % 2):
        raise InputError(f"{place} is no YOLO row. Give a class number, then centre x, centre y, width and height.")
    if number not in (names or {0: "stem"}):
        known = f"the set names only {len(names)}, counted from 0" if names else "no data.yaml or classes.txt names it"
        raise InputError(f"{place}: class {number:g} is unknown; {known}. Name it, or mend the row.")
    name = names.get(int(number), "stem")
    if len(values) > 5:
        points = np.reshape(values, (-1, 2)) * size
        return Label(name, [*points.min(axis=0), *points.max(axis=0)], line_of_polygons([points]))
    if max(values[:4]) > 2:
        raise InputError(f"{place}: the box lies outside its image. YOLO takes shares from 0 to 1, not pixels.")
    centre, sides = np.reshape(values[:4], (2, 2)) * size
    return Label(name, [*(centre - sides / 2), *(centre + sides / 2)], None, values[4] if values[4:] else 1)


def rows(stems: Detections, size: tuple[int, int]) -> str:
    boxes = centred_shares(stems.xyxy, size)
    return "".join(
        f"{number} {x:.6f} {y:.6f} {width:.6f} {height:.6f}\n"
        for number, (x, y, width, height) in zip(stems.class_id, boxes, strict=True)
    )


def write_index(folder: Path, images: Sequence[str], classes: Sequence[str]) -> None:
    """data.yaml and train.txt for CVAT and Roboflow, and classes.txt for Label Studio."""
    index = {"path": ".", "train": "train.txt", "names": dict(enumerate(classes))}
    (folder / "data.yaml").write_text(yaml.safe_dump(index, allow_unicode=True, sort_keys=False), encoding="utf-8")
    for name, lines in (("train.txt", images), ("classes.txt", classes)):
        (folder / name).write_text("".join(f"{line}\n" for line in lines), encoding="utf-8")
