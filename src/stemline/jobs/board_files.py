"""A board to print, as a file."""

from pathlib import Path

from stemline.core.errors import InputError, OutputError
from stemline.io.files import result_file
from stemline.views.board_sheet import as_pdf, as_svg, lay_out_board

SHEET_FORMATS = {".pdf": as_pdf, ".svg": as_svg}
SQUARES_MM = (1, 1000)


def write_board(
    path: Path, paper: str, board: tuple[int, int] | None, square_mm: float | None, is_charuco: bool, overwrite: bool
) -> float:
    """Gives the side of its squares."""
    if path.suffix.lower() not in SHEET_FORMATS:
        raise OutputError(f"{path} must end in .pdf or .svg, which keep their size in print.")
    check_square(square_mm)
    sheet = lay_out_board(paper, board, square_mm, is_charuco)
    with result_file(path, overwrite) as scratch:
        scratch.write_bytes(SHEET_FORMATS[path.suffix.lower()](sheet))
    return sheet.square_mm


def check_square(square_mm: float | None) -> None:
    if square_mm is not None and not SQUARES_MM[0] <= square_mm <= SQUARES_MM[1]:
        raise InputError(
            f"A square's side must be {SQUARES_MM[0]} to {SQUARES_MM[1]} mm, not {square_mm:g}. Give it in millimetres."
        )
