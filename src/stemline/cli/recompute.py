from dataclasses import replace
from enum import StrEnum
from pathlib import Path
from typing import Annotated, Any

import typer

from stemline.cli import results


class Remembered(StrEnum):
    PRESCRIPTION = "prescription"
    PLOT = "plot"
    PLACEMENT = "placement"


def recompute(
    survey: Annotated[Path, typer.Argument(help="A survey's folder.", show_default=False)],
    tape_scale: Annotated[
        bool | None, typer.Option("--tape-scale/--no-tape-scale", help="Correct the scale by the taped trees.")
    ] = None,
    forget: Annotated[list[Remembered] | None, typer.Option(help="Do without what was given before.")] = None,
    min_dbh_cm: Annotated[float | None, results.stand_option("Thinner stems do not count.")] = None,
    prescription: results.Prescription = None,
    ignore_shown: Annotated[
        bool | None, results.stand_option("Decide afresh on trees marked live.", "--ignore-shown/--keep-shown")
    ] = None,
    circle: results.Circle = None,
    polygon: results.Polygon = None,
    imperial: results.Imperial = None,
    gpx: results.Gpx = None,
    gpx_start: results.GpxStart = None,
    control: results.Control = None,
    crs: results.Crs = None,
    fvs_variant: results.FvsVariant = None,
) -> None:
    """Rebuild the stand table, marks and exports from a corrected trees.csv. Options given before still hold."""
    from stemline.jobs import recompute as job
    from stemline.jobs.placing import read_evidence
    from stemline.jobs.survey_folder import open_folder

    folder, forget = open_folder(survey), forget or []
    forgotten: dict[str, Any] = {}
    if Remembered.PRESCRIPTION in forget:
        forgotten |= {"prescription": None}
    if Remembered.PLOT in forget or circle is not None or polygon:
        forgotten |= {"circle": None, "polygon": None}
    if Remembered.PLACEMENT in forget:
        folder, forgotten["crs"] = replace(folder, placed=None), None
    given = {
        "tape_scale": tape_scale,
        "min_dbh_cm": min_dbh_cm,
        "prescription": prescription,
        "ignore_shown": ignore_shown,
        "circle": circle,
        "polygon": polygon,
        "imperial": imperial,
        "crs": crs,
        "fvs_variant": fvs_variant,
    }
    options = folder.options.changed(**forgotten | {name: value for name, value in given.items() if value is not None})
    evidence = read_evidence(gpx, gpx_start, control, options.crs)
    results.print_report(job.recompute(replace(folder, options=options), evidence), survey)
