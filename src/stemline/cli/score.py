import json
from pathlib import Path
from typing import Annotated

import typer


def score(
    result: Annotated[Path, typer.Argument(help="A survey's folder, a MOTChallenge file or a trajectory.")],
    truth: Annotated[Path, typer.Argument(help="A simulated walk, a KITTI folder, or a file like the result.")],
    as_json: Annotated[bool, typer.Option("--json", help="Print one JSON object.")] = False,
) -> None:
    """Compare a result with the truth: HOTA, IDF1, id switches, drift, and trees found."""
    from stemline.jobs import scores

    found = scores.score(result, truth)
    if as_json:
        print(json.dumps(found))
    else:
        print_scores(found)


def print_scores(scores: dict[str, float]) -> None:
    for name, value in scores.items():
        print(f"{name:<20}{value}" if isinstance(value, int) else f"{name:<20}{value:.4f}")
