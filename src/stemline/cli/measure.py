from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.options import settings_text
from stemline.cli.terminal import (
    BreastHeightM,
    Device,
    MinConfidence,
    MinDbhCm,
    Model,
    Overwrite,
    RigFiles,
    RigUnit,
    print_outcomes,
)


def measure(
    left: Annotated[Path, typer.Argument(help="The left camera's image, or a folder of them.")],
    right: Annotated[Path, typer.Argument(help="The right camera's.")],
    out: Annotated[Path | None, typer.Option(help="A folder for stems.csv and a picture of each shot.")] = None,
    rig: RigFiles = None,
    rig_unit: RigUnit = None,
    breast_height_m: BreastHeightM = 1.3,
    min_dbh_cm: MinDbhCm = 5,
    camera_height_m: Annotated[float, typer.Option(help="Used where neither foot nor ground is in view.")] = 1.5,
    model: Model = None,
    min_confidence: MinConfidence = 0.5,
    device: Device = "cpu",
    overwrite: Overwrite = False,
) -> None:
    """Measure the stems in single stereo shots. Prints one line of JSON for each shot."""
    text = settings_text(measure, locals())
    from stemline.forest.settings import ShotSettings
    from stemline.jobs.measurement import measure_shots

    settings = ShotSettings(
        breast_height_m=breast_height_m,
        min_dbh_cm=min_dbh_cm,
        camera_height_m=camera_height_m,
        min_confidence=min_confidence,
        device=device,
    )
    print_outcomes(measure_shots((left, right), rig or [], rig_unit, settings, model, out, overwrite, text), out)
