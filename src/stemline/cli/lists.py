"""The options of the commands that read tree lists."""

import inspect
from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stemline.cli.options import Command
from stemline.core.errors import InputError
from stemline.io.units import AREA_M2, DIAMETER_CM, quantity

if TYPE_CHECKING:
    from stemline.io.tree_lists import ListFormat
    from stemline.jobs.stand import Inventory


class Blank(StrEnum):
    IMPUTE = "impute"
    SKIP = "skip"


def _reading(text: str, metavar: str | None = None) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Reading a tree list")


def _ground(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="The area, if not the list's own or what was seen")


Trees = Annotated[Path, typer.Argument(help="A survey's folder, or a tree list as CSV or xlsx.", show_default=False)]
Columns = Annotated[
    list[str] | None,
    _reading("Name a column: dbh, girth, id, x, y, species, plot, area, expansion, count or dead.", "ROLE=NAME"),
]
DbhUnit = Annotated[str | None, _reading("Of diameters whose column does not say.", "cm|mm|m|in")]
XyUnit = Annotated[str | None, _reading("Of positions whose columns do not say.", "m|ft|deg")]
AreaUnit = Annotated[str | None, _reading("Of plot areas whose column does not say.", "m2|ha|ac|ft2")]
ExpansionUnit = Annotated[str | None, _reading("Expansion factors are stems on one of these.", "ha|ac")]
Dead = Annotated[str | None, _reading("A column, and its values that mean dead.", "NAME=A,B")]
BlankDbh = Annotated[Blank | None, _reading("A row with no diameter is an unmeasured stem, or no tree.")]
Sheet = Annotated[str | None, _reading("Of a workbook with several lists.", "NAME")]
AreaSize = Annotated[str | None, _ground("Each plot's, with its unit: 0.25ha, 400m2, 0.1ac.", "SIZE")]
Circle = Annotated[str | None, _ground("Count the stems in this circle, in the list's coordinates.", "X,Y,RADIUS")]
Polygon = Annotated[Path | None, _ground("Or in this GeoJSON, WKT, GeoPackage, Shapefile or table of x and y.", "FILE")]
MinDbh = Annotated[str | None, typer.Option(help="Thinner stems do not count: 7cm, 5in.", metavar="DIAMETER")]
Imperial = Annotated[bool, typer.Option("--imperial", help="Give results in inches, square feet and acres.")]
AsJson = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]


def optional_quantity(text: str | None, units: dict[str, float], option: str) -> float | None:
    return None if text is None else quantity(text, units, option)


def list_format(column: list[str] | None, dead: str | None = None, **others: Any) -> "ListFormat":
    from stemline.io.tree_lists import ListFormat

    columns = {role.lower(): name for role, name in (split_pair(text, "--column", "dbh=D130") for text in column or ())}
    codes = []
    if dead is not None:
        columns["dead"], values = split_pair(dead, "--dead", "OBS=F,M")
        codes = [code.strip() for code in values.split(",")]
    return ListFormat(columns, dead_codes=codes, **others)


def open_list(
    trees: Path,
    *,
    min_dbh: MinDbh = None,
    area: AreaSize = None,
    circle: Circle = None,
    polygon: Polygon = None,
    column: Columns = None,
    dbh_unit: DbhUnit = None,
    xy_unit: XyUnit = None,
    area_unit: AreaUnit = None,
    expansion_unit: ExpansionUnit = None,
    dead: Dead = None,
    blank_dbh: BlankDbh = None,
    sheet: Sheet = None,
) -> "Inventory":
    from stemline.jobs.stand import StandRequest, open_inventory

    units = {"dbh_unit": dbh_unit, "xy_unit": xy_unit, "area_unit": area_unit, "expansion_unit": expansion_unit}
    form = list_format(column, dead, blank_dbh=blank_dbh, sheet=sheet, **units)
    area_m2 = optional_quantity(area, AREA_M2, "--area")
    min_dbh_cm = optional_quantity(min_dbh, DIAMETER_CM, "--min-dbh")
    return open_inventory(trees, StandRequest(form, area_m2, circle, polygon, min_dbh_cm))


def with_list_options(command: Command) -> Command:
    """Those of `open_list`, in place of the command's last parameter, which gathers them."""
    *own, _ = inspect.signature(command).parameters.values()
    _, *added = inspect.signature(open_list).parameters.values()
    command.__signature__ = inspect.Signature([*own, *added])  # type: ignore[attr-defined]
    return command


def split_pair(text: str, option: str, example: str) -> tuple[str, str]:
    left, equals, right = text.partition("=")
    if not equals or not left.strip():
        raise InputError(f"{option} {text}: write it as in {option} {example}.")
    return left.strip(), right.strip()
