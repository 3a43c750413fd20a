import json
from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer

from stemline.cli import lists
from stemline.cli.terminal import Overwrite, complain
from stemline.core.errors import InputError


class Match(StrEnum):
    PATTERN = "pattern"
    POSITION = "position"
    ID = "id"


def score(
    result: Annotated[
        Path, typer.Argument(help="A survey's folder, a tree list, tracks, a trajectory, detections or a model.")
    ],
    truth: Annotated[
        Path, typer.Argument(help="A taped tree list, a simulated walk, a KITTI folder, a label set, or a like file.")
    ],
    out: Annotated[
        Path | None, typer.Option(help="A folder for the diameters' scatter plot, or the curves of detections.")
    ] = None,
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
    """Compare a result with the truth: trees found and their diameters, HOTA, IDF1 and drift, or AP."""
    from stemline.jobs import scores, tape_scores

    notes: list[str] = []
    if tape_scores.are_tree_lists(result, truth):
        form = lists.list_format(column, dead, dbh_unit=dbh_unit, xy_unit=xy_unit, sheet=sheet)
        known = [lists.split_pair(text, "--same", "14=3") for text in same or ()]
        found, notes = tape_scores.score_lists(result, truth, form, match, known, out, overwrite)
    elif scores.are_detections(result):
        from stemline.jobs.detection_scores import score_detections

        found, notes = score_detections(result, truth, out, overwrite)
    elif out:
        raise InputError(
            f"--out is for the curves of detections and for taped lists, and {truth} is neither. Leave it out."
        )
    else:
        found = scores.score(result, truth)
    for note in notes:
        complain("note", note)
    if as_json:
        print(json.dumps(found))
    else:
        print_scores(found)


def print_scores(scores: dict[str, float]) -> None:
    for name, value in scores.items():
        print(f"{name:<26}{value}" if isinstance(value, int) else f"{name:<26}{value:.4f}")
