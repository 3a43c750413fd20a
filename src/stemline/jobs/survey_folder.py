"""A survey's folder: the record of the walk, and what follows from it. docs/formats.md describes the files."""

import shutil
from dataclasses import dataclass
from itertools import count, groupby, pairwise
from pathlib import Path
from typing import Any

import numpy as np
import shapely
from pydantic import Field

from stemline.core.errors import InputError
from stemline.core.settings import Settings
from stemline.forest.trees import Tree
from stemline.io.areas import SEEN_AREA_FILE, read_seen_area
from stemline.io.columns import candidates
from stemline.io.files import digest, read_versioned, require, write_versioned
from stemline.io.portraits import PHOTOS_FILE
from stemline.io.prescriptions import MARKS_FILE
from stemline.io.sequences import Walked, read_trajectory
from stemline.io.tables import words
from stemline.io.terrain import TERRAIN_FILE
from stemline.io.tree_lists import TREES_FILE, ListFormat, TreeFile, read_tree_list
from stemline.jobs.placing import Placed
from stemline.jobs.stand import STAND_FILE
from stemline.jobs.thinning import THINNING_FILE, THINNING_MAP

FORMAT_VERSION = 1
RUN_FILE, PATH_FILE, PLACEMENT_FILE, OPTIONS_FILE = "run.json", "trajectory.txt", "placement.json", "recompute.json"
INVENTORY_FILE, GEOPACKAGE_FILE, FVS_FILE = "inventory.csv", "trees.gpkg", "FVS_Data.db"
REPORT_FILE = "report.html"
READ_ROLES = ("id", "x", "y", "dbh", "taped", "species", "dead")
LAYER_NAMES = ("trees", "path", "surveyed_area")
EDITABLE = (
    STAND_FILE,
    THINNING_FILE,
    INVENTORY_FILE,
    GEOPACKAGE_FILE,
    FVS_FILE,
    *(f"{name}.geojson" for name in LAYER_NAMES),
)
JOURNALS = (f"{GEOPACKAGE_FILE}-wal", f"{GEOPACKAGE_FILE}-shm")  # a GIS leaves them, and they would corrupt a new file
DERIVED = (*JOURNALS, *EDITABLE, "map.png", REPORT_FILE, THINNING_MAP, PLACEMENT_FILE, OPTIONS_FILE)
SETTINGS_FILE = "survey.settings.toml"
RECORD = (
    TREES_FILE,
    PATH_FILE,
    "tracks.txt",
    SEEN_AREA_FILE,
    TERRAIN_FILE,
    PHOTOS_FILE,
    MARKS_FILE,
    "overlay.mp4",
    "cloud.ply",
    SETTINGS_FILE,
    RUN_FILE,
)
RESULTS = (*RECORD[:-1], *DERIVED, RUN_FILE)


class Options(Settings):
    """How the rest follows from trees.csv. A folder remembers them."""

    prescription: Path | None = None
    ignore_shown: bool = False
    circle: str | None = None
    polygon: Path | None = None
    min_dbh_cm: float | None = Field(default=None, ge=0)
    imperial: bool = False
    tape_scale: bool = False
    crs: str | None = None
    fvs_variant: str | None = Field(default=None, pattern="^[A-Za-z]{2}$")

    def changed(self, **changes: Any) -> "Options":
        return Options(**self.model_dump() | changes)

    def files(self) -> dict[str, Path]:
        return {name: value for name, value in self if isinstance(value, Path)}


@dataclass(frozen=True)
class SurveyFolder:
    """As the user left it. What an older survey, or one with one camera, did not write is None or empty."""

    path: Path
    file: TreeFile
    seen: shapely.Geometry | None
    walks: list[Walked]
    settings: dict[str, Any]
    options: Options
    placed: Placed | None

    def texts(self, column: str) -> np.ndarray:
        place = self.file.table.find(column)
        return np.array([""] * len(self.file.trees) if place is None else self.file.table.texts(place), object)

    def numbers(self, column: str) -> np.ndarray:
        place = self.file.table.find(column)
        return np.full(len(self.file.trees), np.nan) if place is None else self.file.table.numbers(place)

    def own_columns(self) -> dict[str, int]:
        """The places of the columns that the user added, by plain names."""
        header = self.file.table.header
        read = {column.place for role in READ_ROLES for column in candidates(header, role, {})}
        names = {"_".join(words(name)): place for place, name in enumerate(header) if place not in read}
        return {name: place for name, place in names.items() if name and name not in Tree.__annotations__}


def open_folder(path: Path) -> SurveyFolder:
    if not (require(path) / RUN_FILE).is_file():
        raise InputError(f"{path} is no survey's folder: it has no {RUN_FILE}. Name the --out of `stemline survey`.")
    trajectory = read_trajectory(path / PATH_FILE) if (path / PATH_FILE).exists() else (None, [])
    settings, walks = read_versioned(
        path / RUN_FILE, FORMAT_VERSION, lambda run: (_settings(run), _walks(run, *trajectory))
    )
    file = read_tree_list(path, ListFormat(blank_dbh="impute"))
    ids, counts = np.unique(file.trees.tree_id, return_counts=True)
    if (counts > 1).any():
        raise InputError(f"{file.table.path} lists tree {ids[counts.argmax()]} twice. Give each stem its own id.")
    return SurveyFolder(
        path,
        file,
        read_seen_area(path / SEEN_AREA_FILE) if (path / SEEN_AREA_FILE).exists() else None,
        walks,
        settings,
        _read_options(path),
        Placed.read(path / PLACEMENT_FILE) if (path / PLACEMENT_FILE).exists() else None,
    )


def write_run(folder: Path, run: dict[str, Any]) -> None:
    """After trees.csv and the settings, whose hashes it notes."""
    hashes = {name: digest(folder / name) for name in (TREES_FILE, SETTINGS_FILE) if (folder / name).exists()}
    write_versioned(folder / RUN_FILE, FORMAT_VERSION, run | {"sha256": hashes})


def write_options(folder: Path, options: Options, home: Path) -> None:
    """After the files whose hashes it notes. Paths inside the survey's `home` are relative, so that it can move."""
    paths, home = {name: path.resolve() for name, path in options.files().items()}, home.resolve()
    paths |= {name: path.relative_to(home) for name, path in paths.items() if path.is_relative_to(home)}
    content = {
        "options": options.changed(**paths).model_dump(mode="json"),
        "sha256": {name: digest(folder / name) for name in EDITABLE if (folder / name).exists()},
    }
    write_versioned(folder / OPTIONS_FILE, FORMAT_VERSION, content)


def keep_edited(folder: Path, names: tuple[str, ...]) -> list[str]:
    """Copies aside each of these files that is not known to be as stemline wrote it, and says so."""
    written, notes = _hashes(folder / RUN_FILE) | _hashes(folder / OPTIONS_FILE), []
    for path in (folder / name for name in names):
        if path.is_file() and digest(path) != written.get(path.name):
            copies = (path.with_stem(f"{path.stem}.kept-{number}") for number in count(1))
            copy = shutil.copy2(path, next(copy for copy in copies if not copy.exists()))
            notes.append(f"The earlier {path.name} may hold your own work, and is kept as {copy}.")
    return notes


def lost_spans(flags: list[bool]) -> list[tuple[int, int]]:
    """First and last frame of each run of True, counted from 1 as in tracks.txt."""
    runs = (list(group) for flag, group in groupby(enumerate(flags, 1), key=lambda item: item[1]) if flag)
    return [(run[0][0], run[-1][0]) for run in runs]


def _settings(run: dict[str, Any]) -> dict[str, Any]:
    held = {**run["settings"]}
    return held | {name: float(held[name]) for name in ("min_dbh_cm", "breast_height_m") if name in held}


def _walks(run: dict[str, Any], times_s: Any, poses: list) -> list[Walked]:
    lost = np.zeros(len(poses), bool)
    for first, last in run.get("lost_frames", ()):
        lost[first - 1 : last] = True
    borders = [first - 1 for first in run.get("first_frames", [1]) if first <= len(poses)]
    parts = (slice(*ends) for ends in pairwise([*borders, len(poses)]))
    return [Walked(times_s[part], poses[part], lost[part].tolist()) for part in parts]


def _read_options(folder: Path) -> Options:
    if not (folder / OPTIONS_FILE).exists():
        return Options()
    options = read_versioned(folder / OPTIONS_FILE, FORMAT_VERSION, lambda held: Options(**held["options"]))
    return options.changed(**{name: folder / path for name, path in options.files().items()})


def _hashes(path: Path) -> dict[str, str]:
    try:
        return read_versioned(path, FORMAT_VERSION, lambda held: {**held["sha256"]})
    except InputError:
        return {}
