"""Tree lists: a survey's trees.csv, or whatever a forester saved. docs/inputs.md has the rules."""

from collections.abc import Container, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields
from functools import cache
from itertools import groupby
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.errors import InputError
from stemline.detector.species import UNKNOWN
from stemline.forest.tree_list import TreeList, label_key, numbered
from stemline.forest.trees import Tree
from stemline.io.columns import ABOVE_PLOTS, ROLES, candidates, find_columns
from stemline.io.coordinates import Coordinates
from stemline.io.tables import BLANKS, Table, read_table, words, write_table
from stemline.io.units import AREA_M2, COUNT_PER_HA, DIAMETER_CM, symbol

TREES_FILE = "trees.csv"
USERS_COLUMNS = ("dead", "taped_dbh_cm")
THICKEST_CM = 1200
YES = {"1", "true", "t", "yes", "y", "x", "ja", "j", "wahr", "oui", "vrai", "si", "sí", "sim"}
NO = {"0", "false", "f", "no", "n", "nein", "falsch", "non", "faux", "não"}
DEAD = {"dead", "d", "snag", "standing dead", "dead standing"}
LIVE = {"live", "alive", "living", "l", "a", "healthy", "ok", "located", "unanchored", "unplaced", "added"}
REMOVED = {"removed", "felled", "harvested", "stump"}


@dataclass(frozen=True)
class ListFormat:
    """What a file does not say of itself."""

    columns: Mapping[str, str] = field(default_factory=dict)  # names by role; an empty name means that there is none
    dbh_unit: str | None = None
    xy_unit: str | None = None
    area_unit: str | None = None
    expansion_unit: str | None = None
    dead_codes: Sequence[str] = ()  # the values of the dead column that mean dead; all others mean alive
    blank_dbh: str | None = None  # "impute" or "skip"
    sheet: str | None = None


@dataclass(frozen=True)
class TreeFile:
    """`trees` has a row for each of `table`'s, which holds the cells as they were saved."""

    trees: TreeList
    table: Table
    coordinates: Coordinates | None
    no_positions: str  # why `coordinates` is None, and the mend
    has_positions: bool  # even if their unit is in doubt
    is_survey: bool
    ids_given: bool
    doubt: str  # about what is a tree or a plot; it must be settled before any total is made

    def require_coordinates(self, purpose: str) -> Coordinates:
        if self.coordinates is None:
            raise InputError(f"{purpose} needs the trees' positions. {self.no_positions}")
        return self.coordinates


def write_trees(path: Path, trees: Iterable[Tree]) -> None:
    """A survey's trees.csv, with empty columns for the user."""
    columns = [*(column.name for column in fields(Tree)), *USERS_COLUMNS]
    write_table(path, columns, (dict.fromkeys(USERS_COLUMNS) | vars(tree) for tree in trees))


def read_tree_list(path: Path, form: ListFormat | None = None) -> TreeFile:
    """`path` is a CSV file, a workbook or a survey's folder."""
    form = form or ListFormat()
    if unknown := form.columns.keys() - ROLES.keys():
        raise InputError(f"--column {min(unknown)}=...: no such role. Choose from {', '.join(ROLES)}.")

    def is_header(cells: list[str]) -> bool:
        return any(candidates(cells, role, form.columns) for role in ("dbh", "girth", "taped"))

    named = form.columns.get("dbh") or form.columns.get("girth")
    wanted = (
        f"the column {named!r}. Check its name."
        if named
        else "a column of diameters. Call it dbh_cm or dbh_in, or name it with --column dbh=NAME."
    )
    table = read_table(path / TREES_FILE if path.is_dir() else path, is_header, wanted, form.sheet)
    return _Reader(table, form).read()


class _Reader:
    def __init__(self, table: Table, form: ListFormat) -> None:
        self.table, self.form, self.size = table, form, len(table.rows)
        self.columns = find_columns(table.header, form.columns, table.path)
        self.texts = cache(self._texts)

    def read(self) -> TreeFile:
        table, form = self.table, self.form
        is_survey = all(table.find(name) is not None for name in ("dbh_sd_cm", "views", "status"))
        by_girth = "dbh" not in self.columns or ("girth" in form.columns and "dbh" not in form.columns)
        untaped = self.diameters("girth", np.pi) if by_girth and "girth" in self.columns else self.diameters("dbh")
        taped = self.diameters("taped")
        dbh = np.where(np.isnan(taped), untaped, taped)
        species, plot, ids = self.labels("species"), self.plots(), self.texts("id")
        dead, removed = self.states()
        placed = np.array([bool(x and y) for x, y in zip(self.texts("x"), self.texts("y"), strict=True)], bool)
        try:
            (coordinates, xy_m), no_positions = self.positions(placed), ""
        except InputError as error:  # it stops only the work that needs positions
            coordinates, xy_m, no_positions = None, np.full((self.size, 2), np.nan), str(error)
        count = self.amounts("count", 1)
        species = ["" if name.casefold() == UNKNOWN else name for name in species]
        names = (name or f"line {line}" for name, line in zip(ids, table.lines, strict=True))
        trees = TreeList.from_columns(
            self.size,
            tree_id=list(names if any(ids) else map(str, range(1, self.size + 1))),
            xy_m=xy_m,
            dbh_cm=np.where(np.isnan(dbh) & (form.blank_dbh == "skip"), 0, dbh),
            dbh_sd_cm=self.diameters("sd"),
            untaped_dbh_cm=untaped,
            taped=np.isfinite(taped),
            rough_dbh_cm=self.diameters("rough"),
            species=species,
            plot=plot,
            plot_area_m2=self.plot_areas(plot),
            expansion_per_ha=self.amounts("expansion", self.unit_size("expansion", COUNT_PER_HA, "expansion")),
            count=np.where(np.isnan(count), 1, count),
            dead=dead,
            removed=removed,
        )
        # A row with no diameter may be an empty planting spot or an empty plot, unless something else shows a stem.
        shows_a_stem = placed | (trees.species != "") | dead | removed | is_survey
        vacant = np.flatnonzero(np.isnan(trees.dbh_cm) & np.isnan(trees.rough_dbh_cm) & ~shows_a_stem)
        doubt = self.hidden_plots(ids)
        if len(vacant) and not form.blank_dbh:
            doubt = (
                f"{table.path}: {len(vacant)} rows, the first on line {table.lines[vacant[0]]}, have no diameter, "
                "species or position. Add --blank-dbh skip if no tree stands there, or --blank-dbh impute if one does."
            )
        return TreeFile(trees, table, coordinates, no_positions, bool(placed.any()), is_survey, any(ids), doubt)

    def _texts(self, role: str) -> list[str]:
        if role not in self.columns:
            return [""] * self.size
        return ["" if text.casefold() in BLANKS else text for text in self.table.texts(self.columns[role].place)]

    def labels(self, role: str) -> list[str]:
        """Names that differ only in case or spacing get their first spelling."""
        first: dict[str, str] = {}
        spelt = {text: first.setdefault(label_key(text), text) for text in dict.fromkeys(self.texts(role))}
        return [spelt[text] for text in self.texts(role)]

    def numbers(self, role: str) -> np.ndarray:
        if role not in self.columns:
            return np.full(self.size, np.nan)
        column = self.columns[role]
        is_in_mm = (column.unit or self.form.dbh_unit) == "mm" and role in ("dbh", "girth")
        return self.table.numbers(column.place, may_be_thousands=is_in_mm or role in ("area", "expansion", "count"))

    def refuse(self, faulty: Any, role: str, mend: str) -> None:
        if np.any(faulty):
            raise self.table.fault(int(np.argmax(faulty)), self.columns[role].place, mend)

    def amounts(self, role: str, unit_size: float) -> np.ndarray:
        numbers = self.numbers(role)
        self.refuse(numbers < 0, role, "It cannot be negative: leave the cell empty if it is not known.")
        return numbers * unit_size

    def diameters(self, role: str, per_diameter: float = 1) -> np.ndarray:
        dbh_cm = self.amounts(role, self.unit_size(role, DIAMETER_CM, "dbh") / per_diameter)
        self.refuse(
            dbh_cm > THICKEST_CM, role, f"No stem is over {THICKEST_CM / 100:g} m thick. Check it and its unit."
        )
        return dbh_cm

    def unit(self, role: str, kind: str) -> str:
        """From the column's name, or else from the option --KIND-unit."""
        column, units, given = self.columns[role], ROLES[role][1], getattr(self.form, f"{kind}_unit")
        name, option = self.table.header[column.place], f"--{kind}-unit"
        if given and symbol(given) not in units:
            raise InputError(f"{option} {given} is not known. Choose from {', '.join(units)}.")
        if given and column.unit not in (None, symbol(given)):
            raise InputError(f"{self.table.path}: the column {name!r} is in {column.unit}, but {option} says {given}.")
        if not given and not column.unit:
            or_ignore = f" If it holds something else, add --column {role}=" if role in ("area", "expansion") else ""
            raise InputError(
                f"{self.table.path}: the column {name!r} does not give its unit. Add {option} with one of "
                f"{', '.join(units)}, or put the unit in its name, as in {name}_{units[0]}.{or_ignore}"
            )
        return column.unit or symbol(given)

    def unit_size(self, role: str, sizes: dict[str, float], kind: str) -> float:
        return sizes[self.unit(role, kind)] if any(self.texts(role)) else 1

    def positions(self, placed: np.ndarray) -> tuple[Coordinates, np.ndarray]:
        if not placed.any() and (self.size or not {"x", "y"} <= self.columns.keys()):
            raise InputError(f"{self.table.path} has none. Call their columns x_m and y_m, or use --column.")
        names = " and ".join(repr(self.table.header[self.columns[role].place]) for role in "xy")
        if self.unit("x", "xy") != self.unit("y", "xy"):
            raise InputError(f"{self.table.path}: {names} are in different units.")
        xy = np.column_stack([self.numbers("x"), self.numbers("y")])
        coordinates = Coordinates.fitting(xy[placed], self.unit("x", "xy"), f"{self.table.path}: {names}")
        return coordinates, coordinates.to_metres(xy)

    def plots(self) -> list[str]:
        labels = self.labels("plot")
        if any(labels):
            self.refuse([not label for label in labels], "plot", "Give every row its plot.")
        if self.form.columns.get("plot") == "":
            return labels
        for place, name in enumerate(self.table.header):
            if "".join(words(name)) in ABOVE_PLOTS:
                pairs = list(zip(self.table.texts(place), labels, strict=True))
                if len({(above.casefold(), label) for above, label in pairs if above}) > len(set(labels)):
                    if not all(above for above, _ in pairs):
                        raise self.table.fault(
                            [above for above, _ in pairs].index(""), place, "Fill it in on every row."
                        )
                    labels = [f"{name} {above.upper()}, {label}".removesuffix(", ") for above, label in pairs]
        return labels

    def plot_areas(self, plot: list[str]) -> np.ndarray:
        """An area written once holds for its whole plot. Nested plots give each row its own."""
        areas = self.amounts("area", self.unit_size("area", AREA_M2, "area"))
        self.refuse(areas == 0, "area", "A plot needs an area above 0.")
        names, index = numbered(np.array(plot, object))
        least, most = np.full((2, len(names)), np.nan)
        np.fmin.at(least, index, areas)
        np.fmax.at(most, index, areas)
        return np.where((least == most)[index], least[index], areas)

    def hidden_plots(self, ids: list[str]) -> str:
        """Numbers that start again, or that many rows share, betray plots. A fork shares one in adjacent rows."""
        if "plot" in self.columns or "plot" in self.form.columns or any(self.plots()):
            return ""
        runs = [name for name, _ in groupby(filter(None, ids))]
        if len(set(runs)) == len(runs) and 3 * len(runs) >= sum(map(bool, ids)):
            return ""
        return (
            f"{self.table.path}: the numbers in {self.table.header[self.columns['id'].place]!r} repeat, as if it held "
            "several plots. Name the plots' column with --column plot=NAME; if all is one plot, add --column plot="
        )

    def states(self) -> tuple[np.ndarray, np.ndarray]:
        """Dead, and removed."""

        def among(role: str, codes: Container[str]) -> np.ndarray:
            found = {text for text in set(self.texts(role)) if text.casefold() in codes}
            return np.fromiter(map(found.__contains__, self.texts(role)), bool, self.size)

        def check(role: str, known: set[str]) -> None:
            if role in self.columns:
                name = self.table.header[self.columns[role].place]
                mend = f"Say which values mean dead with --dead {name}=A,B, or ignore the column with --column {role}="
                self.refuse(~among(role, known | {""}), role, mend)

        if codes := {code.casefold() for code in self.form.dead_codes}:
            dead = among("dead", codes)
            if not dead.any():
                self.table.notes.append(f"No row has {' or '.join(self.form.dead_codes)}, so none is taken for dead.")
            return dead | among("status", DEAD), among("dead", REMOVED - codes) | among("status", REMOVED)
        check("dead", YES | NO | DEAD | LIVE)
        check("alive", YES | NO | DEAD | LIVE)
        if len(set(self.labels("status"))) > 1:  # what all rows share sets none apart
            check("status", DEAD | LIVE | REMOVED)
        return among("dead", YES | DEAD) | among("alive", NO | DEAD) | among("status", DEAD), among("status", REMOVED)
