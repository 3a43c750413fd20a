"""Scores the results of following against sequences in OTB layout, and reports such scores."""

import re
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from statistics import geometric_mean
from typing import Any, NamedTuple

from stemline.core.errors import InputError
from stemline.io.followed import FORMATS, Trail, holds_followed, read_trails
from stemline.io.images import write_image
from stemline.io.otb import Target, read_boxes
from stemline.io.tables import write_table
from stemline.scoring.following import ERRORS_PX, OVERLAPS, PRECISE_PX, Score, combine, score_sequence
from stemline.views.curves import draw_ranked_curves

RESULTS = ("precision.png", "success.png", "sequences.csv")


class Outcome(NamedTuple):
    score: Score
    frames_per_s: float | None = None


Outcomes = dict[str, dict[str, Outcome]]  # by method, then by target


def score_results(result: Path, targets: Sequence[Target], warn: Callable[[str], None]) -> Outcomes:
    """`result` is a file, a folder with a file for each sequence, or a folder of those, one for each method."""
    if result.is_file() and len({target.sequence for target in targets}) == 1:
        named = _match([result], targets)
        methods = {result.stem: named or dict.fromkeys(targets, result)}
    elif result.is_file():
        methods = {result.stem: _match([result], targets)}
    elif found := _match(sorted(result.iterdir()), targets):
        methods = {result.resolve().name: found}
    else:
        folders = filter(Path.is_dir, sorted(result.glob("[!.]*")))
        methods = {one.name: found for one in folders if (found := _match(sorted(one.iterdir()), targets))}
    if not any(methods.values()):
        name = targets[0].name
        raise InputError(f"{result} holds no result named after a sequence. Call them as {name}.csv or {name}.txt.")
    scored = [target for target in targets if any(target in files for files in methods.values())]
    for method, files in methods.items():
        if lacking := [target.name for target in scored if target not in files]:
            raise InputError(
                f"{method} has no result for {lacking[0]}, but another method has. Add it, or remove those."
            )
    if left_out := [target.name for target in targets if target not in scored]:
        warn(f"{len(left_out)} of {len(targets)} sequences have no result and are left out, such as {left_out[0]}.")
    return {method: _score_files(files) for method, files in methods.items()}


def _match(files: Sequence[Path], targets: Sequence[Target]) -> dict[Target, Path]:
    """Jogging.1, jogging-1 and Jogging_1 are one target. A file named Jogging holds all that sequence's targets."""

    def plain(name: str) -> str:
        return re.sub("[._]", "-", name.lower())

    by_name: dict[str, list[Path]] = {}
    for file in files:
        if file.suffix.lower() in (".txt", *FORMATS):
            by_name.setdefault(plain(file.stem), []).append(file)
    matched = {}
    for target in targets:
        if found := by_name.get(plain(target.name)) or by_name.get(plain(target.sequence)):
            if len(found) > 1:
                raise InputError(f"{found[0]} and {found[1]} are both results for {target.name}. Keep one.")
            matched[target] = found[0]
    return matched


def _score_files(files: Mapping[Target, Path]) -> dict[str, Outcome]:
    """Targets that share a file are its objects, in order."""
    shared: dict[Path, list[Target]] = {}
    for target, file in files.items():
        shared.setdefault(file, []).append(target)
    outcomes = {}
    for file, targets in shared.items():
        trails = read_trails(file) if holds_followed(file) else [_read_plain(file, targets[0])]
        if len(trails) != len(targets):
            raise InputError(
                f"{file} follows {len(trails)} objects, but {targets[0].path.parent} has truth for {len(targets)}. "
                "Give one --box for each file of truth, in order, or score one object against its own file."
            )
        for (start, boxes, states), target in zip(trails, targets, strict=True):
            if start > target.start or not target.fits(start + len(boxes)):
                raise InputError(
                    f"{file} covers frames {start} to {start + len(boxes) - 1}, but {target.path} covers "
                    f"{target.start} to {target.end - 1}. Follow that sequence from frame {target.start} to its end."
                )
            rows = slice(target.start - start, target.end - start)
            said = None if states is None else states[rows]
            outcomes[target.name] = Outcome(score_sequence(boxes[rows], target.boxes, said, target.visible))
    return outcomes


def _read_plain(file: Path, target: Target) -> Trail:
    """Its rows have no frame numbers, and begin with the first box or with the first frame."""
    boxes = read_boxes(file)
    start = target.start if len(boxes) == len(target.boxes) else 0
    if not target.fits(start + len(boxes)):
        raise InputError(
            f"{file} has {len(boxes)} rows, but {target.path} has {len(target.boxes)} to score. Give a row a frame."
        )
    return Trail(start, boxes, None)


def describe(outcomes: Outcomes) -> dict[str, Any]:
    """For each method the figures over all sequences, and under `sequences` those of each."""
    return {
        method: _figures(_overall(by_name)) | {"sequences": {name: _figures(one) for name, one in by_name.items()}}
        for method, by_name in outcomes.items()
    }


def _overall(by_name: Mapping[str, Outcome]) -> Outcome:
    speeds = [one.frames_per_s for one in by_name.values() if one.frames_per_s]
    return Outcome(combine([one.score for one in by_name.values()]), geometric_mean(speeds) if speeds else None)


def _figures(outcome: Outcome) -> dict[str, float | None]:
    score = outcome.score
    return {
        "frames": score.frames,
        "precision": score.precision,
        "auc": score.auc,
        "absent_frames": score.absent,
        "absence_noticed": score.noticed_share,
        "returns": score.returns,
        "returns_found": score.found_share,
        "frames_per_s": outcome.frames_per_s,
    }


def write_scores(folder: Path, outcomes: Outcomes) -> None:
    scores = {method: _overall(by_name).score for method, by_name in outcomes.items()}
    precision = {method: (score.precision, score.precision_curve) for method, score in scores.items()}
    success = {method: (score.auc, score.success_curve) for method, score in scores.items()}
    title = f"precision (legend: at {PRECISE_PX} px)"
    write_image(folder / RESULTS[0], draw_ranked_curves(ERRORS_PX, precision, "centre error threshold, px", title))
    title = "success (legend: area under the curve)"
    write_image(folder / RESULTS[1], draw_ranked_curves(OVERLAPS, success, "overlap threshold", title))
    rows = [
        {"method": method, "sequence": name, **_figures(outcome)}
        for method, by_name in outcomes.items()
        for name, outcome in by_name.items()
    ]
    write_table(folder / RESULTS[2], list(rows[0]), rows)
