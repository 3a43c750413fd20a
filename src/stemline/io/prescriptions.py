"""A prescription as a TOML file, and the marks that a survey showed."""

import tomllib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any

import shapely

from stemline.core.errors import InputError
from stemline.forest.prescription import Prescription
from stemline.forest.thinning import CUT, LEAVE, Mark
from stemline.io.areas import MALFORMED, checked_polygon, read_polygon
from stemline.io.coordinates import Coordinates
from stemline.io.files import read_text, read_versioned, write_versioned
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
    try:
        content = tomllib.loads(read_text(path, limit_mb=10))
    except tomllib.TOMLDecodeError as error:
        raise InputError(
            f'{path} is no valid TOML: {error}. Write lines such as basal_area_m2_ha = 20.5 and thin_from = "below".'
        ) from None
    if content.pop("format_version", FORMAT_VERSION) != FORMAT_VERSION:
        raise InputError(f"{path} is not of format_version {FORMAT_VERSION}. Upgrade stemline to read it.")
    rules: dict[str, Any] = {}
    for key, value in content.items():
        if key.lower() not in KEYS:
            raise InputError(f"{path}: {key} is no rule. Names carry their units; choose from {', '.join(KEYS)}.")
        name, size = KEYS[key.lower()]
        if name in rules:
            raise InputError(f"{path} gives {name} twice, the second time as {key}. Remove one.")
        if name == "boundary":
            rules[name] = _boundary(path, value, coordinates())
        elif name == "keep_species":
            rules[name] = tuple(map(str, value if isinstance(value, list) else [value]))
        elif name == "thin_from":
            rules[name] = str(value).lower()
        elif type(value) in (int, float):
            rules[name] = value * size
        else:
            raise InputError(f"{path}: {key} is {value!r}. Give a plain number, without quotation marks.")
    return rules


def _boundary(path: Path, value: Any, coordinates: Coordinates) -> shapely.Geometry:
    if isinstance(value, str):
        return read_polygon(path.parent / value, coordinates)
    try:
        shapes = [shapely.Polygon(value)]
    except MALFORMED:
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
