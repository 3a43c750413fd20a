"""A whole survey: a recording in, a folder of results out."""

import time
from collections.abc import Callable
from contextlib import ExitStack, closing
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.errors import InputError, RigError
from stemline.core.frame import Frame, as_grey
from stemline.core.state import State
from stemline.forest.live_marks import LiveMarker
from stemline.forest.prescription import Prescription
from stemline.forest.settings import SurveySettings
from stemline.forest.survey import Survey, View
from stemline.forest.trees import Tree
from stemline.io.areas import SEEN_AREA_FILE, write_seen_area
from stemline.io.cloud import Cloud
from stemline.io.earth import check_covers, level_plane
from stemline.io.files import results_folder
from stemline.io.images import read_image
from stemline.io.prescriptions import MARKS_FILE, write_shown_marks
from stemline.io.recordings import Recording
from stemline.io.sequences import write_trajectory
from stemline.io.tree_lists import TREES_FILE, write_trees
from stemline.io.video_writer import VideoWriter
from stemline.jobs.outlines import MapFrame, OffMap, read_area, read_rules_on_map
from stemline.jobs.placing import Evidence
from stemline.jobs.recompute import Report, check_options, recompute
from stemline.jobs.survey_folder import (
    EDITABLE,
    PATH_FILE,
    RESULTS,
    Options,
    keep_edited,
    lost_spans,
    open_folder,
    write_options,
    write_run,
)
from stemline.jobs.track_log import TrackLog
from stemline.views.overlays import draw_view


def run_survey(
    recording: Recording,
    out: Path,
    settings: SurveySettings,
    *,
    model: Path | None = None,
    mask: Path | None = None,
    options: Options | None = None,
    evidence: Evidence | None = None,
    video: bool = False,
    cloud: bool = False,
    overwrite: bool = False,
    carry_on: Callable[[], bool] = lambda: True,
) -> tuple[dict[str, Any], Report]:
    """Returns what run.json holds, and what followed from the trees. `carry_on` is asked after each frame.

    The walk is saved before anything is made of it. Bad input partway through ends it, and is the report's first fault.
    """
    options = options or Options()
    _check(recording, out, options, evidence, cloud)
    rules, doubts = _live_rules(options)
    hidden, faults = _read_mask(mask) if mask else None, []
    with results_folder(out, RESULTS, overwrite) as folder, ExitStack() as stack:
        survey = Survey(recording.rig, settings, model=model, mask=hidden)
        tracks = stack.enter_context(closing(TrackLog(folder)))
        points = stack.enter_context(closing(Cloud(folder))) if cloud else None
        marker = LiveMarker(rules, survey.final_id) if rules and video else None
        overlay = stack.enter_context(closing(_Overlay(folder, recording, marker, options.imperial))) if video else None
        times_s: list[float] = []
        lost: list[bool] = []
        keyframes, surveying_s, ending, started = 0, 0.0, "complete", time.perf_counter()
        try:
            for frame in recording:
                before = time.perf_counter()
                view = survey.update(frame)
                surveying_s += time.perf_counter() - before
                tracks.add(len(times_s), view.tracks)
                if points and view.is_keyframe:
                    points.add(len(times_s), *view.points())
                times_s.append(frame.time_s)
                lost.append(view.state is State.LOST)
                keyframes += view.is_keyframe
                if overlay:
                    overlay.add(frame, view)
                if not carry_on():
                    ending = "interrupted"
                    break
        except InputError as error:
            if not keyframes or (isinstance(error, RigError) and not survey.trees()):
                raise
            faults, ending = [f"{error} The results for the first {len(times_s)} frames are in {out}."], "failed"

        trees = survey.trees()
        write_trees(folder / TREES_FILE, trees)
        track_count = tracks.write(folder / "tracks.txt", survey.final_id)
        if poses := survey.trajectory():
            write_trajectory(folder / PATH_FILE, times_s, poses)
            write_seen_area(folder / SEEN_AREA_FILE, survey.seen_area())
        if points:
            points.write(folder / "cloud.ply", poses)
        if marker:
            write_shown_marks(folder / MARKS_FILE, marker.shown())
        run = {
            "stemline_version": version("stemline"),
            "ending": ending,
            "inputs": _inputs(recording) | {"model": model and str(model), "mask": mask and str(mask)},
            "settings": settings.model_dump(),
            "model_sha256": getattr(survey.detector, "model_sha256", None),
            "frames": len(times_s),
            "keyframes": keyframes,
            "lost_frames": lost_spans(lost),
            "tracks": track_count,
            "trees": len(trees),
            "timings": {"survey_s": round(surveying_s, 3), "total_s": round(time.perf_counter() - started, 3)},
            "warnings": [*recording.warnings, *survey.warnings(), *_doubts(lost, trees), *doubts * video, *faults],
        }
        write_run(folder, run)
        write_options(folder, options, out)
        kept = keep_edited(out, (TREES_FILE, *EDITABLE))
    report = recompute(open_folder(out), evidence, past_faults=True)
    report.notes[:0], report.faults[:0] = kept, faults
    return run, report


class _Overlay:
    def __init__(self, folder: Path, recording: Recording, marker: LiveMarker | None, imperial: bool) -> None:
        self._video = VideoWriter(folder / "overlay.mp4", recording.size)
        self._marker, self._imperial = marker, imperial
        self._dbh_cm: dict[int, float | None] = {}
        self.close = self._video.close

    def add(self, frame: Frame, view: View) -> None:
        self._dbh_cm.update((tree.tree_id, tree.dbh_cm) for tree in view.trees)
        if self._marker and view.is_keyframe:
            self._marker.update(view.trees, view.seen_m2, view.in_seen_area)
        self._video.write(draw_view(frame.left, view, self._dbh_cm, self._marker, self._imperial), frame.time_s)


def _check(recording: Recording, out: Path, options: Options, evidence: Evidence | None, cloud: bool) -> None:
    """All that can be found wrong before the walk."""
    if recording.is_stereo and recording.rig is None:
        raise RigError(
            f"{recording.paths[0]} is a stereo recording, but no calibration lies beside it. Give one with --rig."
        )
    if not recording.is_stereo and (cloud or evidence or options.files() or options.circle is not None):
        raise InputError(
            "A cloud, a plot, a prescription and a place on the earth need stereo. Give a stereo recording, or leave "
            "those options out."
        )
    check_options(options, out)
    roughly = level_plane(evidence.degrees) if evidence else None
    if roughly and options.crs:
        check_covers(options.crs, roughly.as_degrees(np.zeros((1, 2))))
    frame = MapFrame(placement=roughly, crs=options.crs)
    read_area(options, frame, None)
    read_rules_on_map(options, frame)


def _live_rules(options: Options) -> tuple[Prescription | None, list[str]]:
    try:
        return read_rules_on_map(options, MapFrame()), []
    except OffMap:
        return None, ["The overlay has no marks: the boundary's place on the map is known only after the walk."]


def _read_mask(path: Path) -> np.ndarray:
    """White on the machine. A mask saved as 0 and 1 serves too."""
    grey = as_grey(read_image(path))
    if np.mean((grey > 0.2 * grey.max()) & (grey < 0.8 * grey.max())) > 0.1 or not grey.any():
        raise InputError(f"{path} is no mask. Paint the machine's own parts white, and all else black.")
    return grey > grey.max() / 2


def _inputs(recording: Recording) -> dict[str, Any]:
    rig = recording.rig
    return {
        "recording": [str(path) for path in recording.paths],
        "image_size": recording.size,
        "has_times": recording.is_timed,
        "rig_files": [str(path) for path in recording.rig_files],
        "rig": {"focal_px": rig.focal_px, "baseline_m": rig.baseline_m} if rig else None,
    }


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
