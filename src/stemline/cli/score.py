import json
from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.terminal import Overwrite, complain
from stemline.core.errors import InputError


def score(
    result: Annotated[Path, typer.Argument(help="A survey's folder, tracks, a trajectory, detections or a model.")],
    truth: Annotated[Path, typer.Argument(help="A simulated walk, a KITTI folder, a label set, or a like file.")],
    out: Annotated[Path | None, typer.Option(help="A folder for the precision-recall curves of detections.")] = None,
    overwrite: Overwrite = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Compare a result with the truth: HOTA, IDF1, drift and trees found; or the AP of detections."""
    from stemline.jobs import scores

    if scores.are_detections(result):
        from stemline.jobs.detection_scores import score_detections

        found, notes = score_detections(result, truth, out, overwrite)
        for note in notes:
            complain("note", note)
    elif out:
        raise InputError(f"--out is for the curves of detections, and {result} holds none. Leave it out.")
    else:
        found = scores.score(result, truth)
    if as_json:
        print(json.dumps(found))
    else:
        print_scores(found)


def print_scores(scores: dict[str, float]) -> None:
    for name, value in scores.items():
        print(f"{name:<26}{value}" if isinstance(value, int) else f"{name:<26}{value:.4f}")
