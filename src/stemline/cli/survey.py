from contextlib import closing
from enum import StrEnum
from functools import partial
from pathlib import Path
from typing import Annotated, Any

import typer

from stemline.cli import cameras, results, serving, spans
from stemline.cli.options import settings_text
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
    print_done,
    progress,
    say,
    stop_requests,
)


class Method(StrEnum):
    LANDMARKS = "landmarks"
    PAPER = "paper"


def _tuning(text: str) -> Any:
    return typer.Option(help=text, rich_help_panel="Tuning")


def survey(
    recording: Annotated[
        str, typer.Argument(help="A folder, a video, a ROS bag, or a camera: /dev/video0, rtsp://...")
    ],
    out: Out,
    right: Annotated[str | None, typer.Argument(help="The right camera, or the depth, if it is separate.")] = None,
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
    start: spans.Start = None,
    end: spans.End = None,
    layout: spans.Layout = None,
    poses: spans.Poses = None,
    depth_unit: spans.DepthUnit = None,
    topics: spans.Topics = None,
    record: cameras.Record = None,
    camera_size: cameras.CameraSize = None,
    camera_rate_hz: cameras.CameraRateHz = None,
    give_up_s: cameras.GiveUpS = None,
    resume: Annotated[bool, typer.Option("--resume", help="Go on with a survey that was stopped or killed.")] = False,
    overwrite: Overwrite = False,
    keyframe_m: Annotated[float, _tuning("Stems are looked for again after moving this far.")] = 0.3,
    keyframe_rad: Annotated[float, _tuning("Stems are looked for again after turning this far.")] = 0.2,
    keyframe_s: Annotated[float, _tuning("Stems are looked for again after this long.")] = 1.0,
    nearest_m: Annotated[float, _tuning("The nearest that stereo must match; less is slower.")] = 1.25,
    range_m: Annotated[float, _tuning("Further stems are ignored.")] = 25.0,
    min_sightings: Annotated[int, _tuning("On how many keyframes a stem must be seen.")] = 3,
    prescription: results.Prescription = None,
    circle: results.Circle = None,
    polygon: results.Polygon = None,
    imperial: results.Imperial = False,
    gpx: results.Gpx = None,
    gpx_start: results.GpxStart = None,
    control: results.Control = None,
    crs: results.Crs = None,
    fvs_variant: results.FvsVariant = None,
    serve: serving.Serve = False,
    host: serving.Host = serving.HOST,
    port: serving.Port = serving.PORT,
    full_speed: serving.FullSpeed = False,
) -> None:
    """Track every stem in a recording; with stereo or depth, map and measure them, and make the stand table."""
    given: dict[str, Any] = dict(locals(), method=Method(method).value)
    from stemline.forest.settings import SurveySettings
    from stemline.io.recordings import open_recording
    from stemline.jobs.placing import read_evidence
    from stemline.jobs.survey import run_survey
    from stemline.jobs.survey_folder import Options
    from stemline.jobs.survey_request import Request, Watcher
    from stemline.views.live.surveyed import SurveyScenes

    settings = SurveySettings(**{name: given[name] for name in SurveySettings.model_fields})
    options = Options(
        prescription=prescription,
        circle=circle,
        polygon=polygon,
        imperial=bool(imperial),
        crs=crs,
        fvs_variant=fvs_variant,
    )
    evidence = read_evidence(gpx, gpx_start, control, crs)
    request = Request(model, mask, options, evidence, video, cloud, overwrite, resume, settings_text(survey, given))
    reading = ("rig_unit", "swap", "rate_hz", "layout", "start", "end", "poses", "depth_unit", "topics", "record")
    live = cameras.live_options(camera_size, camera_rate_hz, give_up_s)
    with serving.live_page("survey", recording, serve, host, port, full_speed) as page:
        show = SurveyScenes(page, options.imperial, resume).show if page else None
        frames = open_recording(recording, right, rig=rig or None, live=live, **{name: given[name] for name in reading})
        with closing(frames), stop_requests() as stop, progress("Surveying", frames.frame_count) as advance:
            watcher = Watcher(advance, partial(complain, "note"), stop.is_set, show)
            outcome = run_survey(frames, out, settings, request, watcher)
        if page and outcome and outcome[1].faults:
            page.farewell = outcome[1].faults[0]
    if outcome is None:
        text = f"The survey in {out} is complete already. `stemline recompute` changes what follows from its trees."
        return print_done(text, {"folder": out, "was_complete": True})
    run, report = outcome
    for warning in run["warnings"]:
        if warning not in (*report.faults, *getattr(frames, "faults", ())):
            complain("warning", warning)
    if interrupted := run["ending"] == "interrupted":
        complain("warning", f"Interrupted. The results cover the first {run['frames']} frames; --resume goes on.")
    rate = run["frames"] / max(run["timings"]["total_s"], 0.001)
    say(
        f"{run['frames']} frames ({run['keyframes']} keyframes) at {rate:.0f} frames/s. Stems tracked: {run['tracks']}."
    )
    results.print_report(report, out, INTERRUPTED if interrupted else 0, run=run)
