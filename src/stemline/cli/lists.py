"""The options of the commands that read tree lists."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stemline.core.errors import InputError
from stemline.io.units import AREA_M2, DIAMETER_CM, quantity

if TYPE_CHECKING:
    from stemline.io.tree_lists import ListFormat
    from stemline.jobs.stand import StandRequest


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


def stand_request(
    form: "ListFormat", area: str | None, circle: str | None, polygon: Path | None, min_dbh: str | None
) -> "StandRequest":
    from stemline.jobs.stand import StandRequest

    area_m2 = optional_quantity(area, AREA_M2, "--area")
    return StandRequest(form, area_m2, circle, polygon, optional_quantity(min_dbh, DIAMETER_CM, "--min-dbh"))


def split_pair(text: str, option: str, example: str) -> tuple[str, str]:
    left, equals, right = text.partition("=")
    if not equals or not left.strip():
        raise InputError(f"{option} {text}: write it as in {option} {example}.")
    return left.strip(), right.strip()
