from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.terminal import Device, Out, Overwrite, RigFiles, RigUnit, complain, print_done


def depth(
    left: Path,
    right: Path,
    out: Out = Path("depth"),
    rig: RigFiles = None,
    rig_unit: RigUnit = None,
    max_disparity: Annotated[int | None, typer.Option(help="In pixels, up to 256. By default from the rig.")] = None,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Match one stereo pair: disparity.png, picture.png and, with a calibration, depth.tif."""
    from stemline.jobs.depth import write_depth

    known, warnings = write_depth((left, right), rig or [], rig_unit, max_disparity, out, overwrite, device)
    for warning in warnings:
        complain("warning", warning)
    if not rig:
        complain("warning", "With no --rig the pair is taken as rectified, and no depth in metres is written.")
    print_done(f"{known:.0%} of the pixels are matched. Results are in {out}", {"folder": out, "matched_share": known})
