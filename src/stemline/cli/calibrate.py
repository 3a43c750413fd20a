import re
from functools import partial
from pathlib import Path
from typing import Annotated, Literal

import typer

from stemline.cli.spans import Layout, Topics
from stemline.cli.terminal import complain, print_done, warn
from stemline.core.errors import InputError
from stemline.io.addresses import is_live

FACTS = ("model", "board", "views_seen", "rms_px", "row_rms_px", "focal_sd_px", "baseline_sd_m", "advice")


def calibrate(
    pictures: Annotated[
        list[Path] | None,
        typer.Argument(help="A folder, video or bag of the board; or the left camera's and the right's; or images."),
    ] = None,
    square_mm: Annotated[float | None, typer.Option(help="The side of one square. A stereo pair needs it.")] = None,
    out: Annotated[Path, typer.Option(help="The rig file to write.", metavar="FILE")] = Path("rig.yml"),
    board: Annotated[
        str | None, typer.Option(help="The inner corners, such as 9x6. By default they are counted.", metavar="NxM")
    ] = None,
    lens: Annotated[Literal["pinhole", "fisheye"] | None, typer.Option(help="By default, whichever fits.")] = None,
    layout: Layout = None,
    swap: Annotated[bool, typer.Option("--swap", help="Exchange the left and the right camera.")] = False,
    topics: Topics = None,
    print_board: Annotated[
        Path | None, typer.Option(help="Write a board to print, as .pdf or .svg, and stop.", metavar="FILE")
    ] = None,
    paper: Annotated[
        Literal["a4", "letter", "a3"], typer.Option(help="For --print-board.", case_sensitive=False)
    ] = "a4",
    charuco: Annotated[
        bool, typer.Option("--charuco", help="Print a ChArUco board. Either kind is read without being named.")
    ] = False,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace those files if they exist.")] = False,
) -> None:
    """Make a rig file from pictures of a chessboard or a ChArUco board, or print such a board."""
    corners = None if board is None else _parse_board(board)
    if bool(pictures) == bool(print_board):
        raise InputError("Give either pictures of a board, or --print-board board.pdf to make one.")
    if print_board:
        from stemline.jobs.board_files import write_board

        side_mm = write_board(print_board, paper, corners, square_mm, charuco, overwrite)
        text = f"The board is in {print_board}. Print it at 100%, check its ruler, film it, and then run:\n"
        text += f"stemline calibrate PICTURES --square-mm {side_mm:g}"
        return print_done(text, {"file": print_board, "square_mm": side_mm})
    if any(is_live(str(path)) for path in pictures or ()):
        raise InputError("A calibration is made from files. Record the board with that camera, and give the video.")
    from stemline.core.frame import size_text
    from stemline.jobs import calibrating
    from stemline.jobs.calibration_files import write_calibration
    from stemline.views.calibration_text import calibration_lines

    run = partial(calibrating.calibrate, square_mm=square_mm, lens=lens, layout=layout, swap=swap, topics=topics)
    found, picture = write_calibration(lambda: run(pictures or (), warn=warn), corners, square_mm, out, overwrite)
    if corners and (max(corners), min(corners)) != found.board:
        complain("note", f"--board says {board}, but {size_text(found.board)} inner corners were seen and used.")
    text = "\n".join([*calibration_lines(found), f"The rig is in {out}, and its coverage in {picture}"])
    text += f"\nCheck a recording with: stemline inspect RECORDING --rig {out}"
    facts = {name: getattr(found, name) for name in FACTS}
    facts |= {"focal_px": found.rig.left.matrix[0, 0], "views_used": len(found.views)}
    facts["baseline_m"] = None if found.rig.is_single else found.rig.baseline_m
    print_done(text, {"file": out, "picture": picture, **facts})


def _parse_board(text: str) -> tuple[int, int]:
    counts = re.fullmatch(r"\s*(\d{1,3})\s*[x,*\N{MULTIPLICATION SIGN} ]\s*(\d{1,3})\s*", text.lower())
    if not counts or min(corners := (int(counts[1]), int(counts[2]))) < 3 or max(corners) < 4:
        raise InputError(
            f"--board takes the inner corners along two sides, such as 9x6, and at least 4x3; not {text!r}."
        )
    return corners
