"""Brings one recording's folder up to date, with as little work as will do. This runs in a worker's process."""

import csv
import shutil
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

from stemline.core.errors import InputError
from stemline.io.count_totals import read_totals
from stemline.io.files import digest, read_json, results_folder
from stemline.io.tree_lists import TREES_FILE
from stemline.io.units import in_system
from stemline.jobs import checkpoints
from stemline.jobs.batch.folders import Finished, Record
from stemline.jobs.batch.inputs import content_of, recording_files, settings_of, stamp_of
from stemline.jobs.batch.orders import Job, Order, Outcome
from stemline.jobs.batch.summary import STAND_FIGURES, add_counts
from stemline.jobs.recompute import recompute
from stemline.jobs.stand import STAND_FILE
from stemline.jobs.survey_folder import OPTIONS_FILE, RUN_FILE, Options, open_folder

LOG_FILE, PICTURES, OVERLAY_FILE = "counts.db", "doubtful", "overlay.mp4"
COUNT_RESULTS = (f"{LOG_FILE}-wal", f"{LOG_FILE}-shm", PICTURES, OVERLAY_FILE, LOG_FILE)
AFTER_THE_WALK = ("prescription", "circle", "polygon", "imperial", "fvs_variant")
SHOWN_IN_VIDEO = ("prescription", "circle", "polygon", "imperial")


class Said(NamedTuple):
    """How a single command ended, and its messages."""

    was_stopped: bool
    errors: list[str]
    warnings: list[str]
    notes: list[str]


def bring_up_to_date(order: Order, stemline: Callable[[list[str]], Said]) -> Outcome:
    job, folder = order.job, Path(order.folder)
    record, files, settings = Record.read(folder), recording_files(Path(order.recording), job), settings_of(job)
    done, stamp = record.finished, stamp_of(files)
    content = done.content if done and done.stamp == stamp else content_of(files)
    wanted = [content, _deciding(settings, job)]
    is_whole = done and done.run_sha256 == _run_digest(folder, job) and not job.overwrite
    if done and is_whole and [done.content, _deciding(done.settings, job)] == wanted:
        outcome, done.stamp = Outcome("done", "skipped"), stamp
        if done.settings != settings or done.read != _read_digests(folder, job):
            outcome.work, outcome.notes = "recomputed", _recompute(folder, job, done.settings, settings)
            done.settings = settings
    else:
        if record.begun != wanted or job.overwrite:
            shutil.rmtree(folder / checkpoints.FOLDER, ignore_errors=True)
            record.begun = wanted
            record.write(folder)
        outcome, is_at_end = (_survey if job.kind == "survey" else _count)(order, stemline)
        if not is_at_end:
            return outcome
        done = record.finished = Finished(stamp, content, settings, _run_digest(folder, job), outcome.warnings)
    if outcome.status == "done" and outcome.work != "skipped":
        done.figures = _stand_figures(folder) if job.kind == "survey" else _count_figures(folder)
        done.read = _read_digests(folder, job)
    if record != Record.read(folder):
        record.write(folder)
    return replace(outcome, figures=done.figures, warnings=done.warnings)


def _deciding(settings: dict[str, Any], job: Job) -> dict[str, Any]:
    """Those for which the recording must be gone through again."""
    later = {*AFTER_THE_WALK} - {*SHOWN_IN_VIDEO} if job.video else AFTER_THE_WALK
    return {name: value for name, value in settings.items() if name not in later}


def _run_digest(folder: Path, job: Job) -> str:
    """Changes if the results are removed, or another run replaces them."""
    if job.kind == "count":
        return digest(folder / LOG_FILE) if (folder / LOG_FILE).exists() else ""
    return digest(folder / RUN_FILE) if (folder / RUN_FILE).exists() and (folder / TREES_FILE).exists() else ""


def _read_digests(folder: Path, job: Job) -> list[str]:
    """Changes with a corrected list, and with the user's own `stemline recompute`."""
    names = (TREES_FILE, OPTIONS_FILE) if job.kind == "survey" else ()
    return [digest(folder / name) if (folder / name).exists() else "" for name in names]


def _survey(order: Order, stemline: Callable[[list[str]], Said]) -> tuple[Outcome, bool]:
    """Also whether the walk is complete, which it may be though a later step failed."""
    job, folder = order.job, Path(order.folder)
    state, before = folder / checkpoints.FOLDER / checkpoints.STATE, _run_digest(folder, job)
    resumes = state.exists()
    flags = _flags(job.options | {"out": folder, "video": job.video, "resume": resumes, "overwrite": True})
    outcome = _outcome(stemline(["survey", order.recording, *flags]), resumes)
    is_new = _run_digest(folder, job) not in (before, "") and read_json(folder / RUN_FILE)["ending"] == "complete"
    return outcome, outcome.status == "done" or is_new


def _count(order: Order, stemline: Callable[[list[str]], Said]) -> tuple[Outcome, bool]:
    """An earlier count stays in its place until this one is whole."""
    job, folder = order.job, Path(order.folder)
    unfinished = folder / checkpoints.FOLDER
    resumes = (unfinished / LOG_FILE).exists()
    places = {"log": unfinished / LOG_FILE, "pictures": unfinished / PICTURES}
    flags = _flags(job.options | places | {"video": job.video and unfinished / OVERLAY_FILE, "overwrite": True})
    outcome = _outcome(stemline(["count", *job.parts, order.recording, *flags]), resumes)
    if outcome.status == "done":
        with results_folder(folder, COUNT_RESULTS, overwrite=True) as scratch:
            for path in filter(Path.exists, (unfinished / name for name in COUNT_RESULTS)):
                path.replace(scratch / path.name)
        shutil.rmtree(unfinished)
    return outcome, outcome.status == "done"


def _flags(options: dict[str, Any]) -> list[str]:
    return [
        f"--{name.replace('_', '-')}{'' if value is True else f'={value}'}"
        for name, held in options.items()
        for value in (held if isinstance(held, list) else [held])
        if value is not False
    ]


def _outcome(said: Said, has_resumed: bool) -> Outcome:
    notes = [note for note in said.notes if "kept as" in note]
    if said.was_stopped:
        return Outcome("stopped", notes=notes)
    outcome = Outcome("done", "resumed" if has_resumed else "run", warnings=said.warnings, notes=notes)
    return replace(outcome, status="failed", error=" ".join(said.errors)) if said.errors else outcome


def _recompute(folder: Path, job: Job, before: dict[str, Any], now: dict[str, Any]) -> list[str]:
    """What the user gave to this plot alone still holds, unless the batch's own option for it has changed."""
    changed = {name for name in AFTER_THE_WALK if before.get(name) != now.get(name)}
    if changed & {"circle", "polygon"}:
        changed |= {"circle", "polygon"}
    survey, defaults = open_folder(folder), Options()
    options = survey.options.changed(**{name: job.options.get(name, getattr(defaults, name)) for name in changed})
    report = recompute(replace(survey, options=options))
    if report.faults:
        raise InputError(" ".join(report.faults))
    return report.notes


def _stand_figures(folder: Path) -> dict[str, Any] | None:
    """From the stand table that has just been written, in metric units."""
    if not (folder / STAND_FILE).exists():
        return None
    with (folder / STAND_FILE).open(encoding="utf-8", newline="") as file:
        total, *more = (row for row in csv.DictReader(file) if row["group"] == "total")
    if more:
        raise InputError(f"{folder / TREES_FILE} lists several plots, but a recording is one. Remove its plot column.")
    columns = {name: in_system(name, imperial="area_ha" not in total) for name in STAND_FIGURES}
    figures = {name: float(total[own]) * size if total[own] else None for name, (own, size) in columns.items()}
    return figures | {"trees": int(total["trees"])}


def _count_figures(folder: Path) -> dict[str, Any]:
    return add_counts((hour["part"], hour) for hour in read_totals(folder / LOG_FILE))
