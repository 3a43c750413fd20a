"""From a tree list or a survey's folder to its stand table."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.errors import InputError, OutputError
from stemline.forest.stand import Area, Stand, has_own_ground, lay_out
from stemline.forest.stand_table import StandRow, stand_table
from stemline.io.areas import SEEN_AREA_FILE, plot_circle, read_polygon, read_seen_area
from stemline.io.files import MALFORMED, read_json
from stemline.io.tables import write_columns
from stemline.io.tree_lists import ListFormat, TreeFile, read_tree_list
from stemline.io.units import INCH_CM, in_system

FORMAT_VERSION = 1
STAND_FILE = "stand.csv"


@dataclass(frozen=True)
class StandRequest:
    """With no area given, it is the list's own, or what its survey saw. So is the minimum diameter."""

    form: ListFormat = field(default_factory=ListFormat)
    area_m2: float | None = None
    circle: str | None = None
    polygon: Path | None = None
    min_dbh_cm: float | None = None


@dataclass(frozen=True)
class Inventory:
    """A list as read, and the ground that it stands on."""

    file: TreeFile
    area: Area
    min_dbh_cm: float

    def stand(self) -> Stand:
        return lay_out(self.file.trees, self.area, self.min_dbh_cm)

    def refuse_to_replace(self, out: Path, names: Sequence[str]) -> None:
        source = self.file.table.path
        if any((out / name).exists() and (out / name).samefile(source) for name in names):
            raise OutputError(f"The results would replace the tree list {source}. Choose another --out.")


def open_inventory(path: Path, request: StandRequest | None = None) -> Inventory:
    """`path` is a tree list or a survey's folder."""
    request = request or StandRequest()
    if sum(given is not None for given in (request.area_m2, request.circle, request.polygon)) > 1:
        raise InputError("Give only one of --area, --circle and --polygon.")
    file = read_tree_list(path, request.form)
    if file.doubt:
        raise InputError(file.doubt)
    if not len(file.trees) and not file.is_survey:
        raise InputError(f"{path} lists no trees. Give one a row under the header.")
    folder = file.table.path.parent
    was_seen = file.is_survey and (folder / SEEN_AREA_FILE).exists() and not has_own_ground(file.trees)
    seen = read_seen_area(folder / SEEN_AREA_FILE) if was_seen else None
    if request.circle is not None:
        circle = plot_circle(request.circle, file.require_coordinates("--circle"))
        area = Area(outline=circle, outline_name="the given circle", seen=seen)
    elif request.polygon is not None:
        area = Area(outline=read_polygon(request.polygon, file.require_coordinates("--polygon")), seen=seen)
    else:
        area = Area(request.area_m2, seen=seen)
    if seen is not None and len(file.trees):
        file.require_coordinates("The seen area")
    if request.min_dbh_cm is not None:
        return Inventory(file, area, request.min_dbh_cm)
    return Inventory(file, area, _surveys_min_dbh_cm(folder / "run.json") if file.is_survey else 0)


def _surveys_min_dbh_cm(run: Path) -> float:
    try:
        return float(read_json(run)["settings"].get("min_dbh_cm", 0)) if run.exists() else 0
    except MALFORMED:
        raise InputError(f"{run} does not hold the survey's settings. Restore it, or give --min-dbh.") from None


def tabulate(stand: Stand, imperial: bool = False, class_width_cm: float | None = None) -> list[StandRow]:
    """Classes are 5 cm or 2 inches wide unless given."""
    return stand_table(stand, (2 * INCH_CM if imperial else 5) if class_width_cm is None else class_width_cm)


def write_stand(folder: Path, rows: Sequence[StandRow], imperial: bool = False) -> None:
    """stand.csv, straight into `folder`. Small plots' areas get more decimals than other numbers."""
    columns = {}
    for metric_name, cells in zip(StandRow._fields, zip(*rows, strict=True), strict=True):
        name, size = in_system(metric_name, imperial)
        columns[name] = np.divide(cells, size) if isinstance(cells[0], float) else np.array(cells, object)
    write_columns(folder / STAND_FILE, columns, {in_system("area_ha", imperial).name: 6})


def records(rows: Sequence[Mapping[str, Any]], imperial: bool) -> list[dict[str, Any]]:
    """Rows with metric names, renamed and converted if `imperial`. What is not known is None."""
    columns = {name: in_system(name, imperial) for name in (rows[0] if rows else ())}

    def convert(value: Any, size: float) -> Any:
        return value if not isinstance(value, float) else None if math.isnan(value) else value / size

    return [{name: convert(row[metric], size) for metric, (name, size) in columns.items()} for row in rows]


def left_out(stand: Stand) -> dict[str, int]:
    """How many rows do not count, by cause."""
    removed, outside = stand.trees.removed, ~stand.inside
    causes = {
        "removed": removed,
        "outside_the_area": outside & ~removed,
        "too_thin_or_no_stem": ~stand.large_enough & ~outside & ~removed,
    }
    return {cause: int(rows.sum()) for cause, rows in causes.items()}


def describe_stand(stand: Stand, rows: Sequence[StandRow], imperial: bool = False) -> dict[str, Any]:
    """All of it, for JSON."""
    imputed = np.flatnonzero(stand.diameters.imputed & (stand.stems_per_ha > 0))
    trees = [
        {"plot": stand.trees.plot[row], "tree_id": stand.trees.tree_id[row], "dbh_cm": stand.diameters.dbh_cm[row]}
        for row in imputed
    ]
    return {
        "format_version": FORMAT_VERSION,
        **records([{"min_dbh_cm": float(stand.min_dbh_cm)}], imperial)[0],
        "rows": records([row._asdict() for row in rows], imperial),
        "imputed": records(trees, imperial),
        "left_out": left_out(stand),
    }
