"""Whether a survey can go on from a checkpoint, and with which frames."""

from collections.abc import Generator
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any

from stemline.core.errors import InputError, OutputError
from stemline.core.frame import Frame
from stemline.core.rig import Rig
from stemline.forest.survey import Survey
from stemline.io.cloud import Cloud
from stemline.io.files import check_results_folder, digest, digest_of_value, read_versioned
from stemline.io.recordings import Recording
from stemline.jobs.album import Album
from stemline.jobs.checkpoints import Checkpoints, difference
from stemline.jobs.survey_folder import (
    FORMAT_VERSION,
    RESULTS,
    RUN_FILE,
)
from stemline.jobs.survey_request import Request, Watcher
from stemline.jobs.survey_walk import Overlay, Walk, checksum
from stemline.jobs.track_log import TrackLog

LIVE_PAUSE_S = 1.0  # stands for the time between a live survey's end and its resumption


def taken_up(
    checkpoints: Checkpoints, out: Path, request: Request, fixed: dict[str, Any], watcher: Watcher
) -> Walk | None:
    """The walk in the checkpoint, where that is wanted and usable. Otherwise the way is cleared for a new one."""
    if not checkpoints.exists:
        check_results_folder(out, RESULTS, request.overwrite)
    elif request.resume and not (differs := checkpoints.difference()):
        try:
            walk: Walk = checkpoints.load(fixed, (Walk, Overlay, TrackLog, Album, Cloud))
            if walk.overlay and not walk.overlay.is_whole:
                raise InputError("A part of it is missing.")
            watcher.note(f"Going on after frame {len(walk.times_s)}.")
            return walk
        except InputError as error:
            watcher.note(f"The checkpoint cannot be used, so the survey starts from its first frame. {error}")
    elif not request.overwrite:
        if request.resume:
            raise _other_job(out, differs)
        raise OutputError(f"{out} holds an unfinished survey. Add --resume to go on, or --overwrite to start again.")
    checkpoints.start_anew()
    return None


def frames_after(walk: Walk, recording: Recording, out: Path, watcher: Watcher) -> Generator[Frame, None, None]:
    """A recording goes on after the walk's last frame, and a live camera from now."""
    done = len(walk.times_s)
    with closing(recording.frames(0 if recording.is_live else max(done - 1, 0), watcher.wants_stop)) as frames:
        if not done:
            yield from frames
        elif recording.is_live:
            start_s = walk.times_s[-1] + LIVE_PAUSE_S
            yield from (replace(frame, time_s=start_s + frame.time_s) for frame in frames)
        elif (last := next(frames, None)) is None or checksum(last) != walk.last_checksum:
            raise _other_job(out, "another recording")
        else:
            yield from frames


def job_of(recording: Recording, survey: Survey, request: Request, shows_marks: bool) -> dict[str, Any]:
    """All that decides the walk's record. Files count by their content, so that they may move."""
    first, read = None if recording.is_live else recording.peek(), recording.describe()
    shown = {name: digest(path) for name, path in request.options.files().items()} if shows_marks else {}
    return {
        **survey.settings.model_dump(),
        **{name: read.get(name) for name in ("first_frame", "end_frame", "image_size")},
        "rig_sha256": recording.rig and _rig_digest(recording.rig),
        "recording_sha256": digest_of_value(first and checksum(first)),
        "model_sha256": getattr(survey.detector, "model_sha256", None),
        "mask_sha256": request.mask and digest(request.mask),
        "video": request.video,
        "cloud": request.cloud,
        "marks_shown": shows_marks,
        "prescription_sha256": digest_of_value([shown, request.video and request.options.imperial]),
    }


def _rig_digest(rig: Rig) -> str:
    lenses = [part for lens in (rig.left, rig.right) for part in (lens.matrix, lens.distortion)]
    return digest_of_value([part.tolist() for part in (*lenses, rig.right_from_left.as_matrix())])


def is_done(out: Path, job: dict[str, Any], recording: Recording) -> bool:
    if not (out / RUN_FILE).is_file():
        return False
    ending, frames, before = read_versioned(
        out / RUN_FILE, FORMAT_VERSION, lambda run: (run["ending"], run["frames"], {**run.get("job", {})})
    )
    is_whole = ending == "complete" and frames == (recording.frame_count or frames) and not recording.is_live
    return is_whole and bool(before) and not difference(before, job)


def _other_job(out: Path, differs: str | None) -> OutputError:
    return OutputError(
        f"The unfinished survey in {out} has {differs}. Give the command that began it with --resume, or "
        "--overwrite in place of --resume to start again."
    )
