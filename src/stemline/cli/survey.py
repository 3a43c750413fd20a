from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.terminal import (
    INTERRUPTED,
    MinConfidence,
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
    video: Annotated[bool, typer.Option("--video", help="Also write overlay.mp4.")] = False,
    swap: Annotated[bool, typer.Option("--swap", help="Exchange the left and right images.")] = False,
    rate_hz: Annotated[float, typer.Option(help="The frame rate, for frames that have no times.")] = 10.0,
    overwrite: Overwrite = False,
) -> None:
    """Track every stem in a recording; with stereo, map them and the camera's path."""
    from stemline.forest.settings import SurveySettings
    from stemline.io.recordings import open_recording
    from stemline.jobs.survey import run_survey

    settings = SurveySettings(method=method.value, min_confidence=min_confidence)
    frames = open_recording(recording, right, rig=rig or None, rig_unit=rig_unit, swap=swap, rate_hz=rate_hz)
    with stop_requests() as stop, progress("Surveying", frames.frame_count) as advance:

        def carry_on() -> bool:
            advance()
            return not stop.is_set()

        run = run_survey(frames, out, settings, model=model, video=video, overwrite=overwrite, carry_on=carry_on)
    for warning in run["warnings"]:
        complain("warning", warning)
    found = f"Stems tracked: {run['tracks']}."
    if frames.rig:
        found += f" Seen well enough to map: {run['trees']}."
    rate = run["frames"] / run["timings"]["total_s"]
    print(
        f"{run['frames']} frames ({run['keyframes']} keyframes) at {rate:.0f} frames/s. {found}\nResults are in {out}"
    )
    if run["ending"] == "interrupted":
        complain("warning", f"Interrupted. The results cover the first {run['frames']} frames.")
        raise typer.Exit(INTERRUPTED)
