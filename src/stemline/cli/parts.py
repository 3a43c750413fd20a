"""The options that the commands for parts share."""

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stemline.cli.terminal import complain
from stemline.core.errors import InputError

if TYPE_CHECKING:
    from stemline.line.plane import Plane


def _plane_option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Millimetres")


MmPerPx = Annotated[float | None, _plane_option("The scale, for a camera that looks straight down.", "MM")]
Chessboard = Annotated[Path | None, _plane_option("Or this camera's shot of a chessboard on the belt.", "IMAGE")]
SquareMm = Annotated[float | None, _plane_option("The side of one of its squares.", "MM")]


def _search_option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Search")


MaxTurnDeg = Annotated[float | None, _search_option("Either way from the taught angle; 180 is any angle.", "DEG")]
MinScale = Annotated[float | None, _search_option("The smallest size; 1 is the taught one.", "SCALE")]
MaxScale = Annotated[float | None, _search_option("The largest size.", "SCALE")]


def search_changes(max_turn_deg: float | None, min_scale: float | None, max_scale: float | None) -> dict[str, float]:
    """Those of the SearchSettings that were given."""
    given = {"max_turn_deg": max_turn_deg, "min_scale": min_scale, "max_scale": max_scale}
    return {name: value for name, value in given.items() if value is not None}


def plane_of(mm_per_px: float | None, chessboard: Path | None, square_mm: float | None) -> "Plane | None":
    from stemline.io.images import read_image
    from stemline.line.plane import Plane

    if (chessboard is None) != (square_mm is None):
        raise InputError("--chessboard and --square-mm go together. Give the board's image and the side of a square.")
    if chessboard is None or square_mm is None:
        return None if mm_per_px is None else Plane.from_scale(mm_per_px)
    if mm_per_px is not None:
        raise InputError("--mm-per-px and --chessboard each set the millimetres. Give one of them.")
    image = read_image(chessboard)
    try:
        plane = Plane.from_chessboard(image, square_mm)
    except InputError as error:
        raise InputError(f"{chessboard}: {error}") from None
    columns, rows = plane.board or (0, 0)
    complain("note", f"The chessboard has {columns}x{rows} inner corners, which fit to {plane.rms_mm:.2g} mm.")
    return plane
