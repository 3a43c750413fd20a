"""A prescription as a TOML file, and the marks that a survey showed."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import shapely

from stemline.core.errors import InputError
from stemline.core.names import plain, suggestion
from stemline.forest.prescription import Prescription
from stemline.forest.thinning import CUT, LEAVE, Mark
from stemline.io.areas import MISSHAPEN, checked_polygon, read_polygon
from stemline.io.coordinates import Coordinates
from stemline.io.files import composed, read_versioned, write_versioned
from stemline.io.toml import file_named, read_toml
from stemline.io.units import in_system

FORMAT_VERSION = 1
MARKS_FILE = "marks.json"
KEYS = {
    named.name: (name, named.size)
    for name in Prescription.model_fields
    for named in (in_system(name, False), in_system(name, True))
}


def read_rules(path: Path, coordinates: Callable[[], Coordinates]) -> dict[str, Any]:
    """A Prescription's fields, in metric units. The trees' `coordinates` are asked for if there is a boundary."""
    content = read_toml(path, 'basal_area_m2_ha = 20.5 and thin_from = "below"')
    if content.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} is not of format_version {FORMAT_VERSION}. Upgrade stemline to read it.")
    rules: dict[str, Any] = {}
    for key, value in content.items():
        if plain(key) not in KEYS:
            raise InputError(f"{path}: {key} is no rule. {suggestion(key, KEYS)} Choose from {', '.join(KEYS)}.")
        name, size = KEYS[plain(key)]
        if name in rules:
            raise InputError(f"{path} gives {name} twice, the second time as {key}. Remove one.")
        if name == "boundary":
            rules[name] = _boundary(path, value, coordinates())
        elif name == "keep_species":
            rules[name] = tuple(composed(str(one)) for one in (value if isinstance(value, list) else [value]))
        elif name == "thin_from":
            rules[name] = str(value).lower()
        elif type(value) in (int, float) and abs(value) < 2**63:
            rules[name] = value * size
        else:
            raise InputError(f"{path}: {key} is {value!r}. Give a plain number, without quotation marks.")
    return rules


@np.errstate(invalid="ignore")
def _boundary(path: Path, value: Any, coordinates: Coordinates) -> shapely.Geometry:
    if isinstance(value, str):
        return read_polygon(file_named(value, path), coordinates)
    try:
        shapes = [shapely.Polygon(value)]
    except MISSHAPEN:
        raise InputError(f"{path}: give boundary a file's name, or corners as in [[0, 0], [50, 0], [0, 40]].") from None
    return checked_polygon(shapes, coordinates, f"The boundary in {path}")


def write_shown_marks(path: Path, shown: Mapping[str, Mark]) -> None:
    write_versioned(path, FORMAT_VERSION, {"marks": {name: mark._asdict() for name, mark in shown.items()}}, 1)


def read_shown_marks(path: Path) -> dict[str, Mark]:
    def parse(content: Any) -> dict[str, Mark]:
        shown = {name: Mark(**mark) for name, mark in content["marks"].items()}
        if any(mark.action not in (CUT, LEAVE) for mark in shown.values()):
            raise ValueError
        return shown

    return read_versioned(path, FORMAT_VERSION, parse)
