from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stemline.cli import results
from stemline.cli.terminal import (
    INTERRUPTED,
    BreastHeightM,
    Device,
    MinConfidence,
    MinDbhCm,
    Model,
    Out,
    Overwrite,
    RigFiles,
    RigUnit,
    complain,
    progress,
    stop_requests,
)


class Method(StrEnum):
    LANDMARKS = "landmarks"
    PAPER = "paper"


def survey(
    recording: Annotated[str, typer.Argument(help="A folder or a video.")],
    out: Out,
    right: Annotated[Path | None, typer.Argument(help="The right camera's video or folder, if it is separate.")] = None,
    rig: RigFiles = None,
    rig_unit: RigUnit = None,
    method: Annotated[
        Method, typer.Option(help="How identity is kept; paper is Wells and Chung's.")
    ] = Method.LANDMARKS,
    model: Model = None,
    min_confidence: MinConfidence = 0.5,
    min_dbh_cm: MinDbhCm = 5.0,
    breast_height_m: BreastHeightM = 1.3,
    mask: Annotated[
        Path | None, typer.Option(help="The left image's size, white on the machine's own parts.", metavar="IMAGE")
    ] = None,
    device: Device = "cpu",
    video: Annotated[bool, typer.Option("--video", help="Also write overlay.mp4.")] = False,
    cloud: Annotated[bool, typer.Option("--cloud", help="Also write cloud.ply.")] = False,
    swap: Annotated[bool, typer.Option("--swap", help="Exchange the left and right images.")] = False,
    rate_hz: Annotated[float, typer.Option(help="The frame rate, for frames that have no times.")] = 10.0,
    overwrite: Overwrite = False,
    prescription: results.Prescription = None,
    circle: results.Circle = None,
    polygon: results.Polygon = None,
    imperial: results.Imperial = False,
    gpx: results.Gpx = None,
    gpx_start: results.GpxStart = None,
    control: results.Control = None,
    crs: results.Crs = None,
    fvs_variant: results.FvsVariant = None,
) -> None:
    """Track every stem in a recording; with stereo, map and measure them, and make the stand table."""
    from stemline.forest.settings import SurveySettings
    from stemline.io.recordings import open_recording
    from stemline.jobs.placing import read_evidence
    from stemline.jobs.survey import run_survey
    from stemline.jobs.survey_folder import Options

    settings = SurveySettings(
        method=method.value,
        min_confidence=min_confidence,
        min_dbh_cm=min_dbh_cm,
        breast_height_m=breast_height_m,
        device=device,
    )
    options = Options(
        prescription=prescription,
        circle=circle,
        polygon=polygon,
        imperial=bool(imperial),
        crs=crs,
        fvs_variant=fvs_variant,
    )
    evidence = read_evidence(gpx, gpx_start, control, crs)
    frames = open_recording(recording, right, rig=rig or None, rig_unit=rig_unit, swap=swap, rate_hz=rate_hz)
    with stop_requests() as stop, progress("Surveying", frames.frame_count) as advance:

        def carry_on() -> bool:
            advance()
            return not stop.is_set()

        run, report = run_survey(
            frames,
            out,
            settings,
            model=model,
            mask=mask,
            options=options,
            evidence=evidence,
            video=video,
            cloud=cloud,
            overwrite=overwrite,
            carry_on=carry_on,
        )
    for warning in run["warnings"]:
        if warning not in report.faults:
            complain("warning", warning)
    if interrupted := run["ending"] == "interrupted":
        complain("warning", f"Interrupted. The results cover the first {run['frames']} frames.")
    rate = run["frames"] / run["timings"]["total_s"]
    print(
        f"{run['frames']} frames ({run['keyframes']} keyframes) at {rate:.0f} frames/s. Stems tracked: {run['tracks']}."
    )
    results.print_report(report, out, INTERRUPTED if interrupted else 0)
