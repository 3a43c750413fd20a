"""What `stemline calibrate` writes: a rig, with a picture of where the board was seen."""

from collections.abc import Callable
from itertools import count
from pathlib import Path

from stemline.core.errors import InputError, OutputError
from stemline.core.frame import size_text
from stemline.io.calibrations import save_rig
from stemline.io.files import check_result_file, result_file, results_folder
from stemline.io.images import write_image
from stemline.stereo.calibrating.calibration import Calibration, PoorCalibration
from stemline.views.coverage import draw_coverage

RIG_SUFFIXES = (".yml", ".yaml", ".xml", ".json")


def write_calibration(
    run: Callable[[], Calibration], board: tuple[int, int] | None, square_mm: float | None, out: Path, overwrite: bool
) -> tuple[Calibration, Path]:
    """And where its picture is. Views that are refused get a picture under another name, and no rig."""
    if out.suffix.lower() not in RIG_SUFFIXES:
        raise OutputError(f"--out names the rig's file, so it must end in .yml, .xml or .json: try {out / 'rig.yml'}.")
    picture = out.with_suffix(".coverage.png")
    for path in (out, picture):
        check_result_file(path, overwrite)
    try:
        found = run()
    except PoorCalibration as refusal:
        names = (out.with_suffix(f".refused-{number}.png") for number in count(1))
        picture = next(name for name in names if not name.exists())
        with result_file(picture, False) as scratch:
            write_image(scratch, draw_coverage(refusal.coverage))
        raise InputError(f"{refusal}\nNo rig was written. {picture} shows where the board was seen.") from None
    _check_board(board, found.board)
    with results_folder(out.parent, [picture.name, out.name], overwrite) as folder:
        write_image(folder / picture.name, draw_coverage(found.coverage))
        save_rig(found.rig, folder / out.name, found.quality() | ({"square_mm": square_mm} if square_mm else {}))
    return found, picture


def _check_board(given: tuple[int, int] | None, found: tuple[int, int]) -> None:
    """More may be given than was seen: a count of squares, or of a board that never showed whole."""
    if given and (max(given) < found[0] or min(given) < found[1]):
        raise InputError(
            f"The board in the pictures has {size_text(found)} inner corners, not {size_text(given)}. "
            "Check that --square-mm is this board's, and correct --board or leave it out."
        )
