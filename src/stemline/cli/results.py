"""What survey, recompute and join share: the options for what follows from the trees, and the summary."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from stemline.cli.terminal import complain, manner, print_done

if TYPE_CHECKING:
    from stemline.forest.thinning import Thinning
    from stemline.jobs.recompute import Report

MOST_WARNINGS = 5


def stand_option(text: str, *names: str, metavar: str | None = None) -> Any:
    return typer.Option(*names, help=text, metavar=metavar, rich_help_panel="Stand table and thinning")


def _earth_option(text: str, metavar: str) -> Any:
    return typer.Option(help=text, metavar=metavar, rich_help_panel="Place on the earth, and exports")


Prescription = Annotated[Path | None, stand_option("Mark each tree cut or leave by these TOML rules.", metavar="FILE")]
Circle = Annotated[str | None, stand_option("Count only this plot, in the map's metres.", metavar="X,Y,RADIUS")]
Polygon = Annotated[Path | None, stand_option("Or this one, on the map or on the earth.", metavar="FILE")]
Imperial = Annotated[bool | None, stand_option("Inches, square feet and acres.", "--imperial/--metric")]
Gpx = Annotated[Path | None, _earth_option("A satellite track that was logged during the walk.", "FILE")]
GpxStart = Annotated[str | None, _earth_option("Of the first frame, if the shapes cannot tell it.", "ISO_TIME")]
Control = Annotated[Path | None, _earth_option("A table of trees or map points with their coordinates.", "FILE")]
Crs = Annotated[str | None, _earth_option("Of eastings and northings, and of trees.gpkg.", "EPSG:CODE")]
FvsVariant = Annotated[str | None, _earth_option("For FVS_Data.db, such as PN or SN.", "CODE")]


def print_report(report: "Report", folder: Path, exit_code: int = 0, **facts: Any) -> None:
    """Exits with `exit_code` if there is one, and otherwise with 1 if a step failed."""
    from stemline.io.tree_lists import TREES_FILE
    from stemline.jobs.summary import summary
    from stemline.jobs.survey_folder import REPORT_FILE

    for note in report.notes:
        complain("note", note)
    where = f"Results are in {folder}. Open {REPORT_FILE} first; {TREES_FILE} is the tree list."
    text = "\n".join([*summary(report), where])
    print_done(text, {"folder": folder, **facts, **_describe(report)})
    if report.thinning:
        warn_of_shortfalls(report.thinning, report.options.imperial, was_printed=not (manner.quiet or manner.as_json))
    for fault in report.faults:
        complain("error", fault)
    if exit_code or report.faults:
        raise typer.Exit(exit_code or 1)


def warn_of_shortfalls(thinning: "Thinning", imperial: bool, was_printed: bool) -> None:
    """Unless the terminal has just shown the same words."""
    from stemline.views.stand_text import Units
    from stemline.views.thinning_text import shortfalls

    missed = [] if was_printed and sys.stdout.isatty() else shortfalls(thinning, Units(imperial))
    for warning in missed if len(missed) <= MOST_WARNINGS else [f"{len(missed)} plots fall short of the prescription."]:
        complain("warning", warning)


def _describe(report: "Report") -> dict[str, Any]:
    import numpy as np

    from stemline.jobs.stand import records
    from stemline.jobs.thinning import describe_thinning

    trees, imperial = report.trees[~report.trees.removed], report.options.imperial
    return {
        "trees": len(trees),
        "measured": np.isfinite(trees.dbh_cm).sum(),
        "stand": records([row._asdict() for row in report.rows], imperial),
        "thinning": report.thinning and describe_thinning(report.thinning, imperial),
        "tape": report.tape
        and {"trees": report.tape.trees, "ratio": report.tape.ratio, "low": report.tape.low, "high": report.tape.high},
        "placement": report.placed and report.placed.fit,
        "notes": report.notes,
        "faults": report.faults,
    }
