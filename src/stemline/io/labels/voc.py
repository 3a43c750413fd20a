"""Pascal VOC: an XML file an image."""

from pathlib import Path
from xml.etree import ElementTree

import numpy as np

from stemline.core.errors import InputError
from stemline.io.files import require_file
from stemline.io.labels.sets import Folder, Label, LabelSet, Photo, bounded, line_numbers

SIDES = ("xmin", "ymin", "xmax", "ymax")
LARGEST_MB = 200


def read(folder: Folder) -> LabelSet | None:
    photos = [photo for path in folder.ending(".xml") if (photo := _photo(folder, path))]
    return LabelSet("Pascal VOC", photos) if photos else None


def _photo(folder: Folder, path: Path) -> Photo | None:
    try:
        root = ElementTree.parse(require_file(path, LARGEST_MB)).getroot()
    except InputError:
        raise
    except (ElementTree.ParseError, ValueError, LookupError) as error:
        raise InputError(f"{path} is no valid XML ({error}). Mend it, or export it again.") from None
    if root.tag != "annotation":
        return None
    text = path.read_text("latin-1")  # only for its markup
    name = path.stem if folder.has_image(path.stem) else root.findtext("filename") or path.stem
    width, height = _numbers(root, "size", ("width", "height"), str(path), "0")
    photo = folder.photo(name, path, f"{path}, line {[*line_numbers(text, '<filename'), 1][0]}", (width, height))

    # VOC counts pixels from 1 and includes the last. Roboflow adds 1 to all four sides; CVAT and Label Studio to none.
    from_zero = "Label Studio" in text or any("." in (side.text or "") for side in root.iter("xmin"))
    shift = 1 if "roboflow" in text.lower() else 0 if from_zero else np.array([1, 1, 0, 0])
    lines = iter(line_numbers(text, r"<object[\s>]"))
    for thing in root.findall("object"):
        place, name = f"{path}, line {next(lines, 1)}", (thing.findtext("name") or "").strip()
        if not name:
            raise InputError(f"{place}: the object's class is unknown. Give it a <name>.")
        box = np.subtract(_numbers(thing, "bndbox", SIDES, place, ""), shift)
        photo.add(Label(name, box.tolist(), ignored=(thing.findtext("difficult") or "").strip() == "1"), place)
    return photo


def _numbers(parent: ElementTree.Element, tag: str, names: tuple[str, ...], place: str, default: str) -> list[float]:
    try:
        return [bounded(parent.findtext(f"{tag}/{name}") or default) for name in names]
    except ValueError:
        raise InputError(f"{place}: <{tag}> needs a number for each of {', '.join(names)}.") from None
