"""A whole survey: a recording in, a folder of results out."""

import json
import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from dataclasses import fields
from importlib.metadata import version
from itertools import groupby
from pathlib import Path
from typing import Any

from stemline.core.errors import InputError, RigError
from stemline.core.state import State
from stemline.forest.settings import SurveySettings
from stemline.forest.survey import Survey
from stemline.forest.trees import Tree
from stemline.io.files import results_folder
from stemline.io.images import write_image
from stemline.io.recordings import Recording
from stemline.io.sequences import write_trajectory
from stemline.io.tables import write_table
from stemline.io.video_writer import VideoWriter
from stemline.jobs.track_log import TrackLog
from stemline.views.overlays import draw_view
from stemline.views.plan import draw_plan

FORMAT_VERSION = 1
RESULTS = ("trees.csv", "trajectory.txt", "tracks.txt", "map.png", "overlay.mp4", "run.json")


def run_survey(
    recording: Recording,
    out: Path,
    settings: SurveySettings,
    *,
    model: Path | None = None,
    video: bool = False,
    overwrite: bool = False,
    carry_on: Callable[[], bool] = lambda: True,
) -> dict[str, Any]:
    """Returns what run.json holds. `carry_on` is asked after each frame; results cover the frames done.

    Bad input partway through is raised after the results so far are saved.
    """
    if recording.is_stereo and recording.rig is None:
        raise RigError(
            f"{recording.paths[0]} is a stereo recording, but no calibration lies beside it. Give one with --rig."
        )
    fault = None
    with results_folder(out, RESULTS, overwrite) as folder, ExitStack() as stack:
        survey, tracks = Survey(recording.rig, settings, model=model), stack.enter_context(closing(TrackLog(folder)))
        overlay = stack.enter_context(closing(VideoWriter(folder / "overlay.mp4", recording.size))) if video else None
        times_s: list[float] = []
        lost: list[bool] = []
        keyframes, surveying_s, ending, started = 0, 0.0, "complete", time.perf_counter()
        try:
            for frame in recording:
                before = time.perf_counter()
                view = survey.update(frame)
                surveying_s += time.perf_counter() - before
                tracks.add(len(times_s), view.tracks)
                times_s.append(frame.time_s)
                lost.append(view.state is State.LOST)
                keyframes += view.is_keyframe
                if overlay:
                    overlay.write(draw_view(frame.left, view), frame.time_s)
                if not carry_on():
                    ending = "interrupted"
                    break
        except InputError as error:
            if not keyframes:
                raise
            fault, ending = error, "failed"

        trees = survey.trees()
        write_table(folder / "trees.csv", [field.name for field in fields(Tree)], map(vars, trees))
        track_count = tracks.write(folder / "tracks.txt", survey.final_id)
        if poses := survey.trajectory():
            write_trajectory(folder / "trajectory.txt", times_s, poses)
            write_image(folder / "map.png", draw_plan(trees, poses, lost))
        run = {
            "format_version": FORMAT_VERSION,
            "stemline_version": version("stemline"),
            "ending": ending,
            "inputs": _inputs(recording) | {"model": model and str(model)},
            "settings": settings.model_dump(),
            "model_sha256": getattr(survey.detector, "model_sha256", None),
            "frames": len(times_s),
            "keyframes": keyframes,
            "lost_frames": _spans(lost),
            "tracks": track_count,
            "trees": len(trees),
            "timings": {"survey_s": round(surveying_s, 3), "total_s": round(time.perf_counter() - started, 3)},
            "warnings": [
                *recording.warnings,
                *survey.warnings(),
                *_doubts(lost, trees),
                *([str(fault)] if fault else []),
            ],
        }
        (folder / "run.json").write_text(json.dumps(run, indent=2) + "\n", encoding="utf-8")
    if fault:
        raise InputError(f"{fault} The results for the first {len(times_s)} frames are in {out}.")
    return run


def _inputs(recording: Recording) -> dict[str, Any]:
    rig = recording.rig
    return {
        "recording": [str(path) for path in recording.paths],
        "image_size": recording.size,
        "has_times": recording.is_timed,
        "rig_files": [str(path) for path in recording.rig_files],
        "rig": {"focal_px": rig.focal_px, "baseline_m": rig.baseline_m} if rig else None,
    }


def _spans(flags: list[bool]) -> list[tuple[int, int]]:
    """First and last frame of each run of True, counted from 1 as in tracks.txt."""
    runs = (list(group) for flag, group in groupby(enumerate(flags, 1), key=lambda item: item[1]) if flag)
    return [(run[0][0], run[-1][0]) for run in runs]


def _doubts(lost: list[bool], trees: list[Tree]) -> list[str]:
    doubts = []
    if any(lost):
        doubts.append(f"The camera's motion was lost in {sum(lost)} of {len(lost)} frames, listed in run.json.")
    if unanchored := sum(tree.status == "unanchored" for tree in trees):
        doubts.append(
            f"The odometry restarted. The {unanchored} trees seen after that are marked unanchored: they hang on a "
            "guessed pose, and some may be listed twice."
        )
    return doubts
