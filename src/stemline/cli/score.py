import json
from contextlib import nullcontext
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stemline.cli import lists
from stemline.cli.follow import Distance, Method
from stemline.cli.terminal import INTERRUPTED, Overwrite, complain, progress, stop_requests, warn
from stemline.core.errors import InputError


class Match(StrEnum):
    PATTERN = "pattern"
    POSITION = "position"
    ID = "id"


def score(
    result: Annotated[
        Path,
        typer.Argument(
            help="A survey's folder, a tree list, tracks, a trajectory, detections, a model or followed boxes. "
            "Alone: a folder in OTB layout, whose objects are then followed."
        ),
    ],
    truth: Annotated[
        Path | None,
        typer.Argument(help="A taped tree list, a simulated walk, a KITTI or OTB folder, a label set, or a like file."),
    ] = None,
    out: Annotated[
        Path | None, typer.Option(help="A folder for the plots of diameters, of detections or of following.")
    ] = None,
    method: Annotated[
        list[Method] | None, typer.Option(help="The filter to follow with. Repeat it to compare several.")
    ] = None,
    distance: Distance = "dijkstra",
    overwrite: Overwrite = False,
    as_json: lists.AsJson = False,
    match: Annotated[
        Match | None, typer.Option(help="Pair taped trees by pattern (any frame), by position (one frame) or by id.")
    ] = None,
    same: Annotated[
        list[str] | None, typer.Option(help="Or give the frame by the ids of two or more trees.", metavar="FOUND=TAPED")
    ] = None,
    column: lists.Columns = None,
    dbh_unit: lists.DbhUnit = None,
    xy_unit: lists.XyUnit = None,
    dead: lists.Dead = None,
    sheet: lists.Sheet = None,
) -> None:
    """Compare a result with the truth: trees found and their diameters, HOTA, IDF1 and drift, AP, or OTB's."""
    from stemline.jobs.score_kinds import are_detections, are_followed, are_tree_lists

    if method and truth:
        raise InputError("--method is for following the sequences of one folder. Leave it out, or the result.")
    if truth is None or are_followed(result, truth):
        methods = [one.value for one in dict.fromkeys(method or [Method.DEFAULT])]
        return _score_following(result, truth, methods, distance, out, overwrite, as_json)

    notes: list[str] = []
    if are_tree_lists(result, truth):
        from stemline.jobs.tape_scores import score_lists

        form = lists.list_format(column, dead, dbh_unit=dbh_unit, xy_unit=xy_unit, sheet=sheet)
        known = [lists.split_pair(text, "--same", "14=3") for text in same or ()]
        found, notes = score_lists(result, truth, form, match, known, out, overwrite)
    elif are_detections(result):
        from stemline.jobs.detection_scores import score_detections

        found, notes = score_detections(result, truth, out, overwrite)
    elif out:
        raise InputError(f"--out is for detections, taped lists and following, and {truth} is for none. Leave it out.")
    else:
        from stemline.jobs import scores

        found = scores.score(result, truth)
    for note in notes:
        complain("note", note)
    if as_json:
        print(json.dumps(found))
    else:
        print(scores_text(found))


def _score_following(
    result: Path,
    truth: Path | None,
    methods: list[str],
    distance: str,
    out: Path | None,
    overwrite: bool,
    as_json: bool,
) -> None:
    from stemline.io.files import require, results_folder
    from stemline.io.otb import holds_truth, read_targets
    from stemline.jobs.follow_scores import RESULTS, describe, score_results, write_scores
    from stemline.views.followed import score_table

    if truth is None and not holds_truth(require(result)):
        raise InputError(
            f"{result} is no folder in OTB layout: neither it nor its folders hold a groundtruth_rect.txt. "
            "If it is a result, give the truth after it."
        )
    targets = read_targets(truth or result)
    with results_folder(out, RESULTS, overwrite) if out else nullcontext() as folder:
        if truth:
            outcomes = score_results(result, targets, warn)
        else:
            from stemline.jobs.follow_trials import run_methods

            total = sum(len(target.boxes) for target in targets)
            with stop_requests() as stop, progress("Following", total) as advance:

                def carry_on() -> bool:
                    advance()
                    return not stop.is_set()

                outcomes = run_methods(targets, methods, distance, warn, carry_on)
            if stop.is_set():
                warn("Interrupted. Scores need every sequence, so there are none.")
                raise typer.Exit(INTERRUPTED)
        if folder:
            write_scores(folder, outcomes)
    figures = describe(outcomes)
    if as_json:
        print(json.dumps({"format_version": 1, "methods": figures}))
    else:
        print("\n\n".join("\n".join(score_table(*method)) for method in figures.items()))


def scores_text(scores: dict[str, float]) -> str:
    return "\n".join(f"{name:<26}{value:{'' if isinstance(value, int) else '.4f'}}" for name, value in scores.items())
