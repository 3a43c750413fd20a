"""A recording, a live camera or a single shot, opened as a run would open it."""

from collections.abc import Callable, Sequence
from contextlib import closing, suppress
from itertools import islice, takewhile
from pathlib import Path
from time import monotonic
from typing import Any

import cv2
import numpy as np

from stemline.core.errors import InputError, RigError
from stemline.core.frame import Frame, FrameOrder, size_of, size_text
from stemline.core.rig import Rig
from stemline.forest.eye_height import are_absurd, eye_height_m, wrong_scale
from stemline.io.calibrations import describe, find_calibration, load_rig
from stemline.io.images import read_image
from stemline.jobs.inspection.pairs import LEAST_LAG_S, check_pairs
from stemline.jobs.inspection.pictures import check_depths, check_pictures
from stemline.jobs.inspection.report import Report
from stemline.jobs.inspection.rigs import describe_rig
from stemline.jobs.inspection.sampling import LIVE_FRAMES, Sample, in_grey, sample_file, sample_frames
from stemline.motion.keyframe import Keyframe
from stemline.motion.odometry import Odometry
from stemline.stereo.rectify import Rectifier

LIVE_S = 10.0
LONGEST_STEP_S, GAP_STEPS = 0.5, 3
FEWEST_HEIGHTS = 3
LEAST_CHANGE_GREY = 8


def inspect_recording(opened: Callable[..., Any]) -> Report:
    """`opened(**changes)` opens it. If its calibration is at fault, the frames are still looked at."""
    report = Report("unknown")
    with report.trying("reading"):
        try:
            recording = opened()
        except RigError as error:
            report.stop("calibration", str(error))
            recording = opened(rig=False)
        report.kind = "live camera" if recording.is_live else "recording"
        report.state(layout=recording.layout, image_size=size_text(recording.size))
        if recording.is_live:
            frames = _live_frames(recording)
            times_s, samples = [frame.time_s for frame in frames], sample_frames(frames, recording.size)
        else:
            samples = sample_file(recording, len(times_s := recording.times_s()))
            _check_stamps(report, recording)
            if recording.describe()["poses"] and (lacking := sum(one.world_from_camera is None for one, _ in samples)):
                (report.stop if lacking == len(samples) else report.warn)(
                    "poses",
                    f"{lacking} of {len(samples)} sampled frames have no pose. Give poses for the whole recording, "
                    "by the frames' clock.",
                )
        step_s = _check_times(report, np.array(times_s), recording.is_timed)
        _check_frames(report, samples, recording.rig, recording.rig_files, step_s)
        for warning in () if recording.is_live else recording.warnings:
            report.warn("reading", warning)
    return report


def inspect_shot(paths: Sequence[Path], rig_files: Sequence[Path], unit: str | None, swap: bool) -> Report:
    """One image, or a left and a right one."""
    report, rig = Report("image" if len(paths) == 1 else "stereo pair"), None
    with report.trying("reading"):
        left, right, *_ = *map(read_image, paths[:: -1 if swap else 1]), None
        assert left is not None
        frame = Frame(left, right, 0.0)
        report.state(image_size=size_text(size_of(left)), colour=left.ndim == 3)
        if right is not None and (rig_files := rig_files or _calibration_of(paths)):
            with report.trying("calibration"):
                rig = load_rig(*rig_files, unit=unit, size=size_of(left)).require_pair()
        _check_frames(report, sample_frames([frame], size_of(left)), rig, rig_files, None)
    return report


def _calibration_of(pair: Sequence[Path]) -> list[Path]:
    """Beside the two images, or beside their two folders."""
    return find_calibration(pair[0].parent, has_partner=pair[0].parent != pair[1].parent)


def _live_frames(recording: Any) -> list[Frame]:
    until_s = monotonic() + LIVE_S
    with closing(recording.frames(stopped=lambda: monotonic() > until_s)) as frames:
        return [in_grey(frame) for frame in takewhile(lambda _: monotonic() < until_s, islice(frames, LIVE_FRAMES))]


def _check_frames(
    report: Report, samples: list[Sample], rig: Rig | None, rig_files: Sequence[Path], step_s: float | None
) -> None:
    if not samples:
        report.stop("reading", "No frame could be read. Check the recording, or the camera's connection.")
        return
    frames, order, rectifier = [frame for frame, _ in samples], FrameOrder(), None
    for frame in frames:
        order.admit(frame)
    lefts, size = [frame.left for frame in frames], size_of(frames[0].left)
    rights = [frame.right for frame in frames if frame.right is not None]
    depths_m = [frame.depth_m for frame in frames if frame.depth_m is not None]
    if not (rights or depths_m):
        report.note(
            "one_camera", "One camera serves to find, follow and count. To map and measure needs two, or depth."
        )
    elif rig is None and report.is_usable:
        report.stop(
            "no_calibration",
            "No calibration lies beside it, so nothing can be measured, nor the cameras checked against each other. "
            "Give one with --rig; `stemline calibrate` makes one.",
        )
    shows = check_pictures(report, {"left": lefts, "right": rights} if rights else {"camera's": lefts})
    if depths_m:
        check_depths(report, depths_m)
    with report.trying("calibration"):
        if rights and shows:
            rectifier = check_pairs(report, [burst for _, burst in samples], rig, step_s)
        if rig:
            report.state(
                rig_files=[*map(str, rig_files)] or None, rig_format=describe(rig_files) if rig_files else None
            )
            describe_rig(report, rig, (rectifier or Rectifier(rig, size)).pinhole.focal_px, size)
        if rig and (rectifier or depths_m) and report.is_usable:
            _check_scale(report, frames, rig)


def _check_scale(report: Report, frames: list[Frame], rig: Rig) -> None:
    """As a run does: by the camera's height, unless it is at rest, when it may lie on the ground."""
    keyframes: list[Keyframe] = []
    for frame in frames:
        with suppress(InputError):  # one odd pair, which the others outvoted
            keyframes += filter(None, [Odometry(rig).update(frame).keyframe])
    heights_m = [height_m for height_m in map(eye_height_m, keyframes) if height_m > 0]
    is_resting = len(frames) > 1 and np.median(cv2.absdiff(frames[0].left, frames[-1].left)) < LEAST_CHANGE_GREY
    if len(heights_m) >= min(FEWEST_HEIGHTS, len(frames)):
        report.state(camera_height_m=round(height_m := float(np.median(heights_m)), 2))
        if are_absurd(heights_m) and not is_resting:
            report.stop("scale", str(wrong_scale(height_m, rig.baseline_m)))


def _check_times(report: Report, times_s: np.ndarray, is_timed: bool) -> float | None:
    """Returns the usual time between frames."""
    report.state(frames=len(times_s))
    if len(times_s) < 2 or not (usual_s := float(np.median(steps_s := np.diff(times_s)))) > 0:
        return None
    report.state(duration_s=float(times_s[-1] - times_s[0]), rate_hz=1 / usual_s)
    if not is_timed:
        report.note("no_times", f"The frames have no times, and are taken to come at {1 / usual_s:g} Hz (--rate-hz).")
    elif len(gaps := np.flatnonzero(steps_s > max(LONGEST_STEP_S, GAP_STEPS * usual_s))):
        longest = int(steps_s.argmax())
        report.warn(
            "gaps",
            f"Time has {len(gaps)} gap{'s' * (len(gaps) > 1)}, the longest of {steps_s[longest]:.1f} s after "
            f"{times_s[longest] - times_s[0]:.1f} s. The path may be lost there. Record to a faster disk, or smaller.",
        )
    if usual_s > LONGEST_STEP_S:
        report.warn("gaps", f"The frames are {usual_s:.1f} s apart, too far to follow a walk by. Record ten a second.")
    return usual_s


def _check_stamps(report: Report, recording: Any) -> None:
    if recording.is_stereo and (later_s := recording.right_later_s()):
        report.state(right_stamped_later_ms=round(1000 * float(np.median(later_s)), 1) + 0.0)
        if (apart_s := float(np.median(np.abs(later_s)))) > LEAST_LAG_S:
            report.warn(
                "stamps",
                f"By their time stamps the cameras are {1000 * apart_s:.0f} ms out of step. If they shoot as they "
                "stamp, diameters are less sure. Trigger the cameras together.",
            )
