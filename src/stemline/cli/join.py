from pathlib import Path
from typing import Annotated

import typer

from stemline.cli.results import print_report
from stemline.cli.terminal import Out, Overwrite, say


def join(
    first: Annotated[Path, typer.Argument(help="A survey's folder. Its frame, ids and options are kept.")],
    second: Annotated[Path, typer.Argument(help="Another of the same stand.")],
    out: Out,
    overwrite: Overwrite = False,
) -> None:
    """Make one survey of two walks that overlap, with every stem once."""
    from stemline.jobs.join import join_surveys

    joined, report = join_surveys(first, second, out, overwrite)
    say(f"{joined['shared_trees']} trees are in both surveys, which place them {joined['rms_m']:.2f} m apart (RMS).")
    print_report(report, out, shared_trees=joined["shared_trees"], rms_m=joined["rms_m"])
