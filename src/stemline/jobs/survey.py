"""A whole survey: a recording in, a folder of results out."""

import time
from collections.abc import Iterator
from contextlib import closing
from importlib import import_module
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np

from stemline.core.errors import InputError, PosesError, RigError
from stemline.core.frame import Frame, as_grey
from stemline.forest.live_marks import LiveMarker
from stemline.forest.prescription import Prescription
from stemline.forest.settings import SurveySettings
from stemline.forest.survey import Survey
from stemline.forest.trees import Tree
from stemline.io.cloud import Cloud
from stemline.io.earth import check_covers, level_plane
from stemline.io.files import check_results_folder, results_folder
from stemline.io.images import read_image
from stemline.io.recordings import Recording
from stemline.io.tree_lists import TREES_FILE, write_trees
from stemline.jobs.album import Album
from stemline.jobs.checkpoints import Checkpoints, checkpoints_in
from stemline.jobs.outlines import MapFrame, OffMap, read_area, read_rules_on_map
from stemline.jobs.placing import Evidence
from stemline.jobs.recompute import Report, check_options, recompute
from stemline.jobs.resuming import frames_after, is_done, job_of, taken_up
from stemline.jobs.survey_folder import (
    EDITABLE,
    RESULTS,
    SETTINGS_FILE,
    Options,
    keep_edited,
    lost_spans,
    open_folder,
    write_options,
    write_run,
)
from stemline.jobs.survey_request import Request, Watcher
from stemline.jobs.survey_walk import Overlay, Walk, checksum
from stemline.jobs.track_log import TrackLog


def run_survey(
    recording: Recording,
    out: Path,
    settings: SurveySettings,
    request: Request | None = None,
    watcher: Watcher | None = None,
) -> tuple[dict[str, Any], Report] | None:
    """Returns what run.json holds, and what followed from the trees; or None if there was nothing left to resume.

    The walk is saved before anything is made of it. Bad input partway through ends it, and is the report's first fault.
    """
    request, watcher = request or Request(), watcher or Watcher()
    _check(recording, out, request.options, request.evidence, request.cloud)
    check_results_folder(out, RESULTS, overwrite=True)
    shows_marks = request.video or watcher.show is not None
    rules, doubts = _live_rules(request.options) if shows_marks else (None, [])
    mask = _read_mask(request.mask) if request.mask else None
    survey = Survey(recording.rig, settings, model=request.model, mask=mask)
    if recording.is_live:
        import_module("scipy.spatial")  # or the first return to known stems would wait for it
    job = job_of(recording, survey, request, rules is not None)
    with checkpoints_in(out, job) as checkpoints:
        if request.resume and not checkpoints.exists and is_done(out, job, recording):
            return None
        walk = Walk(
            survey,
            TrackLog(checkpoints.spool("tracks")),
            Album(checkpoints.spool("photos")),
            Cloud(checkpoints.spool("cloud")) if request.cloud else None,
            Overlay(checkpoints.folder, request.options.imperial) if request.video else None,
            LiveMarker(rules, survey.final_id) if rules else None,
        )
        fixed = {"settings": survey.settings, "detector": survey.detector, "rules": rules, "folder": checkpoints.folder}
        walk = taken_up(checkpoints, out, request, fixed, watcher) or walk
        faults = []
        try:
            with closing(frames_after(walk, recording, out, watcher)) as frames:
                ending = _walk_on(walk, frames, recording, checkpoints, fixed, watcher)
        except InputError as error:
            is_wrong = isinstance(error, PosesError) or (isinstance(error, RigError) and not walk.survey.trees())
            if is_wrong or not walk.keyframes:
                checkpoints.discard()
                raise
            ending, faults = "failed", [f"{error} The results for the first {len(walk.times_s)} frames are in {out}."]
        finally:
            walk.end_piece()
        run = {"stemline_version": version("stemline"), "ending": ending, "inputs": _inputs(recording, request)}
        run |= {"settings": settings.model_dump(), "model_sha256": job["model_sha256"], "job": job}
        run, kept = _write_record(walk, out, request, run, [*recording.warnings, *doubts, *faults])
        report = recompute(open_folder(out), request.evidence, past_faults=True)
        if ending == "complete":
            checkpoints.discard()
    report.notes[:0], report.faults[:0] = kept, faults
    return run, report


def _walk_on(
    walk: Walk,
    frames: Iterator[Frame],
    recording: Recording,
    checkpoints: Checkpoints,
    fixed: dict[str, Any],
    watcher: Watcher,
) -> str:
    """Returns how it ended. A live camera has no other end than a request to stop."""
    began_s = time.perf_counter() - walk.total_s
    for _ in walk.times_s:
        watcher.advance()
    for frame in frames:
        view = walk.add(frame)
        if watcher.show:
            watcher.show(frame, view, walk.marker, walk.survey)
        walk.total_s = time.perf_counter() - began_s
        watcher.advance()
        if (stops := watcher.wants_stop()) or checkpoints.is_due:
            walk.end_piece()
            walk.last_checksum, walk.warnings = checksum(frame), _each_once(walk.warnings + recording.warnings)
            checkpoints.save(walk, fixed)
        if stops and not recording.is_live:
            return "interrupted"
        if stops:
            break
    return "complete"


def _write_record(
    walk: Walk, out: Path, request: Request, run: dict[str, Any], warnings: list[str]
) -> tuple[dict[str, Any], list[str]]:
    """Returns all of run.json, and notes on the user's files that were kept aside."""
    began_s, lost = time.perf_counter(), list(map(bool, walk.lost))
    with results_folder(out, RESULTS, overwrite=True) as folder:
        trees = walk.survey.trees()
        write_trees(folder / TREES_FILE, trees)
        if request.settings_text:
            (folder / SETTINGS_FILE).write_text(request.settings_text, encoding="utf-8")
        run = run | {
            "frames": len(lost),
            "keyframes": walk.keyframes,
            "lost_frames": lost_spans(lost),
            "tracks": walk.write(folder, [tree.tree_id for tree in trees]),
            "trees": len(trees),
            "timings": {
                "survey_s": round(walk.surveying_s, 3),
                "total_s": round(walk.total_s + time.perf_counter() - began_s, 3),
            },
            "warnings": _each_once([*walk.warnings, *walk.survey.warnings(), *_doubts(lost, trees), *warnings]),
        }
        write_run(folder, run)
        write_options(folder, request.options, out)
        return run, keep_edited(out, (TREES_FILE, SETTINGS_FILE, *EDITABLE))


def _each_once(messages: list[str]) -> list[str]:
    return list(dict.fromkeys(messages))


def _check(recording: Recording, out: Path, options: Options, evidence: Evidence | None, cloud: bool) -> None:
    """All that can be found wrong before the walk."""
    has_range = recording.is_stereo or recording.has_depth
    if has_range and recording.rig is None:
        kind = "a stereo recording" if recording.is_stereo else "a recording with depth"
        raise RigError(f"{recording.paths[0]} is {kind}, but no calibration lies beside it. Give one with --rig.")
    needs_range = cloud or evidence or options.files() or options.circle is not None
    if not has_range and (needs_range or recording.describe().get("poses")):
        raise InputError(
            "Poses, a cloud, a plot, a prescription and a place on the earth need stereo or depth. Give such a "
            "recording, or leave those options out."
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
        return None, ["No marks were shown: the boundary's place on the map is known only after the walk."]


def _read_mask(path: Path) -> np.ndarray:
    """White on the machine. A mask saved as 0 and 1 serves too."""
    grey = as_grey(read_image(path))
    if np.mean((grey > 0.2 * grey.max()) & (grey < 0.8 * grey.max())) > 0.1 or not grey.any():
        raise InputError(f"{path} is no mask. Paint the machine's own parts white, and all else black.")
    return grey > grey.max() / 2


def _inputs(recording: Recording, request: Request) -> dict[str, Any]:
    rig = recording.rig
    return recording.describe() | {
        "rig": rig and {"focal_px": rig.focal_px, "baseline_m": None if rig.is_single else rig.baseline_m},
        "model": request.model and str(request.model),
        "mask": request.mask and str(request.mask),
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
